"""A Python source in a saved workspace, while its process lives and afterwards."""

import signal

import pytest
import sandfs
from harness import trees
from harness.settings import CHECKOUT
from recording_sources import Files, Tickets

FILES = {"/T-1": trees.LINES.encode(), "/T-2": b"two\n", "/closed/T-3": b"three\n"}
GONE = "the process that supplied Tickets has ended.*mount the source at the same path again"
SUPPLY = f"""
sys.path[:0] = [{str(CHECKOUT / "py/tests")!r}, {str(CHECKOUT / "tests")!r}]
from recording_sources import Tickets
source = Tickets({FILES!r}, sized=True)
"""


@pytest.fixture
def supplier(python):
    """Starts a process that supplies the workspace `ws`, and waits until it is killed."""

    def start(more=""):
        script = 'ws = sandfs.Workspace.create("ws", source)\nprint(flush=True)\ninput()'
        process = python.start(f"{SUPPLY}{more}\n{script}")
        assert process.stdout.readline() == "\n", process.stderr.read()
        return process

    return start


def end(process):
    process.kill()
    process.wait()


def source_folders(home):
    return list((home / "supplied").iterdir())


def test_every_interface_reads_and_applies_while_the_process_lives(box):
    source = Tickets(FILES)
    sandfs.Workspace.create("ws", source).close()
    box.sandfs("fork", "ws", "try")
    assert box.sandfs("run", "try", "--", "sh", "-c", "cat T-2; echo 2 > T-2").stdout == "two\n"
    box.kill_daemon()
    box.connect("try").edit("closed/T-3", "three", "3")
    box.stop_daemon()
    assert sorted(source.reads) == [(path,) for path in sorted(FILES)]
    box.sandfs("apply", "try")
    assert source.files == FILES | {"/T-2": b"2\n", "/closed/T-3": b"3\n"}


def test_what_was_read_is_kept_and_the_rest_is_a_clear_error(supplier, box):
    process = supplier()
    ws = sandfs.Workspace.open("ws")
    fork = ws.fork("try")
    fork.write("/T-1", fork.read("/T-1").replace(b"one", b"1"))
    end(process)
    sandfs.Workspace.gc()
    box.stop_daemon()
    assert ws.read("/T-1") == FILES["/T-1"] and ws.stat("/T-2").size == 4
    assert "-one\n+1\n" in box.output("diff", "try")
    assert box.json("status", "try") and "try" in box.output("list")
    for call in [lambda: ws.read("/T-2"), lambda: ws.list("/closed"), ws.refresh, fork.apply]:
        with pytest.raises(OSError, match=GONE):
            call()
    assert fork.read("/T-1").startswith(b"1\n") and len(ws.list()) == 3
    ws.write("/T-2", "blind")
    with pytest.raises(OSError, match=f"{GONE}.*/T-2"):
        ws.diff()
    ran = box.sandfs("run", "try", "--", "head", "-1", "T-1")
    assert ran.stdout == "1\n" and "has ended" in ran.stderr
    supplier()
    assert box.sandfs("run", "try", "--", "cat", "T-2", "closed/T-3").stdout == "two\nthree\n"
    assert len(fork.changes()) == 1


@pytest.mark.parametrize("sized", [True, False])
def test_prefetch_keeps_everything(supplier, sized):
    process = supplier(f"source.sized = {sized}")
    ws = sandfs.Workspace.open("ws")
    assert ws.prefetch() == sandfs.Prefetched(3, len(b"".join(FILES.values())))
    end(process)
    assert {path: ws.read(path) for path in FILES} == FILES


def test_another_process_resumes_a_rollout_and_merges_what_changed_since(supplier):
    process = supplier()
    fork = sandfs.Workspace.open("ws").fork()
    old = fork.read("/T-1")
    end(process)
    fork.write("/T-1", old.replace(b"one", b"1"))
    source = Tickets(FILES | {"/T-1": old.replace(b"five", b"FIVE")}, sized=True)
    with pytest.raises(FileExistsError):
        sandfs.Workspace.create("ws", Files(FILES))
    ws = sandfs.Workspace.create("ws", source)
    assert fork.read("/closed/T-3") == b"three\n" and ws.read("/T-1") == old
    fork.apply()
    assert source.files["/T-1"] == b"1\ntwo\nthree\nfour\nFIVE\n"
    assert [change.path for change in ws.refresh().changes] == ["/T-1"]


def test_an_earlier_supplier_answers_again_when_a_later_one_ends(supplier):
    supplier()
    later = supplier("source.files['/T-2'] = b'TWO\\n'")
    ws = sandfs.Workspace.open("ws")
    assert ws.read("/T-2") == b"TWO\n"
    end(later)
    assert ws.read("/closed/T-3") == b"three\n"


