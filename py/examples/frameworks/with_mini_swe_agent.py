"""mini-swe-agent repairs a project in a fork. Needs the extra `mini-swe-agent`."""

from __future__ import annotations

from typing import Any

from demo import RIGHT, RUN_TESTS, TASK, WRONG, demo_project, review_and_apply
from minisweagent.agents.default import DefaultAgent
from minisweagent.models.test_models import DeterministicModel, make_output
from sandfs.integrations.mini_swe_agent import SandfsEnvironment


def call(call_id: str, command: str) -> dict[str, Any]:
    return make_output("", [{"command": command, "tool_call_id": call_id}], cost=0)


SCRIPT = [
    call("first-run", RUN_TESTS),
    call("fix", f"sed -i.old 's/{WRONG}/{RIGHT}/' calc.py && rm calc.py.old"),
    call("second-run", RUN_TESTS),
    call("end", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
]

with demo_project() as project:
    environment = SandfsEnvironment(base=project)
    agent = DefaultAgent(
        DeterministicModel(outputs=SCRIPT, cost_per_call=0),  # type: ignore[no-untyped-call]
        environment,
        system_template="You work in {{cwd}}.",
        instance_template="{{task}}",
    )
    agent.run(TASK)
    environment.cleanup()
    for message in agent.messages:
        if "Ran 1 test" in (output := message.get("extra", {}).get("raw_output", "")):
            print(f"$ {RUN_TESTS}\n{output.strip().splitlines()[-1]}")
    review_and_apply(environment.workspace, project)
