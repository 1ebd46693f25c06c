"""A commit of a repository on a server: what is fetched when, with whose password, and failures."""

import os
import shutil

import pytest
from git_server import GitServer, wants
from harness.repository import Repository
from harness.trees import MIB, ODD, PROJECT, Executable, fill, noise

PASSWORD = "pw-7c41e0b95d"


@pytest.fixture
def url(repo, server):
    return f"{server.url}/repo"


def blobs(repo, *paths):
    return {repo.id(f"HEAD:{path}") for path in paths}


@pytest.mark.parametrize("kind", ["usual", "sha256", "no filters", "old", "old with no filters"])
def test_the_tree_is_that_of_git_archive(box, server, kind):
    flags = ["--object-format=sha256"] if kind == "sha256" else []
    repo = Repository.init(box.dir / "odd", ODD, *flags)
    server.filters, server.old = "no filters" not in kind, "old" in kind
    box.create(f"git:{server.url}/odd")
    assert box.tree() == box.archived(repo)


def test_files_are_fetched_by_directory_when_it_is_first_listed(box, repo, server, url):
    data = {f"data/{number}.bin": noise(100_000, number) for number in range(10)}
    repo.commit(data | {"top.bin": noise(MIB)})
    box.create(f"git:{url}")
    assert sum(request.sent for request in server.requests) < 20_000
    assert server.fetches() == [{repo.id()}]

    assert box.ls() == ["README.md", "data", "src", "top.bin"]
    assert server.fetches() == [blobs(repo, "README.md", "top.bin")]
    assert len(box.ls("data")) == 10
    assert server.fetches() == [blobs(repo, *data)]
    assert box.sh("cat src/app.py") == PROJECT["src/app.py"]
    assert server.fetches() == [blobs(repo, "src/app.py")]

    box.sandfs("fork", "ws", "fork")
    box.stop_daemon()
    assert box.bytes("data/3.bin", "fork") == data["data/3.bin"]
    assert box.changes() == []
    assert server.take() == []


def test_prefetch_takes_a_subtree_in_one_request(box, repo, server, url):
    files = {f"pkg/{number}/sub/file": f"{number}\n" for number in range(10)}
    repo.commit(files)
    box.create(f"git:{url}")
    box.ls()
    server.take()
    assert box.json("prefetch", "ws", "pkg") == {"files": 10, "bytes": 20}
    assert server.fetches() == [blobs(repo, *files)]
    assert box.json("prefetch", "ws")["files"] == 13
    assert server.fetches() == [blobs(repo, "src/app.py", "src/lib/util.py")]
    assert "absent" in box.error("prefetch", "ws", "absent")
    assert box.texts() == PROJECT | files
    assert server.take() == []


def test_the_index_fetches_all_files_in_one_request(box, repo, server, url):
    box.create(f"git:{url}")
    box.ls()
    server.take()
    box.bytes(".git/index")
    assert server.fetches() == [blobs(repo, "src/app.py", "src/lib/util.py")]


def test_a_server_without_filters_gets_one_shallow_fetch(box, repo, server, url):
    repo.commit({"history.bin": noise(MIB)})
    repo.commit({"history.bin": None})
    server.filters = False
    box.create(f"git:{url}")
    assert box.texts() == PROJECT
    assert sum(request.sent for request in server.requests) < 20_000
    assert len(server.fetches()) == 1


def test_a_branch_is_looked_up_each_time_and_files_are_shared(box, repo, server, url):
    box.create(f"git:{url}@main")
    box.sandfs("prefetch", "ws")
    repo.commit({"README.md": "newer\n"})
    server.take()
    box.create(f"git:{url}@main", name="newer")
    assert box.texts("newer") == PROJECT | {"README.md": "newer\n"}
    assert server.fetches() == [{repo.id()}, blobs(repo, "README.md")]
    assert box.texts() == PROJECT


@pytest.mark.parametrize("old", [False, True])
def test_the_id_of_a_tag_stands_for_its_commit_also_offline(box, repo, server, url, old):
    repo("tag", "-a", "v1.0", "-m", "A release")
    server.old = old
    box.create(f"git:{url}@{repo.id('v1.0')}")
    assert box.texts() == PROJECT
    assert Repository(box.copy()).id() == repo.id()
    box.stop_daemon()
    server.fault = "die"
    box.create(f"git:{url}@{repo.id('v1.0')}", name="by-tag")
    box.create(f"git:{url}@{repo.id()}", name="by-commit")
    assert box.texts() == box.texts("by-tag") == box.texts("by-commit") == PROJECT


def test_offline_a_known_commit_mounts_and_cached_files_read(box, repo, server, url):
    box.create(f"git:{url}")
    box.sh("cat src/app.py")
    box.stop_daemon()
    server.fault = "die"
    box.create(f"git:{url}@{repo.id()}", name="again")
    for name in ["ws", "again"]:
        assert box.sh("cat src/app.py", name) == PROJECT["src/app.py"]
        assert url in box.unreadable("src/lib/util.py", name)
    assert url in box.error("create", "branch", f"git:{url}@main")
    server.fault = None
    assert box.texts("again") == PROJECT


