"""Documents and data files, as the programs that people use write them."""

import io
import sqlite3
import zipfile

import docx
import nbformat
import openpyxl
import pptx
from msoffcrypto.format.ooxml import OOXMLFile
from nbclient import NotebookClient
from openpyxl.chart import BarChart, Reference
from PIL import Image, ImageDraw

BUDGET = [
    ["Item", "Monthly", "Yearly"],
    ["Rent", 1200, "=B2*12"],
    ["Food", 450.5, "=B3*12"],
    ["Travel", 80, "=B4*12"],
]
BRIEF = ["Project brief", "The launch is planned for March.", "The budget is 40,000 euros."]


def saved(document):
    """Returns the bytes of anything that has a `save` method."""
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def with_password(document):
    buffer = io.BytesIO()
    OOXMLFile(io.BytesIO(document)).encrypt("secret", buffer)
    return buffer.getvalue()


def workbook(rows=BUDGET, chart=False):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Budget"
    for row in rows:
        sheet.append(row)
    if chart:
        bars = BarChart()
        bars.add_data(Reference(sheet, min_col=2, min_row=2, max_row=len(rows)))
        sheet.add_chart(bars, "E2")
    return saved(book)


def edited_workbook(data, edit):
    book = openpyxl.load_workbook(io.BytesIO(data))
    edit(book)
    return saved(book)


def with_cells(data, **cells):
    def edit(book):
        for address, value in cells.items():
            book.active[address] = value

    return edited_workbook(data, edit)


def word(paragraphs=BRIEF, table=(), header=None):
    """Makes a Word file. A paragraph that is None is a page break."""
    document = docx.Document()
    for text in paragraphs:
        document.add_page_break() if text is None else document.add_paragraph(text)
    if table:
        grid = document.add_table(len(table), len(table[0]))
        for row, values in zip(grid.rows, table, strict=True):
            for cell, value in zip(row.cells, values, strict=True):
                cell.text = value
    if header:
        document.sections[0].header.paragraphs[0].text = header
    return saved(document)


def slides(*contents):
    """Makes a presentation. Each slide is a title, a text and notes."""
    deck = pptx.Presentation()
    for title, text, notes in contents:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = text
        if notes:
            slide.notes_slide.notes_text_frame.text = notes
    return saved(deck)


def picture(size=(320, 200), heights=(3, 5, 2), kind="PNG"):
    image = Image.new("RGB", size, "white")
    for number, height in enumerate(heights):
        corners = (30 + 90 * number, size[1] - 30 * height, 100 + 90 * number, size[1] - 10)
        ImageDraw.Draw(image).rectangle(corners, fill="steelblue")
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def notebook(*sources, run=False):
    """Makes a notebook whose cells have the ids `c0`, `c1` and so on. `run` has a kernel run it."""
    cells = [nbformat.v4.new_code_cell(text, id=f"c{n}") for n, text in enumerate(sources)]
    book = nbformat.v4.new_notebook(cells=cells)
    if run:
        NotebookClient(book, kernel_name="python3", allow_errors=True).execute()
    return nbformat.writes(book).encode()


def database(script, data=None):
    connection = sqlite3.connect(":memory:")
    if data:
        connection.deserialize(data)
    connection.executescript(script)
    return connection.serialize()


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()
