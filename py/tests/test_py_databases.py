"""A SQLite database with its companions is one unit, and what is open is not replaced."""

import contextlib
import errno
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sandfs
from sandfs import _program

SUFFIXES = ["", "-wal", "-shm", "-journal"]
#: Runs the statements in its arguments, says so, and ends in the way that its input names.
PROGRAM = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for statement in sys.argv[2:]:
    db.execute(statement).fetchall()
print(flush=True)
db.close() if sys.stdin.read() == "close" else os._exit(0)
"""
READ = "select * from t"


def insert(row):
    return f"insert into t values ({row})"


@contextlib.contextmanager
def connected(path, *statements, end="close"):
    """Another process has the database open. With `end="crash"` it leaves its log behind."""
    command = [sys.executable, "-c", PROGRAM, path, *statements]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield
        process.stdin.write(end.encode())


def on_host(path, *statements, end="close"):
    with connected(path, *statements, end=end):
        pass


def inside(ws, *statements, end="close", name="d.db"):
    """Does to a workspace's files what SQLite does to them."""
    with tempfile.TemporaryDirectory() as folder:
        names = [name + suffix for suffix in SUFFIXES]
        before = {it: ws.read(it) for it in names if ws.exists(it)}
        for it, content in before.items():
            Path(folder, it).write_bytes(content)
        on_host(Path(folder, name), *statements, end=end)
        for it in names:
            if not Path(folder, it).exists():
                if it in before:
                    ws.remove(it)
            elif Path(folder, it).read_bytes() != before.get(it):
                ws.write(it, Path(folder, it).read_bytes())


