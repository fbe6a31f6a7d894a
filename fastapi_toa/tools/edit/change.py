"""Reads the arguments of a call to an edit as a change: the fields to set, and the fields to clear."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.problems import excerpt, invalid_argument
from ...redact.placeholder import HIDDEN, refuse_hidden
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.paths import split_path
from .fields import MAX_NAMED_FIELDS, Edit

_MOST_CLEARED = 200


@dataclass(slots=True, repr=False)
class Change:
    """What one call asks for: the body's `fields` by the route's names, and the paths to set to null.

    `others` are its arguments outside the body. With `null_keeps`, a null in a list's member leaves that field alone.
    """

    others: dict[str, Any]
    fields: dict[str, Any]
    cleared: list[FieldPath]
    null_keeps: bool


def read_change(edit: Edit, given: Mapping[str, Any]) -> Change | None:
    """Sorts the tidied arguments of a call. None where the body is given as something other than an object."""
    others, fields = {}, {}
    for name, value in given.items():
        if name == edit.whole_body_name:
            if not isinstance(value, dict | None):
                refuse_hidden(given, ())
                return None
            fields = value or {}
        elif name in edit.field_arguments and name not in edit.tool.fixed:
            fields[edit.field_arguments[name].wire_name] = value
        elif name in edit.signature.by_tool_name and name not in edit.tool.fixed:
            others[name] = value
        elif name != edit.clear:
            fields[name] = value
    refuse_hidden(others, ())
    if edit.clear is None or edit.clear not in given:
        return Change(others, fields, [], null_keeps=False)
    fields = _without_nulls(fields, edit.body)
    return Change(others, fields, _cleared_paths(edit, edit.clear, given[edit.clear], fields), null_keeps=True)


def change_as_arguments(edit: Edit, change: Change) -> dict[str, Any]:
    """A change under the tool's names for its arguments, without the nulls that mean nothing."""
    names = {each.wire_name: name for name, each in edit.field_arguments.items()}
    fields = (
        {edit.whole_body_name: change.fields}
        if edit.whole_body_name
        else {names.get(k, k): v for k, v in change.fields.items()}
    )
    cleared = {str(edit.clear): list(map(edit.dotted, change.cleared))} if change.cleared else {}
    return change.others | fields | cleared


def _cleared_paths(edit: Edit, name: str, given: Any, fields: dict[str, Any]) -> list[FieldPath]:
    given = given or []
    if not isinstance(given, list) or len(given) > _MOST_CLEARED or not all(type(each) is str for each in given):
        raise invalid_argument(name, f'must be a list of at most {_MOST_CLEARED} paths, such as ["note"]')
    paths: list[FieldPath] = []
    for text in given:
        parts = list(split_path(text) or [""])
        if parts[0] == edit.whole_body_name and parts[0] not in edit.body.fields:
            parts = parts[1:]
        elif parts[0] in edit.field_arguments:
            parts[0] = edit.field_arguments[parts[0]].wire_name
        shape = edit.body
        value: Any = fields
        for part in parts[:MAX_NAMED_FIELDS]:
            is_index = part.isascii() and part.isdecimal() and "array" in shape.types
            shape = shape.items if is_index else (shape if "object" in shape.types else shape.items).member(part)
            value = value.get(part) if type(value) is dict else None
        is_closed = not parts or edit.is_set_by_server(parts[0]) or not edit.tool.withheld.isdisjoint(parts)
        if is_closed or len(parts) > MAX_NAMED_FIELDS or not shape.takes_null or HIDDEN in text:
            raise invalid_argument(name, f"has {excerpt(text)!r}, which is no field that can be null")
        if value is not None:
            raise invalid_argument(name, f"has {excerpt(text)!r}, which is also given a value")
        paths.append(tuple(parts))
    return sorted(set(paths))


def _without_nulls(value: Any, shape: Shape) -> Any:
    """Drops the nulls of declared objects, and each object that had nothing else. In a free map, null is a value."""
    if type(value) is not dict or not shape.models:
        return value
    kept = {}
    for key, member in value.items():
        inner = _without_nulls(member, shape.member(key))
        if inner is not None and not (inner == {} and member):
            kept[key] = inner
    return kept
