"""Real programs in the kernel's mount of a git source."""

import os
import subprocess

import pytest
from harness.repository import COMMIT_TIME, Repository
from harness.trees import LINES, PROJECT, fill, fingerprint

pytestmark = pytest.mark.mount


def mount(box, source):
    box.sandfs("mount", source, "./mnt", "--name", "ws")
    box.stack.callback(box.sandfs, "unmount", "ws")
    return Repository(box.dir / "mnt")


def files_read(box):
    paths = {path for entry in box.json("log", "ws", "--reads") for path in entry["reads"]}
    return {path for path in paths if not path.startswith("/.git/")}


def test_git_works_inside_and_its_commit_is_carried(box, repo, place):
    repo.commit({f"many/{number}": f"{number}\n" for number in range(20)}, "Second")
    before = fingerprint(repo.path)
    inside = mount(box, f"git:{place}")
    assert inside("status", "--porcelain", "--branch") == "## sandbox"
    assert inside("log", "-1", "--format=%H %s") == f"{repo.id()} Second"
    (inside.path / "many/7").read_text()
    assert files_read(box) == {"/many/7"}

    # The size stays, so only the time tells git of this edit.
    (inside.path / "src/app.py").write_text(LINES.replace("one", "ONE"))
    assert inside("status", "--porcelain") == " M src/app.py"
    assert "-one\n+ONE\n" in inside("diff")
    inside("commit", "-qam", "From inside")
    assert inside("status", "--porcelain") == ""
    assert files_read(box) <= {"/many/7", "/src/app.py"}
    assert fingerprint(repo.path) == before

    fill(inside.path, {"later": "later\n"})
    box.sandfs("apply", "ws", "--branch", "fix", "-m", "The rest")
    assert repo.id("fix^") == inside.id()
    assert repo("diff", "--name-only", "main", "fix").split() == ["later", "src/app.py"]
    repo.check()


def test_a_listing_has_the_submodule_true_sizes_and_steady_times(box, repo, server):
    repo.add_submodule("src/vendor")
    folder = mount(box, f"git:{server.url}/repo").path
    words = ["ls", "-lR", "--full-time", folder]
    listing = subprocess.check_output(words, text=True)
    assert "src/vendor:\ntotal 0\n" in listing and "util.py" in listing
    assert os.listdir(folder / "src/vendor") == []
    for path, text in PROJECT.items():
        found = (folder / path).stat()
        assert (found.st_size, found.st_mtime) == (len(text), COMMIT_TIME)

    box.stop_daemon()
    box.sandfs("mount", "ws", "./mnt")
    assert subprocess.check_output(words, text=True) == listing


def test_git_follows_a_move_to_another_commit(box, repo):
    inside = mount(box, "git:repo")
    inside.commit({"mine": "mine\n"})
    repo.commit({"src/app.py": LINES.replace("one", "ONE"), "README.md": None})
    box.sandfs("refresh", "ws", "--rev", "main")
    assert (inside.id(), inside("status", "--porcelain")) == (repo.id(), "?? mine")
    assert (inside.path / "src/app.py").read_text() == LINES.replace("one", "ONE")
