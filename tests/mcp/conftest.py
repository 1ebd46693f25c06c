"""A box whose workspace is made from a dict of files, and the ways to connect to it."""

import pytest
from harness import trees
from harness.box import Box


class McpBox(Box):
    def fill(self, files, folder=None):
        """Writes files as `trees.fill` does, by default into the project."""
        trees.fill(folder or self.project, files)

    def create(self, files):
        """Makes the workspace `ws` of a project with these files."""
        self.fill(files)
        self.sandfs("create", "ws", "./project")

    def agent(self, files, *flags, **options):
        """Makes the workspace, and connects to a server of it that has these flags."""
        self.create(files)
        return self.connect("ws", *flags, **options)

    def files(self, folder=None):
        """Returns the files of a folder, by default of the workspace, as `fill` takes them."""
        return trees.files(folder or self.copy())


@pytest.fixture
def box(box_dir, cleanup):
    return McpBox(box_dir, cleanup)


@pytest.fixture(params=["stdio-legacy", "stdio-auto", "http-legacy", "http-auto"])
def connection(request):
    """Options of `connect`: each transport, with the old handshake and with the newest protocol."""
    return dict(zip(["transport", "mode"], request.param.split("-"), strict=True))
