"""A tool's schemas as every host takes them. One that a host refuses costs its user every tool.

Only the listing changes. A rule that a schema cannot carry moves to its description, and the route still enforces it.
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

__all__ = ["input_for_hosts", "output_for_hosts", "portable_pattern"]

_INT64 = 2**63
_IN_WORDS = {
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
    """The input schema to list. It does not offer read-only fields."""
    definitions = schema.get("$defs", {})
    offered = rewrite(schema, lambda node: _without_read_only(node, definitions))
    return _mended(rewrite(_without_unused_definitions(offered), _unmarked))


def output_for_hosts(schema: Schema) -> Schema:
    return _mended(schema)


def _without_read_only(schema: Schema, definitions: Mapping[str, Schema]) -> Schema:
    """A required field stays, whatever its mark says: FastAPI refuses a request without it."""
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


def _unmarked(schema: Schema) -> Schema:
    schema.pop("readOnly", None)
    return schema


def _without_unused_definitions(schema: Schema) -> Schema:
    definitions = schema.pop("$defs", {})
    used = reached_from(schema, definitions)
    kept = {name: each for name, each in definitions.items() if name in used}
    return schema | {"$defs": kept} if kept else schema


def _mended(original: Schema) -> Schema:
    schema = map_children(original, _mended)
    _loosen_what_turns_on_a_mismatch(schema, original)
    _make_inclusive(schema, "exclusiveMinimum", "minimum", 1, "More than {}.")
    _make_inclusive(schema, "exclusiveMaximum", "maximum", -1, "Less than {}.")
    if "enum" in schema:
        schema["enum"] = list({_identity(value): value for value in schema["enum"]}.values())
    for keyword in [keyword for keyword in schema if keyword in _IN_WORDS and not _survives_hosts(schema[keyword])]:
        _say(schema, _IN_WORDS[keyword].format(json.dumps(schema.pop(keyword), ensure_ascii=False)))
    if "pattern" in schema:
        if (pattern := portable_pattern(schema["pattern"])) is None:
            _say(schema, f"Must match the regular expression {schema.pop('pattern')}")
        else:
            schema["pattern"] = pattern
    if "patternProperties" in schema:
        _mend_key_patterns(schema)
    return _with_single_types(schema) if isinstance(schema.get("type"), list) else schema


def _make_inclusive(schema: Schema, exclusive: str, inclusive: str, step: int, words: str) -> None:
    """Copilot Studio reads an exclusive bound as the boolean of draft 4, and fails on a number."""
    bound: Any = schema.pop(exclusive, False)
    if bound is True:
        bound = schema.get(inclusive, False)
    if bound is False:
        return
    if schema.get("type") == "integer" and isinstance(bound, int) and _survives_hosts([bound, bound + step]):
        bound += step
    else:
        _say(schema, words.format(json.dumps(bound)))
    if _survives_hosts(bound):
        schema[inclusive] = (max if step > 0 else min)(bound, schema.get(inclusive, bound))


def _with_single_types(schema: Schema) -> Schema:
    """Copilot Studio cuts a schema short at a list of types."""
    kinds = schema.pop("type")
    if len(kinds) == 1:
        return schema | {"type": kinds[0]}
    outer = {keyword: schema.pop(keyword) for keyword in (*_ANNOTATIONS, "$defs") if keyword in schema}
    return outer | {"anyOf": [{"type": kind} | ({} if kind == "null" else schema) for kind in kinds]}


def _loosen_what_turns_on_a_mismatch(schema: Schema, original: Schema) -> None:
    """Under these keywords, a subschema that has lost a rule would refuse what the route accepts."""
    if schema.get("not") != original.get("not"):
        del schema["not"]
    if schema.get("if") != original.get("if"):
        for keyword in ("if", "then", "else"):
            schema.pop(keyword, None)
    if schema.get("oneOf") != original.get("oneOf"):
        schema.setdefault("anyOf", schema.pop("oneOf"))


def _identity(value: Any) -> Any:
    """Equal where JSON Schema says so: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _identity(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return value, isinstance(value, bool)


def _survives_hosts(value: Any) -> bool:
    """Whether each number is within int64, and the same after a host in JavaScript has read and written it.

    Such a host passes 2**63-1 on as 9223372036854776000, which is past both the bound and int64.
    """
    return all(_number_survives(part) for _, part in walk_value(value))


def _number_survives(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < _INT64 and Decimal(repr(float(value))) == value
    return not isinstance(value, float) or abs(value) < _INT64


def _mend_key_patterns(schema: Schema) -> None:
    kept: dict[str, Schema] = {}
    others = []
    for pattern, values in schema.pop("patternProperties").items():
        if (portable := portable_pattern(pattern)) is None:
            others.append(values)
            _say(schema, f"Takes keys that match the regular expression {pattern}")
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


def _say(schema: Schema, sentence: str) -> None:
    schema["description"] = f"{schema['description']}\n{sentence}" if schema.get("description") else sentence
