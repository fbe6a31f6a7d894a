"""Sends a message's response: to the client as JSON or as an event stream, or into the reply to a batch."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import msgspec
from mcp_types import INTERNAL_ERROR

from ..core import jsontext
from ..core.problems import Header, Problem
from ..tools.result.outcome import InputRequired, ToolOutcome, error_result
from ..tools.tool_call import Observer
from .request import McpRequest

# The longest silence during a call. Some hosts time out after 60 seconds.
KEEP_ALIVE_SECONDS = 10.0

_EVENT_STREAM: list[Header] = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_COMPLETE = b',"resultType":"complete"'
_KEEP_ALIVE_COMMENT = b": still running\r\n\r\n"


class Reply(Observer, Protocol):
    def respond(self, response: bytes, headers: Sequence[Header] = (), status: int = 200) -> Awaitable[None]:
        """Ends the reply with a JSON-RPC response. The response to a notification is empty."""

    def refuse(self, problem: Problem, headers: Sequence[Header] = ()) -> Awaitable[None]:
        """Ends the reply with an error about the HTTP request, not about the message."""


class HttpReply:
    """The reply to a POST. It is one JSON body, or an event stream if anything is sent before the response."""

    # Most replies never stream, so class-level defaults save setting these on each call.
    is_streaming = False
    next_keep_alive = 0.0
    _timer: _KeepAliveTimer | None = None
    _send_lock: asyncio.Lock | None = None
    _keep_alive_task: asyncio.Task[None] | None = None
    _last_progress = 0.0
    _relays_events = False

    def __init__(self, request: McpRequest) -> None:
        self._request = request
        self._outer = request.outer

    def start_keep_alive(self) -> None:
        if self._timer is None and self._request.accepts_events:
            self._timer = _KeepAliveTimer.watch(self)

    def close(self) -> None:
        """Stops the keep-alive messages."""
        if self._timer:
            self._timer.waiting.discard(self)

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

    def send_keep_alive(self) -> None:
        """Tells the client that the call is still running."""
        events = _KEEP_ALIVE_COMMENT
        # Progress must increase, but stay below the number of a stream's next item. Send none for a tool that reports
        # its own.
        if self.wants_progress and not self._relays_events:
            events += self._progress_event(round(self._last_progress + 0.001, 3), "Still running")
        if self._keep_alive_task is None or self._keep_alive_task.done():
            self._keep_alive_task = asyncio.create_task(_ignore_send_errors(self._write(events, more=True)))

    def _progress_event(self, number: float, text: str) -> bytes:
        self._last_progress = number
        params = {"progressToken": self._request.meta["progressToken"], "progress": number, "message": text}
        return _event(jsontext.encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))

    def _write(self, events: bytes, headers: Sequence[Header] = (), *, more: bool) -> Awaitable[None]:
        self.is_streaming = True
        return self._send(events, headers, more)

    async def _send(self, events: bytes, headers: Sequence[Header], more: bool) -> None:
        # A pending keep-alive must be sent before this event.
        if self._keep_alive_task and self._keep_alive_task is not asyncio.current_task():
            await asyncio.shield(self._keep_alive_task)
        is_first = self._send_lock is None
        self._send_lock = self._send_lock or asyncio.Lock()
        async with self._send_lock:
            if is_first:
                start = {"type": "http.response.start", "status": 200, "headers": [*_EVENT_STREAM, *headers]}
                await self._outer.send(start)
            await self._outer.send({"type": "http.response.body", "body": events, "more_body": more})


async def _ignore_send_errors(sending: Awaitable[None]) -> None:
    with suppress(Exception):
        await sending


def _event(message: bytes) -> bytes:
    # A route's own JSON may have line breaks between its values, and each would end the event's data.
    return b"event: message\r\ndata: %b\r\n\r\n" % message.translate(None, b"\r\n")


class _KeepAliveTimer:
    """Sends the keep-alives for all calls on one event loop. A timer for each call would slow every call."""

    def __init__(self) -> None:
        self.waiting: set[HttpReply] = set()
        self._is_scheduled = False

    @staticmethod
    def watch(reply: HttpReply) -> _KeepAliveTimer:
        loop = asyncio.get_running_loop()
        timer = _timers.get(loop) or _timers.setdefault(loop, _KeepAliveTimer())
        reply.next_keep_alive = time.monotonic() + KEEP_ALIVE_SECONDS
        timer.waiting.add(reply)
        if not timer._is_scheduled:
            timer._schedule(loop)
        return timer

    def _schedule(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_scheduled = bool(self.waiting)
        if self.waiting:
            # Use an empty context, or the timer would keep the first call's context variables alive.
            loop.call_later(KEEP_ALIVE_SECONDS / 40, self._tick, loop, context=contextvars.Context())

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        now = time.monotonic()
        for reply in self.waiting:
            if reply.next_keep_alive <= now:
                reply.next_keep_alive += KEEP_ALIVE_SECONDS
                reply.send_keep_alive()
        self._schedule(loop)


_timers: WeakKeyDictionary[asyncio.AbstractEventLoop, _KeepAliveTimer] = WeakKeyDictionary()


class MemberReply:
    """The reply to one member of a batch. A member has no status, headers or progress of its own."""

    wants_progress = False

    def __init__(
        self,
        batch: HttpReply,
        id_: str | int | None,
        collect: Callable[[bytes], Awaitable[None]],
        on_refusal: Callable[[Problem], None],
    ) -> None:
        self._batch = batch
        self._id = id_
        self._collect = collect
        self._on_refusal = on_refusal

    def start_keep_alive(self) -> None:
        self._batch.start_keep_alive()

    async def progress(self, number: int, text: str) -> None:
        """Does nothing, since a batch reports no progress."""

    def respond(self, response: bytes, headers: Sequence[Header] = (), status: int = 200) -> Awaitable[None]:
        return self._collect(response)

    def refuse(self, problem: Problem, headers: Sequence[Header] = ()) -> Awaitable[None]:
        self._on_refusal(problem)
        return self._collect(problem_response(self._id, INTERNAL_ERROR, problem))


def send_outcome(request: McpRequest, reply: Reply, server_meta: bytes, outcome: ToolOutcome) -> Awaitable[None]:
    """Sends the response to a `tools/call`. Only here does a tool's refusal become an HTTP status."""
    context = request.context
    if isinstance(outcome, InputRequired):
        result = b'%b,"_meta":%b}' % (jsontext.encode(outcome.result)[:-1], server_meta)
        return reply.respond(result_response(request.id, result))
    extra_members, meta = (_COMPLETE, server_meta) if request.is_modern else (b"", None)
    if isinstance(outcome, Problem):
        if context.is_for_client(outcome):
            return reply.refuse(context.gate.with_challenge(outcome) if context.gate else outcome)
        if challenge := context.challenge_meta(outcome):
            meta = jsontext.encode(jsontext.parse(meta) | challenge if meta else challenge)
        outcome = error_result(outcome)
    result = outcome.encode(extra_members, meta)
    return reply.respond(result_response(request.id, result), outcome.headers and without_cookies(outcome.headers))


def without_cookies(headers: Sequence[Header]) -> list[Header]:
    """Removes `Set-Cookie` from a route's headers, since an agent must not get credentials."""
    return [header for header in headers if header[0] != b"set-cookie"]


def result_response(id_: str | int | None, result: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (msgspec.json.encode(id_), result)


def error_message(id_: str | int | None, code: int, text: str, data: Any = None) -> dict[str, Any]:
    error = {"code": code, "message": text}
    if data is not None:
        error["data"] = data
    return {"jsonrpc": "2.0", "id": id_, "error": error}


def problem_response(id_: str | int | None, code: int, problem: Problem) -> bytes:
    return jsontext.encode(error_message(id_, code, str(problem.document["detail"]), problem.document))
