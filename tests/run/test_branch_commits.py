"""`apply --branch` with commits, filters and submodules from real git in the workspace."""

import json

import pytest
from repositories import FSCK, REPOSITORY, SUBMODULE, line, subjects

pytestmark = pytest.mark.usefixtures("ordinary_user")


@pytest.fixture(params=["./project", "git:project"])
def source(request):
    return request.param


def branch(box, name="done", status=0):
    return box.sandfs("apply", "ws", "--branch", name, status=status)


def test_it_lists_what_a_commit_took_along(box):
    box.create(f"{REPOSITORY}\necho wip >> b.txt; echo wip > wip.txt; echo wip >> src/c.txt")
    box.run("echo x >> a.txt; git add a.txt b.txt wip.txt; git commit -qm agent")
    assert (
        box.sandfs("changes", "ws").stderr
        == '1 commit was made in ws; "sandfs apply ws --branch NAME" keeps it\n'
    )
    applied = box.json("apply", "ws", "--branch", "done")
    assert [it["path"] for it in applied["changes"]] == ["/a.txt", "/b.txt", "/wip.txt"]
    assert (applied["taken_along"], applied["commits"]) == (["/b.txt", "/wip.txt"], 1)
    assert box.sandfs("changes", "ws").stderr == ""


def test_the_branch_needs_nothing_that_the_user_has_pruned(box):
    box.create(f"{REPOSITORY}\necho 2 >> b.txt; git commit -qam second")
    box.run("echo x >> a.txt; git commit -qam agent; git gc -q; echo y > y")
    box.host(
        "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    assert branch(box).stdout == "M a.txt\nM b.txt\nA y\n"
    assert (box.host(FSCK), len(subjects(box.host, "done"))) == ("", 4)


def test_a_file_that_was_taken_out_of_git_stays_out(box):
    box.create(f"{REPOSITORY}\ngit add -f .env; git commit -qm secret")
    box.run("git rm -q --cached .env; git commit -qm untrack; echo MORE=1 >> .env")
    assert branch(box).stdout == "D .env\n"


def test_a_second_round_moves_the_branch(box, source):
    box.host(REPOSITORY)
    box.sandfs("create", "ws", source)
    box.sh(line(1, "one"))
    first = box.json("apply", "ws", "--branch", "done")["commit"]
    assert "has all of it already" in branch(box).stderr
    box.sh(line(30, "two"))
    box.sandfs("daemon", "stop")
    assert box.json("apply", "ws", "--branch", "done")["previous"] == first
    assert (
        box.host("git rev-parse done^; git diff --numstat done^ done") == f"{first}\n1\t1\ta.txt\n"
    )
    box.run("git commit -qam inside")
    branch(box)
    assert subjects(box.host, "done") == ["first", "inside"]


def test_only_its_own_unmoved_branch_is_moved(box):
    box.create(REPOSITORY)
    box.sh(line(1, "one"))
    branch(box)
    box.sh(line(30, "two"))
    box.sandfs("fork", "ws", "other")
    assert "exists already" in box.sandfs("apply", "other", "--branch", "done", status=1).stderr
    box.host("git worktree add -q ../review done")
    assert "checked out in" in branch(box, status=1).stderr
    tip = box.host(
        "git commit -qm fix --allow-empty; git checkout -q --detach; git rev-parse done", "review"
    )
    assert "was moved since" in branch(box, status=1).stderr
    assert box.host("git rev-parse done") == tip


def test_a_branch_that_is_not_checked_out_is_carried_over(box):
    box.create(f"{REPOSITORY}\ngit branch shared")
    box.run("""
        git checkout -qb idea; echo i > i; git add i; git commit -qm idea
        git checkout -q shared; echo s > s; git add s; git commit -qm shared
        git checkout -q main; echo uncommitted > u
    """)
    for name, path in [("idea", "i"), ("shared", "s")]:
        assert branch(box, name).stdout == f"A {path}\n"
        assert box.host(f"git rev-parse {name}") == box.out(f"git rev-parse {name}")


def test_filters_follow_the_workspaces_attributes(box, source):
    box.host(f"""{REPOSITORY}
        git lfs install --skip-repo; printf 'a\\r\\n' > old.dos; git add old.dos; git commit -qm dos
        echo '*.dos text=auto' > .gitattributes; git add -A; git commit -qm attributes
    """)
    box.sandfs("create", "ws", source)
    box.run(r"""
        git lfs track '*.bin'; seq 2000 > inside.bin
        git add .gitattributes inside.bin; git commit -qm lfs
        seq 3000 > loose.bin; printf 'b\r\n' | tee new.dos >> old.dos
    """)
    branch(box)
    blobs = box.host("git cat-file blob done:inside.bin; git cat-file blob done:loose.bin")
    assert blobs.count("version https://git-lfs") == 2
    assert box.host("git cat-file -s done:new.dos; git cat-file -s done:old.dos") == "2\n6\n"
    assert box.host("git checkout -q done; cat inside.bin loose.bin | wc -l") == "5000\n"


def test_a_filter_from_the_workspaces_settings_never_runs_outside(box):
    box.create(REPOSITORY)
    box.sh(f"""
        echo '* filter=own' > .gitattributes
        printf '[filter "own"]\\nclean = touch {box.dir}/ran\\n' >> .git/config
    """)
    branch(box)
    assert not (box.dir / "ran").exists()


@pytest.mark.parametrize("inside", [":", "git submodule -q update --init"])
def test_an_untouched_submodule_stays_as_it_is(box, source, inside):
    box.host(REPOSITORY + SUBMODULE)
    box.sandfs("create", "ws", source)
    box.run(f"{inside}; echo x >> a.txt")
    assert box.changes() == ["M a.txt"]
    assert branch(box).stdout == "M a.txt\n"
    assert (
        box.host("git diff --name-only main done; git -C vendor/lib branch --list done")
        == "a.txt\n"
    )


@pytest.mark.parametrize(
    "commit",
    ["git commit -qam inner; cd ../..; git commit -qam outer", "git commit -qam inner", ":"],
)
def test_work_in_a_submodule_goes_to_a_branch_of_its_repository(box, source, commit):
    box.host(REPOSITORY + SUBMODULE)
    box.sandfs("create", "ws", source)
    box.run(
        "git submodule -q update --init; cd vendor/lib; "
        f"{line(1, 'agent', 'l.txt')}; rm m.txt; {commit}"
    )
    assert box.json("prune")["deleted"] == []
    assert json.loads(box.sandfs("--json", "apply", "ws", "--branch", "done").stdout)[
        "submodules"
    ] == ["/vendor/lib"]
    checkout = (
        "git checkout -q done; git submodule -q update --no-fetch; cd vendor/lib; head -1 l.txt; ls"
    )
    assert box.host(f"{checkout}; {FSCK}") == "agent\nl.txt\n"
    assert box.json("prune")["deleted"] == ["ws"]


def test_commits_of_a_submodule_that_the_source_lacks_are_refused(box):
    box.host(f"{REPOSITORY}{SUBMODULE}git clone -q . ../clone")
    box.sandfs("create", "ws", "./clone")
    box.run("git submodule -q update --init; cd vendor/lib; git commit -qm inner --allow-empty")
    assert "git submodule update --init" in branch(box, status=1).stderr
    assert box.host("git branch --list done", "clone") == ""


def test_another_repository_inside_is_left_out_with_a_note(box):
    box.create(f"{REPOSITORY}\ngit init -q nested; echo 1 > nested/f")
    box.sh("echo 2 | tee nested/f >> a.txt")
    ran = branch(box)
    assert (ran.stdout, "left out nested" in ran.stderr) == ("M a.txt\n", True)
    assert box.json("prune")["deleted"] == []


def added_lines(box, name="done"):
    patch = box.host(f"git diff --no-renames -U0 main {name}").splitlines()
    return sorted(it[1:] for it in patch if it.startswith("+") and not it.startswith("+++"))


@pytest.mark.parametrize("second", [line(9, "two", "b.txt"), line(9, "two")])
def test_a_second_round_keeps_what_was_applied_to_the_folder_in_between(box, second):
    box.create(REPOSITORY)
    box.sh(f"{line(1, 'one')}; echo new > new")
    branch(box)
    box.sandfs("apply", "ws")
    box.sh(second)
    assert "took along" not in branch(box).stderr
    assert added_lines(box) == ["new", "one", "two"]


def test_rounds_for_different_paths_add_up(box, source):
    box.host(REPOSITORY)
    box.sandfs("create", "ws", source)
    box.sh(f"{line(1, 'one')}; {line(1, 'two', 'b.txt')}")
    for path in ["a.txt", "b.txt"]:
        box.sandfs("apply", "ws", "--branch", "done", "--", path)
    assert added_lines(box) == ["one", "two"]


@pytest.mark.parametrize(
    ("first", "second"),
    [(":", "git checkout -q a.txt"), ("git switch -qc f; git commit -qam f", "git switch -q main")],
)
def test_a_round_names_what_it_takes_off_the_branch(box, first, second):
    box.create(REPOSITORY)
    box.run(f"{line(1, 'one')}; {first}")
    branch(box)
    box.run(f"{second}; {line(1, 'two', 'b.txt')}")
    assert box.json("apply", "ws", "--branch", "done")["dropped"] == ["/a.txt"]
    assert added_lines(box) == ["two"]


def test_an_edit_that_a_refresh_brought_into_a_committed_file_stays_off(box):
    box.create(REPOSITORY)
    box.run(f"{line(30, 'agent')}; git commit -qam agent; {line(15, 'more')}")
    box.host(line(1, "wip"))
    box.sandfs("refresh", "ws")
    assert box.json("apply", "ws", "--branch", "done")["taken_along"] == []
    assert added_lines(box) == ["agent", "more"]


def test_a_rename_leaves_the_users_edit_behind_or_names_it(box):
    box.create(f"{REPOSITORY}\n{line(1, 'wip')}; echo mine > notes")
    box.sh("mv a.txt z.txt; mv notes notes.md")
    assert box.json("apply", "ws", "--branch", "done")["taken_along"] == ["/notes.md"]
    assert box.host("git rev-parse done:z.txt") == box.host("git rev-parse main:a.txt")


def test_the_users_edit_does_not_come_along_through_a_refreshed_fork(box):
    box.create(REPOSITORY)
    box.sandfs("fork", "ws", "other")
    box.sh(line(30, "agent"), "other")
    box.host(line(1, "wip"))
    box.sandfs("refresh", "other")
    box.sandfs("merge", "ws", "other")
    assert box.json("apply", "ws", "--branch", "done")["taken_along"] == []
    committed = box.host("git show done:a.txt")
    assert "agent" in committed and "wip" not in committed


def test_a_file_that_was_moved_to_an_ignored_name_is_not_committed(box):
    box.create(f"{REPOSITORY}\nrm .env; echo secret > secrets")
    box.sh(f"mv secrets .env; {line(1, 'agent')}")
    assert branch(box).stdout == "M a.txt\n"


@pytest.mark.parametrize(
    ("setup", "work"),
    [
        (":", "git rm -q --cached a.txt b.txt; echo b.txt >> .gitignore"),
        ("git config core.fileMode false", "chmod +x b.txt; echo x >> b.txt; echo > x; chmod +x x"),
        ("git config core.fileMode false", "git update-index --chmod=+x a.txt"),
    ],
)
def test_the_branch_has_what_git_add_would(box, setup, work):
    box.create(f"{REPOSITORY}\n{setup}")
    box.run(work)
    branch(box)
    assert box.host("git rev-parse done^{tree}") == box.out("git add -A; git write-tree")


def test_commits_that_the_user_has_left_or_discarded_are_named(box):
    box.create(f"{REPOSITORY}\ngit switch -qc private; echo p > p; git add p; git commit -qm p")
    box.sh(line(1, "agent"))
    box.host("git switch -q main")
    ran = branch(box)
    assert (ran.stdout, "builds on 1 commit of yours" in ran.stderr) == ("M a.txt\n", True)
    box.host("git branch -qD private")
    assert branch(box).stdout == "M a.txt\nA p\n"


def test_an_attempt_outlives_its_linked_work_tree(box):
    box.host(f"{REPOSITORY}\ngit worktree add -q ../linked")
    box.sandfs("create", "ws", "./linked")
    box.run(f"{line(1, 'agent')}; git commit -qam agent")
    box.host("git worktree remove ../linked")
    branch(box)
    assert added_lines(box) == ["agent"]


def test_a_submodule_commit_that_would_stay_behind_is_refused(box):
    box.create(REPOSITORY + SUBMODULE)
    box.run("""
        git -C vendor/lib commit -qm inner --allow-empty; git commit -qam outer
        git -C vendor/lib checkout -q HEAD~
    """)
    assert "which is not checked out there" in branch(box, status=1).stderr


def test_an_emptied_submodule_is_no_change_and_a_removed_one_is(box):
    box.create(REPOSITORY + SUBMODULE)
    assert box.out("git submodule -q deinit vendor/lib; git status -s") == ""
    assert box.changes() == []
    box.run("git rm -q vendor/lib; git commit -qm removed")
    ran = branch(box)
    assert ("D vendor/lib" in ran.stdout, "another repository" in ran.stderr) == (True, False)
