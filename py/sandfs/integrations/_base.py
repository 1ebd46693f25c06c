"""The workspace from which a backend forks, and the names of those forks."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import re
import secrets
from typing import Union

from sandfs import AsyncWorkspace, Workspace
from sandfs._types import AnyPath

Base = Union[str, "os.PathLike[str]", Workspace, AsyncWorkspace, None]
"""A folder, a saved workspace, the name of one, or `None` for an empty workspace.

As in the `sandfs` command, a string is a folder if it is `.` or has a `/` in it. Any other string
is a name, which may end in `@SNAPSHOT`.
"""

#: The pattern of the random ending of a fork's name.
RANDOM_ENDING = "-[0-9a-f]{8}"


def as_name(text: str, limit: int = 24) -> str:
    """Returns `text` with only the characters that a workspace's or a snapshot's name may have."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:limit]


def unique_name(stem: str) -> str:
    """Returns a name that no deleted workspace had, so that an old reference cannot match it."""
    return f"{stem}-{secrets.token_hex(4)}"


class _FolderWorkspace:
    """The workspace that all runs on one folder are forked from.

    They share it because only the forks of one family share the files of their sandboxes.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._updates_begun = 0
        self._last_update_done = 0

    async def updated(self, name: str, folder: str, home: str | None) -> AsyncWorkspace:
        """Returns it with all that was done in the folder before this call.

        A refresh looks at every file, so the runs that wait for one at the same time share it.
        """
        seen = self._updates_begun
        async with self._lock:
            try:
                workspace = await AsyncWorkspace.open(name, home=home)
            except FileNotFoundError:
                workspace = None
            if workspace is not None and self._last_update_done > seen:
                return workspace
            self._updates_begun += 1
            if workspace is None:
                workspace = await AsyncWorkspace.create(name, folder, home=home)
            else:
                await workspace.refresh()
            self._last_update_done = self._updates_begun
            return workspace


_folder_workspaces: dict[tuple[str | None, str], _FolderWorkspace] = {}
if hasattr(os, "register_at_fork"):
    # The locks belong to a loop that the child does not have.
    os.register_at_fork(after_in_child=_folder_workspaces.clear)


class ResolvedBase:
    """A `Base`, checked and made independent of the current directory. Making it does no I/O."""

    def __init__(self, base: Base, home: AnyPath | None) -> None:
        self.home = None if home is None else os.path.abspath(os.fsdecode(home))
        self._folder: str | None = None
        self._workspace: AsyncWorkspace | str | None = None
        if base is None:
            self.stem = "empty"
            """How the names of its forks begin."""
        elif isinstance(base, (Workspace, AsyncWorkspace)):
            if not base.saved:
                raise ValueError(
                    "the base lives only in this process, so its forks could not be resumed; "
                    "make it with Workspace.create"
                )
            self._workspace = base.aio
            self.home = os.fspath(base.home or "")
            self.stem = _stem_of_name(base.name or "")
        elif isinstance(base, str) and base not in (".", "..", "~") and "/" not in base:
            self._workspace = base
            self.stem = _stem_of_name(base)
        else:
            self._folder = os.path.abspath(os.path.expanduser(base))
            digest = hashlib.sha256(os.fsencode(self._folder)).hexdigest()
            self.stem = f"{as_name(os.path.basename(self._folder)) or 'folder'}-{digest[:6]}"

    @property
    def as_argument(self) -> Base:
        """The same base as a backend takes it, with a folder's path made absolute."""
        return self._folder or self._workspace

    def is_own_fork(self, fork: str) -> bool:
        """Returns whether `fork` is a name that `unique_name` gives to this base's forks."""
        return re.fullmatch(re.escape(self.stem) + RANDOM_ENDING, fork) is not None

    async def fork(self, name: str) -> AsyncWorkspace:
        """Makes the workspace `name` from the base as it is now. Call it on sandfs's own loop."""
        if self._folder is not None:
            shared = _folder_workspaces.setdefault((self.home, self.stem), _FolderWorkspace())
            return await (await shared.updated(self.stem, self._folder, self.home)).fork(name)
        if self._workspace is None:
            return await AsyncWorkspace.create(name, home=self.home)
        if isinstance(self._workspace, AsyncWorkspace):
            return await self._workspace.fork(name)
        try:
            base = await AsyncWorkspace.open(self._workspace, home=self.home)
        except FileNotFoundError as error:
            if not os.path.isdir(self._workspace):
                raise
            message = f'no workspace is named {self._workspace}; for the folder, write "./" first'
            raise FileNotFoundError(errno.ENOENT, message) from error
        return await base.fork(name)


def _stem_of_name(name: str) -> str:
    """Returns a workspace's name without its snapshot, short enough to take an ending."""
    return name.partition("@")[0].encode()[:100].decode(errors="ignore")
