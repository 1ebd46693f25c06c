"""A published workspace in the kernel's mount, on a machine that has never seen its folder."""

import os
import shutil
import subprocess

import pytest
from harness.repository import Repository
from harness.trees import LINES, MIB, PROJECT, fill, noise

pytestmark = pytest.mark.mount


def test_programs_read_what_they_touch_and_their_work_comes_back(box, machines, remote):
    first = machines()
    project = Repository.init(first.project, PROJECT | {".gitignore": "/build\n/.venv\n"}).path
    script = f"#!{project}/.venv/bin/python\n"
    venv = {".venv/pyvenv.cfg": "", ".venv/bin/tool": script}
    fill(project, venv | {"build/large": noise(12 * MIB), "build/linked": "one file\n"})
    first.sandfs("create", "base", project)
    first.sh("ln build/linked build/second; truncate -s 50M build/sparse", "base")
    first.publish("base", f"{remote}#base")
    mtime = (project / "src/app.py").stat().st_mtime_ns
    shutil.move(project, first.dir / "away")

    box.sandfs("mount", f"{remote}#base", "./mnt", "--name", "ws", "--via", "nfs")
    box.stack.callback(box.sandfs, "unmount", "ws")
    inside = Repository(box.dir / "mnt")
    assert inside("status", "--porcelain") == ""
    assert (inside.path / "src/app.py").stat().st_mtime_ns == mtime
    assert os.path.samefile(inside.path / "build/linked", inside.path / "build/second")
    assert (inside.path / "build/sparse").stat().st_blocks == 0
    assert str(project) not in (inside.path / ".venv/bin/tool").read_text()
    cached = subprocess.check_output(["du", "-sb", box.home / "cache"])
    assert int(cached.split()[0]) < 6 * MIB
    assert box.output("run", "ws", "--via", "nfs", "--", "pwd") == f"{project}\n"

    (inside.path / "src/app.py").write_text(LINES.replace("one", "ONE"))
    first_readme = (inside.path / "README.md").read_text()
    shutil.move(first.dir / "away", project)
    first.sh("echo later >> README.md", "base")
    first.publish("base", f"{remote}#base")
    assert box.output("refresh", "ws") == "M README.md\n"
    assert (inside.path / "README.md").read_text() == first_readme + "later\n"

    box.sandfs("publish", "ws", f"{remote}#try")
    assert first.output("merge", "base", f"{remote}#try", "--all") == "M src/app.py\n"
    first.sandfs("apply", "base")
    assert (project / "src/app.py").read_text() == LINES.replace("one", "ONE")
    assert (project / ".venv/bin/tool").read_text() == script
