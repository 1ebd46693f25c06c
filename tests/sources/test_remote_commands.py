"""What is published, and what the command and the Python package do with it, in a folder."""

import asyncio
import os
import pickle
import shutil
import stat

import pytest
from harness import trees
from harness.processes import wait_until
from harness.repository import Repository
from harness.trees import LINES, MIB, ODD, PROJECT, fill, noise
from sandfs import AsyncWorkspace, Conflict, DirEntry, RemoteRef, Workspace

KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'Ab+/' * 16}\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.fixture
def pair(machines, remote):
    """One machine that has published `base`, and one that has forked it as `try`."""
    here, there = machines(), machines()
    here.create("base", PROJECT)
    here.publish("base", f"{remote}#base")
    there.sandfs("fork", f"{remote}#base", "try")
    return here, there


def described(workspace):
    """Returns all that a program can see of each path."""
    found = {}
    for path in ["/", *workspace.glob("**")]:
        it = workspace.stat(path, follow_symlinks=False)
        read = {"file": workspace.read, "symlink": workspace.read_link}.get(it.kind)
        found[path] = (it.kind, it.mode, it.mtime_ns, read and (it.links, read(path)))
    return found


def stored(box):
    return sum(path.stat().st_size for path in (box.dir / "shared").rglob("*") if path.is_file())


def test_a_fork_on_another_machine_is_exact(box, machines, remote):
    fill(box.project, ODD | {".gitignore": "build\n", "build/out.o": "object\n"})
    box.host("mkdir -m 700 nothing; mkfifo pipe; chmod 4750 run.sh; touch -d @-1.5 crlf.txt")
    original = Workspace.create("ws", box.project)
    original.hard_link("README.md", "src/second name")
    original.move("src/lib", "moved")
    original.remove("case")
    original.write("sparse", "start")
    original.truncate("sparse", 40 * MIB)
    original.append("sparse", "end")
    original.utime("empty", 1_234_567_890_123_456_789)
    original.set_policy(read_only="*.bin", append_only="log")
    original.publish(f"{remote}#it")
    expected = described(original), original.changes(), original.diff(), original.policy()
    shutil.rmtree(box.project)

    fork = Workspace.create("fork", f"{remote}#it", home=machines().home)
    assert (described(fork), fork.changes(), fork.diff(), fork.policy()) == expected
    fork.append("README.md", "more\n")
    assert fork.read("src/second name") == b"readme\nmore\n"
    with pytest.raises(PermissionError):
        fork.write("block.bin", "")
    assert stored(box) < 2 * MIB

    # The same holds after a second hop.
    again = Workspace.open(fork.publish(f"{remote}#again").ref, home=machines().home)
    assert described(again) == described(fork)


def test_holes_and_links_reach_a_sandbox(box, machines, remote):
    box.host("truncate -s 1T huge; echo end >> huge; echo text > a")
    box.create("./project")
    box.sh("ln a b")
    box.sandfs("publish", "ws", f"{remote}#it")
    assert stored(box) < 10_000
    there = machines()
    there.sandfs("fork", f"{remote}#it", "try")
    assert Workspace.open("try", home=there.home).read("huge", (1 << 40) - 1) == b"\0end\n"
    there.sh("rm huge", "try")
    assert there.output("run", "try", "--", "stat", "-c", "%h", "a", "b") == "2\n2\n"


