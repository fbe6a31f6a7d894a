"""A call as a person is asked about it: all that the model gave, as text that cannot hide or rearrange anything.

A preview adds the record that the call is about, or what an edit would change in it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from string import Formatter
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from ..core.approvals import PreviewRow, Question
from ..core.problems import Problem, excerpt
from ..invoke.bind import Bound
from ..invoke.encoding import body_for
from ..routes import vocabulary
from ..routes.readers import FieldPath, Reader, without_wrapper
from ..routes.signature import FILE, IN_BODY, Argument, Place
from ..schema.shape import Shape
from ..values.numbers import encode_exact
from .definition import Definition
from .edit import Change
from .merge import ABSENT, NOTHING, Stored, is_same
from .secrets import HIDDEN

LONGEST_QUESTION = 10_000

_MOST_ROWS, _LONGEST_LABEL, _LONGEST_VALUE, _LONGEST_CHANGE = 40, 80, 200, 1000
_READ_AS: dict[str, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool),
    "uuid": TypeAdapter(UUID),
    "date": TypeAdapter(date),
    "date-time": TypeAdapter(datetime),
    "duration": TypeAdapter(timedelta),
}

# Letters and marks that draw nothing: joiners, fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def question_for(definition: Definition, arguments: Mapping[str, Any], bound: Bound, change: Change | None) -> Question:
    """`arguments` are the model's, without the fixed ones, and `bound` is the request that they make.

    Raises a Problem if they are too long to show.
    """
    tool = definition.tool
    texts = {name: _as_text(definition, name, value) for name, value in arguments.items()}
    if sum(map(len, (*texts, *texts.values()))) > LONGEST_QUESTION:
        raise _too_long()
    shown = {name: _visible(text) for name, text in texts.items()}
    in_sentence = dict.fromkeys(definition.arguments, "(not given)") | {
        name: text[1:-1] if isinstance(arguments[name], str) else text for name, text in shown.items()
    }
    # Not by `format`, which would read an argument called `0` as a position.
    parts = Formatter().parse(tool.question or "")
    sentence = "".join(literal + (in_sentence[name] if name else "") for literal, name, _, _ in parts)
    call = [str(definition.operation), tool.name, tool.fixed]
    places = {name: argument.place for name, argument in definition.arguments.items()}
    body = {name: value for name, value in arguments.items() if places.get(name, Place.FIELD) in IN_BODY}
    head = [
        bound.path,
        sorted(bound.query, key=lambda pair: pair[0]),
        ascii(sorted(bound.headers, key=lambda pair: pair[0])),
    ]
    return Question(
        tool=tool.name,
        text=sentence,
        arguments=tuple((_name_as_text(name, definition), text) for name, text in shown.items()),
        digest=digest_of([call, head, body, bool(change and change.null_keeps)]),
        denial_digest=digest_of([call, _as_read(definition, arguments)]),
        title=_visible(definition.title),
        note=_visible(definition.edit.warning(change)) if definition.edit and change else "",
    )


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def with_preview(
    question: Question, definition: Definition, change: Change | None, found: Stored | Problem
) -> Question:
    """`found` is the reader's answer, which for an edit is cut down to the record, or else why there is none."""
    reader, edit = definition.record_reader and definition.record_reader.reader, definition.edit
    if isinstance(found, Problem) or found is NOTHING or not reader:
        cause = found if isinstance(found, Problem) else "it was not found"
        return replace(question, note=f"The record could not be read: {cause}. {question.note}".strip())
    rows, note = _change_rows(reader, change, found) if change and definition.reader else _record_rows(reader, found)
    if edit and edit.reader and change:
        note += f" {edit.warning(change, found)}"
    return replace(question, rows=rows, note=_visible(note.strip()))


