"""Every use of the non-public names of FastMCP and the MCP SDK."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import httpx2
from fastmcp import FastMCP
from fastmcp.server.context import reset_transport, set_transport
from fastmcp.server.http import StreamableHTTPASGIApp
from fastmcp.server.providers import LocalProvider, Provider
from fastmcp.server.providers.aggregate import AggregateProvider
from fastmcp.server.providers.fastmcp_provider import FastMCPProvider
from fastmcp.server.providers.wrapped_provider import _WrappedProvider
from fastmcp.server.transforms import ToolTransform, Transform, Visibility
from fastmcp.tools import Tool
from fastmcp.utilities.authorization import AuthCheck
from fastmcp.utilities.components import FastMCPComponent
from mcp.server.lowlevel import NotificationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.applications import Starlette

logger = logging.getLogger("fastapi_toa")

# What FastMCP changes by itself as it starts, serves and stops.
_BOOKKEEPING = frozenset(
    {"_lifespan_result", "_lifespan_result_set", "_lifespan_ref_count", "_lifespan_starting", "_extensions_started"}
    | {"_shared_context_snapshot", "_wire_input_schemas", "_state_storage", "_FastMCP__state_store"}
    | {"_extension_scopes", "_session_manager", "_server_info_stamp_source"}
)


def promise_no_changes(server: FastMCP[Any]) -> None:
    """Stops the server from offering change notifications, in any revision of MCP."""
    server._mcp_server.notification_options = NotificationOptions()
    # FastMCP 4.1 has no such handler. Later releases can turn it off only for the whole process.
    server._mcp_server._request_handlers.pop("subscriptions/listen", None)


def set_input_schema_lookup(server: FastMCP[Any], lookup: Callable[[str], Mapping[str, Any] | None]) -> None:
    """Tells the SDK where to find the schema against which it checks a call's `Mcp-Param-*` headers."""
    server._mcp_server.get_tool_input_schema = lookup


def set_size_limit(http_app: Starlette, limit: int) -> None:
    """Replaces the SDK's 4 MiB limit in a started HTTP app. FastMCP has no setting for that limit before 4.2.7."""
    for route in http_app.routes:
        endpoint = getattr(route, "endpoint", None)
        # If the server has `auth`, a middleware wraps the endpoint.
        endpoint = getattr(endpoint, "app", endpoint)
        if isinstance(endpoint, StreamableHTTPASGIApp):
            manager: Any = endpoint.session_manager
            manager.asgi_app = RequestBodyLimitMiddleware(manager._handle_request, limit)


def providers_within(provider: Provider) -> Iterator[Provider]:
    """A server or provider, and every provider and mounted server below it."""
    yield provider
    if isinstance(provider, AggregateProvider):
        for each in provider.providers:
            yield from providers_within(each)
    elif isinstance(provider, FastMCPProvider):
        yield from providers_within(provider.server)
    elif isinstance(provider, _WrappedProvider):
        yield from providers_within(provider._inner)


def added_components(server: FastMCP[Any]) -> list[FastMCPComponent]:
    """The tools, prompts and resources that were added to the server or to a mounted one, whoever may use them."""
    providers = (each for each in providers_within(server) if isinstance(each, LocalProvider))
    return [component for provider in providers for component in provider._components.values()]


def scopes_of_checks(auth: AuthCheck | list[AuthCheck] | None) -> tuple[str, ...]:
    """The scopes that `require_scopes` and `restrict_tag` name in an `auth=`."""
    checks = auth if isinstance(auth, list) else [auth]
    return tuple(sorted({scope for check in checks for scope in getattr(check, "required_scopes", ())}))


def checks_only_scopes(auth: AuthCheck | list[AuthCheck] | None) -> bool:
    """Whether an `auth=` has checks, and a token with the right scopes passes all of them."""
    checks = auth if isinstance(auth, list) else [auth]
    return bool(checks) and all(hasattr(check, "required_scopes") for check in checks)


