"""Shows an HTTP API as files, and searches them.

python api_as_files.py            searches with the workspace's own grep
python api_as_files.py --mount    with the real grep, in a mount; that needs root or sudo
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import sandfs

TICKETS = {
    "T-1": {"state": "closed", "title": "A typo on the front page"},
    "T-2": {"state": "open", "title": "Login ends in a timeout"},
    "T-3": {"state": "open", "title": "Export has a timeout on large files"},
}


class Api(BaseHTTPRequestHandler):
    """A stand-in for a ticket system: `/` returns the ids, and `/ID` one ticket."""

    def do_GET(self) -> None:
        body = list(TICKETS) if self.path == "/" else TICKETS[self.path[1:]]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body, indent=2).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Tickets:
    """The source. Plain methods run on threads, several at once; they may also be `async def`."""

    def __init__(self, port: int) -> None:
        self.port = port

    def get(self, path: str) -> bytes:
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"GET {path} gave {response.status}")
            return response.read()

    def list(self, path: str) -> list[sandfs.DirEntry]:
        return [sandfs.DirEntry(f"{name}.json") for name in json.loads(self.get(path))]

    def read(self, path: str) -> bytes:
        return self.get(path.removesuffix(".json"))


async def main(port: int) -> None:
    async with sandfs.AsyncWorkspace() as workspace:
        await workspace.mount("/tickets", Tickets(port), timeout=10, max_concurrency=4)
        if "--mount" in sys.argv:
            async with workspace.mounted() as folder:
                await asyncio.to_thread(subprocess.run, ["grep", "-rn", "timeout"], cwd=folder)
        else:
            for match in await workspace.grep("timeout"):
                print(f"{match.path}:{match.line}:{match.text}")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    asyncio.run(main(server.server_port))
