"""Reads a route's parameters and body, as OpenAPI describes them, into one flat Signature."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastapi.routing import APIRoute
from starlette.convertors import Convertor, FloatConvertor, IntegerConvertor

from ..compat import fastapi as fastapi_compat
from ..core.headers import is_json, is_text, media_type_of
from ..core.names import unique_name
from ..schema.choices import choices_of, fields_of, merge_schemas, types_of
from ..schema.components import Components
from ..schema.walk import Schema, rewrite, walk_schema
from .examples import examples_in, with_examples, with_field_examples
from .names import tool_argument_names
from .openapi import Description
from .signature import FILE, STYLE_KEYWORDS, STYLES, Argument, Body, Place, Signature, Style

_FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_BODY_METHODS = frozenset({"body", "json", "form", "stream"})
_RAW_BODY: Schema = {
    "anyOf": [{"type": "object", "additionalProperties": True}, {"type": "array", "items": {}}],
    "description": 'The JSON request body, if the route reads one. For other bytes: {"content_type", "base64"}',
}


def read_signature(
    description: Description,
    variables: Mapping[str, Convertor[Any]],
    header_arguments: Collection[str],
    credential_keys: Collection[str],
) -> Signature:
    raw_parameters, raw_body = description.operation["parameters"], description.operation.get("requestBody", {})
    components = description.components.suited_to([raw_parameters, raw_body])
    declared = [_parameter_argument(raw, components) for raw in raw_parameters]
    parameters = [argument for argument in declared if argument]
    in_path = {argument.name: argument for argument in parameters if argument.place is Place.PATH}
    arguments = [in_path.get(name) or _variable_argument(name, convertor) for name, convertor in variables.items()]

    query = [
        argument for argument in parameters if argument.place is Place.QUERY and argument.name not in credential_keys
    ]
    parameter_names = {*variables, *(argument.name for argument in query)}
    if any(argument.name in variables for argument in query):
        arguments.append(_whole_query(query, _unused_name("query", parameter_names)))
    else:
        arguments += query

    body = _read_body(raw_body, components, description.bytes_as_text)
    taken = parameter_names | {argument.name for argument in arguments}
    if body:
        body, body_arguments = _body_arguments(body, taken, description.body_examples, components)
        arguments += body_arguments

    for header in parameters:
        if header.place is Place.HEADER and header.name.lower() in header_arguments:
            arguments.append(replace(header, name=unique_name(header.name, {argument.name for argument in arguments})))

    arguments.sort(key=lambda argument: not argument.required)
    definitions = components.definitions_for(*(argument.schema for argument in arguments), body.schema if body else {})
    tool_names = tool_argument_names([argument.name for argument in arguments])
    finished = (
        replace(argument, tool_name=tool_name, types=types_of(argument.schema, definitions))
        for argument, tool_name in zip(arguments, tool_names, strict=True)
    )
    return Signature(tuple(finished), body, definitions, {argument.wire_name: argument for argument in query})


def _body_arguments(
    body: Body, taken: set[str], examples: Mapping[str, list[Any]], components: Components
) -> tuple[Body, list[Argument]]:
    """The body and its arguments: one for each field if no field's name is taken, or else one for the whole body."""
    model = _flat_model(body, components)
    if not model or taken & model["properties"].keys():
        return body, [Argument(_unused_name("body", taken), Place.WHOLE_BODY, "", body.schema, body.required)]
    model = with_field_examples(model, [*body.schema.get("examples", ()), *model.get("examples", ())])
    for name in model["properties"].keys() & examples.keys():
        field = with_examples(model["properties"][name], examples[name], components)
        model = model | {"properties": model["properties"] | {name: field}}
    return replace(body, schema=model, flat=True), [
        _field_argument(name, model, body.required) for name in model["properties"]
    ]


def with_raw_body(signature: Signature, route: APIRoute, method: str) -> Signature:
    """The signature with a body argument for its tool, if the route may read a body that it does not declare."""
    if signature.body or method not in ("POST", "PUT", "PATCH", "QUERY") or not _may_read_body(route):
        return signature
    name = _unused_name("body", signature.by_tool_name)
    types = frozenset({"object", "array"})
    return replace(signature, raw_body=Argument(name, Place.WHOLE_BODY, "", _RAW_BODY, tool_name=name, types=types))


def _may_read_body(route: APIRoute) -> bool:
    endpoint = fastapi_compat.dependant_of(route)
    if fastapi_compat.needs_of(endpoint).request:
        return True
    # Most dependencies take the request only for its headers or state.
    return any(
        fastapi_compat.needs_of(dependency).request and fastapi_compat.names_used_by(dependency) & _BODY_METHODS
        for dependency in fastapi_compat.walk_dependencies(endpoint)
    )


