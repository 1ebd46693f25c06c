"""Output is bounded, and following next_offset gives everything exactly once."""

import re
from pathlib import Path

import pytest

# In characters: the bound on an answer, with room for one more line and the notes.
MOST = 50_000
NAMES = sorted(f"d{n % 7}/{'long-name-' * 8}{n:04}.txt" for n in range(700))


def flat(pages):
    assert len(pages) > 1
    return [item for page in pages for item in page]


@pytest.mark.parametrize("limit", [None, 333, 10**9])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_read(box, limit, encoding):
    text = "".join(f"{n} {'é😀' * (n % 40)}\n" for n in range(3000))
    agent = box.agent({"a": text.replace("\n", "\r\n").encode(encoding)})
    assert "".join(flat(agent.pages("read", "content", path="a", limit=limit))) == text
    assert len(agent.text("read", path="a", limit=limit)) < MOST
    assert agent("read", path="a", offset=-2)["content"].splitlines() == text.splitlines()[-2:]


@pytest.mark.parametrize("limit", [None, 97, 10**9])
def test_list_and_glob(box, limit):
    agent = box.agent(dict.fromkeys(NAMES, ""))
    paths = ["/" + name for name in NAMES]
    assert flat(agent.pages("glob", "paths", pattern="*.txt", limit=limit)) == paths
    entries = flat(agent.pages("list", "entries", depth=2, limit=limit))
    assert [it["path"] for it in entries if it["type"] == "file"] == paths
    assert len(entries) == len(paths) + 7
    assert len(agent.text("list", depth=2, limit=limit)) < MOST


@pytest.mark.parametrize(("limit", "context"), [(None, 0), (7, 2), (10**9, 3)])
def test_grep(box, limit, context):
    lines = [f"{'hit' if n % 5 < 2 else 'other'} {n} {'.' * 150}" for n in range(1, 101)]
    agent = box.agent({f"f{n}": "\n".join(lines) for n in range(6)})
    found = flat(agent.pages("grep", "matches", pattern="^hit", limit=limit, context=context))
    assert [(it["path"], it["line"], it["text"]) for it in found] == [
        (f"/f{n}", number, line)
        for n in range(6)
        for number, line in enumerate(lines, 1)
        if line.startswith("hit")
    ]
    assert len(agent.text("grep", pattern="^hit", limit=limit, context=context)) < MOST


def test_changes_and_diff(box):
    agent = box.agent({})
    box.fill(dict.fromkeys(NAMES, "line\n"), box.dir / "new")
    box.sandfs("push", "ws", "./new", "/new")
    paths = ["/new/" + name for name in NAMES]
    assert [it["path"] for it in flat(agent.pages("changes", "changes"))] == paths
    assert [it["path"] for it in flat(agent.pages("diff", "files", stat=True))] == paths
    assert "".join(flat(agent.pages("diff", "patch"))) == box.output("diff", "ws")


def test_one_huge_line(box):
    line = "".join(f"{n}é," for n in range(30_000))
    agent = box.agent({"a.json": f"{line}\nlast"})
    page = agent("read", path="a.json")
    assert page["content"].endswith(" [cut]\nlast\n")
    seen = page["content"].removesuffix(" [cut]\nlast\n")
    while more := re.search(r"offset=1 limit=1 column=(\d+)", " ".join(page["notes"])):
        page = agent("read", path="a.json", offset=1, limit=1, column=int(more[1]))
        assert len(page["content"]) < MOST
        seen += page["content"].removesuffix("\n").removesuffix(" [cut]")
    assert seen == line
    (match,) = agent("grep", pattern=",25000é")["matches"]
    assert ",25000é" in match["text"]
    assert len(match["text"]) < 1000
    agent.edit("a.json", ",25000é", ",x")
    assert box.bytes("a.json") == f"{line}\nlast".replace(",25000é", ",x").encode()
    assert all(len(page) < MOST for page in agent.pages("diff", "patch"))


def test_twenty_lines_of_a_5_gb_log(box):
    lines = [f"entry {n}\n" for n in range(20_000)]
    box.fill({"big.log": "".join(lines)})
    with open(box.project / "big.log", "r+b") as log:
        log.truncate(5 << 30)
    agent = box.agent({})
    page = agent("read", path="big.log", offset=101, limit=20)
    assert (page["content"], page["next_offset"]) == ("".join(lines[100:120]), 121)
    assert page["size"] == 5 << 30
    assert len(agent("grep", pattern="entry", limit=20)["matches"]) == 20
    agent.refused("too_large", "edit", path="big.log", edits=[{"old": "entry 1\n", "new": ""}])
    status = Path(f"/proc/{box.json('daemon', 'status')['pid']}/status")
    if status.exists():
        assert int(re.search(r"VmHWM:\s*(\d+) kB", status.read_text())[1]) < 1 << 20
