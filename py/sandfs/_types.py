"""The arguments, results and exceptions of workspaces.

Paths start with "/", and times are seconds since 1970.
"""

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
    """One entry of a folder. A source lists only files and folders, and may omit a size."""

    name: str
    kind: Kind = "file"
    size: int | None = None
    executable: bool = False


class Source(Protocol):
    """A tree of files. Its paths start with "/", and each method may be `async def`.

    Each folder and file is asked for once, and again by `refresh` and `apply`. Three more methods
    are optional. `read_range(path, offset, length)` gives fewer bytes only at the end of a file.
    `write(path, data)` makes or replaces a file, and `remove(path)` removes one. Only `apply` and
    `undo_apply` call those two. The optional attribute `source_name` tells sources apart, and by
    default is the name of the class.
    """

    def list(self, path: str, /) -> Iterable[DirEntry] | Awaitable[Iterable[DirEntry]]:
        """Returns the entries of a folder."""

    def read(self, path: str, /) -> Content | Awaitable[Content]:
        """Returns the content of a whole file."""


def _absolute(path: AnyPath) -> str:
    if not os.fspath(path):
        raise ValueError('the path is empty; the present folder is "."')
    return os.path.join(os.getcwd(), os.fsdecode(path))


@dataclass(frozen=True)
class DirSource:
    """A folder, or one file, on this machine. Only `apply` writes to it.

    A folder in a git work tree stays as it was when it was mounted, until `refresh`, and gets a
    `.git` of its own. Only what git ignores follows the folder. With `follow` all unchanged files
    do, as in any other folder.

    With `frozen`, the whole source is copied at once, and only `refresh` brings in later edits.
    With `pin=False`, a source file is not copied when it is first written. Use that only for
    sources that never change.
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
    """A commit of a repository at a path or a URL. `rev` is resolved when it is mounted.

    Mounted at "/", it gets its own `.git`. `frozen` and `pin` are as for a `DirSource`.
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
    """A bucket at `s3://BUCKET/PREFIX`, `gs://…` or `az://…`.

    It is configured by the environment variables that are set when it is mounted. `frozen` and
    `pin` are as for a `DirSource`.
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


# The sources whose data is outside this process. All but `DirSource` give their kind, location and
# revision through `_address`.
EXTERNAL_SOURCES = (DirSource, GitSource, BucketSource, ArchiveSource)


@dataclass(frozen=True, repr=False)
class MemorySource:
    """A mapping from paths to contents, read when it is mounted. Text is stored as UTF-8."""

    files: Mapping[str, Content]

    def __repr__(self) -> str:
        return f"<sandfs.MemorySource of {len(self.files)} files>"


@dataclass(frozen=True)
class Stat:
    """The attributes of a path. No other content is ever given the same `version`."""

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
    """A line that `grep` found, without its line ending. `matched` is false for a context line."""

    path: str
    line: int
    text: str
    matched: bool


@dataclass(frozen=True)
class Change:
    """One changed path. A folder is listed only if it is empty."""

    kind: Literal["added", "modified", "deleted"]
    path: str
    type: Kind
    renamed_from: str | None


@dataclass(frozen=True)
class FileStat(Change):
    """A change with its added and removed lines. A rename is one change. A binary has no lines."""

    added: int
    removed: int
    binary: bool


@dataclass(frozen=True)
class ChangeEvent(Change):
    """A change that `on_change` delivers. `door` is the interface through which it was made.

    Every folder is reported, and a moved folder stands for everything in it.
    """

    time: float
    door: str
    client: str
    step: str


@dataclass(frozen=True)
class LogEntry:
    """What one client did in one step.

    `number` is that of the snapshot from before the step, and `door` is the interface that the
    client used.
    """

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
    """A saved state. An automatic one has no name and expires; `before` names the next step."""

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
class Hunk:
    """A part of a change that `apply` or `merge` can take by itself.

    A change that cannot be split, such as a new file or any change to a binary, is one hunk with
    `whole_file` set. `patch` has the lines as in a unified diff, and is empty if they are not text.
    """

    path: str
    id: str
    kind: Literal["added", "modified", "deleted"]
    renamed_from: str | None
    whole_file: bool
    patch: str


@dataclass(frozen=True)
class FileMerge:
    """A file whose lines conflicted, and that was merged by `method`, such as "row and cell"."""

    path: str
    method: str


@dataclass(frozen=True)
class Merged:
    """The result of a merge. `merged` lists the files that now have the edits of both sides."""

    changes: list[Change]
    merged: list[str]
    file_merges: list[FileMerge] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Applied:
    """The result of an apply. `kept` lists deleted folders that stay because they hold other files.

    `commit` is a branch's latest commit. `taken_along` lists the paths at which that branch has
    edits that the user had not committed, because a commit in the workspace included them.
    """

    changes: list[Change]
    merged: list[str]
    kept: list[str]
    commit: str | None
    taken_along: list[str] = dataclasses.field(default_factory=list)
    file_merges: list[FileMerge] = dataclasses.field(default_factory=list)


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
    """A workspace that `prune` considered. `kept_because` is `None` if it was deleted."""

    name: str
    kept_because: str | None


@dataclass(frozen=True)
class Refreshed:
    """The changes that a refresh took from the sources, and their conflicts with the workspace."""

    changes: list[Change]
    conflicts: list[ConflictEntry]
    repositories: list[RepositoryRefresh] = dataclasses.field(default_factory=list)
    file_merges: list[FileMerge] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """One workspace's changes, and the lines that they add and remove."""

    changes: list[Change]
    added: int
    removed: int


@dataclass(frozen=True)
class Overlap:
    """A path that several attempts changed. `attempts` are indexes into `Comparison.attempts`."""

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
    """How much was copied in or out. `reflinked` counts the files that were cloned."""

    files: int
    bytes: int
    reflinked: int


@dataclass(frozen=True)
class Prefetched:
    """The files under the prefetched paths, including those that were cached already."""

    files: int
    bytes: int


@dataclass(frozen=True)
class Origin:
    """A file, and the source file that it came from."""

    path: str
    original: str


@dataclass(frozen=True)
class Mapped:
    """A source, and the path that it is mounted at."""

    path: str
    source: str


@dataclass(frozen=True)
class Policy:
    """The globs that protect paths. If `allow` is not empty, all other paths are hidden."""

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
    """The result of a script. Output that is not UTF-8 is decoded with `surrogateescape`."""

    returncode: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Ran(Completed):
    """The result of a program. `returncode` is negative for a signal.

    `conflicts` are with what others wrote while it ran. `refused` gives the reason for each change
    that a policy refused.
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
    """An operation is invalid for the file at `filename`, such as `read` on a FIFO: `EINVAL`."""


class VersionMismatch(OSError):
    """A file was not written because it has changed. `actual` is `None` if it is gone."""

    def __init__(self, path: str, expected: str, actual: str | None) -> None:
        message = f"the file changed since version {expected} was read; read it again"
        super().__init__(errno.ESTALE, message, path)
        self.path, self.expected, self.actual = path, expected, actual

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.expected, self.actual)


class TimedOut(TimeoutError):
    """A program was stopped at its time limit. `stdout` and `stderr` hold what it had printed."""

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