def rows(place, name="d.db"):
    """The rows in a folder or a workspace, read from a copy."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(place, Path):
            for path in place.glob(name + "*"):
                shutil.copy(path, folder)
        else:
            for entry in place.list("/"):
                if entry.name.startswith(name):
                    Path(folder, entry.name).write_bytes(place.read(entry.name))
        with contextlib.closing(sqlite3.connect(Path(folder, name))) as db:
            assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
            return [row for (row,) in db.execute(READ)]


def stamps(folder):
    return {it.name: (it.stat().st_ino, it.stat().st_mtime_ns) for it in folder.iterdir()}


def conflicts(call, *arguments, **options):
    with pytest.raises(sandfs.Conflict) as raised:
        call(*arguments, **options)
    return raised.value.paths


def refused(call, *arguments, **options):
    with pytest.raises(OSError, match="force=True") as raised:
        call(*arguments, **options)
    assert raised.value.errno == errno.EBUSY
    return raised.value


@pytest.fixture
def db(project):
    on_host(project / "d.db", "pragma journal_mode=wal", "create table t(x)", insert(0))
    return project / "d.db"


@pytest.fixture
def base(db, project):
    return sandfs.Workspace.create("base", project)


@pytest.mark.parametrize("how", ["ours", "theirs"])
@pytest.mark.parametrize("ends", [("close", "crash"), ("crash", "close"), ("crash", "crash")])
@pytest.mark.parametrize("is_fork", [True, False])
def test_two_writers_conflict_and_resolve_takes_one_whole(base, project, ends, how, is_fork):
    other = base.fork() if is_fork else sandfs.Workspace.create("other", project)
    inside(base, insert(1), end=ends[0])
    inside(other, insert(2), end=ends[1])
    assert conflicts(base.merge, other) == ["/d.db"]
    assert rows(base) == [0, 1]
    base.resolve("/d.db-wal", how)
    assert rows(base) == ([0, 1] if how == "ours" else [0, 2])


@pytest.mark.parametrize("end", ["close", "crash"])
@pytest.mark.parametrize("reader", [0, 1])
def test_a_reader_that_moves_the_log_is_no_writer(base, reader, end):
    inside(base, insert(1), end="crash")
    sides = [base, base.fork()]
    inside(sides[reader], READ)
    inside(sides[1 - reader], insert(2), end=end)
    base.merge(sides[1])
    assert rows(base) == [0, 1, 2]


def test_a_renamed_database_is_not_parted_from_its_log(base):
    mover, writer = base.fork(), base.fork()
    mover.move("/d.db", "/e.db")
    inside(writer, insert(1), end="crash")
    assert conflicts(writer.fork().merge, mover) == ["/d.db"]
    mover.merge(writer)
    assert rows(mover, "e.db") == [0, 1]
    assert not mover.exists("/d.db-wal")


def test_a_journal_stays_with_its_database(project):
    on_host(project / "d.db", "create table t(x)", insert(0))
    base = sandfs.Workspace.create("base", project)
    other = base.fork()
    inside(base, insert(1))
    spill = ["pragma cache_size=1", "begin", insert("zeroblob(500000)")]
    inside(other, *spill, end="crash")
    assert conflicts(base.merge, other) == ["/d.db"]
    assert not base.exists("/d.db-journal")


def test_files_that_are_only_named_like_a_database_merge_as_ever(base):
    base.write("/work", "a" * 512)
    other = base.fork()
    base.write("/work", "b" * 512)
    other.write("/work-journal", "notes")
    assert [it.path for it in base.merge(other).changes] == ["/work-journal"]


@pytest.mark.parametrize("operation", ["apply", "refresh"])
@pytest.mark.parametrize("how", ["ours", "theirs"])
@pytest.mark.parametrize("ends", [("close", "crash"), ("crash", "close")])
def test_a_write_on_both_sides_conflicts_with_the_folder(db, project, ends, how, operation):
    base = sandfs.Workspace.create("base", sandfs.DirSource(project, frozen=True))
    inside(base, insert(1), end=ends[0])
    on_host(db, insert(2), end=ends[1])
    with contextlib.suppress(sandfs.Conflict):
        getattr(base, operation)()
    assert [it.path for it in base.conflicts()] == ["/d.db"]
    assert (rows(base), rows(project)) == ([0, 1], [0, 2])
    base.resolve("/d.db", how)
    base.apply()
    assert rows(base) == rows(project) == ([0, 1] if how == "ours" else [0, 2])
    assert base.changes() == []


@pytest.mark.parametrize("owner_goes_on", [False, True])
def test_a_program_that_only_read_has_nothing_to_apply(db, project, owner_goes_on):
    with connected(db, insert(1), end="crash"):
        ws = sandfs.Workspace.create("ws", project)
        script = "import sqlite3; db = sqlite3.connect('d.db'); db.execute('select * from t'); "
        ws.run([sys.executable, "-c", script + "db.close(); open('count', 'w')"])
        assert not ws.exists("/d.db-wal")
        if owner_goes_on:
            on_host(db, insert(2), "pragma wal_checkpoint")
        before = stamps(project)
        assert [it.path for it in ws.apply().changes] == ["/count"]
        assert before.items() <= stamps(project).items()
        assert ws.changes() == []
        assert rows(ws) == rows(project) == [0, 1, 2][: 2 + owner_goes_on]


@pytest.mark.parametrize("end", ["close", "crash"])
def test_undo_takes_back_the_whole_database_or_conflicts(db, project, end):
    base = sandfs.Workspace.create("base", sandfs.DirSource(project, frozen=True))
    inside(base, insert(1), end=end)
    base.apply()
    assert rows(project) == [0, 1]
    on_host(db, READ)
    base.undo_apply()
    assert (rows(project), rows(base)) == ([0], [0, 1])
    base.apply()
    on_host(db, insert(2), end="crash")
    assert conflicts(base.undo_apply) == ["/d.db"]
    assert rows(project) == [0, 1, 2]


@pytest.mark.parametrize("named", ["/d.db", "/d.db-wal"])
def test_naming_one_file_names_them_all(base, project, named):
    inside(base, insert(1))
    inside(base, insert(2), end="crash")
    base.write("/other", "")
    base.apply(paths=named)
    assert rows(project) == [0, 1, 2]
    assert [it.path for it in base.changes()] == ["/other"]


@pytest.mark.parametrize(("pattern", "expected"), [("*.db", [0]), ("*.db-*", [0, 1, 2])])
def test_the_main_file_decides_what_is_ignored(base, project, pattern, expected):
    base.write("/.gitignore", pattern)
    inside(base, insert(1))
    inside(base, insert(2), end="crash")
    base.apply()
    assert rows(project) == expected


def test_pull_copies_the_log_and_removes_an_old_one(base, tmp_path):
    out = tmp_path / "out"
    inside(base, insert(1), end="crash")
    base.pull("/d.db", out / "e.db")
    assert rows(out, "e.db") == [0, 1]
    inside(base, insert(2))
    with pytest.raises(FileExistsError):
        base.pull("/d.db", out / "e.db")
    base.pull("/d.db", out / "e.db", overwrite=True)
    assert (rows(out, "e.db"), list(stamps(out))) == ([0, 1, 2], ["e.db"])


@pytest.mark.parametrize("mode", ["wal", "delete"])
@pytest.mark.parametrize("change", ["write", "remove"])
def test_an_open_database_is_not_replaced_unless_forced(db, blocking_ws, project, mode, change):
    on_host(db, f"pragma journal_mode={mode}")
    blocking_ws.refresh()
    blocking_ws.write("/other", "")
    inside(blocking_ws, insert(1))
    with connected(db, READ):
        before = stamps(project)
        refused(blocking_ws.pull, "/d.db", db, overwrite=True)
        refused(blocking_ws.materialize, project, overwrite=True)
        if change == "remove":
            blocking_ws.remove("/d.db")
        assert refused(blocking_ws.apply).filename == "/d.db"
        refused(blocking_ws.apply, dry_run=True)
        assert stamps(project) == before
        blocking_ws.apply(force=True)
        assert not db.exists() if change == "remove" else rows(project) == [0, 1]


def test_a_lock_alone_shows_that_a_database_is_open(base, db, tmp_path):
    """As for a program in a container, which has the file under another path."""
    inside(base, insert(1))
    (tmp_path / "link.db").hardlink_to(db)
    with connected(tmp_path / "link.db", READ):
        refused(base.apply)


def test_a_connection_of_this_process_counts(db, blocking_ws, project):
    inside(blocking_ws, insert(1))
    blocking_ws.apply()
    with contextlib.closing(sqlite3.connect(db)) as own:
        own.execute(READ).fetchall()
        refused(blocking_ws.undo_apply)
    blocking_ws.undo_apply()
    assert rows(project) == [0]


@pytest.mark.parametrize(
    ("name", "lock"),
    [
        ("budget 2024.xlsx", "~$budget 2024.xlsx"),
        ("abcdef.docx", "~$abcdef.docx"),
        ("abcdefg.docx", "~$bcdefg.docx"),
        ("Übersicht.DOC", "~$ersicht.DOC"),
        ("data.csv", ".~lock.data.csv#"),
    ],
)
def test_a_document_with_a_lock_file_is_not_replaced(project, name, lock):
    (project / name).write_text("old")
    ws = sandfs.Workspace.create("ws", project)
    ws.write(name, "new")
    (project / lock).write_text("owner")
    assert refused(ws.apply).filename == "/" + name
    assert (project / name).read_text() == "old"
    (project / lock).unlink()
    ws.apply()
    assert (project / name).read_text() == "new"


def test_the_command_names_the_flag_that_forces(project, box):
    (project / "a.odt").write_text("old")
    (project / ".~lock.a.odt#").write_text("owner")
    sandfs.Workspace.create("ws", project).write("/a.odt", "new")
    for words, flag, expected in [
        (["apply", "ws"], "--force", "new"),
        (["apply", "ws", "--undo"], "--force", "old"),
        (["pull", "ws", "a.odt", project, "--force"], "--even-if-open", "new"),
    ]:
        ran = subprocess.run([box.program, *words], capture_output=True, text=True)
        assert (ran.returncode, flag in ran.stderr, ".~lock.a.odt#" in ran.stderr) == (
            1,
            True,
            True,
        )
        box.output(*words, flag)
        assert (project / "a.odt").read_text() == expected


def test_a_program_in_a_copy_and_a_write_to_the_workspace_conflict(base):
    with base.mounted(via="copy") as folder:
        on_host(folder / "d.db", insert(1), end="crash")
        assert rows(base) == [0, 1]
        other = base.fork()
        inside(other, insert(2))
        on_host(folder / "d.db", insert(3), end="crash")
        assert conflicts(base.merge, other) == ["/d.db"]
        base.resolve("/d.db", "theirs")
        assert rows(folder) == [0, 1, 2]


#: Enough rows to change how the main file is laid out.
GROW = (
    "with recursive c(i) as (select 100 union all select i + 1 from c where i < 399) "
    "insert into t select i || hex(zeroblob(100)) || 'x' from c"
)


def run_inside(ws, *statements, end="close"):
    script = PROGRAM.replace("sys.stdin.read()", repr(end))
    ws.run([sys.executable, "-c", script, "d.db", *statements])


def commit_all(project, ignored):
    (project / ".gitignore").write_text(ignored)
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in [["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "first"]]:
        subprocess.run(["git", "-C", project, *words], check=True)
    for name, value in [("user.name", "a"), ("user.email", "a@example.com")]:
        subprocess.run(["git", "-C", project, "config", name, value], check=True)


@pytest.mark.parametrize("write", [inside, run_inside])
@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_log_keeps_the_main_file_that_it_was_written_for(db, project, write, is_ignored):
    if is_ignored:
        commit_all(project, "d.db*")
    ws = sandfs.Workspace.create("ws", project)
    write(ws, insert(1), end="crash")
    fork = ws.fork()
    assert "/d.db" not in [it.path for it in ws.changes()]
    on_host(db, GROW)
    assert rows(ws) == rows(fork) == [0, 1]
    if is_ignored:
        ws.refresh()
        assert rows(ws) == [0, 1]
        return
    assert conflicts(ws.apply) == ["/d.db"]
    ws.resolve("/d.db", "ours")
    ws.apply()
    assert rows(project) == [0, 1]


def test_a_main_file_keeps_its_log(db, project):
    on_host(db, insert(1), end="crash")
    ws = sandfs.Workspace.create("ws", project)
    ws.write("/d.db", ws.read("/d.db"))
    on_host(db, GROW)
    assert rows(ws) == [0, 1]


def test_a_merge_does_not_put_a_log_beside_a_later_main_file(base, db):
    other = base.fork()
    inside(other, insert(1), end="crash")
    on_host(db, GROW)
    assert conflicts(base.merge, other) == ["/d.db"]
    assert len(rows(base)) == 301


def test_a_copy_keeps_the_main_file_that_its_program_opened(base, db, project):
    with base.mounted(via="copy") as folder, connected(folder / "d.db", insert(1), end="crash"):
        on_host(db, GROW)
        assert rows(base) == rows(folder) == [0, 1]
    assert conflicts(base.apply) == ["/d.db"]
    base.resolve("/d.db", "ours")
    base.apply()
    assert rows(project) == [0, 1]


@pytest.mark.parametrize("cause", ["no pin", "changed before"])
def test_a_log_without_its_main_file_cannot_be_chosen(db, project, tmp_path, box, cause):
    box.output("create", "ws", project, *["--no-pin"] * (cause == "no pin"))
    ws = sandfs.Workspace.open("ws")
    (tmp_path / "d.db").write_bytes(ws.read("/d.db"))
    on_host(tmp_path / "d.db", insert(1), end="crash")
    if cause == "changed before":
        on_host(db, GROW)
    ws.write("/d.db-wal", (tmp_path / "d.db-wal").read_bytes())
    if cause == "no pin":
        on_host(db, GROW)
    assert conflicts(ws.apply) == ["/d.db"]
    with pytest.raises(Exception, match="choose the other side"):
        ws.resolve("/d.db", "ours")
    ws.resolve("/d.db", "theirs")
    assert len(rows(ws)) == 301


@contextlib.contextmanager
def connected_in(ws, place):
    """A program has the workspace's database open, in a copy or in a sandbox."""
    if place == "copy":
        with ws.mounted(via="copy") as folder, connected(folder / "d.db", READ):
            yield
        return
    words = [_program.find(), "run", ws.name, "--", sys.executable, "-c", WAITER]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        try:
            yield
        finally:
            ws.write("/stop", "")


