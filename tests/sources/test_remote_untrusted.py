"""Remotes that are damaged, too new or written by hand, in a folder and in a bucket."""

import pytest
import sandfs
from harness.trees import MIB, files, fill, noise
from remote_writer import Writer

FILES = {"small": b"small\n", "dir/large": noise(3 * MIB)}


class Place:
    """The objects of one remote, for a test to read and to replace."""

    def __init__(self, remote, read, put):
        self.remote, self.read, self.put = remote, read, put

    def largest_pack(self):
        packs = {key: body for key, body in self.read().items() if key.startswith("packs/")}
        return max(packs.items(), key=lambda item: len(item[1]))


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.seaweedfs)])
def place(request, box):
    if request.param == "folder":
        folder = box.dir / "shared"
        return Place(f"remote:{folder}", lambda: files(folder), lambda it: fill(folder, it))
    bucket = request.getfixturevalue("bucket")
    return Place(f"remote:{bucket.url}", bucket.objects, bucket.put)


@pytest.fixture
def publisher(place, machines):
    machine = machines()
    machine.create("base", FILES)
    machine.publish("base", f"{place.remote}#base")
    return machine


def flip(body):
    middle = len(body) // 2
    return body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]


@pytest.mark.parametrize("damage", [flip, lambda body: body[: len(body) // 2], lambda _: None])
def test_a_damaged_pack_gives_an_error_until_it_is_sent_again(place, publisher, machines, damage):
    key, body = place.largest_pack()
    place.put({key: damage(body)})
    ref, reader = f"{place.remote}#base", machines()
    reader.sandfs("fork", ref, "try")
    for words in [["pull", "try", "dir/large", "out"], ["run", "try", "--", "touch", "ran"]]:
        ran = reader.sandfs(*words, status=None)
        assert ran.returncode != 0 and key in ran.stderr and "resend" in ran.stderr, ran
    assert not (reader.dir / "out").exists() and reader.changes("try") == []

    publisher.publish("base", ref, "--resend")
    assert files(reader.copy("try")) == FILES


def test_a_pack_that_was_restored_is_read_again(place, publisher, machines):
    key, body = place.largest_pack()
    place.put({key: flip(body)})
    reader = machines()
    assert "does not match its hash" in reader.error("materialize", f"{place.remote}#base", "out")
    place.put({key: body})
    assert files(reader.copy(f"{place.remote}#base")) == FILES


@pytest.mark.parametrize("damage", [flip, lambda _: None])
def test_collection_deletes_nothing_while_a_commit_is_damaged(place, publisher, machines, damage):
    [(key, body)] = [item for item in place.read().items() if item[0].startswith("commits/")]
    place.put({key: damage(body)})
    before, other = place.read(), machines()
    assert key in other.error("fork", f"{place.remote}#base", "try")
    assert "nothing was deleted" in other.error("gc", place.remote, "--grace", "0s")
    assert key in other.json("list", place.remote)[0]["problem"]
    assert place.read() == before
    assert "--force" in other.error("delete", f"{place.remote}#base")
    other.sandfs("delete", f"{place.remote}#base", "--force")
    assert other.json("list", place.remote) == []


def test_a_newer_format_is_neither_read_nor_written(place, publisher):
    place.put({"format": b"sandfs remote format 2\nanything"})
    before, ref = place.read(), f"{place.remote}#base"
    publisher.sh("echo more > new", "base")
    for words in [
        ["publish", "base", ref],
        ["fork", ref, "try"],
        ["merge", "base", ref],
        ["list", place.remote],
        ["gc", place.remote, "--grace", "0s"],
        ["delete", ref, "--force"],
    ]:
        assert "has format 2" in (error := publisher.error(*words)) and "upgrade sandfs" in error
    assert place.read() == before


def test_a_remote_that_follows_the_document_is_read(place, box):
    writer = Writer()
    inner = writer.dir(("run", writer.file(b"#!/bin/sh\n", mode=0o755)))
    root = writer.dir(("a", writer.file(b"alpha\n")), ("bin", inner), ("l", writer.symlink("a")))
    place.put(writer.objects(root))
    assert box.tree(f"{place.remote}#it") == {
        "a": ("-rw-r--r--", b"alpha\n"),
        "bin": ("drwxr-xr-x", None),
        "bin/run": ("-rwxr-xr-x", b"#!/bin/sh\n"),
        "l": ("lrwxrwxrwx", box.dir.joinpath("a").relative_to(box.dir)),
    }
    assert "a message" in (listing := box.output("list", place.remote)) and "\x1b" not in listing


def doubling(writer):
    """Returns 40 directories that unfold into 2**40 entries, and claim to have few."""
    node = writer.file(b"x")
    for _ in range(40):
        node = writer.dir(("a", node), ("b", node), entries=2)
        node.size = 1
    return node


def named(name):
    return lambda it: it.dir((name, it.file(b"escaped\n")))


BAD_TREES = {
    "dot dot": lambda it: it.dir(("..", it.dir(("escaped", it.file(b"escaped\n"))))),
    "slash": named("../escaped"),
    "absolute": named("/tmp/escaped"),
    "empty name": named(""),
    "dot": named("."),
    "nul": named("a\0b"),
    "long name": named("n" * 256),
    "symlink and directory": lambda it: it.dir(
        ("x", it.symlink("..")), ("x", it.dir(("escaped", it.file(b"escaped\n"))))
    ),
    "wrong size": lambda it: it.dir(("a", it.file(b"short", size=1 << 40))),
    "doubling": doubling,
}


@pytest.mark.parametrize("make", BAD_TREES.values(), ids=BAD_TREES)
def test_a_tree_with_a_bad_name_or_size_is_refused(place, box, make):
    writer = Writer()
    place.put(writer.objects(make(writer), base=writer.dir()))
    ref = f"{place.remote}#it"
    box.create(fill(box.project, {"own": "own\n"}))
    assert "not allowed" in box.error("materialize", ref, "./out/inner")
    assert "not allowed" in box.error("merge", "ws", ref)
    assert "not allowed" in box.sandfs("run", ref, "--", "true", status=None).stderr
    assert box.changes() == []
    assert not list(box.dir.rglob("escaped"))


def test_a_merged_symlink_leads_no_write_out_of_the_folder(place, box):
    outside = fill(box.dir / "outside", {"file": "mine\n"})
    box.create(fill(box.project, {"own": "own\n"}))
    writer = Writer()
    place.put(writer.objects(writer.dir(("x", writer.symlink(str(outside)))), base=writer.dir()))
    box.sandfs("merge", "ws", f"{place.remote}#it")
    box.sandfs("apply", "ws")
    writer = Writer()
    root = writer.dir(("x", writer.dir(("file", writer.file(b"theirs\n")))))
    objects = writer.objects(root, base=writer.dir(("x", writer.symlink(str(outside)))))
    place.put(objects)
    box.sandfs("merge", "ws", f"{place.remote}#it", status=None)
    box.sandfs("apply", "ws", status=None)
    assert files(outside) == {"file": b"mine\n"}


def test_hard_links_cannot_join_different_files_or_leave_the_tree(place, box):
    for links in [["/a", "/b"], ["/a", "/../b"], ["/a", "/missing"], ["/a", "/d"], ["/", "/a"]]:
        writer = Writer()
        children = [("a", writer.file(b"a")), ("b", writer.file(b"b")), ("d", writer.dir())]
        place.put(writer.objects(writer.dir(*children), links=links))
        copy = box.fresh_path()
        if box.sandfs("materialize", f"{place.remote}#it", copy, status=None).returncode == 0:
            assert files(copy) == {"a": b"a", "b": b"b"}, links


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_an_outside_source_is_never_a_path_of_this_machine(place, box, repo, prefix):
    writer, url = Writer(), f"{prefix}{repo.path}"
    place.put(writer.objects(writer.dir(), outside=[url]))
    assert "SANDFS_TRUSTED_SOURCES" in box.error("fork", f"{place.remote}#it", "try")
    box.set(SANDFS_TRUSTED_SOURCES=url)
    assert "cannot follow" in box.error("fork", f"{place.remote}#it", "try")
    assert sandfs.Workspace.names() == []


@pytest.mark.parametrize("path", ["/", "/usr", "/etc/x", "relative", "/srv/../etc"])
def test_a_root_path_cannot_cover_the_system(remote, box, path):
    writer = Writer()
    fill(box.dir / "shared", writer.objects(writer.dir(), root_path=path))
    assert box.output("run", f"{remote}#it", "--", "pwd") == "/workspace\n"
