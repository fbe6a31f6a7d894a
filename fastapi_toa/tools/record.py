"""The read that an edit or a preview makes first, and the turns that edits of one record take."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

from ..core.problems import Problem
from ..http.request import Credentials
from ..invoke.invoker import Outcome
from ..routes.operation import Operation, Tool
from ..routes.readers import Reader
from ..routes.signature import Place
from ..values.numbers import exact_value
from .context import CallContext
from .merge import NOTHING, Stored
from .output import ToolOutput

# Makes one request as the caller, to its end.
Read = Callable[[CallContext, Credentials, Operation, dict[str, Any]], Awaitable[Outcome]]

# How long an edit waits for the one before it, once that has answered.
LINGER_SECONDS = 2.0
# These are about the write, and would make the read a partial or a replayed one.
_NOT_FOR_THE_READ = (b"cache-control", b"if-", b"range", b"idempotency-key", b"x-idempotency-key")


class RecordReader:
    """Reads a writing tool's record, under the rules of that tool and of the reader's own."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        tool = cast(Tool, reader.writer.tool)
        twins = reader.operation.restrictions
        # A reader that is no tool is held to the rules that it would have as one.
        self._rules = own = reader.operation.tool or replace(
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
        self._output = ToolOutput(reader.operation, both)

    async def find(
        self, read: Read, context: CallContext, credentials: Credentials, arguments: Mapping[str, Any], *, to_edit: bool
    ) -> Stored | Problem:
        """What the reader gives for a write with these arguments: its answer, or `to_edit` the record in that.

        It is NOTHING for a 404. A Problem says why there is no record, and quotes nothing of the reader's answer.
        """
        try:
            answer = await self._answer(read, context, credentials, arguments)
            return self._record_in(answer, arguments) if to_edit else answer
        except Problem as problem:
            return problem

    async def _answer(
        self, read: Read, context: CallContext, credentials: Credentials, arguments: Mapping[str, Any]
    ) -> Stored:
        if refusal := context.refusal(self._rules):
            scopes = refusal.document.get("required_scopes")
            cause = f"reading needs the scopes {' '.join(scopes)}" if scopes else "reading needs a person"
            raise Problem(403, cause, members={"required_scopes": scopes} if scopes else None)
        if self._rules.question is not None:
            raise Problem(403, "reading it needs a confirmation of its own")
        headers = [each for each in credentials.headers if not each[0].startswith(_NOT_FOR_THE_READ)]
        fresh = replace(credentials, headers=[*headers, (b"cache-control", b"no-cache")])
        outcome = await read(context, fresh, self.reader.operation, self._arguments(arguments))
        if isinstance(outcome, Problem):
            if outcome.status == 404:
                return NOTHING
            wait = {key: value for key, value in outcome.document.items() if key == "retry_after"}
            raise Problem(outcome.status, f"status {outcome.status}{self._wrong_arguments(outcome)}", members=wait)
        if outcome.kind != "json":
            raise Problem(502, "the answer is no JSON")
        value = self.reader.completed(exact_value(outcome.json, outcome.value))
        masker, hider = self._output.masker(credentials), self._output.hider
        try:
            shown = hider.result(value) if hider else value
            return Stored(value, masker.value(shown) if masker.may_change(outcome.json.decode()) else shown)
        except RecursionError:
            raise Problem(502, "the answer is nested too deeply") from None

    def _record_in(self, answer: Stored, arguments: Mapping[str, Any]) -> Stored:
        """The part of an answer that stands for the body of an edit."""
        path = () if answer is NOTHING or answer.value == {} else self.reader.record_path(answer.value)
        if path is None:
            raise Problem(502, "the answer holds no such record")
        for key in path:
            answer = answer.at(key)
        self._check_identity(answer, arguments)
        name = self.reader.embedding(answer.keys) if answer.keys else None
        return Stored({name: answer.value}, {name: answer.shown}) if name else answer

    def address(self, arguments: Mapping[str, Any]) -> Hashable:
        """What edits of one record have in common, also at a second prefix or with a number spelled otherwise."""
        given = _by_place(self.reader.writer, arguments)
        sources = (source for target, source in self.reader.sources if target.place is Place.PATH)
        values = (str(given.get((each.place, each.wire_name))).lower().lstrip("0") for each in sources)
        return id(self.reader.route.endpoint), *values

    def _arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        operation = self.reader.operation
        given = _by_place(self.reader.writer, arguments)
        fixed = _by_place(operation, self._rules.fixed)
        values = {}
        for target, source in self.reader.sources:
            place, default = (target.place, target.wire_name), source.schema.get("default")
            value = given.get((source.place, source.wire_name))
            if value is None and (place in fixed or target.required or default != target.schema.get("default")):
                value = default
            if place in fixed and str(value) != str(fixed[place]):
                raise Problem(403, "the server reads it only with other arguments")
            if value is not None and target.tool_name not in self._rules.withheld:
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


class Turn:
    """An edit's place in the line of this worker's edits of one record. Entering it waits for those before it.

    A dependency may commit after its route has answered, so the wait is for their end, unless that takes long.
    """

    _lines: ClassVar[dict[Hashable, list[Turn]]] = {}
    _has_answered = False

    def __init__(self, address: Hashable) -> None:
        self._key = asyncio.get_running_loop(), address
        self._start: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        self._line = line = self._lines.setdefault(self._key, [])
        line.append(self)
        if len(line) > 1:
            self._start = self._key[0].create_future()
            if line[0]._has_answered and len(line) == 2:
                line[0].answered()
            try:
                await self._start
            except BaseException:
                self._leave()
                raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._leave()

    def answered(self) -> None:
        """The write has answered, so from now on the next edit waits only so long."""
        self._has_answered = True
        if len(self._line) > 1:
            self._key[0].call_later(LINGER_SECONDS, self._leave)

    def _leave(self) -> None:
        line = self._line
        if self in line:
            line.remove(self)
            if not line:
                del self._lines[self._key]
            elif (start := line[0]._start) and not start.done():
                start.set_result(None)
