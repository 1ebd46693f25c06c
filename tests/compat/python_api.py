"""Describes the public API of the Python package, from its source files and its stub."""

import ast

PUBLIC_MODULES = {"filesystem": "sandfs.filesystem"}
# Special methods that callers do not depend on.
IGNORED_METHODS = {"__del__", "__post_init__", "__repr__"}


def is_public(name):
    return not name.startswith("_") or (name.endswith("__") and name not in IGNORED_METHODS)


def parameter(kind, default):
    """`default` is the default's expression, or None for a required parameter."""
    return {"kind": kind, "default": default and ast.unparse(default)}


def parameters(function):
    """Returns the parameters of a function by name. A positional one's kind has its position."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    found = {}
    for position, (argument, default) in enumerate(zip(positional, defaults, strict=True)):
        # A caller cannot use the name of a parameter that is only positional.
        name = f"#{position}" if argument in arguments.posonlyargs else argument.arg
        if name not in ("self", "cls"):
            found[name] = parameter(f"position {position}", default)
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found[argument.arg] = parameter("keyword", default)
    for name, argument in [("*", arguments.vararg), ("**", arguments.kwarg)]:
        if argument:
            found[name] = parameter("variadic", ast.Tuple([]))
    return found


def describe_function(function):
    decorators = {ast.unparse(decorator) for decorator in function.decorator_list}
    if "property" in decorators:
        return {"kind": "attribute"}
    words = sorted(decorators & {"classmethod", "staticmethod"})
    words.append("async def" if isinstance(function, ast.AsyncFunctionDef) else "def")
    return {"kind": " ".join(words), "parameters": parameters(function)}


def members(node, classes):
    """Returns the public members of a class, with those of its bases in the package."""
    found = {}
    for base in map(ast.unparse, node.bases):
        if base in classes:
            found |= members(classes[base], classes)
        elif not base.startswith("_"):
            found[f"<base {base.partition('[')[0]}>"] = {"kind": "base"}
    is_dataclass = any("dataclass" in ast.unparse(it) for it in node.decorator_list)
    fields = dict(found.get("__init__", {}).get("parameters", {}))
    for member in node.body:
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            found[member.name] = describe_function(member)
        elif isinstance(member, ast.AnnAssign):
            found[member.target.id] = {"kind": "attribute"}
            fields[member.target.id] = parameter(f"position {len(fields) + 1}", member.value)
        elif isinstance(member, ast.Assign):
            found[ast.unparse(member.targets[0])] = {"kind": "attribute"}
    if is_dataclass:
        found["__init__"] = {"kind": "def", "parameters": fields}
    for part in ast.walk(node):
        is_assigned = isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if is_assigned and ast.unparse(part.value) == "self":
            found.setdefault(part.attr, {"kind": "attribute"})
    return {name: member for name, member in found.items() if is_public(name)}


def describe(package):
    """Returns the members of each public class in a package's folder, by its full name."""
    files = [*package.glob("*.py"), *package.glob("*.pyi")]
    modules = {file.stem: ast.parse(file.read_text()).body for file in files}
    classes, exports = {}, {}
    for module, body in modules.items():
        for node in body:
            if isinstance(node, ast.ClassDef):
                classes[node.name] = node
                if module in PUBLIC_MODULES and is_public(node.name):
                    exports[node.name] = PUBLIC_MODULES[module]
            elif module == "__init__" and ast.unparse(node).startswith("__all__ ="):
                exports |= dict.fromkeys(ast.literal_eval(node.value), "sandfs")
    return {
        f"{module}.{name}": members(classes[name], classes) if name in classes else {}
        for name, module in sorted(exports.items())
    }
