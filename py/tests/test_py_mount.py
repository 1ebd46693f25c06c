"""`mounted`, under the kernel's NFS client. What could deadlock runs in a process of its own."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import sandfs

pytestmark = pytest.mark.mount


def is_mounted(folder):
    return f" {folder} " in Path("/proc/self/mounts").read_text()


def is_gone(folder):
    return not is_mounted(folder) and not os.path.lexists(folder)


def output(*words, cwd):
    return subprocess.check_output(words, cwd=cwd, text=True, timeout=120)


def test_writes_are_seen_at_once_both_ways(blocking_ws, tmp_path):
    with blocking_ws.mounted() as folder:
        assert not (folder / "new").exists()
        for text in ["one", "two", "longer", ""]:
            blocking_ws.write("/new", text)
            assert (folder / "new").read_text() == text
            (folder / "README.md").write_text(text)
            assert blocking_ws.read_text("/README.md") == text
        blocking_ws.move("/new", "/src/new")
        assert sorted(os.listdir(folder)) == ["README.md", "src"]
        (folder / "src/new").unlink()
        assert not blocking_ws.exists("/src/new")
    assert is_gone(folder)

    given = tmp_path / "given"
    given.mkdir()
    with pytest.raises(KeyError), blocking_ws.mounted(given) as folder:
        assert folder == given
        (folder / "kept").write_text("kept")
        raise KeyError
    assert not is_mounted(given)
    assert os.listdir(given) == []
    assert blocking_ws.read("/kept") == b"kept"


def test_an_attempt_is_mounted_and_applied(project):
    async def main():
        base = await sandfs.AsyncWorkspace.create("base", "./project")
        attempt = await base.fork("try-1")
        async with attempt.step("edit"):
            await attempt.write("/app.py", "source")
        await attempt.export()
        async with attempt.mounted() as folder:
            assert (folder / "app.py").read_text() == "source"
        assert is_gone(folder)
        await attempt.apply()

    asyncio.run(main())
    assert (project / "app.py").read_text() == "source"


def test_programs_read_a_python_source(files):
    source = files({"/T-1.json": b"open\n", "/old/T-2.json": b"closed\n" * 1000})
    with sandfs.Workspace() as ws:
        ws.mount("/tickets", source)
        with ws.mounted() as folder:
            rows = [row.split() for row in output("ls", "-lR", cwd=folder).splitlines()]
            sizes = {row[-1]: row[4] for row in rows if row and row[0].startswith("-")}
            assert sizes == {"T-1.json": "5", "T-2.json": "7000"}
            assert output("grep", "-r", "open", cwd=folder) == "tickets/T-1.json:open\n"
    assert len(source.reads) == 2


def test_a_blocking_open_on_the_loop_of_an_async_source(python):
    python("""
        class Slow:
            async def list(self, path):
                return [sandfs.DirEntry(name, size=2) for name in "ab"]

            async def read(self, path):
                begun.set()
                await asyncio.sleep(0.2)
                return path

        async def main():
            ws = sandfs.AsyncWorkspace()
            await ws.mount("/s", Slow(), timeout=30)
            async with ws.mounted() as folder:
                assert (folder / "s/a").read_text() == "/a"
                begun.clear()
                awaited = asyncio.create_task(ws.read("/s/b"))
                while not begun.is_set():
                    await asyncio.sleep(0)
                assert (folder / "s/b").read_text() == "/b"
                assert await awaited == b"/b"

        begun = threading.Event()
        asyncio.run(main())
    """)


def test_a_source_that_cannot_get_the_gil_gives_eio(python):
    said = python("""
        import ctypes

        class Source:
            def list(self, path): return [sandfs.DirEntry("a", size=2)]
            def read(self, path): return "ok"

        ws = sandfs.Workspace()
        ws.mount("/s", Source(), timeout=2)
        with ws.mounted() as folder:
            assert os.listdir(folder / "s") == ["a"]
            # A call through PyDLL keeps the GIL.
            assert ctypes.PyDLL(None).system(f"LC_ALL=C cat {folder}/s/a 2>&1".encode()) != 0
            assert (folder / "s/a").read_text() == "ok"
    """)
    assert "Input/output error" in said


HOLDER = """
    place, end = sys.argv[1:]
    ws = sandfs.Workspace.create("ws") if place == "saved" else sandfs.Workspace()
    scope = ws.mounted()
    folder = scope.__enter__()
    file = open(folder / "open", "wb", buffering=0)
    file.write(b"x" * 100_000)
    print(folder, flush=True)
    sys.stdin.readline()
    if end == "raise":
        raise KeyError
"""


def end_holder(python, place, end, **options):
    process = python.start(HOLDER, place, end, **options)
    folder = process.stdout.readline().strip()
    assert folder, process.stderr.read()
    assert is_mounted(folder)
    if end == "kill":
        process.kill()
    _, err = process.communicate("\n", timeout=120)
    assert process.returncode == {"exit": 0, "raise": 1, "kill": -9}[end], err
    deadline = time.monotonic() + 60
    while not is_gone(folder):
        assert time.monotonic() < deadline, f"{folder} is left"
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("place", "end"), [("here", "exit"), ("here", "raise"), ("here", "kill"), ("saved", "kill")]
)
def test_a_mount_ends_with_its_process(python, place, end):
    end_holder(python, place, end)


def test_the_mount_of_an_ordinary_user_ends_with_its_process(python, box):
    user = {"user": "daemon", "group": "daemon", "extra_groups": []}

    def can_run(interpreter):
        try:
            return subprocess.call([interpreter, "-c", "import asyncio"], cwd="/", **user) == 0
        except OSError:
            return False

    interpreter = next(filter(can_run, [sys.executable, "/usr/bin/python3"]), None)
    if interpreter is None:
        pytest.skip("the user daemon can run no Python")
    # The installed files may be where only root can look.
    with tempfile.TemporaryDirectory() as site:
        shutil.copytree(Path(sandfs.__file__).parent, f"{site}/sandfs")
        program = shutil.copy(box.program, f"{site}/command")
        shutil.chown(site, "daemon", "daemon")
        env = {"PATH": os.environ["PATH"], "HOME": site, "TMPDIR": site, "SANDFS_PROGRAM": program}
        end_holder(python, "here", "kill", interpreter=interpreter, cwd=site, env=env, **user)


def test_a_process_works_in_a_mount_of_the_source_that_it_supplies(python):
    said = python("""
        import subprocess

        class Tickets(dict):
            async def list(self, path): return [sandfs.DirEntry(name[1:]) for name in self]
            async def read(self, path): return self[path]
            async def write(self, path, data): self[path] = data
            async def remove(self, path): del self[path]

        async def main():
            ws = await sandfs.AsyncWorkspace.create("ws", tickets)
            async with ws.mounted(via="nfs") as folder:
                print((folder / "T-1").read_text())
                subprocess.run("sed -i s/open/done/ T-1; rm T-2", shell=True, cwd=folder)
                await ws.apply()
                print(os.listdir(folder), (folder / "T-1").read_text(), tickets)

        tickets = Tickets({"/T-1": b"open", "/T-2": b"open"})
        asyncio.run(main())
    """)
    assert said == "open\n['T-1'] done {'/T-1': b'done'}\n"
