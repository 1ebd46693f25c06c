"""`refresh` takes in the user's commits, and keeps those of the attempt."""

import pytest
from harness.processes import wait_until
from repositories import FSCK, GIT_STATE, REPOSITORY, SUBMODULE, line, subjects

pytestmark = pytest.mark.usefixtures("ordinary_user")

AGENT_COMMITS = f"{line(30, 'agent')}; git commit -qam agent"
USER_COMMITS = f"{line(1, 'user')}; echo new > new.txt; git add -A; git commit -qm user"


def refresh(box):
    """What became of `HEAD`. The workspace must then do without the real repository's objects."""
    [repository] = box.json("refresh", "ws")["repositories"]
    assert box.out(FSCK) == ""
    return repository["head"]


def test_an_attempt_without_commits_becomes_what_the_user_has(box):
    box.create(f"{REPOSITORY}\ngit branch gone; git branch nested; git tag v0")
    box.host(f"""
        {USER_COMMITS}; git tag -am one v1; git branch -qD gone nested
        git checkout -qb nested/feature
        echo s >> b.txt; git add b.txt; echo u >> src/c.txt
    """)
    assert refresh(box) == "followed"
    assert box.out(GIT_STATE) == box.host(GIT_STATE)
    assert (box.changes(), "commits" in box.json("status", "ws")) == ([], False)
    box.sandfs("delete", "ws")


def test_commits_on_both_sides_are_merged_and_keep_their_ids(box):
    box.create(REPOSITORY)
    own = box.out(
        f"{AGENT_COMMITS}; echo s >> b.txt; git add b.txt; echo u >> src/c.txt; git rev-parse HEAD"
    )
    theirs = box.host(f"{USER_COMMITS}; git rev-parse HEAD")
    before = box.out(GIT_STATE)
    box.sandfs("refresh", "ws")
    box.sandfs("undo", "ws")
    assert (box.out(GIT_STATE), box.sh("head -1 a.txt")) == (before, "1\n")
    assert refresh(box) == "merged"
    assert box.out("git rev-parse HEAD^1 HEAD^2 source/main") == own + theirs + theirs
    assert (
        box.out("git status --porcelain; sed -n '1p;30p' a.txt")
        == "M  b.txt\n M src/c.txt\nuser\nagent\n"
    )
    assert "repositories" not in box.json("refresh", "ws")


def test_the_sources_branch_moves_while_the_attempt_is_on_its_own(box):
    box.create(REPOSITORY)
    box.run(f"git checkout -qb feature; {AGENT_COMMITS}")
    for number in range(2):
        theirs = box.host(f"echo {number} >> b.txt; git commit -qam user; git rev-parse HEAD")
        assert refresh(box) == "merged"
        assert (
            box.out("git rev-parse main; git branch --show-current; git status -s")
            == f"{theirs}feature\n"
        )
    assert box.sandfs("apply", "ws", "--branch", "feature").stdout == "M a.txt\n"


@pytest.mark.parametrize(
    "rewrite",
    [
        "git reset -q --hard HEAD~",
        "git checkout -qb other HEAD~",
        "git rm -q new.txt; git commit -q --amend -m other",
    ],
)
def test_commits_are_rebased_where_a_merge_would_undo_the_users(box, rewrite):
    box.create(f"{REPOSITORY}\n{USER_COMMITS}")
    box.run(AGENT_COMMITS)
    theirs = box.host(f"{rewrite}; git rev-parse HEAD")
    assert refresh(box) == "rebased"
    assert (
        box.out("git rev-parse HEAD^; git status -s; git show --format=%s --name-only")
        == f"{theirs}agent\n\na.txt\n"
    )


def test_commits_that_cannot_be_rebased_stay_on_a_branch(box):
    box.create(f"{REPOSITORY}\n{USER_COMMITS}")
    own = box.out("echo more >> new.txt; git commit -qam agent; git rev-parse HEAD")
    box.host("git reset -q --hard HEAD~")
    assert refresh(box) == "set_aside"
    assert box.out(f"git rev-parse before-refresh-{own[:8]}; cat new.txt") == f"{own}new\nmore\n"


@pytest.mark.parametrize("commits_inside", [True, False])
def test_a_conflict_between_commits_is_a_merge_to_finish(box, commits_inside):
    box.create(REPOSITORY)
    box.run(f"{line(1, 'agent')}; git commit -qam agent")
    box.host(USER_COMMITS)
    assert refresh(box) == "merge_unfinished"
    box.host("echo 2 >> b.txt; git commit -qam again")
    assert refresh(box) == "merge_unfinished"
    assert box.out("git status -s") == "UU a.txt\nM  b.txt\nA  new.txt\n"
    assert box.out("git show :1:a.txt :2:a.txt :3:a.txt | sed -n '1~30p'") == "1\nagent\nuser\n"
    box.sandfs("apply", "ws", "--branch", "done", status=3)
    box.run("sed -i '/^<<<</d; /^====/d; /^>>>>/d' a.txt")
    box.sandfs("resolve", "ws", "--done", "a.txt")
    if commits_inside:
        box.run("git commit -qa --no-edit")
    assert box.sandfs("apply", "ws", "--branch", "done").stdout == "M a.txt\n"
    assert (
        box.host("git merge -q --ff-only done; head -2 a.txt; cat new.txt") == "agent\nuser\nnew\n"
    )


