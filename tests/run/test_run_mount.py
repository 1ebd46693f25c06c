"""Commands in a workspace that the kernel has mounted."""

import os

import pytest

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
    box.edit("echo door > door")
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
