"""Turns the arguments of a call to an edit into a `Change`: the fields to set, and the fields to clear."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.problems import excerpt, invalid_argument
from ...redact.placeholder import HIDDEN, refuse_hidden
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.paths import split_path
from .fields import Edit

_MAX_CLEARED_PATHS = 200
_MAX_PATH_DEPTH = 30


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
        elif name != edit.clear_argument:
            # An extra field, or a field that was sent back from the record. The merge checks which.
            fields[name] = value
    refuse_hidden(other_arguments, ())
    if edit.clear_argument is None or edit.clear_argument not in given:
        return Change(other_arguments, fields, [], ignores_null=False)
    fields = _without_nulls(fields, edit.body)
    return Change(
        other_arguments,
        fields,
        _cleared_paths(edit, edit.clear_argument, given[edit.clear_argument], fields),
        ignores_null=True,
    )


def change_as_arguments(edit: Edit, change: Change) -> dict[str, Any]:
    """Turns a change back into the tool's arguments, without the nulls that are ignored."""
    arguments = dict(change.other_arguments)
    if edit.whole_body_name:
        arguments[edit.whole_body_name] = change.fields
    else:
        tool_names = {argument.wire_name: name for name, argument in edit.field_arguments.items()}
        arguments |= {tool_names.get(name, name): value for name, value in change.fields.items()}
    if change.cleared:
        arguments[str(edit.clear_argument)] = [edit.dotted_path(path) for path in change.cleared]
    return arguments


def _cleared_paths(edit: Edit, name: str, given: Any, fields: dict[str, Any]) -> list[FieldPath]:
    """Parses and checks the value of the `clear` argument, which this tool calls `name`."""
    texts = given or []
    if not isinstance(texts, list) or len(texts) > _MAX_CLEARED_PATHS or not all(type(text) is str for text in texts):
        raise invalid_argument(name, f'must be a list of at most {_MAX_CLEARED_PATHS} paths, such as ["note"]')
    paths = set()
    for text in texts:
        path = _body_path(edit, text)
        if HIDDEN in text or not _can_be_cleared(edit, path):
            raise invalid_argument(name, f"has {excerpt(text)!r}, which is not a field that can be null")
        if _given_value(fields, path) is not None:
            raise invalid_argument(name, f"has {excerpt(text)!r}, but the call also gives that field a value")
        paths.add(path)
    return sorted(paths)


def _body_path(edit: Edit, text: str) -> FieldPath:
    """Turns a dotted path in the tool's arguments into a path in the body."""
    first, *rest = split_path(text) or [""]
    if first == edit.whole_body_name and first not in edit.body.fields:
        return tuple(rest)
    if first in edit.field_arguments:
        first = edit.field_arguments[first].wire_name
    return (first, *rest)


def _can_be_cleared(edit: Edit, path: FieldPath) -> bool:
    if not path or len(path) > _MAX_PATH_DEPTH:
        return False
    if edit.is_set_by_server(path[0]) or not edit.tool.withheld.isdisjoint(path):
        return False
    shape = edit.body
    for part in path:
        if part.isascii() and part.isdecimal() and "array" in shape.types:
            shape = shape.items
        elif "object" in shape.types:
            shape = shape.member(part)
        else:
            # A name after a list means that field of every item.
            shape = shape.items.member(part)
    return shape.takes_null


def _given_value(fields: dict[str, Any], path: FieldPath) -> Any:
    """The value that the call gives at a path, or None. Lists are not searched."""
    value: Any = fields
    for part in path:
        value = value.get(part) if type(value) is dict else None
    return value


def _without_nulls(value: Any, shape: Shape) -> Any:
    """Drops the null fields of declared objects, and any object that had only null fields.

    A map (an object with no declared fields) keeps its nulls, because there null is a value.
    """
    if type(value) is not dict or not shape.models:
        return value
    kept = {}
    for key, member in value.items():
        cleaned = _without_nulls(member, shape.member(key))
        had_only_nulls = cleaned == {} and member != {}
        if cleaned is not None and not had_only_nulls:
            kept[key] = cleaned
    return kept
