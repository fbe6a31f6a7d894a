"""The request step: sends a call to its route, after the read that an edit needs."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, TypeVar

from ..core.limits import Limits
from ..core.problems import Problem
from ..http.request import Credentials
from ..invoke.invoker import Call, CallSource, Invoker, Outcome
from ..invoke.response import Result
from ..redact.redactor import Redactor
from ..routes.operation import Operation
from .bind import BoundCall
from .context import CallContext
from .edit.lock import EditLock
from .edit.merge import Stored
from .edit.reader import read_credentials
from .result.plan import ResultPlan
from .result.progress import progress_message
from .session import Session
from .tool_call import Observer, ToolCall

T = TypeVar("T")

# Takes the route's response, and the redactor for the request that was sent.
Respond = Callable[[Outcome, Redactor], Awaitable[None]]


class Requester:
    """Makes the requests of tool calls."""

    def __init__(self, invoker: Invoker, limits: Limits) -> None:
        self._invoker = invoker
        self._limits = limits

    def send(
        self, session: Session, call: ToolCall, bound: BoundCall, plan: ResultPlan, respond: Respond
    ) -> Awaitable[None]:
        """Awaits `respond` before the route's background tasks run. Raises a Problem if no request is sent."""
        call.begin()
        if bound.change:
            return self._send_edit(session, call, bound, plan, respond)
        return session.retrying(lambda: self._send(session, call, bound, plan, respond, None))

    async def read_record(self, session: Session, bound: BoundCall, *, to_edit: bool) -> Stored | Problem:
        """The reader's response, or with `to_edit` the record in it. Returns a Problem if the read fails."""
        reader = bound.definition.record_reader
        if reader is None:
            return Problem(404, "no route reads it")

        async def read() -> Stored | Problem:
            try:
                reader.check_allowed(session.context.refusal(reader.tool))
                response = await self._read(session, reader.reader.operation, reader.read_arguments(bound.arguments))
                stored = reader.read_response(response, session.credentials)
                return reader.record_in(stored, bound.arguments) if to_edit else stored
            except Problem as problem:
                session.note_refusal(problem)
                return problem

        return await session.retrying(read)

    async def _send_edit(
        self, session: Session, call: ToolCall, bound: BoundCall, plan: ResultPlan, respond: Respond
    ) -> None:
        definition = bound.definition
        reader = definition.record_reader if definition.reader else None
        if reader is None:
            return await self._send(session, call, bound, plan, respond, None)
        async with EditLock(reader.lock_key(bound.arguments)) as lock:

            def release_and_respond(response: Outcome, redactor: Redactor) -> Awaitable[None]:
                lock.release_soon()
                return respond(response, redactor)

            record = await self.read_record(session, bound, to_edit=True) if bound.reads_first else None
            if isinstance(record, Problem):
                # If a wrong path variable made the read fail, that error is the more useful one.
                bound.request_parts()
            return await self._send(session, call, bound, plan, release_and_respond, record)

    def _send(
        self,
        session: Session,
        call: ToolCall,
        bound: BoundCall,
        plan: ResultPlan,
        respond: Respond,
        record: Stored | Problem | None,
    ) -> Awaitable[None]:
        operation = bound.definition.operation
        arguments = bound.write_arguments(record)
        redactor = bound.definition.redaction.redactor(session.credentials)
        if isinstance(record, Stored):
            redactor = redactor.carrying(record.secrets())

        async def deliver(response: Outcome) -> None:
            # A write is never repeated.
            if isinstance(response, Result) or not session.note_refusal(response, may_retry=operation.read_only):
                await respond(response, redactor)

        request = Call(_origin(session.context, session.credentials), operation, arguments, plan.read_limit, deliver)
        request.redact, request.file_limit = redactor.error, plan.file_limit
        if call.observer and call.observer.wants_progress:
            request.on_item = _progress_reporter(call.observer, plan, redactor)
        if call.transfer:
            call.transfer.attach(request, bound.request_parts().content)
        return self._invoker.run(request)

    def _read(self, session: Session, operation: Operation, arguments: dict[str, Any]) -> Awaitable[Outcome]:
        origin = _origin(session.context, read_credentials(session.credentials))
        limit = self._limits.rpc_reply_bytes
        return run_to_end(lambda deliver: self._invoker.run(Call(origin, operation, arguments, limit, deliver)))


async def run_to_end(start: Callable[[Callable[[T], Awaitable[None]]], Awaitable[None]]) -> T:
    """What a call delivers, once the call has ended and released its connections.

    The call runs in a task of its own, so that its context variables do not reach the caller.
    """
    delivered: list[T] = []

    async def keep(outcome: T) -> None:
        delivered.append(outcome)

    async def run() -> None:
        await start(keep)

    await asyncio.create_task(run())
    return delivered[0]


def _origin(context: CallContext, credentials: Credentials) -> CallSource:
    return CallSource(context.outer, "mcp", credentials, context.request_id, context.protocol_version, context.meta)


def _progress_reporter(observer: Observer, plan: ResultPlan, redactor: Redactor) -> Callable[[bytes], Awaitable[None]]:
    numbers = count(1)
    return lambda item: observer.progress(next(numbers), progress_message(item, plan, redactor))
