"""Delivers a workspace's changes to an iterator or a callback."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from sandfs._bridge import own_loop
from sandfs._native import Feed
from sandfs._types import ChangeEvent

Callback = Callable[[ChangeEvent], object]

_log = logging.getLogger("sandfs")
_tasks: set[asyncio.Task[None]] = set()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable


class Subscription:
    """The changes until `close` or the end of the workspace, for `for` and for `async for`.

    A callback runs on the event loop that subscribed to an `AsyncWorkspace`, and else on a thread
    of its own. What it raises is logged to "sandfs", and it is called for the next change.
    """

    def __init__(self, feed: Feed, callback: Callback | None, is_async: bool) -> None:
        self._feed = feed
        self._ready: deque[ChangeEvent] = deque()
        self._task: asyncio.Task[None] | None = None
        self._thread: threading.Thread | None = None
        if callback is None:
            return
        if not callable(callback):
            raise TypeError(f"callback is a function, not {type(callback).__name__}")
        if loop := is_async and _running_loop():
            self._task = loop.create_task(self._deliver_here(callback))
            _tasks.add(self._task)
            self._task.add_done_callback(_tasks.discard)
        else:
            self._thread = threading.Thread(
                target=self._deliver, args=[callback], name="sandfs-changes", daemon=True
            )
            self._thread.start()

    def _take(self) -> bool:
        """Moves what has come to the queue. False after the last."""
        entries = self._feed.take()
        self._ready.extend(
            ChangeEvent(
                it.kind, it.path, it.type, it.renamed_from, by.time, by.door, by.client, by.step
            )
            for by in entries or ()
            for it in by.changes
        )
        return entries is not None

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> ChangeEvent:
        while not self._ready:
            self._feed.wait(False)
            if not self._take():
                raise StopIteration
        return self._ready.popleft()

    def __aiter__(self) -> Subscription:
        return self

    async def __anext__(self) -> ChangeEvent:
        while not self._ready:
            await self._feed.wait(True)
            if not self._take():
                raise StopAsyncIteration
        return self._ready.popleft()

    def _deliver(self, callback: Callback) -> None:
        try:
            for event in self:
                try:
                    if inspect.isawaitable(result := callback(event)):
                        asyncio.run_coroutine_threadsafe(_awaited(result), own_loop()).result()
                except Exception:
                    _log.exception("the callback failed for %r", event.path)
        except OSError as error:
            _log.warning("no more changes are delivered: %s", error)

    async def _deliver_here(self, callback: Callback) -> None:
        try:
            async for event in self:
                try:
                    if inspect.isawaitable(result := callback(event)):
                        await result
                except Exception:
                    _log.exception("the callback failed for %r", event.path)
        except OSError as error:
            _log.warning("no more changes are delivered: %s", error)

    def close(self) -> None:
        """Ends it after the changes so far. Returns once a callback's thread has had them all."""
        self._feed.close()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    async def aclose(self) -> None:
        """Like `close`, and returns once a callback has had them all, wherever it runs."""
        self._feed.close()
        if self._task and self._task is not asyncio.current_task():
            await self._task
        elif self._thread:
            await asyncio.to_thread(self.close)

    def __await__(self) -> Generator[Any, None, Subscription]:
        yield from ()
        return self

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Subscription:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
