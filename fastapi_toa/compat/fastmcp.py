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

# The attributes that FastMCP changes by itself as it starts, serves and stops.
_BOOKKEEPING = frozenset(
    {"_lifespan_result", "_lifespan_result_set", "_lifespan_ref_count", "_lifespan_starting", "_extensions_started"}
    | {"_shared_context_snapshot", "_wire_input_schemas", "_state_storage", "_FastMCP__state_store"}
    | {"_extension_scopes", "_session_manager", "_server_info_stamp_source"}
)


def disable_change_notifications(server: FastMCP[Any]) -> None:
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
        for child in provider.providers:
            yield from providers_within(child)
    elif isinstance(provider, FastMCPProvider):
        yield from providers_within(provider.server)
    elif isinstance(provider, _WrappedProvider):
        yield from providers_within(provider._inner)


def added_components(server: FastMCP[Any]) -> list[FastMCPComponent]:
    """The tools, prompts and resources that were added to the server or to a mounted one, whoever may use them."""
    providers = (provider for provider in providers_within(server) if isinstance(provider, LocalProvider))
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
    """The tools that were added to the server itself. The public `list_tools` is a coroutine."""
    return [component for component in local_components(server) if isinstance(component, Tool)]


def local_names(server: FastMCP[Any]) -> set[str]:
    """The names and URIs of the components that were added to the server itself."""
    return _names_and_uris(local_components(server))


def _names_and_uris(components: Iterable[object]) -> set[str]:
    fields = ("name", "uri", "uri_template")
    return {str(getattr(component, field)) for component in components for field in fields if hasattr(component, field)}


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
    stages: list[tuple[Transform, set[str]]] = [(transform, set()) for transform in server.transforms]
    # With the stdio transport, FastMCP skips each component's `auth`.
    token = set_transport("stdio")
    try:
        for kind in ("tools", "prompts", "resources", "resource_templates"):
            components = await getattr(server, f"_list_{kind}")()
            for transform, names in stages:
                names |= _names_and_uris(components)
                components = await getattr(transform, f"list_{kind}")(components)
    finally:
        reset_transport(token)
    return stages


class Unchanged:
    """True while a server and the given parts are as they were when this object was created.

    Every attribute is compared, so a hook that a later FastMCP adds also counts as a change. At worst, a new
    bookkeeping attribute turns the direct lane off.
    """

    def __init__(self, server: FastMCP[Any], *parts: object) -> None:
        self._live = [vars(part) for part in (server, server._mcp_server, *parts)]
        self._snapshots = [
            {name: _copy(name, value) for name, value in attributes.items()} for attributes in self._live
        ]

    def __bool__(self) -> bool:
        if self._live == self._snapshots:
            return True
        for live, snapshot in zip(self._live, self._snapshots, strict=True):
            for name in _BOOKKEEPING:
                snapshot.pop(name, None)
                if name in live:
                    snapshot[name] = live[name]
        return self._live == self._snapshots


def _copy(name: str, value: object) -> object:
    return copy.copy(value) if isinstance(value, list | dict | set) and name not in _BOOKKEEPING else value


# FastMCP's token verifiers do not say why they refuse a token. These functions let us find out.


T = TypeVar("T")


async def fetch_key_set(verifier: Any) -> Any:
    """Fetches a `JWTVerifier`'s key set with the verifier's own client and checks. Returns None on failure."""
    fetch = verifier._fetch_jwks
    try:
        return await fetch()
    except Exception as error:
        logger.warning("Could not fetch the issuer's key set from %s: %s", verifier.jwks_uri, type(error).__name__)
        return None


def get_http_client(verifier: Any) -> httpx2.AsyncClient | None:
    """Returns the HTTP client that the verifier was configured with, if any."""
    client: httpx2.AsyncClient | None = verifier._http_client
    return client


def with_http_client(verifier: T, client: object) -> T:
    """Returns a copy of the verifier that uses this client, and shares the original's cache."""
    return copy_with(verifier, _http_client=client)


def with_each_source(verifier: T, change: Callable[[Any], Any]) -> T:
    """Returns a copy of a `MultiAuth`, with `change` applied to its server and each of its verifiers."""
    return copy_with(verifier, _sources=list(map(change, vars(verifier)["_sources"])))


def copy_with(verifier: T, **attributes: Any) -> T:
    """Returns a copy of the verifier with these attributes. Other requests are using the original."""
    clone = copy.copy(verifier)
    vars(clone).update(attributes)
    return clone
