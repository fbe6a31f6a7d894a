"""A route's inputs as one flat object, with the destination of each argument recorded beside its schema."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Literal

from starlette.convertors import Convertor, FloatConvertor, IntegerConvertor

from ..headers import is_json, is_text, media_type_of
from .descriptions import Description
from .names import tool_argument_names, unused
from .schemas import Components, Schema, rewrite, types_of, walk

FILE: Schema = {
    "type": "object",
    "properties": {
        "filename": {"type": "string"},
        "content_type": {"type": "string"},
        "base64": {"type": "string", "description": "The content, in base64"},
    },
    "required": ["base64"],
    "additionalProperties": False,
}
_FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")


class Place(Enum):
    PATH = "path"
    QUERY = "query"
    HEADER = "header"
    FIELD = "body"
    WHOLE_QUERY = "whole query"
    WHOLE_BODY = "whole body"


@dataclass(frozen=True)
class Argument:
    name: str
    place: Place
    wire_name: str
    schema: Schema
    required: bool = False
    tool_name: str = ""
    types: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Body:
    encoding: Literal["json", "form", "text", "bytes"]
    media_type: str
    schema: Schema
    required: bool
    flat: bool = False

    @property
    def extras(self) -> Schema | bool:
        """What the flat object accepts beyond the declared fields."""
        return self.flat and self.schema.get("additionalProperties", False)


@dataclass(frozen=True)
class Signature:
    """`arguments` has the required ones first, which is the order of positional params."""

    arguments: tuple[Argument, ...]
    body: Body | None
    definitions: Mapping[str, Schema]

    @cached_property
    def by_name(self) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.arguments}

    @cached_property
    def by_tool_name(self) -> dict[str, Argument]:
        return {argument.tool_name: argument for argument in self.arguments}

    def named(self, *, as_tool: bool) -> dict[str, Argument]:
        return self.by_tool_name if as_tool else self.by_name

    def schema(self, *, as_tool: bool) -> Schema:
        named = self.named(as_tool=as_tool)
        schema: Schema = {
            "type": "object",
            "properties": {name: argument.schema for name, argument in named.items()},
            "additionalProperties": self.body.extras if self.body else False,
        }
        if required := [name for name, argument in named.items() if argument.required]:
            schema["required"] = required
        if self.definitions:
            schema["$defs"] = self.definitions
        return schema


NO_ARGUMENTS = Signature((), None, {})


def read_signature(
    description: Description,
    variables: Mapping[str, Convertor[Any]],
    header_arguments: Collection[str],
    credential_keys: Collection[str],
) -> Signature:
    components = description.components
    declared = [_parameter(raw, components) for raw in description.operation.get("parameters", [])]
    parameters = [argument for argument in declared if argument]
    in_path = {argument.name: argument for argument in parameters if argument.place is Place.PATH}
    arguments = [in_path.get(name) or _variable(name, convertor) for name, convertor in variables.items()]

    query = [each for each in parameters if each.place is Place.QUERY and each.name not in credential_keys]
    parameter_names = {*variables, *(argument.name for argument in query)}
    if any(argument.name in variables for argument in query):
        query = [_whole_query(query, _free_name("query", parameter_names))]
    arguments += query

    body = _body(description.operation.get("requestBody", {}), components)
    taken = parameter_names | {argument.name for argument in arguments}
    if body and (model := _flat_model(body, components)) and not taken & model["properties"].keys():
        body = replace(body, schema=model, flat=True)
        required = model.get("required", ()) if body.required else ()
        arguments += [
            Argument(name, Place.FIELD, name, schema, name in required) for name, schema in model["properties"].items()
        ]
    elif body:
        arguments.append(Argument(_free_name("body", taken), Place.WHOLE_BODY, "", body.schema, body.required))

    for header in parameters:
        if header.place is Place.HEADER and header.name.lower() in header_arguments:
            arguments.append(replace(header, name=unused(header.name, {each.name for each in arguments})))

    arguments.sort(key=lambda argument: not argument.required)
    definitions = components.definitions_for(*(each.schema for each in arguments), body.schema if body else {})
    tool_names = tool_argument_names([argument.name for argument in arguments])
    finished = (
        replace(argument, tool_name=tool_name, types=types_of(argument.schema, definitions))
        for argument, tool_name in zip(arguments, tool_names, strict=True)
    )
    return Signature(tuple(finished), body, definitions)


def _free_name(name: str, taken: Collection[str]) -> str:
    return unused(f"request_{name}", taken) if name in taken else name


def _parameter(raw: Mapping[str, Any], components: Components) -> Argument | None:
    if raw.get("in") not in ("path", "query", "header"):
        return None
    notes = {key: raw[key] for key in ("description", "deprecated") if key in raw}
    schema = components.inline(raw.get("schema", {})) | notes
    return Argument(raw["name"], Place(raw["in"]), raw["name"], schema, raw.get("required", False))


def _variable(name: str, convertor: Convertor[Any]) -> Argument:
    """A route variable that no parameter declares: a mount's, or one read from the request."""
    kind = {IntegerConvertor: "integer", FloatConvertor: "number"}.get(type(convertor), "string")
    return Argument(name, Place.PATH, name, {"type": kind}, required=True)


