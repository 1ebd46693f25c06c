"""`diff --rich` on files that real programs wrote."""

import base64
import datetime
import io
import json
import sqlite3
import zipfile

import pytest
import sandfs
from documents import (
    BRIEF,
    BUDGET,
    archive,
    database,
    edited_workbook,
    notebook,
    picture,
    slides,
    with_cells,
    with_password,
    word,
    workbook,
)
from harness import trees
from openpyxl.comments import Comment
from openpyxl.styles import Font

SAVED_AGAIN = "# it was only saved again: all that is compared is the same"


def changes(found):
    """Returns the lines of a comparison that say what differs."""
    return [line for line in found.lines if line[0] in "+-~>"]


def test_a_workbook_shows_its_cells_and_formulas(box):
    new = with_cells(
        workbook(), B2=1350, C3="=B3*13", B4="80", A5="Tax", B5=datetime.date(2025, 3, 1)
    )
    found = box.compare("budget.xlsx", workbook(), new)
    assert found.lines == [
        "M budget.xlsx (spreadsheet)",
        "@@ sheet Budget: 3 rows modified, 1 added",
        "~ B2 (Rent, Monthly): 1200 -> 1350",
        "~ C3 (Food, Yearly): =B3*12 -> =B3*13",
        "~ B4 (Travel, Monthly): 80 -> '80",
        "+ row 5: Item: Tax | Monthly: 2025-03-01",
        f"# not compared: {found.left_out}",
    ]
    assert (found.format, found.status, found.kind) == ("spreadsheet", "changed", "modified")
    assert "formatting" in found.left_out
    assert found.sections[0]["rows"][1]["cells"][2] == {
        "column": 2,
        "address": "C3",
        "changed": True,
        "old": None,
        "new": None,
        "old_formula": "=B3*12",
        "new_formula": "=B3*13",
    }


@pytest.mark.parametrize("extension", ["ods", "xlsx", "xls"])
def test_libreoffice_s_workbooks_show_their_new_results(box, office, extension):
    old, new = office("xlsx", extension, workbook(), with_cells(workbook(), B2=1350))
    formula = "=[.B2]*12" if extension == "ods" else "=B2*12"
    assert changes(box.compare(f"budget.{extension}", old, new)) == [
        "~ B2 (Rent, Monthly): 1200 -> 1350",
        f"~ C2 (Rent, Yearly): {formula} (14400) -> {formula} (16200)",
    ]


def test_files_that_were_only_saved_again_say_so(box, office):
    old = {
        "a.xlsx": workbook([*BUDGET, [True, 0.1 + 0.2, datetime.datetime(2025, 3, 1, 12, 30)]]),
        "a.docx": word(table=[["a", "b"]], header="Draft"),
        "a.pptx": slides(("Plan", "Ship it", "Say hello")),
    }
    new = {name: office(name[2:], name[2:], content)[0] for name, content in old.items()}
    old |= {
        "a.db": database(
            "create table t(a); insert into t values (1), (2); delete from t where a = 1"
        )
    }
    old |= {"a.csv": "a,b\n1,2\n", "a.ipynb": notebook("x = 1")}
    new |= {"a.db": database("vacuum", old["a.db"]), "a.csv": '\ufeff"a";"b"\r\n1;2\r\n'}
    new |= {"a.ipynb": json.dumps(json.loads(old["a.ipynb"]))}
    box.create(old)
    box.put(new)
    text = box.output("diff", "ws", "--rich")
    assert text.count(SAVED_AGAIN) == len(old), text
    assert "# its delimiter changed from ',' to ';'" in text
    assert {it["status"] for it in box.json("diff", "ws", "--rich")} == {"saved_again"}


def test_a_change_of_formatting_is_not_passed_off_as_nothing(box):
    def embolden(book):
        book.active["A1"].font = Font(bold=True)

    found = box.compare("a.xlsx", workbook(), edited_workbook(workbook(), embolden))
    assert found.status == "saved_again"
    assert "may have changed, because these parts differ: xl/styles.xml" in found.notes[0]


def test_what_a_library_drops_from_a_workbook_shows(box, office):
    [old] = office("xlsx", "xlsx", workbook(chart=True))

    def edit(book):
        book.active._charts.clear()
        book.active["A2"].comment = Comment("Ask the landlord", "agent")
        book.create_sheet("Secret").sheet_state = "hidden"

    found = box.compare("a.xlsx", old, edited_workbook(old, edit))
    assert sorted(changes(found)) == [
        "+ Ask the landlord",
        "+ sheet Secret is hidden",
        "- charts: 1",
    ]
    assert "formulas have lost their stored results (3)" in found.notes[0]


