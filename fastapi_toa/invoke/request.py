"""Plays the server for one in-process request: builds the scope, sends the body and reads the response.

This module knows nothing about arguments, or about what a response means.
"""

from __future__ import annotations

import asyncio
import logging
import math
import os
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import IO, Literal, Protocol
from urllib.parse import quote, quote_plus

import anyio
import anyio.lowlevel
import anyio.to_thread
from fastapi.applications import FastAPI
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.caller import CALLER_KEY
from ..core.headers import is_item_stream, is_json, is_text, media_type_of
from ..core.problems import Header, Problem, internal_error
from ..http.request import Credentials, OuterRequest
from .encoding import Joined

logger = logging.getLogger("fastapi_toa")

# Why the request is made. The app sees this as `scope["toa"]`.
CallKind = Literal["rpc", "mcp", "survey", "signin"]

# The scope key of a function that is awaited instead of each router, with (app, router, scope, receive, send).
AT_ROUTER = "toa.at_router"
AtRouter = Callable[[FastAPI, ASGIApp, Scope, Receive, Send], Awaitable[None]]
# The scope keys in which a parent app's middleware stores its signed-in user.
PARENT_LOGIN_KEYS = ("session", "user", "auth")

# With spec version 2.3 a streaming response listens for a disconnect, which is how we stop the stream.
_ASGI = {"version": "3.0", "spec_version": "2.3"}
# A request without this header accepts any content coding (RFC 9110, section 12.5.3).
_NO_COMPRESSION = (b"accept-encoding", b"identity")
_SAFE_IN_PATH = "/:@!$&'()*+,;="
# `quote` is slow even when it changes nothing.
_MAY_NEED_QUOTING = re.compile(r"[^A-Za-z0-9/_.-]")
# How long the app may keep sending after it was told that the client has disconnected.
_DISCONNECT_GRACE_SECONDS = 5
_CHUNK_BYTES = 64 * 1024


def inner_scope(
    outer: OuterRequest, form: CallKind, credentials: Credentials, method: str, path: str, query: list[tuple[str, str]]
) -> Scope:
    """Builds the scope that the server would have built for this request."""
    path = outer.prefix + path
    outer_scope = outer.scope
    scope = {
        **outer_scope,
        "asgi": _ASGI,
        "toa": form,
        "method": method,
        "path": path,
        "raw_path": (quote(path, safe=_SAFE_IN_PATH) if _MAY_NEED_QUOTING.search(path) else path).encode(),
        "query_string": _query_string(query) if query else b"",
        "headers": [*credentials.headers, _NO_COMPRESSION],
        "state": dict(outer_scope.get("state", ())),
        # The other extensions change how a response is sent, and we must read it.
        "extensions": {"tls": tls} if (tls := outer_scope.get("extensions", {}).get("tls")) else {},
    }
    fastapi_compat.forget_outer_request(scope)
    if credentials.cookies:
        # A cookie's `Path` is a public path, so it includes the prefix even if a proxy strips that.
        stripped = b"" if outer.prefix else quote(outer_scope.get("root_path", "")).encode()
        scope["headers"] = credentials.cookies.request_headers(scope["headers"], stripped + scope["raw_path"])
    if credentials.caller:
        scope[CALLER_KEY] = credentials.caller
        # A parent app may have signed a user in by cookie, but only the token identifies an agent.
        for key in PARENT_LOGIN_KEYS:
            scope.pop(key, None)
    return scope


def _query_string(query: list[tuple[str, str]]) -> bytes:
    pairs = [f"{quote_plus(key)}={quote_plus(text, ',' if type(text) is Joined else '')}" for key, text in query]
    return "&".join(pairs).encode()


class StreamedBody:
    """A request body that is sent in chunks, from bytes and open files. Each file is read from its position."""

    def __init__(self, content_type: str, parts: Iterable[bytes | IO[bytes]]) -> None:
        self.content_type = content_type
        self._parts = deque(parts)
        self.length = sum(len(part) if isinstance(part, bytes) else _bytes_left(part) for part in self._parts)

    async def next_message(self) -> Message:
        part = self._parts[0] if self._parts else b""
        chunk = part if isinstance(part, bytes) else await anyio.to_thread.run_sync(part.read, _CHUNK_BYTES)
        if self._parts and (chunk is part or not chunk):
            self._parts.popleft()
        return {"type": "http.request", "body": chunk, "more_body": bool(self._parts)}


