"""Describes the MCP tools, from the schemas that the server lists."""


def arguments(schema, root, path=""):
    """Yields the path and the description of each argument under a schema, at any depth."""
    if reference := schema.get("$ref"):
        schema = root["$defs"][reference.rpartition("/")[2]]
    if "items" in schema:
        yield from arguments(schema["items"], root, f"{path}[]")
    for name, member in schema.get("properties", {}).items():
        types = member.get("type", [])
        description = {
            "required": name in schema.get("required", []),
            "types": [types] if isinstance(types, str) else types,
            "choices": member.get("enum", []),
        }
        yield f"{path}.{name}".lstrip("."), description
        yield from arguments(member, root, f"{path}.{name}")


def describe(box):
    """Returns the arguments of each tool."""
    box.sandfs("create", "ws")
    tools = box.connect("ws", "--allow-run").tools()
    return {name: dict(arguments(it.input_schema, it.input_schema)) for name, it in tools.items()}
