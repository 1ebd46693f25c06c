"""Python sources that record their calls, and whose reads a test can hold up."""

import asyncio
import threading

import sandfs
from harness.settings import TIMEOUT


class Files:
    """A source of `files`, by their absolute paths. Reading a value that is an exception raises it.

    Reads wait while the event `gate` is clear. The event `entered` is set when one has begun.
    """

    def __init__(self, files, sized=False):
        self.files, self.sized, self.calls = dict(files), sized, []
        self.gate, self.entered = threading.Event(), threading.Event()
        self.gate.set()

    @property
    def reads(self):
        return [call[1:] for call in self.calls if call[0] != "list"]

    def list(self, path):
        self.calls.append(("list", path))
        prefix, entries = path.rstrip("/") + "/", {}
        for file, content in self.files.items():
            if file.startswith(prefix):
                name, below, _ = file[len(prefix) :].partition("/")
                size = len(content) if self.sized else None
                entries[name] = sandfs.DirEntry(name, "dir" if below else "file", size)
        return entries.values()

    def begin(self, *call):
        self.calls.append(call)
        self.entered.set()

    def content(self, path):
        if isinstance(self.files[path], BaseException):
            raise self.files[path]
        return self.files[path]

    def read(self, path):
        self.begin("read", path)
        self.gate.wait(TIMEOUT)
        return self.content(path)


class AsyncFiles(Files):
    """The same source with `async` methods. `loops` holds the event loop of each read."""

    def __init__(self, files, sized=False):
        super().__init__(files, sized)
        self.loops = []

    async def list(self, path):
        return super().list(path)

    async def read(self, path):
        self.loops.append(asyncio.get_running_loop())
        self.begin("read", path)
        while not self.gate.is_set():
            await asyncio.sleep(0.005)
        return self.content(path)


class Tickets(Files):
    """A source that can be written. Reading a missing file raises `missing`."""

    missing = FileNotFoundError

    @property
    def changes(self):
        return [call for call in self.calls if call[0] in ("write", "remove")]

    def content(self, path):
        if path not in self.files:
            raise self.missing(path)
        return super().content(path)

    def write(self, path, data):
        self.calls.append(("write", path))
        self.files[path] = data

    def remove(self, path):
        self.calls.append(("remove", path))
        del self.files[path]


class AsyncTickets(Tickets):
    """Has `async` methods, and reports a missing file as a `dict` does."""

    missing = KeyError

    async def write(self, path, data):
        super().write(path, data)

    async def remove(self, path):
        super().remove(path)
