"""Makes a call: sends the request that REST would send through the whole app, and lets it reach only its route."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fastapi.applications import FastAPI
from opentelemetry.trace import NoOpTracer, Tracer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.headers import for_reply, is_item_stream
from ..core.problems import Problem, argument_error, excerpt, invalid_arguments
from ..http.request import Credentials, OuterRequest
from ..routes.operation import Operation
from .bind import build_parts
from .request import AT_ROUTER, CallKind, InnerRequest, RawResponse, ResponseSink, StreamedBody, inner_scope
from .response import ItemReader, Redact, RouteResult, decompress, read_error, read_result
from .tracing import Tracing, call_span, describe_call, record_outcome, with_current_trace

RouteOutcome = RouteResult | Problem

# Pydantic repeats the whole input in each error, so an error body can be far longer than what the model sees.
_MAX_TOOL_ERROR_BYTES = 16 * 1024 * 1024
# These ask the client to send the request elsewhere. A 302 or 303 points at the result of a finished write.
_RESEND_STATUSES = frozenset({300, 301, 305, 307, 308})


@dataclass(slots=True, repr=False)
class CallSource:
    """Where a call comes from: the outer request, the protocol and the caller's credentials."""

    outer: OuterRequest
    form: CallKind
    credentials: Credentials
    # Only tracing reads the remaining fields. This is the JSON-RPC request's id.
    request_id: str | float | None = None
    # MCP's revision and `_meta`.
    protocol_version: str | None = None
    meta: Mapping[str, Any] | None = None
    # Returns the JSON-RPC error code for a problem.
    error_code: Callable[[Problem], int] | None = None


@dataclass(slots=True)
class RouteCall:
    """One request to an operation."""

    source: CallSource
    operation: Operation
    arguments: dict[str, Any] | list[Any]
    # The most bytes of the response to read.
    limit: int
    # Awaited once with the outcome, before the route's background tasks run.
    on_response: Callable[[RouteOutcome], Awaitable[None]]
    # Filters the body of an error response before it becomes a problem.
    redact: Redact | None = None
    # Takes each item of a stream as it arrives.
    on_item: Callable[[bytes], Awaitable[None]] | None = None
    # Replaces the body that the arguments would make.
    body: StreamedBody | None = None
    # Receives a 2xx response. `on_response` then gets an empty RouteResult, or a Problem if the response broke off.
    sink: ResponseSink | None = None
    # Replaces `limit` for a binary file. The outcome for a larger file is FileTooLarge.
    file_limit: int | None = None


class Invoker:
    """Makes calls to one app."""

    def __init__(self, app: FastAPI, stream_seconds: float, header_arguments: Collection[str]) -> None:
        self._app = app
        # A caller who may send a precondition needs the ETag to put in it.
        self._shows_etag = "if-match" in header_arguments or "if-none-match" in header_arguments
        self._stream_seconds = stream_seconds
        self._tracing = Tracing(app)

    def run(self, call: RouteCall) -> Awaitable[None]:
        # An app with no tracer may still read baggage, or pass it on.
        tracer = self._tracing.tracer() or (NoOpTracer() if "baggage" in (call.source.meta or ()) else None)
        return self._run(call) if tracer is None else self._run_traced(call, tracer)

    async def _run_traced(self, call: RouteCall, tracer: Tracer) -> None:
        source = call.source
        name, attributes = describe_call(source.form, call.operation, source.request_id, source.protocol_version)
        with call_span(tracer, name, attributes, source.outer, source.meta or {}) as span:

            async def on_response(outcome: RouteOutcome) -> None:
                record_outcome(span, source.form, outcome, source.error_code)
                await call.on_response(outcome)

            credentials = replace(source.credentials, headers=with_current_trace(source.credentials.headers))
            return await self._run(
                replace(call, source=replace(source, credentials=credentials), on_response=on_response)
            )

    def _run(self, call: RouteCall) -> Awaitable[None]:
        try:
            scope, body = _build_request(call)
        except Problem as problem:
            problem.is_unsent = True
            return call.on_response(problem)
        check = scope[AT_ROUTER] = _RouteCheck(call.operation, scope)
        check.request = inner = InnerRequest(
            call.source.outer,
            body,
            limit=call.limit,
            seconds=self._stream_seconds,
            finish=lambda response: call.on_response(_outcome(call, check, response, self._shows_etag)),
            on_chunk=_item_reporter(call.on_item) if call.on_item else None,
            sink=call.sink,
            file_limit=call.file_limit,
            error_limit=_MAX_TOOL_ERROR_BYTES if call.source.form == "mcp" else 0,
        )
        return inner.run(self._app, scope, call.operation)


def mark_did_run(problem: Problem, operation: Operation) -> Problem:
    """Adds to a problem that the write has run, so that the caller does not repeat it."""
    if not operation.read_only:
        problem.document["detail"] += " The operation did run."
        problem.did_run = True
    return problem


def _build_request(call: RouteCall) -> tuple[Scope, bytes | StreamedBody]:
    source, operation = call.source, call.operation
    parts = build_parts(operation, call.arguments, as_tool=source.form == "mcp")
    query = parts.query
    if operation.credential_keys:
        query = query + source.credentials.query_credentials(operation.credential_keys)
    scope = inner_scope(source.outer, source.form, source.credentials, operation.method, parts.path, query)
    if parts.headers:
        given = dict(parts.headers)
        scope["headers"] = [header for header in scope["headers"] if header[0] not in given] + parts.headers
    body: bytes | StreamedBody = b""
    if call.body:
        body = call.body
        scope["headers"] += _body_headers(body.content_type, body.length)
    elif parts.content:
        body = parts.content.data
        scope["headers"] += _body_headers(parts.content.content_type, len(body))
    is_unambiguous = operation.is_always_matched and not scope.get("root_path")
    if not is_unambiguous and operation.node.table.tables_from_root[0].resolve(scope) is not operation.node:
        raise _wrong_route_error(operation)
    return scope, body


