"""What a route declares of its successes, as a schema of the procedure's result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.headers import is_item_stream, is_json, is_text, media_type_of
from ..schema.choices import types_of
from ..schema.walk import DEFS, Schema, renamed, rewrite
from .openapi import Description

_BINARY: Schema = {
    "type": "object",
    "properties": {"content_type": {"type": "string"}, "base64": {"type": "string"}},
    "required": ["content_type", "base64"],
}
_REDIRECT: Schema = {
    "type": "object",
    "properties": {"status": {"type": "integer"}, "location": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
    "required": ["status", "location"],
}


@dataclass(frozen=True)
class Output:
    """`schema` is empty where the route promises nothing. `is_json` if every success is JSON of that shape."""

    schema: Schema
    is_json: bool = False


UNKNOWN = Output({})


def read_output(route: APIRoute, method: str, description: Description) -> Output:
    if method == "HEAD":
        return Output({"type": "null"})
    # Either of these changes the body after the model has been applied.
    renderer = fastapi_compat.response_class_of(route).render.__module__
    if not route.response_model_by_alias or not renderer.startswith(("fastapi.", "starlette.")):
        return UNKNOWN
    responses = {code: each for code, each in description.operation["responses"].items() if code.startswith(("2", "3"))}
    description = replace(description, components=description.components.suited_to(responses))
    choices = [choice for status, response in responses.items() for choice in _successes(status, response, description)]
    if not choices or not all(choice.schema for choice in choices):
        return UNKNOWN
    shapes = [choice.schema for choice in choices]
    shapes = [shape for index, shape in enumerate(shapes) if shape not in shapes[:index]]
    schema = description.components.opened(shapes[0]) if len(shapes) == 1 else {"anyOf": shapes}
    return Output(_as_serialized(route, schema, description), all(choice.is_json for choice in choices))


def _successes(status: str, response: Mapping[str, Any], description: Description) -> list[Output]:
    if status.startswith("3"):
        return [Output(_REDIRECT)]
    if status in ("204", "205"):
        return [Output({"type": "null"})]
    content = response.get("content", {}).items()
    return [_content(media_type_of(name), media, description) for name, media in content] or [UNKNOWN]


def _content(media_type: str, media: Mapping[str, Any], description: Description) -> Output:
    inline = description.components.inline
    if is_item_stream(media_type):
        item = media.get("itemSchema", {})
        if media_type == "text/event-stream":
            item = item.get("properties", {}).get("data", {}).get("contentSchema", {})
        return Output({"type": "array", "items": inline(item)}, is_json=True)
    if is_json(media_type):
        schema = inline(media.get("schema", {}))
        return Output(schema, is_json=True) if schema.keys() - {"title", "description"} else UNKNOWN
    return Output({"type": "string"} if is_text(media_type) else _BINARY)


def _as_serialized(route: APIRoute, schema: Schema, description: Description) -> Schema:
    """Correct the model's schema for what the route's serializer really writes."""
    include, exclude = route.response_model_include, route.response_model_exclude
    drops_fields = bool(
        include is not None
        or exclude
        or route.response_model_exclude_unset
        or route.response_model_exclude_defaults
        or route.response_model_exclude_none
    )
    # The same model differs between input, whole output and partial output, so each gets its own name.
    suffix = ".partial" if drops_fields else ".result"
    definitions = description.components.definitions_for(schema)
    if definitions:
        schema = schema | {"$defs": {name + suffix: each for name, each in definitions.items()}}
        schema = renamed(schema, lambda name: DEFS + name + suffix)
    schema = rewrite(schema, partial(_loosened, definitions=schema.get("$defs", {}), drops_fields=drops_fields))
    if "properties" in schema:
        schema["properties"] = {
            name: field
            for name, field in schema["properties"].items()
            if not isinstance(exclude, set | list | tuple) or name not in exclude
        }
    return schema


def _loosened(schema: Schema, *, definitions: Mapping[str, Schema], drops_fields: bool) -> Schema:
    if "properties" not in schema:
        return schema
    required = schema.get("required", ())
    # `name: str = None` is written as null, and OpenAPI generation drops the default that would tell.
    schema["properties"] = {
        name: field
        if name in required or "default" in field or "null" in types_of(field, definitions)
        else {"anyOf": [field, {"type": "null"}]}
        for name, field in schema["properties"].items()
    }
    if drops_fields:
        schema.pop("required", None)
    return schema
