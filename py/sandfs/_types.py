"""What workspaces take, give and raise. Paths start with "/", and times are seconds since 1970."""

from __future__ import annotations

import dataclasses
import errno
import json
import os
import re
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Union

AnyPath = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Content = Union[str, bytes, bytearray, memoryview]
Kind = Literal["file", "dir", "symlink", "other"]


@dataclass(frozen=True)
class DirEntry:
    """One name in a folder. A source lists files and folders, and may leave a size out."""

    name: str
    kind: Kind = "file"
    size: int | None = None
    executable: bool = False


class Source(Protocol):
    """A read-only tree. Its paths start with "/", and each method may be `async def`.

    It may also have `read_range(path, offset, length)`, which gives fewer bytes only at the end of
    a file. Each folder and file is asked for once, and again by `refresh`.
    """

    def list(self, path: str, /) -> Iterable[DirEntry] | Awaitable[Iterable[DirEntry]]:
        """The entries of a folder."""

    def read(self, path: str, /) -> Content | Awaitable[Content]:
        """A whole file."""


def _absolute(path: AnyPath) -> str:
    if not os.fspath(path):
        raise ValueError('the path is empty; the present folder is "."')
    return os.path.join(os.getcwd(), os.fsdecode(path))


@dataclass(frozen=True)
class DirSource:
    """A folder, or one file, of this machine. Only `apply` writes to it.

    A folder in a git work tree stays as it was when it was mounted, until `refresh`, and gets a
    `.git` of its own. Only what git ignores follows the folder. With `follow` all unchanged files
    do, as in any other folder.

    With `frozen` all of it is copied at once, for a view that moves only by `refresh`. Without
    `pin` a file is not copied at its first write, which is for data that nobody changes.
    """

    path: AnyPath
    frozen: bool = False
    pin: bool = True
    follow: bool = False

    def __post_init__(self) -> None:
        if self.frozen and self.follow:
            raise ValueError("a source cannot both be frozen and follow its folder; choose one")
        object.__setattr__(self, "path", _absolute(self.path))


@dataclass(frozen=True, repr=False)
class GitSource:
    """The commit that `rev` stands for when it is mounted, in a repository at a path or a URL.

    At "/" it has a `.git` of its own. `frozen` and `pin` are as for a `DirSource`.
    """

    repo: AnyPath
    rev: str = "HEAD"
    frozen: bool = False
    pin: bool = True

    def __post_init__(self) -> None:
        is_url = isinstance(self.repo, str) and re.match("[^/:]{2,}:", self.repo)
        object.__setattr__(self, "repo", self.repo if is_url else _absolute(self.repo))

    def _address(self) -> tuple[str, AnyPath, str | None]:
        return "git", self.repo, self.rev

    def __repr__(self) -> str:
        public = re.sub("://[^/]*@", "://", os.fsdecode(self.repo))
        return f"GitSource(repo={public!r}, rev={self.rev!r})"


@dataclass(frozen=True)
class BucketSource:
    """`s3://BUCKET/PREFIX`, `gs://…` or `az://…`, by the variables that are set when it is mounted.

    `frozen` and `pin` are as for a `DirSource`.
    """

    url: str
    frozen: bool = False
    pin: bool = True

    def _address(self) -> tuple[str, AnyPath, str | None]:
        return "bucket", self.url, None


@dataclass(frozen=True)
class ArchiveSource:
    """A zip file, or a tar file that is plain or compressed with gzip or zstd.

    `frozen` and `pin` are as for a `DirSource`.
    """

    path: AnyPath
    frozen: bool = False
    pin: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _absolute(self.path))

    def _address(self) -> tuple[str, AnyPath, str | None]:
        return "archive", self.path, None


# Each of these but `DirSource` gives the kind, the location and the revision of its source
# through `_address`.
Outside = (DirSource, GitSource, BucketSource, ArchiveSource)


