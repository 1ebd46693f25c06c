"""The client, the session and the editor for the OpenAI Agents SDK."""

import io
import json
from pathlib import Path

import pytest
import sandfs
from agents import Agent, ApplyPatchOperation, ApplyPatchTool, RunConfig, Runner
from agents.sandbox import (
    ExecTransportError,
    LocalSnapshotSpec,
    Manifest,
    SandboxAgent,
    SandboxError,
    SandboxRunConfig,
)
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir
from agents.testing import ScriptedModel, assistant_message, function_call
from sandfs.integrations import Unavailable
from sandfs.integrations.openai_agents import (
    SandfsEditor,
    SandfsSandboxClient,
    SandfsSandboxClientOptions,
    workspace_of,
)

pytestmark = pytest.mark.anyio

MANIFEST = Manifest(
    entries={"notes/task.md": File(content=b"given")}, environment=Environment(value={"A": "b"})
)


async def sh(session, script):
    return (await session.exec(script)).stdout.decode()


async def test_the_manifest_is_added_once_and_a_state_resumes_in_another_process(project, python):
    client = SandfsSandboxClient(project)
    async with await client.create(manifest=MANIFEST) as session:
        assert await sh(session, "cat notes/task.md src/lib.py; echo $A") == "givenlib\nb\n"
        await session.write(Path("notes/task.md"), io.BytesIO(b"edited"))
    script = """
import asyncio, json, sys
from sandfs.integrations.openai_agents import SandfsSandboxClient

async def main():
    client = SandfsSandboxClient()
    state = client.deserialize_session_state(json.loads(sys.argv[1]))
    async with await client.resume(state) as session:
        print((await session.exec("cat notes/task.md; echo $A")).stdout.decode(), end="")

asyncio.run(main())
"""
    assert python(script, json.dumps(client.serialize_session_state(session.state))) == "editedb\n"


async def test_a_workspace_resumed_by_name_gets_only_the_entries_that_it_lacks(project):
    sandfs.Workspace.create("earlier", project).write("/edited", "mine")
    manifest = Manifest(entries={name: File(content=b"given") for name in ["edited", "new"]})
    options = SandfsSandboxClientOptions(resume="earlier")
    async with await SandfsSandboxClient().create(manifest=manifest, options=options) as session:
        assert await sh(session, "cat edited new") == "minegiven"


async def test_ephemeral_entries_are_there_in_each_session_and_are_never_changes(project):
    entries = {name: File(content=b"secret", ephemeral=True) for name in ["token", "src/lib.py"]}
    client = SandfsSandboxClient(project)
    session = await client.create(manifest=Manifest(entries=entries))
    for _ in range(2):
        async with session:
            assert await sh(session, "cat token src/lib.py; touch src/new") == "secretsecret"
        assert [change.path for change in workspace_of(session).changes()] == ["/src/new"]
        session = await client.resume(session.state)


async def test_a_run_that_waits_for_approval_goes_on_in_its_fork_with_no_archive(project):
    def ask_first(tools):
        async def needs_approval(context, arguments, call_id):
            return call_id == "second"

        tools.exec_command.needs_approval = needs_approval

    steps = [
        [function_call("exec_command", {"cmd": f"echo {it} >> work"}, call_id=it)]
        for it in ("first", "second")
    ]
    model = ScriptedModel([*steps, [assistant_message("Done.")]])
    agent = SandboxAgent(name="a", model=model, capabilities=[Shell(configure_tools=ask_first)])
    client = SandfsSandboxClient(project)
    config = RunConfig(sandbox=SandboxRunConfig(client=client))
    paused = await Runner.run(agent, "Go.", run_config=config)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await Runner.run(agent, state, run_config=config)
    [workspace] = client.workspaces
    assert workspace.read("/work") == b"first\nsecond\n"
    assert not any(default_local_snapshot_base_dir().glob("*.tar"))


