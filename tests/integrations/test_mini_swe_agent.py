"""The environment for mini-swe-agent, under its own command."""

import json
import sys

import pytest
import sandfs
import yaml
from minisweagent.exceptions import Submitted
from minisweagent.models.test_models import make_output
from sandfs.integrations.mini_swe_agent import SandfsEnvironment

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def test_the_mini_command_works_in_a_fork_of_the_current_folder(project, box, tmp_path):
    outputs = [make_output("", [{"command": it}]) for it in ["echo fixed > app.py", SUBMIT]]
    config = {"model": {"model_class": "deterministic", "model_name": "x", "outputs": outputs}}
    (tmp_path / "scripted.yaml").write_text(yaml.safe_dump(config))
    box.call(
        *("env", "-C", project, "MSWEA_CONFIGURED=true", sys.executable, "-m", "minisweagent"),
        *("--environment-class", "sandfs.integrations.mini_swe_agent.SandfsEnvironment"),
        *("-c", "mini.yaml", "-c", tmp_path / "scripted.yaml", "-t", "Fix it."),
        *("--yolo", "--exit-immediately", "-o", tmp_path / "trajectory.json"),
    )
    trajectory = json.loads((tmp_path / "trajectory.json").read_text())
    workspace = sandfs.Workspace.open(trajectory["info"]["workspace"])
    assert trajectory["messages"][3]["extra"]["snapshot"] == "call+1"
    assert workspace.at("call+1").read("/app.py") == b"fixed\n" != (project / "app.py").read_bytes()


def test_only_a_command_that_succeeds_submits(project):
    environment = SandfsEnvironment(base=project, cwd="src")
    assert environment.execute({"command": f"{SUBMIT}; false"})["returncode"] == 1
    with pytest.raises(Submitted) as raised:
        environment.execute({"command": f"{SUBMIT}; cat lib.py"})
    assert raised.value.messages[0]["extra"]["submission"] == "lib\n"


def test_the_streams_keep_their_order_and_a_missing_folder_is_a_result(project):
    environment = SandfsEnvironment(base=project)
    assert environment.execute({"command": "echo 1; echo 2 >&2; echo 3"})["output"] == "1\n2\n3\n"
    result = environment.execute({"command": "true"}, cwd="missing")
    assert result["returncode"] == -1 and "missing" in result["exception_info"]


def test_a_misspelt_setting_is_refused(project):
    with pytest.raises(ValueError, match="netwrok"):
        SandfsEnvironment(base=project, netwrok=False)


def test_the_trajectory_has_no_value_of_a_variable():
    environment = SandfsEnvironment(base=None, env={"KEY": "hunter2"})
    assert "KEY" in (text := json.dumps(environment.serialize())) and "hunter2" not in text
