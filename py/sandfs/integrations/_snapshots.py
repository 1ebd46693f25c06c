"""Takes the snapshot that follows a tool call."""

from __future__ import annotations

import itertools

from sandfs import AsyncWorkspace
from sandfs.integrations._base import as_name


async def snapshot_after_call(workspace: AsyncWorkspace, call_id: str | None) -> str:
    """Takes a snapshot that is named after a tool call's id, and returns its name.

    A call without an id gets `call-1`, `call-2` and so on. An id that was used before gets a number
    added, since some models number the calls of each reply from the start.
    """
    stem = as_name(call_id or "", limit=100)
    if stem and not stem[0].isalpha():
        stem = f"call-{stem}"
    name = stem or "call-1"
    while True:
        try:
            await workspace.snapshot(name)
            return name
        except FileExistsError:
            taken = {snapshot.name for snapshot in await workspace.snapshots()}
            numbered = (f"{stem or 'call'}-{number}" for number in itertools.count(2))
            name = next(it for it in numbered if it not in taken)
