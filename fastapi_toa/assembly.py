"""Builds the parts that serve one app, each from the parts before it, and installs them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from fastapi.applications import FastAPI

from .core.problems import ConfigurationError
from .discovery.explorer import Explorer
from .discovery.view import DiscoveryView
from .http.cors import public
from .http.gateway import Gateway, View
from .invoke.checkpoint import install_checkpoints
from .invoke.invoker import Invoker
from .listing.plan import Planner
from .listing.survey import Lister
from .oauth.gate import Gates, metadata_view, outside_gates
from .routes.registry import Registry
from .routes.selection import Choices
from .settings import Settings
from .signin.settings import SignIn
from .tools.call import ToolRunner
from .tools.catalog.tool_list import ReadToolList
from .tools.catalog.toolbox import ToolCatalog
from .tools.context import starting_scopes, unscoped_writes
from .tools.listing import ToolLister

if TYPE_CHECKING:
    from .mcp.view import McpView
    from .signin.pages.site import SignInPages
    from .signin.server import SignInServer

_ATTRIBUTE = "_toa"


class Assembly:
    """The parts that serve one app. A view's libraries are imported only if that view is served."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self.registry = Registry(app, _choices(settings))
        self.invoker = Invoker(app, settings.limits.stream_seconds, settings.header_arguments)
        self.lister = Lister(
            app,
            self.registry,
            Planner(settings.is_guard, settings.header_arguments),
            survey_path=settings.survey_path,
            survey_prefixes=settings.survey_prefixes,
            header_arguments=settings.header_arguments,
            seconds=settings.limits.stream_seconds,
        )
        self._mcp = (
            _build_mcp(app, settings, self.registry, self.invoker, self.lister, settings.mcp)
            if settings.mcp
            else _McpParts()
        )
        self.mcp, self.read_tool_list, self.sign_in = self._mcp.view, self._mcp.read_tool_list, self._mcp.sign_in

    def install(self) -> None:
        self.registry.on_read(lambda catalog: install_checkpoints(catalog.routes))
        self.registry.on_read(self.settings.notices)
        self.registry.on_read(self.lister.read)
        if self.mcp:
            self.registry.on_read(self.mcp.engine.names.check)
        if self._mcp.gates:
            self.registry.on_read(unscoped_writes)
        if self.sign_in and self._mcp.pages:
            # These run last because they store what they read, so no later check may reject the routes.
            self.registry.on_read(self._mcp.pages.read)
            self.registry.on_read(self.sign_in.read)
        self._gateway().install()
        setattr(self.app, _ATTRIBUTE, self)

    def _gateway(self) -> Gateway:
        settings = self.settings
        views: dict[str, View] = {}
        discovery = None
        if settings.rpc:
            from .rpc.view import RpcView

            lister = self.lister if settings.discovery else None
            views["rpc"] = RpcView(self.app, self.registry, self.invoker, lister, settings)
        own_cors = {}
        if self.mcp and settings.mcp:
            views["mcp"] = self.mcp
            own_cors[settings.mcp] = self.mcp.origins.cors
        if settings.discovery:
            explorer = Explorer(self.app, settings)
            views["discovery"] = discovery = DiscoveryView(
                settings, self.registry, self.lister, explorer, self.read_tool_list
            )
        bare_views = self._bare_views()
        own_credentials = dict.fromkeys(bare_views, (b"authorization", b"cookie"))
        return Gateway(
            self.app,
            {path: views[keyword] for path, keyword in settings.own_paths.items() if keyword in views},
            bare_views=bare_views,
            own_cors=own_cors,
            own_credentials=own_credentials
            | ({settings.mcp: [b"authorization"]} if self._mcp.gates and settings.mcp else {}),
            options=discovery.options_view if discovery else None,
            middleware=settings.middleware,
            serving=self._serving,
        )

    def _bare_views(self) -> dict[str, View]:
        """Returns the views of the OAuth endpoints, to which the app's CORS does not apply."""
        if self._mcp.gates is None:
            return {}
        metadata = public(partial(metadata_view, self._mcp.gates, self.app.title), "GET", "HEAD")
        views = {path: metadata for path, keyword in self.settings.own_paths.items() if keyword == "oauth"}
        if self.sign_in and self._mcp.pages:
            views |= self.sign_in.views() | self._mcp.pages.views()
        return views

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self.registry.read_at_start_up()
        async with self.mcp.engine.running() if self.mcp else nullcontext():
            yield
        if self.sign_in:
            await self.sign_in.database.close()


