"""Builds the result of `describe_tool`, which is at most 8 kB for each tool.

A part that does not fit is folded: it is replaced by a short note with an `at`, which a second call can open. An `at`
is `description`, or a dotted path that starts with `input` or `result_fields`. A suffix such as `#40` continues from
that member or character.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.names import fold
from ...core.problems import excerpt, invalid_argument
from ...schema.choices import fields_of, objects_at
from ...schema.walk import Schema, rewrite
from ...values.paths import DottedPath
from ...values.sizes import ellipsize, json_size, truncate
from ..catalog.definition import Definition
from .folding import KEYWORD_BYTES, NOTE_BYTES, NULL, SchemaFolder, no_such_part

MAX_BYTES = 8000
_MIN_BYTES = 6000

# The description and the result's fields can each use this much, however large the input schema is.
_RESERVED_BYTES = 2000
_MAX_AT_BYTES = 500


def describe(definition: Definition, at: str = "", max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """Describes the whole tool, or the part that `at` names. Raises a Problem if there is no such part."""
    schema = rewrite(definition.input_schema, _compact)
    result_schema = definition.output.result_schema if definition.operation.output.is_json else {}
    if at:
        return _describe_part(definition, schema, result_schema, at)
    fields = _result_fields(result_schema, "") or []
    described: dict[str, Any] = {
        "name": definition.name,
        "title": ellipsize(definition.title, KEYWORD_BYTES),
        "description": definition.description,
        "read_only": definition.operation.read_only,
        "input": schema,
        "result_fields": fields,
    }
    for key, whole in (("result_fields", fields), ("description", definition.description)):
        excess = json_size(described) - max_bytes
        if excess > 0 and json_size(whole) > _RESERVED_BYTES:
            described[key] = shown = truncate(whole, max(_RESERVED_BYTES, json_size(whole) - excess - NOTE_BYTES))
            if len(shown) < len(whole):
                described.setdefault("more", []).append({"at": f"{key}#{len(shown)}"})
    if json_size(described) > max_bytes:
        room = max_bytes - json_size(described | {"input": {}})
        described["input"] = SchemaFolder(schema).expand(schema, "input", room, start=0)
    return described


def describe_several(names: Sequence[str], allowed: Mapping[str, Definition], page_bytes: int) -> dict[str, Any]:
    """Describes several tools in about a page. The names that are not in `allowed` are listed as unknown."""
    unknown = [excerpt(name) for name in names if name not in allowed]
    result: dict[str, Any] = {"tools": [], "unknown": unknown} if unknown else {"tools": []}
    share = (page_bytes - json_size(result)) // len(allowed) - len(", ")
    max_bytes = min(MAX_BYTES, max(share, _MIN_BYTES))
    return result | {"tools": [describe(allowed[name], "", max_bytes) for name in names if name in allowed]}


def _describe_part(definition: Definition, schema: Schema, result_schema: Schema, at: str) -> dict[str, Any]:
    if json_size(at) > _MAX_AT_BYTES:
        raise invalid_argument("at", f"takes at most {_MAX_AT_BYTES} bytes, counted as JSON text")
    match = re.fullmatch(r"(.*?)(?:#([0-9]{1,9}))?", at, re.DOTALL)
    assert match
    path, start = match[1], int(match[2] or 0)
    key, _, rest = path.partition(".")
    if key not in ("input", "result_fields") and path != "description":
        # The model may leave out the `input.` or `result_fields.` prefix.
        is_result = key not in schema.get("properties", {}) and _result_fields(result_schema, path) is not None
        key = "result_fields" if is_result else "input"
        rest = path
        path = f"{key}.{rest}".rstrip(".")
    described: dict[str, Any] = {"name": definition.name, "at": at}
    room = MAX_BYTES - json_size(described | {key: "", "more": [{"at": f"{path}#{10**9}"}]})
    if key == "input":
        folder = SchemaFolder(schema)
        return described | {key: folder.expand(folder.find(rest), path, room, start=start)}
    whole = definition.description if key == "description" else _result_fields(result_schema, rest)
    if whole is None:
        raise no_such_part(at, _result_fields(result_schema, "") or ())
    described[key] = shown = truncate(whole[start:], room)
    end = start + max(len(shown), 1)
    if end < len(whole):
        described["more"] = [{"at": f"{path}#{end}"}]
    return described


def _result_fields(schema: Schema, path: str) -> list[str] | None:
    """Returns the declared paths one and two levels below `path`, or None if the result has no such path."""

    def fields(schemas: list[Schema]) -> dict[str, list[Schema]]:
        return fields_of(objects_at({"anyOf": schemas}, schema))

    level, rest = fields([schema]), DottedPath.parse(path)
    while rest:
        if (step := rest.enter(level)) is None:
            return None
        name, rest = step
        level = fields(level[name])
    paths = [*level, *(f"{name}.{inner}" for name, schemas in level.items() for inner in fields(schemas))]
    return [f"{path}.{subpath}" for subpath in paths] if path else paths


def _compact(node: Schema) -> Schema:
    """Returns a shorter, equivalent schema: titles that repeat a name are dropped, and null becomes a `type`."""
    for name, field in node.get("properties", {}).items():
        if "properties" in field or fold(str(field.get("title", ""))) == fold(name):
            field.pop("title", None)
    if node.get("default", ...) is None:
        del node["default"]
    non_null = [choice for choice in node.get("anyOf", ()) if choice != NULL]
    is_nullable = len(non_null) == 1 and len(node["anyOf"]) > 1
    if is_nullable and isinstance(non_null[0].get("type"), str) and "const" not in non_null[0]:
        del node["anyOf"]
        node = non_null[0] | node | {"type": [non_null[0]["type"], "null"]}
        if "enum" in node and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    return node
