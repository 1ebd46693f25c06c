"""A saved policy holds through the tools, the shell and the command."""

import io
import tarfile
import zipfile

import pytest

SECRET = "hunter2"
PROTECTED = {
    "conf/lock.txt": b"locked\n",
    "logs/a.log": b"one\n",
    "keys/private.key": f"{SECRET}\n".encode(),
}
FILES = PROTECTED | {"free.txt": b"free\n", "keys/notes": b"n\n", "spare/lock.txt": b"spare\n"}
POLICY = ["--read-only", "conf/*.txt", "--append-only", "*.log", "--hide", "keys/*.key"]


def archives():
    """Each would replace all that is protected."""
    tarred, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tarred, mode="w") as tar, zipfile.ZipFile(zipped, "w") as archive:
        for name in PROTECTED:
            member = tarfile.TarInfo(name)
            member.size = 2
            tar.addfile(member, io.BytesIO(b"x\n"))
            archive.writestr(name, "x\n")
    return {"all.tar": tarred.getvalue(), "all.zip": zipped.getvalue()}


@pytest.fixture
def agent(box):
    agent = box.agent(FILES | archives())
    box.sandfs("policy", "ws", *POLICY)
    return agent


def protected(box):
    """What the protected files hold, as a fork with no policy shows them."""
    name = box.fresh_path().name
    box.sandfs("fork", "ws", name)
    box.sandfs("policy", name, "--clear")
    tree = box.files(box.copy(name))
    return {path: tree.get(path) for path in PROTECTED}


@pytest.mark.parametrize("path", PROTECTED)
def test_no_tool_changes_a_protected_file(box, agent, path):
    folder, line = path.split("/")[0], PROTECTED[path].decode()
    agent.sh(f"ln -s {path} link; ln -s {folder} folder-link")
    for tool, arguments in [
        ("write", {"path": path, "content": "x"}),
        ("write", {"path": "link", "content": "x"}),
        ("write", {"path": path.replace(folder, "folder-link"), "content": "x"}),
        ("edit", {"path": path, "edits": [{"old": line, "new": "x"}]}),
        ("patch", {"patch": f"--- a/{path}\n+++ b/{path}\n@@\n-{line}+x\n"}),
        ("patch", {"patch": f"diff --git a/{path} b/x\nrename from {path}\nrename to x\n"}),
        ("move", {"from": path, "to": "x"}),
        ("move", {"from": "free.txt", "to": path, "overwrite": True}),
        ("copy", {"from": "free.txt", "to": path, "overwrite": True}),
        ("delete", {"path": path}),
        ("delete", {"path": folder, "recursive": True}),
        ("move", {"from": folder, "to": "x"}),
    ]:
        result = agent.result(tool, **arguments)
        assert result.is_error, (tool, arguments)
        assert result.structured_content["error"] in ("policy", "not_found"), result
    assert protected(box) == PROTECTED


@pytest.mark.parametrize("door", ["tool", "command"])
@pytest.mark.parametrize("path", PROTECTED)
def test_no_script_changes_a_protected_file(box, agent, path, door):
    folder = path.split("/")[0]
    for script in [
        f"echo x > {path}",
        f"echo x | tee {path}",
        f"sed -i s/e/x/ {path}",
        f"truncate -s 0 {path}",
        f"rm {path}",
        f"rm -r {folder}",
        f"mv {path} moved",
        f"mv {folder} moved",
        f"mv {folder} /tmp/moved",
        f"cp free.txt {path}",
        f"ln -sf free.txt {path}",
        f"ln -s {path} soft && echo x > soft",
        f"ln -s /{path} /tmp/soft && echo x > /tmp/soft",
        "tar xf all.tar",
        "unzip -o all.zip",
    ]:
        if door == "tool":
            ended = agent.result("shell", script=script)
            assert ended.is_error or ended.structured_content["exit_code"] != 0, script
        else:
            assert box.sandfs_bytes("sh", "ws", "-c", script, status=None).returncode != 0, script
    agent.result("shell", script=f"ln {path} hard; echo x > hard")
    assert protected(box) == PROTECTED


def test_push_is_bound(box, agent):
    for path in PROTECTED:
        assert (
            b"policy" in box.sandfs_bytes("push", "ws", "project/free.txt", path, status=1).stderr
        )
    assert protected(box) == PROTECTED


def test_a_folder_cannot_bring_files_under_a_policy(box, agent):
    box.sandfs("policy", "ws", "--read-only", "new/*.txt")
    for tool in ["move", "copy"]:
        agent.refused("policy", tool, **{"from": "spare", "to": "new"})
    assert box.changes() == []


