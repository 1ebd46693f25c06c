"""Folders and git repositories, made from dicts and read back into them."""

import os
import random
import stat
import subprocess
from pathlib import Path

MIB = 1 << 20
# When every commit of a `Repository` is made, unless it is told otherwise.
COMMIT_TIME = 1_600_000_000
LINES = "one\ntwo\nthree\nfour\nfive\n"
PROJECT = {"README.md": "readme\n", "src/app.py": LINES, "src/lib/util.py": "util\n"}


class Executable(str):
    """The text of a file with mode 755."""


def noise(size, seed=0):
    """Bytes that do not compress."""
    return random.Random(seed).randbytes(size)


ODD = PROJECT | {
    "empty": "",
    "run.sh": Executable("#!/bin/sh\n"),
    "crlf.txt": "a\r\nb\r\n",
    "with space/and 'quotes\"": "quoted\n",
    "ünï/cödé ☃": "snow\n",
    os.fsdecode(b"latin-\xe9"): "not UTF-8\n",
    "new\nline": "newline\n",
    "-dash": "dash\n",
    "n" * 255: "long\n",
    "deep/" * 30 + "end": "deep\n",
    # git sorts a directory as if it ended in a slash.
    "src.txt": "before src\n",
    "src0": "after src\n",
    "Case": "upper\n",
    "case": "lower\n",
    "twin/README.md": "readme\n",
    "block.bin": noise(256 << 10),
    "large.bin": noise(MIB + 17),
    "link": Path("src/app.py"),
    "dir-link": Path("src"),
    "dangling": Path("../nowhere"),
}


def fill(folder, files):
    """A value is text or bytes, a Path for a symlink to it, or None to delete the file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if isinstance(content, Executable) else 0o644)
    return folder


def entries(folder, skip=".git"):
    for path in sorted(folder.rglob("*")):
        if path.relative_to(folder).parts[0] != skip:
            yield str(path.relative_to(folder)), path


def content(path):
    return path.readlink() if path.is_symlink() else None if path.is_dir() else path.read_bytes()


def tree(folder):
    """The mode and content of all but `.git`."""
    return {name: (stat.filemode(it.lstat().st_mode), content(it)) for name, it in entries(folder)}


def texts(folder):
    """The files outside `.git`, in the form that `fill` takes."""
    return {name: path.read_text() for name, path in entries(folder) if path.is_file()}


def fingerprint(folder, skip=None):
    """Differs after any write in a folder, even of the same bytes."""
    return {name: (it.lstat().st_ctime_ns, content(it)) for name, it in entries(folder, skip)}


class Repository:
    """Calling it runs git there, and gives the output without its last newline."""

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