#: Keeps the database open until there is a file named `stop`.
WAITER = """
import os, sqlite3, time
db = sqlite3.connect("d.db")
db.execute("select * from t").fetchall()
print(flush=True)
while "stop" not in os.listdir():
    time.sleep(0.05)
db.close()
"""


@pytest.mark.parametrize("place", ["copy", "sandbox"])
@pytest.mark.parametrize("operation", ["refresh", "merge", "restore", "push"])
def test_a_database_that_is_open_in_the_workspace_is_not_replaced(db, project, place, operation):
    commit_all(project, "")
    ws = sandfs.Workspace.create("ws", project)
    ws.snapshot("first")
    inside(ws, insert(1))
    ws.apply()
    other = ws.fork()
    inside(other, insert(2))
    on_host(db, insert(2))
    call = {
        "refresh": ws.refresh,
        "merge": lambda: ws.merge(other),
        "restore": lambda: ws.restore("first"),
        "push": lambda: ws.push(db, "/d.db"),
    }[operation]
    with connected_in(ws, place):
        with pytest.raises(OSError, match="has this database open") as raised:
            call()
        assert (raised.value.errno, rows(ws)) == (errno.EBUSY, [0, 1])
    call()
    assert rows(ws) == ([0] if operation == "restore" else [0, 1, 2])


