"""`run` in Python, for workspaces in this process and for saved ones."""

import asyncio
import errno
import pickle
import signal
import sys
import threading

import pytest
import sandfs
from harness.processes import wait_until
from listings import LINES, PROJECT

pytestmark = pytest.mark.usefixtures("python_in_box")


def sh(script):
    return ["sh", "-ec", script]


@pytest.fixture(params=["here", "saved"])
def place(request, box):
    box.host(PROJECT)
    return request.param


@pytest.fixture
def ws(place):
    with (
        sandfs.Workspace.create("ws", "./project") if place == "saved" else sandfs.Workspace() as ws
    ):
        if place == "here":
            ws.mount("/", sandfs.DirSource("./project"))
        yield ws


async def make(place):
    if place == "saved":
        return await sandfs.AsyncWorkspace.create("ws", "./project")
    ws = sandfs.AsyncWorkspace()
    await ws.mount("/", sandfs.DirSource("./project"))
    return ws


def paths(changes):
    return [change.path for change in changes]


def test_a_run_gives_its_result_and_is_one_step(box, ws, via):
    ws.write("/tool", "tool\n")
    ran = ws.run(sh("cat - tool; pwd >&2; echo a > a; echo b > b; exit 3"), stdin=b"\xe9", via=via)
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, "\udce9tool\n", f"{box.project}\n")
    assert (ran.via, ran.conflicts, ran.refused, ran.notes) == (via, [], [], [])
    assert paths(ws.changes()) == ["/a", "/b", "/tool"]
    ws.undo()
    assert paths(ws.changes()) == ["/tool"]


def test_the_keywords(box, ws):
    ran = ws.run(
        sh('pwd; echo "$MINE ${LC_ALL-none}"; id -u; echo > new; echo out > ~/out/file'),
        cwd="/src",
        env={"MINE": "mine", "LC_ALL": None},
        ephemeral=True,
        at="/elsewhere",
        bind=box.host("pwd", "out").strip(),
        network=False,
        as_root=True,
    )
    assert (ran.stdout, ran.via) == ("/elsewhere/src\nmine none\n0\n", "overlay")
    assert ws.changes() == []
    assert (box.dir / "out/file").read_text() == "out\n"


def test_endings(ws):
    assert ws.run(sh("kill -TERM $$")).returncode == -signal.SIGTERM
    missing = ws.run(["no-such"])
    assert missing.returncode == 127 and "no-such" in missing.stderr
    much = "x" * (3 << 20)
    assert ws.run(["cat"], stdin=much).stdout == much
    assert ws.run(["true"], stdin=much).returncode == 0


def test_bad_arguments(ws):
    for error, command, options in [
        (TypeError, "ls -l", {}),
        (TypeError, [1], {}),
        (ValueError, [], {}),
        (ValueError, ["a\0b"], {}),
        (ValueError, ["true"], {"via": "fuse"}),
        (ValueError, ["true"], {"timeout": -1}),
        (ValueError, ["true"], {"env": {"A": "a\0b"}}),
        (FileNotFoundError, ["true"], {"cwd": "/missing"}),
        (FileNotFoundError, ["true"], {"bind": "missing"}),
        (ValueError, ["true"], {"env": {"A=B": "c"}}),
    ]:
        with pytest.raises(error):
            ws.run(command, **options)


def test_timed_out_has_the_output_and_the_changes_are_kept(box, ws):
    with pytest.raises(sandfs.TimedOut) as caught:
        ws.run(sh("echo out | tee new; echo err >&2; sleep 600"), timeout=0.7)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, TimeoutError) and error.errno == errno.ETIMEDOUT
    assert (error.stdout, error.stderr) == ("out\n", "err\n")
    assert (paths(ws.changes()), box.sleepers()) == (["/new"], [])


def test_a_step_that_raises_takes_its_runs_back(ws):
    with pytest.raises(KeyError), ws.step("both"):
        ws.run(sh("echo > a"))
        ws.run(sh("echo > b"))
        raise KeyError
    assert ws.changes() == []


def test_sources_of_python_and_a_read_only_mapping(box, via):
    class Tickets:
        def list(self, path):
            return [sandfs.DirEntry("T-1.json"), sandfs.DirEntry("T-2.json")]

        async def read(self, path):
            return b"{}"

    box.host("echo report > old.md", "reports")
    with sandfs.Workspace() as base:
        base.mount("/reports", sandfs.DirSource("./reports"))
        base.mount("/tickets", Tickets(), read_only=True)
        base.mount("/brief", sandfs.MemorySource({"task.md": "task\n"}))
        attempt = base.fork()
        script = "cat brief/* reports/* tickets/* > reports/summary.md; rm tickets/T-1.json"
        ran = attempt.run(sh(script), via=via)
        assert attempt.read_text("/reports/summary.md") == "task\nreport\n{}{}"
        assert len(ran.refused) == 1 and "tickets/T-1.json" in ran.refused[0]
        assert (paths(attempt.changes()), base.changes()) == (["/reports/summary.md"], [])


def test_write_run_and_apply(box):
    async def main():
        base = await sandfs.AsyncWorkspace.create("base", "./project")
        attempt = await base.fork("try-1")
        async with attempt.step("edit"):
            await attempt.write("/app.py", "open('made', 'w').write('made'); print('passed')")
        result = await attempt.run([sys.executable, "app.py"], timeout=120)
        assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")
        await attempt.apply()

    box.host(PROJECT)
    asyncio.run(main())
    assert box.host("cat made") == "made"