def test_a_built_repository_rebuilds_nothing_and_keeps_its_commits(box, machines, remote):
    makefile = "out: in\n\techo $(CURDIR) > out; cat in >> out; echo built\n"
    repo = Repository.init(box.project, {"Makefile": makefile, "in": "1\n", ".gitignore": "out\n"})
    box.create("./project")
    assert "built" in box.output(
        "run", "ws", "--", "sh", "-c", "echo 2 >in; git commit -qam 2; make"
    )
    box.sandfs("publish", "ws", f"{remote}#base")
    shutil.move(repo.path, box.dir / "away")

    there = machines()
    there.sandfs("fork", f"{remote}#base", "try")
    script = "pwd; make -q; git status --short; git log --format=%s; git fsck --no-dangling"
    lines = there.output("run", "try", "--", "sh", "-ec", script).splitlines()
    assert lines[:2] == [str(repo.path), "2"] and len(lines) == 3
    there.sandfs("run", "try", "--", "git", "commit", "-q", "--allow-empty", "-m", "3")
    assert there.json("list", "--long")[0]["commits"] == 2
    assert "publish it" in there.error("apply", "try", "--branch", "fix")
    assert "kept try: it has 2 commits" in there.sandfs("prune").stderr
    there.publish("try", f"{remote}#try")

    shutil.move(box.dir / "away", repo.path)
    assert "git fetch" in box.sandfs("merge", "ws", f"{remote}#try").stderr
    box.sandfs("mount", f"{remote}#try", "./try", "--via", "copy")
    repo("fetch", "-q", str(box.dir / "try"), "HEAD:fix")
    box.sandfs("unmount", "try")
    assert repo("log", "--format=%s", "main..fix").split() == ["3", "2"]


def test_results_are_compared_merged_and_applied(pair, remote):
    here, there = pair
    there.sandfs("fork", f"{remote}#base", "other")
    there.sh("sed -i s/one/ONE/ src/app.py; mv src/lib src/moved; rm README.md", "try")
    there.sh("sed -i s/five/FIVE/ src/app.py; echo edit >> src/lib/util.py", "other")
    refs = [there.publish(name, f"{remote}#{name}")["ref"] for name in ["try", "other"]]
    assert there.output("diff", "try") == here.output("diff", refs[0])
    assert here.changes(f"{remote}#other") == ["M src/app.py", "M src/lib/util.py"]
    between = here.output("changes", refs[1], "--since", refs[0])
    assert between == there.output("changes", "other", "--since", "try")
    assert [it["path"] for it in here.json("compare", *refs)["overlaps"]] == [
        "/src/app.py",
        "/src/lib/util.py",
    ]
    assert [it["ref"] for it in here.json("list", remote)][1:] == refs[::-1]

    fill(here.project, {"src/app.py": LINES.replace("three", "THREE")})
    here.sandfs("merge", "base", *refs)
    here.sandfs("apply", "base")
    assert trees.texts(here.project) == {
        "src/app.py": "ONE\ntwo\nTHREE\nfour\nFIVE\n",
        "src/moved/util.py": "util\nedit\n",
    }
    assert "already" in here.sandfs("merge", "base", refs[0]).stderr
    assert "publish it" in there.error("apply", "try")


def test_a_name_that_has_moved_is_a_conflict_until_it_is_merged(pair, remote, machines):
    here, there = pair
    ref = f"{remote}#base"
    there.sh("echo there > there", "try")
    there.publish("try", ref)
    here.sh("echo here > here", "base")
    assert "merge it and publish again" in here.error("publish", "base", ref, status=3)
    assert "here" not in machines.fetch(ref)[0]
    here.sandfs("merge", "base", ref)
    assert not here.publish("base", ref)["unchanged"]
    assert {"here", "there"} < set(machines.fetch(ref)[0])
    assert here.publish("base", ref)["unchanged"]


def test_refresh_brings_the_new_base_and_keeps_the_forks_work(pair, remote):
    here, there = pair
    there.sh("sed -i s/one/ONE/ src/app.py", "try")
    fill(here.project, {"src/app.py": LINES.replace("five", "FIVE"), "new": "new\n"})
    here.sandfs("refresh", "base")
    here.publish("base", f"{remote}#base")
    assert there.output("refresh", "try") == "A new\nM src/app.py\n"
    assert there.sh("cat src/app.py", "try") == "ONE\ntwo\nthree\nfour\nFIVE\n"
    assert there.changes("try") == ["M src/app.py"]
    assert "FIVE" not in "".join(there.output("diff", "try", "-U0").splitlines())
    there.sandfs("undo", "try")
    assert there.sh("ls", "try") == "README.md\nsrc\n"

    assert list(there.json("refresh", f"{remote}#base")) == ["try"]
    here.sh("sed -i s/one/1/ src/app.py", "base")
    here.publish("base", f"{remote}#next")
    assert "C src/app.py" in there.output("refresh", "try", f"{remote}#next")
    assert there.json("list")[0]["sources"] == [f"{remote}#next"]
    assert "merge" in here.error("refresh", "base", f"{remote}#next")