@pytest.mark.parametrize("has_archive", [True, False])
async def test_an_archive_is_used_only_when_the_workspace_is_gone(project, tmp_path, has_archive):
    client = SandfsSandboxClient(project)
    snapshot = LocalSnapshotSpec(base_path=tmp_path / "archives") if has_archive else None
    async with await client.create(snapshot=snapshot) as session:
        await sh(session, "echo archived > work; rm app.py")
    workspace_of(session).write("/work", "later\n")
    async with await client.resume(session.state) as session:
        assert await sh(session, "cat work") == "later\n"
    workspace_of(session).delete(force=True)
    if has_archive:
        async with await client.resume(session.state) as session:
            assert await sh(session, "cat work; ls") == "later\nsrc\nwork\n"
    else:
        with pytest.raises(Unavailable):
            await client.resume(session.state)


async def test_the_session_keeps_the_rules_of_the_sdk(project):
    client = SandfsSandboxClient(project)
    async with await client.create(manifest=Manifest(root="/testbed")) as session:
        assert await sh(session, "ln -s /etc out; pwd") == "/testbed\n"
        assert {Path(it.path).name for it in await session.ls("src")} == {"lib.py"}
        assert (await session.exec("printf", "%s", "$(a) 'b'", shell=False)).stdout == b"$(a) 'b'"
        for path in ["/etc/passwd", "../etc/passwd", "out/passwd"]:
            with pytest.raises(SandboxError):
                await session.read(Path(path))
        with pytest.raises(SandboxError, match="already exists"):
            await session.apply_patch(ApplyPatchOperation("create_file", "app.py", "+new\n"))
        with pytest.raises(ExecTransportError, match="cannot act as the user daemon"):
            await session.exec("id", user="daemon")


async def test_the_editor_serves_an_agent_without_a_sandbox(project):
    def call(call_id, kind, path, diff=None):
        operation = {"type": kind, "path": path} | ({"diff": diff} if diff else {})
        item = {"type": "apply_patch_call", "id": call_id, "call_id": call_id}
        return [item | {"status": "completed", "operation": operation}]

    workspace = sandfs.Workspace()
    workspace.mount("/", project)
    script = [
        call("add", "create_file", "docs/new.md", "+new\n"),
        call("edit", "update_file", "app.py", "@@\n one\n-two\n+2\n"),
        call("drop", "delete_file", "src/lib.py"),
        [assistant_message("Done.")],
    ]
    tool = ApplyPatchTool(editor=SandfsEditor(workspace))
    await Runner.run(Agent(name="a", model=ScriptedModel(script), tools=[tool]), "Go.")
    assert workspace.read_text("/app.py") == "one\n2\nthree\nfour\nfive\n"
    assert workspace.read_text("/docs/new.md") == "new"
    assert workspace.at("call+edit").exists("/src/lib.py") and not workspace.exists("/src/lib.py")


async def test_the_editor_keeps_a_files_form_and_changes_nothing_when_it_fails():
    files = {"/a": b"\xef\xbb\xbfone\r\ntwo\r\n", "/latin": b"caf\xe9\n", "/dir/b": b"b"}
    workspace = sandfs.Workspace()
    workspace.mount("/", sandfs.MemorySource(files))
    editor = SandfsEditor(workspace)
    diff = "@@\n-one\n+1\n"
    for operation in [
        ApplyPatchOperation("create_file", "a", "+new\n"),
        ApplyPatchOperation("update_file", "a", "@@\n-three\n+3\n"),
        ApplyPatchOperation("update_file", "a", diff, move_to="dir/b"),
        ApplyPatchOperation("update_file", "a", diff, move_to="latin/under"),
        ApplyPatchOperation("update_file", "latin", diff),
        ApplyPatchOperation("update_file", "missing", diff),
        ApplyPatchOperation("delete_file", "dir"),
    ]:
        assert (await getattr(editor, operation.type)(operation)).status == "failed", operation
    assert {path: workspace.read(path) for path in files} == files
    await editor.update_file(ApplyPatchOperation("update_file", "a", diff, move_to="new/a"))
    assert workspace.read("/new/a") == b"\xef\xbb\xbf1\r\ntwo\r\n" and not workspace.exists("/a")
