"""Sandbox backends for agent frameworks. Each module needs the extra of its name.

| module | framework |
|---|---|
| `deepagents` | deepagents |
| `inspect_ai` | Inspect AI |
| `mini_swe_agent` | mini-swe-agent |
| `openai_agents` | OpenAI Agents SDK |
| `pydantic_ai` | pydantic-ai |

Each backend works in a fork of a *base*, and runs its commands and file calls in a sandbox.

The module `ray` is no backend. It runs a function in many forks on a Ray cluster.
"""

from sandfs.integrations._base import Base
from sandfs.integrations._environment import Unavailable
from sandfs.integrations._options import SandboxOptions

__all__ = ["Base", "SandboxOptions", "Unavailable"]