@pytest.mark.parametrize("fault", [*GitServer.FAULTS, 500])
def test_a_failing_server_is_an_error_until_it_is_back(box, server, url, fault):
    box.shorten_timeouts()
    box.create(f"git:{url}")
    box.ls()
    server.fault = lambda request: fault if wants(request) else None
    assert url in box.unreadable("src/app.py")
    assert box.sh("cat README.md") == "readme\n"
    server.fault = None
    assert box.texts() == PROJECT


def test_a_stalled_server_makes_no_workspace(box, server, url):
    box.shorten_timeouts()
    server.fault = "stall"
    assert url in box.error("create", "ws", f"git:{url}")
    server.fault = None
    assert f"{url}-absent" in box.error("create", "ws", f"git:{url}-absent")
    assert box.json("list") == []
    assert list(box.home.glob("cache/scratch/*")) == []


def test_a_credential_helper_is_asked_also_after_a_restart(box, repo, server, url):
    server.login = f"tess:{PASSWORD}"
    helper = '!f() { echo username=tess; echo "password=$TEST_PASSWORD"; }; f'
    repo("config", "--global", "credential.helper", helper)
    box.set(SANDFS_LOG="trace")
    box.sandfs("daemon", "start")
    box.set(TEST_PASSWORD=PASSWORD)
    box.create(f"git:{url}")
    assert box.sh("cat README.md") == "readme\n"

    box.stop_daemon()
    box.set(TEST_PASSWORD="wrong")
    assert "Authentication failed" in box.unreadable("src/app.py")
    box.set(TEST_PASSWORD=PASSWORD)
    assert box.texts() == PROJECT
    assert box.leaks(PASSWORD) == []


def test_a_password_in_the_url_is_used_and_never_shown(box, repo, server, url):
    server.login = f"tess:{PASSWORD}"
    full = url.replace("://", f"://{server.login}@")
    box.set(SANDFS_LOG="trace", GIT_TRACE=1, GIT_CURL_VERBOSE=1)
    for wrong in [f"{full}-absent", f"{full}@absent", full.replace("tess", "nobody")]:
        box.error("create", "ws", f"git:{wrong}")
    box.create(f"git:{full}")
    box.error("create", "ws", f"git:{full}@absent")
    box.error("status", f"git:{full}")
    assert PASSWORD not in box.sh("cat .git/config; echo new > src/new")
    box.sandfs("apply", "ws", "--branch", "pushed")
    assert repo("show", "pushed:src/new") == "new"
    assert box.texts() == PROJECT | {"src/new": "new\n"}
    assert box.leaks(PASSWORD) == []


def test_with_no_password_nothing_prompts(box, server, url):
    server.login = f"tess:{PASSWORD}"
    fill(box.dir, {"ask": Executable(f"#!/bin/sh\ntouch {box.dir}/asked\n")})
    box.set(GIT_TERMINAL_PROMPT=1, SSH_ASKPASS=box.dir / "ask")
    message = box.error("create", "ws", f"git:{url}")
    assert url in message and "credential helper" in message
    assert not (box.dir / "asked").exists()


@pytest.mark.parametrize("revision", ["", "@main", "@v1", "#heads/main", "#main~0"])
def test_the_refs_of_pull_requests_are_not_downloaded(box, repo, server, url, revision):
    repo("tag", "-a", "v1", "-m", "A release")
    head = repo.id()
    pulls = [f"{head} refs/pull/{number}/head\n" for number in range(2000)]
    fill(repo.path, {".git/packed-refs": "".join(sorted(pulls))})
    box.create(f"git:{url}{revision}")
    assert server.moved() < 20_000
    assert box.texts() == PROJECT


def test_the_ref_of_a_pull_request_can_be_named(box, repo, url):
    repo("update-ref", "refs/pull/7/head", repo.commit({"proposed": "text"}))
    repo("reset", "--hard", "HEAD~")
    for number, name in enumerate(["pull/7/head", "refs/pull/7/head"]):
        box.create(f"git:{url}#{name}", name=f"ws{number}")
        assert box.texts(f"ws{number}") == PROJECT | {"proposed": "text"}


def test_a_repository_with_no_commit_has_no_head(box, server):
    Repository(fill(box.dir / "blank", {}))("init", "-q")
    message = box.error("create", "ws", f"git:{server.url}/blank")
    assert "HEAD" in message and "couldn't find" not in message


def test_a_git_that_is_too_old_is_named_until_it_is_upgraded(box, url):
    def install(version):
        script = f'[ "$1" != --version ] || exec echo "git version {version}"\nexec {real} "$@"\n'
        fill(box.dir, {"bin/git": Executable(f"#!/bin/sh\n{script}")})

    real = shutil.which("git")
    box.set(PATH=f"{box.dir}/bin:{os.environ['PATH']}")
    install("2.30.9 (Apple Git-130)")
    assert "git 2.30 is too old; install git 2.31" in box.error("create", "ws", f"git:{url}")
    install("2.31.0.windows.1")
    box.create(f"git:{url}")
