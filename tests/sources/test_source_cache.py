"""The cache that all workspaces of a home share."""

import shutil
import tarfile

import pytest
from harness.trees import MIB, fill, noise, tree

FILES = {"small": b"small\n", "dir/large": noise(3 * MIB), "dir/other": noise(300_000, 1)}


def cached(box):
    return [path for path in (box.home / "cache").rglob("*") if path.is_file()]


def cache_size(box):
    return sum(path.stat().st_size for path in cached(box))


def make_archive(box, name, files, mode="w:gz"):
    with tarfile.open(name, mode) as archive:
        archive.add(fill(box.fresh_path(), files), ".")
    return f"archive:{name}"


@pytest.fixture(params=["git", pytest.param("bucket", marks=pytest.mark.seaweedfs), "archive"])
def source(request, box):
    """A source of `FILES` that needs the cache."""
    if request.param == "git":
        repo = request.getfixturevalue("repo")
        repo("rm", "-qr", ".")
        repo.commit(FILES)
        return f"git:{request.getfixturevalue('server').url}/repo"
    if request.param == "bucket":
        bucket = request.getfixturevalue("bucket")
        bucket.put(FILES)
        return bucket.url
    return make_archive(box, "files.tgz", FILES)


def test_a_damaged_or_deleted_cache_is_harmless(box, source):
    expected = tree(fill(box.dir / "expected", FILES))
    box.create(source)
    assert box.tree() == expected
    box.stop_daemon()
    for number, path in enumerate(sorted(cached(box))):
        data = path.read_bytes()
        path.write_bytes([bytes([data[0] ^ 1]) + data[1:], data[:-1], b""][number % 3])
    assert box.tree() == expected

    shutil.rmtree(box.home / "cache")
    assert box.tree() == expected
    box.stop_daemon()
    shutil.rmtree(box.home / "cache", ignore_errors=True)
    assert box.tree() == expected


def test_a_file_larger_than_the_cache_is_read(box, source):
    box.set(SANDFS_CACHE_SIZE="1M")
    box.create(source)
    assert "SANDFS_CACHE_SIZE" in box.sandfs_bytes("prefetch", "ws").stderr.decode()
    assert box.bytes("dir/large") == FILES["dir/large"]
    assert 0 < cache_size(box) <= MIB


def test_a_second_workspace_adds_nothing(box, source):
    box.create(source)
    box.sandfs("prefetch", "ws")
    before = cache_size(box)
    box.create(source, name="second")
    box.sandfs("prefetch", "second")
    assert 3 * MIB < cache_size(box) == before


def test_one_limit_holds_for_all_workspaces(box):
    box.set(SANDFS_CACHE_SIZE="4M")
    for number in range(4):
        source = make_archive(box, f"{number}.tgz", {"file": noise(2 * MIB, number)})
        box.create(source, name=f"ws{number}")
        assert MIB < cache_size(box) <= 4 * MIB
    box.stop_daemon()
    for number in range(4):
        assert box.bytes("file", f"ws{number}") == noise(2 * MIB, number)
        assert cache_size(box) <= 4 * MIB


@pytest.mark.parametrize("restarts", [False, True], ids=["one daemon", "restarted"])
def test_the_least_recently_used_goes_first(box, bucket, restarts):
    box.set(SANDFS_CACHE_SIZE="4M")
    bucket.put({name: noise(MIB, name) for name in "abcd"})
    box.create(bucket.url)
    for name in "abacad":
        box.bytes(name)
        if restarts:
            box.stop_daemon()
    box.stop_daemon()
    bucket.proxy.take()
    box.bytes("a")
    assert bucket.proxy.moved() == 0
    box.bytes("b")
    assert bucket.proxy.moved() > 0


def test_a_plain_tar_is_read_in_place(box):
    box.create(make_archive(box, "files.tar", FILES, "w"))
    assert box.bytes("dir/large") == FILES["dir/large"]
    assert cache_size(box) < 10_000


def test_a_bad_limit_is_named(box):
    box.set(SANDFS_CACHE_SIZE="lots")
    assert "SANDFS_CACHE_SIZE" in box.error("create", "ws", make_archive(box, "a.tgz", {}))
