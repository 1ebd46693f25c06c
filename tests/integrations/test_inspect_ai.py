"""The sandbox for Inspect, in real evaluations."""

import sys

import pytest
import sandfs
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ChatMessageAssistant, ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolCall, bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, sandbox
from sandfs.integrations.inspect_ai import SandfsConfig


@solver
def run_input(then=lambda: None):
    """Runs each sample's input as a script."""

    async def solve(state, generate):
        result = await sandbox().exec(["sh", "-c", state.input_text])
        state.store.set("output", result.stdout + result.stderr)
        then()
        return state

    return solve


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(samples, sandbox, solver=None, model="mockllm/model", **options):
        task = Task(samples, solver=solver or run_input(), sandbox=sandbox)
        [log] = eval(task, model=model, display="none", log_dir=str(tmp_path / "logs"), **options)
        return log

    return evaluate


def left_over():
    return [name for name in sandfs.Workspace.names() if name.startswith("inspect+")]


@pytest.fixture(autouse=True)
def no_workspace_is_left():
    yield
    for name in left_over():
        sandfs.Workspace.open(name).delete(force=True)


def outputs(log):
    assert log.status == "success", log.error
    return [sample.store["output"] for sample in log.samples]


def test_the_name_alone_works_without_an_import(python, tmp_path):
    script = f"""
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def look():
    async def solve(state, generate):
        print(await sandbox().read_file("made"), end="")
    return solve

sample = Sample("", files={{"given": "text"}}, setup="cat given > made; pwd >> made")
task = Task([sample], solver=look(), sandbox="sandfs")
eval(task, model="mockllm/model", display="none", log_dir="{tmp_path}")
"""
    assert python(script) == "text/workspace\n"
    assert left_over() == []


def test_all_samples_start_alike_while_the_owner_edits(evaluate, project):
    samples = [Sample(f"cat src/lib.py; echo {n} > src/lib.py") for n in range(3)]

    def edit_and_refresh():
        (project / "src/lib.py").write_text("the owner's\n")
        for name in sandfs.Workspace.names(folder=project):
            if not name.startswith("inspect+"):
                sandfs.Workspace.open(name).refresh()

    log = evaluate(samples, ("sandfs", str(project)), run_input(edit_and_refresh), max_samples=1)
    assert outputs(log) == ["lib\n"] * 3
    assert left_over() == []


def test_a_failing_sample_leaves_nothing(evaluate, project):
    log = evaluate([Sample("touch new")], ("sandfs", str(project)), run_input(lambda: 1 / 0))
    assert log.status == "error" and left_over() == []


def test_kept_forks_are_named_in_the_log_and_can_be_resumed(evaluate, project):
    config = SandfsConfig(base=str(project), keep=True, env={"WORD": "first"})
    log = evaluate([Sample("echo $WORD > new", id="a/b")], SandboxEnvironmentSpec("sandfs", config))
    saved = read_eval_log(log.location)
    assert saved.eval.sandbox.config == config
    name = saved.samples[0].store["sandfs:workspace"]
    assert left_over() == [name] and "+a-b-" in name
    again = SandboxEnvironmentSpec("sandfs", SandfsConfig(resume=name))
    assert outputs(evaluate([Sample("cat new")], again)) == ["first\n"]
    assert left_over() == [name]


def test_no_sandbox_cleanup_keeps_forks_until_the_cleanup_command(evaluate, project, box):
    sandfs.Workspace.create("inspect-mine", project)
    evaluate([Sample("touch new")] * 1, ("sandfs", str(project)), epochs=2, sandbox_cleanup=False)
    first, second = left_over()
    assert box.json("ps") == []
    command = [sys.executable, "-m", "inspect_ai._cli.main", "sandbox", "cleanup", "sandfs"]
    assert "no evaluation has left" in box.call(*command, "inspect-mine", status=1).stderr
    with sandfs.Workspace.open(second).sandbox():
        assert "is in use" in box.call(*command, status=1).stderr
    assert box.call(*command, first).stdout == f"deleted {first}\n"
    assert left_over() == [second]
    box.call(*command)
    assert left_over() == [] and "inspect-mine" in sandfs.Workspace.names()


def test_each_tool_call_has_one_snapshot_and_the_injected_editor_works(evaluate, project):
    def reply(*calls):
        message = ChatMessageAssistant(content="", tool_calls=list(calls) or None)
        return ModelOutput.from_message(message).model_copy(update={"usage": ModelUsage()})

    edit = {"command": "str_replace", "path": f"{project}/app.py", "old_str": "two", "new_str": "2"}
    script = [
        reply(*(ToolCall(it, "bash", {"command": f"touch {it}"}) for it in ("left", "right"))),
        reply(ToolCall("edit", "text_editor", edit)),
        reply(),
    ]
    log = evaluate(
        [Sample("", files={"given": "text"})],
        SandboxEnvironmentSpec("sandfs", SandfsConfig(base=str(project), keep=True)),
        [use_tools(bash(), text_editor()), generate()],
        get_model("mockllm/model", custom_outputs=script),
    )
    assert log.status == "success", log.error
    workspace = sandfs.Workspace.open(log.samples[0].store["sandfs:workspace"])
    assert sorted(it.name for it in workspace.snapshots() if it.name) == [
        "call+edit",
        "call+left",
        "call+right",
    ]
    assert workspace.at("call+left").exists("/left") and workspace.at("call+right").exists("/right")
    assert workspace.at("call+edit").read_text("/app.py") == "one\n2\nthree\nfour\nfive\n"