def test_a_database_that_is_applied_while_open_does_not_follow_the_folder(base, db, project):
    with base.mounted(via="copy") as folder:
        with contextlib.closing(sqlite3.connect(folder / "d.db", isolation_level=None)) as own:
            own.execute(insert(1))
            base.apply()
            assert rows(project) == [0, 1]
            on_host(db, insert(2))
            assert rows(base) == [0, 1]
            own.execute(insert(3))
        assert conflicts(base.apply) == ["/d.db"]
        assert (rows(base), rows(project)) == ([0, 1, 3], [0, 1, 2])


@pytest.mark.parametrize("is_directory", [False, True])
@pytest.mark.parametrize("end", ["close", "crash"])
def test_push_copies_the_log_and_removes_an_old_one(base, tmp_path, end, is_directory):
    inside(base, insert(1), end="crash")
    new = tmp_path / "new" / "d.db"
    new.parent.mkdir()
    on_host(new, "pragma journal_mode=wal", "create table t(x)", insert(7))
    on_host(new, insert(8), end=end)
    base.push(*((new.parent, "/") if is_directory else (new, "/d.db")))
    assert rows(base) == [7, 8]


def test_an_ignored_log_is_frozen_with_its_tracked_main_file(db, project):
    on_host(db, insert(1), end="crash")
    commit_all(project, "*-wal\n*-shm\n")
    ws = sandfs.Workspace.create("ws", project)
    on_host(db, GROW)
    assert rows(ws) == [0, 1]


def test_a_reader_in_the_folder_does_not_make_an_undone_apply_conflict(base, db, project):
    inside(base, insert(1), end="crash")
    base.apply()
    on_host(db, READ)
    base.undo_apply()
    assert (rows(project), rows(base)) == ([0], [0, 1])
    base.apply()
    assert rows(project) == [0, 1]


def test_a_branch_gets_the_rows_of_an_ignored_log(db, project, tmp_path, box):
    commit_all(project, "*-wal\n*-shm\n")
    inside(sandfs.Workspace.create("ws", project), insert(1), end="crash")
    box.output("apply", "ws", "--branch", "work")
    subprocess.run(["git", "clone", "-qb", "work", project, tmp_path / "clone"], check=True)
    assert rows(tmp_path / "clone") == [0, 1]
