"""A folder outside /tmp with a home of its own, in which the real command runs as some user."""

import contextlib
import itertools
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from listings import LIST, PROJECT, parse

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("SANDFS_TEST_PROGRAM") or CHECKOUT / "target/debug/sandfs")
IS_ROOT = os.geteuid() == 0
# In seconds. It only ends a hang.
PATIENCE = 120
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}
# Under nohup or in the background these are ignored, which commands would inherit.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
# The limit holds only in the new user namespace, where the program then has no capabilities.
UNCONFINED = """#!/bin/sh
exec unshare --map-current-user --keep-caps sh -ec '
  echo 0 > /proc/sys/user/max_user_namespaces
  exec setpriv --bounding-set -all --inh-caps -all --ambient-caps -all "$@"' sh '{program}' "$@"
"""


class Paused:
    """A `sandfs run` whose script has done its first part, and waits."""

    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "paused\n", process.communicate(timeout=PATIENCE)

    def finish(self, status=0):
        """Lets it go on, and gives stdout and stderr."""
        output = self.process.communicate("\n", timeout=PATIENCE)
        assert status in (None, self.process.returncode), output
        return output


class Box:
    """Runs the real command. The workspace is `ws`, and its source the folder `project`."""

    def __init__(self, folder, stack, program=PROGRAM, user=None):
        self.dir, self.project, self.home = folder, folder / "project", folder / "home"
        self.stack, self.program, self.numbers = stack, program, itertools.count()
        # The flags that each `sandfs run` gets.
        self.way = []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C"}
        self.env |= {"SANDFS_HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1"}
        self.options = {"cwd": folder, "env": self.env, "umask": 0o022, **TEXT}
        self.uid = user.pw_uid if user else os.geteuid()
        if user:
            os.chown(folder, user.pw_uid, user.pw_gid)
            self.options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            self.env["PATH"] = os.defpath
        (folder / ".gitconfig").write_text("[user]\nname = Tess\nemail = tess@example.com\n")
        stack.callback(self.sandfs, "daemon", "stop", status=None)
        stack.callback(self.end_sleepers)

    def call(self, *words, status=0, stdin=""):
        """Asserts the exit status, unless that is None."""
        options = {"input": stdin, "capture_output": True, "timeout": PATIENCE}
        ran = subprocess.run(words, **options, **self.options)
        assert status in (None, ran.returncode), (ran.returncode, ran.stdout, ran.stderr)
        assert "panicked" not in ran.stderr, ran.stderr
        return ran

    def sandfs(self, *words, **options):
        return self.call(self.program, *words, **options)

    def json(self, *words):
        return json.loads(self.sandfs("--json", *words).stdout)

    def host(self, script, folder="project"):
        """The output of a script in a real folder, which is made if need be."""
        return self.call("sh", "-ec", f"mkdir -p '{folder}'; cd '{folder}'\n{script}").stdout

    def create(self, script=PROJECT, *flags):
        self.host(script)
        self.sandfs("create", "ws", "./project", *flags)

    def edit(self, script, ws="ws"):
        """The output of a script in the built-in shell, which is another door."""
        return self.sandfs("sh", ws, "-c", f"set -e; {script}").stdout

    def words(self, script, *flags, ws="ws"):
        return [self.program, "run", ws, *self.way, *flags, "--", "sh", "-ec", script]

    def run(self, script, *flags, ws="ws", **options):
        return self.call(*self.words(script, *flags, ws=ws), **options)

    def out(self, script, *flags, **options):
        return self.run(script, *flags, **options).stdout

    def spawn(self, *words, **options):
        process = subprocess.Popen(words, **PIPES | self.options | options)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def pause(self, first, second=":", *flags, ws="ws"):
        script = f"{first}\necho paused; read go\n{second}"
        return Paused(self.spawn(*self.words(script, *flags, ws=ws)))

    def seen(self, ws="ws", **columns):
        """What a command finds in the workspace."""
        return parse(self.out(LIST, "--ephemeral", ws=ws), **columns)

    def real(self, folder="project", **columns):
        return parse(self.host(LIST, folder), **columns)

    def stored(self, ws="ws", **columns):
        """What the workspace holds, found without `run`."""
        self.sandfs("materialize", ws, copy := self.dir / f"copy-{next(self.numbers)}")
        return self.real(copy, **columns)

    def read(self, path, ws="ws"):
        return self.edit(f"cat '{path}'", ws)

    def changes(self, ws="ws"):
        return self.sandfs("changes", ws).stdout.splitlines()

    def names(self):
        return sorted(it["name"] for it in self.json("list"))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE / 6
        while not condition():
            assert time.monotonic() < deadline, "it did not come about"
            time.sleep(0.02)

    def kill_daemon(self):
        pid = self.json("daemon", "status")["pid"]
        os.kill(pid, signal.SIGKILL)
        self.until(lambda: not proc(pid, "cmdline"))

    def processes(self, words):
        """The processes of this home whose command line has these bytes."""
        mark = f"SANDFS_HOME={self.home}\0".encode()
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        found = [pid for pid in pids if words in b"\n" + proc(pid, "cmdline")]
        return [pid for pid in found if mark in proc(pid, "environ")]

    def sleepers(self):
        return self.processes(b"\nsleep\0")

    def is_cleared(self):
        """Whether no `sleep` runs, and no command's folder holds the file `new`."""
        found = self.call("find", self.home, "-path", "*/files/new", status=None).stdout
        return not found and not self.sleepers()

    def end_sleepers(self):
        for pid in self.sleepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


