"""A folder in a git work tree is frozen, and its workspace has a `.git` of its own."""

import os
import shutil

import pytest
from harness.processes import wait_until
from repositories import FSCK, GIT_STATE, REPOSITORY, SUBMODULE, UNTOUCHED, line, subjects

pytestmark = pytest.mark.usefixtures("ordinary_user")

USER_WORKS = f"""
{line(1, "user")}; echo new > new.txt; rm b.txt; git add -A; git commit -qm user
git checkout -qb other; git reflog expire --expire=now --all; git gc -q --prune=now
"""


def in_copy(box, script, ws="ws"):
    """Runs a script where no sandbox would keep it from reaching the real repository."""
    box.sandfs("mount", ws, f"./{ws}-dir", "--via", "copy")
    return box.host(script, f"{ws}-dir")


def test_the_view_stays_but_ignored_files_follow(box):
    box.create(
        f"{REPOSITORY}\necho edited >> a.txt; echo mine > untracked; echo s >> b.txt; git add b.txt"
    )
    expected = box.host(f"{GIT_STATE}\ncat a.txt b.txt untracked src/c.txt")
    box.host(f"{USER_WORKS}\nrm -r src untracked; echo KEY=2 > .env")
    box.sandfs("daemon", "stop")
    assert box.out(f"{GIT_STATE}\ncat a.txt b.txt untracked src/c.txt") == expected
    assert (box.read(".env"), box.changes()) == ("KEY=2\n", [])
    assert "frozen until refresh; ignored files follow" in box.sandfs("status", "ws").stdout


def test_freezing_copies_no_clean_file_and_goes_with_the_workspace(box):
    box.host(
        f"{REPOSITORY}\nhead -c 9000000 /dev/urandom > large; git add large; git commit -qm large"
    )
    box.sandfs("fork", "./project", "ws", "--count", "2")
    own_bytes = "find . -type f -links 1 -size +500k -not -name reserve"
    assert box.host(own_bytes, "home") == ""
    expected = box.host("cksum large; rm -rf large .git")
    box.sandfs("delete", "ws-1")
    assert box.out("cksum large", ws="ws-2") == expected
    box.sandfs("delete", "ws-2", "--force")
    box.sandfs("daemon", "stop")
    box.sandfs("gc")
    assert box.host("ls", "home/repositories") == ""


@pytest.mark.parametrize(
    "setup",
    [
        "echo '*.txt text eol=crlf' > .gitattributes",
        # The attribute is gone again, but the file was checked out under it.
        "git config core.autocrlf true; trap 'git config core.autocrlf false' EXIT",
        # The blob has the size of the file, and other bytes.
        "git config filter.up.smudge 'tr 0-8 1-9'; git config filter.up.clean 'tr 1-9 0-8'\n"
        "echo 'f.txt filter=up' > .gitattributes",
        "git lfs install --local >/dev/null; git lfs track -- f.txt >/dev/null",
    ],
    ids=["crlf", "earlier crlf", "same size", "lfs"],
)
def test_a_file_that_differs_from_its_blob_is_frozen_as_it_is(box, setup):
    script = "seq 3 > f.txt; git add -A; git commit -qm f; rm f.txt; git checkout -q f.txt"
    box.create(f"{REPOSITORY}\n{setup}\n{script}; sleep 0.05; git add -A")
    expected = box.host("cksum f.txt; echo later > f.txt")
    assert box.out("cksum f.txt") == expected


def test_files_that_differ_only_in_their_inode_are_frozen_as_they_are(box):
    # Files that are written within one tick of the clock get the same times.
    script = """
        until rm -rf a b; mkdir a b; echo one > a/f; echo two > b/f
              [ "$(stat -c %y%z a/f)" = "$(stat -c %y%z b/f)" ]; do :; done
        sleep 0.05; git add -A; git commit -qm twins; mv a c; mv b a; mv c b"""
    box.create(f"{REPOSITORY}\n{script}")
    box.host("echo later > a/f")
    assert box.read("a/f") == "two\n"


def test_what_is_past_the_limit_follows_and_status_says_so(box):
    box.create(f"{REPOSITORY}\necho small > small; truncate -s 300M huge")
    box.host("echo later | tee small > huge")
    assert (box.read("small"), box.read("huge")) == ("small\n", "later\n")
    [warning] = box.json("status", "ws")["warnings"]
    assert "/huge follows the folder" in warning


def test_follow_has_files_follow_but_not_git(box):
    box.create(REPOSITORY, "--follow")
    box.host(USER_WORKS)
    assert box.read("a.txt").startswith("user\n")
    assert box.out(f"git log --format=%s; git branch --show-current; {FSCK}") == "first\nmain\n"
    box.sandfs("create", "frozen", "./project")
    assert "exists" in box.sandfs("create", "frozen", "./project", "--follow", status=1).stderr


