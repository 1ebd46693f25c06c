"""Live directories and sandboxes, and a cargo build and an npm install beside native ones."""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import random
import shutil
import subprocess
import tarfile
import time
from collections.abc import Callable
from pathlib import Path

from report import (
    PROGRAM,
    ResultCheck,
    Words,
    alternating,
    at_most,
    call,
    row,
    rows,
    sandfs,
    scratch,
    timed,
    write,
)

CHANGES, EMPTY_RUNS, FILES_IN_A_PACKAGE, FUNCTIONS_IN_A_CRATE = 100, 10, 40, 150
EMPTY_TARGET_MS, RATIO_TARGET = 50, 1.15
CHANGES_TARGET_MS, JOINED_TARGET_MS, FORK_TARGET_KIB, IDLE_TARGET_MIB = 20, 10, 1024, 5
IDLE_SECONDS = 10
CARGO = ["cargo", "build", "--offline", "--quiet"]
NPM = ["npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
# Both sides start with an empty cache, as a new workspace does.
NPM_CACHE = "npm_config_cache"


def run_ms(words: Words, cwd: Path | None = None) -> float:
    """Runs a program, and returns the milliseconds that it took."""
    return timed(call, words, cwd)[0] * 1e3


def through(workspace: str, *flags: str) -> list[str]:
    return [PROGRAM, "run", workspace, "--via", "overlay", *flags, "--"]


def bench_empty(project: Path, names: list[str], rounds: int) -> None:
    """The first run copies the source into a layer. Later ones, and those of forks, share that."""
    sandfs("create", "empty", project)
    changed = random.Random(0).sample(names, CHANGES)
    sandfs("sh", "empty", "-c", "\n".join(f"echo changed >> {it}" for it in changed))
    run = through("empty")
    row("run -- true, first of a source", [run_ms([*run, "true"])], "ms")
    times = [run_ms([*run, "true"]) for _ in range(rounds * EMPTY_RUNS)]
    at_most("  as it is", row("run -- true", times, "ms"), EMPTY_TARGET_MS, "ms")
    seen = call([*run, "grep", "-l", "changed", *changed]).splitlines()
    assert len(seen) == len(sandfs("changes", "empty").splitlines()) == CHANGES


def home_kib() -> int:
    time.sleep(0.3)  # A sandbox's folder is removed in the background.
    return int(call(["du", "-sk", os.environ["SANDFS_HOME"]]).split()[0])


def bench_forks(names: list[str], rounds: int) -> None:
    times, sizes = [], []
    for number in range(rounds * 2):
        name, path, before = f"fork-{number}", names[number * 97 % len(names)], home_kib()
        sandfs("fork", "empty", name)
        sandfs("sh", name, "-c", f"echo {name} > {path}")
        times.append(run_ms([*through(name), "grep", "-qx", name, path]))
        sizes.append(float(home_kib() - before))
    label = "first run in a fork with one edit"
    at_most("  as it is", row(label, times, "ms"), EMPTY_TARGET_MS, "ms")
    at_most("  as it is", row("  what it adds to the home", sizes, "KiB"), FORK_TARGET_KIB, "KiB")


def own_processes(word: bytes) -> list[Path]:
    """Returns the folders in /proc of this home's `sandfs daemon WORD` processes."""
    mark, found = f"SANDFS_HOME={os.environ['SANDFS_HOME']}\0".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_own = mark in (process / "environ").read_bytes()
            found += [process] * (
                is_own and b"daemon\0" + word in (process / "cmdline").read_bytes()
            )
    return found


def cpu_ms(processes: list[Path]) -> float:
    threads = [it for process in processes for it in process.glob("task/*/schedstat")]
    return sum(int(it.read_text().split()[0]) for it in threads) / 1e6


def time_changes(
    label: str, workspace: str, edit: Callable[[str], object], names: list[str]
) -> None:
    times = []
    for count, name in enumerate(names, 1):
        edit(name)
        seconds, listed = timed(sandfs, "changes", workspace)
        assert len(listed.splitlines()) == count
        times.append(seconds * 1e3)
    label = f"changes after one edit in {label}"
    at_most("  as it is", row(label, times, "ms"), CHANGES_TARGET_MS, "ms")


def bench_started(project: Path, names: list[str], rounds: int) -> None:
    sandfs("create", "started", project)
    sandfs("start", "started", "--via", "overlay")
    run = [PROGRAM, "run", "started", "--"]
    times = [run_ms([*run, "true"]) for _ in range(rounds * EMPTY_RUNS)]
    at_most(
        "  as it is", row("run -- true in a started sandbox", times, "ms"), JOINED_TARGET_MS, "ms"
    )
    row("  true itself", [run_ms(["true"]) for _ in range(rounds * EMPTY_RUNS)], "ms")
    edited = random.Random(1).sample(names, rounds * 4)
    # Edits are imported when a command ends, so these come from one that keeps running.
    loop = 'while read -r name; do echo more >> "$name"; echo; done'
    pipe = subprocess.PIPE
    with subprocess.Popen([*run, "sh", "-c", loop], text=True, stdin=pipe, stdout=pipe) as editor:

        def edit(name: str) -> None:
            assert editor.stdin and editor.stdout
            print(name, file=editor.stdin, flush=True)
            editor.stdout.readline()

        time_changes("an overlay", "started", edit, edited)
    time.sleep(3)
    inits = own_processes(b"init")
    sizes = [(it / "smaps_rollup").read_text().split("Pss:")[1].split()[0] for it in inits]
    at_most("memory of an idle sandbox", sum(map(int, sizes)) / 1024, IDLE_TARGET_MIB, "MiB")
    before = cpu_ms(inits)
    time.sleep(IDLE_SECONDS)
    at_most(f"  its processor time in {IDLE_SECONDS} s", cpu_ms(inits) - before, 0, "ms")
    sandfs("delete", "started", "--force")


def bench_copy(project: Path, names: list[str], rounds: int) -> None:
    """Each copy is of a new workspace, so it includes listing the source."""
    folder = project.with_name("copy")
    sides: dict[str, Words] = {
        "cp -a": ["cp", "-a", project, folder],
        "mount --via copy": [PROGRAM, "mount", project, folder, "--via", "copy"],
    }
    times: dict[str, list[float]] = {side: [] for side in sides}
    results = ResultCheck()
    for number, side in enumerate(alternating(sides, rounds)):
        # ext4 is slow to use inodes again that were just freed, so nothing is removed in between.
        target = folder.with_name(f"copy-{number}")
        os.sync()
        times[side].append(run_ms([target if it == folder else it for it in sides[side]]))
        results.check(
            "copy",
            side,
            call(["sh", "-c", "find . -type f -printf '%p %s %T@\\n' | sort | cksum"], target),
        )
        if side != "cp -a":
            name, copy = target.name, target
    medians = rows("a copy of all files", times, "ms")
    at_most("  against cp -a", medians["mount --via copy"] / medians["cp -a"], 1)
    edited = random.Random(1).sample(names, rounds * 4)
    time_changes("a copy", name, lambda it: (copy / it).write_text("edited\n"), edited)


def make_crates(project: Path, count: int) -> None:
    """Writes a program and libraries whose generic code gives the compiler some work."""
    names = [f"part{n}" for n in range(count)]
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    function = """
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct Item{n}(u64, String);
        pub fn work{n}(seed: u64) -> u64 {{
            let items: Vec<_> = (0..seed).map(|it| Item{n}(it ^ {n}, it.to_string())).collect();
            items.iter().max().map_or(0, |it| it.0)
        }}"""
    numbers = range(FUNCTIONS_IN_A_CRATE)
    library = "".join(function.format(n=n) for n in numbers)
    library += f"pub fn all() -> u64 {{ {' + '.join(f'work{n}(9)' for n in numbers)} }}"
    for name in names:
        write(project / name / "Cargo.toml", package.format(name))
        write(project / name / "src/lib.rs", library)
    needs = "".join(f'{name} = {{ path = "{name}" }}\n' for name in names)
    write(project / "Cargo.toml", f"{package.format('whole')}[workspace]\n[dependencies]\n{needs}")
    total = " + ".join(f"{name}::all()" for name in names)
    write(project / "src/main.rs", f'fn main() {{ println!("{{}}", {total}); }}')


def make_packages(project: Path, count: int) -> None:
    """Writes tarballs of many small files, like those in a registry."""
    rng, needs = random.Random(0), {}
    (project / "vendor").mkdir(parents=True)
    for name in (f"part{n}" for n in range(count)):
        files = {"package.json": json.dumps({"name": name, "version": "1.0.0"})}
        for n in range(FILES_IN_A_PACKAGE - 1):
            files[f"lib/{n % 4}/{n}.js"] = f"exports.a = '{rng.randbytes(n * 100).hex()}';\n"
        with tarfile.open(project / f"vendor/{name}.tgz", "w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        needs[name] = f"file:vendor/{name}.tgz"
    write(project / "package.json", json.dumps({"name": "whole", "dependencies": needs}))


def bench_tool(project: Path, command: list[str], summary_script: str, rounds: int) -> None:
    """Each round starts from the bare project. Both sides must give the same summary."""
    name, twin, cache = command[0], project.with_name("twin"), Path(os.environ[NPM_CACHE])
    results = ResultCheck()
    native: list[float] = []
    overlay: list[float] = []
    # The first round only warms the page cache.
    for number in range(rounds + 1):
        shutil.copytree(project, twin)
        sandfs("create", name, project)
        sides = [(native, command, twin), (overlay, [*through(name), *command], project)]
        # The sides alternate, so that other load on the machine slows both equally.
        for times, words, cwd in sides if number % 2 else reversed(sides):
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir()
            os.sync()
            times.append(run_ms(words, cwd))
        # A copy is made from the store, so this also shows that everything was imported.
        check = [
            PROGRAM,
            "run",
            name,
            "--via",
            "copy",
            "--ephemeral",
            "--",
            "sh",
            "-ec",
            summary_script,
        ]
        results.check(name, "native", call(["sh", "-ec", summary_script], twin))
        results.check(name, "overlay", call(check))
        sandfs("delete", name, "--force")
        sandfs("gc")
        shutil.rmtree(twin)
    label = " ".join(command[:2])
    ratio = row(f"{label} through run", overlay[1:], "ms") / row("  native", native[1:], "ms")
    at_most("  against that", ratio, RATIO_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag, default, text in [
        ("--files", 100_000, "files in the live directories"),
        ("--crates", 8, "libraries that cargo builds"),
        ("--packages", 250, f"packages that npm installs, of {FILES_IN_A_PACKAGE} files each"),
    ]:
        parser.add_argument(flag, type=int, default=default, help=f"{text}; 0 skips it ({default})")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each side (5)")
    given = parser.parse_args()
    if given.rounds < 1 or 0 < given.files < CHANGES:
        parser.error(f"it takes at least one round and {CHANGES} files")
    with scratch() as folder:
        os.environ[NPM_CACHE] = str(folder / "cache")
        for variable in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "RUSTC_WRAPPER"]:
            os.environ.pop(variable, None)
        print(f"{given.files} files, {given.crates} crates, {given.packages} packages")
        if given.files:
            names = [f"d{n // 2500}/e{n // 50 % 50}/f{n}" for n in range(given.files)]
            for name in names:
                write(folder / "files" / name, f"{name}\n")
            bench_empty(folder / "files", names, given.rounds)
            bench_forks(names, given.rounds)
            bench_started(folder / "files", names, given.rounds)
            bench_copy(folder / "files", names, given.rounds)
        if given.crates:
            make_crates(folder / "crates", given.crates)
            summary_script = "target/debug/whole; find target -name '*.rlib' | wc -l"
            bench_tool(folder / "crates", CARGO, summary_script, given.rounds)
        if given.packages:
            make_packages(folder / "packages", given.packages)
            summary_script = "find node_modules/part* -type f -exec cksum {} + | sort"
            bench_tool(folder / "packages", NPM, summary_script, given.rounds)


if __name__ == "__main__":
    main()
