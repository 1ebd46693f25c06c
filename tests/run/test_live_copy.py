"""Copy directories: real files that are kept in step with a workspace."""

import asyncio
import json
import mmap
import os
import signal
import subprocess
import sys

import pytest
import sandfs
from harness.processes import wait_until
from listings import LINES, PROJECT
from test_run_return import EDITS

pytestmark = pytest.mark.usefixtures("each_user")


def mount(box, *flags, script=PROJECT):
    box.create(script)
    box.sandfs("mount", "ws", "./copy", "--via", "copy", *flags)
    return box.dir / "copy"


def test_the_readmes_first_lines_need_no_root_and_no_client(box):
    box.host(PROJECT)
    box.cwd, box.env["PATH"] = box.project, ""
    if box.uid == 0 and box.json("check")["nfs_client"]["ok"]:
        pytest.skip("this would be a mount")
    for words in [["mount", ".", "ws/base"], ["fork", "ws/base", "ws/try"]]:
        (note,) = box.sandfs(*words).stderr.splitlines()
        assert f"{words[2]} is a copy" in note
    with open(box.project / "ws/try/README.md", "a") as file:
        file.write("idea\n")
    assert "+idea" in box.sandfs("diff", "ws/try").stdout
    assert box.sandfs("apply", "ws/try").stdout == "M README.md\n"
    assert (box.project / "README.md").read_text() == "readme\nidea\n"
    box.sandfs("refresh", "try")
    assert os.listdir(box.project / "ws/try/ws") == []
    assert box.json("list")[1]["copies"] == [str(box.project / "ws/try")]


@pytest.mark.parametrize("name", EDITS)
def test_a_programs_edits_are_in_the_workspace(box, name):
    mount(box)
    assert box.real("copy", times=True) == box.real(times=True)
    box.host(EDITS[name], "copy")
    wanted = box.real("copy", times=True, links=True)
    assert box.seen(times=True, links=True) == wanted == box.real("copy", times=True, links=True)
    box.sandfs("undo", "ws")
    assert box.real("copy") == box.real()


def test_edits_made_through_sandfs_are_in_the_copy(box):
    script = """echo more >> README.md; rm docs/guide.md; mv src moved; mkdir -p a/b; echo c > a/b/c
    ln -s README.md link; ln README.md same; chmod 600 moved/app.py; rm -r docs; echo file > docs
    chmod 555 a/b"""
    mount(box)
    box.host(PROJECT + script, "twin")
    box.sh(script)
    assert box.real("copy", links=True) == box.real("twin", links=True)
    box.sh("echo again >> same; echo d > a/b/d")
    assert box.host("tail -n 1 README.md; cat a/b/d; stat -c %a a/b", "copy") == "again\nd\n555\n"


def test_a_program_that_keeps_a_file_open_goes_on_writing_to_the_workspace(box):
    with open(mount(box) / "README.md", "ab", buffering=0) as log:
        log.write(b"1\n")
        box.sh("sed -i s/readme/edited/ README.md")
        log.write(b"2\n")
        box.sh("mv README.md docs/renamed")
        log.write(b"3\n")
        assert box.read("docs/renamed") == "edited\n1\n2\n3\n"


