"""References to published workspaces, and the results of calls on remotes."""

from __future__ import annotations

import os
from dataclasses import dataclass

from sandfs._native import parse_remote


@dataclass(frozen=True, init=False)
class RemoteRef:
    """A published workspace. It holds no credentials, and can be pickled and sent anywhere.

    `place` is a folder, or `s3://BUCKET/PREFIX` (also `gs://` and `az://`). With a `commit` the
    reference is exact, and keeps its meaning when the name is published again. Its `str` is
    `remote:PLACE#NAME[@COMMIT]`, which the command takes too.
    """

    place: str
    name: str
    commit: str | None

    def __init__(self, place: str | os.PathLike[str], name: str, commit: str | None = None) -> None:
        if "#" in name or "@" in name:
            raise ValueError(f"{name!r} is no name for a workspace; leave out the # and the @")
        text = f"remote:{os.fspath(place)}#{name}" + (f"@{commit}" if commit else "")
        for field, value in zip(("place", "name", "commit"), parse_remote(text)):
            object.__setattr__(self, field, value)

    @classmethod
    def parse(cls, text: str) -> RemoteRef:
        """Reads `remote:PLACE#NAME[@COMMIT]`."""
        return cls(*parse_remote(text))

    @property
    def latest(self) -> RemoteRef:
        """The reference to whatever is published under this name."""
        return RemoteRef(self.place, self.name)

    def __str__(self) -> str:
        return f"remote:{self.place}#{self.name}" + (f"@{self.commit}" if self.commit else "")


@dataclass(frozen=True)
class Published:
    """What `publish` did. `ref` is exact, except after a dry run.

    `entries` and `size` describe the whole workspace. `new_files` had content that the remote
    lacked, and `sent` counts bytes after compression. A dry run lists those files in `new_paths`.
    `outside` has the URLs of the buckets and the repositories that the commit refers to.
    """

    ref: RemoteRef
    entries: int
    size: int
    new_files: int
    sent: int
    unchanged: bool
    new_paths: list[str]
    outside: list[str]


@dataclass(frozen=True)
class RemoteEntry:
    """One name in a remote. If it is damaged, `problem` says how, and `ref` has no commit."""

    ref: RemoteRef
    time: float
    entries: int
    size: int
    message: str
    problem: str | None


@dataclass(frozen=True)
class RemoteCollected:
    """The objects that `gc_remote` deleted, marked for a later call, and kept."""

    deleted: int
    waiting: int
    kept: int
    warnings: list[str]
