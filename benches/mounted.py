"""Ordinary programs in a mount of a git work tree, beside ext4, a FUSE tool and other servers.

It needs root, and mounts and a network of its own: scripts/with-nfs gives them.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from mount_sides import DISK, FUSE, KERNEL, OURS, POLLING_FLOOR, SIDES, SLEEPING_FLOOR, nfsd
from report import GIT, ResultCheck, alternating, at_most, call, rows, scratch, timed, write

SEARCH = "rg --no-config --no-ignore --count 'def \\w+\\(self' lib"
LISTING = "find copy -type f -printf '%s %m %p\\n'"
#: What is timed, and what then proves it, if its own output does not.
TASKS = {
    "ripgrep, first time": (SEARCH, ""),
    "ripgrep again": (SEARCH, ""),
    "stat every file": ("find lib -type f -printf '%s %m %p\\n'", ""),
    "unpack a tar": ('mkdir copy && tar -xf "$ARCHIVE" -C copy', LISTING),
    "git add and commit": (
        f"cd copy && git init -q && git add . && {GIT} commit -qm all",
        "git -C copy rev-parse HEAD^{tree}",
    ),
    "rm -r": ("rm -rf copy", "ls"),
    "write 256 MiB": (
        "dd if=/dev/zero of=big bs=1M count=256 status=none",
        "stat -c %s big && tail -c 1M big | cksum",
    ),
}
STATUS_FILES = 50_000


@dataclass
class Scenario:
    """The conditions under which the seven tasks run."""

    title: str
    sides: list[str]
    #: For each peer, the most that sandfs may take of its time.
    targets: dict[str, float] = field(default_factory=lambda: {KERNEL: 1})
    views: int = 1
    is_loaded: bool = False


SCENARIOS = {
    "idle": Scenario(
        "an idle machine",
        [OURS, "sandfs with --cto", DISK, FUSE, KERNEL, POLLING_FLOOR],
        {KERNEL: 0.8, FUSE: 1},
    ),
    "loaded": Scenario("every core busy", [OURS, KERNEL, SLEEPING_FLOOR], is_loaded=True),
    "forks": Scenario("eight forks at once", [OURS, KERNEL, SLEEPING_FLOOR], views=8),
}


def calls_so_far(place: Path) -> Counter[str]:
    """Returns the number of NFS calls of the mount at `place`, by procedure."""
    mounts = Path("/proc/self/mountstats").read_text().split("\ndevice ")
    own = "".join(mount for mount in mounts if f" mounted on {place} with fstype nfs " in mount)
    return Counter({name: int(n) for name, n in re.findall(r"^\s*([A-Z]+): (\d+)", own, re.M)})


def library() -> Path:
    """Returns the standard library folder of the system's Python."""
    code = "import sysconfig; print(sysconfig.get_path('stdlib'))"
    return Path(call(["/usr/bin/python3", "-c", code]).strip())


def commit_all(folder: Path) -> None:
    call(
        ["sh", "-c", f"git init -q && git add . && {GIT} commit -qm all && git repack -adq"], folder
    )


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """Runs one process for each core that only computes."""
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            process = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(process.kill)
        yield


def in_each(places: list[Path], script: str) -> list[str]:
    """Runs a script in all places at once, and returns what each printed."""
    with ThreadPoolExecutor(len(places)) as pool:
        return list(pool.map(lambda place: call(["sh", "-c", script], place), places))


@contextlib.contextmanager
def turn(model: Path, side: str, views: int) -> Iterator[list[Path]]:
    """Gives a side a new copy of `model`, in the page cache, and yields new views of that."""
    folder = model.with_name("turn")
    (folder / "mounts").mkdir(parents=True)
    call(["cp", "-a", model, folder / "source"])
    call(["git", "status"], folder / "source")
    with SIDES[side](folder / "source", folder / "mounts", views) as places:
        yield places
    shutil.rmtree(folder)
    shutil.rmtree(os.environ["SANDFS_HOME"], ignore_errors=True)


