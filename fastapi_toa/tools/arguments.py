"""Turns what the model sent into the route's arguments, allowing for the different ways in which hosts send them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..core import jsontext
from ..core.problems import invalid_argument
from ..invoke.bind import unknown_arguments
from ..redact.marks import may_hold_mark, refuse_marks
from ..redact.placeholder import HIDDEN
from ..routes.sensitive import refuse_flags
from ..routes.signature import IN_BODY, Argument, Place
from ..schema.shape import Shape
from .catalog.definition import Definition
from .edit.fields import Edit

_CONTAINERS = frozenset({"object", "array"})
# A model that sends these to a tool that lacks them has confused it with another tool. They are not extra fields.
_WRAPPERS = frozenset({"body", "request_body", "query", "arguments", "params"})
_OPTIONS = frozenset({"fields", "pick", "clear", "text_edits"})


def route_arguments(definition: Definition, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the route's arguments and an edit's options. Raises a Problem for an unknown or invalid argument."""
    offered, edit = definition.arguments, definition.edit
    arguments, unknown = {}, []
    for name, value in given.items():
        if argument := offered.get(name):
            if value or not _is_left_out(definition, argument, value):
                arguments[name] = _clean_value(definition, argument, value)
                if edit and argument.place is Place.FIELD and _is_emptied(value, arguments[name]):
                    del arguments[name]
        elif edit and name in edit.options:
            arguments[name] = decode_json_text(name, value)
        elif name in definition.result_arguments:
            # `plan_result` reads `fields` and `pick`.
            continue
        elif _accepts_undeclared(definition, name, value):
            arguments[name] = value
            if not edit and not definition.operation.read_only:
                refuse_marks({name: value}, ())
        else:
            unknown.append(name)
    if unknown:
        raise unknown_arguments(unknown, definition.input_schema["properties"])
    if definition.tool.withheld:
        refuse_flags(arguments, definition.tool.withheld)
    return arguments


def decode_json_text(name: str, value: Any) -> Any:
    """Decodes an object or array that a client sent as JSON text, with the same checks as the request's own JSON."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        inner = json.loads(value)
    except RecursionError:
        raise invalid_argument(name, jsontext.TOO_DEEP) from None
    except ValueError as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "an integer has too many digits"
        raise invalid_argument(name, f"is a string that is not valid JSON: {cause}") from None
    if reason := jsontext.why_invalid({name: inner}):
        raise invalid_argument(name, reason)
    return inner


def decode_arguments(given: Any) -> dict[str, Any]:
    """A call's `arguments`, which some clients send as JSON text. Raises a Problem if they are not an object."""
    if isinstance(given, str) and given.strip() in ("", "null"):
        return {}
    arguments = decode_json_text("arguments", given)
    if not isinstance(arguments, dict):
        raise invalid_argument("arguments", "must be an object, or a JSON string that starts with {")
    return arguments


def _is_left_out(definition: Definition, argument: Argument, value: Any) -> bool:
    is_optional = not argument.required or bool(definition.edit and definition.edit.is_optional(argument))
    shape = definition.operation.signature.shapes[argument.tool_name]
    return is_optional and _is_placeholder(value, shape, definition.operation.read_only)


def _is_placeholder(value: Any, shape: Shape, is_read: bool) -> bool:
    """Whether a host sent this value for an optional field that its model left out.

    A write sends "" as given. Dropping it could remove a filter, or ignore an attempt to clear a field.
    """
    if value is None:
        return not shape.takes_null
    return is_read and value == "" and not shape.takes_empty_text


def _clean_value(definition: Definition, argument: Argument, value: Any) -> Any:
    name, edit = argument.tool_name, definition.edit if argument.place in IN_BODY else None
    # An edit checks for marks such as `[hidden]` itself, since it knows which values were sent back unchanged.
    refuses_marks = not edit and not definition.operation.read_only
    if type(value) is str:
        if "string" not in argument.types and argument.types & _CONTAINERS and not value.startswith(HIDDEN):
            value = decode_json_text(name, value)
        if type(value) is str and refuses_marks and may_hold_mark(value):
            refuse_marks(value, (name,))
    if type(value) in (dict, list):
        text = jsontext.encode(value)
        if refuses_marks and may_hold_mark(text.decode()):
            refuse_marks(value, (name,))
        if b"null" in text or b'""' in text:
            shape = definition.operation.signature.shapes[name]
            value = _without_placeholders(value, shape, edit, definition.operation.read_only)
        if definition.fixed:
            definition.fixed.check_members(argument, value)
    return value


def _without_placeholders(value: Any, shape: Shape, edit: Edit | None, is_read: bool) -> Any:
    if type(value) is list and shape.choices:
        return [_without_placeholders(item, shape.items, edit, is_read) for item in value]
    if type(value) is not dict or not shape.choices:
        return value
    kept = {}
    for key, member in value.items():
        field = shape.member(key)
        is_optional = key in shape.optional or bool(edit and edit.reader and key in shape.fields)
        if member or not is_optional or not _is_placeholder(member, field, is_read):
            kept[key] = _without_placeholders(member, field, edit, is_read)
            if edit and is_optional and _is_emptied(member, kept[key]):
                del kept[key]
    return kept


def _is_emptied(given: Any, cleaned: Any) -> bool:
    """Whether an object held only placeholders. It is then left out, since `{}` would reset it to its defaults."""
    return type(given) is dict and bool(given) and not cleaned


def _accepts_undeclared(definition: Definition, name: str, value: Any) -> bool:
    """Whether an undeclared name is an extra field of the body, or may be a field of the record being edited."""
    signature, edit = definition.operation.signature, definition.edit
    if not signature.body or signature.body.extras is False:
        return bool(edit and edit.may_be_sent_back(name))
    is_structured = value is None or type(value) in (dict, list) or str(value).lstrip().startswith("{")
    if name in _OPTIONS or (name in _WRAPPERS and is_structured):
        return False
    if definition.fixed and definition.fixed.covers_field(name):
        return bool(edit and edit.may_be_sent_back(name))
    return name not in signature.by_name
