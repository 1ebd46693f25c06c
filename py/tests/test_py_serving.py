"""One workspace through Python, the command, NFS and MCP at the same moment."""

import asyncio
import os
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
import sandfs
from mcp.client.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters


def nfs(tool, share, path=""):
    base, mark, options = share.url.partition("?")
    words = [tool, base + path + mark + options]
    return subprocess.run(words, capture_output=True, text=True, timeout=60)


def stdio(program, *arguments):
    names = ["PYTHONPATH", "SANDFS_HOME", "SANDFS_PROGRAM"]
    env = {name: os.environ[name] for name in names if name in os.environ}
    return Client(StdioServerParameters(command=program, args=list(arguments), env=env))


async def tool(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content[-1].text
    return result.structured_content


def test_the_command_and_mcp_share_a_saved_workspace(project, box):
    ws = sandfs.Workspace.create("ws", project)
    ws.write("/a", "python")
    assert box.output("changes", "ws") == "A a\n"
    box.output("sh", "ws", "-c", "printf command > a")
    assert ws.read("/a") == b"command"
    box.output("fork", "ws", "other")
    assert sandfs.Workspace.open("other").status().parent == "ws"

    async def main():
        async with stdio(box.program, "serve", "--mcp", "ws") as client:
            version = await ws.aio.write("/a", "python")
            assert (await tool(client, "read", path="a"))["version"] == version
            await tool(client, "write", path="a", content="mcp", expected_version=version)
            assert await ws.aio.read("/a") == b"mcp"

    asyncio.run(main())


def test_an_export_is_read_with_libnfs(blocking_ws):
    share = blocking_ws.export()
    for text in ["one", "longer"]:
        blocking_ws.write("/a", text)
        assert nfs("nfs-cat", share, "/a").stdout == text
    blocking_ws.unexport()
    assert nfs("nfs-cat", share, "/a").returncode != 0


def test_an_export_of_a_python_source_has_true_sizes(files, home):
    with sandfs.Workspace() as ws:
        ws.mount("/s", files({"/a": "12345", "/b": "x" * 70_000}))
        share = ws.export()
        rows = [row.split()[-2:] for row in nfs("nfs-ls", share, "/s").stdout.splitlines()]
        assert sorted(rows) == [["5", "a"], ["70000", "b"]]
        assert nfs("nfs-cat", share, "/s/b").stdout == "x" * 70_000
    assert nfs("nfs-ls", share).returncode != 0
    assert not home.exists()


def test_mcp_over_http(blocking_ws):
    async def main(ws):
        async with await ws.serve_mcp("127.0.0.1:0", hide="*.md") as server:
            async with Client(server.url, auth=BearerAuth(server.token)) as client:
                await tool(client, "write", path="a", content="mcp")
                assert (await client.call_tool("read", {"path": "README.md"})).is_error
            assert server.token not in repr(server)
            with pytest.raises(urllib.error.HTTPError, match="401"):
                direct.open(server.url, b"{}", 60)
        with pytest.raises(OSError):
            direct.open(urllib.request.Request(server.url, b"{}", server.headers), timeout=60)

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    asyncio.run(main(blocking_ws.aio))
    assert blocking_ws.read("/a") == b"mcp" and blocking_ws.exists("/README.md")
    assert blocking_ws.log()[-1].door == "mcp"


SERVER = """
import asyncio, pathlib, sandfs

class Tickets:
    async def list(self, path): return [sandfs.DirEntry("T-1")]
    async def read(self, path): return "broken"

ws = sandfs.Workspace()
ws.mount("/tickets", Tickets())
{serve}
pathlib.Path("after").write_bytes(ws.read("/tickets/T-1"))
"""


@pytest.mark.parametrize("serve", ["ws.serve_mcp()", "asyncio.run(ws.aio.serve_mcp())"])
def test_mcp_over_stdio_returns_when_the_client_leaves(serve, tmp_path):
    async def main():
        async with stdio(sys.executable, "-c", SERVER.format(serve=serve)) as client:
            await tool(client, "edit", path="tickets/T-1", edits=[{"old": "broken", "new": "ok"}])

    asyncio.run(main())
    assert (tmp_path / "after").read_text() == "ok"


def test_a_script_cannot_crash_the_process_of_an_unsaved_workspace():
    ws = sandfs.Workspace()
    with pytest.raises(OSError, match="nested too deeply"):
        ws.shell("""touch a; x='eval "$x"'; eval "$x" """)
    assert ws.shell("ls; echo alive").stdout == "alive\n"