def test_a_workspace_that_is_named_by_its_remote_follows_it(pair, remote):
    here, there = pair
    there.sandfs("run", f"{remote}#base", "--name", "job", "--", "touch", "own")
    here.sh("touch new", "base")
    here.publish("base", f"{remote}#base")
    listed = there.output("run", f"{remote}#base", "--name", "job", "--", "ls")
    assert listed.split() == ["README.md", "new", "own", "src"]


def test_a_published_workspace_is_mapped_at_a_path(pair, remote):
    here, there = pair
    there.sandfs("create", "both", "--map", f"lib={remote}#base")
    here.sh("echo new > new", "base")
    here.publish("base", f"{remote}#base")
    assert there.output("refresh", "both") == "A lib/new\n"
    assert there.sh("cat lib/new lib/README.md", "both") == "new\nreadme\n"


def test_review_makes_a_workspace_that_can_be_applied(pair, remote):
    here, there = pair
    for text in ["first\n", "second\n"]:
        there.sh(f"printf '{text}' > README.md", "try")
        there.publish("try", f"{remote}#try")
        review = here.spawn_sandfs("review", f"{remote}#try", "--no-open")
        assert review.stdout.readline().startswith(b"http://127.0.0.1")
        review.kill()
        assert here.names() == ["base", "try"] and here.sh("cat README.md", "try") == text
    here.sandfs("apply", "try")
    assert (here.project / "README.md").read_text() == "second\n"


def test_review_leaves_a_workspace_of_the_user_alone(pair, remote):
    here, there = pair
    there.publish("try", f"{remote}#try")
    here.sandfs("fork", f"{remote}#try", "try")
    there.sh("echo later > README.md", "try")
    there.publish("try", f"{remote}#try")
    review = here.spawn_sandfs("review", f"{remote}#try", "--no-open")
    assert review.stdout.readline().startswith(b"http://127.0.0.1")
    review.kill()
    assert [here.sh("cat README.md", it) for it in ("try", "try-1")] == ["readme\n", "later\n"]


def test_what_was_merged_outlasts_the_remote(box, pair, remote):
    here, there = pair
    Workspace.open("try", home=there.home).write("data", noise(3 * MIB))
    there.publish("try", f"{remote}#try")
    here.sandfs("merge", "base", f"{remote}#try")
    assert "--force" in here.error("delete", f"{remote}#try")
    here.sandfs("delete", f"{remote}#try", "--force")
    assert here.json("gc", remote)["deleted"] == 0 and stored(box) > 3 * MIB
    assert here.json("gc", remote, "--grace", "0s")["deleted"] > 0 and stored(box) < MIB
    here.stop_daemon()
    shutil.rmtree(here.home / "cache")
    assert here.bytes("data", "base") == noise(3 * MIB)
    assert "nothing is published as try" in here.error("fork", f"{remote}#try", "again")


def test_forks_of_one_commit_share_a_template_that_gc_removes(pair, remote):
    _, there = pair

    def copies():
        return sum("README.md" in names for _, _, names in os.walk(there.home))

    there.sandfs("fork", f"{remote}#base", "two")
    for name in ["try", "two"]:
        there.sandfs("run", name, "--", "true")
    assert copies() == 1
    assert [it["parent"] for it in there.json("list")] == [None, None]
    there.stop_daemon()
    there.sandfs("delete", "try", "two")
    there.sandfs("gc")
    assert wait_until(lambda: copies() == 0)


