"""Merges by row, key and cell, and by the user's own git drivers."""

import json
import os
import sys
from pathlib import Path

import nbformat
import pytest
import sandfs
from documents import notebook, with_cells, workbook
from harness import trees

PRICES = "id,name,price\n1,Tea,3\n2,Milk,1\n"
OURS = {"a.csv": PRICES.replace("Tea", "Chai"), "a.json": '{"a": 2,  "b": 1.0}'}
THEIRS = {"a.csv": PRICES.replace(",3", ",4"), "a.json": '{"a": 1,  "b": 1.50}'}
BASE = {"a.csv": PRICES, "a.json": '{"a": 1,  "b": 1.0}'}
MERGED = {"a.csv": "id,name,price\n1,Chai,4\n2,Milk,1\n", "a.json": '{"a": 2,  "b": 1.50}'}
REPORT = [
    {"path": "/a.csv", "method": "row and cell", "problem": None},
    {"path": "/a.json", "method": "key", "problem": None},
]


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_merge_reports_how_it_merged(box):
    box.create(BASE, ours=OURS, theirs=THEIRS)
    found = box.json("merge", "ours", "theirs")
    assert (found["merged"], found["file_merges"]) == (["/a.csv", "/a.json"], REPORT)
    assert texts(box.copy("ours")) == MERGED


def test_apply_its_undoing_and_refresh_merge_in_the_same_way(box):
    box.create(BASE, a=THEIRS, b=THEIRS)
    trees.fill(box.project, OURS)
    assert box.json("refresh", "b")["file_merges"] == REPORT
    assert texts(box.copy("b")) == MERGED
    assert "a.csv: merged by row and cell" in box.sandfs("apply", "a").stderr
    assert (texts(box.project), box.changes("a")) == (MERGED, [])
    trees.fill(box.project, {"a.csv": MERGED["a.csv"].replace("Milk", "Oats")})
    box.sandfs("apply", "a", "--undo")
    assert texts(box.project) == OURS | {"a.csv": OURS["a.csv"].replace("Milk", "Oats")}


def test_python_reports_them_too(box):
    box.create(BASE, ours=OURS, theirs=THEIRS, third={"a.csv": PRICES.replace("Tea", "Mate")})
    ours, theirs, third = map(sandfs.Workspace.open, ["ours", "theirs", "third"])
    assert [it.method for it in ours.merge(theirs).file_merges] == ["row and cell", "key"]
    with pytest.raises(sandfs.Conflict, match='one side has "Chai", and the other "Mate"'):
        ours.merge(third)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "said"),
    [
        (
            PRICES,
            PRICES.replace(",3", ",4"),
            PRICES.replace(",3", ",5"),
            'row 2 (1), price: one side has "4"',
        ),
        (PRICES, PRICES + "3,Rye,2\n", PRICES + "3,Oats,2\n", "row 4 (3), name"),
        (
            PRICES,
            PRICES.replace("1,Tea,3\n", ""),
            PRICES.replace(",3", ",5"),
            "the other deleted its row",
        ),
        (
            PRICES,
            "id,name\n1,Tea\n2,Milk\n",
            PRICES.replace(",3", ",5"),
            "the other deleted its column",
        ),
        ("a,b\nx,1\nx,1\n", "a,b\ny,1\nx,1\n", "a,b\nx,1\nx,2\n", "cannot be matched for certain"),
        # The first row is deleted and the others are numbered again, so number 1 is another row.
        (PRICES, "id,name,price\n1,Milk,1\n", PRICES.replace("Tea", "Milk"), "for certain"),
        (PRICES, PRICES.replace(",", ";"), PRICES.replace(",3", ",5"), "different delimiters"),
        (
            "a,b\né,1\n".encode("cp1252"),
            "a,b\né,2\n",
            "a,b\né,1\nü,3\n".encode("cp1252"),
            "encodings",
        ),
    ],
)
def test_rows_that_disagree_or_are_uncertain_conflict_with_the_reason(
    box, base, ours, theirs, said
):
    box.create({"a.csv": base}, ours={"a.csv": ours}, theirs={"a.csv": theirs})
    error = box.error("merge", "ours", "theirs", status=3)
    assert "a.csv: cannot be merged by row and cell: " in error
    assert said in error
    assert b"<<<<<<<" in box.bytes("a.csv", "ours")


