"""Turns rustdoc's JSON of a release into Rust code that uses each of its public items.

The code is never run. It stops compiling when an item moves, or changes its type or its shape.
"""

import json
import re

CRATES = ["sandfs", "sandfs_core", "sandfs_sources", "sandfs_nfs", "sandfs_mcp"]
HEADER = "//! Uses each public item of the released `{}`. Written by `record.py`; do not edit.\n"
# rustdoc gives the module that defines an item, which is often private. `foreign_path` guesses the
# public one, and these are the items for which it would guess wrong.
FOREIGN_PATHS = {
    "serde_core::de::Deserialize": "serde::de::DeserializeOwned",
    "serde_core::de::DeserializeOwned": "serde::de::DeserializeOwned",
    "serde_core::ser::Serialize": "serde::Serialize",
}
NESTED_MODULES = {"atomic", "broadcast", "mpsc", "oneshot", "watch"}
# Implementations of these are not part of the API, or cannot be named on stable Rust.
IGNORED_TRAITS = {"Drop", "StructuralPartialEq", "TrivialClone"}
AUTO_TRAITS = {"Send", "Sync"}
# These have a required method that is hidden from the docs, so only sandfs implements them.
SEALED_TRAITS = {"Request"}


class Unnameable(Exception):
    """A type or trait that the test cannot name, since it has no public path."""


