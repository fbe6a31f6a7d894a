"""The HTTP request that carries calls, and the in-process requests that are made from it."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from .. import internals, jsontext
from ..headers import for_call, media_type_of
from ..oauth.caller import CALLER_KEY, Caller
from ..problems import Header, Problem, excerpt

Form = Literal["rpc", "mcp", "survey"]

# At 2.3 a streaming response listens for a disconnect, which is how we stop one.
_ASGI = {"version": "3.0", "spec_version": "2.3"}
_NEEDS_NO_QUOTING = re.compile("[A-Za-z0-9/._-]*")


@dataclass(slots=True)
class Sender:
    """The credentials that the app is shown."""

    headers: list[Header]
    query_string: bytes = b""
    caller: Caller | None = None

    def query_credentials(self, keys: Collection[str]) -> list[tuple[str, str]]:
        if not keys:
            return []
        pairs = parse_qsl(self.query_string.decode("latin-1"), keep_blank_values=True)
        return [(key, value) for key, value in pairs if key in keys]


class Envelope:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._hung_up = False

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @property
    def prefix(self) -> str:
        """What stands before the app's own paths in `scope["path"]`: nothing if a proxy stripped it."""
        path: str = self.scope["path"]
        return path.removesuffix(internals.get_route_path(self.scope))

    def sender(self, *, in_batch: bool = False) -> Sender:
        return Sender(for_call(self.scope["headers"], in_batch=in_batch), self.scope.get("query_string", b""))

    def inner_scope(self, form: Form, sender: Sender, method: str, path: str, query: list[tuple[str, str]]) -> Scope:
        """The scope that the server would have made for this request."""
        path = self.prefix + path
        outer = self.scope
        scope = {
            **outer,
            "asgi": _ASGI,
            "toa": form,
            "method": method,
            "path": path,
            "raw_path": (path if _NEEDS_NO_QUOTING.fullmatch(path) else quote(path, safe="/:@!$&'()*+,;=")).encode(),
            "query_string": urlencode(query).encode() if query else b"",
            "headers": list(sender.headers),
            "state": dict(outer.get("state", ())),
            # The other extensions change how a response is sent, and we must read it.
            "extensions": {"tls": tls} if (tls := outer.get("extensions", {}).get("tls")) else {},
        }
        internals.forget_outer_request(scope)
        if sender.caller:
            scope[CALLER_KEY] = sender.caller
            # A parent app may have signed someone in by cookie; an agent has only its token.
            for key in ("user", "auth", "session"):
                scope.pop(key, None)
        return scope

    async def read_post(self, limit: int) -> bytes:
        """The body of a POST of JSON, or a Problem."""
        if self.scope["method"] != "POST":
            raise Problem(405, "This endpoint takes POST.", headers=[(b"allow", b"POST")])
        content_type = self.header(b"content-type")
        if media_type_of(content_type) != "application/json":
            raise Problem(415, f"Send Content-Type: application/json, not {excerpt(content_type)!r}.")
        if self.header(b"content-encoding").lower() not in ("", "identity"):
            raise Problem(415, "Send the body as it is, with no Content-Encoding.")
        declared = self.headers.get(b"content-length", b"")
        if declared.isdigit() and float(declared) > limit:
            raise _too_large(limit)
        body = bytearray()
        while True:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            body += message.get("body", b"")
            if len(body) > limit:
                raise _too_large(limit)
            if not message.get("more_body"):
                return bytes(body)

    async def wait_for_hang_up(self) -> None:
        while not self._hung_up:
            if (await self.receive())["type"] == "http.disconnect":
                self._hung_up = True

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