def _record_rows(reader: Reader, answer: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show a record as it is now."""
    record, shape = without_wrapper(answer.shown, reader.answer)
    fields = _fields_of(record, shape, ()) if type(record) is dict else iter([(("Record",), record)])
    return _first_rows(PreviewRow(_label(titles), _shown(value, _LONGEST_VALUE)) for titles, value in fields)


def _change_rows(reader: Reader, change: Change, record: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show each change of an edit, under the record's name if it has one."""

    def changes(given: Any, stored: Stored, shape: Shape, titles: FieldPath) -> Iterator[PreviewRow]:
        if type(given) is dict and shape.models:
            given_as, stored_as = reader.matched(shape.fields, given), reader.matched(shape.fields, stored.keys)
            names = {key: name for name, key in given_as.items()}
            for key, value in given.items():
                name = str(names.get(key, key))
                field = shape.member(name)
                yield from changes(value, stored.at(stored_as.get(name, key)), field, (*titles, _title(name, field)))
        # A hidden field is always a change, or a right guess of its value would show.
        elif not is_same(given, stored.shown):
            is_hidden = stored.shown is ABSENT and stored.value is not ABSENT
            before = (
                HIDDEN
                if is_hidden
                else "(not set)"
                if stored.shown is ABSENT
                else _shown(stored.shown, _LONGEST_CHANGE)
            )
            yield PreviewRow(_label(titles), _shown(given, _LONGEST_CHANGE), before)

    rows = list(changes(change.fields, record, reader.body, ()))
    for path in change.cleared:
        stored, shape, titles = record, reader.body, []
        for name in path:
            if members := stored.members():
                # Without a position, it is every member's field.
                is_member = name.isdecimal() and name in map(str, range(len(members)))
                stored, shape = (members[int(name)], shape.items) if is_member else (stored, shape)
            else:
                stored, shape = stored.at(reader.matched([name], stored.keys).get(name)), shape.member(name)
            titles.append(name if members else _title(name, shape))
        rows += changes(None, stored, shape, tuple(titles))
    naming = [key for key in vocabulary.NAMING_FIELDS if type(record.at(key).shown) is str and key not in change.fields]
    named = [PreviewRow(key.title(), _shown(record.at(key).shown, _LONGEST_VALUE)) for key in naming[:1]]
    shown, note = _first_rows(iter(named + rows))
    return shown, note if rows else "No field of the record would change."


def _first_rows(rows: Iterator[PreviewRow]) -> tuple[tuple[PreviewRow, ...], str]:
    first = tuple(islice(rows, _MOST_ROWS))
    return first, f"Only the first {_MOST_ROWS} fields are shown." if next(rows, None) else ""


def _fields_of(record: dict[str, Any], shape: Shape, titles: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """The fields that have a value: its own first, and then those of the objects directly in it."""
    members = [(key, value, shape.member(key)) for key, value in record.items() if value not in (None, "", [], {})]
    for key, value, field in sorted(members, key=lambda member: type(member[1]) is dict):
        if type(value) is dict and not titles:
            yield from _fields_of(value, field, (_title(key, field),))
        else:
            yield (*titles, _title(key, field)), value


def _title(name: str, field: Shape) -> str:
    """Pydantic titles a field from its name, but one that holds a model or an enum from that class."""
    title = field.says("title")
    if title and not field.models and not field.values and title != name.title():
        return str(title)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", name).strip().title() or name


def _label(titles: FieldPath) -> str:
    return _visible(" / ".join(excerpt(title, _LONGEST_LABEL) for title in titles))


def _shown(value: Any, longest: int) -> str:
    text = encode_exact(value).decode()
    count = f" ({len(value)} items)" if type(value) is list and len(text) > longest else ""
    return _visible(excerpt(text, longest)) + count


def _as_read(definition: Definition, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as their route would read them, which is the same for each way to spell them."""
    shapes = definition.operation.signature.shapes
    read = {}
    for name, value in arguments.items():
        argument = definition.arguments.get(name)
        # In an edit, a field that is given its default is changed.
        has_defaults = not (definition.edit and argument and argument.place in IN_BODY)
        if argument is None:
            read[name] = value
        elif argument.required or not has_defaults or not _is_default(value, shapes[name]):
            read[name] = _canonical(value, shapes[name], has_defaults=has_defaults)
    return read


def _is_default(value: Any, shape: Shape) -> bool:
    if (default := shape.says("default")) is None:
        return value in (None, [], {})
    return bool(_canonical(value, shape, has_defaults=True) == _canonical(default, shape, has_defaults=True))


def _canonical(value: Any, shape: Shape, *, has_defaults: bool) -> Any:
    if type(value) is dict:
        return {
            key: _canonical(member, shape.member(key), has_defaults=has_defaults)
            for key, member in value.items()
            # A key that no model declares is ignored.
            if not shape.models or shape.member(key).choices
            if not (has_defaults and key in shape.optional and _is_default(member, shape.member(key)))
        }
    if type(value) is list:
        return [_canonical(each, shape.items, has_defaults=has_defaults) for each in value]
    types = shape.types - {"null"}
    if value is None:
        return None
    if types == {"array"} and shape.items.types != {"array"}:
        return [_canonical(value, shape.items, has_defaults=has_defaults)]
    with suppress(ValueError, ArithmeticError):
        if adapter := _READ_AS.get("boolean" if types == {"boolean"} else str(shape.says("format")).rstrip("1345")):
            read = adapter.validate_python(value)
            return str(read.astimezone(UTC) if isinstance(read, datetime) and read.tzinfo else read)
        if types & {"integer", "number"}:
            sign, digits, exponent = Decimal(int(value) if type(value) is bool else str(value)).as_tuple()
            significant = "".join(map(str, digits)).rstrip("0")
            scale = exponent + len(digits) - len(significant) if isinstance(exponent, int) else exponent
            return [sign, significant, scale] if significant else 0
    return value if type(value) is str else json.dumps(value)


def unavailable(cause: str) -> Problem:
    detail = f"This tool runs only after a person confirms the call, and {cause}. Nothing ran."
    return Problem(403, detail, code="confirmation_unavailable")


def _too_long() -> Problem:
    return unavailable(f"its arguments are too long to show: the limit is {LONGEST_QUESTION} characters")


def _name_as_text(name: str, definition: Definition) -> str:
    """The name of an extra field is the model's text too."""
    return name if name in definition.input_schema["properties"] else _visible(_json(name))


def _as_text(definition: Definition, name: str, value: Any) -> str:
    """Only where the route gets a file is it summed up. In a JSON body, the same object is shown whole."""
    body, argument = definition.operation.signature.body, definition.arguments.get(name)
    place = argument.place if argument else Place.FIELD
    if body is None or place not in IN_BODY:
        return _json(value)
    body = body_for(body, value if place is Place.WHOLE_BODY else {argument.wire_name if argument else name: value})
    if body.encoding == "bytes":
        return _part(value)
    if body.media_type != "multipart/form-data":
        return _json(value)
    if place is Place.WHOLE_BODY and isinstance(value, dict):
        fields = (f"{_json(key)}: {_parts(field, body.fields.get(key))}" for key, field in value.items())
        return "{" + ", ".join(fields) + "}"
    return _parts(value, body.fields.get(argument.wire_name if argument else name))


def _parts(value: Any, declared: Argument | None) -> str:
    if declared and declared.is_styled_text:
        return _json(value)
    return f"[{', '.join(map(_part, value))}]" if isinstance(value, list) else _part(value)


def _part(value: Any) -> str:
    if not (isinstance(value, dict) and "base64" in value and value.keys() <= FILE["properties"].keys()):
        return _json(value)
    size = len(base64.b64decode("".join(value["base64"].split())))
    kind = f", {_json(value['content_type'])}" if value.get("content_type") else ""
    return f"file {_json(value.get('filename') or 'file')} ({size} bytes{kind})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _visible(text: str) -> str:
    return "".join(json.dumps(each)[1:-1] if _is_unseen(each) else each for each in text).replace("\x7f", "\\u007f")


def _is_unseen(character: str) -> bool:
    return character != " " and (unicodedata.category(character)[0] in "CZ" or bool(_BLANK.match(character)))
