"""The built-in shell's commands, and that they keep bytes and stay in the workspace."""

import os
import pty
import re
from pathlib import Path

FILES = {
    "a.txt": b"one\ntwo\nthree\n",
    "src/m.py": b"import os\n",
    "src/deep/n.py": b"pass\n",
    "data/d.json": b'{"items": [1, 2]}',
    "data/d.yaml": b"name: y\n",
    "data/d.toml": b'[package]\nname = "t"\n',
    "data/d.csv": b'name,age\n"a, b",3\n',
}


def test_commands(box):
    agent = box.agent(FILES)
    scripts = {
        "cat a.txt | sort | head -2 | tail -1": "three\n",
        "cat > h <<EOF\n$((1 + 2))\nEOF\necho 4 >> h; cat < h": "3\n4\n",
        "echo src/*.py data/d.[ct]*": "src/m.py data/d.csv data/d.toml\n",
        "ls src": "deep\nm.py\n",
        "tree src | grep -c py": "2\n",
        "wc -l < a.txt; stat -c %s a.txt": "3\n14\n",
        "du -s src | cut -f2": "src\n",
        "find src -name '*.py' | sort | xargs cat": "pass\nimport os\n",
        "grep -rn import src": "src/m.py:1:import os\n",
        "rg -l import": "src/m.py\n",
        "sed -n 2p a.txt; awk 'NR == 3 { print $1 }' a.txt": "two\nthree\n",
        "cp a.txt b; sed -i s/two/2/ b; diff -u a.txt b > p; patch -s -R b p; cmp a.txt b": "",
        "mkdir -p x/y; cp -r src x/y; mv x z; cat z/y/src/m.py; rm -r z": "import os\n",
        "jq -c .items data/d.json": "[1,2]\n",
        "yq .name data/d.yaml": "y\n",
        "tomlq -r package.name data/d.toml": "t\n",
        "csv select age data/d.csv": "age\n3\n",
        "tar czf t.tgz src; mkdir t; tar xzf t.tgz -C t; cat t/src/deep/n.py": "pass\n",
        "zip -r z.zip src > /dev/null; unzip z.zip -d u > /dev/null; cat u/src/m.py": "import os\n",
        "cd src; pwd": "/src\n",
        "pwd": "/\n",
    }
    ended = {script: agent("shell", script=script) for script in scripts}
    assert {script: it["stdout"] + it["stderr"] for script, it in ended.items()} == scripts


def test_history_commands(box):
    agent = box.agent(FILES)
    assert agent.sh("echo 1 > n; snapshot one; echo 2 > n; status") == "one\nA n\n"
    assert agent.sh("diff-snap one").endswith("-1\n+2\n")
    assert agent.sh("restore one; cat n; snapshots") == "1\none\n"
    assert "there are one" in agent("shell", script="restore two")["stderr"]


def test_status_and_stderr_are_reported(box):
    agent = box.agent({})
    script = "echo out; echo err >&2; exit 7"
    assert agent.text("shell", script=script) == "out\n[stderr]\nerr\n[exit status 7]"
    assert agent("shell", script="if then")["exit_code"] == 2


def test_symlinks(box):
    agent = box.agent(FILES | {"file": Path("a.txt"), "dir": Path("src"), "loop": Path("loop")})
    assert agent.sh("readlink file; cat dir/m.py; echo 4 >> file") == "a.txt\nimport os\n"
    assert agent.sh("test -L file && test -f file && test -d dir && ls dir/") == "deep\nm.py\n"
    assert agent("shell", script="cat loop")["exit_code"] != 0
    agent.sh("ln -s ../a.txt src/up; cp file plain; rm -r dir; mv file moved")
    text = FILES["a.txt"] + b"4\n"
    links = {"src/up": Path("../a.txt"), "moved": Path("a.txt"), "loop": Path("loop")}
    assert box.files() == FILES | links | {"a.txt": text, "plain": text}


