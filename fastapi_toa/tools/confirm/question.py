"""The question that a user is asked about a call, with every argument that the model gave."""

from __future__ import annotations

import base64
import json
from string import Formatter
from typing import Any

from ...core.approvals import Question
from ...core.problems import Problem
from ...invoke.encoding import body_for
from ...routes.signature import FILE, IN_BODY, Argument, Place
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..edit.body import loss_warning
from .digests import canonical_arguments, digest_of
from .text import spell_out_invisible

LONGEST_QUESTION = 10_000


def question_for(call: BoundCall) -> Question:
    """Raises a Problem if the call would be refused, or if its arguments are too long to show."""
    definition, arguments, change = call.definition, call.given, call.change
    tool, bound = definition.tool, call.request_parts()
    texts = {name: _as_text(definition, name, value) for name, value in arguments.items()}
    if sum(map(len, (*texts, *texts.values()))) > LONGEST_QUESTION:
        raise _too_long()
    shown = {name: spell_out_invisible(text) for name, text in texts.items()}
    in_sentence = dict.fromkeys(definition.arguments, "(not given)") | {
        name: text[1:-1] if isinstance(arguments[name], str) else text for name, text in shown.items()
    }
    # Not by `format`, which would read an argument called `0` as a position.
    parts = Formatter().parse(tool.question or "")
    sentence = "".join(literal + (in_sentence[name] if name else "") for literal, name, _, _ in parts)
    target = [str(definition.operation), tool.name, tool.fixed]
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
        digest=digest_of([target, head, body, bool(change and change.null_keeps)]),
        denial_digest=digest_of([target, canonical_arguments(definition, arguments)]),
        title=spell_out_invisible(definition.title),
        note=spell_out_invisible(loss_warning(definition.edit, change)) if definition.edit and change else "",
    )


def unavailable(cause: str) -> Problem:
    detail = f"This tool runs only after a person confirms the call, and {cause}. Nothing ran."
    return Problem(403, detail, code="confirmation_unavailable")


def _too_long() -> Problem:
    return unavailable(f"its arguments are too long to show: the limit is {LONGEST_QUESTION} characters")


def _name_as_text(name: str, definition: Definition) -> str:
    """The name of an extra field is the model's text too."""
    return name if name in definition.input_schema["properties"] else spell_out_invisible(_json(name))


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
