"""What a command writes comes back exactly, as one step."""

import random

import pytest
from harness.settings import IS_ROOT, QUOTED_PYTHON
from listings import LIST, PROJECT, parse

pytestmark = pytest.mark.usefixtures("via")

EDITS = {
    "plain": "echo more >> README.md; : > src/app.py; rm docs/guide.md; mkdir -p a/b; echo c > a/c",
    "made anew": "rm -r src; mkdir -p src/lib; echo new > src/new",
    "swaps": "rm README.md; mkdir README.md; echo in > README.md/in; rm -r src; echo file > src;"
    "rm -r docs; ln -s README.md docs",
    "moves": "mv src moved; mv README.md docs/guide.md; mv docs src",
    "modes": "chmod 4755 README.md; chmod 1777 docs; chmod 500 src/lib; mkdir -m 2750 shared",
    "links": "ln README.md src/same; echo new > a; ln a b; ln a docs/c; ln -s nowhere dangling",
    "names": r"""echo a > "$(printf 'x\351\n:,\\')"; mkdir ' '; echo b > ' /-'; : > .wh.src""",
    "holes": "truncate -s 3M sparse; echo end >> sparse; truncate -s 70000 zeros README.md",
}


@pytest.mark.parametrize("name", EDITS)
def test_edits_come_back_as_one_step(box, via, name):
    box.create()
    box.host(PROJECT + EDITS[name], "twin")
    source, wanted = box.real(times=True), box.real("twin", links=True)
    # In an ordinary user's overlay, a new hard link to a file of a lower layer does not show that
    # file's inode number. The comparison with the twin still checks the links.
    links = IS_ROOT or via != "overlay"
    left = parse(box.out(f"{EDITS[name]}\n{LIST}"), times=True, links=links)
    assert box.seen(times=True, links=links) == left
    assert box.seen(links=True) == wanted
    assert {path: it[1] for path, it in box.stored().items()} == {
        path: it[1] for path, it in wanted.items()
    }
    assert box.real(times=True) == source
    box.sandfs("undo", "ws")
    assert box.changes() == []
    assert box.seen() == box.real()


def test_each_run_is_a_step_and_one_that_writes_nothing_is_none(box):
    box.create()
    box.sh("echo door > door")
    box.run("echo 1 > one")
    box.run("echo 2 > two; exit 7", status=7)
    box.run("cat README.md")
    assert "echo 1 > one" in box.sandfs("log", "ws").stdout
    box.sandfs("undo", "ws")
    assert box.changes() == ["A door", "A one"]


def test_times_outlive_the_daemon(box):
    box.create()
    script = "touch -d '2001-02-03 04:05:06.789012345' README.md new docs; ln -s new link;"
    script += "touch -h -d 2002-02-03 link; touch -d 1960-01-01 old; touch -d 2200-01-01 far"
    left = parse(box.out(f"{script}\n{LIST}"), times=True)
    box.kill_daemon()
    assert box.seen(times=True) == left
    assert box.changes() == ["A far", "A link", "A new", "A old"]


def test_a_rewrite_with_the_same_size_and_time_is_noticed(box):
    box.create()
    for word in ["README", "again!"]:
        box.run(f"touch -r README.md /tmp/t; echo {word} > README.md; touch -r /tmp/t README.md")
        assert box.read("README.md") == box.out("cat README.md") == f"{word}\n"


def test_fifos_and_sockets(box):
    box.create()
    bind = 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
    box.run(f"mkfifo -m 640 pipe; {QUOTED_PYTHON} -c '{bind}'")
    assert box.out("test -S socket; stat -c %A pipe; echo through > pipe & cat pipe") == (
        "prw-r-----\nthrough\n"
    )
    box.run("rm pipe socket")
    assert box.changes() == []


def test_what_its_owner_cannot_read_keeps_its_mode_and_content(box, ordinary_user):
    box.create()
    box.run(
        "mkdir shut; echo in > shut/in; echo own > own; head -c 2000000 /dev/zero > large;"
        "chmod 000 shut/in shut own large README.md"
    )
    for _ in range(2):
        assert box.out("stat -c %a shut own large README.md") == "0\n" * 4
    assert box.read("shut/in") + box.read("own") + box.read("README.md") == "in\nown\nreadme\n"
    assert box.out("chmod 700 shut; stat -c %a shut/in; rm -rf shut own large") == "0\n"
    assert box.out("ls") == "README.md\ndocs\nsrc\n"


def test_read_only_directories_can_change_between_runs(box, ordinary_user):
    box.create()
    box.run("mkdir -p mod/pkg; echo 1 > mod/pkg/file; chmod -R a-w mod")
    for number in "23":
        box.run(f"chmod -R u+w mod; echo {number} >> mod/pkg/file; chmod -R a-w mod")
    assert box.out("cat mod/pkg/file; stat -c %a mod/pkg") == "1\n2\n3\n555\n"


def test_large_files_outlive_later_runs_gc_and_a_kill(box):
    box.create()
    make = "for f in a b c; do head -c 2500000 /dev/urandom > $f; done; ln c d; chmod 755 a"
    left = parse(box.out(f"{make}\n{LIST}"), times=True, links=True)
    assert box.seen(times=True, links=True) == left
    box.sandfs("fork", "ws", "other")
    box.run("echo x | dd of=a conv=notrunc; : > b; echo x >> c", ws="other")
    box.sh("echo more >> a; echo x > d", "other")
    box.sandfs("delete", "other", "--force")
    box.sandfs("gc")
    box.kill_daemon()
    box.sandfs("gc")
    assert box.seen(times=True, links=True) == left


