"""What git ignores is left out of review and landing, and never makes a conflict."""

import pytest
from repositories import REPOSITORY, line

pytestmark = pytest.mark.usefixtures("ordinary_user")

IGNORED_WORK = """
echo v2 > node_modules/p/index.js; echo new > node_modules/p/native.js; rm .env; echo > x.pyc
"""


def test_added_changed_and_deleted_ones_stay_out_until_they_are_named(box):
    box.create(REPOSITORY)
    box.run(f"{IGNORED_WORK}{line(1, 'agent')}")
    ran = box.sandfs("apply", "ws")
    assert (ran.stdout, ran.stderr) == (
        "M a.txt\n",
        "left out 4 ignored files; --all includes ignored files\n",
    )
    assert box.host("cat .env node_modules/p/*") == "KEY=1\nv1\n"
    assert box.sandfs("apply", "ws", "--", "node_modules").stdout.count("\n") == 2
    assert box.sandfs("changes", "ws", "--", ".").stdout == ""
    assert box.sandfs("apply", "ws", "--all").stdout == "D .env\nA x.pyc\n"


@pytest.mark.parametrize(
    "script",
    [
        "git clean -qfdx",
        # The patterns go with the files.
        "git rm -q .gitignore; git clean -qfd; git reset -q --hard; rm -rf .venv",
        "rm -rf .git .env node_modules .venv",
    ],
)
def test_cleaning_an_attempt_deletes_no_real_file(box, script):
    box.create(f"{REPOSITORY}\nmkdir .venv; echo '*' > .venv/.gitignore; echo > .venv/python")
    box.run(script)
    assert box.changes() == []


def test_a_tracked_file_counts_although_a_pattern_matches(box):
    box.create(
        f"{REPOSITORY}\necho 1 | tee one.pyc > two.pyc; git add -f *.pyc; git commit -qm forced"
    )
    box.run("echo 2 > one.pyc; git rm -q two.pyc; echo > three.pyc; git add -f three.pyc")
    assert box.changes() == ["M one.pyc", "A three.pyc", "D two.pyc"]


def test_a_move_into_an_ignored_folder_loses_nothing(box):
    box.create(REPOSITORY)
    box.run("mv src/c.txt node_modules/c.txt; mv .env settings")
    box.sandfs("apply", "ws")
    assert box.host("wc -l < node_modules/c.txt; cat settings .env; ls src") == "30\nKEY=1\nKEY=1\n"


@pytest.mark.parametrize("source", ["./project", "git:project"])
def test_the_users_own_ignore_files_hold_even_if_they_change_later(box, source):
    box.host(REPOSITORY)
    box.sandfs("create", "ws", source)
    box.sh("echo x | tee .env.local notes.md kept")
    box.host("echo notes.md >> .git/info/exclude; echo .env.local > ../mine")
    box.host("git config --global core.excludesFile '~/mine'")
    assert box.sandfs("apply", "ws", "--branch", "new").stdout == "A kept\n"


def test_a_nested_repository_has_its_own_rules(box):
    nested = (
        "git init -q node_modules/own; cd node_modules/own; echo out > .gitignore; echo 1 > old"
    )
    box.create(f"{REPOSITORY}\n{nested}")
    box.run(
        "git init -q node_modules/cloned; cd node_modules; "
        "touch cloned/f own/new.pyc own/out; echo 2 > own/old"
    )
    assert box.changes() == ["A node_modules/own/new.pyc", "M node_modules/own/old"]
    box.run("git clean -qffdx")
    assert box.changes() == []


def test_a_rebuilt_file_holds_up_nothing(box):
    box.host(f"{REPOSITORY}\nprintf '\\0old' > m.pyc")
    box.sandfs("fork", "./project", "ws", "--count", "2")
    for number, at in [(1, 1), (2, 30)]:
        box.run(f"{line(at, 'agent')}; printf '\\0{number}' > m.pyc", ws=f"ws-{number}")
    box.host("printf '\\0user' > m.pyc")
    assert box.json("refresh", "ws-1")["conflicts"] == []
    assert (
        "m.pyc"
        not in box.sandfs("diff", "ws-1").stdout + box.sandfs("compare", "ws-1", "ws-2").stdout
    )
    box.sandfs("apply", "ws-2", "--all", status=3)
    box.sandfs("apply", "ws-2", "--branch", "two")
    box.sandfs("apply", "ws-2")
    box.sandfs("merge", "ws-1", "ws-2")
    box.sandfs("apply", "ws-1")
    assert box.host("grep -c agent a.txt; tail -c 4 m.pyc") == "2\nuser"


def test_two_writers_of_an_ignored_file_make_no_conflict(box):
    box.create(REPOSITORY)
    for folder in ["one", "two"]:
        box.sandfs("mount", "ws", f"./{folder}", "--via", "copy")
    box.sandfs("daemon", "stop")
    box.host("for dir in one two; do echo $dir > $dir/cache.pyc; done", ".")
    assert box.json("status", "ws")["conflicts"] == []
    assert box.read("cache.pyc") in ("one\n", "two\n")


@pytest.mark.parametrize(
    ("move", "path"),
    [
        ("mv notes .env; seq 300 >> .env", ".env"),
        ("mv notes node_modules; sed -i '1i a\\nb\\nc' node_modules/notes", "node_modules/notes"),
    ],
)
def test_a_file_that_is_moved_to_an_ignored_path_and_edited_is_not_lost(box, move, path):
    box.create(f"{REPOSITORY}\nrm .env; echo precious > notes")
    box.run(move)
    box.sandfs("apply", "ws")
    assert box.host(f"grep -c precious {path}") == "1\n"
