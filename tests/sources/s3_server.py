"""SeaweedFS as a real S3 server on loopback, with a bucket `test`.

As a program it prints `ENDPOINT ACCESS_KEY SECRET_KEY`, and serves until stdin closes.
It needs only the standard library.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ACCESS_KEY, SECRET_KEY, REGION = "test-access-key", "test-secret-4f1c9a7e52d8", "us-east-1"
BUCKET = "test"
TOOLS = os.environ.get("SANDFS_TEST_TOOLS") or Path(__file__).resolve().parents[2] / "target/tools"
WEED = Path(TOOLS).absolute() / "seaweedfs/bin/weed"
# In seconds. It only ends a hang.
PATIENCE = 120


def sign(method: str, host: str, path: str, body: bytes) -> dict[str, str]:
    """The headers of Signature Version 4, for a path with no query and nothing to escape."""
    now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
    headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/{REGION}/s3/aws4_request"
    lines = [method, path, "", *(f"{name}:{it}" for name, it in headers.items()), "", names, digest]
    request = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    fields = f"Credential={ACCESS_KEY}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {fields}"}


def succeeds(host: str, method: str, path: str, body: bytes = b"") -> bool:
    try:
        with contextlib.closing(http.client.HTTPConnection(host, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, sign(method, host, path, body))
            return connection.getresponse().status < 300
    except (OSError, http.client.HTTPException):
        return False


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in taken]


def arguments(folder: Path, ports: dict[str, int]) -> list[str]:
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    actions = ["Admin", "Read", "Write", "List", "Tagging"]
    identity = {"name": "test", "credentials": keys, "actions": actions}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
        **ports,
    }
    return [str(WEED), "server", *(f"-{name}={value}" for name, value in flags.items())]


@contextlib.contextmanager
def serve() -> Iterator[str]:
    """Gives the endpoint, once an object can be stored."""
    if not WEED.exists():
        raise RuntimeError(f"{WEED} is missing; install conda-forge's seaweedfs there")
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{part}.{port}" for part in parts for port in ["port", "port.grpc"]]
    ports = dict(zip(names, free_ports(len(names))))
    host = f"127.0.0.1:{ports['s3.port']}"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weed-")))
        log = stack.enter_context((folder / "log").open("wb"))
        process = subprocess.Popen(
            arguments(folder, ports),
            cwd=folder,
            env={"HOME": str(folder), "TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        stack.enter_context(process)
        # Its orderly shutdown takes many seconds, and saves nothing that is still wanted.
        stack.callback(process.kill)
        deadline, probe = time.monotonic() + PATIENCE, f"/{BUCKET}/probe"
        for request in [("PUT", f"/{BUCKET}", b""), ("PUT", probe, b"x"), ("DELETE", probe, b"")]:
            while not succeeds(host, *request):
                if process.poll() is not None or time.monotonic() > deadline:
                    end = (folder / "log").read_text(errors="replace")[-4000:]
                    raise RuntimeError(f"SeaweedFS did not start:\n{end}")
                time.sleep(0.02)
        yield f"http://{host}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with serve() as endpoint:
        print(endpoint, ACCESS_KEY, SECRET_KEY, flush=True)
        sys.stdin.buffer.read()
