"""`sandfs setup`: what it writes for each client, and what it keeps of their files."""

import json
import os

import pytest
import tomllib
from harness.agent import Agent

REPOSITORY = "git init -q -b main; mkdir src; echo text > src/app; git add .; git commit -qm first"
# Each client's file in the project, and the key of its servers.
FILES = {
    "codex": (".codex/config.toml", "mcp_servers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "vscode": (".vscode/mcp.json", "servers"),
}
CLIENTS = ["claude-code", *FILES]
HOOKS = ".claude/settings.local.json"


@pytest.fixture(autouse=True)
def repository(box):
    box.host(REPOSITORY)
    box.cwd = box.project / "src"


def entry(box, client, project=None):
    project = project or box.project
    if client == "claude-code":
        settings = json.loads((box.dir / ".claude.json").read_text())
        return settings["projects"][str(project)]["mcpServers"]["sandfs"]
    file, key = FILES[client]
    parse = tomllib.loads if client == "codex" else json.loads
    return parse((project / file).read_text("utf-8-sig"))[key]["sandfs"]


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def files(box):
    return {path: path.is_file() and path.read_bytes() for path in box.dir.rglob("*")}


def start(box, found):
    """A client has its own variables and folder, so the entry must depend on neither."""
    fields = {key: found[key] for key in ["command", "args", "env"]}
    return Agent.over_stdio(box.stack, fields | {"cwd": "/"})


@pytest.mark.parametrize("client", CLIENTS)
def test_the_official_client_starts_the_entry(box, client):
    box.sandfs("setup", client)
    assert not start(box, entry(box, client)).result("write", path="new", content="1").is_error
    [name] = box.names()
    assert box.changes(name) == ["A new"]
    assert box.call("git", "status", "--porcelain").stdout == ""


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_projects_with_the_same_odd_name_get_a_workspace_each(box, client):
    for parent in ["a", "b"]:
        project = box.dir / parent / 'it\'s "$(é)" \\ @1'
        project.mkdir(parents=True)
        (project / "which").write_text(parent)
        box.sandfs("setup", client, "--project", project)
        read = start(box, entry(box, client, project)).result("read", path="which")
        assert read.structured_content["content"].strip() == parent


@pytest.mark.parametrize("client", CLIENTS)
def test_dry_run_repeat_and_remove(box, client):
    before = files(box)
    planned = box.json("setup", client, "--dry-run")
    assert files(box) == before
    assert box.json("setup", client) == planned | {"dry_run": False}
    after = files(box)
    changed = {str(path) for path in after if after[path] and after[path] != before.get(path)}
    assert changed == {it["path"] for it in planned["files"]}
    assert box.json("setup", client)["files"] == []
    assert "remove " in box.sandfs("setup", client, "--remove", "--dry-run").stdout
    assert files(box) == after
    box.sandfs("setup", client, "--remove")
    assert files(box) == before
    assert "is not set up" in box.sandfs("setup", client, "--remove").stderr


JSONC = """// Mine.
{
\t"servers": {
\t\t/* The first. */
\t\t"z": {"command": "z", "env": {"TOKEN": "secret"}}, // Keep it.
\t},
\t"inputs": [1.50, "\\u00e9"],
}
"""
TOML = """# Mine.
model   = 'x'  # Keep it.

[mcp_servers.z]
env = { TOKEN = "secret" }

[tools]
a = 1_000
# The end.
"""
SAMPLES = [
    ("vscode", JSONC),
    ("gemini", '{\n    // Mine.\n    "ui": {"theme": "secret"}\n}'),
    ("codex", TOML),
    ("codex", "model = 'secret'\n\n# [tools]\n# a = 1\n"),
    ("codex", "model = 'secret'\na = 1"),
    ("codex", "# Only a comment.\n"),
    ("codex", "mcp_servers.z.command = 'secret'\n"),
]


@pytest.mark.parametrize(("bom", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(("client", "text"), SAMPLES)
def test_the_rest_of_a_file_is_kept(box, client, text, bom, line_end):
    original = (bom + text.replace("\n", line_end)).encode()
    real = write(box.dir / "dotfiles/settings", original)
    real.chmod(0o640)
    link = box.project / FILES[client][0]
    link.parent.mkdir()
    link.symlink_to("../../dotfiles/settings")
    assert "secret" not in box.sandfs("setup", client).stdout
    edited = real.read_bytes()
    assert b"SANDFS_HOME" in edited and edited.count(b"\n") == edited.count(line_end.encode())
    remaining = iter(edited)
    assert all(byte in remaining for byte in original), edited
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert box.json("setup", client)["files"] == []
    box.sandfs("setup", client, "--remove")
    assert real.read_bytes() == original


@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_an_entry_is_updated_and_keeps_what_the_user_added(box, client):
    args = ["serve", "--mcp", "/moved", "--name", "old", "--read-only"]
    old = {"command": "sandfs", "args": args, "env": {"A": "b"}, "timeout": 5}
    text = json.dumps({"mcpServers": {"sandfs": old}})
    if client == "codex":
        text = f"mcp_servers = {{sandfs = {{args = {args}, env.A = 'b', timeout = 5}}}}"
    write(box.project / FILES[client][0], text)
    box.sandfs("setup", client)
    new = entry(box, client)
    assert new["args"][:4] + new["args"][5:] == [*args[:2], str(box.project), "--name", args[-1]]
    assert new["command"] == os.path.realpath(box.program)
    assert (new["env"], new["timeout"]) == ({"A": "b", "SANDFS_HOME": str(box.home)}, 5)


@pytest.mark.parametrize(
    ("client", "content", "cause"),
    [
        ("vscode", '{\n"servers": {', "line 2"),
        ("vscode", "[]", "does not hold a JSON object"),
        ("vscode", '{"servers": []}', "servers is not an object"),
        ("vscode", '{"servers": {}, "servers": {}}', "servers more than once"),
        ("vscode", "{}".encode("utf-16"), "not UTF-8"),
        ("vscode", "[" * 100_000, "line 1"),
        ("cursor", '{"mcpServers": {"sandfs": {"url": "x"}}}', "sandfs did not set up"),
        ("gemini", '{"a": 1,}', "line 1"),
        ("codex", "a = 1\nb = secret\n", "line 2"),
        ("codex", "mcp_servers = 1", "mcp_servers is not a table"),
        ("claude-code", "// Mine.\n{}", "line 1"),
        ("claude-code", '{"hooks": {"WorktreeRemove": {}}}', "WorktreeRemove is not an array"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_used_stops_every_write(box, client, content, cause):
    path = write(box.project / FILES.get(client, [HOOKS])[0], content)
    before = files(box)
    said = box.sandfs("setup", client, status=1).stderr
    assert str(path) in said and cause in said and "secret" not in said
    assert files(box) == before


def test_a_tracked_file_needs_force(box):
    path = write(box.project / ".vscode/mcp.json", "{}\n")
    box.call("git", "add", path)
    assert "--force" in box.sandfs("setup", "vscode", status=1).stderr
    assert [it["path"] for it in box.json("setup", "vscode", "--force")["files"]] == [str(path)]
    box.sandfs("setup", "vscode", "--remove")
    assert json.loads(path.read_text()) == {}


@pytest.mark.parametrize("event", ["WorktreeCreate", "WorktreeRemove"])
@pytest.mark.parametrize(
    "file", [".claude/settings.json", "project/.claude/settings.json", f"project/{HOOKS}"]
)
def test_another_worktree_hook_is_never_replaced(box, file, event):
    theirs = json.dumps({"hooks": {event: [{"hooks": [{"type": "command", "command": "x"}]}]}})
    path = write(box.dir / file, theirs)
    assert f"{path} has another {event} hook" in box.sandfs("setup", "claude-code", status=1).stderr
    box.sandfs("setup", "claude-code", "--no-hooks")
    assert entry(box, "claude-code")["type"] == "stdio"
    box.sandfs("setup", "claude-code", "--remove")
    assert path.read_text() == theirs


def test_claude_code_is_set_up_for_the_main_work_tree_in_its_own_folder(box):
    box.call("git", "worktree", "add", "-q", box.dir / "linked")
    box.env["CLAUDE_CONFIG_DIR"] = str(box.dir / "config")
    box.sandfs("setup", "claude-code", "--project", box.dir / "linked")
    settings = json.loads((box.dir / "config/.claude.json").read_text())
    assert list(settings["projects"]) == [str(box.project)]
    assert (box.project / HOOKS).exists()


def test_places_that_would_not_work_are_refused(box):
    def refusal(*words):
        return box.sandfs("setup", *words, status=1).stderr

    (box.dir / "$PATH").mkdir()
    box.sandfs("fork", box.project, box.dir / "copy", "--via", "copy")
    assert "start of a variable" in refusal("gemini", "--project", box.dir / "$PATH")
    assert "is not a project" in refusal("codex", "--project", box.dir)
    assert "in the workspace copy" in refusal("codex", "--project", box.dir / "copy")
    assert "inside the project" in refusal("claude-code", "--worktrees", "trees")
    assert "inside the sandfs home" in refusal("claude-code", "--worktrees", box.home / "trees")
    write(box.project / ".cursor/mcp.json", "{}").chmod(0o444)
    assert "is read-only" in refusal("cursor")
