"""Carries `hide` paths between a write and its reader, whose responses may lay out the same record differently."""

from dataclasses import replace
from itertools import dropwhile

from ...core.names import fold
from ...routes.operation import Tool
from ...routes.readers import Reader
from ...routes.records import FieldPath
from ...routes.vocabulary import MAX_WRAPPER_DEPTH, WRAPPER_KEYS
from ...values.paths import split_path


def inherit_reader_hide(reader: Reader | None, tool: Tool) -> Tool:
    """Adds the reader's `hide` paths to the tool, because a write often returns the record that it was sent."""
    if not reader or not reader.hide:
        return tool
    inherited = (spelling for path in reader.hide for spelling in _paths_in_write(reader, path))
    return replace(tool, hide=tuple(dict.fromkeys((*tool.hide, *inherited))))


def paths_in_read(reader: Reader, path: str) -> list[str]:
    """A dotted path into the write's response, then each place where the GET's response may have that field."""
    *parents, name = split_path(path)
    unwrapped = [*dropwhile(lambda key: fold(key) in WRAPPER_KEYS and key not in reader.body.fields, parents), name]
    wrapper = _declared_wrapper(reader)
    prefixes = [wrapper[:depth] for depth in range(len(wrapper) + 1)]
    if reader.member_id or _is_body_field(reader, unwrapped[0]):
        # The field may lie in a list under any key, or one level down.
        prefixes += [(*prefix, "*") for prefix in prefixes]
    return [path, *(".".join([*prefix, *unwrapped]) for prefix in prefixes)]


def _paths_in_write(reader: Reader, path: str) -> list[str]:
    """A dotted path into the GET's response, then that path as the body has it, with each alias of its field."""
    *parents, name = split_path(path)
    if reader.declared_record and reader.operation.output.schema:
        outer_keys = frozenset(map(fold, reader.declared_record[0]))
    else:
        outer_keys = WRAPPER_KEYS | reader.rows_keys if reader.member_id else WRAPPER_KEYS
    unwrapped = list(dropwhile(lambda key: fold(key) in outer_keys, parents))
    prefixes = [unwrapped]
    if unwrapped and not _is_body_field(reader, unwrapped[0]) and _is_body_field(reader, [*unwrapped, name][1]):
        # The response has this field one level down.
        prefixes.append(unwrapped[1:])
    names = [name, *sorted(reader.matcher.spellings(name) - {fold(name)})]
    return [path, *(".".join([*prefix, spelling]) for prefix in prefixes for spelling in names)]


def _is_body_field(reader: Reader, name: str) -> bool:
    return bool(reader.matcher.match(reader.body.fields, [name]))


def _declared_wrapper(reader: Reader) -> FieldPath:
    """The keys above the record in the response model, or the model's wrapper keys if it declares no record."""
    if reader.declared_record:
        return reader.declared_record[0]
    path: list[str] = []
    shape = reader.response_shape
    while len(path) < MAX_WRAPPER_DEPTH:
        key = next((key for key in shape.fields if fold(key) in WRAPPER_KEYS), None)
        if key is None:
            break
        path.append(key)
        shape = shape.fields[key]
    return tuple(path)
