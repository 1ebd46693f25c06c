"""A box for every test, workspaces of each kind, Python sources, and separate interpreters."""

import asyncio
import contextlib
import os
import sys
import textwrap

import pytest
import sandfs
from awaiting import Awaiting
from harness import trees
from harness.box import SharedBox
from harness.settings import TIMEOUT
from recording_sources import AsyncFiles, Files
from sandfs import _program

PROJECT = {"README.md": "readme\n", "src/app.py": trees.LINES}


@pytest.fixture(autouse=True)
def box(box_dir, cleanup, monkeypatch, tmp_path):
    """Runs the command that the package finds by itself. The current folder is `tmp_path`."""
    box = SharedBox(box_dir, cleanup, monkeypatch, _program.find(), cwd=tmp_path)
    box.stop_status = 0
    return box


@pytest.fixture
def home(box):
    return box.home


@pytest.fixture
def project(tmp_path):
    return trees.fill(tmp_path / "project", PROJECT)


@pytest.fixture(params=["here", "saved"])
def blocking_ws(request, project):
    """A `Workspace` of the project: once in this process, and once saved."""
    if request.param == "saved":
        workspace = sandfs.Workspace.create("ws", project)
    else:
        workspace = sandfs.Workspace()
        workspace.mount("/", sandfs.DirSource(project))
    with workspace:
        yield workspace


@pytest.fixture(params=["blocking", "async"])
def ws(request, blocking_ws):
    """Each `blocking_ws`, once as it is and once through `AsyncWorkspace`."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield blocking_ws if request.param == "blocking" else Awaiting(blocking_ws.aio, loop)


@pytest.fixture
def async_files():
    return AsyncFiles


@pytest.fixture(params=[Files, AsyncFiles], ids=["def", "async-def"])
def files(request):
    """Each class of recording source."""
    return request.param


class Python:
    """Runs scripts in new interpreters. Calling it asserts status 0 and an empty stderr."""

    def __init__(self, box):
        self.box = box

    def start(self, script, *arguments, interpreter=sys.executable, first="", **options):
        """Starts a script after the usual imports. The code in `first` runs before those."""
        imports = "import asyncio, os, sandfs, sys, threading, time"
        script = "\n".join([first, imports, textwrap.dedent(script)])
        return self.box.spawn(interpreter, "-c", script, *map(os.fspath, arguments), **options)

    def __call__(self, script, *arguments, **options):
        process = self.start(script, *arguments, **options)
        out, err = process.communicate(timeout=TIMEOUT)
        assert (process.returncode, err) == (0, ""), out + err
        return out


@pytest.fixture
def python(box):
    return Python(box)
