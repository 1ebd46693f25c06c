"""The methods about files, alike for both classes and both places."""

import errno
import os
import pickle
from pathlib import PurePosixPath

import pytest
import sandfs


def test_read_and_write(ws, project):
    assert ws.read("/README.md") == ws.read("README.md") == b"readme\n"
    assert ws.read(PurePosixPath("/README.md"), offset=2, length=3) == b"adm"
    assert ws.read(b"/README.md", 100) == ws.read("/README.md", length=0) == b""
    for data in [
        "é\r\n",
        "é\r\n".encode(),
        bytearray(b"\xc3\xa9\r\n"),
        memoryview(b"\xc3\xa9\r\n"),
    ]:
        ws.write("/new/deep/file", data)
        assert ws.read_text("/new/deep/file") == "é\r\n"
    assert ws.read_text("/new/deep/file", "latin-1") == "Ã©\r\n"
    ws.append("/README.md", b"\xff")
    assert ws.read_text("/README.md", errors="replace") == "readme\n\ufffd"
    with pytest.raises(UnicodeDecodeError):
        ws.read_text("/README.md")
    large = os.urandom(1 << 20)
    ws.write("/large", large)
    ws.sync()
    assert ws.read("/large") == large
    assert (project / "README.md").read_text() == "readme\n"


def test_versions(ws):
    first = ws.write("/a", "one")
    assert ws.stat("/a").version == first
    second = ws.append("/a", "two", expected_version=first)
    for method in (ws.write, ws.append):
        with pytest.raises(sandfs.VersionMismatch) as raised:
            method("/a", "lost", expected_version=first)
        for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
            assert (error.path, error.expected, error.actual) == ("/a", first, second)
    assert ws.read("/a") == b"onetwo"
    ws.remove("/a")
    with pytest.raises(sandfs.VersionMismatch) as raised:
        ws.write("/a", "lost", expected_version=second)
    assert raised.value.actual is None


def test_attributes(ws):
    ws.write("/run", "12345", mode=0o755)
    stat = ws.stat("/run")
    assert (stat.kind, stat.size, stat.mode, stat.executable) == ("file", 5, 0o755, True)
    ws.chmod("/run", 0o600)
    ws.truncate("/run", 7)
    ws.utime("/run", 123_456_789)
    stat = ws.stat("/run")
    assert (stat.mode, stat.executable, stat.mtime_ns) == (0o600, False, 123_456_789)
    assert ws.read("/run") == b"12345\0\0"
    assert ws.stat("/").kind == "dir"


def test_folders_and_links(ws, project):
    ws.mkdir("/a/b", parents=True)
    ws.mkdir("/a/b", parents=True)
    ws.copy("/src", "/a/copy")
    ws.move("/README.md", "/a/moved")
    ws.symlink("moved", "/a/link")
    ws.hard_link("/a/moved", "/a/twin")
    kinds = {"b": "dir", "copy": "dir", "link": "symlink", "moved": "file", "twin": "file"}
    assert [(it.name, it.kind) for it in ws.list("/a")] == list(kinds.items())
    assert ws.read_link("/a/link") == "moved"
    assert ws.stat("/a/link", follow_symlinks=False).kind == "symlink"
    ws.append("/a/twin", "more")
    assert (ws.read("/a/link"), ws.stat("/a/link").links) == (b"readme\nmore", 2)
    assert ws.read("/a/copy/app.py") == ws.read("/src/app.py")
    assert ws.mapping("/a/copy") == [sandfs.Origin("/a/copy/app.py", str(project / "src/app.py"))]
    ws.remove("/a", recursive=True)
    assert [it.name for it in ws.list()] == ["src"]
    assert not ws.exists("/a") and not ws.exists("/src/app.py/below")


