"""The review page in Chromium. After each action the tests look at the files on the disk."""

import json
import os
import re
import sys

import pytest
import sandfs
from documents import notebook, picture, with_cells, word, workbook
from harness import trees
from harness.processes import wait_until
from playwright.sync_api import expect

CODE = "".join(f"def step_{n}():\n    return {n}\n\n\n" for n in range(1, 7))
PRICES = "id,name,price\n1,Tea,3\n2,Milk,1\n"


def edited(*numbers, to="00"):
    text = CODE
    for number in numbers:
        text = text.replace(f"return {number}\n", f"return {number}{to}\n")
    return text


def read(box, name):
    return (box.project / name).read_bytes().decode()


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def tick(page, name):
    page.get_by_role("checkbox", name=f"Take {name}", exact=True).check()


def open_file(page, path, attempt):
    click(page, "Overview", "link")
    click(page, f"Open {path} in {attempt}", "link")
    expect(page.locator(".file-head h2")).to_contain_text(path)


def apply(page):
    click(page, "Apply")
    expect(page.get_by_role("button", name="Undo apply")).to_be_visible()


def undo(page):
    click(page, "Undo apply")
    expect(page.get_by_text("The source is as it was before that apply.")).to_be_visible()


def test_attempts_stand_side_by_side_and_update_while_agents_work(box, page):
    trees.fill(box.project, {"app.py": CODE, "b": "1"})
    box.host("git init -q; git add .; git commit -qm first")
    box.create({}, one={"app.py": edited(1), "b": "2"}, two={"app.py": edited(2), "b": "2"})
    box.sandfs("run", "one", "--", "git", "commit", "-qam", "Scale the first step")
    box.sandfs("run", "two", "--", "sh", "-c", "exit 3", status=3)
    box.stop_daemon()
    page.goto(box.review().url)
    one, two = (page.get_by_role("group", name=name) for name in ["one", "two"])
    expect(one).to_contain_text(
        re.compile("2 files.*exit 0.*git commit.*1 commit.*Scale the first step")
    )
    expect(two).to_contain_text(re.compile(r"\+2−2exit 3sh -c 'exit 3'"))
    expect(page.locator(".rows .path")).to_have_text(["app.pyoverlap", "bidentical"])
    assert "token" not in page.url

    box.sandfs("fork", "ws", "three")
    box.sandfs("run", "three", "--detach", "--", "sh", "-c", "echo hi > late.txt; sleep 600")
    expect(page.get_by_role("group", name="three")).to_contain_text("running")
    expect(page.get_by_role("link", name="Open late.txt in three")).to_be_visible()
    page.get_by_label("Only overlaps").check()
    expect(page.locator(".rows .row")).to_have_count(2)


def test_hunks_and_files_of_several_attempts_are_applied_and_undone(box, page):
    box.create(
        {"app.py": CODE, "prices.csv": PRICES, "old.txt": "old\n"},
        one={"app.py": edited(1, 3), "prices.csv": PRICES.replace("Tea", "Chai"), "skip": "1"},
        two={"app.py": edited(4), "prices.csv": PRICES.replace(",3", ",4"), "old.txt": None},
    )
    trees.fill(box.project, {"app.py": edited(6)})
    before = box.on_disk()
    page.goto(box.review("one", "two").url)
    tick(page, "all of two")
    tick(page, "prices.csv in one")
    open_file(page, "app.py", "one")
    tick(page, "hunk 2")
    expect(page.locator("#tray")).to_contain_text("4 files and 1 hunk ticked in 2 attempts")
    click(page, "Preview")
    expect(page.get_by_text("3 files will change")).to_be_visible()
    expect(page.get_by_text("prices.csv: merged by row and cell")).to_be_visible()
    expect(page.locator(".text.added")).to_have_text(["    return 300", "    return 400"])
    assert box.on_disk() == before

    apply(page)
    assert sorted(box.on_disk()) == ["app.py", "prices.csv"]
    assert (read(box, "app.py"), read(box, "prices.csv")) == (
        edited(3, 4, 6),
        PRICES.replace("Tea,3", "Chai,4"),
    )
    assert box.text("app.py", "one") == edited(1, 3)
    undo(page)
    assert box.on_disk() == before
    wait_until(lambda: box.names() == ["one", "two", "ws"])


