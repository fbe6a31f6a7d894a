"""Writes the names and values of a call for a user to read, in questions and in the activity log.

A text is shown as it is, with no quotes. A text that could be mistaken for our own words, or that has a character
which could hide or reorder other text, is shown as a JSON string instead.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from types import NoneType
from typing import Any

from ..core.names import fold
from ..core.problems import excerpt
from ..redact.placeholder import HIDDEN
from ..routes import vocabulary
from ..routes.matching import id_key
from ..routes.names import telling_title
from ..routes.records import wrapper_path
from ..routes.signature import Place
from ..schema.shape import Shape
from ..values.numbers import encode_exact
from ..values.walk import Location, value_at
from .catalog.definition import Definition

NONE = "(none)"
EMPTY = "(empty)"

_MAX_NAME_LENGTH = 80
_LINE_BREAK = "↵"
# Our own remarks are in parentheses, and an arrow separates the two sides of a change.
_AMBIGUOUS = re.compile(rf'^[ ("]| \Z|  |[→{_LINE_BREAK}]|^(Yes|No)\Z')
# What separates the members of a list or an object, and the parts of a label.
_SEPARATOR = re.compile(r'[,()"]|:( |\Z)| / ')
# Letters and marks that draw nothing: joiners, fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_IDENTIFIER = re.compile(r"[a-z][A-Za-z0-9_]*")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")


class Remark(str):
    """Our own words in place of a value, such as a file's name and size. They are shown as they are."""

    __slots__ = ()


# Names


def name_as_words(name: str) -> str:
    """`ship_to` becomes `Ship to`, and `orderId` becomes `Order ID`."""
    words = (word.lower() for word in _WORD_BREAK.split(name) if word)
    text = " ".join(word.upper() if word in vocabulary.ACRONYMS else word for word in words)
    return text[:1].upper() + text[1:] or name


@lru_cache(maxsize=4096)
def field_label(name: str, field: Shape) -> str:
    """A field's declared title, or else its name as words.

    The schema's title is not used for a model or an enum, because Pydantic takes that title from the class.
    """
    title = None if field.models or field.values else field.keyword("title")
    is_generated = title in (None, "", name.title(), name.title().replace("_", " ").strip())
    return spell_out_invisible(excerpt(name_as_words(name) if is_generated else str(title), _MAX_NAME_LENGTH))


def _key_label(key: str, shape: Shape) -> str:
    """The label of an object's member. A model may have chosen the key, so it must not pass for a declared field."""
    if key in shape.fields:
        return field_label(key, shape.fields[key])
    if shape.fields:
        return f"Extra field {format_text(key, is_member=True)}"
    is_free_form = shape.map_values is None or shape.map_values.is_free
    return name_as_words(key) if is_free_form and _IDENTIFIER.fullmatch(key) else format_text(key, is_member=True)


def _steps(shape: Shape, location: Location) -> Iterable[tuple[str, Shape]]:
    """Yields the label and the shape of each step on the way to a location. A list's items count from 1."""
    for step in location:
        if isinstance(step, int):
            label, shape = str(step + 1), shape.items
        else:
            # A name after a list means that field of every item.
            parent = shape.items if "object" not in shape.types and shape.items.fields else shape
            label, shape = _key_label(step, parent), parent.member(step)
        yield label, shape


def location_label(shape: Shape, location: Location) -> str:
    """The label of a place in a value, such as `Ship to / City`."""
    return " / ".join(label for label, _ in _steps(shape, location)) or "Record"


def shape_at(shape: Shape, location: Location) -> Shape:
    return [shape, *(inner for _, inner in _steps(shape, location))][-1]


def argument_label(definition: Definition, path: tuple[str, ...]) -> str:
    """The label of an argument, or of a place inside it."""
    signature, name, rest = definition.operation.signature, path[0], path[1:]
    argument = definition.arguments.get(name)
    if argument is None:
        return location_label(signature.written_shape, path)
    shape = signature.shapes[name]
    if rest and argument.place in (Place.WHOLE_BODY, Place.WHOLE_QUERY) and shape.fields:
        return location_label(shape, rest)
    label = "Content" if argument.place is Place.WHOLE_BODY else field_label(argument.wire_name or name, shape)
    return f"{label} / {location_label(shape, rest)}" if rest else label