def test_a_write_to_one_name_of_a_linked_file(box, via):
    box.create()
    box.run("echo old > a; ln a b")
    left = box.out("echo new >> a; cat b")
    assert left == {"overlay": "old\n", "copy": "old\nnew\n"}[via]
    assert (box.read("a"), box.read("b")) == ("old\nnew\n", left)


def test_a_tree_deeper_than_a_path_can_be(box):
    box.create()
    name = "d" * 200
    descend = (
        f"import os\nfor _ in range(25): os.makedirs('{name}', exist_ok=True); os.chdir('{name}')"
    )
    box.run(f'echo kept > kept; {QUOTED_PYTHON} -c "{descend}"', status=None)
    assert box.read("kept") == box.out("cat kept") == "kept\n"


def test_renaming_a_base_directory(box, each_user):
    box.create()
    box.run("""python3 -c 'import os; os.rename("src", "new")'""")
    assert box.sh("find new -type f | sort; test ! -e src") == "new/app.py\nnew/lib/util.py\n"


def test_a_directory_that_is_renamed_keeps_its_modes_and_times(box, ordinary_user):
    box.create(
        PROJECT
        + "chmod 555 src/lib; touch -d 2001-02-03 src/lib src/app.py; git init -q; git add ."
    )
    script = "stat -c '%n %a %y' lib lib/util.py app.py"
    assert box.out(f"echo > src/own; git mv src docs/moved; ls -A; cd docs/moved; {script}") == (
        ".git\nREADME.md\ndocs\n" + box.host(script, "project/src")
    )


@pytest.mark.parametrize(
    "move",
    [
        "mv src/app.py src/new.py",
        "cp src/app.py src/new.py; rm src/app.py",
        "mv src/app.py src/new.py; sed -i s/one/ONE/ src/new.py",
        "mv src moved",
    ],
)
def test_a_rename_is_a_rename_in_a_merge(box, move):
    box.create()
    box.sandfs("fork", "ws", "other")
    box.run(move)
    new = "moved/app.py" if "moved" in move else "src/new.py"
    renamed = {it["path"]: it.get("renamed_from") for it in box.json("changes", "ws")}
    assert renamed[f"/{new}"] == "/src/app.py"
    box.run("echo six >> src/app.py; echo beside > src/lib/beside", ws="other")
    box.sandfs("merge", "ws", "other")
    assert box.out(f"tail -n 1 {new}; cat $(dirname {new})/lib/beside") == "six\nbeside\n"


def test_a_renamed_file_outlives_the_sources_old_one(box):
    box.create()
    box.run("mv README.md renamed")
    box.host("rm README.md")
    assert box.read("renamed") == box.out("cat renamed") == "readme\n"


def test_ephemeral_keeps_nothing(box):
    box.create()
    box.sh("echo door > door")
    assert box.out("cat door; rm -r ./*; echo new > new; ls", "--ephemeral") == "door\nnew\n"
    assert box.changes() == ["A door"]
    assert box.out("rm -r src; ls", "--ephemeral", ws="./project") == "README.md\ndocs\n"
    box.run("exit 5", "--ephemeral", ws="./project", status=5)
    assert box.names() == ["ws"]
    assert (box.project / "src/app.py").exists()


def test_a_source_gets_a_workspace_that_later_runs_find(box):
    box.host(PROJECT)
    box.run("echo new > new", ws="./project")
    assert box.out("cat new", ws="./project") == "new\n"
    assert box.changes("project") == ["A new"]
    assert not (box.project / "new").exists()


def random_edit(rng):
    """Many fail, alike on both sides. No file is written in place that may have two names."""
    a, b = ("/".join(rng.choices("abc", k=rng.choice([1, 1, 2, 2, 3]))) for _ in range(2))
    word = rng.randrange(10**6)
    return rng.choice(
        [
            f"rm -f {a} && echo {word} > {a}",
            f"rm -f {a} && yes {word} | head -c 1100000 > {a}",
            f"test -f {a} && test ! -h {a} && cp -p {a} t && echo {word} >> t && mv t {a}",
            f"mkdir -p {a}",
            f"mkdir -p {a} && echo {word} > t && mv -T t {a}/b",
            f"rm -rf {a}",
            f"rm -rf {a} && mkdir {a}",
            f"test ! -e {b} && mv -T {a} {b}",
            f"test -f {a} && mv -T {a} {b}",
            f"test -d {a} && chmod {rng.choice([700, 750, 755])} {a}",
            f"test -f {a} && cp {a} t && chmod {rng.choice([600, 755])} t && mv t {a}",
            f"ln -sT nowhere-{word} {a}",
            f"test -f {a} && ln -T {a} {b}",
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_match_a_real_folder(box, seed):
    rng = random.Random(seed)
    start = "mkdir -p a/a a/b b/c; for f in c a/c a/a/a a/a/b b/a b/c/c; do echo $f > $f; done"
    box.create(start)
    box.host(start, "twin")
    source, wanted, ws = box.real(times=True), box.real("twin"), "ws"
    for turn in range(8):
        script = "\n".join(f"{{ {random_edit(rng)}; }} 2>/dev/null || rm -f t" for _ in range(8))
        before = parse(box.out(f"{LIST}\n{script}", ws=ws))
        assert before == wanted, f"before turn {turn}"
        wanted = parse(box.host(f"{script}\n{LIST}", "twin"))
        if rng.random() < 0.25:
            box.sandfs("fork", ws, ws := f"fork-{turn}")
    assert box.seen(ws) == box.stored(ws) == wanted
    assert box.real(times=True) == source
