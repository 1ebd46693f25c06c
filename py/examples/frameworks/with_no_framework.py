"""An agent loop of your own repairs a project, with the MCP tools in its process."""

from __future__ import annotations

import json

import sandfs
from demo import RIGHT, RUN_TESTS, WRONG, demo_project, review_and_apply

# A model gets `tools.schemas`, and replies with the name of a tool and arguments in JSON.
SCRIPT = [
    ("first-run", "run", json.dumps({"command": RUN_TESTS})),
    ("fix", "edit", json.dumps({"path": "calc.py", "edits": [{"old": WRONG, "new": RIGHT}]})),
    ("second-run", "run", json.dumps({"command": RUN_TESTS})),
]

with demo_project() as project:
    workspace = sandfs.Workspace.create("base", project).fork()
    tools = workspace.tools(allow_run=True)
    print("tools:", *(schema["name"] for schema in tools.schemas))
    for call_id, name, arguments in SCRIPT:
        result = tools.call(name, arguments)
        workspace.snapshot(f"call+{call_id}")
        if name == "run":
            print(f"$ {RUN_TESTS}\n{result.data['stderr'].splitlines()[-1]}")
    review_and_apply(workspace, project)
