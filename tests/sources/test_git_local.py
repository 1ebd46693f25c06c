"""A commit of a repository on this machine."""

import shutil

import pytest
from harness.repository import COMMIT_TIME, Repository
from harness.trees import ODD, PROJECT, fill, fingerprint, noise, tree

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


@pytest.mark.parametrize("form", ["loose", "packed", "bare", "shallow", "linked", "sha256"])
def test_the_tree_is_that_of_git_archive_and_the_original_is_untouched(box, form):
    flags = ["--object-format=sha256"] if form == "sha256" else []
    source = repo = Repository.init(box.dir / "all/repo", ODD, *flags)
    repo.commit({"large.bin": ODD["large.bin"] + b"a delta", "src0": None})
    if form == "packed":
        repo("gc", "-q", "--aggressive")
    elif form in ("bare", "shallow"):
        source = repo.clone(box.dir / "all/other", "--bare" if form == "bare" else "--depth=1")
    elif form == "linked":
        repo("worktree", "add", "-q", "../other")
        source = Repository(box.dir / "all/other")
    before, expected = fingerprint(box.dir / "all"), box.archived(repo)

    box.create(f"git:{source.path}")
    copy = box.copy()
    assert tree(copy) == expected
    assert box.changes() == box.warnings() == []
    inside = Repository(copy)
    assert (inside.id(), inside("branch", "--show-current")) == (repo.id(), "sandbox")
    assert inside("status", "--porcelain") == ""
    inside.check()

    box.sh("echo more >> src/app.py; rm README.md")
    box.stop_daemon()
    assert box.changes() == ["D README.md", "M src/app.py"]
    assert fingerprint(box.dir / "all") == before


def test_the_history_of_this_project(box, checkout):
    if not (checkout / ".git").exists():
        pytest.skip("this is no git checkout")
    (box.dir / ".gitconfig").write_text("[safe]\ndirectory = *\n")
    repo = Repository(checkout)
    commits = repo("rev-list", "HEAD").split()
    for commit in {commits[0], commits[len(commits) // 2], commits[-1]}:
        box.sandfs("create", commit, "--map", f"at=git:{checkout}@{commit}")
        assert tree(box.copy(commit) / "at") == box.archived(repo, commit)


def test_a_partial_clone_has_true_sizes_and_stays_partial(box, repo, server):
    repo.commit({"data/large.bin": noise(300_000)})
    flags = ["--filter=blob:none", "--no-checkout"]
    partial = repo.clone(box.dir / "partial", *flags, url=f"{server.url}/repo")
    before = fingerprint(partial.path)
    box.create("git:partial")
    assert box.open().stat("data/large.bin").size == 300_000
    assert box.tree() == box.archived(repo)
    assert fingerprint(partial.path) == before


def test_a_partial_clone_without_its_server_gives_no_size(box, repo, server):
    repo.clone(box.dir / "partial", "--filter=blob:none", "--bare", url=f"{server.url}/repo")
    box.create("git:partial")
    ws, server.fault = box.open(), "die"
    with pytest.raises(OSError, match=server.url) as caught:
        ws.stat("src/app.py")
    assert not isinstance(caught.value, FileNotFoundError)
    server.fault = None
    assert ws.stat("src/app.py").size == len(PROJECT["src/app.py"])


def test_a_reftable_repository_works_or_is_named(box, repo):
    if "refs" not in repo("--list-cmds=builtins").split():
        pytest.skip("this git has no reftables")
    Repository.init(box.dir / "table", PROJECT, "--ref-format=reftable")
    ran = box.sandfs_bytes("create", "ws", "git:table", status=None)
    assert b"reftable" in ran.stderr if ran.returncode else box.texts() == PROJECT


def test_any_revision(box, repo, place):
    first = repo.commit({"which": "first"})
    repo("tag", "light")
    repo("tag", "-a", "v1.0", "-m", "A release")
    repo("tag", "-a", "of-a-tag", "v1.0", "-m", "Approved")
    repo.commit({"which": "second"})
    repo("branch", "feature/x")
    repo.commit({"which": "third"})
    revisions = {
        "first": ["@light", "@v1.0", f"@{first}", f"@{first[:8]}", "@main~2", "#refs/tags/v1.0"],
        "second": ["#feature/x", "@HEAD^"],
        "third": ["", "@main"],
    }
    revisions["first"] += ["@of-a-tag", f"@{repo.id('v1.0')}", f"@{repo.id('of-a-tag')}"]
    box.sandfs("create", "ws")
    for which, suffixes in revisions.items():
        for number, suffix in enumerate(suffixes):
            box.sandfs("map", "ws", f"{which}{number}", f"git:{place}{suffix}")
            assert box.sh(f"cat {which}{number}/which") == which, suffix


def test_a_workspace_keeps_to_its_commit(box, repo, place):
    fill(repo.path, {"README.md": "not committed\n", "untracked": ""})
    box.create(f"git:{place}@main")
    repo.commit({"src/app.py": "later\n"})
    box.stop_daemon()
    box.sandfs("refresh", "ws")
    assert box.texts() == PROJECT


def test_times_are_the_commits(box, repo):
    repo.commit({"later": ""}, time=COMMIT_TIME + 500)
    box.create("git:repo")
    ws = box.open()
    times = {path: ws.stat(path).mtime_ns for path in ["later", "README.md", "src", "src/app.py"]}
    assert times == dict.fromkeys(times, (COMMIT_TIME + 500) * 10**9)


def test_a_submodule_is_an_empty_directory(box, repo, place):
    repo.add_submodule("src/vendor")
    box.create(f"git:{place}")
    assert box.ls("src") == ["app.py", "lib", "vendor"]
    copy = box.copy()
    assert tree(copy) == box.archived(repo)
    assert Repository(copy)("status", "--porcelain") == ""


def test_an_lfs_file_is_its_pointer_with_a_warning(box, repo, place):
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "data/model.bin": POINTER})
    box.create(f"git:{place}")
    assert box.sh("cat data/model.bin") == POINTER
    assert ["LFS" in warning for warning in box.warnings()] == [True]
    box.stop_daemon()
    assert "LFS" in box.output("status", "ws")