def test_an_inserted_row_and_column_do_not_make_everything_differ(box):
    new = [
        ["Item", "Owner", "Monthly", "Yearly"],
        ["Power", None, 60, "=C2*12"],
        ["Rent", "Ann", 1200, "=C3*12"],
        ["Food", None, 450.5, "=C4*12"],
        ["Travel", None, 80, "=C5*12"],
    ]
    found = box.compare("a.xlsx", workbook(), workbook(new))
    assert found.lines[1].endswith('1 added, column "Owner" added')
    assert changes(found) == [
        "~ B1 (Item, Owner): (empty) -> Owner",
        "+ row 2: Item: Power | Monthly: 60 | Yearly: =C2*12",
        "~ B3 (Rent, Owner): (empty) -> Ann",
    ]
    assert found.notes == [
        "sheet Budget: formulas that only follow their moved cells are not listed (3)"
    ]


def test_a_renamed_sheet_is_the_same_sheet(box):
    def rename(book):
        book.active.title = "Costs"

    found = box.compare("a.xlsx", workbook(), edited_workbook(workbook(), rename))
    assert (found.lines[1], changes(found)) == ("@@ sheet Costs: was sheet Budget", [])


def test_a_word_file_shows_its_paragraphs_tables_and_headers(box, office):
    old = word(table=[["Owner", "Ann"]], header="Draft")
    new = word(
        [BRIEF[0], "The launch is <planned> for May & June.", BRIEF[2]], [["Owner", "Bo"]], "Final"
    )
    found = box.compare("brief.docx", old, office("docx", "docx", new)[0])
    assert changes(found) == [
        "- The launch is planned for March.",
        "+ The launch is <planned> for May & June.",
        "- | Owner | Ann |",
        "+ | Owner | Bo |",
        "- Draft",
        "+ Final",
    ]
    assert found.sections[0]["lines"][1] == {"old": 2, "new": None, "text": BRIEF[1]}


def test_slides_are_matched_although_one_is_inserted(box):
    old = slides(("Plan", "Ship it", ""), ("Costs", "Low", "Be brief"))
    new = slides(("Welcome", "Hello", ""), ("Plan", "Ship it", ""), ("Costs", "High", "Be brief"))
    found = box.compare("deck.pptx", old, new)
    assert [(it["name"], it["kind"]) for it in found.sections] == [
        ("slide 1", "added"),
        ("slide 3", "modified"),
    ]
    assert changes(found) == ["+ Welcome", "+ Hello", "- Low", "+ High"]
    assert "  [notes] Be brief" in found.lines


def test_a_pdf_shows_the_text_of_its_pages(box, office):
    pages = [word([*BRIEF, None, f"Signed in {city}."]) for city in ["Köln", "Zürich"]]
    found = box.compare("brief.pdf", *office("docx", "pdf", *pages))
    assert [it["name"] for it in found.sections] == ["page 2"]
    assert changes(found) == ["- Signed in Köln.", "+ Signed in Zürich."]


def test_a_notebook_shows_its_sources_and_sums_up_its_outputs(box):
    def run(size):
        data = base64.b64encode(picture(size) + trees.noise(80_000))
        (box.dir / "plot").write_bytes(data)
        plot = "display({'image/png': open('plot').read()}, raw=True)"
        return notebook(
            f"size = {size}",
            plot,
            "print(*range(99), sep='\\n'); object()",
            "1 / size[0]",
            run=True,
        )

    old, new = run((320, 200)), run((640, 480))
    found = box.compare("a.ipynb", old, new)
    assert len(box.output("diff", "ws")) > 100_000 and len("".join(found.lines)) < 1000
    assert [it["name"] for it in found.sections] == ["cell 1", "cell 2", "cell 4"]
    lines = changes(found)
    assert lines[:2] == ["- size = (320, 200)", "+ size = (640, 480)"]
    assert lines[3].startswith("+ [output] image/png, 640 x 480 pixels, ")
    assert lines[4:] == ["- [output] 0.003125", "+ [output] 0.0015625"]


def test_a_database_shows_its_schema_and_rows(box):
    old = database("""create table "my ""t"(id integer primary key, name text, n);
        insert into "my ""t" values (1, 'Ann', 1), (2, 'Bo', null), (3, 'Cy', 3), (4, 'Di', 4);
        create table log(line); insert into log values ('a'), ('a'), ('b')""")
    box.create({"shop.db": old})
    script = """update "my ""t" set n = '1' where id = 1; update "my ""t" set n = '' where id = 2;
        delete from "my ""t" where id = 3; create index by_name on "my ""t"(name);
        delete from log where rowid = 1; insert into log values (x'00ff');"""
    box.sandfs("run", "ws", "--", "sqlite3", "shop.db", script)
    lines = box.output("diff", "ws", "--rich").splitlines()
    assert [line for line in lines if line[0] in "+-~"] == [
        '+ CREATE INDEX by_name on "my ""t"(name)',
        "- row 2: line: a",
        "+ row 3: line: [blob of 2 bytes, checksum 6cdbfd72]",
        "~ row 1 (1), n: 1 -> '1'",
        "~ row 2 (2), n: (empty) -> ''",
        "- row 3: id: 3 | name: Cy | n: 3",
    ]


