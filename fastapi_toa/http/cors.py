"""What a page on another site may do through an outer request."""

from collections.abc import Awaitable, Collection
from functools import partial
from typing import cast

from fastapi.applications import FastAPI
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.problems import ConfigurationError, Problem, excerpt
from .gateway import View
from .request import OuterRequest, host_of, is_loopback

_HOSTED_CLIENTS = ("https://claude.ai", "https://claude.com", "https://chatgpt.com")
# A client cannot sign in or wait without reading these.
_EXPOSED = ("WWW-Authenticate", "Retry-After")


def cors_refusal(outer: OuterRequest, apps: Collection[FastAPI], method: str) -> Problem | None:
    """The refusal of a call that the app's CORS would not allow in REST. The preflight was only for `POST /rpc`.

    `apps` are the root app and the mounted ones on the way; the outermost with CORS would have answered.
    """
    origin = outer.header(b"origin")
    if not origin or _is_own_site(outer, origin):
        return None
    for app in apps:
        if cors := _cors_of(app, app):
            is_allowed = cors.is_allowed_origin(origin) and method in cors.allow_methods
            return None if is_allowed else _not_allowed(origin, method)
    return _not_allowed(origin, method)


def _not_allowed(origin: str, method: str) -> Problem:
    detail = f"The app's CORS settings do not allow {method} from the origin {excerpt(origin)!r}."
    return Problem(403, detail, code="origin_not_allowed")


def _is_own_site(outer: OuterRequest, origin: str) -> bool:
    # Pages cannot set this header, and it stays true behind a proxy that rewrites Host.
    if site := outer.header(b"sec-fetch-site"):
        return site == "same-origin"
    return origin.partition("://")[2].lower() == outer.header(b"host").lower()


class McpOrigins:
    """Which pages may call the MCP endpoint. `resource_origin` is the endpoint's own under OAuth, and else None.

    The check is there against DNS rebinding. A rebound page has no bearer token, so under OAuth
    every origin may call, unless the operator has listed some.
    """

    def __init__(self, app: FastAPI, listed: Collection[str], resource_origin: str | None) -> None:
        for origin in listed:
            if "*" in origin and origin != "*":
                raise ConfigurationError(f"origins has {origin!r}: name each origin in full, or give '*' for all.")
        self._app = app
        self._allowed = set(listed)
        if resource_origin:
            self._allowed |= {resource_origin, *_HOSTED_CLIENTS} if listed else {"*"}

    def check(self, outer: OuterRequest) -> None:
        """Raises a Problem for a page that may not call. Matching Host is not enough, as a rebound page does too."""
        origin = outer.header(b"origin")
        if not origin or "*" in self._allowed or origin.lower() in self._allowed:
            return
        if not (_is_loopback(origin) and _is_loopback("//" + outer.header(b"host"))):
            detail = f"The origin {excerpt(origin)!r} may not call this endpoint. Add it to include_toa(origins=...)."
            raise Problem(403, detail, code="origin_not_allowed")

    def cors(self, inner: ASGIApp) -> ASGIApp:
        """Wraps the endpoint in CORS for the allowed origins. Only the app's own CORS can let a page send cookies."""
        # Clients also try GET and DELETE, and must be able to read the 405.
        ours = _cors_for(inner, self._allowed, ["GET", "POST", "DELETE"])
        apps = _cors_of(self._app, inner)
        if apps is None and not self._allowed:
            return inner

        def choose(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            if b"origin" not in dict(scope["headers"]):
                return inner(scope, receive, send)
            headers = Headers(scope=scope)
            if apps and (_lets_through(apps, headers) or not ours.is_allowed_origin(headers["origin"])):
                return apps(scope, receive, partial(_send_exposing, send))
            return ours(scope, receive, send)

        return choose


def _cors_of(app: FastAPI, inner: ASGIApp) -> CORSMiddleware | None:
    """The app's outermost CORS, around `inner`."""
    for factory, args, kwargs in fastapi_compat.middleware_of(app, CORSMiddleware):
        return cast(CORSMiddleware, factory(inner, *args, **kwargs))
    return None


def _cors_for(inner: ASGIApp, origins: Collection[str], methods: Collection[str]) -> CORSMiddleware:
    return CORSMiddleware(inner, list(origins), list(methods), allow_headers=["*"], expose_headers=_EXPOSED)


def _lets_through(cors: CORSMiddleware, headers: Headers) -> bool:
    if "access-control-request-method" in headers:
        return cors.preflight_response(headers).status_code == 200
    return cors.is_allowed_origin(headers["origin"])


def _send_exposing(send: Send, message: Message) -> Awaitable[None]:
    if message["type"] == "http.response.start":
        headers, name = MutableHeaders(scope=message), "access-control-expose-headers"
        headers[name] = ", ".join([*headers.getlist(name), *_EXPOSED])
    return send(message)


def public(view: View, *methods: str) -> View:
    """Lets any page use these methods, never with cookies. Serve it as a bare view, or the app's CORS comes first."""

    def inner(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return view(OuterRequest(scope, receive, send))

    cors = _cors_for(inner, ["*"], methods)
    return lambda outer: cors(outer.scope, outer.receive, outer.send)


def _is_loopback(url: str) -> bool:
    return is_loopback(host_of(url) or "")