@pytest.mark.parametrize(
    "path, text",
    [
        (".env", "TOKEN=secret-value\n"),
        ("app/.env.local", "\ufeffTOKEN=secret-value\r\n".encode("utf-16-le")),
        ("deploy/key", KEY),
        (".npmrc", "//registry.example/:_authToken=secret-value\n"),
    ],
)
def test_a_credential_stops_the_publish(box, machines, remote, path, text):
    box.create(fill(box.project, PROJECT | {path: text}))
    ref = f"{remote}#it"
    for flags in [[], ["--dry-run"]]:
        error = box.error("publish", "ws", ref, *flags)
        assert f"/{path}:" in error and "--exclude" in error and "secret-value" not in error
    assert not (box.dir / "shared/refs/it").exists()
    box.sandfs("publish", "ws", ref, "--exclude", path)
    assert path not in machines.fetch(ref)[0]
    box.sandfs("publish", "ws", ref, "--allow-secret", path)
    assert path in machines.fetch(ref)[0]
    # Another workspace does not inherit the permission.
    box.sandfs("fork", "ws", "second")
    assert f"/{path}:" in box.error("publish", "second", f"{remote}#second")


def test_a_token_in_a_git_remote_stops_the_publish(box, repo, remote):
    repo("remote", "add", "origin", "https://me:secret-value@git.example/project.git")
    box.create(repo.path)
    assert "/.git/config: a git remote has a token" in box.error("publish", "ws", f"{remote}#it")
    box.sandfs("run", "ws", "--", "git", "remote", "remove", "origin")
    # The file from before that edit is still part of the workspace's base.
    ran = box.sandfs("publish", "ws", f"{remote}#it", status=None)
    assert ran.returncode == 0 or "/.git/config" in ran.stderr
    assert b"secret-value" not in unpacked(box)


def unpacked(box):
    """Returns every byte of the remote, with its packs decompressed."""
    return b"".join(
        box.call_bytes("zstd", "-dc", stdin=body).stdout if key.startswith("packs/") else body
        for key, body in trees.files(box.dir / "shared").items()
    )


def test_hidden_and_excluded_paths_are_not_sent_and_not_deleted(box, machines, remote):
    private = {"private/notes": "hidden-text\n", "data/big": "excluded-text\n"}
    box.create(fill(box.project, PROJECT | private))
    box.sh("echo edited-text >> private/notes")
    box.sandfs("policy", "ws", "--hide", "private")
    box.sandfs("publish", "ws", f"{remote}#base", "--exclude", "data")
    sent = unpacked(box)
    assert b"readme" in sent and b"-text" not in sent and b"notes" not in sent

    there = machines()
    there.sandfs("fork", f"{remote}#base", "try")
    there.sh("echo new > new", "try")
    there.publish("try", f"{remote}#try")
    assert box.output("merge", "ws", f"{remote}#try") == "A new\n"
    assert box.sh("cat data/big") == "excluded-text\n"


def test_a_hidden_file_that_git_tracks_stops_the_publish(box, repo, remote):
    box.create(repo.path)
    box.sandfs("policy", "ws", "--hide", "README.md")
    assert "git tracks it" in box.error("publish", "ws", f"{remote}#it")
    box.sandfs("publish", "ws", f"{remote}#it", "--exclude", ".git")
    assert b"readme" not in unpacked(box)


def test_a_dry_run_lists_what_is_new_and_writes_nothing(box, remote):
    box.create(fill(box.project, PROJECT))
    assert box.output("publish", "ws", f"{remote}#it", "--dry-run").split() == sorted(PROJECT)
    assert not (box.dir / "shared").exists()
    box.sandfs("publish", "ws", f"{remote}#it")
    box.sh("echo new > new; cp README.md copy")
    before = trees.fingerprint(box.dir / "shared")
    assert box.json("publish", "ws", f"{remote}#it", "--dry-run")["new_paths"] == ["/new"]
    assert trees.fingerprint(box.dir / "shared") == before


