"""Boxes that stand for other machines, each with a home and a cache of its own."""

import itertools
import os

from harness import trees
from harness.box import Box

SHARED_VARIABLES = ("AWS_", "SANDFS_NETWORK_TIMEOUT")


class Machine(Box):
    def publish(self, ws, ref, *flags):
        """Returns the JSON of a publish."""
        return self.json("publish", ws, ref, *flags)

    def texts(self, ws):
        return trees.texts(self.copy(ws))

    def create(self, name, files):
        """Makes a workspace of a new folder `project` with these files."""
        self.sandfs("create", name, trees.fill(self.project, files))


class Machines:
    """Calling it gives a new machine, with the bucket's settings that the test's box has now."""

    def __init__(self, box):
        self.box = box
        self.numbers = itertools.count()

    def __call__(self):
        folder = self.box.dir / f"m{next(self.numbers)}"
        folder.mkdir()
        machine = Machine(folder, self.box.stack)
        machine.env |= {k: v for k, v in os.environ.items() if k.startswith(SHARED_VARIABLES)}
        return machine

    def fetch(self, *refs):
        """Returns the files of each published workspace, as read with an empty cache."""
        reader = self()
        found = [trees.files(reader.copy(ref)) for ref in refs]
        reader.stop_daemon()
        return found
