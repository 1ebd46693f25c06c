"""Taking single paths and hunks, putting them back, and applying only what was reviewed."""

import errno
import os
import random

import pytest
import sandfs
from documents import database, picture
from harness import trees

LINES = "".join(f"{n}\n" for n in range(1, 10))


def edited(*numbers, text=LINES):
    for number in numbers:
        text = text.replace(f"{number}\n", f"{number}!\n")
    return text


def read(box, name):
    return (box.project / name).read_text()


def test_merge_takes_paths_and_a_later_merge_brings_the_rest(box):
    box.create({"a": "1", "d/b": "1", "old": LINES}, other={"a": "2", "d/b": None, "d/c": "2"})
    box.sh("mv old new", "other")
    assert box.output("merge", "ws", "other", "--", "d").splitlines() == ["D d/b", "A d/c"]
    # One end of a rename brings the other, or the file would be lost.
    assert box.output("merge", "ws", "other", "--", "old").splitlines() == ["A new", "D old"]
    assert "matches nothing" in box.error("merge", "ws", "other", "--", "typo")
    assert box.output("merge", "ws", "other") == "M a\n"


def test_paths_are_merged_from_whichever_workspaces_have_them(box):
    box.create({}, one={"a": "1", "x": "1"}, two={"b": "2"}, three={"c": "3"})
    assert "matches nothing" in box.error("merge", "ws", "one", "two", "--", "a", "typo")
    assert box.changes() == []
    box.sandfs("merge", "ws", "one", "two", "three", "--", "a", "b")
    assert box.changes() == ["A a", "A b"]


def test_a_named_ignored_path_is_merged_even_after_a_merge_left_it_out(box):
    box.create({".gitignore": "*.log\n"}, other={"a.log": "1", "b.log": "2", "c": "3"})
    box.sandfs("merge", "ws", "other")
    assert box.output("merge", "ws", "other", "--", ".") == ""
    assert box.output("merge", "ws", "other", "--", "a.log") == "A a.log\n"


@pytest.mark.parametrize("in_git", [False, True])
def test_revert_puts_paths_back_as_one_step(box, in_git):
    files = {
        "a": LINES,
        "d/e/b": "b",
        "m": "m",
        "keep": "1",
        "x": "x",
        "link": trees.Path("a"),
        ".gitignore": "*.log\n",
    }
    trees.fill(box.project, files)
    if in_git:
        box.host("git init -q; git add .; git commit -qm first")
    box.create({})
    box.sh("echo 2 > a; rm -r d link; mv m moved; echo 2 > keep")
    box.sh("chmod +x x; mkdir n; touch n/c n/c.log")
    before = box.changes()
    assert box.output("revert", "ws", "--", "a", "d", "moved", "n", "x", "link").splitlines() == [
        *["M a", "A d/e/b", "A link", "A m", "D moved", "D n/c", "M x"]
    ]
    assert box.output("changes", "ws", "--all").splitlines() == ["M keep", "A n/c.log"]
    box.stop_daemon()
    assert (box.text("a"), box.text("d/e/b"), box.text("m")) == (LINES, "b", "m")
    box.sandfs("undo", "ws")
    assert box.changes() == before
    assert "matches nothing" in box.error("revert", "ws", "typo")


def test_reverting_the_old_path_of_a_rename_keeps_the_moved_file(box):
    box.create({"old": "1\n"})
    box.sh("mv old new; echo 2 >> new")
    box.sandfs("revert", "ws", "old")
    assert (box.changes(), box.text("old"), box.text("new")) == (["A new"], "1\n", "1\n2\n")


def test_a_reverted_file_is_the_folder_s_again_and_is_new_to_a_build(box):
    box.create({"a": "1", "b": "1"})
    os.utime(box.project / "b", (1000, 1000))
    box.put({"a": "agent", "b": "agent"})
    ws = sandfs.Workspace.open("ws")
    written = ws.stat("b").mtime_ns
    trees.fill(box.project, {"a": "owner"})
    assert [it.path for it in ws.revert(["a", "b"])] == ["/a", "/b"]
    assert box.text("a") == "owner" and ws.stat("b").mtime_ns > written
    trees.fill(box.project, {"a": "owner again"})
    assert (box.text("a"), box.changes()) == ("owner again", [])


def test_revert_reaches_a_live_directory_and_ends_a_conflict(box):
    box.create({"a": "1\n"}, other={"a": "2\n"})
    box.sandfs("mount", "ws", "live", "--via", "copy")
    (box.dir / "live/a").write_text("3\n")
    box.error("merge", "ws", "other", status=3)
    box.sandfs("revert", "live/", "live/a")
    assert ((box.dir / "live/a").read_text(), box.json("status", "ws")["conflicts"]) == ("1\n", [])


