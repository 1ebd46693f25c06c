"""One side of attempts.py, in a process of its own: eight attempts over one folder.

    attempt.py SIDE PROJECT SCRATCH     prints the seconds, the peak memory and what was done
    attempt.py work NUMBER              one attempt's work in the current folder

An attempt searches every file, rewrites 50, adds 10, deletes 5, and lists its changes.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

ATTEMPTS, FILES = 8, 10_000
#: Where a workspace has the folder. Some peers cannot put it at the root.
TOP = "/project"
NEEDLE, PIECE = b"_marker", 1 << 20

#: The lines that were found, and the changes, such as "M a/b".
Outcome = tuple[int, list[str]]


def name(n: int) -> str:
    return f"crate{n // 500}/module{n // 25 % 20}/file{n}.rs"


def edit(
    number: int,
    top: str,
    read: Callable[[str], bytes],
    write: Callable[[str, bytes], object],
    remove: Callable[[str], object],
) -> list[str]:
    """Makes one attempt's edits. Returns the changes, for a side that cannot list them."""
    chosen = [name(n) for n in range(number, FILES, FILES // 55)][:55]
    added = [f"crate0/new{n}.rs" for n in range(10)]
    for path in chosen[:50]:
        write(f"{top}/{path}", read(f"{top}/{path}") + b"// attempt %d\n" % number)
    for path in added:
        write(f"{top}/{path}", b"pub fn new() {}\n" * 100)
    for path in chosen[50:]:
        remove(f"{top}/{path}")
    return [f"{kind} {path}" for kind, path in zip("M" * 50 + "D" * 5 + "A" * 10, chosen + added)]


def count_in(read: Callable[[int, int], bytes]) -> int:
    """Counts the matches in a file, reading chunks that overlap by less than one match."""
    found, offset, size = 0, 0, PIECE + len(NEEDLE) - 1
    while True:
        piece = read(offset, size)
        found, offset = found + piece.count(NEEDLE), offset + PIECE
        if len(piece) < size:
            return found


def files_under(top: str) -> Iterator[str]:
    for folder, _, names in os.walk(top):
        yield from (f"{folder}/{name}" for name in names)


def count_on_disk(paths: Iterable[str]) -> int:
    found = 0
    for path in paths:
        file = os.open(path, os.O_RDONLY)
        found += count_in(lambda offset, size, file=file: os.pread(file, size, offset))  # type: ignore[misc]
        os.close(file)
    return found


def read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write_file(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def work(number: int) -> int:
    found = count_on_disk(files_under("."))
    edit(number, ".", read_file, write_file, os.remove)
    return found


def listed(changes: Iterable[Any]) -> list[str]:
    return [f"{change.kind[0].upper()} {change.path[len(TOP) + 1 :]}" for change in changes]


def count_by_reads(workspace: Any, folder: str = TOP) -> int:
    found = 0
    for entry in workspace.list(folder):
        path = f"{folder}/{entry.name}"
        if entry.kind != "file":
            found += count_by_reads(workspace, path)
        elif entry.size <= PIECE:
            found += workspace.read(path).count(NEEDLE)
        else:
            found += count_in(lambda at, size, it=path: workspace.read(it, offset=at, length=size))  # type: ignore[misc]
    return found


def in_workspaces(base: Any, search: Callable[[Any], int]) -> Iterator[Outcome]:
    """Keeps every fork, as a harness would until it has chosen one."""
    forks = []
    for number in range(ATTEMPTS):
        fork = base.fork()
        forks.append(fork)
        found = search(fork)
        edit(number, TOP, fork.read, fork.write, fork.remove)
        yield found, listed(fork.changes())


def unsaved(sandfs: Any, project: str) -> Any:
    base = sandfs.Workspace()
    base.mount(TOP, sandfs.DirSource(project))
    return base


def count_by_grep(workspace: Any) -> int:
    return len(workspace.grep(NEEDLE.decode()))


def with_grep(sandfs: Any, project: str) -> Iterator[Outcome]:
    return in_workspaces(unsaved(sandfs, project), count_by_grep)


def with_reads(sandfs: Any, project: str) -> Iterator[Outcome]:
    return in_workspaces(unsaved(sandfs, project), count_by_reads)


def with_frozen_reads(sandfs: Any, project: str) -> Iterator[Outcome]:
    base = sandfs.Workspace()
    base.mount(TOP, sandfs.DirSource(project, frozen=True))
    return in_workspaces(base, count_by_reads)


def counting_only(_: Any, project: str) -> Iterator[Outcome]:
    """Counts the matches in bytes that are in memory already, which every read loop must do too."""
    pieces: list[bytes] = []

    def keep(path: str, offset: int, size: int) -> bytes:
        with open(path, "rb") as file:
            pieces.append(os.pread(file.fileno(), size, offset))
        return pieces[-1]

    for path in files_under(project):
        count_in(lambda offset, size, it=path: keep(it, offset, size))  # type: ignore[misc]
    changes = [
        edit(n, project, read_file, lambda *_: None, lambda _: None) for n in range(ATTEMPTS)
    ]
    return ((sum(piece.count(NEEDLE) for piece in pieces), it) for it in changes)


def saved(sandfs: Any, project: str) -> Iterator[Outcome]:
    base = sandfs.Workspace.create("base")
    base.mount(TOP, sandfs.DirSource(project))
    return in_workspaces(base, count_by_grep)


def copies(shutil: Any, project: str) -> Iterator[Outcome]:
    def stamps(top: str) -> dict[str, int]:
        return {path[len(top) + 1 :]: os.stat(path).st_mtime_ns for path in files_under(top)}

    for number in range(ATTEMPTS):
        os.chdir(shutil.copytree(project, f"{sys.argv[3]}/{number}"))
        found, old, new = work(number), stamps(project), stamps(".")
        changes = [f"D {path}" for path in old if path not in new]
        changed = (path for path, stamp in new.items() if old.get(path) != stamp)
        yield found, changes + [f"{'M' if path in old else 'A'} {path}" for path in changed]


def with_agentdir(agentdir: Any, project: str) -> Iterator[Outcome]:
    """Runs the attempts without deleting or listing changes, which its snapshots cannot do."""
    base = agentdir.Workspace.init(f"{sys.argv[3]}/workspace")
    base.map(project, TOP)
    paths = [path for path in base.rglob(f"{TOP}/**/*") if path.endswith((".rs", ".log"))]
    for number in range(ATTEMPTS):
        fork = base.snapshot(f"try-{number}")
        found = sum(fork.read_bytes(path).count(NEEDLE) for path in paths)
        yield found, edit(number, TOP, fork.read_bytes, fork.write, lambda _: None)


def with_agentfs(agentfs: Any, project: str) -> Iterator[Outcome]:
    """Imports the folder into a database, which each attempt copies. It cannot list changes."""
    run, copy = (
        import_module("asyncio").new_event_loop().run_until_complete,
        import_module("shutil"),
    )

    def opened(folder: str) -> Any:
        return run(agentfs.AgentFS.open(agentfs.AgentFSOptions(path=f"{folder}/files.db")))

    first = f"{sys.argv[3]}/base"
    os.mkdir(first)
    base, paths = opened(first), [path[len(project) :] for path in files_under(project)]
    for path in paths:
        run(base.fs.write_file(path, read_file(project + path)))
    run(base.close())
    for number in range(ATTEMPTS):
        fork = opened(copy.copytree(first, f"{sys.argv[3]}/{number}"))

        def read(path: str, files: Any = fork.fs) -> bytes:
            return bytes(run(files.read_file(path, encoding=None)))

        def write(path: str, data: bytes, files: Any = fork.fs) -> None:
            run(files.write_file(path, data))

        def remove(path: str, files: Any = fork.fs) -> None:
            run(files.unlink(path))

        yield sum(read(path).count(NEEDLE) for path in paths), edit(number, "", read, write, remove)
        run(fork.close())


#: The module that each side is given, which is imported before the clock starts.
SIDES: dict[str, tuple[str, Callable[[Any, str], Iterator[Outcome]]]] = {
    "grep": ("sandfs", with_grep),
    "reads": ("sandfs", with_reads),
    "frozen": ("sandfs", with_frozen_reads),
    "counting": ("os", counting_only),
    "saved": ("sandfs", saved),
    "copies": ("shutil", copies),
    "agentdir": ("agentdir", with_agentdir),
    "agentfs": ("agentfs_sdk", with_agentfs),
}


def peak_mib(pid: int) -> float:
    status = read_file(f"/proc/{pid}/status").decode()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    if sys.argv[1] == "work":
        print(work(int(sys.argv[2])))
        return
    needed, side = SIDES[sys.argv[1]]
    module, began = import_module(needed), time.perf_counter()
    outcomes = side(module, sys.argv[2])
    if side is counting_only:
        began = time.perf_counter()
    done = [(found, sorted(changes)) for found, changes in outcomes]
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "mib": peak_mib(os.getpid()), "done": done}))


if __name__ == "__main__":
    main()
