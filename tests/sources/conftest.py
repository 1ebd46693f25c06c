"""A temporary folder with a home of its own, and servers for git and S3 on loopback."""

import contextlib
import itertools
import json
import os
import subprocess
import uuid
from pathlib import Path

import boto3
import pytest
import s3_server
import sandfs
import trees
from botocore.config import Config
from git_server import GitServer
from loopback import Proxy

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("SANDFS_TEST_PROGRAM") or CHECKOUT / "target/debug/sandfs")
# In seconds. They only end a hang. The short one is below the default SANDFS_NETWORK_TIMEOUT.
PATIENCE, SHORT_PATIENCE = 120, 25
FOREIGN = ("AWS_", "AZURE_", "GIT_", "GOOGLE_", "SANDFS_", "SSH_", "XDG_", "EMAIL")


class Box:
    """Runs the real command, in this process's environment. The usual workspace is `ws`."""

    def __init__(self, folder, stack, monkeypatch):
        self.dir, self.home, self.stack, self.patch = folder, folder / "home", stack, monkeypatch
        self.numbers, self.printed, self.patience = itertools.count(), b"", PATIENCE

    def set(self, **variables):
        for name, value in variables.items():
            self.patch.setenv(name, str(value))

    def be_impatient(self):
        self.set(SANDFS_NETWORK_TIMEOUT=1)
        self.patience = SHORT_PATIENCE

    def run(self, *words, status=0):
        """Asserts the exit status, unless that is None."""
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": self.patience}
        ran = subprocess.run([PROGRAM, *words], **options)
        self.printed += ran.stdout + ran.stderr
        assert status in (None, ran.returncode), ran
        assert b"panicked" not in ran.stderr, ran
        return ran

    def out(self, *words):
        return self.run(*words).stdout.decode()

    def json(self, *words, status=0):
        return json.loads(self.run("--json", *words, status=status).stdout)

    def error(self, *words, status=1):
        return self.run(*words, status=status).stderr.decode()

    def create(self, source, *flags, name="ws"):
        """Gives its notes."""
        return self.run("create", name, source, *flags).stderr.decode()

    def sh(self, script, workspace="ws"):
        return self.out("sh", workspace, "-c", f"set -e; {script}")

    def ls(self, path="/", workspace="ws"):
        return sorted(self.sh(f"ls '{path}'", workspace).splitlines())

    def fresh_path(self):
        return self.dir / f"copy-{next(self.numbers)}"

    def bytes(self, path, workspace="ws"):
        self.run("pull", workspace, path, copy := self.fresh_path())
        return copy.read_bytes()

    def unreadable(self, path, workspace="ws"):
        """The message of a read that must fail."""
        return self.error("pull", workspace, path, self.fresh_path())

    def copy(self, workspace="ws"):
        self.run("materialize", workspace, copy := self.fresh_path())
        return copy

    def tree(self, workspace="ws"):
        return trees.tree(self.copy(workspace))

    def texts(self, workspace="ws"):
        return trees.texts(self.copy(workspace))

    def archived(self, repository, revision="HEAD"):
        return trees.tree(repository.export(self.fresh_path(), revision))

    def open(self, workspace="ws"):
        return self.stack.enter_context(sandfs.Workspace.open(workspace))

    def changes(self, workspace="ws"):
        return self.out("changes", workspace).splitlines()

    def warnings(self, workspace="ws"):
        return self.json("status", workspace)["warnings"]

    def restart(self):
        self.run("daemon", "stop")

    def leaks(self, secret):
        """Where a secret shows: in the output so far, in descriptions, or in files of the home."""
        for words in [["list"], ["status", "ws"], ["log", "ws", "--reads"], ["mapping", "ws"]]:
            self.run(*words)
            self.run("--json", *words)
        self.restart()
        places = {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}
        places["the output"] = self.printed
        return [place for place, content in places.items() if secret.encode() in content]


@pytest.fixture
def box(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(FOREIGN) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with contextlib.ExitStack() as stack:
        box = Box(tmp_path_factory.mktemp("box").resolve(), stack, monkeypatch)
        box.set(HOME=box.dir, SANDFS_HOME=box.home, SANDFS_PROGRAM=PROGRAM)
        box.set(LC_ALL="C.UTF-8", GIT_CONFIG_NOSYSTEM=1)
        (box.dir / ".gitconfig").write_text("[user]\nname = Tess\nemail = tess@example.com\n")
        monkeypatch.chdir(box.dir)
        stack.callback(os.umask, os.umask(0o022))
        stack.callback(box.run, "daemon", "stop", status=None)
        yield box


@pytest.fixture
def checkout():
    return CHECKOUT


@pytest.fixture
def repo(box):
    """The repository `repo`, with one commit of `PROJECT`."""
    return trees.Repository.init(box.dir / "repo", trees.PROJECT)


@pytest.fixture
def server(box):
    """Serves each repository of the box under its folder's name."""
    with GitServer(box.dir) as server:
        yield server


@pytest.fixture(params=["path", "url"])
def place(request, repo):
    """Where `repo` is, in each of the two ways."""
    if request.param == "path":
        return str(repo.path)
    return request.getfixturevalue("server").url + "/repo"


class Bucket:
    """A prefix of its own. sandfs reaches it through `proxy`, and these methods directly."""

    def __init__(self, client, proxy):
        self.client, self.proxy, self.prefix = client, proxy, uuid.uuid4().hex
        self.url = f"s3://{s3_server.BUCKET}/{self.prefix}"

    def at(self, key):
        return {"Bucket": s3_server.BUCKET, "Key": f"{self.prefix}/{key}"}

    def put(self, objects, **options):
        """None deletes an object."""
        for key, body in objects.items():
            if body is None:
                self.client.delete_object(**self.at(key))
            else:
                self.client.put_object(**self.at(key), Body=body, **options)

    def get(self, key):
        return self.client.get_object(**self.at(key))["Body"].read()

    def keys(self):
        found = self.client.list_objects_v2(Bucket=s3_server.BUCKET, Prefix=f"{self.prefix}/")
        return [it["Key"].removeprefix(f"{self.prefix}/") for it in found.get("Contents", [])]

    def texts(self):
        return {key: self.get(key).decode() for key in self.keys() if key[-1:] not in "/"}


@pytest.fixture(scope="session")
def s3():
    with s3_server.serve() as endpoint:
        yield boto3.client(
            "s3",
            endpoint_url=endpoint,
            aws_access_key_id=s3_server.ACCESS_KEY,
            aws_secret_access_key=s3_server.SECRET_KEY,
            region_name=s3_server.REGION,
            config=Config(proxies={}, request_checksum_calculation="when_required"),
        )


@pytest.fixture(scope="session", autouse=True)
def early_s3(request):
    """SeaweedFS holds up puts for its first 15 seconds, which other tests can fill."""
    if any("s3" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("s3")


@pytest.fixture
def bucket(box, s3):
    with Proxy(s3.meta.endpoint_url) as proxy:
        box.set(AWS_ENDPOINT_URL=proxy.url, AWS_REGION=s3_server.REGION)
        box.set(AWS_ACCESS_KEY_ID=s3_server.ACCESS_KEY, AWS_SECRET_ACCESS_KEY=s3_server.SECRET_KEY)
        # Keys that got lost must not send anyone to the machine's own metadata service.
        box.set(AWS_METADATA_ENDPOINT=proxy.url)
        yield Bucket(s3, proxy)