def test_a_new_column_and_a_new_row_merge(box):
    box.create({"a.csv": PRICES}, ours={"a.csv": "id,stock,name,price\n1,9,Tea,3\n2,8,Milk,1\n"})
    box.put({"a.csv": PRICES.replace(",3", ",4") + "3,Rye,2\n"})
    box.sandfs("merge", "ours", "ws")
    assert box.text("a.csv", "ours") == "id,stock,name,price\n1,9,Tea,4\n2,8,Milk,1\n3,,Rye,2\n"


def test_notebooks_that_both_sides_ran_merge_by_cell(box):
    def run(first, second, *more):
        return notebook(
            f"print({first})", f"a = {first}\n\nb = {second}", f"{second}", *more, run=True
        )

    box.create(
        {"a.ipynb": run(1, 2)},
        ours={"a.ipynb": run(10, 2)},
        theirs={"a.ipynb": run(1, 20, "object()")},
    )
    assert "a.ipynb: merged by cell" in box.sandfs("merge", "ours", "theirs").stderr
    text = box.text("a.ipynb", "ours")
    merged = nbformat.reads(text, 4)
    nbformat.validate(merged)
    assert [it.source for it in merged.cells] == ["print(10)", "a = 10\n\nb = 20", "20", "object()"]
    assert (merged.cells[0].outputs[0].text, merged.cells[2].outputs[0].data["text/plain"]) == (
        "10\n",
        "20",
    )
    assert nbformat.writes(merged) == text


def test_different_results_of_one_cell_conflict(box):
    def with_output(text):
        book = json.loads(notebook("print(x)"))
        book["cells"][0]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": text}]
        return {"a.ipynb": json.dumps(book)}

    box.create(with_output("1"), ours=with_output("2"), theirs=with_output("3"))
    assert "got different outputs in cell 1" in box.error("merge", "ours", "theirs", status=3)


# A merge driver for workbooks, as a user might write one.
MERGE_CELLS = """
import sys, openpyxl
base, ours, theirs = (openpyxl.load_workbook(path) for path in sys.argv[1:4])
for row in theirs.active.iter_rows():
    for cell in row:
        if cell.value != base.active[cell.coordinate].value:
            ours.active[cell.coordinate] = cell.value
ours.save(sys.argv[2])
"""


def configure(box, *settings):
    for key, value in settings:
        box.call("git", "config", "--global", key, value)


def test_the_user_s_merge_driver_serves_other_formats(box):
    trees.fill(
        box.project, {"tools/cells.py": MERGE_CELLS, ".gitattributes": "*.xlsx merge=cells\n"}
    )
    box.host(
        f"git init -q; git config merge.cells.driver '{sys.executable} tools/cells.py %O %A %B'"
    )
    book = workbook()
    box.create(
        {"a.xlsx": book},
        ours={"a.xlsx": with_cells(book, B2=1)},
        theirs={"a.xlsx": with_cells(book, B3=2)},
    )
    # The script that runs is the user's, whatever the workspaces have in its place.
    box.put({"tools/cells.py": "raise SystemExit(1)"}, "ours")
    assert (
        'a.xlsx: merged by the git driver "cells"' in box.sandfs("merge", "ours", "theirs").stderr
    )
    lines = box.output("diff", "ours", "--rich", "--", "a.xlsx").splitlines()
    assert lines[2:4] == ["~ B2 (Rent, Monthly): 1200 -> 1", "~ B3 (Food, Monthly): 450.5 -> 2"]