def _body_headers(content_type: str, length: int) -> list[tuple[bytes, bytes]]:
    return [(b"content-type", content_type.encode()), (b"content-length", b"%d" % length)]


class _RouteCheck:
    """Runs before each router. It lets a call reach only its own route, and notes how that route responded.

    Middleware may have rewritten the path, or taken the method from the query.
    """

    request: InnerRequest
    # Whether the endpoint itself returned a 2xx or 3xx, even if middleware then changed the response.
    succeeded = False
    # Whether the endpoint redirected a write, asking for the same request at another URL.
    moved = False

    def __init__(self, operation: Operation, scope: Scope) -> None:
        self._operation = operation
        self._checked_address = _address(scope)

    async def __call__(self, app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        node = self._operation.node
        if _address(scope) != self._checked_address:
            table = next((table for table in node.table.tables_from_root if table.app is app), None)
            if not table or table.resolve(scope) is not node or scope["method"] != self._operation.method:
                return await OuterRequest(scope, receive, send).refuse(_wrong_route_error(self._operation))
        if app is node.table.app:
            del scope[AT_ROUTER]
            self._send, send = send, self._note_status
        try:
            return await router(scope, receive, send)
        except Exception:
            self.request.route_raised = True
            raise

    def _note_status(self, message: Message) -> Awaitable[None]:
        if status := message.get("status"):
            # Starlette sends an exception handler's response while it is still handling the exception.
            is_from_endpoint = status < 300 or (status < 400 and not _is_refusal(sys.exception()))
            self.moved = is_from_endpoint and status in _RESEND_STATUSES and not self._operation.read_only
            self.succeeded = is_from_endpoint and not self.moved
        return self._send(message)


def _is_refusal(error: BaseException | None) -> bool:
    """Whether the exception behind a redirect means that the call was refused, as by a login check.

    A redirect that the endpoint itself raises is a success.
    """
    is_redirect = isinstance(error, HTTPException) and error.status_code < 400
    return error is not None and (not is_redirect or fastapi_compat.was_raised_by_dependency(error))


def _address(scope: Scope) -> tuple[str, str, str | None]:
    return scope["method"], scope["path"], scope.get("root_path")


def _wrong_route_error(operation: Operation) -> Problem:
    message = f"would not reach {operation}, because the request would match another route or no route"
    errors = [argument_error(name, message) for name in operation.path_variables]
    return invalid_arguments(errors or [argument_error(None, message, ["request"])])


def _outcome(call: RouteCall, check: _RouteCheck, response: RawResponse | Problem, shows_etag: bool) -> RouteOutcome:
    if (cookies := call.source.credentials.cookies) is not None:
        cookies.store(response.headers)
    if isinstance(response, Problem):
        response.headers = for_reply(response.headers)
        return mark_did_run(response, call.operation) if response.status == 413 else response
    if not check.succeeded and (problem := _false_success_error(call.operation, response, moved=check.moved)):
        problem.endpoint_returned = check.moved
        return problem
    if call.sink and response.status < 300:
        return RouteResult("empty", None, b"null", response.status, for_reply(response.headers), response.media_type)
    try:
        decompress(response, call.limit)
        if response.status < 400:
            result = read_result(response, is_head=call.operation.method == "HEAD")
            if shows_etag:
                result.headers += (header for header in response.headers if header[0] == b"etag")
            return result
    except Problem as problem:
        if response.status < 400:
            return mark_did_run(problem, call.operation)
    error = read_error(
        response, call.operation.signature.arguments_by_name(as_tool=call.source.form == "mcp"), call.redact
    )
    error.endpoint_returned = check.succeeded or check.moved
    return error


def _false_success_error(operation: Operation, response: RawResponse, *, moved: bool) -> Problem | None:
    """Returns a problem for a response that looks like a success, but is not the endpoint's result.

    A 2xx from middleware, such as a cache or an Idempotency-Key replay, is accepted, unless it is a web page in
    response to a write.
    """
    status, headers = response.status, for_reply(response.headers)
    if 300 <= status < 400:
        detail = f"The app returned a {status} redirect instead of running the call. The caller may need to sign in."
        if moved:
            # RedirectResponse defaults to 307, so some endpoints return that after they have written.
            detail = (
                f"The route returned {status}, which asks for this write to be sent to another address. It was not "
                "sent there, and may not have taken effect. Read the data before you try again."
            )
        location = excerpt(response.header(b"location"), 2000) or None
        return Problem(status, detail, code="redirected", headers=headers, members={"location": location})
    if status < 300 and not operation.read_only and response.media_type == "text/html":
        detail = "The app returned a web page instead of running the call. The caller may need to sign in."
        return Problem(502, detail, code="page_in_place_of_result", headers=headers)
    return None


def _item_reporter(on_item: Callable[[bytes], Awaitable[None]]) -> Callable[[RawResponse, bytes], Awaitable[None]]:
    reader = None

    async def on_chunk(response: RawResponse, chunk: bytes) -> None:
        nonlocal reader
        if response.status < 300 and is_item_stream(response.media_type) and not response.header(b"content-encoding"):
            reader = reader or ItemReader(response.media_type)
            for item in reader.feed(chunk):
                await on_item(item)

    return on_chunk
