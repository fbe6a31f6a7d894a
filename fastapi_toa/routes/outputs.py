"""Reads a route's successful responses into the schema of its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.headers import is_item_stream, is_json, is_text, media_type_of
from ..schema.choices import types_of
from ..schema.components import Components
from ..schema.walk import Schema, map_children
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
    """The result that a route declares."""

    # Empty if the route declares nothing.
    schema: Schema
    # Whether every successful response is JSON that fits the schema.
    is_json: bool = False
    # The response model's schema, if the route's response class may change the body afterwards. `schema` is then empty.
    model_schema: Schema | None = None


UNKNOWN = Output({})


class OutputReader:
    """Reads the output of each route. Many routes share a response model, so each is corrected only once."""

    def __init__(self) -> None:
        # Both are keyed by the components, `drops_fields`, and the schema's text or the definition's name.
        self._schemas: dict[tuple[Components, bool, str], Schema] = {}
        self._definitions: dict[tuple[Components, bool, str], Schema] = {}

    def read(self, route: APIRoute, method: str, description: Description) -> Output:
        if method == "HEAD":
            return Output({"type": "null"})
        output = self._declared_output(route, description)
        # Either of these changes the body after the model has been applied.
        renderer = fastapi_compat.response_class_of(route).render.__module__
        if not route.response_model_by_alias or not renderer.startswith(("fastapi.", "starlette.")):
            return Output({}, model_schema=output.schema)
        return output

    def _declared_output(self, route: APIRoute, description: Description) -> Output:
        declared = description.operation["responses"]
        responses = {status: response for status, response in declared.items() if status.startswith(("2", "3"))}
        components = description.components.suited_to(responses)
        outputs: list[Output] = []
        for status, response in responses.items():
            outputs += _response_outputs(status, response, components)
        if not outputs or not all(output.schema for output in outputs):
            return UNKNOWN
        schemas = [output.schema for output in outputs]
        distinct = [schema for index, schema in enumerate(schemas) if schema not in schemas[:index]]
        schema = components.opened(distinct[0]) if len(distinct) == 1 else {"anyOf": distinct}
        return Output(self._as_serialized(route, schema, components), all(output.is_json for output in outputs))

    def _as_serialized(self, route: APIRoute, schema: Schema, components: Components) -> Schema:
        """Corrects the model's schema for what the route's serializer really writes."""
        drops_fields = _drops_fields(route)
        key = (components, drops_fields, repr(schema))
        if key not in self._schemas:
            self._schemas[key] = self._corrected(schema, components, drops_fields)
        schema, exclude = self._schemas[key], route.response_model_exclude
        if "properties" in schema and isinstance(exclude, set | list | tuple):
            kept = {name: field for name, field in schema["properties"].items() if name not in exclude}
            return schema | {"properties": kept}
        return schema

    def _corrected(self, schema: Schema, components: Components, drops_fields: bool) -> Schema:
        # The same model differs between input, whole output and partial output, so each gets its own name.
        suffix = ".partial" if drops_fields else ".result"
        definitions = components.definitions_for(schema)

        def correct(original: Schema) -> Schema:
            result = map_children(original, correct)
            if "$ref" in original:
                result["$ref"] += suffix
            if "properties" in original:
                for name in _fields_with_undeclared_null(original, definitions):
                    result["properties"][name] = {"anyOf": [result["properties"][name], {"type": "null"}]}
                if drops_fields:
                    result.pop("required", None)
            return result

        schema = correct(schema)
        for name, definition in definitions.items():
            key = (components, drops_fields, name)
            if key not in self._definitions:
                self._definitions[key] = correct(definition)
            schema.setdefault("$defs", {})[name + suffix] = self._definitions[key]
        return schema


def _response_outputs(status: str, response: Mapping[str, Any], components: Components) -> list[Output]:
    if status.startswith("3"):
        return [Output(_REDIRECT)]
    if status in ("204", "205"):
        return [Output({"type": "null"})]
    content = response.get("content", {}).items()
    return [_content_output(media_type_of(name), media, components) for name, media in content] or [UNKNOWN]


def _content_output(media_type: str, media: Mapping[str, Any], components: Components) -> Output:
    if is_item_stream(media_type):
        item = media.get("itemSchema", {})
        if media_type == "text/event-stream":
            item = item.get("properties", {}).get("data", {}).get("contentSchema", {})
        return Output({"type": "array", "items": components.inline(item)}, is_json=True)
    if is_json(media_type):
        schema = components.inline(media.get("schema", {}))
        return Output(schema, is_json=True) if schema.keys() - {"title", "description"} else UNKNOWN
    return Output({"type": "string"} if is_text(media_type) else _BINARY)


def _drops_fields(route: APIRoute) -> bool:
    return bool(
        route.response_model_include is not None
        or route.response_model_exclude
        or route.response_model_exclude_unset
        or route.response_model_exclude_defaults
        or route.response_model_exclude_none
    )


def _fields_with_undeclared_null(model: Schema, definitions: Mapping[str, Schema]) -> list[str]:
    """`name: str = None` is written as null, and OpenAPI generation drops the default that would show this."""
    required = model.get("required", ())
    return [
        name
        for name, field in model["properties"].items()
        if name not in required and "default" not in field and "null" not in types_of(field, definitions)
    ]