def _field_argument(name: str, model: Schema, body_is_required: bool) -> Argument:
    schema, required = model["properties"][name], name in model.get("required", ())
    if required and not body_is_required:
        # The tool must still offer this field, since the route rejects a body that lacks it.
        schema = {keyword: value for keyword, value in schema.items() if keyword != "readOnly"}
    return Argument(name, Place.FIELD, name, schema, required and body_is_required)


def _unused_name(name: str, taken: Collection[str]) -> str:
    return unique_name(f"request_{name}", taken) if name in taken else name


def _parameter_argument(raw: Mapping[str, Any], components: Components) -> Argument | None:
    if raw.get("in") not in ("path", "query", "header"):
        return None
    annotations = {key: raw[key] for key in ("description", "deprecated") if key in raw}
    media_type, media = next(iter(raw.get("content", {"": raw}).items()))
    schema = components.inline(media.get("schema", {})) | annotations
    schema = with_examples(schema, [*examples_in(raw), *examples_in(media)], components)
    style = Style("json") if is_json(media_type) else _read_style(raw["in"], raw, components.opened(schema))
    types = types_of(schema, components.definitions_for(schema))
    name, required = raw["name"], raw.get("required", False)
    return Argument(name, Place(raw["in"]), name, _without_style(schema), required, types=types, style=style)


def _variable_argument(name: str, convertor: Convertor[Any]) -> Argument:
    """The argument for a path variable that no parameter declares, such as a mount's variable."""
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


def _read_style(place: str, declaration: Mapping[str, Any], schema: Schema) -> Style | None:
    """The declared style, or None if there is none, in which case FastAPI's own format applies.

    `Query(json_schema_extra={"explode": False})` puts the keyword in the schema, so the schema is checked too.
    """
    sources = (declaration, schema)
    name = next((source["style"] for source in sources if source.get("style") in STYLES[place]), None)
    explode = next((source["explode"] for source in sources if isinstance(source.get("explode"), bool)), None)
    if name is None and explode is None:
        return None
    name = name or STYLES[place][0]
    return Style(name, name == "form" if explode is None else explode, _allowed_keys(schema))


def _without_style(schema: Schema) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in STYLE_KEYWORDS}


def _allowed_keys(schema: Schema) -> frozenset[str] | None:
    models = [choice for choice in choices_of(schema, {}) if "properties" in choice]
    if not models or any(model.get("additionalProperties", False) is not False for model in models):
        return None
    return frozenset(key for model in models for key in model["properties"])


def _read_body(request_body: Mapping[str, Any], components: Components, bytes_as_text: Collection[str]) -> Body | None:
    content = request_body.get("content")
    if not content:
        return None
    declared = min(content, key=lambda media_type: (not is_json(media_type_of(media_type)), media_type not in _FORMS))
    required = request_body.get("required", False)
    body = _body(declared, content[declared], required, components, bytes_as_text)
    body = replace(body, schema=with_examples(body.schema, examples_in(content[declared]), components))
    if body.encoding == "bytes":
        body = replace(body, file_types={"": list(content)})
    multipart = next((media_type for media_type in content if media_type_of(media_type) == _FORMS[0]), None)
    if body.encoding == "json" and multipart:
        return _with_upload(body, _body(multipart, content[multipart], required, components, bytes_as_text), components)
    return body


def _with_upload(body: Body, upload: Body, components: Components) -> Body:
    """Adds the multipart form's fields to a JSON body, if the form is the only way to send a file."""
    files = {name for name, field in upload.fields.items() if field.only_files}
    if not files:
        return body
    json_model, form_model = _flat_model(body, components), _flat_model(upload, components)
    if not json_model or not form_model:
        return replace(body, schema={"anyOf": [body.schema, upload.schema]}, upload=upload)
    fields = dict(json_model["properties"])
    for name, schema in form_model["properties"].items():
        if name not in fields:
            fields[name] = schema
        elif name in files:
            fields[name] = {"anyOf": [fields[name], schema]}
    # JSON and the form each have their own required fields. A flat schema can say that only in descriptions.
    json_required, form_required = set(json_model.get("required", ())), set(form_model.get("required", ()))
    file_names = " or ".join(sorted(files))
    conditional = {"without": json_required - form_required, "with": form_required - json_required - files}
    for condition, names in conditional.items():
        for name in names & fields.keys():
            text = f"{fields[name].get('description', '')} Required {condition} {file_names}."
            fields[name] = fields[name] | {"description": text.lstrip()}
    required = [name for name in fields if name in json_required and name in form_required]
    schema = json_model | {"properties": fields, "required": required}
    return replace(
        body, schema=schema, upload=upload, upload_only=frozenset(fields.keys() - json_model["properties"].keys())
    )


