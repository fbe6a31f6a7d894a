"""Makes the request of an edit from a change and the stored record, or refuses one that would lose a value."""

from functools import partial
from typing import Any

from ...core.names import fold
from ...core.problems import Problem, excerpt, invalid_argument
from ...invoke.bind import ENCODED_BODY
from ...invoke.encoding import Content, body_for, encode_body
from ...redact.placeholder import HIDDEN, refuse_hidden
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.numbers import encode_exact
from ...values.walk import Location
from .change import Change
from .fields import Edit, masked_fields_note
from .merge import NOTHING, Merge, Stored, is_mask

_MAX_LISTED_FIELDS = 200
# What a model can act on, of a read that failed.
_PASSED_ON = ("retry_after", "required_scopes")


def needs_record(edit: Edit, change: Change) -> bool:
    """A PATCH reads only for what it would otherwise lose: the rest of an object, or a value that was not shown."""
    if not edit.reader or not edit.is_patch:
        return edit.reader is not None
    if any(len(path) > 1 for path in change.cleared) or HIDDEN.encode() in encode_exact(change.fields):
        return True
    for name, value in change.fields.items():
        if (shape := edit.body.fields.get(name)) is None or edit.is_set_by_server(name):
            if edit.is_set_by_server(name) or not any(model.extras for model in edit.body.models):
                return True
        elif (
            (type(value) is dict and shape.models)
            or is_mask(name, value)
            or (
                type(value) in (dict, list)
                and (
                    not edit.hidden_names.isdisjoint((fold(name), "*", "**"))
                    or any(map(partial(_may_hold_secret, edit), shape.descendants))
                )
            )
        ):
            return True
    return False


def write_arguments(edit: Edit, change: Change, found: Stored | Problem | None = None) -> dict[str, Any]:
    """The arguments of the write. `found` is the record, or why it could not be read, or None if it is not needed.

    Raises a Problem where the write would lose a value, or holds one that the route does not take.
    Raises UnknownField for a name that is neither an argument nor in the record.
    """
    if found is None:
        refuse_hidden(change.fields, edit.prefix)
        body = change.fields
    elif isinstance(found, Problem):
        body = _merged_body(edit, change, NOTHING, found)
    else:
        body = _merged_body(edit, change, found, None)
    for path in change.cleared:
        body = _with_null(edit, body, edit.body, path, path, is_read=isinstance(found, Stored) and found is not NOTHING)
    body = body | edit.fixed_fields
    declared = edit.signature.body
    arguments = change.others | {k: v for k, v in edit.tool.fixed.items() if k not in edit.field_arguments}
    if declared and body_for(declared, body) is not declared:
        arguments[ENCODED_BODY] = encode_body(edit.signature, edit.whole_body_name, body)
    elif declared and (body or declared.required):
        arguments[ENCODED_BODY] = Content(declared.media_type, encode_exact(body))
    return arguments


def loss_warning(edit: Edit, change: Change, record: Stored | None = None) -> str:
    """What a person must know of the fields that a change may erase. Only the `record` tells which are masks."""
    paths = _unreadable_and_left_out(edit, change)
    if record:
        paths += dict.fromkeys(map(_names_in, _run_merge(edit, change, record, is_unread=False)[1].masked))
    text = f"These fields cannot be read, and may be reset: {edit.named(paths)}." if paths else ""
    names = [name for name in edit.may_be_masked if name not in change.fields]
    return (
        f"{text} {masked_fields_note(names)}".strip() if names and not record and needs_record(edit, change) else text
    )


def _unreadable_and_left_out(edit: Edit, change: Change) -> list[FieldPath]:
    def is_left_out(path: FieldPath) -> bool:
        value: Any = change.fields
        for name in path:
            if type(value) is not dict:
                return True
            if name not in value:
                return not (edit.is_patch and value is change.fields)
            value = value[name]
        return False

    return [path for path in edit.may_be_reset if path not in change.cleared and is_left_out(path)]


