"""Three homes that work through one remote get the results that one home gets by itself.

Each random step is taken twice. In the one home, a publish is a snapshot, and a published workspace
is that snapshot. `SANDFS_MODEL_SEEDS` sets the number of seeds.
"""

import os
import random
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest
from harness.trees import fill
from sandfs import Conflict, RemoteRef, Workspace

SEEDS = int(os.environ.get("SANDFS_MODEL_SEEDS", 6))
STEPS = 150
DIRS = ["", "/d", "/d/e", "/f"]
NAMES = ["a", "b", "c", "d", "e", "f"]
# These two names of one file are only edited. When such a name is moved or deleted, a merge has to
# guess which of them it was, and may guess otherwise in each world.
LINKS = ["/link-1", "/link-2"]
TEXT = "".join(f"line {number}\n" for number in range(24))


@dataclass
class Twin:
    """One workspace in both worlds."""

    name: str
    machine: object
    spread: Workspace
    single: Workspace
    # Its published state in each world, once it has one.
    ref: RemoteRef = None
    snapshot: Workspace = None

    def both(self, action):
        """Calls `action` with each workspace, and returns the outcome that must be the same."""
        spread, single = (outcome(action, it) for it in (self.spread, self.single))
        assert spread == single
        return spread


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except Conflict as conflict:
        return [(it.path, it.kind) for it in conflict.conflicts]
    except (OSError, ValueError) as error:
        return getattr(error, "errno", "invalid")


def state(workspace):
    """Returns each path's kind, mode and content, the groups of hard links, and the changes."""
    entries, links = {}, defaultdict(list)
    for path in workspace.glob("**"):
        found = workspace.stat(path, follow_symlinks=False)
        read = {"file": workspace.read, "symlink": workspace.read_link}.get(found.kind)
        entries[path] = (found.kind, found.mode, read and zlib.crc32(os.fsencode(read(path))))
        links[found.inode].append(path)
    entries["links"] = sorted(it for it in links.values() if len(it) > 1)
    entries["changes"] = [(it.kind, it.path) for it in workspace.changes()]
    return entries


def replace_line(workspace, path, number, text):
    lines = workspace.read_text(path).splitlines(keepends=True)
    lines[number : number + 1] = [text]
    workspace.write(path, "".join(lines))


def write(workspace, path, text):
    workspace.write(path, text + TEXT)


def set_file_mode(workspace, path, mode):
    if workspace.stat(path).kind == "file":
        workspace.chmod(path, mode)


def random_edit(rng, workspace):
    """Returns a function, and the arguments that it takes after a workspace."""
    path = rng.choice(workspace.glob("**") or ["/a"])
    new, text = f"{rng.choice(DIRS)}/{rng.choice(NAMES)}", f"{rng.randrange(10**6)}\n"
    if path in LINKS:
        return replace_line, path, rng.randrange(24), text
    return rng.choice(
        [
            *[(replace_line, path, rng.randrange(24), text)] * 6,
            *[(Workspace.move, path, new)] * 2,
            (write, new, text),
            (set_file_mode, path, rng.choice([0o644, 0o755])),
            (Workspace.remove, path, True),
            (Workspace.mkdir, new, True),
            (Workspace.symlink, "a", new),
        ]
    )


class Model:
    def __init__(self, seed, box, machines):
        self.rng = random.Random(seed)
        self.place = box.dir / "shared"
        self.machines = [machines() for _ in range(3)]
        self.counts = Counter()
        files = {
            name: f"{name}\n{TEXT}" for name in ["a", "b", "d/a", "d/e/c", "f/b", LINKS[0][1:]]
        }
        self.folders = [fill(box.dir / name, files) for name in ["spread", "single"]]
        first = self.machines[0]
        spread = Workspace.create("w0", self.folders[0], home=first.home)
        self.twins = [Twin("w0", first, spread, Workspace.create("w0", self.folders[1]))]
        self.twins[0].both(lambda it: it.hard_link(*LINKS))
        self.publish(self.twins[0])

    def edit(self, twin):
        function, *arguments = random_edit(self.rng, twin.single)
        result = twin.both(lambda it: function(it, *arguments))
        print("  ", function.__name__, *map(repr, arguments), result)

    def publish(self, twin):
        published = twin.spread.publish(RemoteRef(self.place, twin.name))
        if not published.unchanged:
            # Of two unrelated common ancestors a merge takes the one that was written or published
            # last. This write makes both orders the same.
            twin.single.utime("/")
            twin.ref = published.ref
            twin.snapshot = twin.single.at(twin.single.snapshot(f"s{self.counts.total()}"))
        assert state(Workspace.open(twin.ref)) == state(twin.single)

    def any_published(self):
        return self.rng.choice([it for it in self.twins if it.ref])

    def fork_published(self, _):
        parent, machine = self.any_published(), self.rng.choice(self.machines)
        name = f"w{len(self.twins)}"
        print("  ", name, "from", parent.name)
        spread = Workspace.create(name, parent.ref.latest, home=machine.home)
        self.twins.append(Twin(name, machine, spread, parent.snapshot.fork(name)))

    def fork_here(self, parent):
        # Other machines can only know a common ancestor that was published.
        self.publish(parent)
        name = f"w{len(self.twins)}"
        forks = parent.spread.fork(name), parent.snapshot.fork(name)
        self.twins.append(Twin(name, parent.machine, *forks))

    def merge(self, twin, spread_other, single_other):
        def merge(into, other):
            return [(it.kind, it.path) for it in into.merge(other).changes]

        found = outcome(merge, twin.spread, spread_other)
        print("  ", single_other.name, found)
        assert found == outcome(merge, twin.single, single_other)
        self.counts["merges with changes"] += bool(found)
        for conflict in twin.single.conflicts():
            self.counts["conflicts"] += 1
            how = self.rng.choice(["ours", "theirs"])
            twin.both(lambda it, path=conflict.path, how=how: len(it.resolve(path, how)))

    def merge_published(self, twin):
        other = self.any_published()
        if other is not twin:
            self.merge(twin, other.ref.latest, other.snapshot)

    def merge_here(self, twin):
        other = self.rng.choice([it for it in self.twins if it.machine is twin.machine])
        if other is not twin:
            self.publish(other)
            self.merge(twin, other.spread, other.snapshot)

    def restart(self, twin):
        twin.machine.stop_daemon()

    def collect(self, twin):
        Workspace.gc_remote(self.place, grace=0, home=twin.machine.home)
        Workspace.gc(home=twin.machine.home)

    def step(self):
        weights = {self.edit: 24, self.publish: 8, self.merge_published: 8, self.merge_here: 2}
        weights |= {self.restart: 0.5, self.collect: 0.5}
        if len(self.twins) < 7:
            weights |= {self.fork_published: 5, self.fork_here: 1}
        [action] = self.rng.choices(list(weights), list(weights.values()))
        twin = self.rng.choice(self.twins)
        self.counts[action.__name__] += 1
        print(action.__name__, twin.name)
        action(twin)
        twin.both(state)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_three_homes_agree_with_one(box, machines, seed):
    model = Model(seed, box, machines)
    for _ in range(STEPS):
        model.step()
    for twin in model.twins:
        twin.both(state)
    assert model.counts["merges with changes"] >= 3, model.counts
