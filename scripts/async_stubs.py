"""Writes the stub of `AsyncWorkspace` in py/sandfs/_native.pyi from the stub of `Workspace`.

Everything below the marker line of that file is replaced. The script needs ruff, which the venv of
the tests has: target/tools/python/bin/python scripts/async_stubs.py
"""

from __future__ import annotations

import argparse
import ast
import subprocess
import sys
from pathlib import Path

STUB = Path(__file__).resolve().parents[1] / "py/sandfs/_native.pyi"
MARKER = "# scripts/async_stubs.py writes the rest of this file from `Workspace`. Do not edit it.\n"

ASYNC_METHODS = {"__enter__": "__aenter__", "__exit__": "__aexit__"}
ASYNC_TYPES = {
    "Generator": "AsyncGenerator",
    "Sandbox": "AsyncSandbox",
    "Tools": "AsyncTools",
    "Workspace": "AsyncWorkspace",
}
# These return their result at once. Every other method returns a coroutine of it.
NOT_AWAITED = {"__new__", "iter_diff", "sandbox", "tools"}


def make_async(method: ast.FunctionDef) -> None:
    """Changes the name and the return type of a blocking method to those of its async twin."""
    assert method.returns, f"{method.name} has no return type"
    for node in ast.walk(method.returns):
        if isinstance(node, ast.Name):
            node.id = ASYNC_TYPES.get(node.id, node.id)
    if method.name not in NOT_AWAITED:
        method.returns = ast.Subscript(ast.Name("_Call"), method.returns)
    method.name = ASYNC_METHODS.get(method.name, method.name)


def regenerate(stub: str) -> str:
    """Returns the stub with a fresh `AsyncWorkspace`, formatted by ruff."""
    written, marker, _ = stub.partition(MARKER)
    if not marker:
        sys.exit(f"{STUB} lacks the line: {MARKER}")
    classes = {
        node.name: node for node in ast.parse(written).body if isinstance(node, ast.ClassDef)
    }
    twin = classes["Workspace"]
    twin.name = "AsyncWorkspace"
    for member in twin.body:
        if isinstance(member, ast.FunctionDef):
            make_async(member)
    lines = [line for line in ast.unparse(twin).splitlines(keepends=True) if line.strip()]
    return subprocess.check_output(
        [sys.executable, "-m", "ruff", "format", "--stdin-filename", STUB],
        input=written + marker + "".join(lines),
        text=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    is_check = parser.parse_args().check
    present = STUB.read_text()
    fresh = regenerate(present)
    if not is_check:
        STUB.write_text(fresh)
    elif fresh != present:
        sys.exit(f"{STUB} is stale; run: target/tools/python/bin/python scripts/async_stubs.py")


if __name__ == "__main__":
    main()
