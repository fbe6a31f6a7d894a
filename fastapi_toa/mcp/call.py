"""A message on its way through FastMCP, and each tool call that it leads to."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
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
from ..tools.confirm.question import unavailable
from ..tools.listing import ToolLister
from ..tools.result.outcome import CallResult, InputRequired, ToolOutcome, error_result
from ..tools.search.tools import Forward
from ..tools.tool_call import ToolCall
from .replies import HttpReply, Reply, for_agent, send_outcome
from .request import McpRequest

SCHEMES = "securitySchemes"

_KEY = "toa.fastmcp_request"
_ACCEPT_BOTH = [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]
_REPLACED = (b"accept", b"content-type", b"content-length", b"transfer-encoding")
_AFTER_A_WRITE = "another tool called it after an earlier step, which the answer would run again"
_EVENT_DATA = re.compile(rb"(?<=^data: )[^\r\n]+", re.MULTILINE)
_BEYOND_A_FLOAT = re.compile(rb"[0-9](?:[0-9.]{16}|[eE][-+]?[0-9]{3})")


@dataclass(slots=True, repr=False)
class FastMcpCall:
    """One `call_tool` on the server. It is outermost if the client made it, by name or through search.

    `own_name` is that of our tool to which its name leads. `came_from` is search's call, where that led here, and
    `forwards` is the call that this one stands for. `answered` is what its route gave.
    """

    is_outermost: bool
    own_name: str | None = None
    came_from: Forward | None = None
    forwards: Forward | None = None
    is_recorded: bool = False
    answered: CallResult | None = None


@dataclass(frozen=True)
class Listing:
    """A list for our own use, which holds just these routes and asks no guard."""

    definitions: Sequence[Definition]


# What the server is doing. FastMCP hands a provider and a tool nothing through which to say so.
current_step: ContextVar[FastMcpCall | Listing | None] = ContextVar("current_step", default=None)


@contextmanager
def during(step: FastMcpCall | Listing) -> Iterator[None]:
    token = current_step.set(step)
    try:
        yield
    finally:
        current_step.reset(token)


def claim_call(own_name: str) -> FastMcpCall:
    """The call under which one of our tools now runs, and which that tool records.

    It is a new, inner one if the call in hand was for another tool, which went past the middleware to reach this.
    """
    step = current_step.get()
    call = step if isinstance(step, FastMcpCall) and step.own_name == own_name else FastMcpCall(is_outermost=False)
    call.is_recorded = True
    return call


class CallRefusedError(ToolError):
    """Raised in a tool whose own call was not allowed, or needs a person's answer. So it cannot pass for a success."""

    def __init__(self, outcome: Problem | InputRequired) -> None:
        self.outcome = outcome
        problem = outcome if isinstance(outcome, Problem) else unavailable("the tool that called it did not let us ask")
        super().__init__(jsontext.encode(problem.document).decode(), log_level=logging.INFO)


