"""`apply --branch`, to a git source and to a folder that is a repository."""

import pytest
from harness.repository import Repository
from harness.trees import LINES, PROJECT, fill, fingerprint, texts

EDITS = """
    sed -i s/one/ONE/ src/app.py; rm README.md; mv src/lib pkg; ln -s src/app.py link
    echo run > run.sh; chmod 755 run.sh
"""


def own_state(repo):
    """The user's work tree, index and HEAD."""
    files = [(repo.path / ".git" / name).read_bytes() for name in ["index", "HEAD"]]
    return fingerprint(repo.path, skip=".git"), files, repo.id()


def branches(repo):
    return repo("branch", "--format=%(refname:short)").split()


def commit_inside(box, files, message):
    """As git would in a mount: commits in a copy, which then goes into the workspace."""
    inside = Repository(box.copy())
    before = fingerprint(inside.path)
    commit = inside.commit(files, message)
    for name, (time, content) in fingerprint(inside.path).items():
        if content is not None and (time, content) != before.get(name):
            box.sandfs("push", "ws", inside.path / name, name)
    return commit


@pytest.fixture(params=["path", "url", "folder"])
def source(request, repo):
    if request.param == "url":
        return f"git:{request.getfixturevalue('server').url}/repo"
    return "git:repo" if request.param == "path" else "./repo"


def test_the_changes_become_one_commit_and_nothing_else_moves(box, repo, source):
    repo.commit({"second": ""})
    box.create(source)
    box.sh(EDITS)
    before, changes = own_state(repo), box.changes()
    applied = box.json("apply", "ws", "--branch", "fix/login", "-m", "Fix the login")

    assert applied["commit"] == repo.id("fix/login")
    shown = repo("log", "-1", "--format=%s|%an|%ce|%P", "fix/login")
    assert shown == f"Fix the login|Tess|tess@example.com|{repo.id()}"
    assert box.archived(repo, "fix/login") == box.tree()
    assert (own_state(repo), box.changes()) == (before, changes)
    repo.check()


def test_commits_from_inside_are_carried(box, repo, source):
    box.create(source)
    inner = commit_inside(box, {"README.md": "inside\n", "new/file": "new\n"}, "From inside")
    box.sandfs("apply", "ws", "--branch", "same")
    assert repo.id("same") == inner
    box.sh("echo more >> README.md; rm new/file")
    box.sandfs("apply", "ws", "--branch", "more", "-m", "The rest")
    assert repo("log", "--format=%s", "more").splitlines() == ["The rest", "From inside", "First"]
    assert texts(repo.export(box.fresh_path(), "more")) == PROJECT | {"README.md": "inside\nmore\n"}
    repo.check()


def test_refusals_and_a_dry_run_write_nothing(box, repo, source):
    repo("branch", "taken")
    box.create(source)
    before = fingerprint(repo.path)
    assert "no change" in box.error("apply", "ws", "--branch", "new")
    box.sh("echo x > x")
    for name in ["taken", "main"]:
        assert "exists" in box.error("apply", "ws", "--branch", name)
    for name in ["a..b", "with space", "x.lock", "HEAD", ""]:
        assert "branch" in box.error("apply", "ws", f"--branch={name}")
    assert "message" in box.error("apply", "ws", "--branch", "new", "-m", " ")
    assert box.output("apply", "ws", "--branch", "new", "--dry-run") == "A x\n"
    assert fingerprint(repo.path) == before


def test_a_branch_cannot_lie_above_or_below_another(box, repo):
    repo("branch", "dir/taken")
    bare = repo.clone(box.dir / "bare", "--bare")
    box.create("git:bare")
    box.sh("echo x > x")
    for name, other in [("main/below", "main"), ("dir", "dir/taken")]:
        assert other in box.error("apply", "ws", "--branch", name)
    assert branches(bare) == ["dir/taken", "main"]


def test_paths_and_ignore_files_choose_what_goes(box, repo):
    repo.commit({".gitignore": "*.log\n"})
    box.create("git:repo")
    box.sh("echo x > top; echo x > src/new; echo x > src/out.log")
    for name, words, expected in [
        ("usual", [], ["src/new", "top"]),
        ("some", ["--", "src"], ["src/new"]),
        ("all", ["--all"], ["src/new", "src/out.log", "top"]),
    ]:
        box.sandfs("apply", "ws", "--branch", name, *words)
        assert repo("diff", "--name-only", "main", name).split() == expected


def test_a_file_and_a_directory_change_places_beside_a_submodule(box, repo, place):
    repo.add_submodule("vendor")
    box.create(f"git:{place}")
    box.sh("rm -r src README.md; echo file > src; mkdir README.md; echo x > README.md/inner")
    box.sandfs("apply", "ws", "--branch", "swap")
    assert box.archived(repo, "swap") == box.tree()
    assert repo.id("swap:vendor") == repo.id("main:vendor")
    repo.check()


