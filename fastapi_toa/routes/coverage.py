"""Compares a reader's response model with a write's body, to find the stored values that cannot be sent back."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

from ..schema.scalars import plain_format
from ..schema.shape import Shape
from .matching import id_key, takes_id
from .records import FieldPath, RecordLocator, allows_any_key, value_at_keys

_MAX_FIELD_DEPTH = 5


class Gap(NamedTuple):
    """A field of the body that the response model does not supply. The path has no step for a list."""

    path: FieldPath
    # True if the response has a value that would fit, but is not the stored one: a SecretStr's stars, or a date.
    is_misleading: bool = False


def find_gaps(locator: RecordLocator) -> list[Gap]:
    """The gaps that are certain. If the reader has no response model, they are found only during a call."""
    if not locator.declared_record:
        return []
    path, record = locator.declared_record
    response = value_at_keys(locator.response_shape, path).items if locator.is_list else locator.response_shape
    nested = locator.nested_fields(response, () if locator.is_list else path)
    members = record.fields | {place[-1]: value_at_keys(response, place) for place in nested}
    is_open = allows_any_key(record)
    embedded = locator.embedded_field_for(record.fields)
    gaps = [gap for gap in _gaps_in_object(locator, locator.body, members, (), is_open) if gap.path[0] != embedded]
    if embedded:
        gaps += _gaps_in_object(locator, locator.body.fields[embedded], members, (embedded,), is_open)
    return gaps


def _gaps_in_object(
    locator: RecordLocator, body: Shape, members: Mapping[str, Shape], path: FieldPath, is_open: bool
) -> Iterator[Gap]:
    keys = locator.matcher.match_stored(body.fields, members)
    for name, written in body.fields.items():
        if name in keys:
            yield from _gaps_in_field(locator, written, members[keys[name]], (*path, name))
        elif not is_open:
            yield Gap((*path, name))


def _gaps_in_field(locator: RecordLocator, written: Shape, read: Shape, path: FieldPath) -> Iterator[Gap]:
    if _value_types(written) == {"array"} and "array" in read.types:
        written, read = written.items, read.items
    if (record_id := id_key(read.fields)) and takes_id(written, path[-1]):
        read = read.fields[record_id]
    if _is_secret_type(read) or _is_secret_type(read.map_values) or _formats_differ(written, read):
        yield Gap(path, is_misleading=True)
    elif not _may_convert(_value_types(read), _value_types(written)):
        yield Gap(path)
    # A recursive model has no new gaps once a field's name repeats.
    elif written.models and read.models and len(path) < _MAX_FIELD_DEPTH and path[-1] not in path[:-1]:
        yield from _gaps_in_object(locator, written, read.fields, path, allows_any_key(read))


def _is_secret_type(shape: Shape | None) -> bool:
    return shape is not None and "password" in shape.formats and bool(shape.keyword("writeOnly"))


def _formats_differ(written: Shape, read: Shape) -> bool:
    """Whether both sides take only strings of some format, and not the same one. A SecretStr takes any string."""
    written_formats, read_formats = set(map(plain_format, written.formats)), set(map(plain_format, read.formats))
    if not (written_formats and read_formats) or {None, "password"} & (written_formats | read_formats):
        return False
    return written_formats.isdisjoint(read_formats)


def _may_convert(read: set[str], written: set[str]) -> bool:
    """Whether Pydantic may accept a value of one of the `read` types. It parses numbers and booleans from text."""
    parses_scalars = not written.isdisjoint(("number", "boolean")) and bool(read - {"object", "array"})
    return parses_scalars or not read.isdisjoint(written)


def _value_types(shape: Shape) -> set[str]:
    """The shape's types other than null, with an integer counted as a number."""
    return {"number" if json_type == "integer" else json_type for json_type in shape.types - {"null"}}


def with_omitted_defaults(locator: RecordLocator, value: Any, shape: Shape) -> Any:
    """A response with the nulls or defaults that its route leaves out, since the body's defaults may differ."""
    route, conditional = locator.route, locator.matcher.conditional_fields
    omits_null = route.response_model_exclude_none
    omits_default = route.response_model_exclude_defaults or route.response_model_exclude_unset
    if not (omits_null or omits_default or conditional) or locator.excludes_fields:
        return value
    if type(value) is list:
        return [with_omitted_defaults(locator, item, shape.items) for item in value]
    if type(value) is not dict or len(shape.models) != 1:
        return value
    if not (shape.models[0].extras or value.keys() <= shape.fields.keys()):
        return value
    result = {key: with_omitted_defaults(locator, member, shape.member(key)) for key, member in value.items()}
    for name in shape.fields.keys() - value.keys():
        field = shape.fields[name]
        default = field.keyword("default") if omits_default else None
        possible = [None] if omits_null and field.takes_null else []
        if default is not None:
            possible.append(default)
        elif omits_default or name in conditional:
            possible = _empty_values(field)[:1]
        # If the route leaves out both null and a default, there is no telling which of them is stored.
        if len(possible) == 1:
            result[name] = possible[0]
    return result


def _empty_values(field: Shape) -> list[Any]:
    """Those of null, an empty list and an empty map that a field allows. A schema shows none of them as a default."""
    is_allowed = (field.takes_null, "array" in field.types, field.map_values is not None)
    return list(compress((None, [], {}), is_allowed))
