"""The worktree hooks, started from the settings that `sandfs setup` wrote, as Claude Code does."""

import json
from pathlib import Path

import pytest

FILES = "mkdir -p src node_modules; echo text > src/app; echo KEY=1 > .env; echo m > node_modules/m"
REPOSITORY = f"""{FILES}; printf '.env\\nnode_modules\\n' > .gitignore
git init -q -b main; git add .; git commit -qm first"""


class Hooks:
    """Both hooks of a new project."""

    def __init__(self, box, script=REPOSITORY, folder="project", flags=("--via", "copy")):
        self.box, self.project = box, box.dir / folder
        box.host(script, folder)
        box.sandfs("setup", "claude-code", "--project", self.project, *flags)
        self.hooks = json.loads((self.project / ".claude/settings.local.json").read_text())["hooks"]

    def call(self, event, stdin, status):
        [hook] = self.hooks[event][0]["hooks"]
        words = ["env", "-u", "SANDFS_HOME", hook["command"], *hook["args"]]
        return self.box.call(*words, stdin=stdin, status=status)

    def fire(self, event, status=0, **fields):
        common = {"session_id": "1", "hook_event_name": event, "cwd": str(self.project)}
        return self.call(event, json.dumps(common | fields), status)

    def create(self, name, **fields):
        [line] = self.fire("WorktreeCreate", name=name, **fields).stdout.splitlines()
        return Path(line)

    def remove(self, path, status=0):
        return self.fire("WorktreeRemove", status, worktree_path=str(path)).stderr


def test_an_agent_gets_all_files_and_a_branch_outside_the_project(box, each_user):
    hooks = Hooks(box)
    tree = hooks.create("fix/login", cwd=str(box.project / "src"))
    assert tree == tree.resolve()
    assert not tree.is_relative_to(box.project) and not tree.is_relative_to(box.home)
    assert box.host("cat .env node_modules/m; git status --porcelain", tree) == "KEY=1\nm\n"
    box.host("echo more >> src/app; git commit -qam work", tree)
    assert box.host("git branch --show-current", tree) == "worktree-fix+login\n"
    assert box.host("git branch; git log --format=%s; cat src/app") == "* main\nfirst\ntext\n"
    assert box.out("cat src/app", ws=tree) == "text\nmore\n"


def test_each_project_and_name_has_its_own_directory(box):
    first, second = Hooks(box, folder="a/app"), Hooks(box, folder="b/app")
    names = ["a/b", "a-b", "../..", "$(touch x) 'é'", "x" * 300]
    trees = [first.create(name) for name in names] + [second.create(names[0])]
    assert len(set(trees)) == len(box.names()) == len(trees)
    assert {tree.parent for tree in trees} == {box.dir / "home-worktrees"}


def test_a_second_call_gives_the_same_directory_with_its_work(box):
    hooks = Hooks(box)
    tree = hooks.create("try")
    (tree / "work").write_text("1")
    for words in [("daemon", "stop"), ("unmount", tree), ("rename", tree, "kept")]:
        box.sandfs(*words)
        assert hooks.create("try") == tree and (tree / "work").read_text() == "1"
    assert box.names() == ["kept"]


def test_an_agent_in_a_worktree_gets_a_fork_of_it(box):
    hooks = Hooks(box)
    outer = hooks.create("outer")
    (outer / "work").write_text("1")
    inner = hooks.create("inner", cwd=str(outer))
    assert (inner / "work").read_text() == "1"
    assert box.json("status", inner)["parent"] == outer.name


@pytest.mark.parametrize("work", ["echo 1 > work", "echo 1 > work; git add .; git commit -qm w"])
def test_work_that_has_not_landed_is_kept(box, work):
    hooks = Hooks(box)
    tree = hooks.create("try")
    box.host(work, tree)
    assert f'"sandfs apply {tree.name}"' in hooks.remove(tree, status=1)
    assert (tree / "work").read_text() == box.read("work", tree.name) == "1\n"


def test_a_worktree_is_removed_once_its_work_has_landed(box):
    hooks = Hooks(box)
    tree = hooks.create("try")
    (tree / "work").write_text("1")
    box.sandfs("apply", tree)
    box.cwd = tree
    hooks.remove(tree)
    box.cwd = box.dir
    assert not tree.exists() and box.names() == []
    assert hooks.remove(tree) == ""


def test_a_path_that_the_hook_did_not_make_is_left_alone(box):
    hooks = Hooks(box, FILES)
    tree = hooks.create("try")
    box.sandfs("fork", "./project", "./mine", "--via", "copy")
    box.host("touch file", tree.parent / "plain")
    (tree.parent / "link").symlink_to(box.dir / "mine")
    others = [box.project, box.dir / "mine", tree / "src", tree / "..", tree.parent]
    for path in [*others, tree.parent / "plain", tree.parent / "link"]:
        assert "left alone" in hooks.remove(path, status=1)
        assert any(path.iterdir())
    hooks.remove(tree.parent / "mine")
    assert box.names() == ["mine", tree.name]


def test_bad_input_makes_nothing(box):
    hooks = Hooks(box)
    for stdin in ["", "{", "{}", '{"name": 1, "cwd": "."}', '{"name": "", "cwd": "."}']:
        for event in hooks.hooks:
            ran = hooks.call(event, stdin, status=1)
            assert ran.stdout == "" and ran.stderr.startswith("sandfs: ")
    assert box.names() == []


def test_sudo_is_never_allowed_to_prompt(box, ordinary_user):
    box.host(f"echo 'echo \"$1\" >> {box.dir}/asked; exit 1' > body", "bin")
    box.host("(echo '#!/bin/sh'; cat body) > sudo; chmod +x sudo; touch ../asked", "bin")
    box.env["PATH"] = f"{box.dir}/bin:{box.env['PATH']}"
    hooks = Hooks(box, FILES, flags=())
    tree = hooks.create("try")
    assert box.json("status", tree)["copies"] == [str(tree)]
    hooks.remove(tree)
    assert set((box.dir / "asked").read_text().split()) <= {"-n"}
