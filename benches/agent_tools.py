"""Times a small `read` over both MCP transports, and `grep` against ripgrep on the folder."""

import argparse
import asyncio
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp.client.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters
from report import PROGRAM, at_most, row, sandfs, scratch, source_files, timed, write

FILES = 10_000
WARM_UP, READS, SEARCHES = 200, 2000, 15
PATTERN = r"fn rare_\w+_marker"
SMALL = {"path": "small.txt"}

Json = dict[str, Any]
# Sends a message, and returns the reply if it is a request.
Exchange = Callable[[Json], Json]


@contextlib.contextmanager
def server(*flags: str) -> Iterator[subprocess.Popen[bytes]]:
    words, pipe = [PROGRAM, "serve", "--mcp", "ws", *flags], subprocess.PIPE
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
        # The reply is plain JSON, or the data of the last event.
        lines = [line.removeprefix(b"data: ") for line in response.read().splitlines()]
        answers = [line for line in lines if line.startswith(b"{")]
        return dict(json.loads(answers[-1])) if "id" in message else {}

    return exchange


class RawClient:
    """A minimal MCP client, so that the measured time is the server's."""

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


def raw_reads(exchange: Exchange) -> list[float]:
    client = RawClient(exchange)
    return [timed(client.call, "read", SMALL)[0] * 1e3 for _ in range(WARM_UP + READS)]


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
    at_most(f"read, {label}", median, 1, "ms")
    row("  99th percentile", [p99], "ms")


def bench_read() -> None:
    with server() as process:
        report_reads("stdio, raw client", raw_reads(over_stdio(process)))
    args = ["serve", "--mcp", "ws"]
    launch = StdioServerParameters(command=PROGRAM, args=args, env=dict(os.environ))
    report_reads("stdio, official client", asyncio.run(official_reads(Client(launch))))
    with server("--http", "127.0.0.1:0", "--json") as process:
        assert process.stdout
        at = json.loads(process.stdout.readline())
        report_reads("HTTP, raw client", raw_reads(over_http(at["url"], at["token"])))
        client = Client(at["url"], auth=BearerAuth(at["token"]))
        report_reads("HTTP, official client", asyncio.run(official_reads(client)))


def bench_grep(project: Path) -> None:
    """The page cache is warm for both. The first call also has to list the source."""
    words = ["rg", "--no-config", "--line-number", PATTERN, "."]

    def ripgrep() -> list[str]:
        lines = subprocess.check_output(words, cwd=project, text=True).splitlines()
        return sorted(line.removeprefix(".") for line in lines)

    expected = ripgrep()
    assert len(expected) == FILES // 500
    with server() as process:
        client = RawClient(over_stdio(process))

        def grep() -> None:
            matches = client.call("grep", {"pattern": PATTERN})["matches"]
            found = sorted("{path}:{line}:{text}".format(**match) for match in matches)
            assert found == expected, "grep and rg found different lines"

        first, _ = timed(grep)
        # The sides alternate, so that other load on the machine slows both equally.
        pairs = [(timed(grep)[0] * 1e3, timed(ripgrep)[0] * 1e3) for _ in range(SEARCHES)]
    warm, plain = zip(*pairs)
    row(f"grep over {FILES} files, first call", [first * 1e3], "ms")
    ratio = row("grep", warm, "ms") / row("  rg on the plain folder", plain, "ms")
    at_most("  against that", ratio, 1.5)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ.pop("SANDFS_MCP_TOKEN", None)
    with scratch() as folder:
        project = folder / "project"
        for path, text in source_files(FILES):
            write(project / path, text)
        write(project / SMALL["path"], "    let buffer = config.parse(&value)?;\n" * 20)
        sandfs("create", "ws", project)
        os.sync()
        bench_grep(project)
        bench_read()


if __name__ == "__main__":
    main()
