"""Python objects as sources, with plain methods and with `async` ones."""

import asyncio
import errno
import os
import threading
from types import SimpleNamespace

import pytest
import sandfs
from sandfs import DirEntry


def mounted(source, **options):
    ws = sandfs.Workspace()
    ws.mount("/s", source, **options)
    return ws


def test_only_what_is_needed_is_asked_for_and_once(files):
    source = files({"/a": b"bytes", "/d/b": "é", "/other/c": b""})
    ws = mounted(source)
    assert source.calls == []
    assert ws.list("/s/d") == [DirEntry("b")]
    assert ws.exists("/s/a") and not ws.exists("/s/none")
    assert source.calls == [("list", "/"), ("list", "/d")]
    assert ws.stat("/s/d/b").size == ws.stat("/s/d/b").size == 2
    assert ws.read_text("/s/d/b") == ws.fork().read_text("/s/d/b") == "é"
    assert source.reads == [("/d/b",)]
    assert ws.changes() == []


@pytest.mark.parametrize("sized", [True, False])
def test_a_range_alone_is_asked_for(files, sized):
    class Ranged(files):
        def read_range(self, path, offset, length):
            self.begin("read_range", path, offset, length)
            return self.files[path][offset : offset + length]

    source = Ranged({"/a": b"0123456789"}, sized)
    ws = mounted(source)
    assert ws.read("/s/a", offset=3, length=4) == b"3456"
    assert source.reads == [("/a", 3, 4)]
    assert ws.read("/s/a", offset=8, length=10) == ws.read("/s/a", offset=8) == b"89"
    assert ws.read("/s/a", offset=20, length=1) == b""
    assert ws.read("/s/a") == b"0123456789"


@pytest.mark.parametrize("size", [0, 2, 100])
def test_a_wrong_size_never_gives_wrong_bytes(size):
    ws = mounted(SimpleNamespace(list=lambda _: [DirEntry("a", size=size)], read=lambda _: "12345"))
    assert ws.read("/s/a") == b"12345"
    assert ws.stat("/s/a").size == 5


@pytest.mark.parametrize("sized", [True, False])
def test_a_large_file_is_read_once(files, sized):
    large = os.urandom(9 << 20)
    source = files({"/a": large}, sized)
    ws = mounted(source)
    assert ws.read("/s/a", 5 << 20, 10) == large[5 << 20 :][:10]
    assert ws.read("/s/a") == large
    ws.append("/s/a", "end")
    assert ws.read("/s/a") == large + b"end"
    assert len(source.reads) == 1


def test_fifty_forks_share_their_reads(files):
    source = files({f"/{n}": str(n) for n in range(20)})

    async def main(base):
        forks = [await base.fork() for _ in range(50)]
        return await asyncio.gather(*(it.read_text(f"/s/{n}") for it in forks for n in range(20)))

    assert asyncio.run(main(mounted(source).aio)) == list(source.files.values()) * 50
    assert len(source.calls) == 1 + 20


def test_which_loop_an_async_source_runs_on(async_files):
    source, fixed = async_files({"/a": "", "/b": ""}), async_files({"/a": "", "/b": ""})

    async def main():
        loop, ws = asyncio.get_running_loop(), sandfs.AsyncWorkspace()
        await ws.mount("/s", source)
        await ws.mount("/fixed", fixed, loop=loop)
        await ws.read("/s/a")
        ws.blocking.read("/s/b")
        assert source.loops[0] is loop and source.loops[1] is not loop
        await asyncio.to_thread(ws.blocking.read, "/fixed/a")
        await asyncio.to_thread(asyncio.run, ws.read("/fixed/b"))
        assert fixed.loops == [loop, loop]

    asyncio.run(main())


def test_a_blocking_call_on_the_loop_that_awaits_the_same_file(async_files):
    source = async_files({"/a": "a"})
    source.gate.clear()

    async def main(ws):
        await ws.mount("/s", source, timeout=20)
        awaited = asyncio.create_task(ws.read("/s/a"))
        await asyncio.to_thread(source.entered.wait)
        source.gate.set()
        assert ws.blocking.read("/s/a") == await awaited == b"a"

    asyncio.run(main(sandfs.Workspace().aio))


def test_max_concurrency():
    together, inside, most = threading.Barrier(3, timeout=60), [], []

    def read(path):
        inside.append(path)
        together.wait()
        most.append(len(inside))
        together.wait()
        inside.remove(path)
        return path

    source = SimpleNamespace(list=lambda _: [DirEntry(str(n)) for n in range(12)], read=read)

    async def main(ws):
        await asyncio.gather(*(ws.read(f"/s/{n}") for n in range(12)))

    asyncio.run(main(mounted(source, max_concurrency=3).aio))
    assert most == [3] * 12


