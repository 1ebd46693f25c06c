"""A seeded model of live directories, for each kind of them.

Every write adds a line that is written nowhere else, and no operation removes one. So a workspace
must hold each line that was acknowledged in it, and no line that only another one has.
"""

import contextlib
import itertools
import os
import random
import signal
import threading

import sandfs
from harness.processes import wait_until

FILES = ["a", "b", "dir/c", "dir/d", "dir/sub/e"]
EACH_FILE = r"find . -type f | sort | while read -r f; do echo @$f; cat $f; done"
MAX_WORKSPACES = 4


def parse(output):
    parts = [part.partition("\n") for part in output.split("@.")[1:]]
    return {path: text for path, _, text in parts}


def lines_of(files):
    return {line for text in files.values() for line in text.splitlines() if line[:1] == "w"}


class Fork:
    """One workspace, with the lines that it must have and those that it may have."""

    def __init__(self, model, name, parent=None):
        self.model, self.box, self.name = model, model.box, name
        self.must = set(parent.must) if parent else set()
        self.may = set(parent.may) if parent else set()
        if model.kind == "overlay":
            self.box.sandfs("start", name, "--via", "overlay")
        else:
            self.box.sandfs("mount", name, f"./{name}", "--via", model.kind)
            self.box.stack.callback(self.box.sandfs, "unmount", name, "--force", status=None)
        self.ws, self.agent = sandfs.Workspace.open(name), None

    def words(self, script):
        """The words of a program that works in the live directory."""
        if self.model.kind == "overlay":
            return self.box.words(script, ws=self.name)
        return ["sh", "-ec", f"cd {self.name}; {script}"]

    def program(self, script):
        return self.box.call(*self.words(script)).stdout

    def stored(self):
        self.ws.changes()
        found, ahead = {}, ["/"]
        while ahead:
            folder = ahead.pop()
            for entry in self.ws.list(folder):
                path = f"{folder.rstrip('/')}/{entry.name}"
                if entry.kind == "dir":
                    ahead.append(path)
                else:
                    found[path] = self.ws.read_text(path)
        return found

    def edit(self, path, line):
        self.agent, top = self.agent or self.box.connect(self.name), f"top of {path[-1]}\n"
        result = self.agent.result("edit", path=path, edits=[{"old": top, "new": f"{top}{line}\n"}])
        assert not result.is_error, result.content[-1].text


