"""Patches and files that are too large to go in one piece, and calls that others get ahead of."""

import asyncio
import base64
import contextlib
import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import sandfs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def numbered(first, last):
    return b"".join(b"%d\n" % n for n in range(first, last))


def server(box):
    return box.json("daemon", "status")["pid"]


@pytest.mark.parametrize("context", [1, 3])
def test_a_patch_of_files_that_span_several_windows_applies(project, context):
    lines = numbered(0, 900_000)
    long_line = b"x" * (3 << 20)
    noise = random.Random(1).randbytes(3 << 20)
    files = {
        "edits": (lines, b"top\n" + lines.replace(b"99999\n", b"99999!\n") + b"no end"),
        "insertion": (lines[:50], numbered(10**6, 10**6 + 450_000) + lines[:50]),
        "long": (b"a\n" + long_line + b"\nb\n" + long_line, b"A\n" + long_line + b"\nb\nc"),
        "noise": (b"\0" + noise, b"\0" + noise[::-1]),
        "removal": (lines, numbered(0, 390_000) + numbered(420_000, 900_000)),
    }
    for name, (old, _) in files.items():
        (project / name).write_bytes(old)
    ws = sandfs.Workspace.create("ws", project)
    for name, (_, new) in files.items():
        ws.write(name, new)
    assert [(it.added, it.removed, it.binary) for it in ws.diff_stat()] == [
        (11, 9, False),
        (450_000, 0, False),
        (2, 2, False),
        (0, 0, True),
        (0, 30_000, False),
    ]
    patch = b"".join(ws.iter_diff(binary=True, context=context))
    for flags, side in [([], 1), (["--reverse"], 0)]:
        subprocess.run(["git", "apply", *flags], input=patch, cwd=project, check=True)
        assert [name for name in files if (project / name).read_bytes() != files[name][side]] == []


def test_each_way_to_read_a_patch_gives_the_same(project, box):
    ws = sandfs.Workspace.create("ws", project)
    ws.write("/a", 'é"😀\n'.encode() * 300_000)
    ws.write("/b", b"caf\xe9\n" * 30_000)
    ws.mkdir("/c")
    patch = subprocess.run([box.program, "diff", "ws"], capture_output=True, check=True).stdout
    assert ws.diff().encode(errors="surrogateescape") == patch
    a, b, c = box.json("diff", "ws")
    assert a["patch"].encode() + base64.b64decode(b["patch_base64"]) == patch
    assert ("patch_base64" in a, b["patch"].count("\ufffd"), c["patch"]) == (False, 30_000, "")

    async def gather():
        return [piece async for piece in ws.aio.iter_diff()]

    assert b"".join(asyncio.run(gather())) == patch
    pieces = ws.iter_diff()
    first = next(pieces)
    ws.remove("/b")
    assert len(first) < len(patch)
    assert first + b"".join(pieces) == patch


@linux_only
@pytest.mark.parametrize("flags", [[], ["--stat"], ["--json"]])
def test_a_diff_takes_less_memory_than_its_text(box, flags):
    ws = sandfs.Workspace.create("ws")
    ws.write("/0", (b"x" * 999 + b"\n") * 4000)
    for number in range(1, 50):
        ws.copy("/0", f"/{number}")
    measure = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    client = subprocess.check_output(
        [sys.executable, "-c", measure, box.program, "diff", "ws", *flags]
    )
    status = Path(f"/proc/{server(box)}/status").read_text()
    daemon = status.split("VmHWM:")[1].split()[0]
    assert max(int(client), int(daemon)) < 100 << 10, "in KiB, for 200 MB of text"


def test_reading_a_large_file_ends_although_it_grows():
    ws = sandfs.Workspace.create("ws")
    size = 130 << 20
    ws.write("/log", "start")
    ws.truncate("/log", size)
    done, found = threading.Event(), []
    reader = threading.Thread(target=lambda: (found.append(ws.read("/log")), done.set()))
    ws.append("/log", "more")
    reader.start()
    # The limit only ends a hang.
    deadline = time.monotonic() + 60
    while not done.is_set() and time.monotonic() < deadline:
        ws.append("/log", "more")
    assert done.is_set()
    [content] = found
    assert content[:5] == b"start"
    assert content[size:] == b"more" * max(1, (len(content) - size) // 4)


def test_a_write_beside_a_delete_either_fails_or_keeps_the_workspace(project):
    ws = sandfs.Workspace.create("ws", project)
    # A delete ends the shares of snapshots after its last check, which gives the writer time.
    for number in range(400):
        ws.at(ws.snapshot(f"s{number}").name).export()
    count, written = len(sandfs.Workspace.names()), []
    is_over = threading.Event()

    def write():
        while len(sandfs.Workspace.names()) == count and not is_over.is_set():
            pass
        with contextlib.suppress(OSError):
            written.append(ws.write("/work", "late"))

    writer = threading.Thread(target=write)
    writer.start()
    with contextlib.suppress(OSError):
        ws.delete()
    is_over.set()
    writer.join()
    assert ("ws" in sandfs.Workspace.names()) == bool(written)


@linux_only
@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("fails", [True, False])
def test_a_step_outlasts_its_daemon(project, box, how, fails):
    ws = sandfs.Workspace.create("ws", project)
    ws.write("/before", "kept")
    with contextlib.suppress(KeyError), ws.step("attempt"):
        ws.write("/first", "1")
        if how == "stop":
            box.output("daemon", "stop")
        else:
            pid = server(box)
            os.kill(pid, signal.SIGKILL)
            while Path(f"/proc/{pid}").exists():
                time.sleep(0.01)
        ws.gc()
        ws.write("/second", "2")
        if fails:
            raise KeyError
    expected = ["/before"] if fails else ["/before", "/first", "/second"]
    assert [it.path for it in ws.changes()] == expected
    assert sandfs.Workspace.names() == ["ws"]


@linux_only
def test_an_operation_that_does_not_fit_the_file_is_an_os_error(blocking_ws):
    blocking_ws.run(["mkfifo", "fifo"])
    for call in [
        lambda: blocking_ws.read("/fifo"),
        lambda: blocking_ws.read_text("/fifo"),
        lambda: blocking_ws.write("/fifo", "x"),
        lambda: blocking_ws.truncate("/fifo", 0),
        lambda: blocking_ws.read_link("/README.md"),
        lambda: blocking_ws.move("/src", "/src/inner"),
    ]:
        with pytest.raises(OSError) as raised:
            call()
        assert (raised.value.errno, isinstance(raised.value, ValueError)) == (errno.EINVAL, True)
        assert raised.value.filename
