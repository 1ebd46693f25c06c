"""`map_forks` on a Ray cluster of three nodes, each with a home of its own.

Ray probes outside addresses as it starts, so these tests refuse any network but loopback.
"""

import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from harness.processes import read_proc, wait_until
from harness.settings import CHECKOUT
from sandfs import RemoteRef, Workspace

EXAMPLE = CHECKOUT / "py/examples/frameworks/best_of_n_on_ray.py"


@pytest.fixture(autouse=True)
def ray_settings(box):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], 'use "scripts/test integrations"'
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        box.set(RAY_USAGE_STATS_ENABLED=0, RAY_TMPDIR=folder, RAY_memory_monitor_refresh_ms=0)
        yield


class Nodes:
    """A head that runs no task, and three nodes that each run one at a time."""

    def __init__(self, box, cluster, folder):
        self.box, self.cluster = box, cluster
        self.by_home = {}
        for number in range(3):
            home = str(folder / f"node-{number}")
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("SANDFS_HOME", home)
                self.by_home[home] = cluster.add_node(num_cpus=1, object_store_memory=80 << 20)
        cluster.wait_for_nodes()

    def sandfs(self, home, *words):
        return self.box.call("env", f"SANDFS_HOME={home}", self.box.program, *words).stdout

    def kill(self, home):
        """Ends a node as a power cut would: its daemon gets no chance to clean up."""
        server = json.loads(self.sandfs(home, "--json", "daemon", "status"))["pid"]
        supervisor = int(read_proc(server, "stat").rpartition(b")")[2].split()[1])
        for pid in [supervisor, server]:
            os.kill(pid, signal.SIGKILL)
        self.cluster.remove_node(self.by_home[home], allow_graceful=False)


@pytest.fixture
def nodes(box, tmp_path):
    import ray
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "object_store_memory": 80 << 20, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        ray.init(address=cluster.address)
        nodes = Nodes(box, cluster, tmp_path)
        yield nodes
    finally:
        ray.shutdown()
        cluster.shutdown()
        for home in tmp_path.glob("node-*"):
            box.call("env", f"SANDFS_HOME={home}", box.program, "daemon", "stop")


def test_a_cluster_publishes_each_result_once_although_a_node_dies(box, nodes, project, tmp_path):
    from sandfs.integrations.ray import map_forks

    place, calls, stuck = tmp_path / "remote", tmp_path / "calls", tmp_path / "stuck"
    base = Workspace.create("base", project)
    ref = base.publish(RemoteRef(place, "base")).ref

    def attempt(workspace, number):
        with calls.open("a") as log:
            log.write(f"{number}\n")
        workspace.run(["sh", "-c", f"echo {number} > result-{number}"])
        if number == 2 and not stuck.exists():
            stuck.with_suffix(".new").write_text(str(workspace.home))
            stuck.with_suffix(".new").rename(stuck)
            time.sleep(600)
        if number == 4:
            # The worker dies just after its publish, so Ray runs the task again.
            publish = Workspace.publish
            Workspace.publish = lambda *args, **options: (publish(*args, **options), os._exit(1))
        if number == 5:
            raise RuntimeError("this attempt fails")
        # This keeps one node from taking all tasks before the others have started a worker.
        time.sleep(1)
        return {"home": str(workspace.home), "square": number**2}

    def kill_the_stuck_node():
        wait_until(stuck.exists, 60)
        nodes.kill(stuck.read_text())

    killer = threading.Thread(target=kill_the_stuck_node)
    killer.start()
    outcomes = map_forks(attempt, range(9), base=ref.latest)
    killer.join()

    failed = outcomes.pop(5)
    assert failed.ref is None and "this attempt fails" in str(failed.error)
    assert [(it.value["square"], it.error) for it in outcomes] == [
        (it.input**2, None) for it in outcomes
    ]
    assert len({it.value["home"] for it in outcomes}) >= 2
    assert outcomes[2].value["home"] != stuck.read_text()
    assert sorted(map(int, calls.read_text().split())) == sorted([*range(9), 2])
    assert {it.ref for it in Workspace.list_remote(place)} == {ref, *(it.ref for it in outcomes)}
    assert len(list((place / "commits").iterdir())) == 1 + len(outcomes)
    for home in nodes.by_home:
        wait_until(lambda home=home: Workspace.names(home=home) == [])

    refs = [it.ref for it in outcomes]
    assert Workspace.open(refs[0]).compare(*refs[1:]).overlaps == []
    base.merge(*refs)
    base.apply()
    found = {path.name: path.read_text() for path in project.glob("result-*")}
    assert found == {f"result-{it.input}": f"{it.input}\n" for it in outcomes}

    # The same cluster runs an async function, and the example unchanged.
    async def read(workspace, path):
        return await workspace.read_text(path)

    assert [it.value for it in map_forks(read, ["src/lib.py"], base=ref)] == ["lib\n"]
    words = ["env", f"RAY_ADDRESS={nodes.cluster.address}", sys.executable, "-B", EXAMPLE]
    check_example(box.call(*words, tmp_path / "shared").stdout)


def check_example(output):
    assert "rate 0.1: 1.07\n" in output and "-0.001\n+0.4\n" in output
    assert "the project's rate is now 0.4\n" in output


def test_the_example_runs_on_one_machine_with_no_set_up(box):
    check_example(box.call(sys.executable, "-B", EXAMPLE).stdout)
    assert not [name for name in box.names() if name.startswith("search")]
    assert not list(Path(box.home, "run/temporary").iterdir())
