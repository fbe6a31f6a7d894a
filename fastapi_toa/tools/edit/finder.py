"""Finds the record in the response of a tool's reader, and checks that it is the record which the call is about."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ...core.names import fold, name_words
from ...core.problems import Problem
from ...routes.matching import id_key, is_id_name
from ...routes.readers import Reader, id_source, parameters_of, values_by_place
from ...routes.records import FieldPath, wrapper_path
from ...routes.signature import Argument, Place
from ...schema.scalars import UUID_TEXT
from .stored import NEW, Stored

_INTEGER = re.compile(r"[0-9]+(?:\.0)?")

# Whether a member of a list is the record for which an argument has this value.
_MemberTest = Callable[[Stored, Argument, Any], bool]


class Record(NamedTuple):
    """What the GET returned about the record that a tool writes."""

    stored: Stored
    # The value for the write's If-Match header, if the ETag is that of this record.
    etag: bytes | None = None


class RecordFinder:
    """Each method takes the `arguments` of the write. A Problem's detail says why the record could not be read."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def edited_record(self, response: Record, arguments: Mapping[str, Any], changed_keys: Collection[str]) -> Record:
        """Finds the record in a response, which may wrap it, and lays the record out like the edit's body."""
        reader, (stored, etag) = self.reader, response
        if stored.value in (None, {}) and not reader.identifiers and not reader.is_list:
            return Record(NEW, etag)
        path = None if reader.is_list else reader.record_path(stored.value, changed_keys)
        if path is None and reader.member_id:
            stored, etag = self._list_member(stored, arguments, _has_id), None
            path = reader.record_path(stored.value, changed_keys) if reader.body.fields else ()
        if path is None:
            raise Problem(502, "the response does not contain the record")
        self._check_same_record(stored, path, arguments)

        record = stored.at(path)
        for place in reader.nested_fields(stored.value, path):
            record = record.with_member(place[-1], stored.at(place))
        # With `Body(embed=True)`, the body has the record under one field.
        if field := reader.embedded_field_for(record.members):
            record = record.with_member(field, record)
        return Record(record, etag)

    def previewed_record(self, response: Record, arguments: Mapping[str, Any]) -> Stored:
        """The part of a response that shows the record which a call is about."""
        stored = response.stored
        if self.reader.is_list:
            stored = self._list_member(stored, arguments, _has_id_or_name)
        self._check_same_record(stored, wrapper_path(stored.value), arguments)
        return stored

    def record_key(self, arguments: Mapping[str, Any]) -> tuple[Hashable, ...]:
        """A key that all edits of one record share, even at a second prefix or with `01` for `1`."""
        given = values_by_place(self.reader.writer, arguments)
        values = (given.get((source.place, source.wire_name)) for source in self.reader.identifiers)
        return id(self.reader.route.endpoint), *(_normalize_id(value).lower() for value in values)

    def _list_member(self, response: Stored, arguments: Mapping[str, Any], is_match: _MemberTest) -> Stored:
        """The member of the parent list that has the write's id."""
        source = self.reader.member_id
        assert source
        wanted = values_by_place(self.reader.writer, arguments).get((source.place, source.wire_name))
        path = self.reader.list_path(response.value)
        if wanted is None or path is None:
            raise Problem(502, "the response does not contain the record")
        found = [item for item in response.at(path).list_items() if is_match(item, source, wanted)]
        if len(found) != 1:
            raise Problem(409, f"the list that {self.reader.operation} returns does not have it exactly once")
        return found[0]

    def _check_same_record(self, response: Stored, path: FieldPath, arguments: Mapping[str, Any]) -> None:
        """Raises a Problem if the record shows another id than the one that the write is for.

        For example, neither `GET /users/self` nor `GET /users/{name}` may supply another user for `PUT /users/{id}`.
        """
        given = values_by_place(self.reader.writer, arguments) if self._unchecked_ids else {}
        for source in self._unchecked_ids:
            wanted = given.get((source.place, source.wire_name))
            # JSON:API has the id beside the record's fields.
            shown = (_shown_id(source, response.at(place)) for place in (path, path[:-1]))
            found = next((value for value in shown if value is not None), None)
            if wanted is not None and found is not None and not _is_same_id(wanted, found):
                raise Problem(409, "the route that reads it returned a different record")

    @cached_property
    def _unchecked_ids(self) -> list[Argument]:
        """The write's id, unless the read takes it under the same name, so that the app has already matched it."""
        writer = self.reader.writer
        parameters = parameters_of(writer)
        if writer.path_variables:
            own_ids = [parameters[Place.PATH, writer.path_variables[-1]]]
        else:
            own_ids = [source for source in (id_source(writer, "id"), *self.reader.identifiers) if source]
        same_names = {
            source.wire_name for target, source in self.reader.sources if target.wire_name == source.wire_name
        }
        return [source for source in own_ids if source.wire_name not in same_names]


def _has_id(member: Stored, source: Argument, wanted: Any) -> bool:
    return _is_same_id(wanted, _shown_id(source, member))


def _has_id_or_name(member: Stored, source: Argument, wanted: Any) -> bool:
    """A variable such as `tag_identifier` or `name_or_id` may hold a name. That is too uncertain to base an edit on."""
    words = name_words(source.wire_name)
    if words[-1:] != ["identifier"] and not {"name", "or"} <= set(words):
        return _has_id(member, source, wanted)
    keys = (fold(source.wire_name), "id", "identifier", "name", "slug")
    values = (value for key, value in member.members.items() if fold(key) in keys and type(value) in (int, str))
    return any(_is_same_id(wanted, str(value)) for value in values)


def _shown_id(source: Argument, record: Stored) -> str | None:
    """The record's value for an identifying argument, or None. A path's `post_id` is usually the record's `id`."""
    keys = {fold(key): key for key in record.members}
    words = name_words(source.wire_name)
    key = keys.get(fold(source.wire_name)) or (None if is_id_name(source.wire_name) else keys.get("".join(words[1:])))
    if key is None and (is_id_name(source.wire_name) or source.types == {"integer"}):
        key = id_key(record.members)
    value = record.members[key] if key else None
    return str(value) if type(value) in (int, str) else None


def _is_same_id(given: Any, stored: str | None) -> bool:
    return stored is not None and _normalize_id(given) == _normalize_id(stored)


def _normalize_id(value: Any) -> str:
    """Makes the spellings of a number or a UUID equal. Any other id is compared as it is."""
    text = str(value)
    if UUID_TEXT.match(text):
        return text.replace("-", "").lower()
    return text.removesuffix(".0").lstrip("0") if _INTEGER.fullmatch(text) else text
