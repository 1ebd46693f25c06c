"""Listing and reading a bucket, also one that changes or fails."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest
import s3_server
from harness.trees import MIB, PROJECT, noise
from loopback import Loopback

ODD_KEYS = ["with space/a+b", "100%/%2F", "ünï/☃", "a&b<c>", "q?x=1#y", 'it\'s "so"', "~*"]
PREFIX = "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>"
OBJECT = (
    "<Contents><Key>{}</Key><Size>0</Size><ETag>tag</ETag>"
    "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
)


def reads(requests):
    return [it for it in requests if it.method == "GET" and "list-type" not in it.path]


def test_the_objects_are_files_and_only_what_is_touched_is_asked_for(box, bucket):
    objects = PROJECT | {key: key for key in ODD_KEYS} | {"empty": ""}
    bucket.put(objects)
    box.create(bucket.url)
    box.ls()
    requests = bucket.proxy.take()
    assert reads(requests) == [] and not any("src" in it.path for it in requests)
    assert box.texts() == objects
    assert box.changes() == box.warnings() == []

    box.stop_daemon()
    bucket.proxy.take()
    assert box.texts() == objects
    assert bucket.proxy.take() == []


def test_a_prefix_is_a_whole_name_or_one_object(box, bucket):
    bucket.put({"data/a": "a", "data-2/b": "b", "one.txt": "one"})
    box.create(f"{bucket.url}/data/", "--map", f"one={bucket.url}/one.txt")
    assert box.texts() == {"a": "a", "one": "one"}


def test_a_listing_of_several_pages(box, bucket):
    names = [f"{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: bucket.put({f"many/{name}": ""}), [*names, "z/below"]))
    box.create(bucket.url)
    box.ls()
    bucket.proxy.take()
    assert [entry.name for entry in box.open().list("many")] == [*names, "z"]
    assert 2 <= len(bucket.proxy.take()) <= 4


def test_a_range_moves_little_and_a_whole_read_few_requests(box, bucket):
    data = noise(40 * MIB)
    bucket.put({"large": data})
    box.create(bucket.url)
    ws, middle = box.open(), 20 * MIB + 123
    assert ws.read("large", middle, 4096) == data[middle : middle + 4096]
    assert bucket.proxy.moved() < MIB + 20_000
    assert ws.read("large", len(data) - 5, 4096) == data[-5:]
    assert ws.read("large", len(data) + 5, 1) == b""
    bucket.proxy.take()
    assert box.bytes("large") == data
    assert len(bucket.proxy.requests) < 20
    assert bucket.proxy.moved() < 42 * MIB


def test_forks_that_read_at_once_share_the_requests(box, bucket):
    objects = {f"file{number}": noise(1000, number) for number in range(20)}
    bucket.put(objects)
    box.create(bucket.url)
    forks = [box.open().fork() for _ in range(50)]
    with ThreadPoolExecutor(50) as pool:
        found = pool.map(lambda fork: {key: fork.read(key) for key in objects}, forks)
        assert list(found) == [objects] * 50
    assert len(reads(bucket.proxy.take())) == 20


class Listing(Loopback):
    """Answers listings of `keys` as S3 does. SeaweedFS cannot hold keys that clash as paths."""

    def __init__(self, keys):
        super().__init__()
        self.keys = keys

    def answer(self, request):
        query = parse_qs(urlsplit(request.path).query)
        if "list-type" not in query:
            return 404, {}, []
        prefix, entries = query.get("prefix", [""])[0], {}
        for key in sorted(key for key in self.keys if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            entries[(PREFIX if slash else OBJECT).format(prefix + name + slash)] = None
        return 200, {}, [f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()]


def test_keys_that_are_no_paths_are_left_out_with_a_warning(box, bucket):
    with Listing(["p//x", "p/ok", "p/../up", "k", "k/x", "d/"]) as server:
        box.set(AWS_ENDPOINT_URL=server.url)
        box.create("s3://odd")
        assert [box.ls(path) for path in "/pkd"] == [["d", "k", "p"], ["ok"], ["x"], []]
        warnings = box.warnings()
    assert sorted(it.split(": ")[1] for it in warnings) == [
        f"left out {key}" for key in ["k", "p/../", "p//"]
    ]


def test_an_empty_marker_is_a_directory(box, bucket):
    bucket.put({"d/": "", "full/": "", "full/file": "x"})
    box.create(bucket.url)
    assert box.tree() == {
        "d": ("drwxr-xr-x", None),
        "full": ("drwxr-xr-x", None),
        "full/file": ("-rw-r--r--", b"x"),
    }


@pytest.mark.parametrize("size", [4 * MIB, 10], ids=["as long", "shorter"])
def test_an_overwritten_object_is_an_error_until_refresh(box, bucket, size):
    old, new = noise(4 * MIB, 1), noise(size, 2)
    bucket.put({"large": old})
    box.create(bucket.url)
    ws = box.open()
    assert ws.read("large", 0, 100) == old[:100]
    bucket.put({"large": new})
    with pytest.raises(OSError, match="refresh"):
        ws.read("large", 3 * MIB, 100)
    assert "refresh" in box.unreadable("large")
    assert box.json("refresh", "ws")["changed"] == ["/large"]
    assert ws.read("large") == new


def test_an_overwrite_during_a_broken_answer_mixes_nothing(box, bucket):
    bucket.put({"file": noise(MIB, 1)})
    box.create(bucket.url)
    box.ls()
    bucket.proxy.take()

    def fault(_):
        if len(bucket.proxy.requests) == 1:
            return "die midway"
        bucket.put({"file": noise(MIB, 2)})

    bucket.proxy.fault = fault
    assert "file" in box.unreadable("file")
    bucket.proxy.fault = None
    box.sandfs("refresh", "ws")
    assert box.bytes("file") == noise(MIB, 2)


def test_refresh_takes_in_and_merges_what_others_did(box, bucket):
    bucket.put(PROJECT)
    box.create(bucket.url)
    box.sh("sed -i s/one/ONE/ src/app.py")
    bucket.put({"README.md": None, "new": "new", "src/app.py": "one\ntwo\nthree\nfour\nFIVE\n"})
    assert box.ls() == ["README.md", "src"]
    assert "refresh" in box.unreadable("README.md")
    found = box.json("refresh", "ws")
    assert (found["added"], found["removed"], found["conflicts"]) == (["/new"], ["/README.md"], [])
    assert box.sh("cat src/app.py") == "ONE\ntwo\nthree\nfour\nFIVE\n"


def test_prefetch_serves_for_when_the_server_is_gone(box, bucket):
    bucket.put(PROJECT)
    box.create(bucket.url)
    assert box.json("prefetch", "ws", "src") == {"files": 2, "bytes": 29}
    box.stop_daemon()
    bucket.proxy.fault = "die"
    assert box.sh("cat src/lib/util.py") == "util\n"
    assert bucket.url in box.unreadable("README.md")


def test_a_busy_server_is_asked_again(box, bucket):
    bucket.put({"file": "x"})
    bucket.proxy.fault = lambda _: 503 if len(bucket.proxy.requests) % 3 else None
    box.create(bucket.url)
    assert box.texts() == {"file": "x"}


@pytest.mark.parametrize("fault", [*Loopback.FAULTS, 503])
def test_a_failing_server_is_an_error_until_it_is_back(box, bucket, fault):
    bucket.put({"file": noise(MIB), "dir/file": "x"})
    box.shorten_timeouts()
    box.create(bucket.url)
    box.ls()
    bucket.proxy.fault = fault
    assert bucket.url in box.unreadable("file")
    assert bucket.url in box.unreadable("dir/file")
    bucket.proxy.fault = None
    assert (box.bytes("file"), box.bytes("dir/file")) == (noise(MIB), b"x")


def test_keys_come_from_the_next_command_and_are_never_saved(box, bucket):
    bucket.put(PROJECT)
    box.set(SANDFS_LOG="trace")
    box.create(bucket.url)
    box.stop_daemon()
    box.set(AWS_SECRET_ACCESS_KEY="wrong")
    assert "AWS_ACCESS_KEY_ID" in box.unreadable("README.md")
    box.set(AWS_SECRET_ACCESS_KEY=s3_server.SECRET_KEY)
    assert box.texts() == PROJECT
    assert box.leaks(s3_server.SECRET_KEY) == box.leaks(s3_server.ACCESS_KEY) == []


def test_later_variables_do_not_lead_elsewhere(box, bucket):
    bucket.put(PROJECT)
    box.create(bucket.url)
    with Listing([]) as other:
        box.set(AWS_ENDPOINT_URL=other.url)
        assert box.sh("cat README.md") == "readme\n"
        box.stop_daemon()
        bucket.proxy.take()
        assert "keys" in box.unreadable("src/app.py")
        assert other.take() == bucket.proxy.take() == []


def test_a_bad_address_makes_no_workspace(box, bucket):
    for url, hint in [
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://key:hidden@test", "no keys"),
        (f"{bucket.url}//x", "prefix"),
        ("s3://absent-bucket", "absent-bucket"),
    ]:
        assert hint in box.error("create", "ws", url)
    box.set(AWS_SECRET_ACCESS_KEY="wrong")
    assert "SignatureDoesNotMatch" in box.error("create", "ws", bucket.url)
    assert box.json("list") == []
    assert b"hidden" not in box.printed
