"""The read before an edit or a preview: the request to send to the GET route, and what its response says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from ...compat import fastapi as fastapi_compat
from ...core.problems import Problem
from ...http.request import Credentials
from ...invoke.invoker import RouteOutcome
from ...redact.redactor import RedactionRules
from ...routes.coverage import with_omitted_defaults
from ...routes.operation import Tool
from ...routes.readers import WRITE_ONLY_HEADERS, Reader, values_by_place
from ...routes.signature import Place
from ...values.numbers import exact_value
from .finder import Record, RecordFinder
from .hiding import paths_in_read
from .stored import Stored

_NOT_FOUND = "it was not found"


class ReadPlan:
    """Prepares and interprets the read of the record that a tool writes. The rules of both routes apply to the read.

    `Requester` calls `check_allowed`, `read_arguments` and `parse_response`, and then asks `finder` for the record.
    """

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.finder = RecordFinder(reader)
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
        etag = dict(response.all_headers).get(b"etag")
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
        """The value of each parameter of the GET route, keyed as in `values_by_place`."""
        given = values_by_place(self.reader.writer, arguments)
        fixed = values_by_place(self.reader.operation, self.tool.fixed)
        values = {}
        # `target` is a parameter of the read, and `source` is the parameter of the write that supplies its value.
        for target, source in self.reader.sources:
            key = (target.place, target.wire_name)
            value = given.get((source.place, source.wire_name))
            # The write will use its own default, so the read must be for the same value.
            write_default = None if source.place is Place.FIELD else source.schema.get("default")
            if value is None and (key in fixed or target.required or write_default != target.schema.get("default")):
                value = write_default
            if value is None and source.place is Place.FIELD and target.required and key not in fixed:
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


def read_credentials(credentials: Credentials) -> Credentials:
    """The write's credentials, with the headers changed so that the read returns the complete, current record."""
    headers = [
        header for header in credentials.headers if not header[0].decode("latin-1").startswith(WRITE_ONLY_HEADERS)
    ]
    return replace(credentials, headers=[*headers, (b"cache-control", b"no-cache")])
