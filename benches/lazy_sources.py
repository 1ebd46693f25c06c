"""Times a remote git source beside `git clone --depth 1`, and weighs a small read of a huge object.

Usage: python benches/lazy_sources.py [PROGRAM] [--files N] [--object-mib N]

It needs the `sandfs` and `boto3` packages, git, and the SeaweedFS of tests/sources/s3_server.py.
Both servers are on loopback, so the network costs nothing and the server's work counts in full.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import boto3  # type: ignore[import-untyped]
import sandfs
from botocore.config import Config  # type: ignore[import-untyped]

CHECKOUT = Path(__file__).resolve().parents[1]
MIB = 1 << 20
PART = 64 * MIB
READ = 4096
# What one file takes of the disk, checked out and in two packs.
FILE_FOOTPRINT = 12 << 10
TIMES_SOONER, MOST_MOVED = 5, 8 * MIB


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def server(script: str, *arguments: Path) -> Iterator[list[str]]:
    """The words that one of the tests' servers prints. It ends when its stdin closes."""
    words = [sys.executable, str(CHECKOUT / "tests/sources" / script), *map(str, arguments)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.readline().decode().split()
        if not printed:
            sys.exit(f"{script} did not start")
        yield printed


class Relay:
    """Passes connections on to `target`, and counts every byte in both directions."""

    def __init__(self, target: str) -> None:
        host, port = target.removeprefix("http://").split(":")
        self.target, self.listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sizes: list[int] = []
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
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)


def generate(repository: Path, files: int) -> int:
    """Makes one packed commit of source-like files, 25 to a directory, and returns their size."""
    rng, size = random.Random(0), 0
    words = ["buffer", "offset", "result", "config", "handle", "parse", "value", "index", "count"]
    lines = ["    let {}_{} = {}.{}(&{})?;\n".format(*rng.choices(words, k=5)) for _ in range(2000)]
    run("git", "init", "-q", "--bare", "-b", "main", repository)
    importing = ["git", "-C", str(repository), "fast-import", "--quiet"]
    with subprocess.Popen(importing, stdin=subprocess.PIPE, text=True) as process:
        assert process.stdin
        process.stdin.write("commit refs/heads/main\ncommitter B <b@b> 1600000000 +0000\ndata 0\n")
        for n in range(files):
            folder = f"crate{n // 500}/module{n // 25 % 20}/" if n >= 25 else ""
            body = "".join(rng.choices(lines, k=rng.randint(40, 140)))
            text = f"//! File {n}.\n\npub fn work_{n}() {{\n{body}}}\n"
            process.stdin.write(f"M 644 inline {folder}file{n}.rs\ndata {len(text)}\n{text}\n")
            size += len(text)
    # With the bitmap that a host would keep.
    run("git", "-C", repository, "repack", "-adbq")
    return size


def bench_git(program: str, folder: Path, files: int, rounds: int) -> bool:
    """Each round starts with no home, no cache and no daemon."""
    size = generate(folder / "big.git", files)
    print(f"{files} files, {size / MIB:.0f} MiB, {os.cpu_count()} cores")
    clones, readies = [], []
    with server("git_server.py", folder) as (address,):
        url = f"{address}/big.git"
        for _ in range(rounds):
            os.sync()
            began = time.perf_counter()
            run("git", "clone", "-q", "--depth", "1", url, folder / "clone")
            clones.append(time.perf_counter() - began)
            expected = sorted(os.listdir(folder / "clone"))
            shutil.rmtree(folder / "clone")

            os.sync()
            began = time.perf_counter()
            subprocess.run([program, "create", "ws", f"git:{url}"], check=True, capture_output=True)
            names = run(program, "sh", "ws", "-n", "-c", "ls -a")
            readies.append(time.perf_counter() - began)
            assert sorted(set(names.split()) - {".", ".."}) == expected
            subprocess.run([program, "daemon", "stop"], check=True, capture_output=True)
            shutil.rmtree(folder / "home")
    shutil.rmtree(folder / "big.git")
    clone, ready = statistics.median(clones), statistics.median(readies)
    print(f"{'git clone --depth 1':<28} median {clone:7.2f} s")
    print(f"{'create, and list the root':<28} median {ready:7.2f} s", end="   ")
    print(f"{clone / ready:.1f} times sooner (target: {TIMES_SOONER})")
    return clone / ready >= TIMES_SOONER


