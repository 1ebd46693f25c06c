"""`sandfs log`: who did what, through which door."""

import json
import os
import re
import signal
import time
from datetime import datetime

FILES = {"a": "one\n", "b": "two\n", "conf": "c\n"}


def summary(entries):
    return [(it["door"], it["step"], [c["path"] for c in it["changes"]]) for it in entries]


def test_steps_are_listed_in_order(box, connection):
    agent = box.agent(FILES, name="first agent", **connection)
    agent.edit("a", "one", "1")
    agent.read("b")
    agent.sh("rm b; echo x > c")
    box.env["SANDFS_CLIENT"] = "owner"
    box.sandfs("sh", "ws", "-c", "sleep 0.05; touch d")
    box.sandfs("undo", "ws")
    entries = box.json("log", "ws")
    assert summary(entries) == [
        ("mcp", "edit", ["/a"]),
        ("mcp", "shell", ["/b", "/c"]),
        ("shell", "shell", ["/d"]),
        ("command", "undo", ["/d"]),
    ]
    assert [it["client"] for it in entries] == ["first agent"] * 2 + ["owner"] * 2
    assert [it["number"] for it in entries] == [1, 2, 3, 4]
    assert [it["kind"] for it in entries[1]["changes"]] == ["deleted", "added"]
    times = [datetime.fromisoformat(it["time"].removesuffix("Z")) for it in entries]
    assert times == sorted(times)
    assert all(it["duration_ms"] > 0 for it in entries)
    assert box.json("log", "ws", "-n", "1") == entries[-1:]


def test_plain_output(box):
    agent = box.agent({}, name="bad\x1b[2J\nname")
    agent.sh("for n in $(seq 10 29); do touch f$n; done")
    head, *paths = box.output("log", "ws").splitlines()
    assert re.fullmatch(r"1  \S+Z  mcp [ -~]+  shell  [\d.]+ m?s", head)
    assert paths[0] == "    A f10"
    assert paths[10:] == ["    and 10 more; --all-paths lists them"]
    assert len(box.output("log", "ws", "--all-paths").splitlines()) == 21


def test_reads_are_listed_on_request(box):
    agent = box.agent(FILES | {"d": "needle\n", "unread": ""})
    agent.read("a")
    agent.sh("cat b")
    agent("grep", pattern="needle", path="d")
    box.bytes("conf")
    assert box.json("log", "ws") == []
    entries = box.json("log", "ws", "--reads")
    assert [(it["door"], it["reads"]) for it in entries] == [
        ("mcp", ["/a"]),
        ("mcp", ["/b"]),
        ("mcp", ["/d"]),
        ("command", ["/conf"]),
    ]
    assert "    R a\n" in box.output("log", "ws", "--reads")


def test_each_client_is_named_for_its_own_calls(box):
    box.create({})
    at = box.listen("ws")
    agents = {"x": box.connect(at=at, name="x"), "y": box.connect(at=at, name="y", mode="legacy")}
    calls = [
        agent.start("write", path=f"{name}{n}", content="")
        for n in range(10)
        for name, agent in agents.items()
    ]
    assert not any(call.result().is_error for call in calls)
    entries = box.json("log", "ws")
    assert len(entries) == 20
    assert all([c["path"][1] for c in it["changes"]] == [it["client"]] for it in entries)


def test_refusals_and_policy_changes_are_listed(box):
    agent = box.agent(FILES, "--hide", "b")
    box.sandfs("policy", "ws", "--read-only", "conf")
    for path in ["conf", "b", ".git/config"]:
        agent.refused("policy", "write", path=path, content="")
    agent("shell", script="rm conf")
    policy, *refusals = box.json("log", "ws")
    assert policy["step"] == "policy read-only conf"
    globs = [re.search(r'"(.*)"', why)[1] for it in refusals for why in it["refused"]]
    assert globs == ["read-only conf", "hide b", "read-only .git", "read-only conf"]
    assert not any(it["changes"] for it in refusals)


def test_the_log_outlives_the_daemon_and_a_restore(box):
    agent = box.agent(FILES)
    agent("snapshot", name="start")
    agent.edit("a", "one", "1")
    agent.read("b")
    entries = box.json("log", "ws", "--reads")
    box.sandfs("daemon", "stop")
    assert box.json("log", "ws", "--reads") == entries
    agent("restore", name="start")
    assert box.json("log", "ws", "--reads")[: len(entries)] == entries


def test_a_step_that_outlives_a_kill_is_in_the_log(box):
    box.agent(FILES).edit("a", "one", "1")
    pid = box.json("daemon", "status")["pid"]
    os.kill(pid, signal.SIGKILL)
    while box.json("daemon", "status")["pid"] == pid:
        time.sleep(0.02)
    assert box.changes() == ["M a"]
    assert summary(box.json("log", "ws")) == [("mcp", "edit", ["/a"])]


def test_follow_gives_each_entry_once_and_ends_with_the_workspace(box):
    agent = box.agent(FILES)
    agent("write", path="0", content="")
    follower = box.spawn_sandfs("log", "ws", "--follow", "--json")
    for n in range(5):
        entry = json.loads(follower.stdout.readline())
        assert summary([entry]) == [("mcp", "write", [f"/{n}"])]
        if n < 4:
            agent("write", path=str(n + 1), content="")
    box.sandfs("delete", "ws", "--force")
    assert follower.stdout.read() == b""
