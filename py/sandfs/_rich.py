"""The results of `rich_diff`, which compares each file in its own format."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal

from sandfs._types import Change

DiffKind = Literal["added", "deleted", "modified", "moved", "unchanged"]


@dataclass(frozen=True)
class RichLine:
    """A line or a paragraph, with its number in each version. One that has both is unchanged."""

    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class RichColumn:
    """A column of a table. Only a sheet's columns have `letters`."""

    name: str
    letters: str | None
    kind: DiffKind


@dataclass(frozen=True)
class RichCell:
    """A cell. `column` is an index into its section's columns, and `address` is like `B7`."""

    column: int
    address: str | None
    changed: bool
    old: str | None
    new: str | None
    old_formula: str | None
    new_formula: str | None


@dataclass(frozen=True)
class RichRow:
    """A row that differs, with its number in each version and its cells that are not empty."""

    kind: DiffKind
    old: int | None
    new: int | None
    label: str
    cells: list[RichCell]


@dataclass(frozen=True)
class RichSection:
    """A sheet, a table, a page, a slide or a notebook's cell. It has either lines or rows.

    `counts` has how many were `added`, `deleted`, `modified` and `moved`, and how many of them are
    `unlisted` because there were too many.
    """

    name: str
    old_name: str | None
    kind: DiffKind
    unit: str
    counts: dict[str, int]
    lines: list[RichLine]
    columns: list[RichColumn]
    rows: list[RichRow]


@dataclass(frozen=True)
class RichFile(Change):
    """A changed file in its own format. `left_out` says what that view does not compare."""

    format: str | None
    status: Literal[
        "changed",
        "saved_again",
        "identical",
        "binary",
        "damaged",
        "encrypted",
        "over_limit",
        "failed",
    ]
    left_out: str | None
    notes: list[str]
    sections: list[RichSection]


def _section(fields: dict[str, Any]) -> RichSection:
    for row in fields["rows"]:
        row["cells"] = [RichCell(**cell) for cell in row["cells"]]
    fields["lines"] = [RichLine(**line) for line in fields["lines"]]
    fields["columns"] = [RichColumn(**column) for column in fields["columns"]]
    fields["rows"] = [RichRow(**row) for row in fields["rows"]]
    return RichSection(**fields)


def rich_file(change: Change, diff: str) -> RichFile:
    """Builds a result from the JSON form of a comparison."""
    fields = json.loads(diff)
    fields["sections"] = [_section(section) for section in fields["sections"]]
    return RichFile(**vars(change), **fields)
