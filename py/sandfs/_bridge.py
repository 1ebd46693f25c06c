"""Runs the methods of a Python source, and validates their results.

Blocking methods run on plain Python daemon threads. In an executor, a method that hangs would delay
the interpreter's exit. On a native thread, the exit would abort the process.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from sandfs._types import DirEntry

Loop = asyncio.AbstractEventLoop

#: Seconds after which an idle worker thread ends.
IDLE_TIMEOUT = 10.0
#: Seconds after which an event loop that does not respond counts as blocked.
STALL_TIMEOUT = 0.5
#: Seconds that a loop has for closing, after an `await` on it was cancelled.
CLOSING = 0.5


class Reply(Protocol):
    """The native callback that takes a method's result or its error. Only the first call counts."""

    def __call__(self, value: object, error: BaseException | None, /) -> None: ...
    def is_wanted(self) -> bool: ...


class Awaiting(Protocol):
    """The `await` that started the operation which needs the source."""

    loop: Loop

    def cancelled_for(self) -> float | None: ...


class _Workers:
    """A pool with one thread for each concurrent job, and the event loop that sandfs owns."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._lock = threading.Lock()
        self._loop: Loop | None = None

    def submit(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="sandfs-source", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_TIMEOUT)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return

    def loop(self) -> Loop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                threading.Thread(target=_run, args=[loop], name="sandfs-loop", daemon=True).start()
            return self._loop


def _run(loop: Loop) -> None:
    """Runs a loop for ever, even after a task raises an exception that would stop it.

    Other sources still need the loop.
    """
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


_workers = _Workers()


def after_fork() -> None:
    """Starts over in the child of a fork, which has none of its parent's threads."""
    global _workers
    _workers = _Workers()


def own_loop() -> Loop:
    """Returns the event loop that sandfs owns, and starts it on first use."""
    return _workers.loop()


def _check_listing(path: str, entries: object) -> list[tuple[str, bool, int | None, bool]]:
    """Validates the result of a source's `list`, and converts it for the native side."""
    if isinstance(entries, (str, bytes, dict)) or not isinstance(entries, Iterable):
        raise TypeError(f"the listing of {path!r} is {type(entries).__name__}, not DirEntry items")
    found: dict[str, tuple[str, bool, int | None, bool]] = {}
    for entry in entries:
        what = f"the listing of {path!r} has {entry!r}"
        if not isinstance(entry, DirEntry) or not isinstance(entry.name, str):
            raise TypeError(f"{what}; give a sandfs.DirEntry whose name is a str")
        if entry.name in ("", ".", "..") or "/" in entry.name or "\0" in entry.name:
            raise ValueError(f"{what}; a name has no slash or NUL, and is not empty, '.' or '..'")
        if len(os.fsencode(entry.name)) > 255:
            raise ValueError(f"{what}; a name has at most 255 bytes")
        if entry.name in found:
            raise ValueError(f"{what} twice; give each name once")
        if entry.kind not in ("file", "dir"):
            raise ValueError(f"{what}; a kind is 'file' or 'dir'")
        if entry.size is not None and not (type(entry.size) is int and 0 <= entry.size < 1 << 63):
            raise ValueError(f"{what}; a size is None or a number of bytes")
        is_dir = entry.kind == "dir"
        found[entry.name] = (
            entry.name,
            is_dir,
            None if is_dir else entry.size,
            bool(entry.executable),
        )
    return list(found.values())


def _check_content(value: object, max_length: int | None) -> bytes:
    """Validates the result of a source's `read` or `read_range`, and converts it to bytes."""
    if not isinstance(value, (str, bytes, bytearray, memoryview)):
        raise TypeError(f"it gave {type(value).__name__}, not bytes or str")
    content = value.encode() if isinstance(value, str) else bytes(value)
    if max_length is not None and len(content) > max_length:
        raise ValueError(f"it gave {len(content)} bytes where {max_length} were asked for")
    return content


