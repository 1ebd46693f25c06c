"""A box that runs commands through `sandfs run`, as some user and in some kind of directory."""

import contextlib
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness.box import Box
from harness.processes import WITHOUT_NAMESPACES, find_processes
from harness.settings import IS_ROOT, PROGRAM, TIMEOUT
from listings import LIST, PROJECT, parse

UNCONFINED = f'#!/bin/sh\nexec {shlex.join(WITHOUT_NAMESPACES)} {{program}} "$@"\n'


class PausedRun:
    """A `sandfs run` whose script has done its first part, and waits."""

    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "paused\n", process.communicate(timeout=TIMEOUT)

    def finish(self, status=0):
        """Lets the script run to its end, and returns stdout and stderr."""
        output = self.process.communicate("\n", timeout=TIMEOUT)
        assert status in (None, self.process.returncode), output
        return output


class RunBox(Box):
    """Tests use `sleep` for a program that stays running, so the box finds and ends those."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        # The flags that each `sandfs run` gets.
        self.run_flags = []
        self.stack.callback(self.end_sleepers)

    def create(self, script=PROJECT, *flags):
        """Makes the workspace `ws` of the project that a script writes."""
        self.host(script)
        self.sandfs("create", "ws", "./project", *flags)

    def words(self, script, *flags, ws="ws"):
        """Returns the command line that runs a script through `sandfs run`."""
        return [self.program, "run", ws, *self.run_flags, *flags, "--", "sh", "-ec", script]

    def run(self, script, *flags, ws="ws", **options):
        return self.call(*self.words(script, *flags, ws=ws), **options)

    def out(self, script, *flags, **options):
        """Returns the stdout of `run`."""
        return self.run(script, *flags, **options).stdout

    def pause(self, first, second=":", *flags, ws="ws"):
        """Runs the script `first`, and returns a `PausedRun` that goes on with `second`."""
        script = f"{first}\necho paused; read go\n{second}"
        return PausedRun(self.spawn(*self.words(script, *flags, ws=ws)))

    def seen(self, ws="ws", **columns):
        """Lists the workspace as a command under `run` finds it."""
        return parse(self.out(LIST, "--ephemeral", ws=ws), **columns)

    def real(self, folder="project", **columns):
        """Lists a host folder."""
        return parse(self.host(LIST, folder), **columns)

    def stored(self, ws="ws", **columns):
        """Lists the workspace without using `run`."""
        return self.real(self.copy(ws), **columns)

    def read(self, path, ws="ws"):
        return self.sh(f"cat '{path}'", ws)

    def processes(self, arguments):
        """Returns the ids of this home's processes that have these bytes in their command line."""
        return find_processes(arguments, f"SANDFS_HOME={self.home}\0".encode())

    def sleepers(self):
        return self.processes(b"\nsleep\0")

    def is_cleared(self):
        """Returns whether no `sleep` runs, and no command's folder holds the file `new`."""
        found = self.call("find", self.home, "-path", "*/files/new", status=None).stdout
        return not found and not self.sleepers()

    def end_sleepers(self):
        for pid in self.sleepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def public_dir():
    """A folder that each user of the tests can enter. It is not in /tmp, which `run` hides."""
    folder = tempfile.mkdtemp(prefix="sandfs-test-", dir="/var/cache" if IS_ROOT else Path.home())
    os.chmod(folder, 0o755)
    yield Path(folder).resolve()
    subprocess.run(["chmod", "-Rf", "u+rwX", folder])
    subprocess.run(["rm", "-rf", folder])


@pytest.fixture(scope="session")
def public_program(public_dir):
    """The command, for a user who cannot enter the checkout."""
    try:
        os.link(os.path.realpath(PROGRAM), public_dir / "sandfs")
    except OSError:
        shutil.copy(PROGRAM, public_dir / "sandfs")
    return str(public_dir / "sandfs")


@pytest.fixture
def box(request, cleanup):
    """A test that is marked `mount` gets a box in $TMPDIR, the only real disk of a guest."""
    fixture = request.getfixturevalue
    parent = fixture("tmp_path" if request.node.get_closest_marker("mount") else "public_dir")
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent)).resolve()
    is_ordinary = "ordinary_user" in request.fixturenames or (
        "each_user" in request.fixturenames and fixture("each_user") == "ordinary"
    )
    if IS_ROOT and is_ordinary:
        return RunBox(folder, cleanup, fixture("public_program"), pwd.getpwnam("daemon"))
    return RunBox(folder, cleanup)


@pytest.fixture
def ordinary_user():
    """Makes the box run programs as a user who is not root."""


@pytest.fixture(params=["root", "ordinary"] if IS_ROOT else ["ordinary"])
def each_user(request):
    """Repeats the test as an ordinary user and, if root runs the tests, as root."""
    return request.param


@pytest.fixture(params=["overlay", "copy"])
def via(request, box):
    """Repeats the test in each kind of live directory that needs no NFS mount."""
    box.run_flags = ["--via", request.param]
    return request.param


@pytest.fixture
def unconfined(box):
    """Makes the box run sandfs where no namespace can be made, as in most containers."""
    wrapper = box.dir / "unconfined"
    wrapper.write_text(UNCONFINED.format(program=box.quoted_program))
    wrapper.chmod(0o755)
    box.program = str(wrapper)


@pytest.fixture
def python_in_box(box, monkeypatch):
    """Makes the Python package in this process use the box."""
    box.configure_this_process(monkeypatch)
    monkeypatch.setenv("SANDFS_PROGRAM", PROGRAM)
