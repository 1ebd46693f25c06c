"""What a model cannot see: a file's encoding, a name's normal form, and its client's habits."""

import json
import re
import unicodedata

import pytest

COMPOSED = "Café/Résumé.txt"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
PDF = "%PDF-1.3\n" + "".join(f"{n} 0 obj\n" for n in range(9))


@pytest.mark.parametrize(
    ("encoding", "end"),
    [
        ("cp1252", "\r\n"),
        ("utf-8", "\r\n"),
        ("utf-8", "\r"),
        ("utf-8-sig", "\n"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\n"),
    ],
)
def test_append_keeps_the_encoding_and_line_ends(box, encoding, end):
    # The only letter that tells the encoding is far from both ends.
    filler = "plain text\n" * 110_000
    old, new = f"{filler}Käse;3\n{filler}", "Öl;5 €\nmore\n"
    agent = box.agent({"a": old.replace("\n", end).encode(encoding)})
    agent("write", path="a", content=new, append=True)
    assert box.bytes("a") == (old + new).replace("\n", end).encode(encoding)


def test_append_of_what_needs_no_conversion_or_has_none(box):
    agent = box.agent({"a": b"K\xe4se\r\n", "binary": b"\0\1\r\n"})
    assert "Windows-1252" in agent.text("read", path="a")
    refusal = agent.refused("invalid", "write", path="a", content="Ж", append=True)
    assert "Windows-1252" in refusal
    agent("write", path="a", content="/wo=", encoding="base64", append=True)
    agent("write", path="a", content="own\r\nends\n", append=True)
    for path in ["binary", "new"]:
        agent("write", path=path, content="é\n", append=True)
    assert box.files() == {
        "a": b"K\xe4se\r\n\xff\nown\r\nends\n",
        "binary": b"\0\1\r\n\xc3\xa9\n",
        "new": b"\xc3\xa9\n",
    }


@pytest.mark.parametrize(("stored", "typed"), [(DECOMPOSED, COMPOSED), (COMPOSED, DECOMPOSED)])
def test_a_name_in_another_normal_form_finds_the_file(box, stored, typed):
    agent = box.agent({stored: "one\n"})
    folder, name = typed.split("/")
    assert agent.read(typed) == "one\n"
    agent("write", path=typed, content="two\n")
    agent.edit(typed, "two", "three")
    agent("patch", patch=f"--- a/{typed}\n+++ b/{typed}\n@@ -1 +1 @@\n-three\n+four\n")
    assert box.files() == {stored: b"four\n"}
    for pattern in [name, typed, name[:4] + "*", f"{folder}*/*", f"/{folder}/*.txt"]:
        assert agent("glob", pattern=pattern)["paths"] == ["/" + stored], pattern
    assert [it["path"] for it in agent("list", path=folder)["entries"]] == ["/" + stored]
    assert len(agent("grep", pattern="four", path=folder, glob=name)["matches"]) == 1
    assert [it["path"] for it in agent("changes", paths=[typed])["changes"]] == ["/" + stored]

    agent("copy", **{"from": typed, "to": name})
    agent.refused("exists", "move", **{"from": name, "to": folder + "/"})
    agent("delete", path=typed)
    agent("move", **{"from": name, "to": folder + "/"})
    stored_folder, stored_name = stored.split("/")
    assert box.files() == {f"{stored_folder}/{name}": b"four\n"}
    agent("move", **{"from": typed, "to": f"{folder}/{stored_name}"})
    assert box.files() == {stored: b"four\n"}


def test_two_names_that_match_are_an_error_which_tells_them_apart(box):
    agent = box.agent({"e\u0302\u0323": "first\n", "e\u0323\u0302": "second\n"})
    message = agent.refused("invalid", "write", path="\u1ec7", content="twin")
    assert [agent.read(name) for name in re.findall(r'"[^"]+"', message)] == ["first\n", "second\n"]
    assert agent.read("e\u0323\u0302") == "second\n"
    assert box.changes() == []


def test_a_policy_holds_for_both_normal_forms(box):
    box.create({DECOMPOSED: "one\n"})
    box.sandfs("policy", "ws", "--read-only", COMPOSED)
    box.connect().refused("policy", "write", path=DECOMPOSED, content="two\n")


def test_every_interface_agrees_on_what_is_text(box):
    texts = {"bmw": PDF.replace("%PDF", "BM"), "mz": PDF.replace("%PDF", "MZ"), "py": "# " + PDF}
    files = {"doc.pdf": PDF, **texts}
    agent = box.agent(files)
    assert agent("read", path="doc.pdf")["media_type"] == "application/pdf"
    edits = [{"old": "1 0", "new": "one"}]
    assert "not text" in agent.refused("invalid", "edit", path="doc.pdf", edits=edits)
    assert {it["path"][1:] for it in agent("grep", pattern="1 0 obj")["matches"]} == set(texts)

    box.sandfs("fork", "ws", "other")
    other = box.connect("other")
    for path, text in files.items():
        agent("write", path=path, content=text.replace("1 0", "one"))
        other("write", path=path, content=text.replace("7 0", "seven"))
    assert [it["path"] for it in box.json("diff", "ws") if it["binary"]] == ["/doc.pdf"]
    box.sandfs("merge", "ws", "other", status=3)
    expected = {
        path: text.replace("1 0", "one").replace("7 0", "seven") for path, text in texts.items()
    }
    expected["doc.pdf"] = PDF.replace("1 0", "one")
    assert box.files() == {path: text.encode() for path, text in expected.items()}


def test_the_argument_that_gemini_adds_is_accepted(box):
    agent = box.agent({"a": "one\n"})
    agent("move", **{"from": "a", "to": "b"}, wait_for_previous=True)
    assert agent("read", path="b", wait_for_previous=False)["content"] == "one\n"
    assert "wait_for_next" in agent.refused("invalid", "read", path="b", wait_for_next=True)


def test_the_structured_result_of_read_has_line_numbers(box):
    text = "".join(f"line {n} {'.' * 60}\n" for n in range(1, 2000))
    agent = box.agent({"a": text}, name="claude-code")
    found = agent("read", path="a", offset=9, limit=2)
    lines = text.splitlines(keepends=True)
    assert found["content"] == lines[8] + lines[9]
    assert found["numbered"] == f"     9\t{lines[8]}    10\t{lines[9]}"
    assert len(json.dumps(agent("read", path="a"))) < 50_000
    assert "".join(agent.pages("read", "content", path="a")) == text


def test_append_takes_a_cr_inside_the_last_line_for_no_line_end(box):
    agent = box.agent({"log": b"progress 1\rprogress 2"})
    agent("write", path="log", content="\ndone\n", append=True)
    assert box.bytes("log") == b"progress 1\rprogress 2\ndone\n"
