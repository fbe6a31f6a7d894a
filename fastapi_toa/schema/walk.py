"""Walks and rewrites JSON Schemas, and removes the keywords that only OpenAPI has."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Schema = dict[str, Any]

DEFS = "#/$defs/"
MAX_EXACT_FLOAT = 2**53
ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})

_HOLDS_ONE = frozenset(
    {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"}
    | {"contains", "contentSchema", "not", "if", "then", "else"}
)
_HOLDS_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLDS_MAP = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})
_HOLDS_SCHEMAS = _HOLDS_ONE | _HOLDS_LIST | _HOLDS_MAP
_MAY_BE_BOOLEAN = frozenset({"additionalProperties", "unevaluatedProperties", "unevaluatedItems"})
_REMOVED_KEYWORDS = frozenset(
    {"discriminator", "example", "externalDocs", "nullable", "xml", "$defs", "$id", "$schema"}
)


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied to each direct subschema, and never to a default or a field's name."""
    result = dict(schema)
    for keyword, value in schema.items():
        if keyword not in _HOLDS_SCHEMAS:
            continue
        if keyword in _HOLDS_LIST:
            result[keyword] = [change(_as_object(child)) for child in value]
        elif keyword in _HOLDS_MAP:
            result[keyword] = {name: change(_as_object(child)) for name, child in value.items()}
        elif not (keyword in _MAY_BE_BOOLEAN and isinstance(value, bool)):
            result[keyword] = change(_as_object(value))
    return result


def _as_object(schema: Schema | bool) -> Schema:
    """The schemas `true` and `false`, written as objects."""
    if isinstance(schema, dict):
        return schema
    return {} if schema else {"not": {}}


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to every schema in the tree, leaves first. `change` may modify the copy that it gets."""
    return change(map_children(schema, lambda child: rewrite(child, change)))


def walk_schema(schema: Schema) -> Iterator[Schema]:
    """Yields the schema and every schema inside it, parents first."""
    pending = [schema]
    for node in pending:
        if not isinstance(node, dict):
            continue
        yield node
        for keyword, value in node.items():
            if keyword not in _HOLDS_SCHEMAS:
                continue
            if keyword in _HOLDS_MAP:
                pending += value.values()
            elif keyword in _HOLDS_LIST:
                pending += value
            else:
                pending.append(value)


def own_types(schema: Schema) -> frozenset[str]:
    """The JSON types that a schema allows by its own keywords, without opening references or unions."""
    declared = schema.get("type")
    if declared is None:
        return frozenset({"object"}) if "properties" in schema else ANY_TYPE
    return frozenset([declared] if isinstance(declared, str) else declared) or ANY_TYPE


def renamed(schema: Schema, reference: Callable[[str], str]) -> Schema:
    """A copy in which each reference is `reference(name of the definition)`."""

    def change(node: Schema) -> Schema:
        return node | {"$ref": reference(node["$ref"].removeprefix(DEFS))} if "$ref" in node else node

    return rewrite(schema, change)


def plain(schema: Schema) -> Schema:
    """A copy of one schema without the keywords that only OpenAPI has. Subschemas are not changed."""
    result = {}
    for keyword, value in schema.items():
        is_not_json = isinstance(value, float) and not math.isfinite(value)
        if keyword in _REMOVED_KEYWORDS or keyword.startswith("x-") or is_not_json:
            continue
        result[keyword] = int(value) if keyword != "default" and _is_whole(value) else value
    if "example" in schema:
        result.setdefault("examples", [schema["example"]])
    if not isinstance(result.get("examples", []), list):
        del result["examples"]
    if "type" in result and "array" in own_types(result) and "items" not in result:
        members = schema.get("prefixItems", [])
        distinct = [member for index, member in enumerate(members) if member not in members[:index]]
        result["items"] = {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") else result


def _is_whole(value: Any) -> bool:
    """Whether to write a float as an int. FastAPI writes the bound 5 as 5.0, but 1e308 would need 309 digits."""
    return isinstance(value, float) and value.is_integer() and abs(value) < MAX_EXACT_FLOAT


def ref_targets(schema: Schema) -> set[str]:
    """The names of the definitions that a schema refers to directly."""
    return {node["$ref"].removeprefix(DEFS) for node in walk_schema(schema) if "$ref" in node}


def reached_from(schema: Schema, definitions: Mapping[str, Schema]) -> set[str]:
    """The names of the definitions that a schema refers to, directly or through other definitions."""
    reached: set[str] = set()
    pending = [schema]
    while pending:
        new_names = ref_targets(pending.pop()) - reached
        reached |= new_names
        pending += (definitions.get(name, {}) for name in new_names)
    return reached