def test_one_attempt_s_applied_hunks_stop_being_its_changes(box, page):
    box.create({"app.py": CODE}, one={"app.py": edited(1, 3)})
    page.goto(box.review("one").url)
    open_file(page, "app.py", "one")
    tick(page, "hunk 1")
    click(page, "Preview")
    apply(page)
    assert read(box, "app.py") == edited(1)
    open_file(page, "app.py", "one")
    expect(page.locator(".text.added")).to_have_text(["    return 300"])
    undo(page)
    assert read(box, "app.py") == CODE
    expect(page.locator(".text.added")).to_have_count(2)


def test_conflicts_between_picks_are_resolved_in_the_preview(box, page):
    book = workbook()
    box.create(
        {"app.py": CODE.replace("\n", "\r\n"), "b.xlsx": book},
        one={
            "app.py": edited(1, 3, 5, to="1").replace("\n", "\r\n"),
            "b.xlsx": with_cells(book, B2=1),
        },
        two={
            "app.py": edited(1, 3, to="2").replace("\n", "\r\n"),
            "b.xlsx": with_cells(book, B2=2),
        },
        three={"app.py": edited(6).replace("\n", "\r\n")},
    )
    page.goto(box.review("one", "two", "three").url)
    for name in ["one", "two", "three"]:
        tick(page, f"all of {name}")
    click(page, "Preview")
    expect(page.get_by_text("Resolve 2 conflicts first")).to_contain_text("The picks of three")
    expect(page.get_by_role("button", name="Apply", exact=True)).to_be_disabled()
    first, second = (page.get_by_role("group", name="Conflicting lines").nth(n) for n in range(2))
    first.get_by_role("button", name="Take two").click()
    expect(page.get_by_role("button", name="Save the resolution")).to_be_disabled()
    second.get_by_role("button", name="Edit").click()
    page.get_by_label("Resolved lines").fill("    return 3999")
    click(page, "Save the resolution")
    expect(page.locator(".edited")).to_have_text("12")
    click(page, "Whole file from two")
    apply(page)
    expected = (
        edited(6).replace("n 1\n", "n 12\n").replace("n 3\n", "n 3999\n").replace("n 5\n", "n 51\n")
    )
    assert read(box, "app.py") == expected.replace("\n", "\r\n")
    assert (box.project / "b.xlsx").read_bytes() == box.bytes("b.xlsx", "two")
    assert box.json("status", "one")["conflicts"] == []


def test_a_conflict_with_the_folder_is_resolved_without_touching_the_attempt(box, page):
    box.create({"app.py": CODE})
    box.text("app.py")
    box.put({"app.py": edited(1, 3, to="1")})
    trees.fill(box.project, {"app.py": edited(1, to="2")})
    page.goto(box.review("ws").url)
    tick(page, "all of ws")
    click(page, "Preview")
    click(page, "Keep the source")
    click(page, "Save the resolution")
    apply(page)
    assert read(box, "app.py") == edited(3, to="1").replace("n 1\n", "n 12\n")
    assert box.text("app.py") == edited(1, 3, to="1")


def test_an_attempt_s_own_conflict_is_resolved(box, page):
    box.create({"a": "1\n"}, one={"a": "2\n"}, two={"a": "3\n"})
    box.error("merge", "one", "two", status=3)
    page.goto(box.review().url)
    click(page, "1 conflict", "link")
    click(page, "Both")
    click(page, "Save the resolution")
    expect(page.get_by_text("one has no conflicts")).to_be_visible()
    assert (box.text("a", "one"), read(box, "a")) == ("2\n3\n", "1\n")


def test_nothing_is_applied_that_changed_after_it_was_seen(box, page):
    box.create({"app.py": CODE, "b": "1\n"}, one={"app.py": edited(1, 3), "b": "2\n"})
    before = box.on_disk()
    page.goto(box.review("one").url)
    tick(page, "b in one")
    open_file(page, "app.py", "one")
    tick(page, "hunk 1")
    box.put({"app.py": edited(1, 4), "b": "sneaked\n"}, "one")
    expect(page.get_by_text("b changed after you ticked it")).to_be_visible()
    expect(page.get_by_text("changed while you were reading")).to_be_visible()
    expect(page.locator("#tray")).to_contain_text("1 hunk ticked")

    click(page, "Preview")
    expect(page.get_by_text("1 file will change")).to_be_visible()
    # The page must not learn of this edit in time, so that the server has to refuse.
    page.route("**/api/poll", lambda route: None)
    box.put({"app.py": edited(1, to="666")}, "one")
    click(page, "Apply")
    expect(page.get_by_text("it has changed since it was reviewed")).to_be_visible()
    assert box.on_disk() == before


