"""The sandbox's options as a pydantic model, for frameworks that store their configuration."""

from __future__ import annotations

from typing import Literal, cast

from pydantic import BaseModel, ConfigDict

from sandfs.integrations._options import SandboxOptions


class SandboxSettings(BaseModel):
    """The fields of `SandboxOptions`. A subclass adds `env`, with its framework's default."""

    model_config = ConfigDict(extra="forbid")

    home: str | None = None
    network: bool = True
    bind: tuple[str, ...] | None = None
    at: str | None = None
    via: Literal["nfs", "overlay", "copy"] | None = None
    as_root: bool = False

    def _options(self) -> SandboxOptions:
        return cast(SandboxOptions, self.model_dump(include=set(SandboxOptions.__annotations__)))