def test_a_folder_that_git_ignores_is_a_plain_folder(box):
    box.host(REPOSITORY)
    box.sandfs("create", "ws", "./project/node_modules")
    box.host("echo v2 > node_modules/p/index.js")
    assert box.sh("ls -A; cat p/index.js") == "p\nv2\n"


def test_naming_a_workspace_by_its_source_refreshes_it(box):
    box.host(REPOSITORY)
    box.out(line(30, "agent"), ws="./project")
    box.host(USER_WORKS)
    seen = box.out("sed -n '1p;30p' a.txt; cat new.txt; git status --porcelain -b", ws="./project")
    assert seen == "user\nagent\nnew\n## other\n M a.txt\n"


LAYOUTS = {
    "main": ("", "project"),
    "linked": ("git worktree add -q ../linked -b feature", "linked"),
    "of a bare one": (
        "git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../wt",
        "wt",
    ),
    "separate": ("git clone -q --separate-git-dir ../apart . ../clone", "clone"),
    "symlinked": ('mv .git ../apart; ln -s "$(cd ../apart; pwd)" .git', "project"),
    "absolute work tree": ('git config core.worktree "$PWD"', "project"),
    "alternates": ("git clone -q --shared . ../clone", "clone"),
    "shallow": (
        "git commit -qm 2 --allow-empty; git clone -q --depth 1 file://$PWD ../clone",
        "clone",
    ),
    "split index": ("git update-index --split-index", "project"),
    "sparse": ("git sparse-checkout set --sparse-index docs", "project"),
    "sha256": (
        "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm 1",
        "project",
    ),
    "reftable": ("git clone -q --ref-format=reftable . ../clone", "clone"),
    "linked reftable": (
        "git clone -q --ref-format=reftable . ../clone; git -C ../clone worktree add -q ../wt",
        "wt",
    ),
}


def has_reftable(box):
    """An ordinary user's PATH may have an older git than this process's."""
    box.env["PATH"] = os.path.dirname(shutil.which("git")) + os.pathsep + box.env["PATH"]
    return "ref-format" in box.call("git", "clone", "-h", status=None).stdout


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_private_refreshes_and_takes_a_branch(box, layout):
    script, folder = LAYOUTS[layout]
    if "reftable" in layout and not has_reftable(box):
        pytest.skip("this git has no reftable")
    box.host(f"{REPOSITORY}\n{script}")
    box.sandfs("create", "ws", f"./{folder}")
    assert in_copy(box, GIT_STATE) == box.host(GIT_STATE, folder)
    everything = (
        "for dir in *; do case $dir in home|ws-dir|sandfs) ;; *) (cd $dir; "
        f"{UNTOUCHED});; esac; done"
    )
    before = box.host(everything, ".")
    in_copy(
        box,
        f"{line(30, 'agent')}; git commit -qam agent; git worktree prune; git gc -q --prune=now",
    )
    assert box.host(everything, ".") == before

    box.host(f"{line(1, 'user')}; git commit -qam user", folder)
    box.sandfs("refresh", "ws")
    assert in_copy(box, f"git status --porcelain; sed -n '1p;30p' a.txt; {FSCK}") == "user\nagent\n"
    assert box.sandfs("apply", "ws", "--branch", "done").stdout == "M a.txt\n"
    assert (
        box.host(f"git merge -q --ff-only done; sed -n '1p;30p' a.txt; {FSCK}", folder)
        == "user\nagent\n"
    )


def test_inner_repositories_are_private_too(box):
    inner = """
        git init -q -b main nested; git -C nested commit -qm nested --allow-empty
        echo .worktrees > .git/info/exclude; git worktree add -q .worktrees/feature
    """
    box.create(REPOSITORY + SUBMODULE + inner)
    before = box.host(UNTOUCHED)
    for folder in ["vendor/lib", "nested", ".worktrees/feature"]:
        commit = (
            f"cd {folder}; echo x > x; git add x; git commit -qm inside; git log -1 --format=%s"
        )
        assert in_copy(box, f"{commit}; {FSCK}") == "inside\n"
    assert box.host(UNTOUCHED) == before
    assert box.json("status", "ws")["commits"] == 3


