"""Builds an edit's request body from the change and the stored record. Refuses an edit that would lose a value."""

from typing import Any

from ...core.names import fold
from ...core.problems import Problem, excerpt, invalid_at
from ...invoke.bind import ENCODED_BODY
from ...invoke.encoding import Content, body_for, encode_body
from ...redact.marks import may_hold_mark
from ...redact.members import names_a_value
from ...routes.records import FieldPath
from ...schema.shape import Shape
from ...values.numbers import Number, encode_exact
from ...values.pathset import WILDCARDS
from .change import Change
from .fields import Edit, is_command, without_indexes
from .masks import has_possible_mask
from .merge import Merge
from .stored import UNKNOWN, Stored
from .uncover import may_rename_secret, refuse_uncovering

# The most paths in the `fields` member of a `cannot_keep_fields` error.
_MAX_LISTED_FIELDS = 200
# The members of a failed read's Problem that a model can act on.
_FORWARDED_MEMBERS = ("retry_after", "required_scopes")
# What to try after a failed read, by its status.
_ADVICE = dict.fromkeys((404, 422), " Correct the arguments.") | dict.fromkeys((429, 500, 503), " Try again later.")
# A form cannot carry these values. FastAPI reads each as a missing field, and uses the default.
_EMPTY_IN_FORM: tuple[Any, ...] = (None, "", [])


def needs_record(edit: Edit, change: Change) -> bool:
    """Whether the call must read the record before it writes. A PATCH reads only if it has something to merge."""
    if not edit.reader or not edit.is_patch:
        return edit.reader is not None
    if change.list_mode != "replace" or any(path.text_edit or len(path.rest.names) > 1 for path in change.paths):
        return True
    if any(_patch_field_needs_record(edit, name, value) for name, value in change.fields.items()):
        return True
    if any(may_rename_secret(edit, name) for name in change.top_level_names):
        return True
    # A mark or a mask may stand for the stored value.
    return may_hold_mark(encode_exact(change.fields).decode()) or has_possible_mask(change.fields)


def _patch_field_needs_record(edit: Edit, name: str, value: Any) -> bool:
    # A field that the model may not set is accepted only if it equals the stored value.
    shape = edit.body.member(name)
    if type(value) is dict or edit.is_set_by_server(name) or not shape.choices:
        return True
    if type(value) is not list or not any(type(member) is dict for member in value):
        return False
    # A list is replaced, so the record is needed only for what the model could not see in its members.
    is_in_hide_path = not edit.hidden_names.isdisjoint((fold(name), *WILDCARDS))
    has_gap = edit.reader is not None and any(path[0] == name for path in edit.reader.unreadable)
    return is_in_hide_path or has_gap or any(_may_hold_secret(edit, inner) for inner in shape.descendants)


def _may_hold_secret(edit: Edit, shape: Shape) -> bool:
    """Whether an object may have a hidden field or a credential. In a map, any string may be a credential."""
    undeclared = [shape.map_values, *(model.extras for model in shape.models)]
    has_undeclared_strings = any(values and "string" in values.types for values in undeclared)
    return has_undeclared_strings or any(
        edit.may_be_secret(name) or names_a_value(name, shape.fields) for name in shape.fields
    )


def merge_change(edit: Edit, change: Change, record: Stored | Problem | None) -> Merge:
    """Merges the change into the record. `record` is the Problem if the read failed, or None if there was no read.

    Raises a Problem if the write would lose or uncover a value, or has a field that the route does not accept.
    Raises UnknownField for a name that is neither an argument nor in the record.
    """
    read_error = record if isinstance(record, Problem) else None
    stored = record if isinstance(record, Stored) else UNKNOWN
    merge = Merge(edit, change, stored, read_failed=read_error is not None)
    if edit.signature.body and edit.signature.body.encoding == "form":
        _fit_to_form(edit, merge)
    lost = list(dict.fromkeys(map(without_indexes, merge.keeper.lost)))
    maps = list(dict.fromkeys(map(without_indexes, merge.unreadable_maps)))
    # With no read, the route's own "Field required" is the clearer error, and nothing is written.
    is_only_incomplete = record is None and all(map(edit.is_required, lost))
    if edit.refuses_losses and (maps or (lost and not is_only_incomplete)):
        raise _cannot_keep_error(edit, lost, maps, read_error)
    refuse_uncovering(edit, stored, merge)
    return merge


