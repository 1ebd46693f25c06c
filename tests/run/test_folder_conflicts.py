"""A conflict with the folder has markers, and goes when its cause does."""

import pytest
from repositories import REPOSITORY, line

PLAIN = "seq 30 > a.txt; seq 30 > b.txt"


@pytest.fixture(params=[REPOSITORY, PLAIN], ids=["repository", "folder"])
def clash(request, box):
    """`ws` has tried to apply its first line after `first` applied another."""
    box.host(request.param)
    box.sandfs("fork", "./project", "ws")
    box.sandfs("fork", "ws", "first")
    box.sh(line(1, "one"), "first")
    box.sh(f"{line(1, 'two')}; {line(30, 'end')}")
    box.sandfs("apply", "first")
    box.sandfs("apply", "ws", status=3)


def ends(box, ws=None):
    script = "head -1 a.txt; tail -1 a.txt"
    return (box.sh(script, ws) if ws else box.host(script)).split()


def test_the_markers_name_both_sides_and_can_be_edited(box, clash):
    assert box.sh("head -5 a.txt") == f"<<<<<<< ws\ntwo\n=======\none\n>>>>>>> {box.project}\n"
    assert "markers" in box.sandfs("resolve", "ws", "--done", "a.txt", status=1).stderr
    box.sh("sed -i '1,4d; 5s/.*/both/' a.txt")
    box.sandfs("apply", "ws", status=3)
    box.sandfs("resolve", "ws", "--done", "a.txt")
    box.sandfs("apply", "ws")
    assert ends(box) == ["both", "end"]


@pytest.mark.parametrize("first", [["status"], ["refresh"], ["apply", "--dry-run"]])
def test_it_goes_when_the_first_attempt_is_undone(box, clash, first):
    box.sandfs("apply", "first", "--undo")
    box.sandfs("rename", "ws", "second")
    assert "a.txt: changed" not in (ran := box.sandfs(*first, "second")).stdout + ran.stderr
    box.sandfs("apply", "second")
    assert ends(box) == ends(box, "second") == ["two", "end"]


def test_it_stays_while_someone_edits_between_the_markers(box, clash):
    box.sh("sed -i s/two/three/ a.txt")
    box.sandfs("apply", "first", "--undo")
    box.sandfs("apply", "ws", status=3)
    box.sandfs("apply", "ws", "--to", "./elsewhere", status=3)
    assert "three" in box.read("a.txt")


def test_markers_go_nowhere_else(box, clash):
    box.sandfs("apply", "ws", "--to", "./elsewhere")
    assert box.host("head -1 a.txt", "elsewhere") == "two\n"
    box.sandfs("create", "third", "./elsewhere")
    box.sandfs("merge", "third", "ws")
    assert ends(box, "third") == ["two", "end"]


@pytest.mark.parametrize("clash", [REPOSITORY], indirect=True, ids=["repository"])
def test_the_second_attempt_can_still_go_to_a_branch(box, clash):
    box.sandfs("apply", "ws", "--branch", "second")
    assert box.host("git show second:a.txt | head -1") == "two\n"


def test_a_deletion_that_is_taken_back_is_no_conflict(box):
    box.create(REPOSITORY)
    box.sh(line(1, "agent"))
    box.host("rm a.txt")
    box.sandfs("apply", "ws", status=3)
    box.host("git checkout -q a.txt")
    box.sandfs("apply", "ws")
    assert ends(box) == ["agent", "30"]


def test_crlf_and_markers_that_the_file_had_already_are_kept(box):
    box.create(r"printf '<<<<<<< ours\r\n\r\nline\r\n' > a.txt")
    box.sh("sed -i s/line/agent/ a.txt")
    box.host("sed -i s/line/user/ a.txt")
    box.sandfs("apply", "ws", status=3)
    box.sandfs("pull", "ws", "a.txt", "./marked")
    assert (
        (box.dir / "marked")
        .read_bytes()
        .startswith(b"<<<<<<< ours\r\n\r\n<<<<<<< ws\r\nagent\r\n=======\r\n")
    )
    box.sh(r"printf '<<<<<<< ours\r\n\r\nboth\r\n' > a.txt")
    box.sandfs("resolve", "ws", "--done", "a.txt")
