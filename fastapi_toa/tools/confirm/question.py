"""Builds the question that asks a user to confirm a call. The question shows every argument that the model sent."""

from __future__ import annotations

import base64
import json
from string import Formatter
from typing import Any

from ...core.approvals import Question
from ...core.problems import Problem
from ...invoke.encoding import body_for, is_file_object
from ...routes.signature import IN_BODY, Argument, Place
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..edit.body import expected_loss_warning
from ..identity import digest_of
from .canonical import canonical_arguments
from .text import spell_out_invisible

_MAX_ARGUMENTS_LENGTH = 10_000


def build_question(call: BoundCall) -> Question:
    """Builds the question. Raises a Problem if the call would be refused, or its arguments are too long to show."""
    definition, arguments, change = call.definition, call.given, call.change
    request = call.request_parts()
    texts = {name: _format_argument(definition, name, value) for name, value in arguments.items()}
    if sum(len(name) + len(text) for name, text in texts.items()) > _MAX_ARGUMENTS_LENGTH:
        raise confirmation_unavailable(
            f"its arguments are too long to show: the limit is {_MAX_ARGUMENTS_LENGTH} characters"
        )
    shown = {name: spell_out_invisible(text) for name, text in texts.items()}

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
        text=_fill_template(call, shown),
        arguments=tuple((_format_name(name, definition), text) for name, text in shown.items()),
        digest=digest_of([target, head, body, bool(change and change.ignores_null)]),
        denial_digest=digest_of([target, canonical_arguments(definition, arguments)]),
        title=spell_out_invisible(definition.title),
        note=spell_out_invisible(expected_loss_warning(definition.edit, change)) if definition.edit and change else "",
    )


def confirmation_unavailable(cause: str) -> Problem:
    """The error for a call that needs a confirmation when the user cannot be asked."""
    detail = f"This tool runs only after the user confirms the call, and {cause}. Nothing ran."
    return Problem(403, detail, code="confirmation_unavailable")


def _fill_template(call: BoundCall, shown: dict[str, str]) -> str:
    """Puts the formatted arguments into the tool's question. Strings go in without their quotes."""
    values = dict.fromkeys(call.definition.arguments, "(not given)")
    for name, text in shown.items():
        values[name] = text[1:-1] if isinstance(call.given[name], str) else text
    # `str.format` would treat an argument named `0` as a position.
    parts = Formatter().parse(call.definition.tool.question or "")
    return "".join(literal + (values[name] if name else "") for literal, name, _, _ in parts)


def _format_name(name: str, definition: Definition) -> str:
    """Quotes and escapes the name of an extra field, because the model chose that name."""
    return name if name in definition.input_schema["properties"] else spell_out_invisible(_json(name))


def _format_argument(definition: Definition, name: str, value: Any) -> str:
    """Formats a value as JSON. A file is summarized, but only where the route really receives it as a file."""
    body, argument = definition.operation.signature.body, definition.arguments.get(name)
    place = argument.place if argument else Place.FIELD
    if body is None or place not in IN_BODY:
        return _json(value)
    wire_name = argument.wire_name if argument else name
    body = body_for(body, value if place is Place.WHOLE_BODY else {wire_name: value})
    if body.encoding == "bytes":
        return _format_part(value)
    if body.media_type != "multipart/form-data":
        return _json(value)
    if place is Place.WHOLE_BODY and isinstance(value, dict):
        fields = (f"{_json(key)}: {_format_form_field(field, body.fields.get(key))}" for key, field in value.items())
        return "{" + ", ".join(fields) + "}"
    return _format_form_field(value, body.fields.get(wire_name))


def _format_form_field(value: Any, declared: Argument | None) -> str:
    if declared and declared.is_styled_text:
        return _json(value)
    return f"[{', '.join(map(_format_part, value))}]" if isinstance(value, list) else _format_part(value)


def _format_part(value: Any) -> str:
    """Summarizes a file by its name, size and type. Formats any other value as JSON."""
    if not is_file_object(value):
        return _json(value)
    size = len(base64.b64decode("".join(value["base64"].split())))
    kind = f", {_json(value['content_type'])}" if value.get("content_type") else ""
    return f"file {_json(value.get('filename') or 'file')} ({size} bytes{kind})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
