"""Records what a release offers, as the fixtures in the folder `release`.

Run it with the Python of the tests' venv, when a release is made:

    target/tools/python/bin/python tests/compat/record.py SOURCE PROGRAM

SOURCE is a copy of the release's source, and PROGRAM is the command that was built from it.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import command_line
import json_fields
import mcp_schemas
import python_api
import released
import rust_api
from harness.box import Box
from harness.settings import CHECKOUT

PARTS = ["command", "json", "mcp", "python", "rust"]


@contextlib.contextmanager
def new_box(program):
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        yield Box(Path(folder).resolve(), stack, str(program))


def play(scenario, program):
    with new_box(program) as box:
        return json_fields.play(scenario, box)


def record_json(source, program):
    found = {scenario.__name__: play(scenario, program) for scenario in json_fields.SCENARIOS}
    words = [sys.executable, Path(__file__).resolve(), source, program, "--print-mount-fields"]
    printed = subprocess.check_output([CHECKOUT / "scripts/with-nfs", *words], text=True)
    released.save("json_fields", found | {"mounts": json.loads(printed.splitlines()[-1])})


def record_rust(source):
    target = Path(os.environ.get("CARGO_TARGET_DIR", source / "target")).resolve()
    packages = [f"--package={name.replace('_', '-')}" for name in rust_api.CRATES]
    env = os.environ | {"CARGO_TARGET_DIR": str(target), "RUSTC_BOOTSTRAP": "1"}
    env["RUSTDOCFLAGS"] = "-Z unstable-options --output-format json"
    words = ["cargo", "doc", "--locked", "--no-deps", "--lib", *packages]
    subprocess.run(words, cwd=source, env=env, check=True)
    for crate, code in rust_api.generate(target / "doc").items():
        (released.FOLDER / f"{crate}.rs").write_text(code)


def main():
    parser = argparse.ArgumentParser(description="Records what a release offers.")
    parser.add_argument("source", type=Path, help="a copy of the release's source")
    parser.add_argument("program", type=Path, help="the release's command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="record only these")
    # The script calls itself with this flag, where NFS can be mounted.
    parser.add_argument("--print-mount-fields", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    source = arguments.source.resolve()
    program = arguments.program.resolve()
    if arguments.print_mount_fields:
        print(json.dumps(play(json_fields.mounts, program)))
        return
    if "command" in arguments.only:
        with new_box(program) as box:
            released.save("command_line", command_line.describe(box), depth=3)
    if "mcp" in arguments.only:
        with new_box(program) as box:
            released.save("mcp_schemas", mcp_schemas.describe(box))
    if "python" in arguments.only:
        released.save("python_api", python_api.describe(source / "py/sandfs"))
    if "json" in arguments.only:
        record_json(source, program)
    if "rust" in arguments.only:
        record_rust(source)


if __name__ == "__main__":
    main()