def test_commits_that_are_only_in_a_database_s_log_show(box):
    path = trees.fill(box.project, {}) / "shop.db"
    box.call(
        "sqlite3", path, "pragma journal_mode = wal; create table t(a); insert into t values (1)"
    )
    box.create({})
    copy = trees.fill(box.fresh_path(), {"shop.db": path.read_bytes()})
    with sqlite3.connect(copy / "shop.db") as connection:
        connection.execute("insert into t values (2)")
    box.put({"shop.db-wal": (copy / "shop.db-wal").read_bytes()})
    connection.close()
    assert box.changes() == ["A shop.db-wal"]
    lines = box.output("diff", "ws", "--rich").splitlines()
    assert lines[:3] == ["M shop.db (sqlite)", "@@ table t: 1 row added", "+ row 2: a: 2"]


def test_archives_pictures_and_utf_16(box):
    box.create(
        {
            "a.zip": archive({"same": "1", "gone": "2", "edit": "3"}),
            "b.jpg": picture(kind="JPEG"),
            "c.txt": "one\r\ntwo\r\n".encode("utf-16"),
            "d.bin": b"\0\1",
            "e.txt": "moved\n",
        }
    )
    box.put(
        {
            "a.zip": archive({"same": "1", "new/x": "2", "edit": "33"}),
            "b.jpg": picture((400, 300), kind="JPEG"),
            "c.txt": "one\r\ntwö\r\n".encode("utf-16"),
            "d.bin": b"\0\1\2",
        }
    )
    box.sh("mv e.txt f.txt")
    lines = box.output("diff", "ws", "--rich").splitlines()
    for line in [
        "~ row 1 (edit), size: 1 -> 2",
        "- row 2: name: gone | size: 1 | checksum: 1ad5be0d",
        "+ row 2: name: new/x | size: 1 | checksum: 1ad5be0d",
        "- 320 x 200 pixels",
        "+ 400 x 300 pixels",
        "+ twö",
        "# it is binary, in no format that can be shown: 2 bytes -> 3 bytes",
        "A e.txt => f.txt (text)",
        "# its content is the same",
    ]:
        assert line in lines


