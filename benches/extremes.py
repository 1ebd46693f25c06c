"""A sparse file and a deep path through `run` and `apply`, each beside a tenth of its size."""

from __future__ import annotations

import argparse
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from report import MIB, alternating, at_most, call, rows, sandfs, scratch, timed

NUMBERS = itertools.count()


def sparse_file(gib: int) -> str:
    """Returns a script that makes a file with 1 MiB of data in its middle."""
    data = f"yes | head -c 1M | dd of=image bs=1M seek={gib * 512} conv=notrunc status=none"
    return f"truncate -s {gib}G image && {data}"


def deep_path(depth: int) -> str:
    return f"mkdir -p {'d/' * depth} && echo x > {'d/' * depth}file"


def run_and_apply(folder: Path, script: str) -> dict[str, float]:
    """Returns milliseconds, and checks the result against that of the bare script."""
    name, (source, native) = f"w{next(NUMBERS)}", (Path(tempfile.mkdtemp(dir=folder)) for _ in "12")
    sandfs("create", name, source)
    run = timed(sandfs, "run", name, "--", "sh", "-c", script)[0]
    apply = timed(sandfs, "apply", name)[0]
    call(["sh", "-c", script], native)
    listing = ["find", ".", "-type", "f", "-printf", "%p %s\n"]
    kib = [int(call(["du", "-sk", it]).split()[0]) for it in (source, native)]
    assert call(listing, source) == call(listing, native) and kib[0] <= kib[1] + 2 * MIB // 1024
    copy = timed(call, ["cp", "-a", source, native / "copy"])[0]
    sandfs("delete", name)
    call(["rm", "-r", source, native])
    return {"run": run * 1e3, "apply": apply * 1e3, "cp -a of the result": copy * 1e3}


def measure(
    folder: Path, script: Callable[[int], str], sizes: dict[str, int], limit: float, rounds: int
) -> None:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for label in alternating(sizes, rounds):
        for step, taken in run_and_apply(folder, script(sizes[label])).items():
            times[step][label].append(taken)
    for step, sides in times.items():
        small, large = rows(step, sides, "ms").values()
        at_most("  the larger against the smaller", large / small, limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with scratch() as folder:
        sandfs("daemon", "start")
        measure(folder, sparse_file, {"1 GiB, sparse": 1, "10 GiB, sparse": 10}, 1.5, rounds)
        measure(folder, deep_path, {"150 deep": 150, "1,500 deep": 1500}, 10, rounds)


if __name__ == "__main__":
    main()
