"""A sandbox for Inspect AI, which gives each sample its own fork.

```python
Task(dataset, solver, sandbox=("sandfs", "./project"))
Task(dataset, solver, sandbox=SandboxEnvironmentSpec("sandfs", SandfsConfig(base="./p", keep=True)))
```

Inspect finds it by its entry point, so `sandbox="sandfs"` needs no import.
"""

from __future__ import annotations

import errno
import re
import shlex
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, overload

from inspect_ai.event import SpanBeginEvent, ToolEvent
from inspect_ai.log import transcript
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    current_span_id,
    sandboxenv,
    store,
)
from inspect_ai.util import concurrency as limit_concurrency
from inspect_ai.util._subprocess import max_subprocesses_context_var
from pydantic import BaseModel, ConfigDict

import sandfs
from sandfs.integrations._base import RANDOM_ENDING, as_name, unique_name
from sandfs.integrations._environment import Environment, Unavailable, is_current_user
from sandfs.integrations._files import Files
from sandfs.integrations._settings import SandboxSettings

__all__ = ["SandfsConfig", "SandfsSandboxEnvironment"]

#: The key under which a sample's store has the name of its workspace.
STORE_KEY = "sandfs:workspace"
#: The names of the workspaces that this module makes.
_OWN_NAME = re.compile(r"inspect\+.*" + RANDOM_ENDING)


class SandfsConfig(SandboxSettings):
    """The configuration of the sandbox. A plain string in its place is the `base`."""

    model_config = ConfigDict(frozen=True)

    base: str | None = None
    """The folder or the workspace that each sample gets a fork of. By default it is empty."""
    resume: str | None = None
    """An existing workspace to work in, in place of a fork. It is never deleted."""
    keep: bool = False
    """Whether a sample's fork stays when the sample ends."""
    snapshots: bool = True
    """Whether each tool call that uses the sandbox leaves a snapshot, named after the call's id."""
    env: dict[str, str] | None = None

    def __hash__(self) -> int:
        """Inspect keeps configurations in sets, and a `dict` has no hash."""
        return hash((self.base, self.resume))


def _config_of(config: SandboxEnvironmentConfigType | None) -> SandfsConfig:
    if config is None or isinstance(config, str):
        return SandfsConfig(base=config)
    if not isinstance(config, SandfsConfig):
        kind = type(config).__name__
        raise TypeError(f"the sandfs sandbox takes a folder or a SandfsConfig, not a {kind}")
    return config


@dataclass
class _Evaluation:
    """What the samples with one configuration share."""

    base: Environment | None
    """A fork of the base as it was at the start, so that all samples begin alike."""
    samples: list[SandfsSandboxEnvironment] = field(default_factory=list)
    """The samples that have not been cleaned up."""
    users: int = 0
    """How many calls of `task_init` have had no `task_cleanup` yet."""


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise SandboxUnavailableError(error.strerror) from error


def _running_tool_call() -> ToolEvent | None:
    """Returns the tool call in which the caller runs. Its event follows the start of its span."""
    if not any(isinstance(event, ToolEvent) for event in transcript().pending_events):
        return None
    span_id, following = current_span_id(), None
    for event in reversed(transcript().history.resident_events):
        if isinstance(event, ToolEvent):
            following = event
        elif isinstance(event, SpanBeginEvent) and event.id == span_id:
            if event.type == "tool":
                return following
            span_id = event.parent_id
    return None