def test_a_rebase_under_way_is_not_disturbed(box):
    box.host(REPOSITORY)
    box.run(
        f"{AGENT_COMMITS}; GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD~",
        ws="./project",
    )
    box.host(USER_COMMITS)
    assert "rebase is under way" in box.sandfs("refresh", "project", status=1).stderr
    assert box.sh("head -1 a.txt", "project") == "1\n"
    box.run("git rebase --continue", ws="./project")
    assert box.out("git status -s; sed -n '1p;30p' a.txt", ws="./project") == "user\nagent\n"


def test_an_attempt_on_an_older_commit_keeps_its_head(box):
    box.create(f"{REPOSITORY}\ngit commit -qm second --allow-empty")
    box.run("git checkout -q HEAD~")
    box.host(USER_COMMITS)
    assert refresh(box) == "left"
    assert (subjects(box.out), subjects(box.out, "main")) == (
        ["first"],
        ["first", "second", "user"],
    )


def test_a_checkout_there_and_back_is_no_news(box):
    box.create(REPOSITORY)
    box.host("echo x >> a.txt; git checkout -q a.txt")
    assert box.sandfs("refresh", "ws").stdout == ""


def test_a_refreshed_file_is_frozen_again(box):
    box.create(REPOSITORY)
    box.host(f"{USER_COMMITS}; mkdir -p more/deep; echo 1 > more/deep/f")
    box.sandfs("refresh", "ws")
    box.run(line(30, "agent"))
    box.sandfs("apply", "ws")
    box.host("rm -rf a.txt new.txt more .git")
    box.sandfs("gc")
    assert (
        box.out(f"sed -n '1p;30p' a.txt; cat new.txt more/deep/f; {FSCK}")
        == "user\nagent\nnew\n1\n"
    )


def test_a_write_that_rests_on_a_read_before_the_refresh_is_a_conflict(box):
    box.create(REPOSITORY)
    box.sandfs("pull", "ws", "a.txt", "./old")
    box.host(USER_COMMITS)
    box.sandfs("refresh", "ws")
    box.sandfs("fork", "ws", "careful")
    box.sandfs("push", "ws", "./old", "a.txt")
    assert "may be missing" in box.sandfs("apply", "ws", status=3).stderr
    box.sh(line(30, "agent"), "careful")
    box.sandfs("apply", "careful")


def test_submodules_are_refreshed_too(box):
    box.create(REPOSITORY + SUBMODULE)
    box.host("(cd vendor/lib; echo 2 >> m.txt; git commit -qam inner); git commit -qam outer")
    found = box.json("refresh", "ws")
    assert (found["changed"], [it["path"] for it in found["repositories"]]) == (
        ["/vendor/lib/m.txt"],
        ["/", "/vendor/lib"],
    )
    assert box.out(f"git status -s; cd vendor/lib; {GIT_STATE}") == box.host(
        f"cd vendor/lib; {GIT_STATE}"
    )


def test_a_watcher_moves_head_unless_it_left_a_file_behind(box):
    box.create(REPOSITORY)
    box.sh(line(30, "agent", "b.txt"))
    box.spawn(box.program, "refresh", "ws", "--watch")
    box.host(USER_COMMITS)
    wait_until(lambda: subjects(box.out) == ["first", "user"])
    box.host(f"{line(1, 'user', 'b.txt')}; git commit -qam second; echo 1 > later")
    wait_until(lambda: "later" in box.sh("ls"))
    assert box.sandfs("refresh", "ws").stdout == "M b.txt\n"
    assert box.out("git diff --numstat") == "1\t1\tb.txt\n"


@pytest.mark.parametrize("work", ["echo mine > .env", "rm .env"])
def test_an_ignored_file_that_the_user_starts_to_track_can_conflict(box, work):
    box.create(REPOSITORY)
    box.run(work)
    box.host("echo KEY=2 > .env; git add -f .env; git commit -qm track")
    assert [it["path"] for it in box.json("refresh", "ws")["conflicts"]] == ["/.env"]
    box.sandfs("apply", "ws", "--branch", "done", status=3)


def test_changes_say_when_the_attempt_has_backed_out_of_the_users_commit(box):
    box.create(REPOSITORY)
    box.run(AGENT_COMMITS)
    box.host(USER_COMMITS)
    box.sandfs("refresh", "ws")
    assert "lacks" not in box.sandfs("changes", "ws").stderr
    box.run("git reset -q --hard HEAD~")
    assert "lacks 1 commit of the source" in box.sandfs("apply", "ws", "--dry-run").stderr