def test_nothing_shows_a_hidden_file(box, agent):
    agent("snapshot", name="start")
    agent.sh("ln -s keys/private.key link")
    agent.result("copy", **{"from": "keys", "to": "copied"})
    agent.result("copy", **{"from": "link", "to": "copied-link"})
    for path in ["link", "copied-link"]:
        agent.refused("not_found", "read", path=path)
    agent.result("shell", script="cp -r keys again; tar cf t.tar keys; zip -r z.zip keys")
    agent.sh("rm -f link copied-link")
    said = [
        agent.result(tool, **arguments).model_dump_json()
        for tool, arguments in [
            ("read", {"path": "keys/privat.key"}),
            ("list", {"path": "keys", "depth": 9, "include_ignored": True}),
            ("glob", {"pattern": "**/*.key", "include_ignored": True}),
            ("grep", {"pattern": "hunter", "include_ignored": True}),
            ("shell", {"script": "ls -R keys; tree; find .; cat keys/*; rg hunter; du -a"}),
            ("shell", {"script": "tar tf t.tar; unzip -l z.zip; status; diff-snap start"}),
        ]
    ]
    assert [it for it in said if SECRET in it or "private.key" in it] == []
    for path in ["keys/private.key", "copied/private.key", "again/private.key"]:
        agent.refused("not_found", "read", path=path)
    box.sandfs("pull", "ws", "keys/private.key", status=1)
    box.sandfs("pull", "ws@start", "keys/private.key", status=1)


def test_append_only_files_can_be_made_and_added_to(box, agent):
    agent("write", path="logs/a.log", content="two\n", append=True)
    agent.sh("echo three >> logs/a.log; echo four | tee -a logs/a.log; echo new > logs/b.log")
    assert agent.read("logs/a.log") == "one\ntwo\nthree\nfour\n"
    assert "append-only *.log" in agent.refused("policy", "write", path="logs/b.log", content="")


@pytest.mark.parametrize("how", ["undo", "restore", "shell"])
def test_an_agent_goes_back_only_where_it_could_write(box, how):
    agent = box.agent(FILES)
    agent("snapshot", name="start")
    agent.sh(f"for f in free.txt {' '.join(PROTECTED)}; do echo more >> $f; done")
    box.sandfs("policy", "ws", *POLICY)
    arguments = {"undo": {}, "restore": {"name": "start"}, "shell": {"script": "restore start"}}
    said = agent.text(how, **arguments[how])
    assert "conf/lock.txt" in said
    assert "private.key" not in said
    assert agent.read("free.txt") == "free\n"
    assert protected(box) == {path: old + b"more\n" for path, old in PROTECTED.items()}
    box.sandfs("restore", "ws", "start")
    assert protected(box) == PROTECTED
    assert box.json("policy", "ws")["hide"] == ["keys/*.key"]


def test_going_back_over_a_moved_folder_keeps_its_hidden_file(box):
    agent = box.agent({"plain/private.key": SECRET, "plain/notes": "n\n"})
    agent("move", **{"from": "plain", "to": "keys"})
    box.sandfs("policy", "ws", *POLICY)
    agent("undo")
    box.sandfs("policy", "ws", "--clear")
    assert agent.read("keys/private.key") == SECRET + "\n"


def test_hidden_changes_are_left_out_with_a_note(box):
    agent = box.agent(FILES)
    agent("snapshot", name="start")
    agent.sh("echo changed > keys/private.key; echo new > keys/new.key; echo x > free.txt")
    box.sandfs("policy", "ws", *POLICY)
    for since in [None, "start"]:
        assert [it["path"] for it in agent("changes", since=since)["changes"]] == ["/free.txt"]
        assert "key" not in agent.text("diff", since=since)
    assert "key" not in agent.sh("diff-snap start")
    for command in ["changes", "diff", "apply"]:
        ran = box.sandfs_bytes(command, "ws")
        assert b"key" not in ran.stdout
        assert b"2 changes that the policy hides" in ran.stderr
    assert box.files(box.project) == FILES | {"free.txt": b"x\n"}


def test_allow_hides_all_else_and_apply_leaves_it(box):
    agent = box.agent(FILES)
    box.sandfs("policy", "ws", "--allow", "keys/notes")
    assert agent.sh("find . -type f") == "./keys/notes\n"
    agent.refused("policy", "write", path="keys/other", content="")
    agent.result("shell", script="rm keys/notes; rm -rf keys *")
    box.sandfs("apply", "ws")
    assert box.files(box.project) == {k: v for k, v in FILES.items() if k != "keys/notes"}


def test_a_policy_is_saved_inherited_and_shown(box):
    box.create(FILES)
    box.sandfs("snapshot", "ws", "earlier")
    policy = box.json("policy", "ws", *POLICY)
    box.sandfs("fork", "ws", "child")
    box.sandfs("fork", "ws@earlier", "older")
    box.sandfs("daemon", "stop")
    assert [it["policy"] for it in box.json("list")] == [policy] * 3
    for name in ["ws", "child", "older"]:
        for command in [["list"], ["status", name]]:
            assert "read-only conf/*.txt" in box.output(*command)
        box.sandfs("sh", name, "-c", "echo x > conf/lock.txt", status=1)
    assert "conf/lock.txt  7 B  (read-only)" in box.connect().text("list", path="conf")
    box.connect("ws@earlier").refused("not_found", "read", path="keys/private.key")
    box.sandfs("policy", "child", "--lift", "conf/*.txt")
    box.sandfs("sh", "child", "-c", "echo x > conf/lock.txt")
    assert box.json("policy", "ws") == policy
    assert b"[" in box.sandfs_bytes("policy", "ws", "--hide", "[", status=1).stderr


def test_the_owner_merges_past_a_policy(box, agent):
    box.sandfs("fork", "ws", "child")
    box.sandfs("policy", "child", "--clear")
    box.sandfs("sh", "child", "-c", "echo x > conf/lock.txt")
    box.sandfs("merge", "ws", "child")
    assert agent.read("conf/lock.txt") == "x\n"
