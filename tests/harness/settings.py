"""Where the tests find the command, and how long they wait."""

import os
import shlex
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("SANDFS_TEST_PROGRAM") or CHECKOUT / "target/debug/sandfs")
# This interpreter, quoted for a shell script. The checkout's path may have spaces.
QUOTED_PYTHON = shlex.quote(sys.executable)
IS_ROOT = os.geteuid() == 0
# In seconds. It only ends a hang, so no test that passes waits this long.
TIMEOUT = 120
