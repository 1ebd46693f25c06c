"""All that the last release offered is still there. `record.py` wrote down what that was.

Each test collects all that is broken, so that one run shows the whole damage.
"""

import importlib
from pathlib import Path

import command_line
import json_fields
import mcp_schemas
import pytest
import python_api
import released
import sandfs


def loses_values(old, new):
    """Returns whether a list of allowed values became stricter. An empty list allows any."""
    return bool(new) and not (old and set(old) <= set(new))


def hidden_flag_works(box, command, name, value):
    """Returns whether a flag that the help leaves out is accepted, with or without a value."""
    # Neither line can run the command: each ends in the help or in a usage error.
    words = command.split()[1:]
    alone = box.sandfs(*words, name, "--help", status=None)
    if value == "required":
        return "a value is required" in alone.stderr
    with_value = box.sandfs(*words, f"{name}=x", "--help", status=None)
    return alone.returncode == 0 and ("unexpected" in with_value.stderr) == (value == "none")


def broken_flags(box, command, old_flags, new_flags):
    for name, old in old_flags.items():
        new = new_flags.get(name)
        if new and (new["value"] != old["value"] or loses_values(old["choices"], new["choices"])):
            yield f"{command} {name}: {old} became {new}"
        unlisted = set(old["short"]) - set(new["short"]) if new else [name, *old["short"]]
        for flag in unlisted:
            if not hidden_flag_works(box, command, flag, old["value"]):
                yield f"{command} {flag} is not accepted as it was"


def broken_arguments(command, old_arguments, new_arguments):
    if len(new_arguments) < len(old_arguments):
        yield f"{command} takes fewer arguments"
    if any(new["required"] for new in new_arguments[len(old_arguments) :]):
        yield f"{command} needs more arguments"
    for old, new in zip(old_arguments, new_arguments, strict=False):
        is_stricter = new["required"] > old["required"] or new["repeats"] < old["repeats"]
        if is_stricter or loses_values(old["choices"], new["choices"]):
            yield f"{command}: the argument {old} became {new}"


def test_commands_and_flags(box):
    broken = []
    for command, old in released.load("command_line").items():
        new, _ = command_line.describe_command(box, command)
        broken += broken_flags(box, command, old["flags"], new["flags"])
        broken += broken_arguments(command, old["arguments"], new["arguments"])
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("scenario", json_fields.SCENARIOS)
def test_json_fields(box, scenario):
    lost = json_fields.lost_fields(scenario, box)
    assert not lost, "\n".join(lost)


def broken_tool_arguments(tool, old_arguments, new_arguments):
    for name, old in old_arguments.items():
        new = new_arguments.get(name)
        if not new or any(loses_values(old[key], new[key]) for key in ["types", "choices"]):
            yield f"{tool} {name}: {old} became {new}"
    for name, new in new_arguments.items():
        # A member of a new argument binds only the callers who give that argument.
        parent = name.rpartition(".")[0].removesuffix("[]")
        binds_old_callers = new["required"] and (not parent or parent in old_arguments)
        if binds_old_callers and not old_arguments.get(name, {}).get("required"):
            yield f"{tool} {name} is now required"


def test_mcp_tools(box):
    present = mcp_schemas.describe(box)
    broken = []
    for tool, old in released.load("mcp_schemas").items():
        if tool in present:
            broken += broken_tool_arguments(tool, old, present[tool])
        else:
            broken.append(f"{tool} is gone")
    assert not broken, "\n".join(broken)


def broken_parameters(function, old_parameters, new_parameters):
    for name, old in old_parameters.items():
        new = new_parameters.get(name)
        # A required parameter may get a default.
        if not new or new["kind"] != old["kind"] or old["default"] not in (None, new["default"]):
            yield f"{function}({name}): {old} became {new}"
    for name, new in new_parameters.items():
        if name not in old_parameters and new["default"] is None:
            yield f"{function}({name}) is new and required"


def test_python_api():
    present = python_api.describe(Path(sandfs.__file__).parent)
    broken = []
    for path, old_members in released.load("python_api").items():
        module, _, name = path.rpartition(".")
        if path not in present or not hasattr(importlib.import_module(module), name):
            broken.append(f"{path} is gone")
            continue
        for member, old in old_members.items():
            new = present[path].get(member)
            if not new or new["kind"] != old["kind"]:
                broken.append(f"{path}.{member} ({old['kind']}) became {new}")
            elif "parameters" in old:
                function = f"{path}.{member}"
                broken += broken_parameters(function, old["parameters"], new["parameters"])
    assert not broken, "\n".join(broken)
    assert isinstance(sandfs.__version__, str)
