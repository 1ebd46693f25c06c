"""An OpenAI Agents SDK agent repairs a project in a fork. Needs the extra `openai-agents`."""

from __future__ import annotations

from agents import RunConfig, Runner, ToolCallOutputItem, set_tracing_disabled
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem, Shell
from agents.testing import ScriptedModel, assistant_message, function_call
from demo import RIGHT, RUN_TESTS, TASK, WRONG, demo_project, review_and_apply
from openai.types.responses import ResponseCustomToolCall
from sandfs.integrations.openai_agents import SandfsSandboxClient, SnapshotHooks

set_tracing_disabled(True)

PATCH = (
    f"*** Begin Patch\n*** Update File: calc.py\n@@\n-    {WRONG}\n+    {RIGHT}\n*** End Patch\n"
)
FIX = ResponseCustomToolCall(
    type="custom_tool_call", name="apply_patch", call_id="fix", input=PATCH
)
model = ScriptedModel(
    [
        [function_call("exec_command", {"cmd": RUN_TESTS}, call_id="first-run")],
        [FIX],
        [function_call("exec_command", {"cmd": RUN_TESTS}, call_id="second-run")],
        [assistant_message("Done.")],
    ]
)

with demo_project() as project:
    client = SandfsSandboxClient(project)
    agent: SandboxAgent[None] = SandboxAgent(
        name="coder", model=model, capabilities=[Shell(), Filesystem()]
    )
    config = RunConfig(sandbox=SandboxRunConfig(client=client))
    result = Runner.run_sync(agent, TASK, run_config=config, hooks=SnapshotHooks())
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem) and "Ran 1 test" in item.output:
            print(f"$ {RUN_TESTS}\n{item.output.strip().splitlines()[-1]}")
    review_and_apply(client.workspaces[-1], project)
