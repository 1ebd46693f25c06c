"""Waiting for things to happen, and looking at Linux processes."""

import os
import time
from pathlib import Path

from harness.settings import TIMEOUT

# A prefix that runs a command where it can make no user namespace. The limit holds only inside the
# new namespace, and the command has no capabilities with which to raise it.
WITHOUT_NAMESPACES = [
    *("unshare", "--map-current-user", "--keep-caps", "sh", "-ec"),
    "echo 0 > /proc/sys/user/max_user_namespaces\n"
    'exec setpriv --bounding-set -all --inh-caps -all --ambient-caps -all "$@"',
    "sh",
]


def wait_until(condition, timeout=TIMEOUT / 2):
    """Calls `condition` until it returns a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return value


def read_proc(pid, name):
    """Returns a file of `/proc/PID`, or no bytes if the process is gone or is another user's."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def find_processes(arguments, variable):
    """Returns the ids of the processes with these bytes in their command line and environment.

    Each argument ends with a NUL, and a newline in `arguments` matches the start of the line.
    """
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    found = [pid for pid in pids if arguments in b"\n" + read_proc(pid, "cmdline")]
    return [pid for pid in found if variable in read_proc(pid, "environ")]
