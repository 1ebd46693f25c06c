"""A workspace backend for pydantic-ai, and the capability that gives each run its own fork.

```python
agent = Agent(model, capabilities=[SandfsWorkspace("./project")])
result = await agent.run("Fix the failing test")
print(workspace_of(result).diff())
```
"""

from __future__ import annotations

import errno
import math
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_ai import AgentRunResult, RunContext, ToolCallPart, ToolDefinition
from pydantic_ai.capabilities import (
    AbstractCapability,
    ValidatedToolArgs,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from typing_extensions import Unpack

import sandfs
from sandfs.integrations._base import Base, ResolvedBase
from sandfs.integrations._environment import Environment, Unavailable
from sandfs.integrations._files import Files
from sandfs.integrations._options import SandboxOptions, check_options

__all__ = ["SandfsBackend", "SandfsWorkspace", "workspace_of"]

PROVIDER = "sandfs"
#: The most bytes that a command may print on each stream.
MAX_OUTPUT = 64 << 20


@contextmanager
def _translated_errors(invalid_is_value_error: bool = False) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise WorkspaceUnavailableError(error.strerror) from error
    except OSError as error:
        if invalid_is_value_error and error.errno == errno.EINVAL:
            raise ValueError(str(error)) from error
        raise


class SandfsBackend:
    """A `WorkspaceBackend` with commands and files, in a new fork of `base`.

    The fork is called `name`, or gets a new name. With `resume`, which is a name or a `ref`, the
    backend works in that existing workspace instead. As pydantic-ai requires, the sandbox and its
    processes outlast the run and this process. `stop` ends them.
    """

    def __init__(
        self,
        base: Base = None,
        *,
        name: str | None = None,
        resume: str | WorkspaceRef | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        if isinstance(resume, WorkspaceRef):
            if resume.provider != PROVIDER:
                raise ValueError(f"the ref is one of {resume.provider}, not of {PROVIDER}")
            resume = resume.id
        self._environment = Environment(base, options, name=name, resume=resume, is_lasting=True)
        self._files = Files(self._environment)

    @property
    def ref(self) -> WorkspaceRef | None:
        """Its `id` is the workspace's name. It is `None` until the first call has made the fork."""
        environment = self._environment
        return WorkspaceRef(provider=PROVIDER, id=environment.name) if environment.exists else None

    @property
    def workspace(self) -> sandfs.Workspace:
        """The fork, for `diff` and `apply`."""
        with _translated_errors():
            return self._environment.blocking_workspace()

    async def stop(self) -> None:
        """Ends the sandbox, with its processes and its `/tmp`. The workspace stays."""
        with _translated_errors():
            await self._environment.stop()

    async def working_dir(self) -> str:
        with _translated_errors():
            return await self._environment.root()

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give a string with shell=True, or a list of words with shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("timeout is a positive number of seconds, or None")
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        with _translated_errors():
            result = await self._environment.run(
                words, cwd=cwd, env=env, timeout=timeout, max_output=MAX_OUTPUT
            )
        stdout, stderr = result.texts
        if result.timed_out:
            message = f"the command was stopped after {timeout} s"
            raise WorkspaceTimeoutError(message, stdout=stdout, stderr=stderr)
        if result.is_cut:
            message = f"the command printed more than {MAX_OUTPUT} bytes; send its output to a file"
            half = MAX_OUTPUT // 2
            raise WorkspaceOutputLimitError(
                message, limit=MAX_OUTPUT, stdout=stdout[:half], stderr=stderr[:half]
            )
        return CommandResult(exit_code=result.status, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        with _translated_errors():
            return await self._files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with _translated_errors():
            await self._files.write(path, data)

    async def stat(self, path: str) -> FileEntry:
        with _translated_errors():
            name, is_dir, size = await self._files.stat(path)
        return FileEntry(name=name, path=path, is_dir=is_dir, size=size)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        with _translated_errors():
            entries = await self._files.list_dir(path)
        return [
            FileEntry(name=name, path=posixpath.join(path, name), is_dir=is_dir, size=size)
            for name, is_dir, size in entries
        ]

    async def make_dir(self, path: str) -> None:
        with _translated_errors():
            await self._files.make_dir(path)

    async def remove(self, path: str) -> None:
        with _translated_errors(invalid_is_value_error=True):
            await self._files.remove(path)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return False
        return True

    async def realpath(self, path: str) -> str:
        with _translated_errors():
            return await self._files.real_path(path)

    async def move(self, src: str, dst: str) -> None:
        with _translated_errors(invalid_is_value_error=True):
            await self._files.move(src, dst)

    async def copy(self, src: str, dst: str) -> None:
        with _translated_errors(invalid_is_value_error=True):
            await self._files.copy(src, dst)


class SandfsWorkspace(AbstractCapability[Any]):
    """Gives each run a new fork of `base` as its workspace.

    A run with a message history goes on in that history's fork, in any process. The capability
    accepts only the forks of its own base, so a forged history cannot reach another workspace.

    With `snapshots`, each tool call is followed by a snapshot that is named after the call's id.
    With `stop`, the sandbox ends with each run, and so do its processes and its `/tmp`.
    """

    def __init__(
        self,
        base: Base = None,
        *,
        snapshots: bool = True,
        stop: bool = False,
        **options: Unpack[SandboxOptions],
    ) -> None:
        super().__init__()
        check_options(options)
        self._base = ResolvedBase(base, options.get("home"))
        self._options = options
        self._snapshots, self._stops = snapshots, stop

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> SandfsBackend | None:
        if ref is not None and not (ref.provider == PROVIDER and self._base.is_own_fork(ref.id)):
            return None
        return SandfsBackend(self._base.as_argument, resume=ref, **self._options)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        environment = _environment_of(ctx) if self._snapshots else None
        if environment is None:
            return await handler(args)
        async with environment.snapshot_after(call.tool_call_id):
            return await handler(args)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        try:
            return await handler()
        finally:
            if self._stops and (environment := _environment_of(ctx)) and environment.is_running:
                await environment.stop()


def _environment_of(ctx: RunContext[Any]) -> Environment | None:
    backend = ctx.workspace.backend
    return backend._environment if isinstance(backend, SandfsBackend) else None


def workspace_of(run: AgentRunResult[Any] | RunContext[Any]) -> sandfs.Workspace:
    """Returns the fork of a run, for `diff` and `apply`."""
    backend = run.workspace.backend
    if not isinstance(backend, SandfsBackend):
        raise TypeError("the run has no sandfs workspace; add the capability SandfsWorkspace")
    return backend.workspace
