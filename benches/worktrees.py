"""A new attempt on a large repository: a workspace, beside `git worktree add`.

The repository is packed, and in the page cache. It has an ignored `node_modules`, which a worktree
does not get, and 100 edited and 100 untracked files. Each round starts with no daemon and no home.
"""

from __future__ import annotations

import argparse
import os
from collections import defaultdict
from pathlib import Path

from report import (
    GIT,
    MIB,
    ResultCheck,
    alternating,
    at_least,
    at_most,
    call,
    remove_tree,
    row,
    rows,
    sandfs,
    scratch,
    source_files,
    timed,
    write,
)

OURS, PEER = "sandfs fork ./project, starting the daemon", "git worktree add"
FORKS = 50
#: What an attempt must have, whichever side made it.
LOOK = ["sh", "-c", "git rev-parse HEAD; git ls-files | wc -l; cksum crate1/module0/file500.rs"]


def generate(project: Path, files: int, modules: int) -> None:
    paths = []
    for path, text in source_files(files):
        write(project / path, text)
        paths.append(project / path)
    write(project / ".gitignore", "node_modules/\n")
    git = GIT.split()
    for words in [["init"], ["add", "--all"], ["commit", "--message=all"], ["gc"]]:
        call([*git, *words], project)
    for path, text in source_files(modules):
        write(project / "node_modules" / path, text)
    for file in paths[-100:]:
        write(file, f"// edited\n{file.read_text()}")
        write(file.with_suffix(".new"), file.read_text())


def bytes_under(top: Path, *tests: str) -> int:
    """Returns the disk space of the files that `find` selects with these tests."""
    return 512 * sum(map(int, call(["find", top, *tests, "-printf", "%b\n"]).split()))


def with_worktree(project: Path, figures: dict[str, list[float]]) -> str:
    place = project.parent / "worktree"
    figures[PEER].append(timed(call, ["git", "worktree", "add", "--detach", place], project)[0])
    found = call(LOOK, place)
    call(["git", "worktree", "remove", "--force", place], project)
    return found


def with_sandfs(project: Path, figures: dict[str, list[float]]) -> str:
    home = Path(os.environ["SANDFS_HOME"])
    figures[OURS].append(timed(sandfs, "fork", project, "base")[0])
    # A file with a second link is the repository's own. The reserve is filler for a full disk.
    own = ["(", "-type", "d", "-o", "-links", "1", ")", "-not", "-name", "reserve"]
    figures["copied"].append(bytes_under(home, *own))
    figures["fork"] += [timed(sandfs, "fork", "base", f"try-{n}")[0] * 1000 for n in range(FORKS)]
    figures["refresh"].append(timed(sandfs, "refresh", "try-0")[0])
    figures["first run"].append(timed(sandfs, "run", "try-1", "--", "true")[0])
    figures["next run"].append(timed(sandfs, "run", "try-2", "--", "true")[0] * 1000)
    found = sandfs("run", "try-2", "--", *LOOK)
    os.sync()
    place = project.parent / "copy"
    figures["copy"].append(timed(sandfs, "mount", "try-3", place, "--via", "copy")[0])
    sandfs("unmount", place)
    sandfs("daemon", "stop")
    remove_tree(home)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="tracked files")
    parser.add_argument("--modules", type=int, default=40_000, help="files in node_modules")
    parser.add_argument("--rounds", type=int, default=5)
    given, result_check = parser.parse_args(), ResultCheck()
    figures: dict[str, list[float]] = defaultdict(list)
    with scratch() as folder:
        project = folder / "project"
        generate(project, given.files, given.modules)
        tree = bytes_under(project, "-name", ".git", "-prune", "-o")
        sides = {OURS: with_sandfs, PEER: with_worktree}
        for side in alternating(sides, given.rounds):
            os.sync()
            result_check.check("the attempt", side, sides[side](project, figures))
    ready = rows("the first attempt is ready", {side: figures[side] for side in sides}, "s")
    at_least("sooner than git worktree add", ready[PEER] / ready[OURS], 5)
    row("the tree, with node_modules", [tree / MIB], "MiB")
    copied = row(
        "the home after the first workspace", [it / MIB for it in figures["copied"]], "MiB"
    )
    at_most("part of the tree that is copied", 100 * copied * MIB / tree, 5, "%")
    at_most("a further fork", row("sandfs fork base NAME", figures["fork"], "ms"), 5, "ms")
    row("refresh, with nothing new", figures["refresh"], "s")
    row("the first run, which makes a layer of all files", figures["first run"], "s")
    row("the first run in another fork", figures["next run"], "ms")
    row("the first copy directory", figures["copy"], "s")


if __name__ == "__main__":
    main()
