"""The time of a cold `cargo install` or `.ci/run`, for the last commit beside a release.

Each side builds in a new clone with an empty user cache, and its crates are downloaded beforehand.
The last commit goes first, so it pays for any system packages that both sides need. Keep the
machine idle meanwhile.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from report import CHECKOUT, MIB, at_most, call, rows, timed

WALL, PROCESSOR, SIZE = "elapsed time", "processor time", "size of the installed command"
UNITS = {WALL: "s", PROCESSOR: "s", SIZE: "MiB"}
#: For each job, the highest ratio of the last commit's elapsed time to the release's.
TARGETS = {"install": 1, "ci": 0.667}


def clone(revision: str, folder: Path) -> None:
    """Checks a revision out in a new clone, and downloads its crates."""
    commit = call(["git", "rev-parse", "--verify", "--end-of-options", revision], CHECKOUT).strip()
    call(["git", "clone", "--no-checkout", CHECKOUT, folder])
    call(["git", "checkout", "--detach", commit], folder)
    call(["cargo", "fetch", "--locked"], folder)


def processor_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(words: list[str], folder: Path) -> None:
    """Runs a long job that must succeed, and shows its output on stderr."""
    ran = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    if ran.returncode != 0:
        sys.exit(f"{' '.join(words)} failed in {folder}")


def measure(job: str, folder: Path) -> dict[str, float]:
    install = ["cargo", "install", "--locked", "--path", ".", "--root", "target/installed"]
    before = processor_seconds_of_children()
    seconds, _ = timed(run, install if job == "install" else ["bash", ".ci/run"], folder)
    figures = {WALL: seconds, PROCESSOR: processor_seconds_of_children() - before}
    if job == "install":
        figures[SIZE] = (folder / "target/installed/bin/sandfs").stat().st_size / MIB
    return figures


def compare(job: str, release: str, parent: Path) -> None:
    figures: dict[str, dict[str, float]] = {}
    for revision, name in [("HEAD", "head"), (release, "release")]:
        clone(revision, parent / name)
        os.environ["XDG_CACHE_HOME"] = str(parent / f"{name}-cache")
        figures[name] = measure(job, parent / name)
    for title in figures["head"]:
        sides = {release: [figures["release"][title]], "HEAD": [figures["head"][title]]}
        rows(title, sides, UNITS[title])
    ratio = figures["head"][WALL] / figures["release"][WALL]
    at_most(f"{WALL}, against the release", ratio, TARGETS[job])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=TARGETS, nargs="?", default="install")
    parser.add_argument("--release", default="3a9ebbe", help="the revision to compare with")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keep both clones in FOLDER, where their scripts/bench can reuse the builds; "
        "for ci it must be outside /tmp and /var/tmp",
    )
    given = parser.parse_args()
    if given.keep:
        compare(given.job, given.release, given.keep.resolve())
        return
    # The release's tests fail in a clone under /tmp or /var/tmp, which `sandfs run` hides.
    parent = CHECKOUT / "target"
    parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as name:
        # Some tests run programs of the checkout as another user.
        Path(name).chmod(0o755)
        compare(given.job, given.release, Path(name))


if __name__ == "__main__":
    main()