def test_a_submodule_of_a_linked_work_tree_is_private_and_frozen(box):
    box.host(
        f"{REPOSITORY}{SUBMODULE}git worktree add -q ../wt; cd ../wt; "
        "git submodule -q update --init"
    )
    box.sandfs("create", "ws", "./wt")
    box.host("cd vendor/lib; git rm -q m.txt; git commit -qm user", "wt")
    before = box.host(UNTOUCHED)
    script = (
        "git status --porcelain; cd vendor/lib; cat m.txt; "
        "git commit -qm x --allow-empty; git status -s"
    )
    assert in_copy(box, script) == "m\n"
    assert box.host(UNTOUCHED) == before


def test_a_subfolder_has_its_own_history_and_its_commits_go_back_in_place(box):
    box.host(
        f"{REPOSITORY}\ngit remote add origin /nowhere; echo 1 >> b.txt; git commit -qam outside"
    )
    box.host(
        "echo '*.dos text eol=crlf' > .gitattributes; echo d > src/d; git add -A; git commit -qm d"
    )
    box.sandfs("create", "ws", "./project/src")
    assert (
        in_copy(box, f"git log --format=%s; git ls-files; git remote; {FSCK}")
        == "d\nfirst\nc.txt\nd\n"
    )
    in_copy(box, f"{line(30, 'agent', 'c.txt')}; echo > x.pyc; git add -A; git commit -qm agent")
    box.host(f"{line(1, 'user', 'src/c.txt')}; echo 2 >> b.txt; git commit -qam user")
    box.sandfs("refresh", "ws")
    assert in_copy(box, r"git status --porcelain; printf 'a\r\n' > new.dos") == ""

    assert box.sandfs("apply", "ws", "--branch", "done").stdout == "M c.txt\nA new.dos\n"
    assert box.host(
        f"git diff --name-only main done; git show done:src/new.dos | od -An -c; {FSCK}"
    ).split() == [*["src/c.txt", "src/new.dos", "a", r"\n"]]
    assert {"agent", "user", "outside"} <= set(subjects(box.host, "done"))
    assert box.json("prune")["deleted"] == ["ws"]


def test_a_repository_without_commits_works(box):
    box.create("git init -q -b main .; echo a > a")
    box.host("git add a; git commit -qm first")
    assert box.out("git status --porcelain") == "?? a\n"
    box.sandfs("refresh", "ws")
    assert box.out("git status --porcelain; git log --format=%s") == "first\n"


def test_an_identity_that_depends_on_the_path_comes_along(box):
    (box.dir / "work").write_text("[user]\nemail = work@example.com\n")
    with open(box.dir / ".gitconfig", "a") as file:
        file.write(f'[includeIf "gitdir:{box.project}/"]\npath = {box.dir}/work\n')
    box.create(REPOSITORY)
    assert in_copy(box, "git config user.email") == "work@example.com\n"


def test_a_source_that_is_too_large_to_copy_is_still_frozen_in_a_sandbox(box):
    box.env["SANDFS_LAYERS_SIZE"] = "1"
    box.create(REPOSITORY)
    look = f"{GIT_STATE}\ncat a.txt b.txt; ls src; cat node_modules/p/index.js"
    expected = box.host(look)
    run = box.pause(":", look, "--via", "overlay")
    box.host(
        f"{line(1, 'user')}; echo new > src/new; git rm -q b.txt; git add -A; "
        "git commit -qm user; git gc -q"
    )
    assert run.finish()[0] == expected
    assert box.out(look, "--via", "overlay") == expected


def test_a_checkout_that_ends_during_create_is_taken_in_whole(box):
    box.host(f"{REPOSITORY}\ngit checkout -qb other; {line(1, 'other')}; git commit -qam other")
    # The submodule's index is locked as by a git command, so the snapshot pauses at its `.git`.
    box.host(f"git checkout -q main\n{SUBMODULE}\ngit checkout -q other; git merge -q main -m m")
    box.host("git checkout -q main")
    box.sandfs("list")
    box.host("touch -d '1 hour' .git/modules/vendor/lib/index.lock")
    creating = box.spawn(box.program, "create", "ws", "./project")
    wait_until(lambda: box.host("find repositories -path '*/tree/.git' || true", "home"))
    box.host("git checkout -q other; rm .git/modules/vendor/lib/index.lock")
    assert creating.wait() == 0
    assert box.out(GIT_STATE) == box.host(GIT_STATE)


def test_a_plain_folder_that_became_a_repository_gives_a_branch(box):
    box.create("seq 30 > a.txt")
    box.host(REPOSITORY)
    box.sandfs("refresh", "ws")
    box.run(f"{line(1, 'agent')}; git commit -qam agent; {line(9, 'more', 'b.txt')}")
    box.sandfs("apply", "ws", "--branch", "done", "-m", "more")
    assert subjects(box.host, "done") == ["agent", "first", "more"]
    assert box.host(f"git status --porcelain; git branch --show-current; {FSCK}") == "main\n"
