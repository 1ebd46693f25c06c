"""Runs coroutines on the event loop that sandfs owns, for callers on any thread or loop."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from sandfs._bridge import own_loop

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine for a blocking caller. An interrupt such as Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, own_loop())
    try:
        return future.result()
    finally:
        future.cancel()


async def to_completion(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end, even if the caller gives up."""
    return await asyncio.shield(
        asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, own_loop()))
    )