def test_modes_survive(box):
    box.fill({"run.sh": "echo old\n"})
    (box.project / "run.sh").chmod(0o755)
    box.agent({}).sh("sed -i s/old/new/ run.sh; cp run.sh b; mv b /tmp/b; mv /tmp/b c")
    copy = box.copy()
    assert [os.access(copy / name, os.X_OK) for name in ["run.sh", "c"]] == [True, True]


def test_no_host_file_program_or_variable_is_reached(box):
    outside, program = box.dir / "outside", box.dir / "program"
    outside.write_text("private\n")
    program.write_text(f"#!/bin/sh\necho ran > {outside}\n")
    program.chmod(0o755)
    box.env["HOST_ONLY"] = "private"
    agent = box.agent({"link": outside, "up": Path("../outside")})
    for script in [f"cat {outside}", "cat link", "cat up", "cat ../outside", str(program)]:
        ended = agent("shell", script=script)
        assert (ended["exit_code"] != 0, ended["stdout"]) == (True, ""), script
    for name in ["curl", "wget", "ssh", "git", "sandfs", "cargo"]:
        assert agent("shell", script=name)["exit_code"] == 127, name
    assert "private" not in agent.sh("env; echo $HOST_ONLY")
    agent("shell", script=f"echo x > link; echo x > up; echo x > {outside}")
    assert outside.read_text() == "private\n"


def test_tmp_is_scratch(box):
    agent = box.agent(FILES)
    ended = agent("shell", script="sort a.txt > /tmp/s; cp /tmp/s sorted")
    assert "/tmp" in ended["stderr"]
    assert agent.sh("ls /tmp") == ""
    assert box.changes() == ["A sorted"]


def test_the_command_passes_on_input_output_and_status(box):
    box.create(FILES)
    data = bytes(range(256))
    assert box.sandfs_bytes("sh", "ws", "-c", "cat > in; cat in", stdin=data).stdout == data
    ran = box.sandfs_bytes(
        "sh", "ws", "-c", 'echo "$2"; echo e >&2; exit 7', "--", "a", "b c", status=7
    )
    assert (ran.stdout, ran.stderr) == (b"b c\n", b"e\n")
    assert box.output("sh", "ws", stdin=b"cd src\ncat m.py\n") == "import os\n"
    assert box.output("sh", "ws", "-n", "-c", "cat", stdin=b"unread") == ""
    assert box.json("sh", "ws", "-c", "echo x") == {"exit_code": 0, "stdout": "x\n", "stderr": ""}


def test_a_script_saved_on_windows_runs_or_is_refused(box):
    box.create({})
    ran = box.sandfs_bytes("sh", "ws", stdin=b"\xef\xbb\xbfmkdir d\r\necho x > f\r\n", status=None)
    assert box.changes() == (["A d", "A f"] if ran.returncode == 0 else [])


def test_the_command_converses_on_a_terminal(box):
    box.create(FILES | {"src/escape": "\x1b[2J\n"})
    ours, theirs = pty.openpty()
    box.stack.callback(os.close, ours)
    shell = box.spawn_sandfs("sh", "ws", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def enter(line):
        os.write(ours, line.encode())
        shown = b""
        while not re.search(rb"(^|\n)(ws:\S+\$|>) $", shown):
            shown += os.read(ours, 4096)
        return shown.decode()

    assert enter("") == "ws:/$ "
    assert enter("cd src; x=4; twice() { echo $(($1 * 2)); }\n").endswith("ws:/src$ ")
    assert enter("for n in 1; do\n").endswith("> ")
    assert "\n8\r\n" in enter("twice $x; done\n")
    assert "\x1b" not in enter("cat escape\n")
    for line in ["cat >new <<EOF\n", "text\n", "EOF\n"]:
        enter(line)
    assert box.bytes("src/new") == b"text\n"
    os.write(ours, b"exit 3\n")
    assert shell.wait() == 3