def test_a_timeout_is_eio_and_passes(files):
    source = files({"/a": "a"})
    ws = mounted(source, timeout=0.5)
    source.gate.clear()
    with pytest.raises(TimeoutError, match="no answer") as raised:
        ws.read("/s/a")
    assert (raised.value.errno, raised.value.filename) == (errno.EIO, "/s/a")
    source.gate.set()
    assert ws.read("/s/a") == b"a"


@pytest.mark.parametrize("cause", [KeyError("k"), FileNotFoundError(), PermissionError()], ids=repr)
def test_a_failure_is_the_cause_and_is_not_kept(files, cause):
    source = files({"/a": cause})
    ws = mounted(source)
    for call in [ws.read, ws.stat, ws.aio.read, lambda path: ws.grep("a", path)]:
        with pytest.raises(OSError) as raised:
            asyncio.run(call("/s/a"))
        assert (raised.value.__cause__, raised.value.filename) == (cause, "/s/a")
    source.files["/a"] = "a"
    assert ws.read("/s/a") == b"a"


@pytest.mark.parametrize("cause", [SystemExit(3), StopIteration(), asyncio.CancelledError()])
def test_no_exception_stops_the_sources(files, cause):
    ws = mounted(files({"/a": cause, "/b": "b"}), timeout=10)
    with pytest.raises(OSError) as raised:
        ws.read("/s/a")
    assert raised.value.__cause__ is not None
    assert ws.read("/s/b") == b"b"


@pytest.mark.parametrize(
    ("listing", "words"),
    [
        ([DirEntry("a/b")], "slash"),
        ([DirEntry("..")], "slash"),
        ([DirEntry("a" * 256)], "255"),
        ([DirEntry("a"), DirEntry("a", "dir")], "twice"),
        ([DirEntry("a", "folder")], "kind"),
        ([DirEntry("a", size=-1)], "size"),
        (["a"], "DirEntry"),
        (None, "NoneType"),
    ],
)
def test_a_bad_listing_is_explained(listing, words):
    source = SimpleNamespace(list=lambda _: listing, read=lambda _: 5)
    ws = mounted(source)
    with pytest.raises(OSError, match=words) as raised:
        ws.list("/s")
    assert isinstance(raised.value.__cause__, (TypeError, ValueError))
    listing = [DirEntry("a")]
    with pytest.raises(OSError, match="int, not bytes"):
        ws.read("/s/a")


@pytest.mark.parametrize("sized", [True, False])
def test_refresh(files, sized):
    lines = "one\ntwo\nthree\nfour\nfive\n"
    before = {"/same": "s", "/d/changed": "old", "/gone": "g", "/both": lines, "/clash": "c\n"}
    source = files(before, sized)
    ws = mounted(source)
    ws.grep(".")
    version = ws.stat("/s/same").version
    ws.write("/s/both", lines.replace("one", "1"))
    ws.write("/s/clash", "ours\n")
    del source.files["/gone"]
    source.files.update({"/d/changed": "new", "/new": "n", "/clash": "theirs\n"})
    source.files["/both"] = lines.replace("five", "5")
    assert ws.read("/s/d/changed") == b"old"
    refreshed = ws.refresh()
    found = {it.path: it.kind for it in refreshed.changes}
    expected = {"/s/d/changed": "modified", "/s/gone": "deleted", "/s/new": "added"}
    assert found.items() >= expected.items() and "/s/same" not in found
    assert [it.path for it in refreshed.conflicts] == ["/s/clash"]
    assert (ws.read("/s/d/changed"), ws.read("/s/new")) == (b"new", b"n")
    assert ws.read_text("/s/both") == "1\ntwo\nthree\nfour\n5\n"
    assert ws.stat("/s/same").version == version and not ws.exists("/s/gone")


@pytest.mark.parametrize("sized", [True, False])
def test_unread_files_are_moved_copied_and_changed(files, sized, tmp_path):
    ws = mounted(files({f"/{name}": name + "\n" for name in ["a", "b", "d/c", "e", "f"]}, sized))
    ws.move("/s/a", "/a")
    ws.copy("/s/b", "/b")
    ws.move("/s/d", "/d")
    ws.append("/s/e", "more\n")
    ws.remove("/s/f")
    assert "-f\n" in ws.diff()
    ws.materialize("out")
    found = [(tmp_path / "out" / path).read_text() for path in ["a", "b", "d/c", "s/e"]]
    assert found == ["a\n", "b\n", "d/c\n", "e\nmore\n"]


def test_a_read_only_source_stays_so(files):
    ws = mounted(files({"/a": "a"}), read_only=True)
    ws.set_policy(hide="other")
    for change in [lambda: ws.fork().write("/s/a", ""), lambda: ws.move("/s", "/t")]:
        with pytest.raises(PermissionError):
            change()


def test_what_cannot_be_mounted(files):
    for source in [object(), files, {"a": "text"}]:
        with pytest.raises(TypeError, match="no source"):
            mounted(source)
    for options in [{"timeout": 0}, {"max_concurrency": 0}]:
        with pytest.raises(ValueError):
            mounted(files({}), **options)
