"""The client that makes and resumes sessions, and the hooks that take snapshots."""

from __future__ import annotations

from typing import Any, Literal, Optional

from agents import RunContextWrapper, RunHooks, Tool
from agents.sandbox import LocalSnapshotSpec, Manifest, SnapshotSpec, resolve_snapshot
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    BaseSandboxSession,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir
from typing_extensions import Unpack

import sandfs
from sandfs.integrations._base import Base, ResolvedBase
from sandfs.integrations._environment import Environment, Unavailable
from sandfs.integrations._options import SandboxOptions, check_options
from sandfs.integrations.openai_agents._session import (
    SandfsSandboxSession,
    SandfsSandboxSessionState,
)


class SandfsSandboxClientOptions(BaseSandboxClientOptions):
    """The options of one session."""

    type: Literal["sandfs"] = "sandfs"
    name: str | None = None
    """The fork's name. By default it gets a new one."""
    resume: str | None = None
    """An existing workspace to work in, in place of a fork."""
    exposed_ports: tuple[int, ...] = ()


def _is_runner_default(snapshot: SnapshotSpec | SnapshotBase | None) -> bool:
    """Returns whether this is the archive that the runner asks for when the user named none."""
    return (
        isinstance(snapshot, LocalSnapshotSpec)
        and snapshot.base_path == default_local_snapshot_base_dir()
    )


class SandfsSandboxClient(BaseSandboxClient[Optional[SandfsSandboxClientOptions]]):
    """Gives each session a new fork of `base`.

    The manifest's entries are added to the fork. With the default root, the agent sees the fork at
    the path of its source folder. A session is resumed from its workspace, so no archive is written
    unless the run's configuration names a `snapshot`.
    """

    backend_id = "sandfs"
    supports_default_options = True

    def __init__(
        self,
        base: Base = None,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        check_options(options)
        self._base = ResolvedBase(base, options.get("home"))
        self._options = options
        self._instrumentation = instrumentation or Instrumentation()
        self._dependencies = dependencies
        self._workspaces: dict[str, sandfs.Workspace] = {}

    @property
    def workspaces(self) -> list[sandfs.Workspace]:
        """The fork of each session so far, in the order of their first use."""
        return list(self._workspaces.values())

    def _environment(self, at: str | None, name: str | None, resume: str | None) -> Environment:
        options: SandboxOptions = {**self._options, "at": at or self._options.get("at")}
        return Environment(self._base, options, name=name, resume=resume)

    async def _open(
        self, state: SandfsSandboxSessionState, environment: Environment
    ) -> SandboxSession:
        if any(grant.host_path for grant in state.manifest.extra_path_grants):
            raise ValueError("a sandfs sandbox takes no grant with a host_path; use bind=[...]")
        session = SandfsSandboxSession(state, environment)
        await session._ensure_backend_started()
        # A workspace keeps its files, so the manifest must not be written over them again.
        session._set_start_state_preserved(state.workspace_root_ready)
        self._workspaces[environment.name] = environment.blocking_workspace()
        return self._wrap_session(session, instrumentation=self._instrumentation)

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: SandfsSandboxClientOptions | None = None,
    ) -> SandboxSession:
        options = options or SandfsSandboxClientOptions()
        manifest = self._validate_manifest_for_create(manifest or Manifest())
        at = None if manifest.root == Manifest().root else manifest.root
        environment = self._environment(at, options.name, options.resume)
        state = SandfsSandboxSessionState(
            workspace=environment.name,
            at=at,
            manifest=manifest,
            snapshot=resolve_snapshot(
                None if _is_runner_default(snapshot) else snapshot, environment.name
            ),
            exposed_ports=options.exposed_ports,
            workspace_root_ready=options.resume is not None,
            lacks_manifest=options.resume is not None,
        )
        return await self._open(state, environment)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Goes on in the state's workspace. If that is gone, its archive goes into a new fork."""
        if not isinstance(state, SandfsSandboxSessionState):
            raise TypeError(f"a sandfs client cannot resume a session of {state.type}")
        state.assert_path_grants_rebound()
        environment = self._environment(state.at, None, state.workspace)
        try:
            await environment.workspace()
        except Unavailable:
            if not await state.snapshot.restorable(dependencies=self._resolve_dependencies()):
                raise
            environment = self._environment(state.at, None, None)
            state.workspace = environment.name
            state.workspace_root_ready = False
        return await self._open(state, environment)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Ends the sandbox. The workspace stays, because the runner calls this after every run."""
        await _own_session(session)._shutdown_backend()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SandfsSandboxSessionState)


def _unwrapped(session: object) -> object:
    return session._inner if isinstance(session, SandboxSession) else session


def _own_session(session: BaseSandboxSession) -> SandfsSandboxSession:
    inner = _unwrapped(session)
    if not isinstance(inner, SandfsSandboxSession):
        raise TypeError("the session is not from a SandfsSandboxClient")
    return inner


def workspace_of(session: BaseSandboxSession) -> sandfs.Workspace:
    """Returns the fork of a session, for `diff` and `apply`."""
    return _own_session(session)._environment.blocking_workspace()


class SnapshotHooks(RunHooks[Any]):
    """Follows each call of a sandbox's tool with a snapshot that is named after the call's id."""

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Any, tool: Tool, result: object
    ) -> None:
        session = _unwrapped(getattr(tool, "session", None))
        if isinstance(session, SandfsSandboxSession):
            await session._environment.snapshot(getattr(context, "tool_call_id", None))
