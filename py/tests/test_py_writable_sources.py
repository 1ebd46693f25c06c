"""`apply` to a Python source, in an unsaved and in a saved workspace."""

import asyncio
import contextlib
import random
import threading
import time

import pytest
import sandfs
from harness import trees
from harness.processes import wait_until
from harness.settings import TIMEOUT
from recording_sources import AsyncTickets, Files, Tickets

LINES = trees.LINES.encode()
FILES = {"/T-1": LINES, "/T-2": b"two\n", "/closed/T-3": b"three\n"}


@pytest.fixture(params=["here", "saved"])
def ws(request):
    return sandfs.Workspace.create("ws") if request.param == "saved" else sandfs.Workspace()


@pytest.fixture(params=[Tickets, AsyncTickets])
def source(request, ws):
    source = request.param(FILES, sized=request.param is Tickets)
    ws.mount("/s", source)
    return source


def shown(ws):
    paths = [path for path in ws.glob("**", "/s") if ws.stat(path).kind == "file"]
    return {path.removeprefix("/s"): ws.read(path) for path in paths}


def test_apply_writes_only_the_changes_and_can_be_undone(ws, source):
    before = ws.fork()
    ws.append("/s/T-1", "six\n")
    ws.write("/s/new/deep/T-4", b"\0\xff")
    ws.remove("/s/closed", recursive=True)
    ws.move("/s/T-2", "/s/T-5")
    ws.mkdir("/s/empty")
    ws.apply(dry_run=True)
    assert source.changes == []
    ws.apply()
    expected = {"/T-1": LINES + b"six\n", "/T-5": b"two\n", "/new/deep/T-4": b"\0\xff"}
    assert source.files == shown(ws) == expected and len(source.changes) == 5
    assert ws.changes() == [] and shown(before) == FILES
    ws.undo_apply()
    assert source.files == FILES


def test_an_edit_that_keeps_the_size_is_merged(ws, source):
    ws.write("/s/T-1", ws.read("/s/T-1").replace(b"one", b"ONE"))
    source.files["/T-1"] = LINES.replace(b"five", b"FIVE")
    assert ws.apply().merged == ["/s/T-1"]
    assert source.files["/T-1"] == ws.read("/s/T-1") == b"ONE\ntwo\nthree\nfour\nFIVE\n"


@pytest.mark.parametrize("ours", ["edit", "remove", "add"])
@pytest.mark.parametrize("is_read", [True, False])
def test_a_conflict_writes_nothing(ws, source, ours, is_read):
    path = "/T-9" if ours == "add" else "/T-2"
    if is_read:
        shown(ws)
    ws.write("/s/other", "fine")
    ws.remove(f"/s{path}") if ours == "remove" else ws.write(f"/s{path}", "our\n")
    source.files[path] = b"its\n"
    with pytest.raises(sandfs.Conflict) as raised:
        ws.apply()
    assert raised.value.paths == [f"/s{path}"] and source.changes == []
    ws.resolve(f"/s{path}", "ours")
    ws.apply()
    assert source.files.get(path) == (None if ours == "remove" else b"our\n")


def test_a_folder_that_both_sides_made_is_checked_before_any_write(ws, source):
    for path in ["/a", "/new/deep/T-4"]:
        ws.write(f"/s{path}", "our\n")
    source.files["/new/deep/T-4"] = b"its\n"
    with pytest.raises(sandfs.Conflict):
        ws.apply()
    assert source.changes == []


def test_editing_what_the_source_has_removed_is_a_conflict(ws, source):
    ws.append("/s/T-2", "more\n")
    del source.files["/T-2"]
    with pytest.raises(sandfs.Conflict):
        ws.apply()
    assert source.changes == []


@pytest.mark.parametrize("second", ["edit", "remove", "add"])
def test_a_change_in_the_middle_of_an_apply_is_not_overwritten(ws, second):
    path = "/T-9" if second == "add" else "/T-2"

    class Racing(Tickets):
        def write(self, written, data):
            super().write(written, data)
            self.files[path] = b"its\n"

    source = Racing(FILES)
    ws.mount("/s", source)
    ws.write("/s/T-1", "first\n")
    ws.remove(f"/s{path}") if second == "remove" else ws.write(f"/s{path}", "our\n")
    with pytest.raises(OSError, match="changed in the source just now; only some files"):
        ws.apply()
    assert source.files[path] == b"its\n"
    with pytest.raises(sandfs.Conflict):
        ws.apply()


def test_a_source_can_refuse_a_write_that_lost_a_race(ws):
    class Conditional(Tickets):
        def write(self, path, data):
            if self.files[path] == LINES:
                self.files[path] = b"zero\n" + LINES
                raise FileExistsError(path)
            super().write(path, data)

    source = Conditional(FILES)
    ws.mount("/s", source)
    ws.append("/s/T-1", "six\n")
    with pytest.raises(OSError, match="changed in the source just now"):
        ws.apply()
    ws.apply()
    assert source.files["/T-1"] == b"zero\n" + LINES + b"six\n"


def test_a_failed_write_keeps_the_change_for_another_apply(ws):
    class Failing(Tickets):
        is_down = True

        def write(self, path, data):
            if self.is_down and path == "/T-2":
                raise RuntimeError("503")
            super().write(path, data)

    source = Failing(FILES)
    ws.mount("/s", source)
    for name in ["T-1", "T-2"]:
        ws.write(f"/s/{name}", "new\n")
    with pytest.raises(OSError, match=r"Failing\.write failed: RuntimeError: 503.*apply again"):
        ws.apply()
    source.is_down = False
    ws.apply()
    assert source.changes == [("write", "/T-1"), ("write", "/T-2")] and ws.changes() == []


