"""Finds the `sandfs` command, which runs the daemon and the helpers for mounts."""

from __future__ import annotations

import errno
import functools
import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path

NAME = "sandfs.exe" if os.name == "nt" else "sandfs"


def _candidates() -> Iterator[Path]:
    """Yields the paths at which installers put a wheel's scripts.

    PATH is not searched, because another version may be first there.
    """
    site = Path(__file__).parent.parent
    for record in site.glob("sandfs-*.dist-info/RECORD"):
        files = (line.rsplit(",", 2)[0] for line in record.read_text("utf-8").splitlines())
        yield from (site / file for file in files if Path(file).name == NAME)
    yield site / "bin" / NAME
    yield Path(sysconfig.get_path("scripts"), NAME)


@functools.cache
def find() -> str:
    if given := os.environ.get("SANDFS_PROGRAM"):
        return os.path.abspath(given)
    for candidate in _candidates():
        if candidate.is_file():
            return str(candidate.resolve())
    advice = "install the package with pip, or set SANDFS_PROGRAM to the command's path"
    raise FileNotFoundError(errno.ENOENT, f"the sandfs command is missing; {advice}")
