"""Reads and writes the descriptions of the release, in the folder `release`."""

import json
from pathlib import Path

FOLDER = Path(__file__).with_name("release")


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def save(name, description, depth=2):
    """Writes JSON with one line for each value that is `depth` levels down, for short diffs."""
    (FOLDER / f"{name}.json").write_text(render(description, depth) + "\n")


def render(value, depth, indent=""):
    if not (depth and value and isinstance(value, dict)):
        return json.dumps(value)
    inner = indent + " "
    lines = [f"{inner}{json.dumps(key)}: {render(value[key], depth - 1, inner)}" for key in value]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
