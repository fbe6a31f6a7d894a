"""CORS and origin checks: what a web page on another site may call."""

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
# A client must read these headers to sign in and to retry.
_EXPOSED_HEADERS = ("WWW-Authenticate", "Retry-After")


def cors_refusal(outer: OuterRequest, apps: Collection[FastAPI], method: str) -> Problem | None:
    """Returns an error if the app's CORS would refuse this call in REST. The preflight covered only `POST /rpc`.

    `apps` are the root app and the mounted apps above the route. The outermost app that has CORS decides.
    """
    origin = outer.header(b"origin")
    if not origin or _is_same_origin(outer, origin):
        return None
    for app in apps:
        if cors := _app_cors(app, app):
            is_allowed = cors.is_allowed_origin(origin) and method in cors.allow_methods
            return None if is_allowed else _not_allowed(origin, method)
    return _not_allowed(origin, method)


def _not_allowed(origin: str, method: str) -> Problem:
    detail = f"The app's CORS settings do not allow {method} from the origin {excerpt(origin)!r}."
    return Problem(403, detail, code="origin_not_allowed")


def _is_same_origin(outer: OuterRequest, origin: str) -> bool:
    # Pages cannot set this header, and it stays true behind a proxy that rewrites Host.
    if site := outer.header(b"sec-fetch-site"):
        return site == "same-origin"
    return origin.partition("://")[2].lower() == outer.header(b"host").lower()


class McpOrigins:
    """Decides which web pages may call the MCP endpoint.

    The check prevents DNS rebinding. A rebound page has no bearer token, so under OAuth every origin may call unless
    `origins=` lists some. `resource_origin` is the endpoint's own origin under OAuth, and otherwise None.
    """

    def __init__(self, app: FastAPI, listed: Collection[str], resource_origin: str | None) -> None:
        for origin in listed:
            if "*" in origin and origin != "*":
                raise ConfigurationError(f"origins has the pattern {origin!r}. Name each origin in full, or give '*'.")
        self._app = app
        self._allowed = set(listed)
        if resource_origin:
            self._allowed |= {resource_origin, *_HOSTED_CLIENTS} if listed else {"*"}

    def check(self, outer: OuterRequest) -> None:
        """Raises a Problem if the page may not call. Origin matching Host is not enough: a rebound page matches too."""
        origin = outer.header(b"origin")
        if not origin or "*" in self._allowed or origin.lower() in self._allowed:
            return
        if not (_is_loopback_url(origin) and _is_loopback_url("//" + outer.header(b"host"))):
            detail = f"The origin {excerpt(origin)!r} may not call this endpoint. Add it to include_toa(origins=...)."
            raise Problem(403, detail, code="origin_not_allowed")

    def cors(self, inner: ASGIApp) -> ASGIApp:
        """Wraps the endpoint in CORS for the allowed origins. Only the app's own CORS can let a page send cookies."""
        # Clients also try GET and DELETE, and must be able to read the 405.
        mcp_cors = _make_cors(inner, self._allowed, ["GET", "POST", "DELETE"])
        app_cors = _app_cors(self._app, inner)
        if app_cors is None and not self._allowed:
            return inner

        def choose(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            if b"origin" not in dict(scope["headers"]):
                return inner(scope, receive, send)
            headers = Headers(scope=scope)
            if app_cors and (_allows_request(app_cors, headers) or not mcp_cors.is_allowed_origin(headers["origin"])):
                return app_cors(scope, receive, partial(_send_with_exposed_headers, send))
            return mcp_cors(scope, receive, send)

        return choose


def _app_cors(app: FastAPI, inner: ASGIApp) -> CORSMiddleware | None:
    """Wraps `inner` in a copy of the app's outermost CORS middleware. Returns None if the app has none."""
    for factory, args, kwargs in fastapi_compat.middleware_of(app, CORSMiddleware):
        return cast(CORSMiddleware, factory(inner, *args, **kwargs))
    return None


def _make_cors(inner: ASGIApp, origins: Collection[str], methods: Collection[str]) -> CORSMiddleware:
    return CORSMiddleware(inner, list(origins), list(methods), allow_headers=["*"], expose_headers=_EXPOSED_HEADERS)


def _allows_request(cors: CORSMiddleware, headers: Headers) -> bool:
    if "access-control-request-method" in headers:
        return cors.preflight_response(headers).status_code == 200
    return cors.is_allowed_origin(headers["origin"])


def _send_with_exposed_headers(send: Send, message: Message) -> Awaitable[None]:
    if message["type"] == "http.response.start":
        headers, name = MutableHeaders(scope=message), "access-control-expose-headers"
        headers[name] = ", ".join([*headers.getlist(name), *_EXPOSED_HEADERS])
    return send(message)


def allow_any_origin(view: View, *methods: str) -> View:
    """Lets any page use these methods, without cookies. Serve the result as a bare view, or the app's CORS wins."""

    def inner(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return view(OuterRequest(scope, receive, send))

    cors = _make_cors(inner, ["*"], methods)
    return lambda outer: cors(outer.scope, outer.receive, outer.send)


def _is_loopback_url(url: str) -> bool:
    return is_loopback(host_of(url) or "")
