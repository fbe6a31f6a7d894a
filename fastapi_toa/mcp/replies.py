"""Where the answer to a message goes: to the client as JSON or as an event stream, or into the reply to its batch."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from mcp_types import INTERNAL_ERROR

from ..core import jsontext
from ..core.problems import Header, Problem
from ..tools.result.outcome import InputRequired, ToolOutcome, error_result
from ..tools.tool_call import Observer
from .request import McpRequest

# How long a call's client may hear nothing. Some hosts give up after 60 seconds.
QUIET_SECONDS = 10.0

_EVENT_STREAM: list[Header] = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_COMPLETE = b',"resultType":"complete"'
_COMMENT = b": still running\r\n\r\n"


class Reply(Observer, Protocol):
    def respond(self, response: bytes, headers: Sequence[Header] = (), status: int = 200) -> Awaitable[None]:
        """Ends with a JSON-RPC response. An empty one is a notification's."""

    def refuse(self, problem: Problem, headers: Sequence[Header] = ()) -> Awaitable[None]:
        """Ends with a problem that concerns the HTTP request, not the message."""


class HttpReply:
    """One JSON body, unless there is something to say before the answer. From then on it is an event stream."""

    # Most replies never stream, so these stay on the class.
    is_streaming = False
    speaks_at = 0.0
    _sweeper: _Sweeper | None = None
    _turn: asyncio.Lock | None = None
    _reminder: asyncio.Task[None] | None = None
    _reported = 0.0
    _relays_events = False

    def __init__(self, request: McpRequest) -> None:
        self._request = request
        self._outer = request.outer

    def begin(self) -> None:
        if self._sweeper is None and self._request.accepts_events:
            self._sweeper = _Sweeper.watch(self)

    def close(self) -> None:
        """No more reminders are sent."""
        if self._sweeper:
            self._sweeper.waiting.discard(self)

    @property
    def wants_progress(self) -> bool:
        return self._request.meta.get("progressToken") is not None and self._request.accepts_events

    def respond(self, response: bytes, headers: Sequence[Header] = (), status: int = 200) -> Awaitable[None]:
        self.close()
        if self.is_streaming:
            return self._write(_event(response), more=False)
        return self._outer.reply(status, response, headers)

    def refuse(self, problem: Problem, headers: Sequence[Header] = ()) -> Awaitable[None]:
        if self.is_streaming:
            return self.respond(problem_response(self._request.id, INTERNAL_ERROR, problem))
        self.close()
        return self._outer.refuse(problem, headers)

    async def progress(self, number: int, text: str) -> None:
        await self._write(self._progress_event(number, text), more=True)

    async def relay(self, events: bytes, headers: Sequence[Header], *, more: bool) -> None:
        """Passes on a part of FastMCP's own event stream."""
        self._relays_events = True
        if not more:
            self.close()
        await self._write(events, headers, more=more)

    def remind(self) -> None:
        """Tells the client that the call still runs."""
        events = _COMMENT
        # Progress must rise, and stay below a stream's next item. A tool that reports its own is left to do so.
        if self.wants_progress and not self._relays_events:
            events += self._progress_event(round(self._reported + 0.001, 3), "Still running")
        if self._reminder is None or self._reminder.done():
            self._reminder = asyncio.create_task(_unless_client_left(self._write(events, more=True)))

    def _progress_event(self, number: float, text: str) -> bytes:
        self._reported = number
        params = {"progressToken": self._request.meta["progressToken"], "progress": number, "message": text}
        return _event(jsontext.encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))

    def _write(self, events: bytes, headers: Sequence[Header] = (), *, more: bool) -> Awaitable[None]:
        self.is_streaming = True
        return self._send(events, headers, more)

    async def _send(self, events: bytes, headers: Sequence[Header], more: bool) -> None:
        # A reminder that was made first must also go out first.
        if self._reminder and self._reminder is not asyncio.current_task():
            await asyncio.shield(self._reminder)
        is_first, self._turn = self._turn is None, self._turn or asyncio.Lock()
        async with self._turn:
            if is_first:
                start = {"type": "http.response.start", "status": 200, "headers": [*_EVENT_STREAM, *headers]}
                await self._outer.send(start)
            await self._outer.send({"type": "http.response.body", "body": events, "more_body": more})