def test_a_repository_on_a_server_stays_a_reference(box, repo, server, machines, remote):
    url = f"{server.url}/repo"
    box.create(f"git:{url}")
    box.sh("echo edit >> README.md")
    assert box.json("publish", "ws", f"{remote}#it")["outside"] == [url]
    assert b"util\n" not in unpacked(box)
    there = machines()
    server.take()
    assert "add that to SANDFS_TRUSTED_SOURCES" in there.error("fork", f"{remote}#it", "try")
    assert server.take() == []
    there.env["SANDFS_TRUSTED_SOURCES"] = server.url
    there.sandfs("fork", f"{remote}#it", "try")
    assert there.texts("try") == PROJECT | {"README.md": "readme\nedit\n"}
    assert there.output("run", "try", "--", "git", "status", "--short") == " M README.md\n"

    box.sandfs("publish", "ws", f"{remote}#whole", "--copy-sources")
    assert machines().texts(f"{remote}#whole") == there.texts("try")


def test_a_bucket_stays_a_reference(box, bucket, machines, remote):
    bucket.put({"data/a": b"from the bucket\n", "data/b": b"b\n"})
    box.create(f"{bucket.url}/data")
    box.sh("echo edit >> b")
    box.sandfs("publish", "ws", f"{remote}#it")
    assert b"from the bucket" not in unpacked(box)
    there = machines()
    there.env["SANDFS_TRUSTED_SOURCES"] = bucket.url
    there.sandfs("fork", f"{remote}#it", "try")
    assert there.texts("try") == {"a": "from the bucket\n", "b": "b\nedit\n"}


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["publish", "ws", "shared"], 2, "remote:PLACE#NAME"),
        (["publish", "ws", "remote:shared"], 2, "remote:PLACE#NAME"),
        (["publish", "ws", "remote:#it"], 2, "no place for a remote"),
        (["publish", "ws", "remote:ftp://host/x#it"], 2, "no place for a remote"),
        (["publish", "ws", "remote:shared#../it"], 2, "name"),
        (["publish", "ws", "remote:project/inside#it"], 1, "lies in the source"),
        (["publish", "ws", "remote:file#it"], 1, "file"),
        (["fork", "remote:shared#it", "try"], 1, "nothing has been published"),
        (["fork", "remote:shared#it@abc", "try"], 2, "64 digits"),
        (["list", "remote:shared#it"], 2, "without #NAME"),
        (["apply", "remote:shared#it"], 1, "sandfs fork"),
        (["gc", "--grace", "1h"], 2, "remote:PLACE"),
    ],
)
def test_bad_arguments_say_what_to_give(box, words, status, message):
    box.create(fill(box.project, PROJECT))
    (box.dir / "file").write_text("")
    assert message in box.error(*words, status=status)
    assert trees.texts(box.project) == PROJECT and box.names() == ["ws"]


def test_a_file_that_cannot_be_read_stops_the_publish(box, remote):
    class Failing:
        def list(self, path):
            return [DirEntry("a", size=1)]

        def read(self, path):
            raise RuntimeError("the service is down")

    workspace = Workspace()
    workspace.mount("/", Failing())
    with pytest.raises(OSError, match="the service is down"):
        workspace.publish(f"{remote}#it")
    assert not (box.dir / "shared/refs/it").exists()


