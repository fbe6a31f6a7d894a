"""OAuth at the MCP endpoint: authenticates requests, picks the credentials for the app, and builds challenges."""

import copy
import logging
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, Self

from ..core.audit import log_refusal
from ..core.caller import Bearer, Caller, Secret
from ..core.headers import for_call
from ..core.problems import Header, Problem, internal_error
from ..http.request import Credentials, OuterRequest
from ..http.subset import SubsetQuery, read_subset_query
from .claims import OPENID_SCOPES, check_chain, token_scopes
from .config import OAuthConfig
from .exchange import Exchanger
from .issuer import REQUEST_TIMEOUT, Issuer
from .resources import PerResource, host_header_for

logger = logging.getLogger("fastapi_toa")

# Returns a token's Bearer. Raises a Problem: 401 for an invalid token, or 503 if the token cannot be checked now.
Verify = Callable[[str], Awaitable[Bearer]]

_FORWARDED_HEADERS = (
    *("host", "user-agent", "accept-language", "forwarded", "x-forwarded-for", "x-forwarded-proto"),
    *("x-forwarded-host", "x-real-ip", "x-request-id", "traceparent", "tracestate"),
)
# Matches anywhere, even inside quotes, since not every app parses `Forwarded` by its grammar.
_FORWARDED_HOST = re.compile(rb"host\s*=[^;,]*", re.IGNORECASE)
# RFC 6749, section 3.3.
_SCOPE = re.compile(r"[!#-\[\]-~]+")
# A query that is safe to repeat inside a header's quoted string.
_PLAIN_QUERY = re.compile(rb"[\w%&=,.:+~/@()'-]{1,1000}")


class StartingScopes(Protocol):
    """Returns the scopes that a client with no token asks for. With `read_only`, only the scopes that reads need."""

    def __call__(self, *, read_only: bool = False) -> list[str]: ...


