"""Measures the peak memory of the daemon and its client for 1.2 GB of diffs and for hard files."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from report import PROGRAM, call, sandfs, scratch, write

MB = 10**6
#: Runs a command with an input, drops its output, and prints its peak memory in KiB.
MEASURE = """
import resource, subprocess, sys
child = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
child.stdin.write(sys.argv[1].encode())
child.stdin.flush()
if sys.argv[1]:
    next(line for line in child.stdout if b"next_offset" in line)
child.stdin.close()
while child.stdout.read(1 << 20):
    pass
sys.exit(child.wait() or print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""
COPY = "import sandfs, sys\nfor name in sys.argv[1:]: sandfs.Workspace.open('ws').copy('0', name)"
ITERATE = "import sandfs; sum(map(len, sandfs.Workspace.open('ws').iter_diff()))"


def mcp_call(arguments: dict[str, object]) -> str:
    client = {"name": "bench", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages: list[dict[str, object]] = [
        {"id": 0, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 1, "method": "tools/call", "params": {"name": "diff", "arguments": arguments}},
    ]
    return "".join(json.dumps({"jsonrpc": "2.0", **it}) + "\n" for it in messages)


CLIENTS = {
    "diff --stat": ["", PROGRAM, "diff", "ws", "--stat"],
    "diff": ["", PROGRAM, "diff", "ws"],
    "diff --json": ["", PROGRAM, "diff", "ws", "--json"],
    "iter_diff": ["", sys.executable, "-c", ITERATE],
    "MCP, a late page": [mcp_call({"offset": 10**7}), PROGRAM, "serve", "--mcp", "ws"],
}


def lines(size: int, edited_every: int | None = None) -> str:
    def mark(number: int) -> str:
        return "!" if edited_every and number % edited_every == 0 else "."

    return "".join(f"{number:38}{mark(number)}\n" for number in range(size // 40))


def measure(title: str, old: str | None, new: str, count: int) -> None:
    with scratch() as folder:
        project = folder / "project"
        write(project / "README.md", "readme\n")
        write(folder / "new", new)
        if old is not None:
            write(folder / "old", old)
            for number in range(count):
                (project / str(number)).hardlink_to(folder / "old")
        sandfs("create", "ws", project)
        sandfs("push", "ws", folder / "new", "0")
        call([sys.executable, "-c", COPY, *map(str, range(1, count))])
        print(title)
        for name, words in CLIENTS.items():
            subprocess.run([PROGRAM, "daemon", "stop"], check=True, capture_output=True)
            sandfs("changes", "ws")
            client = int(call([sys.executable, "-c", MEASURE, *words]))
            pid = json.loads(sandfs("daemon", "status", "--json"))["pid"]
            daemon = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
            print(f"  {name:18} daemon {daemon >> 10:4} MiB, client {client >> 10:4} MiB")


def main() -> None:
    measure("100 new files of 12 MB", None, lines(12 * MB), 100)
    measure("2 files of 60 MB, each 1,000th line edited", lines(60 * MB), lines(60 * MB, 1000), 2)
    measure("2 files that are one line of 64 MB", "a" * 64 * MB, "b" * 64 * MB, 2)
    numbers = range(4 * MB)
    old, new = ("".join(f"{n * step if n % 2 else n:x}\n" for n in numbers) for step in (1, -1))
    measure("4 million short lines, every other one edited", old, new, 1)


if __name__ == "__main__":
    main()
