"""The read that an edit or a preview makes before its write: the request to send, and the record in the response."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, cast

from ...core.problems import Problem
from ...http.request import Credentials
from ...invoke.invoker import Outcome
from ...redact.redactor import RedactionRules
from ...routes.operation import Operation, Tool
from ...routes.readers import Reader
from ...routes.signature import Place
from ...values.numbers import exact_value
from .merge import NOTHING, Stored

# These are about the write, and would make the read a partial or a replayed one.
_NOT_FOR_THE_READ = (b"cache-control", b"if-", b"range", b"idempotency-key", b"x-idempotency-key")


class RecordReader:
    """Reads a writing tool's record, under the rules of that tool and of the reader's own."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        tool = cast(Tool, reader.writer.tool)
        twins = reader.operation.restrictions
        # A reader that is no tool is held to the rules that it would have as one.
        self.tool = own = reader.operation.tool or replace(
            tool,
            scopes=reader.scopes,
            person_only=twins.person_only,
            question="" if twins.confirm else None,
            hide=twins.hide,
            fixed={},
            secret_arguments=frozenset(),
            withheld=frozenset(),
            reveal=(),
        )
        # The writer's fixed values go under other names only so that both tools' secrets are masked.
        theirs = {f"writer {name}": value for name, value in tool.fixed.items()}
        both = replace(
            own,
            hide=tuple(dict.fromkeys((*own.hide, *(each for path in tool.hide for each in reader.in_answer(path))))),
            fixed={**theirs, **own.fixed},
            secret_arguments=frozenset({*own.secret_arguments, *(f"writer {name}" for name in tool.secret_arguments)}),
        )
        self._redaction = RedactionRules(reader.operation, both)

    def check_allowed(self, refusal: Problem | None) -> None:
        """Raises a Problem unless the caller may read. `refusal` is what the reader's tool would answer."""
        if refusal:
            scopes = refusal.document.get("required_scopes")
            cause = f"reading needs the scopes {' '.join(scopes)}" if scopes else "reading needs a user"
            raise Problem(403, cause, members={"required_scopes": scopes} if scopes else None)
        if self.tool.question is not None:
            raise Problem(403, "reading it needs a confirmation of its own")

    def read_response(self, response: Outcome, credentials: Credentials) -> Stored:
        """The reader's JSON, or NOTHING after a 404. Raises a Problem, which quotes nothing of the response."""
        if isinstance(response, Problem):
            if response.status == 404:
                return NOTHING
            wait = {key: value for key, value in response.document.items() if key == "retry_after"}
            raise Problem(response.status, f"status {response.status}{self._wrong_arguments(response)}", members=wait)
        if response.kind != "json":
            raise Problem(502, "the response is not JSON")
        value = self.reader.completed(exact_value(response.json, response.value))
        redactor = self._redaction.redactor(credentials)
        try:
            return Stored(value, redactor.result(value) if redactor.may_change(response.json.decode()) else value)
        except RecursionError:
            raise Problem(502, "the response is nested too deeply") from None

    def record_in(self, answer: Stored, arguments: Mapping[str, Any]) -> Stored:
        """The part of an answer that stands for the body of an edit."""
        path = () if answer is NOTHING or answer.value == {} else self.reader.record_path(answer.value)
        if path is None:
            raise Problem(502, "the answer holds no such record")
        for key in path:
            answer = answer.at(key)
        self._check_identity(answer, arguments)
        name = self.reader.embedding(answer.keys) if answer.keys else None
        return Stored({name: answer.value}, {name: answer.shown}) if name else answer

    def lock_key(self, arguments: Mapping[str, Any]) -> Hashable:
        """What edits of one record have in common, also at a second prefix or with a number spelled otherwise."""
        given = _by_place(self.reader.writer, arguments)
        sources = (source for target, source in self.reader.sources if target.place is Place.PATH)
        values = (str(given.get((each.place, each.wire_name))).lower().lstrip("0") for each in sources)
        return id(self.reader.route.endpoint), *values

    def read_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        operation = self.reader.operation
        given = _by_place(self.reader.writer, arguments)
        fixed = _by_place(operation, self.tool.fixed)
        values = {}
        for target, source in self.reader.sources:
            place, default = (target.place, target.wire_name), source.schema.get("default")
            value = given.get((source.place, source.wire_name))
            if value is None and (place in fixed or target.required or default != target.schema.get("default")):
                value = default
            if place in fixed and str(value) != str(fixed[place]):
                raise Problem(403, "the server reads it only with other arguments")
            if value is not None and target.tool_name not in self.tool.withheld:
                values[place] = value
        values |= fixed
        found = {}
        for name, argument in operation.signature.by_tool_name.items():
            if argument.place is Place.WHOLE_QUERY:
                found[name] = {key: value for (place, key), value in values.items() if place is Place.QUERY}
            elif (argument.place, argument.wire_name) in values:
                found[name] = values[argument.place, argument.wire_name]
        return found

    def _wrong_arguments(self, refusal: Problem) -> str:
        """What the reader has against the model's own arguments."""
        tool = self.reader.writer.tool
        sources = {target.tool_name: source.tool_name for target, source in self.reader.sources}
        errors = refusal.document.get("errors") if refusal.code == "invalid_arguments" else None
        names = (each.get("argument") for each in errors if type(each) is dict) if type(errors) is list else ()
        wrong = {sources[name] for name in map(str, names) if name in sources} - set(tool.fixed if tool else ())
        return f", since {' and '.join(sorted(wrong))} is not valid" if wrong else ""

    def _check_identity(self, record: Stored, arguments: Mapping[str, Any]) -> None:
        """`GET /users/self` must not fill in `PUT /users/{id}` for someone else."""
        variables = self.reader.writer.path_parts[1::2]
        place = (Place.PATH, variables[-1]) if variables else (Place.FIELD, "id")
        if any((source.place, source.wire_name) == place for _, source in self.reader.sources):
            return
        named = _by_place(self.reader.writer, arguments).get(place)
        key = place[1] if place[1] in record.keys or not place[1].lower().endswith("id") else "id"
        ours, theirs = (str(each).replace("-", "").lower() for each in (named, record.at(key).value))
        if named is not None and key in record.keys and ours != theirs:
            raise Problem(409, "its reader gives another record")


def read_credentials(credentials: Credentials) -> Credentials:
    """The write's credentials, with headers that make the read whole and fresh."""
    headers = [header for header in credentials.headers if not header[0].startswith(_NOT_FOR_THE_READ)]
    return replace(credentials, headers=[*headers, (b"cache-control", b"no-cache")])


def _by_place(operation: Operation, arguments: Mapping[str, Any]) -> dict[tuple[Place, str], Any]:
    values: dict[tuple[Place, str], Any] = {}
    for name, value in arguments.items():
        argument = operation.signature.by_tool_name.get(name)
        if argument and argument.place in (Place.WHOLE_QUERY, Place.WHOLE_BODY):
            place = Place.QUERY if argument.place is Place.WHOLE_QUERY else Place.FIELD
            values |= {(place, key): member for key, member in value.items()} if isinstance(value, dict) else {}
        elif argument:
            values[argument.place, argument.wire_name] = value
    return values
