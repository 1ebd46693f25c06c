"""The interpreter's exit, Ctrl-C and forks, each in a process of its own."""

import signal
import textwrap

import pytest

HUNG = """
entered = threading.Event()

class Hung:
    def list(self, path): return [sandfs.DirEntry("a")]
    def read(self, path):
        entered.set()
        time.sleep(1000)

class AsyncHung(Hung):
    async def read(self, path):
        entered.set()
        await asyncio.sleep(1000)

ws = sandfs.Workspace()
ws.mount("/plain", Hung(), timeout=1000)
ws.mount("/async", AsyncHung(), timeout=1000)
"""

ENDINGS = {
    "export": "ws.export(); ws.serve_mcp('127.0.0.1:0')",
    "timed-out": """
        ws.mount("/short", Hung(), timeout=0.1)
        try:
            ws.read("/short/a")
        except TimeoutError:
            pass
    """,
    "blocked-threads": """
        for path in ["/plain/a", "/async/a"]:
            threading.Thread(target=ws.read, args=[path], daemon=True).start()
        entered.wait()
    """,
    "pending-calls": """
        async def main():
            tasks = [asyncio.create_task(ws.aio.read(f"/{it}/a")) for it in ["plain", "async"]]
            ws.aio.on_change(print)
            await asyncio.to_thread(entered.wait)
        asyncio.run(main())
    """,
    "subscriptions": """
        ws.on_change(lambda event: ws.exists(event.path))
        events, saved = ws.on_change(), sandfs.Workspace.create("ws").on_change(print)
        for number in range(1000):
            ws.write(f"/{number}", "")
    """,
    "busy-threads": """
        def work():
            while True:
                ws.write("/large", bytes(300_000))
                entered.set()
        threading.Thread(target=work, daemon=True).start()
        entered.wait()
    """,
    "open-step": "scope = ws.step(); scope.__enter__()",
    "slow-finalizer": """
        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.3)
        ws.on_change(print)
        sys.slow = Slow()
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_interpreter_exits_cleanly(python, ending):
    python(HUNG + textwrap.dedent(ENDINGS[ending]))


# Exit handlers run in reverse order, so this one follows that of sandfs.
CALL_LAST = "import atexit; atexit.register(lambda: last())"


@pytest.mark.parametrize("source", ["plain", "async"])
@pytest.mark.parametrize(
    "call",
    [
        "ws.read(path)",
        "asyncio.run(ws.aio.read(path))",
        "ws.grep('x', os.path.dirname(path))",
        "ws.copy(path, '/copy'); ws.read('/copy')",
        "ws.run(['true'])",
    ],
)
def test_a_daemon_thread_that_needs_a_source_at_exit_ends_silently(python, call, source):
    script = f"""
        path, exiting = "/{source}/a", threading.Event()
        def work():
            exiting.wait()
            try:
                {call}
            except SystemExit:
                print("ended")
                raise
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        def last():
            exiting.set()
            thread.join()
    """
    assert python(HUNG + textwrap.dedent(script), first=CALL_LAST) == "ended\n"


def test_a_late_exit_handler_has_all_but_python_sources(python):
    script = """
        def last():
            ws.write("/own", "whole")
            print(ws.read_text("/own"))
            try:
                ws.read("/plain/a")
            except OSError as error:
                print(error)
    """
    own, error = python(HUNG + textwrap.dedent(script), first=CALL_LAST).splitlines()
    assert own == "whole"
    assert "the interpreter is exiting" in error


@pytest.mark.parametrize(
    "call",
    [
        "ws.read('/plain/a')",
        "asyncio.run(ws.aio.read('/async/a'))",
        "entered.set(); next(ws.on_change())",
        "entered.set(); ws.shell('sleep 1000', timeout=1000)",
    ],
)
def test_ctrl_c_ends_a_blocked_call(python, call):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def announce():
            entered.wait()
            time.sleep(0.1)
            print("waiting", flush=True)
        threading.Thread(target=announce).start()
        try:
            {call}
        except KeyboardInterrupt:
            ws.write("/after", "whole")
            print(ws.read_text("/after"))
    """
    process = python.start(HUNG + textwrap.dedent(script))
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("whole\n", "")


def test_the_child_of_a_fork_starts_anew_and_harms_nothing(python):
    python("""
        import subprocess, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        class Source:
            async def list(self, path): return [sandfs.DirEntry("a"), sandfs.DirEntry("b")]
            def read(self, path): return path

        def make():
            ws = sandfs.Workspace()
            ws.mount("/s", Source())
            ws.write("/large", bytes(1 << 20))
            assert asyncio.run(ws.aio.read("/s/a")) == ws.read("/s/a") == b"/a"
            return ws

        ws, saved = make(), sandfs.Workspace.create("ws")
        share, seen = ws.export(), []
        with saved.on_change(seen.append), saved.step(), ws.step():
            if (child := os.fork()) == 0:
                try:
                    ws.read("/large")
                    os._exit(1)
                except RuntimeError as error:
                    assert "forked" in str(error)
                make().export()
                saved.write("/child", "child")
                ws.close()
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
        assert saved.read("/child") == b"child"
        assert [it.path for it in seen] == ["/child"]
        assert (ws.read("/large"), ws.read("/s/b")) == (bytes(1 << 20), b"/b")
        assert b"large" in subprocess.check_output(["nfs-ls", share.url])
    """)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(python, method):
    script = """
        import multiprocessing, operator, pickle, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        base = sandfs.Workspace.create("ws")
        forks = [base.fork() for _ in range(4)]
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            versions = pool.map(operator.methodcaller("write", "/a", "child"), forks)
        assert versions == [fork.stat("/a").version for fork in forks]
        try:
            pickle.dumps(sandfs.Workspace())
        except TypeError as error:
            print(error)
    """
    assert "save one with create" in python(script, method)
