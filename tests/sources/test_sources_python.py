"""The three sources from Python, in this process and saved."""

import asyncio
import subprocess
import sys
import tarfile

import pytest
import s3_server
import sandfs
from harness.trees import LINES, PROJECT, fill
from sandfs import ArchiveSource, BucketSource, GitSource


@pytest.fixture(params=["here", "saved"])
def make(request, box):
    def make(source):
        if request.param == "saved":
            return box.stack.enter_context(sandfs.Workspace.create("ws", source))
        workspace = box.stack.enter_context(sandfs.Workspace())
        workspace.mount("/", source)
        return workspace

    return make


def test_a_git_source_is_read_moved_and_applied(repo, place, make):
    repo.commit({"src/app.py": LINES.replace("five", "FIVE")})
    ws = make(GitSource(place, rev="main^"))
    assert ws.prefetch("src") == sandfs.Prefetched(files=2, bytes=29)
    assert {path: ws.read_text(path) for path in PROJECT} == PROJECT
    ws.write("src/app.py", LINES.replace("one", "ONE"))

    assert ws.refresh(rev="main").conflicts == []
    assert ws.apply(branch="fix", dry_run=True).commit is None
    applied = ws.apply(branch="fix", message="Shout")
    assert [change.path for change in applied.changes] == ["/src/app.py"]
    assert repo("log", "-1", "--format=%H %P %s", "fix") == f"{applied.commit} {repo.id()} Shout"
    assert repo("show", "fix:src/app.py") == "ONE\ntwo\nthree\nfour\nFIVE"
    repo.check()


def test_git_errors_are_exceptions(repo, make):
    with pytest.raises(OSError, match="absent"):
        make(GitSource(repo.path, "absent"))
    ws = make(GitSource("repo"))
    ws.write("README.md", "ours\n")
    with pytest.raises(FileExistsError, match="main"):
        ws.apply(branch="main")
    for wrong in [{"branch": "a..b"}, {"branch": "b", "to": "copy"}, {"message": "No branch"}]:
        with pytest.raises(ValueError):
            ws.apply(**wrong)
    with pytest.raises(FileNotFoundError):
        ws.prefetch("absent")
    repo.commit({"README.md": "theirs\n"})
    assert [it.path for it in ws.refresh(rev="main").conflicts] == ["/README.md"]
    with pytest.raises(sandfs.Conflict):
        ws.apply(branch="new")


def test_a_password_is_in_no_description(server, repo, make):
    server.login = "tess:hunter2"
    source = GitSource(server.url.replace("://", f"://{server.login}@") + "/repo")
    ws = make(source)
    assert ws.read_text("README.md") == "readme\n"
    assert "hunter2" not in repr([source, ws, ws.status(), ws.mapping(), ws.log()])


def test_a_bucket_is_read_and_applied(bucket, make):
    bucket.put(PROJECT)
    ws = make(BucketSource(bucket.url))
    assert ws.read("src/app.py", 4, 3) == b"two"
    assert ws.prefetch() == sandfs.Prefetched(files=3, bytes=36)
    ws.write("README.md", "ours\n")
    assert ws.apply().commit is None
    assert bucket.get("README.md") == b"ours\n"
    ws.undo_apply()
    assert bucket.texts() == PROJECT
    bucket.put({"README.md": "theirs\n"})
    with pytest.raises(sandfs.Conflict):
        ws.apply()


def test_an_archive_is_read_with_its_warnings(box, make):
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add(fill(box.dir / "in", PROJECT), ".")
        archive.addfile(tarfile.TarInfo("../up"))
    ws = make(ArchiveSource("a.tgz"))
    assert [(it.path, it.line) for it in ws.grep("three")] == [("/src/app.py", 3)]
    assert ["../up" in warning for warning in ws.status().warnings] == [True]
    with pytest.raises(OSError, match="absent"):
        ws.mount("more", ArchiveSource("absent"))


def test_attempts_run_at_once_and_each_gets_a_branch(repo, server, make):
    # This process's cache outlives a test, and must not have the commit.
    repo.commit({"unique": str(repo.path)})
    base = make(GitSource(f"{server.url}/repo")).aio

    async def attempt(number):
        fork = await base.fork()
        await fork.append("src/app.py", f"{number}\n")
        return (await fork.apply(branch=f"try/{number}")).commit

    async def main():
        await base.prefetch()
        return await asyncio.gather(*map(attempt, range(4)))

    assert asyncio.run(main()) == [repo.id(f"try/{number}") for number in range(4)]
    assert len(server.fetches()) == 2
    repo.check()


@pytest.mark.parametrize("when", ["at its start", "after other calls"])
def test_a_program_gives_a_restarted_daemon_its_keys(box, bucket, when):
    bucket.put(PROJECT)
    box.create(bucket.url)
    box.stop_daemon()
    script = "print(sandfs.Workspace.open('ws').read_text('README.md'), end='')"
    if when == "after other calls":
        box.set(AWS_SECRET_ACCESS_KEY="wrong")
        setting = f"os.environ['AWS_SECRET_ACCESS_KEY'] = {s3_server.SECRET_KEY!r}"
        script = f"sandfs.Workspace.names(); {setting}; {script}"
    words = [sys.executable, "-c", f"import os, sandfs; {script}"]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=box.timeout)
    assert (ran.stdout, ran.stderr) == ("readme\n", "")
