"""Files as people save them are text, and keep every byte that was not to change."""

import codecs
import itertools
import random

import pytest

# The BOM, the encoding, the line ends in turn, and whether the last line has one.
pytestmark = pytest.mark.portable
STYLES = {
    "lf": (b"", "utf-8", ["\n"], True),
    "crlf": (b"", "utf-8", ["\r\n"], True),
    "mixed": (b"", "utf-8", ["\r\n", "\n", "\n"], True),
    "cr": (b"", "utf-8", ["\r"], True),
    "bom": (codecs.BOM_UTF8, "utf-8", ["\r\n"], True),
    "utf-16-le": (codecs.BOM_UTF16_LE, "utf-16-le", ["\r\n"], True),
    "utf-16-be": (codecs.BOM_UTF16_BE, "utf-16-be", ["\n"], True),
    "latin-1": (b"", "latin-1", ["\n"], True),
    "no-final-newline": (b"", "utf-8", ["\n"], False),
    "crlf-no-final-newline": (b"", "utf-8", ["\r\n"], False),
}
UNIFORM = [style for style in STYLES if style != "mixed"]
LINES = ["first", "café au lait", "", "\tfourth ", "last"]


def saved(lines, style):
    bom, encoding, ends, is_closed = STYLES[style]
    text = "".join(line + end for line, end in zip(lines, itertools.cycle(ends)))
    return bom + (text if is_closed else text.removesuffix(ends[0])).encode(encoding)


@pytest.mark.parametrize("style", STYLES)
def test_read_grep_edit_and_patch(box, style):
    agent = box.agent({"a": saved(LINES, style)})
    assert agent.read("a") == "\n".join(LINES) + "\n"
    for pattern, number in [("^first$", 1), ("é au lait$", 2), ("^last$", 5)]:
        found = agent("grep", pattern=pattern)["matches"]
        assert found == [{"path": "/a", "line": number, "text": LINES[number - 1]}]
    agent.edit("a", "first\ncafé au", "début\nthé au")
    assert box.bytes("a") == saved(["début", "thé au lait", *LINES[2:]], style)
    hunk = "@@ -1,5 +1,5 @@\n-début\n+1\n thé au lait\n \n \tfourth \n-last\n+où\n"
    agent("patch", patch="--- a/a\n+++ b/a\n" + hunk)
    assert box.bytes("a") == saved(["1", "thé au lait", *LINES[2:4], "où"], style)


@pytest.mark.parametrize("style", UNIFORM)
def test_random_edits_agree_with_a_model(box, style):
    rng, words = random.Random(style), ["a", "b", "ab", "é", " ", "\n", "\n", "$1", "\\"]

    def some(most):
        return "".join(rng.choices(words, k=rng.randint(0, most)))

    def on_disk():
        return saved(f"<é\n{text}>".split("\n"), style)

    text = some(60) + "a"
    agent = box.agent({"a": on_disk()})
    for _ in range(30):
        start = rng.randrange(len(text))
        old, new, is_all = text[start : start + rng.randint(1, 9)], some(6), rng.random() < 0.3
        whole, edits = f"<é\n{text}>\n", [{"old": old, "new": new, "replace_all": is_all}]
        if whole.find(old) < 3 or old == "\n":
            continue
        if is_all or whole.find(old) == whole.rfind(old):
            agent("edit", path="a", edits=edits)
            text = text.replace(old, new)
        else:
            assert "places" in agent.refused("invalid", "edit", path="a", edits=edits)
        assert box.bytes("a") == on_disk(), edits
        if not text:
            break


def test_replacements_are_literal(box):
    agent = box.agent({"a": "word (.*) word\n"})
    assert agent.edit("a", "word", r"$$ $& $1 \1", replace_all=True)["replacements"] == 2
    agent.edit("a", "(.*)", "-")
    assert box.bytes("a") == rb"$$ $& $1 \1 - $$ $& $1 \1" + b"\n"


def test_a_stray_byte_survives_beside_utf8(box):
    before = b"caf\xe9 one\nna\xc3\xafve two\n\x81\xff\n"
    agent = box.agent({"a": before})
    agent.edit("a", "two", "2 ✓")
    shown = agent.read("a")
    agent.edit("a", shown, shown.replace("one", "1"))
    assert box.bytes("a") == before.replace(b"two", "2 ✓".encode()).replace(b"one", b"1")


def test_a_character_that_the_encoding_lacks_is_refused(box):
    agent = box.agent({"a": b"caf\xe9\n"})
    edits = [{"old": "caf", "new": "日本"}]
    assert "Windows-1252" in agent.refused("invalid", "edit", path="a", edits=edits)
    assert box.changes() == []


def test_line_ends_can_be_changed_on_purpose(box):
    agent = box.agent({"a": b"a\r\nb\r\n"})
    agent.edit("a", "\r\n", "\n", replace_all=True)
    assert box.bytes("a") == b"a\nb\n"


def test_crlf_in_the_new_text_alone_does_not_double_the_cr(box):
    agent = box.agent({"a": b"a\r\nb\r\n"})
    agent.edit("a", "\nb", "\r\nx\r\nb")
    assert box.bytes("a") == b"a\r\nx\r\nb\r\n"


def test_an_empty_file(box):
    agent = box.agent({"a": b"", "bom": codecs.BOM_UTF8})
    for path in ["a", "bom"]:
        assert "the file is empty" in agent.text("read", path=path)
        agent.edit(path, "", "x\n")
    assert box.files() == {"a": b"x\n", "bom": codecs.BOM_UTF8 + b"x\n"}
