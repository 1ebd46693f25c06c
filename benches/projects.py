"""Attempts on two real projects: from a clone to passing tests, and one install in 20 forks.

The projects are the published sources of Flask and Fastify, which include their tests. They and
their dependencies are downloaded beforehand, so no timed install uses the network.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from report import (
    GIT,
    MIB,
    alternating,
    at_most,
    call,
    remove_tree,
    row,
    rows,
    sandfs,
    scratch,
    timed,
)

ATTEMPTS, INSTALLS = 8, 20
OURS, PEER, FLOOR = (
    "sandfs fork and run",
    "git worktree and installs",
    "one install, and no isolation",
)


@dataclass
class Project:
    """Shell scripts, and the file that each attempt edits."""

    #: Unpacks the project in the current folder, and downloads its dependencies to `$CACHE`.
    fetch: str
    install: str
    test: str
    edited: str

    def attempt(self) -> str:
        return f"echo >> {self.edited} && {self.test}"


PYTHON_NEEDS = "flit_core==3.12.0 pytest==8.3.4 click==8.1.7 werkzeug==3.1.3 asgiref python-dotenv"
PIP = f"{sys.executable} -m pip -q --disable-pip-version-check"
NPM_FLAGS = '--cache "$CACHE" --ignore-scripts --no-audit --no-fund --no-update-notifier'
PROJECTS = {
    "Flask": Project(
        f"""{PIP} download --no-deps --no-binary flask flask==3.1.0
            tar --strip-components 1 -xf flask-*.gz && rm flask-*.gz
            {PIP} download --dest "$CACHE" . {PYTHON_NEEDS}
            printf '%s\\n' .venv __pycache__ .pytest_cache > .gitignore""",
        f"""{sys.executable} -m venv .venv
            .venv/bin/pip -q install --no-index --find-links "$CACHE" -e . {PYTHON_NEEDS}""",
        ".venv/bin/python -m pytest -q",
        "src/flask/app.py",
    ),
    "Fastify": Project(
        f"""npm pack --silent fastify@5.2.0
            tar --strip-components 1 -xf fastify-*.tgz && rm fastify-*.tgz
            rm test/internals/all.test.js  # It fails with newer versions of a dependency.
            npm install --package-lock-only {NPM_FLAGS}
            npm ci {NPM_FLAGS} && rm -r node_modules
            printf '%s\\n' node_modules .tap > .gitignore""",
        f"npm ci --offline {NPM_FLAGS}",
        "node --test test/internals/*.test.js",
        "fastify.js",
    ),
}


def shell(script: str, folder: Path) -> None:
    call(["sh", "-ec", script], folder)


def mib(*folders: Path) -> float:
    """Returns the disk space of the folders. The store's reserve is filler for a full disk."""
    return int(call(["du", "-csB1", "--exclude=reserve", *folders]).split()[-2]) / MIB


def home() -> Path:
    return Path(os.environ["SANDFS_HOME"])


def with_worktrees(project: Project, clone: Path) -> None:
    for number in range(ATTEMPTS):
        place = clone.with_name(f"try-{number}")
        call(["git", "worktree", "add", "--detach", place], clone)
        shell(f"{project.install}\n{project.attempt()}", place)


def with_sandfs(project: Project, clone: Path) -> None:
    shell(project.install, clone)
    sandfs("fork", clone, "try", "--count", str(ATTEMPTS))
    for name in (f"try-{number + 1}" for number in range(ATTEMPTS)):
        sandfs("run", name, "--", "sh", "-ec", project.attempt())
        assert sandfs("changes", name) == f"M {project.edited}\n"


def in_the_clone(project: Project, clone: Path) -> None:
    shell(project.install, clone)
    for _ in range(ATTEMPTS):
        shell(project.attempt(), clone)


def clear(folder: Path) -> None:
    sandfs("daemon", "stop")
    for it in (folder, home()):
        if it.exists():
            remove_tree(it)


def attempts(project: Project, origin: Path, rounds: int) -> None:
    sides = {PEER: with_worktrees, OURS: with_sandfs, FLOOR: in_the_clone}
    seconds, disk = defaultdict(list), defaultdict(list)
    room = origin.with_name("room")
    for side in alternating(sides, rounds):
        os.sync()
        cloning = timed(call, ["git", "clone", "--no-hardlinks", origin, room / "clone"])[0]
        seconds[side].append(cloning + timed(sides[side], project, room / "clone")[0])
        disk[side].append(mib(room, home()) if side == OURS else mib(room))
        if side == OURS:
            sandfs("gc")
            disk["sandfs after gc"].append(mib(room, home()))
            disk["sandfs after gc, without the clone"].append(mib(home()))
        clear(room)
    time, space = rows("clone to passing tests", seconds, "s"), rows("disk", disk, "MiB")
    at_most("time against git worktree", time[OURS] / time[PEER], 0.2)
    at_most("disk against git worktree", space[OURS] / space[PEER], 0.1)


def same_install(project: Project, origin: Path) -> None:
    """One copy is what the home takes with one install."""
    sandfs("fork", origin, "install", "--count", str(INSTALLS))
    sizes = []
    for number in range(1, INSTALLS + 1):
        flags = ["--bind", os.environ["CACHE"]]
        sandfs("run", f"install-{number}", *flags, "--", "sh", "-ec", project.install)
        if number in (1, INSTALLS):
            seconds = timed(sandfs, "gc")[0]
            sizes.append(row(f"the home after {number} installs and gc", [mib(home())], "MiB"))
            row("  that gc", [seconds], "s")
    sandfs("run", f"install-{INSTALLS}", "--", "sh", "-ec", project.test)
    at_most("copies", sizes[1] / sizes[0], 1.2)
    native = origin.with_name("native")
    call(["git", "clone", origin, native])
    shell(project.install, native)
    at_most("against one clone with its install", sizes[1] / mib(native), 1.2)
    clear(native)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves the attempts out")
    parser.add_argument("--project", action="append", choices=PROJECTS, help="default: both")
    given = parser.parse_args()
    for name in given.project or PROJECTS:
        with scratch() as folder:
            project, origin = PROJECTS[name], folder / "origin"
            os.environ["CACHE"] = str(folder / "cache")
            origin.mkdir()
            shell(f"{project.fetch}\ngit init -q; git add .; {GIT} commit -qm all", origin)
            print(f"-- {name}")
            if given.rounds:
                attempts(project, origin, given.rounds)
            if name == "Fastify":
                same_install(project, origin)


if __name__ == "__main__":
    main()
