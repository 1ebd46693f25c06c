"""A sandbox client and a patch editor for the OpenAI Agents SDK.

```python
client = SandfsSandboxClient("./project")
config = RunConfig(sandbox=SandboxRunConfig(client=client))
await Runner.run(SandboxAgent(name="coder"), task, run_config=config, hooks=SnapshotHooks())
print(client.workspaces[-1].diff())
```
"""

from sandfs.integrations.openai_agents._client import (
    SandfsSandboxClient,
    SandfsSandboxClientOptions,
    SnapshotHooks,
    workspace_of,
)
from sandfs.integrations.openai_agents._editor import SandfsEditor
from sandfs.integrations.openai_agents._session import (
    SandfsSandboxSession,
    SandfsSandboxSessionState,
)

__all__ = [
    "SandfsEditor",
    "SandfsSandboxClient",
    "SandfsSandboxClientOptions",
    "SandfsSandboxSession",
    "SandfsSandboxSessionState",
    "SnapshotHooks",
    "workspace_of",
]
