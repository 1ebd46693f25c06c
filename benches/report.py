"""Helpers for the benchmarks: a scratch home, alternating sides, result checks and output."""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

CHECKOUT = Path(__file__).resolve().parents[1]
PROGRAM = os.environ.get("SANDFS_PROGRAM", str(CHECKOUT / "target/release/sandfs"))
#: Where scripts/bench puts them. Two have the name of this project, and are unrelated to it.
PEERS = CHECKOUT / "target/peers"
FUSE_TOOL, PEER_PYTHON = str(PEERS / "bin/sandfs"), str(PEERS / "python/bin/python")
MIB = 1 << 20
GIT = "git -c user.name=B -c user.email=b@example.com -c gc.auto=0"

T = TypeVar("T")
Words = Sequence["str | Path"]


def call(words: Words, cwd: Path | None = None) -> str:
    """Runs a program that must succeed, and returns its output."""
    ran = subprocess.run(words, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ran.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def sandfs(*words: str | Path) -> str:
    return call([PROGRAM, *words])


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """Runs `work`, and returns the seconds that it took and its result."""
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Yields a temporary folder, which holds the sandfs home meanwhile."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ.update(SANDFS_HOME=str(folder / "home"), SANDFS_PROGRAM=PROGRAM)
        try:
            yield folder
        finally:
            subprocess.run([PROGRAM, "daemon", "stop"], check=False, capture_output=True)


def remove_tree(folder: Path) -> None:
    """Removes a folder, even one with the unreadable work directory of an overlay."""
    call(["chmod", "-R", "u+rwX", folder])
    shutil.rmtree(folder)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def source_files(count: int) -> Iterator[tuple[str, str]]:
    """Yields paths and texts of about 3.5 KiB, 25 to a directory.

    One file in 500 has a `rare_N_marker`.
    """
    rng = random.Random(0)
    words = ["buffer", "offset", "result", "config", "handle", "parse", "value", "index", "rare"]
    lines = ["    let {}_{} = {}.{}(&{})?;\n".format(*rng.choices(words, k=5)) for _ in range(2000)]
    for n in range(count):
        name = f"rare_{n}_marker" if n % 500 == 250 else f"work_{n}"
        body = "".join(rng.choices(lines, k=rng.randint(40, 140)))
        text = f"//! File {n}.\n\npub fn {name}() {{\n{body}}}\n"
        yield f"crate{n // 500}/module{n // 25 % 20}/file{n}.rs", text


def alternating(sides: Iterable[T], rounds: int) -> Iterator[T]:
    """Yields each side once in each round, starting with a different side each time."""
    order = list(sides)
    for number in range(rounds):
        first = number % len(order)
        yield from order[first:] + order[:first]


class ResultCheck:
    """Stops the benchmark if two sides, or two rounds, produce different results."""

    def __init__(self) -> None:
        self.first: dict[str, tuple[str, object]] = {}

    def check(self, task: str, side: str, result: object) -> None:
        other, expected = self.first.setdefault(task, (side, result))
        if result != expected:
            sys.exit(f"{task}: {side} gave {result!r:.300}, but {other} gave {expected!r:.300}")


def figure(value: float) -> str:
    """Formats a number with three significant digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def row(label: str, samples: Sequence[float], unit: str, note: str = "") -> float:
    """Prints the median, the minimum and the maximum, and returns the median."""
    median = statistics.median(samples)
    spread = f"{figure(min(samples))} to {figure(max(samples))}" if len(samples) > 1 else ""
    print(f"{label:<58} {figure(median):>9} {unit:<5} {spread:<20} {note}".rstrip(), flush=True)
    return median


def rows(title: str, sides: Mapping[str, Sequence[float]], unit: str) -> dict[str, float]:
    """Prints each side, with its ratio to the first."""
    print(title)
    first = statistics.median(next(iter(sides.values())))
    return {
        side: row(f"  {side}", samples, unit, f"{statistics.median(samples) / first:.2f} x")
        for side, samples in sides.items()
    }


def at_most(label: str, value: float, limit: float, unit: str = "x") -> None:
    row(label, [value], unit, f"target: at most {limit:g}{'' if value <= limit else '  MISSED'}")


def at_least(label: str, value: float, limit: float, unit: str = "x") -> None:
    row(label, [value], unit, f"target: at least {limit:g}{'' if value >= limit else '  MISSED'}")
