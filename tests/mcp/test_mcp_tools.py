"""Each tool's result, and what its errors say to try."""

import base64
from pathlib import Path

import pytest

pytestmark = pytest.mark.portable
FILES = {"README.md": b"hello\n", "src/app.py": b"one\ntwo\nthree\n", "src/a/m.py": b"needle\n"}
READERS = {"read", "list", "glob", "grep", "changes", "diff"}
WRITERS = {"write", "edit", "patch", "move", "copy", "delete", "restore", "undo", "shell"}


def test_tools_are_described_and_annotated(box, connection):
    tools = box.agent(FILES, **connection).tools()
    assert set(tools) == READERS | WRITERS | {"snapshot"}
    for name, tool in tools.items():
        hints = tool.annotations
        assert hints.read_only_hint is (name in READERS), name
        assert hints.destructive_hint is (name in WRITERS), name
        assert hints.open_world_hint is False
        assert 10 < len(tool.description) < 500, name
        assert tool.input_schema["type"] == "object"
        assert tool.input_schema["properties"], name


def test_every_tool_works_and_leaves_the_source_alone(box, connection):
    agent = box.agent(FILES, **connection)
    assert agent("snapshot", name="start") == {"name": "start"}
    read = agent("read", path="src/app.py")
    assert (read["path"], read["size"], read["total_lines"]) == ("/src/app.py", 14, 3)
    assert agent.text("read", path="/src/app.py", offset=2).startswith("     2\ttwo\n     3\t")
    assert agent("list")["entries"] == [
        {"path": "/README.md", "type": "file", "size": 6},
        {"path": "/src", "type": "dir"},
    ]
    assert agent("glob", pattern="*.py")["paths"] == ["/src/a/m.py", "/src/app.py"]
    assert agent.text("grep", pattern="tw.") == "src/app.py:2:two\n"

    assert agent("write", path="new/deep/a.txt", content="é\n")["bytes"] == 3
    edited = agent.edit("src/app.py", "two", "2")
    assert (edited["replacements"], edited["lines"]) == (1, [2])
    patch = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-hello\n+bye\n"
    assert agent.text("patch", patch=patch) == "M README.md\n"
    assert agent("copy", **{"from": "new", "to": "x/y"}) == {"from": "/new", "to": "/x/y"}
    assert agent("move", **{"from": "x/y/deep/a.txt", "to": "src/"})["to"] == "/src/a.txt"
    assert agent("delete", path="x", recursive=True) == {"path": "/x"}
    assert agent.sh("rm src/a/m.py; cat src/a.txt") == "é\n"
    agent("undo")

    changes = ["M README.md", "A new/deep/a.txt", "A src/a.txt", "M src/app.py"]
    assert agent.text("changes").splitlines() == changes == box.changes()
    assert agent("changes")["changes"] == box.json("changes", "ws")
    assert agent("diff")["patch"] == box.output("diff", "ws")
    assert agent.text("diff", stat=True, paths=["README.md"]) == "README.md  +1 -1\n"
    assert box.files(box.project) == FILES
    assert len(agent("restore", name="start")["changes"]) == 4
    assert box.files() == FILES


def test_versions_guard_writes_and_edits(box):
    agent = box.agent(FILES)
    first = agent("read", path="README.md")["version"]
    second = agent("write", path="README.md", content="b\n", expected_version=first)["version"]
    assert agent("read", path="README.md")["version"] == second != first
    stale, edits = {"path": "README.md", "expected_version": first}, [{"old": "b", "new": "c"}]
    agent.refused("changed", "write", content="lost", **stale)
    agent.refused("changed", "edit", edits=edits, **stale)
    agent("edit", path="README.md", edits=edits, expected_version=second)
    agent("write", path="README.md", content="d\n", append=True)
    assert box.bytes("README.md") == b"c\nd\n"


@pytest.mark.parametrize("glob", ["*.py", "**/*.py", "src/**/*.py", "/src/**/*.py", "./src/a/*"])
def test_every_spelling_of_a_glob_finds_a_deep_file(box, glob):
    agent = box.agent(FILES | {"other.txt": "needle\n"})
    for path in [".", "src"]:
        found = agent("grep", pattern="needle", glob=glob, path=path)["matches"]
        assert found == [{"path": "/src/a/m.py", "line": 1, "text": "needle"}]
        assert "/src/a/m.py" in agent("glob", pattern=glob, path=path)["paths"]


def test_grep_options(box):
    agent = box.agent({"a": "x\nA.b\ny\nz\naxb\n", "b.md": "axb\n"})

    def lines(**arguments):
        return agent.text("grep", pattern="a.b", **arguments).splitlines()

    assert lines() == ["a:5:axb", "b.md:1:axb"]
    assert lines(glob="!*.md", ignore_case=True, first_only=True) == ["a:2:A.b"]
    assert lines(literal=True, ignore_case=True, context=1) == ["a-1-x", "a:2:A.b", "a-3-y"]
    assert lines(context=1) == ["a-4-z", "a:5:axb", "--", "b.md:1:axb"]


def test_ignored_files_are_skipped_unless_named(box):
    agent = box.agent({".gitignore": "out/\n", "out/a": "hit\n", ".git/b": "hit\n", "c": "hit\n"})
    found = agent("grep", pattern="hit")
    assert [it["path"] for it in found["matches"]] == ["/c"]
    assert "include_ignored" in found["notes"][0]
    assert agent.text("grep", pattern="hit", path="out") == "out/a:1:hit\n"
    assert agent("glob", pattern="out/*")["paths"] == ["/out/a"]
    assert "/out/a" in agent("glob", pattern="*", include_ignored=True)["paths"]
    agent("write", path="out/new", content="")
    assert agent("changes")["changes"] == []
    assert agent.text("changes", include_ignored=True) == "A out/new\n"


