"""What a command can reach of the machine, for whoever runs the tests and for an ordinary user."""

import os
import shutil
import socket
import tempfile

import pytest
from listings import PROJECT


@pytest.mark.usefixtures("via")
def test_the_machine_is_read_only_and_the_home_hidden(box, anyone):
    box.create()
    box.host("echo mine > file", "outside")
    script = f"pwd; id -u; cat ../outside/file; ls -A {box.home}; echo > /dev/null"
    assert box.out(script) == f"{box.project}\n{box.uid}\nmine\n"
    for script in [
        "echo > ../outside/file",
        "rm ../outside/file",
        "mkdir ~/new",
        "mkdir ../home/x",
    ]:
        assert "Read-only" in box.run(script, status=None).stderr
    assert box.host("cat file", "outside") == "mine\n"


def test_temporary_folders_are_private(box, anyone):
    box.create()
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        name = f"{os.path.basename(file.name)}-inside"
        script = f"for d in /tmp /var/tmp /dev/shm; do ls -A $d; echo > $d/{name}; done"
        assert box.out(script) + box.out(script) == ""
    assert not any(os.path.exists(f"{it}/{name}") for it in ["/tmp", "/var/tmp", "/dev/shm"])
    assert box.changes() == []


def test_a_source_and_a_home_in_tmp(box, via):
    folder = box.host("mktemp -d -p /tmp", ".").strip()
    box.stack.callback(shutil.rmtree, folder, ignore_errors=True)
    box.env["SANDFS_HOME"] = f"{folder}/home"
    box.stack.callback(box.sandfs, "daemon", "stop")
    box.host(PROJECT, f"{folder}/project")
    assert box.out("pwd; ls ..; echo > new", ws=f"{folder}/project") == (
        f"{folder}/project\nproject\n"
    )
    assert box.changes("project") == ["A new"]


def test_a_source_that_holds_the_home_is_copied_without_it(box):
    box.env["SANDFS_HOME"] = str(box.project / ".sandfs")
    box.create()
    assert "sandfs's own" in box.run("true", "--via", "overlay", status=1).stderr
    assert box.out("find . -type f | wc -l; echo > new") == "4\n"
    assert box.changes() == ["A new"]


def test_a_source_with_an_awkward_path(box, via):
    folder = "a:b,c\\d e=\udce9"
    box.host(PROJECT, folder)
    box.sandfs("create", "ws", f"./{folder}")
    assert box.out("pwd; echo > new") == f"{box.dir}/{folder}\n"


def test_caches_are_read_and_their_writes_thrown_away(box, anyone):
    box.create()
    caches = ".cache .cargo .npm .gradle .m2 .bun go .local/share/pnpm"
    box.host(f"for d in {caches}; do mkdir -p $d; echo old > $d/file; done", ".")
    script = f"cd; for d in {caches}; do cat $d/file; echo new > $d/file; mkdir $d/more; done"
    assert box.out(script) == box.out(script) == "old\n" * 8
    box.run("echo kept > ~/.cargo/file", "--bind", box.dir / ".cargo")
    assert box.host("cat .cargo/file .npm/file", ".") == "kept\nold\n"


def test_a_cache_that_does_not_exist_yet_can_be_written(box, anyone):
    box.create()
    box.run('mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/tool" "${CARGO_HOME:-$HOME/.cargo}/git"')
    assert not (box.dir / ".cache").exists()


@pytest.mark.usefixtures("via")
def test_at_shows_it_elsewhere(box, anyone):
    box.create()
    box.host("echo covered > file", "there")
    for number, at in enumerate([box.dir / "there", box.dir / "not/yet", "/sandfs-nowhere/deep"]):
        script = f"pwd; echo $SANDFS_ROOT; cat README.md; test ! -e file; echo > {number}"
        assert box.out(script, "--at", at) == f"{at}\n{at}\nreadme\n"
    for script in [f"echo > {box.project}/README.md", "mkdir ../beside", "mkdir /beside-sandfs"]:
        assert "Read-only" in box.run(script, "--at", "/sandfs-nowhere/deep", status=None).stderr
    assert box.changes() == ["A 0", "A 1", "A 2"]
    assert not (box.dir / "not").exists() and not os.path.exists("/sandfs-nowhere")


def test_bind_opens_a_file_or_folder(box, anyone):
    box.create()
    box.host("mkdir out; echo old | tee file > other", ".")
    flags = ["--bind", "out", "--bind", box.dir / "file"]
    box.run("echo a > ~/out/a; echo b > ~/file; ! echo c > ~/other", *flags)
    assert box.host("cat out/a file other", ".") == "a\nb\nold\n"
    assert box.out("echo new > README.md; ls -A ~/home", "--bind", box.dir) == ""
    assert (box.host("cat README.md"), box.changes()) == ("readme\n", ["M README.md"])


def test_no_network_leaves_a_loopback_of_its_own(box, anyone):
    box.create()
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        box.run(script)
        assert "Connection refused" in box.run(script, "--no-network", status=1).stderr


def test_as_root_gives_no_more_rights(box, via, ordinary):
    box.create()
    script = "id -u; stat -c %u README.md; echo new > new; chown 0:0 new; ! mkdir ~/outside"
    assert box.out(script, "--as-root") == "0\n0\n"
    assert box.out("stat -c %u new") == f"{box.uid}\n"
    assert box.changes() == ["A new"]


def test_an_ordinary_users_edits_come_back(box, via, ordinary):
    script = "echo more >> README.md; rm -r src; mkdir src; mv docs src/docs; ln README.md same"
    box.create()
    box.host(PROJECT + script, "twin")
    box.run(script)
    assert box.seen(links=True) == box.real("twin", links=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("path", [".", "README.md", "docs"])
def test_what_has_another_group_in_the_source_is_written_in_a_copy(box, ordinary, path):
    box.create()
    os.chown(box.project / path, -1, 0)
    script = "echo new > docs/new; echo more >> README.md"
    if path != ".":
        assert "Value too large" in box.run(script, "--ephemeral", status=2).stderr
        box.way = ["--via", "copy"]
    box.run(script)
    assert box.changes() == ["M README.md", "A docs/new"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_keeps_owners(box, via):
    box.create(PROJECT + "chown 12:34 README.md docs")
    box.run("echo more >> README.md; echo > docs/new; chown 56:78 docs/new src src/app.py")
    assert box.out("stat -c %u:%g README.md docs docs/new src src/app.py").split() == (
        ["12:34"] * 2 + ["56:78"] * 3
    )


def test_without_namespaces_it_runs_in_a_copy_and_says_so(box, unconfined):
    box.create()
    ran = box.run("echo more >> README.md; echo > ~/outside; test $PWD = $SANDFS_ROOT")
    assert "not kept from the rest of the machine" in ran.stderr
    assert (box.dir / "outside").exists()
    assert (box.host("cat README.md"), box.changes()) == ("readme\n", ["M README.md"])
    for flags in [["--no-network"], ["--as-root"], ["--at", "/there"], ["--via", "overlay"]]:
        ran = box.run("echo started", *flags, status=1)
        assert ran.stdout == "" and "sandfs check" in ran.stderr
    found = box.json("check")
    assert not found["namespaces"]["ok"] and "else copy" in found["run"]["detail"]


def test_check_names_the_way_and_leaves_nothing(box, anyone):
    before = sorted(os.listdir(box.dir))
    found = box.json("check")
    assert found["namespaces"]["ok"] and found["run"]["detail"].endswith("overlay")
    assert sorted(os.listdir(box.dir)) == before
