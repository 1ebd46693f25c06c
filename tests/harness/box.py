"""A temporary folder with its own sandfs home, in which a test runs the real command."""

import itertools
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

from harness.processes import read_proc, wait_until
from harness.settings import PROGRAM, TIMEOUT

# Any bytes survive a round trip through this encoding.
TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
UMASK = 0o022
# Variables with these prefixes would bring the developer's accounts and settings into a test.
PERSONAL_VARIABLES = ("AWS_", "AZURE_", "GIT_", "GOOGLE_", "SANDFS_", "SSH_", "XDG_", "EMAIL")


class Box:
    """Runs programs in the folder `dir`, with a minimal environment in which that is `$HOME`.

    The workspace is `ws` and its source is the folder `project`, unless a test says otherwise.
    A test may change `env` and `cwd`. When `stack` unwinds, it ends every process that the box
    started, and then the daemon. With `user`, a `pwd` entry, all programs run as that user.
    """

    # The exit status that the final `daemon stop` must have. None accepts any.
    stop_status = None

    def __init__(self, folder, stack, program=PROGRAM, user=None):
        self.dir = folder
        self.cwd = folder
        self.project = folder / "project"
        self.home = folder / "home"
        self.stack = stack
        self.program = program
        self.timeout = TIMEOUT
        self.uid = user.pw_uid if user else os.geteuid()
        self.env = {
            # The developer's own folders may be closed to another user.
            "PATH": os.defpath if user else os.environ["PATH"],
            "HOME": str(folder),
            "SANDFS_HOME": str(self.home),
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._identity = {}
        self._copy_numbers = itertools.count()
        if user:
            os.chown(folder, user.pw_uid, user.pw_gid)
            self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        (folder / ".gitconfig").write_text("[user]\nname = Tess\nemail = tess@example.com\n")
        stack.callback(self._stop_daemon_if_used)

    # Any program

    def process_options(self):
        """Returns the arguments of `subprocess.Popen` that put a program in the box."""
        return {"cwd": self.cwd, "env": self.env, "umask": UMASK, **self._identity}

    def call_bytes(self, *words, status=0, stdin=b""):
        """Runs a program to its end, and asserts its exit status unless `status` is None."""
        ran = subprocess.run(
            words, input=stdin, capture_output=True, timeout=self.timeout, **self.process_options()
        )
        assert status in (None, ran.returncode), ran
        assert b"panicked" not in ran.stderr, ran
        return ran

    def call(self, *words, status=0, stdin=""):
        """Like `call_bytes`, with text for the input and the output. Line ends are kept."""
        ran = self.call_bytes(*words, status=status, stdin=stdin.encode(**TEXT))
        ran.stdout = ran.stdout.decode(**TEXT)
        ran.stderr = ran.stderr.decode(**TEXT)
        return ran

    def spawn(self, *words, **options):
        """Starts a program, by default with text pipes. It is killed when the test ends."""
        process = subprocess.Popen(words, **PIPES | TEXT | self.process_options() | options)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def host(self, script, folder="project"):
        """Runs a script with the real `sh` in a folder, which it makes first. Returns stdout."""
        folder = shlex.quote(str(folder))
        return self.call("sh", "-ec", f"mkdir -p {folder}; cd {folder}\n{script}").stdout

    # The command

    @property
    def quoted_program(self):
        """The command's path, quoted for a shell script."""
        return shlex.quote(self.program)

    def sandfs(self, *words, **options):
        return self.call(self.program, *words, **options)

    def sandfs_bytes(self, *words, **options):
        return self.call_bytes(self.program, *words, **options)

    def spawn_sandfs(self, *words, **options):
        """Starts the command with no input and a binary stdout. Its stderr goes to the test's."""
        streams = {"stdin": subprocess.DEVNULL, "stderr": None, "encoding": None, "errors": None}
        return self.spawn(self.program, *words, **streams | options)

    def output(self, *words, **options):
        """Returns the command's stdout, which must be UTF-8. `stdin` takes bytes."""
        return self.sandfs_bytes(*words, **options).stdout.decode()

    def error(self, *words, status=1):
        """Returns the stderr of a command that must fail."""
        return self.sandfs_bytes(*words, status=status).stderr.decode()

    def json(self, *words, status=0):
        return json.loads(self.output("--json", *words, status=status))

    # Workspaces

    def names(self):
        return sorted(workspace["name"] for workspace in self.json("list"))

    def changes(self, ws="ws"):
        return self.sandfs("changes", ws).stdout.splitlines()

    def sh(self, script, ws="ws"):
        """Runs a script in the built-in shell until a command fails. Returns stdout."""
        return self.sandfs("sh", ws, "-c", f"set -e; {script}").stdout

    def fresh_path(self):
        """Returns a path in the box at which nothing exists."""
        return self.dir / f"copy-{next(self._copy_numbers)}"

    def bytes(self, path, ws="ws"):
        """Returns the content of a workspace's file."""
        copy = self.fresh_path()
        self.sandfs("pull", ws, path, copy)
        return copy.read_bytes()

    def copy(self, ws="ws"):
        """Copies a whole workspace into a new folder, and returns that."""
        copy = self.fresh_path()
        self.sandfs("materialize", ws, copy)
        return copy

    # The daemon

    def stop_daemon(self):
        """Stops the daemon. The next command starts another, which has only what was saved."""
        self.sandfs("daemon", "stop")

    def kill_daemon(self):
        """Kills the serving process, and waits until it is gone."""
        pid = self.json("daemon", "status")["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not read_proc(pid, "cmdline"))

    def _stop_daemon_if_used(self):
        if Path(self.env["SANDFS_HOME"]).exists():
            self.sandfs("daemon", "stop", status=self.stop_status)

    # MCP

    def listen(self, *words, env=None):
        """Starts `serve --mcp` over HTTP, and returns the JSON that it prints."""
        words = ["serve", "--mcp", *words, "--http", "127.0.0.1:0", "--json"]
        server = self.spawn_sandfs(*words, env=self.env | (env or {}))
        return json.loads(server.stdout.readline())

    def connect(self, *words, transport="stdio", at=None, **options):
        """Returns an `Agent` of a new `serve --mcp WORDS`, or of the server that `listen` gave."""
        # Importing the client takes a second, and many more in an emulated guest.
        from harness.agent import Agent

        words = words or ["ws"]
        if at or transport == "http":
            at = at or self.listen(*words)
            return Agent.over_http(self.stack, at["url"], at["token"], **options)
        server = {"command": self.program, "args": ["serve", "--mcp", *words]}
        return Agent.over_stdio(self.stack, server | {"env": self.env, "cwd": self.dir}, **options)

    # The Python package

    def configure_this_process(self, monkeypatch):
        """Gives the test's own process the box's variables, folder and umask, until the test ends.

        The Python package then uses the box's home. `SANDFS_PROGRAM` stays as it is.
        """
        for name in list(os.environ):
            is_personal = name.startswith(PERSONAL_VARIABLES) or name.lower().endswith("_proxy")
            if is_personal and name != "SANDFS_PROGRAM":
                monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.cwd)
        self.stack.callback(os.umask, os.umask(UMASK))


class SharedBox(Box):
    """A box that shares its variables with the test's process, so the Python package uses it too.

    Change the variables with `set`, and never through `env`, which is `os.environ` itself.
    """

    def __init__(self, folder, stack, monkeypatch, program=PROGRAM, cwd=None):
        super().__init__(folder, stack, program)
        self.monkeypatch = monkeypatch
        self.cwd = cwd or folder
        self.env["LC_ALL"] = "C.UTF-8"
        self.configure_this_process(monkeypatch)
        self.env = os.environ

    def set(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))
