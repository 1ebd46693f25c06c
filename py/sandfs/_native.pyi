from asyncio import AbstractEventLoop
from builtins import list as _List
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar, final, type_check_only

from _typeshed import MaybeNone
from typing_extensions import Self, TypeAlias

from sandfs._changes import Subscription
from sandfs._remotes import Published, RemoteCollected, RemoteEntry, RemoteRef
from sandfs._rich import RichFile
from sandfs._sandbox import AsyncSandbox, Sandbox
from sandfs._scopes import McpServer, Scope
from sandfs._tools import AsyncTools, Tools
from sandfs._types import (
    AnyPath,
    Applied,
    ArchiveSource,
    BucketSource,
    Change,
    ChangeEvent,
    Comparison,
    Completed,
    ConflictEntry,
    Content,
    DirEntry,
    DirSource,
    FileStat,
    GitSource,
    Hunk,
    LogEntry,
    Match,
    MemorySource,
    Merged,
    Origin,
    Output,
    Policy,
    Prefetched,
    ProcessInfo,
    Pruned,
    Ran,
    Refreshed,
    Share,
    Snapshot,
    Source,
    Stat,
    Status,
    Transferred,
)

__all__ = [
    "VERSION",
    "AsyncWorkspace",
    "Command",
    "Feed",
    "Held",
    "PatchReader",
    "Toolbox",
    "Workspace",
    "after_fork",
    "before_exit",
    "parse_remote",
]

_T = TypeVar("_T")
_Call: TypeAlias = Coroutine[Any, Any, _T]
_Globs: TypeAlias = str | Iterable[str] | None
_Label: TypeAlias = Snapshot | str | int
_Paths: TypeAlias = AnyPath | Iterable[AnyPath]
_Other: TypeAlias = _Common | RemoteRef | str
_Variables: TypeAlias = dict[str, str] | dict[str, str | None] | None
_Via: TypeAlias = Literal["nfs", "overlay", "copy"]
_Source: TypeAlias = (
    AnyPath
    | DirSource
    | GitSource
    | BucketSource
    | ArchiveSource
    | MemorySource
    | RemoteRef
    | Source
)

VERSION: str

def parse_remote(text: str) -> tuple[str, str, str | None]: ...
def after_fork() -> None: ...
def before_exit() -> None: ...

@final
class Held:
    @property
    def value(self) -> object: ...
    def end(self, is_well: bool, is_async: bool) -> Any: ...

@final
class PatchReader:
    def read(self, is_async: bool) -> Any: ...
    def close(self) -> None: ...

@final
class Command:
    @property
    def id(self) -> str: ...
    @property
    def root(self) -> Path: ...
    @property
    def port(self) -> int | None: ...
    @property
    def via(self) -> _Via: ...
    @property
    def notes(self) -> _List[str]: ...
    @property
    def is_confined(self) -> bool: ...
    def launch(self) -> tuple[_List[str], dict[str, str], Path | None]: ...
    def signal(self, number: int) -> None: ...
    def run(
        self,
        stdin: Content | None,
        max_output: int | None,
        is_async: bool,
        directory: AnyPath | None = None,
    ) -> Any: ...
    def finish(self, status: int, is_async: bool) -> Any: ...

@final
class Toolbox:
    @property
    def schemas(self) -> str: ...
    @property
    def instructions(self) -> str: ...
    def call(self, tool: str, arguments: str, is_async: bool) -> Any: ...

@final
class Feed:
    def wait(self, is_async: bool) -> Any: ...
    def take(self) -> _List[LogEntry] | None: ...
    def close(self) -> None: ...

# At run time this is `_Handle`, which has every method once, for both kinds of call.
@type_check_only
class _Common:
    @property
    def name(self) -> str | None: ...
    @property
    def saved(self) -> bool: ...
    @property
    def home(self) -> Path | None: ...
    @property
    def closed(self) -> bool: ...
    @property
    def blocking(self) -> Workspace: ...
    @property
    def aio(self) -> AsyncWorkspace: ...
    def step(self, label: str = ...) -> Scope[None]: ...
    def mounted(
        self,
        dir: AnyPath | None = None,
        *,
        via: Literal["nfs", "copy"] | None = None,
        nocto: bool | None = None,
    ) -> Scope[Path]: ...
    def on_change(
        self, callback: Callable[[ChangeEvent], object] | None = None
    ) -> Subscription: ...

