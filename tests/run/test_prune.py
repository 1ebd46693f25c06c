"""`prune`, and what `list` says about attempts."""

import pytest
from repositories import REPOSITORY, line

pytestmark = pytest.mark.usefixtures("ordinary_user")

COMMIT = f"{line(1, 'agent')}; git commit -qam agent"


def reason(box):
    """Why `ws` is kept, or None once it is deleted."""
    would, did = box.json("prune", "--dry-run"), box.json("prune")
    assert would | {"dry_run": False} == did
    assert ("ws" in box.names()) == bool(did["kept"])
    return did["kept"][0]["reason"] if did["kept"] else None


@pytest.mark.parametrize(
    ("work", "why"),
    [
        (line(1, "agent"), "1 change that is not applied"),
        (
            f"{COMMIT}; git reset -q --hard HEAD~; git branch kept HEAD@{{1}}",
            "1 commit that is on no",
        ),
        (f"{COMMIT}; git tag -am tagged kept; git reset -q --hard HEAD~", "1 commit"),
        (f"{COMMIT}; git update-ref refs/keep/x HEAD; git reset -q --hard HEAD~", "1 commit"),
        ("git notes add -m note", "1 commit"),
        (f"git worktree add -q --detach node_modules/w; cd node_modules/w; {COMMIT}", "1 commit"),
        (f"{line(1, 'agent')}; git add a.txt; seq 30 > a.txt", "index has a version of /a.txt"),
        (f"{line(1, 'agent')}; git stash -q", "stash"),
        ("git init -q new; git -C new commit -qm x --allow-empty", "1 commit"),
        ("echo > x.pyc; rm .env; git status; git checkout -qb mine", None),
    ],
)
def test_only_work_that_has_not_landed_keeps_an_attempt(box, work, why):
    box.create(f"{REPOSITORY}\necho mine >> b.txt; git stash -q")
    box.run(work)
    assert why in reason(box) if why else reason(box) is None


def test_applied_files_have_landed_but_their_commits_have_not(box):
    box.create(REPOSITORY)
    box.run(COMMIT)
    box.sandfs("apply", "ws")
    assert "1 commit" in reason(box)
    assert "1 commit" in box.sandfs("delete", "ws", status=1).stderr
    box.sandfs("apply", "ws", "--branch", "done")
    assert reason(box) is None


@pytest.mark.parametrize("work", [COMMIT, line(1, "agent")], ids=["commit", "edit"])
def test_a_branch_counts_while_the_repository_has_all_of_it(box, work):
    box.create(REPOSITORY)
    box.run(work)
    box.sandfs("apply", "ws", "--branch", "done")
    tip = box.host("git rev-parse done; git branch -qD done")
    assert reason(box)
    box.host(f"git merge -q {tip}{line(1, 'later')}; git commit -qam later")
    box.sh("echo > more")
    assert "2 changes" in reason(box)
    box.sandfs("undo", "ws")
    assert reason(box) is None


def test_what_is_in_use_or_saved_on_purpose_stays(box):
    box.create(REPOSITORY)
    box.sandfs("mount", "ws", "./dir", "--via", "copy")
    run = box.pause(":")
    assert "a command runs" in reason(box)
    run.finish()
    box.sandfs("snapshot", "ws", "good")
    assert "snapshots" in reason(box)
    box.sandfs("delete", "ws@good")
    box.host("echo > unseen", "dir")
    assert "1 change" in reason(box)
    box.host("rm unseen", "dir")
    assert (reason(box), (box.dir / "dir").exists()) == (None, False)


def test_list_and_prune_can_be_limited(box):
    box.create(f"{REPOSITORY}\ngit worktree add -q ../linked")
    box.host(REPOSITORY, "other")
    for name, source in [
        ("sub", "./project/src"),
        ("wt", "./linked"),
        ("commit", "git:project"),
        ("other", "./other"),
    ]:
        box.sandfs("create", name, source)
    box.run(f"{COMMIT}; echo > new; echo > x.pyc")
    box.sandfs("mount", "ws", "./dir", "--via", "copy")
    for folder in ["project/src", "dir"]:
        rows = [
            it.split() for it in box.host(f"{box.quoted_program} list --here", folder).splitlines()
        ]
        assert rows[0][:5] == ["NAME", "PARENT", "CHANGES", "COMMITS", "AGE"]
        assert [it[:4] for it in rows[1:]] == [
            ["commit", "-", "0", "0"],
            ["sub", "-", "0", "0"],
            ["ws", "-", "2", "1"],
            ["wt", "-", "0", "0"],
        ]
    assert box.json("prune", "--older-than", "1h") == {"deleted": [], "kept": [], "dry_run": False}
    assert "unit" in box.sandfs("prune", "--older-than", "7", status=2).stderr
    assert box.json("prune", "wt", "--older-than", "1ms")["deleted"] == ["wt"]
    assert box.host(f"{box.quoted_program} prune --here") == "deleted commit\ndeleted sub\n"
    assert box.names() == ["other", "ws"]


def test_a_deleted_branch_does_not_count_because_a_refresh_took_it_in(box):
    box.create(REPOSITORY)
    box.run(COMMIT)
    box.sandfs("apply", "ws", "--branch", "done")
    box.sandfs("refresh", "ws")
    tip = box.host("git rev-parse done; git branch -qD done")
    assert "1 commit" in reason(box)
    box.host(f"git merge -q {tip}")
    assert reason(box) is None
