"""`include_toa`, which builds the parts that serve one app, and `Toa`, which it returns."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fastapi.applications import FastAPI
from starlette.middleware import Middleware

from .core.limits import Limits
from .core.names import as_names
from .core.problems import ConfigurationError
from .core.sealing import SecretKeys
from .declarations import ToolDeclaration
from .discovery.explorer import Explorer
from .discovery.view import DiscoveryView
from .http.cors import public
from .http.gateway import Gateway, View
from .invoke.invoker import Invoker
from .invoke.request import install_checkpoints
from .listing.plan import Planner
from .listing.survey import Lister
from .oauth.gate import Gates, metadata_view, outside_gates
from .oauth.settings import OAuth
from .routes.operation import Operation
from .routes.registry import Registry
from .routes.selection import Choices, Selection
from .settings import Settings
from .signin.settings import SignIn
from .tools.context import starting_scopes, unscoped_writes
from .tools.toolbox import ReadToolList

if TYPE_CHECKING:
    from fastmcp import FastMCP

    from .mcp.view import McpView
    from .signin.server import SignInServer


class _DefaultPath(str):
    """Tells the default from the same path given on purpose."""


_DISCOVERY = _DefaultPath("/discovery")
_LIMITS = Limits()


class Toa:
    """What `include_toa` returns."""

    def __init__(self, assembly: Assembly) -> None:
        self.registry = assembly.registry
        self._mcp = assembly.mcp

    @property
    def mcp(self) -> FastMCP[Any]:
        """The FastMCP server, for prompts, resources and transforms."""
        if self._mcp is None:
            raise ConfigurationError("There is no MCP server, because include_toa was given mcp=None.")
        return self._mcp.engine.server

    def refresh(self) -> None:
        """Read the routes again, after adding some while serving. On a mistake the old reading stays."""
        self.registry.read()


def include_toa(
    app: FastAPI,
    *,
    rpc: str | None = "/rpc",
    mcp: str | None = "/mcp",
    discovery: str | None = _DISCOVERY,
    procedures: Iterable[str] | Callable[[Operation], bool] | bool | None = None,
    tools: Iterable[str] | Selection | None = None,
    search: Iterable[str] | Selection | None = None,
    survey_path: str = "/discovery",
    survey_prefixes: Iterable[str] = (),
    is_guard: Callable[[Any], bool | None] | None = None,
    header_arguments: Iterable[str] = (),
    oauth: OAuth | None = None,
    secret_key: str | Sequence[str] | None = None,
    instructions: str | None = None,
    origins: Iterable[str] = (),
    middleware: Sequence[Middleware] = (),
    limits: Limits = _LIMITS,
) -> Toa:
    """Serve the app's routes as JSON-RPC procedures, and those marked `@tool` as MCP tools.

    Routes and middleware may be added before or after this call. Raises `ConfigurationError` for a
    mistake in set-up: here where it can, and otherwise at start-up or first use.
    """
    if not isinstance(app, FastAPI):
        raise ConfigurationError(
            f"include_toa takes the FastAPI app, and was given a {type(app).__name__}. Include your routers in "
            "the app, and call it on that before anything wraps the app."
        )
    if assembly_of(app):
        raise ConfigurationError("include_toa was already called on this app. Call it once, with all settings.")
    settings = Settings(
        rpc=rpc,
        mcp=mcp,
        discovery=None if discovery is _DISCOVERY and app.openapi_url is None else discovery,
        procedures=None if procedures is None else _selection(procedures),
        tools=_selection(tools or ()),
        search=None if search is None else _selection(search),
        survey_path=survey_path,
        survey_prefixes=as_names(survey_prefixes),
        is_guard=is_guard,
        header_arguments=frozenset(name.lower() for name in as_names(header_arguments)),
        oauth=oauth,
        secret_keys=None if secret_key is None else SecretKeys(secret_key),
        instructions=instructions,
        origins=frozenset(origin.lower().rstrip("/") for origin in as_names(origins)),
        middleware=tuple(middleware),
        limits=limits,
    )
    assembly = Assembly(app, settings)
    assembly.install()
    return Toa(assembly)


def _selection(chosen: Iterable[str] | Selection | bool) -> Selection:
    if isinstance(chosen, bool):
        return lambda operation: chosen
    if isinstance(chosen, ToolDeclaration):
        raise ConfigurationError("tool(...) chooses no route. For every route, give `lambda operation: tool(...)`.")
    if callable(chosen):
        return chosen
    return dict(chosen) if isinstance(chosen, Mapping) else dict.fromkeys(as_names(chosen), True)


_ATTRIBUTE = "_toa"


class Assembly:
    """The parts that serve one app. A view's libraries are imported only where that view is served."""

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
        self.sign_in: SignInServer | None = None
        self.gates: Gates | None = None
        if settings.oauth and settings.mcp:
            self._guard_mcp(settings.oauth, settings.mcp)
        self.mcp = self._mcp_view() if settings.mcp else None
        self.read_tool_list = _tool_list_reader(self.mcp) if self.mcp else None
        if self.sign_in and self.mcp:
            self._pass_files(self.sign_in, self.mcp)
            self.sign_in.site.scopes.added = partial(self.mcp.engine.server.added_scopes, step_up=False)

    def install(self) -> None:
        self.registry.on_read(lambda catalog: install_checkpoints(catalog.routes))
        self.registry.on_read(self.settings.notices)
        self.registry.on_read(self.lister.read)
        if self.mcp:
            self.registry.on_read(self.mcp.engine.names.check)
        if self.gates:
            self.registry.on_read(unscoped_writes)
        if self.sign_in:
            # Last, since it keeps what it reads, and so must see only a reading that stands.
            self.registry.on_read(self.sign_in.read)
        self._gateway().install()
        setattr(self.app, _ATTRIBUTE, self)

    def _guard_mcp(self, oauth: OAuth, mcp_path: str) -> None:
        def scopes(*, step_up: bool) -> list[str]:
            added = self.mcp.engine.server.added_scopes(step_up=step_up) if self.mcp else ()
            return sorted({*starting_scopes(self.registry.current(), step_up=step_up), *added})

        starting = partial(scopes, step_up=oauth.step_up)
        if isinstance(oauth.issuer, SignIn):
            from .signin.server import SignInServer

            self.sign_in = SignInServer(
                self.app, self.settings, self.registry, oauth, oauth.issuer, mcp_path=mcp_path, starting_scopes=starting
            )
            self.gates = self.sign_in.gates
        else:
            tool_scopes = partial(scopes, step_up=False)
            self.gates = outside_gates(oauth, mcp_path=mcp_path, starting_scopes=starting, tool_scopes=tool_scopes)

    def _mcp_view(self) -> McpView:
        from .mcp.view import McpView

        approvals, sink = (self.sign_in.approvals, self.sign_in.note_call) if self.sign_in else (None, None)
        return McpView(self.app, self.settings, self.registry, self.invoker, self.lister, self.gates, approvals, sink)

    def _pass_files(self, sign_in: SignInServer, mcp: McpView) -> None:
        from .signin.pages.files import ToolAccess

        mcp.tools.links_for = lambda bearer: sign_in.pages_of(bearer).links
        sign_in.site.tool_access = ToolAccess(
            mcp.tools,
            _tool_list_reader(mcp),
            mcp.engine.server.added_tools,
            sign_in.note_call,
            self.settings.limits.upload_bytes,
        )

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
            | ({settings.mcp: [b"authorization"]} if self.gates and settings.mcp else {}),
            options=discovery.options_view if discovery else None,
            middleware=settings.middleware,
            serving=self._serving,
        )

    def _bare_views(self) -> dict[str, View]:
        """OAuth's own addresses, to which the app's CORS does not apply."""
        if self.gates is None:
            return {}
        metadata = public(partial(metadata_view, self.gates, self.app.title), "GET", "HEAD")
        views = {path: metadata for path, keyword in self.settings.own_paths.items() if keyword == "oauth"}
        return views | self.sign_in.views() if self.sign_in else views

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self.registry.read_at_start_up()
        async with self.mcp.engine.running() if self.mcp else nullcontext():
            yield
        if self.sign_in:
            await self.sign_in.database.close()


def _tool_list_reader(mcp: McpView) -> ReadToolList:
    from .mcp.engine import read_tool_list

    return partial(read_tool_list, mcp.tools, mcp.engine)


def _choices(settings: Settings) -> Choices:
    choices, oauth = settings.choices, settings.oauth
    if not (oauth and settings.mcp and isinstance(sign_in := oauth.issuer, SignIn)):
        return choices
    from .signin.server import own_paths

    paths = dict.fromkeys(own_paths(oauth, settings.mcp, sign_in), "SignIn's path")
    for path, keyword in choices.own_paths.items():
        if path in paths:
            raise ConfigurationError(f"Sign-in needs {path}. Give {keyword}= or SignIn's path= another value.")
    password_routes = frozenset({("POST", sign_in.password_path)} if sign_in.password_path else ())
    return replace(choices, own_paths={**choices.own_paths, **paths}, never_tools=password_routes)


def assembly_of(app: FastAPI) -> Assembly | None:
    return getattr(app, _ATTRIBUTE, None)