def _bytes_left(file: IO[bytes]) -> int:
    start = file.tell()
    end = file.seek(0, os.SEEK_END)
    return end - file.seek(start)


class ResponseSink(Protocol):
    """Receives a 2xx response as the app sends it, with no size or time limit. The app waits for each method."""

    async def start(self, response: RawResponse) -> None: ...

    async def write(self, chunk: bytes) -> None: ...


@dataclass(slots=True)
class RawResponse:
    """A response as the app sent it. Header names are in lower case."""

    status: int
    headers: list[Header]
    body: bytearray = field(default_factory=bytearray)
    media_type: str = field(init=False)

    def __post_init__(self) -> None:
        self.media_type = media_type_of(self.header(b"content-type"))

    def header(self, name: bytes) -> str:
        for key, value in self.headers:
            if key == name:
                return value.decode("latin-1")
        return ""


def result_too_large(limit: int) -> Problem:
    detail = f"The result is over the limit of {limit} bytes. Ask for less at a time."
    return Problem(413, detail, code="result_too_large")


class FileTooLarge(Problem):
    """A binary response that is over its limit, with its Content-Type and Content-Disposition."""

    def __init__(self, response: RawResponse, limit: int) -> None:
        super().__init__(413, f"The file is over the limit of {limit} bytes.", code="result_too_large")
        self.content_type = response.header(b"content-type")
        self.disposition = response.header(b"content-disposition")


def _is_file(response: RawResponse) -> bool:
    media_type = response.media_type
    is_readable = not media_type or is_json(media_type) or is_text(media_type) or is_item_stream(media_type)
    return response.status < 300 and not is_readable