class Workspace(_Common):
    def __new__(cls, *, name: str | None = None) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_args: object) -> None: ...
    @classmethod
    def create(
        cls, name: str, source: _Source | None = None, *, home: AnyPath | None = None
    ) -> Workspace: ...
    @classmethod
    def open(cls, name: str | RemoteRef, *, home: AnyPath | None = None) -> Workspace: ...
    @classmethod
    def names(cls, *, folder: AnyPath | None = None, home: AnyPath | None = None) -> _List[str]: ...
    @classmethod
    def gc(cls, *, drop_undo: bool = False, home: AnyPath | None = None) -> int: ...
    @classmethod
    def list_remote(cls, place: AnyPath, *, home: AnyPath | None = None) -> _List[RemoteEntry]: ...
    @classmethod
    def delete_remote(
        cls, ref: RemoteRef | str, *, force: bool = False, home: AnyPath | None = None
    ) -> None: ...
    @classmethod
    def gc_remote(
        cls, place: AnyPath, *, grace: float = 86400.0, home: AnyPath | None = None
    ) -> RemoteCollected: ...
    @classmethod
    def _resolve(cls, ref: RemoteRef | str) -> tuple[RemoteRef, str]: ...
    @classmethod
    def _temporary_name(cls, stem: str) -> Held: ...
    def publish(
        self,
        to: RemoteRef | str,
        *,
        message: str = ...,
        exclude: _Globs = None,
        allow_secrets: _Globs = None,
        dry_run: bool = False,
        copy_sources: bool = False,
        resend: bool = False,
    ) -> Published: ...
    @classmethod
    def prune(
        cls,
        *names: str,
        folder: AnyPath | None = None,
        older_than: float | None = None,
        dry_run: bool = False,
        home: AnyPath | None = None,
    ) -> _List[Pruned]: ...
    def fork(self, name: str | None = None) -> Workspace: ...
    def at(self, snapshot: _Label) -> Workspace: ...
    def set_name(self, name: str) -> None: ...
    def close(self) -> None: ...
    def delete(self, *, force: bool = False) -> None: ...
    def status(self) -> Status: ...
    def read(self, path: AnyPath, offset: int = 0, length: int | None = None) -> bytes: ...
    def read_text(
        self, path: AnyPath, encoding: str | None = None, errors: str | None = None
    ) -> str: ...
    def write(
        self,
        path: AnyPath,
        data: Content,
        *,
        expected_version: str | None = None,
        mode: int | None = None,
    ) -> str: ...
    def append(
        self, path: AnyPath, data: Content, *, expected_version: str | None = None
    ) -> str: ...
    def stat(self, path: AnyPath, *, follow_symlinks: bool = True) -> Stat: ...
    def exists(self, path: AnyPath) -> bool: ...
    def list(self, path: AnyPath = ...) -> _List[DirEntry]: ...
    def glob(
        self,
        pattern: str,
        path: AnyPath = ...,
        *,
        skip_ignored: bool = False,
        limit: int | None = None,
    ) -> _List[str]: ...
    def grep(
        self,
        pattern: str,
        path: AnyPath = ...,
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        context: int = 0,
        skip_ignored: bool = False,
        limit: int | None = None,
    ) -> _List[Match]: ...
    def mkdir(self, path: AnyPath, parents: bool = False) -> None: ...
    def remove(self, path: AnyPath, recursive: bool = False) -> None: ...
    def copy(self, src: AnyPath, dst: AnyPath) -> None: ...
    def move(self, src: AnyPath, dst: AnyPath) -> None: ...
    def symlink(self, target: AnyPath, path: AnyPath) -> None: ...
    def read_link(self, path: AnyPath) -> str: ...
    def hard_link(self, existing: AnyPath, path: AnyPath) -> None: ...
    def chmod(self, path: AnyPath, mode: int) -> None: ...
    def truncate(self, path: AnyPath, size: int) -> None: ...
    def utime(self, path: AnyPath, mtime_ns: int | None = None) -> None: ...
    def sync(self) -> None: ...
    def mount(
        self,
        path: AnyPath,
        source: _Source,
        *,
        read_only: bool = False,
        loop: AbstractEventLoop | None = None,
        timeout: float = 60.0,
        max_concurrency: int = 16,
    ) -> None: ...
    def unmount(self, path: AnyPath) -> None: ...
    def mapping(self, paths: _Paths | None = None) -> _List[Origin]: ...
    def refresh(
        self, *, verify: bool = False, rev: str | None = None, to: RemoteRef | str | None = None
    ) -> Refreshed: ...
    def prefetch(self, paths: _Paths | None = None) -> Prefetched: ...
    def set_policy(
        self,
        *,
        read_only: _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
    ) -> Policy: ...
    def policy(self) -> Policy: ...
    def changes(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        skip_ignored: bool = False,
    ) -> _List[Change]: ...
    def diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        binary: bool = False,
        context: int = 3,
        rich: bool = False,
    ) -> str: ...
    def rich_diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        context: int = 3,
    ) -> _List[RichFile]: ...
    def iter_diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        binary: bool = False,
        context: int = 3,
    ) -> Generator[bytes]: ...
    def diff_stat(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
    ) -> _List[FileStat]: ...
    def compare(self, *others: _Other, include_ignored: bool = False) -> Comparison: ...
    def merge(
        self,
        *others: _Other,
        include_ignored: bool = False,
        paths: _Paths | None = None,
        hunks: Hunk | Iterable[Hunk] | None = None,
    ) -> Merged: ...
    def hunks(
        self, *, paths: _Paths | None = None, include_ignored: bool = False
    ) -> _List[Hunk]: ...
    def incoming_hunks(
        self, other: _Other, *, paths: _Paths | None = None, include_ignored: bool = False
    ) -> _List[Hunk]: ...
    def conflicts(self) -> _List[ConflictEntry]: ...
    def resolve(
        self, paths: _Paths, how: Literal["ours", "theirs", "done"]
    ) -> _List[ConflictEntry]: ...
    def apply(
        self,
        *,
        to: AnyPath | None = None,
        branch: str | None = None,
        message: str | None = None,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        dry_run: bool = False,
        force: bool = False,
        hunks: Hunk | Iterable[Hunk] | None = None,
        reviewed: _Label | None = None,
    ) -> Applied: ...
    def undo_apply(self, *, dry_run: bool = False, force: bool = False) -> Applied: ...
    def pull(
        self, path: AnyPath, dest: AnyPath, *, overwrite: bool = False, force: bool = False
    ) -> Transferred: ...
    def push(self, file: AnyPath, path: AnyPath | None = None) -> Transferred: ...
    def materialize(
        self,
        dir: AnyPath,
        *,
        strategy: Literal["reflink", "copy", "symlink"] = ...,
        overwrite: bool = False,
        force: bool = False,
    ) -> Transferred: ...
    def snapshot(self, name: str | None = None) -> Snapshot: ...
    def snapshots(self) -> _List[Snapshot]: ...
    def delete_snapshot(self, snapshot: _Label) -> None: ...
    def restore(self, snapshot: _Label, *, paths: _Paths | None = None) -> Snapshot: ...
    def revert(self, paths: _Paths, *, include_ignored: bool = False) -> _List[Change]: ...
    def undo(self, steps: int = 1) -> Snapshot: ...
    def log(self, limit: int | None = None, *, reads: bool = False) -> _List[LogEntry]: ...
    def export(
        self,
        *,
        read_only: bool = False,
        sync: bool = False,
        allow_other: bool = False,
        ticket: bool = False,
        listen: str | None = None,
        portmap: bool = False,
    ) -> Share: ...
    def unexport(self) -> None: ...
    def serve_mcp(
        self,
        http: int | str | None = None,
        *,
        token: str | None = None,
        read_only: bool | _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
        allow_git: bool = False,
        allow_run: bool = False,
        prefix: AnyPath | None = None,
        allow_hosts: _Globs = None,
    ) -> McpServer | MaybeNone: ...
    def tools(
        self,
        *,
        read_only: bool | _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
        allow_git: bool = False,
        allow_run: bool = False,
        prefix: AnyPath | None = None,
    ) -> Tools: ...
    def shell(
        self, script: str, *args: str, stdin: Content | None = None, timeout: float = 60.0
    ) -> Completed: ...
    def run(
        self,
        command: Iterable[AnyPath],
        *,
        stdin: Content | None = None,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: _Variables = None,
        ephemeral: bool = False,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
        max_output: int | None = None,
    ) -> Ran: ...
    def sandbox(
        self,
        *,
        ephemeral: bool = False,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
    ) -> Sandbox: ...
    def start(
        self,
        *,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
    ) -> int | None: ...
    def detach(
        self,
        command: Iterable[AnyPath],
        *,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: _Variables = None,
    ) -> str: ...
    def stop(self, id: str | None = None, *, discard: bool = False) -> _List[str]: ...
    def processes(self) -> _List[ProcessInfo]: ...
    def output(self, id: str, *, offset: int = 0) -> Output: ...

