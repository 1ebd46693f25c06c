"""Describes the command's subcommands, flags and arguments, from its `--help`."""

import re

# Such as "  -U, --unified <N>  Help", "  -c <SCRIPT>" or "      --read-only [<GLOB>]".
FLAG = re.compile(r" {2,6}(?P<names>-\w(?:, --[\w-]+)?|--[\w-]+)(?P<value>\[=| \[<| <)?")
VALUE_KINDS = {None: "none", " <": "required", " [<": "optional", "[=": "optional"}


def entries(help_text, heading):
    """Returns the entries under the headings that match, each with its continuation lines."""
    sections = re.findall(rf"^(?:{heading}):\n((?: .*\n|\n)*)", help_text, re.MULTILINE)
    return re.findall(r"^ {2,6}\S.*\n(?: {7,}.*\n|\n)*", "".join(sections), re.MULTILINE)


def choices(entry):
    """Returns the values that an entry allows, or none if it allows any."""
    if listed := re.search(r"\[possible values: (.*?)\]", entry):
        return listed[1].split(", ")
    return re.findall(r"^ +- ([\w-]+)", entry, re.MULTILINE)


def describe_command(box, command):
    """Returns the flags, the positional arguments and the subcommands of one command."""
    text = box.output(*command.split()[1:], "--help")
    flags = {}
    for entry in entries(text, r"[\w ]+"):
        if found := FLAG.match(entry):
            *short, name = found["names"].split(", ")
            value = VALUE_KINDS[found["value"]]
            flags[name] = {"short": short, "value": value, "choices": choices(entry)}
    arguments = [
        {"required": word[0] == "<", "repeats": word.endswith("..."), "choices": choices(entry)}
        for entry in entries(text, "Arguments")
        for word in entry.split()[:1]
    ]
    command_headings = r"(?!Options|Arguments|Example)[\w ]+"
    subcommands = [entry.split()[0] for entry in entries(text, command_headings)]
    return {"flags": flags, "arguments": arguments}, [it for it in subcommands if it != "help"]


def describe(box, command="sandfs"):
    """Returns the description of a command and of all under it, by names such as "sandfs gc"."""
    description, subcommands = describe_command(box, command)
    found = {command: description}
    for name in subcommands:
        found |= describe(box, f"{command} {name}")
    return found
