"""Other doors, the user and crashes, while a command runs."""

import pytest
from harness.processes import wait_until
from listings import LINES, PROJECT

pytestmark = pytest.mark.usefixtures("via")

FIRST, LAST = "sed -i s/one/ONE/ src/app.py", "sed -i s/five/FIVE/ src/app.py"
BOTH = LINES.replace("one", "ONE").replace("five", "FIVE")


def test_the_command_and_other_writers_see_each_other(box):
    box.create()
    run = box.pause(f"{FIRST}; echo run > docs/run", "cat docs/door; test ! -e README.md; : > late")
    assert box.changes() == ["A docs/run", "M src/app.py"]
    assert "+ONE" in box.sandfs("diff", "ws").stdout
    box.sh(f"{LAST}; echo door > docs/door; rm README.md")
    assert run.finish()[0] == "door\n"
    assert box.read("src/app.py") == box.out("cat src/app.py") == BOTH
    box.sandfs("undo", "ws")
    assert box.changes() == ["D README.md", "A docs/door", "A docs/run", "M src/app.py"]


def clash(box, script, second=":"):
    """Has a paused command and a program in a copy write the same files, while no daemon runs."""
    box.create()
    box.sandfs("mount", "ws", "./copy", "--via", "copy")
    run = box.pause("true", f"{script}; echo paused; read go; {second}")
    box.kill_daemon()
    print(file=run.process.stdin, flush=True)
    assert run.process.stdout.readline() == "paused\n"
    box.host("echo door > README.md; echo door > docs/guide.md; echo door > new", "copy")
    return run


def test_a_conflict_keeps_both_sides_until_it_is_resolved(box):
    run = clash(
        box, "echo run | tee README.md docs/guide.md > fine; head -c 2000000 /dev/zero > new"
    )
    notes = run.finish(status=3)[1]
    assert "conflict: README.md" in notes and "sandfs resolve" in notes
    assert box.read("fine") == "run\n"
    assert {"door", "run"} <= set(box.host("cat README.md", "copy").split())
    box.sandfs("apply", "ws", status=3)
    box.sandfs("gc")
    box.kill_daemon()
    box.sandfs("resolve", "ws", "--theirs", "README.md", "new")
    box.sandfs("resolve", "ws", "--ours", "docs/guide.md")
    script = "cat README.md docs/guide.md; wc -c < new"
    assert box.out(script) == box.host(script, "copy") == "run\ndoor\n2000000\n"


def test_a_failure_outranks_a_conflict(box):
    assert "conflict" in clash(box, "echo run > README.md", "exit 9").finish(status=9)[1]


def test_removing_a_directory_spares_what_another_door_put_there(box):
    clash(box, "rm -r docs").finish(status=3)
    assert box.read("docs/guide.md") == "door\n"


@pytest.mark.parametrize("door", ["rm -r src", "mv src moved", "rm -r src; echo file > src"])
def test_its_writes_outlive_their_directory(box, door):
    box.create()
    box.sandfs("mount", "ws", "./copy", "--via", "copy")
    run = box.pause("true", "echo precious > src/lib/new")
    box.kill_daemon()
    box.host(door, "copy")
    run.finish(status=None)
    if run.process.returncode == 3:
        box.sandfs("resolve", "ws", "--theirs", "src")
    assert box.out("find . -name new -exec cat {} +") == "precious\n"


REWRITE = ("cp src/app.py /tmp/read", "sed s/one/ONE/ /tmp/read > src/app.py")
# The command's two parts, what the user does between them, and what must hold after `apply`.
RACES = {
    "two edits": (FIRST, ":", LAST, "grep -q FIVE src/app.py"),
    "stale rewrite": (*REWRITE, LAST, "grep -q FIVE src/app.py"),
    "edit in moved": ("mv src moved", ":", LAST, "grep -rq FIVE ."),
    "edit in removed": ("rm -r src", ":", LAST, "grep -q FIVE src/app.py"),
    "file in removed": ("rm -r src", ":", "echo own > src/own", "test -f src/own"),
    "link in removed": ("rm -r src", ":", "ln -s own src/own", "test -h src/own"),
    "folder in removed": ("rm -r src", ":", "mv ../older src", "test -f src/older/app.py"),
    "two new files": ("echo run > src/own", ":", "echo own > src/own", "grep -q own src/own"),
    "two targets": ("ln -sfn run link", ":", "ln -sfn own link", "readlink link | grep -q own"),
    "swapped folder": (FIRST, ":", "rm -r src; mv ../older src", "grep -q own src/app.py"),
}


@pytest.mark.parametrize("race", RACES)
def test_apply_does_not_erase_what_the_user_did_meanwhile(box, race):
    first, second, user, proof = RACES[race]
    box.host("echo own > app.py", "older")
    box.create(PROJECT + "ln -s first link")
    run = box.pause(first, second)
    box.host(user)
    run.finish(status=None)
    box.sandfs("apply", "ws", status=None)
    box.host(proof)


def test_a_file_that_the_user_deleted_meanwhile(box):
    box.create()
    run = box.pause(FIRST)
    box.host("rm src/app.py")
    run.finish(status=None)
    assert box.changes() == ["M src/app.py"]
    box.sandfs("apply", "ws", status=3)
    assert box.read("src/app.py") == LINES.replace("one", "ONE")


