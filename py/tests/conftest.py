"""A home for each test, workspaces of each kind, and sources that record their calls."""

import asyncio
import contextlib
import inspect
import json
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
import sandfs
from sandfs import _program

# In seconds. It only ends a hang.
PATIENCE = 120
PROJECT = {"README.md": "readme\n", "src/app.py": "one\ntwo\nthree\nfour\nfive\n"}


class Command:
    """The real `sandfs` command. Calling it asserts success, and gives its output."""

    def __init__(self):
        self.path = _program.find()

    def __call__(self, *words):
        ran = subprocess.run([self.path, *words], capture_output=True, text=True, timeout=PATIENCE)
        assert ran.returncode == 0, ran
        return ran.stdout

    def json(self, *words):
        return json.loads(self("--json", *words))


@pytest.fixture
def command():
    return Command()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, tmp_path, monkeypatch, command):
    home = tmp_path_factory.mktemp("home") / "home"
    monkeypatch.setenv("SANDFS_HOME", str(home))
    monkeypatch.chdir(tmp_path)
    yield home
    if home.exists():
        command("daemon", "stop")


@pytest.fixture
def project(tmp_path):
    for name, content in PROJECT.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return tmp_path / "project"


def make(place, project):
    if place == "saved":
        return sandfs.Workspace.create("ws", project)
    workspace = sandfs.Workspace()
    workspace.mount("/", sandfs.DirSource(project))
    return workspace


@pytest.fixture(params=["here", "saved"])
def plain(request, project):
    """A `Workspace` of the project, in this process or saved."""
    with make(request.param, project) as workspace:
        yield workspace


class Awaiting:
    """An `AsyncWorkspace` that is called like a `Workspace`. Each call must give a coroutine."""

    def __init__(self, inner, loop):
        self.inner, self.loop = inner, loop

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if not callable(member):
            return member

        def call(*arguments, **options):
            arguments = [getattr(it, "inner", it) for it in arguments]
            options = {key: getattr(it, "inner", it) for key, it in options.items()}
            result = member(*arguments, **options)
            if isinstance(result, sandfs.Scope):
                return self.entered(result)
            assert inspect.isawaitable(result)
            result = self.loop.run_until_complete(result)
            assert not isinstance(result, sandfs.Workspace)
            is_workspace = isinstance(result, sandfs.AsyncWorkspace)
            return Awaiting(result, self.loop) if is_workspace else result

        return call

    @contextlib.contextmanager
    def entered(self, scope):
        value = self.loop.run_until_complete(scope.__aenter__())
        try:
            yield value
        finally:
            self.loop.run_until_complete(scope.__aexit__(*sys.exc_info()))


@pytest.fixture(params=["blocking", "async"])
def ws(request, plain):
    """The same, through each of the two classes."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield plain if request.param == "blocking" else Awaiting(plain.aio, loop)


class Files:
    """A source of `files`, by their whole paths. A value that is an exception is raised.

    Reads wait while `gate` is closed, and `entered` tells that one has begun.
    """

    def __init__(self, files, sized=False):
        self.files, self.sized, self.calls = dict(files), sized, []
        self.gate, self.entered = threading.Event(), threading.Event()
        self.gate.set()

    @property
    def reads(self):
        return [call[1:] for call in self.calls if call[0] != "list"]

    def list(self, path):
        self.calls.append(("list", path))
        prefix, entries = path.rstrip("/") + "/", {}
        for file, content in self.files.items():
            if file.startswith(prefix):
                name, below, _ = file[len(prefix) :].partition("/")
                size = len(content) if self.sized else None
                entries[name] = sandfs.DirEntry(name, "dir" if below else "file", size)
        return entries.values()

    def begin(self, *call):
        self.calls.append(call)
        self.entered.set()

    def content(self, path):
        if isinstance(self.files[path], BaseException):
            raise self.files[path]
        return self.files[path]

    def read(self, path):
        self.begin("read", path)
        self.gate.wait(PATIENCE)
        return self.content(path)


class AsyncFiles(Files):
    """`loops` are those that its reads ran on."""

    def __init__(self, files, sized=False):
        super().__init__(files, sized)
        self.loops = []

    async def list(self, path):
        return super().list(path)

    async def read(self, path):
        self.loops.append(asyncio.get_running_loop())
        self.begin("read", path)
        while not self.gate.is_set():
            await asyncio.sleep(0.005)
        return self.content(path)


@pytest.fixture
def async_files():
    return AsyncFiles


@pytest.fixture(params=[Files, AsyncFiles], ids=["def", "async-def"])
def files(request):
    return request.param


class Python:
    """Runs scripts in interpreters of their own. Calling it asserts a clean and silent end."""

    def __init__(self, stack):
        self.stack = stack

    def start(self, script, *arguments, interpreter=sys.executable, first="", **options):
        imports = "import asyncio, os, sandfs, sys, threading, time"
        script = "\n".join([first, imports, textwrap.dedent(script)])
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        words = [interpreter, "-c", script, *map(os.fspath, arguments)]
        process = self.stack.enter_context(subprocess.Popen(words, text=True, **pipes, **options))
        self.stack.callback(process.kill)
        return process

    def __call__(self, script, *arguments, **options):
        process = self.start(script, *arguments, **options)
        out, err = process.communicate(timeout=PATIENCE)
        assert (process.returncode, err) == (0, ""), out + err
        return out


@pytest.fixture
def python():
    with contextlib.ExitStack() as stack:
        yield Python(stack)


@pytest.fixture
def checkout():
    return Path(__file__).resolve().parents[2]