class Bridge:
    """Calls the methods of one Python source on behalf of the native side."""

    def __init__(self, source: object, loop: Loop | None, timeout: float) -> None:
        self.label = getattr(source, "source_name", type(source).__name__)
        if not isinstance(self.label, str) or not self.label:
            raise TypeError(
                f"a source's source_name is a str that is not empty, not {self.label!r}"
            )
        for method in ("list", "read"):
            if isinstance(source, type) or not callable(getattr(source, method, None)):
                raise TypeError(f"{source!r} is no source: give an object with a method {method}")
        if loop is not None and not isinstance(loop, asyncio.AbstractEventLoop):
            raise TypeError(f"loop is an event loop, not {type(loop).__name__}")
        self._source, self._loop, self._timeout = source, loop, timeout

    def has(self, method: str) -> bool:
        return callable(getattr(self._source, method, None))

    def start(
        self,
        name: str,
        arguments: tuple[Any, ...],
        awaiting: Awaiting | None,
        may_block: bool,
        reply: Reply,
    ) -> None:
        """Starts a call of the method `name`, and later passes its result or error to `reply`."""
        method = getattr(self._source, name)
        is_change = name in ("write", "remove")
        # A read may be repeated on a second loop, but a change must be made only once.
        first_launch = threading.Lock()

        def check(value: object) -> object:
            if is_change:
                return None
            if name == "list":
                return _check_listing(arguments[0], value)
            return _check_content(value, arguments[2] if name == "read_range" else None)

        async def finish(pending: Awaitable[object] | None) -> object:
            # The native side times out first. This later limit only stops the work.
            return check(await asyncio.wait_for(pending or method(*arguments), self._timeout * 1.5))

        def relay(done: asyncio.Task[object]) -> None:
            error = asyncio.CancelledError() if done.cancelled() else done.exception()
            reply(None if error else done.result(), error)

        def launch(pending: Awaitable[object] | None) -> None:
            here = asyncio.get_running_loop()
            cancelled_for = awaiting.cancelled_for() if awaiting and awaiting.loop is here else None
            pause = min(CLOSING, self._timeout / 2)
            if cancelled_for is not None and cancelled_for < pause:
                # asyncio.run ends by cancelling all tasks, and abandons one that begins after that.
                own_loop().call_soon_threadsafe(own_loop().call_later, pause, schedule, pending)
            elif reply.is_wanted() and (not is_change or first_launch.acquire(blocking=False)):
                asyncio.create_task(finish(pending)).add_done_callback(relay)
            elif inspect.iscoroutine(pending):
                pending.close()

        def schedule(pending: Awaitable[object] | None) -> None:
            caller_loop = awaiting.loop if awaiting and awaiting.loop.is_running() else None
            try:
                (self._loop or caller_loop or own_loop()).call_soon_threadsafe(launch, pending)
            except RuntimeError as closed:
                return reply(None, closed)
            if caller_loop and may_block and self._loop is None:
                watchdog = _retry_if_stalled(caller_loop, reply, lambda: launch(None))
                asyncio.run_coroutine_threadsafe(watchdog, own_loop())

        def run() -> None:
            try:
                value: Any = method(*arguments)
                if inspect.isawaitable(value):
                    return schedule(value)
                reply(check(value), None)
            except BaseException as error:
                reply(None, error)

        if inspect.iscoroutinefunction(method):
            schedule(None)
        else:
            _workers.submit(run)


async def _retry_if_stalled(loop: Loop, reply: Reply, again: Callable[[], None]) -> None:
    """Calls `again` if `loop` stalls, since `loop` may be blocked waiting for this very call."""
    while reply.is_wanted():
        heartbeat = threading.Event()
        loop.call_soon_threadsafe(heartbeat.set)
        await asyncio.sleep(STALL_TIMEOUT)
        if not heartbeat.is_set():
            return again()