class FastMcpRequest:
    """One message as FastMCP's HTTP app is handed it, and that app's response as the client gets it.

    A route runs in a task of ours, not of FastMCP, which may be cancelled while the route's clean-up goes on.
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
        self.reply = reply
        self.lister = lister
        self._runner = runner
        self.has_called = False
        # Set while the call is of an added tool, whose progress and log messages it masks.
        self.masker: Masker | None = None
        self._request = request
        self._tasks = tasks
        self._server_meta = server_meta
        self._unsent: bytes | None = jsontext.encode(request.message)
        self._start: Message = {}
        self._body = bytearray()
        self._headers: Sequence[Header] = [PRIVATE] if request.method == "tools/list" else []
        # What we answer in place of FastMCP, which has no HTTP status for a tool, and reseals a question's state.
        self._instead: ToolOutcome | None = None
        self._list_refusal: Problem | None = None
        # The writes that have run or may be running. A client that sent the message again would repeat them.
        self._writes: list[str] = []
        # Those among them that the app refused or redirected.
        self._refused_writes: list[str] = []
        self._answer = request.answer
        self._has_asked = False
        self._is_over = False
        self._held: list[tuple[anyio.Event, anyio.Event]] = []

    def scope(self) -> Scope:
        outer_scope, bearer = self._request.outer.scope, self.context.bearer
        dropped = (*_REPLACED, b"authorization") if bearer else _REPLACED
        headers = [header for header in outer_scope["headers"] if header[0] not in dropped] + _ACCEPT_BOTH
        ours = {_KEY: self, CALLER_KEY: bearer and bearer.caller} | (_signed_in(bearer) if bearer else {})
        return {**outer_scope, **ours, "path": "/", "root_path": "", "headers": headers}

    async def receive(self) -> Message:
        if self._unsent is None:
            await self._request.outer.wait_for_hang_up()
            return {"type": "http.disconnect"}
        body, self._unsent = self._unsent, None
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            # Held back until there is a body, for by then we know the route's headers or our refusal.
            self._start = message
            return None
        body, more = message.get("body", b""), message.get("more_body", False)
        is_stream = dict(self._start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream")
        if is_stream and self.masker:
            body = _EVENT_DATA.sub(partial(_masked_notification, self.masker), body)
        instead = self._instead if isinstance(self._instead, CallResult) or not self._writes else None
        if instead is None and not self._list_refusal and is_stream and isinstance(self.reply, HttpReply):
            return await self.reply.relay(body, self._headers, more=more)
        self._body += body
        if more:
            return None
        if self._list_refusal:
            return await self.reply.refuse(self._list_refusal, self._headers)
        if instead is not None:
            return await send_outcome(self._request, self.reply, self._server_meta, instead)
        own = [header for header in self._start["headers"] if not header[0].startswith(b"content-")]
        is_list = self._request.method == "tools/list" and self.context.gate and self._start["status"] == 200
        body = _with_schemes_on_top(self._body) if is_list and self._body else bytes(self._body)
        return await self.reply.respond(body, [*own, *self._headers], self._start["status"])

    async def list_tools(self) -> list[Definition]:
        try:
            listed = await self.lister.listed(self.context, self.context.toolbox.listed)
        except Problem as problem:
            if isinstance(current_step.get(), FastMcpCall):
                raise CallRefusedError(problem) from None
            self._list_refusal = problem
            return []
        return self._request.as_listed(listed)

    async def call_route(self, definition: Definition, arguments: dict[str, Any]) -> ToolResult:
        """Calls a route's tool, for the client or for another tool."""
        own = claim_call(definition.name)
        call = ToolCall(definition, arguments, own.came_from and own.came_from.call.search_options)
        call.observer = self.reply if own.is_outermost else None
        if definition.tool.question is not None:
            # The answer comes with the message sent anew, which runs again all that came before the question.
            if self._writes or self._has_asked:
                refusal = unavailable(_AFTER_A_WRITE)
                self.context.audit(definition.name, refusal.code, refusal.status)
                return self.result_of(refusal, own)
            call.answer, self._has_asked = self._answer, True
        writes = [] if definition.operation.read_only else [definition.name]
        self._writes += writes
        outcome = await self._run(call, is_outermost=own.is_outermost)
        if isinstance(outcome, CallResult):
            own.answered = outcome
            if writes and outcome.problem and 300 <= outcome.status < 500 and not outcome.problem.did_run:
                self._refused_writes += writes
        elif writes:
            self._writes.remove(definition.name)
        return self.result_of(outcome, own)

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """Notes a write that is no route's, unless it ends at a refusal."""
        try:
            yield
        except CallRefusedError:
            raise
        except BaseException:
            self._writes.append(name)
            raise
        self._writes.append(name)

    def result_of(self, outcome: ToolOutcome, call: FastMcpCall) -> ToolResult:
        """An outcome as FastMCP takes it. Raises CallRefusedError where a calling tool must not go on."""
        if isinstance(outcome, Problem) and self._writes and call.is_outermost:
            detail = outcome.document["detail"].removesuffix(" Nothing ran.")
            if finished := Counter(self._writes) - Counter(self._refused_writes):
                detail += f" Before this, {', '.join(finished)} did run."
            if refused := Counter(self._refused_writes):
                detail += f" Before this, {', '.join(refused)} was called and answered with an error."
            outcome.document["detail"] = detail
        if isinstance(outcome, InputRequired):
            if not call.is_outermost:
                raise CallRefusedError(outcome)
            self._instead = outcome
            return InputRequiredToolResult(InputRequiredResult.model_validate(outcome.result))
        if isinstance(outcome, Problem) and outcome.status in (401, 403, 428, 503) and not call.is_outermost:
            raise CallRefusedError(outcome)
        result = error_result(outcome) if isinstance(outcome, Problem) else outcome
        if call.is_outermost:
            is_for_client = isinstance(outcome, Problem) and self.context.is_for_client(outcome)
            self._instead = outcome if is_for_client else None
            self._headers = [] if is_for_client else for_agent(result.headers)
        return _for_fastmcp(result, self.context.challenge_meta(outcome) if isinstance(outcome, Problem) else None)

    def pass_on(self, refused: CallRefusedError, call: FastMcpCall) -> ToolResult:
        """The outermost call's result, where it ended at the refusal or the question of a call that it made."""
        outcome = refused.outcome
        if isinstance(outcome, InputRequired) and self._writes:
            outcome = unavailable(_AFTER_A_WRITE)
        return self.result_of(outcome, call)

    def conclude(self, call: FastMcpCall, result: object) -> None:
        """Sends a route's own bytes where FastMCP would round their numbers, unless middleware changed the result."""
        answered = call.answered
        if answered and answered.structured and _BEYOND_A_FLOAT.search(answered.structured):
            made = _for_fastmcp(answered)
            if isinstance(result, ToolResult) and result.model_dump() == made.model_dump():
                self._instead = answered

    async def _run(self, call: ToolCall, *, is_outermost: bool) -> ToolOutcome:
        """The outermost call waits for the reply before its background tasks. An inner one runs to its end."""
        # One that waits holds its connections, and this call may need them.
        for _, ended in self.release():
            await ended.wait()
        answered, released, ended = anyio.Event(), anyio.Event(), anyio.Event()
        outcomes: list[ToolOutcome] = []

        async def deliver(outcome: ToolOutcome) -> None:
            outcomes.append(outcome)
            self._held.append((released, ended))
            answered.set()
            if not self._is_over:
                await released.wait()

        async def run() -> None:
            try:
                if is_outermost:
                    await self._runner.call(self.context, call, deliver)
                else:
                    outcomes.append(await self._runner.call_to_end(self.context, call))
                    answered.set()
            finally:
                ended.set()

        self._tasks.start_soon(run)
        await answered.wait()
        return outcomes[0]

    def release(self) -> list[tuple[anyio.Event, anyio.Event]]:
        """Lets the routes that have answered go on to their background tasks."""
        held, self._held = self._held, []
        for released, _ in held:
            released.set()
        return held

    def close(self) -> None:
        self._is_over = True
        self.release()


