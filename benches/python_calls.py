"""The cost of one call from Python, beside that of the unrelated `sandfs` 0.8 of PyPI.

Each round runs this file once under each interpreter, in turns. A figure is the median of the
rounds, and includes the timing loop.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sandfs
from report import PEER_PYTHON, PROGRAM, at_most, row

SMALL = b"x" * 100
#: The seconds that a timed batch of calls takes at least.
BATCH = 0.05

Case = tuple[Callable[..., Any], tuple[Any, ...]]


class OneFile:
    def list(self, path: str) -> list[sandfs.DirEntry]:
        return [sandfs.DirEntry("a", size=len(SMALL))]

    def read(self, path: str) -> bytes:
        return SMALL


def fill(few: sandfs.Workspace, many: sandfs.Workspace, folder: Path) -> None:
    """Fills both workspaces: `few` ends with no changes, and `many` with 1,000 changed files."""
    for workspace in (few, many):
        workspace.mount("/memory", sandfs.MemorySource({"a": SMALL}))
        workspace.mount("/dir", sandfs.DirSource(folder))
        if not getattr(workspace, "saved", False):
            workspace.mount("/python", OneFile())
    for number in range(1000):
        many.write(f"/{number}", SMALL)


def cases(few: Any, many: Any) -> dict[str, Case]:
    found: dict[str, Case] = {
        "fork, no changes": (few.fork, ()),
        "fork, 1,000 changed files": (many.fork, ()),
        "read, written file": (many.read, ("/0",)),
        "read, MemorySource": (many.read, ("/memory/a",)),
        "read, Python source": (many.read, ("/python/a",)),
        "read, DirSource": (many.read, ("/dir/a",)),
        "stat": (many.stat, ("/0",)),
        "write": (many.write, ("/1", SMALL)),
    }
    if getattr(many, "saved", False):
        del found["read, Python source"]
    return found


def blocking(case: Case, count: int) -> float:
    (call, arguments), began = case, time.perf_counter()
    for _ in range(count):
        call(*arguments)
    return time.perf_counter() - began


def awaited(case: Case, count: int) -> float:
    async def batch() -> float:
        (call, arguments), began = case, time.perf_counter()
        for _ in range(count):
            await call(*arguments)
        return time.perf_counter() - began

    return asyncio.run(batch())


def microseconds(run: Callable[[Case, int], float], found: dict[str, Case]) -> dict[str, float]:
    """Times each case. The smaller batches before the measured one are its warm-up."""
    times = {}
    for name, case in found.items():
        run(case, 1)
        count = 4
        while (seconds := run(case, count)) < BATCH:
            count *= 2
        times[name] = seconds / count * 1e6
    return times


def measure(who: str, folder: Path) -> dict[str, dict[str, float]]:
    if hasattr(sandfs, "AsyncWorkspace") != (who == "ours"):
        sys.exit(f"{sys.executable} has the wrong sandfs: {sandfs.__file__}")
    few, many = sandfs.Workspace(), sandfs.Workspace()
    fill(few, many, folder)
    columns = {who: microseconds(blocking, cases(few, many))}
    if who == "ours":
        columns["awaited"] = microseconds(awaited, cases(few.aio, many.aio))
        try:
            few, many = sandfs.Workspace.create("few"), sandfs.Workspace.create("many")
            fill(few, many, folder)
            columns["saved"] = microseconds(blocking, cases(few, many))
            columns["saved, awaited"] = microseconds(awaited, cases(few.aio, many.aio))
        finally:
            subprocess.run([PROGRAM, "daemon", "stop"], capture_output=True, check=True)
    return columns


def one_round(python: str, who: str, folder: Path) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        env = {**os.environ, "SANDFS_HOME": f"{scratch}/home"}
        if who == "peer":
            env.pop("PYTHONPATH", None)
        words = [python, __file__, "--measure", who, str(folder)]
        return json.loads(subprocess.check_output(words, env=env))


def report(samples: dict[str, dict[str, list[float]]]) -> None:
    labels = {"peer": "PyPI's sandfs"}
    for name, by_column in samples.items():
        ours = row(name, by_column.pop("ours"), "µs")
        others = {it: row(f"  {labels.get(it, it)}", by_column[it], "µs") for it in by_column}
        if name.startswith(("fork", "read")):
            at_most("  against PyPI's sandfs", ours / others["peer"], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], Path(options.measure[1]))))
        return

    sides = [(sys.executable, "ours"), (PEER_PYTHON, "peer")]
    samples: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_bytes(SMALL)
        for python, who in sides * options.rounds:
            for column, times in one_round(python, who, Path(folder)).items():
                for name, value in times.items():
                    samples.setdefault(name, {}).setdefault(column, []).append(value)
    report(samples)


if __name__ == "__main__":
    main()
