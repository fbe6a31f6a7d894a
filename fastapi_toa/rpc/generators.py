"""Builds an OpenRPC document from which a code generator can write a typed client.

The document omits or rewrites whatever breaks `@open-rpc/generator` or `openrpcclientgenerator`.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi.applications import FastAPI

from ..routes.operation import Operation
from ..routes.registry import Catalog
from ..routes.signature import Argument, Place
from ..schema.patterns import portable_pattern
from ..schema.walk import DEFS, Schema, map_children, reached_from, ref_targets, rewrite
from .openrpc import COMPONENTS, build_document, definitions_of, result_schema
from .procedures import GeneratedNames, for_generators

# Keywords that describe a field or a param, and not its type.
_ANNOTATIONS = ("description", "default", "examples", "deprecated", "readOnly", "writeOnly")
# The generated code already uses these names.
_RESERVED = re.findall(
    r"\w+",
    "Any BaseModel Client ClientType Enum False HTTPTransport JSONRPCError Literal MethodCallValidator MethodObject "
    "MethodNotFoundError None OpenRPC Options PostMessageIframeTransport PostMessageWindowTransport Promise "
    "RequestManager Transportable True Undefined Union UUID WebSocketTransport",
)
# The TypeScript client's validator throws on a format that it does not know.
_FORMATS = ("date", "date-time", "time", "uuid")


def document_for_generators(app: FastAPI, catalog: Catalog) -> dict[str, Any]:
    names = GeneratedNames(catalog.operations)
    named = dict(
        sorted((names.published(operation), for_generators(operation)) for operation in catalog.procedures.values())
    )
    models = ModelExtractor(definitions_of(named.values()), reserved=[app.title, *named])
    # Results go first. If a model is also an input, its shared definition must be the form that fits every result.
    results = {name: models.extract(result_schema(operation), is_input=False) for name, operation in named.items()}
    methods = [_method(name, operation, results[name], models) for name, operation in named.items()]
    return build_document(app, methods, models.schemas())


def _method(name: str, operation: Operation, result: Schema, models: ModelExtractor) -> dict[str, Any]:
    method = {
        "name": name,
        "summary": _escape_comment(operation.title),
        "description": operation.description,
        "tags": [{"name": tag} for tag in operation.tags],
        "deprecated": operation.deprecated,
        # Named params work too. But with "either", the TypeScript client looks up a param such as `sort` on its array,
        # and fails.
        "paramStructure": "by-position",
        "params": [_param(argument, models) for argument in operation.signature.arguments],
        "result": {"name": "result", "schema": result},
    }
    return {key: value for key, value in method.items() if value or key == "params"}


def _param(argument: Argument, models: ModelExtractor) -> dict[str, Any]:
    schema = dict(argument.schema)
    has_own_description = "description" in schema and argument.place is not Place.WHOLE_BODY
    extras = {"description": schema.pop("description")} if has_own_description else {}
    extracted = models.extract(schema, is_input=True)
    return {"name": argument.name, "required": argument.required, "schema": extracted, **extras}


class ModelExtractor:
    """Extracts inlined models from schemas, and defines each model once, under a name that is not in `reserved`.

    `definitions` are the targets of the schemas' references.
    """

    def __init__(self, definitions: Mapping[str, Schema], reserved: Iterable[str]) -> None:
        self._definitions = definitions
        self._reserved = {_pascal_case(name).lower() for name in (*_RESERVED, *reserved)}
        self._taken: set[str] = set()
        self._is_input = False
        self._schemas: dict[str, Schema] = {}
        self._name_by_shape: dict[str, str] = {}
        self._name_by_definition: dict[str, str] = {}
        self._reachable_cache: dict[str, set[str]] = {}

    def extract(self, schema: Schema, *, is_input: bool) -> Schema:
        """Returns the schema with each model replaced by a reference."""
        self._is_input = is_input
        # The top-level model of a body or a result is an inlined copy of its definition.
        copied = next((name for name, definition in self._definitions.items() if definition == schema), None)
        return self._replace_models({"$ref": DEFS + copied} if copied else schema, within=None)

    def schemas(self) -> dict[str, Schema]:
        """Returns every model that has been extracted, by name."""

        def link(node: Schema) -> Schema:
            if "$dynamicRef" in node:
                node["$dynamicRef"] = COMPONENTS + self._name_by_definition[node["$dynamicRef"]]
            return node

        return {name: rewrite(self._schemas[name], link) for name in sorted(self._schemas)}

    def _replace_models(self, schema: Schema, within: str | None) -> Schema:
        """Replaces models with references. `within` is the key of the definition that contains the schema, if any."""
        extras = _sanitize({key: schema[key] for key in _ANNOTATIONS if key in schema})
        if "$ref" in schema:
            target = schema["$ref"].removeprefix(DEFS)
            if within in self._reachable_from(target):
                # OpenRPC's own parser follows a cycle of `$ref` until memory runs out.
                type_hint = {"type": "object"} if "properties" in self._definitions[target] else {}
                return type_hint | extras | {"$dynamicRef": target}
            if self._is_inlinable_alias(target):
                return self._replace_models(self._definitions[target], within) | extras
            return {"$ref": COMPONENTS + self._add_definition(target)} | extras
        node = self._replace_in_children(schema, within)
        if "title" not in schema or not _is_model(node):
            return node
        name = self._add_model(schema["title"], node)
        model = self._schemas[name]
        own_extras = {key: value for key, value in extras.items() if key not in model or model[key] != value}
        return {"$ref": COMPONENTS + name} | own_extras

    def _is_inlinable_alias(self, key: str) -> bool:
        """Whether a definition is an alias of a type such as a list. The Python generator omits those, so inline them.

        An alias that is part of a cycle, or that refers to other aliases, does not count: inlining it might never end.
        """
        definition = self._definitions[key]
        return not _is_model(definition) and all(
            _is_model(self._definitions[target]) and key not in self._reachable_from(target)
            for target in ref_targets(definition)
        )

    def _replace_in_children(self, schema: Schema, within: str | None) -> Schema:
        return _sanitize(map_children(schema, lambda child: self._replace_models(child, within)))

    def _add_definition(self, key: str) -> str:
        if key not in self._name_by_definition:
            definition = self._definitions[key]
            title = definition.get("title") or key.partition(".")[0]
            self._name_by_definition[key] = self._add_model(title, self._replace_in_children(definition, within=key))
            for partner in sorted(self._reachable_from(key)):
                if key in self._reachable_from(partner):
                    self._add_definition(partner)
        return self._name_by_definition[key]

    def _add_model(self, title: str, node: Schema) -> str:
        shape = json.dumps([title, rewrite(node, self._normalize)], sort_keys=True)
        if shape not in self._name_by_shape:
            self._name_by_shape[shape] = name = self._unique_name(title)
            self._schemas[name] = {"title": name} | _with_null_defaults(node)
        return self._name_by_shape[shape]

    def _normalize(self, node: Schema) -> Schema:
        """Removes what differs between two uses of one model, such as a result's null for an absent field."""
        if "$dynamicRef" in node:
            target = self._definitions[node["$dynamicRef"]]
            return {"$dynamicRef": [target.get("title"), list(target.get("properties", ()))]}
        for name, field in node.get("properties", {}).items():
            if name not in node.get("required", ()) and field.get("anyOf", ())[1:] == [{"type": "null"}]:
                node["properties"][name] = field["anyOf"][0]
        return {key: value for key, value in node.items() if key not in _ANNOTATIONS}

    def _unique_name(self, title: str) -> str:
        stem = _pascal_case(title)
        if not stem[:1].isalpha():
            stem = f"Model{stem}"
        if stem.lower() in self._reserved:
            stem += "Model"
        if stem.lower() in self._taken and self._is_input:
            stem += "Input"
        name, number = stem, 1
        while name.lower() in self._taken:
            number += 1
            name = f"{stem}{number}"
        self._taken.add(name.lower())
        return name

    def _reachable_from(self, key: str) -> set[str]:
        if key not in self._reachable_cache:
            self._reachable_cache[key] = {key} | reached_from(self._definitions[key], self._definitions)
        return self._reachable_cache[key]


def _is_model(schema: Schema) -> bool:
    return bool(schema.get("properties") or schema.get("enum"))


def _pascal_case(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z]+|[0-9]+", plain))


def _with_null_defaults(node: Schema) -> Schema:
    """Adds explicit null defaults to a model, since the Python generator makes any field without a default required."""
    for name, field in node.get("properties", {}).items():
        if name not in node.get("required", ()) and {"type": "null"} in field.get("anyOf", ()):
            field.setdefault("default", None)
    return {key: value for key, value in node.items() if key != "default"}


def _escape_comment(text: str) -> str:
    """Escapes text that a generator pastes into a block comment."""
    return text.replace("*/", "*\\/")


def _sanitize(node: Schema) -> Schema:
    """Removes text that a generator would paste into broken code, and titles, by which a generator merges types."""
    node.pop("title", None)
    if "description" in node:
        node["description"] = _escape_comment(node["description"])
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
