"""Workspaces as an fsspec file system, for pandas, pyarrow and the like. It needs `fsspec`."""

from __future__ import annotations

import errno
import os
import posixpath
from datetime import datetime, timezone
from glob import has_magic
from typing import Any

from fsspec.implementations.local import LocalFileSystem, make_path_posix, trailing_sep
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from fsspec.utils import other_paths

from sandfs import AsyncWorkspace, Workspace
from sandfs._types import AnyPath
from sandfs._update_file import UpdateFile

__all__ = ["SandfsFile", "SandfsFileSystem"]

#: A file up to this size appears whole when it is closed. A larger one is written in parts.
WHOLE = 256 << 20
TYPES = {"file": "file", "dir": "directory", "symlink": "link", "other": "other"}


def _is_literal(fs: AbstractFileSystem, path: Any) -> bool:
    """Returns whether a path looks like a pattern, as `f[1].txt` does, but names a real file."""
    if not isinstance(path, (str, os.PathLike)) or not has_magic(fs._strip_protocol(path)):
        return False
    return bool(fs.exists(path))


def _tree(fs: AbstractFileSystem, path: Any, recursive: bool, maxdepth: int | None) -> set[str]:
    """Returns a path, and if `recursive` everything under it. No pattern is expanded."""
    below = fs.find(path, maxdepth=maxdepth, withdirs=True) if recursive else []
    return {fs._strip_protocol(path), *below}


def _pair_literal_paths(
    source: tuple[AbstractFileSystem, Any],
    target: tuple[AbstractFileSystem, Any],
    recursive: bool,
    maxdepth: int | None,
) -> tuple[Any, Any]:
    """Returns the source and target arguments for fsspec's `copy`, `get` or `put`.

    Those would treat a source such as `f[1].txt` as a pattern, and its target as a folder. They
    leave two lists as they are, so such a source is paired with its targets here, by the rules for
    a plain name.
    """
    (fs, old), (other, new) = source, target
    names = old if isinstance(old, list) else [old]
    if isinstance(new, list) or not any(_is_literal(fs, name) for name in names):
        return old, new
    paths: set[str] = set()
    for name in names:
        if _is_literal(fs, name):
            paths |= _tree(fs, name, recursive, maxdepth)
        else:
            paths.update(fs.expand_path(name, recursive=recursive, maxdepth=maxdepth))
    folder = make_path_posix(new) if isinstance(other, LocalFileSystem) else new
    folder = other._strip_protocol(folder)
    if isinstance(old, list):
        return sorted(paths), other_paths(sorted(paths), folder, flatten=True)
    if not recursive or maxdepth is not None:
        paths = {path for path in paths if not fs.isdir(path)}
    if not paths:
        return [], []
    is_folder = trailing_sep(os.fspath(new)) or other.isdir(new)
    goes_inside = is_folder and not trailing_sep(os.fspath(old))
    return sorted(paths), other_paths(sorted(paths), folder, exists=goes_inside)


class SandfsFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """The saved workspaces of a home, as `sandfs://NAME/path`, or one `workspace` as `/path`."""

    protocol = "sandfs"
    cachable = False

    def __init__(
        self,
        workspace: Workspace | AsyncWorkspace | None = None,
        home: AnyPath | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._workspace = workspace.blocking if workspace is not None else None
        self._home = home

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """Keeps a leading slash as it was given: pyarrow wants names to start as it spelt them."""
        stripped = super()._strip_protocol(path)
        return stripped or ("/" if path == "/" else stripped)

    def _locate(self, path: str) -> tuple[Workspace, str]:
        path = self._strip_protocol(path).lstrip("/")
        if self._workspace is not None:
            return self._workspace, "/" + path
        name, _, rest = path.partition("/")
        if not name:
            raise IsADirectoryError(
                errno.EISDIR, "name a workspace, as in sandfs://NAME/path", path
            )
        return Workspace.open(name, home=self._home), "/" + rest

    def _is_top(self, path: str) -> bool:
        return self._workspace is None and not self._strip_protocol(path).lstrip("/")

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        if self._is_top(path):
            return {"name": name, "type": "directory", "size": 0}
        workspace, inner = self._locate(path)
        try:
            stat = workspace.stat(inner)
        except NotADirectoryError as error:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
        size = stat.size if stat.kind == "file" else 0
        found = {"name": name, "type": TYPES[stat.kind], "size": size}
        return {**found, "mode": stat.mode, "mtime": stat.mtime_ns / 1e9, "version": stat.version}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        top = self._strip_protocol(path)
        if self._is_top(path):
            entries = [(name, "dir", 0) for name in Workspace.names(home=self._home)]
        elif (found := self.info(path))["type"] != "directory":
            return [found if detail else top]
        else:
            workspace, inner = self._locate(path)
            entries = [
                (it.name, it.kind, it.size or 0)
                if not detail or it.kind == "dir" or it.size is not None
                else self._resolved(workspace, inner, it.name)
                for it in workspace.list(inner)
            ]
        return [
            {"name": posixpath.join(top, name), "type": TYPES[kind], "size": size}
            if detail
            else posixpath.join(top, name)
            for name, kind, size in entries
        ]

    @staticmethod
    def _resolved(workspace: Workspace, folder: str, name: str) -> tuple[str, str, int]:
        """Describes a symlink or a file of unknown size. A symlink to a file counts as a file."""
        path = posixpath.join(folder, name)
        stat = workspace.stat(path, follow_symlinks=workspace.exists(path))
        return (name, "file", stat.size) if stat.kind == "file" else (name, "other", 0)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path).get("mtime", 0), timezone.utc)

    def ukey(self, path: str) -> str:
        return str(self.info(path).get("version"))

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        workspace, inner = self._locate(path)
        if (start or 0) < 0 or (end or 0) < 0:
            start, end, _step = slice(start, end).indices(workspace.stat(inner).size)
        return workspace.read(
            inner, start or 0, None if end is None else max(0, end - (start or 0))
        )

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        self._check_mode(path, mode == "create")
        workspace, inner = self._locate(path)
        workspace.write(inner, value)

    def _check_mode(self, path: str, is_exclusive: bool) -> None:
        if is_exclusive and self.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        self._check_mode(path, True)
        workspace, inner = self._locate(path)
        workspace.mkdir(inner, parents=create_parents)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self._check_mode(path, not exist_ok)
        if not self._is_top(path):
            workspace, inner = self._locate(path)
            workspace.mkdir(inner, parents=True)

    def rmdir(self, path: str) -> None:
        if self.info(path)["type"] != "directory":
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        self._rm(path)

    def _rm(self, path: str) -> None:
        workspace, inner = self._locate(path)
        workspace.remove(inner)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if self.info(path1)["type"] == "directory":
            return self.makedirs(path2, exist_ok=True)
        (source, old), (target, new) = self._locate(path1), self._locate(path2)
        if source.name != target.name or source.stat(old, follow_symlinks=False).kind != "file":
            target.write(new, source.read(old), mode=source.stat(old).mode)
        else:
            target.mkdir(posixpath.dirname(new), parents=True)
            target.copy(old, new)

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> list[str]:
        """Expands patterns. A path that exists is taken literally, even with `[`, `*` or `?`."""
        paths = [path] if isinstance(path, (str, os.PathLike)) else list(path)
        literal = {it for it in paths if _is_literal(self, it)}
        found = {name for it in literal for name in _tree(self, it, recursive, maxdepth)}
        others = [it for it in paths if it not in literal]
        try:
            found.update(super().expand_path(others, recursive, maxdepth, **options))
        except FileNotFoundError:
            if not found:
                raise
        return sorted(found)

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **options: Any,
    ) -> None:
        path1, path2 = _pair_literal_paths((self, path1), (self, path2), recursive, maxdepth)
        super().copy(path1, path2, recursive, maxdepth, on_error, **options)

    def get(
        self, rpath: Any, lpath: Any, recursive: bool = False, *more: Any, **options: Any
    ) -> None:
        maxdepth = more[1] if len(more) > 1 else options.get("maxdepth")
        rpath, lpath = _pair_literal_paths(
            (self, rpath), (LocalFileSystem(), lpath), recursive, maxdepth
        )
        super().get(rpath, lpath, recursive, *more, **options)

    def put(
        self, lpath: Any, rpath: Any, recursive: bool = False, *more: Any, **options: Any
    ) -> None:
        maxdepth = more[1] if len(more) > 1 else options.get("maxdepth")
        lpath, rpath = _pair_literal_paths(
            (LocalFileSystem(), lpath), (self, rpath), recursive, maxdepth
        )
        super().put(lpath, rpath, recursive, *more, **options)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> SandfsFile | UpdateFile:
        self._check_mode(path, "x" in mode)
        if "+" not in mode:
            return SandfsFile(self, path, mode, **options)
        workspace, inner = self._locate(path)
        file = UpdateFile(workspace, inner, mode, options.get("autocommit", True))
        # fsspec adds a file to its transaction only if the mode has no "r".
        if "r" in mode and not file.autocommit:
            self.transaction.files.append(file)
        return file


class SandfsFile(AbstractBufferedFile):  # type: ignore[misc]
    """An open file. Reading one that was changed since it was opened raises `OSError`."""

    def __init__(self, fs: SandfsFileSystem, path: str, mode: str = "rb", **options: Any) -> None:
        self._workspace, self._inner = fs._locate(path)
        self._appends = "a" in mode
        self._unsent = b""
        super().__init__(fs, path, mode, **options)
        if mode == "rb" and self.details["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)

    def _fetch_range(self, start: int, end: int) -> bytes:
        content = self._workspace.read(self._inner, start, max(0, end - start))
        if self._workspace.stat(self._inner).version != self.details["version"]:
            raise OSError(
                errno.ESTALE, "the file changed while it was read; open it again", self.path
            )
        return content

    def _upload_chunk(self, final: bool = False) -> bool:
        if not final and not (self.autocommit and self.buffer.tell() >= WHOLE):
            return False
        self._unsent = self.buffer.getvalue()
        if self.autocommit:
            self.commit()
        return True

    def commit(self) -> None:
        (self._workspace.append if self._appends else self._workspace.write)(
            self._inner, self._unsent
        )
        self._appends, self._unsent = True, b""

    def discard(self) -> None:
        self._unsent = b""
