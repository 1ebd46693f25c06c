"""`apply` to a bucket that others write to as well."""

import pytest
from harness.trees import LINES, MIB, PROJECT, fill, noise

EDITS = "sed -i s/one/ONE/ src/app.py; rm README.md; mv src/lib pkg; echo new > 'a b+c%'"
EDITED = {"src/app.py": LINES.replace("one", "ONE"), "pkg/util.py": "util\n", "a b+c%": "new\n"}


@pytest.fixture(autouse=True)
def workspace(box, bucket):
    bucket.put(PROJECT, ContentType="text/x-own", Metadata={"owner": "tess"})
    box.create(bucket.url)


def writes(bucket):
    return [request for request in bucket.proxy.take() if request.method not in ("GET", "HEAD")]


def test_apply_puts_on_conditions_and_undo_takes_it_back(box, bucket):
    box.sh(EDITS)
    changes, tag = box.changes(), bucket.client.head_object(**bucket.at("src/app.py"))["ETag"]
    box.sandfs("apply", "ws", "--dry-run")
    assert writes(bucket) == []

    box.sandfs("apply", "ws")
    puts = {it.path.split("/")[-1]: it.headers for it in writes(bucket) if it.method == "PUT"}
    assert (puts["app.py"]["If-Match"], puts["util.py"]["If-None-Match"]) == (tag, "*")
    assert bucket.texts() == box.texts() == EDITED
    assert box.changes() == []
    head = bucket.client.head_object(**bucket.at("src/app.py"))
    assert (head["ContentType"], head["Metadata"]) == ("text/x-own", {"owner": "tess"})

    box.stop_daemon()
    box.sandfs("apply", "ws", "--undo")
    assert (bucket.texts(), box.texts(), box.changes()) == (PROJECT, EDITED, changes)


def test_one_apply_follows_another(box, bucket):
    for number in range(3):
        box.sh(f"echo {number} >> README.md")
        box.sandfs("apply", "ws")
    assert bucket.get("README.md") == b"readme\n0\n1\n2\n"
    assert box.output("refresh", "ws") == ""


def test_another_writers_edit_of_other_lines_is_merged(box, bucket):
    box.sh("sed -i s/one/ONE/ src/app.py")
    bucket.put({"src/app.py": LINES.replace("five", "FIVE")})
    assert box.json("apply", "ws")["merged"] == ["/src/app.py"]
    assert bucket.get("src/app.py") == b"ONE\ntwo\nthree\nfour\nFIVE\n"


@pytest.mark.parametrize("key", ["src/app.py", "README.md", "a b+c%"])
def test_another_writers_object_is_a_conflict_and_nothing_is_written(box, bucket, key):
    box.sh(EDITS)
    bucket.put({key: "theirs\n"})
    conflicts = box.json("apply", "ws", status=3)["conflicts"]
    assert [conflict["path"] for conflict in conflicts] == [f"/{key}"]
    assert writes(bucket) == []
    box.sandfs("resolve", "ws", "--ours", key)
    box.sandfs("apply", "ws")
    assert bucket.texts() == EDITED


@pytest.mark.parametrize("key", ["README.md", "new"])
def test_a_writer_just_ahead_of_the_put_wins(box, bucket, key):
    box.sh(f"echo ours > {key}")
    bucket.proxy.fault = lambda it: bucket.put({key: "theirs\n"} if it.method == "PUT" else {})
    assert key in box.error("apply", "ws")
    conflicts = box.json("apply", "ws", status=3)["conflicts"]
    assert [conflict["path"] for conflict in conflicts] == [f"/{key}"]
    assert bucket.get(key) == b"theirs\n"
    assert box.sh(f"cat {key}") == "ours\n"


def test_undo_keeps_what_another_wrote_since(box, bucket):
    box.sh("echo ours > README.md")
    box.sandfs("apply", "ws")
    bucket.put({"README.md": "theirs\n"})
    box.sandfs("apply", "ws", "--undo", status=3)
    assert bucket.get("README.md") == b"theirs\n"


@pytest.mark.parametrize("undo", [False, True], ids=["finished", "undone"])
def test_an_apply_that_was_cut_off(box, bucket, undo):
    box.sh(EDITS)
    bucket.proxy.fault = lambda it: 500 if it.method == "PUT" and "app.py" in it.path else None
    assert "app.py" in box.error("apply", "ws")
    assert box.json("status", "ws")["unfinished_apply"]
    box.stop_daemon()
    bucket.proxy.fault = None
    box.sandfs("apply", "ws", *["--undo"] * undo)
    assert (bucket.texts(), box.texts()) == (PROJECT if undo else EDITED, EDITED)
    assert not box.json("status", "ws")["unfinished_apply"]


def test_a_put_whose_answer_is_lost_is_no_conflict(box, bucket):
    def fault(request):
        if request.method == "PUT":
            bucket.proxy.fault = None
            bucket.proxy.answer(request)
            return 503

    box.sh("echo ours > README.md")
    bucket.proxy.fault = fault
    box.sandfs("apply", "ws")
    assert (bucket.get("README.md"), box.changes()) == (b"ours\n", [])


def test_a_large_object_goes_in_parts_on_a_condition(box, bucket):
    fill(box.dir, {"large": noise(33 * MIB)})
    box.sandfs("push", "ws", "large")
    box.sandfs("apply", "ws")
    assert writes(bucket)[-1].headers["If-None-Match"] == "*"
    assert bucket.get("large") == noise(33 * MIB)
    assert box.changes() == []


def test_empty_directories_come_and_go(box, bucket):
    box.sh("mkdir -p made/empty; rm src/lib/util.py")
    box.sandfs("apply", "ws")
    box.create(bucket.url, name="second")
    assert box.tree("second") == box.tree()
    box.sh("rm -r made src")
    box.sandfs("apply", "ws")
    box.create(bucket.url, name="third")
    assert box.ls("/", "third") == ["README.md"]


def test_a_mode_is_not_kept_and_does_not_stay_a_change(box, bucket):
    box.sh("chmod 755 README.md; echo run > run.sh; chmod 755 run.sh")
    box.sandfs("apply", "ws")
    assert bucket.texts() == PROJECT | {"run.sh": "run\n"}
    assert box.changes() == []


@pytest.mark.parametrize("kind", ["symlink", "UTF-8"])
def test_what_a_bucket_cannot_hold_stops_the_apply_before_it_writes(box, bucket, kind):
    box.sh(EDITS)
    if kind == "symlink":
        box.open().symlink("src", "z-link")
    else:
        box.open().write(b"z-\xe9", "x")
    ran = box.sandfs_bytes("apply", "ws", status=None)
    assert ran.returncode in (1, 3) and b"z-" in ran.stdout + ran.stderr
    assert writes(bucket) == []
    assert not box.json("status", "ws")["unfinished_apply"]
