"""The editor of `ApplyPatchTool`, for an agent that has no sandbox."""

from __future__ import annotations

import codecs
import posixpath
from collections.abc import Awaitable

from agents import ApplyPatchOperation, ApplyPatchResult, apply_diff

import sandfs
from sandfs.integrations._snapshots import snapshot_after_call


class SandfsEditor:
    """An `ApplyPatchEditor` for any workspace. It starts no program, and so works on every system.

    Paths start at the workspace's root, as for the workspace's own methods. An operation that
    fails changes nothing, and its result tells the model why. With `snapshots`, each other one is
    followed by a snapshot that is named after the call's id.
    """

    def __init__(
        self, workspace: sandfs.Workspace | sandfs.AsyncWorkspace, *, snapshots: bool = True
    ) -> None:
        self.workspace = workspace.aio
        self._snapshots = snapshots

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._result(operation, self._create(operation))

    async def update_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._result(operation, self._update(operation))

    async def delete_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        return await self._result(operation, self._delete(operation))

    async def _result(
        self, operation: ApplyPatchOperation, work: Awaitable[str]
    ) -> ApplyPatchResult:
        try:
            output = await work
        except (OSError, ValueError) as error:
            return ApplyPatchResult("failed", f"{operation.path} was not changed: {error}")
        if self._snapshots:
            await snapshot_after_call(self.workspace, operation.call_id)
        return ApplyPatchResult("completed", output)

    async def _check_free(self, path: str) -> None:
        if await self.workspace.exists(path):
            raise ValueError(f"{path} exists already; update it, or delete it first")

    async def _create(self, operation: ApplyPatchOperation) -> str:
        await self._check_free(operation.path)
        await self.workspace.write(operation.path, apply_diff("", operation.diff or "", "create"))
        return f"Created {operation.path}"

    async def _update(self, operation: ApplyPatchOperation) -> str:
        path, target = operation.path, operation.move_to or operation.path
        version = (await self.workspace.stat(path)).version
        old = await self.workspace.read(path)
        mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
        new = mark + apply_diff(old.decode("utf-8-sig"), operation.diff or "").encode()
        if target == path:
            await self.workspace.write(path, new, expected_version=version)
            return f"Updated {path}"
        await self._check_free(target)
        await self.workspace.mkdir(posixpath.dirname(target) or "/", parents=True)
        await self.workspace.write(path, new, expected_version=version)
        try:
            await self.workspace.move(path, target)
        except OSError:
            await self.workspace.write(path, old)
            raise
        return f"Updated {path}, and moved it to {target}"

    async def _delete(self, operation: ApplyPatchOperation) -> str:
        await self.workspace.remove(operation.path)
        return f"Deleted {operation.path}"
