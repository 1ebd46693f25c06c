"""Who may call a server, and what its flags let them see and do."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

pytestmark = pytest.mark.portable
FILES = {"src/a.py": b"a\n", "docs/b.md": b"b\n", ".env": b"KEY\n", ".git/config": b"c\n"}
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "raw", "version": "1"},
    },
}


def status(at, path="/mcp", **changed):
    """Of a request to the server `at`, with some headers changed or, for None, left out."""
    headers = {
        "Authorization": f"Bearer {at['token']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    headers = {name: value for name, value in (headers | changed).items() if value is not None}
    connection = http.client.HTTPConnection(urlsplit(at["url"]).netloc)
    try:
        connection.request("POST", path, json.dumps(HELLO), headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_wrong_token_origin_or_host_is_refused(box):
    box.create({})
    at = box.listen("ws", "--allow-host", "agent.test")
    token = at["token"]
    assert status(at) == 200
    for wrong in [None, "Bearer", "Bearer x", f"Bearer {token[:-1]}", f"Basic {token}", token]:
        assert status(at, Authorization=wrong) == 401, wrong
    for wrong in ["http://other.test", "null", "http://localhost.other.test", "file://"]:
        assert status(at, Origin=wrong) == 403, wrong
    for wrong in ["other.test", "127.0.0.1.other.test"]:
        assert status(at, Host=wrong) == 403, wrong
    for right in ["localhost:3000", "agent.test"]:
        assert status(at, Host=right, Origin=f"http://{right}") == 200
    assert status(at, "/") == 404
    assert box.listen("ws")["token"] != token


def test_a_chosen_token_is_used_and_not_printed(box):
    box.create({"a": "a\n"})
    at = box.listen("ws", env={"SANDFS_MCP_TOKEN": "chosen"})
    assert at["token"] is None
    assert status(at) == 401
    assert box.connect(at=at | {"token": "chosen"}).read("a") == "a\n"


def test_a_prefix_is_shown_and_understood(box):
    agent = box.agent(FILES, "--prefix", "/mnt")
    assert "/mnt" in agent.client.instructions
    assert agent.read("/mnt/src/a.py") == agent.read("src/a.py") == "a\n"
    assert agent("glob", pattern="/mnt/**/*.py")["paths"] == ["/mnt/src/a.py"]
    assert agent.text("grep", pattern="^a", path="/mnt/src") == "/mnt/src/a.py:1:a\n"
    assert "did you mean /mnt/src/a.py?" in agent.refused("not_found", "read", path="src/a.pi")
    assert agent.sh("pwd; echo n > /mnt/n; cat n") == "/mnt\nn\n"
    agent("patch", patch="--- /mnt/n\n+++ /mnt/n\n@@\n-n\n+m\n")
    assert agent.text("changes") == "A /mnt/n\n"
    assert box.bytes("n") == b"m\n"


def test_under_a_prefix_a_script_can_link_by_absolute_path(box):
    agent = box.agent(FILES, "--prefix", "/mnt")
    assert agent.sh("ln -s /mnt/src/a.py link; cat link") == "a\n"
    assert agent.read("link") == "a\n"


@pytest.mark.unix
def test_a_path_in_the_source_folder_means_the_workspace(box):
    agent, path = box.agent(FILES), f"{box.project}/src/a.py"
    assert agent("write", path=path, content="new\n")["path"] == "/src/a.py"
    assert agent.read(path) == agent.sh(f"cat {path}") == "new\n"
    assert agent("glob", pattern=f"{box.project}/src/*.py")["paths"] == ["/src/a.py"]
    assert box.files(box.project) == FILES


@pytest.mark.parametrize("words", [["ws", "--read-only"], ["--read-only", "ws"]])
def test_read_only(box, words):
    box.create(FILES)
    box.sandfs("snapshot", "ws", "start")
    box.sandfs("sh", "ws", "-c", "echo n > n")
    agent = box.connect(*words)
    tools = agent.tools()
    assert set(tools) == {"read", "list", "glob", "grep", "changes", "diff", "shell"}
    assert all(tool.annotations.read_only_hint for tool in tools.values())
    assert agent.sh("cat src/a.py > /tmp/a; cat /tmp/a") == "a\n"
    assert "read-only" in agent.refused("policy", "write", path="x", content="")
    agent.refused("policy", "undo")
    for script in ["echo x > x", "rm n", "mkdir d", "chmod +x n", "restore start", "snapshot s"]:
        assert agent("shell", script=script)["exit_code"] != 0, script
    assert box.changes() == ["A n"]


def test_policy_flags_bind_one_agent_alone(box):
    flags = ["--hide", ".env", "--read-only", "docs", "--append-only", "*.log"]
    narrow, wide = box.agent(FILES, *flags), box.connect()
    only = box.connect("ws", "--allow", "src/**")
    narrow.refused("not_found", "read", path=".env")
    assert "read-only docs" in narrow.refused("policy", "delete", path="docs/b.md")
    narrow("write", path="a.log", content="1\n")
    narrow.refused("policy", "write", path="a.log", content="")
    assert only("glob", pattern="*")["paths"] == ["/src/a.py"]
    only.refused("policy", "write", path="top", content="")
    wide.sh("echo NEW > .env; echo c > docs/b.md; rm a.log")
    assert narrow.text("changes").splitlines()[0] == "M docs/b.md"
    assert "NEW" not in narrow.text("diff") + only.text("diff")
    assert not any(box.json("policy", "ws").values())


def test_an_agent_cannot_undo_what_it_could_not_write(box):
    narrow, wide = box.agent(FILES, "--hide", ".env", "--read-only", "docs"), box.connect()
    wide.sh("echo NEW > .env; echo c > docs/b.md; echo n > n")
    said = narrow.text("undo")
    assert box.changes() == ["M .env", "M docs/b.md"]
    assert "docs/b.md" in said
    assert ".env" not in said


def test_git_is_refused_unless_allowed(box):
    agent = box.agent(FILES)
    assert agent.read(".git/config") == "c\n"
    agent.sh("ln -s .git link; mkdir d; echo x > d/config")
    for path in [".git/hooks/pre-commit", "sub/.git/config", "src/../.git/config", "link/config"]:
        assert ".git" in agent.refused("policy", "write", path=path, content="x")
    agent.refused("policy", "move", **{"from": ".git", "to": "git"})
    agent.refused("policy", "move", **{"from": "d", "to": "src/.git"})
    agent.refused("policy", "delete", path=".git", recursive=True)
    assert agent("shell", script="echo x > .git/config")["exit_code"] != 0
    agent("write", path=".gitignore", content="")
    assert box.bytes(".git/config") == b"c\n"
    box.connect("ws", "--allow-git")("write", path=".git/config", content="x")
    assert box.bytes(".git/config") == b"x"