class Gate:
    """Protects the MCP endpoint of one resource. A gate is stateless, so it can be rebuilt at any time."""

    def __init__(
        self,
        oauth: OAuthConfig,
        verify: Verify,
        exchanger: Exchanger | None,
        issuer: Issuer | None = None,
        *,
        mcp_path: str,
        starting_scopes: StartingScopes,
    ) -> None:
        """`issuer` is None if the app is its own issuer. A client with no token asks for `starting_scopes`."""
        self.step_up = oauth.step_up
        self.origin = oauth.origin
        self.resource = oauth.url
        self._oauth = oauth
        self._verify = verify
        self._exchanger = exchanger
        self._issuer = issuer
        self._own_url = oauth.origin + oauth.prefix(mcp_path)
        self._starting_scopes = starting_scopes
        candidates = [(name.encode(), b"") for name in (*_FORWARDED_HEADERS, *oauth.forward_headers)]
        self._forwarded_names = {name for name, _ in for_call(candidates)}
        self._forwarded_names_in_batch = {name for name, _ in for_call(candidates, in_batch=True)}
        self._host = host_header_for(oauth.url).encode() if oauth.has_tenants else None
        self._metadata_url = oauth.metadata_url(mcp_path)
        # These two are set by `for_query`.
        self._is_read_only = False
        self._resource_query = ""

    def for_query(self, outer: OuterRequest, query: SubsetQuery) -> Self:
        """Returns the gate for a URL that selects a part of the tools. It accepts the same tokens.

        Only `read_only` narrows the scopes. Scopes that depended on `tags` would reveal the tags to anyone.
        """
        gate = copy.copy(self)
        gate._is_read_only = query.read_only
        query_string = outer.scope["query_string"]
        # VS Code needs the metadata's `resource` to equal its URL, query included (RFC 9728, section 3.3).
        # An external issuer would not know that resource.
        if self._issuer is None and _PLAIN_QUERY.fullmatch(query_string):
            gate._resource_query = f"?{query_string.decode()}"
            gate._metadata_url += gate._resource_query
        elif query.read_only:
            gate._metadata_url += "?read_only=true"
        return gate

    def may_ask_for(self, scopes: Iterable[str]) -> bool:
        """Whether a challenge may name these scopes. At a read-only URL, none of them may allow writes."""
        return not (self._is_read_only and self._allows_writes(scopes))

    def may_step_up_to(self, scopes: Iterable[str]) -> bool:
        return self.step_up and self.may_ask_for(scopes)

    async def admit(self, outer: OuterRequest) -> Bearer:
        """Returns the request's verified token. Otherwise writes an audit entry, and raises a Problem."""
        bearer, started_at = None, time.monotonic()
        try:
            token = _bearer_token(outer)
            if token is None:
                raise Problem(401, "Send one access token, as Authorization: Bearer.", code="token_required")
            bearer = await self._verify(token)
            check_chain(bearer.caller, self._oauth)
        except Problem as problem:
            log_refusal(bearer.caller if bearer else None, None, problem.code)
            raise self.with_challenge(problem) from None
        except Exception:
            logger.exception("Checking a token's claims raised an exception")
            failure = internal_error()
            log_refusal(None, None, failure.code)
            raise failure from None
        bearer.issuer_seconds = time.monotonic() - started_at
        return bearer

    def forwarded(self, outer: OuterRequest, *, in_batch: bool = False) -> list[Header]:
        """Returns the headers of an agent's request that are passed to the app."""
        names = self._forwarded_names_in_batch if in_batch else self._forwarded_names
        headers = [header for header in outer.scope["headers"] if header[0] in names]
        return _pin_host(self._host, headers) if self._host else headers

    async def credentials(self, outer: OuterRequest, bearer: Bearer, *, in_batch: bool) -> Credentials:
        """Returns what the app receives for this agent: the forwarded headers, and the exchanged token."""
        headers = self.forwarded(outer, in_batch=in_batch)
        if exchanger := self._exchanger:
            app_token = exchanger.cached(self._oauth.url, bearer.token) or await self._exchange(exchanger, bearer)
            headers.append((b"authorization", b"Bearer " + app_token.encode()))
        return Credentials(headers, caller=bearer.caller)

    def drop_exchanged(self, bearer: Bearer) -> bool:
        """Evicts the exchanged token after a 401 from the app. Returns whether a new exchange is possible."""
        if self._exchanger:
            self._exchanger.drop(self._oauth.url, bearer.token)
        return self._exchanger is not None

    async def _exchange(self, exchanger: Exchanger, bearer: Bearer) -> Secret:
        issuer_seconds, started_at = bearer.issuer_seconds, time.monotonic()
        try:
            return await exchanger.exchange(
                self._oauth.url, bearer.token, bearer.caller, REQUEST_TIMEOUT - issuer_seconds
            )
        except Problem as problem:
            raise self.with_challenge(problem) from None
        finally:
            # The calls in a batch share one timeout, whether they run in sequence or concurrently.
            bearer.issuer_seconds = max(bearer.issuer_seconds, issuer_seconds + time.monotonic() - started_at)

    async def metadata(self, name: str) -> dict[str, object]:
        """Returns the RFC 9728 document, which leads a client from the MCP endpoint to its issuer."""
        document: dict[str, object] = {
            "resource": self._oauth.url + self._resource_query,
            "resource_name": name,
            "authorization_servers": [await self._issuer.name() if self._issuer else self._own_url],
            "bearer_methods_supported": ["header"],
        }
        if scopes := self._first_scopes():
            document["scopes_supported"] = scopes
        return document

    def with_challenge(self, problem: Problem) -> Problem:
        """Adds a `WWW-Authenticate` challenge to any error that signing in again can fix.

        Those errors are every 401, including a 401 from the app, and the 403 for a delegation that is too old.
        """
        if problem.status == 401 or problem.code == "delegation_too_old":
            error = None if problem.code == "token_required" else "invalid_token"
            other_headers = [header for header in problem.headers if header[0] != b"www-authenticate"]
            challenge = self._challenge(error, self._first_scopes())
            problem.headers = [*other_headers, (b"www-authenticate", challenge.encode())]
        return problem

    def scope_challenge(self, caller: Caller, needed: Iterable[str]) -> Header:
        """Returns the `WWW-Authenticate` header that asks a client to step up to more scopes."""
        return b"www-authenticate", self._challenge("insufficient_scope", self._step_up_scopes(caller, needed)).encode()

    def scope_challenge_meta(self, caller: Caller, needed: Iterable[str]) -> dict[str, list[str]]:
        """Returns the step-up challenge as a tool error's `_meta`. ChatGPT reads it there, and needs a description."""
        description = "This tool needs more access than you have granted"
        challenge = self._challenge("insufficient_scope", self._step_up_scopes(caller, needed), description)
        return {"mcp/www_authenticate": [challenge]}

    def _challenge(self, error: str | None, scopes: Iterable[str], description: str | None = None) -> str:
        fields = {
            "resource_metadata": self._metadata_url,
            "error": error,
            "error_description": description,
            "scope": " ".join(scopes),
        }
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    def read_scopes(self) -> list[str]:
        """Returns the scopes that a read-only URL needs."""
        scopes = [scope for scope in self._starting_scopes(read_only=True) if not self._allows_writes([scope])]
        # A client that is told no scope may ask for all of them.
        return scopes or list(filter(None, [self._oauth.read_scope]))

    def _allows_writes(self, scopes: Iterable[str]) -> bool:
        write_scope = self._oauth.write_scope
        return write_scope != self._oauth.read_scope and write_scope in self._oauth.with_implied(scopes)

    def _first_scopes(self) -> list[str]:
        """Returns the scopes that a client requests when it signs in."""
        return self._with_prefix(self.read_scopes() if self._is_read_only else self._starting_scopes())

    def _step_up_scopes(self, caller: Caller, needed: Iterable[str]) -> list[str]:
        """Returns the needed scopes plus the granted ones, since a client may request only what a challenge names."""
        granted, prefix = set(filter(_SCOPE.fullmatch, token_scopes(caller.claims))), self._oauth.scope_prefix
        # Entra requires the prefix in a request for scopes, but omits the prefix from its tokens.
        if not any(scope.startswith(prefix) for scope in granted):
            granted = {scope if scope in (*OPENID_SCOPES, "offline_access") else prefix + scope for scope in granted}
        return sorted(granted.union(self._with_prefix(needed)))

    def _with_prefix(self, scopes: Iterable[str]) -> list[str]:
        """Returns the scopes as a client must request them from the issuer."""
        return [self._oauth.scope_prefix + scope for scope in scopes]


