"""The public settings: `OAuth`, `TokenExchange` and `SignedToken`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..core.caller import Caller
from ..core.names import as_names
from ..core.problems import ConfigurationError
from .resources import Resources, as_urls

if TYPE_CHECKING:
    from fastmcp.server.auth import TokenVerifier


class OwnIssuer:
    """The base class for an authorization server that runs inside the app, at the resource's own origin."""


@dataclass(frozen=True)
class TokenExchange:
    """Asks the issuer for the token that your routes see (RFC 8693). Give it to `OAuth(exchange=...)`.

    Args:
        client_id: The MCP endpoint's own client id at the issuer.
        client_secret: The secret for `client_id`.
        resource: The URL of the REST API, for an issuer that names an API by `resource`.
        audience: The name of the REST API, for an issuer that names an API by `audience`.
        token_endpoint: The URL to request the token from. Defaults to the endpoint in the issuer's metadata.
        on_behalf_of: Use Microsoft Entra's on-behalf-of flow. Needs `audience`.
        may_add: Scopes that the issuer may add to the token without being asked.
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
    """Signs the token that your routes see, with a key that the app trusts. Give it to `OAuth(exchange=...)`.

    Needs the `signing` extra.

    Args:
        key: A secret for an HMAC algorithm such as HS256, or a private key for an algorithm such as RS256 or ES256.
        algorithm: The JWT signing algorithm.
        audience: The token's `aud` claim, which names the REST API. It must differ from the MCP endpoint's audience.
        issuer: The token's `iss` claim.
        claims: Extra claims, or a function of the `Caller` that returns them. They cannot replace `sub`, `scope`,
            `act`, `client_id`, `exp`, `iat` or `jti`, or an `audience` or `issuer` that you set.
    """

    key: str | bytes | dict[str, Any] = field(repr=False)
    _: KW_ONLY
    algorithm: str = "HS256"
    audience: str | None = None
    issuer: str | None = None
    claims: Mapping[str, Any] | Callable[[Caller], Mapping[str, Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class OAuth:
    """Makes the MCP endpoint require an OAuth access token. Give it to `include_toa(oauth=...)`.

    Args:
        resource: The public URL of the MCP endpoint. For many tenants, give a list of URLs, or a pattern such as
            `https://*.example.com/mcp`. A request's `Host` header then picks the tenant.
        issuer: The URL of the authorization server, or a `SignIn`.
        exchange: Makes the token that your routes see: a `TokenExchange`, a `SignedToken`, an async function of the
            `Caller`, or `None` to send no token.
        verifier: A FastMCP token verifier. By default, tokens are JWTs that the issuer's keys verify.
        audiences: The accepted values of a token's `aud`. Defaults to `resource`.
        read_scope: The scope that a tool needs if it reads and has no scope of its own.
        write_scope: The scope that a tool needs if it writes and has no scope of its own.
        max_chain_depth: The most agents that may have passed a token on.
        max_chain_age: How old a token that agents have passed on may be.
        is_unattended: Says from a token's claims whether it acts for no user.
        implies: For each broad scope, the narrower scopes that it includes.
        step_up: Have the client ask for a scope only when a tool needs it.
        forward_headers: More of the agent's headers to pass to your app. Never `Authorization`.
        scope_prefix: Text that the issuer wants before each scope.
        roles_as_scopes: Use a token's `roles` as its scopes, if it has no scopes.
        client_ids: The clients whose tokens are accepted without `aud`.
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
        urls = as_urls(self.resource)
        for url in urls:
            _check_url("resource", url)
        if not isinstance(self.issuer, OwnIssuer):
            _check_url("issuer", self.issuer)
        resources = Resources(urls, self.audiences)
        self._check_tenants(resources)
        if not isinstance(self.max_chain_age, timedelta):
            raise ConfigurationError("OAuth(max_chain_age=...) takes a datetime.timedelta.")
        if "authorization" in self.forward_headers:
            raise ConfigurationError(
                "Remove Authorization from forward_headers. An agent's token is never passed to the app."
            )
        if not re.fullmatch(r'[^\s"\\]*', self.scope_prefix):
            raise ConfigurationError(
                f"scope_prefix={self.scope_prefix!r}: a scope cannot contain a space, quote or backslash."
            )
        self._check_exchange(resources)

    def _check_tenants(self, resources: Resources) -> None:
        if resources.has_multiple_resources and (self.audiences or self.client_ids):
            raise ConfigurationError(
                f"OAuth({'audiences' if self.audiences else 'client_ids'}=...) would let one tenant accept another "
                "tenant's token. With several resources, remove this keyword, and have the issuer put the "
                "tenant's URL in `aud`."
            )

    def _check_exchange(self, resources: Resources) -> None:
        exchange = self.exchange
        if not isinstance(exchange, TokenExchange | SignedToken):
            if exchange is not None and not callable(exchange):
                raise ConfigurationError("exchange= takes a TokenExchange, a SignedToken, an async function or None.")
            return
        if isinstance(exchange, TokenExchange) and exchange.on_behalf_of and not exchange.audience:
            raise ConfigurationError("on_behalf_of needs audience=, the Application ID URI of the REST API.")
        for audience in (exchange.audience, getattr(exchange, "resource", None)):
            if resources.is_audience(audience):
                raise ConfigurationError(
                    f"The exchange's audience {audience!r} is also the MCP endpoint's, so each would accept the "
                    "other's tokens. Give the exchange the REST API's own audience."
                )


def _check_url(keyword: str, value: object) -> None:
    url = urlsplit(value if isinstance(value, str) else "")
    if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
        raise ConfigurationError(f"OAuth({keyword}={value!r}): give a full URL with no query or fragment.")
