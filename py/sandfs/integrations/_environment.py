"""A fork with its sandbox, in which a backend runs commands."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from sandfs import AsyncWorkspace, Ran, TimedOut, Workspace
from sandfs._native import Command
from sandfs.integrations._base import Base, ResolvedBase, unique_name
from sandfs.integrations._loop import block_on, to_completion
from sandfs.integrations._options import SandboxOptions, check_options, variables_for
from sandfs.integrations._snapshots import snapshot_after_call

T = TypeVar("T")

#: The statuses of a program that KILL or TERM has ended.
_STOPPED = (137, 143)


class Unavailable(OSError):
    """The workspace is missing, its sandbox was stopped during a command, or none can be made."""


@dataclass(frozen=True)
class Result:
    """How a command ended. `status` is as a shell gives it, and 124 after a timeout."""

    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    is_cut: bool = False
    """Whether the middle of a stream was left out, because it was too long."""

    @property
    def texts(self) -> tuple[str, str]:
        """Both streams as text, with U+FFFD for what is not UTF-8."""
        return self.stdout.decode(errors="replace"), self.stderr.decode(errors="replace")


def as_bytes(output: str) -> bytes:
    """Returns the bytes that a program printed, from the text that sandfs made of them."""
    return output.encode(errors="surrogateescape")


def is_current_user(user: str) -> bool:
    """Returns whether a name or a number is that of this process's user."""
    import pwd

    with suppress(KeyError):
        return (int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid) == os.geteuid()
    return False