Gates = PerResource[Gate]


def external_issuer_gates(
    oauth: OAuthConfig,
    *,
    mcp_path: str,
    starting_scopes: StartingScopes,
    tool_scopes: Callable[[], Collection[str]],
) -> Gates:
    """Builds the gates for an external issuer. `tool_scopes` returns every scope that a tool needs."""
    from .verification import KeyVerification
    from .verifiers import CustomVerification

    issuer = Issuer(oauth)
    verification = CustomVerification(oauth.verifier) if oauth.verifier else KeyVerification(issuer)
    exchanger = None if oauth.exchange is None else Exchanger(oauth, issuer, oauth.exchange, tool_scopes=tool_scopes)

    async def verify(tenant: OAuthConfig, token: str) -> Bearer:
        return Bearer(await verification.read_token(token, tenant), token)

    def gate_at(url: str) -> Gate:
        tenant = oauth.at(url)
        verify_here = partial(verify, tenant)
        return Gate(tenant, verify_here, exchanger, issuer, mcp_path=mcp_path, starting_scopes=starting_scopes)

    return oauth.per_resource(gate_at)


async def metadata_view(gates: Gates, name: str, outer: OuterRequest) -> None:
    """Serves the resource's public metadata. `name` is the app's name."""
    try:
        gate = gates.pick(outer)
    except Problem as problem:
        return await outer.refuse(problem)
    if query := read_subset_query(outer.scope.get("query_string", b"")):
        gate = gate.for_query(outer, query)
    if outer.scope["method"] not in ("GET", "HEAD"):
        return await outer.refuse(Problem(405, "This document takes GET."), [(b"allow", b"GET, HEAD")])
    return await outer.reply_json(await gate.metadata(name), [(b"access-control-allow-origin", b"*")])


def security_schemes(oauth: OAuthConfig, scopes: Iterable[str]) -> list[dict[str, Any]]:
    """Returns a tool's `securitySchemes`. ChatGPT prompts for more access only on a tool that has them."""
    return [{"type": "oauth2", "scopes": [oauth.scope_prefix + scope for scope in scopes]}]


def reads_challenge_in_result(outer: OuterRequest, meta: Mapping[str, Any]) -> bool:
    """Whether the client is ChatGPT, which reads a step-up challenge from a tool error and not from an HTTP 403."""
    return any(key.startswith("openai/") for key in meta) or outer.header(b"user-agent").startswith("openai-mcp")


def _bearer_token(outer: OuterRequest) -> Secret | None:
    """Returns the request's bearer token. Returns None if there is no token, or several Authorization headers."""
    raw_headers = outer.scope["headers"]
    if len(raw_headers) > len(outer.headers) and [name for name, _ in raw_headers].count(b"authorization") > 1:
        return None
    words = outer.header(b"authorization").split()
    return Secret(words[1]) if len(words) == 2 and words[0].lower() == "bearer" else None


def _pin_host(host: bytes, headers: Iterable[Header]) -> list[Header]:
    """Sets `host` in every header that names a host, so that an agent cannot name another tenant to the app."""
    parameter = b'host="%s"' % host if b":" in host else b"host=" + host
    pinned = [(b"host", host)]
    for name, value in headers:
        if name == b"forwarded":
            pinned.append((name, _FORWARDED_HOST.sub(parameter, value)))
        elif name != b"host":
            pinned.append((name, host if name.endswith((b"-host", b"-forwarded-server")) else value))
    return pinned