def test_a_push_needs_none_of_the_unread_files(box, repo, server):
    box.create(f"git:{server.url}/repo")
    box.sh("echo more >> README.md")
    repo.commit({"later": ""})
    server.take()
    box.sandfs("apply", "ws", "--branch", "new")
    assert server.fetches() == []
    assert repo.id("new^") == repo.id("main^")
    repo.check()


@pytest.mark.parametrize("flag", ["--bare", "--depth=1", "--filter=blob:none"])
def test_other_kinds_of_clone_take_a_branch(box, repo, server, flag):
    repo.commit({"second": ""})
    clone = repo.clone(box.dir / "clone", "--no-checkout", flag, url=f"{server.url}/repo")
    box.create("git:clone")
    box.sh("echo more >> README.md")
    box.sandfs("apply", "ws", "--branch", "new")
    assert clone("diff", "--name-only", "main", "new") == "README.md"
    clone.check()


def test_a_sha256_repository_takes_a_branch(box, server):
    repo = Repository.init(box.dir / "wide", PROJECT, "--object-format=sha256")
    for name, source in [
        ("path", "git:wide"),
        ("url", f"git:{server.url}/wide"),
        ("dir", "./wide"),
    ]:
        box.create(source, name=name)
        box.sh(EDITS, name)
        box.sandfs("apply", name, "--branch", name)
        assert box.archived(repo, name) == box.tree(name)
    repo.check()


def test_no_hook_runs(box, repo):
    for hook in ["pre-commit", "post-commit", "reference-transaction"]:
        fill(repo.path / ".git/hooks", {hook: f"#!/bin/sh\ntouch {box.dir}/ran\n"})
        (repo.path / ".git/hooks" / hook).chmod(0o755)
    box.create("git:repo")
    box.sh("echo x > x")
    box.sandfs("apply", "ws", "--branch", "new")
    assert not (box.dir / "ran").exists()


def test_a_folders_uncommitted_edits_stay_off_the_branch(box, repo):
    fill(repo.path, {"src/app.py": LINES.replace("five", "FIVE"), "untracked": "", "staged": ""})
    fill(repo.path, {"README.md": None})
    repo("add", "staged")
    box.create("./repo")
    box.sh("sed -i s/one/ONE/ src/app.py")
    before = own_state(repo)
    box.sandfs("apply", "ws", "--branch", "new")
    expected = PROJECT | {"src/app.py": LINES.replace("one", "ONE")}
    assert texts(repo.export(box.fresh_path(), "new")) == expected
    assert own_state(repo) == before
    repo.check()


@pytest.mark.parametrize("path", ["src/app.py", "untracked"])
def test_an_edit_of_an_uncommitted_edit_is_a_conflict(box, repo, path):
    fill(repo.path, {path: LINES.replace("one", "mine")})
    box.create("./repo")
    box.sh(f"sed -i s/mine/yours/ {path}")
    applied = box.json("apply", "ws", "--branch", "new", status=3)
    assert [conflict["path"] for conflict in applied["conflicts"]] == [f"/{path}"]
    assert branches(repo) == ["main"]


def test_a_folders_line_ends_are_cleaned(box, repo):
    repo.commit({".gitattributes": "*.txt text eol=crlf\n", "dos.txt": "a\r\nb\r\n"})
    box.create("./repo")
    box.sh(r"printf 'c\r\n' >> dos.txt")
    box.sandfs("apply", "ws", "--branch", "new")
    assert repo.run("show", "new:dos.txt") == b"a\nb\nc\n"


def test_each_kind_of_source_says_how_it_is_applied(box, repo):
    box.create("git:repo")
    box.create(fill(box.dir / "plain", PROJECT), name="plain")
    for name in ["ws", "plain"]:
        box.sh("echo x > x", name)
    assert "--branch" in box.error("apply", "ws")
    assert "git repository" in box.error("apply", "plain", "--branch", "new")
    box.sandfs("apply", "ws", "--to", repo.path)
    assert texts(repo.path) == PROJECT | {"x": "x\n"}


def test_a_second_round_moves_the_branch_on_a_server(box, repo, server):
    box.create(f"git:{server.url}/repo")
    for word in ["first", "second"]:
        box.sh(f"echo {word} >> README.md")
        box.sandfs("apply", "ws", "--branch", "new")
        assert box.archived(repo, "new") == box.tree()
    repo("branch", "--force", "new", "main")
    box.sh("echo third >> README.md")
    assert "was moved since" in box.error("apply", "ws", "--branch", "new")
    assert repo.id("new") == repo.id("main")


def test_large_files_are_pushed_with_the_branch(box, repo, server):
    storage = Repository.init(box.dir / "storage", PROJECT)
    repo("lfs", "install", "--skip-repo")
    repo("config", "--global", "lfs.url", (storage.path / ".git").as_uri())
    box.create(f"git:{server.url}/repo")
    box.sh("echo '*.bin filter=lfs -text' > .gitattributes; echo large > data.bin")
    box.sandfs("apply", "ws", "--branch", "new")
    [stored] = (storage.path / ".git/lfs/objects").glob("*/*/*")
    assert stored.read_text() == "large\n"
    assert f"oid sha256:{stored.name}" in repo("cat-file", "blob", "new:data.bin")
