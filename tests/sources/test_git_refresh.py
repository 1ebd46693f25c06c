"""`refresh --rev`, which moves a workspace to another commit."""

import pytest
from harness.repository import Repository
from harness.trees import LINES, PROJECT, fill

NEXT = {"src/app.py": LINES.replace("five", "FIVE"), "README.md": None, "docs/new.md": "new\n"}


@pytest.fixture
def old(box, repo, place):
    """The commit of the workspace, which `main` has left behind."""
    box.create(f"git:{place}")
    repo.commit(NEXT)
    return repo.id("HEAD^")


def test_changes_are_merged_and_undo_goes_back(box, repo, old):
    box.sh("sed -i s/one/ONE/ src/app.py; echo mine > mine")
    before = box.texts()
    box.sandfs("fork", "ws", "fork")
    moved = box.json("refresh", "ws", "--rev", "main")
    assert (moved["removed"], moved["conflicts"]) == (["/README.md"], [])

    inside = Repository(box.copy())
    assert box.texts() == {
        "docs/new.md": "new\n",
        "mine": "mine\n",
        "src/app.py": "ONE\ntwo\nthree\nfour\nFIVE\n",
        "src/lib/util.py": "util\n",
    }
    assert box.changes() == ["A mine", "M src/app.py"]
    assert (inside.id(), inside("status", "--porcelain")) == (repo.id(), " M src/app.py\n?? mine")
    inside.check()
    assert box.texts("fork") == before

    box.stop_daemon()
    box.sandfs("undo", "ws")
    assert (box.texts(), Repository(box.copy()).id()) == (before, old)
    assert old in box.output("status", "ws")


def test_a_workspace_that_was_never_read_moves_forth_and_back(box, repo, old):
    for revision in ["main", "main", old]:
        box.sandfs("refresh", "ws", "--rev", revision)
        assert box.tree() == box.archived(repo, revision)
        assert box.changes() == []


def test_a_conflict_holds_up_the_branch_until_it_is_resolved(box, repo, old):
    box.sh("sed -i s/five/mine/ src/app.py; echo more >> README.md")
    conflicts = box.json("refresh", "ws", "--rev", "main")["conflicts"]
    assert [conflict["path"] for conflict in conflicts] == ["/README.md", "/src/app.py"]
    assert box.sh("cat src/app.py") == LINES.replace("five", "mine")
    box.sandfs("apply", "ws", "--branch", "new", status=3)

    box.sandfs("resolve", "ws", "--ours", "src/app.py")
    box.sandfs("resolve", "ws", "--theirs", "README.md")
    box.sandfs("apply", "ws", "--branch", "new")
    assert repo.id("new^") == repo.id("main")
    assert repo("diff", "--name-only", "main", "new") == "src/app.py"
    assert repo("show", "new:src/app.py").endswith("mine")


def test_a_file_that_was_only_read_can_be_edited_afterwards(box, repo, old):
    box.sh("cat src/app.py")
    box.sandfs("refresh", "ws", "--rev", "main")
    box.sh("sed -i s/one/ONE/ src/app.py")
    box.sandfs("apply", "ws", "--branch", "new")
    assert repo("show", "new:src/app.py") == "ONE\ntwo\nthree\nfour\nFIVE"


def test_commits_from_inside_become_changes_and_a_snapshot_keeps_them(box, repo, old):
    inside = Repository(box.copy())
    inner = inside.commit({"mine": "mine\n"})
    box.sandfs("push", "ws", f"{inside.path}/.", "/")
    box.sandfs("refresh", "ws", "--rev", "main")
    assert box.changes() == ["A mine"]
    assert Repository(box.copy()).id() == repo.id()
    [kept] = [it for it in box.json("snapshots", "ws") if not it["automatic"]]
    assert Repository(box.copy(f"ws@{kept['number']}")).id() == inner


def test_a_bad_revision_changes_nothing(box, old):
    assert "absent" in box.error("refresh", "ws", "--rev", "absent")
    assert box.texts() == PROJECT


def test_only_one_git_source_can_be_moved(box, repo):
    box.create(fill(box.dir / "plain", {}))
    assert "no git source" in box.error("refresh", "ws", "--rev", "main")
    box.sandfs("map", "ws", "one", "git:repo")
    repo.commit(NEXT)
    box.sandfs("refresh", "ws", "--rev", "main")
    assert box.ls("one") == ["docs", "src"]
    box.sandfs("map", "ws", "two", "git:repo")
    assert "several" in box.error("refresh", "ws", "--rev", "main")
