"""Real tools, whose caches hold paths and times, in a workspace and its forks."""

import os
import shutil
import subprocess
import zipfile

import pytest
import uv
from harness.settings import QUOTED_PYTHON
from listings import PROJECT

CRATE = """
mkdir src
printf '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n' > Cargo.toml
echo 'fn main() { println!("first"); }' > src/main.rs
echo target > .gitignore
"""
WHEEL = {
    "tiny.py": "NAME = 'tiny'\ndef main(): print(NAME)\n",
    "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.dist-info/RECORD": "",
}


@pytest.mark.skipif(not shutil.which("rustc"), reason="it needs Rust")
def test_a_built_cargo_project_rebuilds_nothing_in_a_fork(box, via):
    # rustup would look for its toolchains in the box.
    root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    box.env["PATH"] = f"{root}/bin:{os.defpath}"
    box.create(CRATE)
    assert "Compiling" in box.run("cargo build --offline").stderr
    box.sandfs("fork", "ws", "other")
    box.kill_daemon()
    for ws in ["other", "ws"]:
        ran = box.run("cargo run --offline", ws=ws)
        assert ran.stdout == "first\n" and "Compiling" not in ran.stderr
    box.sh("sed -i s/first/other/ src/main.rs", "other")
    assert box.out("cargo run --offline", ws="other") == "other\n"
    assert box.out("target/debug/tiny") == "first\n"
    assert box.changes("other") == ["A Cargo.lock", "M src/main.rs"]


def test_pip_install_in_a_fork_leaves_the_parents_venv(box):
    box.create(PROJECT + "echo .venv > .gitignore")
    write_wheel(box.project)
    box.run(f"{QUOTED_PYTHON} -m venv --without-pip .venv")
    box.sandfs("fork", "ws", "other")
    before = box.seen(times=True)
    # The script that activates a venv holds the path at which that was made.
    pip = f"{QUOTED_PYTHON} -m pip --python $VIRTUAL_ENV/bin/python --disable-pip-version-check"
    box.run(f". .venv/bin/activate; {pip} install --no-index ./*.whl", ws="other")
    assert box.seen(times=True) == before
    use = ".venv/bin/python -c 'import tiny; print(tiny.NAME)'"
    assert box.out(use, ws="other") == "tiny\n"
    assert "ModuleNotFoundError" in box.run(use, status=1).stderr
    assert box.changes("other") == []
    assert not (box.project / ".venv").exists()


def test_git_is_clean_and_commits(box, via, each_user):
    box.create(PROJECT + "ln -s src link; git init -q; git add .; git commit -qm First")
    source = box.real(times=True)
    assert box.out("git status --short") == ""
    box.sh("echo more >> README.md")
    box.sandfs("fork", "ws", "other")
    assert box.out("git status --short; git commit -qam Second", ws="other") == " M README.md\n"
    script = "git status --short; git gc -q; git fsck --strict; git log --format=%s"
    assert box.out(script, ws="other") == box.out(script, ws="other") == "Second\nFirst\n"
    assert box.out("git log --format=%s") == "First\n"
    assert box.real(times=True) == source


def write_wheel(folder):
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
        wheel.writestr("tiny-1.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:main\n")


def test_uv_and_uvx_keep_their_state_out_of_the_users_home(box, ordinary_user):
    box.create(PROJECT + "echo .venv > .gitignore")
    write_wheel(box.project)
    shutil.copy(uv.find_uv_bin(), box.dir / "uv")
    box.env |= {"UV_OFFLINE": "1", "UV_NO_INDEX": "1", "UV_FIND_LINKS": str(box.project)}
    assert (
        box.out(
            "~/uv tool run -q tiny; ~/uv tool install -q tiny;"
            "~/uv venv -q; ~/uv pip install -q tiny"
        )
        == "tiny\n"
    )
    box.sandfs("fork", "ws", "other")
    assert box.out("~/.local/bin/tiny; .venv/bin/tiny", ws="other") == "tiny\ntiny\n"
    assert not (box.dir / ".cache").exists() and not (box.dir / ".local").exists()


def test_npm_keeps_its_cache_between_commands(box, ordinary_user):
    box.create(
        """mkdir part; echo '{"name": "part", "version": "1.0.0"}' > part/package.json
        echo {} > package.json"""
    )
    box.env |= {
        "PATH": f"{os.path.dirname(shutil.which('npm'))}:{os.defpath}",
        "npm_config_offline": "true",
    }
    box.run("npm pack --silent ./part; npm install --silent --no-audit ./part-1.0.0.tgz")
    box.run("test -e node_modules/part/package.json; test -d ~/.npm/_cacache/content-v2")
    assert not (box.dir / ".npm").exists()


def test_pnpm_is_told_the_store_that_the_packages_came_from(box):
    box.create(
        """mkdir node_modules; echo 'storeDir: /disk/pnpm store/v10' > node_modules/.modules.yaml"""
    )
    assert box.out("echo $pnpm_config_store_dir") == "/disk/pnpm store\n"
    box.sh("""printf '{\\n  "storeDir": "/other/v11",\\n}' > node_modules/.modules.yaml""")
    assert box.out("echo $pnpm_config_store_dir") == "/other\n"
