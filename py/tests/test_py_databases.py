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
def test_an_open_database_is_not_replaced_unless_forced(db, plain, project, mode, change):
    on_host(db, f"pragma journal_mode={mode}")
    plain.refresh()
    plain.write("/other", "")
    inside(plain, insert(1))
    with connected(db, READ):
        before = stamps(project)
        refused(plain.pull, "/d.db", db, overwrite=True)
        refused(plain.materialize, project, overwrite=True)
        if change == "remove":
            plain.remove("/d.db")
        assert refused(plain.apply).filename == "/d.db"
        refused(plain.apply, dry_run=True)
        assert stamps(project) == before
        plain.apply(force=True)
        assert not db.exists() if change == "remove" else rows(project) == [0, 1]


def test_a_lock_alone_shows_that_a_database_is_open(base, db, tmp_path):
    """As for a program in a container, which has the file under another path."""
    inside(base, insert(1))
    (tmp_path / "link.db").hardlink_to(db)
    with connected(tmp_path / "link.db", READ):
        refused(base.apply)


def test_a_connection_of_this_process_counts(db, plain, project):
    inside(plain, insert(1))
    plain.apply()
    with contextlib.closing(sqlite3.connect(db)) as own:
        own.execute(READ).fetchall()
        refused(plain.undo_apply)
    plain.undo_apply()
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


def test_the_command_names_the_flag_that_forces(project, command):
    (project / "a.odt").write_text("old")
    (project / ".~lock.a.odt#").write_text("owner")
    sandfs.Workspace.create("ws", project).write("/a.odt", "new")
    for words, flag, expected in [
        (["apply", "ws"], "--force", "new"),
        (["apply", "ws", "--undo"], "--force", "old"),
        (["pull", "ws", "a.odt", project, "--force"], "--even-if-open", "new"),
    ]:
        ran = subprocess.run([command.path, *words], capture_output=True, text=True)
        assert (ran.returncode, flag in ran.stderr, ".~lock.a.odt#" in ran.stderr) == (
            1,
            True,
            True,
        )
        command(*words, flag)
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
