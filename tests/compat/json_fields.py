"""Scenarios that get JSON from each command and MCP tool, and note the fields in it.

The same scenarios run against a release and against the present code, so they may use only what
the release has. They fill each list and each optional field that they can.
"""

import json
import os
import tarfile

import released
from harness.trees import LINES, fill

PROJECT = {"README.md": "readme\n", "app.py": LINES, "old": "moved\n", "gone": "gone\n"}
TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
}
PATCH = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-readme\n+patched\n"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def fields(value, path="$"):
    """Yields the path and the type of a value and of all in it, such as "$.changes[]: object"."""
    yield f"{path}: {TYPE_NAMES[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from fields(member, f"{path}[]")


class Recorder:
    """Runs commands with `--json`. `found` has the fields of each, under the command's name."""

    def __init__(self, box):
        self.box = box
        self.found = {}

    def note(self, label, value):
        self.found[label] = sorted({*self.found.get(label, []), *fields(value)})
        return value

    def __call__(self, line, *more, status=0, label=None):
        """Runs the words of `line` and then `more`. A command that prints nothing has no fields."""
        words = line.split()
        label = label or " ".join(words[: 2 if words[0] == "daemon" else 1])
        if printed := self.box.output("--json", *words, *more, status=status):
            self.note(label, json.loads(printed))

    def first_line(self, label, process):
        """Notes the first line of a command that keeps running, and ends it."""
        self.note(label, json.loads(process.stdout.readline()))
        process.kill()


def workspaces(box, record):
    record("daemon status")
    record("daemon start")
    record("daemon status")
    record("check")
    record("create ws ./project")
    record("fork ws try")
    record("fork ws many --count 2")
    record("policy try --read-only a --append-only b --hide c --allow /d")
    record("policy try")
    record("export ws")
    record("list")
    record("status try")
    record("unexport ws")
    record("delete try many-1 many-2")
    record.first_line("serve", box.spawn_sandfs("--json", "serve", "--mcp", "ws", "--http", "0"))
    record("gc")
    record("daemon stop")


def review_and_history(box, record):
    record("create ws ./project")
    record("snapshot ws first")
    record("sh ws -c", "cat app.py; echo more >> README.md; mv old new; rm gone; ln -s new link")
    box.sandfs("push", "ws", "project/README.md", os.fsdecode(b"latin-\xe9"))
    record("changes ws")
    record("diff ws")
    record("diff ws --stat", label="diff --stat")
    record("mapping ws")
    record("mapping ws --reverse", label="mapping --reverse")
    record("status ws")
    record("snapshot ws")
    record("restore ws first")
    record("undo ws")
    record("snapshots ws")
    box.sandfs("policy", "ws", "--read-only", "app.py")
    record("sh ws -c", "echo > app.py", status=None)
    record("log ws --reads")
    record.first_line("log --follow", box.spawn_sandfs("--json", "log", "ws", "--follow"))
    record("delete ws@first")


def merge_and_apply(box, record):
    record("create ws ./project")
    record("fork ws other")
    box.sh("echo ours > README.md; sed -i s/one/ONE/ app.py")
    box.sh("echo theirs > README.md; sed -i s/five/FIVE/ app.py; echo new > new", "other")
    box.sandfs("fork", "other", "last")
    record("compare ws other")
    record("merge ws other last", status=3)
    record("status ws")
    record("resolve ws --ours README.md")
    box.sh("rm gone; echo ours > old")
    fill(box.project, {"README.md": "yours\n", "old": "yours\n"})
    record("apply ws", status=3)
    record("resolve ws --ours README.md")
    record("resolve ws --ours old")
    fill(box.project, {"app.py": LINES.replace("three", "THREE")})
    record("apply ws --dry-run")
    record("apply ws")
    record("apply ws --undo", label="apply --undo")


def refresh(box, record):
    record("create ws ./project --frozen")
    box.sh("echo ours > README.md")
    fill(box.project, {"added": "", "app.py": "changed\n", "gone": None, "README.md": "yours\n"})
    record("refresh ws")


def files_and_sources(box, record):
    with tarfile.open(box.dir / "files.tgz", "w:gz") as archive:
        archive.add(box.project, ".")
    box.host("git init -q -b main; echo a > a; git add a; git commit -qm first", "repo")
    record("create ws ./project")
    record("map ws /packed archive:files.tgz")
    record("prefetch ws")
    record("status ws")
    record("unmap ws /packed")
    record("push ws files.tgz")
    record("pull ws README.md pulled")
    record("materialize ws whole")
    record("create commit git:repo")
    box.sh("echo b > b", "commit")
    record("status commit")
    record("apply commit --branch work", label="apply --branch")
    box.host("echo c > c; git add c; git commit -qm second", "repo")
    record("refresh commit --rev main", label="refresh --rev")


def mcp_tools(box, record):
    fill(box.project, {"image.png": PNG, "dir/long": "line\n" * 5000})
    (box.project / "link").symlink_to("app.py")
    box.sandfs("create", "ws", "./project")
    agent = box.connect("ws", "--allow-run", "--append-only", "*.log")

    def call(tool, **arguments):
        record.note(f"tool {tool}", agent(tool, **arguments))

    call("snapshot", name="first")
    for path in ["app.py", "image.png", "dir/long"]:
        call("read", path=path)
    call("write", path="a.log", content="text\n")
    call("edit", path="app.py", edits=[{"old": "one", "new": "ONE"}])
    call("patch", patch=PATCH)
    call("list")
    call("glob", pattern="*.py")
    call("grep", pattern="three", context=1)
    call("move", **{"from": "old", "to": "new"})
    call("copy", **{"from": "app.py", "to": "twin"})
    call("delete", path="gone")
    call("changes")
    call("diff")
    call("diff", stat=True)
    call("shell", script="echo > by-shell")
    call("undo")
    call("run", command="echo > by-run")
    agent("snapshot", name="second")
    agent("write", path="later", content="")
    call("restore", name="second")
    record.note("tool error", agent.result("read", path="absent").structured_content)
    record("log ws --reads")


def mounts(box, record):
    """Needs root and the kernel's NFS client."""
    record("mount ./project ./mnt --name ws")
    record("fork ws ./try")
    record("list")
    record("status ws")
    record("unmount try")
    record("unmount ws")
    record("mount --all ./all", label="mount --all")
    record("unmount ./all")


SCENARIOS = [workspaces, review_and_history, merge_and_apply, refresh, files_and_sources, mcp_tools]


def play(scenario, box):
    """Returns the fields that each command and tool gives in a scenario."""
    fill(box.project, PROJECT)
    recorder = Recorder(box)
    scenario(box, recorder)
    return recorder.found


def lost_fields(scenario, box):
    """Plays a scenario, and returns the fields that the release gave in it and that are gone."""
    present = play(scenario, box)
    return [
        f"{label}: {field}"
        for label, old_fields in released.load("json_fields")[scenario.__name__].items()
        for field in old_fields
        if field not in present.get(label, [])
    ]
