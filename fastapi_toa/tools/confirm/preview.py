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
from ..edit.merge import ABSENT, NOTHING, Stored, is_same
from .text import spell_out_invisible

_MOST_ROWS, _LONGEST_LABEL, _LONGEST_VALUE, _LONGEST_CHANGE = 40, 80, 200, 1000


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
        note += f" {loss_warning(edit, change, found)}"
    return replace(question, rows=rows, note=spell_out_invisible(note.strip()))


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
    return spell_out_invisible(" / ".join(excerpt(title, _LONGEST_LABEL) for title in titles))


def _shown(value: Any, longest: int) -> str:
    text = encode_exact(value).decode()
    count = f" ({len(value)} items)" if type(value) is list and len(text) > longest else ""
    return spell_out_invisible(excerpt(text, longest)) + count
