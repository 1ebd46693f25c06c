"""The set-up time and the disk of each sample in an Inspect evaluation, on a project with a venv.

Each side runs a whole evaluation in a new process, with a new sandfs home and a new folder for
temporary files. Set-up is the time from the start of `eval`, or from the end of the previous
sample's clean-up, to the end of a sample's first command. So it includes what sandfs does once for
all samples. Disk is measured in a second evaluation, at the moment when all samples are live.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import anyio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from report import (
    CHECKOUT,
    GIT,
    MIB,
    ResultCheck,
    alternating,
    at_least,
    call,
    rows,
    scratch,
    write,
)

SANDFS, COPY, FILES = "sandfs", "local, set up by cp -a", "local, with Sample.files"
#: The peers share nothing between samples, so fewer samples give the same figure for each. These
#: limits keep a run within minutes, and within a few GiB.
MAX_TIMED, MAX_LIVE = {FILES: 5}, {COPY: 20}
PHASES = {"set_up": "set-up of a sample", "work": "its edit and its tests", "clean_up": "clean-up"}
PACKAGES = ["pytest==8.4.2", "requests==2.32.5", "numpy==2.3.4"]
#: What each sample does after its set-up: it edits the project, and runs its tests.
WORK = "sed -i 's/a - b/a + b/' calc.py && .venv/bin/python -m pytest -q -p no:cacheprovider"
TEST = (
    "import numpy\nfrom calc import add\n\n\ndef test():\n    assert add(numpy.int8(2), 3) == 5\n"
)


def make_project(project: Path) -> None:
    write(project / "calc.py", "def add(a, b):\n    return a - b\n")
    write(project / "test_calc.py", TEST)
    write(project / ".gitignore", ".venv\n__pycache__\n")
    call([sys.executable, "-m", "venv", project / ".venv"])
    call(["env", "PYTHONPATH=", project / ".venv/bin/pip", "install", "-q", *PACKAGES])
    git = GIT.split()
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        call([*git, *words], cwd=project)


def disk_bytes(*folders: str | Path) -> int:
    """Counts the blocks in use, and those of a file with several links only once."""
    ran = subprocess.run(["du", "-scxB1", *folders], capture_output=True, text=True)
    return int(ran.stdout.splitlines()[-1].split()[0])


class Measurements:
    """What the samples of one evaluation measure together."""

    def __init__(self, samples: int, holds_all: bool) -> None:
        self.samples, self.holds_all = samples, holds_all
        self.last_end = time.perf_counter()
        self.set_up = self.work = self.clean_up = 0.0
        self.disk = self.passed = 0
        self.all_live: anyio.Event | None = None

    def time_clean_up(self, kind: Any) -> None:
        """Makes a class of sandbox report how long its samples take to clean up."""
        original = kind.sample_cleanup

        async def sample_cleanup(*arguments: Any) -> None:
            await original(*arguments)
            self.clean_up += time.perf_counter() - self.last_end
            self.last_end = time.perf_counter()

        kind.sample_cleanup = sample_cleanup

    async def wait_for_all(self) -> None:
        self.all_live = self.all_live or anyio.Event()
        if self.passed == self.samples:
            self.disk = disk_bytes(os.environ["TMPDIR"], os.environ["SANDFS_HOME"])
            self.all_live.set()
        await self.all_live.wait()


@solver
def measured() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        assert (await sandbox().exec(["test", "-e", "calc.py"])).success
        ready = time.perf_counter()
        MEASURED.set_up += ready - MEASURED.last_end
        result = await sandbox().exec(["sh", "-c", WORK])
        assert "1 passed" in result.stdout, result
        MEASURED.last_end = time.perf_counter()
        MEASURED.work += MEASURED.last_end - ready
        MEASURED.passed += 1
        if MEASURED.holds_all:
            await MEASURED.wait_for_all()
        return state

    return solve


def evaluate(side: str, project: str, count: int, holds_all: bool) -> None:
    """Runs one evaluation in this process, and prints what it measured."""
    global MEASURED
    # The benchmark's copy of the package is not installed, and so has no entry point.
    importlib.import_module("sandfs.integrations.inspect_ai")
    # Sample.files leaves out the venv's symlinks and modes.
    links = f"cp -a {shlex.quote(project)}/.venv/bin/. .venv/bin"
    setup = {COPY: f"cp -a {shlex.quote(project)}/. .", FILES: links}.get(side)
    files = {".": project} if side == FILES else None
    samples = [Sample("", id=number, files=files, setup=setup) for number in range(count)]
    task = Task(
        samples, solver=measured(), sandbox=("sandfs", project) if side == SANDFS else "local"
    )
    MEASURED = Measurements(count, holds_all)
    MEASURED.time_clean_up(registry_find_sandboxenv("sandfs" if side == SANDFS else "local"))
    logs = str(Path(project).parent / "logs")
    most = count if holds_all else 1
    [log] = eval(task, model="mockllm/model", display="none", log_dir=logs, max_samples=most)
    if log.status != "success":
        sys.exit(f"{side}: {log.error}")
    figures = {name: getattr(MEASURED, name) for name in (*PHASES, "disk", "passed")}
    print(json.dumps(figures))


def run_side(side: str, project: Path, count: int, holds_all: bool) -> dict[str, float]:
    with scratch() as folder:
        (folder / "tmp").mkdir()
        (folder / "home").mkdir()
        arguments = json.dumps([side, str(project), count, holds_all])
        words = ["env", f"TMPDIR={folder / 'tmp'}", sys.executable, __file__, "--side", arguments]
        figures: dict[str, float] = json.loads(call(words, cwd=CHECKOUT).splitlines()[-1])
    shutil.rmtree(project.parent / "logs")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        return evaluate(*json.loads(arguments.side))
    count, check = arguments.samples, ResultCheck()
    with scratch() as folder:
        project = folder / "project"
        make_project(project)
        files = sum(len(names) for _, _, names in os.walk(project))
        print(f"{count} samples on a project of {files:,} files, {disk_bytes(project) // MIB} MiB")
        runs: dict[str, list[dict[str, float]]] = {SANDFS: [], COPY: [], FILES: []}
        for side in alternating(runs, arguments.rounds):
            timed = min(count, MAX_TIMED.get(side, count))
            figures = run_side(side, project, timed, holds_all=False)
            check.check("the share that passed", side, figures["passed"] / timed)
            runs[side].append({phase: figures[phase] / timed * 1000 for phase in PHASES})
        times = {
            phase: rows(title, {side: [it[phase] for it in runs[side]] for side in runs}, "ms")
            for phase, title in PHASES.items()
        }["set_up"]
        disk = {}
        for side in (SANDFS, COPY):
            live = min(count, MAX_LIVE.get(side, count))
            disk[side] = [run_side(side, project, live, holds_all=True)["disk"] / live / MIB]
        sizes = rows("disk for each sample, with all of them live", disk, "MiB")
    at_least("set-up, against the faster peer", min(times[COPY], times[FILES]) / times[SANDFS], 5)
    at_least("disk", sizes[COPY] / sizes[SANDFS], 5)


MEASURED = Measurements(0, holds_all=False)

if __name__ == "__main__":
    main()
