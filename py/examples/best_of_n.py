"""Tries several edits of a project at once, and applies the best.

    python best_of_n.py PROJECT

The edits tidy the whitespace of Python files. In a harness, each would be a model's attempt.
"""

import asyncio
import re
import sys
from collections.abc import Callable

import sandfs


def strip(text: str) -> str:
    return re.sub(r"[ \t]+$", "", text, flags=re.MULTILINE)


def tidy(text: str) -> str:
    text = re.sub(r"^\t+", lambda tabs: "    " * len(tabs[0]), strip(text), flags=re.MULTILINE)
    return text if text.endswith("\n") or not text else text + "\n"


def squash(text: str) -> str:
    """Looks tidiest of all, and breaks the code."""
    return " ".join(text.split())


async def faults(workspace: sandfs.AsyncWorkspace) -> int:
    """Returns the score, where lower is better: untidy lines, plus 1,000 for each broken file."""
    count = len(await workspace.grep(r"^\t|[ \t]$", glob="*.py", skip_ignored=True))
    for path in await workspace.glob("**/*.py", skip_ignored=True):
        source = await workspace.read(path)
        count += bool(source) and not source.endswith(b"\n")
        try:
            compile(source, path, "exec")
        except SyntaxError:
            count += 1000
    return count


async def attempt(base: sandfs.AsyncWorkspace, edit: Callable[[str], str]) -> sandfs.AsyncWorkspace:
    fork = await base.fork(edit.__name__)
    for path in await fork.glob("**/*.py", skip_ignored=True):
        await fork.write(path, edit(await fork.read_text(path, errors="surrogateescape")))
    return fork


async def main(project: str) -> None:
    async with sandfs.AsyncWorkspace(name="unchanged") as base:
        await base.mount("/", sandfs.DirSource(project))
        forks = [base, *await asyncio.gather(*(attempt(base, it) for it in (strip, tidy, squash)))]
        scores = await asyncio.gather(*map(faults, forks))
        for index, fork in enumerate(forks):
            print(f"{fork.name}: {scores[index]} faults")

        best = forks[scores.index(min(scores))]
        if best is base:
            print("nothing to apply")
            return
        await base.merge(best)
        # Only this writes to the project. It raises sandfs.Conflict rather than lose an edit there.
        for change in (await base.apply()).changes:
            print(change.kind, change.path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1]))
