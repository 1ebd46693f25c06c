"""Eight attempts over 10,000 small files and a log of 256 MiB, from Python and through `run`.

attempt.py has the work. The folder is in the page cache for every side.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import stat
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import attempt
from attempt import ATTEMPTS, FILES, Outcome
from report import (
    MIB,
    PEER_PYTHON,
    ResultCheck,
    alternating,
    at_most,
    call,
    remove_tree,
    rows,
    sandfs,
    scratch,
    source_files,
    timed,
    write,
)

OURS, PEER = "sandfs, with grep", "PyPI's sandfs 0.8, with list and read"
FROZEN, FLOOR = "sandfs, frozen, with list and read", "only counting, in bytes that are in memory"
#: The interpreter, and the side of attempt.py.
SIDES = {
    OURS: (sys.executable, "grep"),
    "sandfs, with list and read": (sys.executable, "reads"),
    "sandfs, saved, with grep": (sys.executable, "saved"),
    FROZEN: (sys.executable, "frozen"),
    PEER: (PEER_PYTHON, "reads"),
    FLOOR: (sys.executable, "counting"),
}
#: These take so long that one round tells enough.
SLOW_SIDES = {
    "plain copies": (sys.executable, "copies"),
    "agentdir": (PEER_PYTHON, "agentdir"),
    "agentfs-sdk": (PEER_PYTHON, "agentfs"),
}
WORK = [sys.executable, "-I", "-S", attempt.__file__, "work"]


def generate(project: Path) -> None:
    for path, text in source_files(FILES):
        write(project / path, text)
    line = b"2026-01-01T00:00:00Z INFO request served in 12 ms from the pool\n"
    with open(project / "server.log", "wb") as log:
        for _ in range(256):
            log.write(line * (MIB // len(line)))
        log.write(b"the last_marker\n")


def from_python(project: Path, result_check: ResultCheck, rounds: int, slow: bool) -> None:
    seconds, memory = defaultdict(list), defaultdict(list)
    for side in [*alternating(SIDES, rounds), *(SLOW_SIDES if slow else [])]:
        python, name = (SIDES | SLOW_SIDES)[side]
        without_ours = ["env", "-u", "PYTHONPATH"] if python == PEER_PYTHON else []
        with tempfile.TemporaryDirectory() as room:
            os.sync()
            told = json.loads(call([*without_ours, python, attempt.__file__, name, project, room]))
        if name == "saved":
            told["mib"] += attempt.peak_mib(json.loads(sandfs("daemon", "status", "--json"))["pid"])
            sandfs("daemon", "stop")
            shutil.rmtree(os.environ["SANDFS_HOME"])
        result_check.check("the attempts", side, [tuple(outcome) for outcome in told["done"]])
        seconds[side].append(told["seconds"])
        memory[side].append(told["mib"])
    time, peak = rows("from Python", seconds, "s"), rows("peak memory", memory, "MiB")
    at_most("time against PyPI's sandfs", time[OURS] / time[PEER], 0.5)
    at_most("the same loop on a frozen source", time[FROZEN] / time[PEER], 0.8)
    at_most("only counting", time[FLOOR] / time[PEER], 0.8)
    at_most("memory against PyPI's sandfs", peak[OURS] / peak[PEER], 1)


def through_run(project: Path, number: int) -> Outcome:
    name = f"try-{number}"
    if number == 0:
        sandfs("create", "base", project)
    sandfs("fork", "base", name)
    found = sandfs("run", name, "--via", "overlay", "--", *WORK, str(number))
    return int(found), sorted(sandfs("changes", name).splitlines())


def through_overlayfs(project: Path, number: int) -> Outcome:
    room = Path(os.environ["SANDFS_HOME"], f"plain-{number}")
    for part in ["upper", "work", "merged"]:
        (room / part).mkdir(parents=True)
    mount = 'mount -t overlay -o "lowerdir=$0,upperdir=upper,workdir=work,userxattr" none merged'
    script = f'{mount} && cd merged && exec "$@"'
    found = call(["unshare", "-rm", "sh", "-c", script, project, *WORK, str(number)], room)
    changes = []
    for file in attempt.files_under(str(room / "upper")):
        path, is_gone = os.path.relpath(file, room / "upper"), stat.S_ISCHR(os.lstat(file).st_mode)
        changes.append(f"{'D' if is_gone else 'M' if (project / path).exists() else 'A'} {path}")
    return int(found), sorted(changes)


def as_programs(project: Path, result_check: ResultCheck, rounds: int) -> None:
    sides = {"sandfs fork, run and changes": through_run, "plain overlayfs": through_overlayfs}
    seconds = defaultdict(list)
    for side in alternating(sides, rounds):
        sandfs("daemon", "start")
        os.sync()
        turns = [timed(sides[side], project, number) for number in range(ATTEMPTS)]
        result_check.check("the attempts", side, [outcome for _, outcome in turns])
        seconds[side].append(sum(taken for taken, _ in turns))
        sandfs("daemon", "stop")
        remove_tree(Path(os.environ["SANDFS_HOME"]))
    ours, plain = rows("as a program", seconds, "s").values()
    at_most("run against plain overlayfs", ours / plain, 1.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="leave the slow peers out")
    given, result_check = parser.parse_args(), ResultCheck()
    with scratch() as folder:
        generate(folder / "project")
        from_python(folder / "project", result_check, given.rounds, not given.quick)
        as_programs(folder / "project", result_check, given.rounds)


if __name__ == "__main__":
    main()
