"""The sandbox of a `with` block, and the processes that run in it."""

from __future__ import annotations

import asyncio
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, cast

from sandfs._native import Command
from sandfs._types import AnyPath, ConflictEntry, Content, Ran

# SIGTERM and SIGKILL. Windows has neither, and ends the program for any signal number.
_TERM, _KILL = 15, 9
_STREAM_LIMIT = 1 << 20


class _Process:
    """The base class of `Process` and `AsyncProcess`."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self.id = command.id
        """The process's id in `sandfs ps`."""
        self.returncode: int | None = None
        """Set by `wait`. It is negative for a signal, and 124 after a timeout."""
        self.conflicts: list[ConflictEntry] = []
        self.refused: list[str] = []
        """The reason for each change that a policy refused. Set by `wait`."""

    def send_signal(self, number: int) -> None:
        """Sends the program a signal, unless it has ended."""
        self._command.signal(number)

    def terminate(self) -> None:
        """Asks the program to end."""
        self.send_signal(_TERM)

    def kill(self) -> None:
        """Kills the program and every process that it started."""
        self.send_signal(_KILL)


class Process(_Process):
    """A program in a `Sandbox`. Its three streams are binary pipes, as with `subprocess.Popen`."""

    def __init__(self, command: Command) -> None:
        super().__init__(command)
        arguments, env, cwd = command.launch()
        pipe = subprocess.PIPE
        self._popen = subprocess.Popen(
            arguments, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe
        )
        self.stdin = cast(IO[bytes], self._popen.stdin)
        self.stdout = cast(IO[bytes], self._popen.stdout)
        self.stderr = cast(IO[bytes], self._popen.stderr)
        self._finishing = threading.Lock()

    def wait(self, timeout: float | None = None) -> int:
        """Waits until the program has ended and its writes are in the workspace.

        Returns the return code. After `timeout` seconds it raises `TimeoutError`, and the program
        keeps running.
        """
        try:
            status = self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the process {self.id} is still running") from None
        with self._finishing:
            if self.returncode is None:
                self.returncode = status
                self.returncode, self.conflicts, self.refused = self._command.finish(status, False)
            return self.returncode

    def _close(self) -> None:
        self.kill()
        try:
            self.wait()
        finally:
            with suppress(OSError):
                self.stdin.close()


class _Protocol(asyncio.subprocess.SubprocessStreamProtocol):
    """Reports the process's exit, even if its children keep its pipes open."""

    def __init__(self) -> None:
        super().__init__(limit=_STREAM_LIMIT, loop=asyncio.get_running_loop())
        self.has_exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.has_exited.set()


class AsyncProcess(_Process):
    """A program in an `AsyncSandbox`. Its three streams are asyncio's."""

    def __init__(
        self, command: Command, transport: asyncio.SubprocessTransport, protocol: _Protocol
    ) -> None:
        super().__init__(command)
        self._transport, self._protocol = transport, protocol
        self.stdin = cast(asyncio.StreamWriter, protocol.stdin)
        self.stdout = cast(asyncio.StreamReader, protocol.stdout)
        self.stderr = cast(asyncio.StreamReader, protocol.stderr)
        self._finished = asyncio.ensure_future(self._finish())

    async def _finish(self) -> int:
        await self._protocol.has_exited.wait()
        status = cast(int, self._transport.get_returncode())
        code, self.conflicts, self.refused = await self._command.finish(status, True)
        self.returncode = code
        return cast(int, code)

    async def wait(self) -> int:
        """Waits until the program's writes are in the workspace, and returns its return code."""
        return await asyncio.shield(self._finished)

    async def _close(self) -> None:
        self.kill()
        try:
            await self.wait()
        finally:
            self._transport.close()


class _Sandbox:
    """The base class of `Sandbox` and `AsyncSandbox`."""

    def __init__(
        self, hold: Callable[..., Any], join: Callable[..., Any], options: tuple[Any, ...]
    ) -> None:
        self._hold, self._join, self._options = hold, join, options
        self._held: Command | None = None
        self.refused: list[str] = []
        """The reason for each change that a policy refused. Set when the sandbox ends."""

    def _open(self) -> Command:
        if self._held is None:
            raise ValueError("the sandbox is not open; use it inside its 'with' block")
        return self._held

    def _check_unused(self) -> None:
        if self._held is not None:
            raise ValueError("the sandbox is open already")

    @property
    def root(self) -> Path:
        """The path at which the sandbox's programs see the workspace."""
        return self._open().root

    @property
    def port(self) -> int | None:
        """The first of the workspace's ten ports, which its programs get as `SANDFS_PORT`."""
        return self._open().port

    @property
    def via(self) -> Literal["nfs", "overlay", "copy"]:
        """How the sandbox gets the workspace's files."""
        return self._open().via

    @property
    def notes(self) -> list[str]:
        """Warnings about the sandbox, such as files that could not be read."""
        return self._open().notes


class Sandbox(_Sandbox):
    """A sandbox from `Workspace.sandbox`, for `with`. Its commands share `/tmp` and processes."""

    def __enter__(self) -> Sandbox:
        self._check_unused()
        self._held = self._hold(*self._options)
        self._processes: list[Process] = []
        return self

    def __exit__(self, *_: object) -> None:
        held, self._held = self._open(), None
        try:
            for process in self._processes:
                process._close()
        finally:
            self.refused = held.finish(0, False)[2]

    def run(
        self,
        command: Iterable[AnyPath],
        *,
        stdin: Content | None = None,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str | None] | None = None,
        max_output: int | None = None,
    ) -> Ran:
        """Like `Workspace.run`. Processes that the program leaves behind keep running."""
        joined = self._join(self._open(), command, timeout, cwd, env and dict(env))
        return cast(Ran, joined.run(stdin, max_output, False))

    def spawn(
        self,
        command: Iterable[AnyPath],
        *,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> Process:
        """Starts a program, and returns at once. It is killed at the end of the block."""
        process = Process(self._join(self._open(), command, timeout, cwd, env and dict(env)))
        self._processes.append(process)
        return process


class AsyncSandbox(_Sandbox):
    """A sandbox from `AsyncWorkspace.sandbox`, for `async with`. See `Sandbox`."""

    async def __aenter__(self) -> AsyncSandbox:
        self._check_unused()
        self._held = await self._hold(*self._options)
        self._processes: list[AsyncProcess] = []
        return self

    async def __aexit__(self, *_: object) -> None:
        held, self._held = self._open(), None
        try:
            await asyncio.gather(*(process._close() for process in self._processes))
        finally:
            self.refused = (await held.finish(0, True))[2]

    async def run(
        self,
        command: Iterable[AnyPath],
        *,
        stdin: Content | None = None,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str | None] | None = None,
        max_output: int | None = None,
    ) -> Ran:
        """Like `AsyncWorkspace.run`. Processes that the program leaves behind keep running."""
        joined = await self._join(self._open(), command, timeout, cwd, env and dict(env))
        return cast(Ran, await joined.run(stdin, max_output, True))

    async def spawn(
        self,
        command: Iterable[AnyPath],
        *,
        timeout: float | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> AsyncProcess:
        """Starts a program, and returns at once. It is killed at the end of the block."""
        joined = await self._join(self._open(), command, timeout, cwd, env and dict(env))
        arguments, variables, folder = joined.launch()
        loop = asyncio.get_running_loop()
        started = await loop.subprocess_exec(_Protocol, *arguments, env=variables, cwd=folder)
        process = AsyncProcess(joined, *started)
        self._processes.append(process)
        return process
