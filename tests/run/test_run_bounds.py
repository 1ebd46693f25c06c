"""What a command can reach of the machine, for whoever runs the tests and for an ordinary user."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest
from harness.processes import wait_until
from listings import PROJECT

# Runs a program under a seccomp filter that answers landlock_create_ruleset with ENOSYS.
WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.usefixtures("via")
def test_the_machine_is_read_only_and_the_home_hidden(box, each_user):
    box.create()
    box.host("echo mine > file", "outside")
    script = f"pwd; id -u; cat ../outside/file; ls -A {box.home}; echo > /dev/null"
    assert box.out(script) == f"{box.project}\n{box.uid}\nmine\n"
    for script in [
        "echo > ../outside/file",
        "rm ../outside/file",
        "mkdir ../outside/new",
        "mkdir ../home/x",
    ]:
        assert "Read-only" in box.run(script, status=None).stderr
    assert box.host("cat file", "outside") == "mine\n"


def test_temporary_folders_are_private(box, each_user):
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


def test_caches_are_read_and_their_writes_stay_with_the_workspace(box, each_user):
    box.create()
    caches = ".cache .cargo .npm .gradle .m2 .bun go .local/share/pnpm .any-tool"
    box.host(f"for d in {caches}; do mkdir -p $d; echo old > $d/file; done", ".")
    script = f"cd; for d in {caches}; do cat $d/file; echo new > $d/file; mkdir -p $d/more; done"
    assert box.out(script, "--ephemeral") == box.out(script) == "old\n" * 9
    assert box.out(script, "--ephemeral") == box.out(script) == "new\n" * 9
    box.run("echo kept > ~/.cargo/file", "--bind", box.dir / ".cargo")
    assert box.host("cat .cargo/file .npm/file", ".") == "kept\nold\n"


def test_a_fork_starts_with_its_parents_downloads_and_keeps_its_own(box, each_user):
    box.create()
    box.host("mkdir -p .tool/old; echo > .tool/old/file", ".")
    box.run("echo parent > ~/.tool/a; rm -r ~/.tool/old")
    box.sandfs("fork", "ws", "other")
    box.run("echo fork | tee -a ~/.tool/a > ~/.tool/b; mkdir ~/.tool/old", ws="other")
    box.run("echo later > ~/.tool/c")
    box.run("rm ~/.tool/b; echo > ~/.tool/old/new", ws="other")
    box.kill_daemon()
    look = "cd ~/.tool; find . -mindepth 1 | sort | xargs; cat a"
    assert box.out(look) == "./a ./c\nparent\n"
    box.sandfs("delete", "ws")
    box.sandfs("gc")
    assert box.out(look, ws="other") == "./a ./old ./old/new\nparent\nfork\n"
    box.sandfs("gc", "--drop-tools")
    assert box.out("ls ~/.tool", ws="other") == "old\n"


@pytest.mark.parametrize("has_mount", [False, True])
def test_a_settings_file_is_saved_by_rename(box, ordinary_user, has_mount):
    """A home directory that holds a mount cannot be a layer as a whole."""
    box.create()
    box.host("echo old > .tool.json; mkdir -p .local/deep/disk Documents", ".")
    if has_mount:
        if os.geteuid() != 0:
            pytest.skip("only root can mount")
        subprocess.run(["mount", "-t", "tmpfs", "none", box.dir / ".local/deep/disk"], check=True)
        box.stack.callback(subprocess.run, ["umount", "-l", box.dir / ".local/deep/disk"])
    script = (
        "cd; (cat .tool.json; echo new) > .draft; mv .draft .tool.json; echo x >> .local/deep/f"
    )
    box.run(script)
    assert (
        box.out(f"{script}; ! touch Documents/f; cat .tool.json .local/deep/f")
        == "old\nnew\nnew\nx\nx\n"
    )
    assert box.host("cat .tool.json; ls .local/deep", ".") == "old\ndisk\n"


def test_a_file_put_in_the_home_directory_is_named(box):
    box.create()
    notes = box.run("echo > ~/report.txt").stderr
    assert "report.txt was written in the sandbox only" in notes and "--bind" in notes
    assert not (box.dir / "report.txt").exists()
    assert box.run("echo > ~/.quiet").stderr == ""


def test_saved_binds_are_made_if_need_be(box, each_user):
    box.create()
    config = box.dir / ".config/sandfs/config.toml"
    box.host("touch config.toml", config.parent)
    config.write_bytes(b'\xef\xbb\xbf[run]\r\nbind = ["~/.agent", "~/out/log.txt"]  # mine\r\n')
    box.run(
        "echo a > ~/.agent/a; echo b > ~/out/log.txt; echo c > ~/new/c", "--bind", box.dir / "new"
    )
    assert box.host("cat .agent/a out/log.txt new/c", ".") == "a\nb\nc\n"
    for text, named in [
        ("[run]\nbinds = []", "line 2"),
        ('[run]\nbind = ["out"]', "must begin"),
        ("[run", "line 1"),
    ]:
        config.write_text(text)
        ran = box.run("echo started", status=1)
        assert ran.stdout == "" and named in ran.stderr and "config.toml" in ran.stderr


def test_a_venv_and_an_agent_under_tmp_are_reached(box, each_user):
    box.create()
    folder = box.host("mktemp -d -p /tmp", ".").strip()
    box.stack.callback(shutil.rmtree, folder, ignore_errors=True)
    box.host("python3 -m venv --without-pip venv; echo > other; mkdir s", folder)
    box.host("ssh-keygen -q -t ed25519 -N '' -f key", folder)
    box.spawn("ssh-agent", "-D", "-a", f"{folder}/s/agent")
    box.env["SSH_AUTH_SOCK"] = f"{folder}/s/agent"
    wait_until(lambda: box.call("ssh-add", f"{folder}/key", status=None).returncode == 0)
    script = f"""{folder}/venv/bin/python -c 'import sys; print(sys.prefix)'
        ssh-add -l | wc -l; ls {folder}"""
    assert box.out(f"{script}; ! touch {folder}/venv/x") == f"{folder}/venv\n1\ns\nvenv\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_ssh_takes_a_drop_in_that_root_owns(box, ordinary_user):
    box.create()
    (box.dir / "site").mkdir(0o755)
    (box.dir / "site/10-site.conf").write_text("ServerAliveInterval 7\n")
    user = f"setpriv --reuid {box.uid} --regid {box.uid} --clear-groups"
    inner = f"{box.quoted_program} daemon stop; {box.quoted_program} run ws -- ssh -TG host.invalid"
    script = f"mount --bind site /etc/ssh/ssh_config.d && {user} sh -c '{inner}'"
    ran = subprocess.run(
        ["unshare", "-m", "sh", "-c", script],
        cwd=box.dir,
        env=box.env,
        capture_output=True,
        text=True,
    )
    assert "serveraliveinterval 7" in ran.stdout, ran.stderr


def test_a_cache_that_does_not_exist_yet_can_be_written(box, each_user):
    box.create()
    box.run('mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/tool" "${CARGO_HOME:-$HOME/.cargo}/git"')
    assert not (box.dir / ".cache").exists()


@pytest.mark.usefixtures("via")
def test_at_shows_it_elsewhere(box, each_user):
    box.create()
    box.host("echo covered > file", "there")
    for number, at in enumerate([box.dir / "there", box.dir / "not/yet", "/sandfs-nowhere/deep"]):
        script = f"pwd; echo $SANDFS_ROOT; cat README.md; test ! -e file; echo > {number}"
        assert box.out(script, "--at", at) == f"{at}\n{at}\nreadme\n"
    for script in [f"echo > {box.project}/README.md", "mkdir ../beside", "mkdir /beside-sandfs"]:
        assert "Read-only" in box.run(script, "--at", "/sandfs-nowhere/deep", status=None).stderr
    assert box.changes() == ["A 0", "A 1", "A 2"]
    assert not (box.dir / "not").exists() and not os.path.exists("/sandfs-nowhere")


def test_bind_opens_a_file_or_folder(box, each_user):
    box.create()
    box.host("mkdir out; echo old | tee file > other", ".")
    flags = ["--bind", "out", "--bind", box.dir / "file"]
    box.run("echo a > ~/out/a; echo b > ~/file; ! echo c > ~/other", *flags)
    assert box.host("cat out/a file other", ".") == "a\nb\nold\n"
    assert box.out("echo new > README.md; ls -A ~/home", "--bind", box.dir) == ""
    assert (box.host("cat README.md"), box.changes()) == ("readme\n", ["M README.md"])


def test_no_network_leaves_a_loopback_of_its_own(box, each_user):
    box.create()
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        box.run(script)
        assert "Connection refused" in box.run(script, "--no-network", status=1).stderr


def test_as_root_gives_no_more_rights(box, via, ordinary_user):
    box.create()
    script = "id -u; stat -c %u README.md; echo new > new; chown 0:0 new; ! mkdir ~/project/../../x"
    assert box.out(script, "--as-root") == "0\n0\n"
    assert box.out("stat -c %u new") == f"{box.uid}\n"
    assert box.changes() == ["A new"]


def test_an_ordinary_users_edits_come_back(box, via, ordinary_user):
    script = "echo more >> README.md; rm -r src; mkdir src; mv docs src/docs; ln README.md same"
    box.create()
    box.host(PROJECT + script, "twin")
    box.run(script)
    assert box.seen(links=True) == box.real("twin", links=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("path", [".", "README.md", "docs"])
def test_what_has_another_group_in_the_source_can_be_written(box, ordinary_user, path):
    box.create()
    os.chown(box.project / path, -1, 0)
    script = "echo new > docs/new; echo more >> README.md"
    box.run(script)
    assert box.changes() == ["M README.md", "A docs/new"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_keeps_owners(box, via):
    box.create(PROJECT + "chown 12:34 README.md docs")
    box.run("echo more >> README.md; echo > docs/new; chown 56:78 docs/new src src/app.py")
    assert box.out("stat -c %u:%g README.md docs docs/new src src/app.py").split() == (
        ["12:34"] * 2 + ["56:78"] * 3
    )


def test_without_namespaces_landlock_keeps_it_in_a_copy(box, unconfined):
    box.create()
    box.host("echo mine > file", "outside")
    script = """echo more >> README.md; test $PWD = $SANDFS_ROOT; mktemp >/dev/null
        mv src docs/src; mv docs/src ."""
    ran = box.run(
        f"{script}; mkdir -p $XDG_CACHE_HOME; echo kept > $XDG_CACHE_HOME/file; cat ~/outside/file"
    )
    assert (ran.stdout, ran.stderr) == ("mine\n", "")
    assert box.out("cat $XDG_CACHE_HOME/file") == "kept\n"
    box.host("mkdir -p go/bin; echo tool > go/bin/tool", ".")
    in_go = "mkdir -p ${GOCACHE:?} ${GOPATH:?}/pkg/sumdb; cat $GOPATH/bin/tool"
    assert box.out(in_go) == "tool\n"
    for script in [
        "echo > ~/new",
        "rm ~/outside/file",
        f"echo > {box.project}/README.md",
        f"cat {box.home}/store/format",
    ]:
        assert "Permission denied" in box.run(script, "--ephemeral", status=None).stderr
    box.run("echo bound > ~/outside/file", "--bind", "outside")
    assert box.host("cat file", "outside") == "bound\n"
    assert (box.host("cat README.md"), box.changes()) == ("readme\n", ["M README.md"])
    for flags in [["--no-network"], ["--as-root"], ["--at", "/there"], ["--via", "overlay"]]:
        ran = box.run("echo started", *flags, status=1)
        assert ran.stdout == "" and "sandfs check" in ran.stderr
    found = box.json("check")
    assert not found["namespaces"]["ok"] and "else copy" in found["run"]["detail"]
    assert all(
        it in found["namespaces"]["detail"] for it in ["Landlock", "userns,", "apparmor_parser"]
    )


def test_with_no_means_to_confine_it_warns_before_the_command_starts(box, unconfined):
    box.create()
    words = [
        sys.executable,
        "-c",
        WITHOUT_LANDLOCK,
        *box.words("echo started >&2; echo > ~/outside"),
    ]
    warning, started = box.call(*words).stderr.splitlines()
    assert "not kept from the rest of the machine" in warning and started == "started"
    assert (box.dir / "outside").exists()


def test_check_names_the_way_and_leaves_nothing(box, each_user):
    before = sorted(os.listdir(box.dir))
    found = box.json("check")
    assert found["namespaces"]["ok"] and found["run"]["detail"].endswith("overlay")
    assert sorted(os.listdir(box.dir)) == before
