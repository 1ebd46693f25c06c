"""The MCP tools of a workspace, for a harness that runs its own agent loop."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from sandfs._native import Toolbox


class ToolImage(NamedTuple):
    """An image that the tool `read` returned. `media_type` is such as `image/png`."""

    media_type: str
    data: bytes


@dataclass(frozen=True)
class ToolResult:
    """The result of a tool call. `text` is for the model, and `data` has the same facts as JSON.

    If `is_error` is set, `data` has a code under `error` and the text under `message`.
    """

    text: str
    data: dict[str, Any]
    image: ToolImage | None
    is_error: bool


def _result(text: str, data: str, image: tuple[str, bytes] | None, is_error: bool) -> ToolResult:
    return ToolResult(text, json.loads(data), ToolImage(*image) if image else None, is_error)


def _as_utf8(text: str) -> str:
    """Escapes lone surrogates, so that the tool reports them as wrong arguments."""
    return text.encode(errors="backslashreplace").decode()


def _as_json(arguments: Mapping[str, Any] | str | None) -> str:
    """Some models give an empty string for a call without arguments."""
    if isinstance(arguments, str):
        return _as_utf8(arguments).strip() or "{}"
    return json.dumps(dict(arguments or {}))


class _Tools:
    """The base class of `Tools` and `AsyncTools`."""

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox

    @property
    def schemas(self) -> list[dict[str, Any]]:
        """Each tool as MCP lists it, with `name`, `description`, `inputSchema` and `annotations`.

        The list is new each time, so it may be changed.
        """
        return cast("list[dict[str, Any]]", json.loads(self._toolbox.schemas))

    @property
    def instructions(self) -> str:
        """Text for the system prompt, which says where the tools work."""
        return self._toolbox.instructions


class Tools(_Tools):
    """The tools from `Workspace.tools`. Any number of threads can call them at once."""

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Calls a tool as one undo step. `arguments` may be the JSON text that a model wrote.

        A call that fails does not raise, even for an unknown name or wrong arguments. Its result
        tells the model what to do instead.
        """
        return _result(*self._toolbox.call(_as_utf8(name), _as_json(arguments), False))


class AsyncTools(_Tools):
    """The tools from `AsyncWorkspace.tools`. See `Tools`."""

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Like `Tools.call`. Cancelling it stops a running script or program."""
        return _result(*await self._toolbox.call(_as_utf8(name), _as_json(arguments), True))
