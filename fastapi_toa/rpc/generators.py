"""Procedures as an OpenRPC document from which a generator writes a typed client.

It leaves out or respells what breaks `@open-rpc/generator` or `openrpcclientgenerator`.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from fastapi.applications import FastAPI

from ..routes.operation import Operation
from ..routes.registry import Catalog
from ..routes.signature import Argument, Place
from ..schema.portable import portable_pattern
from ..schema.walk import DEFS, Schema, map_children, reached_from, rewrite, walk_schema
from .openrpc import COMPONENTS, definitions_of, outline, result_schema
from .procedures import Identifiers, for_generators

# What a field or a param says of itself, as against its type.
_NOTES = ("description", "default", "examples", "deprecated", "readOnly", "writeOnly")
# The generated code has these names already.
_RESERVED = re.findall(
    r"\w+",
    "Any BaseModel Client ClientType Enum False HTTPTransport JSONRPCError Literal MethodCallValidator MethodObject "
    "MethodNotFoundError None OpenRPC Options PostMessageIframeTransport PostMessageWindowTransport Promise "
    "RequestManager Transportable True Undefined Union UUID WebSocketTransport",
)
# The TypeScript client's validator throws on a format that it does not know.
_FORMATS = ("date", "date-time", "time", "uuid")


def document_for_generators(app: FastAPI, catalog: Catalog) -> dict[str, Any]:
    identifiers = Identifiers(catalog.operations)
    named = dict(sorted((identifiers.published(each), for_generators(each)) for each in catalog.procedures.values()))
    models = Models(definitions_of(named.values()), reserved=[app.title, *named])
    # Results go first. Where a model is also an input, the form that fits every result is the one to state.
    results = {name: models.refer(result_schema(operation), is_input=False) for name, operation in named.items()}
    methods = [_method(name, operation, results[name], models) for name, operation in named.items()]
    return outline(app, methods, models.schemas())


def _method(name: str, operation: Operation, result: Schema, models: Models) -> dict[str, Any]:
    method = {
        "name": name,
        "summary": as_comment(operation.title),
        "description": operation.description,
        "tags": [{"name": tag} for tag in operation.tags],
        "deprecated": operation.deprecated,
        # Names work too. But told so, the TypeScript client looks a param such as `sort` up on its array, and fails.
        "paramStructure": "by-position",
        "params": [_param(argument, models) for argument in operation.signature.arguments],
        "result": {"name": "result", "schema": result},
    }
    return {key: value for key, value in method.items() if value or key == "params"}


def _param(argument: Argument, models: Models) -> dict[str, Any]:
    schema = dict(argument.schema)
    has_own_description = "description" in schema and argument.place is not Place.WHOLE_BODY
    notes = {"description": schema.pop("description")} if has_own_description else {}
    return {"name": argument.name, "required": argument.required, "schema": models.refer(schema, is_input=True)} | notes


class Models:
    """Finds the models in schemas that have them inlined, and states each once, under a name not in `reserved`.

    `definitions` are what the schemas refer to.
    """

    def __init__(self, definitions: Mapping[str, Schema], reserved: Iterable[str]) -> None:
        self._definitions = definitions
        self._reserved = {_pascal_case(name).lower() for name in (*_RESERVED, *reserved)}
        self._taken: set[str] = set()
        self._is_input = False
        self._schemas: dict[str, Schema] = {}
        self._name_by_shape: dict[str, str] = {}
        self._name_by_definition: dict[str, str] = {}
        self._reach: dict[str, set[str]] = {}

    def refer(self, schema: Schema, *, is_input: bool) -> Schema:
        """The schema, with a reference in the place of each model."""
        self._is_input = is_input
        # The model at the top of a body or a result comes as a copy of its definition.
        copied = next((name for name, each in self._definitions.items() if each == schema), None)
        return self._referring({"$ref": DEFS + copied} if copied else schema, within=None)

    def schemas(self) -> dict[str, Schema]:
        """Every model that was met."""

        def link(node: Schema) -> Schema:
            if "$dynamicRef" in node:
                node["$dynamicRef"] = COMPONENTS + self._name_by_definition[node["$dynamicRef"]]
            return node

        return {name: rewrite(self._schemas[name], link) for name in sorted(self._schemas)}

    def _referring(self, schema: Schema, within: str | None) -> Schema:
        notes = printable({key: schema[key] for key in _NOTES if key in schema})
        if "$ref" in schema:
            target = schema["$ref"].removeprefix(DEFS)
            if within in self._reachable_from(target):
                # OpenRPC's own parser follows a cycle of `$ref` until memory runs out.
                kind = {"type": "object"} if "properties" in self._definitions[target] else {}
                return kind | notes | {"$dynamicRef": target}
            if self._is_plain(target):
                return self._referring(self._definitions[target], within) | notes
            return {"$ref": COMPONENTS + self._name_of_definition(target)} | notes
        node = self._opened(schema, within)
        if "title" not in schema or not _is_model(node):
            return node
        name = self._name_of(schema["title"], node)
        return {"$ref": COMPONENTS + name} | {k: v for k, v in notes.items() if self._schemas[name].get(k, ...) != v}

    def _is_plain(self, key: str) -> bool:
        """Whether a definition is only another name for a type, such as a list. The Python generator writes none.

        One that is part of a cycle, or made of more such names, is not written out: there might be no end to it.
        """
        definition = self._definitions[key]
        return not _is_model(definition) and all(
            _is_model(self._definitions[each]) and key not in self._reachable_from(each)
            for each in _targets(definition)
        )

    def _opened(self, schema: Schema, within: str | None) -> Schema:
        return printable(map_children(schema, lambda child: self._referring(child, within)))

    def _name_of_definition(self, key: str) -> str:
        if key not in self._name_by_definition:
            definition = self._definitions[key]
            title = definition.get("title") or key.partition(".")[0]
            self._name_by_definition[key] = self._name_of(title, self._opened(definition, within=key))
            for partner in sorted(self._reachable_from(key)):
                if key in self._reachable_from(partner):
                    self._name_of_definition(partner)
        return self._name_by_definition[key]

    def _name_of(self, title: str, node: Schema) -> str:
        shape = json.dumps([title, rewrite(node, self._essence)], sort_keys=True)
        if shape not in self._name_by_shape:
            self._name_by_shape[shape] = name = self._free_name(title)
            self._schemas[name] = {"title": name} | as_model(node)
        return self._name_by_shape[shape]

    def _essence(self, node: Schema) -> Schema:
        """A node without what differs between two uses of one model, such as a result's null for an absent field."""
        if "$dynamicRef" in node:
            target = self._definitions[node["$dynamicRef"]]
            return {"$dynamicRef": [target.get("title"), list(target.get("properties", ()))]}
        for name, field in node.get("properties", {}).items():
            if name not in node.get("required", ()) and field.get("anyOf", ())[1:] == [{"type": "null"}]:
                node["properties"][name] = field["anyOf"][0]
        return {key: value for key, value in node.items() if key not in _NOTES}

    def _free_name(self, title: str) -> str:
        stem = _pascal_case(title)
        if not stem[:1].isalpha():
            stem = f"Model{stem}"
        if stem.lower() in self._reserved:
            stem += "Model"
        if stem.lower() in self._taken and self._is_input:
            stem += "Input"
        candidates = (f"{stem}{number if number > 1 else ''}" for number in count(1))
        name = next(each for each in candidates if each.lower() not in self._taken)
        self._taken.add(name.lower())
        return name

    def _reachable_from(self, key: str) -> set[str]:
        if key not in self._reach:
            self._reach[key] = {key} | reached_from(self._definitions[key], self._definitions)
        return self._reach[key]


