"""`OAuth` and the two built-in exchanges, as settings."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from ..core.caller import Caller
from ..core.names import as_names
from ..core.problems import ConfigurationError
from .resources import PerResource, Resources, canonical, without_query

if TYPE_CHECKING:
    from fastmcp.server.auth import TokenVerifier

T = TypeVar("T")

WELL_KNOWN = "/.well-known/oauth-protected-resource"


class OwnIssuer:
    """An authorization server inside the app, at the resource's own origin."""


@dataclass(frozen=True)
class TokenExchange:
    """Ask the issuer for the app's token (RFC 8693). `resource` or `audience` names the REST API.

    `on_behalf_of` asks by Entra's flow of that name. `may_add` names scopes that the issuer adds unasked.
    """

    client_id: str
    client_secret: str = field(repr=False)
    _: KW_ONLY
    resource: str | None = None
    audience: str | None = None
    token_endpoint: str | None = None
    on_behalf_of: bool = False
    may_add: Iterable[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "may_add", as_names(self.may_add))


@dataclass(frozen=True)
class SignedToken:
    """Sign the app's token here, with a key that the app already trusts. Needs the `signing` extra.

    `claims` adds to the token, and cannot replace the subject, scope, agent, audience or times.
    """

    key: str | bytes | dict[str, Any] = field(repr=False)
    _: KW_ONLY
    algorithm: str = "HS256"
    audience: str | None = None
    issuer: str | None = None
    claims: Mapping[str, Any] | Callable[[Caller], Mapping[str, Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class OAuth:
    """Makes the MCP endpoint an OAuth resource. `resource` is its public URL.

    For many tenants, give a list of URLs, or one like `https://*.example.com/mcp`. A request's `Host` then picks one.
    """

    resource: str | Sequence[str]
    issuer: str | OwnIssuer
    exchange: TokenExchange | SignedToken | Callable[[Caller], Awaitable[str]] | None
    verifier: TokenVerifier | None = None
    audiences: Iterable[str] = ()
    read_scope: str | None = None
    write_scope: str | None = None
    max_chain_depth: int = 3
    max_chain_age: timedelta = timedelta(hours=12)
    is_unattended: Callable[[Mapping[str, Any]], bool] | None = None
    implies: Mapping[str, Iterable[str]] = field(default_factory=dict)
    step_up: bool = False
    forward_headers: Iterable[str] = ()
    scope_prefix: str = ""
    roles_as_scopes: bool = False
    client_ids: Iterable[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.resource, list | tuple | set | frozenset) and self.resource:
            object.__setattr__(self, "resource", tuple(self.resource))
        object.__setattr__(self, "audiences", as_names(self.audiences))
        object.__setattr__(self, "client_ids", as_names(self.client_ids))
        object.__setattr__(self, "forward_headers", tuple(map(str.lower, as_names(self.forward_headers))))
        object.__setattr__(self, "implies", {broad: as_names(narrow) for broad, narrow in self.implies.items()})
        for url in self.urls:
            _check_url("resource", url)
        if not isinstance(self.issuer, OwnIssuer):
            _check_url("issuer", self.issuer)
        self._check_tenants()
        if not isinstance(self.max_chain_age, timedelta):
            raise ConfigurationError("OAuth(max_chain_age=...) takes a datetime.timedelta.")
        if "authorization" in self.forward_headers:
            raise ConfigurationError("forward_headers names Authorization, and an agent's token is never passed on.")
        if not re.fullmatch(r'[^\s"\\]*', self.scope_prefix):
            raise ConfigurationError(f"scope_prefix={self.scope_prefix!r}: a scope holds no space, quote or backslash.")
        self._check_exchange()

    def _check_tenants(self) -> None:
        if self._resources and self.has_several and (self.audiences or self.client_ids):
            raise ConfigurationError(
                f"OAuth({'audiences' if self.audiences else 'client_ids'}=...) would let one tenant's token in at "
                "another. With several resources, have the issuer put the tenant's URL in `aud`, and remove it."
            )

    def _check_exchange(self) -> None:
        exchange = self.exchange
        if not isinstance(exchange, TokenExchange | SignedToken):
            if exchange is not None and not callable(exchange):
                raise ConfigurationError("exchange= takes a TokenExchange, a SignedToken, an async function or None.")
            return
        if isinstance(exchange, TokenExchange) and exchange.on_behalf_of and not exchange.audience:
            raise ConfigurationError("on_behalf_of needs audience=, the Application ID URI of the REST API.")
        for audience in (exchange.audience, getattr(exchange, "resource", None)):
            if self.is_for_us(audience):
                raise ConfigurationError(
                    f"The exchange's audience {audience!r} is also the MCP endpoint's, so each would take the "
                    "other's tokens. Give the exchange the REST API's own audience."
                )

    @cached_property
    def urls(self) -> tuple[str, ...]:
        """The URLs in `resource`."""
        return self.resource if isinstance(self.resource, tuple) else (self.resource,)

    @cached_property
    def url(self) -> str:
        """The endpoint's URL. With tenants, take it from `at`: here it is the first, and may hold a `*`."""
        return self.urls[0]

    @cached_property
    def _resources(self) -> Resources:
        return Resources(self.urls)

    @property
    def has_several(self) -> bool:
        """Whether there is more than one resource."""
        return len(self.urls) > 1 or "*" in urlsplit(self.url).netloc

    @property
    def has_tenants(self) -> bool:
        """Whether `Host` picks the resource, as it does even from a list of one."""
        return self.has_several or not isinstance(self.resource, str)

    def at(self, url: str) -> OAuth:
        """These settings for one of the resources alone."""
        return replace(self, resource=(url,)) if self.has_tenants else self

    def per_resource(self, build: Callable[[str], T]) -> PerResource[T]:
        return PerResource(self._resources if self.has_tenants else self.url, build)

    def url_named(self, name: str) -> str | None:
        """The resource's URL of which `name` is a spelling, with any `*` filled in."""
        return self._resources.named_by(name)

    def is_for_us(self, audience: Any) -> bool:
        """Whether the value of an `aud` claim names this endpoint: by one of `audiences`, or else by its URL."""
        if not self.audiences:
            return self.is_resource(audience)
        own = set(map(canonical, self.audiences))
        return any(canonical(name) in own or canonical(without_query(name)) in own for name in _names_in(audience))

    def is_resource(self, audience: Any) -> bool:
        """Whether it names the endpoint by its URL."""
        return any(map(self.url_named, _names_in(audience)))

    def with_implied(self, scopes: Iterable[str]) -> frozenset[str]:
        """The scopes, and all that they imply by `implies`."""
        found = frozenset(scopes)
        while self.implies and (more := {narrow for broad in found for narrow in self.implies.get(broad, ())} - found):
            found |= more
        return found

    def is_our_issuer(self, issuer: Any) -> bool:
        return isinstance(issuer, str) and issuer.rstrip("/") == self.issuer_url.rstrip("/")

    @property
    def issuer_url(self) -> str:
        """The URL of an issuer that stands outside the app."""
        return str(self.issuer)

    @property
    def origin(self) -> str:
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc}".lower()

    def metadata_paths(self, mcp_path: str) -> list[str]:
        """The paths at which clients look for the resource's metadata."""
        return [WELL_KNOWN + path.rstrip("/") for path in ("", mcp_path, *(urlsplit(url).path for url in self.urls))]

    def prefix(self, mcp_path: str) -> str:
        """What stands before the app's own paths in the resource's URL."""
        path, own = urlsplit(self.url).path.rstrip("/"), mcp_path.rstrip("/")
        return path.removesuffix(own) if path.endswith(own) else ""

    def metadata_url(self, mcp_path: str) -> str:
        """The metadata's address in a challenge. It stays inside any prefix, as the host's root may not be ours."""
        prefix = self.prefix(mcp_path)
        return self.origin + prefix + WELL_KNOWN + urlsplit(self.url).path.rstrip("/").removeprefix(prefix)


def _check_url(keyword: str, given: object) -> None:
    url = urlsplit(given if isinstance(given, str) else "")
    if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
        raise ConfigurationError(f"OAuth({keyword}={given!r}): give a full URL with no query or fragment.")


def _names_in(claim: Any) -> list[str]:
    return [name for name in (claim if isinstance(claim, list) else [claim]) if isinstance(name, str)]
