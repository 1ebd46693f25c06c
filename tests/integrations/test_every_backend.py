"""The same cases for all five backends.

The first half are the rules of the frameworks' own suites, since two frameworks have no suite. The
second half is what sandfs adds.
"""

import os
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandfs
from drivers import DRIVERS
from harness import trees
from harness.processes import wait_until


@pytest.fixture(params=DRIVERS, ids=lambda driver: driver.__name__)
def kind(request):
    return request.param


@pytest.fixture
def start(kind, cleanup):
    def start(*base, **options):
        backend = kind(*base, **options)
        cleanup.callback(backend.close)
        return backend

    return start


@pytest.fixture
def backend(start, project):
    return start(project)


def is_sleeping(backend, seconds):
    return f"sleep {seconds}\n" in backend.sh("ps -eo args")


def changed(workspace):
    return [change.path for change in workspace.changes(skip_ignored=True)]


def test_a_command_gives_its_status_and_output(backend):
    assert backend.run("printf out; printf err >&2; exit 7") == (7, "outerr")
    assert backend.run("no-such-program")[0] == 127
    assert backend.run("kill -TERM $$", timeout=60)[0] == 143
    assert backend.run("exit 124", timeout=60)[0] == 124
    assert backend.sh("read line || printf eof") == "eof"
    assert backend.sh(r"printf 'caf\303\251 \377\r\n'") == "café \ufffd\r\n"
    assert backend.sh("head -c 3000000 /dev/zero | tr '\\0' x") == "x" * 3_000_000
    status, output = backend.run("if")
    assert status == 2 and "yntax error" in output


def test_a_timeout_ends_the_command_with_its_children_and_keeps_its_changes(backend):
    with pytest.raises(TimeoutError):
        backend.run("echo early > new; sleep 3001 & sleep 3002", timeout=1)
    assert not is_sleeping(backend, 3001) and not is_sleeping(backend, 3002)
    assert backend.workspace.read("/new") == b"early\n"


def test_a_background_process_neither_holds_up_its_command_nor_ends_with_it(backend):
    assert backend.sh("sleep 3003 & printf done") == "done"
    wait_until(lambda: is_sleeping(backend, 3003))


def test_files_and_commands_share_one_view(backend, project):
    assert backend.sh("pwd -P") == f"{project}\n"
    for name, data in {
        "new/deep/data.bin": b"\0\xff\r\n",
        "with space 'and' $(quotes) é": b"",
        "./-rf": b"dash",
        f"{project}/large": trees.noise(1 << 20),
    }.items():
        backend.write(name, data)
        assert backend.read(name) == backend.workspace.read(name) == data
    backend.sh("cat app.py > copy; ln -s copy link; chmod +x copy")
    assert backend.read("copy") == trees.LINES.encode()
    backend.write("link", b"through")
    assert backend.sh("test -x copy && test -L link && cat copy") == "through"


def test_file_calls_fail_as_a_command_would(backend):
    backend.sh("chmod 000 app.py")
    with pytest.raises(FileNotFoundError):
        backend.read("missing")
    with pytest.raises(PermissionError):
        backend.read("app.py")
    with pytest.raises(PermissionError):
        backend.write("app.py", b"new")
    for call in [
        lambda: backend.read("src"),
        lambda: backend.write("src", b""),
        lambda: backend.write("src/lib.py/child", b""),
    ]:
        with pytest.raises(OSError):
            call()
    assert backend.workspace.read_text("/app.py") == trees.LINES


def test_concurrent_calls_all_take_effect(backend):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: backend.write(f"many/{n}", b"%d" % n), range(8)))
    assert [backend.workspace.read(f"/many/{n}") for n in range(8)] == [b"%d" % n for n in range(8)]


def test_each_backend_has_its_own_fork_which_can_be_applied_afterwards(start, project):
    first, second = start(project), start(project)
    first.sh("sed -i s/one/ONE/ app.py; mkdir build; touch build/out")
    assert second.read("app.py") == (project / "app.py").read_bytes() == trees.LINES.encode()
    first.close()
    (project / "app.py").write_text(trees.LINES.replace("five", "FIVE"))
    assert changed(first.workspace) == ["/app.py"] and changed(second.workspace) == []
    first.workspace.apply()
    expected = "ONE\ntwo\nthree\nfour\nFIVE\n"
    assert (project / "app.py").read_text() == start(project).sh("cat app.py") == expected
    assert second.sh("cat app.py") == trees.LINES


def test_a_later_run_sees_the_new_files_of_a_plain_folder(start, tmp_path):
    folder = trees.fill(tmp_path / "plain é", {"old": ""})
    assert start(folder).sh("ls") == "old\n"
    (folder / "new").touch()
    assert start(folder).sh("ls") == "new\nold\n"


