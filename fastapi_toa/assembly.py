"""Builds the parts that serve one app, each from the parts before it, and installs them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from fastapi.applications import FastAPI

from .core.problems import ConfigurationError
from .discovery.explorer import Explorer
from .discovery.view import DiscoveryView
from .http.cors import allow_any_origin
from .http.gateway import Gateway, View
from .invoke.checkpoint import install_checkpoints
from .invoke.invoker import Invoker
from .listing.plan import Planner
from .listing.survey import Lister
from .oauth.config import OAuthConfig
from .oauth.gate import Gates, external_issuer_gates, metadata_view
from .routes.registry import Registry
from .routes.selection import Choices
from .settings import Settings
from .signin.settings import SignIn
from .tools.call import ToolRunner
from .tools.catalog.tool_list import ReadToolList
from .tools.catalog.toolbox import ToolboxCache
from .tools.context import starting_scopes, unscoped_writes
from .tools.listing import ToolLister

if TYPE_CHECKING:
    from .mcp.server import Server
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
            timeout=settings.limits.stream_seconds,
        )
        # Each of these is None if the settings do not call for it.
        self.mcp: McpView | None = None
        self.read_tool_list: ReadToolList | None = None
        self.sign_in: SignInServer | None = None
        self._gates: Gates | None = None
        self._pages: SignInPages | None = None
        if settings.mcp:
            self._build_mcp(settings.mcp)

    def _build_mcp(self, mcp_path: str) -> None:
        """Builds the MCP server, then its authorization, then the view, and last the sign-in pages."""
        from .mcp.scopes import added_tools
        from .mcp.server import Server
        from .mcp.tool_list import read_tool_list
        from .mcp.view import McpView

        settings, oauth = self.settings, self.settings.oauth
        toolboxes = ToolboxCache(self.registry, takes_uploads=oauth is not None and isinstance(oauth.issuer, SignIn))
        server = Server(toolboxes, self.app, settings)
        if oauth:
            self._gates, self.sign_in = self._build_oauth(oauth, server, mcp_path)

        sign_in = self.sign_in
        approvals, links_for = (sign_in.approvals, sign_in.links_for) if sign_in else (None, None)
        sink = sign_in.record_activity if sign_in else None
        write_log = sign_in.write_log if sign_in else None
        runner = ToolRunner(self.invoker, settings.limits, settings.secret_keys, approvals, links_for, write_log)
        self.mcp = McpView(self.app, settings, toolboxes, server, runner, ToolLister(self.lister), self._gates, sink)
        self.read_tool_list = partial(read_tool_list, toolboxes, self.mcp.engine)

        if sign_in:
            from .signin.pages.files import ToolAccess

            added = partial(added_tools, server, server.default_scopes)
            upload_bytes = settings.limits.upload_bytes
            tool_access = ToolAccess(
                toolboxes, runner, self.read_tool_list, added, sign_in.record_activity, upload_bytes
            )
            self._pages = sign_in.pages(tool_access, self.lister)

    def _build_oauth(self, oauth: OAuthConfig, server: Server, mcp_path: str) -> tuple[Gates, SignInServer | None]:
        """Builds the gates that check tokens, and the sign-in server if the app is its own issuer."""
        from .mcp.scopes import added_scopes

        scopes_of_added = partial(added_scopes, server, server.default_scopes)

        def scopes(*, step_up: bool, read_only: bool = False) -> list[str]:
            route_scopes = starting_scopes(self.registry.current(), only_reads=step_up or read_only)
            return sorted({*route_scopes, *scopes_of_added(step_up=step_up, read_only=read_only)})

        if not isinstance(oauth.issuer, SignIn):
            gates = external_issuer_gates(
                oauth,
                mcp_path=mcp_path,
                starting_scopes=partial(scopes, step_up=oauth.step_up),
                tool_scopes=partial(scopes, step_up=False),
            )
            return gates, None

        from .signin.server import SignInServer

        sign_in = SignInServer(
            self.app,
            self.settings,
            self.registry,
            oauth,
            oauth.issuer,
            mcp_path=mcp_path,
            starting_scopes=partial(scopes, step_up=oauth.step_up),
            added_scopes=partial(scopes_of_added, step_up=False),
        )
        return sign_in.gates, sign_in

    def install(self) -> None:
        self.registry.on_read(lambda catalog: install_checkpoints(catalog.routes))
        self.registry.on_read(self.settings.notices)
        self.registry.on_read(self.lister.read)
        if self.mcp:
            self.registry.on_read(self.mcp.engine.names.check)
        if self._gates:
            self.registry.on_read(unscoped_writes)
        if self.sign_in and self._pages:
            # These run last because they store what they read, so no later check may reject the routes.
            self.registry.on_read(self._pages.read)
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
        own_credentials: dict[str, tuple[bytes, ...]] = dict.fromkeys(bare_views, (b"authorization", b"cookie"))
        if self._gates and settings.mcp:
            own_credentials[settings.mcp] = (b"authorization",)
        return Gateway(
            self.app,
            {path: views[keyword] for path, keyword in settings.own_paths.items() if keyword in views},
            bare_views=bare_views,
            own_cors=own_cors,
            own_credentials=own_credentials,
            options=discovery.options_view if discovery else None,
            middleware=settings.middleware,
            serving=self._serving,
        )

    def _bare_views(self) -> dict[str, View]:
        """Returns the views of the OAuth endpoints, to which the app's CORS does not apply."""
        if self._gates is None:
            return {}
        metadata = allow_any_origin(partial(metadata_view, self._gates, self.app.title), "GET", "HEAD")
        views = {path: metadata for path, keyword in self.settings.own_paths.items() if keyword == "oauth"}
        if self.sign_in and self._pages:
            views |= self.sign_in.views() | self._pages.views()
        return views

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self.registry.read_at_start_up()
        async with self.mcp.engine.running() if self.mcp else nullcontext():
            yield
        if self.sign_in:
            await self.sign_in.database.close()


def _choices(settings: Settings) -> Choices:
    choices, oauth = settings.choices, settings.oauth
    if not (oauth and settings.mcp and isinstance(sign_in := oauth.issuer, SignIn)):
        return choices
    from .signin.server import own_paths

    paths = dict.fromkeys(own_paths(oauth, settings.mcp, sign_in), "SignIn's path")
    for path, keyword in choices.own_paths.items():
        if path in paths:
            raise ConfigurationError(
                f"Sign-in and {keyword}= both use {path}. Give {keyword}= or SignIn's path= another value."
            )
    password_routes = frozenset({("POST", sign_in.password_path)} if sign_in.password_path else ())
    return replace(choices, own_paths={**choices.own_paths, **paths}, password_routes=password_routes)


def assembly_of(app: FastAPI) -> Assembly | None:
    return getattr(app, _ATTRIBUTE, None)