CLEAN = 'id,name,price\n1,"Tea, green",3\n2,"Two\nlines",4\n3,Café,5\n'
SAVED = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace("; ", ", "),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", "),
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("3\n", "3\n\n,,\n") + "\n\n",
    "title": lambda text: "Prices\nExported on,2025-01-01\n\n" + text,
    "padded title": lambda text: "Prices,,\n,,\n" + text,
    "sep": lambda text: "sep=,\n" + text,
    "no last end": lambda text: text.rstrip("\n"),
    "trailing delimiters": lambda text: text.replace("\n", ",\n").replace(",\nlines", "\nlines"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_csv_gives_the_same_result_however_it_is_saved(box, save):
    ours = CLEAN.replace('lines",4', 'lines",9')
    theirs = CLEAN.replace("Two", "Deux").replace("Café", "Thé") + "4,Milk,1\n"
    box.create({"a.csv": save(CLEAN)}, ours={"a.csv": save(ours)}, theirs={"a.csv": save(theirs)})
    assert box.output("diff", "theirs", "--rich").splitlines()[:5] == [
        "M a.csv (csv)",
        "@@ 2 rows modified, 1 added",
        "~ row 3 (2), name: Two\\nlines -> Deux\\nlines",
        "~ row 4 (3), name: Café -> Thé",
        "+ row 5: id: 4 | name: Milk | price: 1",
    ]
    assert box.sandfs("merge", "ours", "theirs").stderr == "a.csv: merged by row and cell\n"
    merged = save(theirs.replace('lines",4', 'lines",9'))
    assert box.bytes("a.csv", "ours") == (merged if isinstance(merged, bytes) else merged.encode())


def test_a_sorted_csv_has_moved_rows_and_no_changed_cells(box):
    rows = [f"{n},x{n % 7}\n" for n in range(500)]
    found = box.compare("a.csv", "id,v\n" + "".join(rows), "id,v\n" + "".join(reversed(rows)))
    assert found.lines[1:3] == ["@@ 499 rows moved", "# not compared: quoting and empty rows"]


def test_damaged_and_encrypted_files_are_named_and_the_rest_goes_on(box, office):
    password = 'pdf:writer_pdf_Export:{"EncryptFile":{"type":"boolean","value":"true"},"DocumentOpenPassword":{"type":"string","value":"secret"}}'  # noqa: E501
    [locked] = office("docx", password, word())
    [plain] = office("docx", "pdf", word())
    rows = database("create table t(a);" + "insert into t values (randomblob(999));" * 6)
    box.create({"a.xlsx": workbook(), "g.csv": "a,b\n1,2\n"})
    box.put(
        {
            "a.xlsx": workbook()[:-200],
            "b.docx": "An agent wrote text here.\n",
            "c.pdf": locked,
            "d.pdf": plain[:300],
            "e.db": rows[:4096] + trees.noise(len(rows) - 4096),
            "f.docx": with_password(word()),
            "f.xlsx": with_password(workbook()),
            "g.csv": 'a,b\n1,"2\n',
            "h.ipynb": "[" * 100_000,
            "i.sqlite": trees.noise(4096),
            "z.txt": "fine\n",
        }
    )
    found = {it["path"][1:]: it for it in box.json("diff", "ws", "--rich")}
    assert {name: it["status"] for name, it in found.items()} == {
        **dict.fromkeys(["a.xlsx", "b.docx", "d.pdf", "e.db", "g.csv", "h.ipynb"], "damaged"),
        **dict.fromkeys(["c.pdf", "f.docx", "f.xlsx", "i.sqlite"], "encrypted"),
        "z.txt": "changed",
    }
    assert found["a.xlsx"]["notes"][0].startswith("the new version is damaged")
    assert "it holds plain text" in found["b.docx"]["notes"][0]
    assert "the quote that opens on line 2 is never closed" in found["g.csv"]["notes"][0]
    assert found["g.csv"]["sections"][0]["lines"][-1]["text"] == '1,"2'


def bomb(megabytes):
    """Returns a small Word file with one paragraph that unpacks to this size."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        link = '<Relationship Type="x/officeDocument" Target="d.xml"/>'
        file.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        file.writestr("d.xml", f"<p><t>{'a' * (megabytes << 20)}</t></p>")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("SANDFS_PARSER_SIZE", "256K", "it is larger than 0.25 MiB"),
        ("SANDFS_PARSER_MEMORY", "64M", "it needed over 64 MiB of memory"),
        ("SANDFS_PARSER_TIMEOUT", "0.02", "it took longer than 20ms"),
    ],
)
def test_a_parser_is_stopped_at_its_limits_and_the_daemon_stays(box, variable, value, said):
    box.set(**{variable: value})
    box.create({})
    box.put({"bomb.docx": bomb(200), "z.txt": "fine\n"})
    pid = box.json("daemon", "status")["pid"]
    first, second = box.json("diff", "ws", "--rich")
    assert (first["status"], second["status"]) == ("over_limit", "changed")
    assert first["notes"][0].startswith(f"{said}; {variable} raises")
    assert box.json("daemon", "status")["pid"] == pid


def test_a_file_s_text_cannot_forge_a_line_or_reach_the_terminal(box):
    found = box.compare("a\nM b.csv", "k,v\n1,a\n", 'k,v\n1,"\x1b[2J\n+ row 9\u202e"\n')
    assert found.lines[0] == 'M "a\\nM b.csv" (csv)'
    assert changes(found) == ["~ row 2 (1), v: a -> \\u{1b}[2J\\n+ row 9\\u{202e}"]


def test_the_plain_diff_stays_a_patch_and_points_to_the_rich_one(box):
    box.create({"a.xlsx": workbook(), "a.csv": "a,b\n1,2\n"})
    box.put({"a.xlsx": with_cells(workbook(), B2=1), "a.csv": "a,b\n1,3\n"})
    assert "--rich shows the cells" in box.sandfs("diff", "ws").stderr
    copy = trees.fill(box.fresh_path(), box.on_disk())
    box.call_bytes(
        "git", "-C", copy, "apply", stdin=box.sandfs_bytes("diff", "ws", "--binary").stdout
    )
    assert trees.files(copy) == trees.files(box.copy())


@pytest.mark.parametrize("is_saved", [True, False])
def test_python_has_the_same_diff_as_objects(box, is_saved):
    box.create({"a.xlsx": workbook()})
    new = with_cells(workbook(), B2=1350)
    box.put({"a.xlsx": new})
    with sandfs.Workspace.open("ws") if is_saved else sandfs.Workspace() as ws:
        if not is_saved:
            ws.mount("/", sandfs.DirSource(box.project))
            ws.write("a.xlsx", new)
        assert ws.diff(rich=True) == box.output("diff", "ws", "--rich")
        [file] = ws.rich_diff()
        [cell] = [cell for cell in file.sections[0].rows[0].cells if cell.changed]
        assert (file.path, cell.address, cell.old, cell.new) == ("/a.xlsx", "B2", "1200", "1350")
        assert ws.rich_diff(ws.snapshot()) == []
