"""The capability for pydantic-ai, in real runs."""

import asyncio

import pytest
import sandfs
from pydantic_ai import Agent, ModelResponse, ModelRetry, RunContext, TextPart, ToolCallPart
from pydantic_ai.exceptions import UserError
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import WorkspaceOutputLimitError, WorkspaceRef
from sandfs.integrations.pydantic_ai import SandfsBackend, SandfsWorkspace, workspace_of

pytestmark = pytest.mark.anyio


def model(messages, info):
    """Runs the prompt as a command, always under the same id, and replies with its output."""
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        return ModelResponse([ToolCallPart("shell", {"command": last.content}, "call_0")])
    return ModelResponse([TextPart(f"[{last.content}]")])


async def shell(ctx: RunContext, command: str):
    result = await ctx.workspace.run(command, shell=True)
    if result.exit_code != 0:
        raise ModelRetry("failed")
    return result.stdout


def make_agent(base, **options):
    capability = SandfsWorkspace(base, **options)
    return Agent(FunctionModel(model), tools=[shell], capabilities=[capability])


async def test_each_run_gets_a_fork_and_a_history_goes_on_in_its_own(project, python):
    agent = make_agent(project)
    first = await agent.run("echo 1 > work; echo kept > /tmp/note")
    other = await agent.run("ls work /tmp/note || true")
    assert other.output == "[]"
    script = """
import sys
from pydantic_ai import ModelMessagesTypeAdapter
from test_pydantic_ai import make_agent
history = ModelMessagesTypeAdapter.validate_json(sys.argv[2])
agent = make_agent(sys.argv[1])
print(agent.run_sync("echo 2 > work; cat /tmp/note", message_history=history).output)
"""
    assert python(script, project, first.all_messages_json()) == "[kept\n]\n"
    workspace = workspace_of(first)
    assert [workspace.at(it).read("/work") for it in ("call+call_0", "call+call_0-2")] == [
        b"1\n",
        b"2\n",
    ]


async def test_a_call_that_fails_has_its_snapshot_too(project):
    workspace = workspace_of(await make_agent(project).run("echo half > work; false"))
    assert workspace.at("call+call_0").read("/work") == b"half\n"


async def test_snapshots_do_not_keep_an_applied_fork_from_being_pruned(project):
    agent = make_agent(project, stop=True)
    forks = [workspace_of(await agent.run(f"echo {n} > new-{n}")) for n in range(3)]
    forks[0].apply()
    forks[1].apply()
    forks[1].snapshot("mine")
    sandfs.Workspace.prune(*(fork.name for fork in forks))
    assert [fork.name in sandfs.Workspace.names() for fork in forks] == [False, True, True]


async def test_runs_that_start_together_all_see_the_latest_edit(project):
    agent = make_agent(project, stop=True)
    for word in ["first", "second"]:
        (project / "note").write_text(word)
        results = await asyncio.gather(*(agent.run("cat note") for _ in range(6)))
        assert [result.output for result in results] == [f"[{word}]"] * 6


async def test_the_options_for_snapshots_and_stopping(project):
    result = await make_agent(project, snapshots=False, stop=True).run("touch /tmp/note")
    assert not any(snapshot.name for snapshot in workspace_of(result).snapshots())
    assert not await result.workspace.exists("/tmp/note")


async def test_a_ref_cannot_reach_another_workspace(project):
    sandfs.Workspace.create("private", project)
    with pytest.raises(UserError):
        await make_agent(project).run(
            "touch x", workspace=WorkspaceRef(provider="sandfs", id="private")
        )
    assert sandfs.Workspace.open("private").changes() == []


async def test_too_much_output_is_an_error():
    with pytest.raises(WorkspaceOutputLimitError):
        await SandfsBackend().run(["head", "-c", str((64 << 20) + 1), "/dev/zero"])


async def test_a_move_to_the_private_tmp_keeps_modes_and_symlinks(project):
    backend = SandfsBackend(project)
    await backend.run("chmod +x src/lib.py; ln -s lib.py src/link", shell=True)
    await backend.move(f"{project}/src", "/tmp/a/moved")
    check = "test ! -e src && test -x /tmp/a/moved/lib.py && readlink /tmp/a/moved/link"
    assert (await backend.run(check, shell=True)).stdout == "lib.py\n"


async def test_a_file_call_is_logged_by_its_path(project):
    backend = SandfsBackend(project)
    await backend.write_bytes(f"{project}/new", b"")
    assert f"write {project}/new" in backend.workspace.snapshots()[-1].before


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match=r"Workspace\.create"):
        SandfsBackend(sandfs.Workspace())
    with pytest.raises(ValueError, match="give one"):
        SandfsBackend(name="a", resume="b")
    for kind in (SandfsBackend, SandfsWorkspace):
        with pytest.raises(TypeError, match="no option netwrok"):
            kind(netwrok=False)
