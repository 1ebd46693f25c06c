"""Commands in a workspace that the kernel has mounted."""

import json
import os
from urllib.request import Request, urlopen

import pytest
from git_model import GitModel
from harness.processes import wait_until
from model import Model
from repositories import FSCK, REPOSITORY, UNTOUCHED, line

pytestmark = pytest.mark.mount

PACKAGE = """
mkdir -p tool/DEBIAN tool/usr/bin tool/etc
printf '%s\n' 'Package: sandfs-test-tool' 'Version: 1' 'Architecture: all' \
  'Maintainer: Tess <tess@example.com>' 'Description: a test' > tool/DEBIAN/control
printf '#!/bin/sh\necho installed\n' > tool/usr/bin/sandfs-test-tool
chmod 755 tool/usr/bin/sandfs-test-tool
echo setting > tool/etc/sandfs-test-tool.conf
dpkg-deb --root-owner-group -Zgzip --build tool tool.deb
"""


def mount(box, *words):
    box.sandfs("mount", *words)
    box.stack.callback(box.sandfs, "unmount", words[-1], status=None)


def test_through_a_mount_it_is_live_and_one_step(box):
    box.create()
    mount(box, "ws", "./mnt")
    run = box.pause("echo run > first", "pwd; cat door; mv src moved; echo > second")
    assert box.read("first") == (box.dir / "mnt/first").read_text() == "run\n"
    box.sh("echo door > door")
    assert run.finish()[0] == f"{box.project}\ndoor\n"
    # The pause is longer than the quiet that ends a step.
    box.run("echo > third; sleep 3; echo > fourth", "--via", "nfs")
    box.sandfs("undo", "ws")
    assert sorted(os.listdir(box.dir / "mnt")) == [
        "README.md",
        "docs",
        "door",
        "first",
        "moved",
        "second",
    ]
    assert sorted(os.listdir(box.project)) == ["README.md", "docs", "src"]


@pytest.mark.usefixtures("python_in_box")
def test_the_model_holds_in_mounts(box):
    Model(box, "nfs", seed=0).run(steps=40)


def test_the_readmes_first_lines_mount_and_a_venv_there_is_its_own(box):
    box.host("echo readme > README.md; /usr/bin/python3 -m venv --without-pip .venv")
    script = box.project / ".venv/bin/where"
    script.write_text(f"#!{box.project}/.venv/bin/python\nimport sys; print(sys.prefix)\n")
    script.chmod(0o755)
    box.cwd = box.project
    mount(box, ".", "ws/base")
    assert box.sandfs("fork", "ws/base", "ws/try").stderr == ""
    box.stack.callback(box.sandfs, "unmount", "ws/try", status=None)
    assert box.host("stat -f -c %T .; echo idea >> README.md; .venv/bin/where", "ws/try") == (
        f"nfs\n{box.project}/ws/try/.venv\n"
    )
    assert "+idea" in box.sandfs("diff", "ws/try").stdout
    assert box.sandfs("apply", "ws/try").stdout == "M README.md\n"


def test_a_mount_and_a_copy_of_one_workspace_stay_in_step(box):
    box.create()
    mount(box, "ws", "./mnt")
    mount(box, "ws", "--via", "copy", "./copy")
    box.host("echo mount > one", "mnt")
    box.host("echo copy > two", "copy")
    wait_until(lambda: (box.dir / "copy/one").exists() and (box.dir / "mnt/two").exists())
    wait_until(lambda: box.host("cat copy/one mnt/two", ".") == "mount\ncopy\n")


def test_a_started_sandbox_in_a_mount_keeps_its_processes(box):
    box.create()
    mount(box, "ws", "./mnt")
    assert box.json("start", "ws")["via"] == "nfs"
    box.run("sleep 600 >/dev/null 2>&1 & echo shared > /tmp/note")
    assert box.out("cat /tmp/note | tee new") == box.host("cat new", "mnt") == "shared\n"
    assert len(box.sleepers()) == 1
    box.sandfs("stop", "ws")
    assert box.sleepers() == []


def test_ephemeral_under_mount_all(box):
    box.create()
    box.sandfs("export", "ws")
    mount(box, "--all", "./all")
    box.run("echo kept > kept", "--via", "nfs")
    script = "cat kept; rm -r src; echo > new; stat -f -c %T ."
    assert box.out(script, "--ephemeral", "--via", "nfs") == "kept\nnfs\n"
    assert box.out("rm -r src; ls", "--ephemeral", ws="./project") == "README.md\ndocs\n"
    assert (box.changes(), box.names(), os.listdir(box.dir / "all")) == (["A kept"], ["ws"], ["ws"])


