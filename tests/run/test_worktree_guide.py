"""The commands of docs/worktrees.md, as they stand there."""

import os
import re
from pathlib import Path

from repositories import FSCK, REPOSITORY, subjects

GUIDE = Path(__file__).resolve().parents[2] / "docs/worktrees.md"


def test_the_guide_leads_to_a_merged_branch(box, ordinary_user):
    box.host(f"{REPOSITORY}\necho Title > README.md; git add -A; git commit -qm readme")
    box.env["PATH"] = os.path.dirname(box.program) + os.pathsep + box.env["PATH"]
    box.cwd = box.project
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    ran = box.call("sh", "-ec", "".join(blocks))

    assert "deleted try-1\n" in ran.stdout
    assert re.findall(r"kept (\S+):", ran.stderr) == ["try-2", "try-3"]
    assert box.names() == [] and not (box.dir / "try-3").exists()
    box.cwd = box.dir
    assert box.host(f"git status -s; {FSCK}; sh -e check-login.sh; cat README.md RELEASE.txt") == (
        "Title\nLog in with a password.\nVersion 2\n"
    )
    assert {"Explain the login", "Check the login", "Check the wording too"} <= set(
        subjects(box.host)
    )
