"""The time of a cold build, for this checkout's last commit beside a release.

Each side builds in a new clone, with its crates downloaded beforehand. With --ci each side also
runs its own `.ci/run` in another new clone, which takes over an hour in all.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
from collections import defaultdict
from pathlib import Path

from report import CHECKOUT, MIB, alternating, at_most, call, rows, timed

WALL, PROCESSOR = "cargo install", "its processor time"
SIZE, CI = "the installed command", ".ci/run"
UNITS = {WALL: "s", PROCESSOR: "s", SIZE: "MiB", CI: "s"}


def clone(revision: str, folder: Path) -> Path:
    """Checks a revision out in a new clone, and downloads its crates."""
    commit = call(["git", "rev-parse", "--verify", "--end-of-options", revision], CHECKOUT).strip()
    source = folder / "source"
    call(["git", "clone", "--no-checkout", CHECKOUT, source])
    call(["git", "checkout", "--detach", commit], source)
    call(["cargo", "fetch", "--locked"], source)
    return source


def processor_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def install(revision: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = clone(revision, folder)
        words: list[str | Path] = ["cargo", "install", "--locked", "--path", ".", "--root", folder]
        before = processor_seconds_of_children()
        seconds, _ = timed(call, [*words, "--target-dir", folder / "target"], source)
        return {
            WALL: seconds,
            PROCESSOR: processor_seconds_of_children() - before,
            SIZE: (folder / "bin/sandfs").stat().st_size / MIB,
        }


def run_ci(revision: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        # Some tests run programs of the checkout as another user.
        Path(name).chmod(0o755)
        seconds, _ = timed(call, ["bash", ".ci/run"], clone(revision, Path(name)))
        return {CI: seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="3a9ebbe", help="the revision to compare with")
    parser.add_argument("--ci", action="store_true", help="also time .ci/run")
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for measure in [install, run_ci] if given.ci else [install]:
        for revision in alternating([given.release, "HEAD"], given.rounds):
            for title, value in measure(revision).items():
                figures[title][revision].append(value)
    targets = {WALL: 0.5, CI: 0.67}
    for title, sides in figures.items():
        medians = rows(title, sides, UNITS[title])
        if title in targets:
            ratio = medians["HEAD"] / medians[given.release]
            at_most(f"{title}, against the release", ratio, targets[title])


if __name__ == "__main__":
    main()
