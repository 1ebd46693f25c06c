"""Uses the installed Python package and its command from end to end, on any system.

It needs only the standard library.
"""

import asyncio
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import sandfs
from sandfs._program import find
from sandfs.integrations._environment import Environment, Unavailable

SHELL = ["cmd", "/C"] if os.name == "nt" else ["sh", "-c"]


class Tickets:
    def list(self, path):
        return [sandfs.DirEntry("T-1.json")]

    def read(self, path):
        return b"{}"


def in_this_process(project):
    with sandfs.Workspace() as base:
        base.mount("/", project)
        base.mount("/tickets", Tickets())
        attempt = base.fork()
        attempt.write("/sub/new.txt", attempt.read("/tickets/T-1.json"))
        assert [(it.kind, it.path) for it in attempt.changes()] == [("added", "/sub/new.txt")]
        share = attempt.export()
        socket.create_connection((share.host, share.port)).close()
        attempt.close()


async def saved(project):
    base = await sandfs.AsyncWorkspace.create("base", project)
    attempts = await asyncio.gather(*(base.fork() for _ in range(5)))
    await attempts[0].write("/sub/kept.txt", "two\n")
    ran = await attempts[1].run([*SHELL, "echo made> made.txt && exit 3"], timeout=120)
    assert ran.returncode == 3, ran
    await base.merge(*attempts[:2])
    await base.apply()
    assert (project / "sub/kept.txt").read_bytes() == b"two\n"
    assert (project / "made.txt").read_text().strip() == "made"
    assert await attempts[2].read("/sub/kept.txt") == b"one\n"


def live(project):
    ws = sandfs.Workspace.create("live", project)
    with ws.mounted(project.with_name("copy"), via="copy") as folder:
        (folder / "sub/kept.txt").rename(folder / "sub/moved.txt")
        (folder / "typed.txt").write_bytes(b"typed\n")
        assert ws.read("/typed.txt") == b"typed\n"
        assert [it.renamed_from for it in ws.changes() if it.renamed_from] == ["/sub/kept.txt"]
        ws.write("/typed.txt", "written\n")
        assert (folder / "typed.txt").read_bytes() == b"written\n"
        with ws.sandbox() as box:
            assert box.run([*SHELL, "echo ran> ran.txt"], timeout=120).returncode == 0
            assert (folder / "ran.txt").read_text().strip() == "ran"
            process = box.spawn([*SHELL, "echo spawned"])
            assert process.stdout.read().strip() == b"spawned"
            assert process.wait() == 0
        started = ws.detach([*SHELL, "echo detached"])
        while ws.output(started).status is None:
            time.sleep(0.1)
        assert ws.output(started).text.strip() == "detached"
        ws.stop()
        (folder / "last.txt").write_bytes(b"last\n")
    assert not folder.exists()
    assert ws.read("/last.txt") == b"last\n"


def supplied():
    written = {}

    class Writable(Tickets):
        write = staticmethod(written.__setitem__)

    ws = sandfs.Workspace.create("tickets", Writable())
    ws.append("/T-1.json", "\n")
    assert ws.tools().call("read", {"path": "T-1.json"}).data["size"] == 3
    ws.apply()
    assert written == {"/T-1.json": b"{}\n"}


async def backends_need_confinement():
    environment = Environment(None, {})
    try:
        await environment.root()
    except Unavailable as error:
        assert os.name == "nt", error
    else:
        assert os.name != "nt"
        await environment.stop()


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["SANDFS_HOME"] = str(Path(folder, "home"))
        project = Path(folder, "project")
        (project / "sub").mkdir(parents=True)
        (project / "sub/kept.txt").write_bytes(b"one\n")
        try:
            in_this_process(project)
            asyncio.run(saved(project))
            live(project)
            supplied()
            asyncio.run(backends_need_confinement())
        finally:
            subprocess.run([find(), "daemon", "stop"], check=True)
    print("the round trip worked")


if __name__ == "__main__":
    main()
