"""Sandboxes that last: start, stop, ps, output, and the same from Python."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import pytest
import sandfs
from harness.processes import wait_until
from listings import PROJECT
from test_run_process import Terminal

QUIET_SLEEP = "sleep 600 >/dev/null 2>&1 &"


def detach(box, script, ws="ws"):
    return box.sandfs("run", ws, "--detach", "--", "sh", "-ec", script).stdout.strip()


def output(box, id):
    return box.sandfs("output", id).stdout


@pytest.fixture(params=["namespaces", "landlock"])
def either(request, box):
    if request.param == "landlock":
        request.getfixturevalue("unconfined")
    box.create()


def test_commands_share_a_started_sandbox_until_it_is_stopped(box, either):
    box.sandfs("start", "ws")
    box.run(f"echo shared > ${{TMPDIR-/tmp}}/note; {QUIET_SLEEP} echo new > new")
    assert box.out("cat ${TMPDIR-/tmp}/note") == "shared\n"
    wait_until(box.sleepers)
    assert box.changes() == ["A new"]
    (left,) = box.json("ps")
    assert left["state"] == "left_running"
    assert (
        left["id"] in box.sandfs("status", "ws").stdout and "1 command" in box.sandfs("list").stdout
    )
    assert "a command runs" in box.sandfs("delete", "ws", status=1).stderr
    assert "still running" in box.sandfs("apply", "ws").stderr
    assert box.json("stop", "ws")["processes"] == [left["id"]]
    assert box.sleepers() == box.json("ps") == []
    box.run("test ! -e ${TMPDIR-/tmp}/note")


def test_a_second_run_joins_the_first_and_its_children_end_with_it(box, each_user):
    box.create()
    first = box.pause("echo first > /tmp/note", "cat /tmp/note; pgrep -c sleep || :")
    assert box.out(f"cat /tmp/note; echo second > /tmp/note; {QUIET_SLEEP}") == "first\n"
    assert box.sleepers() == []
    box.run("test ! -e /tmp/note", "--no-network")
    assert first.finish()[0] == "second\n0\n"
    assert "sandboxes" not in box.json("status", "ws")


def test_a_started_sandbox_keeps_its_bounds(box):
    box.create()
    assert (
        box.json("start", "ws", "--at", "/there")["root"]
        == box.json("start", "ws")["root"]
        == "/there"
    )
    assert box.out("pwd") == "/there\n"
    assert "sandfs stop ws" in box.sandfs("start", "ws", "--no-network", status=1).stderr
    box.run("echo > new; echo > /tmp/own", "--ephemeral")
    box.run("test ! -e new; test ! -e /tmp/own")


def test_a_detached_command_is_listed_read_and_stopped(box, either):
    id = detach(box, "trap 'echo bye; exit 7' TERM; echo out; echo err >&2; sleep 600 & wait")
    wait_until(lambda: box.sleepers() and output(box, id) == "out\nerr\n")
    follower = box.spawn(box.program, "output", id, "--follow")
    assert [(it["id"], it["state"]) for it in box.json("ps", "ws")] == [(id, "running")]
    box.sandfs("stop", id)
    assert box.sleepers() == [] and box.json("output", id)["status"] == 7
    assert follower.communicate()[0] == "out\nerr\nbye\n"
    assert "exit 7" in box.sandfs("ps").stdout
    assert (
        "no such program" in box.sandfs("run", "ws", "--detach", "--", "no-such", status=1).stderr
    )
    box.sandfs("stop", "ws")
    for words in [["output", id], ["stop", id]]:
        assert "no process" in box.sandfs(*words, status=1).stderr


def test_detached_output_is_bounded_and_says_so(box):
    box.create()
    id = detach(box, "yes | head -c 40M; echo last")
    wait_until(lambda: box.json("ps")[0]["state"] == "ended")
    ran = box.sandfs("output", id)
    assert ran.stdout.endswith("y\nlast\n") and len(ran.stdout) < 17 << 20
    assert f"{(40 << 20) + 5 - len(ran.stdout)} bytes are no longer kept" in ran.stderr


def test_each_workspace_has_ten_free_ports_of_its_own(box):
    box.create()
    usual = int(box.out("echo $SANDFS_PORT"))
    box.sandfs("fork", "ws", "try", "--count", "3")
    with socket.create_server(("127.0.0.1", usual + 9)):
        ports = [box.json("start", name)["port"] for name in ["ws", "try-1", "try-2", "try-3"]]
    assert usual not in ports and len({port // 10 for port in ports}) == 4
    assert box.out("echo $SANDFS_PORT") == f"{ports[0]}\n"


def test_a_sandbox_outlives_its_daemon(box, via):
    box.create()
    box.sandfs("start", "ws", *box.run_flags)
    id = detach(
        box,
        "echo before >before; echo ready; until test -e go; do sleep .05; done; echo after >after",
    )
    wait_until(lambda: output(box, id))
    box.kill_daemon()
    box.sh("echo > go")
    wait_until(lambda: box.changes() == ["A after", "A before", "A go"])
    box.run(QUIET_SLEEP)
    box.sandfs("daemon", "stop")
    assert box.sleepers() == [] and box.names() == ["ws"]


def inits(box):
    return box.processes(b"\0init\0")


def test_a_sandbox_whose_init_was_killed_loses_nothing(box):
    box.create()
    detach(box, "echo new > new; sleep 600")
    wait_until(box.sleepers)
    os.kill(max(inits(box)), signal.SIGKILL)
    wait_until(lambda: not box.sleepers())
    assert box.out("cat new") == "new\n"
    wait_until(lambda: not inits(box))


def reboot(box):
    """Ends all processes of the home at once, and gives its sandboxes another boot's id."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in box.processes(b""):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not box.processes(b""))
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    (record,) = box.home.glob("commands/*/sandbox")
    record.write_bytes(record.read_bytes().replace(boot, boot[::-1]))