def part(number: int, size: int) -> bytes:
    return random.Random(number).randbytes(min(PART, size - number * PART))


def upload(endpoint: str, size: int) -> None:
    config = Config(proxies={}, request_checksum_calculation="when_required")
    client = boto3.client("s3", endpoint_url=endpoint, config=config)
    at = {"Bucket": "test", "Key": "data/huge"}
    at["UploadId"] = client.create_multipart_upload(**at)["UploadId"]
    parts = []
    for number in range(-(-size // PART)):
        sent = client.upload_part(**at, PartNumber=number + 1, Body=part(number, size))
        parts.append({"PartNumber": number + 1, "ETag": sent["ETag"]})
    client.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})


def bench_bucket(size: int) -> bool:
    """Counts all from the making of the workspace on, and for a second after the read."""
    with server("s3_server.py") as (endpoint, access_key, secret_key):
        relay = Relay(endpoint)
        os.environ.update(AWS_ACCESS_KEY_ID=access_key, AWS_SECRET_ACCESS_KEY=secret_key)
        os.environ.update(AWS_ENDPOINT_URL=relay.url, AWS_REGION="us-east-1")
        upload(endpoint, size)
        middle = size // 2 + 12_345
        with sandfs.Workspace.create("bucket", sandfs.BucketSource("s3://test/data")) as workspace:
            began = time.perf_counter()
            found = workspace.read("huge", middle, READ)
            took = time.perf_counter() - began
            time.sleep(1)
        assert found == part(middle // PART, size)[middle % PART :][:READ]
    moved = sum(relay.sizes)
    print(f"4 KiB from the middle of {size // MIB} MiB: {took * 1e3:.0f} ms,", end=" ")
    print(f"{moved / MIB:.2f} MiB moved (target: under {MOST_MOVED // MIB})")
    return moved < MOST_MOVED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    release = CHECKOUT / "target/release/sandfs"
    parser.add_argument("program", nargs="?", default=release, help="default: the release build")
    parser.add_argument("--files", type=int, default=100_000, help="0 leaves git out")
    parser.add_argument("--object-mib", type=int, default=5 << 10, help="0 leaves the bucket out")
    parser.add_argument("--rounds", type=int, default=3, help="of the clone and its rival")
    options = parser.parse_args()
    program, size = os.path.abspath(options.program), options.object_mib * MIB
    if min(options.files, size, options.rounds - 1) < 0:
        parser.error("sizes cannot be negative, and it takes at least one round")
    if not shutil.which(program):
        parser.error(f"cannot run {program}; build it first")
    needed = max(options.files * FILE_FOOTPRINT, size) * 5 // 4 + 256 * MIB
    if shutil.disk_usage(tempfile.gettempdir()).free < needed:
        parser.error(f"{tempfile.gettempdir()} needs {needed // MIB} MiB free; or set TMPDIR")
    for name in list(os.environ):
        if name.startswith(("AWS_", "GIT_", "XDG_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, SANDFS_HOME=f"{folder}/home", SANDFS_PROGRAM=program)
        os.environ.update(GIT_CONFIG_NOSYSTEM="1")
        try:
            met = [
                not options.files
                or bench_git(program, Path(folder), options.files, options.rounds),
                not size or bench_bucket(size),
            ]
        finally:
            subprocess.run([program, "daemon", "stop"], check=False, capture_output=True)
    sys.exit(None if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
