"""An Inspect evaluation in which a sample repairs a project. Needs the extra `inspect-ai`."""

from __future__ import annotations

import sandfs
from demo import RIGHT, RUN_TESTS, TASK, WRONG, demo_project, review_and_apply
from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec, sandbox
from sandfs.integrations.inspect_ai import SandfsConfig


def call(call_id: str, tool: str, **arguments: str) -> ModelOutput:
    output = ModelOutput.for_tool_call("mockllm", tool, arguments, tool_call_id=call_id)
    # Without this, the mock model downloads a tokenizer to count its tokens.
    output.usage = ModelUsage()
    return output


SCRIPT = [
    call("first-run", "bash", command=RUN_TESTS),
    call("fix", "bash", command=f"sed -i.old 's/{WRONG}/{RIGHT}/' calc.py && rm calc.py.old"),
    call("second-run", "bash", command=RUN_TESTS),
    call("end", "submit", answer="Done."),
]


@scorer(metrics=[accuracy()])
def tests_pass() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=(await sandbox().exec(RUN_TESTS.split())).success)

    return score


with demo_project() as project:
    task = Task(
        [Sample(TASK)],
        solver=react(tools=[bash(timeout=60)]),
        scorer=tests_pass(),
        # To have the forks deleted as their samples end, write sandbox=("sandfs", "./project").
        sandbox=SandboxEnvironmentSpec("sandfs", SandfsConfig(base=str(project), keep=True)),
    )
    model = get_model("mockllm/model", custom_outputs=SCRIPT)
    [log] = eval(task, model=model, display="none", log_dir=str(project.parent / "logs"))
    assert log.samples, log.error
    for message in log.samples[0].messages:
        if message.role == "tool" and "Ran 1 test" in message.text:
            print(f"$ {RUN_TESTS}\n{message.text.strip().splitlines()[-1]}")
    review_and_apply(sandfs.Workspace.open(log.samples[0].store["sandfs:workspace"]), project)
