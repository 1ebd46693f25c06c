"""The cost of one call from Python, beside that of the unrelated `sandfs` 0.8 of PyPI.

    python benches/python_calls.py [--peer PYTHON] [--rounds N]

PYTHON is an interpreter that has that package. Each round runs this file once under each
interpreter, in turns. A figure is the median of the rounds, and includes the timing loop.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sandfs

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
    """`few` is left with no changes, and `many` with 1,000 changed files."""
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
    """The smaller batches before the one that counts are its warm-up."""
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
        from sandfs import _program

        columns["awaited"] = microseconds(awaited, cases(few.aio, many.aio))
        try:
            few, many = sandfs.Workspace.create("few"), sandfs.Workspace.create("many")
            fill(few, many, folder)
            columns["saved"] = microseconds(blocking, cases(few, many))
            columns["saved, awaited"] = microseconds(awaited, cases(few.aio, many.aio))
        finally:
            subprocess.run([_program.find(), "daemon", "stop"], capture_output=True, check=True)
    return columns


def one_round(python: str, who: str, folder: Path) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        env = {**os.environ, "SANDFS_HOME": f"{scratch}/home"}
        if who == "peer":
            env.pop("PYTHONPATH", None)
        words = [python, __file__, "--measure", who, str(folder)]
        return json.loads(subprocess.check_output(words, env=env))


def report(samples: dict[str, dict[str, list[float]]]) -> None:
    columns = ["ours", "peer", "ours / peer", "awaited", "saved", "saved, awaited"]
    print(f"{'µs a call':26}" + "".join(f"{column:>16}" for column in columns))
    for name, by_column in samples.items():
        row = {column: statistics.median(times) for column, times in by_column.items()}
        if "peer" in row:
            row["ours / peer"] = row["ours"] / row["peer"]
        cells = (f"{row[column]:16.2f}" if column in row else f"{'-':>16}" for column in columns)
        print(f"{name:26}" + "".join(cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter with PyPI's sandfs 0.8")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], Path(options.measure[1]))))
        return

    sides = [(sys.executable, "ours"), *([(options.peer, "peer")] if options.peer else [])]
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
