"""One small blocking interface to each backend, which uses only what its framework would call."""

import asyncio
import io
import shlex
import threading
import uuid
from base64 import b64decode, b64encode
from pathlib import Path

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, daemon=True).start()


def wait(work):
    return asyncio.run_coroutine_threadsafe(work, _loop).result()


class Driver:
    """`run` returns the status and the output. It raises `TimeoutError` at the time limit."""

    def sh(self, script):
        status, output = self.run(script)
        assert status == 0, output
        return output


class PydanticAi(Driver):
    def __init__(self, base=None, **options):
        from pydantic_ai.workspaces import Workspace
        from sandfs.integrations.pydantic_ai import SandfsBackend

        self.backend = SandfsBackend(base, **options)
        self.api = Workspace(self.backend)
        self.workspace = self.backend.workspace

    def run(self, script, timeout=None):
        result = wait(self.api.run(script, shell=True, timeout=timeout))
        return result.exit_code, result.stdout + result.stderr

    def read(self, path):
        return wait(self.api.read_bytes(path))

    def write(self, path, data):
        wait(self.api.write_bytes(path, data))

    def close(self):
        wait(self.backend.stop())


class InspectAi(Driver):
    def __init__(self, base=None, **options):
        from sandfs.integrations.inspect_ai import SandfsConfig, SandfsSandboxEnvironment

        self.kind = SandfsSandboxEnvironment
        # Samples with equal configurations would belong to one evaluation, and share its base.
        env = options.pop("env", {}) | {"EVALUATION": uuid.uuid4().hex}
        self.config = SandfsConfig(base=base and str(base), keep=True, env=env, **options)
        wait(self.kind.task_init("task", self.config))
        self.environments = wait(self.kind.sample_init("task", self.config, {}))
        self.api = self.environments["default"]
        self.workspace = self.api.workspace

    def run(self, script, timeout=None):
        result = wait(self.api.exec(["sh", "-c", script], timeout=timeout))
        return result.returncode, result.stdout + result.stderr

    def read(self, path):
        return wait(self.api.read_file(path, text=False))

    def write(self, path, data):
        wait(self.api.write_file(path, data))

    def close(self):
        if environments := self.__dict__.pop("environments", None):
            wait(self.kind.sample_cleanup("task", self.config, environments, False))
            wait(self.kind.task_cleanup("task", self.config, True))


class DeepAgents(Driver):
    def __init__(self, base=None, **options):
        from sandfs.integrations.deepagents import SandfsSandbox

        self.api = SandfsSandbox(base, **options)
        self.workspace = self.api.workspace
        self.close = self.api.close

    def run(self, script, timeout=None):
        result = self.api.execute(script, timeout=timeout)
        if "was stopped after" in result.output:
            raise TimeoutError
        return result.exit_code, result.output

    def _check(self, responses):
        [response] = responses
        errors = {"file_not_found": FileNotFoundError, "permission_denied": PermissionError}
        if response.error:
            raise errors.get(response.error, OSError)(response.error)
        return response

    def read(self, path):
        return self._check(self.api.download_files([str(Path(self.api.root, path))])).content

    def write(self, path, data):
        self._check(self.api.upload_files([(str(Path(self.api.root, path)), data)]))


class OpenAiAgents(Driver):
    def __init__(self, base=None, resume=None, **options):
        from agents.sandbox import Manifest, SandboxPathGrant
        from sandfs.integrations import openai_agents as integration

        self.client = integration.SandfsSandboxClient(base, **options)
        # The SDK refuses file calls outside the root, unless the manifest grants them.
        grants = [SandboxPathGrant(path=path) for path in ("/tmp", "/usr")]
        own = integration.SandfsSandboxClientOptions(resume=resume)
        manifest = Manifest(extra_path_grants=grants)
        self.api = wait(self.client.create(manifest=manifest, options=own))
        wait(self.api.start())
        self.workspace = integration.workspace_of(self.api)

    def _wait(self, work):
        from agents.sandbox import ExecTimeoutError, SandboxError

        try:
            return wait(work)
        except ExecTimeoutError:
            raise TimeoutError from None
        except SandboxError as error:
            raise (error.cause or error) from None

    def run(self, script, timeout=None):
        result = self._wait(self.api.exec(script, timeout=timeout))
        return result.exit_code, (result.stdout + result.stderr).decode(errors="replace")

    def read(self, path):
        return self._wait(self.api.read(Path(path))).read()

    def write(self, path, data):
        self._wait(self.api.write(Path(path), io.BytesIO(data)))

    def close(self):
        wait(self.api.aclose())
        wait(self.client.delete(self.api))


class MiniSweAgent(Driver):
    """Its agents have only commands, so the file calls are commands too."""

    def __init__(self, base=None, **options):
        from minisweagent.environments import get_environment

        kind = "sandfs.integrations.mini_swe_agent.SandfsEnvironment"
        self.api = get_environment({"environment_class": kind, "base": base, **options})
        self.workspace = self.api.workspace
        self.close = self.api.cleanup

    def run(self, script, timeout=None):
        result = self.api.execute({"command": script}, timeout=timeout)
        if result["extra"].get("exception_type") == "TimeoutError":
            raise TimeoutError
        return result["returncode"], result["output"]

    def _file_call(self, script):
        status, output = self.run(script)
        if status != 0 or "sandfs: " in output:
            raise (FileNotFoundError if "No such file" in output else PermissionError)(output)
        return output

    def read(self, path):
        return b64decode(self._file_call(f"base64 < {shlex.quote(path)}"))

    def write(self, path, data):
        folder, path = shlex.quote(str(Path(path).parent)), shlex.quote(path)
        script = f"mkdir -p {folder} && : > {path}"
        self._file_call(script)
        for start in range(0, len(data), 90_000):
            chunk = b64encode(data[start : start + 90_000]).decode()
            self._file_call(f"echo {chunk} | base64 -d >> {path}")


DRIVERS = [PydanticAi, InspectAi, DeepAgents, OpenAiAgents, MiniSweAgent]
