"""Publishes and fetches a real project through SeaweedFS, beside tar with zstd and beside restic.

The default project is this repository, with its crates vendored and the venvs of its tests. Times
are taken straight against the server. Requests and bytes are counted in a second pass, by a relay.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import os
import random
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from report import (
    CHECKOUT,
    MIB,
    PROGRAM,
    ResultCheck,
    alternating,
    at_most,
    call,
    row,
    rows,
    sandfs,
    scratch,
    timed,
)
from servers import Relay, server

REMOTE = "remote:s3://test/sandfs"
# The vendored crates have test keys.
PUBLISH = ["publish", "--allow-secret", "**"]
KIB = 1 << 10


def make_project(project: Path) -> None:
    call(["git", "clone", "-q", "--no-local", CHECKOUT, project])
    call(["cargo", "vendor", "-q", "--locked", project / "vendor"], CHECKOUT)
    for name in ["frameworks", "python"]:
        venv = project / f".venv-{name}"
        call(["cp", "-a", CHECKOUT / "target/tools" / name, venv])
        # The size of the debug build in it depends on how the tests were run.
        call(["rm", "-rf", venv / "bin/sandfs", *venv.glob("lib/*/site-packages/sandfs")])
    with (project / ".git/info/exclude").open("a") as excludes:
        excludes.write("/vendor\n/.venv-*\n")


def describe(folder: Path) -> tuple[int, int, str]:
    """Returns the number of files outside `.git`, their size, and a hash of names and contents."""
    count, size, digest = 0, 0, hashlib.sha256()
    for parent, dirs, names in os.walk(folder):
        dirs[:] = sorted(name for name in dirs if name != ".git")
        for path in (Path(parent, name) for name in sorted(names)):
            content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
            digest.update(os.fsencode(path.relative_to(folder)) + content)
            count, size = count + 1, size + len(content)
    return count, size, digest.hexdigest()


@contextlib.contextmanager
def bucket() -> Iterator[str]:
    """Starts an empty server, gives all three tools its settings, and yields its endpoint."""
    with server("s3_server.py") as (endpoint, key, secret):
        os.environ.update(
            AWS_ENDPOINT_URL=endpoint,
            AWS_METADATA_ENDPOINT=endpoint,
            AWS_REGION="us-east-1",
            AWS_ACCESS_KEY_ID=key,
            AWS_SECRET_ACCESS_KEY=secret,
            RESTIC_REPOSITORY=f"s3:{endpoint}/test/restic",
            RESTIC_PASSWORD="benchmark",
            RCLONE_CONFIG=os.devnull,
            RCLONE_S3_PROVIDER="SeaweedFS",
            RCLONE_S3_ENDPOINT=endpoint,
            RCLONE_S3_ACCESS_KEY_ID=key,
            RCLONE_S3_SECRET_ACCESS_KEY=secret,
        )
        yield endpoint


@contextlib.contextmanager
def machine(folder: Path) -> Iterator[None]:
    """Gives the tools an empty home and empty caches, with a daemon that runs already."""
    earlier = os.environ["SANDFS_HOME"]
    os.environ.update(SANDFS_HOME=str(folder / "home"), RESTIC_CACHE_DIR=str(folder / "restic"))
    sandfs("daemon", "start")
    try:
        yield
    finally:
        sandfs("daemon", "stop")
        os.environ["SANDFS_HOME"] = earlier
        call(["rm", "-rf", folder])


def shell(script: str, cwd: Path) -> None:
    call(["bash", "-ec", f"set -o pipefail; {script}"], cwd)


def measure_times(project: Path, top: Path, rounds: int) -> None:
    command = shlex.quote(PROGRAM)
    upload = "rclone rcat --s3-no-check-bucket --s3-chunk-size 16M --s3-disable-checksum"
    # For each side, the script that sends the present folder, and the one that fetches into it.
    scripts = {
        "sandfs": (
            f"{command} create base .; {command} {shlex.join(PUBLISH)} base {REMOTE}#base",
            f"cd ..; {command} fork {REMOTE}#base ./out --via copy",
        ),
        "tar with zstd": (
            f"tar -c . | zstd -q -T0 | {upload} :s3:test/project.tar.zst",
            "rclone cat :s3:test/project.tar.zst | zstd -qd | tar -x",
        ),
        "restic": ("restic -q backup .", "restic -q restore latest --target ."),
    }
    sent: dict[str, list[float]] = defaultdict(list)
    fetched: dict[str, list[float]] = defaultdict(list)
    results, out = ResultCheck(), top / "out"
    results.check("fetch", "the project", describe(project))
    for side in alternating(scripts, rounds):
        with bucket():
            with machine(top / "sender"):
                if side == "restic":
                    call(["restic", "-q", "init"])
                os.sync()
                sent[side].append(timed(shell, scripts[side][0], project)[0])
            with machine(top / "receiver"):
                out.mkdir()
                os.sync()
                fetched[side].append(timed(shell, scripts[side][1], out)[0])
                results.check("fetch", side, describe(out))
        call(["rm", "-rf", out])
    for title, times in [("first publish", sent), ("full fetch into a folder", fetched)]:
        medians = rows(title, times, "s")
        ours = medians.pop("sandfs")
        at_most("  sandfs against the faster peer", ours / min(medians.values()), 1.25)


def measure_counts(project: Path, top: Path, relay: Relay) -> None:
    def cost(label: str, work: Callable[..., object], *words: str | Path) -> tuple[int, int]:
        relay.requests.clear()
        relay.sizes.clear()
        seconds, _ = timed(work, *words)
        count, size = len(relay.requests), sum(relay.sizes)
        row(label, [size / KIB], "KiB", f"{count} requests, {seconds:.2f} s")
        return count, size

    def check(counted: tuple[int, int], requests: int, kib: int) -> None:
        at_most("  requests", counted[0], requests, "")
        at_most("  bytes", counted[1] / KIB, kib, "KiB")

    edit = ["-c", "echo '# one more line' >> README.md"]
    print("requests and bytes, in both directions and with headers")
    with machine(top / "first"):
        sandfs("create", "base", project)
        cost("first publish", sandfs, *PUBLISH, "base", f"{REMOTE}#base")
        with machine(top / "second"):
            check(cost("fork on an empty machine", sandfs, "fork", f"{REMOTE}#base", "a"), 10, 1024)
            cost("a one-line edit there", sandfs, "sh", "a", *edit)
            check(cost("publish of that edit", sandfs, *PUBLISH, "a", f"{REMOTE}#a"), 6, 100)
            cost("first run without NFS", sandfs, "run", "--via", "overlay", "a", "--", "true")
            cost("materialize, from the cache", sandfs, "materialize", "a", top / "second/files")
            cost("another fork on that machine", sandfs, "fork", f"{REMOTE}#base", "b")
            cost("run in that fork", sandfs, "run", "--via", "overlay", "b", "--", "sh", *edit)
            cost("publish of that fork", sandfs, *PUBLISH, "b", f"{REMOTE}#b")
        cost("changes of a result, on the first machine", sandfs, "changes", f"{REMOTE}#b")
        cost("merge of a result", sandfs, "merge", "base", f"{REMOTE}#a")
        check(
            cost("publish of the merged base", sandfs, *PUBLISH, "base", f"{REMOTE}#base"), 6, 100
        )

    folder = top / "large"
    folder.mkdir()
    rng = random.Random(0)
    with (folder / "data").open("wb") as file:
        file.writelines(rng.randbytes(MIB) for _ in range(1024))
    with machine(top / "first"):
        sandfs("create", "large", folder)
        sandfs("publish", "large", f"{REMOTE}#large")
        shell("{ head -c 300M data; printf x; tail -c +$((300 * 2**20 + 1)) data; } >new", folder)
        (folder / "new").replace(folder / "data")
        sandfs("refresh", "large")
        _, size = cost("a byte inserted into 1 GiB", sandfs, "publish", "large", f"{REMOTE}#large")
        at_most("  bytes", size / MIB, 8, "MiB")
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, help="a folder with a README.md; it is only read")
    parser.add_argument("--rounds", type=int, default=3, help="0 only counts requests and bytes")
    arguments = parser.parse_args()
    with scratch() as top:
        project = (arguments.project or top / "project").resolve()
        if not arguments.project:
            make_project(project)
        count, size, _ = describe(project)
        print(f"{count:,} files, {size / MIB / 1024:.2f} GiB")
        if arguments.rounds:
            measure_times(project, top, arguments.rounds)
        with bucket() as endpoint:
            relay = Relay(endpoint)
            os.environ["AWS_ENDPOINT_URL"] = relay.url
            measure_counts(project, top, relay)


if __name__ == "__main__":
    main()
