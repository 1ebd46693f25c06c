"""Tar files that are put together block by block, beside GNU tar and Python's tarfile."""

import gzip
import subprocess
import tarfile
from itertools import permutations
from pathlib import Path

import pytest
from harness.trees import fill, texts

END = bytes(1024)


def padded(data):
    return data + bytes(-len(data) % 512)


def entry(name, data=b"", kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.USTAR_FORMAT) + padded(data)


def pax(records, kind=tarfile.XHDTYPE):
    data = b""
    for key, value in records.items():
        rest = f" {key}={value}\n".encode()
        length = next(n for n in range(len(rest), len(rest) + 9) if n == len(rest) + len(str(n)))
        data += str(length).encode() + rest
    return entry("pax", data, kind)


def long(name, kind=tarfile.GNUTYPE_LONGNAME):
    return entry("././@LongLink", name.encode() + b"\0", kind)


def by_gnu_tar(box):
    subprocess.run(["tar", "xf", "../a.tar"], cwd=(out := fill(box.fresh_path(), {})), check=True)
    return texts(out)


def by_python():
    with tarfile.open("a.tar") as archive:
        return {it.name: archive.extractfile(it).read().decode() for it in archive if it.isreg()}


@pytest.fixture(params=[bytes, gzip.compress], ids=["plain", "gzip"])
def write(request, box):
    return lambda *blocks: Path("a.tar").write_bytes(request.param(b"".join(blocks) + END))


def test_no_entry_is_lost_after_one_that_has_a_size_and_no_content(box, write):
    kinds = [tarfile.DIRTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE, tarfile.FIFOTYPE]
    blocks = [entry("first", b"text")]
    for number, kind in enumerate(kinds):
        blocks.append(entry(f"odd{number}", kind=kind, size=700, linkname="first"))
        blocks.append(entry(f"after{number}", b"text"))
    write(*blocks, entry("last", kind=tarfile.DIRTYPE, size=1 << 20))
    box.create("archive:a.tar")
    with tarfile.open("a.tar") as archive:
        assert box.ls() == sorted(archive.getnames())
    assert len(box.ls()) == len(blocks) + 1
    assert [box.bytes(f"after{number}") for number in range(len(kinds))] == [b"text"] * len(kinds)


@pytest.mark.parametrize("content", [b"x" * 700, bytes(700)], ids=["text", "zeros"])
def test_no_entry_is_lost_after_a_link_that_does_have_content(box, write, content):
    link = entry("link", content, tarfile.LNKTYPE, linkname="first")
    write(entry("first", content), link, entry("after", b"text"))
    box.create("archive:a.tar")
    assert box.texts() == {"first": content.decode(), "link": content.decode(), "after": "text"}


def test_extended_headers_in_any_order(box, write):
    blocks, expected = [], {}
    for number, order in enumerate(permutations(range(4))):
        name = f"{number}-" + "long" * 40
        headers = [
            long(name),
            long("unused", tarfile.GNUTYPE_LONGLINK),
            pax({"size": 4}),
            pax({"comment": "global"}, tarfile.XGLTYPE),
        ]
        blocks += [*(headers[it] for it in order), entry("short", b"text", size=0)]
        expected[name] = "text"
    write(*blocks)
    box.create("archive:a.tar")
    assert box.texts() == by_gnu_tar(box) == expected


def test_repeated_headers_are_merged_and_the_later_value_wins(box, write):
    write(pax({"path": "named"}), pax({"mtime": 5}), entry("short", b"text"))
    box.create("archive:a.tar", name="merged")
    assert box.texts("merged") == by_python() == {"named": "text"}
    write(
        *(pax({"path": "lost"}), pax({"path": "pax"}), entry("a", b"1")),
        *(long("lost"), long("gnu"), entry("b", b"2")),
        *(pax({"path": "before"}), long("lost"), entry("c", b"3")),
        *(pax({"path": "solaris"}, tarfile.SOLARIS_XHDTYPE), entry("d", b"4")),
    )
    box.create("archive:a.tar")
    assert box.texts() == by_gnu_tar(box) == {"pax": "1", "gnu": "2", "before": "3", "solaris": "4"}


def test_a_pax_value_may_hold_newlines(box, write):
    write(pax({"comment": "a\n\nb", "path": "new\nline", "size": 4}), entry("a", b"text", size=0))
    box.create("archive:a.tar")
    assert box.texts() == by_gnu_tar(box) == by_python() == {"new\nline": "text"}


def test_a_global_time_holds_until_it_is_replaced(box, write):
    write(
        *(entry("a", mtime=1), pax({"mtime": 20}, tarfile.XGLTYPE), entry("b")),
        *(pax({"mtime": "30.25"}), entry("c"), entry("d")),
        *(pax({"mtime": 40}, tarfile.XGLTYPE), entry("e")),
    )
    box.create("archive:a.tar")
    ours = {path.name: path.stat().st_mtime for path in box.copy().iterdir()}
    with tarfile.open("a.tar") as archive:
        assert ours == {it.name: it.mtime for it in archive}
    assert ours == {"a": 1, "b": 20, "c": 30.25, "d": 20, "e": 40}


def test_a_name_that_looks_like_a_signature_and_a_signed_checksum(box):
    header = bytearray(entry("BZh91AY&SY-é", size=4))
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[1]
    Path("a.tar").write_bytes(header + padded(b"text") + END)
    box.create("archive:a.tar")
    assert box.texts() == by_gnu_tar(box) == {"BZh91AY&SY-é": "text"}


def test_an_incremental_backup_with_a_label(box):
    fill(box.dir / "in", files := {"dir/a": "a", "b": "b"})
    subprocess.run("tar cf a.tar -g state -V label -C in .", shell=True, check=True)
    box.create("archive:a.tar")
    assert (box.texts(), box.warnings()) == (files, [])


def test_what_is_left_out_is_a_warning(box, write):
    write(
        entry("continued", b"rest", b"M"),
        *(pax({"GNU.sparse.major": 2, "GNU.sparse.name": "future"}), entry("a", b"map")),
        *(entry("kept", b"text"), END, entry("joined", b"text")),
    )
    box.create("archive:a.tar")
    assert box.texts() == {"kept": "text"}
    warnings = " ".join(box.warnings())
    for cause in [
        "continued: it continues",
        "future: its sparse format",
        "after the archive's end",
    ]:
        assert cause in warnings


def test_damaged_headers_are_errors(box, write):
    def sparse(regions):
        return pax({"GNU.sparse.size": 100, "GNU.sparse.map": regions}) + entry("a", b"text")

    causes = [
        ("extended header is malformed", entry("pax", b"99 path=a\n", b"x") + entry("a")),
        ("size in an extended header is not a number", pax({"size": "big"}) + entry("a")),
        ("extended header has no entry after it", long("name")),
        ("over 64 MiB of headers", entry("pax", kind=b"x", size=1 << 30)),
        ("ends inside an entry", pax({"size": 2**64 - 1}) + entry("a")),
        *(("map of a sparse file", sparse(it)) for it in ["0,5", "99,2", "5,2,6,2", "0", "0,x"]),
    ]
    for cause, blocks in causes:
        write(blocks)
        assert cause in box.error("create", "ws", "archive:a.tar")