class Model:
    def __init__(self, box, kind, seed):
        self.box, self.kind, self.rng = box, kind, random.Random(seed)
        self.numbers, self.in_source, self.history = itertools.count(), set(), []
        body = r"printf 'top of %s\n1\n2\n3\nmiddle\n4\n5\n6\n'"
        box.create("mkdir -p dir/sub\n" + "\n".join(f"{body} {it[-1]} > {it}" for it in FILES))
        self.forks = [Fork(self, "ws")]

    def line(self, fork=None):
        line = f"w{next(self.numbers)}"
        self.history[-1] += f" {line}"
        (fork.may if fork else self.in_source).add(line)
        return line

    def path(self, fork):
        return self.rng.choice(sorted(it for it in fork.stored() if it[-1] in "abcde"))

    def program_writes(self, fork, path):
        line, other = self.line(fork), f"{next(self.numbers)}{path[-1]}"
        script = self.rng.choice(
            [
                f"echo {line} >> .{path}",
                f"sed -i '1a {line}' .{path}",
                f"mkdir -p new/{line}; echo {line} > new/{line}/x",
                f"echo {line} >> .{path}; mv .{path} {other}",
                f"echo {line} >> .{path}; d=$(dirname .{path}); test $d = . || mv $d moved{other}x",
            ]
        )
        self.history.append(script)
        fork.program(script)
        fork.must.add(line)

    def python_writes(self, fork, path):
        line = self.line(fork)
        fork.ws.write(path, f"{fork.ws.read_text(path)}{line}\n")
        fork.must.add(line)
        assert line in fork.program(f"cat .{path}").split()

    def python_renames(self, fork, path):
        fork.ws.move(path, f"/{next(self.numbers)}{path[-1]}")

    def agent_writes(self, fork, path):
        line = self.line(fork)
        fork.edit(path, line)
        fork.must.add(line)

    def both_write(self, fork, path):
        """A program appends while an agent edits. An NFS client cannot share a file in that way."""
        target = "./log" if self.kind == "nfs" else f".{path}"
        appended = [self.line(fork) for _ in range(40)]
        script = f"echo; for it in {' '.join(appended)}; do echo $it >> {target}; sleep .001; done"
        process = self.box.spawn(*fork.words(script))
        process.stdout.readline()
        for _ in range(3):
            self.agent_writes(fork, path)
        assert process.wait() in (0, 3)
        fork.must.update(appended)

    def user_edits(self, fork, path):
        path = self.rng.choice(sorted(it for it in self.source() if it[-1] in "abcde"))
        self.box.host(f"sed -i '/^middle$/a {self.line()}' .{path}")

    def forks_off(self, fork, path):
        if len(self.forks) < MAX_WORKSPACES:
            line, name = self.line(fork), f"fork-{len(self.forks)}"
            fork.program(f"echo {line} >> .{path}")
            fork.must.add(line)
            self.box.sandfs("fork", fork.name, name)
            self.forks.append(Fork(self, name, fork))

    def applies(self, fork, path):
        """Each conflict is put right as its owner would, by keeping the lines of both sides."""
        for _ in range(4):
            if self.box.sandfs("apply", fork.name, status=None).returncode == 0:
                self.in_source |= lines_of(fork.stored())
                return
            conflicts, source, own = fork.ws.status().conflicts, self.source(), fork.stored()
            origins = {it.path: it.renamed_from for it in fork.ws.changes()}
            self.history.append(f"  {conflicts}")
            for at in (it.path for it in conflicts):
                for path in {it for it in source | own if f"{it}/".startswith(f"{at}/")}:
                    sides = [own.get(path), source.get(path), source.get(origins.get(path))]
                    both = "".join(filter(None, sides)).splitlines(keepends=True)
                    fork.ws.write(
                        path, "".join(it for it in dict.fromkeys(both) if it[0] not in "<=>")
                    )
            for conflict in conflicts:
                self.box.sandfs("resolve", fork.name, "--done", conflict.path, status=None)

    def daemon_dies(self, fork, path):
        """It dies at some point of a write, and a program writes before the next one starts."""
        pid, line = self.box.json("daemon", "status")["pid"], self.line(fork)
        text = f"{fork.ws.read_text(path)}{line}\n"
        killer = threading.Timer(self.rng.random() / 150, os.kill, [pid, signal.SIGKILL])
        killer.start()
        with contextlib.suppress(OSError):
            fork.ws.write(path, text)
            fork.must.add(line)
        killer.join()
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
        line = self.line(fork)
        fork.program(f"echo {line} > after-{line}")
        fork.must.add(line)

    def client_dies(self, fork, path):
        line = self.line(fork)
        run = self.box.pause(f"echo {line} >> .{path}", ws=fork.name)
        run.process.kill()
        fork.must.add(line)

    def source(self):
        return parse(self.box.host(EACH_FILE))

    def check(self):
        assert not self.in_source - lines_of(self.source()), self.in_source - lines_of(
            self.source()
        )
        for fork in self.forks:
            stored = fork.stored()
            assert not fork.must - lines_of(stored), (fork.name, fork.must - lines_of(stored))
            foreign = lines_of(stored) - fork.may - self.in_source
            assert not foreign, (fork.name, foreign)
            assert parse(fork.program(EACH_FILE)) == stored, fork.name

    def run(self, steps):
        weights = {
            self.program_writes: 6,
            self.python_writes: 3,
            self.python_renames: 1,
            self.agent_writes: 2,
            self.both_write: 2,
            self.user_edits: 2,
            self.forks_off: 2,
            self.applies: 2,
            self.daemon_dies: 1,
            self.client_dies: 1,
        }
        try:
            for _ in range(steps):
                fork, (step,) = (
                    self.rng.choice(self.forks),
                    self.rng.choices(list(weights), weights.values()),
                )
                path = self.path(fork)
                self.history.append(f"{step.__name__} {fork.name} {path}")
                step(fork, path)
                if self.rng.random() < 0.25:
                    self.check()
            self.check()
        finally:
            print("\n".join(self.history))
