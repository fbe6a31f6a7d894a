"""Finds the defaults that apply to a call, such as `delete_contents=true`, so that its question can show them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...redact.mask import is_masked
from ...routes.credentials import is_credential_name
from ...routes.records import FieldPath
from ...routes.signature import IN_BODY
from ...schema.shape import Shape
from ..catalog.definition import Definition
from ..labels import argument_label, format_value

_Default = tuple[FieldPath, Shape]
_NOTHING: tuple[Any, ...] = (None, "", [], {})


def default_rows(definition: Definition, given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The label and value of each default that is not empty. A fixed argument is not among the tool's arguments."""
    rows = {}
    for path, shape in _omitted_fields(definition, given):
        name, default = path[-1], shape.keyword("default")
        is_offered = definition.tool.withheld.isdisjoint(path) and path[0] not in definition.tool.secret_arguments
        if default not in _NOTHING and is_offered and not _is_credential(name, default):
            rows[path] = f"{argument_label(definition, path)} (default)", format_value(default, shape)
    return list(rows.values())


def _omitted_fields(definition: Definition, given: Mapping[str, Any]) -> Iterator[_Default]:
    signature = definition.operation.signature
    is_form = signature.body is not None and signature.body.encoding == "form"
    for name, argument in definition.arguments.items():
        value, is_in_body = given.get(name), argument.place in IN_BODY
        if is_in_body and definition.edit:
            continue
        # A query, a header and a form cannot carry null or an empty list, and FastAPI also ignores "" in a form.
        is_dropped = value in (None, "", []) if is_in_body and is_form else not is_in_body and value in (None, [])
        if name not in given or is_dropped:
            yield (name,), signature.shapes[name]
        else:
            yield from _omitted_members(value, signature.shapes[name], (name,))


def _omitted_members(value: Any, shape: Shape, path: FieldPath) -> Iterator[_Default]:
    if type(value) is list:
        for item in value:
            yield from _omitted_members(item, shape.items, path)
    elif type(value) is dict:
        # Of a union's models, only the app knows which it will choose.
        models = [model for model in shape.models if model.required <= value.keys() and _fits(value, model.fields)]
        if len(models) == 1:
            yield from (((*path, key), field) for key, field in models[0].fields.items() if key not in value)
        for key, member in value.items():
            yield from _omitted_members(member, shape.member(key), (*path, key))


def _fits(value: dict[str, Any], fields: Mapping[str, Shape]) -> bool:
    """Whether the object has no value that a constant, such as a union's discriminator, rules out."""
    return all(
        field.values is None or value[key] in (*field.values, None) for key, field in fields.items() if key in value
    )


def _is_credential(name: str, default: Any) -> bool:
    if type(default) is bool:
        return False
    return is_credential_name(name) or is_masked(name, default)