async def _unless_client_left(sending: Awaitable[None]) -> None:
    with suppress(Exception):
        await sending


def _event(message: bytes) -> bytes:
    # A route's own JSON may have line breaks between its values, and each would end the event's data.
    return b"event: message\r\ndata: %b\r\n\r\n" % message.translate(None, b"\r\n")


class _Sweeper:
    """Finds the calls of one event loop whose clients have waited long. A timer for each would slow every call."""

    def __init__(self) -> None:
        self.waiting: set[HttpReply] = set()
        self._is_set = False

    @staticmethod
    def watch(reply: HttpReply) -> _Sweeper:
        loop = asyncio.get_running_loop()
        sweeper = _sweepers.get(loop) or _sweepers.setdefault(loop, _Sweeper())
        reply.speaks_at = loop.time() + QUIET_SECONDS
        sweeper.waiting.add(reply)
        if not sweeper._is_set:
            sweeper._set_timer(loop)
        return sweeper

    def _set_timer(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_set = bool(self.waiting)
        if self.waiting:
            # In an empty context, or the timer would keep the variables of the call that first set it.
            loop.call_later(QUIET_SECONDS / 40, self._sweep, loop, context=contextvars.Context())

    def _sweep(self, loop: asyncio.AbstractEventLoop) -> None:
        now = loop.time()
        for reply in self.waiting:
            if reply.speaks_at <= now:
                reply.speaks_at += QUIET_SECONDS
                reply.remind()
        self._set_timer(loop)


_sweepers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Sweeper] = WeakKeyDictionary()


class MemberReply:
    """The answer to one member of a batch, which has no status, headers or progress of its own."""

    wants_progress = False

    def __init__(
        self,
        batch: HttpReply,
        id_: str | int | None,
        keep: Callable[[bytes], Awaitable[None]],
        on_refusal: Callable[[Problem], None],
    ) -> None:
        self._batch = batch
        self._id = id_
        self._keep = keep
        self._on_refusal = on_refusal

    def begin(self) -> None:
        self._batch.begin()

    async def progress(self, number: int, text: str) -> None:
        """Dropped."""

    def respond(self, response: bytes, headers: Sequence[Header] = (), status: int = 200) -> Awaitable[None]:
        return self._keep(response)

    def refuse(self, problem: Problem, headers: Sequence[Header] = ()) -> Awaitable[None]:
        self._on_refusal(problem)
        return self._keep(problem_response(self._id, INTERNAL_ERROR, problem))


def send_outcome(request: McpRequest, reply: Reply, server_meta: bytes, outcome: ToolOutcome) -> Awaitable[None]:
    """Answers a `tools/call`. This is the one place where a tool's refusal becomes an HTTP status."""
    context = request.context
    if isinstance(outcome, InputRequired):
        result = b'%b,"_meta":%b}' % (jsontext.encode(outcome.result)[:-1], server_meta)
        return reply.respond(result_response(request.id, result))
    beside = b'%b,"_meta":%b' % (_COMPLETE, server_meta) if request.is_modern else b""
    if isinstance(outcome, Problem):
        if context.is_for_client(outcome):
            return reply.refuse(context.gate.with_challenge(outcome) if context.gate else outcome)
        if challenge := context.challenge_meta(outcome):
            meta = jsontext.parse(server_meta) | challenge if request.is_modern else challenge
            beside = b'%b,"_meta":%b' % (_COMPLETE * request.is_modern, jsontext.encode(meta))
        outcome = error_result(outcome)
    result = outcome.encode(beside)
    return reply.respond(result_response(request.id, result), outcome.headers and for_agent(outcome.headers))


def for_agent(headers: Sequence[Header]) -> list[Header]:
    """A route's headers without its cookies, which are credentials."""
    return [header for header in headers if header[0] != b"set-cookie"]


def result_response(id_: str | int | None, result: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (jsontext.encode(id_), result)


def error_message(id_: str | int | None, code: int, text: str, data: Any = None) -> dict[str, Any]:
    error = {"code": code, "message": text} | ({} if data is None else {"data": data})
    return {"jsonrpc": "2.0", "id": id_, "error": error}


def problem_response(id_: str | int | None, code: int, problem: Problem) -> bytes:
    return jsontext.encode(error_message(id_, code, str(problem.document["detail"]), problem.document))
