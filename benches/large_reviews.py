"""Measures rich diffs and merges of large tables at two sizes, and the page with many files."""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import openpyxl
from playwright.sync_api import sync_playwright
from report import (
    PROGRAM,
    ResultCheck,
    Words,
    alternating,
    at_most,
    row,
    sandfs,
    scratch,
    source_files,
    write,
)

Row = list[object]
#: One row in this many has an edited cell.
EDITED_EVERY = 100
GROWTH = 10
PAGE_FILES = 5000
OPENPYXL = """
import openpyxl, sys
old, new = (openpyxl.load_workbook(it, read_only=True).active.values for it in sys.argv[1:])
print(sum(a != b for a, b in zip(old, new)))
"""
PANDAS = """
import pandas, sys
old, new = (pandas.read_csv(it, index_col="id", dtype=str) for it in sys.argv[1:])
print(len(old.compare(new)))
"""


class Side(NamedTuple):
    words: Words
    #: Returns the number of changed rows, from the command's output.
    count: Callable[[str], int]


def table(count: int, *edited_columns: int) -> Iterator[Row]:
    yield ["id", "customer", "city", "quantity", "price", "note"]
    for n in range(count):
        cells: Row = [n, f"customer {n * 7919 % 50021}", f"city {n % 300}", n % 17, n % 977 / 4]
        cells.append(f"order {n}, by post")
        for column in edited_columns if n % EDITED_EVERY == 0 else ():
            cells[column] = -1
        yield cells


def save(path: Path, rows: Iterator[Row]) -> Path:
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".csv":
        write(path, "".join('{},{},{},{},{},"{}"\n'.format(*cells) for cells in rows))
    else:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for cells in rows:
            sheet.append(cells)
        book.save(path)
    return path


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Notes the peak memory so far, in KiB, of a process and of its descendants."""
    with contextlib.suppress(OSError, IndexError):
        peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                note_peaks(int(child), peaks)


def run(words: Words) -> tuple[float, float, str]:
    """Returns a command's seconds, the sum of its processes' peak memory in MiB, and its output."""
    pids = []
    if words[0] == PROGRAM:
        sandfs("daemon", "stop")
        sandfs("daemon", "start")
        pids.append(json.loads(sandfs("daemon", "status", "--json"))["pid"])
    peaks: dict[int, int] = {}
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(words, stdout=output, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            for pid in [child.pid, *pids]:
                note_peaks(pid, peaks)
            time.sleep(0.002)
        seconds = time.perf_counter() - began
        output.seek(0)
        return seconds, sum(peaks.values()) / 1024, output.read()


def modified_rows(output: str) -> int:
    return int(json.loads(output)[0]["sections"][0]["counts"]["modified"])


def sides_for(old: Path, new: Path) -> dict[str, Side]:
    sides = {"diff --rich": Side([PROGRAM, "diff", "ours", "--rich", "--json"], modified_rows)}
    if old.suffix == ".xlsx":
        return sides | {
            "a loop over openpyxl": Side([sys.executable, "-c", OPENPYXL, old, new], int)
        }

    def merged_rows(_: str) -> int:
        count = sandfs("sh", "merged", "-n", "-c", f"grep -c ,-1,-1, {old.name}")
        sandfs("undo", "merged")
        return int(count)

    git = ["git", "diff", "--no-index", "--numstat"]
    return sides | {
        "merge by cell": Side([PROGRAM, "merge", "merged", "theirs"], merged_rows),
        "pandas": Side([sys.executable, "-c", PANDAS, old, new], int),
        "git diff, by lines": Side([*git, old, new], lambda output: int(output.split()[0])),
    }


def measure(name: str, count: int, rounds: int) -> dict[tuple[str, str], float]:
    """Returns the median of each side for each unit."""
    with scratch() as folder:
        old = save(folder / "project" / name, table(count))
        new = save(folder / "ours" / name, table(count, 3))
        sandfs("create", "base", old.parent)
        sandfs("fork", "base", "ours")
        sandfs("push", "ours", new, name)
        if old.suffix == ".csv":
            sandfs("fork", "ours", "merged")
            sandfs("fork", "base", "theirs")
            sandfs("push", "theirs", save(folder / "theirs" / name, table(count, 4)), name)
        print(f"{name}: {count:,} rows, {old.stat().st_size / 1e6:.1f} MB")
        results = ResultCheck()
        results.check("changed rows", "the generator", count // EDITED_EVERY)
        sides = sides_for(old, new)
        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for side in alternating(sides, rounds):
            seconds, memory, output = run(sides[side].words)
            results.check("changed rows", side, sides[side].count(output))
            samples[side, "s"].append(seconds)
            samples[side, "MiB"].append(memory)
        return {key: row(f"  {key[0]}", values, key[1]) for key, values in samples.items()}


def tables(name: str, count: int, rounds: int) -> None:
    small = measure(name, count // GROWTH, rounds)
    for (side, unit), large in measure(name, count, rounds).items():
        if side in ("diff --rich", "merge by cell"):
            what = "time" if unit == "s" else "memory"
            at_most(f"  growth of {what}: {side}", large / small[side, unit], GROWTH)


def first_screen(rounds: int) -> None:
    with scratch() as folder, sync_playwright() as playwright:
        for path, text in source_files(PAGE_FILES):
            write(folder / "project" / path, text)
            write(folder / "edited" / path, text.replace("pub fn", "fn"))
        sandfs("create", "ws", folder / "project")
        sandfs("push", "ws", f"{folder}/edited/.", "/")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        views = {"overview": ("", ".rows .row"), "first diff": ("&view=files", ".text.added")}
        samples: dict[str, list[float]] = defaultdict(list)
        for view in alternating(views, rounds):
            place, shown = views[view]
            sandfs("daemon", "stop")
            page = browser.new_page()
            began = time.perf_counter()
            words = [PROGRAM, "review", "ws", "--json"]
            with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
                try:
                    assert server.stdout
                    page.goto(json.loads(server.stdout.readline())["url"] + place)
                    page.wait_for_function("it => document.querySelector(it) !== null", arg=shown)
                    samples[view].append(time.perf_counter() - began)
                    page.get_by_text(f"{PAGE_FILES:,}").first.wait_for()
                finally:
                    page.close()
                    server.terminate()
        print(f"sandfs review, with {PAGE_FILES:,} changed files and no daemon running")
        for view, seconds in samples.items():
            at_most("    median", row(f"  until the {view} shows", seconds, "s"), 1, "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    first_screen(rounds)
    tables("orders.csv", 1_000_000, rounds)
    tables("orders.xlsx", 100_000, rounds)


if __name__ == "__main__":
    main()