def test_a_process_that_dies_or_stops_during_a_call_gives_an_error(supplier):
    supplier("source.read = lambda path: os._exit(1)")
    ws = sandfs.Workspace.open("ws")
    with pytest.raises(OSError, match="supplies Tickets ended"):
        ws.read("/T-1")
    supplier().send_signal(signal.SIGSTOP)
    with pytest.raises(TimeoutError, match="is stopped"):
        ws.read("/T-1")


def test_the_ranges_that_were_read_are_kept(supplier, box):
    process = supplier(
        "source.files['/big'] = bytes(range(256)) * 4096\n"
        "source.read_range = lambda path, offset, length: source.files[path][offset:][:length]"
    )
    big = bytes(range(256)) * 4096
    ws = sandfs.Workspace.open("ws")
    for offset, length in [(100, 50), (200, 50), (120, 400_000), (len(big) - 5, 100)]:
        assert ws.read("/big", offset, length) == big[offset:][:length]
    end(process)
    box.stop_daemon()
    assert ws.read("/big", 110, 400_000) == big[110:400_110]
    assert ws.read("/big", len(big) - 3, 100) == big[-3:]
    for offset, length in [(99, 10), (400_000, 200), (0, None)]:
        with pytest.raises(OSError, match=GONE):
            ws.read("/big", offset, length)


@pytest.mark.parametrize("name", ["contents-1", "log-1"])
def test_damaged_files_give_no_wrong_byte_and_hide_no_conflict(name, box, home):
    source = Tickets(FILES, sized=True)
    ws = sandfs.Workspace.create("ws", source)
    ws.write("/T-2", ws.read("/T-2").upper())
    other = ws.fork()
    other.revert("/T-2")
    box.stop_daemon()
    [folder] = source_folders(home)
    (folder / name).write_bytes((folder / name).read_bytes()[:-2] + b"??")
    source.files["/T-2"] = b"2nd\n"
    assert other.read("/T-2") == b"2nd\n"
    with pytest.raises(sandfs.Conflict):
        ws.apply()


def test_mounting_again_takes_over_only_a_source_of_the_same_name():
    ws = sandfs.Workspace.create("ws")
    ws.mount("/s", Tickets(FILES))
    production = Tickets(FILES)
    production.source_name = "production"
    for other in [Files(FILES), production]:
        with pytest.raises(FileExistsError):
            ws.mount("/s", other)
    ws.mount("/s", Tickets({"/other": b""}), read_only=True)
    assert [entry.name for entry in ws.list("/s")] == ["other"]
    with pytest.raises(PermissionError):
        ws.write("/s/other", "")


def test_what_was_kept_goes_with_the_last_fork(home):
    ws = sandfs.Workspace.create("ws", Tickets(FILES))
    fork = ws.fork()
    ws.read("/T-2")
    ws.delete()
    sandfs.Workspace.gc()
    assert len(source_folders(home)) == 1 and fork.read("/T-2") == b"two\n"
    fork.delete()
    sandfs.Workspace.gc()
    assert source_folders(home) == []


def test_the_sources_errors_and_limits_reach_the_caller():
    source = Files({"/denied": PermissionError("403"), "/bad": ValueError("why"), "/slow": b""})
    ws = sandfs.Workspace.create("ws")
    ws.mount("/", source, timeout=1.5)
    with pytest.raises(PermissionError, match="403"):
        ws.read("/denied")
    with pytest.raises(OSError, match=r"Files\.read failed: ValueError: why"):
        ws.read("/bad")
    source.gate.clear()
    with pytest.raises(TimeoutError, match="gave no answer"):
        ws.read("/slow")
    source.gate.set()
    assert ws.read("/slow") == b""


def test_a_home_of_the_first_format_opens_and_resumes(box, home, checkout):
    home.mkdir()
    box.call("tar", "-xzf", checkout / "tests/fixtures/supplied-1.tar.gz", "-C", home)
    ws = sandfs.Workspace.open("attempt")
    assert ws.read("/read") == b"kept\n" and ws.read("/ranged", 2, 3) == b"234"
    assert "-old\n+new\n" in ws.diff()
    with pytest.raises(OSError, match=GONE):
        ws.read("/unread")
    source = Tickets({"/edited": b"old\n", "/unread": b"now\n"})
    sandfs.Workspace.create("attempt", source).apply()
    assert source.files["/edited"] == b"new\n" and ws.read("/unread") == b"now\n"
