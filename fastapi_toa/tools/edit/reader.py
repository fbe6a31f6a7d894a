"""The read before an edit or a preview: the arguments to send to the GET route, and the record in its response."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

from ...compat import fastapi as fastapi_compat
from ...core.names import fold, name_words
from ...core.problems import Problem
from ...http.request import Credentials
from ...invoke.invoker import RouteOutcome
from ...redact.redactor import RedactionRules
from ...routes.coverage import with_omitted_defaults
from ...routes.matching import id_key, is_id_name
from ...routes.operation import Operation, Tool
from ...routes.readers import WRITE_ONLY_HEADERS, Reader, id_source, parameters_of
from ...routes.records import FieldPath, wrapper_path
from ...routes.signature import WHOLE_PLACES, Argument, Place
from ...values.numbers import exact_value
from .hiding import paths_in_read
from .stored import NEW, Stored

_NOT_FOUND = "it was not found"
_UUID = re.compile(r"(?:[0-9a-fA-F]-?){32}")
_INTEGER = re.compile(r"[0-9]+(?:\.0)?")


class Record(NamedTuple):
    """What the GET returned about the record that a tool writes."""

    stored: Stored
    # The value for the write's If-Match header, if the ETag is that of this record.
    etag: bytes | None = None


class ReadPlan:
    """Prepares and interprets the read of the record that a tool writes. The rules of both routes apply to the read.

    `Requester` calls `check_allowed`, `read_arguments`, `parse_response`, then `edited_record` or `previewed_record`.
    """

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        tool = cast(Tool, reader.writer.tool)
        restrictions = reader.operation.restrictions
        # If the GET route is not a tool, apply the rules that it would have as a tool.
        self.tool = read_tool = reader.operation.tool or replace(
            tool,
            scopes=reader.scopes,
            person_only=restrictions.person_only,
            question="" if restrictions.confirm else None,
            hide=restrictions.hide,
            fixed={},
            secret_arguments=frozenset(),
            withheld=frozenset(),
            reveal=(),
        )
        # Redact what either tool hides. The prefix keeps the two tools' fixed arguments from colliding.
        writer_fixed = {f"writer {name}": value for name, value in tool.fixed.items()}
        writer_secrets = {f"writer {name}" for name in tool.secret_arguments}
        writer_hide = [spelling for path in tool.hide for spelling in paths_in_read(reader, path)]
        combined = replace(
            read_tool,
            hide=tuple(dict.fromkeys((*read_tool.hide, *writer_hide))),
            fixed={**writer_fixed, **read_tool.fixed},
            secret_arguments=frozenset({*read_tool.secret_arguments, *writer_secrets}),
        )
        self._redaction = RedactionRules(reader.operation, combined)

    def check_allowed(self, refusal: Problem | None) -> None:
        """Raises a Problem unless the caller may read. `refusal` is the result of authorizing the caller for `tool`."""
        if refusal:
            if scopes := refusal.document.get("required_scopes"):
                raise Problem(403, f"reading needs the scopes {' '.join(scopes)}", members={"required_scopes": scopes})
            raise Problem(403, "reading needs a signed-in user")
        if self.tool.question is not None:
            raise Problem(403, "the route that reads it needs its own confirmation")

    def parse_response(self, response: RouteOutcome, credentials: Credentials) -> Record:
        """Returns the whole response. Raises a Problem that never quotes the response, which may hold hidden values."""
        if isinstance(response, Problem):
            cause = f"status {response.status}{self._invalid_arguments_note(response)}"
            members = {key: value for key, value in response.document.items() if key == "retry_after"}
            raise Problem(response.status, _NOT_FOUND if response.status == 404 else cause, members=members)
        if response.kind != "json":
            raise Problem(502, "the response is not JSON")
        reader = self.reader
        value = with_omitted_defaults(reader, exact_value(response.json, response.value), reader.response_shape)
        redactor = self._redaction.redactor(credentials)
        try:
            shown = redactor.result(value) if redactor.may_change(response.json.decode()) else value
        except RecursionError:
            raise Problem(502, "the response is nested too deeply") from None
        etag = dict(response.headers).get(b"etag")
        # If-Match compares strongly, so a weak ETag works only where the route has its own check.
        is_usable = etag and (not etag.startswith(b"W/") or self.takes_if_match)
        return Record(Stored(value, shown), etag if is_usable else None)

    @cached_property
    def takes_if_match(self) -> bool:
        """Whether the write's route declares the If-Match header, in its code or in `openapi_extra`."""
        route = self.reader.writer.route
        endpoint = fastapi_compat.dependant_of(route)
        dependants = (endpoint, *fastapi_compat.walk_dependencies(endpoint))
        documented = (str(parameter.get("name")) for parameter in (route.openapi_extra or {}).get("parameters", ()))
        in_code = any("if-match" in fastapi_compat.needs_of(dependant).headers for dependant in dependants)
        return in_code or "if-match" in map(str.lower, documented)

    def edited_record(self, response: Record, arguments: Mapping[str, Any], changed_keys: Collection[str]) -> Record:
        """Finds the record in a response, which may wrap it, and lays the record out like the edit's body."""
        reader, (stored, etag) = self.reader, response
        if stored.value in (None, {}) and not reader.identifiers and not reader.is_list:
            return Record(NEW, etag)
        path = None if reader.is_list else reader.record_path(stored.value, changed_keys)
        if path is None and reader.member_id:
            stored, etag = self._list_member(stored, arguments), None
            path = reader.record_path(stored.value, changed_keys) if reader.body.fields else ()
        if path is None:
            raise Problem(502, "the response does not contain the record")
        self._check_same_record(stored, path, arguments)

        record = stored.at(path)
        for place in reader.nested_fields(stored.value, path):
            record = record.with_member(place[-1], stored.at(place))
        # With `Body(embed=True)`, the body has the record under one field.
        if field := reader.embedded_field_for(record.members):
            record = Stored({}, {}).with_member(field, record)
        return Record(record, etag)

    def previewed_record(self, response: Record, arguments: Mapping[str, Any]) -> Stored:
        """The part of a response that shows the record which a call is about."""
        stored = self._list_member(response.stored, arguments) if self.reader.is_list else response.stored
        self._check_same_record(stored, wrapper_path(stored.value), arguments)
        return stored

    def record_key(self, arguments: Mapping[str, Any]) -> tuple[Hashable, ...]:
        """A key that all edits of one record share, even at a second prefix or with `01` for `1`."""
        given = _values_by_place(self.reader.writer, arguments)
        values = (given.get((source.place, source.wire_name)) for source in self.reader.identifiers)
        return id(self.reader.route.endpoint), *(_normalize_id(value).lower() for value in values)

    def read_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for the GET route, taken from the write's `arguments` and the GET tool's fixed values."""
        values = self._parameter_values(arguments)
        result = {}
        for name, argument in self.reader.operation.signature.by_tool_name.items():
            if argument.place is Place.WHOLE_QUERY:
                result[name] = {key: value for (place, key), value in values.items() if place is Place.QUERY}
            elif (argument.place, argument.wire_name) in values:
                result[name] = values[argument.place, argument.wire_name]
        return result

    def _parameter_values(self, arguments: Mapping[str, Any]) -> dict[tuple[Place, str], Any]:
        """The value of each parameter of the GET route, keyed as in `_values_by_place`."""
        given = _values_by_place(self.reader.writer, arguments)
        fixed = _values_by_place(self.reader.operation, self.tool.fixed)
        values = {}
        # `target` is a parameter of the read, and `source` is the parameter of the write that supplies its value.
        for target, source in self.reader.sources:
            key = (target.place, target.wire_name)
            value = given.get((source.place, source.wire_name))
            # The write will use its own default, so the read must be for the same value.
            write_default = None if source.place is Place.FIELD else source.schema.get("default")
            if value is None and (key in fixed or target.required or write_default != target.schema.get("default")):
                value = write_default
            if value is None and source.place is Place.FIELD and key not in fixed:
                raise Problem(422, f"{source.tool_name} is needed to find it")
            if key in fixed and str(value) != str(fixed[key]):
                raise Problem(403, "the route that reads it has a fixed argument that differs from this call's")
            if value is not None and target.tool_name not in self.tool.withheld:
                values[key] = value
        return values | fixed

    def _invalid_arguments_note(self, refusal: Problem) -> str:
        """The end of a sentence that names the model's arguments which the GET route rejected. Empty if none."""
        errors = refusal.document.get("errors")
        if refusal.code != "invalid_arguments" or type(errors) is not list:
            return ""
        rejected = {str(error.get("argument")) for error in errors if type(error) is dict}
        names = {source.tool_name for target, source in self.reader.sources if target.tool_name in rejected}
        # The model cannot change a fixed argument.
        names -= cast(Tool, self.reader.writer.tool).fixed.keys()
        return f", since {' and '.join(sorted(names))} is not valid" if names else ""

    def _list_member(self, response: Stored, arguments: Mapping[str, Any]) -> Stored:
        """The member of the parent list that has the write's id."""
        source = self.reader.member_id
        assert source
        wanted = _values_by_place(self.reader.writer, arguments).get((source.place, source.wire_name))
        path = self.reader.list_path(response.value)
        if wanted is None or path is None:
            raise Problem(502, "the response does not contain the record")
        found = [item for item in response.at(path).list_items() if _is_same_id(wanted, _shown_id(source, item))]
        if len(found) != 1:
            raise Problem(404, f"the list that {self.reader.operation} returns does not have it exactly once")
        return found[0]

    def _check_same_record(self, response: Stored, path: FieldPath, arguments: Mapping[str, Any]) -> None:
        """Raises a Problem if the record shows another id than the one that the write is for.

        For example, neither `GET /users/self` nor `GET /users/{name}` may supply another user for `PUT /users/{id}`.
        """
        given = _values_by_place(self.reader.writer, arguments) if self._unchecked_ids else {}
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


def read_credentials(credentials: Credentials) -> Credentials:
    """The write's credentials, with the headers changed so that the read returns the complete, current record."""
    headers = [
        header for header in credentials.headers if not header[0].decode("latin-1").startswith(WRITE_ONLY_HEADERS)
    ]
    return replace(credentials, headers=[*headers, (b"cache-control", b"no-cache")])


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
    if _UUID.fullmatch(text):
        return text.replace("-", "").lower()
    return text.removesuffix(".0").lstrip("0") if _INTEGER.fullmatch(text) else text


def _values_by_place(operation: Operation, arguments: Mapping[str, Any]) -> dict[tuple[Place, str], Any]:
    """Keys a tool's arguments by where the request carries them, such as `(Place.QUERY, "lang")`."""
    values: dict[tuple[Place, str], Any] = {}
    for name, value in arguments.items():
        argument = operation.signature.by_tool_name.get(name)
        if argument is None:
            continue
        if argument.place not in WHOLE_PLACES.values():
            values[argument.place, argument.wire_name] = value
        elif isinstance(value, dict):
            place = Place.QUERY if argument.place is Place.WHOLE_QUERY else Place.FIELD
            values |= {(place, key): member for key, member in value.items()}
    return values
