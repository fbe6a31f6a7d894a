"""Turns the arguments of a call to an edit into a `Change`: the fields to set, to clear, or to change in part."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.problems import excerpt, invalid_argument
from ...invoke.encoding import is_file_object
from ...redact.marks import refuse_marked_text, refuse_marks
from ...redact.placeholder import HIDDEN
from ...routes.records import FieldPath, allows_any_key
from ...schema.shape import Shape
from ...values.paths import DottedPath, split_path
from .fields import LIST_MODES, Edit
from .paths import PathChange
from .text import TextEdit

_MAX_PATHS = 200
_MAX_PATH_DEPTH = 30


@dataclass(slots=True, repr=False)
class Change:
    """What one call to an edit asks for."""

    # The arguments outside the body, such as path and query parameters.
    other_arguments: dict[str, Any]
    # The values to set, by their names in the body.
    fields: dict[str, Any]
    paths: tuple[PathChange, ...]
    # What to do with the lists in `fields`: one of LIST_MODES.
    list_mode: str
    # True if the call has the `clear` argument. A null field then means "leave unchanged". Such nulls are already
    # removed from `fields`, except inside lists, where the merge handles them.
    ignores_null: bool

    @property
    def top_level_names(self) -> set[str]:
        return {*self.fields, *(name for path in self.paths for name in path.rest.names[:1])}


def read_change(edit: Edit, given: Mapping[str, Any]) -> Change | None:
    """Splits a call's arguments into a Change. Returns None if the model sent a body that is not an object."""
    other_arguments, options = {}, {}
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if name in edit.options:
            options[edit.options[name]] = value
        elif name == edit.whole_body_name:
            if not isinstance(value, dict | None) or (edit.signature.raw_body and is_file_object(value)):
                refuse_marks(given, ())
                return None
            fields |= value or {}
        elif name in edit.field_arguments and name not in edit.tool.fixed:
            fields[edit.field_arguments[name].wire_name] = value
        elif name in edit.signature.by_tool_name and name not in edit.tool.fixed:
            other_arguments[name] = value
        else:
            # An extra field, or a field that was sent back from the record. The merge checks which.
            fields[name] = value
    refuse_marks(other_arguments, ())
    if "clear" in options:
        fields = _without_nulls(fields, edit.body)
    paths = (*_cleared_paths(edit, options.get("clear")), *_text_edits(edit, options.get("text_edits")))
    if edit.signature.raw_body and not (fields or paths):
        # The route may take the request only for its headers, and expect no body.
        return None
    return Change(other_arguments, fields, paths, _list_mode(edit, options.get("lists")), "clear" in options)


def change_as_arguments(edit: Edit, change: Change) -> dict[str, Any]:
    """Turns a change back into the tool's arguments, without the nulls and the options that have no effect."""
    arguments = dict(change.other_arguments)
    if edit.whole_body_name:
        arguments[edit.whole_body_name] = change.fields
    else:
        tool_names = {argument.wire_name: name for name, argument in edit.field_arguments.items()}
        arguments |= {tool_names.get(name, name): value for name, value in change.fields.items()}
    options = {
        "clear": [path.text for path in change.paths if not path.text_edit],
        "text_edits": [{"field": path.text, **path.text_edit._asdict()} for path in change.paths if path.text_edit],
        "lists": None if change.list_mode == "replace" else change.list_mode,
    }
    return arguments | {edit.option_name(option): value for option, value in options.items() if value}


def _list_mode(edit: Edit, given: Any) -> str:
    if given in (None, ""):
        return "replace"
    if given not in LIST_MODES:
        raise invalid_argument(edit.option_name("lists"), 'must be "replace", "add" or "remove"')
    return str(given)


def _cleared_paths(edit: Edit, given: Any) -> list[PathChange]:
    name, texts = edit.option_name("clear"), given or []
    if not isinstance(texts, list) or len(texts) > _MAX_PATHS or not all(type(text) is str for text in texts):
        raise invalid_argument(name, f'must be a list of at most {_MAX_PATHS} paths, such as ["note"]')
    cleared = []
    for text in sorted(set(texts)):
        path = _body_path(edit, text)
        if not text or HIDDEN in text or not _is_offered(edit, path) or not _can_be_cleared(edit.body, path):
            raise invalid_argument(
                name, f"has {excerpt(text)!r}, which is not a field that can be null, or a map's key"
            )
        cleared.append(PathChange(name, text, DottedPath(path)))
    return cleared


def _text_edits(edit: Edit, given: Any) -> list[PathChange]:
    name, entries = edit.option_name("text_edits"), given or []
    if not isinstance(entries, list) or len(entries) > _MAX_PATHS or not all(map(_is_text_edit, entries)):
        example = '[{"field": "text", "old": "teh", "new": "the"}]'
        raise invalid_argument(name, f"must be a list of at most {_MAX_PATHS} objects of three strings: {example}")
    changes = []
    for index, entry in enumerate(entries):
        path = _body_path(edit, entry["field"])
        if not path or not _is_offered(edit, path):
            raise invalid_argument(name, f"has {excerpt(entry['field'])!r}, which is not a text field")
        refuse_marked_text(entry["new"], (name, index, "new"))
        changes.append(PathChange(name, entry["field"], DottedPath(path), TextEdit(entry["old"], entry["new"])))
    return changes


def _is_text_edit(entry: Any) -> bool:
    has_keys = type(entry) is dict and entry.keys() == {"field", "old", "new"}
    return has_keys and all(type(value) is str for value in entry.values())


def _body_path(edit: Edit, text: str) -> FieldPath:
    """Turns a dotted path in the tool's arguments into a path in the body."""
    first, *rest = split_path(text) or [""]
    if first == edit.whole_body_name and first not in edit.body.fields:
        return tuple(rest)
    if first in edit.field_arguments:
        first = edit.field_arguments[first].wire_name
    return (first, *rest)


def _is_offered(edit: Edit, path: FieldPath) -> bool:
    is_refused = bool(path) and edit.is_set_by_server(path[0])
    return len(path) <= _MAX_PATH_DEPTH and not is_refused and edit.tool.withheld.isdisjoint(path)


def _can_be_cleared(shape: Shape, path: FieldPath) -> bool:
    """Whether the path may lead to a field that takes null, to a map, or into a map. Only the record can tell more."""
    for part in path:
        if "object" not in shape.types:
            # A number after a list means one item, and a name means that field of every item.
            shape = shape.items
            if part.isascii() and part.isdecimal():
                continue
        if part not in shape.fields:
            return allows_any_key(shape)
        shape = shape.fields[part]
    return shape.map_values is not None or (bool(path) and shape.takes_null)


def _without_nulls(value: Any, shape: Shape) -> Any:
    """Drops the null fields of declared objects, and any object that had only null fields.

    A map (an object with no declared fields) keeps its nulls, because there null is a value.
    """
    if type(value) is not dict:
        return value
    kept = {}
    for key, member in value.items():
        cleaned = _without_nulls(member, shape.member(key))
        had_only_nulls = cleaned == {} and member != {}
        if not shape.models or (cleaned is not None and not had_only_nulls):
            kept[key] = cleaned
    return kept
