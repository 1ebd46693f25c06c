"""Mounts a workspace with the system's own NFS client, and works in it with real programs.

It needs the installed package, git, cargo, Go and npm, and on Linux root or sudo. With `copy` as
its argument it makes the same checks on a copy, which needs no NFS client.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from sandfs._program import find

VIA = sys.argv[1] if len(sys.argv) > 1 else "nfs"
IS_WINDOWS = os.name == "nt"
# In seconds. It only ends a hang.
PATIENCE = 300
PROJECT = {
    "Readme.md": "readme\n",
    "secret.txt": "secret\n",
    "Cargo.toml": '[package]\nname = "hello"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("from cargo") }\n',
    "go.mod": "module hello\n",
    "main.go": 'package main\nimport "fmt"\nfunc main() { fmt.Println("from go") }\n',
    "package.json": json.dumps({"scripts": {"hello": "echo from npm"}}),
    ".gitignore": "target\nCargo.lock\n",
}
COUNT_INTERRUPTS = """
import os, signal, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
signal.signal(signal.SIGINT, lambda *_: None)
print("ready", flush=True)
first = os.read(reader, 1)
time.sleep(1)
os.write(writer, b"-")
print("interrupts:", (first + os.read(reader, 99)).count(signal.SIGINT))
"""


def call(*words: object, status: int = 0) -> str:
    # On Windows a daemon that the command starts could keep a pipe open.
    with tempfile.TemporaryFile() as output:
        command = [str(word) for word in words]
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, timeout=PATIENCE)
        output.seek(0)
        text = output.read().decode().strip()
    assert ran.returncode == status, (ran, text)
    return text


def sandfs(*words: object, status: int = 0) -> str:
    return call(find(), *words, status=status)


def run(*words: object, status: int = 0) -> str:
    return sandfs("run", "ws", "--via", VIA, "--", *words, status=status)


def wait_for_names(folder: Path, present: set[str], absent: set[str]) -> None:
    """A client may show a change from elsewhere only when its cache expires."""
    deadline = time.monotonic() + PATIENCE
    while not (present <= (names := set(os.listdir(folder))) and not absent & names):
        assert time.monotonic() < deadline, names
        time.sleep(0.1)


def reads_and_writes(project: Path, mount: Path) -> None:
    assert (mount / "Readme.md").read_text() == "readme\n"
    large = os.urandom(3 << 20)
    (mount / "dir").mkdir()
    (mount / "dir/draft").write_bytes(large)
    (mount / "dir/draft").rename(mount / "dir/large")
    assert sandfs("changes", "ws") == "A dir/large"
    assert not (project / "dir").exists()
    sandfs("apply", "ws")
    assert (project / "dir/large").read_bytes() == large


def shows_changes_from_elsewhere(project: Path, mount: Path) -> None:
    sandfs("sh", "ws", "-c", "echo told > told.txt")
    wait_for_names(mount, {"told.txt", "secret.txt"}, set())
    assert (mount / "told.txt").read_text() == "told\n"
    sandfs("policy", "ws", "--hide", "secret.txt")
    wait_for_names(mount, set(), {"secret.txt"})


def git_works(project: Path, mount: Path) -> None:
    folder = mount / "repository"
    git = ["git", "-c", "safe.directory=*", "-c", "user.name=T", "-c", "user.email=t@example.com"]
    call(*git, "init", "-q", folder)
    (folder / "file").write_text("text\n")
    if sys.platform == "darwin":
        call("xattr", "-w", "com.example.note", "kept", folder / "file")
        assert call("xattr", "-p", "com.example.note", folder / "file") == "kept"
    for words in [["add", "."], ["commit", "-qm", "First"], ["gc", "-q"], ["fsck", "--strict"]]:
        call(*git, "-C", folder, *words)
    assert call(*git, "-C", folder, "ls-files") == "file"


def run_reads_and_writes_only_the_workspace(project: Path, mount: Path) -> None:
    copy = "import shutil, sys; shutil.copy('main.go', sys.argv[1])"
    run(sys.executable, "-c", copy, "ran.txt")
    assert sandfs("sh", "ws", "-c", "cmp main.go ran.txt && echo same") == "same"
    if not IS_WINDOWS:
        run("sh", "-c", 'echo > "$(mktemp)"')
        outside = project.with_name("outside.txt")
        run("sh", "-c", 'echo > "$0" || true', outside)
        assert not outside.exists()


def run_starts_the_usual_tools(project: Path, mount: Path) -> None:
    assert run("cargo", "run", "-q") == "from cargo"
    assert run("go", "run", "main.go") == "from go"
    assert run("npm", "run", "-s", "hello") == "from npm"
    shell = ["cmd", "/C"] if IS_WINDOWS else ["sh", "-c"]
    assert run(*shell, f'"{sys.executable}" -c "print(\'a  b\')"') == "a  b"


def ctrl_c_arrives_once(project: Path, mount: Path) -> None:
    if sys.platform == "win32":
        return
    import pty

    words = [str(find()), "run", "ws", "--via", VIA, "--", sys.executable, "-c", COUNT_INTERRUPTS]
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(words[0], words)

    def read_line_with(text: bytes) -> bytes:
        said = b""
        while text not in said or not said.endswith(b"\n"):
            assert select.select([terminal], [], [], PATIENCE)[0], said
            piece = os.read(terminal, 1024)
            assert piece, said
            said += piece
        return said

    read_line_with(b"ready")
    os.write(terminal, b"\x03")
    said = read_line_with(b"interrupts:")
    os.waitpid(pid, 0)
    assert b"interrupts: 1" in said, said


def a_forced_unmount_keeps_what_was_written(project: Path, mount: Path) -> None:
    descriptor = os.open(mount / "open.txt", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"unwritten")
    if IS_WINDOWS:
        # Its client writes a file out only when that is closed.
        os.close(descriptor)
    sandfs("unmount", "ws", "--force")
    assert sandfs("sh", "ws", "-c", "cat open.txt") == "unwritten"


CHECKS = [
    reads_and_writes,
    shows_changes_from_elsewhere,
    git_works,
    run_reads_and_writes_only_the_workspace,
    run_starts_the_usual_tools,
    ctrl_c_arrives_once,
    a_forced_unmount_keeps_what_was_written,
]


def main() -> None:
    """Goes on after a failure, so that one run shows all that is wrong on a system."""
    folder = Path(tempfile.mkdtemp(prefix="sandfs-")).resolve()
    os.environ["SANDFS_HOME"] = str(folder / "home")
    project = folder / "project"
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(text.encode())
    mount = Path("Z:\\") if IS_WINDOWS and VIA == "nfs" else folder / "mount"
    failed = []
    try:
        sandfs("create", "ws", project)
        sandfs("mount", "ws", mount, "--via", VIA)
        for check in CHECKS:
            print(check.__name__, flush=True)
            try:
                check(project, mount)
            except Exception:
                traceback.print_exc()
                failed.append(check.__name__)
    finally:
        subprocess.run([find(), "daemon", "stop"], timeout=PATIENCE)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}; the home and its log are in {folder}")


if __name__ == "__main__":
    main()
