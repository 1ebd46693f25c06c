"""Exit status, streams, signals, the terminal, time limits and children."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys

import pytest
from harness.processes import wait_until

# Three that try to get away.
STRAYS = """
sleep 600 &
setsid sleep 600 </dev/null >/dev/null 2>&1 &
(trap '' TERM HUP; (sleep 600 >/dev/null 2>&1 &) &)
"""
COUNTER = """
import os, signal, sys
count = []
signal.signal(signal.SIGINT, lambda *_: count.append(os.write(1, b"interrupted")))
print("ready", flush=True)
sys.stdin.readline()
print("count", len(count))
"""


class Terminal:
    """A command in a session of its own, with a terminal."""

    def __init__(self, box, *words):
        self.master, slave = pty.openpty()
        self.unread, self.close = "", box.stack.enter_context(contextlib.ExitStack())
        self.close.callback(os.close, self.master)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
        self.process = box.spawn("setsid", "--ctty", *words, **streams)
        os.close(slave)

    def processes(self):
        """The state and the name of each in its session."""
        words = ["ps", "--sid", str(self.process.pid), "-o", "state=,comm="]
        return subprocess.check_output(words, text=True).splitlines()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.master], [], [], 20)[0], (text, self.unread)
            try:
                self.unread += os.read(self.master, 4096).decode()
            except OSError:
                pytest.fail(f"it ended without {text!r}: {self.unread!r}")
        self.unread = self.unread.partition(text)[2]


@pytest.fixture(params=["confined", "unconfined"])
def kept(request, box):
    """Both ways to keep a command. The second has no namespace whose end would end its children."""
    if request.param == "unconfined":
        request.getfixturevalue("unconfined")
    box.create()


def test_status_streams_and_variables_pass_through(box, via):
    box.create()
    box.env |= {"MINE": "a b", "TMPDIR": str(box.dir)}
    ran = box.run("cat; echo err >&2; exit 42", stdin="in\udce9", status=42)
    assert (ran.stdout, ran.stderr) == ("in\udce9", "err\n")
    script = 'echo "$MINE,$SANDFS_WORKSPACE,$SANDFS_ROOT,$PWD"; umask; mktemp >/dev/null'
    assert box.out(script, "--cwd", "src/lib") == (
        f"a b,ws,{box.project},{box.project}/src/lib\n0022\n"
    )
    words = ["", "--help", "--", "a b", "\udce9", "$HOME"]
    ran = box.sandfs("run", "ws", *box.run_flags, "--", "printf", "<%s>", *words)
    assert ran.stdout == "".join(f"<{word}>" for word in words)


def test_it_inherits_no_descriptor_or_signal_state_of_sandfs(box, kept):
    script = "ls /proc/$$/fd; exec env --list-signal-handling true 2>&1"
    assert box.out(script) == box.host(script)


def test_a_program_that_cannot_be_started(box, kept):
    for program, status in [("no-such", 127), ("./no-such", 127), ("./README.md", 126)]:
        assert program in box.sandfs("run", "ws", "--", program, status=status).stderr
    box.sandfs("run", "ws", "--", "./src", status=126)
    assert box.changes() == []


def test_bad_flags_start_nothing(box):
    box.create()
    for flags, status, named in [
        (["--cwd", "missing"], 1, "missing"),
        (["--cwd", "README.md"], 1, "README.md"),
        (["--bind", "missing"], 1, "missing"),
        (["--at", "project/README.md"], 1, "README.md"),
        (["--via", "nfs"], 1, "not mounted"),
        (["--via", "fuse"], 2, "overlay"),
        (["--timeout", "0"], 2, "above 0"),
    ]:
        ran = box.run("echo started", *flags, status=status)
        assert ran.stdout == "" and named in ran.stderr
    assert "./project" in box.run("true", ws="project", status=1).stderr
    box.sandfs("run", "ws", status=2)
    assert box.names() == ["ws"]


def test_a_command_that_a_signal_ends(box, kept):
    box.run("echo new > new; kill -KILL $$", status=128 + signal.SIGKILL)
    box.run("kill -TERM $$", status=-signal.SIGTERM)
    assert box.changes() == ["A new"]


def test_signals_to_sandfs_reach_the_command(box, kept):
    names = ["HUP", "INT", "QUIT", "USR1", "USR2"]
    traps = "".join(f"trap 'echo {name}' {name};" for name in names)
    script = f"{traps} trap 'echo last > last; exit 7' TERM; sleep 600 & echo ready;"
    process = box.spawn(*box.words(script + "while :; do wait || :; done"))
    assert process.stdout.readline() == "ready\n"
    for name in names:
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert process.stdout.readline() == f"{name}\n"
    process.terminate()
    assert process.wait() == 7
    assert box.changes() == ["A last"]


@pytest.mark.parametrize("end", ["exit", "term", "kill"])
def test_no_child_is_left_behind(box, kept, end):
    run = box.pause(f"echo new > new\n{STRAYS}")
    wait_until(lambda: len(box.sleepers()) == 3)
    if end == "exit":
        run.finish()
    elif end == "term":
        run.process.terminate()
        assert run.process.wait() == -signal.SIGTERM
    else:
        run.process.kill()
        wait_until(lambda: box.changes() and not box.sleepers())
    assert box.sleepers() == []
    assert box.changes() == ["A new"]


def test_a_time_limit_asks_first_and_keeps_the_changes(box, kept):
    script = f"trap 'echo bye > bye; exit 0' TERM\n{STRAYS}\nwait"
    assert "time ran out" in box.run(script, "--timeout", "0.7", status=124).stderr
    assert box.sleepers() == []
    assert box.changes() == ["A bye"]
    box.run("exit 4", "--timeout", "5m", status=4)


def test_a_command_that_ignores_its_time_limit_is_killed(box):
    box.create()
    box.run("trap '' TERM; echo new > new; sleep 600", "--timeout", "0.5", status=124)
    assert box.sleepers() == []
    assert box.changes() == ["A new"]


def test_ctrl_c_reaches_the_command_once(box, kept):
    words = [box.program, "run", "ws", "--", sys.executable, "-c", COUNTER]
    terminal = Terminal(box, *words)
    terminal.expect("ready")
    for _ in range(3):
        terminal.type("\x03")
        terminal.expect("interrupted")
    terminal.type("\n")
    terminal.expect("count 3")
    assert terminal.process.wait() == 0


def test_enter_gives_a_shell_with_job_control(box, kept):
    box.env["SHELL"] = "/bin/bash"
    terminal = Terminal(box, box.program, "enter", "ws")
    terminal.type("tty && : </dev/tty && echo $- | grep -q m && echo jobs-$((1+1)) | tee new\n")
    terminal.expect("jobs-2")
    terminal.type("sleep 600\n")
    wait_until(box.sleepers)
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("kill -9 %1; wait; exit 6\nexit 6\n")
    assert terminal.process.wait(20) == 6
    assert box.changes() == ["A new"]


def test_closing_the_terminal_keeps_the_changes(box, kept):
    terminal = Terminal(box, box.program, "enter", "ws", "bash")
    terminal.type("echo new > new; sleep 600\n")
    wait_until(box.sleepers)
    terminal.close.close()
    terminal.process.wait(20)
    wait_until(lambda: box.changes() == ["A new"] and not box.sleepers())


def test_the_outer_shell_stops_and_resumes_a_run(box):
    box.create()
    terminal = Terminal(box, "bash", "--norc")
    script = 'echo ready-$((1+1)); read word; echo "$word" > new'
    terminal.type(f"{box.quoted_program} run ws -- sh -c '{script}'\n")
    terminal.expect("ready-2")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect("read word")
    # The outer shell waits only for its own child. Until the reader has stopped, it takes keys too.
    wait_until(lambda: "T sh" in terminal.processes())
    terminal.type("fg; exit\n")
    terminal.expect("read word")
    terminal.type("typed\n")
    assert terminal.process.wait(20) == 0
    assert box.read("new") == "typed\n"


def test_a_script_has_its_terminal_again_after_enter(box):
    box.create()
    script = f'{box.quoted_program} enter ws bash; echo back-$?; read word; echo "got-$word"'
    terminal = Terminal(box, "sh", "-c", script)
    terminal.type("exit 0\n")
    terminal.expect("back-0")
    terminal.type("it\n")
    terminal.expect("got-it")
