"""A box for git, bucket and archive sources, and servers for git and S3 on loopback."""

import pytest
import s3_server
import sandfs
from bucket import Bucket, make_client
from git_server import GitServer
from harness import trees
from harness.box import SharedBox
from harness.repository import Repository
from loopback import Proxy
from machines import Machines

# In seconds. It is below the default of SANDFS_NETWORK_TIMEOUT, so a command that ignores the
# variable fails the test.
SHORT_TIMEOUT = 25


class SourcesBox(SharedBox):
    """`printed` holds all that its programs have written to stdout and stderr."""

    printed = b""

    def call_bytes(self, *words, **options):
        ran = super().call_bytes(*words, **options)
        self.printed += ran.stdout + ran.stderr
        return ran

    def shorten_timeouts(self):
        self.set(SANDFS_NETWORK_TIMEOUT=1)
        self.timeout = SHORT_TIMEOUT

    def create(self, source, *flags, name="ws"):
        """Makes a workspace of a source, and returns the command's notes."""
        return self.sandfs("create", name, source, *flags).stderr

    def open(self, ws="ws"):
        """Opens a workspace with the Python package, until the test ends."""
        return self.stack.enter_context(sandfs.Workspace.open(ws))

    def ls(self, path="/", ws="ws"):
        return sorted(self.sh(f"ls '{path}'", ws).splitlines())

    def unreadable(self, path, ws="ws"):
        """Returns the message of a read that must fail."""
        return self.error("pull", ws, path, self.fresh_path())

    def tree(self, ws="ws"):
        return trees.tree(self.copy(ws))

    def texts(self, ws="ws"):
        return trees.texts(self.copy(ws))

    def archived(self, repository, revision="HEAD"):
        """Returns the tree that `git archive` gives."""
        return trees.tree(repository.export(self.fresh_path(), revision))

    def warnings(self, ws="ws"):
        return self.json("status", ws)["warnings"]

    def leaks(self, secret):
        """Returns where a secret shows: in the output so far, in descriptions, or in the home."""
        for words in [["list"], ["status", "ws"], ["log", "ws", "--reads"], ["mapping", "ws"]]:
            self.sandfs(*words)
            self.sandfs("--json", *words)
        self.stop_daemon()
        places = {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}
        places["the output"] = self.printed
        return [place for place, content in places.items() if secret.encode() in content]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that need SeaweedFS, before `-m` selects among them."""
    for item in items:
        if "s3" in item.fixturenames:
            item.add_marker(pytest.mark.seaweedfs)


@pytest.fixture
def box(box_dir, cleanup, monkeypatch):
    box = SourcesBox(box_dir, cleanup, monkeypatch)
    box.set(SANDFS_PROGRAM=box.program)
    return box


@pytest.fixture
def machines(box):
    return Machines(box)


@pytest.fixture
def remote(box):
    """A remote in a folder that does not exist yet."""
    return f"remote:{box.dir}/shared"


@pytest.fixture
def repo(box):
    """The repository `repo`, with one commit of `PROJECT`."""
    return Repository.init(box.dir / "repo", trees.PROJECT)


@pytest.fixture
def server(box):
    """Serves each repository of the box under its folder's name."""
    with GitServer(box.dir) as server:
        yield server


@pytest.fixture(params=["path", "url"])
def place(request, repo):
    """Where `repo` is: once as a path, and once as a URL."""
    if request.param == "path":
        return str(repo.path)
    return request.getfixturevalue("server").url + "/repo"


@pytest.fixture(scope="session")
def s3():
    """A client of SeaweedFS, which runs until the last test has ended."""
    with s3_server.serve() as endpoint:
        yield make_client(endpoint)


@pytest.fixture
def bucket(request, box, s3):
    # The hook above cannot see a test that gets this fixture through `getfixturevalue`.
    assert request.node.get_closest_marker("seaweedfs"), "mark this test with `seaweedfs`"
    with Proxy(s3.meta.endpoint_url) as proxy:
        box.set(AWS_ENDPOINT_URL=proxy.url, AWS_REGION=s3_server.REGION)
        box.set(AWS_ACCESS_KEY_ID=s3_server.ACCESS_KEY, AWS_SECRET_ACCESS_KEY=s3_server.SECRET_KEY)
        # If the keys get lost, sandfs must not ask the machine's own metadata service.
        box.set(AWS_METADATA_ENDPOINT=proxy.url)
        yield Bucket(s3, proxy)
