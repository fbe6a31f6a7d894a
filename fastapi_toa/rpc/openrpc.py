"""Builds the OpenRPC document of the procedures."""

from collections.abc import Iterable
from typing import Any

from fastapi.applications import FastAPI

from ..routes.operation import Operation
from ..routes.signature import Argument
from ..schema.walk import DEFS, Schema, renamed, rewrite
from .messages import ACCESS_REFUSED, CALL_REFUSED, INTERNAL_ERROR, INVALID_PARAMS

COMPONENTS = "#/components/schemas/"
_ERRORS = [kind._asdict() for kind in (INVALID_PARAMS, ACCESS_REFUSED, CALL_REFUSED, INTERNAL_ERROR)]


def document(app: FastAPI, operations: Iterable[Operation]) -> dict[str, Any]:
    operations = sorted(operations, key=lambda operation: operation.procedure)
    definitions = definitions_of(operations)
    schemas = {name: _with_dynamic_refs(name, definitions) for name in sorted(definitions)}
    return build_document(app, [_method(operation) for operation in operations], schemas)


def build_document(app: FastAPI, methods: list[dict[str, Any]], schemas: dict[str, Schema]) -> dict[str, Any]:
    """Returns an OpenRPC document with these methods and schemas."""
    info = {"title": app.title, "version": app.version}
    if app.description:
        info["description"] = app.description
    result: dict[str, Any] = {"openrpc": "1.3.2", "info": info, "methods": methods}
    if schemas:
        result["components"] = {"schemas": schemas}
    return result


def definitions_of(operations: Iterable[Operation]) -> dict[str, Schema]:
    definitions: dict[str, Schema] = {}
    for operation in operations:
        definitions |= operation.signature.definitions
        definitions |= operation.output.schema.get("$defs", {})
    return definitions


def result_schema(operation: Operation) -> Schema:
    return {keyword: value for keyword, value in operation.output.schema.items() if keyword != "$defs"}


def _method(operation: Operation) -> dict[str, Any]:
    method: dict[str, Any] = {
        "name": operation.procedure,
        "summary": operation.title,
        "description": operation.description or operation.title,
        "tags": [{"name": tag} for tag in operation.tags],
        "paramStructure": "either",
        "params": [_param(argument) for argument in operation.signature.arguments],
        "result": {"name": "result", "schema": _with_component_refs(result_schema(operation))},
        "errors": _ERRORS,
    }
    if operation.deprecated:
        method["deprecated"] = True
    return method


def _param(argument: Argument) -> dict[str, Any]:
    param = {"name": argument.name, "required": argument.required, "schema": _with_component_refs(argument.schema)}
    if "description" in argument.schema:
        param["description"] = argument.schema["description"]
    return param


def _with_component_refs(schema: Schema) -> Schema:
    return renamed(schema, lambda name: COMPONENTS + name)


def _with_dynamic_refs(name: str, definitions: dict[str, Schema]) -> Schema:
    """Returns a recursive definition with `$dynamicRef` in place of `$ref`.

    OpenRPC's own parser follows a cycle of `$ref` forever. The two keywords mean the same in JSON Schema 2020-12. Older
    readers skip `$dynamicRef`, and see only the type.
    """

    def replace_ref(node: Schema) -> Schema:
        if "$ref" not in node:
            return node
        target = node.pop("$ref").removeprefix(DEFS)
        summary = {key: definitions[target][key] for key in ("type", "title") if key in definitions[target]}
        return summary | node | {"$dynamicRef": COMPONENTS + target}

    return rewrite(definitions[name], replace_ref)
