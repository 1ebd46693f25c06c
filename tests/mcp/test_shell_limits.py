"""A script lands whole when it ends, and not at all if it is cut short."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness.processes import wait_until


def test_a_script_that_fails_still_lands(box):
    agent = box.agent({})
    assert agent("shell", script="set -e; touch a b; false; touch c")["exit_code"] == 1
    assert box.changes() == ["A a", "A b"]


def test_others_see_all_of_a_script_or_nothing(box):
    agent, counts = box.agent({}), set()
    call = agent.start("shell", script="for n in 1 2 3 4 5; do touch f$n; sleep 0.1; done")
    while not call.done():
        counts.add(len(agent("list")["entries"]))
    assert counts | {0, len(agent("list")["entries"])} == {0, 5}


@pytest.mark.parametrize(
    "script",
    ["sed -i s/one/1/ a", "sed s/one/1/ a > t; mv t a", "sed s/one/1/ a > t; rm a; cp t a"],
)
def test_a_write_made_meanwhile_is_not_lost(box, script):
    agent = box.agent({"a": "one\ntwo\n"})
    call = agent.start("shell", script=f"{script}; sleep 0.4")
    time.sleep(0.2)
    agent.edit("a", "two", "2")
    assert not call.result().is_error
    assert agent.read("a") == "1\n2\n"


@pytest.mark.parametrize("path", ["d/a", "d/new"])
def test_a_write_made_meanwhile_is_not_lost_with_its_folder(box, path):
    agent = box.agent({"d/a": "a\n"})
    call = agent.start("shell", script="cp -r d e; rm -r d; sleep 0.6")
    time.sleep(0.2)
    agent("write", path=path, content="meanwhile\n")
    assert not call.result().is_error
    assert agent("grep", pattern="meanwhile")["matches"]


@pytest.mark.parametrize("rest", ["sleep 600", "while true; do sleep 0.01; done"])
def test_the_time_limit(box, rest):
    box.create({})
    ran = box.sandfs_bytes("sh", "ws", "--timeout", "1", "-c", f"touch a; {rest}", status=1)
    assert b"over 1 s" in ran.stderr
    assert b"nothing was changed" in ran.stderr
    assert box.changes() == []


@pytest.mark.parametrize(
    "rest", ["while :; do :; done", "f() { f; }; f", "x=a; while :; do x=$x$x; done"]
)
def test_a_runaway_script_harms_nothing(box, rest):
    box.create({})
    pid = box.json("daemon", "status")["pid"]
    box.sandfs("sh", "ws", "--timeout", "2", "-c", f"touch a; {rest}", status=1)
    assert box.changes() == []
    assert box.json("daemon", "status")["pid"] == pid


def test_a_file_that_is_too_large_spoils_the_script(box):
    box.fill({"big": "text\n"})
    with open(box.project / "big", "r+b") as big:
        big.truncate(65 << 20)
    agent = box.agent({})
    message = agent.refused("too_large", "shell", script="cat big > copy; rm big")
    assert "64.0 MiB" in message
    assert box.changes() == []
    assert agent.sh("mv big moved; stat -c %s moved") == f"{65 << 20}\n"


def test_long_output_keeps_its_start_and_end(box):
    agent = box.agent({"a": "".join(f"{n}\n" for n in range(100_000))})
    ended = agent("shell", script="cat a; cat a >&2")
    assert len(ended["stdout"] + ended["stderr"]) < 50_000
    assert ended["stdout"].startswith("0\n1\n")
    assert ended["stdout"].endswith("\n99999\n")
    assert "left out" in ended["notes"][0]


def test_too_much_output_spoils_the_script(box):
    agent = box.agent({"a": (b"x" * 1023 + b"\n") * (33 << 10)})
    assert "nothing was changed" in agent.refused("too_large", "shell", script="touch b; cat a a")
    assert box.changes() == []


@pytest.mark.parametrize(
    "script",
    [
        "seq 300000 > out",
        "cat a | cat > out",
        "sed s/x/y/ a > out",
        "awk '{ print }' a > out",
        "grep . a > out",
        'echo "$(cat a)" > out',
    ],
)
def test_no_command_cuts_its_output_short_in_silence(box, script):
    text = "".join(f"{n}\n" for n in range(1, 300_001))
    ended = box.agent({"a": text}).result("shell", script=script)
    if not ended.is_error and ended.structured_content["exit_code"] == 0:
        assert len(box.bytes("out")) == len(text)


def test_a_cancelled_call_changes_nothing(box, connection):
    agent = box.agent({}, **connection)
    call = agent.start("shell", script="touch a; sleep 1; touch b")
    time.sleep(0.2)
    if call.cancel():
        # By the end of this one, the first would have landed.
        agent.sh("sleep 1.5")
        assert box.changes() == []


def test_an_interrupted_command_changes_nothing(box):
    box.create({})
    shell = box.spawn_sandfs("sh", "ws", "-c", "touch a; sleep 1; touch b")
    time.sleep(0.2)
    shell.send_signal(signal.SIGINT)
    if shell.wait() != 0:
        box.sandfs("sh", "ws", "-c", "sleep 1.5")
        assert box.changes() == []


def workers(box):
    """The processes of this home that run a script."""
    daemon = box.json("daemon", "status")["pid"]
    tasks = Path(f"/proc/{daemon}/task").glob("*/children")
    children = [pid for task in tasks for pid in task.read_text().split()]
    return [pid for pid in children if Path(f"/proc/{pid}/cmdline").read_text().endswith("shell\0")]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("echo ./b.sh > b.sh; chmod +x b.sh; ./b.sh", b"nested too deeply"),
        ("""x='eval "$x"'; eval "$x" """, b"nested too deeply"),
        ("x=a; while :; do x=$x$x; done", b"of memory"),
        ("expand -t 999999999999 <<< $'\\t'", b"of memory"),
    ],
)
def test_a_script_that_crashes_its_process_gets_a_reason(box, rest, reason):
    box.create({})
    pid = box.json("daemon", "status")["pid"]
    ran = box.sandfs_bytes("sh", "ws", "--timeout", "100", "-c", f"touch a; {rest}", status=1)
    assert reason in ran.stderr
    assert box.changes() == []
    assert box.json("daemon", "status")["pid"] == pid


def test_a_command_that_never_pauses_ends_at_the_time_limit(box):
    box.create({})
    shell = box.spawn_sandfs("sh", "ws", "--timeout", "3", "-c", "awk 'BEGIN { while (1) {} }'")
    [worker] = wait_until(lambda: workers(box))
    wait_until(lambda: os.getpriority(os.PRIO_PROCESS, int(worker)) > os.nice(0))
    assert shell.wait() == 1
    wait_until(lambda: not Path(f"/proc/{worker}").exists())


def test_a_worker_does_not_outlive_a_killed_daemon(box):
    box.create({})
    box.spawn_sandfs("sh", "ws", "--timeout", "3", "-c", "awk 'BEGIN { while (1) {} }'")
    [worker] = wait_until(lambda: workers(box))
    wait_until(lambda: len(os.listdir(f"/proc/{worker}/task")) == 3)
    os.kill(box.json("daemon", "status")["pid"], signal.SIGKILL)
    # An orphan's entry stays, without a command line, until something reaps it.
    command_line = Path(f"/proc/{worker}/cmdline")
    wait_until(lambda: not command_line.exists() or not command_line.read_text())


def test_a_huge_sparse_file_costs_nothing(box):
    script = "truncate -s 100G disk.img; stat -c %s disk.img; rm disk.img"
    assert box.agent({}).sh(script) == f"{100 << 30}\n"


def test_find_lists_more_than_a_megabyte_of_names(box):
    agent = box.agent({f"{'d' * 200}/{'f' * 200}{n}": "" for n in range(3000)})
    assert (
        agent.sh("find . -type f | wc -l; find . -print0 | tr -cd '\\0' | wc -c") == "3000\n3002\n"
    )
    assert "less to do" in agent.refused(
        "too_large", "shell", script="find . -printf '%p\\n' | wc -l"
    )
