"""The outer HTTP request to one of our paths: its body and reply, the credentials in it, and where it comes from."""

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
_LAST_SEND_SECONDS = 1


class WithheldHeaders:
    """Credentials that are ours and not the app's, taken out of a scope until its reply begins.

    The server's frames hold that scope, and error trackers send the variables of each frame. Whatever wraps the
    app runs before the request and after its reply, so it finds the headers as they were sent.
    """

    __slots__ = ("_scope", "_send", "_sent", "names", "plain")

    def __init__(self, scope: Scope, send: Send, names: Collection[bytes]) -> None:
        self.names = names
        self._scope = scope
        self._send = send
        self._sent: list[Header] = scope["headers"]
        self.plain: list[Header] = []
        others: list[Header] = []
        for header in self._sent:
            (self.plain if header[0] in names else others).append(header)
        scope["headers"] = others

    def send(self, message: Message) -> Awaitable[None]:
        self.put_back()
        return self._send(message)

    def put_back(self) -> None:
        self._scope["headers"] = self._sent

    def as_secrets(self) -> list[Header]:
        return [(name, SecretBytes(value)) for name, value in self.plain]


@dataclass(slots=True, repr=False)
class Credentials:
    """What tells the app who calls. With a `caller`, nothing else of the outer request does.

    `cookies` are those that earlier members of the same batch have set.
    """

    headers: list[Header]
    query_string: bytes = b""
    caller: Caller | None = None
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
        """What stands before the app's own paths in `scope["path"]`: nothing if a proxy stripped it."""
        path: str = self.scope["path"]
        return path.removesuffix(fastapi_compat.get_route_path(self.scope)) if self.scope.get("root_path") else ""

    def credentials(self, *, in_batch: bool = False) -> Credentials:
        """The client's own credentials. Those of a batch's members share one cookie jar."""
        if in_batch and self._cookies is None:
            self._cookies = CookieJar()
        headers = for_call(self.scope["headers"], in_batch=in_batch)
        return Credentials(headers, self.scope.get("query_string", b""), None, self._cookies if in_batch else None)

    async def read_post(self, limit: int, media_types: Collection[str] = _JSON) -> bytes:
        """The body of a POST of JSON. Raises a Problem for any other request."""
        if self.scope["method"] != "POST":
            raise Problem(405, "This endpoint takes POST.", headers=[(b"allow", b"POST")])
        content_type = self.headers.get(b"content-type", b"").decode("latin-1")
        if media_type_of(content_type) not in media_types:
            raise Problem(415, f"Send Content-Type: application/json, not {excerpt(content_type)!r}.")
        if b"content-encoding" in self.headers and self.header(b"content-encoding").lower() not in ("", "identity"):
            raise Problem(415, "Send the body as it is, with no Content-Encoding.")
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
                self.receive = HangUp(self.receive)
                return b"".join(chunks)

    async def wait_for_hang_up(self) -> None:
        if not isinstance(self.receive, HangUp):
            self.receive = HangUp(self.receive)
        await self.receive()
        if not isinstance(self.send, ToNobody):
            self.send = ToNobody(self.send)

    async def reply(
        self, status: int, body: bytes | None, headers: Iterable[Header] = (), content_type: bytes = b"application/json"
    ) -> None:
        about_body = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))] if body else []
        await self.send({"type": "http.response.start", "status": status, "headers": [*about_body, *headers]})
        await self.send({"type": "http.response.body", "body": body or b""})

    def reply_json(self, value: Any, headers: Iterable[Header] = ()) -> Awaitable[None]:
        return self.reply(200, jsontext.encode(value), headers)

    async def refuse(self, problem: Problem, headers: Iterable[Header] = ()) -> None:
        body = jsontext.encode(problem.document)
        await self.reply(problem.status, body, [*problem.headers, *headers], b"application/problem+json")


def _too_large(limit: int) -> Problem:
    return Problem(413, f"The request body is over the limit of {limit} bytes.", code="request_too_large")


def is_from_this_machine(scope: Scope) -> bool:
    """Whether a request comes from a test client, or straight from a program on this machine with no proxy between."""
    host = b""
    for name, value in scope["headers"]:
        if name == b"host":
            host = value
        elif name in _PROXY_HEADERS or name[:12] == b"x-forwarded-":
            return False
    client = scope.get("client")
    # Unless told otherwise nginx adds no header, but before 1.29.7 it speaks HTTP/1.0 to the app.
    return bool(client and scope.get("http_version") != "1.0" and _is_local(client[0], host))


@functools.lru_cache(maxsize=32)
def _is_local(client: str, host: bytes) -> bool:
    if client == "testclient":
        return True
    name = host_of("//" + host.decode("latin-1"))
    if name is None or not is_loopback(client):
        return False
    # A name with no dot cannot be a public one. The colon is for an IPv6 address.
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


class HangUp:
    """`receive` once the body is read: tells every listener that the client has gone, now or later.

    Hypercorn says so once, to one listener, and each stream of a batch has its own.
    """

    __slots__ = ("_has_gone", "_receive", "_turn")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._has_gone = False
        self._turn: asyncio.Lock | None = None

    async def __call__(self) -> Message:
        if not self._has_gone:
            # Not anyio's lock: `Request.is_disconnected` asks from a cancelled scope, in which that one never opens.
            self._turn = self._turn or asyncio.Lock()
            async with self._turn:
                while not self._has_gone:
                    self._has_gone = (await self._receive())["type"] == "http.disconnect"
        return {"type": "http.disconnect"}


class ToNobody:
    """`send` once the client has gone. Middleware still wants a response, but over HTTP/2 Hypercorn never returns."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def __call__(self, message: Message) -> None:
        with anyio.move_on_after(_LAST_SEND_SECONDS):
            await self._send(message)
