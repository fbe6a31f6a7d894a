"""OpenAPI's schemas as plain, self-contained JSON Schemas that every client loads."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Schema = dict[str, Any]

DEFS = "#/$defs/"
ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})

_HOLDS_ONE = frozenset(
    {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"}
    | {"contains", "contentSchema", "not", "if", "then", "else"}
)
_HOLDS_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLDS_MAP = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})
_MAY_BE_BOOLEAN = frozenset({"additionalProperties", "unevaluatedProperties", "unevaluatedItems"})
_LEFT_OUT = frozenset({"discriminator", "example", "externalDocs", "nullable", "xml", "$defs", "$id", "$schema"})


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied to each direct subschema, and never to a default or a field's name."""

    def child(value: Any) -> Schema:
        return change(value if isinstance(value, dict) else {} if value else {"not": {}})

    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDS_LIST:
            result[keyword] = [child(item) for item in value]
        elif keyword in _HOLDS_MAP:
            result[keyword] = {name: child(item) for name, item in value.items()}
        elif keyword in _HOLDS_ONE and not (keyword in _MAY_BE_BOOLEAN and isinstance(value, bool)):
            result[keyword] = child(value)
    return result


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to every schema in the tree, leaves first. It may alter the copy that it is given."""
    return change(map_children(schema, lambda child: rewrite(child, change)))


def walk(schema: Schema) -> Iterator[Schema]:
    yield schema
    for keyword, value in schema.items():
        if keyword in _HOLDS_MAP:
            children = value.values()
        elif keyword in _HOLDS_LIST:
            children = value
        else:
            children = [value] if keyword in _HOLDS_ONE else []
        for child in children:
            if isinstance(child, dict):
                yield from walk(child)


def types_of(schema: Schema, definitions: Mapping[str, Schema]) -> frozenset[str]:
    """The JSON types that a schema lets through."""
    if "type" in schema:
        return frozenset([schema["type"]] if isinstance(schema["type"], str) else schema["type"])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return frozenset().union(*(types_of(choice, definitions) for choice in choices))
    if (name := schema.get("$ref", "").removeprefix(DEFS)) in definitions:
        return types_of(definitions[name], {key: value for key, value in definitions.items() if key != name})
    return ANY_TYPE


def renamed(schema: Schema, reference: Callable[[str], str]) -> Schema:
    """A copy in which each reference is `reference(name of the definition)`."""

    def change(node: Schema) -> Schema:
        return node | {"$ref": reference(node["$ref"].removeprefix(DEFS))} if "$ref" in node else node

    return rewrite(schema, change)


class Components:
    """The named schemas of one OpenAPI document.

    `suffix` keeps its definitions apart from those of other documents, which OpenRPC puts side by side.
    """

    def __init__(self, schemas: Mapping[str, Schema], suffix: str) -> None:
        self.schemas = schemas
        self.suffix = suffix
        self._inlined: dict[str, Schema] = {}
        self._reach: dict[str, set[str]] = {}

    def inline(self, schema: Schema) -> Schema:
        """Inline every reference that is not part of a cycle."""
        own = _portable(map_children({k: v for k, v in schema.items() if k != "$defs"}, self.inline))
        name = _referenced_name(own)
        own.pop("$ref", None)
        if name not in self.schemas:
            return own
        if name in self._reachable_from(name):
            return own | {"$ref": DEFS + name + self.suffix}
        return self._definition(name) | own

    def opened(self, schema: Schema) -> Schema:
        """An inlined schema with its own fields in view, even if it is part of a cycle."""
        if "$ref" not in schema:
            return schema
        return self._definition(_referenced_name(schema).removesuffix(self.suffix))

    def definitions_for(self, *schemas: Schema) -> dict[str, Schema]:
        found: dict[str, Schema] = {}
        pending = list(schemas)
        while pending:
            for node in walk(pending.pop()):
                if (name := _referenced_name(node)) and name not in found:
                    found[name] = self.opened(node)
                    pending.append(found[name])
        return dict(sorted(found.items()))

    def _definition(self, name: str) -> Schema:
        if name not in self._inlined:
            self._inlined[name] = self.inline(self.schemas[name])
        return self._inlined[name]

    def _reachable_from(self, name: str) -> set[str]:
        if name not in self._reach:
            reached: set[str] = set()
            pending = [name]
            while pending:
                named = {_referenced_name(node) for node in walk(self.schemas[pending.pop()])}
                fresh = {other for other in named - reached if other in self.schemas}
                reached |= fresh
                pending += fresh
            self._reach[name] = reached
        return self._reach[name]


def _referenced_name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _portable(schema: Schema) -> Schema:
    result = {
        keyword: int(value) if keyword != "default" and isinstance(value, float) and value.is_integer() else value
        for keyword, value in schema.items()
        if keyword not in _LEFT_OUT
        and not keyword.startswith("x-")
        and not (isinstance(value, float) and not math.isfinite(value))
    }
    if "example" in schema:
        result.setdefault("examples", [schema["example"]])
    if not isinstance(result.get("examples", []), list):
        del result["examples"]
    if "array" in types_of(result, {}) and "type" in result and "items" not in result:
        members = schema.get("prefixItems", [])
        distinct = [member for index, member in enumerate(members) if member not in members[:index]]
        result["items"] = {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") else result