def test_writes_to_mapped_memory_are_there_once_the_file_is_closed(box):
    with open(mount(box) / "README.md", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"R"
        os.utime(file.name)
        assert box.read("README.md") == "Readme\n"
        memory[1:2] = b"E"
    assert box.read("README.md") == "REadme\n"


def test_a_write_through_one_name_reaches_the_other(box):
    mount(box)
    box.host("ln README.md docs/same", "copy")
    box.changes()
    box.host("echo more >> docs/same", "copy")
    assert box.read("README.md") == "readme\nmore\n"


def test_a_link_to_a_file_outside_is_not_written_through(box):
    mount(box)
    box.host(
        "echo cached > cache; ln cache copy/linked; ln -s ../outside copy/door; mkdir outside", "."
    )
    box.sh("echo own > linked; rm door; mkdir door; echo in > door/in")
    assert box.host("cat cache copy/linked; ls outside", ".") == "cached\nown\n"


def test_an_edit_in_the_source_shows_in_the_copy(box):
    copy = mount(box)
    box.host("echo edited > README.md; rm docs/guide.md")
    wait_until(lambda: (copy / "README.md").read_text() == "edited\n")
    assert not (copy / "docs/guide.md").exists()
    assert box.changes() == []


def test_what_happened_while_no_daemon_ran_is_caught_up(box):
    mount(box)
    box.host("echo first > first", "copy")
    box.changes()
    box.kill_daemon()
    box.host("mv src moved; echo more >> moved/app.py; rm first; echo new > new", "copy")
    box.host("echo edited > README.md")
    renamed = {it["path"]: it.get("renamed_from") for it in box.json("changes", "ws")}
    assert (
        renamed["/moved/app.py"] == "/src/app.py" and "/new" in renamed and "/first" not in renamed
    )
    assert box.host("cat README.md", "copy") == "edited\n"


def test_after_a_power_cut_a_file_that_was_cut_short_replaces_nothing(box):
    copy = mount(box)
    box.sh("echo written before the cut > new")
    box.sandfs("daemon", "stop")
    (record,) = box.home.glob("copies/*/record.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"boot": "another"}))
    before = (copy / "new").stat()
    os.truncate(copy / "new", 0)
    os.utime(copy / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    box.host("echo mine > README.md", "copy")
    assert box.read("new") == (copy / "new").read_text() == "written before the cut\n"
    assert box.changes() == ["M README.md", "A new"]


def test_lost_events_lead_to_a_scan(box):
    mount(box)
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        limit = int(file.read())
    pid = box.json("daemon", "status")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        for number in range(limit + 10):
            os.utime(box.dir / "copy/src" / ["app.py", "lib"][number % 2])
        box.host("echo more >> docs/guide.md", "copy")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert box.changes() == ["M docs/guide.md"]


@pytest.mark.parametrize("has_daemon", [True, False])
@pytest.mark.parametrize(
    "loss", ["rm -rf copy", "mv copy moved", "rm -rf copy; mkdir copy; echo > copy/other"]
)
def test_a_copy_that_is_lost_as_a_whole_is_detached(box, loss, has_daemon):
    mount(box)
    box.host("echo new > new; rm README.md", "copy")
    assert box.changes() == ["D README.md", "A new"]
    if not has_daemon:
        box.kill_daemon()
    box.host(loss, ".")
    ran = box.sandfs("changes", "ws")
    assert ran.stdout == "D README.md\nA new\n" and "detached" in ran.stderr
    assert "detached" in box.json("status", "ws")["warnings"][0]
    box.sh("echo later > later")
    assert not list(box.dir.glob("*/later"))
    box.sandfs("unmount", "./copy")
    assert box.sandfs("changes", "ws").stderr == ""


def test_a_slow_removal_of_the_whole_copy_deletes_nothing(box):
    mount(box, script="for n in $(seq 200); do echo $n > $n; done")
    slowly = """import os, time
for name in os.listdir("copy"):
    os.remove("copy/" + name)
    print(flush=True)
    time.sleep(0.001)
os.rmdir("copy")"""
    remover = box.spawn("python3", "-c", slowly)
    for _ in range(50):
        remover.stdout.readline()
    assert box.changes() == []
    assert remover.wait() == 0 and box.changes() == []


def test_unmount_takes_in_the_changes_and_then_removes_it(box):
    copy = mount(box)
    box.host("mkdir -p a/b; echo new > a/b/new; ln a/b/new same; chmod 500 a/b", "copy")
    user = box.spawn("sleep", "600", cwd=copy)
    assert "sleep" in box.sandfs("unmount", "./copy", status=1).stderr
    user.kill()
    user.wait()
    box.sandfs("unmount", "ws")
    assert not copy.exists()
    box.kill_daemon()
    assert box.changes() == ["A a/b/new", "A same"]
    assert box.names() == ["ws"]


def test_what_a_policy_refuses_stays_in_sight(box):
    copy = mount(box)
    box.sandfs("policy", "ws", "--read-only", "README.md", "--hide", "docs")
    assert not (copy / "docs").exists()
    box.host("echo mine > README.md; echo new > new", "copy")
    for _ in range(2):
        assert box.changes() == ["A new"]
        assert "README.md" in box.json("status", "ws")["warnings"][0]
        box.kill_daemon()
    for words in [["unmount", "ws"], ["delete", "ws"]]:
        assert "--force" in box.sandfs(*words, status=1).stderr
    assert (copy / "README.md").read_text() == "mine\n"
    box.sandfs("policy", "ws", "--clear")
    assert box.changes() == ["M README.md", "A new"]
    assert (copy / "docs/guide.md").exists() and box.json("status", "ws")["warnings"] == []


def test_a_read_only_copy_and_a_snapshots_take_nothing_in(box):
    mount(box, "--read-only")
    box.sandfs("snapshot", "ws", "early")
    box.sh("echo later > later")
    box.sandfs("mount", "ws@early", "./early", "--via", "copy")
    box.host("echo > copy/new; echo > early/new; test -e copy/later; test ! -e early/later", ".")
    assert box.changes() == ["A later"]
    for folder in ["./copy", "./early"]:
        assert "not kept" in box.sandfs("unmount", folder, "--force").stderr
        assert not (box.dir / folder).exists()


def test_delete_asks_about_the_copys_changes_and_removes_it(box):
    copy = mount(box)
    box.host("echo new > new", "copy")
    assert "not applied" in box.sandfs("delete", "ws", status=1).stderr
    box.sandfs("delete", "./copy", "--force")
    assert not copy.exists() and box.names() == []


def test_bad_places_are_refused(box):
    mount(box)
    box.sandfs("fork", "ws", "other")
    for folder, named in [
        ("./copy", "copy of the workspace ws"),
        ("./copy/new", "outside"),
        ("./project", "empty"),
    ]:
        assert named in box.sandfs("mount", "other", folder, "--via", "copy", status=1).stderr
    box.sandfs("mount", "ws", "./copy")
    assert box.changes() == []


def test_a_very_large_copy_must_be_asked_for(box):
    box.create(PROJECT + "truncate -s 9G huge")
    box.env["PATH"] = ""
    if box.json("check")["reflinks"]["ok"] or (
        box.uid == 0 and box.json("check")["nfs_client"]["ok"]
    ):
        pytest.skip("nothing would be copied")
    assert "--via copy" in box.sandfs("mount", "ws", "./deep/copy", status=1).stderr
    assert not (box.dir / "deep").exists()


def test_a_file_that_cannot_be_read_is_a_warning(box, each_user):
    if each_user == "root":
        pytest.skip("root reads all")
    box.create(PROJECT + "chmod 000 docs/guide.md")
    assert "docs/guide.md" in box.sandfs("mount", "ws", "./copy", "--via", "copy").stderr
    box.kill_daemon()
    assert box.changes() == []


def test_a_venv_in_a_copy_works_on_the_copy(box):
    box.host(PROJECT + "python3 -m venv --without-pip .venv; echo 'NAME = __file__' > src/own.py")
    (site,) = box.project.glob(".venv/lib/*/site-packages")
    where = "import own, sys; print(sys.prefix, own.NAME)"
    box.host(f"echo {box.project}/src > {site}/own.pth")
    box.host(f"printf '#!%s\\n%s\\n' $PWD/.venv/bin/python '{where}' > .venv/bin/where")
    box.host("chmod +x .venv/bin/where")
    before = box.real(times=True)
    box.sandfs("mount", "./project", "./copy", "--via", "copy")
    box.sandfs("fork", "./copy", "./a fork", "--via", "copy")
    for folder in [box.dir / "copy", box.dir / "a fork"]:
        for shell in ["bash", "sh"]:
            script = f"""export PYTHONDONTWRITEBYTECODE=1; cd docs; ../.venv/bin/where
                . ../.venv/bin/activate; python -c "{where}" """
            ran = subprocess.run(
                [shell, "-ec", script],
                capture_output=True,
                text=True,
                **box.process_options() | {"cwd": folder},
            )
            assert ran.stdout == f"{folder}/.venv {folder}/src/own.py\n" * 2, ran.stderr
    box.sandfs("refresh", "copy")
    assert box.sandfs("changes", "copy", "--all").stdout == ""
    box.sandfs("apply", "copy", "--all")
    assert box.real(times=True) == before


@pytest.mark.usefixtures("python_in_box")
@pytest.mark.parametrize("is_saved", [False, True])
def test_mounted_in_python(box, is_saved, each_user):
    async def main():
        ws = await sandfs.AsyncWorkspace.create("ws") if is_saved else sandfs.AsyncWorkspace()
        await ws.write("/app.py", LINES)
        async with ws.mounted(via="copy") as folder:
            (folder / "new").write_text("new")
            assert (
                await ws.exists("/new") and await (await ws.fork()).read(folder / "new") == b"new"
            )
            await ws.write("/app.py", "edited")
            assert (folder / "app.py").read_text() == "edited"
            (folder / "last").write_text("last")
        assert not folder.exists() and await ws.read("/last") == b"last"

    if box.uid != os.geteuid():
        pytest.skip("this process is the user")
    asyncio.run(main())


def test_a_copy_ends_with_the_python_process_that_made_it(box):
    if box.uid != os.geteuid():
        pytest.skip("this process is the user")
    box.create()
    script = """import os, sandfs
with sandfs.Workspace.open("ws").mounted("copy", via="copy") as it:
    (it / "new").touch()
    os._exit(0)"""
    box.env["SANDFS_PROGRAM"] = box.program
    box.call(sys.executable, "-c", script)
    wait_until(lambda: not (box.dir / "copy").exists())
    assert box.changes() == ["A new"]
