"""Zip and tar files, beside what `tar x` and `unzip` make of them."""

import ensurepip
import gzip
import io
import lzma
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness.trees import MIB, ODD, PROJECT, entries, fill, noise, texts, tree

CARGO = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
PACKERS = {
    "tar": "tar cf {} .",
    "pax": "tar --format=pax -cf {} .",
    "gzip": "tar czf {} .",
    "bzip2": "tar cjf {} .",
    "xz": "tar cJf {} .",
    "zstd": "tar --zstd -cf {} .",
    "zip": "zip -qry {0}.zip . && mv {0}.zip {0}",
    "stored": "zip -0qry {0}.zip . && mv {0}.zip {0}",
}


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def pack(box, kind, files):
    """The archive's name does not tell its kind."""
    need(*{"tar": [], "pax": [], "stored": ["zip"]}.get(kind, [kind]))
    folder = fill(box.fresh_path(), files)
    subprocess.run(PACKERS[kind].format("../packed"), shell=True, cwd=folder, check=True)
    return box.dir / "packed"


def unpack(box, archive):
    words = ["unzip", "-q"] if zipfile.is_zipfile(archive) else ["tar", "xpf"]
    need(words[0])
    subprocess.run([*words, archive], cwd=(folder := fill(box.fresh_path(), {})), check=True)
    return folder


def times(folder):
    files = [it for it in entries(folder) if it[1].is_file() and not it[1].is_symlink()]
    return {name: int(path.stat().st_mtime) for name, path in files}


def write_tar(path, members):
    """Each member is a name with its text, or with a type and a link's target."""
    with tarfile.open(path, "w") as archive:
        for name, *rest in members:
            info, data = tarfile.TarInfo(name), rest[0].encode() if len(rest) == 1 else b""
            info.size = len(data)
            info.type, info.linkname = rest if len(rest) == 2 else (tarfile.REGTYPE, "")
            archive.addfile(info, io.BytesIO(data))


@pytest.mark.parametrize("kind", PACKERS)
def test_the_tree_is_what_the_usual_tool_unpacks(box, kind):
    # unzip changes these names.
    unfit = ["new\nline", os.fsdecode(b"latin-\xe9")] if "zip " in PACKERS[kind] else []
    archive = pack(box, kind, {name: it for name, it in ODD.items() if name not in unfit})
    expected = unpack(box, archive)
    box.create("archive:packed")
    ws = box.open()
    for offset in [MIB - 3, 5, 256 * 1024 - 1]:
        assert ws.read("large.bin", offset, 4096) == ODD["large.bin"][offset : offset + 4096]
    copy = box.copy()
    assert (tree(copy), times(copy)) == (tree(expected), times(expected))
    assert box.changes() == box.warnings() == []
    box.stop_daemon()
    assert box.tree() == tree(expected)


@pytest.mark.parametrize("kind", ["wheel", "crate"])
def test_a_real_package(box, kind):
    wheels = [Path(ensurepip.__file__).parent / "_bundled", Path("/usr/share/python-wheels")]
    found = {
        "wheel": [path for folder in wheels for path in folder.glob("pip-*.whl")],
        "crate": sorted(CARGO.glob("registry/cache/*/tokio-1*.crate")),
    }[kind]
    if not found:
        pytest.skip(f"there is no {kind} on this machine")
    box.create(f"archive:{found[0]}")
    # Tools differ in the other bits of a mode that Windows wrote.
    ours, theirs = (
        {name: (mode[:4], content) for name, (mode, content) in it.items()}
        for it in [box.tree(), tree(unpack(box, found[0]))]
    )
    assert ours == theirs


@pytest.mark.parametrize("compression", ["", "z"])
@pytest.mark.parametrize("form", ["gnu", "0.0", "0.1", "1.0"])
def test_sparse_files_are_read_with_their_holes(box, form, compression):
    folder, name = fill(box.dir / "in", {"after": "after", "blank": ""}), "holes-" * 30
    os.truncate(folder / "blank", MIB)
    with (folder / name).open("wb") as file:
        # So many regions that the map takes several blocks.
        for number in range(1, 100):
            file.seek(number << 15)
            file.write(noise(5000, number))
    flags = ["--format=gnu"] if form == "gnu" else ["--format=pax", f"--sparse-version={form}"]
    words = ["tar", f"-Sc{compression}f", "packed", *flags, "-C", "in", name, "blank", "after"]
    subprocess.run(words, check=True)
    assert os.path.getsize("packed") < MIB
    box.create("archive:packed")
    ws, whole = box.open(), (folder / name).read_bytes()
    for offset in [len(whole) - 9, 7, (50 << 15) - 3, (50 << 15) + 4999]:
        assert ws.read(name, offset, 70_000) == whole[offset : offset + 70_000]
    assert (box.tree(), box.warnings()) == (tree(folder), [])


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zstd"])
def test_a_tar_in_several_compressed_streams(box, kind):
    need(kind)
    plain = pack(box, "tar", PROJECT).read_bytes()
    parts = [plain[:700], b"", plain[700:]]
    streams = [subprocess.run(kind, input=it, capture_output=True).stdout for it in parts]
    padding = b"" if kind == "zstd" else bytes(1024)
    Path("parts").write_bytes(b"".join(streams) + padding)
    box.create("archive:parts")
    assert box.texts() == texts(unpack(box, box.dir / "parts")) == PROJECT


def test_a_zip_with_bzip2_is_read_and_another_method_is_named(box):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("bzip2", noise(MIB), zipfile.ZIP_BZIP2)
        archive.writestr("other", "text", zipfile.ZIP_LZMA)
    box.create("archive:a.zip")
    assert box.bytes("bzip2") == noise(MIB)
    assert "compression is LZMA" in box.unreadable("other")