def test_an_edit_in_the_folder_after_the_preview_is_never_overwritten(box, page):
    box.create({"app.py": CODE}, one={"app.py": edited(1)})
    page.goto(box.review("one").url)
    tick(page, "all of one")
    click(page, "Preview")
    expect(page.get_by_text("1 file will change")).to_be_visible()
    trees.fill(box.project, {"app.py": edited(1, to="7")})
    click(page, "Apply")
    expect(page.get_by_text("nothing was written; preview again")).to_be_visible()
    assert (read(box, "app.py"), box.text("app.py", "one")) == (edited(1, to="7"), edited(1))


def test_a_document_that_is_open_is_written_only_after_a_warning(box, page):
    box.create({"a.docx": word()}, one={"a.docx": word(["New"])})
    trees.fill(box.project, {".~lock.a.docx#": "someone"})
    before = box.on_disk()
    page.goto(box.review("one").url)
    tick(page, "all of one")
    click(page, "Preview")
    click(page, "Apply")
    click(page, "Cancel")
    assert box.on_disk() == before
    click(page, "Apply")
    click(page, "Write it anyway")
    expect(page.get_by_role("button", name="Undo apply")).to_be_visible()
    assert (box.project / "a.docx").read_bytes() == box.bytes("a.docx", "one")


def test_the_timeline_shows_each_step_and_restores(box, page):
    box.create({"a": "0\n", "b": "0\n"})
    for number in (1, 2):
        box.sandfs("run", "ws", "--", "sh", "-c", f"echo {number} | tee a b")
    box.sandfs("mount", "ws", "live", "--via", "copy")

    def live():
        return [(box.dir / "live" / name).read_text().strip() for name in "ab"]

    page.goto(box.review("ws").url)
    click(page, "Timeline", "link")
    expect(page.locator(".text.deleted, .text.added")).to_have_text(["1", "2"])
    click(page, "Restore this file")
    expect(page.get_by_text("Restored a in ws.")).to_be_visible()
    assert live() == ["1", "2"]
    page.get_by_role("link", name="echo 1").click()
    expect(page.locator(".text.deleted, .text.added")).to_have_text(["0", "1"])
    click(page, "Restore to before this step")
    click(page, "Restore")
    restored = page.locator(".toast", has_text="Restored ws.")
    expect(restored).to_be_visible()
    assert live() == ["0", "0"]
    restored.get_by_role("button", name="Undo").click()
    wait_until(lambda: live() == ["1", "2"])

    open_file(page, "b", "ws")
    click(page, "Revert")
    wait_until(lambda: live() == ["1", "0"])
    assert read(box, "a") == "0\n"


def test_lines_tables_and_pictures_are_shown_as_such(box, page):
    files = {
        "app.py": CODE,
        "b.xlsx": workbook(),
        "c.png": picture(),
        "d.docx": word(),
        "e.csv": PRICES,
    }
    changed = {
        "app.py": edited(6),
        "b.xlsx": with_cells(workbook(), B2=1350),
        "c.png": picture((400, 200)),
    }
    changed |= {
        "d.docx": word(["Project brief", "The launch is planned for May."]),
        "e.csv": PRICES + "3,Rye,2\n",
    }
    box.create(files, one=changed | {"f.xlsx": workbook()[:99]})
    page.goto(box.review("one").url)
    open_file(page, "app.py", "one")
    expect(page.locator(".text mark")).to_have_text(["6", "600"])
    expect(page.locator(".text.added .syntax-keyword")).to_have_text("return")
    expect(page.locator("tr:has(.text.deleted):has(.text.added)")).to_have_count(1)
    click(page, "Unified")
    expect(page.locator("tr:has(.text.deleted):has(.text.added)")).to_have_count(0)
    click(page, "Show 18 unchanged lines")
    expect(page.get_by_text("step_1")).to_be_visible()

    click(page, "b.xlsx", "link")
    expect(page.locator("td.edited[title=B2] > *")).to_have_text(["1200", "1350"])
    expect(page.get_by_text("not compared: formatting")).to_be_visible()
    click(page, "c.png", "link")
    page.wait_for_selector("img[alt=After]")
    assert page.locator("img").evaluate_all(
        "all => Promise.all(all.map(it => it.decode().then(() => it.naturalWidth)))"
    ) == [320, 400]
    click(page, "Slider")
    page.get_by_role("slider").fill("20")
    expect(page.locator(".over")).to_have_css("clip-path", "inset(0px 0px 0px 20%)")
    click(page, "d.docx", "link")
    expect(page.locator(".text mark")).to_have_text(["March", "May"])
    click(page, "e.csv", "link")
    expect(page.locator("tr.added td")).to_have_text(["3", "Rye", "2"])
    click(page, "Lines")
    expect(page.get_by_role("checkbox", name="Take hunk 1")).to_be_visible()
    click(page, "f.xlsx", "link")
    expect(page.locator(".problem")).to_contain_text("it is damaged")


