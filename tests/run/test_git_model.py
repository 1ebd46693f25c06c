"""Seeded comparisons of workspaces with what real git does."""

import os
import random

import pytest
from git_model import GitModel

SEEDS = int(os.environ.get("SANDFS_MODEL_SEEDS", "2"))
NAMES = ["a", "b", "c.log", "d.txt", "keep.log"]
DIRS = ["", "x/", "y/", "x/y/", "x/build/", "build/", "y/x/z/"]
PATTERNS = [
    *["a", "/a", "*.log", "!keep.log", "build/", "/build", "x/y", "!x/y", "y/", "**/z", "x/**"],
    *["!*.txt", "*", "!*/", "/x/*", "!/x/b", "[ab]", "d.*", "x/*/b", "**/y/a", "b ", "#a"],
]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", ["copy", "overlay"])
def test_every_attempt_ends_as_a_copy_made_at_its_start(box, ordinary_user, kind, seed):
    GitModel(box, kind, seed).run(steps=36)


def write(path, text):
    return f"mkdir -p \"$(dirname '{path}')\"; printf '%s\\n' {text} > '{path}'"


def rules(chance):
    return " ".join(f"'{it}'" for it in chance.sample(PATTERNS, chance.randint(1, 3)))


@pytest.mark.parametrize("seed", range(SEEDS * 10))
def test_changes_are_what_git_status_shows(box, seed):
    chance = random.Random(seed)
    # Every third workspace is of a subfolder, whose rules also come from above.
    top = "x/" if seed % 3 == 2 else ""
    paths = [folder + name for folder in DIRS for name in NAMES]
    present = chance.sample(paths, 20)
    forced = [*chance.sample(present, 4), "x/tracked"]
    ignore_files = [".git/info/exclude", "../.config/git/ignore"]
    ignore_files += [f"{folder}.gitignore" for folder in chance.sample(DIRS, 3)]
    script = ["git init -q -b main ."]
    script += [write(path, f"'{path}'") for path in [*present, "x/tracked"]]
    script += [write(path, rules(chance)) for path in ignore_files]
    box.host(
        "\n".join([*script, f"git add -A; git add -f {' '.join(forced)}; git commit -qm first"])
    )
    assert box.host("git status --porcelain -uall") == ""
    box.sandfs("create", "ws", f"./project/{top}")
    box.call("cp", "-a", "project", "twin")

    edits = []
    for number, path in enumerate(chance.sample([it for it in paths if it.startswith(top)], 14)):
        own = path.removeprefix(top)
        edits.append(chance.choice([write(own, f"new{number}")] * 2 + [f"rm -f '{own}'"]))
        if path not in present and chance.random() < 0.2:
            edits.append(f"[ ! -f '{own}' ] || git add -f '{own}'")
    inside = box.out("\n".join([*edits, "git status --porcelain -uall --no-renames"]))
    twin = box.host(
        "\n".join([*edits, "git status --porcelain -uall --no-renames ."]), f"twin/{top}"
    )

    def entries(status, prefix=""):
        letters = {"??": "A", "A ": "A", " M": "M", " D": "D"}
        return sorted(
            f"{letters[it[:2]]} {it[3:].removeprefix(prefix)}" for it in status.splitlines()
        )

    files = [it for it in box.json("changes", "ws") if it["type"] != "dir"]
    assert sorted(f"{it['kind'][0].upper()} {it['path'][1:]}" for it in files) == entries(twin, top)
    # Under a subfolder that matches a pattern, git cannot be told to disregard a later "!".
    if not top or not box.host("git check-ignore --no-index x || true"):
        assert entries(inside) == entries(twin, top)
