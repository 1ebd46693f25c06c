"""The sandbox for deepagents, in real runs."""

import asyncio
import re

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from sandfs.integrations.deepagents import SandfsSandbox


class Model(GenericFakeChatModel):
    prompts: list = []  # noqa: RUF012

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *arguments, **options):
        self.prompts.append(messages[0].text)
        return super()._generate(messages, *arguments, **options)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_long_result_is_saved_where_the_agent_can_read_it(project, is_async):
    call = {"id": "long", "name": "execute", "args": {"command": "touch new; seq 100000"}}
    model = Model(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    with SandfsSandbox(project) as sandbox:
        middleware = [sandbox.middleware()]
        agent = create_deep_agent(model, backend=sandbox.backend(), middleware=middleware)
        task = {"messages": "Count."}
        state = asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task)
        path = re.search(r"/tmp/large_tool_results/[\w-]+", state["messages"][2].text)[0]
        assert sandbox.execute(f"grep -cx 100000 {path}").output == "1\n"
    assert f"The project is in {project}," in model.prompts[0]
    assert [change.path for change in sandbox.workspace.at("call+long").changes()] == ["/new"]


def test_a_command_that_cannot_start_is_a_result_for_the_model():
    with SandfsSandbox() as sandbox:
        for command in ["echo \0", "echo " + "x" * 200_000]:
            result = sandbox.execute(command)
            assert result.exit_code == 1 and result.output.startswith("Error: ")
        assert sandbox.execute("head -c 11000000 /dev/zero").truncated