@dataclass(frozen=True, repr=False)
class MemorySource:
    """Files by their paths, as they are when it is mounted. Text is stored as UTF-8."""

    files: Mapping[str, Content]

    def __repr__(self) -> str:
        return f"<sandfs.MemorySource of {len(self.files)} files>"


@dataclass(frozen=True)
class Stat:
    """What is at a path. No other content is ever given the same `version`."""

    kind: Kind
    size: int
    version: str
    executable: bool
    mode: int
    mtime_ns: int
    inode: int
    links: int


@dataclass(frozen=True)
class Match:
    """A line without its end. `matched` is false for one that is only context."""

    path: str
    line: int
    text: str
    matched: bool


@dataclass(frozen=True)
class Change:
    """One path that differs. A folder counts only where it is empty."""

    kind: Literal["added", "modified", "deleted"]
    path: str
    type: Kind
    renamed_from: str | None


@dataclass(frozen=True)
class FileStat(Change):
    """The lines that a change adds and removes. A rename is one change, and `binary` has none."""

    added: int
    removed: int
    binary: bool


@dataclass(frozen=True)
class ChangeEvent(Change):
    """A change as it happens. Every folder counts, and one that was moved stands for all in it."""

    time: float
    door: str
    client: str
    step: str


@dataclass(frozen=True)
class LogEntry:
    """What one client did in one step. `number` is that of the snapshot from before it."""

    number: int | None
    time: float
    duration: float
    door: str
    client: str
    step: str
    changes: list[Change]
    reads: list[str]
    refused: list[str]


@dataclass(frozen=True)
class Snapshot:
    """A frozen state. An automatic one has no name, expires, and is from `before` a step."""

    number: int
    name: str | None
    time: float
    before: str | None


@dataclass(frozen=True)
class ConflictEntry:
    """A path that two sides changed. `other` is a workspace, or `None` for the source."""

    path: str
    kind: str
    reason: str
    other: str | None
    markers: bool


@dataclass(frozen=True)
class Merged:
    """What a merge changed, and the files that it `merged` by their lines."""

    changes: list[Change]
    merged: list[str]


@dataclass(frozen=True)
class Applied:
    """What was written to a source. `kept` are deleted folders that stay, for the user's files.

    `commit` is the latest one of a branch. `taken_along` are the paths at which that branch has
    edits that the user had not committed, because a commit in the workspace included them.
    """

    changes: list[Change]
    merged: list[str]
    kept: list[str]
    commit: str | None
    taken_along: list[str] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class RepositoryRefresh:
    """What a refresh did to the git repository whose work tree is at `path`.

    `commits` counts the source's new ones, and `refs` are the refs that were changed.
    """

    path: str
    commits: int
    head: Literal[
        "unchanged", "followed", "merged", "merge_unfinished", "rebased", "set_aside", "left"
    ]
    refs: list[str]


@dataclass(frozen=True)
class Pruned:
    """A workspace that `prune` looked at. `kept_because` is None for one that it deleted."""

    name: str
    kept_because: str | None


@dataclass(frozen=True)
class Refreshed:
    """What the sources had done, and where that conflicts with the workspace."""

    changes: list[Change]
    conflicts: list[ConflictEntry]
    repositories: list[RepositoryRefresh] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """One workspace's changes, and the lines that they add and remove."""

    changes: list[Change]
    added: int
    removed: int


@dataclass(frozen=True)
class Overlap:
    """A path that several attempts changed. They go by their positions."""

    path: str
    attempts: list[int]
    identical: bool


@dataclass(frozen=True)
class Comparison:
    """Workspaces side by side, in the order in which they were given."""

    attempts: list[Attempt]
    overlaps: list[Overlap]


@dataclass(frozen=True)
class Transferred:
    """What was copied in or out."""

    files: int
    bytes: int
    reflinked: int


@dataclass(frozen=True)
class Prefetched:
    """What the sources supply under the paths, whether the cache had it already or not."""

    files: int
    bytes: int


