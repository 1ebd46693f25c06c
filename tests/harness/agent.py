"""The official MCP client, made blocking."""

from anyio.from_thread import start_blocking_portal
from mcp.client.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters
from mcp.types import Implementation

from harness.settings import TIMEOUT


class Agent:
    """One client's session, which ends when `stack` unwinds.

    Calling an agent calls a tool that must succeed, and returns its structured result. `mode` is
    the client's way to agree on a protocol version, and `name` is what the audit log shows.
    """

    def __init__(self, stack, server, mode="auto", name="tester", **options):
        self.portal = stack.enter_context(start_blocking_portal())
        identity = Implementation(name=name, version="1")
        self.client = Client(server, mode=mode, client_info=identity, **options)
        # `enter_context` would throw a test's failure into the client's task groups.
        session = self.portal.wrap_async_context_manager(self.client)
        session.__enter__()
        stack.callback(session.__exit__, None, None, None)

    @classmethod
    def over_stdio(cls, stack, server, **options):
        """Starts a server. `server` is a dict of its `command`, `args`, `env` and `cwd`."""
        return cls(stack, StdioServerParameters(**server), **options)

    @classmethod
    def over_http(cls, stack, url, token, **options):
        return cls(stack, url, auth=BearerAuth(token), **options)

    def tools(self):
        """Returns the server's tools by name."""
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start(self, tool, /, **arguments):
        """Returns a future of a call's result. Cancelling the future cancels the call."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def result(self, tool, /, **arguments):
        """Returns the whole result of a call, which may be an error."""
        return self.start(tool, **arguments).result(TIMEOUT)

    def __call__(self, tool, /, **arguments):
        return self._success(tool, arguments).structured_content

    def text(self, tool, /, **arguments):
        """Returns the text of a call that must succeed."""
        return self._success(tool, arguments).content[-1].text

    def _success(self, tool, arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content[-1].text
        return result

    def refused(self, code, tool, /, **arguments):
        """Returns the message of a call that must fail with `code`."""
        result = self.result(tool, **arguments)
        message = result.content[-1].text
        assert result.is_error, message
        assert result.structured_content == {"error": code, "message": message}
        return message

    def pages(self, tool, key, /, **arguments):
        """Follows `next_offset` to the end, and returns what each page has under `key`."""
        pages = [self(tool, **arguments)]
        while (offset := pages[-1]["next_offset"]) is not None:
            assert f"offset={offset}" in " ".join(pages[-1]["notes"])
            pages.append(self(tool, **{**arguments, "offset": offset}))
        return [page[key] for page in pages]

    def read(self, path):
        return self("read", path=path)["content"]

    def edit(self, path, old, new, **more):
        return self("edit", path=path, edits=[{"old": old, "new": new, **more}])

    def sh(self, script):
        """Returns the stdout of a script that must succeed in the built-in shell."""
        ended = self("shell", script=script)
        assert ended["exit_code"] == 0, ended
        return ended["stdout"]

    def run(self, command, **arguments):
        """Runs a real command, which may fail. Returns the structured result, plus its `text`."""
        result = self.result("run", command=command, **arguments)
        assert "exit_code" in result.structured_content, result.content[-1].text
        return result.structured_content | {"text": result.content[-1].text}