class Environment:
    """One workspace with its sandbox. Any number of threads and event loops can share it.

    Making it does no I/O. The first call forks `base`, or else opens the workspace `resume`. Each
    call starts the sandbox if none runs. The sandbox ends at `stop`, and unless it `is_lasting`
    also with this object. The workspace stays until `delete`.
    """

    def __init__(
        self,
        base: Base | ResolvedBase,
        options: SandboxOptions,
        *,
        name: str | None = None,
        resume: str | None = None,
        is_lasting: bool = False,
    ) -> None:
        check_options(options)
        if name is not None and resume is not None:
            raise ValueError("name is for a new fork, and resume for an existing one; give one")
        self._base = (
            base if isinstance(base, ResolvedBase) else ResolvedBase(base, options.get("home"))
        )
        self.name = resume if resume is not None else name or unique_name(self._base.stem)
        self.exists = resume is not None
        """Whether the workspace has been made, here or before."""
        self._options, self._is_lasting = options, is_lasting
        self._workspace: AsyncWorkspace | None = None
        self._sandbox: Command | None = None
        self._lock: asyncio.Lock | None = None

    @property
    def is_running(self) -> bool:
        return self._sandbox is not None

    async def _exclusively(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs work that opens or stops something, to its end and one at a time."""

        async def locked() -> T:
            self._lock = self._lock or asyncio.Lock()
            async with self._lock:
                return await work

        return await to_completion(locked())

    async def _open_workspace(self) -> AsyncWorkspace:
        if self._workspace is None and self.exists:
            try:
                self._workspace = await AsyncWorkspace.open(self.name, home=self._base.home)
            except FileNotFoundError as error:
                raise Unavailable(errno.ENOENT, error.strerror) from error
        elif self._workspace is None:
            self._workspace = await self._base.fork(self.name)
            self.exists = True
        return self._workspace

    async def _open_sandbox(self, stopped: Command | None) -> Command:
        workspace = await self._open_workspace()
        if self._sandbox is not None and self._sandbox is not stopped:
            return self._sandbox
        self._sandbox = None
        await self._check_exists()
        options = self._options
        via, at, bind = options.get("via"), options.get("at"), options.get("bind")
        network, as_root = options.get("network", True), options.get("as_root", False)
        held: Command = await cast(Any, workspace)._hold(False, via, at, bind, network, as_root)
        if not held.is_confined:
            await held.finish(0, True)
            message = "this system cannot keep commands from writing to the host's files"
            raise Unavailable(errno.ENOTSUP, f'{message}; "sandfs check" says what it lacks')
        if self._is_lasting:
            try:
                await workspace.start(via=via, at=at, bind=bind, network=network, as_root=as_root)
            finally:
                await held.finish(0, True)
        self._sandbox = held
        return held

    async def _check_exists(self) -> None:
        try:
            await (await self.workspace()).policy()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            raise Unavailable(errno.ENOENT, f"the workspace {self.name} was deleted") from error

    async def workspace(self) -> AsyncWorkspace:
        return self._workspace or await self._exclusively(self._open_workspace())

    def blocking_workspace(self) -> Workspace:
        return (self._workspace or block_on(self.workspace())).blocking

    async def _running_sandbox(self) -> Command:
        return self._sandbox or await self._exclusively(self._open_sandbox(None))

    async def root(self) -> str:
        """Returns the path at which commands see the workspace."""
        sandbox = await self._running_sandbox()
        await self._check_exists()
        return os.fspath(sandbox.root)

    async def stop(self) -> None:
        """Ends the sandbox and its processes. All that they wrote is then in the workspace."""
        await self._exclusively(self._stop())

    async def _stop(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if self._is_lasting and self.exists:
            with suppress(Unavailable):
                workspace = await self._open_workspace()
                await self._check_exists()
                await workspace.stop()
        elif sandbox is not None:
            await sandbox.finish(0, True)

    async def delete(self) -> None:
        """Deletes the workspace with its changes, if it was made and is still there."""
        await self._exclusively(self._delete())

    async def _delete(self) -> None:
        if self._workspace is not None:
            with suppress(Unavailable):
                await self._check_exists()
                await self._workspace.delete(force=True)

    async def snapshot(self, call_id: str | None) -> str:
        """Takes the snapshot that follows a tool call, and returns its name."""
        return await snapshot_after_call(await self.workspace(), call_id)

    @asynccontextmanager
    async def snapshot_after(self, call_id: str | None) -> AsyncIterator[None]:
        """Takes a tool call's snapshot when the block ends or fails, if the sandbox runs."""
        try:
            yield
        except Exception:
            # A call that failed may have changed files, but its own error matters more.
            with suppress(OSError):
                if self.is_running:
                    await self.snapshot(call_id)
            raise
        if self.is_running:
            await self.snapshot(call_id)

    async def _join(self, sandbox: Command, *arguments: object) -> Command | None:
        """Prepares a command in `sandbox`. Returns `None` if that has ended."""
        try:
            return cast(Command, await cast(Any, self._workspace)._join(sandbox, *arguments))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            return None

    async def _run(
        self,
        command: Sequence[str],
        stdin: bytes | None,
        max_output: int | None,
        label: Sequence[str] | None,
        *,
        is_file_call: bool = False,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Ran:
        arguments = (command, timeout, None, variables_for(self._options, env), label, is_file_call)
        sandbox = await self._running_sandbox()
        prepared = await self._join(sandbox, *arguments)
        if prepared is None:
            sandbox = await self._exclusively(self._open_sandbox(sandbox))
            prepared = await self._join(sandbox, *arguments)
        if prepared is not None:
            try:
                ran: Ran = await prepared.run(stdin, max_output, True, cwd)
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
            else:
                if _status(ran) not in _STOPPED or await self._is_alive(sandbox):
                    return ran
        raise Unavailable(errno.ESTALE, f"the sandbox of {self.name} was stopped during a command")

    async def _is_alive(self, sandbox: Command) -> bool:
        probe = await self._join(sandbox, ["true"], None, None, None, None, True)
        if probe is not None:
            await probe.finish(0, True)
        return probe is not None

    async def run_file_helper(
        self, command: Sequence[str], stdin: bytes | None, label: Sequence[str]
    ) -> Ran:
        """Runs the program of a file call, and keeps all of its output."""
        return await self._run(command, stdin, 1 << 60, label, is_file_call=True)

    async def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        max_output: int | None = None,
        label: Sequence[str] | None = None,
    ) -> Result:
        """Runs a program. `cwd` is a path of the sandbox, or is relative to the workspace's root.

        Changes that the workspace did not take are reported at the end of stderr. The audit log
        shows the words of `label` in place of the command's own.
        """
        try:
            ran = await self._run(
                command, stdin, max_output, label, cwd=cwd, env=env, timeout=timeout
            )
        except TimedOut as error:
            return Result(124, as_bytes(error.stdout), as_bytes(error.stderr), timed_out=True)
        problems = [*ran.refused, *(f"{it.path}: {it.reason}" for it in ran.conflicts)]
        stderr = ran.stderr + "".join(f"sandfs: {problem}\n" for problem in problems)
        is_cut = any(note.startswith(("stdout was cut", "stderr was cut")) for note in ran.notes)
        return Result(_status(ran), as_bytes(ran.stdout), as_bytes(stderr), is_cut=is_cut)

    async def run_script(
        self,
        script: str,
        shell: Sequence[str],
        *,
        cwd: str | None = None,
        timeout: float | None = None,
        max_output: int | None = None,
    ) -> tuple[Result, str]:
        """Runs a script, and also returns its two streams as one text, in the order of writing."""
        command = [*shell, f"exec 2>&1; {script}"]
        result = await self.run(
            command, cwd=cwd, timeout=timeout, max_output=max_output, label=[*shell, script]
        )
        return result, "".join(result.texts)


def _status(ran: Ran) -> int:
    return 128 - ran.returncode if ran.returncode < 0 else ran.returncode
