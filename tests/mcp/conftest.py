"""A temporary folder with a home of its own, and the official MCP client made blocking."""

import contextlib
import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp.client.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters
from mcp.types import Implementation

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("SANDFS_TEST_PROGRAM") or CHECKOUT / "target/debug/sandfs")
# In seconds. It only ends a hang.
PATIENCE = 120


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.timeout(2 * PATIENCE))


class Agent:
    """One client's session. Calling it calls a tool that must succeed, and gives its JSON."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, /, **arguments):
        """A future of the result. Cancelling it cancels the call."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def result(self, tool, /, **arguments):
        return self.start(tool, **arguments).result(PATIENCE)

    def __call__(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content[-1].text
        return result.structured_content

    def text(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content[-1].text
        return result.content[-1].text

    def refused(self, code, tool, /, **arguments):
        """The message of a call that must fail with `code`."""
        result = self.result(tool, **arguments)
        message = result.content[-1].text
        assert result.is_error, message
        assert result.structured_content == {"error": code, "message": message}
        return message

    def pages(self, tool, key, /, **arguments):
        """What each page has under `key`."""
        pages = [self(tool, **arguments)]
        while (offset := pages[-1]["next_offset"]) is not None:
            assert f"offset={offset}" in " ".join(pages[-1]["notes"])
            pages.append(self(tool, **{**arguments, "offset": offset}))
        return [page[key] for page in pages]

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def read(self, path):
        return self("read", path=path)["content"]

    def edit(self, path, old, new, **more):
        return self("edit", path=path, edits=[{"old": old, "new": new, **more}])

    def sh(self, script):
        """The output of a script that must succeed."""
        ended = self("shell", script=script)
        assert ended["exit_code"] == 0, ended
        return ended["stdout"]


class Box:
    """Runs the real command. The workspace is `ws`, and its source the folder `project`."""

    def __init__(self, folder, portal, stack):
        self.dir, self.project = folder, folder / "project"
        self.portal, self.stack, self.copies = portal, stack, 0
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C"}
        self.env |= {"SANDFS_HOME": str(folder / "home"), "GIT_CONFIG_NOSYSTEM": "1"}

    def run(self, *words, stdin=b"", status=0):
        """Asserts the exit status, unless that is None."""
        ran = subprocess.run(
            [PROGRAM, *words],
            input=stdin,
            capture_output=True,
            cwd=self.dir,
            env=self.env,
            timeout=PATIENCE,
            check=False,
        )
        assert status in (None, ran.returncode), ran
        return ran

    def out(self, *words, **options):
        return self.run(*words, **options).stdout.decode()

    def json(self, *words):
        return json.loads(self.out("--json", *words))

    def spawn(self, *words, env=None, **streams):
        """A command that runs until the test ends."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
        env = self.env | (env or {})
        process = subprocess.Popen([PROGRAM, *words], cwd=self.dir, env=env, **streams)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def fill(self, files, folder=None):
        """A value is text or bytes, or a Path for a symlink to it."""
        folder = folder or self.project
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def create(self, files):
        self.fill(files)
        self.run("create", "ws", "./project")

    def listen(self, *words, env=None):
        """Starts an HTTP server, and gives what it printed."""
        server = self.spawn("serve", "--mcp", *words, "--http", "127.0.0.1:0", "--json", env=env)
        return json.loads(server.stdout.readline())

    def connect(self, *words, transport="stdio", mode="auto", name="tester", at=None):
        """A session with a new server, or with the HTTP server `at`."""
        words = words or ["ws"]
        client = functools.partial(
            Client, mode=mode, client_info=Implementation(name=name, version="1")
        )
        if at or transport == "http":
            at = at or self.listen(*words)
            client = client(at["url"], auth=BearerAuth(at["token"]))
        else:
            args = ["serve", "--mcp", *words]
            client = client(
                StdioServerParameters(command=PROGRAM, args=args, env=self.env, cwd=self.dir)
            )
        # Not enter_context, which would throw a test's failure into the client's task groups.
        session = self.portal.wrap_async_context_manager(client)
        session.__enter__()
        self.stack.callback(session.__exit__, None, None, None)
        return Agent(self.portal, client)

    def agent(self, files, *flags, **options):
        self.create(files)
        return self.connect("ws", *flags, **options)

    def fresh_path(self):
        self.copies += 1
        return self.dir / f"copy-{self.copies}"

    def bytes(self, path, workspace="ws"):
        copy = self.fresh_path()
        self.run("pull", workspace, path, copy)
        return copy.read_bytes()

    def copy(self, workspace="ws"):
        copy = self.fresh_path()
        self.run("materialize", workspace, copy)
        return copy

    def tree(self, folder=None):
        """The files of a folder, by default of the workspace, in the form that `fill` takes."""
        folder = folder or self.copy()
        return {
            str(path.relative_to(folder)): path.readlink()
            if path.is_symlink()
            else path.read_bytes()
            for path in folder.rglob("*")
            if path.is_symlink() or path.is_file()
        }

    def changes(self, workspace="ws"):
        return self.out("changes", workspace).splitlines()


@pytest.fixture(scope="session")
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture
def box(tmp_path_factory, portal):
    with contextlib.ExitStack() as stack:
        box = Box(tmp_path_factory.mktemp("box").resolve(), portal, stack)
        stack.callback(box.run, "daemon", "stop", status=None)
        yield box


@pytest.fixture(params=["stdio-legacy", "stdio-auto", "http-legacy", "http-auto"])
def way(request):
    """Each transport, with the initialize handshake and with the newest protocol."""
    return dict(zip(["transport", "mode"], request.param.split("-"), strict=True))
