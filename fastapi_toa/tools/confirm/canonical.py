"""The normal form of a call's arguments, by which a user's denial also covers other spellings of that call.

The sign-in store keeps digests of this form, so a change to it invalidates stored answers.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from ...routes.signature import IN_BODY
from ...schema.shape import Shape
from ..catalog.definition import Definition

_PARSERS: dict[str, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool),
    "uuid": TypeAdapter(UUID),
    "date": TypeAdapter(date),
    "date-time": TypeAdapter(datetime),
    "duration": TypeAdapter(timedelta),
}


def canonical_arguments(definition: Definition, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments in a normal form, so that a denial also covers other spellings, such as `"1"` for `1`."""
    shapes = definition.operation.signature.shapes
    canonical = {}
    for name, value in arguments.items():
        argument = definition.arguments.get(name)
        # In an edit, sending a field's default changes the field, so it is not the same as omitting the field.
        drops_defaults = not (definition.edit and argument and argument.place in IN_BODY)
        if argument is None:
            canonical[name] = value
        elif argument.required or not drops_defaults or not _is_default(value, shapes[name]):
            canonical[name] = _canonical(value, shapes[name], drops_defaults=drops_defaults)
    return canonical


def _is_default(value: Any, shape: Shape) -> bool:
    if (default := shape.keyword("default")) is None:
        return value in (None, [], {})
    return bool(_canonical(value, shape, drops_defaults=True) == _canonical(default, shape, drops_defaults=True))


def _canonical(value: Any, shape: Shape, *, drops_defaults: bool) -> Any:
    if value is None:
        return None
    if type(value) is dict:
        canonical = {}
        for key, member in value.items():
            field = shape.member(key)
            # The app ignores a key that no model declares.
            if shape.models and not field.choices:
                continue
            if drops_defaults and key in shape.optional and _is_default(member, field):
                continue
            canonical[key] = _canonical(member, field, drops_defaults=drops_defaults)
        return canonical
    if type(value) is list:
        return [_canonical(item, shape.items, drops_defaults=drops_defaults) for item in value]
    if shape.types - {"null"} == {"array"} and shape.items.types != {"array"}:
        return [_canonical(value, shape.items, drops_defaults=drops_defaults)]
    return _canonical_scalar(value, shape)


def _canonical_scalar(value: Any, shape: Shape) -> Any:
    types = shape.types - {"null"}
    # The formats `uuid1` to `uuid5` are all parsed as `uuid`.
    kind = "boolean" if types == {"boolean"} else str(shape.keyword("format")).rstrip("1345")
    with suppress(ValueError, ArithmeticError):
        if parser := _PARSERS.get(kind):
            parsed = parser.validate_python(value)
            if isinstance(parsed, datetime) and parsed.tzinfo:
                parsed = parsed.astimezone(UTC)
            return str(parsed)
        if types & {"integer", "number"}:
            return _canonical_number(value)
    return value if type(value) is str else json.dumps(value)


def _canonical_number(value: Any) -> Any:
    """The sign, significant digits and exponent, which are the same for `50`, `50.0` and `"5e1"`."""
    sign, digits, exponent = Decimal(int(value) if type(value) is bool else str(value)).as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    if not significant:
        return 0
    # The exponent of NaN or infinity is a letter.
    if isinstance(exponent, int):
        exponent += len(digits) - len(significant)
    return [sign, significant, exponent]