def test_a_mount_does_not_get_round_a_policy(box):
    box.create()
    mount(box, "ws", "./mnt")
    box.sandfs("policy", "ws", "--hide", "docs", "--read-only", "README.md")
    assert box.out("ls; ! echo x > README.md", "--via", "nfs") == "README.md\nsrc\n"
    box.run("echo > new", "--ephemeral")
    assert box.changes() == []


def test_a_package_is_installed_in_a_clone_of_the_machine(box):
    box.host(PACKAGE, ".")
    box.env["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
    mount(box, "/", "./host")
    box.sandfs("push", "host", "tool.deb", "/root/tool.deb")
    # With a database of its own, since the machine's takes minutes to read in an emulated guest.
    script = "set -e; export DPKG_ADMINDIR=/root/sandfs-db; mkdir $DPKG_ADMINDIR\n"
    script += "dpkg -i /root/tool.deb >&2; sandfs-test-tool"
    assert box.sandfs("enter", "host", "--as-root", stdin=script).stdout == "installed\n"
    assert "+setting" in box.sandfs("diff", "host", "--", "etc").stdout
    box.sandfs("pull", "host", "usr/bin/sandfs-test-tool", "./pulled")
    assert box.call("./pulled").stdout == "installed\n"
    box.sandfs("delete", "host", "--force")
    assert box.names() == []
    for path in ["/usr/bin/sandfs-test-tool", "/etc/sandfs-test-tool.conf", "/root/sandfs-db"]:
        assert not os.path.exists(path)


def test_every_attempt_in_a_mount_ends_as_a_copy_made_at_its_start(box):
    GitModel(box, "nfs", seed=0).run(steps=15)


def test_a_mount_of_a_linked_work_tree_has_its_own_git_and_sees_a_refresh(box):
    box.host(f"{REPOSITORY}\ngit worktree add -q ../linked")
    before = box.host(UNTOUCHED)
    mount(box, "./linked", "./mnt")
    box.host(f"{line(30, 'agent')}; git commit -qam agent", "mnt")
    assert box.host(UNTOUCHED) == before
    box.host(f"{line(1, 'user')}; git commit -qam user", "linked")
    assert box.host("head -1 a.txt", "mnt") == "1\n"
    box.sandfs("refresh", "./mnt")
    assert (
        box.host(f"git status -s; git rev-list --count HEAD; head -1 a.txt; {FSCK}", "mnt")
        == "4\nuser\n"
    )


def test_picks_and_the_review_page_see_a_mount_s_writes_and_reach_it(box):
    box.host("seq 9 > lines; printf 'id,a,b\\n1,x,y\\n' > table.csv")
    box.sandfs("create", "ws", "./project")
    mount(box, "ws", "./mnt")
    box.sandfs("fork", "ws", "other")
    lines, table = box.dir / "mnt/lines", box.dir / "mnt/table.csv"
    original = lines.read_text()
    box.sh("sed -i 's/^[19]$/&!/' lines; sed -i s/x/X/ table.csv", "other")
    table.write_text("id,a,b\n1,x,Y\n")
    assert "~ row 2 (1), b: y -> Y" in box.output("diff", "ws", "--rich")
    box.sandfs("merge", "ws", "other", "-p", stdin="n\ny\ny\n")
    assert lines.read_text() == original.replace("9", "9!")
    assert table.read_text() == "id,a,b\n1,X,Y\n"
    box.sandfs("revert", "ws", "--", "lines")
    assert lines.read_text() == original

    page = json.loads(box.spawn_sandfs("review", "--json", "ws").stdout.readline())

    def call(name, arguments=None):
        address = f"{page['url'].split('#')[0]}api/{name}"
        headers = {"Authorization": f"Bearer {page['token']}"}
        with urlopen(Request(address, json.dumps(arguments).encode(), headers)) as reply:
            return json.load(reply)

    [attempt] = call("poll")["attempts"]
    lines.write_text("new\n")
    wait_until(lambda: call("poll")["attempts"][0]["revision"] != attempt["revision"])
    first, _ = call("survey", {"workspace": attempt["id"]})["files"]
    preview = call("preview", [first | {"workspace": attempt["id"]}])
    call("apply", {"draft": preview["draft"]["id"]})
    assert (box.project / "lines").read_text() == lines.read_text() == "new\n"
    assert box.changes() == ["M table.csv"]
