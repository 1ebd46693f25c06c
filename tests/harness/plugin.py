"""The fixtures of every suite."""

import contextlib
import signal

import pytest

from harness.box import Box
from harness.settings import CHECKOUT


def pytest_configure():
    # Under nohup or in the background these signals are ignored, and commands would inherit that.
    # A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def cleanup(monkeypatch):
    """An `ExitStack` that unwinds after the test, while `monkeypatch`'s changes still hold."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def box_dir(tmp_path_factory):
    """An empty folder for the test's box. Its path is short, and has no symlinks."""
    return tmp_path_factory.mktemp("box").resolve()


@pytest.fixture
def box(box_dir, cleanup):
    """A plain box. Most suites replace this fixture with one that gives a subclass."""
    return Box(box_dir, cleanup)


@pytest.fixture
def checkout():
    return CHECKOUT
