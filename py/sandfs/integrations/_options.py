"""The keywords that configure a backend's sandbox, and the variables that its commands get."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from sandfs._types import AnyPath

#: The variables that commands inherit, with those that match the two lines below. Any other might
#: hold the key of the agent's model.
_INHERITED = {
    *("HOME", "LANG", "LOGNAME", "TZ", "USER"),
    *("CONDA_PREFIX", "LD_LIBRARY_PATH", "PATH", "VIRTUAL_ENV"),
}
_INHERITED_PREFIXES = ("LC_",)
_INHERITED_SUFFIXES = ("_HOME", "_ROOT")


class SandboxOptions(TypedDict, total=False):
    """The keywords that every backend takes. Those from `network` on are as for `Workspace.run`."""

    home: AnyPath | None
    """The sandfs home, in place of `$SANDFS_HOME` or the default."""
    env: Mapping[str, str] | None
    """Variables for every command. Of this process's own, only a few are passed on."""
    network: bool
    bind: Sequence[AnyPath] | None
    at: AnyPath | None
    via: Literal["nfs", "overlay", "copy"] | None
    as_root: bool


def check_options(options: SandboxOptions) -> None:
    """Refuses a misspelt keyword, which could leave a sandbox less confined than was meant."""
    if unknown := sorted(set(options) - set(SandboxOptions.__annotations__)):
        known = ", ".join(SandboxOptions.__annotations__)
        raise TypeError(f"there is no option {unknown[0]}; the sandbox's options are {known}")


def _is_inherited(name: str) -> bool:
    return (
        name in _INHERITED
        or name.startswith(_INHERITED_PREFIXES)
        or name.endswith(_INHERITED_SUFFIXES)
    )


def variables_for(options: SandboxOptions, own: Mapping[str, str] | None) -> dict[str, str | None]:
    """Returns the `env` of a command that has variables of its `own`. `None` removes a variable."""
    hidden = {name: None for name in os.environ if not _is_inherited(name)}
    return {**hidden, **(options.get("env") or {}), **(own or {})}
