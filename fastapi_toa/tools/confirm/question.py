"""Builds the question that asks a user to confirm a call. The question shows every argument that the model sent."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Sequence
from string import Formatter
from typing import Any

from ...core.approvals import Question
from ...core.problems import Problem, excerpt
from ...invoke.encoding import body_for, is_file_object
from ...routes.records import FieldPath
from ...routes.signature import IN_BODY, Argument, Place
from ...schema.shape import Shape
from ...values.paths import split_path
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..edit.body import expected_lost_fields
from ..edit.fields import Edit
from ..identity import digest_of
from ..labels import (
    Remark,
    action_title,
    argument_label,
    format_text,
    format_value,
    location_label,
    spell_out_invisible,
)
from .canonical import canonical_arguments
from .defaults import default_rows

_MAX_ARGUMENTS_LENGTH = 10_000
_MAX_WARNING_LENGTH = 1000
_LIST_MODES = {"add": "Add these to what is there", "remove": "Remove these from what is there"}


def build_question(call: BoundCall) -> Question:
    """Builds the question. Raises a Problem if the call would be refused, or its arguments are too long to show."""
    definition, arguments, change = call.definition, call.given, call.change
    request = call.request_parts()
    shown = {name: _with_files_summarized(definition, name, value) for name, value in arguments.items()}
    length = sum(len(name) + len(json.dumps(value, ensure_ascii=False)) for name, value in shown.items())
    if length > _MAX_ARGUMENTS_LENGTH:
        raise confirmation_unavailable(
            f"its arguments are too long to show: the limit is {_MAX_ARGUMENTS_LENGTH} characters"
        )
    rows: list[tuple[str, str]] = []
    for name, value in shown.items():
        option = definition.edit.options.get(name) if definition.edit and change else None
        rows += _option_rows(definition, option, value) if option else _argument_rows(definition, name, value)

    # These values go into stored digests. See `canonical.py`.
    target = [str(definition.operation), definition.tool.name, definition.tool.fixed]
    places = {name: argument.place for name, argument in definition.arguments.items()}
    body = {name: value for name, value in arguments.items() if places.get(name, Place.FIELD) in IN_BODY}
    head = [
        request.path,
        sorted(request.query, key=lambda pair: pair[0]),
        ascii(sorted(request.headers, key=lambda pair: pair[0])),
    ]
    return Question(
        tool=definition.tool.name,
        text=_fill_template(definition, shown),
        arguments=(*rows, *default_rows(definition, arguments)),
        digest=digest_of([target, head, body, bool(change and change.ignores_null)]),
        denial_digest=digest_of([target, canonical_arguments(definition, arguments)]),
        arguments_digest=digest_of(arguments),
        title=spell_out_invisible(action_title(definition)),
        note=known_losses(call),
    )


def confirmation_unavailable(cause: str) -> Problem:
    """The error for a call that needs a confirmation when the user cannot be asked."""
    detail = f"This tool runs only after the user confirms the call, and {cause}. Nothing ran."
    return Problem(403, detail, code="confirmation_unavailable")


def known_losses(call: BoundCall) -> str:
    """The warning about the fields that an edit may reset, as far as those are known before the record is read."""
    edit = call.definition.edit
    return loss_warning(edit, expected_lost_fields(edit, call.change)) if edit and call.change else ""


def loss_warning(edit: Edit, paths: Sequence[FieldPath]) -> str:
    labels = excerpt(", ".join(location_label(edit.body, path) for path in paths), _MAX_WARNING_LENGTH)
    return f"These fields cannot be read, and may be reset: {labels}." if paths else ""


def _fill_template(definition: Definition, shown: dict[str, Any]) -> str:
    """Puts the formatted arguments into the tool's question."""
    # `str.format` would treat an argument named `0` as a position.
    parts = []
    for literal, name, _, _ in Formatter().parse(definition.tool.question or ""):
        parts.append(literal)
        if name:
            parts.append(format_value(shown[name], _shape_of(definition, name)) if name in shown else "(not given)")
    return "".join(parts)


def _shape_of(definition: Definition, name: str) -> Shape:
    signature = definition.operation.signature
    return signature.shapes.get(name) or signature.written_shape.member(name)


def _argument_rows(definition: Definition, name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for an argument, or for each member if the argument is an object."""
    shape = _shape_of(definition, name)
    if type(value) is dict and value and name in definition.arguments:
        for key, member in value.items():
            yield argument_label(definition, (name, key)), format_value(member, shape.member(key))
    else:
        yield argument_label(definition, (name,)), format_value(value, shape)


def _option_rows(definition: Definition, option: str, value: Any) -> Iterator[tuple[str, str]]:
    """The rows for an edit's `lists`, `clear` or `text_edits`."""
    if option == "lists":
        yield "Lists", _LIST_MODES[value]
    elif option == "clear":
        for path in value:
            yield argument_label(definition, split_path(path)), "(cleared)"
    else:
        for entry in value:
            label, new = argument_label(definition, split_path(entry["field"])), format_text(entry["new"])
            if entry["old"]:
                yield f"{label} (part of the text)", f"{format_text(entry['old'])} → {new}"
            else:
                yield f"{label} (added at the end)", new


def _with_files_summarized(definition: Definition, name: str, value: Any) -> Any:
    """Replaces each file in an argument with a summary, but only where the route really receives it as a file."""
    body, argument = definition.operation.signature.body, definition.arguments.get(name)
    place = argument.place if argument else Place.FIELD
    if body is None or place not in IN_BODY:
        return value
    wire_name = argument.wire_name if argument else name
    body = body_for(body, value if place is Place.WHOLE_BODY else {wire_name: value})
    if body.encoding == "bytes":
        return _summarize_part(value)
    if body.media_type != "multipart/form-data":
        return value
    if place is Place.WHOLE_BODY and isinstance(value, dict):
        return {key: _summarize_form_field(field, body.fields.get(key)) for key, field in value.items()}
    return _summarize_form_field(value, body.fields.get(wire_name))


def _summarize_form_field(value: Any, declared: Argument | None) -> Any:
    if declared and declared.is_styled_text:
        return value
    return list(map(_summarize_part, value)) if isinstance(value, list) else _summarize_part(value)


def _summarize_part(value: Any) -> Any:
    """A file's name, size and type. Any other value is returned as it is."""
    if not is_file_object(value):
        return value
    size = len(base64.b64decode("".join(value["base64"].split())))
    name = format_text(value["filename"], is_member=True) if value.get("filename") else "with no name"
    kind = f", {format_text(value['content_type'], is_member=True)}" if value.get("content_type") else ""
    return Remark(f"(file {name}, {size:,} bytes{kind})")