def make_model(folder: Path) -> Path:
    model = folder / "model"
    shutil.copytree(library(), model / "lib", True, shutil.ignore_patterns("__pycache__"))
    os.environ["ARCHIVE"] = str(folder / "lib.tar")
    call(["tar", "-cf", os.environ["ARCHIVE"], "-C", model, "lib"])
    print(f"{sum(1 for _ in model.rglob('*'))} entries of {library()}")
    commit_all(model)
    # Warm up, so that no side pays for loading the programs.
    call(["sh", "-c", f"{SEARCH} && find . -name x && dd count=0"], model)
    return model


def seven_tasks(model: Path, scenario: Scenario, sides: list[str], rounds: int) -> None:
    print(f"-- {scenario.title}")
    result_check = ResultCheck()
    times: dict[str, dict[str, list[float]]] = {task: defaultdict(list) for task in TASKS}
    calls: dict[tuple[str, str], Counter[str]] = {}
    for side in alternating(sides, rounds):
        with turn(model, side, scenario.views) as places:
            for task, (script, check) in TASKS.items():
                os.sync()
                before = calls_so_far(places[0])
                with busy_cores() if scenario.is_loaded else contextlib.nullcontext():
                    seconds, outputs = timed(in_each, places, script)
                calls[task, side] = calls_so_far(places[0]) - before
                times[task][side].append(seconds)
                for output, proof in zip(outputs, in_each(places, check)):
                    result_check.check(task, side, sorted((output + proof).splitlines()))

    medians = []
    for task in TASKS:
        medians.append(rows(task, times[task], "s"))
        for side in (side for side in sides if calls[task, side]):
            counts = ", ".join(f"{n} {name}" for name, n in calls[task, side].most_common())
            print(f"    calls to {side}: {counts}")
    means = {side: [statistics.geometric_mean(it[side] for it in medians)] for side in sides}
    mean = rows("geometric mean", means, "s")
    for side in (side for side in [OURS, POLLING_FLOOR, SLEEPING_FLOOR] if side in mean):
        for peer in (peer for peer in scenario.targets if peer in mean):
            at_most(f"{side} against the {peer}", mean[side] / mean[peer], scenario.targets[peer])


def git_status(folder: Path, rounds: int) -> None:
    """Times `git status` after a first one, with nothing changed and after each of some edits."""
    print(f"-- git status in {STATUS_FILES:,} files")
    model, result_check = folder / "many", ResultCheck()
    for number in range(STATUS_FILES):
        write(model / f"{number // 2500}/{number // 50 % 50}/{number}.txt", f"{number % 100}\n")
    commit_all(model)
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with SIDES[OURS](model, folder, 1) as [mount]:
        places = {OURS: mount, DISK: model}
        for side, place in places.items():
            times["first time"][side].append(timed(call, ["git", "status"], place)[0])
        for task in ["second time", *["later"] * rounds, *["after an edit"] * rounds]:
            number = len(times[task][OURS])
            for side, place in places.items():
                if task == "after an edit":
                    write(place / f"0/0/{number}.txt", "edited\n")
                    write(place / f"1/new-{number}.txt", "new\n")
                seconds, output = timed(call, ["git", "status", "--porcelain"], place)
                times[task][side].append(seconds)
                result_check.check(f"{task} {number}", side, output)
    for task, sides in times.items():
        median = rows(task, sides, "s")
        if task != "first time":
            at_most("  against the disk with no monitor", median[OURS] / median[DISK], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*SCENARIOS, "status"], nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", action="append", choices=SIDES, help="default: the part's own")
    given = parser.parse_args()
    if os.readlink("/proc/self/ns/mnt") == os.readlink("/proc/1/ns/mnt"):
        parser.error('it would mount over folders of this machine; run "scripts/bench mounted"')
    with scratch() as folder, nfsd():
        os.environ.update(HOME=str(folder), GIT_CONFIG_NOSYSTEM="1")
        scenarios = [SCENARIOS[part] for part in given.part if part in SCENARIOS]
        if scenarios:
            model = make_model(folder)
            for scenario in scenarios:
                seven_tasks(model, scenario, given.side or scenario.sides, given.rounds)
        if "status" in given.part:
            git_status(folder, given.rounds)


if __name__ == "__main__":
    main()
