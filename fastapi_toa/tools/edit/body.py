"""Builds an edit's request body from the change and the stored record. Refuses an edit that would lose a value."""

from typing import Any

from ...core.names import fold
from ...core.problems import Problem, excerpt, invalid_argument
from ...invoke.bind import ENCODED_BODY
from ...invoke.encoding import Content, body_for, encode_body
from ...redact.placeholder import HIDDEN, refuse_hidden
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.numbers import encode_exact
from ...values.pathset import WILDCARDS
from ...values.walk import Location
from .change import Change
from .fields import Edit, masked_fields_note
from .merge import NOTHING, Merge, Stored, is_mask

# The most paths in the `fields` member of a `cannot_keep_fields` error.
_MAX_LISTED_FIELDS = 200
# The members of a failed read's Problem that a model can act on.
_FORWARDED_MEMBERS = ("retry_after", "required_scopes")
_CANNOT_KEEP_CAUSE = (
    "a stored value looks masked, has a type that this tool does not accept, "
    "or is hidden in a list item that cannot be matched by id"
)


def needs_record(edit: Edit, change: Change) -> bool:
    """Whether the call must read the record before it writes.

    A PATCH reads only if it could otherwise lose something: the rest of an object, or a value hidden from the model.
    """
    if not edit.reader:
        return False
    if not edit.is_patch:
        return True
    clears_nested_field = any(len(path) > 1 for path in change.cleared)
    if clears_nested_field or HIDDEN.encode() in encode_exact(change.fields):
        return True
    return any(_patch_field_needs_record(edit, name, value) for name, value in change.fields.items())


def _patch_field_needs_record(edit: Edit, name: str, value: Any) -> bool:
    # A field that the model may not set is accepted only if it equals the stored value.
    if edit.is_set_by_server(name):
        return True
    shape = edit.body.fields.get(name)
    if shape is None:
        return not any(model.extras for model in edit.body.models)
    if (type(value) is dict and shape.models) or is_mask(name, value):
        return True
    if type(value) not in (dict, list):
        return False
    # A list or a map is replaced, so the record is needed only for the secrets inside it.
    is_in_hide_path = not edit.hidden_names.isdisjoint((fold(name), *WILDCARDS))
    return is_in_hide_path or any(_may_hold_secret(edit, inner) for inner in shape.descendants)


def write_arguments(edit: Edit, change: Change, record: Stored | Problem | None = None) -> dict[str, Any]:
    """Returns the arguments of the write, with the body already encoded.

    `record` is the stored record, NOTHING after a 404, the Problem if the read failed, or None if no read was needed.

    Raises a Problem if the write would lose a value, or has a field that the route does not accept.
    Raises UnknownField for a name that is neither an argument nor in the record.
    """
    if record is None:
        refuse_hidden(change.fields, edit.prefix)
        body = change.fields
    elif isinstance(record, Problem):
        body = _merged_body(edit, change, NOTHING, read_error=record)
    else:
        body = _merged_body(edit, change, record, read_error=None)
    has_record = isinstance(record, Stored) and record is not NOTHING
    for path in change.cleared:
        body = _with_null(edit, body, edit.body, path, path, has_record=has_record)
    body = body | edit.fixed_fields

    other_fixed = {name: value for name, value in edit.tool.fixed.items() if name not in edit.field_arguments}
    arguments = change.other_arguments | other_fixed
    declared = edit.signature.body
    if declared and body_for(declared, body) is not declared:
        # The route takes JSON or a form, and this body has a file, which needs the form.
        arguments[ENCODED_BODY] = encode_body(edit.signature, edit.whole_body_name, body)
    elif declared and (body or declared.required):
        arguments[ENCODED_BODY] = Content(declared.media_type, encode_exact(body))
    return arguments


def loss_warning(edit: Edit, change: Change, record: Stored | None = None) -> str:
    """The confirmation's warning about fields that the change may erase, or "" if there are none.

    With the `record`, the warning names the fields that are masked. Without it, those that might be.
    """
    paths = [path for path in edit.may_be_reset if path not in change.cleared and _is_omitted(edit, change, path)]
    if record:
        _, merge = _run_merge(edit, change, record, read_failed=False)
        paths += dict.fromkeys(map(_without_indexes, merge.masked))
    warnings = []
    if paths:
        warnings.append(f"These fields cannot be read, and may be reset: {edit.format_paths(paths)}.")
    maybe_masked = [name for name in edit.may_be_masked if name not in change.fields]
    if maybe_masked and not record and needs_record(edit, change):
        warnings.append(masked_fields_note(maybe_masked))
    return " ".join(warnings)


def _is_omitted(edit: Edit, change: Change, path: FieldPath) -> bool:
    """Whether the write may replace the object that has this field, without a value for the field."""
    if edit.is_patch and path[0] not in change.fields:
        return False
    value: Any = change.fields
    for name in path:
        if type(value) is not dict or name not in value:
            return True
        value = value[name]
    return False