@dataclass(frozen=True)
class Origin:
    """A file, and the source's file that it began as."""

    path: str
    original: str


@dataclass(frozen=True)
class Mapped:
    """A source, and the path that it is mounted at."""

    path: str
    source: str


@dataclass(frozen=True)
class Policy:
    """The globs that protect paths. Unless `allow` is empty, all else is hidden."""

    read_only: list[str]
    append_only: list[str]
    hide: list[str]
    allow: list[str]


@dataclass(frozen=True)
class Status:
    """A workspace at a glance. `changes` leaves out `.git` and the `ignored` paths.

    `commits` counts those that were made in the workspace.
    """

    name: str | None
    parent: str | None
    mappings: list[Mapped]
    changes: list[Change]
    ignored: int
    conflicts: list[ConflictEntry]
    policy: Policy
    exported: bool
    bytes: int
    unfinished_apply: bool
    warnings: list[str]
    commits: int = 0


@dataclass(frozen=True)
class Completed:
    """How a script ended. Bytes that are not UTF-8 come as `surrogateescape` gives them."""

    returncode: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Ran(Completed):
    """How a program ended; `returncode` is negative for a signal.

    `conflicts` are with what others wrote meanwhile, and `refused` what a policy did not keep.
    """

    via: Literal["nfs", "overlay", "copy"]
    conflicts: list[ConflictEntry]
    refused: list[str]
    notes: list[str]


@dataclass(frozen=True)
class ProcessInfo:
    """A command in a sandbox. Once it has ended, `status` is as a shell gives it."""

    id: str
    command: str
    state: Literal["running", "left_running", "ended"]
    status: int | None
    started: float
    detached: bool
    port: int | None


@dataclass(frozen=True)
class Output:
    """What a detached command has printed, on stdout and stderr together.

    `skipped` bytes before `text` are no longer kept. Later output begins at `next_offset`.
    """

    text: str
    skipped: int
    next_offset: int
    status: int | None


@dataclass(frozen=True)
class Share(Mapping[str, Any]):
    """How to mount a workspace: the fields of `sandfs export --json`, as attributes and as keys."""

    name: str
    host: str
    port: int
    path: str
    mount_options: str
    mount_command: str
    url: str

    def __getitem__(self, key: str) -> Any:
        return dataclasses.asdict(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(dataclasses.asdict(self))

    def __len__(self) -> int:
        return len(dataclasses.fields(self))


def share_of(text: str) -> Share:
    return Share(**json.loads(text))


class InvalidOperation(OSError, ValueError):
    """An operation does not fit what is at `filename`, as `read` does not fit a FIFO: `EINVAL`."""


class VersionMismatch(OSError):
    """A file was not written because it has changed. `actual` is `None` if it is gone."""

    def __init__(self, path: str, expected: str, actual: str | None) -> None:
        message = f"the file changed since version {expected} was read; read it again"
        super().__init__(errno.ESTALE, message, path)
        self.path, self.expected, self.actual = path, expected, actual

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.expected, self.actual)


class TimedOut(TimeoutError):
    """A program was ended by its time limit, after it had printed `stdout` and `stderr`."""

    def __init__(self, stdout: str, stderr: str) -> None:
        super().__init__(errno.ETIMEDOUT, "the command's time ran out")
        self.stdout, self.stderr = stdout, stderr

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stdout, self.stderr)


class Conflict(Exception):
    """Two sides changed the same `paths`. `conflicts` says how."""

    def __init__(self, conflicts: list[ConflictEntry], outcome: str) -> None:
        super().__init__(conflicts, outcome)
        self.conflicts = conflicts
        self.paths = [conflict.path for conflict in conflicts]

    def __str__(self) -> str:
        shown = [f"{conflict.path!r}: {conflict.reason}" for conflict in self.conflicts[:5]]
        more = [f"and {len(self.paths) - 5} more"] if len(self.paths) > 5 else []
        return "; ".join([*shown, *more, self.args[1]])
