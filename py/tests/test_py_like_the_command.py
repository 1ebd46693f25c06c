"""Operations that Python and the command share, and so must give the same result."""

import pytest
import sandfs


def edit(ws, old, new):
    ws.write("/lines", ws.read_text("/lines").replace(old, new))


def test_a_merge_of_several_lists_each_path_once(ws):
    ws.write("/lines", "a\n\n\nb\n\n\nc\n")
    first = ws.fork()
    edit(first, "a", "A")
    first.write("/added", "1")
    first.write("/passing", "1")
    second = first.fork()
    edit(second, "b", "B")
    second.write("/added", "2")
    second.remove("/passing")
    edit(ws, "c", "C")
    merged = ws.merge(first, second)
    assert [(it.kind, it.path) for it in merged.changes] == [
        ("added", "/added"),
        ("modified", "/lines"),
    ]
    assert merged.merged == ["/lines"]
    assert ws.read_text("/lines").split() == ["A", "B", "C"]


def test_advice_names_keywords_and_not_flags(ws, tmp_path):
    ws.mount("/memory", sandfs.MemorySource({"/file": "old"}))
    ws.write("/memory/file", "new")
    with pytest.raises(OSError, match="apply with to=FOLDER") as raised:
        ws.apply()
    assert "--" not in raised.value.strerror
