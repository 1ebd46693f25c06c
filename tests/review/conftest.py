"""A box with a project and attempts on it, LibreOffice, and a browser."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from harness import trees
from harness.box import SharedBox
from harness.settings import TIMEOUT
from playwright.sync_api import expect, sync_playwright

# These keep Chromium from calling its maker.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class ReviewBox(SharedBox):
    def create(self, files, **attempts):
        """Makes the workspace `ws` of a project, and for each attempt a fork with those edits."""
        trees.fill(self.project, files)
        self.sandfs("create", "ws", "./project")
        for name, edits in attempts.items():
            self.sandfs("fork", "ws", name)
            self.put(edits, name)

    def put(self, files, ws="ws"):
        """Writes files into a workspace, as one step. None deletes one."""
        written = {name: content for name, content in files.items() if content is not None}
        if written:
            self.sandfs("push", ws, f"{trees.fill(self.fresh_path(), written)}/.", "/")
        for name in files.keys() - written.keys():
            self.sandfs("sh", ws, "-n", "-c", 'rm -r -- "$1"', "--", name)

    def text(self, path, ws="ws"):
        return self.bytes(path, ws).decode()

    def on_disk(self):
        return trees.files(self.project)

    def compare(self, name, old, new):
        """Returns the rich diff of one file between two versions, as text and as JSON."""
        self.create({} if old is None else {name: old})
        self.put({name: new})
        [found] = self.json("diff", "ws", "--rich")
        return SimpleNamespace(**found, lines=self.output("diff", "ws", "--rich").splitlines())

    def review(self, *words):
        """Starts `sandfs review`, and returns the JSON that it prints with its `process`."""
        server = self.spawn_sandfs("review", "--json", *words)
        return SimpleNamespace(**json.loads(server.stdout.readline()), process=server)


@pytest.fixture
def box(box_dir, cleanup, monkeypatch):
    return ReviewBox(box_dir, cleanup, monkeypatch)


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """Has LibreOffice save files again in another format, or in the same."""
    profile = tmp_path_factory.mktemp("profile")

    def convert(extension, target, *contents):
        folder = tmp_path_factory.mktemp("office")
        names = [f"{number}.{extension}" for number in range(len(contents))]
        trees.fill(folder, dict(zip(names, contents, strict=True)))
        words = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", target]
        subprocess.run(
            ["soffice", *words, "--outdir", "out", *names],
            cwd=folder,
            check=True,
            capture_output=True,
            timeout=2 * TIMEOUT,
        )
        return [path.read_bytes() for path in sorted((folder / "out").iterdir())]

    return convert


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    expect.set_options(timeout=TIMEOUT * 500)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script throws, breaks the content policy, or opens an alert."""
    permissions = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(viewport={"width": 1360, "height": 820}, permissions=permissions)
    page = context.new_page()
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    yield page
    context.close()
    assert faults == []