def _is_model(schema: Schema) -> bool:
    return bool(schema.get("properties") or schema.get("enum"))


def _targets(schema: Schema) -> set[str]:
    return {node["$ref"].removeprefix(DEFS) for node in walk_schema(schema) if "$ref" in node}


def _pascal_case(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z]+|[0-9]+", plain))


def as_model(node: Schema) -> Schema:
    """A model with its defaults of null stated, since the Python generator requires each field with no default."""
    for name, field in node.get("properties", {}).items():
        if name not in node.get("required", ()) and {"type": "null"} in field.get("anyOf", ()):
            field.setdefault("default", None)
    return {key: value for key, value in node.items() if key != "default"}


def as_comment(text: str) -> str:
    return text.replace("*/", "*\\/")


def printable(node: Schema) -> Schema:
    """A node without the text that a generator would paste into broken code, or titles, by which it merges types."""
    node.pop("title", None)
    if "description" in node:
        node["description"] = as_comment(node["description"])
    for key in ("default", "examples"):
        if "*/" in str(node.get(key)):
            del node[key]
    for key, values in (("const", [node.get("const")]), ("enum", node.get("enum", ()))):
        if any(isinstance(value, str) and re.search(r'["\\\r\n]', value) for value in values):
            del node[key]
    if node.get("format") not in _FORMATS:
        node.pop("format", None)
    if pattern := portable_pattern(node.pop("pattern", "")):
        node["pattern"] = pattern
    for name in [name for name in node.get("properties", ()) if not name.replace("$", "_").isidentifier()]:
        literal = re.sub(r"[\^$\\.*+?()\[\]{}|]", r"\\\g<0>", name)
        node.setdefault("patternProperties", {})[f"^{literal}$"] = node["properties"].pop(name)
    return node