def test_tar_entries_that_lead_outside_are_left_out_with_a_warning(box):
    bad = [("../up", "x"), (f"{box.dir}/absolute", "x"), ("a/../../up", "x"), ("link/under", "x")]
    bad.append(("hard", tarfile.LNKTYPE, "../.gitconfig"))
    write_tar("bad.tar", [("link", tarfile.SYMTYPE, ".."), *bad, ("./ok", "ok")])
    notes = box.create("archive:bad.tar")
    assert box.tree() == {"link": ("lrwxrwxrwx", Path("..")), "ok": ("-rw-r--r--", b"ok")}
    box.stop_daemon()
    warnings = box.warnings()
    assert len(warnings) == len(bad)
    for name, *_ in bad:
        assert f"left out {name}:" in notes and f"left out {name}:" in " ".join(warnings)
    assert not any((box.dir / name).exists() for name in ["up", "absolute", "under"])


def test_zip_entries_that_lead_outside_are_left_out_with_a_warning(box):
    with zipfile.ZipFile("bad.zip", "w") as archive:
        for name in ["../up", "/absolute", "..\\back", "dir/ok"]:
            archive.writestr(zipfile.ZipInfo(name), "x")
    box.create("archive:bad.zip")
    assert box.texts() == {"dir/ok": "x"}
    assert ["outside" in warning for warning in box.warnings()] == [True] * 3


def test_the_last_of_one_name_counts_and_hard_links_part(box):
    write_tar("a.tar", [("a", "first"), ("b", tarfile.LNKTYPE, "a"), ("a", "last")])
    write_tar("b.tar", [("a", "both"), ("b", tarfile.LNKTYPE, "a")])
    box.create("archive:a.tar", "--map", "in=archive:b.tar")
    box.sh("printf + >> in/a")
    assert box.texts() == {"a": "last", "b": "first", "in/a": "both+", "in/b": "both"}


def test_an_empty_archive_is_an_empty_tree(box):
    write_tar("tar", [])
    zipfile.ZipFile("zip", "w").close()
    for name in ["tar", "zip"]:
        box.create(f"archive:{name}", name=name)
        assert box.tree(name) == {}


@pytest.mark.parametrize("kind", ["tar", "gzip", "bzip2", "xz", "zstd", "zip"])
def test_a_truncated_archive_makes_no_workspace(box, kind):
    archive = pack(box, kind, {"large": noise(MIB)})
    for size in [MIB // 2, 700]:
        os.truncate(archive, size)
        assert str(archive) in box.error("create", "ws", "archive:packed")
        assert "cut short" in box.error("create", "ws", "archive:packed")
    assert box.json("list") == []


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zstd", "zip", "stored"])
def test_a_flipped_bit_is_an_error(box, kind):
    archive = pack(box, kind, {"large": noise(6 * MIB)})
    data = bytearray(archive.read_bytes())
    data[len(data) // 2] ^= 1
    archive.write_bytes(data)
    if kind in ("zip", "stored"):
        box.create("archive:packed")
        assert "damaged" in box.unreadable("large")
    else:
        assert "damaged" in box.error("create", "ws", "archive:packed")


def test_what_is_no_archive_is_named(box):
    fill(box.dir, {"text": "text\n" * 200, "empty": "", "text.gz": gzip.compress(b"text\n" * 200)})
    os.mkfifo("fifo")
    (box.dir / "folder").mkdir()
    for name in ["text", "empty", "text.gz", "fifo", "folder", "absent"]:
        assert str(box.dir / name) in box.error("create", "ws", f"archive:{name}")
    assert box.json("list") == []


def test_the_cause_is_named(box):
    write_tar("good", [("a", "text"), ("b", "text")])
    good = Path("good").read_bytes()
    causes = [
        ("not a tar or zip file", b"text\n" * 200),
        ("not a tar or zip file", bytes(32768) + b"\x01CD001"),
        ("what it holds is not a tar file", gzip.compress(b"text\n")),
        ("a 7z archive", b"7z\xbc\xaf\x27\x1c" + noise(600)),
        ("compressed with lzma", lzma.compress(good, lzma.FORMAT_ALONE)),
        ("the header at byte 0 fails its checksum", b"x" + good[1:]),
        ("the header at byte 1024 fails its checksum", good[:1024] + b"x" + good[1025:]),
        ("it ends inside a header", good[:1100]),
    ]
    for cause, content in causes:
        Path("bad").write_bytes(content)
        assert cause in box.error("create", "ws", "archive:bad")


def test_changes_get_out_and_the_archive_is_never_written(box):
    archive = pack(box, "gzip", PROJECT)
    before, folder = (archive.stat().st_ctime_ns, archive.read_bytes()), unpack(box, archive)
    box.create("archive:packed")
    box.sh("echo more >> README.md; rm src/app.py")
    assert "+more" in box.output("diff", "ws")
    assert "--to" in box.error("apply", "ws")
    box.sandfs("apply", "ws", "--to", folder)
    assert texts(folder) == {"README.md": "readme\nmore\n", "src/lib/util.py": "util\n"}
    assert (archive.stat().st_ctime_ns, archive.read_bytes()) == before


def test_a_replaced_archive_is_taken_in_by_refresh(box):
    write_tar("a.tar", [("same", "same\n"), ("changed", "old"), ("gone", "")])
    box.create("archive:a.tar")
    box.sh("echo mine >> same")
    write_tar("a.tar", [("new", "new"), ("changed", "newer"), ("same", "same\n")])
    found = box.json("refresh", "ws")
    assert (found["added"], found["removed"], found["conflicts"]) == (["/new"], ["/gone"], [])
    assert box.texts() == {"new": "new", "changed": "newer", "same": "same\nmine\n"}