def test_restore_takes_paths(box):
    box.create({"a": "1", "b": "1"})
    box.put({"a": "2", "b": "2", "c": "2"})
    box.sandfs("snapshot", "ws", "good")
    box.put({"a": "3", "b": "3", "c": None, "d": "3"})
    found = box.json("restore", "ws", "good", "--", "a", "c", "d")
    assert [it["kind"] for it in found["changes"]] == ["modified", "added", "deleted"]
    assert trees.files(box.copy()) == trees.files(
        trees.fill(box.fresh_path(), {"a": "2", "b": "3", "c": "2"})
    )
    assert sandfs.Workspace.open("ws").restore("good", paths="b").name == "good"
    assert box.text("b") == "2"


def test_a_restored_file_does_not_take_back_the_owner_s_later_edit(box):
    box.create({"a": LINES})
    box.put({"a": edited(1)})
    box.sandfs("snapshot", "ws", "good")
    trees.fill(box.project, {"a": edited(9)})
    box.sandfs("refresh", "ws")
    box.sandfs("restore", "ws", "good", "--", "a")
    assert box.text("a") == edited(1)
    box.sandfs("apply", "ws")
    assert read(box, "a") == edited(1, 9)


def test_restored_markers_bring_their_conflict_back(box):
    box.create({"a": "1\n"}, other={"a": "2\n"})
    box.put({"a": "3\n"})
    box.error("merge", "ws", "other", status=3)
    box.sandfs("snapshot", "ws", "marked")
    box.sandfs("resolve", "ws", "--ours", "a")
    box.sandfs("restore", "ws", "marked", "--", "a")
    box.error("apply", "ws", status=3)


def test_apply_asks_about_each_hunk(box):
    box.create({"a": LINES, "b.png": picture(), "gone/x": "x", "z": LINES})
    box.put(
        {
            "a": edited(1, 3, 9),
            "b.png": picture((9, 9), ()),
            "gone": None,
            "new/n": "n\n",
            "z": edited(1, 9),
        }
    )
    trees.fill(box.project, {"a": edited(6)})
    asked = box.sandfs("apply", "ws", "-p", stdin="y\nwhat\nn\ny\nn\ny\ny\nq\n")
    assert "-3\n+3!\n" in asked.stderr and "+ 9 x 9 pixels" in asked.stderr
    assert "(2/8) Apply this hunk?" in asked.stderr and "take this one" in asked.stderr
    assert asked.stdout.splitlines() == ["M a", "D gone/x", "A new/n"]
    assert (read(box, "a"), read(box, "z")) == (edited(1, 6, 9), LINES)
    assert not (box.project / "gone").exists()
    assert (box.changes(), box.text("a")) == (["M a", "M b.png", "M z"], edited(1, 3, 6, 9))
    box.sandfs("apply", "ws", "--undo")
    assert (read(box, "a"), read(box, "gone/x")) == (edited(6), "x")


def test_answers_that_end_early_or_take_nothing_change_nothing(box):
    box.create({"a": LINES})
    box.put({"a": edited(1, 9)})
    assert "nothing was changed" in box.sandfs("apply", "ws", "-p", stdin="y\n", status=1).stderr
    assert "nothing was picked" in box.sandfs("apply", "ws", "-p", stdin="d\n").stderr
    assert read(box, "a") == LINES


def test_a_hunk_shows_a_cr_only_if_its_lines_differ_in_that(box):
    box.create({"a": "1\r\n", "b": "1\r\n"})
    box.put({"a": "2\r\n", "b": "1\n"})
    asked = box.sandfs("apply", "ws", "-p", stdin="y\nn\n").stderr
    assert "-1\n+2\n" in asked and "-1\\r\n+1\n" in asked
    assert (box.project / "a").read_bytes() == b"2\r\n"


def test_merge_asks_about_each_hunk(box):
    box.create({"a": LINES}, other={"a": edited(1, 3, 9)})
    box.put({"a": edited(6)})
    box.sandfs("merge", "ws", "other", "-p", stdin="n\na\n")
    assert box.text("a") == edited(3, 6, 9)
    box.sandfs("merge", "ws", "other")
    assert box.text("a") == edited(1, 3, 6, 9)
    assert "one workspace at a time" in box.error("merge", "ws", "other", "other", "-p", status=2)


