"""An empty `sandfs run`, and a cargo build and an npm install in one beside native ones."""

from __future__ import annotations

import argparse
import io
import json
import os
import random
import shutil
import tarfile
from pathlib import Path

from report import PROGRAM, Proof, Words, at_most, call, row, sandfs, scratch, timed, write

CHANGES, EMPTY_RUNS, FILES_IN_A_PACKAGE, FUNCTIONS_IN_A_CRATE = 100, 10, 40, 150
EMPTY_TARGET_MS, RATIO_TARGET = 50, 1.15
CARGO = ["cargo", "build", "--offline", "--quiet"]
NPM = ["npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
# Both sides start with an empty cache, since a command's own is thrown away.
NPM_CACHE = "npm_config_cache"


def took(words: Words, cwd: Path | None = None) -> float:
    """In milliseconds."""
    return timed(call, words, cwd)[0] * 1e3


def through(workspace: str, *flags: str) -> list[str]:
    return [PROGRAM, "run", workspace, "--via", "overlay", *flags, "--"]


def bench_empty(project: Path, files: int, rounds: int) -> None:
    """Once with only the changed directories listed, and once with all, as after a search."""
    names = [f"d{n // 2500}/e{n // 50 % 50}/f{n}" for n in range(files)]
    for name in names:
        write(project / name, f"{name}\n")
    sandfs("create", "empty", project)
    changed = random.Random(0).sample(names, CHANGES)
    sandfs("sh", "empty", "-c", "\n".join(f"echo changed >> {it}" for it in changed))
    run = through("empty")
    row("run -- true, first", [took([*run, "true"])], "ms")
    for label in ["run -- true", "run -- true, all listed"]:
        times = [took([*run, "true"]) for _ in range(rounds * EMPTY_RUNS)]
        at_most("  as it is", row(label, times, "ms"), EMPTY_TARGET_MS, "ms")
        assert not sandfs("sh", "empty", "-c", "find . -name absent")
    seen = call([*run, "grep", "-l", "changed", *changed]).splitlines()
    assert len(seen) == len(sandfs("changes", "empty").splitlines()) == CHANGES


def make_crates(project: Path, count: int) -> None:
    """A program over libraries whose generic code gives the compiler some work."""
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
    """Tarballs of many small files, as a registry has them."""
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


def bench_tool(project: Path, command: list[str], proof: str, rounds: int) -> None:
    """Each round starts from the bare project. `proof` must print the same on both sides."""
    name, twin, cache = command[0], project.with_name("twin"), Path(os.environ[NPM_CACHE])
    same = Proof()
    native: list[float] = []
    overlay: list[float] = []
    # The first round only warms the page cache.
    for number in range(rounds + 1):
        shutil.copytree(project, twin)
        sandfs("create", name, project)
        sides = [(native, command, twin), (overlay, [*through(name), *command], project)]
        # In turns, so that other work on the machine slows both alike.
        for times, words, cwd in sides if number % 2 else reversed(sides):
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir()
            os.sync()
            times.append(took(words, cwd))
        # A copy is made from the store, so this also shows that all was taken back.
        check = [PROGRAM, "run", name, "--via", "copy", "--ephemeral", "--", "sh", "-ec", proof]
        same.check(name, "native", call(["sh", "-ec", proof], twin))
        same.check(name, "overlay", call(check))
        sandfs("delete", name, "--force")
        sandfs("gc")
        shutil.rmtree(twin)
    label = " ".join(command[:2])
    ratio = row(f"{label} through run", overlay[1:], "ms") / row("  native", native[1:], "ms")
    at_most("  against that", ratio, RATIO_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag, default, text in [
        ("--files", 100_000, "files under the empty run"),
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
            bench_empty(folder / "files", given.files, given.rounds)
        if given.crates:
            make_crates(folder / "crates", given.crates)
            proof = "target/debug/whole; find target -name '*.rlib' | wc -l"
            bench_tool(folder / "crates", CARGO, proof, given.rounds)
        if given.packages:
            make_packages(folder / "packages", given.packages)
            proof = "find node_modules/part* -type f -exec cksum {} + | sort"
            bench_tool(folder / "packages", NPM, proof, given.rounds)


if __name__ == "__main__":
    main()