def tagged(value):
    """Returns the tag and the content of one of rustdoc's enums."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""


def with_lifetime(code, name):
    """Names each elided lifetime, which `impl Trait` does not allow."""
    return re.sub(r"&(?!')", f"&'{name} ", code).replace("'_", f"'{name}")


def foreign_path(segments):
    """Returns the public path of an item of the standard library or of a dependency."""
    if known := FOREIGN_PATHS.get("::".join(segments)):
        return known
    crate, *modules, name = segments
    if crate in ("alloc", "core", "std"):
        crate = "std"
    elif crate in ("bytes", "serde_json"):
        modules = []
    elif crate != "tokio":
        raise Unnameable("::".join(segments))
    nested = [module for module in modules[1:2] if module in NESTED_MODULES]
    return "::".join([crate, *modules[:1], *nested, name])


class Crate:
    """One crate's JSON, and the code that uses its items."""

    def __init__(self, name, document, public_paths):
        self.name = name
        self.index = document["index"]
        self.definitions = document["paths"]
        # Shared by all crates. Maps the path that defines an item to a path that exports it.
        self.public_paths = public_paths
        self.exports = sorted(self.walk(self.item(document["root"]), name), key=lambda it: it[0])
        for path, item in self.exports:
            if item and str(item["id"]) in self.definitions:
                public_paths.setdefault(tuple(self.definitions[str(item["id"])]["path"]), path)
        # What `Self` stands for in the item that is being written.
        self.self_type = "Self"
        self.seen_impls = set()

    def item(self, number):
        return self.index.get(str(number))

    def walk(self, module, prefix):
        """Yields each public path under a module, with its item, or None if another crate's."""
        for item in map(self.item, module["inner"]["module"]["items"]):
            name = item["name"]
            if use := item["inner"].get("use"):
                name = use["name"]
                item = self.item(use["id"])
                if use["is_glob"]:
                    yield from self.walk(item, prefix)
                    continue
            if item and "module" in item["inner"]:
                yield from self.walk(item, f"{prefix}::{name}")
            else:
                yield f"{prefix}::{name}", item

    def path(self, path, bindings=()):
        if str(path["id"]) not in self.definitions:
            raise Unnameable(path["path"])
        segments = self.definitions[str(path["id"])]["path"]
        if segments[0] not in CRATES:
            name = foreign_path(segments)
        elif not (name := self.public_paths.get(tuple(segments))):
            raise Unnameable("::".join(segments))
        if name.endswith("DeserializeOwned"):
            return name
        kind, arguments = tagged(path.get("args") or "none")
        if kind == "parenthesized":
            inputs = ", ".join(map(self.type, arguments["inputs"]))
            return f"{name}({inputs}){self.arrow(arguments['output'])}"
        parts = []
        if arguments:
            parts += map(self.argument, arguments["args"])
            for constraint in arguments["constraints"]:
                value = self.type(constraint["binding"]["equality"]["type"])
                parts.append(f"{constraint['name']} = {value}")
        return name + angled([*parts, *bindings])

    def argument(self, argument):
        kind, value = tagged(argument)
        return self.type(value) if kind == "type" else value["expr"] if kind == "const" else value

    def arrow(self, output):
        return f" -> {self.type(output)}" if output else ""

    def type(self, value):
        match tagged(value):
            case "resolved_path", path:
                return self.path(path)
            case "generic", "Self":
                return self.self_type
            case "primitive", "never":
                return "!"
            case "generic" | "primitive", name:
                return name
            case "tuple", members:
                return f"({', '.join(map(self.type, members))}{',' * (len(members) == 1)})"
            case "slice", member:
                return f"[{self.type(member)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", reference:
                target = self.type(reference["type"])
                if re.match(r"(dyn|impl) .* \+ ", target):
                    target = f"({target})"
                lifetime = f"{reference['lifetime']} " if reference["lifetime"] else ""
                return f"&{lifetime}{'mut ' * reference['is_mutable']}{target}"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", dynamic:
                parts = [*map(self.trait_bound, dynamic["traits"]), dynamic["lifetime"]]
                return f"dyn {' + '.join(filter(None, parts))}"
            case "qualified_path", path:
                return f"{self.type(path['self_type'])}::{path['name']}"
            case "function_pointer", pointer:
                inputs = ", ".join(self.type(it) for _, it in pointer["sig"]["inputs"])
                return f"fn({inputs}){self.arrow(pointer['sig']['output'])}"
        raise NotImplementedError(value)

    def trait_bound(self, bound):
        lifetimes = [parameter["name"] for parameter in bound["generic_params"]]
        prefix = f"for{angled(lifetimes)} " if lifetimes else ""
        return prefix + "?" * (bound.get("modifier") == "maybe") + self.path(bound["trait"])

    def bounds(self, bounds):
        parts = []
        for kind, bound in map(tagged, bounds):
            if kind != "use":
                parts.append(self.trait_bound(bound) if kind == "trait_bound" else bound)
        return " + ".join(parts)

    def generics(self, *scopes, extra=()):
        """Returns the parameter list and the `where` clause of nested generic scopes."""
        parameters = list(extra)
        clauses = []
        for scope in scopes:
            for parameter in scope["params"]:
                name = parameter["name"]
                kind, details = tagged(parameter["kind"])
                if kind == "const":
                    parameters.append(f"const {name}: {self.type(details['type'])}")
                elif kind == "lifetime":
                    parameters.append(name)
                elif not details["is_synthetic"]:
                    bounds = self.bounds(details["bounds"])
                    parameters.append(f"{name}: {bounds}" if bounds else name)
            for kind, clause in map(tagged, scope["where_predicates"]):
                if kind == "lifetime_predicate":
                    clauses.append(f"{clause['lifetime']}: {' + '.join(clause['outlives'])}")
                else:
                    clauses.append(f"{self.type(clause['type'])}: {self.bounds(clause['bounds'])}")
        parameters.sort(key=lambda parameter: not parameter.startswith("'"))
        return angled(parameters), f" where {', '.join(clauses)}" if clauses else ""

    def call(self, label, callee, function, *scopes, extra=()):
        """Returns a function that makes a call with the released argument and return types."""
        parameters, where = self.generics(*scopes, function["generics"], extra=extra)
        inputs = [self.type(it) for _, it in function["sig"]["inputs"]]
        declared = ", ".join(f"a{number}: {it}" for number, it in enumerate(inputs))
        call = f"{callee}({', '.join(f'a{number}' for number in range(len(inputs)))})"
        is_async = function["header"]["is_async"]
        if is_async:
            # Whether the future of a generic function can be sent depends on its arguments.
            is_generic = parameters or "impl " in declared
            call = f"{call}.await" if is_generic else f"crate::sendable({call}).await"
        output = self.type(function["sig"]["output"] or {"tuple": []})
        if "impl " in output:
            # `let` takes no `impl Trait`, but a parameter does.
            inner, _ = self.generics(*scopes, function["generics"], extra=["'r", *extra])
            types = ", ".join(re.findall(r"[<,] ?([A-Z]\w*):", parameters))
            body = f"fn returns{inner}(_: {with_lifetime(output, 'r')}){where} {{}} "
            body += f"returns::<{types}>({call});"
        else:
            body = f"let _: {output} = {call};"
        prefix = "async " * is_async + "const " * function["header"]["is_const"]
        if function["header"]["is_const"]:
            body = f"let result: {output} = {call}; std::mem::forget(result);"
        return f"{prefix}fn {label}{parameters}({declared}){where} {{ {body} }}"

    def pattern(self, path, shape):
        """Returns a pattern that names each public field, and statements that check their types."""
        kind, details = tagged(shape)
        if not details:
            return path, ""
        numbers = details if kind == "tuple" else details["fields"]
        fields = [self.item(number) for number in numbers if number is not None]
        is_partial = None in numbers if kind == "tuple" else details["has_stripped_fields"]
        checks = ""
        for number, field in enumerate(fields):
            field_type = self.type(field["inner"]["struct_field"])
            checks += f" crate::type_of(f{number}).is::<{field_type}>();"
        if kind == "tuple" and not is_partial:
            return f"{path}({', '.join(f'f{number}' for number in range(len(fields)))})", checks
        names = [f"{field['name']}: f{number}" for number, field in enumerate(fields)]
        return f"{path} {{ {', '.join(names + ['..'] * is_partial)} }}", checks

    def shape(self, label, path, item):
        """Yields a function that takes a struct or an enum apart."""
        kind, details = tagged(item["inner"])
        parameters, where = self.generics(details["generics"])
        self.self_type = path + angled([it["name"] for it in details["generics"]["params"]])
        is_open = "non_exhaustive" in item["attrs"]
        if kind == "struct":
            arms = [self.pattern(path, details["kind"])]
            if is_open:
                arms = [(re.sub(r"(, \.\.)? }$", ", .. }", arms[0][0]), arms[0][1])]
        else:
            variants = map(self.item, details["variants"])
            arms = [
                self.pattern(f"{path}::{it['name']}", it["inner"]["variant"]["kind"])
                for it in variants
            ]
            arms += [("_", "")] * (is_open or details["has_stripped_variants"])
        yield f"fn {label}{parameters}(value: &{self.self_type}){where} {{ match value {{"
        yield from (f"    {pattern} => {{{checks} }}" for pattern, checks in arms)
        yield "} }"

    def impls(self, label, numbers):
        """Yields the uses of a type's methods and constants, and checks of its traits."""
        traits = {}
        for number in numbers:
            impl = self.item(number)["inner"]["impl"]
            if impl["blanket_impl"] or impl["is_negative"] or number in self.seen_impls:
                continue
            self.seen_impls.add(number)
            members = [self.item(member) for member in impl["items"]]
            if not impl["trait"]:
                self.self_type = self.type(impl["for"])
                for member in members:
                    yield self.member(label, f"<{self.self_type}>", member, impl["generics"])
                continue
            name = self.definitions[str(impl["trait"]["id"])]["path"][-1]
            if name in IGNORED_TRAITS or (impl["is_synthetic"] and name not in AUTO_TRAITS):
                continue
            try:
                self.self_type = self.type(impl["for"])
                bindings = [
                    f"{member['name']} = {self.type(member['inner']['assoc_type']['type'])}"
                    for member in members
                    if "assoc_type" in member["inner"]
                ]
                bound = with_lifetime(self.path(impl["trait"], bindings), "static")
                # `Deserialize<'de>` is written as `DeserializeOwned`, which has no lifetime.
                parameters = [it for it in impl["generics"]["params"] if it["name"] != "'de"]
                generics = self.generics(impl["generics"] | {"params": parameters})
            except Unnameable as error:
                yield f"// Not checked: an implementation of {name} that needs {error}."
                continue
            traits.setdefault((self.self_type, *generics), []).append(bound)
        for number, ((subject, parameters, where), bounds) in enumerate(traits.items()):
            signature = f"{label}_traits_{number}{parameters}(value: {subject})"
            yield f"fn {signature} -> impl {' + '.join(bounds)}{where} {{ value }}"

    def member(self, label, owner, member, *scopes, extra=()):
        name = member["name"]
        kind, details = tagged(member["inner"])
        if kind == "function":
            return self.call(f"{label}_{name}", f"{owner}::{name}", details, *scopes, extra=extra)
        return f"const _: {self.type(details['type'])} = {owner}::{name};"

    def trait(self, label, path, trait):
        """Yields calls of a trait's methods, and two implementations of it."""
        methods = [it for it in map(self.item, trait["items"]) if "function" in it["inner"]]
        self.self_type = "T"
        for method in methods:
            yield self.member(label, f"<T as {path}>", method, extra=[f"T: {path}"])
        if trait["is_dyn_compatible"]:
            yield f"fn {label}_as_object(_: &dyn {path}) {{}}"
        required = [it for it in methods if not it["inner"]["function"]["has_body"]]
        implementations = {"Minimal": required}
        if required != methods:
            implementations["Full"] = methods
        self.self_type = "Self"
        if path.rpartition("::")[2] not in SEALED_TRAITS:
            for prefix, members in implementations.items():
                yield f"#[derive(Debug)] struct {prefix}_{label};"
                yield f"impl {path} for {prefix}_{label} {{"
                yield from map(self.method_definition, members)
                yield "}"
        yield from self.impls(label, trait["implementations"])

    def method_definition(self, method):
        function = method["inner"]["function"]
        parameters, where = self.generics(function["generics"])
        inputs = ", ".join(
            f"{'self' if name == 'self' else '_'}: {self.type(it)}"
            for name, it in function["sig"]["inputs"]
        )
        output = self.arrow(function["sig"]["output"])
        body = "async { todo!() }" if output.startswith(" -> impl std::future") else "todo!()"
        prefix = "async " * function["header"]["is_async"]
        return f"    {prefix}fn {method['name']}{parameters}({inputs}){output}{where} {{ {body} }}"

    def uses(self, path, item):
        """Yields the lines that use one exported item."""
        label = "_".join(path.split("::")[1:])
        match tagged(item["inner"]) if item else ("foreign", None):
            case "struct" | "enum", details:
                yield from self.shape(label, path, item)
                yield from self.impls(label, details["impls"])
            case "trait", trait:
                yield from self.trait(label, path, trait)
            case "function", function:
                yield self.call(label, path, function)
            case "constant", constant:
                yield f"const _: {self.type(constant['type'])} = {path};"
            case "type_alias", alias:
                parameters, _ = self.generics(alias["generics"])
                signature = f"{label}{parameters}(value: {path}{parameters})"
                yield f"fn {signature} -> {self.type(alias['type'])} {{ value }}"
            case _:
                yield f"use {path} as _;"

    def code(self):
        blocks = ["\n".join(self.uses(path, item)) + "\n" for path, item in self.exports]
        return "\n".join([HEADER.format(self.name), *blocks])


def generate(json_folder):
    """Returns the code for each crate, by the crate's name."""
    public_paths = {}
    crates = [
        Crate(name, json.loads((json_folder / f"{name}.json").read_text()), public_paths)
        for name in CRATES
    ]
    return {crate.name: crate.code() for crate in crates}