@dataclass(frozen=True)
class _McpParts:
    """The MCP endpoint and what guards it. Each part is None where it is not set up."""

    view: McpView | None = None
    read_tool_list: ReadToolList | None = None
    gates: Gates | None = None
    sign_in: SignInServer | None = None
    pages: SignInPages | None = None


def _build_mcp(
    app: FastAPI, settings: Settings, registry: Registry, invoker: Invoker, lister: Lister, mcp_path: str
) -> _McpParts:
    from .mcp.scopes import added_scopes, added_tools
    from .mcp.server import Server
    from .mcp.tool_list import read_tool_list
    from .mcp.view import McpView

    oauth = settings.oauth
    catalog = ToolCatalog(registry, takes_uploads=oauth is not None and isinstance(oauth.issuer, SignIn))
    server = Server(catalog, app, settings)
    scopes_of_added = partial(added_scopes, server, server.default_scopes)

    def scopes(*, step_up: bool) -> list[str]:
        return sorted({*starting_scopes(registry.current(), step_up=step_up), *scopes_of_added(step_up=step_up)})

    sign_in, gates = None, None
    if oauth and isinstance(oauth.issuer, SignIn):
        from .signin.server import SignInServer

        sign_in = SignInServer(
            app,
            settings,
            registry,
            oauth,
            oauth.issuer,
            mcp_path=mcp_path,
            starting_scopes=partial(scopes, step_up=oauth.step_up),
            added_scopes=partial(scopes_of_added, step_up=False),
        )
        gates = sign_in.gates
    elif oauth:
        gates = outside_gates(
            oauth,
            mcp_path=mcp_path,
            starting_scopes=partial(scopes, step_up=oauth.step_up),
            tool_scopes=partial(scopes, step_up=False),
        )

    approvals, links_for = (sign_in.approvals, sign_in.links_for) if sign_in else (None, None)
    runner = ToolRunner(invoker, settings.limits, settings.secret_keys, approvals, links_for)
    sink = sign_in.note_call if sign_in else None
    view = McpView(app, settings, catalog, server, runner, ToolLister(lister), gates, sink)
    tool_list_reader = partial(read_tool_list, catalog, view.engine)
    if sign_in is None:
        return _McpParts(view, tool_list_reader, gates)

    from .signin.pages.files import ToolAccess

    added = partial(added_tools, server, server.default_scopes)
    tool_access = ToolAccess(catalog, runner, tool_list_reader, added, sign_in.note_call, settings.limits.upload_bytes)
    return _McpParts(view, tool_list_reader, gates, sign_in, sign_in.pages(tool_access))


def _choices(settings: Settings) -> Choices:
    choices, oauth = settings.choices, settings.oauth
    if not (oauth and settings.mcp and isinstance(sign_in := oauth.issuer, SignIn)):
        return choices
    from .signin.server import own_paths

    paths = dict.fromkeys(own_paths(oauth, settings.mcp, sign_in), "SignIn's path")
    for path, keyword in choices.own_paths.items():
        if path in paths:
            raise ConfigurationError(f"Sign-in and {keyword}= both use {path}. Change {keyword}= or SignIn's path=.")
    password_routes = frozenset({("POST", sign_in.password_path)} if sign_in.password_path else ())
    return replace(choices, own_paths={**choices.own_paths, **paths}, never_tools=password_routes)


def assembly_of(app: FastAPI) -> Assembly | None:
    return getattr(app, _ATTRIBUTE, None)