# scripts/async_stubs.py writes the rest of this file from `Workspace`. Do not edit it.
class AsyncWorkspace(_Common):
    def __new__(cls, *, name: str | None = None) -> Self: ...
    def __aenter__(self) -> _Call[Self]: ...
    def __aexit__(self, *_args: object) -> _Call[None]: ...
    @classmethod
    def create(
        cls, name: str, source: _Source | None = None, *, home: AnyPath | None = None
    ) -> _Call[AsyncWorkspace]: ...
    @classmethod
    def open(
        cls, name: str | RemoteRef, *, home: AnyPath | None = None
    ) -> _Call[AsyncWorkspace]: ...
    @classmethod
    def names(
        cls, *, folder: AnyPath | None = None, home: AnyPath | None = None
    ) -> _Call[_List[str]]: ...
    @classmethod
    def gc(cls, *, drop_undo: bool = False, home: AnyPath | None = None) -> _Call[int]: ...
    @classmethod
    def list_remote(
        cls, place: AnyPath, *, home: AnyPath | None = None
    ) -> _Call[_List[RemoteEntry]]: ...
    @classmethod
    def delete_remote(
        cls, ref: RemoteRef | str, *, force: bool = False, home: AnyPath | None = None
    ) -> _Call[None]: ...
    @classmethod
    def gc_remote(
        cls, place: AnyPath, *, grace: float = 86400.0, home: AnyPath | None = None
    ) -> _Call[RemoteCollected]: ...
    @classmethod
    def _resolve(cls, ref: RemoteRef | str) -> _Call[tuple[RemoteRef, str]]: ...
    @classmethod
    def _temporary_name(cls, stem: str) -> _Call[Held]: ...
    def publish(
        self,
        to: RemoteRef | str,
        *,
        message: str = ...,
        exclude: _Globs = None,
        allow_secrets: _Globs = None,
        dry_run: bool = False,
        copy_sources: bool = False,
        resend: bool = False,
    ) -> _Call[Published]: ...
    @classmethod
    def prune(
        cls,
        *names: str,
        folder: AnyPath | None = None,
        older_than: float | None = None,
        dry_run: bool = False,
        home: AnyPath | None = None,
    ) -> _Call[_List[Pruned]]: ...
    def fork(self, name: str | None = None) -> _Call[AsyncWorkspace]: ...
    def at(self, snapshot: _Label) -> _Call[AsyncWorkspace]: ...
    def set_name(self, name: str) -> _Call[None]: ...
    def close(self) -> _Call[None]: ...
    def delete(self, *, force: bool = False) -> _Call[None]: ...
    def status(self) -> _Call[Status]: ...
    def read(self, path: AnyPath, offset: int = 0, length: int | None = None) -> _Call[bytes]: ...
    def read_text(
        self, path: AnyPath, encoding: str | None = None, errors: str | None = None
    ) -> _Call[str]: ...
    def write(
        self,
        path: AnyPath,
        data: Content,
        *,
        expected_version: str | None = None,
        mode: int | None = None,
    ) -> _Call[str]: ...
    def append(
        self, path: AnyPath, data: Content, *, expected_version: str | None = None
    ) -> _Call[str]: ...
    def stat(self, path: AnyPath, *, follow_symlinks: bool = True) -> _Call[Stat]: ...
    def exists(self, path: AnyPath) -> _Call[bool]: ...
    def list(self, path: AnyPath = ...) -> _Call[_List[DirEntry]]: ...
    def glob(
        self,
        pattern: str,
        path: AnyPath = ...,
        *,
        skip_ignored: bool = False,
        limit: int | None = None,
    ) -> _Call[_List[str]]: ...
    def grep(
        self,
        pattern: str,
        path: AnyPath = ...,
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        context: int = 0,
        skip_ignored: bool = False,
        limit: int | None = None,
    ) -> _Call[_List[Match]]: ...
    def mkdir(self, path: AnyPath, parents: bool = False) -> _Call[None]: ...
    def remove(self, path: AnyPath, recursive: bool = False) -> _Call[None]: ...
    def copy(self, src: AnyPath, dst: AnyPath) -> _Call[None]: ...
    def move(self, src: AnyPath, dst: AnyPath) -> _Call[None]: ...
    def symlink(self, target: AnyPath, path: AnyPath) -> _Call[None]: ...
    def read_link(self, path: AnyPath) -> _Call[str]: ...
    def hard_link(self, existing: AnyPath, path: AnyPath) -> _Call[None]: ...
    def chmod(self, path: AnyPath, mode: int) -> _Call[None]: ...
    def truncate(self, path: AnyPath, size: int) -> _Call[None]: ...
    def utime(self, path: AnyPath, mtime_ns: int | None = None) -> _Call[None]: ...
    def sync(self) -> _Call[None]: ...
    def mount(
        self,
        path: AnyPath,
        source: _Source,
        *,
        read_only: bool = False,
        loop: AbstractEventLoop | None = None,
        timeout: float = 60.0,
        max_concurrency: int = 16,
    ) -> _Call[None]: ...
    def unmount(self, path: AnyPath) -> _Call[None]: ...
    def mapping(self, paths: _Paths | None = None) -> _Call[_List[Origin]]: ...
    def refresh(
        self, *, verify: bool = False, rev: str | None = None, to: RemoteRef | str | None = None
    ) -> _Call[Refreshed]: ...
    def prefetch(self, paths: _Paths | None = None) -> _Call[Prefetched]: ...
    def set_policy(
        self,
        *,
        read_only: _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
    ) -> _Call[Policy]: ...
    def policy(self) -> _Call[Policy]: ...
    def changes(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        skip_ignored: bool = False,
    ) -> _Call[_List[Change]]: ...
    def diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        binary: bool = False,
        context: int = 3,
        rich: bool = False,
    ) -> _Call[str]: ...
    def rich_diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        context: int = 3,
    ) -> _Call[_List[RichFile]]: ...
    def iter_diff(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        binary: bool = False,
        context: int = 3,
    ) -> AsyncGenerator[bytes]: ...
    def diff_stat(
        self,
        since: _Other | _Label | None = None,
        *,
        paths: _Paths | None = None,
        include_ignored: bool = False,
    ) -> _Call[_List[FileStat]]: ...
    def compare(self, *others: _Other, include_ignored: bool = False) -> _Call[Comparison]: ...
    def merge(
        self,
        *others: _Other,
        include_ignored: bool = False,
        paths: _Paths | None = None,
        hunks: Hunk | Iterable[Hunk] | None = None,
    ) -> _Call[Merged]: ...
    def hunks(
        self, *, paths: _Paths | None = None, include_ignored: bool = False
    ) -> _Call[_List[Hunk]]: ...
    def incoming_hunks(
        self, other: _Other, *, paths: _Paths | None = None, include_ignored: bool = False
    ) -> _Call[_List[Hunk]]: ...
    def conflicts(self) -> _Call[_List[ConflictEntry]]: ...
    def resolve(
        self, paths: _Paths, how: Literal["ours", "theirs", "done"]
    ) -> _Call[_List[ConflictEntry]]: ...
    def apply(
        self,
        *,
        to: AnyPath | None = None,
        branch: str | None = None,
        message: str | None = None,
        paths: _Paths | None = None,
        include_ignored: bool = False,
        dry_run: bool = False,
        force: bool = False,
        hunks: Hunk | Iterable[Hunk] | None = None,
        reviewed: _Label | None = None,
    ) -> _Call[Applied]: ...
    def undo_apply(self, *, dry_run: bool = False, force: bool = False) -> _Call[Applied]: ...
    def pull(
        self, path: AnyPath, dest: AnyPath, *, overwrite: bool = False, force: bool = False
    ) -> _Call[Transferred]: ...
    def push(self, file: AnyPath, path: AnyPath | None = None) -> _Call[Transferred]: ...
    def materialize(
        self,
        dir: AnyPath,
        *,
        strategy: Literal["reflink", "copy", "symlink"] = ...,
        overwrite: bool = False,
        force: bool = False,
    ) -> _Call[Transferred]: ...
    def snapshot(self, name: str | None = None) -> _Call[Snapshot]: ...
    def snapshots(self) -> _Call[_List[Snapshot]]: ...
    def delete_snapshot(self, snapshot: _Label) -> _Call[None]: ...
    def restore(self, snapshot: _Label, *, paths: _Paths | None = None) -> _Call[Snapshot]: ...
    def revert(self, paths: _Paths, *, include_ignored: bool = False) -> _Call[_List[Change]]: ...
    def undo(self, steps: int = 1) -> _Call[Snapshot]: ...
    def log(self, limit: int | None = None, *, reads: bool = False) -> _Call[_List[LogEntry]]: ...
    def export(
        self,
        *,
        read_only: bool = False,
        sync: bool = False,
        allow_other: bool = False,
        ticket: bool = False,
        listen: str | None = None,
        portmap: bool = False,
    ) -> _Call[Share]: ...
    def unexport(self) -> _Call[None]: ...
    def serve_mcp(
        self,
        http: int | str | None = None,
        *,
        token: str | None = None,
        read_only: bool | _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
        allow_git: bool = False,
        allow_run: bool = False,
        prefix: AnyPath | None = None,
        allow_hosts: _Globs = None,
    ) -> _Call[McpServer | MaybeNone]: ...
    def tools(
        self,
        *,
        read_only: bool | _Globs = None,
        append_only: _Globs = None,
        hide: _Globs = None,
        allow: _Globs = None,
        allow_git: bool = False,
        allow_run: bool = False,
        prefix: AnyPath | None = None,
    ) -> AsyncTools: ...
    def shell(
        self, script: str, *args: str, stdin: Content | None = None, timeout: float = 60.0
    ) -> _Call[Completed]: ...
    def run(
        self,
        command: Iterable[AnyPath],
        *,
        stdin: Content | None = None,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: _Variables = None,
        ephemeral: bool = False,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
        max_output: int | None = None,
    ) -> _Call[Ran]: ...
    def sandbox(
        self,
        *,
        ephemeral: bool = False,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
    ) -> AsyncSandbox: ...
    def start(
        self,
        *,
        via: _Via | None = None,
        at: AnyPath | None = None,
        bind: _Paths | None = None,
        network: bool = True,
        as_root: bool = False,
    ) -> _Call[int | None]: ...
    def detach(
        self,
        command: Iterable[AnyPath],
        *,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: _Variables = None,
    ) -> _Call[str]: ...
    def stop(self, id: str | None = None, *, discard: bool = False) -> _Call[_List[str]]: ...
    def processes(self) -> _Call[_List[ProcessInfo]]: ...
    def output(self, id: str, *, offset: int = 0) -> _Call[Output]: ...
