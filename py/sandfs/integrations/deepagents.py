"""A sandbox backend for deepagents.

```python
with SandfsSandbox("./project") as sandbox:
    agent = create_deep_agent(model, backend=sandbox.backend(), middleware=[sandbox.middleware()])
    agent.invoke({"messages": "Fix the failing test"})
print(sandbox.workspace.diff())
```
"""

from __future__ import annotations

import errno
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.messages import SystemMessage
from langchain_core.messages.content import create_text_block
from typing_extensions import Self, Unpack

import sandfs
from sandfs.integrations._base import Base
from sandfs.integrations._environment import Environment, Unavailable
from sandfs.integrations._files import Files
from sandfs.integrations._loop import block_on
from sandfs.integrations._options import SandboxOptions

__all__ = ["SandfsSandbox"]

T = TypeVar("T")

#: The most bytes of a command's output that are kept.
MAX_OUTPUT = 10 << 20
_ERROR_CODES = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
    errno.ENAMETOOLONG: "invalid_path",
}


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _error_code(error: OSError) -> str:
    if isinstance(error, Unavailable):
        raise error
    return _ERROR_CODES.get(error.errno or 0, str(error))


class SandfsSandbox(BaseSandbox):
    """A `SandboxBackendProtocol` in a new fork of `base`.

    The fork is called `name`, or gets a new name. With `resume`, the backend works in that existing
    workspace instead. `timeout` is the seconds that a command may take, unless the agent gives its
    own. The sandbox ends with a `with` block, at `close`, or at the latest with this process. The
    workspace stays.
    """

    def __init__(
        self,
        base: Base = None,
        *,
        name: str | None = None,
        resume: str | None = None,
        timeout: int = 120,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._environment = Environment(base, options, name=name, resume=resume)
        self._files = Files(self._environment)
        self._timeout = timeout

    @property
    def id(self) -> str:
        """The workspace's name."""
        return self._environment.name

    @property
    def workspace(self) -> sandfs.Workspace:
        """The fork, for `diff` and `apply`."""
        return self._environment.blocking_workspace()

    @property
    def root(self) -> str:
        """The path at which the agent sees the workspace."""
        return block_on(self._environment.root())

    def backend(self) -> CompositeBackend:
        """Returns this sandbox as the backend of an agent.

        deepagents saves long results and old messages in `/`, where a sandbox cannot write. This
        backend has them saved in the sandbox's `/tmp`.
        """
        return CompositeBackend(self, {}, artifacts_root=block_on(self._files.temp_dir()))

    def middleware(self, *, snapshots: bool = True) -> AgentMiddleware[Any, Any, Any]:
        """Returns middleware that tells the model where the project is.

        With `snapshots`, each tool call is followed by a snapshot named after the call's id.
        """
        return _SandfsMiddleware(self._environment, snapshots)

    def close(self) -> None:
        """Ends the sandbox, with its processes and its `/tmp`."""
        block_on(self._environment.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """A `timeout` of 0 sets no limit."""
        limit = self._timeout if timeout is None else timeout
        try:
            result, output = await self._environment.run_script(
                command, ["/bin/sh", "-c"], timeout=limit or None, max_output=MAX_OUTPUT
            )
        except (OSError, ValueError) as error:
            if isinstance(error, Unavailable) or not self._environment.is_running:
                raise
            return ExecuteResponse(f"Error: {error}", 1)
        if result.timed_out:
            output += f"\nThe command was stopped after {limit} s. Give a longer timeout."
        return ExecuteResponse(output, result.status, result.is_cut)

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return block_on(self.aexecute(command, timeout=timeout))

    async def _upload(self, path: str, data: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, "invalid_path")
        try:
            await self._files.write(path, data)
        except OSError as error:
            return FileUploadResponse(path, _error_code(error))
        return FileUploadResponse(path)

    async def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, await self._files.read(path))
        except OSError as error:
            return FileDownloadResponse(path, error=_error_code(error))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        # A base that cannot be forked must not be reported as a fault of one file.
        await self._environment.root()
        return [await self._upload(path, data) for path, data in files]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return block_on(self.aupload_files(files))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        await self._environment.root()
        return [await self._download(path) for path in paths]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return block_on(self.adownload_files(paths))


def _with_root(request: ModelRequest[Any], root: str) -> ModelRequest[Any]:
    text = f"\n\nThe project is in {root}, where commands start. Only it and /tmp can be written."
    blocks = request.system_message.content_blocks if request.system_message else []
    return request.override(
        system_message=SystemMessage(content_blocks=[*blocks, create_text_block(text)])
    )


class _SandfsMiddleware(AgentMiddleware[Any, Any, Any]):
    def __init__(self, environment: Environment, snapshots: bool) -> None:
        super().__init__()
        self._environment, self._snapshots = environment, snapshots

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], T]
    ) -> T:
        return handler(_with_root(request, block_on(self._environment.root())))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[T]]
    ) -> T:
        return await handler(_with_root(request, await self._environment.root()))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], T]
    ) -> T:
        result = handler(request)
        if self._snapshots:
            block_on(self._environment.snapshot(request.tool_call["id"]))
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[T]]
    ) -> T:
        result = await handler(request)
        if self._snapshots:
            await self._environment.snapshot(request.tool_call["id"])
        return result