def write_arguments(edit: Edit, change: Change, merge: Merge) -> dict[str, Any]:
    """Returns the arguments of the write, with the body already encoded."""
    body = merge.body | edit.fixed_fields
    other_fixed = {name: value for name, value in edit.tool.fixed.items() if name not in edit.field_arguments}
    arguments = change.other_arguments | other_fixed
    declared = edit.signature.body
    if declared and body_for(declared, body).encoding == "form":
        arguments[ENCODED_BODY] = encode_body(edit.signature, edit.whole_body_name, body)
    elif body or not declared or declared.required:
        arguments[ENCODED_BODY] = Content(declared.media_type if declared else "application/json", encode_exact(body))
    return arguments


def _fit_to_form(edit: Edit, merge: Merge) -> None:
    """Makes a merged body fit for a form. An empty value can be sent only by leaving it to an empty default."""
    changed = {difference.location[0] for difference in merge.differences if difference.location}
    for name, value in list(merge.body.items()):
        if value not in _EMPTY_IN_FORM:
            merge.body[name] = [_form_value(item) for item in value] if type(value) is list else _form_value(value)
            continue
        del merge.body[name]
        has_empty_default = edit.body.member(name).keyword("default") in _EMPTY_IN_FORM
        if name in changed and (edit.is_patch or not has_empty_default):
            raise invalid_at((*edit.prefix, name), "cannot be made empty, because this route takes a form")
        if not has_empty_default:
            merge.keeper.lost.append((name,))


def _form_value(value: Any) -> Any:
    return value.text if type(value) is Number else value


def lost_fields(edit: Edit, merge: Merge) -> list[FieldPath]:
    """The fields that a write leaves out and so may reset, for the confirmation's warning."""
    paths = dict.fromkeys(map(without_indexes, merge.keeper.left_out))
    # A PATCH keeps the top-level fields that it does not send. A field that is left out covers those inside it.
    outermost = [path for path in paths if not any(path[:length] in paths for length in range(1, len(path)))]
    stored = [path for path in outermost if not is_command(path[-1])]
    return [path for path in stored if len(path) > 1 or not edit.is_patch]


def left_out_note(edit: Edit, record: Stored, merge: Merge) -> str | None:
    """A note for the result about the stored values that the write did not send back. No description can name those."""
    if edit.is_patch or not merge.keeper.left_out:
        return None
    names = [str(location[0]) for location in merge.keeper.left_out if len(location) == 1]
    paths: list[FieldPath] = [(name,) for name in edit.matcher.match_stored(names, record.members)]
    if not paths:
        return None
    return (
        f"These fields were left out of the write, because the app masks them or would not accept their stored values: "
        f"{edit.format_paths(paths)}. Most apps keep such a field. Check the record if that matters."
    )


def expected_lost_fields(edit: Edit, change: Change) -> list[FieldPath]:
    """Like `lost_fields`, but only from what is known before the record is read."""
    cleared = {path.rest.names for path in change.paths}
    return [path for path in edit.may_be_reset if path not in cleared and _is_omitted(edit, change, path)]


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


def _cannot_keep_error(edit: Edit, lost: list[FieldPath], maps: list[FieldPath], read_error: Problem | None) -> Problem:
    sentences = ["Nothing was written."]
    if read_error:
        advice = _ADVICE.get(read_error.status, "")
        sentences = [f"Nothing was written: the record could not be read ({read_error}).{advice}"]
    if offered := [path for path in lost if edit.tool.withheld.isdisjoint(path)]:
        cause = "Without the record" if read_error else "Since the app masks, omits or reformats them"
        sentences.append(
            f"{cause}, these fields would be reset: {edit.format_paths(offered)}. "
            "Also send their real values if you know them, or else ask the user."
        )
        if clear := next((name for name, option in edit.options.items() if option == "clear"), None):
            sentences.append(f"For a field that should be null, put its path in {clear}.")
    if withheld := [path for path in lost if path not in offered]:
        sentences.append(f"These fields would be reset, and this tool cannot set them: {edit.format_paths(withheld)}.")
    if maps:
        sentences.append(
            f"The other keys of these maps cannot be read, and would be erased: {edit.format_paths(maps)}. "
            "Only if the user wants no other key kept, send the map and also put its path in "
            f"{edit.option_name('clear')}."
        )
    paths = [*lost, *maps][:_MAX_LISTED_FIELDS]
    members = {"fields": [excerpt(edit.dotted_path(path), 200) for path in paths]}
    if read_error:
        members |= {key: value for key, value in read_error.document.items() if key in _FORWARDED_MEMBERS}
    return Problem(409, excerpt(" ".join(sentences), 2000), code="cannot_keep_fields", members=members)
