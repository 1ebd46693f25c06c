"""Times the whole `sandfs fork` command, with 0 and 50,000 changes, against a FUSE tool's."""

from __future__ import annotations

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Mapping

from report import (
    FUSE_TOOL,
    PROGRAM,
    ResultCheck,
    alternating,
    at_most,
    call,
    rows,
    scratch,
    timed,
    write,
)

FILL = """
import os, sys
for n in range(int(sys.argv[1])):
    os.makedirs(str(n // 100), exist_ok=True)
    with open(f"{n // 100}/{n}", "w") as file:
        file.write(str(n))
"""


def spawn(words: list[str], environment: Mapping[str, str]) -> None:
    """Runs a program with less overhead than `subprocess` has."""
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    if os.waitpid(os.posix_spawn(words[0], words, environment, file_actions=quiet), 0)[1] != 0:
        sys.exit(f"{' '.join(words)} failed")


def measure(changed: int, rounds: int) -> None:
    with scratch() as folder:
        project, place, fill = folder / "project", folder / "base", [sys.executable, "-c", FILL]
        write(project / "README.md", "readme\n")
        call([PROGRAM, "create", "base", project])
        call([PROGRAM, "run", "base", "--", *fill, str(changed)])
        place.mkdir()
        their_home = {"SANDFS_HOME": str(folder / "their-home")}
        theirs = ["env", f"SANDFS_HOME={their_home['SANDFS_HOME']}", FUSE_TOOL]
        call([*theirs, "mount", project, place])
        try:
            call([*fill, str(changed)], place)
        finally:
            call([*theirs, "unmount", place])
        os.sync()

        sides = {
            "sandfs": ([PROGRAM, "fork", "base"], dict(os.environ)),
            "FUSE tool": ([FUSE_TOOL, "fork", "base", "--name"], os.environ | their_home),
        }
        times: dict[str, list[float]] = defaultdict(list)
        for side in alternating(sides, rounds):
            words, environment = sides[side]
            seconds, _ = timed(spawn, [*words, f"try-{len(times[side])}"], environment)
            times[side].append(seconds * 1e3)
        result_check = ResultCheck()
        result_check.check("changes", "the script", changed)
        for side, words in [("sandfs", [PROGRAM]), ("FUSE tool", theirs)]:
            lines = call([*words, "changes", f"try-{rounds - 1}"]).splitlines()
            result_check.check("changes", side, sum(line.startswith("A") for line in lines))
        at_most("  sandfs", rows(f"fork, {changed} changed files", times, "ms")["sandfs"], 5, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    for changed in [0, 50_000]:
        measure(changed, rounds)


if __name__ == "__main__":
    main()
