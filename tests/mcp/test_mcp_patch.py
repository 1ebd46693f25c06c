"""The tool `patch`, on what git and diff write and on what models make of that."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

NAMES = ["a.txt", "b", "d/c.py", "d/e/f", "with space.txt", "é.txt", 'q"uote', "t\tab", "a/b"]
LINES = ["", "x", "y", "}", "-- a", "++ b", "@@ -1 +1 @@", "\\ no", " é", "diff --git a b", "- "]


def host(box, *words):
    ran = subprocess.run(words, cwd=box.dir, env=box.env, capture_output=True, check=False)
    assert ran.returncode in (0, 1), ran
    return ran.stdout.decode()


def git_diff(box, *flags):
    """From the folder `project` to the folder `after`."""

    def git(folder, *words):
        return host(box, "git", "--git-dir=repo", f"--work-tree={folder}", *words)

    host(box, "git", "init", "--bare", "repo")
    git("project", "add", "-A")
    before = git("project", "write-tree").strip()
    (box.dir / "repo/index").unlink()
    git("after", "add", "-A")
    return git("after", "diff", "--cached", "-M", *flags, before)


def state(box, folder):
    return {
        name: (content, isinstance(content, bytes) and os.access(folder / name, os.X_OK))
        for name, content in box.files(folder).items()
    }


def random_trees(rng, is_git):
    def some(most):
        count = rng.randint(0, most)
        return [rng.choice([*LINES, f"line {rng.random()}"]) for _ in range(count)]

    def saved(lines, end):
        return end.join(lines) + (end if lines and rng.random() < 0.8 else "")

    before, after = {"kept": "kept\n"}, {"kept": "changed\n"}
    for name in NAMES:
        old, end = [f"start of {name}", *some(40)], rng.choice(["\n", "\n", "\r\n"])
        new = list(old)
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(new))
            new[at : at + rng.randint(0, 3)] = some(3)
        old, new = saved(old, end), saved(new or ["x"], end)
        kinds = [(old, new)] * 4 + [(None, new or "x"), (old, None)]
        if is_git:
            kinds += [(None, ""), ("", None), (old, ""), ("", new), (None, Path("kept"))]
            kinds += [(Path("x"), Path("y")), (Path("x"), new), (old, Path("x"))]
        old, new = rng.choice(kinds)
        new_name = name + ".moved" if is_git and rng.random() < 0.25 else name
        before |= {} if old is None else {name: old}
        after |= {} if new is None else {new_name: new}
    return before, after


@pytest.mark.parametrize("seed", range(20))
def test_random_git_diffs(box, seed):
    rng = random.Random(seed)
    for files, folder in zip(random_trees(rng, True), [box.project, box.dir / "after"]):
        box.fill(files, folder)
        for name, content in files.items():
            if isinstance(content, str) and rng.random() < 0.2:
                (folder / name).chmod(0o755)
    patch, agent = git_diff(box, f"-U{rng.choice([0, 1, 3, 3])}"), box.agent({})

    unfit = "diff --git a/kept b/kept\n--- a/kept\n+++ b/kept\n@@ -1 +1 @@\n-absent\n+x\n"
    assert "no file was changed" in agent.refused("invalid", "patch", patch=patch + unfit)
    assert box.changes() == []
    agent("patch", patch=patch)
    assert state(box, box.copy()) == state(box, box.dir / "after")
    agent("undo")
    assert state(box, box.copy()) == state(box, box.project)


@pytest.mark.parametrize("seed", range(6))
def test_random_plain_diffs(box, seed):
    before, after = random_trees(random.Random(seed), False)
    box.fill(before, box.dir / "a")
    box.fill(after, box.dir / "b")
    # A file that is not there has the epoch for its time, in the local zone.
    box.env["TZ"] = ["UTC0", "EST5", "CET-1"][seed % 3]
    box.agent(before)("patch", patch=host(box, "diff", "-ruN", "a", "b"))
    assert box.files() == box.files(box.dir / "b")


@pytest.mark.parametrize("seed", range(8))
def test_wrong_counts_and_line_numbers(box, seed):
    rng = random.Random(seed)
    old = [f"line {n}\n" for n in range(80)]
    new = [rng.choices([it, "", f"new {it}", it + "\n"], [25, 1, 1, 1])[0] for it in old]
    box.fill(dict.fromkeys("fg", "".join(old)))
    box.fill(dict.fromkeys("fg", "".join(new)), box.dir / "after")

    def header(_):
        return rng.choice(["@@ -{},{} +{},{} @@".format(*rng.choices(range(12), k=4)), "@@"])

    box.agent({})("patch", patch=re.sub(r"(?m)^@@.*", header, git_diff(box)))
    assert box.files() == box.files(box.dir / "after")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a": "file\n"}, {"a/b": "below\n"}),
        ({"a/b": "below\n"}, {"a": "file\n"}),
        ({"a": "a\n" * 20, "b": "b\n" * 20}, {"a": "b\n" * 20, "c": "a\n" * 20}),
        ({"a": "x\n"}, {"a": "x\r\n"}),
        ({"a": "x\r\ny\r\n"}, {"a": "x\ny\n"}),
        ({"a": "x\r\ny\nz\n"}, {"a": "x\r\ny\nnew\r\nz\n"}),
        ({"a": "\ufeffx\ny\n"}, {"a": "\ufeffz\ny\n"}),
        ({"a": "\ufeffx\ny\n"}, {"a": "x\ny\n"}),
        ({"a": "x\ny\n"}, {"a": "\ufeffx\ny\n"}),
        ({"a": "x\n"}, {"a": "x\n", "b": "\ufeffnew\r\n"}),
    ],
    ids=[
        *["file-to-folder", "folder-to-file", "chained-renames", "to-crlf", "to-lf", "mixed"],
        *["bom-kept", "bom-removed", "bom-added", "new-with-bom"],
    ],
)
def test_awkward_git_diffs(box, before, after):
    box.fill(before)
    box.fill(after, box.dir / "after")
    box.agent({})("patch", patch=git_diff(box))
    assert box.files() == box.files(box.dir / "after")


def test_a_copy_starts_from_the_file_as_it_was(box):
    text = "".join(f"line {n}\n" for n in range(30))
    box.fill({"a": text})
    box.fill({"a": "top\n" + text, "b": text + "end\n"}, box.dir / "after")
    box.agent({})("patch", patch=git_diff(box, "-C"))
    assert box.files() == box.files(box.dir / "after")


def test_a_diff_of_a_backup_patches_the_file(box):
    agent = box.agent({"app.py": "old\n"})
    shutil.copy(box.project / "app.py", box.dir / "app.py.orig")
    (box.dir / "app.py").write_text("new\n")
    agent("patch", patch=host(box, "diff", "-u", "app.py.orig", "app.py"))
    assert box.files() == {"app.py": b"new\n"}


def test_a_patch_that_does_not_fit_says_why(box):
    agent = box.agent({"a": "x\ny\nx\ny\n"})
    head = "--- a/a\n+++ b/a\n"
    for code, patch, advice in [
        ("invalid", head + "@@\n x\n-y\n+z\n", "fits 2 places (lines 1, 3)"),
        ("invalid", head + "@@ -1,2 +1,2 @@\n x\n-w\n+z\n", 'line 2 is "y", not "w"'),
        ("invalid", "--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n", "more lines"),
        ("exists", "--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+x\n", "it exists"),
        ("invalid", "diff --git a/a b/a\nBinary files a/a and b/a differ\n", "base64"),
    ]:
        assert advice in agent.refused(code, "patch", patch=patch)
    assert box.changes() == []


def test_deleting_an_empty_file_spares_one_that_has_been_filled(box):
    agent = box.agent({"a": "written since\n"})
    patch = "diff --git a/a b/a\ndeleted file mode 100644\nindex e69de29..0000000\n"
    agent.refused("invalid", "patch", patch=patch)
    assert box.changes() == []
