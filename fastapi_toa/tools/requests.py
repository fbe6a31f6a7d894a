"""The request step: sends a call to its route, after the read that an edit needs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ..core.limits import Limits
from ..core.problems import Problem
from ..http.request import Credentials
from ..invoke.invoker import CallSource, Invoker, RouteCall, RouteOutcome
from ..redact.redactor import Redactor
from ..routes.operation import Operation
from .auth import AppAuth
from .bind import BoundCall
from .context import CallContext
from .edit.finder import Record
from .edit.lock import EditLock
from .edit.reader import read_credentials
from .edit.stored import Stored
from .identity import caller_digest
from .result.plan import ResultPlan
from .result.progress import progress_message
from .tool_call import Observer, ToolCall

T = TypeVar("T")

# Takes the route's response, and the redactor for the request that was sent.
OnResponse = Callable[[RouteOutcome, Redactor], Awaitable[None]]


class Requester:
    """Makes the requests of tool calls."""

    def __init__(self, invoker: Invoker, limits: Limits) -> None:
        self._invoker = invoker
        self._limits = limits

    def send(
        self, auth: AppAuth, call: ToolCall, bound: BoundCall, plan: ResultPlan, on_response: OnResponse
    ) -> Awaitable[None]:
        """Awaits `on_response` before the route's background tasks run. Raises a Problem if an edit is refused."""
        call.start_keep_alive()
        if bound.change:
            return self._send_edit(auth, call, bound, plan, on_response)
        return auth.retrying(partial(self._send, auth, call, bound, plan, on_response, bound.arguments))

    async def read_record(self, auth: AppAuth, bound: BoundCall) -> Record | Problem:
        """Reads the record that a call is about, or returns a Problem if that fails.

        For an edit, the record is laid out like the body. The Problem's detail completes the sentence
        "The record could not be read: ...".
        """
        read_plan = bound.definition.read_plan
        if read_plan is None:
            return Problem(404, "no GET route returns it")

        async def read() -> Record | Problem:
            try:
                read_plan.check_allowed(auth.context.refusal(read_plan.tool))
                arguments = read_plan.read_arguments(bound.arguments)
                outcome = await self._read(auth, read_plan.reader.operation, arguments)
                response = read_plan.parse_response(outcome, auth.credentials)
                if bound.change and bound.is_merged:
                    record = read_plan.finder.edited_record(response, bound.arguments, bound.change.top_level_names)
                else:
                    record = Record(read_plan.finder.previewed_record(response, bound.arguments))
            except Problem as problem:
                auth.note_refusal(problem)
                return problem
            bound.record = record.stored
            return record

        return await auth.retrying(read)

    async def _send_edit(
        self, auth: AppAuth, call: ToolCall, bound: BoundCall, plan: ResultPlan, on_response: OnResponse
    ) -> None:
        """Locks the record, reads it, merges the change into it, and writes it."""
        read_plan = bound.definition.read_plan if bound.definition.edit_reader else None
        if read_plan is None:
            await self._send(auth, call, bound, plan, on_response, bound.merged_arguments(None))
            return
        lock_key = read_plan.finder.record_key(bound.arguments)
        if not read_plan.reader.identifiers:
            # A path such as `/settings` is usually a different record for each user.
            lock_key = (*lock_key, caller_digest(auth.context, bound.definition.operation))
        # If the model sent If-Match itself, that condition stands, and its failure is the answer.
        sends_etag = not bound.has_header("if-match")
        reads = bound.reads_first or bool(bound.check_record) or (sends_etag and read_plan.takes_if_match)
        may_retry, has_responded = sends_etag, False

        async def respond(retry_status: int | None, response: RouteOutcome, redactor: Redactor) -> None:
            nonlocal has_responded
            if response.status != retry_status:
                has_responded = True
                lock.release_soon()
                await on_response(response, redactor)

        async with EditLock(lock_key) as lock:
            while True:
                stored, etag = await self._read_for_edit(auth, bound) if reads else (None, None)
                # The app writes nothing with either status: 412 is for a stale ETag, and 428 for a missing one.
                retry_status = (412 if etag else None) if reads else 428
                secrets = stored.secrets() if isinstance(stored, Stored) else None
                on_write = partial(respond, retry_status if may_retry else None)
                arguments = bound.merged_arguments(stored)
                await self._send(auth, call, bound, plan, on_write, arguments, secrets, etag if sends_etag else None)
                if has_responded or not may_retry:
                    break
                reads, may_retry = True, False

    async def _read_for_edit(self, auth: AppAuth, bound: BoundCall) -> tuple[Stored | Problem, bytes | None]:
        """Returns the record and its ETag, or the Problem if the read fails. The write is built from this read."""
        record = await self.read_record(auth, bound)
        if bound.check_record:
            bound.check_record(record if isinstance(record, Problem) else record.stored)
        if isinstance(record, Problem):
            # If a missing or unusable path variable made the read fail, that error is the more useful one.
            bound.check_arguments()
            return record, None
        return record

    def _send(
        self,
        auth: AppAuth,
        call: ToolCall,
        bound: BoundCall,
        plan: ResultPlan,
        on_response: OnResponse,
        arguments: dict[str, Any],
        secrets: Iterable[Any] | None = None,
        etag: bytes | None = None,
    ) -> Awaitable[None]:
        """Sends the request. `secrets` are hidden values that an edit writes back, and the response may repeat."""
        operation = bound.definition.operation
        redactor = bound.definition.redaction.redactor(auth.credentials)
        if secrets is not None:
            redactor = redactor.carrying(secrets)

        async def respond(response: RouteOutcome) -> None:
            # After a 401 on a read, nothing is reported: `auth.retrying` sends the read again with a new token.
            # A write is never repeated, so its 401 is reported.
            will_retry = isinstance(response, Problem) and auth.note_refusal(response, may_retry=operation.read_only)
            if not will_retry:
                await on_response(response, redactor)

        credentials = auth.credentials
        if etag:
            credentials = replace(credentials, headers=[*credentials.headers, (b"if-match", etag)])
        request = RouteCall(_source(auth.context, credentials), operation, arguments, plan.read_limit, respond)
        request.redact, request.file_limit = redactor.error, plan.file_limit
        if call.observer and call.observer.wants_progress:
            request.on_item = _progress_reporter(call.observer, plan, redactor)
        if call.transfer:
            call.transfer.attach(request, bound.request_parts().content)
        return self._invoker.run(request)

    def _read(self, auth: AppAuth, operation: Operation, arguments: dict[str, Any]) -> Awaitable[RouteOutcome]:
        source = _source(auth.context, read_credentials(auth.credentials))
        limit = self._limits.rpc_reply_bytes
        return run_to_end(lambda keep: self._invoker.run(RouteCall(source, operation, arguments, limit, keep)))


async def run_to_end(start: Callable[[Callable[[T], Awaitable[None]]], Awaitable[None]]) -> T:
    """Returns what a call passes to its callback, once the call has ended and released its connections.

    The call runs in a task of its own, so that its context variables do not reach the caller.
    """
    outcomes: list[T] = []

    async def keep(outcome: T) -> None:
        outcomes.append(outcome)

    async def run() -> None:
        await start(keep)

    await asyncio.create_task(run())
    return outcomes[0]


def _source(context: CallContext, credentials: Credentials) -> CallSource:
    return CallSource(context.outer, "mcp", credentials, context.request_id, context.protocol_version, context.meta)


def _progress_reporter(observer: Observer, plan: ResultPlan, redactor: Redactor) -> Callable[[bytes], Awaitable[None]]:
    numbers = count(1)
    return lambda item: observer.progress(next(numbers), progress_message(item, plan, redactor))
