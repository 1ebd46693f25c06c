"""The MCP tools in process."""

import asyncio
import json

import pytest
import sandfs
from harness import trees
from harness.processes import wait_until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


def test_the_schemas_and_results_are_those_of_the_server(project, box):
    tools = sandfs.Workspace.create("ws", project).tools(allow_run=True)
    agent = box.connect("ws", "--allow-run")
    listed = [it.model_dump(by_alias=True, exclude_none=True) for it in agent.tools().values()]
    assert json.loads(json.dumps(tools.schemas)) == listed
    result = tools.call("grep", {"pattern": "t"})
    assert result.data == agent("grep", pattern="t")
    assert result.text == agent.text("grep", pattern="t")


def test_a_call_is_one_step_and_takes_json_text(blocking_ws):
    tools = blocking_ws.tools()
    edit = '{"path": "src/app.py", "edits": [{"old": "two", "new": "2"}]}'
    assert tools.call("edit", edit).data["replacements"] == 1
    assert tools.call("shell", {"script": "echo a > a; echo b > b"}).data["exit_code"] == 0
    blocking_ws.undo()
    assert tools.call("changes", "").data == tools.call("changes").data
    assert [change.path for change in blocking_ws.changes()] == ["/src/app.py"]
    blocking_ws.write("/i.png", PNG)
    assert tools.call("read", {"path": "i.png"}).image == ("image/png", PNG)


@pytest.mark.parametrize(
    "name, arguments, code, words",
    [
        ("nothing", {}, "invalid", "there are read, write"),
        ("read", '{"path": ', "invalid", "wrong arguments for read"),
        ("read", '{"path": "\ud800"}', "invalid", "wrong arguments for read"),
        ("read", "[]", "invalid", "wrong arguments for read"),
        ("read", {"path": 1}, "invalid", "path"),
        ("read", {"path": "src/app.py"}, "not_found", "src"),
        ("write", {"path": "README.md", "content": ""}, "policy", "README.md"),
        ("run", {"command": "true"}, "policy", "allow-run"),
    ],
)
def test_a_failure_is_a_result(blocking_ws, name, arguments, code, words):
    result = blocking_ws.tools(hide="src", read_only="*.md").call(name, arguments)
    assert result.is_error and result.data["error"] == code and words in result.text
    assert blocking_ws.changes() == []


def test_read_only_tools_and_a_closed_workspace(blocking_ws):
    tools = blocking_ws.tools(read_only=True, prefix="/mnt")
    assert "write" not in [schema["name"] for schema in tools.schemas]
    assert "/mnt" in tools.instructions
    assert tools.call("read", {"path": "/mnt/src/app.py"}).data["content"] == trees.LINES
    blocking_ws.close()
    with pytest.raises(ValueError, match="closed"):
        tools.call("list")


def test_cancelling_a_call_stops_its_program(blocking_ws):
    async def main():
        tools = blocking_ws.aio.tools(allow_run=True)
        call = asyncio.create_task(tools.call("run", {"command": "sleep 3005"}))
        await asyncio.to_thread(wait_until, blocking_ws.processes)
        assert not (await tools.call("list")).is_error
        call.cancel()

    asyncio.run(main())
    wait_until(lambda: not blocking_ws.processes())