def local_components(server: FastMCP[Any]) -> list[FastMCPComponent]:
    """The tools, prompts and resources that were added to the server itself."""
    return list(server.local_provider._components.values())


def local_tools(server: FastMCP[Any]) -> list[Tool]:
    """The tools that were added by hand. The public way to ask is a coroutine."""
    return [each for each in local_components(server) if isinstance(each, Tool)]


def local_names(server: FastMCP[Any]) -> set[str]:
    """The names and URIs of all that was added by hand."""
    return _names_of(local_components(server))


def _names_of(components: Iterable[object]) -> set[str]:
    fields = ("name", "uri", "uri_template")
    return {str(getattr(each, field)) for each in components for field in fields if hasattr(each, field)}


def names_in_rule(transform: Transform) -> set[str]:
    """The names that a transform turns off or alters."""
    if isinstance(transform, ToolTransform):
        return set(transform._transforms)
    if not isinstance(transform, Visibility) or transform._enabled:
        return set()
    names = [transform.names] if isinstance(transform.names, str) else transform.names or ()
    return {*names, *(key.partition(":")[2].rsplit("@", 1)[0] for key in transform.keys or ())}


async def names_before_each_transform(server: FastMCP[Any]) -> list[tuple[Transform, set[str]]]:
    """Each of the server's transforms, with the names that reach it, whoever may use them."""
    stages: list[tuple[Transform, set[str]]] = [(each, set()) for each in server.transforms]
    # Over stdio, FastMCP asks no component's `auth`.
    token = set_transport("stdio")
    try:
        for kind in ("tools", "prompts", "resources", "resource_templates"):
            components = await getattr(server, f"_list_{kind}")()
            for transform, names in stages:
                names |= _names_of(components)
                components = await getattr(transform, f"list_{kind}")(components)
    finally:
        reset_transport(token)
    return stages


class Unchanged:
    """Tells whether a server and some of its parts are still as they were made.

    It compares all that they hold, and knows no hook by name. So a way to change a server that a later
    FastMCP adds counts as a change, and at worst new bookkeeping costs the fast lane.
    """

    def __init__(self, server: FastMCP[Any], *parts: object) -> None:
        self._live = [vars(each) for each in (server, server._mcp_server, *parts)]
        self._made = [{name: _copy(name, value) for name, value in each.items()} for each in self._live]

    def __bool__(self) -> bool:
        if self._live == self._made:
            return True
        for live, made in zip(self._live, self._made, strict=True):
            for name in _BOOKKEEPING:
                made.pop(name, None)
                if name in live:
                    made[name] = live[name]
        return self._live == self._made


def _copy(name: str, value: object) -> object:
    return copy.copy(value) if isinstance(value, list | dict | set) and name not in _BOOKKEEPING else value


# Token verifiers, which hide why they refuse a token


T = TypeVar("T")


async def fetch_key_set(verifier: Any) -> Any:
    """A `JWTVerifier`'s key set, through its own client and with its own guards. None if that fails."""
    fetch = verifier._fetch_jwks
    try:
        return await fetch()
    except Exception as error:
        logger.warning("The issuer gave no key set at %s: %s", verifier.jwks_uri, type(error).__name__)
        return None


def http_client_of(verifier: Any) -> httpx2.AsyncClient | None:
    """The one that the operator gave it."""
    client: httpx2.AsyncClient | None = verifier._http_client
    return client


def with_http_client(verifier: T, client: object) -> T:
    """A copy, which shares the verifier's cache."""
    return changed(verifier, _http_client=client)


def with_each_source(verifier: T, change: Callable[[Any], Any]) -> T:
    """A copy of a `MultiAuth` that asks what `change` makes of its server and its verifiers."""
    return changed(verifier, _sources=list(map(change, vars(verifier)["_sources"])))


def changed(verifier: T, **attributes: Any) -> T:
    """A copy, since other requests use the verifier meanwhile."""
    twin = copy.copy(verifier)
    vars(twin).update(attributes)
    return twin