def test_attributes_change_nothing(box, repo):
    files = {".gitattributes": "*.md eol=crlf export-subst\nsrc export-ignore\n"}
    files["id.md"] = "$Format:%H$\n"
    repo.commit(files)
    box.create("git:repo")
    assert box.texts() == PROJECT | files


def test_only_a_source_at_the_root_has_a_dot_git(box, repo):
    box.create("git:repo", "--map", "vendor=git:repo")
    ws = box.open()
    assert (ws.exists(".git"), ws.exists("vendor/.git")) == (True, False)


def test_a_frozen_workspace_and_a_written_file_outlive_the_repository(box, repo):
    box.create("git:repo", "--frozen", name="frozen")
    box.create("git:repo")
    box.sh("echo more >> README.md")
    box.stop_daemon()
    shutil.rmtree(repo.path)
    shutil.rmtree(box.home / "cache", ignore_errors=True)
    assert box.texts("frozen") == PROJECT
    assert box.sh("cat README.md") == "readme\nmore\n"
    assert str(repo.path) in box.unreadable("src/app.py")


def test_a_bad_revision_is_named_and_makes_no_workspace(box, repo, place):
    repo("tag", "-a", "of-a-tree", "HEAD^{tree}", "-m", "No commit")
    others = ["of-a-tree", repo.id("of-a-tree"), repo.id("HEAD:README.md")]
    for revision in ["absent", "main~9", "0" * 40, "abcdef", "--all", *others]:
        assert revision in box.error("create", "ws", f"git:{place}#{revision}")
    assert "revision" in box.error("create", "ws", f"git:{place}@")
    assert box.json("list") == []


def test_a_bad_path_is_named_and_makes_no_workspace(box, repo):
    fill(box.dir / "plain", {"file": ""})
    Repository(fill(box.dir / "unborn", {}))("init", "-q")
    for path in ["absent", "plain", "plain/file", "repo/src", "unborn"]:
        assert path in box.error("create", "ws", f"git:{path}")
    assert "repository" in box.error("create", "ws", "git:", status=2)
    assert box.json("list") == []
