"""The preview in a question: the record that a call is about, or what an edit would change in it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ...core.approvals import PreviewRow, Question
from ...core.problems import Problem, excerpt
from ...redact.placeholder import HIDDEN
from ...routes import vocabulary
from ...routes.records import FieldPath, wrapper_path
from ...schema.shape import Shape
from ...values.numbers import encode_exact
from ...values.walk import Location
from ..catalog.definition import Definition
from ..edit.body import loss_warning
from ..edit.fields import Edit
from ..edit.merge import Difference, Merge
from ..edit.stored import ABSENT, NEW, Stored, json_equal
from .text import spell_out_invisible

_MAX_ROWS = 40
_BRIEF_ROWS = 4
_MAX_LABEL_LENGTH = 80
_MAX_VALUE_LENGTH = 200
_MAX_CHANGED_VALUE_LENGTH = 1000
_LABEL_ENDINGS = {"replace": "", "add": " (add)", "remove": " (remove)", "text": " (part of the text)"}


def with_read_error(question: Question, error: Problem) -> Question:
    return replace(question, note=f"The record could not be read: {error}. {question.note}".strip())


def with_record(question: Question, definition: Definition, response: Stored, *, is_brief: bool) -> Question:
    """Adds the rows that show a record as it is now. A brief preview has only its name, or else its first fields."""
    assert definition.read_plan
    reader = definition.read_plan.reader
    record = response.shown
    shape = reader.declared_record[1] if reader.is_list and reader.declared_record else reader.response_shape
    for key in wrapper_path(record):
        record, shape = record[key], shape.fields.get(key, shape)
    fields = _filled_fields(record, shape, ()) if type(record) is dict else iter([(("Record",), record)])
    if is_brief:
        filled = list(fields)
        names = [(titles, value) for titles, value in filled if titles[0].lower() in vocabulary.NAMING_FIELDS]
        fields = iter(names[:1] or filled[:_BRIEF_ROWS])
    rows, note = _limit_rows(
        PreviewRow(_label(titles), _format_value(value, _MAX_VALUE_LENGTH)) for titles, value in fields
    )
    return replace(question, rows=rows, note=f"{note} {question.note}".strip())


def with_changes(question: Question, edit: Edit, record: Stored, merge: Merge) -> Question:
    """Adds a row for each change of an edit, under the record's name if it has one."""
    # A hidden field always counts as changed. Otherwise the preview would reveal a correct guess of its value.
    changes = [
        change
        for change in merge.differences
        if change.kind != "replace" or not json_equal(change.after, change.before.shown)
    ]
    changes.sort(key=lambda change: change.after is None or change.after is ABSENT)
    heading = []
    for key in vocabulary.NAMING_FIELDS:
        name = record.child(key).shown
        if type(name) is str and not any(change.location == (key,) for change in changes):
            heading.append(PreviewRow(key.title(), _format_value(name, _MAX_VALUE_LENGTH)))
            break
    rows, note = _limit_rows(chain(heading, (_change_row(edit.body, change) for change in changes)))
    note = f"{note if changes else 'No field of the record would change.'} {loss_warning(edit, merge)}"
    return replace(question, rows=rows, note=spell_out_invisible(note.strip()))


def _change_row(body: Shape, change: Difference) -> PreviewRow:
    label = _label(_titles(body, change.location)) + _LABEL_ENDINGS[change.kind]
    after = "(removed)" if change.after is ABSENT else _format_value(change.after, _MAX_CHANGED_VALUE_LENGTH)
    if change.kind in ("add", "remove"):
        return PreviewRow(label, after)
    before = change.before
    if before is NEW or before.value is ABSENT:
        return PreviewRow(label, after, "(not set)")
    shown = HIDDEN if before.shown is ABSENT else _format_value(before.shown, _MAX_CHANGED_VALUE_LENGTH)
    return PreviewRow(label, after, shown)


def _titles(shape: Shape, location: Location) -> FieldPath:
    """The title of each field on the way to a location. A map's key and a list's index are shown as they are."""
    titles = []
    for step in location:
        titles.append(_title(step, shape.fields[step]) if isinstance(step, str) and step in shape.fields else str(step))
        shape = shape.member(step) if isinstance(step, str) else shape.items
    return tuple(titles) or ("Record",)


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
