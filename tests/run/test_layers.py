"""The overlay's layers, and what the home holds."""

import os
import subprocess

import pytest
from harness.processes import wait_until
from listings import LINES, PROJECT

MIB = 1 << 20
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")


def used(box):
    return int(box.call("du", "-sk", box.home, status=None).stdout.split()[0]) << 10


def test_forks_share_their_parents_layers(box):
    box.create()
    box.run("head -c 20M /dev/urandom > model")
    box.sandfs("fork", "ws", "try", "--count", "5")
    before = used(box)
    for number in range(1, 6):
        box.sh(f"echo {number} > own", f"try-{number}")
        assert box.out("cat own; wc -c < model", ws=f"try-{number}") == f"{number}\n{20 * MIB}\n"
    assert used(box) - before < 2 * MIB and before < 45 * MIB
    assert "layers 20" in box.sandfs("list").stderr
    collected = box.json("gc")
    assert collected["freed"] >= 20 * MIB and collected["home"]["layers"] == 0
    wait_until(lambda: abs(used(box) - sum(collected["home"].values())) < 3 * MIB)


def test_many_runs_in_a_row_keep_the_stack_exact(box):
    box.create()
    box.host(PROJECT, "twin")
    for number in range(40):
        top = f"d{number % 3}"
        script = f"rm -rf {top}; mkdir -p {top}/{number}; echo {number} | tee -a README.md >{top}/f"
        (box.sh if number % 4 == 3 else box.run)(script)
        box.host(script, "twin")
    assert box.seen() == box.stored() == box.real("twin")


def test_layers_are_limited_in_bytes(box):
    box.env["SANDFS_LAYERS_SIZE"] = "8M"
    for number in range(4):
        box.sandfs("create", f"ws{number}")
        box.run("head -c 3M /dev/urandom > data", ws=f"ws{number}")
    wait_until(lambda: len(list(box.home.glob("commands/*/*/data"))) == 2)


def test_naming_the_source_takes_in_its_new_files(box):
    box.host(PROJECT)
    box.run("true", ws="./project")
    box.host("echo new > src/lib/new; mkdir fresh; echo deep > fresh/deep")
    assert "2 paths were added" in box.run("test ! -e fresh", ws="project").stderr
    ran = box.run("cat src/lib/new fresh/deep", ws="./project")
    assert (ran.stdout, ran.stderr) == ("new\ndeep\n", "")


@pytest.fixture
def too_large(box):
    """Has the source count as too large to copy, so that it is the lowest layer itself."""
    box.env["SANDFS_LAYERS_SIZE"] = "4M"
    box.create(PROJECT + "head -c 2M /dev/zero > large")


def test_a_source_that_is_too_large_is_not_copied(box, too_large):
    box.run("mv src moved; echo more >> moved/app.py; rm README.md")
    box.sandfs("fork", "ws", "other")
    box.sh("echo back > README.md; rm -r moved/lib", "other")
    box.host("echo edited > docs/guide.md")
    for name in ["other", "ws"]:
        assert box.seen(name) == box.stored(name)
    assert not list(box.home.glob("commands/*/*/large"))
    box.sandfs("apply", "ws")
    assert box.seen() == box.real() and box.seen("other") == box.stored("other")


def test_an_edit_that_a_command_may_have_missed_there_is_a_conflict(box, too_large):
    box.run("sed s/one/ONE/ src/app.py > draft")
    box.host("sed -i s/five/FIVE/ src/app.py")
    box.run("mv draft src/app.py")
    box.sandfs("apply", "ws", status=3)
    assert box.host("cat src/app.py") == LINES.replace("five", "FIVE")


def test_an_apply_that_would_show_there_is_refused(box, too_large):
    box.sandfs("fork", "ws", "other")
    box.sh("echo > new", "other")
    run = box.pause("echo > own")
    assert "sandfs stop ws" in box.sandfs("apply", "other", status=1).stderr
    box.sandfs("apply", "ws")
    run.finish()
    box.sandfs("apply", "other")


def test_many_large_files_need_few_descriptors(box):
    box.call("sh", "-c", f"ulimit -n 360; {box.quoted_program} daemon start")
    box.create()
    box.run(
        "mkdir node_modules; cd node_modules; for n in $(seq 200); do yes | head -c 1M > $n; done"
    )
    assert box.sh("cat node_modules/200 | wc -c").strip() == str(MIB)


@pytest.fixture
def small_disk(box):
    disk = box.dir / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
    box.stack.callback(subprocess.run, ["umount", "-l", disk])
    box.home = disk / "home"
    box.env["SANDFS_HOME"] = str(box.home)
    box.stack.callback(box.sandfs, "daemon", "stop")
    box.create()
    box.sandfs("create", "other")
    box.sh("echo precious > keep")


@needs_root
@pytest.mark.parametrize("path", ["big", "/tmp/big", "~/.big"])
def test_a_command_that_fills_the_disk_leaves_the_home_usable(box, small_disk, path):
    box.run(f"head -c 100M /dev/urandom > {path}", status=1)
    box.sh("rm -f big")
    box.sandfs("gc", "--drop-undo")
    box.sh("echo x > y", "other")
    assert box.sandfs("apply", "ws").stdout == "A keep\n"


@needs_root
def test_what_cannot_be_taken_in_waits_until_it_is_given_up(box, small_disk):
    ran = box.run("mkdir many; cd many; head -c 100M /dev/urandom | split -b 100k", status=1)
    assert "sandfs stop ws --discard" in ran.stderr
    assert "--discard" in box.json("status", "ws")["warnings"][0]
    box.sandfs("apply", "ws", status=1)
    box.sandfs("stop", "ws", "--discard")
    wait_until(lambda: used(box) < 4 * MIB)
    assert box.sandfs("apply", "ws").stdout == "A keep\n"


@needs_root
def test_a_copy_that_would_not_fit_on_its_disk_is_refused(box, small_disk):
    box.host("mkdir large; head -c 80M /dev/urandom > large/model", ".")
    box.sandfs("create", "large", "./large")
    if box.json("check")["nfs_client"]["ok"]:
        pytest.skip("nothing would be copied")
    refused = box.sandfs("mount", "large", "./disk/copy", status=1).stderr
    assert "would need 80 MiB" in refused and "--via copy" in refused
    assert not (box.dir / "disk/copy").exists()


def test_the_layers_go_with_the_daemon(box):
    box.create("head -c 20M /dev/urandom > model")
    box.sandfs("start", "ws")
    assert used(box) > 20 * MIB
    box.sandfs("daemon", "stop")
    assert used(box) < MIB
