"""The preview in a question: the record that a call is about, or what an edit would change in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...core.approvals import PreviewRow, Question
from ...core.problems import Problem, excerpt
from ...redact.placeholder import HIDDEN
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.walk import Location, value_at
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..edit.body import lost_fields
from ..edit.fields import Edit
from ..edit.merge import Difference, Merge
from ..edit.stored import ABSENT, NEW, Stored, json_equal
from ..labels import NONE, format_value, location_label, naming_keys, record_name, record_path_in, shape_at
from .question import known_losses, loss_warning
from .snapshot import MAX_FIELDS, SeenField, take_snapshot

_BRIEF_ROWS = 4
_MAX_LABEL_LENGTH = 160
_MAX_VALUE_LENGTH = 200
_MAX_CHANGED_VALUE_LENGTH = 1000
_LABEL_ENDINGS = {"replace": "", "add": " (add)", "remove": " (remove)", "text": " (part of the text)"}
_WHY_UNREADABLE = {403: " The program is not allowed to read it.", 404: " It was not found."}


def with_preview(question: Question, bound: BoundCall, record: Stored | Problem, *, is_brief: bool = False) -> Question:
    """Replaces the question's preview with one of this record. `record` is the Problem if the read failed.

    Raises a Problem for an edit that would be refused, so that the user is not asked about it.
    """
    definition = bound.definition
    if not bound.is_merged and isinstance(record, Stored) and _is_missing(record):
        record = Problem(404)
    if isinstance(record, Problem):
        cause = _WHY_UNREADABLE.get(record.status, "") if definition.read_plan else ""
        note = f"The record cannot be shown.{cause} {known_losses(bound)}".strip()
        return replace(question, rows=(), note=note, record_name="", snapshots=[take_snapshot(None)])
    question = replace(question, record_name=record_name(record.shown) or "")
    if bound.is_merged and definition.edit:
        return _with_changes(question, definition.edit, record, bound.merge(record))
    fields = _record_fields(definition, record.shown)
    shown = (_naming_fields(fields) or fields)[:_BRIEF_ROWS] if is_brief else fields
    rows, note = _limit_rows([PreviewRow(field.label, field.text) for field in shown])
    snapshot = take_snapshot(fields, is_complete=True, shown=shown if is_brief else None)
    return replace(question, rows=rows, note=f"{note} {known_losses(bound)}".strip(), snapshots=[snapshot])


def _is_missing(record: Stored) -> bool:
    """Whether the response has no record. Some apps answer with status 200 and `"data": null`."""
    return value_at(record.shown, record_path_in(record.shown)) is None


def _record_fields(definition: Definition, record: Any) -> list[SeenField]:
    assert definition.read_plan
    reader = definition.read_plan.reader
    shape = reader.declared_record[1] if reader.is_list and reader.declared_record else reader.response_shape
    for key in record_path_in(record):
        record, shape = record[key], shape.fields.get(key, shape)
    filled = _filled_fields(record, ()) if type(record) is dict else [((), record)]
    return [_seen_field(shape, location, value) for location, value in filled]


def _filled_fields(record: dict[str, Any], location: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields the fields that have a value: first the record's own, then those of the objects directly inside it."""
    members = [(key, value) for key, value in record.items() if value not in (None, "", [], {})]
    for key, value in sorted(members, key=lambda member: type(member[1]) is dict):
        if type(value) is dict and not location:
            yield from _filled_fields(value, (key,))
        else:
            yield (*location, key), value


def _naming_fields(fields: Sequence[SeenField]) -> list[SeenField]:
    """The fields that name the record, the best first."""
    own = {str(field.location[0]): field for field in fields if len(field.location) == 1}
    return [own[key] for key in naming_keys({key: field.value for key, field in own.items()})]


def _with_changes(question: Question, edit: Edit, record: Stored, merge: Merge) -> Question:
    """Adds a row for each change of an edit, under the record's name if it has one."""
    # A hidden field always counts as changed. Otherwise the preview would reveal a correct guess of its value.
    changes = [
        change
        for change in merge.differences
        if change.kind != "replace" or not json_equal(change.after, change.before.shown)
    ]
    changes.sort(key=lambda change: change.after is None or change.after is ABSENT)
    changed = {change.location for change in changes}
    unchanged_names = [key for key in naming_keys(record.shown) if (key,) not in changed]
    heading = [_seen_field(edit.body, (key,), record.shown[key]) for key in unchanged_names[:1]]
    heading_rows = [PreviewRow(field.label, field.text) for field in heading]
    rows, note = _limit_rows(heading_rows + [_change_row(edit.body, change) for change in changes])
    warning = loss_warning(edit, lost_fields(edit, merge))

    # A field that is set to the value it had is not shown, but the write would undo a later change to it.
    replaced = [change for change in merge.differences if change.kind == "replace"]
    replaced.sort(key=lambda change: change.location not in changed)
    seen = [*heading, *(_overwritten_field(edit.body, change) for change in replaced)]
    if warning:
        seen.append(SeenField((), "Warning", warning, warning))
    note = f"{note if changes else 'Nothing would change.'} {warning}".strip()
    return replace(question, rows=rows, note=note, snapshots=[take_snapshot(seen)])


def _change_row(body: Shape, change: Difference) -> PreviewRow:
    label, shape = _label(body, change.location) + _LABEL_ENDINGS[change.kind], shape_at(body, change.location)
    after = "(removed)" if change.after is ABSENT else _format(change.after, shape, _MAX_CHANGED_VALUE_LENGTH)
    if change.kind in ("add", "remove"):
        return PreviewRow(label, after)
    return PreviewRow(label, after, _format_stored(change.before, shape, _MAX_CHANGED_VALUE_LENGTH))


def _overwritten_field(body: Shape, change: Difference) -> SeenField:
    location, before = change.location, change.before
    text = _format_stored(before, shape_at(body, location), _MAX_VALUE_LENGTH)
    return SeenField(location, _label(body, location), text, text if before.shown is ABSENT else before.shown)


def _seen_field(shape: Shape, location: Location, value: Any) -> SeenField:
    text = _format(value, shape_at(shape, location), _MAX_VALUE_LENGTH)
    return SeenField(location, _label(shape, location), text, value)


def _limit_rows(rows: Sequence[PreviewRow]) -> tuple[tuple[PreviewRow, ...], str]:
    """Returns the rows that fit, and a note if there are more."""
    return tuple(rows[:MAX_FIELDS]), f"Only the first {MAX_FIELDS} fields are shown." if rows[MAX_FIELDS:] else ""


def _label(shape: Shape, location: Location) -> str:
    return excerpt(location_label(shape, location), _MAX_LABEL_LENGTH)


def _format_stored(stored: Stored, shape: Shape, max_length: int) -> str:
    if stored is NEW or stored.value is ABSENT:
        return NONE if stored is NEW else "(not known)"
    return HIDDEN if stored.shown is ABSENT else _format(stored.shown, shape, max_length)


def _format(value: Any, shape: Shape, max_length: int) -> str:
    text = format_value(value, shape, max_length=max_length)
    count = f" ({len(value)} items)" if type(value) is list and len(text) > max_length else ""
    return excerpt(text, max_length) + count
