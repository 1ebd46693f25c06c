"""Seven tasks of ordinary programs in a kernel mount, beside ext4, a FUSE tool and Linux's nfsd.

It needs root, and mounts and a network of its own: scripts/with-nfs gives them.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from report import (
    FUSE_TOOL,
    MIB,
    ResultCheck,
    alternating,
    at_most,
    call,
    rows,
    sandfs,
    scratch,
    timed,
)

GIT = "git -c user.name=B -c user.email=b@example.com -c gc.auto=0"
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
TRUSTING = "nocto,actimeo=3600"
KERNEL_OPTIONS = f"vers=3,proto=tcp,mountproto=tcp,nolock,noacl,rsize={MIB},wsize={MIB},{TRUSTING}"


@contextlib.contextmanager
def plain(source: Path, _: Path) -> Iterator[Path]:
    yield source


@contextlib.contextmanager
def ours(source: Path, place: Path) -> Iterator[Path]:
    sandfs("mount", source, place)
    try:
        yield place
    finally:
        sandfs("delete", place.name, "--force")
        sandfs("daemon", "stop")


@contextlib.contextmanager
def ours_without_cto(source: Path, place: Path) -> Iterator[Path]:
    """Mounts with the kernel server's options, under which `open` trusts the cache."""
    place.mkdir()
    share = json.loads(sandfs("export", source, "--name", place.name, "--json"))
    options = f"{share['mount_options']},{TRUSTING}"
    call(["mount", "-t", "nfs", "-o", options, f"localhost:{share['path']}", place])
    try:
        yield place
    finally:
        sandfs("daemon", "stop")


@contextlib.contextmanager
def fuse_tool(source: Path, place: Path) -> Iterator[Path]:
    place.mkdir()
    theirs = ["env", f"SANDFS_HOME={place}-home", FUSE_TOOL]
    call([*theirs, "mount", source, place])
    try:
        yield place
    finally:
        call([*theirs, "unmount", place])


@contextlib.contextmanager
def kernel_server(source: Path, place: Path) -> Iterator[Path]:
    place.mkdir()
    share = f"127.0.0.1:{source}"
    call(["exportfs", "-o", f"rw,async,no_root_squash,fsid={time.time_ns() % 2**30}", share])
    call(["mount", "-t", "nfs", "-o", KERNEL_OPTIONS, share, place])
    try:
        yield place
    finally:
        call(["umount", place])
        call(["exportfs", "-u", share])


@contextlib.contextmanager
def nfsd() -> Iterator[None]:
    """Runs the kernel's server, with its state in mounts that only this process sees."""
    call(["modprobe", "-qa", "nfsd", "fuse"])
    for kind, place in [("nfsd", "/proc/fs/nfsd"), ("tmpfs", "/var/lib/nfs"), ("tmpfs", "/run")]:
        call(["mount", "-t", kind, kind, place])
    for name in ["etab", "rmtab"]:
        Path("/var/lib/nfs", name).touch()
    Path("/run/rpcbind").mkdir()
    with contextlib.ExitStack() as stack:
        for words in [["rpcbind", "-f"], ["rpc.mountd", "--foreground", "--port", "20048"]]:
            process = stack.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            time.sleep(3)
        call(["rpc.nfsd", "--no-nfs-version", "4", "4"])
        stack.callback(call, ["rpc.nfsd", "0"])
        yield


SIDES: dict[str, Callable[[Path, Path], contextlib.AbstractContextManager[Path]]] = {
    "sandfs": ours,
    "sandfs with nocto": ours_without_cto,
    "the disk itself": plain,
    "FUSE tool": fuse_tool,
    "kernel server": kernel_server,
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


def measure(folder: Path, sides: list[str], rounds: int) -> None:
    """Each turn has a new copy of the library, in the page cache, and a new mount of it."""
    model, result_check = folder / "model", ResultCheck()
    shutil.copytree(library(), model / "lib", True, shutil.ignore_patterns("__pycache__"))
    os.environ["ARCHIVE"] = str(folder / "lib.tar")
    call(["tar", "-cf", os.environ["ARCHIVE"], "-C", model, "lib"])
    print(f"{sum(1 for _ in model.rglob('*'))} entries of {library()}")
    # Warm up, so that no side pays for loading the programs.
    call(["sh", "-c", f"{SEARCH} && {GIT} --version && find . -name x && dd count=0"], model)
    times: dict[str, dict[str, list[float]]] = {task: defaultdict(list) for task in TASKS}
    calls: dict[tuple[str, str], Counter[str]] = {}
    for number, side in enumerate(alternating(sides, rounds)):
        turn = folder / f"turn-{number}"
        turn.mkdir()
        call(["cp", "-a", model, turn / "source"])
        with SIDES[side](turn / "source", turn / f"mount-{number}") as place:
            for task, (script, check) in TASKS.items():
                os.sync()
                before = calls_so_far(place)
                seconds, output = timed(call, ["sh", "-c", script], place)
                calls[task, side] = calls_so_far(place) - before
                times[task][side].append(seconds)
                output += call(["sh", "-c", check], place) if check else ""
                result_check.check(task, side, sorted(output.splitlines()))
        shutil.rmtree(turn)
        shutil.rmtree(os.environ["SANDFS_HOME"], ignore_errors=True)

    medians = []
    for task in TASKS:
        medians.append(rows(task, times[task], "s"))
        for side in (side for side in sides if calls[task, side]):
            counts = ", ".join(f"{n} {name}" for name, n in calls[task, side].most_common())
            print(f"    calls to {side}: {counts}")
    means = {side: [statistics.geometric_mean(it[side] for it in medians)] for side in sides}
    mean = rows("geometric mean", means, "s")
    for side in (side for side in sides if side.startswith("sandfs")):
        for peer, limit in [("kernel server", 0.8), ("FUSE tool", 1)]:
            if peer in mean:
                at_most(f"{side} against the {peer}", mean[side] / mean[peer], limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", action="append", choices=SIDES, help="default: all")
    given = parser.parse_args()
    if os.readlink("/proc/self/ns/mnt") == os.readlink("/proc/1/ns/mnt"):
        parser.error('it would mount over folders of this machine; run "scripts/bench mounted"')
    with scratch() as folder, nfsd():
        os.environ.update(HOME=str(folder), GIT_CONFIG_NOSYSTEM="1")
        measure(folder, given.side or list(SIDES), given.rounds)


if __name__ == "__main__":
    main()
