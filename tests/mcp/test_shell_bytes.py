"""The built-in shell keeps bytes, names and links, and its archives are real ones."""

import io
import tarfile
import zipfile
from pathlib import Path

import pytest

FOREIGN = {
    "latin-1": b"caf\xe9\nold\n",
    "utf-16": "café\r\nold\r\n".encode("utf-16"),
    "binary": bytes(range(256)) + b"\nold\n",
    "crlf": b"caf\r\nold\r\n",
    "bom": b"\xef\xbb\xbfcaf\nold",
}

PACKED = {"d/a.txt": b"text\n" * 50, "d/\u00e9": bytes(range(256)), f"d/{'long' * 30}/b": b"b\n"}


@pytest.mark.parametrize("kind", FOREIGN)
def test_copies_keep_every_byte(box, kind):
    agent = box.agent({"f": FOREIGN[kind]})
    scripts = [
        "cp f out",
        "cat f > out",
        "cat < f | cat > out",
        "cat f | tee out > /dev/null",
        "head -c 9999 f > out",
        "head -n 99 f > out",
        "tail -n 99 f > out",
        "base64 f | base64 -d > out",
        "gzip -c f | gunzip > out",
        "tar cf /tmp/t f; tar xf /tmp/t -C /tmp; mv /tmp/f out",
        "zip /tmp/z.zip f; unzip /tmp/z.zip -d /tmp; mv /tmp/f out",
    ]
    damaged = {}
    for script in scripts:
        # A refusal is no damage.
        if not agent.result("shell", script=script).is_error:
            if (copy := box.bytes("out")) != FOREIGN[kind]:
                damaged[script] = copy
            agent("delete", path="out")
    assert damaged == {}


@pytest.mark.parametrize("kind", ["latin-1", "binary", "crlf", "bom"])
def test_a_rewrite_keeps_the_other_bytes_or_is_refused(box, kind):
    before = FOREIGN[kind]
    scripts = [
        "sed -i s/old/new/ {0}",
        "sed s/old/new/ {0} > /tmp/t && mv /tmp/t {0}",
        "cat {0} | sed s/old/new/ > t && mv t {0}",
        "cat marked > /dev/null; awk 1 {0} > t && mv t {0}",
        """awk '{{ sub(/old/, "new"); print }}' {0} > t && mv t {0}""",
        "grep -av absent {0} > t && mv t {0}",
    ]
    names = {f"f{n}": script for n, script in enumerate(scripts)}
    agent = box.agent(dict.fromkeys(names, before) | {"marked": "\ufffd\n"})
    for name, script in names.items():
        agent.result("shell", script=script.format(name))
    # As on any system, awk and grep end the last line.
    right = [it.removesuffix(b"\n") for it in (before, before.replace(b"old", b"new"))]
    tree = box.files()
    assert {
        it: tree[f] for f, it in names.items() if tree[f].removesuffix(b"\n") not in right
    } == {}


def test_piped_input_keeps_its_bytes_or_is_refused(box):
    box.create({})
    box.sandfs_bytes(
        "sh", "ws", "-c", "sed s/old/new/ > out", stdin=FOREIGN["latin-1"], status=None
    )
    assert box.files() in ({}, {"out": b"caf\xe9\nnew\n"})


def test_a_name_that_is_not_utf8_is_copied_or_nothing_is(box):
    files = {"d/a": b"a\n", "d/caf\udce9": b"b\n"}
    box.agent(files).result("shell", script="cp -r d e; rm -r d")
    assert sorted(box.files().values()) == [b"a\n", b"b\n"]


def test_a_hard_link_outlives_the_first_name(box):
    box.agent({"a": "text\n"}).result("shell", script="ln a b && rm a")
    assert list(box.files().values()) == [b"text\n"]


def test_zip_writes_what_other_programs_read(box):
    box.agent(PACKED).sh("zip -r out.zip d")
    with zipfile.ZipFile(io.BytesIO(box.bytes("out.zip"))) as archive:
        assert {name: archive.read(name) for name in PACKED} == PACKED


def test_unzip_reads_what_other_programs_write(box):
    box.fill({})
    with zipfile.ZipFile(box.project / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in PACKED.items():
            archive.writestr(name, content)
    box.agent({}).sh("unzip in.zip && rm in.zip")
    assert box.files() == PACKED


@pytest.mark.parametrize("more", [{}, {"d/link": Path("a.txt")}], ids=["files", "symlink"])
def test_tar_writes_what_other_programs_read(box, more):
    box.agent(PACKED | more).sh("tar czf out.tgz d")
    with tarfile.open(fileobj=io.BytesIO(box.bytes("out.tgz"))) as tar:
        found = {
            it.name: Path(it.linkname) if it.issym() else tar.extractfile(it).read()
            for it in tar
            if not it.isdir()
        }
    assert found == PACKED | more


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_tar_reads_what_other_programs_write(box, form):
    files = PACKED | {"d/link": Path("a.txt")}
    box.fill(files, box.dir / "packed")
    box.fill({})
    with tarfile.open(box.project / "in.tgz", "w:gz", format=form) as tar:
        tar.add(box.dir / "packed/d", "d")
    box.agent({}).sh("tar xzf in.tgz && rm in.tgz")
    assert box.files() == files


def test_filtering_a_latin1_file_does_not_empty_it(box):
    box.agent({"f": FOREIGN["latin-1"]}).result("shell", script="grep -v old f > t && mv t f")
    assert box.bytes("f") in (FOREIGN["latin-1"], b"caf\xe9\n")
