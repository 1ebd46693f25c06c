"""A pydantic-ai agent repairs a project in a fork. Needs the extra `pydantic-ai`."""

from __future__ import annotations

from demo import RIGHT, RUN_TESTS, TASK, WRONG, demo_project, review_and_apply
from pydantic_ai import Agent, ModelMessage, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from sandfs.integrations.pydantic_ai import SandfsWorkspace, workspace_of

SCRIPT = [
    ToolCallPart("shell", {"command": RUN_TESTS}, "first-run"),
    ToolCallPart("edit", {"path": "calc.py", "old": WRONG, "new": RIGHT}, "fix"),
    ToolCallPart("shell", {"command": RUN_TESTS}, "second-run"),
]


def scripted_model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    turn = sum(isinstance(message, ModelResponse) for message in messages)
    return ModelResponse([SCRIPT[turn] if turn < len(SCRIPT) else TextPart("Done.")])


async def shell(ctx: RunContext[None], command: str) -> str:
    """Runs a shell command in the project."""
    result = await ctx.workspace.run(command, shell=True, timeout=60)
    print(f"$ {command}\n{result.stderr.splitlines()[-1]}")
    return result.stdout + result.stderr


async def edit(ctx: RunContext[None], path: str, old: str, new: str) -> None:
    """Replaces text in a file."""
    await ctx.workspace.write_text(path, (await ctx.workspace.read_text(path)).replace(old, new))


with demo_project() as project:
    capabilities = [SandfsWorkspace(project, stop=True)]
    agent = Agent(FunctionModel(scripted_model), tools=[shell, edit], capabilities=capabilities)
    agent.instrument = False
    review_and_apply(workspace_of(agent.run_sync(TASK)), project)
