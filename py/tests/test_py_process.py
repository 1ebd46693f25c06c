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


# It lets go of the GIL while the interpreter is being taken down, so that other threads ask for it.
LINGER = """
class Linger:
    def __del__(self, sleep=time.sleep): sleep(0.3)
sys.linger = Linger()
"""


@pytest.mark.parametrize(
    "call",
    [
        "ws.list('/many')",
        "asyncio.run(ws.aio.list('/many'))",
        "ws.exists(Slow())",
        "ws.diff(paths=(os.fspath(Slow()) for _ in range(2)))",
        "ws.fork().mount('/slow', Slow())",
        "ws.refresh()",
        "asyncio.run(ws.aio.refresh())",
    ],
)
def test_a_daemon_thread_in_a_call_at_exit_neither_crashes_nor_complains(python, call):
    script = f"""
        class Slow:
            def __fspath__(self):
                time.sleep(0.02)
                return "."
        class Quick:
            async def list(self, path): return [sandfs.DirEntry("a")]
            def read(self, path): return ""

        ws, again = sandfs.Workspace(), threading.Event()
        ws.mount("/many", sandfs.MemorySource({{str(it): "" for it in range(5000)}}))
        ws.mount("/quick", Quick())
        ws.read("/quick/a")
        def work():
            while True:
                {call}
                again.set()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        again.wait()
    """
    python(textwrap.dedent(script) + LINGER)


def test_exit_handlers_have_sources_and_threads_and_finalizers_the_rest(python):
    script = """
        class Source:
            async def list(self, path): return [sandfs.DirEntry(it) for it in "ab"]
            def read(self, path): return path

        ws, exiting = sandfs.Workspace(), threading.Event()
        ws.mount("/", Source())
        work = lambda: exiting.wait() and ws.write("/copy", ws.read("/a"))
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        def last():
            exiting.set()
            thread.join()

        class Finalizer:
            def __del__(self, ws=ws, write=os.write):
                write(1, ws.read("/copy"))
                try:
                    ws.read("/b")
                except OSError as error:
                    write(1, b" " + error.strerror.encode())
        atexit.register(id, Finalizer())
    """
    # Handlers run in reverse order, so this one follows that of sandfs.
    output = python(script, first="import atexit; atexit.register(lambda: last())")
    assert output.startswith("/a ") and "the interpreter is exiting" in output


def test_no_source_begins_on_a_loop_that_is_closing(python):
    python("""
        import gc
        sandfs._bridge.CLOSING = 100
        listing, cancelled, reading = (threading.Event() for _ in range(3))

        class Source:
            def list(self, path):
                listing.set()
                cancelled.wait()
                return [sandfs.DirEntry("a")]
            async def read(self, path):
                reading.set()
                await asyncio.sleep(1000)

        async def main(ws):
            await ws.mount("/", Source(), timeout=1000)
            asyncio.create_task(ws.grep("x")).add_done_callback(lambda _: cancelled.set())
            await asyncio.to_thread(listing.wait)
            # The loop runs on until its executor has ended.
            asyncio.get_running_loop().run_in_executor(None, reading.wait, 0.5)

        asyncio.run(main(sandfs.AsyncWorkspace()))
        gc.collect()
        assert not reading.is_set()
    """)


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
