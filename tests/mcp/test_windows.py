"""The Windows build under Wine: its daemon and command, and Linux's libnfs as its client."""

import json
import subprocess
import time

import pytest

pytestmark = pytest.mark.windows
PROJECT = {"README.md": "readme\n", "src/app.py": "".join(f"{n}\n" for n in range(20))}


def nfs(box, tool, name, path, *before, status=0):
    """One call of libnfs, which mounts anew and so needs a new ticket."""
    share, options = box.json("export", name)["url"].split("?")
    words = [f"nfs-{tool}", *before, f"{share}{path}?{options}"]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)
    assert (ran.returncode == 0) == (status == 0), ran
    return ran.stdout


def test_a_linux_client_reads_writes_and_forks(box):
    box.create(PROJECT)
    box.fill({"upload": b"\0\xff" * 1_500_000}, box.dir)
    assert nfs(box, "cat", "ws", "/README.md") == "readme\n"
    nfs(box, "cp", "ws", "/first", box.dir / "upload")
    box.sandfs("fork", "ws", "try")
    nfs(box, "cp", "try", "/second", box.dir / "upload")
    listed = [line.split()[-1] for line in nfs(box, "ls", "try", "").splitlines()]
    assert sorted(listed) == ["README.md", "first", "second", "src"]
    assert (box.changes(), box.changes("try")) == (["A first"], ["A first", "A second"])
    assert box.bytes("second", "try") == (box.dir / "upload").read_bytes()
    assert sorted(box.files(box.project)) == sorted(PROJECT)


def test_only_a_fresh_ticket_gets_in(box):
    box.create(PROJECT)
    share = box.json("export", "ws")
    urls = [share["url"], share["url"], share["url"].replace(share["path"], "/ws")]
    ended = [subprocess.run(["nfs-ls", it], capture_output=True, check=False) for it in urls]
    assert [b"README.md" in it.stdout for it in ended] == [True, False, False]
    assert share["mount_command"].startswith('mount.exe -o "nolock,anon,')
    assert share["mount_command"].split()[-2] == "\\\\127.0.0.1\\" + share["path"][1:]
    linux = box.json("export", "ws", "--client", "linux")["mount_command"]
    assert f"port={share['port']}," in linux


def test_apply_merges_and_can_be_undone(box):
    box.fill(PROJECT)
    box.sandfs("create", "ws", ".\\project")
    box.sandfs(
        "sh", "ws", "-c", "sed -i 1s/0/ours/ src/app.py; rm README.md; mkdir d; echo x > d/f"
    )
    box.fill({"src/app.py": PROJECT["src/app.py"] + "theirs\n"})
    before = box.files(box.project)
    assert box.output("changes", "ws", "--", "src\\app.py") == "M src/app.py\n"
    box.sandfs("apply", "ws")
    merged = ("ours" + PROJECT["src/app.py"][1:] + "theirs\n").encode()
    assert box.files(box.project) == {"d/f": b"x\n", "src/app.py": merged}
    box.sandfs("apply", "ws", "--undo")
    assert box.files(box.project) == before


@pytest.mark.parametrize("name", ["con.txt", "a:b", '"..\\\\out"', "readme.MD"])
def test_a_name_that_windows_cannot_have_is_a_conflict(box, name):
    box.agent(PROJECT)("write", path=name, content="x")
    said = json.loads(box.output("--json", "apply", "ws", status=3))
    assert [it["kind"] for it in said["conflicts"]] == ["bad_name"]
    assert box.files(box.project) == {path: text.encode() for path, text in PROJECT.items()}
    assert not (box.dir / "out").exists()


def test_an_agent_can_write_paths_as_windows_does(box):
    agent = box.agent(PROJECT)
    [source] = box.json("status", "ws")["sources"]
    for path in ["src\\app.py", f"{source}\\src\\app.py"]:
        assert agent("read", path=path)["path"] == "/src/app.py"
    assert agent.sh("cp -r src new; find new -type f; grep -rl 19 new") == "new/app.py\n" * 2


def test_run_takes_the_changes_back(box):
    box.create(PROJECT)
    script = "type README.md && echo made> src\\new.txt && del README.md && exit 5"
    assert box.output("run", "ws", "--", "cmd", "/C", script, status=5).strip() == "readme"
    assert box.changes() == ["D README.md", "A src/new.txt"]
    box.sandfs("undo", "ws")
    assert box.changes() == []
    endless = "for /L %n in (1,0,2) do @rem"
    box.sandfs("run", "ws", "--timeout", "0.5", "--", "cmd", "/C", endless, status=124)


def test_cmd_gets_a_line_with_quotes_as_it_is(box):
    box.create({"a b.txt": "spaced\n"})
    printed = box.output("run", "ws", "--", "cmd", "/C", 'type "a b.txt" && echo "x  y"')
    assert printed.splitlines() == ["spaced", '"x  y"']


def test_a_program_is_found_by_its_ending(box):
    # As with npm, a script for sh lies beside the one for Windows.
    box.create({"bin/tool": "#!/bin/sh\n", "bin/tool.cmd": "@echo tool %1\r\n"})
    assert box.output("run", "ws", "--", "bin\\tool", "near").strip() == "tool near"
    box.sandfs("run", "ws", "--", "tool", status=127)
    box.env["WINEPATH"] = f"Z:{box.project}/bin".replace("/", "\\")
    assert box.output("run", "ws", "--", "tool", "far").strip() == "tool far"


def test_a_killed_daemon_comes_back_with_all(box):
    box.create(PROJECT)
    box.sandfs("sh", "ws", "-c", "echo kept > note")
    first = box.json("daemon", "status")
    box.sandfs("run", "ws", "--", "taskkill", "/F", "/PID", str(first["pid"]), status=None)
    deadline = time.monotonic() + 60
    while (now := box.json("daemon", "status"))["pid"] in (None, first["pid"]):
        assert time.monotonic() < deadline
    assert (now["port"], nfs(box, "cat", "ws", "/note")) == (first["port"], "kept\n")


def test_mounting_says_what_it_needs(box):
    box.create(PROJECT)
    by_nfs = box.sandfs_bytes("mount", "ws", ".\\folder", "--via", "nfs", status=1)
    assert b"drive letter" in by_nfs.stderr
    assert b"Client for NFS" in box.sandfs_bytes("mount", "ws", "Y:", status=1).stderr
    assert b"is a copy" in box.sandfs_bytes("mount", "ws", ".\\folder").stderr
    box.sandfs("unmount", ".\\folder")


def test_a_copy_follows_a_rename_that_changes_only_case(box):
    box.create(PROJECT)
    box.sandfs("mount", "ws", ".\\copy")
    box.sandfs("sh", "ws", "-c", "mv README.md Readme.md; mv src SRC")
    expected = {"Readme.md": b"readme\n", "SRC/app.py": PROJECT["src/app.py"].encode()}
    assert box.files(box.dir / "copy") == expected
    (box.dir / "copy/Readme.md").rename(box.dir / "copy/readme.md")
    (box.dir / "copy/SRC").rename(box.dir / "copy/Src")
    assert box.output("sh", "ws", "-c", "find . -type f | sort") == "./Src/app.py\n./readme.md\n"
