"""Publishing and collecting against a real S3 server: kills, races, and the number of requests."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandfs
from harness.processes import read_proc, wait_until
from harness.trees import MIB, files, noise
from sandfs import RemoteRef, Workspace

OLD = {"a": b"old\n", "dir/b": noise(200_000)}
NEW = OLD | {"a": b"new\n", "dir/c": b"added\n"}
EDIT = "echo new > a; echo added > dir/c"


def run_killed(machine, proxy, words, is_fatal, arrives):
    """Runs a command, and kills its daemon at the first request that `is_fatal` accepts.

    That request reaches the server only if it `arrives`. Returns whether there was one.
    """
    pid = machine.json("daemon", "status")["pid"]
    killed = threading.Event()

    def fault(request):
        if killed.is_set():
            return "die"
        if not is_fatal(request):
            return None
        killed.set()
        if arrives:
            proxy.answer(request)
        os.kill(pid, signal.SIGKILL)
        return "die"

    proxy.fault = fault
    ran = machine.sandfs(*words, status=None)
    assert (ran.returncode != 0) == killed.is_set(), ran
    wait_until(lambda: not killed.is_set() or not read_proc(pid, "cmdline"))
    proxy.fault = None
    return killed.is_set()


def nth(number):
    """Returns a function that accepts only its call with this number."""
    calls = itertools.count()
    return lambda _: next(calls) == number


@pytest.mark.parametrize("arrives", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_publish_that_is_killed_at_any_step_is_whole_or_not_there(
    bucket, machines, is_first, arrives
):
    writer, reader = machines(), machines()
    writer.create("base", OLD)
    for step in itertools.count():
        remote, name = f"remote:{bucket.url}/{step}", f"w{step}"
        ref = f"{remote}#it"
        writer.sandfs("fork", "base", name)
        if not is_first:
            writer.publish(name, ref)
        writer.sh(EDIT, name)
        if not run_killed(writer, bucket.proxy, ["publish", name, ref], nth(step), arrives):
            break
        # Each remote is new to the reader, so its cache hides nothing.
        if bucket.keys().count(f"{step}/refs/it"):
            assert files(reader.copy(ref)) in ([NEW] if is_first else [OLD, NEW])
        else:
            assert is_first
        writer.sh("echo last > z", name)
        writer.publish(name, ref)
        assert files(reader.copy(ref)) == NEW | {"z": b"last\n"}
    assert step >= (12 if is_first else 5)


def test_the_next_publish_sends_no_pack_again(bucket, machines):
    writer, ref = machines(), f"remote:{bucket.url}#it"
    large = {f"file-{number}": noise(8 * MIB, number) for number in range(5)}
    writer.create("base", large)

    def is_commit(request):
        return request.method == "PUT" and "/commits/" in request.path

    def is_third_pack(request, packs=itertools.count()):  # noqa: B008
        if request.method != "PUT" or len(request.body) < MIB or next(packs) < 2:
            return False
        wait_until(lambda: " ".join(bucket.keys()).count("packs/") >= 2)
        return True

    def sent():
        return sum(len(request.body) for request in bucket.proxy.take())

    assert run_killed(writer, bucket.proxy, ["publish", "base", ref], is_third_pack, False)
    sent()
    assert run_killed(writer, bucket.proxy, ["publish", "base", ref], is_commit, False)
    assert MIB < sent() < 18 * MIB
    writer.publish("base", ref)
    assert sent() < 10_000
    assert machines.fetch(ref) == [large]


def test_an_interrupted_command_publishes_nothing(bucket, machines):
    writer, ref = machines(), f"remote:{bucket.url}#it"
    writer.create("base", OLD)
    writer.publish("base", ref)
    writer.sh(EDIT, "base")
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        if request.method == "PUT" and not reached.is_set():
            reached.set()
            released.wait()

    bucket.proxy.fault = hold
    process = writer.spawn_sandfs("publish", "base", ref)
    assert reached.wait(writer.timeout)
    process.send_signal(signal.SIGINT)
    process.wait()
    # The daemon has seen the first connection end by the time that it answers another.
    writer.sandfs("list")
    released.set()
    assert machines.fetch(ref) == [OLD]
    assert not writer.publish("base", ref)["unchanged"]


@pytest.mark.parametrize("arrives", [False, True], ids=["before", "after"])
def test_a_collection_that_is_killed_at_any_step_loses_nothing(bucket, machines, arrives):
    writer = machines()
    writer.create("base", OLD)
    writer.sandfs("fork", "base", "dropped")
    writer.sh(EDIT, "dropped")
    remotes, expected = [], []
    for step in itertools.count():
        remote = f"remote:{bucket.url}/{step}"
        writer.publish("base", f"{remote}#kept")
        writer.publish("dropped", f"{remote}#dropped")
        writer.sandfs("delete", f"{remote}#dropped", "--force")
        words = ["gc", remote, "--grace", "0s"]
        was_killed = run_killed(writer, bucket.proxy, words, nth(step), arrives)
        # This publish must not build on what the collection has begun to delete.
        writer.publish("dropped", f"{remote}#again")
        writer.sandfs(*words)
        remotes += [f"{remote}#kept", f"{remote}#again"]
        expected += [OLD, NEW]
        if not was_killed:
            break
    assert step >= 12
    assert machines.fetch(*remotes) == expected


@pytest.mark.parametrize("grace", ["0s", "1d"])
def test_a_collection_between_any_two_steps_of_a_publish_loses_nothing(bucket, machines, grace):
    """The publish builds on data that no name needs, which is what the collection looks for."""
    writer, collector = machines(), machines()
    collector.env["AWS_ENDPOINT_URL"] = bucket.client.meta.endpoint_url
    writer.create("base", OLD)
    refs = []
    for step in itertools.count():
        remote, name = f"remote:{bucket.url}/{step}", f"w{step}"
        writer.sandfs("fork", "base", name)
        writer.publish(name, f"{remote}#dropped")
        writer.sandfs("delete", f"{remote}#dropped")
        writer.sh(EDIT, name)
        is_due, collected = nth(step), []

        def collect(request, is_due=is_due, remote=remote, collected=collected):
            # Without a grace period, a collection may only run before the publish's last check.
            is_safe = grace != "0s" or "/refs/" not in request.path or request.method != "PUT"
            if is_due(request) and is_safe:
                collected.append(collector.json("gc", remote, "--grace", grace))

        bucket.proxy.fault = collect
        writer.publish(name, f"{remote}#it")
        bucket.proxy.fault = None
        collector.sandfs("gc", remote, "--grace", "0s")
        refs.append(f"{remote}#it")
        if not collected:
            break
    assert step >= 5
    assert machines.fetch(*refs) == [NEW] * len(refs)


def test_collections_beside_publishers_lose_nothing(bucket, machines):
    place, done = bucket.url, threading.Event()
    origin = machines()
    origin.create("base", OLD)
    origin.publish("base", f"remote:{place}#base")

    def publish(number, machine):
        workspace = Workspace.create("w", RemoteRef(place, "base"), home=machine.home)
        for turn in range(12):
            # Contents come back, after their names were deleted and their packs were marked.
            workspace.write("own", noise(5000, 10 * number + turn % 3))
            fork = workspace.fork()
            published = fork.publish(RemoteRef(place, f"w{number}-{turn}"))
            if turn % 4 != 3:
                Workspace.delete_remote(published.ref, force=True, home=machine.home)
            done.wait(0.3)

    def collect(machine):
        deleted = 0
        while not done.is_set():
            ran = machine.sandfs("--json", "gc", f"remote:{place}", "--grace", "1s", status=None)
            assert ran.returncode == 0 or "another collection" in ran.stderr, ran
            deleted += '"deleted": 0' not in ran.stdout and ran.returncode == 0
        return deleted

    with ThreadPoolExecutor(5) as pool:
        collectors = [pool.submit(collect, machines()) for _ in range(2)]
        try:
            for future in [pool.submit(publish, number, machines()) for number in range(3)]:
                future.result()
        finally:
            done.set()
        assert sum(future.result() for future in collectors) > 0
    kept = list(itertools.product(range(3), [3, 7, 11]))
    found = machines.fetch(*(f"remote:{place}#w{number}-{turn}" for number, turn in kept))
    assert found == [OLD | {"own": noise(5000, 10 * number + turn % 3)} for number, turn in kept]


@pytest.mark.parametrize("exists", [False, True], ids=["new", "moved"])
@pytest.mark.parametrize("kind", ["folder", pytest.param("bucket", marks=pytest.mark.seaweedfs)])
def test_of_a_hundred_writers_for_one_name_exactly_one_wins(request, box, machines, kind, exists):
    place = request.getfixturevalue("bucket").url if kind == "bucket" else box.dir / "shared"
    homes = [machines().home for _ in range(4)]
    base = Workspace()
    base.write("a", "base\n")
    start = base.publish(RemoteRef(place, "it" if exists else "base")).ref
    writers = [Workspace.create(f"w{it}", start, home=homes[it % 4]) for it in range(100)]
    barrier = threading.Barrier(len(writers))

    def race(writer):
        writer.write("a", writer.name)
        barrier.wait()
        try:
            return writer.publish(RemoteRef(place, "it")).ref
        except FileExistsError:
            return None

    with ThreadPoolExecutor(len(writers)) as pool:
        outcomes = dict(zip([it.name for it in writers], pool.map(race, writers)))
    [(winner, ref)] = [item for item in outcomes.items() if item[1]]
    assert Workspace.open(ref.latest).name == str(ref)
    assert machines.fetch(str(ref)) == [{"a": winner.encode()}]


def test_a_lost_reply_to_the_last_write_is_no_conflict(bucket, machines):
    writer, ref = machines(), f"remote:{bucket.url}#it"
    writer.create("base", OLD)
    is_first = nth(0)

    def lose(request):
        if request.method == "PUT" and "/refs/" in request.path and is_first(request):
            bucket.proxy.answer(request)
            return 503
        return None

    bucket.proxy.fault = lose
    writer.publish("base", ref)
    assert machines.fetch(ref) == [OLD]


def test_a_server_that_ignores_conditions_is_refused(bucket, machines):
    forward = bucket.proxy.answer

    def ignore_conditions(request):
        if request.method != "PUT":
            return forward(request)
        bucket.put({request.path.partition(f"{bucket.prefix}/")[2]: request.body})
        return 200, {"ETag": '"any"', "Content-Length": "0"}, []

    writer = machines()
    writer.create("base", OLD)
    bucket.proxy.answer = ignore_conditions
    assert "conditional writes" in writer.error("publish", "base", f"remote:{bucket.url}#it")
    assert bucket.keys() == []


@pytest.mark.parametrize("fault", [503, "die midway", "stall midway"])
def test_a_failing_server_gives_an_error_and_no_wrong_byte(bucket, box, machines, fault):
    writer, ref = machines(), f"remote:{bucket.url}#it"
    writer.create("base", OLD)
    writer.publish("base", ref)
    box.shorten_timeouts()
    box.sandfs("fork", ref, "ws")
    bucket.proxy.fault = fault
    assert bucket.url in box.unreadable("dir/b")
    bucket.proxy.fault = None
    assert box.bytes("dir/b") == OLD["dir/b"]
    assert box.leaks(os.environ["AWS_SECRET_ACCESS_KEY"]) == []


def test_requests_and_bytes_follow_the_work_and_not_the_size(bucket, machines):
    project = {f"dir-{it % 40}/file-{it}": noise(3000, it) for it in range(2000)}
    project["large"] = noise(24 * MIB)
    writer, worker, remote = machines(), machines(), f"remote:{bucket.url}"
    writer.create("base", project)
    writer.publish("base", f"{remote}#base")

    def cost(action, *words):
        bucket.proxy.take()
        action(*words)
        requests = bucket.proxy.take()
        return len(requests), sum(len(it.body) + it.sent for it in requests)

    requests, size = cost(worker.sandfs, "fork", f"{remote}#base", "one")
    assert requests <= 4 and size < 10_000
    requests, size = cost(worker.sh, "echo line >> dir-3/file-3", "one")
    assert requests <= 4 and size < MIB
    requests, size = cost(worker.publish, "one", f"{remote}#one")
    assert requests <= 6 and size < 30_000
    requests, size = cost(writer.sandfs, "merge", "base", f"{remote}#one")
    assert requests <= 10 and size < MIB
    requests, size = cost(writer.publish, "base", f"{remote}#base")
    assert requests <= 6 and size < 30_000

    # All forks of a machine share what was fetched, also through a restart.
    assert 29 * MIB < cost(worker.sandfs, "prefetch", "one")[1] < 31 * MIB
    worker.stop_daemon()
    worker.sandfs("fork", f"{remote}#one", "two")
    assert cost(worker.sandfs, "prefetch", "two")[1] < 30_000

    large = Workspace.open("two", home=worker.home)
    large.write("large", project["large"][:MIB] + b"!" + project["large"][MIB:])
    assert cost(worker.publish, "two", f"{remote}#two")[1] < 4 * MIB


def test_python_uses_the_credentials_that_it_has_at_each_call(bucket, box):
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    for workspace in [Workspace(), Workspace.create("ws")]:
        workspace.write("a", "text\n")
        ref = RemoteRef(bucket.url, f"saved-{workspace.saved}")
        box.set(AWS_SECRET_ACCESS_KEY="wrong")
        with pytest.raises(OSError, match=bucket.prefix):
            workspace.publish(ref)
        box.set(AWS_SECRET_ACCESS_KEY=secret)
        assert sandfs.Workspace.open(workspace.publish(ref).ref).read("a") == b"text\n"