class InnerRequest:
    """Sends one request to an ASGI app, and reads the response within `limit` bytes and `seconds`.

    `finish` is awaited exactly once, as soon as the outcome is known, and so before background tasks. If the response
    went to `sink`, `finish` gets an empty body. If the client of `outer` disconnects, the app is told.

    An error response is cut at the larger of `limit` and `error_limit`. A binary file is read up to `file_limit`.
    """

    def __init__(
        self,
        outer: OuterRequest,
        body: bytes | StreamedBody,
        *,
        limit: int,
        seconds: float,
        finish: Callable[[RawResponse | Problem], Awaitable[None]],
        on_chunk: Callable[[RawResponse, bytes], Awaitable[None]] | None = None,
        sink: ResponseSink | None = None,
        error_limit: int = 0,
        file_limit: int | None = None,
    ) -> None:
        self._outer = outer
        self._request_body: bytes | StreamedBody | None = body
        self._limit = limit
        self._error_limit = error_limit
        self._file_limit = file_limit
        self._seconds = seconds
        self._finish = finish
        self._on_chunk = on_chunk
        self._sink = sink
        self._response: RawResponse | None = None
        self._complete = False
        self._finished = False
        self._deadline = math.inf
        self._disconnect_waiters: list[anyio.CancelScope] = []
        self._is_head = False
        self.route_raised = False
        self._is_streaming = False

    async def run(self, app: ASGIApp, scope: Scope, label: object) -> None:
        self._is_head = scope["method"] == "HEAD"
        try:
            await app(scope, self._receive, self._send)
        except (Exception, asyncio.CancelledError) as error:
            # A route that awaits a cancelled task lets CancelledError out, though nobody cancelled us.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            if not isinstance(error, _ClientDisconnectedError) and not isinstance(
                error.__context__, _ClientDisconnectedError
            ):
                logger.exception("%s raised an exception", label)
            await self._end(internal_error())
        else:
            await self._end(self._response if self._response and self._complete else internal_error())

    async def _receive(self) -> Message:
        if isinstance(body := self._request_body, StreamedBody):
            message = await body.next_message()
            self._request_body = body if message["more_body"] else None
            return message
        if body is not None:
            self._request_body = None
            return {"type": "http.request", "body": body, "more_body": False}
        if not self._finished:
            with anyio.move_on_after(self._deadline - time.monotonic()) as waiter:
                self._disconnect_waiters.append(waiter)
                try:
                    await self._outer.wait_for_hang_up()
                finally:
                    self._disconnect_waiters.remove(waiter)
            if waiter.cancelled_caught and not self._complete:
                await self._stop_reading(self._timeout_error())
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if self._finished:
            await self._discard()
        elif message["type"] == "http.response.start":
            headers = [(name.lower(), value) for name, value in message.get("headers", ())]
            self._response = RawResponse(message["status"], headers)
            if message["status"] >= 400:
                self._limit = max(self._limit, self._error_limit)
            elif self._file_limit is not None and _is_file(self._response):
                self._limit = self._file_limit
            self._is_streaming = not self._response.header(b"content-length")
            if self._sink and message["status"] < 300:
                await self._sink.start(self._response)
            else:
                self._sink = None
                self._set_deadline(time.monotonic() + self._seconds)
        elif message["type"] == "http.response.body" and self._response:
            await self._read_chunk(self._response, message.get("body", b""), more=message.get("more_body", False))

    async def _read_chunk(self, response: RawResponse, chunk: bytes, *, more: bool) -> None:
        if chunk and not self._is_head and response.status not in (204, 304):
            if self._sink:
                await self._sink.write(chunk)
            elif len(response.body) + len(chunk) > self._limit:
                response.body += chunk[: int(self._limit) - len(response.body)]
                if self._file_limit is not None and _is_file(response):
                    return await self._stop_reading(FileTooLarge(response, self._limit))
                return await self._stop_reading(result_too_large(self._limit))
            else:
                response.body += chunk
                if self._on_chunk:
                    await self._on_chunk(response, chunk)
        if not more:
            if self._is_streaming:
                # If an event stream's generator raises, FastAPI ends the stream normally while cancelling it.
                await anyio.lowlevel.checkpoint()
            self._complete = True
            # A 500 may be the traceback page for an exception that is about to be raised.
            # Middleware also ends a broken stream normally, and only then raises.
            if response.status != 500 and not (self._is_streaming and self.route_raised):
                await self._end(response)
        elif time.monotonic() >= self._deadline:
            await self._stop_reading(self._timeout_error())
        else:
            # A generator that never awaits would otherwise hold the event loop.
            await anyio.lowlevel.checkpoint()
        return None

    async def _stop_reading(self, problem: Problem) -> None:
        """Stops reading. The route sees a disconnected client, so its clean-up runs as in REST."""
        if response := self._response:
            if response.status < 400:
                response.body.clear()
            problem.headers = response.headers
        # A redirect or an error is reported as such, even if its body was over the limit.
        await self._end(response if response and response.status >= 300 else problem)

    async def _end(self, outcome: RawResponse | Problem) -> None:
        if self._finished:
            return
        self._finished = True
        # `finish` refers back to this object, and that cycle would keep each response until garbage collection.
        finish = self._finish
        del self._finish
        if self._is_streaming or self._disconnect_waiters:
            # On a disconnect a streaming response cancels its sending task, which may be this task.
            with anyio.CancelScope(shield=True):
                await finish(outcome)
        else:
            await finish(outcome)
        self._set_deadline(time.monotonic())

    async def _discard(self) -> None:
        await anyio.lowlevel.checkpoint()
        if time.monotonic() > self._deadline + _DISCONNECT_GRACE_SECONDS:
            raise _ClientDisconnectedError

    def _set_deadline(self, deadline: float) -> None:
        self._deadline = deadline
        for waiter in self._disconnect_waiters:
            waiter.deadline = anyio.current_time() + deadline - time.monotonic()

    def _timeout_error(self) -> Problem:
        detail = f"The response was still streaming after {self._seconds:g} seconds. Ask for less at a time."
        return Problem(413, detail, code="stream_too_long")


class _ClientDisconnectedError(OSError):
    """Raised from `send` after the client has disconnected, as ASGI requires of a server."""
