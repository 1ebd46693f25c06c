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
    """A workspace's changes, until `close` or the workspace's end. Use `for` or `async for`.

    For an `AsyncWorkspace`, a callback runs on the event loop that subscribed. Otherwise it runs on
    its own thread. If it raises, the exception is logged to "sandfs" and delivery continues.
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
            self._task = loop.create_task(self._deliver_on_loop(callback))
            _tasks.add(self._task)
            self._task.add_done_callback(_tasks.discard)
        else:
            self._thread = threading.Thread(
                target=self._deliver_on_thread, args=[callback], name="sandfs-changes", daemon=True
            )
            self._thread.start()

    def _take(self) -> bool:
        """Moves new changes from the feed to the queue. Returns false once the feed has ended."""
        entries = self._feed.take()
        self._ready.extend(
            ChangeEvent(
                change.kind,
                change.path,
                change.type,
                change.renamed_from,
                entry.time,
                entry.door,
                entry.client,
                entry.step,
            )
            for entry in entries or ()
            for change in entry.changes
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

    def _deliver_on_thread(self, callback: Callback) -> None:
        try:
            for event in self:
                try:
                    if inspect.isawaitable(result := callback(event)):
                        asyncio.run_coroutine_threadsafe(_awaited(result), own_loop()).result()
                except Exception:
                    _log.exception("the callback failed for %r", event.path)
        except OSError as error:
            _log.warning("no more changes are delivered: %s", error)

    async def _deliver_on_loop(self, callback: Callback) -> None:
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
        """Unsubscribes after the changes so far, and waits for a callback's thread to finish."""
        self._feed.close()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    async def aclose(self) -> None:
        """Like `close`, but also waits for a callback that runs on an event loop."""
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
