"""The read before an edit or a preview: the arguments to send to the GET route, and the record in its response."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, cast

from ...core.problems import Problem
from ...http.request import Credentials
from ...invoke.invoker import RouteOutcome
from ...redact.redactor import RedactionRules
from ...routes.operation import Operation, Tool
from ...routes.readers import Reader
from ...routes.signature import WHOLE_PLACES, Place
from ...values.numbers import exact_value
from .merge import NOTHING, Stored

# These headers are meant for the write. They could make the read return a partial, cached or replayed response.
_WRITE_ONLY_HEADER_PREFIXES = (b"cache-control", b"if-", b"range", b"idempotency-key", b"x-idempotency-key")


class ReadPlan:
    """Prepares and interprets the read of the record that a tool writes. The rules of both routes apply to the read.

    `Requester` calls `check_allowed`, `read_arguments`, `parse_response` and, for an edit, `find_record`.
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
        writer_hide = [spelling for path in tool.hide for spelling in reader.paths_in_response(path)]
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

    def parse_response(self, response: RouteOutcome, credentials: Credentials) -> Stored:
        """Returns the response's JSON, or NOTHING after a 404.

        Raises a Problem for any other failure. The Problem never quotes the response, which may hold hidden values.
        """
        if isinstance(response, Problem):
            if response.status == 404:
                return NOTHING
            cause = f"status {response.status}{self._invalid_arguments_note(response)}"
            members = {key: value for key, value in response.document.items() if key == "retry_after"}
            raise Problem(response.status, cause, members=members)
        if response.kind != "json":
            raise Problem(502, "the response is not JSON")
        value = self.reader.with_omitted_defaults(exact_value(response.json, response.value))
        redactor = self._redaction.redactor(credentials)
        try:
            shown = redactor.result(value) if redactor.may_change(response.json.decode()) else value
        except RecursionError:
            raise Problem(502, "the response is nested too deeply") from None
        return Stored(value, shown)

    def find_record(self, response: Stored, arguments: Mapping[str, Any]) -> Stored:
        """Finds the record in a response, which may wrap it, and returns the record laid out like the edit's body."""
        is_empty = response is NOTHING or response.value == {}
        path = () if is_empty else self.reader.record_path(response.value)
        if path is None:
            raise Problem(502, "the response does not contain the record")
        record = response
        for key in path:
            record = record.child(key)
        self._check_same_record(record, arguments)
        # With `Body(embed=True)`, the body has the record under one field.
        field = self.reader.embedded_field_for(record.keys) if record.keys else None
        return Stored({field: record.value}, {field: record.shown}) if field else record

    def lock_key(self, arguments: Mapping[str, Any]) -> Hashable:
        """A key that all edits of one record share, even at a second prefix or with `01` for `1`."""
        given = _values_by_place(self.reader.writer, arguments)
        sources = (source for target, source in self.reader.sources if target.place is Place.PATH)
        values = (str(given.get((source.place, source.wire_name))).lower().lstrip("0") for source in sources)
        return id(self.reader.route.endpoint), *values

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
            write_default = source.schema.get("default")
            if value is None and (key in fixed or target.required or write_default != target.schema.get("default")):
                value = write_default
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

    def _check_same_record(self, record: Stored, arguments: Mapping[str, Any]) -> None:
        """Raises a Problem if the record's id differs from the id that the write is for.

        For example, `GET /users/self` must not supply the fields of `PUT /users/{id}` for another user.
        """
        path_variables = self.reader.writer.path_variables
        place, name = (Place.PATH, path_variables[-1]) if path_variables else (Place.FIELD, "id")
        if any((source.place, source.wire_name) == (place, name) for _, source in self.reader.sources):
            # The read was given this id, so the app has already matched it.
            return
        write_id = _values_by_place(self.reader.writer, arguments).get((place, name))
        # A path's `user_id` is usually the record's `id`.
        key = "id" if name not in record.keys and name.lower().endswith("id") else name
        if write_id is None or key not in record.keys:
            return
        if _normalize_id(write_id) != _normalize_id(record.child(key).value):
            raise Problem(409, "the route that reads it returned a different record")


def read_credentials(credentials: Credentials) -> Credentials:
    """The write's credentials, with the headers changed so that the read returns a complete, fresh response."""
    headers = [header for header in credentials.headers if not header[0].startswith(_WRITE_ONLY_HEADER_PREFIXES)]
    return replace(credentials, headers=[*headers, (b"cache-control", b"no-cache")])


def _normalize_id(value: Any) -> str:
    """Makes the spellings of a UUID equal."""
    return str(value).replace("-", "").lower()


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
