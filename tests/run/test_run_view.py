"""A command sees exactly the workspace."""

import pytest
from listings import LINES, PROJECT

pytestmark = pytest.mark.usefixtures("via")

ODD = r"""
printf '#!/bin/sh\necho ran\n' > tool; chmod 755 tool
echo private > private; chmod 600 private
mkdir -m 700 closed; mkdir empty; : > nothing
ln -s src/app.py link; ln -s ../nowhere dangling; ln -s src dir-link
echo latin > "$(printf 'latin-\351')"; echo line > "$(printf 'new\nline')"
echo odd > 'a:b,c\d e'; echo long > "$(printf '%0255d' 0)"; echo wh > .wh.README.md
touch -d '2001-02-03 04:05:06.789012345' README.md docs
touch -h -d '2002-02-03' link
"""


@pytest.mark.parametrize("flags", [[], ["--frozen"], ["--no-pin"]], ids=str)
def test_an_untouched_workspace_looks_like_its_source(box, flags):
    box.create(PROJECT + ODD, *flags)
    assert box.seen(times=True) == box.real(times=True)
    assert box.out("./tool") == "ran\n"
    assert box.changes() == []


def test_changes_from_another_door_are_there(box):
    script = """
    echo more >> README.md; rm docs/guide.md; mv src moved; mv private moved/lib/private
    mkdir -p new/deep; echo new > new/deep/file; chmod 700 nothing; chmod 755 closed
    rm link; ln -s tool link; rm tool; mkdir tool; rmdir empty; echo file > empty
    mkdir src; echo other > src/other; rm latin-*
    """
    box.create(PROJECT + ODD)
    box.host(PROJECT + ODD + script, "twin")
    box.sh(script.strip())
    assert box.seen() == box.real("twin")


def test_a_moved_base_directory_keeps_its_times(box):
    box.create(PROJECT + "touch -d 2001-02-03 src/lib/util.py src/lib")
    box.sh("mv src moved")
    script = "stat -c '%n %y' lib lib/util.py app.py"
    assert box.out(f"cd moved; {script}") == box.host(script, "project/src")


def test_a_directory_that_was_made_anew_is_empty(box):
    box.create()
    box.sh("rm -r src; mkdir -p src/lib")
    assert box.out("find src") == "src\nsrc/lib\n"


def test_hard_links_from_another_door_are_one_file(box):
    box.create()
    box.sh("ln README.md docs/same")
    assert box.out("test README.md -ef docs/same; stat -c %h README.md") == "2\n"


def test_a_file_with_one_name_has_one_link(box):
    """gzip, for one, refuses a file that has more."""
    box.create()
    box.run("echo small > small; head -c 2000000 /dev/urandom > large")
    box.sandfs("fork", "ws", "other")
    box.sh("echo own > own", "other")
    for ws in ["ws", "other"]:
        assert box.out("stat -c %h small large; gzip small large", "--ephemeral", ws=ws) == "1\n1\n"


def test_other_mappings_are_there_and_take_writes(box):
    box.host("echo data > set.csv; echo gone > gone", "data")
    box.host("echo single > one.txt", "single")
    box.create(PROJECT, "--map", "/in/data=./data", "--map", "/one.txt=./single/one.txt")
    box.sandfs("map", "ws", "/docs", "./single")
    assert box.out("cat in/data/set.csv one.txt; ls docs") == "data\nsingle\none.txt\n"
    assert box.seen() == box.stored()
    box.run("echo more >> in/data/set.csv; rm in/data/gone; echo more >> one.txt")
    assert box.changes() == ["D in/data/gone", "M in/data/set.csv", "M one.txt"]
    box.sandfs("apply", "ws")
    assert box.host("cat data/* single/*", ".") == "data\nmore\nsingle\nmore\n"


def test_a_git_source_shows_its_commit(box):
    box.host(PROJECT + "ln -s src link; git init -q; git add .; git commit -qm First")
    box.host("echo uncommitted > README.md; echo untracked > extra")
    box.sandfs("create", "ws", "git:./project")
    assert box.out("pwd; cat README.md link/app.py; test ! -e extra") == (
        f"/workspace\nreadme\n{LINES}"
    )
    box.run("echo more >> README.md; rm -r docs")
    assert box.changes() == ["M README.md", "D docs/guide.md"]
    assert box.seen() == box.stored()


def test_a_workspace_with_no_source(box):
    box.sandfs("create", "ws")
    assert box.out("ls -A; pwd; echo new > new") == "/workspace\n"
    assert box.changes() == ["A new"]


def test_a_frozen_workspace_does_not_follow_its_source(box):
    box.create(PROJECT, "--frozen")
    before = box.real(times=True)
    box.host("echo edited > README.md; rm -r docs; echo new > src/new")
    assert box.seen(times=True) == before


def test_what_is_new_in_the_source_comes_with_refresh(box, via):
    box.create()
    box.sh("ls . src")
    box.host("echo new > src/new; mkdir fresh; echo new > fresh/file")
    ran = box.run("ls . src")
    assert ran.stdout == ".:\nREADME.md\ndocs\nsrc\n\nsrc:\napp.py\nlib\n"
    assert via == "copy" or "sandfs refresh" in ran.stderr
    box.sandfs("refresh", "ws")
    assert box.seen() == box.real()


def test_a_source_that_was_edited_since_its_listing(box):
    box.create()
    box.stored()
    box.host("echo longer than before > README.md; rm src/app.py; rm -r docs")
    assert box.out("cat README.md; test ! -e src/app.py; test ! -e docs/guide.md") == (
        "longer than before\n"
    )
    assert box.changes() == []


def test_a_fork_after_its_sibling_applied(box):
    box.create()
    box.stored()
    box.sandfs("fork", "ws", "a")
    box.sandfs("fork", "ws", "b")
    box.run("echo b > b", ws="b")
    before = box.seen("b")
    box.run("echo a >> README.md; rm -r docs; echo a > src/a; chmod +x src/app.py", ws="a")
    box.sandfs("apply", "a")
    assert box.seen("b") == box.stored("b") == before
    assert box.seen("a") == box.real()


def test_a_snapshot_is_seen_as_it_was_and_takes_no_changes(box):
    box.create()
    box.run("echo first > file")
    box.sandfs("snapshot", "ws", "early")
    box.run("echo second > file")
    assert box.out("cat file; rm file", "--ephemeral", ws="ws@early") == "first\n"
    assert "ephemeral" in box.run("true", ws="ws@early", status=1).stderr
    box.sandfs("restore", "ws", "early")
    assert box.out("cat file") == "first\n"