@pytest.fixture(scope="session")
def boxes():
    """Not in /tmp, which a command does not see, and where every user can get to it."""
    folder = tempfile.mkdtemp(prefix="sandfs-test-", dir="/var/cache" if IS_ROOT else Path.home())
    os.chmod(folder, 0o755)
    yield Path(folder).resolve()
    subprocess.run(["chmod", "-Rf", "u+rwX", folder])
    subprocess.run(["rm", "-rf", folder])


@pytest.fixture(scope="session")
def public_program(boxes):
    try:
        os.link(os.path.realpath(PROGRAM), boxes / "sandfs")
    except OSError:
        shutil.copy(PROGRAM, boxes / "sandfs")
    return str(boxes / "sandfs")


@pytest.fixture
def box(request):
    """A test that is marked `mount` gets one in $TMPDIR, which in a guest is the only real disk."""
    get, names = request.getfixturevalue, request.fixturenames
    parent = get("tmp_path") if request.node.get_closest_marker("mount") else get("boxes")
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent)).resolve()
    is_ordinary = "ordinary" in names or ("anyone" in names and get("anyone") == "ordinary")
    with contextlib.ExitStack() as stack:
        if IS_ROOT and is_ordinary:
            yield Box(folder, stack, get("public_program"), pwd.getpwnam("daemon"))
        else:
            yield Box(folder, stack)


@pytest.fixture
def ordinary():
    """Has the box run all as a user who is not root."""


@pytest.fixture(params=["root", "ordinary"] if IS_ROOT else ["ordinary"])
def anyone(request):
    """Has the box run all as each kind of user that it can."""
    return request.param


@pytest.fixture(params=["overlay", "copy"])
def via(request, box):
    """Has the box take each way that needs no mount."""
    box.way = ["--via", request.param]
    return request.param


@pytest.fixture
def unconfined(box):
    """Has the box run sandfs where no namespace can be made, as in most containers."""
    wrapper = box.dir / "unconfined"
    wrapper.write_text(UNCONFINED.format(program=box.program))
    wrapper.chmod(0o755)
    box.program = str(wrapper)


@pytest.fixture
def inside(box, monkeypatch):
    """Has the Python package in this process use the box."""
    for name, value in (box.env | {"SANDFS_PROGRAM": PROGRAM}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(box.dir)
