"""Copy-on-write workspaces for AI agents.

Place any data in a workspace without copying it, fork that for each attempt, and then review,
merge and apply what changed. `AsyncWorkspace` is the main class. `Workspace` has the same methods,
and blocks.
"""

import atexit
import os

from sandfs import _bridge, _native
from sandfs._changes import Subscription
from sandfs._native import AsyncWorkspace, Workspace
from sandfs._remotes import Published, RemoteCollected, RemoteEntry, RemoteRef
from sandfs._rich import RichCell, RichColumn, RichFile, RichLine, RichRow, RichSection
from sandfs._sandbox import AsyncProcess, AsyncSandbox, Process, Sandbox
from sandfs._scopes import McpServer, Scope
from sandfs._tools import AsyncTools, ToolImage, ToolResult, Tools
from sandfs._types import (
    Applied,
    ArchiveSource,
    Attempt,
    BucketSource,
    Change,
    ChangeEvent,
    Comparison,
    Completed,
    Conflict,
    ConflictEntry,
    DirEntry,
    DirSource,
    FileMerge,
    FileStat,
    GitSource,
    Hunk,
    InvalidOperation,
    LogEntry,
    Mapped,
    Match,
    MemorySource,
    Merged,
    Origin,
    Output,
    Overlap,
    Policy,
    Prefetched,
    ProcessInfo,
    Pruned,
    Ran,
    Refreshed,
    RepositoryRefresh,
    Share,
    Snapshot,
    Source,
    Stat,
    Status,
    TimedOut,
    Transferred,
    VersionMismatch,
)

__version__: str = _native.VERSION
__all__ = [
    "Applied",
    "ArchiveSource",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncTools",
    "AsyncWorkspace",
    "Attempt",
    "BucketSource",
    "Change",
    "ChangeEvent",
    "Comparison",
    "Completed",
    "Conflict",
    "ConflictEntry",
    "DirEntry",
    "DirSource",
    "FileMerge",
    "FileStat",
    "GitSource",
    "Hunk",
    "InvalidOperation",
    "LogEntry",
    "Mapped",
    "Match",
    "McpServer",
    "MemorySource",
    "Merged",
    "Origin",
    "Output",
    "Overlap",
    "Policy",
    "Prefetched",
    "Process",
    "ProcessInfo",
    "Pruned",
    "Published",
    "Ran",
    "Refreshed",
    "RemoteCollected",
    "RemoteEntry",
    "RemoteRef",
    "RepositoryRefresh",
    "RichCell",
    "RichColumn",
    "RichFile",
    "RichLine",
    "RichRow",
    "RichSection",
    "Sandbox",
    "Scope",
    "Share",
    "Snapshot",
    "Source",
    "Stat",
    "Status",
    "Subscription",
    "TimedOut",
    "ToolImage",
    "ToolResult",
    "Tools",
    "Transferred",
    "VersionMismatch",
    "Workspace",
]


class _LastExitHandler:
    """Runs `before_exit` after all other exit handlers, since those may still need any thread.

    atexit drops its handlers only after it has called them all, so the work is done in `__del__`.
    """

    is_due = False

    def __call__(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if self.is_due:
            _native.before_exit()


atexit.register(_LastExitHandler())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)
    os.register_at_fork(after_in_child=_bridge.after_fork)
