"""Times a small `read` over both transports, and `grep` beside ripgrep on the plain folder.

Usage: python benches/agent_tools.py [PROGRAM]

It needs the `mcp` package, and `rg` on the PATH.
"""

import argparse
import asyncio
import contextlib
import http.client
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp.client.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters

FILES = 10_000
WARM_UP, READS, SEARCHES = 200, 2000, 15
PATTERN = r"fn rare_\w+_marker"
SMALL = {"path": "small.txt"}

Json = dict[str, Any]
# Sends a message, and gives the answer if it is a request.
Exchange = Callable[[Json], Json]


def generate(project: Path) -> int:
    """Fills the folder with source-like files, one in 500 with a match, and returns their size."""
    rng, size = random.Random(0), 0
    words = ["buffer", "offset", "result", "config", "handle", "parse", "value", "index", "rare"]
    lines = ["    let {}_{} = {}.{}(&{})?;\n".format(*rng.choices(words, k=5)) for _ in range(2000)]
    for n in range(FILES):
        path = project / f"crate{n // 500}/module{n // 25 % 20}/file{n}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        name = f"rare_{n}_marker" if n % 500 == 250 else f"work_{n}"
        body = "".join(rng.choices(lines, k=rng.randint(40, 140)))
        size += path.write_text(f"//! File {n}.\n\npub fn {name}() {{\n{body}}}\n")
    (project / SMALL["path"]).write_text("".join(lines[:20]))
    return size


@contextlib.contextmanager
def server(program: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    words, pipe = [program, "serve", "--mcp", "ws", *flags], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def over_stdio(process: subprocess.Popen[bytes]) -> Exchange:
    def exchange(message: Json) -> Json:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()
        return dict(json.loads(process.stdout.readline())) if "id" in message else {}

    return exchange


def over_http(url: str, token: str) -> Exchange:
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }

    def exchange(message: Json) -> Json:
        connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        response = connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        # The answer is plain JSON, or the data of the last event.
        lines = [line.removeprefix(b"data: ") for line in response.read().splitlines()]
        answers = [line for line in lines if line.startswith(b"{")]
        return dict(json.loads(answers[-1])) if "id" in message else {}

    return exchange


class RawClient:
    """The least that speaks the protocol, so that the time is the server's."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.requests = exchange, 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        self.ask("initialize", hello | {"clientInfo": {"name": "bench", "version": "1"}})
        exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def ask(self, method: str, params: Json) -> Any:
        self.requests += 1
        message = {"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}
        return self.exchange(message)["result"]

    def call(self, tool: str, arguments: Json) -> Any:
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result["structuredContent"]


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1e3


def raw_reads(exchange: Exchange) -> list[float]:
    client = RawClient(exchange)
    return [timed(lambda: client.call("read", SMALL)) for _ in range(WARM_UP + READS)]


async def official_reads(client: Client) -> list[float]:
    times = []
    async with client:
        for _ in range(WARM_UP + READS):
            began = time.perf_counter()
            result = await client.call_tool("read", SMALL)
            times.append((time.perf_counter() - began) * 1e3)
            assert not result.is_error, result
    return times


def report_reads(label: str, times: list[float]) -> None:
    times = times[WARM_UP:]
    median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"read, {label:<23} median {median:7.3f} ms   p99 {p99:7.3f} ms")


def bench_read(program: str) -> None:
    with server(program) as process:
        report_reads("stdio, raw client", raw_reads(over_stdio(process)))
    args = ["serve", "--mcp", "ws"]
    launch = StdioServerParameters(command=program, args=args, env=dict(os.environ))
    report_reads("stdio, official client", asyncio.run(official_reads(Client(launch))))
    with server(program, "--http", "127.0.0.1:0", "--json") as process:
        assert process.stdout
        at = json.loads(process.stdout.readline())
        report_reads("HTTP, raw client", raw_reads(over_http(at["url"], at["token"])))
        client = Client(at["url"], auth=BearerAuth(at["token"]))
        report_reads("HTTP, official client", asyncio.run(official_reads(client)))


def bench_grep(program: str, project: Path) -> None:
    """The page cache is warm for both. The first call also has to list the source."""
    words = ["rg", "--no-config", "--line-number", PATTERN, "."]

    def ripgrep() -> list[str]:
        lines = subprocess.check_output(words, cwd=project, text=True).splitlines()
        return sorted(line.removeprefix(".") for line in lines)

    expected = ripgrep()
    assert len(expected) == FILES // 500
    with server(program) as process:
        client = RawClient(over_stdio(process))

        def grep() -> None:
            matches = client.call("grep", {"pattern": PATTERN})["matches"]
            found = sorted("{path}:{line}:{text}".format(**match) for match in matches)
            assert found == expected, "grep and rg found different lines"

        first = timed(grep)
        # In turns, so that other work on the machine slows both alike.
        pairs = [(timed(grep), timed(ripgrep)) for _ in range(SEARCHES)]
    warm, plain = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"{'rg on the plain folder':<29} median {plain:7.1f} ms   {len(expected)} lines")
    print(f"{'grep, first call':<36} {first:7.1f} ms   {first / plain:.2f} times rg")
    print(f"{'grep, warm':<29} median {warm:7.1f} ms   {warm / plain:.2f} times rg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    release = Path(__file__).resolve().parents[1] / "target/release/sandfs"
    parser.add_argument("program", nargs="?", default=release, help="default: the release build")
    program = os.path.abspath(parser.parse_args().program)
    for needed in [program, "rg"]:
        if not shutil.which(needed):
            parser.error(f"cannot run {needed}; build or install it first")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        os.environ["SANDFS_HOME"] = str(Path(folder, "home"))
        os.environ.pop("SANDFS_MCP_TOKEN", None)
        print(f"{FILES} files, {generate(project) / (1 << 20):.1f} MiB, {os.cpu_count()} cores")
        try:
            subprocess.run([program, "create", "ws", project], check=True, capture_output=True)
            bench_grep(program, project)
            bench_read(program)
        finally:
            subprocess.run([program, "daemon", "stop"], check=False, capture_output=True)


if __name__ == "__main__":
    main()
