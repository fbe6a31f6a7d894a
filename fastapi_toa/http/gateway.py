"""The gateway runs before the whole app. It passes fastapi_toa's paths to their views, and the rest to the app.

The gateway is outside the app's middleware, so each call passes through that middleware exactly once.
"""

import functools
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from types import MappingProxyType
from typing import TypeVar

from fastapi.applications import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..compat.probe import check_fastapi
from .request import OuterRequest, WithheldHeaders

T = TypeVar("T")
View = Callable[[OuterRequest], Awaitable[None]]
Wrapper = Callable[[ASGIApp], ASGIApp]
AppCall = Callable[[FastAPI, Scope, Receive, Send], Awaitable[None]]

_ATTRIBUTE = "_toa_gateway"
_WITHHELD = "toa.withheld"


class Gateway:
    """Receives each of the app's requests, and its lifespan, before the app does."""

    def __init__(
        self,
        app: FastAPI,
        views: Mapping[str, View],
        *,
        options: Callable[[Scope], View | None] | None,
        middleware: Sequence[Middleware],
        serving: Callable[[], AbstractAsyncContextManager[None]],
        bare_views: Mapping[str, View] = MappingProxyType({}),
        own_cors: Mapping[str, Wrapper] = MappingProxyType({}),
        own_credentials: Mapping[str, Collection[bytes]] = MappingProxyType({}),
    ) -> None:
        """Each mapping is keyed by path.

        Args:
            views: Views that use the app's CORS and compression.
            options: Finds the view for an OPTIONS request.
            middleware: Wraps every view.
            serving: Entered after the app's start-up, and left before its shutdown.
            bare_views: Views that do not use the app's CORS and compression.
            own_cors: Replaces the app's CORS.
            own_credentials: Headers that only the view reads, and that the app never gets.
        """
        self._app = app
        self._views = _with_trailing_slashes({**views, **bare_views})
        self._bare_paths = list(bare_views)
        self._own_cors = own_cors
        self._own_credentials = _with_trailing_slashes(own_credentials)
        self._options = options
        self._middleware = middleware
        self._serving = serving

    def install(self) -> None:
        check_fastapi()
        setattr(self._app, _ATTRIBUTE, self)
        self._app.__class__ = _with_gateway(type(self._app))

    def enter(self, inner: AppCall, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http" and "toa" not in scope:
            if self._app.root_path:
                scope["root_path"] = self._app.root_path
            path = fastapi_compat.get_route_path(scope)
            view = self._views.get(path)
            if view is None and self._options and scope["method"] == "OPTIONS":
                view = self._options(scope)
            if view:
                stack = self._stacks_by_path.get(path, self._default_stack)
                added = {"app": self._app, "toa.view": view}
                if names := self._own_credentials.get(path):
                    return _call_without_headers(names, stack, scope, added, receive, send)
                return stack({**scope, **added}, receive, send)
        elif scope["type"] == "lifespan":
            return self._lifespan(functools.partial(inner, self._app), scope, receive, send)
        return inner(self._app, scope, receive, send)

    @functools.cached_property
    def _bare_stack(self) -> ASGIApp:
        return _under_middleware(self._middleware) if self._middleware else _call_view

    @functools.cached_property
    def _default_stack(self) -> ASGIApp:
        """The app's CORS and compression around a view. Built at first use, when the app has all its middleware."""
        return _wrapped(self._bare_stack, fastapi_compat.middleware_of(self._app, CORSMiddleware, GZipMiddleware))

    @functools.cached_property
    def _stacks_by_path(self) -> dict[str, ASGIApp]:
        compressing = _wrapped(self._bare_stack, fastapi_compat.middleware_of(self._app, GZipMiddleware))
        stacks = {path: cors(compressing) for path, cors in self._own_cors.items()}
        return _with_trailing_slashes(stacks | dict.fromkeys(self._bare_paths, self._bare_stack))

    async def _lifespan(self, inner: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        # The router reports start-up and then at once waits for shutdown, so this nests inside the
        # app's own lifespan, and a ConfigurationError fails start-up like any other exception.
        serving = AsyncExitStack()

        async def send_after_start(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                await serving.enter_async_context(self._serving())
            await send(message)

        async def receive_then_stop() -> Message:
            try:
                return await receive()
            finally:
                await serving.aclose()

        await inner(scope, receive_then_stop, send_after_start)


def _with_trailing_slashes(by_path: Mapping[str, T]) -> dict[str, T]:
    return {path.rstrip("/") + end: value for path, value in by_path.items() for end in ("", "/")}


def _wrapped(app: ASGIApp, middleware: Sequence[Middleware]) -> ASGIApp:
    for factory, args, kwargs in reversed(middleware):
        app = factory(app, *args, **kwargs)
    return app


async def _call_without_headers(
    names: Collection[bytes], app: ASGIApp, scope: Scope, added: Scope, receive: Receive, send: Send
) -> None:
    withheld = WithheldHeaders(scope, send, names)
    await app({**scope, **added, _WITHHELD: withheld}, receive, withheld.send)
    # Skipped after an exception, so that an error report does not include the credentials.
    withheld.put_back()


def _under_middleware(middleware: Sequence[Middleware]) -> ASGIApp:
    """Wraps the views in `middleware=`, which sees every header, including withheld credentials."""

    def inside(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if names := scope.pop(_WITHHELD, None):
            return _call_without_headers(names, _call_view, scope, {}, receive, send)
        return _call_view(scope, receive, send)

    stack = _wrapped(inside, middleware)

    def outside(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if withheld := scope.get(_WITHHELD):
            scope = {**scope, "headers": scope["headers"] + withheld.plain, _WITHHELD: withheld.names}
        return stack(scope, receive, send)

    return outside


async def _call_view(scope: Scope, receive: Receive, send: Send) -> None:
    if withheld := scope.pop(_WITHHELD, None):
        scope["headers"] = scope["headers"] + withheld.as_secrets()
    try:
        await scope.pop("toa.view")(OuterRequest(scope, receive, send))
    except ClientDisconnect:
        return


def _with_gateway(base: type[FastAPI]) -> type[FastAPI]:
    """Returns a subclass whose `__call__` enters the gateway. Python looks `__call__` up on the class.

    The gateway then also runs before FastAPI's telemetry and the `__call__` of the app's own class, so both see each
    call as they would see its REST request.
    """

    async def call(app: FastAPI, scope: Scope, receive: Receive, send: Send) -> None:
        await getattr(app, _ATTRIBUTE).enter(base.__call__, scope, receive, send)

    return type(base.__name__, (base,), {"__call__": call, "__module__": base.__module__})
