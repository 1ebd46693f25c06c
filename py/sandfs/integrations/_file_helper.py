"""A program that carries out one file call inside a sandbox.

It runs as the sandbox's commands do, so it sees the same files with the same permissions. Its
arguments are the call's name and that call's own. `read` prints bytes, and every other call prints
a Python literal. After a failure it prints the error's number and text, and exits with `FAILED`.
It imports little, because its start is most of a call's cost.
"""

from __future__ import annotations

import errno
import os
import stat
import sys

FAILED = 3


def fail(number: int, text: str = "") -> OSError:
    return OSError(number, text or os.strerror(number))


def read(path: str, limit: str) -> bytes:
    # Without O_NONBLOCK, opening a FIFO would wait for a writer.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if stat.S_ISDIR(status.st_mode):
        raise fail(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise fail(errno.EINVAL, "Not a regular file")
    if status.st_size > int(limit):
        raise fail(errno.EFBIG)
    # The size of a file in /proc says nothing, and any file may grow.
    data = bytearray()
    while chunk := os.read(descriptor, 1 << 20):
        data += chunk
        if len(data) > int(limit):
            raise fail(errno.EFBIG)
    return bytes(data)


def write(path: str, size: str, mode: str, if_exists: str) -> None:
    data = sys.stdin.buffer.read()
    if len(data) != int(size):
        raise fail(errno.EIO, "The caller ended before it had sent the content")
    flags = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK
    flags |= os.O_EXCL if if_exists == "fail" else os.O_TRUNC
    try:
        descriptor = os.open(path, flags, int(mode))
    except FileNotFoundError:
        make_parent(path)
        descriptor = os.open(path, flags, int(mode))
    with open(descriptor, "wb") as file:
        file.write(data)


def make_parent(path: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)


def make_dir(path: str) -> None:
    os.makedirs(path, exist_ok=True)


def describe(path: str) -> tuple[bool, int | None]:
    """Returns whether `path` leads to a directory, and the size of a regular file."""
    status = os.stat(path)
    return stat.S_ISDIR(status.st_mode), status.st_size if stat.S_ISREG(status.st_mode) else None


def list_dir(path: str) -> list[tuple[str, bool, int | None]]:
    entries: list[tuple[str, bool, int | None]] = []
    for name in sorted(os.listdir(path)):
        try:
            entries.append((name, *describe(os.path.join(path, name))))
        except OSError:
            entries.append((name, False, None))
    return entries


def is_real_dir(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def holds(folder: str, path: str) -> bool:
    """Returns whether `path` is `folder` or lies under it."""
    folder = os.path.realpath(folder)
    return os.path.commonpath([folder, os.path.realpath(path)]) == folder


def remove(path: str) -> None:
    if not is_real_dir(path):
        return os.unlink(path)
    if holds(path, "."):
        raise fail(errno.EINVAL, "The working directory and those above it cannot be removed")
    import shutil

    shutil.rmtree(path)


def copy(source: str, target: str, symlink: str = "follow") -> None:
    """Copies beside `target` first, so that a failure leaves `target` as it was."""
    import shutil

    follows = symlink == "follow"
    is_tree = os.path.isdir(source) if follows else is_real_dir(source)
    if is_tree and holds(source, os.path.dirname(target) or "."):
        raise fail(errno.EINVAL, "A directory cannot be copied into itself")
    make_parent(target)
    temporary = os.path.join(os.path.dirname(target), f".sandfs-{os.urandom(8).hex()}")
    try:
        if is_tree:
            shutil.copytree(source, temporary, symlinks=True, copy_function=shutil.copy)
        else:
            shutil.copy(source, temporary, follow_symlinks=follows)
        os.replace(temporary, target)
    finally:
        if os.path.lexists(temporary):
            remove(temporary)


def move(source: str, target: str) -> None:
    make_parent(target)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, target, symlink="keep")
        remove(source)


def real_path(path: str) -> str:
    return os.path.realpath(path)


def temp_dir() -> str:
    return os.environ.get("TMPDIR", "/tmp")


def main() -> None:
    try:
        result = globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        print(ascii((error.errno or errno.EIO, error.strerror or str(error))))
        sys.exit(FAILED)
    sys.stdout.buffer.write(result if isinstance(result, bytes) else ascii(result).encode())


if __name__ == "__main__":
    main()
