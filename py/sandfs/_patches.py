"""The iterators behind `iter_diff`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator

from sandfs._native import PatchReader


def pieces(reader: PatchReader) -> Generator[bytes, None, None]:
    try:
        while piece := reader.read(False):
            yield piece
    finally:
        reader.close()


async def async_pieces(reader: PatchReader) -> AsyncGenerator[bytes, None]:
    try:
        while piece := await reader.read(True):
            yield piece
    finally:
        reader.close()
