"""The real `git http-backend` on loopback, for the repositories in one folder.

As a program it takes the folder, prints the URL, and serves until stdin closes.
"""

import base64
import gzip
import os
import re
import subprocess
import sys
import tempfile

from loopback import PIECE, Loopback


def plain_body(request):
    is_packed = request.headers["Content-Encoding"] == "gzip"
    return gzip.decompress(request.body) if is_packed else request.body


def wants(request):
    """The ids of the objects that a request asks for."""
    is_fetch = request.path.endswith("git-upload-pack")
    return set(re.findall(r"want ([0-9a-f]+)", plain_body(request).decode() if is_fetch else ""))


class GitServer(Loopback):
    """`login` is the `USER:PASSWORD` that it asks for. An `old` one speaks protocol 0."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.login, self.filters, self.old = folder, None, True, False

    def fetches(self):
        """Takes the requests, and gives the objects that each fetch among them asked for."""
        return [ids for request in self.take() if (ids := wants(request))]

    def answer(self, request):
        token = base64.b64encode((self.login or "").encode()).decode()
        if self.login and request.headers["Authorization"] != f"Basic {token}":
            return 401, {"WWW-Authenticate": 'Basic realm="test"'}, []
        path, _, query = request.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": "" if self.old else request.headers["Git-Protocol"] or "",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
            "REMOTE_USER": "tester",
        }
        words = ["git", "-c", f"uploadpack.allowFilter={self.filters}", "http-backend"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with tempfile.TemporaryFile() as body:
            body.write(plain_body(request))
            body.seek(0)
            process = subprocess.Popen(words, env=variables, stdin=body, **pipes)

        def pieces():
            with process:
                yield from iter(lambda: process.stdout.read1(PIECE), b"")

        lines = iter(lambda: process.stdout.readline().decode().strip(), "")
        headers = dict(line.split(": ", 1) for line in lines)
        return int(headers.pop("Status", "200").split()[0]), headers, pieces()


if __name__ == "__main__":
    with GitServer(os.path.abspath(sys.argv[1])) as server:
        print(server.url, flush=True)
        sys.stdin.buffer.read()