def test_a_name_that_the_source_takes_for_another_is_refused(ws):
    class Folding(Tickets):
        def read(self, path):
            return super().read(path.upper())

    source = Folding({"/README": b"kept"})
    ws.mount("/s", source)
    for change in [
        lambda fork: fork.write("/s/readme", "new"),
        lambda fork: fork.move("/s/README", "/s/readme"),
    ]:
        change(fork := ws.fork())
        with pytest.raises(OSError, match="may be another name"):
            fork.apply()
    assert source.changes == []


@pytest.mark.parametrize("path", ["/T-2", "/new"])
def test_nothing_overtakes_a_write_that_timed_out(ws, path):
    may_end, has_ended = threading.Event(), threading.Event()

    class Hanging(Tickets):
        def write(self, path, data):
            may_end.wait(TIMEOUT)
            super().write(path, data)
            has_ended.set()

    source = Hanging(FILES)
    ws.mount("/s", source, timeout=1)
    ws.write(f"/s{path}", "late\n")
    with pytest.raises(OSError, match="gave no answer"):
        ws.apply()
    for call in [ws.apply, ws.undo_apply]:
        with pytest.raises(TimeoutError, match="still running"):
            call()
    may_end.set()
    has_ended.wait(TIMEOUT)

    def is_undone():
        with contextlib.suppress(TimeoutError):
            return ws.undo_apply()

    wait_until(is_undone)
    assert source.files == FILES


def test_the_workspace_shows_what_the_source_made_of_a_write(ws):
    class Stamping(Tickets):
        def write(self, path, data):
            super().write(path, data + b"stamped\n")

    ws.mount("/s", Stamping(FILES))
    ws.write("/s/T-2", "new\n")
    ws.apply()
    assert ws.read("/s/T-2") == b"new\nstamped\n" and ws.changes() == []


def test_what_the_source_cannot_take_is_refused_before_any_write(ws):
    class WriteOnly(Tickets):
        remove = None

    source = WriteOnly(FILES)
    ws.mount("/s", source)
    ws.mount("/r", Files(FILES))
    ws.write("/s/T-1", "new\n")
    for change, words in [
        (lambda fork: fork.remove("/s/T-2"), "WriteOnly has no method remove"),
        (lambda fork: fork.symlink("T-1", "/s/link"), "only files and directories"),
        (lambda fork: fork.write("/r/T-2", ""), "Files (has no method write|cannot be written)"),
    ]:
        change(fork := ws.fork())
        for dry_run in [True, False]:
            with pytest.raises(PermissionError, match=words):
                fork.apply(dry_run=dry_run)
    assert source.changes == []


def test_two_sources_of_one_class_are_not_the_same(ws):
    sources = {at: Tickets(FILES) for at in ["/a", "/b"]}
    for at, source in sources.items():
        ws.mount(at, source)
        ws.write(f"{at}/T-2", at)
    ws.apply()
    assert [source.files["/T-2"] for source in sources.values()] == [b"/a", b"/b"]


def test_an_apply_lists_nothing_and_reads_only_its_own_paths(ws):
    source = Tickets({f"/T-{n}": b"old" for n in range(100)})
    ws.mount("/s", source)
    paths = {"/T-1", "/T-2", "/new-1", "/new-2"}
    for path in paths:
        ws.write(f"/s{path}", "new")
    ws.changes()
    source.calls.clear()
    ws.apply()
    assert {call[1] for call in source.calls} == paths


def test_a_write_is_made_once_although_its_loop_stalls():
    class Slow(Tickets):
        async def write(self, path, data):
            super().write(path, data)
            time.sleep(1.2)

    async def main():
        await ws.aio.apply()
        await asyncio.sleep(0.1)

    ws, source = sandfs.Workspace(), Slow(FILES)
    ws.mount("/s", source)
    ws.write("/s/T-2", "new")
    asyncio.run(main())
    assert source.changes == [("write", "/T-2")]


def test_of_two_forks_that_apply_at_once_only_one_wins(ws, source):
    forks, outcomes = [ws.fork(), ws.fork()], {}

    def apply(number):
        with contextlib.suppress(sandfs.Conflict):
            outcomes[number] = forks[number].apply()

    for number, fork in enumerate(forks):
        fork.write("/s/T-2", f"{number}\n")
    threads = [threading.Thread(target=apply, args=[number]) for number in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    [winner] = outcomes
    assert source.files["/T-2"] == b"%d\n" % winner


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_on_both_sides_end_alike(ws, seed):
    """Each side changes its own files, so every apply must succeed and lose nothing."""
    rng = random.Random(seed)
    source = Tickets({}, sized=seed % 2 == 0)
    source.files["/keep"] = b""
    ws.mount("/s", source)
    model = dict(source.files)
    for step in range(60):
        side = rng.choice(["ours", "theirs"])
        path = f"{rng.choice(['', '/a', '/a/b'])}/{side}-{rng.randrange(3)}"
        if rng.random() < 0.25:
            ws.apply()
            assert source.files == model
            ws.refresh()
            assert shown(ws) == model
        elif path in model and rng.random() < 0.4:
            del model[path]
            ws.remove(f"/s{path}") if side == "ours" else source.files.pop(path)
        else:
            model[path] = data = b"%03d\n" % step
            ws.write(f"/s{path}", data) if side == "ours" else source.files.update({path: data})