def _merged_body(edit: Edit, change: Change, record: Stored, failure: Problem | None) -> dict[str, Any]:
    refuse_hidden(change.fields, edit.prefix, in_text=False)
    body, merge = _run_merge(edit, change, record, is_unread=failure is not None)
    # A mask is left out only where the model has been told of that, or has named the field itself.
    masked = [at for at in merge.masked if at[-1] not in edit.may_be_masked and not _is_given(edit, change, at)]
    excused = [*change.cleared, *([] if failure else edit.unreadable)]
    lost = dict.fromkeys(map(_names_in, (*merge.lost, *masked)))
    if paths := [path for path in lost if not any(path[: len(each)] == each for each in excused)]:
        raise _cannot_keep(edit, paths, failure, has_masks=bool(masked))
    return body


def _run_merge(edit: Edit, change: Change, record: Stored, *, is_unread: bool) -> tuple[dict[str, Any], Merge]:
    assert edit.reader
    merge = Merge(edit.reader, edit.prefix, edit.may_be_secret, null_keeps=change.null_keeps, is_unread=is_unread)
    only = {path[0] for path in change.cleared if len(path) > 1} if edit.is_patch else None
    return merge.body(change.fields, record, edit.is_set_by_server, only), merge


def _is_given(edit: Edit, change: Change, at: Location) -> bool:
    """Whether a change gives the field at this location, or the list that holds it."""
    assert edit.reader
    value: Any = change.fields
    for name in at:
        if type(value) is not dict:
            break
        if (key := edit.reader.matched([str(name)], value).get(str(name))) is None:
            return False
        value = value[key]
    return True


def _cannot_keep(edit: Edit, paths: list[FieldPath], failure: Problem | None, *, has_masks: bool) -> Problem:
    if failure:
        cause, advice = f"The record could not be read ({failure})", "Try again later, or give"
    else:
        cause, advice = "Some stored values cannot be sent back, or matched by id to a list's member", "Give"
    detail = f"{cause}, so nothing was written. {advice} these fields too, which would be lost: {edit.named(paths)}."
    if has_masks:
        detail += ' Giving "***" for one that reads as a mask leaves it out of the write, and the app may erase it.'
    members = {"fields": [excerpt(edit.dotted(path), 200) for path in paths[:_MAX_LISTED_FIELDS]]}
    passed_on = {key: value for key, value in failure.document.items() if key in _PASSED_ON} if failure else {}
    return Problem(409, excerpt(detail, 2000), code="cannot_keep_fields", members=members | passed_on)


def _with_null(edit: Edit, value: Any, shape: Shape, rest: FieldPath, path: FieldPath, *, is_read: bool) -> Any:
    """A copy with null at a path, which passes through a list to one member by its position, or else to all."""
    if not rest:
        return None
    if type(value) is list:
        index = int(rest[0][:9]) if rest[0].isascii() and rest[0].isdecimal() else None
        if index is not None and index >= len(value):
            raise invalid_argument(str(edit.clear), f"has {edit.dotted(path)!r}, which is past its list's end")
        onward = rest if index is None else rest[1:]
        return [
            _with_null(edit, each, shape.items, onward, path, is_read=is_read) if index in (None, position) else each
            for position, each in enumerate(value)
        ]
    if type(value) is not dict:
        return value
    key, field = rest[0], shape.member(rest[0])
    if len(rest) > 1 and value.get(key) is None:
        # A record that was read has no such object, and so nothing to clear.
        if is_read:
            return value
        if not field.models:
            raise invalid_argument(str(edit.clear), f"has {edit.dotted(path)!r}; give {excerpt(key)} whole too")
        value = value | {key: {}}
    return value | {key: _with_null(edit, value.get(key), field, rest[1:], path, is_read=is_read)}


def _may_hold_secret(edit: Edit, shape: Shape) -> bool:
    """Whether an object may have a hidden field or a credential. In a free map, any text may be one."""
    others = [shape.map_values, *(model.extras for model in shape.models)]
    return any(map(edit.may_be_secret, shape.fields)) or any(each and "string" in each.types for each in others)


def _names_in(location: Location) -> FieldPath:
    return tuple(part for part in location if isinstance(part, str))