def test_the_base_may_be_a_snapshot_or_nothing(start, project):
    base = sandfs.Workspace.create(f"base-{uuid.uuid4().hex}", project)
    base.write("/note", "then")
    base.snapshot("then")
    base.write("/note", "now")
    assert start(base.name).sh("cat note") == "now"
    assert start(f"{base.name}@then").sh("cat note") == "then"
    assert start().sh("pwd; ls -A") == "/workspace\n"


def test_paths_outside_the_workspace_never_reach_the_host(backend, start, project):
    outside = trees.fill(project.parent / "outside", {"secret": "host"})
    backend.write(f"{outside}/new", b"sandbox")
    backend.sh(f"ln -s {outside} link")
    backend.write("link/secret", b"replaced")
    assert backend.sh(f"cat {outside}/new {outside}/secret") == "sandboxreplaced"
    assert trees.texts(outside) == {"secret": "host"}
    with pytest.raises(FileNotFoundError):
        start(project).read(f"{outside}/secret")
    with pytest.raises(PermissionError):
        backend.write("/usr/new", b"")
    assert changed(backend.workspace) == ["/link"]


def test_commands_get_the_given_variables_and_no_secrets(start, project, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "secret")
    monkeypatch.setenv("CARGO_HOME", "/cargo")
    backend = start(project, env={"GIVEN": "yes"})
    output = backend.sh('echo "$MODEL_API_KEY,$GIVEN,$CARGO_HOME,$SANDFS_WORKSPACE"')
    assert output == f",yes,/cargo,{backend.workspace.name}\n"


def test_the_options_hold_again_after_the_sandbox_was_stopped(start, project):
    backend = start(project, network=False, at="/testbed")
    look = "pwd; readlink /proc/self/ns/net"
    host_network = os.readlink("/proc/self/ns/net")
    for _ in range(2):
        root, network = backend.sh(look).split()
        assert root == "/testbed" and network != host_network
        backend.workspace.stop()


def test_a_change_that_a_policy_refuses_is_reported(start, project):
    base = sandfs.Workspace.create(f"base-{uuid.uuid4().hex}", project)
    base.set_policy(read_only="app.py")
    backend = start(base.name)
    with pytest.raises(PermissionError):
        backend.write("app.py", b"new")
    backend.write("other", b"fine")
    assert "app.py" in backend.run("echo more >> app.py")[1]
    assert changed(backend.workspace) == ["/other"]


def test_another_process_resumes_by_name_after_a_kill(kind, start, project, box, python):
    script = f"""
import drivers, os, signal
backend = drivers.{kind.__name__}({str(project)!r})
backend.sh("echo first > work")
print(backend.workspace.name, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    name = python(script, status=-signal.SIGKILL).split()[-1]
    resumed = start(resume=name)
    resumed.sh("echo second >> work")
    resumed.close()
    assert "+first\n+second\n" in box.output("diff", name)


def test_a_backend_survives_the_death_of_the_daemon(backend, box):
    backend.sh("echo kept > /tmp/note; echo one > work")
    box.kill_daemon()
    assert backend.workspace.name in box.names()
    assert backend.sh("echo two >> work; cat /tmp/note") == "kept\n"
    assert backend.workspace.read("/work") == b"one\ntwo\n"


def test_closing_ends_the_processes_and_keeps_their_writes(backend, box):
    backend.sh("(echo late > late; exec sleep 3004) > /dev/null 2>&1 &")
    wait_until(lambda: is_sleeping(backend, 3004))
    backend.close()
    assert "sleep 3004" not in box.call("ps", "-eo", "args").stdout
    assert backend.workspace.read("/late") == b"late\n"


def test_a_missing_workspace_is_never_replaced(kind, start, project, monkeypatch):
    backend = kind(project)
    name = backend.workspace.name
    backend.sh("true")
    backend.workspace.delete(force=True)
    with pytest.raises(Exception, match=f"{re.escape(name)} was deleted"):
        backend.run("true")
    backend.close()
    with pytest.raises(Exception, match=re.escape(name)):
        start(resume=name).run("true")
    assert name not in sandfs.Workspace.names()
    monkeypatch.chdir(project.parent)
    with pytest.raises(FileNotFoundError, match=r'write "\./" first'):
        start("project")


def test_the_files_of_a_python_source_are_in_the_sandbox(start):
    class Tickets:
        def list(self, path):
            return [sandfs.DirEntry("T-1")]

        def read(self, path):
            return "open"

    base = sandfs.Workspace.create(f"base-{uuid.uuid4().hex}")
    base.mount("/tickets", Tickets())
    backend = start(base.name)
    assert backend.sh("cat tickets/T-1; echo closed > tickets/T-1") == "open"
    assert changed(backend.workspace) == ["/tickets/T-1"]