def test_its_changes_wait_for_a_source_that_is_away(box):
    box.create()
    run = box.pause("echo more >> README.md; echo new > new")
    box.host("mv project away", ".")
    run.finish(status=None)
    box.host("mv away project", ".")
    wait_until(lambda: box.changes() == ["M README.md", "A new"])


def test_an_apply_during_the_run_loses_neither_side(box):
    box.create()
    box.sh(LAST)
    run = box.pause(FIRST, "echo new > new")
    box.sandfs("apply", "ws")
    run.finish()
    box.sandfs("apply", "ws")
    assert box.host("cat src/app.py new") == BOTH + "new\n"


def test_a_siblings_apply_during_the_run_is_not_erased(box):
    box.create()
    box.sandfs("fork", "ws", "other")
    box.sh(LAST, "other")
    run = box.pause(FIRST)
    box.sandfs("apply", "other")
    run.finish()
    box.sandfs("apply", "ws")
    assert box.host("cat src/app.py") == BOTH


def test_an_apply_does_not_show_in_a_siblings_command(box):
    box.create()
    box.sandfs("fork", "ws", "other")
    box.sh(f"{LAST}; rm README.md; echo > added", "other")
    run = box.pause("true", f"ls; {FIRST}")
    box.sandfs("apply", "other")
    box.changes()
    assert run.finish()[0] == "README.md\ndocs\nsrc\n"
    assert box.read("src/app.py") == LINES.replace("one", "ONE")


def test_an_edit_between_a_read_and_a_later_write_is_not_erased(box):
    box.create()
    box.run("sed s/one/ONE/ src/app.py > draft")
    box.host(LAST)
    box.run("mv draft src/app.py")
    box.sandfs("apply", "ws", status=3)
    box.host("grep -q FIVE src/app.py")


def test_after_a_refresh_the_users_edit_is_a_safe_base(box):
    box.create()
    box.run("true")
    box.host(LAST)
    box.run("grep -q FIVE src/app.py")
    box.sandfs("refresh", "ws")
    box.run(FIRST)
    box.sandfs("apply", "ws")
    assert box.host("cat src/app.py") == BOTH


def test_undo_and_gc_during_the_run(box):
    box.create()
    box.run("yes | head -c 2000000 > large")
    run = box.pause("exec 3< large", "test ! -e large; echo new > new; wc -c <&3")
    box.sandfs("undo", "ws")
    box.sandfs("gc")
    assert box.names() == ["ws"]
    assert run.finish()[0] == "2000000\n"
    assert box.changes() == ["A new"]


def test_delete_during_the_run_does_not_lose_its_work_silently(box):
    box.create()
    run = box.pause("echo new > new")
    if box.sandfs("delete", "ws", status=None).returncode == 0:
        assert "ws" in run.finish(status=1)[1]
    else:
        run.finish()
        assert box.changes() == ["A new"]


@pytest.mark.parametrize("victims", ["client", "daemon", "daemon client", "client daemon", "stop"])
def test_a_kill_loses_neither_side(box, victims):
    box.create()
    box.run("echo earlier > earlier")
    run = box.pause(f"{FIRST}; yes | head -c 2000000 > large; sleep 600 &", "cat earlier > late")
    box.sh(f"{LAST}; echo door > door")
    ends = {"client": run.process.kill, "daemon": box.kill_daemon}
    ends["stop"] = lambda: box.sandfs("daemon", "stop")
    for victim in victims.split():
        ends[victim]()
    if "client" not in victims:
        box.sandfs("gc")
        run.finish()
        assert box.read("late") == "earlier\n"
    wait_until(lambda: "A large" in box.changes() and not box.sleepers())
    assert box.out("cat src/app.py door; wc -c < large") == f"{BOTH}door\n2000000\n"
    assert box.names() == ["ws"]
    assert {"A door", "A earlier", "A large", "M src/app.py"} <= set(box.changes())


def test_the_next_daemon_recovers_before_it_answers(box):
    box.create()
    run = box.pause("echo new > new")
    box.kill_daemon()
    run.process.kill()
    run.process.wait()
    assert box.changes() == ["A new"]


def test_a_killed_ephemeral_run_leaves_nothing(box):
    box.create()
    for ws in ["ws", "./project"]:
        box.pause("echo new > new; sleep 600 &", ":", "--ephemeral", ws=ws).process.kill()
    wait_until(box.is_cleared)
    assert box.changes() == []
    wait_until(lambda: box.names() == ["ws"])


def test_several_runs_at_once_in_one_workspace(box):
    box.create("seq 40 > numbers")
    scripts = [f"sed -i 's/^{n}0$/run {n}/' numbers; mkdir -p out; echo > out/{n}" for n in "1234"]
    runs = [box.pause(script).process for script in scripts]
    for run in runs:
        print(file=run.stdin, flush=True)
    assert [run.wait() for run in runs] == [0] * 4
    assert box.out("grep -c run numbers; wc -l < numbers; ls out").split() == ["4", "40", *"1234"]


def test_forks_run_at_once_at_the_same_path(box):
    box.create()
    box.run("echo parent > file")
    box.sandfs("fork", "ws", "try", "--count", "3")
    names = ["try-1", "try-2", "try-3"]
    runs = [box.pause("echo $SANDFS_WORKSPACE >> file", "pwd; cat file", ws=it) for it in names]
    for name, run in zip(names, runs, strict=True):
        assert run.finish()[0] == f"{box.project}\nparent\n{name}\n"
        assert box.read("file", name) == f"parent\n{name}\n"
    assert box.out("cat file") == "parent\n"
