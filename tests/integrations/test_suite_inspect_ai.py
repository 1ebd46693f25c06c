"""Inspect's checks of a sandbox, on the class that its registry finds under `sandfs`."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

pytestmark = pytest.mark.anyio

# Each makes an account as root, and then acts as that account.
NEED_A_SECOND_USER = ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"]


@pytest.fixture
async def sandbox_env(request, project):
    if request.node.originalname in NEED_A_SECOND_USER:
        expected = {"raises": SandboxUserUnsupportedError, "strict": True}
        request.applymarker(pytest.mark.xfail(reason="it needs a second user", **expected))
    kind, config = registry_find_sandboxenv("sandfs"), str(project)
    await kind.task_init("check", config)
    environments = await kind.sample_init("check", config, {})
    yield environments["default"]
    await kind.sample_cleanup("check", config, environments, False)
    await kind.task_cleanup("check", config, True)
