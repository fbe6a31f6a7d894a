"""Turns the arguments of a call to an edit into a `Change`: the fields to set, and the fields to clear."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.problems import excerpt, invalid_argument
from ...redact.placeholder import HIDDEN, refuse_hidden
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.paths import split_path
from .fields import MAX_NAMED_FIELDS, Edit

_MAX_CLEARED_PATHS = 200


@dataclass(slots=True, repr=False)
class Change:
    """What one call to an edit asks for."""

    # The arguments outside the body, such as path and query parameters.
    other_arguments: dict[str, Any]
    # The values to set, by their names in the body.
    fields: dict[str, Any]
    # The paths in the body to set to null.
    cleared: list[FieldPath]
    # True if the call has the `clear` argument. A null field then means "leave unchanged". Such nulls are already
    # removed from `fields`, except inside lists, where the merge handles them.
    ignores_null: bool


def read_change(edit: Edit, given: Mapping[str, Any]) -> Change | None:
    """Splits a call's arguments into a Change. Returns None if the model sent a body that is not an object."""
    other_arguments, fields = {}, {}
    for name, value in given.items():
        if name == edit.whole_body_name:
            if not isinstance(value, dict | None):
                refuse_hidden(given, ())
                return None
            fields = value or {}
        elif name in edit.field_arguments and name not in edit.tool.fixed:
            fields[edit.field_arguments[name].wire_name] = value
        elif name in edit.signature.by_tool_name and name not in edit.tool.fixed:
            other_arguments[name] = value
        elif name != edit.clear:
            # An extra field, or a field that was sent back from the record. The merge checks which.
            fields[name] = value
    refuse_hidden(other_arguments, ())
    if edit.clear is None or edit.clear not in given:
        return Change(other_arguments, fields, [], ignores_null=False)
    fields = _without_nulls(fields, edit.body)
    return Change(
        other_arguments, fields, _cleared_paths(edit, edit.clear, given[edit.clear], fields), ignores_null=True
    )


def change_as_arguments(edit: Edit, change: Change) -> dict[str, Any]:
    """Turns a change back into the tool's arguments, without the nulls that are ignored."""
    names = {each.wire_name: name for name, each in edit.field_arguments.items()}
    fields = (
        {edit.whole_body_name: change.fields}
        if edit.whole_body_name
        else {names.get(k, k): v for k, v in change.fields.items()}
    )
    cleared = {str(edit.clear): list(map(edit.dotted_path, change.cleared))} if change.cleared else {}
    return change.other_arguments | fields | cleared


def _cleared_paths(edit: Edit, name: str, given: Any, fields: dict[str, Any]) -> list[FieldPath]:
    given = given or []
    if not isinstance(given, list) or len(given) > _MAX_CLEARED_PATHS or not all(type(each) is str for each in given):
        raise invalid_argument(name, f'must be a list of at most {_MAX_CLEARED_PATHS} paths, such as ["note"]')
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
            raise invalid_argument(name, f"has {excerpt(text)!r}, which is not a field that can be null")
        if value is not None:
            raise invalid_argument(name, f"has {excerpt(text)!r}, but the call also gives that field a value")
        paths.append(tuple(parts))
    return sorted(set(paths))


def _without_nulls(value: Any, shape: Shape) -> Any:
    """Drops the null fields of declared objects, and any object that had only null fields.

    A map (an object with no declared fields) keeps its nulls, because there null is a value.
    """
    if type(value) is not dict or not shape.models:
        return value
    kept = {}
    for key, member in value.items():
        inner = _without_nulls(member, shape.member(key))
        if inner is not None and not (inner == {} and member):
            kept[key] = inner
    return kept
