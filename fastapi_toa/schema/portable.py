"""Rewrites a tool's schemas so that every host accepts them. A host that rejects one schema drops all the tools.

Only the listing changes. A rule that a schema cannot express moves to its description, and the route still enforces it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..values.walk import walk_value
from .choices import choices_of
from .patterns import portable_pattern
from .walk import Schema, map_children, reached_from, rewrite

_INT64_LIMIT = 2**63
_DESCRIPTIONS = {
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "multipleOf": "A multiple of {}.",
    "maxLength": "At most {} characters.",
    "maxItems": "At most {} items.",
    "maxProperties": "At most {} keys.",
    "const": "Exactly {}.",
    "enum": "One of {}.",
    "default": "The default is {}.",
    "examples": "Examples: {}.",
}
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated")


def input_for_hosts(schema: Schema) -> Schema:
    """The input schema for `tools/list`, without read-only fields."""
    definitions = schema.get("$defs", {})
    offered = rewrite(schema, lambda node: _without_read_only_fields(node, definitions))
    return _portable(rewrite(_without_unused_definitions(offered), _without_read_only_keyword))


def output_for_hosts(schema: Schema) -> Schema:
    return _portable(schema)


def _without_read_only_fields(schema: Schema, definitions: Mapping[str, Schema]) -> Schema:
    """Removes optional read-only fields. A required field stays, since FastAPI rejects a request without it."""
    if "properties" in schema:
        schema["properties"] = {
            name: field
            for name, field in schema["properties"].items()
            if name in schema.get("required", ()) or not _is_read_only(field, definitions)
        }
    return schema


def _is_read_only(field: Schema, definitions: Mapping[str, Schema]) -> bool:
    choices = [choice for choice in choices_of(field, definitions) if choice.get("type") != "null"]
    return bool(field.get("readOnly") or (choices and all(choice.get("readOnly") for choice in choices)))


def _without_read_only_keyword(schema: Schema) -> Schema:
    schema.pop("readOnly", None)
    return schema


def _without_unused_definitions(schema: Schema) -> Schema:
    definitions = schema.pop("$defs", {})
    used = reached_from(schema, definitions)
    kept = {name: definition for name, definition in definitions.items() if name in used}
    return schema | {"$defs": kept} if kept else schema


def _portable(original: Schema) -> Schema:
    schema = map_children(original, _portable)
    _loosen_conditionals(schema, original)
    _make_inclusive(schema, "exclusiveMinimum", "minimum", 1, "More than {}.")
    _make_inclusive(schema, "exclusiveMaximum", "maximum", -1, "Less than {}.")
    if "enum" in schema:
        schema["enum"] = list({_equality_key(value): value for value in schema["enum"]}.values())
    for keyword in [keyword for keyword in schema if keyword in _DESCRIPTIONS and not _survives_hosts(schema[keyword])]:
        _add_to_description(schema, _DESCRIPTIONS[keyword].format(json.dumps(schema.pop(keyword), ensure_ascii=False)))
    if "pattern" in schema:
        if (pattern := portable_pattern(schema["pattern"])) is None:
            _add_to_description(schema, f"Must match the regular expression {schema.pop('pattern')}")
        else:
            schema["pattern"] = pattern
    if "patternProperties" in schema:
        _rewrite_key_patterns(schema)
    return _with_single_types(schema) if isinstance(schema.get("type"), list) else schema


def _make_inclusive(schema: Schema, exclusive: str, inclusive: str, step: int, sentence: str) -> None:
    """Makes an exclusive bound inclusive. Copilot Studio expects draft 4's boolean there, and fails on a number."""
    bound: Any = schema.pop(exclusive, False)
    if bound is True:
        bound = schema.get(inclusive, False)
    if bound is False:
        return
    if schema.get("type") == "integer" and isinstance(bound, int) and _survives_hosts([bound, bound + step]):
        bound += step
    else:
        _add_to_description(schema, sentence.format(json.dumps(bound)))
    if _survives_hosts(bound):
        schema[inclusive] = (max if step > 0 else min)(bound, schema.get(inclusive, bound))


def _with_single_types(schema: Schema) -> Schema:
    """Turns a list of types into an `anyOf`, since Copilot Studio truncates a schema at a list of types."""
    kinds = schema.pop("type")
    if len(kinds) == 1:
        return schema | {"type": kinds[0]}
    outer = {keyword: schema.pop(keyword) for keyword in (*_ANNOTATIONS, "$defs") if keyword in schema}
    return outer | {"anyOf": [{"type": kind} | ({} if kind == "null" else schema) for kind in kinds]}


def _loosen_conditionals(schema: Schema, original: Schema) -> None:
    """Loosens `not`, `if` and `oneOf` if a subschema lost a rule, since they would then reject valid input."""
    if schema.get("not") != original.get("not"):
        del schema["not"]
    if schema.get("if") != original.get("if"):
        for keyword in ("if", "then", "else"):
            schema.pop(keyword, None)
    if schema.get("oneOf") != original.get("oneOf"):
        schema.setdefault("anyOf", schema.pop("oneOf"))


def _equality_key(value: Any) -> Any:
    """A key that is equal for values that JSON Schema treats as equal: 1 equals 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, _equality_key(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(_equality_key, value))
    return value, isinstance(value, bool)


def _survives_hosts(value: Any) -> bool:
    """Whether each number is within int64, and the same after a host in JavaScript has read and written it.

    Such a host passes 2**63-1 on as 9223372036854776000, which is past both the bound and int64.
    """
    return all(_number_survives(part) for _, part in walk_value(value))


def _number_survives(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < _INT64_LIMIT and Decimal(repr(float(value))) == value
    return not isinstance(value, float) or abs(value) < _INT64_LIMIT


def _rewrite_key_patterns(schema: Schema) -> None:
    kept: dict[str, Schema] = {}
    others = []
    for pattern, values in schema.pop("patternProperties").items():
        if (portable := portable_pattern(pattern)) is None:
            others.append(values)
            _add_to_description(schema, f"Takes keys that match the regular expression {pattern}")
        else:
            kept[portable] = values
    if kept:
        schema["patternProperties"] = kept
    # Pydantic writes a map with such keys as `patternProperties` alone, and refuses any other key.
    extras = schema.get("additionalProperties", "properties" in schema)
    if others and extras is not True:
        if extras is not False:
            others.append(extras)
        schema["additionalProperties"] = others[0] if len(others) == 1 else {"anyOf": others}


def _add_to_description(schema: Schema, sentence: str) -> None:
    schema["description"] = f"{schema['description']}\n{sentence}" if schema.get("description") else sentence
