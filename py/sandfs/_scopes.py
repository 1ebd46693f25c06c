"""Context managers for steps, mounts and MCP servers, for both kinds of workspace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from sandfs._native import Held

T = TypeVar("T")


def check_kind(is_async: bool, wanted: bool) -> None:
    """Raises if `with` is used where `async with` is needed, or the other way round."""
    if is_async != wanted:
        kind, statement = (
            ("an AsyncWorkspace", "async with") if is_async else ("a Workspace", "with")
        )
        raise TypeError(f"this comes from {kind}, so use it with '{statement}'")


class Scope(Generic[T]):
    """A step or a mount. Use it with `with`, or for an `AsyncWorkspace` with `async with`."""

    def __init__(
        self, begin: Callable[..., Any], arguments: tuple[Any, ...], is_async: bool
    ) -> None:
        self._begin, self._arguments, self._is_async = begin, arguments, is_async
        self._held: list[Held] = []

    def _keep(self, held: Held) -> T:
        self._held.append(held)
        return cast(T, held.value)

    def __enter__(self) -> T:
        check_kind(self._is_async, False)
        return self._keep(self._begin(*self._arguments))

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._held.pop().end(error is None, False)

    async def __aenter__(self) -> T:
        check_kind(self._is_async, True)
        return self._keep(await self._begin(*self._arguments))

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        await self._held.pop().end(error is None, True)


_running: set[McpServer] = set()


class McpServer:
    """An MCP endpoint at `url`, for clients that send `headers`. It runs until it is closed."""

    def __init__(self, url: str, token: str, held: Held) -> None:
        self.url, self.token, self._held = url, token, held
        self.headers = {"Authorization": f"Bearer {token}"}
        _running.add(self)

    def close(self) -> None:
        """Stops the server and frees its port. It returns quickly, so it needs no `await`."""
        _running.discard(self)
        self._held.end(True, False)

    def __enter__(self) -> McpServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> McpServer:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<sandfs.McpServer at {self.url}>"
