"""The documented programs, the examples, and what the package says about itself."""

import ast
import asyncio
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import sandfs


def test_the_blocking_program(python, tmp_path):
    (tmp_path / "reports").mkdir()
    said = python(r"""
        class Tickets:
            def list(self, path): return [sandfs.DirEntry("T-1.json"), sandfs.DirEntry("T-2.json")]
            def read(self, path): return b"{}"

        base = sandfs.Workspace()
        base.mount("/reports", sandfs.DirSource("./reports"))
        base.mount("/tickets", Tickets())
        base.mount("/brief", sandfs.MemorySource({"task.md": "text or bytes\n"}))
        attempt = base.fork()
        version = attempt.write("/reports/summary.md", "one\n")
        attempt.write("/reports/summary.md", "two\n", expected_version=version)
        for change in attempt.changes():
            print(change.kind, change.path)
    """)
    assert said == "added /reports/summary.md\n"


def test_the_async_program(project, box):
    async def main(source):
        base = await sandfs.AsyncWorkspace.create("base", "./project")
        attempt = await base.fork("try-1")
        async with attempt.step("edit"):
            await attempt.write("/app.py", source)
        result = await attempt.run(["cat", "app.py"], timeout=120)
        assert (result.returncode, result.stdout, result.stderr) == (0, source, "")
        share = await attempt.export()
        await attempt.apply()
        return share

    share, reported = dict(asyncio.run(main("new"))), box.json("export", "try-1")
    # The command makes the folder itself, so its line has no mkdir.
    assert share.pop("mount_command").endswith(reported.pop("mount_command"))
    assert share == reported
    assert (project / "app.py").read_text() == "new"


@pytest.mark.parametrize("kind", [sandfs.Workspace, sandfs.AsyncWorkspace])
def test_each_method_is_in_the_stub_and_has_a_docstring(kind):
    stub = ast.parse(Path(sandfs.__file__).with_name("_native.pyi").read_text())
    classes = [it for it in stub.body if getattr(it, "name", "") in ("_Common", kind.__name__)]
    declared = {it.name for body in classes for it in body.body if not it.name.startswith("_")}
    assert declared == {name for name in dir(kind) if not name.startswith("_")}
    assert [name for name in declared if not inspect.getdoc(getattr(kind, name))] == []


def test_each_public_class_has_a_docstring():
    for name in sandfs.__all__:
        assert not getattr(sandfs, name).__doc__.startswith(f"{name}(")
    assert Path(sandfs.__file__).with_name("py.typed").exists()


def test_the_command_has_the_same_version(box):
    assert box.output("--version").split()[1] == sandfs.__version__


def test_reprs(home, async_files):
    ws = sandfs.Workspace(name="mine")
    ws.mount("/s", async_files({}))
    assert repr(ws) == "<sandfs.Workspace 'mine' in this process, AsyncFiles at /s>"
    ws.close()
    assert repr(ws.aio) == "<sandfs.AsyncWorkspace 'mine' closed>"
    assert repr(sandfs.Workspace.create("ws")) == f"<sandfs.Workspace 'ws' saved in {home}>"
    assert repr(sandfs.MemorySource({"a": "", "b": ""})) == "<sandfs.MemorySource of 2 files>"


def test_the_wrong_kind_of_with_is_explained():
    with pytest.raises(TypeError, match="async with"), sandfs.AsyncWorkspace().step():
        pass


def test_a_call_that_is_not_awaited_warns_and_does_nothing():
    ws = sandfs.AsyncWorkspace()
    with pytest.warns(RuntimeWarning, match="never awaited"):
        ws.write("/a", "")
    assert not ws.blocking.exists("/a")


@pytest.mark.parametrize("kind", [sandfs.Workspace, sandfs.AsyncWorkspace])
def test_saved_workspaces_are_found_again(kind, project, box):
    def done(result):
        return asyncio.run(result) if kind is sandfs.AsyncWorkspace else result

    ws = done(kind.create("ws", project))
    done(ws.write("/a", "kept"))
    done(ws.snapshot("good"))
    box.output("daemon", "stop")
    found = [kind.open("ws"), kind.open("ws@good"), kind.create("ws", project)]
    for again in [*map(done, found), ws, pickle.loads(pickle.dumps(ws))]:
        assert type(again) is kind and done(again.read("/a")) == b"kept"
    assert done(kind.names()) == ["ws"]
    with pytest.raises(FileExistsError):
        done(kind.create("ws", project / "src"))
    with pytest.raises(FileNotFoundError):
        done(kind.open("other"))
    with pytest.raises((OSError, ValueError), match="force=True"):
        done(ws.delete())
    done(ws.delete(force=True))
    done(kind.create("ws"))
    with pytest.raises(OSError, match="deleted"):
        done(ws.write("/a", "not in the new one"))
    assert done(kind.gc(drop_undo=True)) >= 0


def test_fsspec_is_optional(python):
    python("assert 'fsspec' not in sys.modules")


def example(checkout, name, *arguments):
    words = [sys.executable, checkout / "py/examples" / name, *arguments]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (0, ""), ran.stderr
    return ran.stdout


def test_best_of_n(checkout, project):
    (project / "messy.py").write_text("if True:  \n\tx = 1")
    assert "modified /messy.py" in example(checkout, "best_of_n.py", project)
    assert (project / "messy.py").read_text() == "if True:\n    x = 1\n"
    assert "nothing to apply" in example(checkout, "best_of_n.py", project)


def test_api_as_files(checkout):
    assert "/tickets/T-2.json:3:" in example(checkout, "api_as_files.py")
