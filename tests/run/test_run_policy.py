"""Policies hold for a command too."""

import pytest
from listings import PROJECT

FILES = (
    PROJECT + "mkdir keys logs; echo hunter2 > keys/a.key; echo > keys/notes; echo 1 > logs/a.log"
)


def guard(box, *rules):
    box.create(FILES)
    box.sandfs("policy", "ws", *rules)


def test_hidden_files_are_not_there_and_neither_is_the_source(box):
    box.host("echo hunter2 > b.key", "mapped")
    guard(box, "--hide", "*.key")
    box.sandfs("map", "ws", "/more", "./mapped")
    assert "hide" in box.run("true", "--via", "overlay", status=1).stderr
    for flags in [[], ["--at", "/elsewhere"], ["--bind", box.dir]]:
        assert box.out(f"ls keys; ! grep -rs hunter2 . {box.dir}", *flags) == "notes\n"


def test_a_hidden_file_of_a_source_in_a_cache_is_not_there(box):
    box.host(FILES, ".cache/project")
    box.sandfs("create", "ws", "./.cache/project")
    box.sandfs("policy", "ws", "--hide", "*.key")
    assert box.out("! grep -rs hunter2 . ~/.cache", "--at", "/elsewhere") == ""


@pytest.mark.parametrize(
    "script",
    ["echo x > keys/a.key", "rm -r keys", "mv keys moved", "rm -r keys; echo > keys"],
)
def test_a_hidden_file_outlives_what_is_done_at_its_place(box, script):
    guard(box, "--hide", "*.key")
    ran = box.run(f"{script}; echo new > new", status=None)
    assert "hunter2" not in ran.stdout + ran.stderr
    box.sandfs("policy", "ws", "--clear")
    assert box.read("keys/a.key") + box.read("new") == "hunter2\nnew\n"


def test_allow_shows_nothing_else(box):
    guard(box, "--allow", "/docs")
    assert box.out("find . -type f; echo > docs/new") == "./docs/guide.md\n"
    assert "not kept" in box.run("echo > outside", status=1).stderr
    box.sandfs("policy", "ws", "--clear")
    assert box.changes() == ["A docs/new"]


def test_changes_to_read_only_paths_are_left_out(box, via):
    guard(box, "--read-only", "src/lib")
    before = box.real("project/src/lib")
    for number, script in enumerate(
        [
            "echo x >> src/lib/util.py",
            "chmod 777 src/lib/util.py src/lib",
            "rm src/lib/util.py",
            "echo x > src/lib/new",
            "mkdir -p src/lib/a/b; echo x > src/lib/a/b/new",
            "mv src/lib/util.py out",
            "ln src/lib/util.py linked; echo x > linked",
            "rm -r src",
            "rm -r src; echo x > src",
        ]
    ):
        notes = box.run(f"{script}; echo > free-{number}", status=1).stderr
        assert "not kept" in notes and "src/lib" in notes, script
        assert f"A free-{number}" in box.changes(), script
        assert not [it for it in box.changes() if "src/lib" in it], script
    assert {path[8:]: it for path, it in box.seen().items() if "src/lib/" in path} == before


def test_a_link_to_a_read_only_file_does_not_open_it(box, via):
    guard(box, "--read-only", "README.md")
    box.run("ln README.md linked")
    box.run("echo x > linked", status=None)
    assert box.read("README.md") == "readme\n"


def test_touching_a_read_only_file_is_no_failure(box, via):
    guard(box, "--read-only", "README.md")
    assert box.run("cp README.md /tmp/same; cat /tmp/same > README.md").stderr == ""


def test_an_append_only_file_takes_only_additions(box, via):
    guard(box, "--append-only", "*.log")
    box.run("echo 2 >> logs/a.log; echo new > logs/b.log")
    for script in [": > logs/a.log", "seq 0 5 > logs/a.log", "rm logs/a.log", "mv logs old"]:
        assert "logs/a.log" in box.run(script, status=1).stderr
        assert box.read("logs/a.log") == "1\n2\n"
    assert "not kept" in box.run("rm logs/b.log; exit 8", status=8).stderr


def test_two_additions_to_an_append_only_file_erase_neither(box, via):
    guard(box, "--append-only", "*.log")
    run = box.pause("echo run >> logs/a.log")
    box.sh("echo door >> logs/a.log")
    run.finish(status=None)
    assert box.read("logs/a.log") == "1\nrun\ndoor\n"


def test_a_policy_that_is_set_during_the_run_holds(box, via):
    box.create(FILES)
    run = box.pause("echo > new", "echo x > README.md")
    box.sandfs("policy", "ws", "--read-only", "README.md")
    run.finish(status=1)
    assert box.changes() == ["A new"]
