"""Passes one message through FastMCP, and runs the route calls that the message leads to."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from anyio.abc import TaskGroup
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import AccessToken
from fastmcp.server.dependencies import get_http_request
from fastmcp.tools import InputRequiredToolResult, ToolResult
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp_types import CallToolResult, InputRequiredResult
from starlette.authentication import AuthCredentials
from starlette.types import Message, Scope

from ..core import jsontext
from ..core.caller import CALLER_KEY, Bearer
from ..core.headers import PRIVATE
from ..core.problems import Header, Problem
from ..redact.mask import Masker
from ..tools.call import ToolRunner
from ..tools.catalog.definition import Definition
from ..tools.confirm.question import confirmation_unavailable
from ..tools.each.run import RunEntry
from ..tools.listing import ToolLister
from ..tools.result.outcome import CallResult, InputRequired, ToolOutcome, error_result
from ..tools.tool_call import EachCall, ToolCall
from .replies import HttpReply, Reply, send_outcome, without_cookies
from .request import McpRequest
from .route_tasks import RouteTasks
from .state import FastMcpCall, claim_call, current_step

SCHEMES_KEY = "securitySchemes"

_REQUEST_KEY = "toa.fastmcp_request"
_FASTMCP_HEADERS = [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]
_REPLACED_HEADERS = (b"accept", b"content-type", b"content-length", b"transfer-encoding")
_AFTER_A_WRITE = "another tool called it after an earlier step, which would run again when the user answers"
_NOT_PASSED_ON = "the tool that called it did not pass the question on to the user"
# An inner call that is refused with one of these statuses or codes stops the tool that made it.
_STOPPING_STATUSES = (401, 403, 428, 503)
_STOPPING_CODES = ("repeated_call", "record_changed")
_EVENT_DATA = re.compile(rb"(?<=^data: )[^\r\n]+", re.MULTILINE)
_LONG_NUMBER = re.compile(rb"[0-9](?:[0-9.]{16}|[eE][-+]?[0-9]{3})")


class CallRefusedError(ToolError):
    """Raised in a tool when a call that it made was refused, or needs the user's confirmation.

    An error result would not do, because the calling tool could mistake it for a success.
    """

    def __init__(self, outcome: Problem | InputRequired) -> None:
        self.outcome = outcome
        self.problem = outcome if isinstance(outcome, Problem) else confirmation_unavailable(_NOT_PASSED_ON)
        super().__init__(jsontext.encode(self.problem.document).decode(), log_level=logging.INFO)


class FastMcpRequest:
    """One message on its way through FastMCP.

    FastMCP's HTTP app gets `scope`, `receive` and `send`. The server and its tools find this object with
    `current_request`, and call routes through it.
    """

    def __init__(
        self,
        runner: ToolRunner,
        lister: ToolLister,
        request: McpRequest,
        reply: Reply,
        tasks: TaskGroup,
        server_meta: bytes,
    ) -> None:
        self.context = request.context
        self.tool_name = request.tool_name
        self.reply = reply
        self.lister = lister
        self.repeats = runner.repeats
        self.has_called_tool = False
        # Set when the client calls an added tool. It masks the tool's progress and log messages.
        self.masker: Masker | None = None
        self._request = request
        self._runner = runner
        self._routes = RouteTasks(runner, request.context, tasks)
        self._server_meta = server_meta
        self._request_body: bytes | None = jsontext.encode(request.message)
        self._response_start: Message = {}
        self._response_body = bytearray()
        self._headers: Sequence[Header] = [PRIVATE] if request.method == "tools/list" else []
        # Sent instead of FastMCP's response. FastMCP cannot give a tool's refusal an HTTP status, seals a question's
        # state a second time, and rounds long numbers.
        self._override: ToolOutcome | None = None
        self._list_refusal: Problem | None = None
        # The writes that have run or may be running. A client that sent the message again would repeat them.
        self._writes: list[str] = []
        # The writes that the app refused or redirected.
        self._refused_writes: list[str] = []
        # `Engine.serve` has already called `request.extract_answer()`.
        self._answer = request.answer
        self._has_asked = False

    def scope(self) -> Scope:
        outer_scope, bearer = self._request.outer.scope, self.context.bearer
        dropped = (*_REPLACED_HEADERS, b"authorization") if bearer else _REPLACED_HEADERS
        headers = [header for header in outer_scope["headers"] if header[0] not in dropped] + _FASTMCP_HEADERS
        scope = {**outer_scope, "path": "/", "root_path": "", "headers": headers, _REQUEST_KEY: self, CALLER_KEY: None}
        if bearer:
            scope[CALLER_KEY] = bearer.caller
            scope.update(_auth_scope(bearer))
        return scope

    async def receive(self) -> Message:
        if self._request_body is None:
            await self._request.outer.wait_for_hang_up()
            return {"type": "http.disconnect"}
        body, self._request_body = self._request_body, None
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            # Wait for the body. Only then are the route's headers, or the refusal, known.
            self._response_start = message
            return None
        body, more = message.get("body", b""), message.get("more_body", False)
        is_stream = dict(self._response_start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream")
        if is_stream and self.masker:
            body = _EVENT_DATA.sub(partial(_masked_notification, self.masker), body)
        override = self._override
        if self._writes and not isinstance(override, CallResult):
            # After an HTTP error or a question, the client would send the message again and repeat the writes.
            override = None
        if override is None and not self._list_refusal and is_stream and isinstance(self.reply, HttpReply):
            return await self.reply.relay(body, self._headers, more=more)
        self._response_body += body
        if more:
            return None
        if self._list_refusal:
            return await self.reply.refuse(self._list_refusal, self._headers)
        if override is not None:
            return await send_outcome(self._request, self.reply, self._server_meta, override)
        return await self._send_fastmcp_response()

    async def _send_fastmcp_response(self) -> None:
        status, body = self._response_start["status"], bytes(self._response_body)
        headers = [header for header in self._response_start["headers"] if not header[0].startswith(b"content-")]
        if body and status == 200 and self._request.method == "tools/list" and self.context.gate:
            body = _copy_schemes_from_meta(body)
        await self.reply.respond(body, [*headers, *self._headers], status)

    async def list_tools(self) -> list[Definition]:
        try:
            listed = await self.lister.listed(self.context, self.context.toolbox.listed)
        except Problem as problem:
            if isinstance(current_step.get(), FastMcpCall):
                raise CallRefusedError(problem) from None
            self._list_refusal = problem
            return []
        return self._request.for_client(listed)

    async def call_route(self, definition: Definition, arguments: dict[str, Any]) -> ToolResult:
        """Calls a route's tool, for the client or for another tool."""
        fastmcp_call = claim_call(definition.name)
        forward = fastmcp_call.forwarded_from
        call = ToolCall(definition, arguments)
        if forward:
            call.search_options, call.entry = forward.call.search_options, forward.call.entry
            call.view = forward.call.view
        if refusal := self._connect_to_client(call, fastmcp_call):
            return self.to_tool_result(refusal, fastmcp_call)
        is_write = not definition.operation.read_only
        if is_write:
            self._writes.append(definition.name)
        outcome = await self._routes.run(call, is_outermost=fastmcp_call.is_outermost)
        if not isinstance(outcome, InputRequired):
            fastmcp_call.route_outcomes.append(outcome)
        if isinstance(outcome, CallResult):
            if is_write and outcome.problem and 300 <= outcome.status < 500 and not outcome.problem.did_run:
                self._refused_writes.append(definition.name)
        elif is_write:
            self._writes.remove(definition.name)
        return self.to_tool_result(outcome, fastmcp_call)

    async def call_each(self, each: EachCall, fastmcp_call: FastMcpCall, run_entry: RunEntry) -> ToolResult:
        """Runs a `call_write_tool` with `each`. Through `run_entry`, each entry comes back to `call_route`."""
        refusal = self._connect_to_client(each.call, fastmcp_call)
        outcome = refusal or await self._runner.call_each(self.context, each, run_entry)
        if isinstance(outcome, CallResult):
            fastmcp_call.route_outcomes.append(outcome)
        return self.to_tool_result(outcome, fastmcp_call)

    def _connect_to_client(self, call: ToolCall, fastmcp_call: FastMcpCall) -> Problem | None:
        """Lets the call report progress and ask the user. Returns a Problem if the call must ask, but cannot."""
        call.observer = self.reply if fastmcp_call.is_outermost else None
        if call.definition.tool.question is None or call.entry:
            return None
        # The client answers by sending the message again, which repeats everything before the question.
        if self._writes or self._has_asked:
            refusal = confirmation_unavailable(_AFTER_A_WRITE)
            self.context.audit(call.definition.name, refusal.code, refusal.status)
            return refusal
        call.answer, self._has_asked = self._answer, True
        return None

    @contextmanager
    def tracking_write(self, name: str) -> Iterator[None]:
        """Tracks a write by an added tool, unless the tool ends with a CallRefusedError."""
        try:
            yield
        except CallRefusedError:
            raise
        except BaseException:
            self._writes.append(name)
            raise
        self._writes.append(name)

    def to_tool_result(self, outcome: ToolOutcome, call: FastMcpCall) -> ToolResult:
        """Converts an outcome to FastMCP's result. Raises CallRefusedError if a calling tool must stop."""
        if isinstance(outcome, InputRequired):
            if not call.is_outermost:
                raise CallRefusedError(outcome)
            self._override = outcome
            return InputRequiredToolResult(InputRequiredResult.model_validate(outcome.result))
        if isinstance(outcome, Problem):
            return self._problem_result(outcome, call)
        if call.is_outermost:
            self._override = None
            self._headers = without_cookies(outcome.headers)
        return _fastmcp_result(outcome)

    def _problem_result(self, problem: Problem, call: FastMcpCall) -> ToolResult:
        if not call.is_outermost and (problem.status in _STOPPING_STATUSES or problem.code in _STOPPING_CODES):
            raise CallRefusedError(problem)
        if call.is_outermost and self._writes:
            self._add_earlier_writes(problem)
        result = error_result(problem)
        if call.is_outermost:
            is_for_client = self.context.is_for_client(problem)
            self._override = problem if is_for_client else None
            self._headers = [] if is_for_client else without_cookies(result.headers)
        return _fastmcp_result(result, self.context.challenge_meta(problem))

    def _add_earlier_writes(self, problem: Problem) -> None:
        """Names the writes that came before the problem in its detail."""
        detail = problem.document["detail"].removesuffix(" Nothing ran.")
        refused = Counter(self._refused_writes)
        finished = Counter(self._writes) - refused
        if finished:
            detail += f" Before this, {', '.join(finished)} did run."
        if refused:
            detail += f" Before this, {', '.join(refused)} was called and answered with an error."
        problem.document["detail"] = detail

    def result_after_refusal(self, refused: CallRefusedError, call: FastMcpCall) -> ToolResult:
        """Returns the result of an outermost call that stopped at an inner call's refusal or question."""
        outcome = refused.outcome
        if isinstance(outcome, InputRequired) and self._writes:
            outcome = confirmation_unavailable(_AFTER_A_WRITE)
        return self.to_tool_result(outcome, call)

    def keep_exact_numbers(self, call: FastMcpCall, result: object) -> None:
        """Sends a route's own bytes where FastMCP would round their numbers, unless middleware changed the result."""
        for outcome in call.route_outcomes[-1:]:
            has_long_number = isinstance(outcome, CallResult) and _LONG_NUMBER.search(outcome.structured or b"")
            if has_long_number and is_unchanged_result(outcome, result):
                self._override = outcome

    def close(self) -> None:
        self._routes.close()