def _whole_query(query: Sequence[Argument], name: str) -> Argument:
    required = [argument.name for argument in query if argument.required]
    schema: Schema = {
        "type": "object",
        "description": "The query parameters",
        "properties": {argument.name: argument.schema for argument in query},
        "additionalProperties": False,
    }
    return Argument(name, Place.WHOLE_QUERY, "", schema | {"required": required}, bool(required))


def _body(request_body: Mapping[str, Any], components: Components) -> Body | None:
    content = request_body.get("content")
    if not content:
        return None
    declared = min(content, key=lambda each: (not is_json(media_type_of(each)), each not in _FORMS))
    media_type = media_type_of(declared)
    schema = components.inline(content[declared].get("schema", {}))
    required = request_body.get("required", False)
    if media_type in _FORMS:
        # OpenAPI calls a form urlencoded even when its model has a file.
        media_type = _FORMS[0] if any(map(_is_binary, walk(schema))) else media_type
        return Body("form", media_type, rewrite(schema, _as_file), required)
    if any(map(_is_binary, schema.get("anyOf", [schema]))) or not (is_json(media_type) or is_text(media_type)):
        generic = is_json(media_type) or "*" in media_type
        return Body("bytes", "application/octet-stream" if generic else declared, FILE | _notes(schema), required)
    if is_json(media_type):
        return Body("json", declared, schema, required)
    return Body("text", declared, schema if schema.get("type") == "string" else {"type": "string"}, required)


def _is_binary(schema: Schema) -> bool:
    marked = schema.get("format") == "binary" or schema.get("contentMediaType") == "application/octet-stream"
    return marked and "contentEncoding" not in schema


def _as_file(schema: Schema) -> Schema:
    return FILE | _notes(schema) if _is_binary(schema) else schema


def _notes(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("title", "description") if key in schema}


def _flat_model(body: Body, components: Components) -> Schema | None:
    """The object whose fields become arguments, if the body is one."""
    if body.encoding not in ("json", "form"):
        return None
    schema = body.schema
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) == 1 and not body.required:
        schema = choices[0]
    schema = components.opened(schema)
    parts = [components.opened(part) for part in schema.get("allOf", ())]
    if any("properties" not in part for part in parts) or {"anyOf", "oneOf"} & schema.keys():
        return None
    if not parts:
        return schema if "properties" in schema else None
    parts.append(schema)
    return {
        "properties": {name: field for part in parts for name, field in part.get("properties", {}).items()},
        "required": [name for part in parts for name in part.get("required", ())],
        "additionalProperties": any(part.get("additionalProperties") for part in parts),
    }
