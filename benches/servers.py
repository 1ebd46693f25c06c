"""Starts the tests' servers for a benchmark, and counts what goes to and from them."""

from __future__ import annotations

import contextlib
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from report import CHECKOUT, MIB

REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


@contextlib.contextmanager
def server(script: str, *arguments: Path) -> Iterator[list[str]]:
    """Starts one of the tests' servers, and yields what it prints. It ends when stdin closes."""
    words = [sys.executable, str(CHECKOUT / "tests/sources" / script), *map(str, arguments)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.readline().decode().split()
        if not printed:
            sys.exit(f"{script} did not start")
        yield printed


class Relay:
    """Passes connections on to `target`, and counts requests, and bytes in both directions."""

    def __init__(self, target: str) -> None:
        host, port = target.removeprefix("http://").split(":")
        self.target, self.listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sizes: list[int] = []
        self.requests: list[bytes] = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            near, far = self.listener.accept()[0], socket.create_connection(self.target)
            for ends in [(near, far), (far, near)]:
                threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(MIB):
                self.sizes.append(len(piece))
                if line := REQUEST_LINE.match(piece):
                    self.requests.append(line[0])
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)
