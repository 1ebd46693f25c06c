"""Each framework's real agent loop, as its example drives it."""

import sys

import pytest
from harness.processes import WITHOUT_NAMESPACES
from harness.settings import CHECKOUT

EXAMPLES = sorted((CHECKOUT / "py/examples/frameworks").glob("with_*.py"))


@pytest.mark.parametrize("wrapper", [[], WITHOUT_NAMESPACES], ids=["namespaces", "landlock"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_agent_repairs_the_project(example, wrapper, box):
    output = box.call(*wrapper, sys.executable, "-B", example).stdout
    assert "unittest\nFAILED (failures=1)\n$ python3 -B -m unittest\nOK\n" in output
    assert "snapshots: call+first-run call+fix call+second-run" in output
    assert "-    return a - b\n+    return a + b\n" in output
    assert output.endswith("before apply: False\nthe folder's tests pass after apply: True\n")


def test_without_namespaces_a_file_call_cannot_write_to_the_host(box, tmp_path):
    script = f"""
from sandfs.integrations.deepagents import SandfsSandbox
with SandfsSandbox(home="{tmp_path}/home") as sandbox:
    print(sandbox.upload_files([("{tmp_path}/new", b"")])[0].error)
"""
    try:
        output = box.call(*WITHOUT_NAMESPACES, sys.executable, "-c", script).stdout
    finally:
        box.call("env", f"SANDFS_HOME={tmp_path}/home", box.program, "daemon", "stop")
    assert output == "permission_denied\n"
    assert not (tmp_path / "new").exists()


def test_importing_sandfs_imports_no_framework(python):
    script = "import sandfs.integrations, sys; print(*sys.modules)"
    frameworks = {"agents", "deepagents", "inspect_ai", "minisweagent", "pydantic", "pydantic_ai"}
    frameworks.add("ray")
    assert not frameworks & set(python(script).split())