def test_a_hunk_that_has_changed_since_it_was_listed_is_refused(box):
    box.create({"a": LINES, "b": "1"})
    box.put({"a": edited(1, 9), "b": "2", "c": "new"})
    ws = sandfs.Workspace.open("ws")
    first, last, b, c = ws.hunks()
    box.put({"a": "0\n" + edited(1, 9), "b": "1", "c": "newer"})
    for stale in [first, b, c]:
        with pytest.raises(OSError, match="changed since it was reviewed") as raised:
            ws.apply(hunks=[last, stale])
        assert raised.value.errno == errno.ESTALE
    with pytest.raises(ValueError, match="nothing was picked"):
        ws.apply(hunks=[])
    assert read(box, "a") == LINES
    ws.apply(hunks=last)
    assert read(box, "a") == edited(9)


def test_renames_modes_and_databases_are_picked_whole(box):
    old = database("create table t(a)")
    box.create({"d/a": LINES, "d/b": LINES, "run": LINES, "x.db": old})
    box.sh("mv d e; echo 10 >> e/a; chmod +x run; echo 10 >> run")
    box.put({"x.db": database("insert into t values (1)", old), "x.db-journal": ""})
    ws = sandfs.Workspace.open("ws")
    hunks = ws.hunks()
    assert [(it.path, it.renamed_from, it.whole_file) for it in hunks] == [
        *[
            ("/e/a", "/d/a", True),
            ("/e/b", "/d/b", True),
            ("/run", None, True),
            ("/x.db", None, True),
        ]
    ]
    ws.apply(hunks=hunks[0])
    assert sorted(box.on_disk()) == ["d/b", "e/a", "run", "x.db"]
    ws.apply(hunks=ws.hunks())
    assert (box.on_disk(), box.changes()) == (trees.files(box.copy()), [])
    assert not (box.project / "d").exists()


@pytest.mark.parametrize("seed", range(3))
def test_random_hunks_give_what_git_apply_gives(box, seed):
    generator = random.Random(seed)
    files = {}
    for number in range(15):
        end = generator.choice(["\n", "\r\n"])
        old = [f"{n}{end}" for n in range(generator.randrange(1, 30))]
        choices = [[[line]] * 4 + [[], [line, f"new {line}"], [f"é{line}"]] for line in old]
        new = [line for it in choices for line in generator.choice(it)]
        files[f"f{number}"] = [
            "".join(it).removesuffix(generator.choice([end, ""])) for it in (old, new)
        ]
    box.create({name: old for name, (old, _) in files.items()}, target={})
    expected = trees.fill(box.fresh_path(), box.on_disk())
    box.put({name: new for name, (_, new) in files.items()})
    ws, target = map(sandfs.Workspace.open, ["ws", "target"])
    picked = [hunk for hunk in ws.hunks() if generator.random() < 0.5]
    for hunk in reversed(picked):
        patch = f"--- a{hunk.path}\n+++ b{hunk.path}\n{hunk.patch}"
        box.call("git", "-C", expected, "apply", "--unidiff-zero", stdin=patch)
    assert target.incoming_hunks(ws) == ws.hunks()
    target.merge(ws, hunks=picked)
    ws.apply(hunks=picked)
    assert box.on_disk() == trees.files(expected) == trees.files(box.copy("target"))
    box.sandfs("gc")
    box.stop_daemon()
    ws.apply()
    assert box.on_disk() == trees.files(
        trees.fill(box.fresh_path(), {name: new for name, (_, new) in files.items()})
    )


@pytest.mark.parametrize(
    "later", ["echo 3 > a", "touch sneaked", "printf 1 > a", "chmod +x a", "rm c"]
)
def test_apply_refuses_what_has_changed_since_it_was_reviewed(box, later):
    box.create({"a": "1", "b": "1", "c": "1"})
    box.put({"a": "2", "b": "2"})
    box.sandfs("snapshot", "ws", "seen")
    box.sh(later)
    before = box.on_disk()
    error = box.error("apply", "ws", "--reviewed", "seen")
    assert f"/{later.split()[-1]}: it has changed since it was reviewed" in error
    assert box.on_disk() == before
    box.sandfs("apply", "ws", "--reviewed", "ws@seen", "--", "b")
    assert read(box, "b") == "2"


def test_a_reviewed_state_is_applied_whatever_else_happened(box):
    box.create({"a": LINES, "b": "1", ".gitignore": "*.log\n"})
    box.put({"a": edited(1), "b": "2"})
    ws = sandfs.Workspace.open("ws")
    seen = ws.snapshot()
    box.put({"b": "2", "build.log": "noise"})
    trees.fill(box.project, {"a": edited(9)})
    ws.apply(paths="a", reviewed=seen)
    ws.apply(reviewed=seen)
    assert (read(box, "a"), read(box, "b")) == (edited(1, 9), "2")