@sandboxenv(name="sandfs")
class SandfsSandboxEnvironment(SandboxEnvironment):
    """One sample's fork, with its sandbox."""

    _evaluations: ClassVar[dict[SandfsConfig, _Evaluation]] = {}

    def __init__(self, environment: Environment, config: SandfsConfig) -> None:
        super().__init__()
        self._environment, self._config = environment, config
        self._files = Files(environment)
        self._snapshots: dict[str | None, str] = {}

    @property
    def workspace(self) -> sandfs.Workspace:
        """The sample's fork. A scorer can read its `diff`."""
        return self._environment.blocking_workspace()

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SandfsConfig(**config)

    @classmethod
    def _evaluation(cls, config: SandfsConfig) -> _Evaluation:
        if config not in cls._evaluations:
            base = None
            if config.base is not None and config.resume is None:
                name = unique_name("inspect+base")
                base = Environment(config.base, config._options(), name=name)
            cls._evaluations[config] = _Evaluation(base)
        return cls._evaluations[config]

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        evaluation = cls._evaluation(_config_of(config))
        if evaluation.base is not None:
            await evaluation.base.workspace()
        evaluation.users += 1

    @classmethod
    async def sample_init(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        metadata: dict[str, str],
    ) -> dict[str, SandboxEnvironment]:
        config = _config_of(config)
        evaluation = cls._evaluation(config)
        base = await evaluation.base.workspace() if evaluation.base else None
        stem = f"inspect+{as_name(task_name)}+{as_name(str(metadata.get('__sample_id__', '')))}"
        name = unique_name(stem) if config.resume is None else None
        environment = Environment(base, config._options(), name=name, resume=config.resume)
        sample = cls(environment, config)
        evaluation.samples.append(sample)
        with _translated_errors():
            await environment.root()
        store().set(STORE_KEY, environment.name)
        return {"default": sample}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            sample = environment.as_type(cls)
            await sample._end(deletes=True)
            cls._evaluation(sample._config).samples.remove(sample)

    async def _end(self, deletes: bool) -> None:
        await self._environment.stop()
        if deletes and not self._config.keep and self._config.resume is None:
            await self._environment.delete()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        config = _config_of(config)
        evaluation = cls._evaluation(config)
        evaluation.users -= 1
        if evaluation.users > 0:
            return
        del cls._evaluations[config]
        for sample in evaluation.samples:
            await sample._end(deletes=cleanup)
        if evaluation.base is not None:
            await evaluation.base.delete()
        if evaluation.samples and not cleanup:
            print(
                f'sandfs kept the workspaces of {len(evaluation.samples)} samples. "sandfs list" '
                'shows them, and "inspect sandbox cleanup sandfs" deletes them.'
            )

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """Deletes the workspace `id`, or else all that evaluations have left, and names each."""
        names = [it for it in await sandfs.AsyncWorkspace.names() if _OWN_NAME.fullmatch(it)]
        if id is not None and id not in names:
            raise ValueError(f'no evaluation has left a workspace {id}; see "sandfs list"')
        names = names if id is None else [id]
        reasons = await sandfs.AsyncWorkspace.prune(*names, dry_run=True) if names else []
        if busy := [it.name for it in reasons if it.kept_because == "a command runs in it"]:
            advice = f'wait for its evaluation, or run "sandfs stop {busy[0]}"'
            raise OSError(errno.EBUSY, f"{busy[0]} is in use, so nothing was deleted; {advice}")
        for name in names:
            with suppress(FileNotFoundError):
                await (await sandfs.AsyncWorkspace.open(name)).delete(force=True)
                print(f"deleted {name}")

    def _check_user(self, user: str | None) -> None:
        is_own = user in ("root", "0") if self._config.as_root else is_current_user(user or "")
        if user is not None and not is_own:
            raise SandboxUserUnsupportedError(f"a sandfs sandbox cannot act as the user {user}")

    async def _snapshot(self) -> None:
        """Moves the running tool call's snapshot to the present state."""
        call = _running_tool_call() if self._config.snapshots else None
        if call is None:
            return
        if earlier := self._snapshots.pop(call.uuid, None):
            await (await self._environment.workspace()).delete_snapshot(earlier)
        self._snapshots[call.uuid] = await self._environment.snapshot(call.id)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        self._check_user(user)
        stdin = input.encode() if isinstance(input, str) else input
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        async with AsyncExitStack() as stack:
            stack.enter_context(_translated_errors())
            if concurrency:
                most = max_subprocesses_context_var.get()
                await stack.enter_async_context(
                    limit_concurrency("subprocesses", most, resizable=True)
                )
            result = await self._environment.run(
                cmd, stdin=stdin, cwd=cwd, env=env, timeout=timeout, max_output=limit
            )
        await self._snapshot()
        stdout, stderr = result.texts
        if result.timed_out:
            message = f"the command was stopped after {timeout} s"
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if result.is_cut:
            limit_text = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit_text, stdout + stderr)
        if result.status == 126 and re.match(r"sandfs: cannot run .*Permission denied", stderr):
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        return ExecResult(result.status == 0, result.status, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        self._check_user(user)
        data = contents.encode() if isinstance(contents, str) else contents
        with _translated_errors():
            await self._files.write(file, data)
        await self._snapshot()

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        self._check_user(user)
        try:
            with _translated_errors():
                data = await self._files.read(file, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            limit_text = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(limit_text, None) from None
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        self._check_user(user)
        home = f"SANDFS_HOME={self.workspace.home}"
        command = shlex.join(["env", home, "sandfs", "enter", self._environment.name])
        return SandboxConnection(type="sandfs", command=command)

    def default_polling_interval(self) -> float:
        return 0.2