def test_nbdime_gets_what_the_built_in_merge_cannot_do(box):
    def printing(text):
        book = nbformat.reads(notebook("print(now())").decode(), 4)
        book.cells[0].outputs = [nbformat.v4.new_output("stream", text=text)]
        return {"a.ipynb": nbformat.writes(book)}

    box.set(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    box.call("git-nbmergedriver", "config", "--enable", "--global")
    driver = "git-nbmergedriver merge --output-strategy clear-all %O %A %B %L %P"
    box.call("git", "config", "--global", "merge.jupyternotebook.driver", driver)
    box.create(printing("9:00"), ours=printing("9:15"), theirs=printing("9:30"))
    said = box.sandfs("merge", "ours", "theirs").stderr
    assert 'merged by the git driver "jupyternotebook"' in said
    assert nbformat.reads(box.text("a.ipynb", "ours"), 4).cells[0].outputs == []


def test_no_command_comes_from_a_workspace(box):
    box.host("git init -q; echo '*.txt merge=evil diff=evil' > .gitattributes")
    configure(
        box,
        ("merge.mine.driver", f"touch {box.dir}/ran"),
        ("diff.mine.textconv", f"touch {box.dir}/ran"),
    )
    attributes = {".gitattributes": "*.txt merge=evil diff=evil\n*.md merge=mine diff=mine\n"}
    box.create({"a.txt": "1\n", "a.md": "1\n"}, ours={"a.txt": "2\n", "a.md": "2\n"} | attributes)
    box.put({"a.txt": "3\n", "a.md": "3\n"} | attributes)
    for ws in ["ws", "ours"]:
        for key in ["merge.evil.driver", "diff.evil.textconv"]:
            box.sandfs("run", ws, "--", "git", "config", key, f"touch {box.dir}/ran")
        assert "+ 2" in box.output("diff", "ours", "--rich")
    assert len(box.json("merge", "ours", "ws", status=3)["conflicts"]) == 2
    assert not (box.dir / "ran").exists()


def test_a_file_s_name_reaches_a_driver_as_text(box):
    name = "-a $(touch ran) `touch ran` 'x\".txt"
    configure(box, ("merge.names.driver", "printf '%%s\\n' %P \"%P\" '%P' > %A"))
    box.create(
        {name: "1\n", ".gitattributes": "*.txt merge=names\n"},
        ours={name: "2\n"},
        theirs={name: "3\n"},
    )
    box.sandfs("merge", "ours", "theirs")
    assert box.text(f"/{name}", "ours") == f"./{name}\n" * 3


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo broken > %A; echo no luck >&2; exit 1", "(no luck)"),
        ("no-such-program", "not found"),
        ("sleep 100", "took longer than 2s"),
    ],
)
def test_a_driver_that_fails_leaves_an_ordinary_conflict(box, command, said):
    box.set(SANDFS_PARSER_TIMEOUT=2)
    configure(box, ("merge.x.driver", command))
    box.create(
        {"a": "1\n", ".gitattributes": "a merge=x\n"}, ours={"a": "2\n"}, theirs={"a": "3\n"}
    )
    assert said in box.error("merge", "ours", "theirs", status=3)
    assert box.text("a", "ours") == "<<<<<<< ours\n2\n=======\n3\n>>>>>>> theirs\n"


def test_git_s_own_attributes_hold(box):
    attributes = {".gitattributes": "NEWS merge=union\n", "sub/.gitattributes": "*.csv -merge\n"}
    edits = [
        {"NEWS": f"{n}\n", "sub/a.csv": side["a.csv"]}
        for n, side in enumerate([BASE, OURS, THEIRS])
    ]
    box.create(attributes | edits[0], ours=edits[1], theirs=edits[2])
    assert [it["path"] for it in box.json("merge", "ours", "theirs", status=3)["conflicts"]] == [
        "/sub/a.csv"
    ]
    assert box.text("NEWS", "ours") == "1\n2\n"


def test_textconv_serves_the_owner_and_never_the_agent(box):
    configure(box, ("diff.hex.textconv", "od -An -tx1"))
    box.create({"a.bin": b"\0\1", ".gitattributes": "*.bin diff=hex\n"})
    box.put({"a.bin": b"\0\2"})
    lines = box.output("diff", "ws", "--rich").splitlines()
    assert (lines[0], lines[3:5]) == ("M a.bin (textconv)", ["-  00 01", "+  00 02"])
    assert "it is binary" in box.connect()("diff", rich=True)["text"]
