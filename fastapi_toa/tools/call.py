"""A tool call, step by step. Every path to a route's tool ends here: by name, through search, or from another tool."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Protocol, TypeVar, cast

from ..core.approvals import Question
from ..core.audit import AuditEntry
from ..core.caller import Bearer
from ..core.limits import Limits
from ..core.problems import Problem
from ..http.request import Credentials
from ..invoke.bind import Bound, bind
from ..invoke.invoker import Call, Invoker, Origin, Outcome
from ..routes.operation import Operation
from ..routes.registry import Registry
from ..routes.signature import Place
from .arguments import route_arguments
from .confirmation import Answer, Confirmer, InputRequired
from .context import CallContext
from .definition import Definition
from .edit import Change, Edit
from .files import FileLinks, Transfer, download_result, upload_outcome
from .links import links_of
from .merge import Stored
from .question import question_for, with_preview
from .record import RecordReader, Turn
from .secrets import Masker
from .shaping import CallResult, FileInfo, Shaper, error_result
from .toolbox import Toolbox, ToolLister

T = TypeVar("T")

# The route's answer, a question for the client's form, or a refusal of ours before anything ran.
ToolOutcome = CallResult | InputRequired | Problem
Deliver = Callable[[ToolOutcome], Awaitable[None]]


class Observer(Protocol):
    """A client that waits for a call, and can be told of it before it ends."""

    def begin(self) -> None:
        """The call is authorized, so it will not be answered with an HTTP status."""

    @property
    def wants_progress(self) -> bool: ...

    async def progress(self, number: int, text: str) -> None: ...


@dataclass(slots=True, repr=False)
class ToolCall:
    """What a model asked of one tool.

    `beside` is None unless the call came through search, and then has what came beside the arguments: `fields`
    and `pick`. `answer` is None if no form can be shown to the person. A call from a file link's page has a `transfer`.
    """

    definition: Definition
    arguments: Mapping[str, Any]
    beside: Mapping[str, Any] | None = None
    answer: Answer | None = None
    observer: Observer | None = None
    transfer: Transfer | None = None


class Tools:
    """Lists and calls the routes' tools, for any view."""

    def __init__(
        self, registry: Registry, lister: ToolLister, invoker: Invoker, confirmer: Confirmer, limits: Limits
    ) -> None:
        self.lister = lister
        self._registry = registry
        self.invoker = invoker
        self.confirmer = confirmer
        self.limits = limits
        # Under sign-in, where a caller's file links are kept.
        self.links_for: Callable[[Bearer], FileLinks] | None = None
        self._toolbox: Toolbox | None = None

    def toolbox(self) -> Toolbox:
        """The tools of the registry's current reading."""
        catalog = self._registry.current()
        if self._toolbox is None or self._toolbox.catalog is not catalog:
            self._toolbox = Toolbox(catalog, takes_uploads=self.links_for is not None)
        return self._toolbox

    async def run(self, context: CallContext, call: ToolCall) -> ToolOutcome:
        """Makes a call from inside another, to the end of its background tasks."""
        return await _to_its_end(lambda deliver: self.call(context, call, deliver))

    def call(self, context: CallContext, call: ToolCall, deliver: Deliver) -> Awaitable[None]:
        """Makes a call and records it. Awaits `deliver` once, before the route's background tasks run."""
        return _RunningCall(self, context, call, deliver).run()

    async def read(
        self, context: CallContext, credentials: Credentials, operation: Operation, arguments: dict[str, Any]
    ) -> Outcome:
        """A route's unshaped answer, which a call needs before its own request. It leaves no record."""
        limit = self.limits.rpc_reply_bytes
        return await _to_its_end(
            lambda deliver: self.invoker.run(_request(context, credentials, operation, arguments, limit, deliver))
        )


