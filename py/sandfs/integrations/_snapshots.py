"""Takes the snapshot that follows a tool call."""

from __future__ import annotations

import itertools

from sandfs import AsyncWorkspace
from sandfs.integrations._base import as_name

#: How the names begin. `prune` knows by it that the user did not take the snapshot.
PREFIX = "call+"


async def snapshot_after_call(workspace: AsyncWorkspace, call_id: str | None) -> str:
    """Takes the snapshot `call+ID` for a tool call, and returns its name.

    Calls without an id are numbered from 1. An id that was used before gets a number added, since
    some models number the calls of each reply from the start.
    """
    plain_id = as_name(call_id or "", limit=100)
    name = PREFIX + (plain_id or "1")
    stem = f"{name}-" if plain_id else PREFIX
    while True:
        try:
            await workspace.snapshot(name)
            return name
        except FileExistsError:
            taken = {snapshot.name for snapshot in await workspace.snapshots()}
            numbered = (f"{stem}{number}" for number in itertools.count(2))
            name = next(it for it in numbered if it not in taken)
