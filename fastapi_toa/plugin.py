"""`include_toa`: puts the registry, the views and the gateway together."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from fastapi.applications import FastAPI
from starlette.middleware import Middleware

from .calls.dispatcher import Dispatcher
from .calls.gateway import Gateway, View
from .calls.origins import open_to
from .declarations import as_names
from .discovery.view import DiscoveryView
from .oauth.settings import OAuth
from .problems import ConfigurationError
from .registry.catalog import Registry
from .registry.operation import Operation
from .settings import Limits, Settings

if TYPE_CHECKING:
    from fastmcp import FastMCP

    from .mcp.view import McpView

_ATTRIBUTE = "_toa"


class _DefaultPath(str):
    """Tells the default from the same path given on purpose."""


_DISCOVERY = _DefaultPath("/discovery")
_LIMITS = Limits()


class Toa:
    """What `include_toa` returns."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self.registry = Registry(app, settings)
        self._dispatcher = Dispatcher(app, self.registry, settings)
        self._mcp: McpView | None = None
        views: dict[str, View] = {}
        discovery = None
        if settings.rpc:
            from .rpc.view import serve_rpc

            views["rpc"] = partial(serve_rpc, self._dispatcher)
        if settings.mcp:
            from .mcp.view import McpView

            self._mcp = McpView(self._dispatcher)
            views["mcp"] = open_to(settings.origins, self._mcp) if settings.origins else self._mcp
            if self._mcp.gate:
                views["oauth"] = self._mcp.gate.serve_metadata
        if settings.discovery:
            views["discovery"] = discovery = DiscoveryView(self._dispatcher)
        Gateway(
            app,
            {path: views[keyword] for path, keyword in settings.own_paths.items()},
            options=discovery.options_view if discovery else None,
            middleware=settings.middleware,
            serving=self._serving,
        )

    @property
    def mcp(self) -> FastMCP[Any]:
        """The FastMCP server, for prompts, resources and transforms."""
        if self._mcp is None:
            raise ConfigurationError("There is no MCP server, because include_toa was given mcp=None.")
        return self._mcp.engine.server

    def refresh(self) -> None:
        """Read the routes again, after adding some while serving. On a mistake the old reading stays."""
        self.registry.read()

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self.refresh()
        async with self._mcp.engine.running() if self._mcp else nullcontext():
            yield


def include_toa(
    app: FastAPI,
    *,
    rpc: str | None = "/rpc",
    mcp: str | None = "/mcp",
    discovery: str | None = _DISCOVERY,
    procedures: Iterable[str] | Callable[[Operation], bool] | None = None,
    tools: Iterable[str] | Callable[[Operation], bool] | None = None,
    survey_path: str = "/discovery",
    is_guard: Callable[[Any], bool | None] | None = None,
    header_arguments: Iterable[str] = (),
    oauth: OAuth | None = None,
    instructions: str | None = None,
    origins: Iterable[str] = (),
    middleware: Sequence[Middleware] = (),
    limits: Limits = _LIMITS,
) -> Toa:
    """Serve the app's routes as JSON-RPC procedures, and those marked `@tool` as MCP tools.

    Routes and middleware may be added before or after this call. Raises `ConfigurationError` for a
    mistake in set-up: here where it can, and otherwise at start-up or first use.
    """
    if dispatcher_of(app):
        raise ConfigurationError("include_toa was already called on this app. Call it once, with all settings.")
    settings = Settings(
        rpc=rpc,
        mcp=mcp,
        discovery=None if discovery is _DISCOVERY and app.openapi_url is None else discovery,
        procedures=(lambda operation: True) if procedures is None else _selection(procedures),
        tools=_selection(tools or ()),
        survey_path=survey_path,
        is_guard=is_guard,
        header_arguments=frozenset(name.lower() for name in as_names(header_arguments)),
        oauth=oauth,
        instructions=instructions,
        origins=frozenset(origin.lower().rstrip("/") for origin in as_names(origins)),
        middleware=tuple(middleware),
        limits=limits,
    )
    toa = Toa(app, settings)
    setattr(app, _ATTRIBUTE, toa._dispatcher)
    return toa


def dispatcher_of(app: FastAPI) -> Dispatcher | None:
    return getattr(app, _ATTRIBUTE, None)


def _selection(chosen: Iterable[str] | Callable[[Operation], bool]) -> tuple[str, ...] | Callable[[Operation], bool]:
    return chosen if callable(chosen) else as_names(chosen)
