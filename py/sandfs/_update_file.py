"""A file of a workspace that is open for both reading and writing."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from sandfs import Workspace


class UpdateFile(io.BytesIO):
    """A file opened with a `+` mode. It is held in memory, and written whole by `flush` and
    `close`.

    If someone else has changed the file meanwhile, the write raises `VersionMismatch` and changes
    nothing. Without `autocommit`, only `commit` writes.
    """

    def __init__(self, workspace: Workspace, path: str, mode: str, autocommit: bool) -> None:
        self._workspace, self._path = workspace, path
        self._mode, self.autocommit = mode, autocommit
        self._version: str | None = None
        self._is_changed = False
        #: The content of a closed file that waits for `commit`.
        self._final = b""
        if "r" in mode or ("a" in mode and workspace.exists(path)):
            # The version is read first, so that a write in between causes a mismatch later.
            self._version = workspace.stat(path).version
            super().__init__(workspace.read(path))
        else:
            self._is_changed = True
        if "a" in mode:
            self.seek(0, io.SEEK_END)

    @property
    def mode(self) -> str:
        return self._mode

    def write(self, data: ReadableBuffer, /) -> int:
        if "a" in self.mode:
            self.seek(0, io.SEEK_END)
        written = super().write(data)
        self._is_changed = True
        return written

    def writelines(self, lines: Iterable[ReadableBuffer], /) -> None:
        for line in lines:
            self.write(line)

    def truncate(self, size: int | None = None, /) -> int:
        position = self.tell()
        size = super().truncate(size)
        # Unlike a file, a `BytesIO` does not grow here.
        super().write(bytes(size - self.seek(0, io.SEEK_END)))
        self.seek(position)
        self._is_changed = True
        return size

    def flush(self) -> None:
        super().flush()
        if self.autocommit:
            self.commit()

    def close(self) -> None:
        if self.closed:
            return
        try:
            self.flush()
            self._final = self.getvalue() if self._is_changed else b""
        finally:
            super().close()

    def commit(self) -> None:
        if self._is_changed:
            content = self._final if self.closed else self.getvalue()
            self._version = self._workspace.write(
                self._path, content, expected_version=self._version
            )
            self._is_changed = False

    def discard(self) -> None:
        self._is_changed = False
