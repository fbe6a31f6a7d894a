"""Writes a schema in a few words, for a search's hits. `…` marks what was left out."""

import json
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...schema.shape import Shape
from ...schema.walk import Schema
from .words import adds_words

_MAX_ENUM_VALUES = 12
# Formats that say how to write a string.
_FORMATS = frozenset({"date", "date-time", "time", "duration", "uuid", "uuid4", "email", "uri"})
_FOLDED = "{…}"


class _Object(NamedTuple):
    """An object that is written out if there is room, and is otherwise `{…}`."""

    shape: Shape
    # The objects and lists around this one. A recursive schema is written out once.
    outer: tuple[Shape, ...]


_Parts = list[str | _Object]


def argument_type(shape: Shape, length: int) -> str:
    """An argument's type, such as `integer`, `open | paid` or `[{sku: string, count?: integer}]`."""
    parts = _type(shape, ())
    described = _fit(parts, partial(_typed_fields, with_descriptions=True), length)
    # Names and types matter more than descriptions.
    return _fit(parts, partial(_typed_fields, with_descriptions=False), length) if "…" in described else described


def result_outline(shape: Shape, length: int) -> str:
    """The names in a result, such as `{total,items[{id,name}]}`. Empty if the route declares none."""
    text = _fit(_names(shape, ()), _field_names, length)
    return text if text.strip("[]{}…") else ""


def _fit(parts: _Parts, fields_of: Callable[[_Object], _Parts], length: int) -> str:
    """Writes out the objects that fit, level by level. The first object is cut short if it does not fit."""
    opened: dict[int, _Parts] = {}
    pending = deque(part for part in parts if isinstance(part, _Object))
    room = length - _length(parts)
    while pending:
        current = pending.popleft()
        if any(shape.fields.keys() == current.shape.fields.keys() for shape in current.outer):
            continue
        fields = fields_of(current)
        if _length(fields) - len(_FOLDED) <= room or not opened:
            opened[id(current)] = fields
            room -= _length(fields) - len(_FOLDED)
            pending += [part for part in fields if isinstance(part, _Object)]

    def write(parts: _Parts) -> str:
        return "".join(part if isinstance(part, str) else write(opened.get(id(part), [_FOLDED])) for part in parts)

    text = write(parts)
    return text if len(text) <= length else text[:length] + "…"


def _length(parts: _Parts) -> int:
    return sum(len(part if isinstance(part, str) else _FOLDED) for part in parts)


def _joined(separator: str, groups: list[_Parts]) -> _Parts:
    return [part for group in groups for part in (separator, *group)][1:]


def _type(shape: Shape, outer: tuple[Shape, ...]) -> _Parts:
    if (shape.is_free and not shape.values) or not shape.choices:
        return ["any"]
    values = [_literal(value) for value in shape.enum_values if value is not None]
    words = [*values[:_MAX_ENUM_VALUES], "…"] if len(values) > _MAX_ENUM_VALUES else values
    words += [word for choice in shape.choices for word in _scalar_words(choice)]
    if shape.values:
        return [" | ".join(words) or "null"]
    has_typed_values = shape.map_values and not shape.map_values.is_free and shape not in outer
    if shape.map_values and not has_typed_values:
        words.append("object")
    choices: list[_Parts] = [[word] for word in dict.fromkeys(words) if word != "uuid" or "string" not in words]
    if shape.map_values and has_typed_values:
        choices.append(["{[key]: ", *_type(shape.map_values, (*outer, shape)), "}"])
    if shape.models:
        choices.append([_Object(shape, outer)])
    if "array" in shape.types:
        choices.append(["[…]"] if shape in outer else ["[", *_type(shape.items, (*outer, shape)), "]"])
    return _joined(" | ", choices) or ["null"]


def _scalar_words(choice: Schema) -> list[str]:
    if "enum" in choice or "const" in choice:
        return []
    declared = choice.get("type", [])
    kinds = [
        kind for kind in ([declared] if type(declared) is str else declared) if kind not in ("null", "object", "array")
    ]
    has_format = choice.get("format") in _FORMATS
    return [choice["format"].removesuffix("4") if kind == "string" and has_format else kind for kind in kinds]


def _literal(value: Any) -> str:
    return value if type(value) is str and value else json.dumps(value)


def _typed_fields(current: _Object, *, with_descriptions: bool) -> _Parts:
    """Each variant's fields, the required ones first. `?` marks an optional field."""
    variants: list[_Parts] = []
    for model in current.shape.models:
        fields: list[_Parts] = []
        for name in sorted(model.fields, key=lambda name: name not in model.required):
            label = f"{name}: " if name in model.required else f"{name}?: "
            field = model.fields[name]
            description = " ".join(str(field.keyword("description") or "").split()) if not field.models else ""
            comment = f" ({description})" if with_descriptions and adds_words(description, name) else ""
            fields.append([label, *_type(field, (*current.outer, current.shape)), comment])
        variants.append(["{", *_joined(", ", fields), "}"])
    return _joined(" | ", variants)


def _names(shape: Shape, outer: tuple[Shape, ...]) -> _Parts:
    if shape.is_free:
        return []
    if shape.fields:
        return [_Object(shape, outer)]
    if "array" in shape.types:
        return ["[]"] if "array" in shape.items.types else ["[", *_names(shape.items, outer), "]"]
    return [_FOLDED] if "object" in shape.types else []


def _field_names(current: _Object) -> _Parts:
    outer = (*current.outer, current.shape)
    return ["{", *_joined(",", [[name, *_names(field, outer)] for name, field in current.shape.fields.items()]), "}"]
