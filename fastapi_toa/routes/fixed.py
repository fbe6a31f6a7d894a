"""Finds the `fixed` values that a request cannot carry, so that the route would silently use its default."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..compat import fastapi as fastapi_compat
from .operation import Operation
from .signature import IN_BODY, Argument, Place


def lost_values(operation: Operation, argument: Argument, value: Any) -> Iterator[str]:
    """Yields a reason for each part of a fixed JSON value that would not reach the route."""
    body = operation.signature.body
    is_form = argument.place in IN_BODY and body is not None and body.encoding == "form"
    parts: list[tuple[Argument | None, Any]] = [(argument, value)]
    if argument.place is Place.WHOLE_QUERY:
        declared = operation.signature.query
        parts = [(declared.get(key), member) for key, member in _members(value, declared).items()]
    elif body and is_form and argument.place is Place.WHOLE_BODY:
        parts = [(body.fields.get(key), member) for key, member in _members(value, body.fields).items()]
    for parameter, part in parts:
        if parameter and _is_dropped(parameter, part, is_form) and not _is_default(operation, parameter, part):
            yield f"a request cannot carry {part!r} for {parameter.name!r}, and that is not the route's default"


def _members(value: Any, names: Iterable[str]) -> dict[str, Any]:
    """The members of a fixed object. Any other value, such as None, counts as None for each of `names`."""
    return value if isinstance(value, dict) else dict.fromkeys(names)


def _is_dropped(parameter: Argument, value: Any, is_form: bool) -> bool:
    """Whether the route would see no value for this parameter."""
    if parameter.place in IN_BODY and not is_form:
        return value is None and (parameter.place is Place.WHOLE_BODY or fastapi_compat.takes_null_for_missing())
    if parameter.style and parameter.style.name == "json":
        return value is None
    # FastAPI reads an empty form field as missing.
    return value is None or value == [] or (is_form and value == "")


def _is_default(operation: Operation, parameter: Argument, value: Any) -> bool:
    """Whether the route gets this same value when the parameter is omitted."""
    if parameter.place is Place.PATH:
        return False
    route = operation.route
    place = "body" if parameter.place in IN_BODY else parameter.place.value
    declarations = fastapi_compat.declared_parameters(route, place, parameter.wire_name)
    if declarations:
        # OpenAPI does not show the value of a default factory.
        return all(field.get_default(call_default_factory=True, validated_data={}) == value for field in declarations)
    body = operation.signature.body
    is_model_field = parameter.place is Place.FIELD and body is not None and body.encoding == "json"
    return is_model_field or (not parameter.required and parameter.schema.get("default") == value)
