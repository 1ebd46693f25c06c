"""Writes folders from dicts, and reads them back into dicts."""

import os
import random
import stat
from pathlib import Path

MIB = 1 << 20
LINES = "one\ntwo\nthree\nfour\nfive\n"
PROJECT = {"README.md": "readme\n", "src/app.py": LINES, "src/lib/util.py": "util\n"}


class Executable(str):
    """The text of a file with mode 755."""


def noise(size, seed=0):
    """Returns bytes that do not compress, and are the same for the same seed."""
    return random.Random(seed).randbytes(size)


# A project with the names, sizes and kinds of file that are easy to get wrong.
ODD = PROJECT | {
    "empty": "",
    "run.sh": Executable("#!/bin/sh\n"),
    "crlf.txt": "a\r\nb\r\n",
    "with space/and 'quotes\"": "quoted\n",
    "ünï/cödé ☃": "snow\n",
    os.fsdecode(b"latin-\xe9"): "not UTF-8\n",
    "new\nline": "newline\n",
    "-dash": "dash\n",
    "n" * 255: "long\n",
    "deep/" * 30 + "end": "deep\n",
    # git sorts a directory as if it ended in a slash.
    "src.txt": "before src\n",
    "src0": "after src\n",
    "Case": "upper\n",
    "case": "lower\n",
    "twin/README.md": "readme\n",
    "block.bin": noise(256 << 10),
    "large.bin": noise(MIB + 17),
    "link": Path("src/app.py"),
    "dir-link": Path("src"),
    "dangling": Path("../nowhere"),
}


def fill(folder, files):
    """Writes files by their relative paths, and returns the folder.

    A value is text or bytes, a `Path` for a symlink to it, or None to delete the file.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if isinstance(content, Executable) else 0o644)
    return folder


def entries(folder, skip=".git"):
    for path in sorted(folder.rglob("*")):
        if path.relative_to(folder).parts[0] != skip:
            yield str(path.relative_to(folder)), path


def content(path):
    return path.readlink() if path.is_symlink() else None if path.is_dir() else path.read_bytes()


def tree(folder):
    """Returns the mode and the content of each path outside `.git`."""
    return {name: (stat.filemode(it.lstat().st_mode), content(it)) for name, it in entries(folder)}


def files(folder):
    """Returns the bytes of each file and the target of each symlink, as `fill` takes them."""
    found = entries(folder, skip=None)
    return {name: content(path) for name, path in found if path.is_symlink() or path.is_file()}


def texts(folder):
    """Returns the text of each file outside `.git`, as `fill` takes it."""
    return {name: path.read_text() for name, path in entries(folder) if path.is_file()}


def fingerprint(folder, skip=None):
    """Returns a value that differs after any write in a folder, even of the same bytes."""
    return {name: (it.lstat().st_ctime_ns, content(it)) for name, it in entries(folder, skip)}
