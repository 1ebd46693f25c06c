"""An environment for mini-swe-agent.

```python
environment = SandfsEnvironment(base="./project")
DefaultAgent(model, environment, **config).run("Fix the failing test")
print(environment.workspace.diff())
```

For the `mini` command, give `--environment-class` the full name of `SandfsEnvironment`.
"""

from __future__ import annotations

import logging
import os
import platform
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import Field

import sandfs
from sandfs.integrations._base import Base
from sandfs.integrations._environment import Environment, Unavailable
from sandfs.integrations._loop import block_on
from sandfs.integrations._settings import SandboxSettings

__all__ = ["SandfsEnvironment", "SandfsEnvironmentConfig"]

_logger = logging.getLogger("minisweagent.environment")
#: The first line of output by which the agent ends its run.
_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class SandfsEnvironmentConfig(SandboxSettings):
    """The keywords of `SandfsEnvironment`, and the `environment` section of a configuration."""

    base: str | None = "."
    """The folder or the workspace to fork."""
    name: str | None = None
    """The fork's name. By default it gets a new one."""
    resume: str | None = None
    """An existing workspace to work in, in place of a fork."""
    snapshots: bool = True
    """Whether each action is followed by a snapshot. The action's result has its name."""
    cwd: str = ""
    """Where commands start, relative to the workspace's root."""
    timeout: int = 30
    interpreter: list[str] = Field(default=["bash", "-c"])
    env: dict[str, str] = Field(default={})


class SandfsEnvironment:
    """Runs an agent's actions in a new fork of `base`, which by default is the current folder.

    The sandbox ends at `cleanup`, or at the latest with this process. The workspace stays, and the
    trajectory has its name under `info.workspace`.
    """

    def __init__(self, *, base: Base = ".", **settings: Any) -> None:
        self.config = config = SandfsEnvironmentConfig(base=_described(base), **settings)
        self._environment = Environment(
            base, config._options(), name=config.name, resume=config.resume
        )
        block_on(self._environment.root())
        name = self._environment.name
        _logger.info('Working in the workspace %s; "sandfs diff %s" shows the changes', name, name)

    @property
    def workspace(self) -> sandfs.Workspace:
        """The fork, for `diff` and `apply`."""
        return self._environment.blocking_workspace()

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        """Runs an action's command. It raises `Submitted` if the agent has finished."""
        command = action.get("command", "")
        result = block_on(
            self._run(command, cwd or self.config.cwd, timeout or self.config.timeout)
        )
        if self.config.snapshots:
            snapshot = block_on(self._environment.snapshot(action.get("tool_call_id")))
            result["extra"] = {**result.get("extra", {}), "snapshot": snapshot}
        first, _, submission = result["output"].lstrip().partition("\n")
        if first.strip() == _SUBMIT and result["returncode"] == 0:
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        return result

    async def _run(self, command: str, cwd: str, timeout: int) -> dict[str, Any]:
        try:
            result, output = await self._environment.run_script(
                command, self.config.interpreter, cwd=cwd or None, timeout=timeout
            )
        except Unavailable:
            raise
        except (OSError, ValueError) as error:
            return _failure("", error)
        if result.timed_out:
            return _failure(output, TimeoutError(f"the command was stopped after {timeout} s"))
        return {"output": output, "returncode": result.status, "exception_info": ""}

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        cwd = os.path.normpath(os.path.join(block_on(self._environment.root()), self.config.cwd))
        return {**self.config.model_dump(), **platform.uname()._asdict(), "cwd": cwd, **more}

    def serialize(self) -> dict[str, Any]:
        """Of the variables in `env` it gives only the names, since trajectories are shared."""
        config = {
            "environment": {**self.config.model_dump(mode="json"), "env": sorted(self.config.env)},
            "environment_type": f"{type(self).__module__}.{type(self).__name__}",
        }
        return {"info": {"config": config, "workspace": self._environment.name}}

    def cleanup(self) -> None:
        """Ends the sandbox, with its processes and its `/tmp`."""
        block_on(self._environment.stop())


def _failure(output: str, error: Exception) -> dict[str, Any]:
    """Returns the result of a command that did not run to its end."""
    extra = {"exception_type": type(error).__name__, "exception": str(error)}
    return {"output": output, "returncode": -1, "exception_info": str(error), "extra": extra}


def _described(base: Base) -> str | None:
    """Returns a base as a trajectory can hold it."""
    if isinstance(base, (sandfs.Workspace, sandfs.AsyncWorkspace)):
        return base.name
    return None if base is None else os.fspath(base)
