"""File calls on a sandbox's own view, which includes its private `/tmp`."""

from __future__ import annotations

import ast
import errno
import functools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple, cast

from sandfs.integrations import _file_helper
from sandfs.integrations._environment import Environment, as_bytes

#: The largest file that is read, unless the caller sets a limit.
MAX_READ = 1 << 30


class Entry(NamedTuple):
    """An entry of a directory. A symlink is described by its target, if that can be reached."""

    name: str
    is_dir: bool
    size: int | None


@functools.cache
def _helper_command() -> list[str]:
    """Returns the command that starts the helper.

    It uses neither this venv nor this package's files. They may lie in the workspace, where the
    agent can change them.
    """
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    return [python, "-I", "-S", "-B", "-Xutf8", "-c", Path(_file_helper.__file__).read_text()]


class Files:
    """Relative paths start at the workspace's root. Errors are those of the `os` module."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    async def _call(self, name: str, *arguments: str, stdin: bytes | None = None) -> bytes:
        path = arguments[0] if arguments else None
        ran = await self._environment.run_file_helper(
            [*_helper_command(), name, *arguments], stdin, label=[name, *arguments[:1]]
        )
        if ran.returncode == _file_helper.FAILED:
            number, text = ast.literal_eval(ran.stdout)
            if number == errno.EROFS:
                number, text = errno.EACCES, "The sandbox cannot write outside its workspace"
            raise OSError(number, text, path)
        if ran.returncode != 0:
            raise OSError(errno.EIO, f"the file call failed: {ran.stderr.strip()}", path)
        if ran.refused and name in ("write", "make_dir", "remove", "move", "copy"):
            raise PermissionError(errno.EACCES, "; ".join(ran.refused), path)
        return as_bytes(ran.stdout)

    async def _value(self, name: str, *arguments: str) -> Any:
        return ast.literal_eval((await self._call(name, *arguments)).decode())

    async def read(self, path: str, limit: int = MAX_READ) -> bytes:
        """Reads a regular file. One of more than `limit` bytes raises `OSError` with `EFBIG`."""
        return await self._call("read", path, str(limit))

    async def write(
        self, path: str, data: bytes, *, mode: int = 0o666, exclusive: bool = False
    ) -> None:
        """Writes a file, through a symlink too, and makes its missing parents."""
        if_exists = "fail" if exclusive else "replace"
        await self._call("write", path, str(len(data)), str(mode), if_exists, stdin=data)

    async def stat(self, path: str) -> Entry:
        return Entry(os.path.basename(path.rstrip("/")), *await self._value("describe", path))

    async def list_dir(self, path: str) -> list[Entry]:
        return [Entry(*entry) for entry in await self._value("list_dir", path)]

    async def make_dir(self, path: str) -> None:
        await self._call("make_dir", path)

    async def remove(self, path: str) -> None:
        """Removes a file or a tree. The root and what is above it raise `OSError` with `EINVAL`."""
        await self._call("remove", path)

    async def move(self, source: str, target: str) -> None:
        await self._call("move", source, target)

    async def copy(self, source: str, target: str) -> None:
        await self._call("copy", source, target)

    async def real_path(self, path: str) -> str:
        return cast(str, await self._value("real_path", path))

    async def temp_dir(self) -> str:
        """Returns the sandbox's private folder for temporary files."""
        return cast(str, await self._value("temp_dir"))
