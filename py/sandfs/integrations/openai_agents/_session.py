"""The session that runs an agent's commands and file calls in a sandbox."""

from __future__ import annotations

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, cast

from agents.sandbox import (
    ExecResult,
    ExecTimeoutError,
    ExecTransportError,
    ExposedPortEndpoint,
    User,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.tar_workspace import (
    validate_workspace_tar_for_extraction,
    workspace_tar_exclude_args,
)
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.util.tar_utils import UnsafeTarMemberError

from sandfs.integrations._environment import Environment, is_current_user
from sandfs.integrations._files import MAX_READ, Files


class SandfsSandboxSessionState(SandboxSessionState):
    """All that another process needs to resume a session."""

    type: Literal["sandfs"] = "sandfs"
    workspace: str
    """The workspace's name."""
    at: str | None = None
    """The manifest's root, if that was not the default."""
    lacks_manifest: bool = False
    """Whether the workspace existed before, and is yet to get the entries that it lacks."""


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}"
        raise WorkspaceArchiveWriteError(path=path, cause=error, message=message) from error


def _check_user(user: str | User | None) -> None:
    name = user.name if isinstance(user, User) else user
    if name and not is_current_user(name):
        message = f"a sandfs sandbox cannot act as the user {name}; leave run_as out"
        raise ExecTransportError(command=(), message=message, retryable=False)


async def _content_of(path: Path, data: io.IOBase) -> bytes:
    stream = cast("IO[bytes]", coerce_write_payload(path=path, data=data).stream)
    return await asyncio.to_thread(lambda: b"".join(iter(lambda: stream.read(1 << 20), b"")))


class SandfsSandboxSession(BaseSandboxSession):
    """A session in one workspace. `SandfsSandboxClient` makes it."""

    state: SandfsSandboxSessionState

    def __init__(self, state: SandfsSandboxSessionState, environment: Environment) -> None:
        self.state = state
        self._environment = environment
        self._files = Files(environment)
        self._is_started = False

    async def _ensure_backend_started(self) -> None:
        root = await self._environment.root()
        self.state.manifest = self.state.manifest.model_copy(update={"root": root})

    async def _start_workspace(self) -> None:
        await super()._start_workspace()
        if self.state.lacks_manifest:
            workspace, root = await self._environment.workspace(), self._workspace_root_path()
            entries = self.state.manifest.validated_entries().items()
            missing = [(root / at, it) for at, it in entries if not await workspace.exists(at)]
            await self._apply_entry_batch(missing, base_dir=self._manifest_base_dir())
            self.state.lacks_manifest = False

    async def _after_start(self) -> None:
        self._is_started = True
        self._set_start_state_preserved(True)

    async def _shutdown_backend(self) -> None:
        """Also takes back the manifest's ephemeral entries, so that `apply` never writes them."""
        was_running, self._is_started = self._environment.is_running, False
        await self._environment.stop()
        for path in sorted(self._persist_workspace_skip_relpaths()) if was_running else []:
            with suppress(FileNotFoundError):
                await (await self._environment.workspace()).revert(path, include_ignored=True)

    async def running(self) -> bool:
        return self._is_started

    async def _can_reuse_restorable_snapshot_workspace(self) -> bool:
        """A workspace that still exists is never older than its archive, so it is not replaced."""
        return self._can_reuse_preserved_workspace_on_resume()

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        return ExposedPortEndpoint(host="127.0.0.1", port=port, tls=False)

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _check_user(user)
        # The default is a login shell, whose profile would replace PATH.
        shell = ["sh", "-c"] if shell is True else shell
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        env = await self.state.manifest.environment.resolve()
        words = [str(word) for word in command]
        try:
            result = await self._environment.run(words, env=env, timeout=timeout)
        except (OSError, ValueError) as error:
            raise ExecTransportError(command=command, cause=error, message=str(error)) from error
        if result.timed_out:
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        note = b"sandfs: the middle of the output is left out\n" if result.is_cut else b""
        return ExecResult(
            stdout=result.stdout, stderr=result.stderr + note, exit_code=result.status
        )

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        """Also refuses a path whose symlinks lead to where the manifest gives no access."""
        normal = self.normalize_path(path, for_write=for_write)
        self.normalize_path(await self._files.real_path(str(normal)), for_write=for_write)
        return normal

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _check_user(user)
        try:
            return io.BytesIO(await self._files.read(str(await self._validate_path_access(path))))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _check_user(user)
        with _write_errors(path):
            target = await self._validate_path_access(path, for_write=True)
            await self._files.write(str(target), await _content_of(path, data))

    async def _write_new_file(
        self,
        path: Path,
        data: io.IOBase,
        *,
        user: str | User | None = None,
        owner_only: bool = False,
    ) -> None:
        """Raises `FileExistsError` for a file that exists, which the base class would replace."""
        _check_user(user)
        with _write_errors(path):
            target = await self._validate_path_access(path, for_write=True)
            content = await _content_of(path, data)
            mode = 0o600 if owner_only else 0o666
            await self._files.write(str(target), content, mode=mode, exclusive=True)

    async def persist_workspace(self) -> io.IOBase:
        tar = ["tar", *workspace_tar_exclude_args(self), "-cf", "-", "."]
        result = await self._environment.run(tar, max_output=MAX_READ)
        if result.status != 0 or result.is_cut:
            reason = "the archive is larger than 1 GiB" if result.is_cut else result.texts[1]
            root = self._workspace_root_path()
            raise WorkspaceArchiveReadError(path=root, context={"reason": reason})
        return io.BytesIO(result.stdout)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = await _content_of(root, data)
        try:
            protected = self._mount_relpaths_within_workspace()
            if not validate_workspace_tar_for_extraction(archive, protected=protected):
                return
        except UnsafeTarMemberError as error:
            context = {"reason": error.reason, "member": error.member}
            raise WorkspaceArchiveWriteError(path=root, context=context, cause=error) from error
        result = await self._environment.run(["tar", "-xf", "-"], stdin=archive)
        if result.status != 0:
            raise WorkspaceArchiveWriteError(path=root, context={"reason": result.texts[1]})