def _merged_body(edit: Edit, change: Change, record: Stored, read_error: Problem | None) -> dict[str, Any]:
    """Merges the change into the record. Raises a Problem if that loses a value which the model was not warned of."""
    # The merge checks the values for "[hidden]", so only the keys are checked here.
    refuse_hidden(change.fields, edit.prefix, in_text=False)
    body, merge = _run_merge(edit, change, record, read_failed=read_error is not None)
    # A masked field may be left out if the tool's description warns of that, or if the model sent the mask itself.
    masked = [
        location
        for location in merge.masked
        if location[-1] not in edit.may_be_masked and not _is_given(edit, change, location)
    ]
    # The model asked to erase the cleared fields, and the description warns of the unreadable fields.
    expected_losses = change.cleared if read_error else [*change.cleared, *edit.unreadable]
    lost = dict.fromkeys(map(_without_indexes, (*merge.lost, *masked)))
    unexpected = [path for path in lost if not any(path[: len(parent)] == parent for parent in expected_losses)]
    if unexpected:
        raise _cannot_keep_error(edit, unexpected, read_error, has_masks=bool(masked))
    return body


def _run_merge(edit: Edit, change: Change, record: Stored, *, read_failed: bool) -> tuple[dict[str, Any], Merge]:
    """Returns the merged body, and the Merge, which lists the values that could not be kept."""
    assert edit.reader
    merge = Merge(
        edit.reader, edit.prefix, edit.may_be_secret, ignores_null=change.ignores_null, read_failed=read_failed
    )
    # To clear a field inside an object, a PATCH must send the rest of that object.
    keep_only = {path[0] for path in change.cleared if len(path) > 1} if edit.is_patch else None
    return merge.body(change.fields, record, edit.is_set_by_server, keep_only), merge


def _is_given(edit: Edit, change: Change, location: Location) -> bool:
    """Whether the change sets the field at this location, or a list that contains the field."""
    assert edit.reader
    value: Any = change.fields
    for name in location:
        if type(value) is not dict:
            break
        key = edit.reader.match_fields([str(name)], value).get(str(name))
        if key is None:
            return False
        value = value[key]
    return True


def _cannot_keep_error(edit: Edit, paths: list[FieldPath], read_error: Problem | None, *, has_masks: bool) -> Problem:
    if read_error:
        cause, advice = f"the record could not be read ({read_error})", "Try again later, or also send"
        if read_error.status == 422:
            advice = "Correct the arguments, or also send"
    else:
        cause, advice = _CANNOT_KEEP_CAUSE, "Send"
    names = edit.format_paths(paths)
    detail = f"Nothing was written: {cause}. {advice} the real values of these fields, which would be lost: {names}."
    if has_masks:
        detail += ' To leave a masked field out of the write, send "***" for it. The app may then erase that field.'
    members = {"fields": [excerpt(edit.dotted_path(path), 200) for path in paths[:_MAX_LISTED_FIELDS]]}
    if read_error:
        members |= {key: value for key, value in read_error.document.items() if key in _FORWARDED_MEMBERS}
    return Problem(409, excerpt(detail, 2000), code="cannot_keep_fields", members=members)


def _with_null(edit: Edit, value: Any, shape: Shape, rest: FieldPath, path: FieldPath, *, has_record: bool) -> Any:
    """Returns a copy of `value` with null at `rest`, which is the part of `path` that is still to follow.

    In a list, a number selects one item. A name applies to every item.
    """
    if not rest:
        return None
    if type(value) is list:
        if not (rest[0].isascii() and rest[0].isdecimal()):
            return [_with_null(edit, item, shape.items, rest, path, has_record=has_record) for item in value]
        # `int` raises an error for a very long number.
        index = int(rest[0][:9])
        if index >= len(value):
            cause = f"has {edit.dotted_path(path)!r}, but the list has no item at that index"
            raise invalid_argument(str(edit.clear_argument), cause)
        items = list(value)
        items[index] = _with_null(edit, value[index], shape.items, rest[1:], path, has_record=has_record)
        return items
    if type(value) is not dict:
        return value
    key, field = rest[0], shape.member(rest[0])
    if len(rest) > 1 and value.get(key) is None:
        # The stored record has no such object, so there is nothing to clear.
        if has_record:
            return value
        if not field.models:
            raise invalid_argument(
                str(edit.clear_argument),
                f"has {edit.dotted_path(path)!r}, so also send the whole value of {excerpt(key)}",
            )
        value = value | {key: {}}
    return value | {key: _with_null(edit, value.get(key), field, rest[1:], path, has_record=has_record)}


def _may_hold_secret(edit: Edit, shape: Shape) -> bool:
    """Whether an object may have a hidden field or a credential. In a map, any string may be a credential."""
    undeclared = [shape.map_values, *(model.extras for model in shape.models)]
    has_undeclared_strings = any(values and "string" in values.types for values in undeclared)
    return has_undeclared_strings or any(map(edit.may_be_secret, shape.fields))


def _without_indexes(location: Location) -> FieldPath:
    return tuple(part for part in location if isinstance(part, str))
