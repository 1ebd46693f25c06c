"""The build backend. It wraps maturin, which cannot put a program beside an extension module."""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import maturin

build_sdist = maturin.build_sdist
get_requires_for_build_editable = maturin.get_requires_for_build_editable
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel

#: maturin copies this folder into the wheel, and installers put its scripts on the PATH.
DATA = Path("sandfs._native.data")

Settings = Mapping[str, Any]
Build = Callable[[str, "Settings | None", "str | None"], str]


def _command(settings: Settings | None) -> Path:
    """Builds the command with maturin's options for the module, so that both share their crates."""
    words = [part for word in maturin.get_maturin_pep517_args(settings) for part in word.split("=")]
    options = {"--profile": "release"}
    shared = ("--features", "--profile", "--target")
    options.update(it for it in zip(words, words[1:]) if it[0] in shared)
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    command += ["--package=sandfs", "--package=sandfs-py", "--bin=sandfs"]
    command += [f"{name}={value}" for name, value in options.items()]
    try:
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError:
        raise SystemExit("building sandfs needs Rust; install it from rustup.rs") from None
    programs = (json.loads(line).get("executable") for line in output.splitlines())
    return Path(next(program for program in programs if program))


def _with_command(build: Build) -> Build:
    """Wraps one of maturin's build hooks, so that the wheel also contains the command."""

    def run(
        wheel_directory: str,
        config_settings: Settings | None = None,
        metadata_directory: str | None = None,
    ) -> str:
        command = _command(config_settings)
        (DATA / "scripts").mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy(command, DATA / "scripts")
            return build(wheel_directory, config_settings, metadata_directory)
        finally:
            shutil.rmtree(DATA)

    return run


build_wheel = _with_command(maturin.build_wheel)
build_editable = _with_command(maturin.build_editable)
