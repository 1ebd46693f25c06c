"""A git repository that a test makes and inspects with the real git."""

import os
import subprocess

from harness.trees import fill

# When every commit is made, unless the test gives another time.
COMMIT_TIME = 1_600_000_000


class Repository:
    """Calling it runs git there, and returns the output without its last newline."""

    def __init__(self, path):
        self.path = path

    @classmethod
    def init(cls, path, files, *flags):
        repository = cls(fill(path, {}))
        repository("init", "-q", "-b", "main", "--template=", *flags)
        repository.commit(files, "First")
        return repository

    def run(self, *words, time=COMMIT_TIME):
        env = os.environ | {"GIT_COMMITTER_DATE": f"{time} +0000"}
        env["GIT_AUTHOR_DATE"] = "1500000000 +0000"
        ran = subprocess.run(["git", *words], cwd=self.path, env=env, capture_output=True)
        assert ran.returncode == 0, ran
        return ran.stdout

    def __call__(self, *words, **options):
        return os.fsdecode(self.run(*words, **options)).removesuffix("\n")

    def id(self, revision="HEAD"):
        return self("rev-parse", revision)

    def commit(self, files, message="Next", **options):
        fill(self.path, files)
        self("add", "--force", "--all", "--", *files)
        self("commit", "-q", "--allow-empty", "-m", message, **options)
        return self.id()

    def add_submodule(self, path):
        self("update-index", "--add", "--cacheinfo", f"160000,{self.id()},{path}")
        self("commit", "-q", "-m", "Add a submodule")

    def clone(self, path, *flags, url=None):
        self("clone", "-q", "--template=", *flags, url or self.path.as_uri(), path)
        return Repository(path)

    def export(self, folder, revision="HEAD"):
        """Unpacks `git archive`."""
        archive = self.run("-c", "tar.umask=022", "archive", revision)
        subprocess.run(["tar", "xp"], input=archive, cwd=fill(folder, {}), check=True)
        return folder

    def check(self):
        assert self("fsck", "--strict", "--full", "--no-dangling") == ""