def _body(
    declared: str, media: Mapping[str, Any], required: bool, components: Components, bytes_as_text: Collection[str]
) -> Body:
    media_type = media_type_of(declared)
    schema = components.inline(media.get("schema", {}))
    if media_type in _FORMS:
        schema = _with_text_fields(_with_models_opened(schema, components), bytes_as_text)
        return _form(media_type, schema, required, media.get("encoding", {}), components)
    if any(map(_is_binary, schema.get("anyOf", [schema]))) or not (is_json(media_type) or is_text(media_type)):
        generic = is_json(media_type) or "*" in media_type
        return Body("bytes", "application/octet-stream" if generic else declared, FILE | _annotations(schema), required)
    if is_json(media_type):
        return Body("json", declared, schema, required)
    return Body("text", declared, schema if schema.get("type") == "string" else {"type": "string"}, required)


def _form(
    media_type: str, schema: Schema, required: bool, encodings: Mapping[str, Any], components: Components
) -> Body:
    # OpenAPI calls a form urlencoded even when its model has a file.
    media_type = _FORMS[0] if any(map(_is_file_part, walk_schema(schema))) else media_type
    file_types = {
        name: _declared_media_types(schemas, encodings.get(name, {}))
        for name, schemas in fields_of(choices_of(schema, components.definitions_for(schema))).items()
    }
    schema = rewrite(schema, _as_file)
    definitions = components.definitions_for(schema)
    fields = {}
    for name, schemas in fields_of(choices_of(schema, definitions)).items():
        field_schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        style = _read_style("form", encodings.get(name, {}), components.opened(schemas[0]))
        types = types_of(field_schema, definitions)
        fields[name] = Argument(
            name, Place.FIELD, name, field_schema, types=types, style=style, only_files=_takes_only_files(field_schema)
        )
    return Body("form", media_type, rewrite(schema, _without_style), required, fields=fields, file_types=file_types)


def _declared_media_types(schemas: Sequence[Schema], encoding: Mapping[str, Any]) -> list[str]:
    """The media types that a form's field declares. As in OpenAPI, its encoding overrides its schema."""
    if "contentType" in encoding:
        return str(encoding["contentType"]).split(",")
    return [
        part["contentMediaType"] for schema in schemas for part in walk_schema(schema) if "contentMediaType" in part
    ]


def _with_models_opened(schema: Schema, components: Components) -> Schema:
    """Resolves the reference to a form's model, and those directly under its `allOf`, `anyOf` or `oneOf`."""
    schema = components.opened(schema)
    return schema | {key: list(map(components.opened, schema[key])) for key in _COMBINATIONS if key in schema}


def _with_text_fields(schema: Schema, names: Collection[str]) -> Schema:
    def as_text(part: Schema) -> Schema:
        return {"type": "string"} | _annotations(part) if _is_binary(part) else part

    def change(model: Schema) -> Schema:
        for name in model.get("properties", {}).keys() & names:
            model["properties"][name] = rewrite(model["properties"][name], as_text)
        return model

    return rewrite(schema, change)


def _takes_only_files(schema: Schema) -> bool:
    """Whether a form's field takes a file or a list of files, and no text."""
    choices = [choice for choice in choices_of(schema, {}, through_lists=True) if choice.get("type") != "null"]
    return bool(choices) and all(choice.get("properties") == FILE["properties"] for choice in choices)


def _is_file_part(schema: Schema) -> bool:
    """Whether a form's field is a file. OpenAPI 3.1 marks a file only by its media type, such as image/png."""
    media_type = media_type_of(schema.get("contentMediaType", "text/plain"))
    return _is_binary(schema) or not (is_text(media_type) or is_json(media_type) or "contentEncoding" in schema)


def _is_binary(schema: Schema) -> bool:
    marked = schema.get("format") == "binary" or schema.get("contentMediaType") == "application/octet-stream"
    return marked and "contentEncoding" not in schema


def _as_file(schema: Schema) -> Schema:
    return FILE | _annotations(schema) if _is_file_part(schema) else schema


def _annotations(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("title", "description") if key in schema}


def _flat_model(body: Body, components: Components) -> Schema | None:
    """The object schema whose fields can become arguments, or None if the body is not such an object."""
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
    merged = merge_schemas(parts)
    takes_extras = any(part.get("additionalProperties") for part in parts)
    return {"properties": merged["properties"], "required": merged["required"], "additionalProperties": takes_extras}