@pytest.mark.parametrize("was_taken_in", [False, True])
def test_after_a_reboot_what_a_sandbox_held_replaces_nothing(box, via, was_taken_in):
    box.create()
    box.sandfs("start", "ws", *box.run_flags)
    detach(box, "echo early > early; sleep 600")
    wait_until(box.sleepers)
    assert box.changes() == ["A early"]
    reboot(box)
    if not was_taken_in:
        (files,) = box.home.glob("commands/*/files")
        (files / "README.md").write_text("cut sho")
    assert box.changes() == ["A early"] and box.json("ps") == []
    recovered = [name for name in box.names() if name.startswith("recovered-")]
    if was_taken_in:
        assert recovered == []
    else:
        assert [box.read("README.md", name) for name in recovered] == ["cut sho"]
    assert box.out("cat README.md early") == "readme\nearly\n"


def test_delete_ends_the_sandbox(box):
    box.create()
    detach(box, "sleep 600")
    box.sandfs("delete", "ws", "--force")
    assert box.sleepers() == inits(box) == box.names() == []


def test_node_reloads_after_an_agents_edit(box):
    box.create("""echo 'console.log("first"); setInterval(() => {}, 1000)' > app.js""")
    id = detach(box, "exec node --watch app.js")
    agent, word = box.connect(), "first"
    for new in ["second", "third"]:
        wait_until(lambda: word in output(box, id))  # noqa: B023
        # Node prints before it watches, so the edit is repeated until it is seen.
        text = f'console.log("{new}"); setInterval(() => {{}}, 1000)'
        for _ in range(20):
            assert not agent.result("write", path="app.js", content=text).is_error
            if new in agent.portal.call(asyncio.sleep, 0.5, "") + output(box, id):
                break
        word = new
    assert "third" in output(box, id)


def test_enter_says_where_you_are_and_marks_the_prompt(box):
    box.create()
    (box.dir / ".bashrc").write_text("PS1='mine> '\n")
    terminal = Terminal(box, box.program, "enter", "ws", "bash")
    terminal.expect(f"you are in ws, at {box.project}")
    terminal.expect("(ws) mine> ")
    terminal.type("exit\n")
    assert terminal.process.wait(20) == 0


