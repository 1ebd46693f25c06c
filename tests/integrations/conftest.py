"""One sandfs home for each module, a project for each test, and no telemetry."""

import contextlib
import os
import sys

import pytest
from harness import trees
from harness.box import SharedBox
from harness.repository import Repository
from sandfs import _program

PROJECT = {".gitignore": "build/\n", "app.py": trees.LINES, "src/lib.py": "lib\n"}

os.environ.update(
    LANGSMITH_TRACING="false",
    MSWEA_SILENT_STARTUP="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


def pytest_sessionstart():
    if os.geteuid() == 0:
        pytest.exit('root ignores permissions; run these tests with "scripts/test integrations"', 1)


@pytest.fixture(scope="module", autouse=True)
def box(tmp_path_factory):
    """The suite of deepagents has one sandbox for all its cases, so the home lasts as long."""
    folder = tmp_path_factory.mktemp("box").resolve()
    with pytest.MonkeyPatch.context() as monkeypatch, contextlib.ExitStack() as stack:
        box = SharedBox(folder, stack, monkeypatch, _program.find())
        box.set(PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
        yield box


@pytest.fixture
def project(tmp_path):
    return Repository.init(tmp_path.resolve() / "project", PROJECT).path


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def python(box):
    """Runs a script in another process, and returns what it printed."""
    here = os.path.dirname(__file__)
    return lambda script, *words, **options: (
        box.call(
            "env", f"PYTHONPATH={here}", sys.executable, "-c", script, *words, **options
        ).stdout
    )