def test_python_publishes_forks_compares_and_merges(box, machines):
    base = Workspace()
    base.write("list", LINES)
    published = base.publish(RemoteRef("shared", "base"), message="the start")
    ref = pickle.loads(pickle.dumps(published.ref))
    assert ref == RemoteRef.parse(str(ref)) and len(pickle.dumps(ref)) < 400
    assert (ref.place, published.entries, published.size) == (f"{box.dir}/shared", 1, len(LINES))

    async def attempt(name, old, new):
        fork = await AsyncWorkspace.create(name, ref, home=machines().home)
        await fork.write("list", LINES.replace(old, new))
        return (await fork.publish(RemoteRef(ref.place, name))).ref

    edits = [("a", "one", "1"), ("b", "five", "5"), ("c", "one", "I")]
    a, b, c = (asyncio.run(attempt(*edit)) for edit in edits)
    opened = Workspace.open(a)
    assert [it.path for it in opened.compare(b).overlaps] == ["/list"]
    assert "-one\n+1\n" in opened.diff(since=ref) and opened.status().changes
    assert pickle.loads(pickle.dumps(opened)).read("list") == opened.fork().read("list")
    with pytest.raises(OSError, match="can only be read"):
        opened.write("list", "")
    assert [it.path for it in base.incoming_hunks(b)] == ["/list"]
    assert base.merge(a, Workspace.open(b)).merged == ["/list"]
    with pytest.raises(Conflict):
        base.merge(str(c))
    with pytest.raises(ValueError, match="conflict"):
        base.publish(ref.latest)

    fork = Workspace.open("a-1")
    assert [it.path for it in fork.refresh(to=b).changes] == ["/list"]
    with pytest.raises(FileExistsError):
        fork.publish(c.latest)
    listed = Workspace.list_remote("shared")
    assert [(it.ref, it.message) for it in listed] == [
        (a, ""),
        (b, ""),
        (ref, "the start"),
        (c, ""),
    ]
    Workspace.delete_remote(a, force=True)
    Workspace.open(c).delete(force=True)
    assert Workspace.gc_remote(ref.place).deleted == 0
    assert Workspace.gc_remote(ref.place, grace=0).deleted == 4


def test_an_agent_gets_no_way_to_a_remote(box, pair, remote):
    box.sandfs("fork", f"{remote}#base", "ws")
    names = list(box.connect("ws").tools())
    assert "read" in names and not [name for name in names if "publish" in name]


def test_format_1_and_a_home_that_used_it_still_open(box, checkout):
    """`make-remote` in that folder says what the fixture has."""
    box.call("tar", "-xzf", checkout / "tests/fixtures/remote-1.tar.gz")
    ref = f"remote:{box.dir}/remote"
    assert [(it["name"], it["message"]) for it in box.json("list", ref)] == [
        ("base", "the base"),
        ("try", ""),
    ]
    assert box.changes(f"{ref}#try") == ["A link", "D list", "A moved", "A sparse"]
    fork = Workspace.create("fork", f"{ref}#try")
    assert fork.read("moved") == b"1\n2\nthree\n" and fork.stat("dir/run").links == 2
    assert fork.read("sparse") == bytes(3 * MIB) + b"end\n"
    assert fork.read("large") == b"y\n" * (20 * MIB)
    assert fork.read_link("to-list") == "list" and fork.policy().read_only == ["large"]
    assert stat.S_IMODE(fork.stat("dir/run").mode) == 0o755 and fork.list("empty") == []
    assert fork.stat("large").mtime_ns == 10**18

    # The home has published `base`, merged `try`, and taken that merge's new file back.
    assert box.names() == ["base", "fork", "try"]
    assert "already" in box.sandfs("merge", "base", f"{ref}#try").stderr
    assert box.sh("cat moved; ls sparse || true", "base") == "one\n2\nthree\n"
    box.sandfs("publish", "base", f"{ref}#base")
    assert box.json("gc", ref, "--grace", "0s")["warnings"] == []
    assert os.listdir(box.dir / "remote/refs") != []


def test_a_hard_link_or_an_excluded_folder_hides_no_credential(box, repo, remote):
    repo.commit({"config/.env": "KEY=value\n"})
    box.create(repo.path)
    words = ["publish", "ws", f"{remote}#it", "--exclude"]
    assert "/config/.env: it is left out, but git" in box.error(*words, "config")
    box.sh("echo KEY=value > .env; ln .env ./-first")
    assert "/.env:" in box.error(*words, "config", "--exclude", ".git")
    assert "from the workspace's root" in box.error(*words, "repo/config", status=2)


@pytest.mark.parametrize(
    "parent, modes",
    [(0o2770, {"drwxrws---", "-rw-rw----"}), (0o1777, {"drwx------", "-rw-------"})],
)
def test_a_remote_is_open_to_those_who_can_use_its_folder(box, parent, modes):
    team = fill(box.dir / "team", {})
    team.chmod(parent)
    box.create(fill(box.project, PROJECT))
    box.sandfs("publish", "ws", f"remote:{team}/evals#it")
    assert {mode for mode, _ in trees.tree(team).values()} == modes