class _RunningCall:
    """One call on its way: authorize, bind, confirm, invoke, shape and record.

    `given` are the model's arguments, and `arguments` add the fixed ones. Only an edit or a PATCH has a `change`.
    """

    change: Change | None = None
    confirmation: str | None = None
    _has_renewed = False
    _must_repeat = False

    def __init__(self, tools: Tools, context: CallContext, call: ToolCall, deliver: Deliver) -> None:
        self.tools = tools
        self.context = context
        self.call = call
        self.definition = call.definition
        self.given = call.arguments
        self._deliver = deliver
        self._began = time.monotonic()

    async def run(self) -> None:
        tool = self.definition.tool
        try:
            if refusal := self.context.refusal(tool):
                raise refusal
            self._use(await self.context.credentials())
            if self.definition.uploads and (linked := await self._upload_outcome()):
                return await self._finish(linked, ran=False)
            self._bind(self.call.arguments)
            if tool.question is not None and (instead := await self._confirm()):
                return await self._finish(instead)
        except Problem as problem:
            return await self._finish(problem)
        if self.call.observer:
            self.call.observer.begin()
        if self.change:
            return await self._edit(cast(Edit, self.definition.edit), self.change)
        await self._invoke(self.arguments, self._shape)
        if self._must_repeat:
            try:
                self._use(await self.context.credentials())
            except Problem as problem:
                return await self._finish(problem)
            await self._invoke(self.arguments, self._shape)
        return None

    def _bind(self, sent: Mapping[str, Any]) -> None:
        definition = self.definition
        tool, edit = definition.tool, definition.edit
        self.given = given = route_arguments(definition, sent)
        if edit and (change := edit.change(given)):
            self.change = change
            self.given = given = edit.as_arguments(change)
        self.arguments = {**given, **tool.fixed} if tool.fixed else given
        if tool.question is not None or tool.links or self.call.transfer:
            self.bound = _bound(definition, self.arguments, self.change)

    def _use(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.shaper = Shaper(self.definition, self.call.arguments, self.call.beside, self.tools.limits, credentials)

    async def _confirm(self) -> Problem | InputRequired | None:
        """None once the person has said yes, and otherwise what the call ends with."""
        if self.call.transfer:
            self.confirmation = "confirmed"  # By the page's button.
            return None
        definition = self.definition
        question = question_for(definition, self.given, self.bound, self.change)
        preview = partial(self._preview, question) if definition.tool.preview else None
        self.confirmation, instead = await self.tools.confirmer.confirm(
            question, definition.operation, self.context, self.call.answer, preview
        )
        return instead

    async def _preview(self, question: Question) -> Question:
        definition, change = self.definition, self.change
        edit = definition.edit if change and definition.reader else None
        found: Stored | Problem = Problem(404, "no route reads it")
        if definition.record_reader:
            if self.call.observer:
                self.call.observer.begin()
            found = await self._read(definition.record_reader, to_edit=edit is not None)
        if edit and change and isinstance(found, Stored):
            # Nobody is asked about an edit that would be refused.
            edit.arguments(change, found)
        return with_preview(question, definition, change, found)

    async def _upload_outcome(self) -> CallResult | Problem | None:
        links_for, bearer = self.tools.links_for, self.context.bearer
        if self.call.transfer or not links_for or not bearer:
            return None
        return await upload_outcome(links_for(bearer), bearer, self.context, self.call, self._describe_upload)

    async def _describe_upload(self, shown: Mapping[str, Any], checked: Mapping[str, Any]) -> Question:
        self._bind(checked)
        question = self._describe(route_arguments(self.definition, shown))
        return await self._preview(question) if self.definition.tool.preview else question

    def _describe(self, given: Mapping[str, Any]) -> Question:
        """The call as a file link's page shows it."""
        return question_for(self.definition, given, _bound(self.definition, self.arguments, self.change), self.change)

    async def _as_link(self, result: CallResult, file: FileInfo) -> CallResult:
        """A link in place of a file that does not fit, where a person can follow one."""
        links_for, bearer = self.tools.links_for, self.context.bearer
        if self.call.transfer or not links_for or not bearer:
            return result
        # A client would throw away a link that does not fit the output schema.
        if self.call.beside is None and self.definition.output.schema:
            return result
        try:
            question = self._describe(self.given)
            return await download_result(links_for(bearer), bearer, self.context, self.call, file, question)
        except Problem as problem:
            return error_result(problem)

    async def _edit(self, edit: Edit, change: Change) -> None:
        """Makes the write in its turn, with the body that keeps the rest of the record."""
        reader = self.definition.record_reader if edit.reader else None
        async with Turn(reader.address(self.arguments) if reader else self) as turn:

            def shape(answered: Outcome) -> Awaitable[None]:
                turn.answered()
                return self._shape(answered)

            try:
                found = await self._read(reader, to_edit=True) if reader and edit.needs_record(change) else None
                if isinstance(found, Problem):
                    # A wrong or missing path variable is the model's to mend, and is said first.
                    _bound(self.definition, self.arguments, change)
                arguments = edit.arguments(change, found)
            except Problem as problem:
                refusal = problem
            else:
                if isinstance(found, Stored):
                    self.shaper.keep_secret(list(found.secrets()))
                return await self._invoke(arguments, shape)
        return await self._finish(refusal)

    async def _read(self, reader: RecordReader, *, to_edit: bool) -> Stored | Problem:
        while True:
            found = await reader.find(self.tools.read, self.context, self.credentials, self.arguments, to_edit=to_edit)
            if not isinstance(found, Problem) or not self._may_renew(found):
                return found
            self._use(await self.context.credentials())

    def _invoke(self, arguments: dict[str, Any], deliver: Callable[[Outcome], Awaitable[None]]) -> Awaitable[None]:
        shaper, observer = self.shaper, self.call.observer
        operation = self.definition.operation
        request = _request(self.context, self.credentials, operation, arguments, shaper.read_limit, deliver)
        request.redact, request.file_limit = shaper.redact, shaper.file_limit
        if observer and observer.wants_progress:
            request.on_item = _reporter(observer, shaper)
        if self.call.transfer:
            self.call.transfer.attach(request, self.bound.content)
        return self.tools.invoker.run(request)

    def _may_renew(self, refusal: Problem) -> bool:
        """Forgets an exchanged token that the app has refused. True once in a call, if a new one can be had."""
        if refusal.status != 401 or not self.context.drop_exchanged() or self._has_renewed:
            return False
        self._has_renewed = True
        return True

    async def _shape(self, answered: Outcome) -> None:
        links = None
        if isinstance(answered, Problem):
            # A write is never repeated.
            self._must_repeat = self._may_renew(answered) and self.definition.operation.read_only
            if self._must_repeat:
                return
        elif self.definition.tool.links:
            # Even where we cannot pass its body on, a job has started, and this is its address.
            links = await links_of(answered, self.bound.path, self.context, self.tools.toolbox())
        result = self.shaper.result(answered, links)
        await self._finish(await self._as_link(result, result.file) if result.file else result)

    def _finish(self, outcome: ToolOutcome, *, ran: bool = True) -> Awaitable[None]:
        context, definition = self.context, self.definition
        if context.keeps_record(writes=not definition.operation.read_only):
            record = _record_of(context, definition, self.given, outcome, self.confirmation, self._began)
            if record.ran and not ran:
                # Fetching an upload's result is no second request.
                record.ran, record.method, record.path = False, None, None
            context.record(record)
        return self._deliver(outcome)


async def _to_its_end(start: Callable[[Callable[[T], Awaitable[None]]], Awaitable[None]]) -> T:
    """What a call delivers, once it has ended and given back its connections. Its task keeps its context variables."""
    delivered: list[T] = []

    async def keep(outcome: T) -> None:
        delivered.append(outcome)

    async def run() -> None:
        await start(keep)

    await asyncio.create_task(run())
    return delivered[0]


def _request(
    context: CallContext,
    credentials: Credentials,
    operation: Operation,
    arguments: dict[str, Any],
    limit: int,
    deliver: Callable[[Outcome], Awaitable[None]],
) -> Call:
    origin = Origin(context.outer, "mcp", credentials, context.request_id, context.protocol_version, context.meta)
    return Call(origin, operation, arguments, limit, deliver)


def _bound(definition: Definition, arguments: dict[str, Any], change: Change | None) -> Bound:
    """Raises the Problem that the call would be refused with, so that nobody is asked about it."""
    edit, known = definition.edit, definition.operation.signature.by_tool_name
    try:
        if edit and change and not edit.needs_record(change):
            arguments = edit.arguments(change)
        elif change:
            arguments = {name: value for name, value in arguments.items() if name in known}
        return bind(definition.operation, arguments, as_tool=True)
    except Problem as problem:
        raise definition.fixed.unnamed_in(problem) if definition.fixed else problem from None


def _reporter(observer: Observer, shaper: Shaper) -> Callable[[bytes], Awaitable[None]]:
    numbers = count(1)
    return lambda item: observer.progress(next(numbers), shaper.progress(item))


def _names_given(definition: Definition, given: Mapping[str, Any]) -> Iterator[str]:
    """Not those of the path. A body that is given whole counts as its fields, and `clear` as those that it names."""
    for name, value in given.items():
        argument = definition.arguments.get(name)
        if definition.edit and name == definition.edit.clear:
            yield from (path for path in value if type(path) is str) if type(value) is list else ()
        elif argument and argument.place is Place.WHOLE_BODY and type(value) is dict:
            yield from [key for key in value if key in definition.operation.signature.body_shape.fields] or [name]
        elif not argument or argument.place is not Place.PATH:
            yield name


def _record_of(
    context: CallContext,
    definition: Definition,
    given: Mapping[str, Any],
    outcome: ToolOutcome,
    confirmation: str | None,
    began: float,
) -> AuditEntry:
    operation = definition.operation
    variables = {each.wire_name: name for name, each in definition.arguments.items() if each.place is Place.PATH}
    # A fixed variable may be a secret, so it stays as the route has it.
    values = Masker().value({variable: given.get(name) for variable, name in variables.items()})
    path = [
        (str(values[part]) if type(values.get(part)) in (str, int, float) else f"{{{part}}}") if index % 2 else part
        for index, part in enumerate(operation.path_parts)
    ]
    failure = outcome.problem if isinstance(outcome, CallResult) else outcome
    is_failure = isinstance(failure, Problem) and confirmation in (None, "confirmed")
    return AuditEntry(
        context.bearer,
        definition.name,
        outcome=cast(Problem, failure).code if is_failure else confirmation or "ok",
        confirmation=confirmation,
        title=definition.title,
        method=operation.method,
        path="".join(path),
        fields=tuple(dict.fromkeys(_names_given(definition, given))),
        status=None if isinstance(outcome, InputRequired) else outcome.status,
        seconds=time.monotonic() - began,
        writes=not operation.read_only,
        ran=isinstance(outcome, CallResult),
    )
