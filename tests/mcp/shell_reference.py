"""Runs one script in the built-in shell and in real bash, each on a copy of the same files."""

import io
import os
import re
import shutil
import stat
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass, field

PLAIN = "pear 10 green\napple 3 red\nfig 2 brown\napple 3 red\nBanana 25 yellow\n"

# The same lines, as different programs save them.
SAMPLES = {
    "plain": PLAIN.encode(),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "bom": PLAIN.replace("green", "grün").encode("utf-8-sig"),
    "cp1252": PLAIN.replace("fig", "Käse").replace("red", "€ red").encode("cp1252"),
    "nul": PLAIN.replace("2 brown", "2\0brown").encode(),
    "bare": PLAIN.rstrip().encode(),
}

FILES = SAMPLES | {
    "empty": b"",
    "old": b"old\n",
    "large": b"0123456789\n" * 500,
    "utf16": "café\r\n".encode("utf-16"),
    "gaps": b"first\n\n\n  second\n \nthird\n\n",
    "tabs": b"a\tz\t1\nlonger\ty\t22\n\tx\n",
    "numbers": b"10\n9\n100\n-3\n2.5\n007\n1e3\n+4\n\n9\nx\n 5\n-0.5\n",
    "sizes": b"1K\n900\n2M\n1.5K\n3G\n-1K\n",
    "versions": b"v1.10\nv1.9\nv1.2.3\nv1.2\nv1.2~rc1\nv01.2\na.tar.gz\na1.tar.gz\n",
    "repeats": b"a x\na x\nA x\nb x\nc y\nc y\nc y\na x\n",
    "table.csv": b"name,team,score\nann,red,7\nbob,blue,12\ncy,red,7.5\n",
    "data.json": '{"name":"café","items":[{"name":"a","n":1},{"name":"b","n":2.5}]}\n'.encode(),
    "bom.json": b'\xef\xbb\xbf{"a":1}\r\n',
    "run.sh": b'#!/bin/sh\necho "ran $# $1"\n',
    "d/a.txt": b"one\ntwo\n",
    "d/b.md": b"# one\n",
    "d/.hidden": b"one hidden\n",
    "d/two words.txt": b"two\n",
    "d/sub/c.txt": b"three\none\n",
    "e/a.txt": b"one\n2\n",
    "e/b.md": b"# one\n",
    "e/only": b"only\n",
}

# 2021-03-04 05:06:07 UTC
OLD = 1614834367


def make_files(folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "run.sh").chmod(0o755)
    (folder / "link").symlink_to("plain")
    (folder / "dlink").symlink_to("d")
    os.utime(folder / "old", (OLD, OLD))
    packed = ["d/a.txt", "d/sub/c.txt"]
    for kind in ["xz", "bz2"]:
        with tarfile.open(folder / f"packed.tar.{kind}", f"w:{kind}") as tar:
            for name in packed:
                entry = tarfile.TarInfo(name)
                entry.size, entry.mtime = len(FILES[name]), OLD
                tar.addfile(entry, io.BytesIO(FILES[name]))
    with zipfile.ZipFile(folder / "packed.zip", "w") as archive:
        for name in packed:
            entry = zipfile.ZipInfo(name, (2021, 3, 4, 5, 6, 8))
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, FILES[name])


def read_tree(folder):
    """Each path's mode, with a file's bytes or a symlink's target."""
    tree = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            tree[os.path.relpath(path, folder)] = (stat.filemode(mode), content)
    return tree


def read_stamps(folder):
    """What `read_tree` leaves out: each path's inode and times."""
    found = {path: path.lstat() for path in [folder, *folder.rglob("*")]}
    return {path: (it.st_ino, it.st_mtime_ns, it.st_ctime_ns) for path, it in found.items()}


@dataclass
class Outcome:
    status: int
    stdout: bytes
    complains: bool
    # The paths that differ from the start. A removed one has None.
    changed: dict
    # The wording of errors is not compared.
    stderr: bytes = field(compare=False)

    def is_refusal(self):
        return self.stderr.endswith(b"; nothing was changed\n")


class Shells:
    def __init__(self, box):
        self.box, self.forks = box, 0
        # Real bash works in `scratch`. The copy there is used again until a script changes it.
        self.scratch = box.dir / "scratch"
        self.scratch_stamps = None
        make_files(box.project)
        self.start = read_tree(box.project)
        box.sandfs("create", "ws", "./project")
        self.fork = None

    def outcome(self, ran, tree):
        changed = {it: tree.get(it) for it in {*tree, *self.start}}
        changed = {it: now for it, now in changed.items() if now != self.start.get(it)}
        return Outcome(ran.returncode, ran.stdout, bool(ran.stderr), changed, ran.stderr)

    def real(self, script, locale="C.UTF-8"):
        if self.scratch_stamps is None:
            shutil.rmtree(self.scratch, ignore_errors=True)
            shutil.copytree(self.box.project, self.scratch, symlinks=True)
            self.scratch_stamps = read_stamps(self.scratch)
        env = {"PATH": "/usr/bin:/bin", "LC_ALL": locale, "TZ": "UTC", "HOME": str(self.scratch)}
        # ripgrep searches its input only if that is a pipe or a file.
        ran = subprocess.run(
            ["bash", "-c", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=self.scratch,
            env=env,
            umask=0o022,
            timeout=60,
            check=False,
        )
        outcome = self.outcome(ran, read_tree(self.scratch))
        if outcome.changed or read_stamps(self.scratch) != self.scratch_stamps:
            self.scratch_stamps = None
        return outcome

    def built_in(self, script):
        if self.fork is None:
            self.forks += 1
            self.fork = f"fork{self.forks}"
            self.box.sandfs("fork", "ws", self.fork)
        ran = self.box.sandfs_bytes("sh", self.fork, "-n", "-c", script, status=None)
        # `changes` leaves out times, the modes of directories, and `.git`.
        may_set_attributes = re.search(r"\b(chmod|install|touch|tar|unzip|cp|git)\b", script)
        if not may_set_attributes and not self.box.output("changes", self.fork, "--all"):
            return self.outcome(ran, self.start)
        copy = self.box.dir / "result"
        shutil.rmtree(copy, ignore_errors=True)
        self.box.sandfs("materialize", self.fork, copy)
        self.fork = None
        return self.outcome(ran, read_tree(copy))

    def compare(self, script):
        """The built-in shell's outcome, and the one that it should equal unless it refused."""
        ours = self.built_in(script)
        if ours.is_refusal():
            return ours, None
        real = self.real(script)
        # In a UTF-8 locale, GNU's tools take Windows-1252 for binary or stop at its letters.
        if ours != real and "cp1252" in script and ours == self.real(script, "C"):
            real = ours
        return ours, real
