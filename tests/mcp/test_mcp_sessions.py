"""Steps, several clients at once, and what a session outlives."""

import os
import signal
import time

from mcp.types import LATEST_PROTOCOL_VERSION

NUMBERED = "".join(f"line {n};\n" for n in range(20))


def start_edit(agent, n):
    return agent.start("edit", path="a", edits=[{"old": f"line {n};", "new": f"done {n};"}])


def test_the_protocol_is_the_one_that_the_client_asks_for(box, connection):
    client = box.agent({}, **connection).client
    assert (client.protocol_version == LATEST_PROTOCOL_VERSION) is (connection["mode"] == "auto")
    assert "sandbox" in client.instructions


def test_each_call_is_one_step(box):
    agent = box.agent({"a": "1\n2\n", "d/b": "b\n", "d/c": "c\n"})
    patch = "--- a/d/b\n+++ b/d/b\n@@\n-b\n+B\n--- /dev/null\n+++ b/p/q\n@@\n+q\n"
    for tool, arguments in [
        ("write", {"path": "x/y/z", "content": "z"}),
        ("edit", {"path": "a", "edits": [{"old": "1", "new": "3"}, {"old": "2", "new": "4"}]}),
        ("patch", {"patch": patch}),
        ("copy", {"from": "d", "to": "e/f"}),
        ("move", {"from": "d", "to": "g/h"}),
        ("delete", {"path": "e", "recursive": True}),
        ("shell", {"script": "mkdir s; echo 1 > s/1; rm -r g; echo 5 >> a"}),
    ]:
        before = box.files(), box.changes()
        agent(tool, **arguments)
        after = box.files(), box.changes()
        assert after != before
        # Neither a read nor a failure is a step.
        agent.sh("cat a")
        assert agent.result("delete", path="absent").is_error
        for expected in [before, after]:
            agent("undo")
            assert (box.files(), box.changes()) == expected, tool


def test_twenty_edits_at_once_all_land_as_a_step_each(box, connection):
    agent = box.agent({"a": NUMBERED}, **connection)
    calls = [start_edit(agent, n) for n in range(20)]
    assert not any(call.result().is_error for call in calls)
    assert agent.read("a") == NUMBERED.replace("line", "done")
    assert [entry["step"] for entry in box.json("log", "ws")] == ["edit"] * 20
    agent("undo", steps=7)
    assert agent.read("a").count("done") == 13


def test_twenty_scripts_and_patches_at_once_are_undone_whole(box):
    agent = box.agent({"a": NUMBERED, "count": "0\n"})
    script = "echo $(($(cat count) + 1)) > count; sed -i 's/line {0};/done {0};/' a; touch new{0}"
    patch = "--- a/a\n+++ b/a\n@@\n-line {0};\n+done {0};\n--- /dev/null\n+++ b/new{0}\n@@\n+x\n"
    calls = [agent.start("shell", script=script.format(n)) for n in range(10)]
    calls += [agent.start("patch", patch=patch.format(n)) for n in range(10, 20)]
    assert not any(call.result().is_error for call in calls)
    assert agent.read("count") == "10\n"
    for left in range(20, 15, -1):
        assert agent.read("a").count("done") == len(agent("glob", pattern="new*")["paths"]) == left
        # Each undo is a step too, so the one before is taken back first.
        agent("undo", steps=2 * (20 - left) + 1)


def test_two_servers_and_the_command_share_a_workspace(box):
    first = box.agent({"a": NUMBERED})
    at = box.listen("ws")
    agents = [first, box.connect(at=at), box.connect(at=at, mode="legacy")]
    calls = [start_edit(agents[n % 3], n) for n in range(19)]
    box.sandfs("sh", "ws", "-c", "sed -i 's/line 19;/done 19;/' a")
    assert not any(call.result().is_error for call in calls)
    assert {agent.read("a") for agent in agents} == {NUMBERED.replace("line", "done")}
    agents[1]("write", path="b", content="b\n")
    assert first.read("b") == "b\n"
    box.sandfs("undo", "ws")
    first.refused("not_found", "read", path="b")


def test_a_session_outlives_the_serving_process(box, connection):
    agent = box.agent({}, **connection)
    agent("write", path="a", content="kept\n")
    pid = box.json("daemon", "status")["pid"]
    os.kill(pid, signal.SIGKILL)
    while box.json("daemon", "status")["pid"] == pid:
        time.sleep(0.02)
    agent("write", path="a", content="once\n", append=True)
    assert agent.read("a") == "kept\nonce\n"
    box.sandfs("daemon", "stop")
    assert agent.read("a") == "kept\nonce\n"


def test_another_workspace_of_the_same_name_is_not_reached(box):
    agent = box.agent({"a": "old\n"})
    assert agent.read("a") == "old\n"
    box.sandfs("delete", "ws")
    box.sandfs("create", "ws", "./project")
    for tool, arguments in [("read", {}), ("write", {"content": "x"})]:
        result = agent.result(tool, path="a", **arguments)
        assert result.is_error
        assert "deleted" in result.content[0].text
    assert box.changes() == []


def test_serving_a_folder_finds_the_same_workspace_again(box):
    box.fill({"a": "a\n"})
    box.connect("./project")("write", path="b", content="b\n")
    assert box.connect("./project").read("b") == "b\n"
    assert box.changes("project") == ["A b"]


def test_a_snapshot_is_served_read_only(box):
    box.create({"a": "old\n"})
    box.sandfs("snapshot", "ws", "then")
    box.sandfs("sh", "ws", "-c", "echo new > a")
    agent = box.connect("ws@then")
    assert agent.read("a") == agent.sh("cat a") == "old\n"
    agent.refused("policy", "write", path="a", content="")


def test_the_server_ends_with_its_input_and_prints_nothing_else(box):
    box.create({})
    assert box.output("serve", "--mcp", "ws") == ""
    assert b"absent" in box.sandfs_bytes("serve", "--mcp", "absent", status=1).stderr
    box.sandfs("serve", "--mcp", status=2)