def test_glob_and_grep(ws):
    ws.write("/.gitignore", "out/\n")
    ws.write("/out/made.py", "TWO.\n")
    assert ws.glob("**/*.py") == ["/out/made.py", "/src/app.py"]
    assert ws.glob("**/*.py", skip_ignored=True) == ws.glob("*.py", "/src") == ["/src/app.py"]
    assert len(ws.glob("**/*.py", limit=1)) == 1
    assert ws.grep("^tw") == [sandfs.Match("/src/app.py", 2, "two", True)]
    around = ws.grep("two", "/src", context=1)
    assert [(it.text, it.matched) for it in around] == [
        ("one", False),
        ("two", True),
        ("three", False),
    ]
    assert [it.path for it in ws.grep("o.", literal=True, ignore_case=True)] == ["/out/made.py"]
    assert [it.text for it in ws.grep("e", glob="*.md")] == ["readme"]


def test_shell(ws):
    ended = ws.shell('cat > "$1"; cat README.md; echo no >&2; exit 3', "made", stdin="in")
    assert ended == sandfs.Completed(3, "readme\n", "no\n")
    assert ws.read("/made") == b"in"


def test_names_that_are_not_utf8(ws):
    name = os.fsdecode(b"caf\xe9")
    ws.write(b"/odd/caf\xe9", "x")
    assert [it.name for it in ws.list("/odd")] == [name]
    assert ws.read(f"/odd/{name}") == b"x"
    assert ws.glob("odd/*") == [it.path for it in ws.changes()] == [f"/odd/{name}"]
    ws.symlink(name, "/link")
    assert ws.read_link("/link") == name
    with pytest.raises(FileNotFoundError) as raised:
        ws.read(f"/{name}")
    assert raised.value.filename == f"/{name}"


def test_errors_have_errno_and_filename(ws):
    ws.symlink("loop", "/loop")
    ws.set_policy(read_only="*.md")
    for kind, number, method, path, *more in [
        (FileNotFoundError, errno.ENOENT, ws.read, "/none"),
        (FileNotFoundError, errno.ENOENT, ws.stat, "/none"),
        (FileNotFoundError, errno.ENOENT, ws.list, "/none"),
        (FileNotFoundError, errno.ENOENT, ws.remove, "/none"),
        (FileNotFoundError, errno.ENOENT, ws.mkdir, "/none/below"),
        (FileNotFoundError, errno.ENOENT, ws.move, "/none", "/other"),
        (FileNotFoundError, errno.ENOENT, ws.copy, "/none", "/other"),
        (FileExistsError, errno.EEXIST, ws.mkdir, "/src"),
        (IsADirectoryError, errno.EISDIR, ws.read, "/src"),
        (IsADirectoryError, errno.EISDIR, ws.write, "/src", ""),
        (NotADirectoryError, errno.ENOTDIR, ws.list, "/src/app.py"),
        (NotADirectoryError, errno.ENOTDIR, ws.read, "/src/app.py/below"),
        (PermissionError, errno.EACCES, ws.write, "/README.md", ""),
        (OSError, errno.ENOTEMPTY, ws.remove, "/src"),
        (OSError, errno.ELOOP, ws.read, "/loop"),
    ]:
        with pytest.raises(kind) as raised:
            method(path, *more)
        assert (raised.value.errno, raised.value.filename) == (number, path)


def test_wrong_arguments(ws):
    for kind, call in [
        (ValueError, lambda: ws.read("/a\0b")),
        (ValueError, lambda: ws.grep("(")),
        (ValueError, lambda: ws.write("/a", "", expected_version="not one")),
        (ValueError, lambda: ws.changes(paths=[])),
        (ValueError, lambda: ws.merge()),
        (ValueError, lambda: ws.resolve("/a", "mine")),
        (ValueError, lambda: ws.materialize("out", strategy="magic")),
        (ValueError, lambda: ws.set_policy(allow=[])),
        (ValueError, lambda: ws.shell("true", timeout=0)),
        (TypeError, lambda: ws.write("/a", 5)),
        (TypeError, lambda: ws.read(None)),
        (TypeError, lambda: ws.restore(1.5)),
    ]:
        with pytest.raises(kind):
            call()
    assert ws.changes() == []