def test_comments_become_a_prompt_and_outlast_the_server(box, page):
    box.create(
        {"app.py": CODE, "b.csv": PRICES},
        one={"app.py": edited(2), "b.csv": PRICES.replace(",3", ",4")},
    )
    first = box.review("one")
    page.goto(first.url)
    open_file(page, "app.py", "one")
    click(page, "Comment on new line 5")
    page.get_by_role("button", name="Comment on new line 6").click(modifiers=["Shift"])
    page.keyboard.type("Why 200?")
    # An update must not take the text or the focus away.
    box.put({"app.py": edited(2, 6)}, "one")
    expect(page.get_by_text("changed while you were reading")).to_be_visible()
    page.keyboard.type(" Explain.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".comment p")).to_have_text("Why 200? Explain.")
    click(page, "b.csv", "link")
    click(page, "Comment on row 2")
    page.keyboard.type("Too dear.")
    click(page, "Save comment")
    expect(page.locator(".comment p")).to_have_text("Too dear.")

    first.process.kill()
    page.goto(box.review("one").url)
    page.get_by_role("link", name="Comments").click()
    click(page, "Copy as a prompt")
    expect(page.get_by_text("Copied the prompt for one.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").split("\n\n", 1)[1] == (
        "1. app.py, lines 5-6\n```\n  def step_2():\n-     return 2\n+     return 200\n```\n"
        "Why 200? Explain.\n\n"
        "2. b.csv, row 2\n```\nid: 1\nname: Tea\nprice: 4 (was 3)\n```\nToo dear.\n"
    )
    assert box.changes("one") == ["M app.py", "M b.csv"]


def test_a_whole_review_works_from_the_keyboard(box, page):
    box.create(
        {"a.py": CODE, "b.py": CODE},
        one={"a.py": edited(1), "b.py": edited(2, 4)},
        two={"c": "new"},
    )
    page.goto(box.review("one", "two").url)
    expect(page.locator(".rows .row")).to_have_count(3)

    def press(keys, then):
        page.keyboard.type(keys)
        expect(page.get_by_role("checkbox", name=then, exact=True)).to_be_visible()

    press("jo", "Take hunk 1")
    press("j", "Take hunk 2")
    press("nnx]", "Take c")
    expect(page.get_by_role("checkbox", name="Take this file")).to_be_visible()
    page.keyboard.type("xa")
    page.get_by_role("button", name="Apply", exact=True).press("Enter")
    expect(page.get_by_role("button", name="Undo apply")).to_be_visible()
    assert [read(box, name) for name in ["a.py", "b.py", "c"]] == [CODE, edited(4), "new"]
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.keyboard.type("t?")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


def test_an_agent_s_text_never_runs(box, page):
    attack = "<img src=x onerror=alert(1)><script>alert(2)</script>"
    book = json.loads(notebook(attack))
    bundle = {"text/html": attack, "application/javascript": "alert(3)", "text/plain": attack}
    book["cells"][0]["outputs"] = [{"output_type": "display_data", "data": bundle, "metadata": {}}]
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(4)">'
    svg += "<script>alert(5)</script></svg>"
    odd = os.fsdecode(b"latin-\xe9\n.txt")
    files = {
        "<img src=x onerror=alert(6)>.html": attack + "\u202e",
        "b.svg": svg,
        "c.ipynb": json.dumps(book),
    }
    files |= {"d.csv": f"{attack},b\n{attack},1\n", "e.docx": word([attack]), odd: attack}
    box.create({}, one=files)
    box.sandfs("run", "one", "--", "echo", attack)
    requested = []
    page.on("request", lambda it: requested.append(it.url))
    page.goto(box.review("one").url)
    expect(page.locator(".command code")).to_contain_text(attack)
    tick(page, "all of one")
    page.keyboard.type("2")
    for name in ["alert(6)>.html", "b.svg", "c.ipynb", "d.csv", "e.docx", "latin-\\xe9\\n.txt"]:
        expect(page.locator(".file-head h2")).to_contain_text(name)
        if name == "b.svg":
            expect(page.locator("img")).to_have_attribute("src", re.compile("^data:image/svg"))
        else:
            expect(page.locator(".file-body")).to_contain_text(
                attack + "‹U+202E›" * name.endswith("html")
            )
        expect(page.locator("main script, main svg, main iframe, main img[onerror]")).to_have_count(
            0
        )
        page.keyboard.type("j")
    assert not any(
        url.endswith("/x") or not url.startswith(("http://127.0.0.1:", "data:"))
        for url in requested
    )
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    click(page, "Preview")
    apply(page)
    assert box.on_disk() == trees.files(box.copy("one"))


def test_the_empty_and_the_error_states_say_what_to_do(box, page):
    server = box.review()
    page.goto(server.url.split("#")[0])
    expect(page.get_by_text("Open the link that")).to_be_visible()
    page.goto(server.url)
    expect(page.get_by_text("There is no workspace to review")).to_be_visible()
    box.create({"a": "1"})
    expect(page.get_by_text("No changes yet")).to_be_visible()
    for key, said in zip(
        "2345", ["no changes", "no steps yet", "no conflicts", "No comments yet"], strict=True
    ):
        page.keyboard.type(key)
        expect(page.get_by_text(said)).to_be_visible()
    box.put({"a": "2"})
    page.keyboard.type("1")
    tick(page, "a in ws")
    click(page, "Preview")
    expect(page.get_by_text("1 file will change")).to_be_visible()
    server.process.kill()
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    # The daemon deletes the preview's workspace although the server was killed.
    wait_until(lambda: box.names() == ["ws"])


def test_thousands_of_files_are_listed_without_building_a_row_for_each(box, page):
    box.create({}, one={f"d{n // 100:02}/f{n:04}": f"{n}\n" for n in range(5000)})
    page.goto(box.review("one").url)
    expect(page.get_by_text("5,000 changed files")).to_be_visible()
    assert page.locator(".rows .row").count() < 100
    page.locator(".matrix").evaluate("list => list.scrollTop = list.scrollHeight")
    click(page, "Open d49/f4999 in one", "link")
    expect(page.locator(".tree .row.open")).to_be_in_viewport()
    page.get_by_label("Filter files").fill("d49")
    tick(page, "d49/")
    click(page, "Preview")
    apply(page)
    assert sorted(box.on_disk()) == [f"d49/f{n}" for n in range(4900, 5000)]


def test_a_rollout_over_a_python_source_is_reviewed_without_it_and_applied_with_it(box, page):
    tickets = {"/T-1": CODE.encode()}

    class Tickets:
        def list(self, path):
            return [sandfs.DirEntry("T-1")]

        read = staticmethod(tickets.__getitem__)
        write = staticmethod(tickets.__setitem__)

    rollout = f"""
import sandfs
class Tickets:
    def list(self, path): return [sandfs.DirEntry("T-1")]
    def read(self, path): return {CODE!r}
sandfs.Workspace.create("ws", Tickets()).fork("one").write("/T-1", {edited(1)!r})
"""
    box.call(sys.executable, "-c", rollout)
    page.goto(box.review("one").url)
    open_file(page, "T-1", "one")
    expect(page.get_by_text("100").first).to_be_visible()
    sandfs.Workspace.create("ws", Tickets())
    tickets["/T-1"] = edited(6).encode()
    click(page, "Overview", "link")
    tick(page, "all of one")
    page.get_by_role("button", name="Preview").click()
    apply(page)
    assert tickets == {"/T-1": edited(1, 6).encode()}
