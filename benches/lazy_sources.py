"""Times a remote git source against `git clone --depth 1`, and a small read of a huge object.

Both servers are on loopback, so the network costs nothing and the server's work counts in full.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from report import MIB, at_least, at_most, call, row, sandfs, scratch, source_files
from sandfs import BucketSource, Workspace
from servers import Relay, server

PART = 64 * MIB
READ = 4096
# The disk space of one file, checked out and in two packs.
FILE_FOOTPRINT = 12 << 10
TIMES_SOONER, MOST_MIB = 5, 8


def generate(repository: Path, files: int) -> int:
    """Makes one packed commit, and returns the size of its files."""
    size = 0
    call(["git", "init", "-q", "--bare", "-b", "main", repository])
    importing = ["git", "-C", str(repository), "fast-import", "--quiet"]
    with subprocess.Popen(importing, stdin=subprocess.PIPE, text=True) as process:
        assert process.stdin
        process.stdin.write("commit refs/heads/main\ncommitter B <b@b> 1600000000 +0000\ndata 0\n")
        for path, text in source_files(files):
            # Some files are at the top, whose listing needs their sizes.
            place = path.removeprefix("crate0/module0/")
            process.stdin.write(f"M 644 inline {place}\ndata {len(text)}\n{text}\n")
            size += len(text)
    # Include the bitmap index that a git server would have.
    call(["git", "-C", repository, "repack", "-adbq"])
    return size


def bench_git(folder: Path, files: int, rounds: int) -> None:
    """Each round starts with no home, no cache and no daemon."""
    size = generate(folder / "big.git", files)
    print(f"{files} files, {size / MIB:.0f} MiB")
    clones, readies = [], []
    with server("git_server.py", folder) as (address,):
        url = f"{address}/big.git"
        for _ in range(rounds):
            os.sync()
            began = time.perf_counter()
            call(["git", "clone", "-q", "--depth", "1", url, folder / "clone"])
            clones.append(time.perf_counter() - began)
            expected = sorted(os.listdir(folder / "clone"))
            shutil.rmtree(folder / "clone")

            os.sync()
            began = time.perf_counter()
            sandfs("create", "ws", f"git:{url}")
            names = sandfs("sh", "ws", "-n", "-c", "ls -a")
            readies.append(time.perf_counter() - began)
            assert sorted(set(names.split()) - {".", ".."}) == expected
            sandfs("daemon", "stop")
            shutil.rmtree(folder / "home")
    shutil.rmtree(folder / "big.git")
    ready = row("create, and list the root", readies, "s")
    at_least("  times sooner", row("  git clone --depth 1", clones, "s") / ready, TIMES_SOONER)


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


def bench_bucket(size: int) -> None:
    """Counts all traffic from the workspace's creation until a second after the read."""
    with server("s3_server.py") as (endpoint, access_key, secret_key):
        relay = Relay(endpoint)
        os.environ.update(AWS_ACCESS_KEY_ID=access_key, AWS_SECRET_ACCESS_KEY=secret_key)
        os.environ.update(AWS_ENDPOINT_URL=relay.url, AWS_REGION="us-east-1")
        upload(endpoint, size)
        middle = size // 2 + 12_345
        with Workspace.create("bucket", BucketSource("s3://test/data")) as workspace:
            began = time.perf_counter()
            found = workspace.read("huge", middle, READ)
            took = time.perf_counter() - began
            time.sleep(1)
        assert found == part(middle // PART, size)[middle % PART :][:READ]
    row(f"4 KiB from the middle of {size // MIB} MiB", [took * 1e3], "ms")
    at_most("  moved", sum(relay.sizes) / MIB, MOST_MIB, "MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100_000, help="0 leaves git out")
    parser.add_argument("--object-mib", type=int, default=5 << 10, help="0 leaves the bucket out")
    parser.add_argument("--rounds", type=int, default=3, help="of the clone and its rival")
    options = parser.parse_args()
    size = options.object_mib * MIB
    if min(options.files, size, options.rounds - 1) < 0:
        parser.error("sizes cannot be negative, and it takes at least one round")
    needed = max(options.files * FILE_FOOTPRINT, size) * 5 // 4 + 256 * MIB
    if shutil.disk_usage(tempfile.gettempdir()).free < needed:
        parser.error(f"{tempfile.gettempdir()} needs {needed // MIB} MiB free; or set TMPDIR")
    for name in list(os.environ):
        if name.startswith(("AWS_", "GIT_", "XDG_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    with scratch() as folder:
        os.environ.update(HOME=str(folder), GIT_CONFIG_NOSYSTEM="1")
        if options.files:
            bench_git(folder, options.files, options.rounds)
        if size:
            bench_bucket(size)


if __name__ == "__main__":
    main()
