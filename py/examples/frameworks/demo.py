"""A small project with a failing test, which each example's scripted model repairs."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sandfs

TASK = "Make the tests pass."
RUN_TESTS = "python3 -B -m unittest"
WRONG, RIGHT = "return a - b", "return a + b"
CALC = f"def add(a, b):\n    {WRONG}\n"
TEST = """\
import unittest

from calc import add


class TestAdd(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""


@contextmanager
def demo_project() -> Iterator[Path]:
    """Gives the project's folder. The example gets a temporary sandfs home, and leaves nothing."""
    with tempfile.TemporaryDirectory() as top:
        os.environ["SANDFS_HOME"] = f"{top}/home"
        project = Path(top, "calculator").resolve()
        project.mkdir()
        (project / "calc.py").write_text(CALC)
        (project / "test_calc.py").write_text(TEST)
        try:
            yield project
        finally:
            command = Path(sysconfig.get_path("scripts"), "sandfs")
            subprocess.run([command, "daemon", "stop"], capture_output=True)


def review_and_apply(workspace: sandfs.Workspace, project: Path) -> None:
    """Shows what the agent did, applies it, and runs the tests in the real folder."""

    def tests_pass() -> bool:
        command = [sys.executable, "-B", "-m", "unittest"]
        return subprocess.run(command, cwd=project, capture_output=True).returncode == 0

    print("snapshots:", *(it.name for it in workspace.snapshots() if it.name))
    print(workspace.diff(), end="")
    print("the folder's tests pass before apply:", tests_pass())
    workspace.apply()
    print("the folder's tests pass after apply:", tests_pass())