def test_enter_in_a_started_sandbox_has_job_control_and_leaves_its_jobs(box):
    box.create()
    box.sandfs("start", "ws")
    terminal = Terminal(box, box.program, "enter", "ws", "bash")
    terminal.type("sleep 600\n")
    wait_until(box.sleepers)
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("bg; disown; exit 6\n")
    assert terminal.process.wait(20) == 6
    assert len(box.sleepers()) == 1


@pytest.fixture(params=["here", "saved"])
def ws(request, box, python_in_box):
    box.host(PROJECT)
    with (
        sandfs.Workspace.create("ws", "./project")
        if request.param == "saved"
        else sandfs.Workspace() as ws
    ):
        if request.param == "here":
            ws.mount("/", sandfs.DirSource("./project"))
        yield ws


ECHO = [
    "sh",
    "-c",
    'echo ready; while read line; do echo "$line" | tee -a log; done; echo end >&2; exit 3',
]


def test_a_blocking_sandbox(box, ws):
    with ws.sandbox() as sandbox:
        assert (sandbox.root, sandbox.via) == (box.project, "overlay")
        server, sleeper = sandbox.spawn(ECHO), sandbox.spawn(["sleep", "600"])
        assert server.stdout.readline() == b"ready\n" and server.returncode is None
        server.stdin.write(b"one\n")
        server.stdin.flush()
        assert server.stdout.readline() == b"one\n"
        ran = sandbox.run(["sh", "-c", "echo $SANDFS_PORT; pgrep -c -f 'while read'; sleep 600 &"])
        assert ran.stdout.split()[0] == str(sandbox.port) and int(ran.stdout.split()[1]) > 0
        with pytest.raises(TimeoutError):
            server.wait(0.05)
        server.stdin.close()
        assert (server.wait(), server.stderr.read(), ws.read("/log")) == (3, b"end\n", b"one\n")
        wait_until(lambda: len(box.sleepers()) == 2)
    assert sleeper.returncode == -signal.SIGKILL and box.sleepers() == ws.processes() == []
    with pytest.raises(ValueError, match="not open"):
        sandbox.run(["true"])


def test_an_async_sandbox(box, ws):
    async def main():
        async with ws.aio.sandbox() as sandbox:
            server, flood = await sandbox.spawn(ECHO), await sandbox.spawn(["yes"])
            assert await server.stdout.readline() == b"ready\n"
            server.stdin.write(b"one\n")
            assert await server.stdout.readline() == b"one\n"
            with pytest.raises(sandfs.TimedOut):
                await sandbox.run(["sleep", "600"], timeout=0.2)
            server.terminate()
            assert await server.wait() == server.returncode == -signal.SIGTERM
        assert flood.returncode == -signal.SIGKILL
        async with ws.aio.sandbox(ephemeral=True) as sandbox:
            await sandbox.run(["rm", "log"])
            assert (await sandbox.run(["ls"])).stdout == "README.md\ndocs\nsrc\n"
        assert await ws.aio.read("/log") == b"one\n"

    asyncio.run(main())


def test_detached_commands_in_python(box, ws):
    port, id = ws.start(), ws.detach(["sh", "-c", "echo $SANDFS_PORT; sleep 600"])
    wait_until(box.sleepers)
    with ws.sandbox() as joined:
        assert joined.port == port
    assert [(it.id, it.state, it.port) for it in ws.processes()] == [(id, "running", port)]
    assert ws.output(id) == sandfs.Output(f"{port}\n", 0, 6, None)
    ws.stop(id)
    assert ws.output(id, offset=6).status == 143
    assert ws.stop() == ws.processes() == []


@pytest.mark.parametrize("start", ["Workspace()", "Workspace.create('ws')"])
def test_a_sandbox_ends_with_its_interpreter(box, python_in_box, start):
    script = f"""import sandfs, time
with sandfs.{start}.sandbox() as it:
    it.run(["sh", "-c", "{QUIET_SLEEP}"])
    time.sleep(600)"""
    process = box.spawn(sys.executable, "-c", script, env=None)
    wait_until(box.sleepers)
    process.kill()
    wait_until(lambda: not box.sleepers() and not inits(box))
