"""The MCP tools on documents and data files."""

import pytest
from documents import BRIEF, database, notebook, slides, with_cells, word, workbook


@pytest.fixture
def agent(box, office):
    box.create(
        {
            "brief.pdf": office("docx", "pdf", word([*BRIEF, None, "The rent is due in May."]))[0],
            "budget.xlsx": workbook(),
            "deck.pptx": slides(("Plan", "Lower the rent", "")),
            "memo.docx": word(["Hello", "About the rent"]),
            "notes.txt": "rent\n",
            "shop.db": database("create table t(id, what); insert into t values (7, 'rent')"),
            "torn.docx": word()[:500],
        }
    )
    return box.connect()


def test_read_and_grep_give_text_with_its_place(agent):
    assert agent.read("brief.pdf").splitlines()[-2:] == [
        "[page 1] The budget is 40,000 euros.",
        "[page 2] The rent is due in May.",
    ]
    sheet = agent("read", path="budget.xlsx", offset=2, limit=1)
    assert sheet["content"] == "[Budget] A2: Rent | B2: 1200 | C2: =B2*12\n"
    assert (sheet["binary"], sheet["format"], sheet["next_offset"]) == (True, "spreadsheet", 3)
    assert "do not write it back" in " ".join(sheet["notes"])
    assert "it is damaged" in agent.text("read", path="torn.docx")

    found = agent("grep", pattern=r"\brent\b", ignore_case=True)
    assert [(it["path"], it.get("place")) for it in found["matches"]] == [
        ("/brief.pdf", "page 2"),
        ("/budget.xlsx", "Budget!A2"),
        ("/deck.pptx", "slide 1"),
        ("/memo.docx", "paragraph 2"),
        ("/notes.txt", None),
        ("/shop.db", "table t, row 1, what"),
    ]
    assert "torn.docx: it is damaged" in " ".join(found["notes"])
    for match in found["matches"]:
        line = agent("read", path=match["path"], offset=match["line"], limit=1)["content"]
        assert "rent" in line.lower()
    pages = agent.pages("grep", "matches", pattern=r"\brent\b", ignore_case=True, limit=2)
    assert [match for page in pages for match in page] == found["matches"] and len(pages) == 3
    [cell] = agent("grep", pattern="^1200$", path="budget.xlsx", context=1)["matches"]
    assert (cell["place"], cell["after"]) == (
        "Budget!B2",
        ["[Budget] A3: Food | B3: 450.5 | C3: =B3*12"],
    )


def test_a_long_sheet_and_its_diff_come_in_pages(box):
    rows = [["n", "text"]] + [[n, f"row {n} " * 5] for n in range(3000)]
    box.create({"a.xlsx": workbook(rows[:1])})
    box.put({"a.xlsx": workbook(rows)})
    agent = box.connect()
    pages = agent.pages("read", "content", path="a.xlsx")
    assert len(pages) > 2 and len("".join(pages).splitlines()) == len(rows)
    assert agent("read", path="a.xlsx", offset=-1)["content"].startswith("[Budget] A3001: 2999")
    pages = agent.pages("diff", "text", rich=True)
    assert len(pages) > 2 and "".join(pages) == box.output("diff", "ws", "--rich")
    assert "set rich" in agent.text("diff")


def test_a_notebook_is_read_as_it_is_unless_its_cells_are_asked_for(box):
    box.create({"a.ipynb": notebook("x = 1", "y = 2"), "a.csv": "k;v\n1;2\n"})
    agent = box.connect()
    assert agent.read("a.ipynb").rstrip() == box.text("a.ipynb")
    assert "set rich" in agent.text("read", path="a.ipynb")
    assert agent("read", path="a.ipynb", rich=True)["content"] == "[cell 1] x = 1\n[cell 2] y = 2\n"
    assert agent("read", path="a.csv", rich=True, offset=2)["content"] == "[row 2] k: 1 | v: 2\n"


def test_hidden_documents_stay_hidden(box):
    box.create({"secret.xlsx": workbook()})
    box.put({"secret.xlsx": with_cells(workbook(), B2=1)})
    agent = box.connect("ws", "--hide", "secret.xlsx")
    agent.refused("not_found", "read", path="secret.xlsx")
    assert agent("grep", pattern="Rent")["matches"] == []
    assert agent("diff", rich=True)["text"] == ""


def test_an_agent_puts_single_files_back_unless_they_are_protected(box):
    box.create({"a": "1", "b": "1", "kept": "1"})
    box.put({"a": "2", "b": "2", "kept": "2"})
    agent = box.connect("ws", "--read-only", "kept")
    agent("snapshot", name="two")
    agent("restore", paths=["a", "b"])
    agent("restore", name="two", paths=["b"])
    agent.refused("policy", "restore", paths=["."])
    agent.refused("invalid", "restore", name="two", paths=[])
    assert [box.text(name) for name in ["a", "b", "kept"]] == ["1", "2", "2"]