def naming_keys(record: Any) -> list[str]:
    """The keys of the texts that name a redacted record, the best first."""
    members = record.items() if type(record) is dict else ()
    keys = {fold(key): key for key, text in members if type(text) is str and text.strip() not in ("", HIDDEN)}
    if "firstname" in keys or "lastname" in keys:
        # A person's title is "Dr" or "Ms".
        keys.pop("title", None)
    return [keys[name] for name in vocabulary.NAMING_FIELDS if name in keys]


def action_title(definition: Definition) -> str:
    """What a tool does, for a user."""
    return telling_title(definition.title, definition.operation)


def record_path_in(response: Any) -> tuple[str, ...]:
    """The path of the record in a redacted response. A wrapper may also have members such as a time or a request id."""
    path = wrapper_path(response)
    if path or type(response) is not dict or id_key(response) or naming_keys(response):
        return path
    status_keys = vocabulary.WRAPPER_STATUS_KEYS.difference(vocabulary.ALSO_RECORD_KEYS)
    has_status = not status_keys.isdisjoint(map(fold, response))
    keys = [
        key
        for key, member in response.items()
        if fold(key) in vocabulary.WRAPPER_KEYS and type(member) in (dict, NoneType)
    ]
    return (keys[0],) if has_status and len(keys) == 1 else ()


def record_name(response: Any) -> str | None:
    """The name or title of a redacted record, which may be in a wrapper such as `data`."""
    record = value_at(response, record_path_in(response))
    for key in naming_keys(record)[:1]:
        name = record[key][: _MAX_NAME_LENGTH + 2].strip()
        return excerpt(format_text(name), _MAX_NAME_LENGTH - 1)
    return None


# Values


def format_value(value: Any, shape: Shape, *, max_length: int = sys.maxsize, is_member: bool = False) -> str:
    """Any JSON value, on one line. `is_member` says that it is shown inside a list or an object.

    Only the first `max_length` characters of the result are sure to be right, so the caller must cut it there.
    """
    if value is None:
        return NONE
    if isinstance(value, Remark):
        return str(value)
    if type(value) is bool:
        return "Yes" if value else "No"
    if type(value) is str:
        text = value.replace("_", " ") if value in shape.enum_values else value
        return format_text(text if len(text) <= max_length else f"{text[:max_length]}…", is_member=is_member)
    if type(value) is int:
        return str(value)
    if type(value) not in (list, dict):
        return encode_exact(value).decode()
    members: list[str] = []
    for key, member in value.items() if type(value) is dict else ((None, item) for item in value):
        if max_length < 0:
            break
        label, inner = ("", shape.items) if key is None else (f"{_key_label(key, shape)}: ", shape.member(key))
        members.append(label + format_value(member, inner, max_length=max_length, is_member=True))
        max_length -= len(members[-1])
    if not members:
        return EMPTY
    return f"({', '.join(members)})" if is_member else ", ".join(members)


def format_text(text: str, *, is_member: bool = False) -> str:
    if not text:
        return EMPTY
    on_one_line = text.replace("\n", _LINE_BREAK)
    is_ambiguous = _AMBIGUOUS.search(text) or (is_member and _SEPARATOR.search(text))
    if is_ambiguous or spell_out_invisible(on_one_line) != on_one_line:
        return spell_out_invisible(json.dumps(text, ensure_ascii=False))
    return on_one_line


def spell_out_invisible(text: str) -> str:
    """Replaces each control, separator or blank character, except the space, with its JSON escape."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(json.dumps(char)[1:-1] if _is_invisible(char) else char for char in text).replace("\x7f", "\\u007f")


def _is_invisible(character: str) -> bool:
    return character != " " and (unicodedata.category(character)[0] in "CZ" or bool(_BLANK.match(character)))