@pytest.mark.parametrize(
    ("name", "near"),
    [("Shot 9.41\u202fAM.txt", "Shot 9.41 AM.txt"), ("cafe\u0301.txt", "Caf\u00e9.txt")],
)
def test_a_name_opens_as_listed_and_a_near_miss_suggests_it(box, name, near):
    agent = box.agent({name: "found\n"})
    assert agent("list")["entries"][0]["path"] == "/" + name
    listed = agent.text("glob", pattern="*").rstrip("\n")
    suggested = agent.refused("not_found", "read", path=near).split("did you mean ")[1][:-1]
    assert [agent.read(it) for it in (name, listed, suggested)] == ["found\n"] * 3


@pytest.mark.unix
def test_names_with_control_characters_and_stray_bytes_open_as_listed(box):
    agent = box.agent({"line\nbreak": "x\n", "caf\udce9": "x\n", 'q"\\n': "x\n", "[a]*": "x\n"})
    paths = agent("glob", pattern="*")["paths"] + agent.text("glob", pattern="*").splitlines()
    assert [agent.read(path) for path in paths] == ["x\n"] * 8
    for path in paths[:4]:
        agent("write", path=path, content="y\n")
    assert [agent.read(it["path"]) for it in agent("changes")["changes"]] == ["y\n"] * 4


def test_images_are_images_and_binary_files_are_described(box):
    png, blob = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), b"\0\1\2needle" * 1000
    agent = box.agent({"picture": png, "huge.png": png + bytes(4 << 20)})
    agent("write", path="blob", content=base64.encodebytes(blob).decode(), encoding="base64")
    assert box.bytes("blob") == blob
    image = agent.result("read", path="picture").content[0]
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", png)
    for path in ["blob", "huge.png"]:
        result = agent.result("read", path=path)
        assert result.structured_content["binary"] is True
        assert [len(it.text) < 300 for it in result.content] == [True]
    assert "binary" in agent.text("grep", pattern="needle")
    assert "base64" in agent.refused(
        "invalid", "edit", path="blob", edits=[{"old": "n", "new": ""}]
    )


@pytest.mark.unix
def test_symlinks_stay_inside_the_workspace(box):
    (box.dir / "outside").write_text("private\n")
    links = {"in": Path("src/app.py"), "abs": box.dir / "outside", "up": Path("../outside")}
    agent = box.agent(FILES | links | {"loop": Path("loop")})
    agent.edit("in", "two", "2")
    assert box.changes() == ["M src/app.py"]
    for path in ["abs", "up", "loop", "../outside", str(box.dir / "outside")]:
        assert agent.result("read", path=path).is_error
    for path in ["abs", "up", "../outside", str(box.dir / "outside")]:
        agent.result("write", path=path, content="overwritten")
    assert (box.dir / "outside").read_text() == "private\n"


def edit(old, path="src/app.py"):
    return {"path": path, "edits": [{"old": old, "new": "x"}]}


def test_errors_say_what_to_try_and_change_nothing(box):
    agent = box.agent(FILES)
    agent("snapshot", name="start")
    half = {"path": "src/app.py", "edits": [{"old": "one", "new": "1"}, {"old": "z", "new": ""}]}
    for code, tool, arguments, advice in [
        ("not_found", "read", {"path": "scr/App.py"}, "did you mean src/app.py?"),
        ("not_found", "read", {"path": "zzzzzz"}, "glob or list"),
        ("not_found", "grep", {"pattern": "x", "path": "srcs"}, "did you mean src?"),
        ("is_a_directory", "read", {"path": "src"}, "use list"),
        ("invalid", "read", {"path": "README.md", "offset": 9}, "only 1 line"),
        ("invalid", "read", {}, "path"),
        ("invalid", "read", {"file_path": "README.md"}, "`path`"),
        ("invalid", "edit", edit("e\n"), "2 places (lines 1, 3)"),
        ("invalid", "edit", edit("  three"), "line 3"),
        ("invalid", "edit", edit("     2\ttwo"), "line numbers"),
        ("invalid", "edit", edit(""), "old is empty"),
        ("invalid", "edit", half, "edit 2 of 2"),
        ("invalid", "write", {"path": "a", "content": "*", "encoding": "base64"}, "not base64"),
        ("invalid", "write", {"path": "dir/", "content": ""}, "folder"),
        ("invalid", "patch", {"patch": "change two to 2"}, "--- a/PATH"),
        ("invalid", "grep", {"pattern": "f("}, "literal"),
        ("exists", "move", {"from": "README.md", "to": "src/app.py"}, "overwrite"),
        ("exists", "copy", {"from": "README.md", "to": "src/app.py"}, "overwrite"),
        ("not_found", "move", {"from": "README", "to": "made/b"}, "did you mean README.md?"),
        ("not_empty", "delete", {"path": "src"}, "recursive"),
        ("not_found", "restore", {"name": "begin"}, "start"),
        ("not_found", "diff", {"since": "begin"}, "start"),
        ("invalid", "apply", {}, "there are read, write"),
    ]:
        assert advice in agent.refused(code, tool, **arguments)
    assert box.changes() == []


def test_an_argument_of_the_wrong_type_is_named(box):
    agent = box.agent(FILES)
    assert "limit" in agent.refused("invalid", "read", path="README.md", limit="ten")
