"""The ways of showing a folder that mounted.py compares. Each gives `count` views of `source`."""

from __future__ import annotations

import contextlib
import functools
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from report import FUSE_TOOL, MIB, PROGRAM, call, sandfs

#: Takes the source, a new folder for mount points, and the number of views.
Side = Callable[[Path, Path, int], contextlib.AbstractContextManager[list[Path]]]

OPTIONS = f"vers=3,proto=tcp,mountproto=tcp,nolock,noacl,rsize={MIB},wsize={MIB},nocto,actimeo=3600"


def copies(source: Path, count: int) -> list[Path]:
    """Returns the source and `count - 1` copies of it, for a side that cannot fork."""
    others = [source.with_name(f"{source.name}-{number}") for number in range(1, count)]
    for other in others:
        call(["cp", "-a", source, other])
    return [source, *others]


@contextlib.contextmanager
def plain(source: Path, _: Path, count: int) -> Iterator[list[Path]]:
    yield copies(source, count)


@contextlib.contextmanager
def ours(source: Path, folder: Path, count: int, flags: list[str]) -> Iterator[list[Path]]:
    places = [folder / f"view-{number}" for number in range(count)]
    sandfs("mount", source, places[0], "--via", "nfs", *flags)
    try:
        for place in places[1:]:
            sandfs("fork", places[0], place)
        yield places
    finally:
        sandfs("daemon", "stop")


@contextlib.contextmanager
def fuse_tool(source: Path, folder: Path, count: int) -> Iterator[list[Path]]:
    theirs = ["env", f"SANDFS_HOME={folder}/home", FUSE_TOOL]
    places = [folder / f"view-{number}" for number in range(count)]
    with contextlib.ExitStack() as stack:
        for place in places:
            place.mkdir()
            call([*theirs, "mount", source, place])
            stack.callback(call, [*theirs, "unmount", place])
        yield places


@contextlib.contextmanager
def nfs_mount(share: str, place: Path, options: str) -> Iterator[Path]:
    place.mkdir()
    call(["mount", "-t", "nfs", "-o", options, share, place])
    try:
        yield place
    finally:
        call(["umount", place])


@contextlib.contextmanager
def kernel_server(source: Path, folder: Path, count: int) -> Iterator[list[Path]]:
    with contextlib.ExitStack() as stack:
        places = []
        for copy in copies(source, count):
            share = f"127.0.0.1:{copy}"
            call(
                ["exportfs", "-o", f"rw,async,no_root_squash,fsid={time.time_ns() % 2**30}", share]
            )
            stack.callback(call, ["exportfs", "-u", share])
            places.append(stack.enter_context(nfs_mount(share, folder / copy.name, OPTIONS)))
        yield places


@contextlib.contextmanager
def floor(source: Path, folder: Path, count: int, how: str) -> Iterator[list[Path]]:
    """Mounts servers that answer from memory. With "poll" they spin between calls."""
    words = [str(Path(PROGRAM).with_name("sandfs-bench")), "floor", str(source), how]
    with contextlib.ExitStack() as stack:
        places = []
        for number in range(count):
            server = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
            stack.callback(server.kill)
            port = int(server.stdout.readline() if server.stdout else "")
            options = f"{OPTIONS},port={port},mountport={port}"
            places.append(
                stack.enter_context(nfs_mount("127.0.0.1:/", folder / str(number), options))
            )
        yield places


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


OURS, KERNEL, FUSE, DISK = "sandfs", "kernel server", "FUSE tool", "the disk itself"
POLLING_FLOOR, SLEEPING_FLOOR = "memory server, polling", "memory server, sleeping"
SIDES: dict[str, Side] = {
    OURS: functools.partial(ours, flags=[]),
    "sandfs with --cto": functools.partial(ours, flags=["--cto"]),
    DISK: plain,
    FUSE: fuse_tool,
    KERNEL: kernel_server,
    POLLING_FLOOR: functools.partial(floor, how="poll"),
    SLEEPING_FLOOR: functools.partial(floor, how="sleep"),
}