def test_many_at_once(place):
    async def main():
        async with await make(place) as base:
            await base.run(sh("echo base > file"))
            forks = [await base.fork(f"try-{number}") for number in range(10)]
            runs = [it.run(sh(f"echo {n} >> file")) for n, it in enumerate(forks)]
            runs += [base.run(sh(f"mkdir -p out; echo > out/{n}")) for n in range(10)]
            for ran in await asyncio.gather(*runs):
                assert (ran.returncode, ran.conflicts) == (0, [])
            for number, fork in enumerate(forks):
                assert await fork.read_text("/file") == f"base\n{number}\n"
            assert len(await base.list("/out")) == 10

    asyncio.run(main())


def test_writes_meanwhile_are_seen_both_ways(box, place):
    async def main():
        async with await make(place) as ws:
            script = "sed -i s/one/ONE/ src/app.py; sleep 600 || :; tail -n 1 src/app.py"
            task = asyncio.ensure_future(ws.run(sh(script)))
            await asyncio.to_thread(wait_until, box.sleepers)
            await ws.write("/src/app.py", await ws.read_text("/src/app.py") + "six\n")
            box.end_sleepers()
            assert ((await task).stdout, task.result().conflicts) == ("six\n", [])
            assert await ws.read_text("/src/app.py") == LINES.replace("one", "ONE") + "six\n"

    asyncio.run(main())


def test_output_is_bounded_and_says_so(ws):
    ran = ws.run(["seq", "100000"], max_output=1000)
    assert ran.stdout.startswith("1\n2\n") and ran.stdout.endswith("100000\n")
    assert len(ran.stdout) < 1100 and "587895 bytes left out" in ran.stdout
    assert "stdout was cut" in ran.notes[0]
    assert len(ws.run(sh("head -c 70M /dev/zero")).stdout) < (64 << 20) + 100


def test_a_path_that_a_program_printed_is_understood(ws):
    for own in [ws, sandfs.Workspace()]:
        own.write("/sub/a", "a")
        root = own.run(sh("ln -s $PWD/sub/a link; pwd")).stdout.strip()
        assert own.read("/link") == own.read(f"{root}/sub/a") == b"a"
        assert own.run(["pwd"], cwd=f"{root}/sub").stdout == f"{root}/sub\n"
        own.write(f"{root}/sub/b", "b")
        assert paths(own.changes(paths=f"{root}/sub")) == ["/sub/a", "/sub/b"]


def test_a_slow_source_is_read_in_parallel_and_a_failure_is_a_warning(box, via):
    together = threading.Barrier(8, timeout=60)

    class Tickets:
        def list(self, path):
            return [sandfs.DirEntry(f"T{n}", size=2) for n in range(9)]

        def read(self, path):
            if path == "/T8":
                raise PermissionError("restricted")
            if path not in seen:
                seen.add(path)
                together.wait()
            return "{}"

    seen = set()
    with sandfs.Workspace() as ws:
        ws.mount("/t", Tickets())
        for _ in range(2):
            ran = ws.run(sh("cat t/*"), via=via)
            assert (
                ran.stdout == "{}" * 8 and "/t/T8" in ran.notes[0] and "restricted" in ran.notes[0]
            )
        assert ws.changes() == []


def test_cancelling_kills_the_command_and_drops_its_changes(box, place):
    async def main():
        async with await make(place) as ws:
            task = asyncio.ensure_future(ws.run(sh("echo > new; setsid sleep 600 & sleep 600")))
            await asyncio.to_thread(wait_until, lambda: len(box.sleepers()) == 2)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            wait_until(box.is_cleared)
            assert (await ws.run(["test", "-e", "new"])).returncode == 1

    asyncio.run(main())


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_the_command_ends_with_its_interpreter(box, place, end):
    start = "Workspace.create('ws', './project')" if place == "saved" else "Workspace()"
    script = f"import sandfs; sandfs.{start}.run(['sleep', '600'])"
    process = box.spawn(sys.executable, "-c", script, env=None)
    wait_until(box.sleepers)
    process.send_signal(end)
    assert process.wait(20) == -end
    wait_until(lambda: not box.sleepers())


RUN_AT_EXIT = """
import glob, sandfs, sys, threading, time

class Hung:
    def list(self, path): return [sandfs.DirEntry("a", size=1)]
    def read(self, path): entered.set(), time.sleep(1000)

ws, entered = sandfs.Workspace(), threading.Event()
ws.write("/early", "")
ws.mount("/late", Hung(), timeout=1000)
threading.Thread(target=lambda: ws.run(["true"], via="overlay"), daemon=True).start()
entered.wait()
while not glob.glob(sys.argv[1] + "/commands/*/*/early"):
    time.sleep(0.01)
"""


def test_the_exit_leaves_the_files_of_a_run_that_is_under_way_for_later(box):
    assert box.call(sys.executable, "-c", RUN_AT_EXIT, box.home).stderr == ""
    (left,) = box.home.glob("commands/*/*/early")
    box.call(sys.executable, "-c", "import sandfs; sandfs.Workspace().run(['sleep', '1'])")
    wait_until(lambda: not left.exists())


def test_the_exit_removes_what_was_kept_for_later_runs(box):
    script = "import sandfs; ws = sandfs.Workspace(); ws.write('/kept', ''); ws.run(['true'])"
    box.call(sys.executable, "-c", script)
    assert not list(box.home.glob("commands/*/*/kept"))
