"""The preview in a question: the record that a call is about, or what an edit would change in it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ...core.approvals import PreviewRow, Question
from ...core.problems import Problem, excerpt
from ...redact.placeholder import HIDDEN
from ...routes import vocabulary
from ...routes.readers import Reader
from ...routes.records import FieldPath, without_wrapper
from ...schema.shape import Shape
from ...values.numbers import encode_exact
from ..catalog.definition import Definition
from ..edit.body import loss_warning
from ..edit.change import Change
from ..edit.merge import ABSENT, NOTHING, Stored, json_equal
from .text import spell_out_invisible

_MAX_ROWS = 40
_MAX_LABEL_LENGTH = 80
_MAX_VALUE_LENGTH = 200
_MAX_CHANGED_VALUE_LENGTH = 1000


def with_preview(
    question: Question, definition: Definition, change: Change | None, found: Stored | Problem
) -> Question:
    """Adds the preview's rows and note to a question.

    `found` is the reader's response (for an edit, only the record in it), or the Problem if the read failed.
    """
    reader, edit = definition.record_reader and definition.record_reader.reader, definition.edit
    if isinstance(found, Problem) or found is NOTHING or not reader:
        cause = found if isinstance(found, Problem) else "it was not found"
        return replace(question, note=f"The record could not be read: {cause}. {question.note}".strip())
    rows, note = _change_rows(reader, change, found) if change and definition.reader else _record_rows(reader, found)
    if edit and edit.reader and change:
        note += f" {loss_warning(edit, change, found)}"
    return replace(question, rows=rows, note=spell_out_invisible(note.strip()))


def _record_rows(reader: Reader, response: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show a record as it is now."""
    record, shape = without_wrapper(response.shown, reader.answer)
    fields = _filled_fields(record, shape, ()) if type(record) is dict else iter([(("Record",), record)])
    return _limit_rows(PreviewRow(_label(titles), _format_value(value, _MAX_VALUE_LENGTH)) for titles, value in fields)


def _change_rows(reader: Reader, change: Change, record: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show each change of an edit, under the record's name if it has one."""

    def changes(given: Any, stored: Stored, shape: Shape, titles: FieldPath) -> Iterator[PreviewRow]:
        if type(given) is dict and shape.models:
            given_as, stored_as = reader.matched(shape.fields, given), reader.matched(shape.fields, stored.keys)
            names = {key: name for name, key in given_as.items()}
            for key, value in given.items():
                name = str(names.get(key, key))
                field = shape.member(name)
                yield from changes(value, stored.child(stored_as.get(name, key)), field, (*titles, _title(name, field)))
        # A hidden field is always a change, or a right guess of its value would show.
        elif not json_equal(given, stored.shown):
            is_hidden = stored.shown is ABSENT and stored.value is not ABSENT
            before = (
                HIDDEN
                if is_hidden
                else "(not set)"
                if stored.shown is ABSENT
                else _format_value(stored.shown, _MAX_CHANGED_VALUE_LENGTH)
            )
            yield PreviewRow(_label(titles), _format_value(given, _MAX_CHANGED_VALUE_LENGTH), before)

    rows = list(changes(change.fields, record, reader.body, ()))
    for path in change.cleared:
        stored, shape, titles = record, reader.body, []
        for name in path:
            if members := stored.list_items():
                # Without a position, it is every member's field.
                is_member = name.isdecimal() and name in map(str, range(len(members)))
                stored, shape = (members[int(name)], shape.items) if is_member else (stored, shape)
            else:
                stored, shape = stored.child(reader.matched([name], stored.keys).get(name)), shape.member(name)
            titles.append(name if members else _title(name, shape))
        rows += changes(None, stored, shape, tuple(titles))
    naming = [
        key for key in vocabulary.NAMING_FIELDS if type(record.child(key).shown) is str and key not in change.fields
    ]
    named = [PreviewRow(key.title(), _format_value(record.child(key).shown, _MAX_VALUE_LENGTH)) for key in naming[:1]]
    shown, note = _limit_rows(iter(named + rows))
    return shown, note if rows else "No field of the record would change."


def _limit_rows(rows: Iterator[PreviewRow]) -> tuple[tuple[PreviewRow, ...], str]:
    """Returns the rows that fit, and a note if there are more."""
    first = tuple(islice(rows, _MAX_ROWS))
    return first, f"Only the first {_MAX_ROWS} fields are shown." if next(rows, None) else ""


def _filled_fields(record: dict[str, Any], shape: Shape, titles: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields the fields that have a value: first the record's own, then those of the objects directly inside it."""
    members = [(key, value, shape.member(key)) for key, value in record.items() if value not in (None, "", [], {})]
    for key, value, field in sorted(members, key=lambda member: type(member[1]) is dict):
        if type(value) is dict and not titles:
            yield from _filled_fields(value, field, (_title(key, field),))
        else:
            yield (*titles, _title(key, field)), value


def _title(name: str, field: Shape) -> str:
    """A field's declared title, or else its name in title case.

    The schema's title is not used for a model or an enum, because Pydantic takes that title from the class.
    """
    title = field.says("title")
    if title and not field.models and not field.values and title != name.title():
        return str(title)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", name).strip().title() or name


def _label(titles: FieldPath) -> str:
    return spell_out_invisible(" / ".join(excerpt(title, _MAX_LABEL_LENGTH) for title in titles))


def _format_value(value: Any, max_length: int) -> str:
    text = encode_exact(value).decode()
    count = f" ({len(value)} items)" if type(value) is list and len(text) > max_length else ""
    return spell_out_invisible(excerpt(text, max_length)) + count
