"""The outer HTTP request, which carries calls: its body, its reply, its credentials and where it comes from."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Collection, Iterable
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import anyio
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core import jsontext
from ..core.caller import Caller, SecretBytes
from ..core.headers import for_call, media_type_of
from ..core.problems import Header, Problem, excerpt
from .cookies import CookieJar

_JSON = ("application/json",)
_PROXY_HEADERS = frozenset({b"forwarded", b"via", b"x-real-ip"})
_SEND_TIMEOUT = 1


class WithheldHeaders:
    """Removes credentials that are not meant for the app from a scope, until the reply begins.

    The server's stack frames refer to the scope, and error trackers upload each frame's variables. Code that wraps the
    app runs before the request and after the reply, so it still sees the original headers.
    """

    __slots__ = ("_original", "_scope", "_send", "names", "plain")

    def __init__(self, scope: Scope, send: Send, names: Collection[bytes]) -> None:
        self.names = names
        self._scope = scope
        self._send = send
        self._original: list[Header] = scope["headers"]
        self.plain: list[Header] = []
        others: list[Header] = []
        for header in self._original:
            (self.plain if header[0] in names else others).append(header)
        scope["headers"] = others

    def send(self, message: Message) -> Awaitable[None]:
        self.put_back()
        return self._send(message)

    def put_back(self) -> None:
        self._scope["headers"] = self._original

    def as_secrets(self) -> list[Header]:
        return [(name, SecretBytes(value)) for name, value in self.plain]


@dataclass(slots=True, repr=False)
class Credentials:
    """The parts of a request that tell the app who is calling."""

    headers: list[Header]
    query_string: bytes = b""
    # Set under OAuth. Then nothing else from the outer request identifies the caller.
    caller: Caller | None = None
    # The cookies that earlier members of the same batch have set.
    cookies: CookieJar | None = None

    def query_credentials(self, keys: Collection[str]) -> list[tuple[str, str]]:
        pairs = parse_qsl(self.query_string.decode("latin-1"), keep_blank_values=True)
        return [(key, value) for key, value in pairs if key in keys]


class OuterRequest:
    """The outer HTTP request, which carries calls."""

    _cookies: CookieJar | None = None

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @property
    def prefix(self) -> str:
        """The part of `scope["path"]` before the app's own paths. It is empty if a proxy stripped it."""
        path: str = self.scope["path"]
        return path.removesuffix(fastapi_compat.get_route_path(self.scope)) if self.scope.get("root_path") else ""

    def credentials(self, *, in_batch: bool = False) -> Credentials:
        """Returns the client's own credentials. The members of a batch share one cookie jar."""
        if in_batch and self._cookies is None:
            self._cookies = CookieJar()
        headers = for_call(self.scope["headers"], in_batch=in_batch)
        return Credentials(headers, self.scope.get("query_string", b""), None, self._cookies if in_batch else None)

    async def read_post(self, limit: int, media_types: Collection[str] = _JSON) -> bytes:
        """Reads the body of a JSON POST. Raises a Problem for any other request."""
        if self.scope["method"] != "POST":
            raise Problem(405, "This endpoint takes POST.", headers=[(b"allow", b"POST")])
        content_type = self.headers.get(b"content-type", b"").decode("latin-1")
        if media_type_of(content_type) not in media_types:
            raise Problem(415, f"Send Content-Type: application/json, not {excerpt(content_type)!r}.")
        if b"content-encoding" in self.headers and self.header(b"content-encoding").lower() not in ("", "identity"):
            raise Problem(415, "Send the body uncompressed, with no Content-Encoding.")
        declared = self.headers.get(b"content-length", b"")
        if declared.isdigit() and float(declared) > limit:
            raise _too_large(limit)
        chunks, length = [], 0
        while True:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(chunk := message.get("body", b""))
            length += len(chunk)
            if length > limit:
                raise _too_large(limit)
            if not message.get("more_body"):
                self.receive = _DisconnectReceiver(self.receive)
                return b"".join(chunks)

    async def wait_for_hang_up(self) -> None:
        if not isinstance(self.receive, _DisconnectReceiver):
            self.receive = _DisconnectReceiver(self.receive)
        await self.receive()
        if not isinstance(self.send, _SendWithTimeout):
            self.send = _SendWithTimeout(self.send)

    async def reply(
        self, status: int, body: bytes | None, headers: Iterable[Header] = (), content_type: bytes = b"application/json"
    ) -> None:
        body_headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))] if body else []
        await self.send({"type": "http.response.start", "status": status, "headers": [*body_headers, *headers]})
        await self.send({"type": "http.response.body", "body": body or b""})

    def reply_json(self, value: Any, headers: Iterable[Header] = ()) -> Awaitable[None]:
        return self.reply(200, jsontext.encode(value), headers)

    async def refuse(self, problem: Problem, headers: Iterable[Header] = ()) -> None:
        body = jsontext.encode(problem.document)
        await self.reply(problem.status, body, [*problem.headers, *headers], b"application/problem+json")


def _too_large(limit: int) -> Problem:
    return Problem(413, f"The request body is over the limit of {limit} bytes.", code="request_too_large")


def is_from_this_machine(scope: Scope) -> bool:
    """Whether a request comes from a test client, or from a program on this machine with no proxy in between."""
    host = b""
    for name, value in scope["headers"]:
        if name == b"host":
            host = value
        elif name in _PROXY_HEADERS or name[:12] == b"x-forwarded-":
            return False
    client = scope.get("client")
    # By default nginx adds no header, but before 1.29.7 it uses HTTP/1.0 to reach the app.
    return bool(client and scope.get("http_version") != "1.0" and _is_local(client[0], host))


@functools.lru_cache(maxsize=32)
def _is_local(client: str, host: bytes) -> bool:
    if client == "testclient":
        return True
    name = host_of("//" + host.decode("latin-1"))
    if name is None or not is_loopback(client):
        return False
    # A host name with no dot is not public. The colon excludes IPv6 addresses.
    return is_loopback(name) or name.endswith(".localhost") or {".", ":"}.isdisjoint(name)


def host_of(url: str) -> str | None:
    """The host's name or address in lower case, or None if the URL is malformed."""
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    # A server that listens on `::` sees IPv4 clients in this form.
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


class _DisconnectReceiver:
    """Replaces `receive` after the body is read, and reports the client's disconnect to every listener.

    Hypercorn reports a disconnect only once, but each stream in a batch listens for it.
    """

    __slots__ = ("_is_disconnected", "_lock", "_receive")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._is_disconnected = False
        self._lock: asyncio.Lock | None = None

    async def __call__(self) -> Message:
        if not self._is_disconnected:
            # `Request.is_disconnected` calls this from a cancelled scope, where anyio's lock cannot be acquired.
            self._lock = self._lock or asyncio.Lock()
            async with self._lock:
                while not self._is_disconnected:
                    self._is_disconnected = (await self._receive())["type"] == "http.disconnect"
        return {"type": "http.disconnect"}


class _SendWithTimeout:
    """Replaces `send` after a disconnect. Middleware still sends a response, and Hypercorn's HTTP/2 would hang."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def __call__(self, message: Message) -> None:
        with anyio.move_on_after(_SEND_TIMEOUT):
            await self._send(message)