def current_request() -> FastMcpRequest | None:
    """Returns the request in progress, or None if the server runs outside the app, such as over stdio."""
    with suppress(RuntimeError):
        return get_http_request().scope.get(_REQUEST_KEY)
    return None


def _masked_notification(masker: Masker, event: re.Match[bytes]) -> bytes:
    """Returns an event's message. Credentials in a progress or log notification become `[hidden]`."""
    if b'"notifications/' not in event[0]:
        return event[0]
    message = jsontext.parse(event[0])
    params = message.get("params", {})
    for name in params.keys() & {"message", "data"}:
        params[name] = masker.error(params[name])
    return jsontext.encode(message) if params else event[0]


def _copy_schemes_from_meta(response: bytes) -> bytes:
    """Copies each tool's `securitySchemes` out of `_meta`, since FastMCP drops members that MCP does not define."""
    message = jsontext.parse(response)
    for entry in message.get("result", {}).get("tools", ()):
        if schemes := entry.get("_meta", {}).get(SCHEMES_KEY):
            entry[SCHEMES_KEY] = schemes
    return jsontext.encode(message)


def is_unchanged_result(outcome: CallResult | Problem, result: object) -> bool:
    """Whether what came back through the middleware is still this outcome of a route."""
    original = _fastmcp_result(error_result(outcome) if isinstance(outcome, Problem) else outcome)
    return isinstance(result, ToolResult) and result.model_dump() == original.model_dump()


def _fastmcp_result(result: CallResult, meta: dict[str, Any] | None = None) -> ToolResult:
    # Encoded twice, since FastMCP refuses a result with a number that is too large for a float.
    members = jsontext.parse(jsontext.encode(jsontext.parse(result.encode())))
    if meta:
        members["_meta"] = meta
    return ToolResult.from_mcp_result(CallToolResult.model_validate(members))


def _auth_scope(bearer: Bearer) -> dict[str, Any]:
    """Returns the scope keys that tell FastMCP who is calling. FastMCP gets a hash instead of the agent's token."""
    caller = bearer.caller
    access = AccessToken(
        token=hashlib.sha256(f"{caller.claims.get('aud')} {bearer.token}".encode()).hexdigest(),
        client_id=caller.client_id or "",
        scopes=sorted(caller.scopes),
        expires_at=int(caller.claims["exp"]),
        subject=caller.subject,
        claims=dict(caller.claims),
    )
    return {"user": AuthenticatedUser(access), "auth": AuthCredentials(access.scopes)}
