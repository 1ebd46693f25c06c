"""The tools, the policy and the log of a workspace that the kernel has mounted."""

import contextlib
import os
import subprocess

import pytest

pytestmark = pytest.mark.mount

PROTECTED = {"conf/lock.txt": b"locked\n", "logs/a.log": b"one\n", "keys/a.key": b"hunter2\n"}
FILES = PROTECTED | {"free.txt": b"free\n", "keys/notes": b"n\n", "spare/lock.txt": b"spare\n"}


@pytest.fixture
def mount(box):
    box.create(FILES)
    box.sandfs("mount", "ws", "./mnt")
    box.stack.callback(box.sandfs, "unmount", "ws")
    return box.dir / "mnt"


def sh(folder, script):
    return subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, timeout=120)


def test_tools_and_programs_see_each_other_at_once(box, mount):
    agent = box.connect()
    for old, new in [("free", "same"), ("same", "longer"), ("longer", "x")]:
        assert sh(mount, "cat free.txt").stdout == f"{old}\n".encode()
        agent.edit("free.txt", old, new)
        assert (mount / "free.txt").read_text() == f"{new}\n"

    assert not (mount / "made").exists()
    agent("write", path=str(mount / "made/by-tool"), content="tool\n")
    assert (mount / "made/by-tool").read_text() == "tool\n"
    version = agent("read", path="made/by-tool")["version"]
    assert sh(mount, "echo program > made/by-tool").returncode == 0
    assert "program" in agent.read(str(mount / "made/by-tool"))
    stale = agent.result("write", path="made/by-tool", content="", expected_version=version)
    assert stale.is_error
    agent("delete", path="made", recursive=True)
    assert "made" not in os.listdir(mount)

    entries = [it for it in box.json("log", "ws", "--reads") if it["door"] == "nfs"]
    assert "/free.txt" in [path for it in entries for path in it["reads"]]
    assert "/made/by-tool" in [change["path"] for it in entries for change in it["changes"]]


def test_no_program_gets_round_a_policy(box, mount):
    # The kernel has all of it cached when the policy comes.
    assert box.files(mount) == FILES
    rules = ["--read-only", "conf/*.txt", "--append-only", "*.log", "--hide", "keys/*.key"]
    box.sandfs("policy", "ws", *rules)
    assert not (mount / "keys/a.key").exists()
    assert os.listdir(mount / "keys") == ["notes"]

    for path in PROTECTED:
        folder, name = path.split("/")
        for script in [
            f"echo x > {path}",
            f"printf x | dd of={path} conv=notrunc,fsync",
            f"rm {path}",
            f"mv {path} moved",
            f"mv free.txt {path}",
            f"cp free.txt {path}",
            f"ln {path} linked; echo x > linked",
            f"mv {folder} moved; echo x > moved/{name}",
        ]:
            assert sh(mount, script).returncode != 0, script
            with contextlib.suppress(OSError):
                os.rename(mount / "moved", mount / folder)
    assert sh(mount, "cp keys/a.key copied").returncode != 0
    assert sh(mount, "grep -r hunter2 .").stdout == b""
    assert sh(mount, "echo x >> conf/lock.txt").returncode != 0
    assert sh(mount, "cp conf/lock.txt copied; echo x > copied").returncode == 0

    box.sandfs("policy", "ws", "--clear")
    assert {path: (mount / path).read_bytes() for path in PROTECTED} == PROTECTED
    assert sh(mount, "echo x > conf/lock.txt").returncode == 0


def test_an_append_only_file_takes_small_and_large_additions(box, mount):
    box.sandfs("policy", "ws", "--append-only", "*.log")
    large = os.urandom(6 << 20)
    (box.dir / "large").write_bytes(large)
    for script in ["echo two", "echo three", "cat ../large", "cat ../large", "echo end"]:
        ran = sh(mount, f"{script} >> logs/a.log")
        assert ran.returncode == 0, ran
    assert box.bytes("logs/a.log") == b"one\ntwo\nthree\n" + large * 2 + b"end\n"
    assert sh(mount, "echo new >> b.log; echo more >> b.log").returncode == 0
    assert sh(mount, "truncate -s 1 b.log").returncode != 0
    assert (mount / "b.log").read_text() == "new\nmore\n"


def test_allow_hides_all_else_until_it_is_lifted(box, mount):
    assert box.files(mount) == FILES
    box.sandfs("policy", "ws", "--allow", "/conf")
    assert box.files(mount) == {"conf/lock.txt": b"locked\n"}
    for script in ["cat free.txt", "echo x > new", "mv conf/lock.txt out", "ln free.txt conf/in"]:
        assert sh(mount, script).returncode != 0, script
    assert sh(mount, "echo x > conf/new").returncode == 0
    box.sandfs("policy", "ws", "--lift", "/conf")
    assert box.files(mount) == FILES | {"conf/new": b"x\n"}
