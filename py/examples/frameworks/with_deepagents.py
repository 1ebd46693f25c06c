"""A deep agent repairs a project in a fork. Needs the extra `deepagents`."""

from __future__ import annotations

import os
from typing import Any

from deepagents import create_deep_agent
from demo import RIGHT, RUN_TESTS, TASK, WRONG, demo_project, review_and_apply
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from sandfs.integrations.deepagents import SandfsSandbox

os.environ["LANGSMITH_TRACING"] = "false"


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> ScriptedModel:
        return self


def call(call_id: str, tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"id": call_id, "name": tool, "args": arguments}])


with demo_project() as project:
    with SandfsSandbox(project) as sandbox:
        calc = f"{sandbox.root}/calc.py"
        script = [
            call("first-run", "execute", command=RUN_TESTS),
            call("fix", "edit_file", file_path=calc, old_string=WRONG, new_string=RIGHT),
            call("second-run", "execute", command=RUN_TESTS),
            AIMessage("Done."),
        ]
        agent = create_deep_agent(
            ScriptedModel(messages=iter(script)),
            backend=sandbox.backend(),
            middleware=[sandbox.middleware()],
        )
        for message in agent.invoke({"messages": [{"role": "user", "content": TASK}]})["messages"]:
            if message.name == "execute":
                verdicts = (
                    it for it in message.text.splitlines() if it.startswith(("OK", "FAILED"))
                )
                print(f"$ {RUN_TESTS}", *verdicts, sep="\n")
    review_and_apply(sandbox.workspace, project)
