"""Tests a string, number, boolean or null against one plain schema."""

import re
from collections.abc import Callable
from typing import Any

import jsonschema_rs

from .walk import Schema, own_types

_CLASSES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
}
_CONSTRAINTS = frozenset(
    [
        "enum",
        "const",
        "minLength",
        "maxLength",
        "pattern",
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
    ]
)
UUID_TEXT = re.compile(r"(?:[0-9a-fA-F]-?){32}$")
# These only tell one kind of value from another. JSON Schema's own tests would refuse a time with no zone.
_FORMATS = {
    "date": re.compile(r"\d{4}-\d\d-\d\d$"),
    "date-time": re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d"),
    "time": re.compile(r"\d\d:\d\d"),
    "uuid": UUID_TEXT,
    "email": re.compile(r"[^@]+@."),
    "uri": re.compile(r"[\w+.-]+:"),
}


def plain_format(name: str | None) -> str | None:
    """A format without its UUID version, so that `uuid4` equals `uuid`."""
    return "uuid" if name and name.startswith("uuid") else name


def unconstrained_classes(schema: Schema) -> list[type]:
    """The Python classes of which the schema allows every value."""
    if not _CONSTRAINTS.isdisjoint(schema) or plain_format(schema.get("format")) in _FORMATS:
        return []
    return [kind for json_type in own_types(schema) for kind in _CLASSES.get(json_type, ())]


def scalar_test(schema: Schema) -> Callable[[Any], bool]:
    """A function that tells whether the schema allows a value."""
    types = {"type": sorted(own_types(schema))}
    try:
        validator = jsonschema_rs.Draft202012Validator(
            types | {key: schema[key] for key in _CONSTRAINTS & schema.keys()}
        )
    except ValueError:
        # A pattern in Python's own syntax, or a constraint that was written by hand, may not be valid JSON Schema.
        validator = jsonschema_rs.Draft202012Validator(types)
    text_format = _FORMATS.get(plain_format(schema.get("format")) or "")

    def test(value: Any) -> bool:
        has_format = text_format is None or type(value) is not str or text_format.match(value) is not None
        return has_format and validator.is_valid(value)

    return test
