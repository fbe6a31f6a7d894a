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
    if isinstance(found, Problem) or found is NOTHING or not definition.read_plan:
        cause = found if isinstance(found, Problem) else "it was not found"
        return replace(question, note=f"The record could not be read: {cause}. {question.note}".strip())
    reader, edit = definition.read_plan.reader, definition.edit
    if edit and edit.reader and change:
        rows, note = _change_rows(reader, change, found)
        note += f" {loss_warning(edit, change, found)}"
    else:
        rows, note = _record_rows(reader, found)
    return replace(question, rows=rows, note=spell_out_invisible(note.strip()))


def _record_rows(reader: Reader, response: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show a record as it is now."""
    record, shape = without_wrapper(response.shown, reader.response_shape)
    fields = _filled_fields(record, shape, ()) if type(record) is dict else iter([(("Record",), record)])
    return _limit_rows(PreviewRow(_label(titles), _format_value(value, _MAX_VALUE_LENGTH)) for titles, value in fields)


def _change_rows(reader: Reader, change: Change, record: Stored) -> tuple[tuple[PreviewRow, ...], str]:
    """The rows and the note that show each change of an edit, under the record's name if it has one."""
    changes = list(_changed_fields(reader, change.fields, record, reader.body, ()))
    for path in change.cleared:
        changes += _cleared_field(reader, record, path)
    heading = []
    for key in vocabulary.NAMING_FIELDS:
        name = record.child(key).shown
        if type(name) is str and key not in change.fields:
            heading.append(PreviewRow(key.title(), _format_value(name, _MAX_VALUE_LENGTH)))
            break
    rows, note = _limit_rows(iter(heading + changes))
    return rows, note if changes else "No field of the record would change."


def _changed_fields(
    reader: Reader, given: Any, stored: Stored, shape: Shape, titles: FieldPath
) -> Iterator[PreviewRow]:
    """Yields a row for each given value that differs from the stored value."""
    if type(given) is dict and shape.models:
        field_names = {key: name for name, key in reader.match_fields(shape.fields, given).items()}
        stored_keys = reader.match_fields(shape.fields, stored.keys)
        for key, value in given.items():
            name = str(field_names.get(key, key))
            field, child = shape.member(name), stored.child(stored_keys.get(name, key))
            yield from _changed_fields(reader, value, child, field, (*titles, _title(name, field)))
    # A hidden field always counts as changed. Otherwise the preview would reveal a correct guess of its value.
    elif not json_equal(given, stored.shown):
        if stored.shown is not ABSENT:
            before = _format_value(stored.shown, _MAX_CHANGED_VALUE_LENGTH)
        else:
            before = "(not set)" if stored.value is ABSENT else HIDDEN
        yield PreviewRow(_label(titles), _format_value(given, _MAX_CHANGED_VALUE_LENGTH), before)


def _cleared_field(reader: Reader, record: Stored, path: FieldPath) -> Iterator[PreviewRow]:
    """The row for a path in `clear`, unless the field is already null."""
    stored, shape, titles = record, reader.body, []
    for name in path:
        if items := stored.list_items():
            # Without an index, the path means a field of every item, and the row shows the whole list.
            if name.isdecimal() and name in map(str, range(len(items))):
                stored, shape = items[int(name)], shape.items
            titles.append(name)
        else:
            stored, shape = stored.child(reader.match_fields([name], stored.keys).get(name)), shape.member(name)
            titles.append(_title(name, shape))
    return _changed_fields(reader, None, stored, shape, tuple(titles))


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
    title = field.keyword("title")
    if title and not field.models and not field.values and title != name.title():
        return str(title)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", name).strip().title() or name


def _label(titles: FieldPath) -> str:
    return spell_out_invisible(" / ".join(excerpt(title, _MAX_LABEL_LENGTH) for title in titles))


def _format_value(value: Any, max_length: int) -> str:
    text = encode_exact(value).decode()
    count = f" ({len(value)} items)" if type(value) is list and len(text) > max_length else ""
    return spell_out_invisible(excerpt(text, max_length)) + count