def current_request() -> FastMcpRequest | None:
    """None where the server is used by itself, as over stdio."""
    with suppress(RuntimeError):
        return get_http_request().scope.get(_KEY)
    return None


def _masked_notification(masker: Masker, event: re.Match[bytes]) -> bytes:
    """An event's message, with `[hidden]` in place of each credential if it reports progress or is a log entry."""
    if b'"notifications/' not in event[0]:
        return event[0]
    message = jsontext.parse(event[0])
    params = message.get("params", {})
    for name in params.keys() & {"message", "data"}:
        params[name] = masker.refusal(params[name])
    return jsontext.encode(message) if params else event[0]


def _with_schemes_on_top(response: bytearray) -> bytes:
    """FastMCP passes on a tool's `_meta`, but no member that MCP does not define."""
    message = jsontext.parse(bytes(response))
    for entry in message.get("result", {}).get("tools", ()):
        if schemes := entry.get("_meta", {}).get(SCHEMES):
            entry[SCHEMES] = schemes
    return jsontext.encode(message)


def _for_fastmcp(result: CallResult, meta: dict[str, Any] | None = None) -> ToolResult:
    # Encoded twice, since FastMCP refuses a result with a number that is too large for a float.
    written = jsontext.parse(jsontext.encode(jsontext.parse(result.encode())))
    return ToolResult.from_mcp_result(CallToolResult.model_validate(written | {"_meta": meta} if meta else written))


def _signed_in(bearer: Bearer) -> dict[str, Any]:
    """Tells FastMCP who calls. The agent's token stops with us, so a digest stands in for it."""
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
