"""`include_toa`, and the `Toa` that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from fastapi.applications import FastAPI
from starlette.middleware import Middleware

from .assembly import Assembly, assembly_of
from .core.limits import Limits
from .core.names import as_names
from .core.problems import ConfigurationError
from .core.sealing import SecretKeys
from .declarations import ToolDeclaration
from .oauth.config import OAuthConfig
from .oauth.settings import OAuth
from .routes.operation import Operation
from .routes.selection import Selection
from .settings import Settings

if TYPE_CHECKING:
    from fastmcp import FastMCP

T = TypeVar("T")


class _DefaultPath(str):
    """Marks a default path, so that it can be told from the same path given explicitly."""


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
            raise ConfigurationError("There is no MCP server, because include_toa was given mcp=None or mcp=False.")
        return self._mcp.engine.server

    def refresh(self) -> None:
        """Read the routes again, after adding some while serving. If that raises, the old routes stay in use."""
        self.registry.read()


def include_toa(
    app: FastAPI,
    *,
    rpc: str | Literal[False] | None = "/rpc",
    mcp: str | Literal[False] | None = "/mcp",
    discovery: str | Literal[False] | None = _DISCOVERY,
    procedures: Iterable[str] | Callable[[Operation], bool] | bool | None = None,
    tools: Iterable[str] | Selection | Literal[False] | None = None,
    search: Iterable[str] | Selection | bool | None = None,
    views: bool | None = False,
    survey_path: str = "/discovery",
    survey_prefixes: Iterable[str] = (),
    is_guard: Callable[[Any], bool | None] | Literal[False] | None = None,
    header_arguments: Iterable[str] = (),
    oauth: OAuth | Literal[False] | None = None,
    secret_key: str | Sequence[str] | Literal[False] | None = None,
    instructions: str | Literal[False] | None = None,
    origins: Iterable[str] = (),
    middleware: Sequence[Middleware] = (),
    limits: Limits = _LIMITS,
) -> Toa:
    """Serve the app's routes as JSON-RPC procedures, and those marked `@tool` as MCP tools.

    Call it once. Routes and middleware may be added before or after this call. `False` turns a feature off wherever
    `None` does.

    Args:
        app: The FastAPI app, with its routers included.
        rpc: The path of the JSON-RPC endpoint, or `None` to turn it off.
        mcp: The path of the MCP endpoint, or `None` to turn it off.
        discovery: The path at which a caller asks what it may call, and of the explorer. `None` turns both off.
            Off by default if the app has `openapi_url=None`.
        procedures: The routes to serve at `rpc`: `True` for all, their procedure names, or a function of an
            `Operation`. Until you give it, only this machine can call procedures.
        tools: More routes to offer as tools: a list of procedure names, a mapping of those to `tool(...)`, or a
            function of an `Operation` that returns `True` or `tool(...)`.
        search: Routes that are not listed, and that a model finds by searching. Takes the same forms as `tools`, or
            `True` for every route that is safe to offer. With `True`, deletes and sweeping writes ask the user first.
        views: Adds the tool `show_result`, with which a chat host shows a read's result as a table, a card or a chart.
        survey_path: The path that your middleware sees when a caller's list is made.
        survey_prefixes: Path prefixes that your middleware guards or exempts. Each is checked separately for a list.
        is_guard: Says whether a dependency is an access check: `True`, `False`, or `None` for the default.
        header_arguments: Header parameters that a call may set, such as `"If-Match"`.
        oauth: Makes the MCP endpoint require an OAuth access token.
        secret_key: Text of 32 characters or more, or a list of keys with the newest first. `confirm`,
            `search=True` and `SignIn` need it.
        instructions: Text about the server, for the model.
        origins: The browser origins that may call the MCP endpoint.
        middleware: Starlette middleware around fastapi_toa's own paths. Your app's middleware runs for each call.
        limits: Limits on the size of requests and results.

    Raises:
        ConfigurationError: For a mistake in the settings. A mistake that involves the routes is raised at start-up.
    """
    if not isinstance(app, FastAPI):
        raise ConfigurationError(
            f"include_toa takes the FastAPI app, and was given a {type(app).__name__}. Include your routers in "
            "the app, and call include_toa on the app before anything wraps it."
        )
    if assembly_of(app):
        raise ConfigurationError("include_toa was already called on this app. Call it once, with all settings.")
    settings = Settings(
        rpc=_none_if_false(rpc),
        mcp=_none_if_false(mcp),
        discovery=None if discovery is _DISCOVERY and app.openapi_url is None else _none_if_false(discovery),
        procedures=None if procedures is None else _selection(procedures),
        tools=_selection(tools or ()),
        search=None if search is None or search is False else _selection(search),
        confirms_by_default=search is True,
        views=False if views is None else views,
        survey_path=survey_path,
        survey_prefixes=as_names(survey_prefixes),
        is_guard=_none_if_false(is_guard),
        header_arguments=frozenset(name.lower() for name in as_names(header_arguments)),
        oauth=OAuthConfig.of(oauth) if oauth else None,
        secret_keys=None if secret_key is None or secret_key is False else SecretKeys(secret_key),
        instructions=_none_if_false(instructions),
        origins=frozenset(origin.lower().rstrip("/") for origin in as_names(origins)),
        middleware=tuple(middleware),
        limits=limits,
    )
    assembly = Assembly(app, settings)
    assembly.install()
    return Toa(assembly)


def _none_if_false(setting: T | Literal[False]) -> T | None:
    return None if setting is False else setting


def _selection(chosen: Iterable[str] | Selection | bool) -> Selection:
    if isinstance(chosen, bool):
        return lambda operation: chosen
    if isinstance(chosen, ToolDeclaration):
        raise ConfigurationError(
            "tool(...) by itself selects no route. To select every route, give `lambda operation: tool(...)`."
        )
    if callable(chosen):
        return chosen
    return dict(chosen) if isinstance(chosen, Mapping) else dict.fromkeys(as_names(chosen), True)
