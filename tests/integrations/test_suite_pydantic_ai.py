"""pydantic-ai's conformance suite, with every optional fixture."""

import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from sandfs.integrations.pydantic_ai import SandfsBackend


class TestSandfs(WorkspaceBackendSuite):
    @pytest.fixture
    def fresh_backend(self, project):
        return lambda: SandfsBackend(project)

    @pytest.fixture
    async def backend(self, fresh_backend):
        backend = fresh_backend()
        yield backend
        await backend.stop()

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: SandfsBackend(resume=ref)

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: backend.workspace.aio.delete(force=True)
