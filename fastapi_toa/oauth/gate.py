"""The OAuth decisions at the MCP endpoint: who gets in, what the app is shown, and what a client is challenged for."""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from ..core.audit import audit
from ..core.caller import Bearer, Caller, Secret
from ..core.headers import for_call
from ..core.problems import Header, Problem, crashed
from ..http.request import Credentials, OuterRequest
from .claims import OPENID_SCOPES, check_chain, scopes_in
from .config import OAuthConfig
from .exchange import Exchanger
from .issuer import REQUEST_SECONDS, Issuer
from .resources import PerResource, host_in

logger = logging.getLogger("fastapi_toa")

# Gives the Bearer of a token. Raises a Problem: 401 for a bad token, and 503 where that cannot be told.
Verify = Callable[[str], Awaitable[Bearer]]

_FORWARDED = (
    *("host", "user-agent", "accept-language", "forwarded", "x-forwarded-for", "x-forwarded-proto"),
    *("x-forwarded-host", "x-real-ip", "x-request-id", "traceparent", "tracestate"),
)
# Wherever it stands, even inside quotes, since not every app parses `Forwarded` by its grammar.
_FORWARDED_HOST = re.compile(rb"host\s*=[^;,]*", re.IGNORECASE)
# RFC 6749, section 3.3.
_SCOPE = re.compile(r"[!#-\[\]-~]+")


class Gate:
    """Guards the MCP endpoint at one resource. It holds no state, so a tenant's gate may be built again."""

    def __init__(
        self,
        oauth: OAuthConfig,
        verify: Verify,
        exchanger: Exchanger | None,
        issuer: Issuer | None = None,
        *,
        mcp_path: str,
        starting_scopes: Callable[[], list[str]],
    ) -> None:
        """With no `issuer` the app is its own. `starting_scopes` are what a client with no token should ask for."""
        self.step_up = oauth.step_up
        self.origin = oauth.origin
        self._oauth = oauth
        self._verify = verify
        self._exchanger = exchanger
        self._issuer = issuer
        self._own_url = oauth.origin + oauth.prefix(mcp_path)
        self._starting_scopes = starting_scopes
        offered = [(name.encode(), b"") for name in (*_FORWARDED, *oauth.forward_headers)]
        self._forwarded = {name for name, _ in for_call(offered)}
        self._forwarded_in_batch = {name for name, _ in for_call(offered, in_batch=True)}
        self._host = host_in(oauth.url).encode() if oauth.has_tenants else None
        self._metadata_url = oauth.metadata_url(mcp_path)

    async def admit(self, outer: OuterRequest) -> Bearer:
        """The request's verified token. Raises the refusal, having logged it."""
        bearer, began = None, time.monotonic()
        try:
            token = _bearer_token(outer)
            if token is None:
                raise Problem(401, "Send one access token, as Authorization: Bearer.", code="token_required")
            bearer = await self._verify(token)
            check_chain(bearer.caller, self._oauth)
        except Problem as problem:
            audit(bearer.caller if bearer else None, None, problem.code)
            raise self.with_challenge(problem) from None
        except Exception:
            logger.exception("A token's claims could not be judged")
            audit(None, None, (failure := crashed()).code)
            raise failure from None
        bearer.waited = time.monotonic() - began
        return bearer

    def forwarded(self, outer: OuterRequest, *, in_batch: bool = False) -> list[Header]:
        """The few headers of an agent's request that the app may see."""
        names = self._forwarded_in_batch if in_batch else self._forwarded
        headers = [header for header in outer.scope["headers"] if header[0] in names]
        return _at_host(self._host, headers) if self._host else headers

    async def credentials(self, outer: OuterRequest, bearer: Bearer, *, in_batch: bool) -> Credentials:
        """What the app is shown on this agent's behalf: the forwarded headers, and the exchanged token."""
        headers = self.forwarded(outer, in_batch=in_batch)
        if exchanger := self._exchanger:
            app_token = exchanger.cached(self._oauth.url, bearer.token) or await self._exchange(exchanger, bearer)
            headers.append((b"authorization", b"Bearer " + app_token.encode()))
        return Credentials(headers, caller=bearer.caller)

    def drop_exchanged(self, bearer: Bearer) -> bool:
        """Forgets the exchanged token, which the app has answered with 401. Returns whether a new one can be had."""
        if self._exchanger:
            self._exchanger.drop(self._oauth.url, bearer.token)
        return self._exchanger is not None

    async def _exchange(self, exchanger: Exchanger, bearer: Bearer) -> Secret:
        waited, began = bearer.waited, time.monotonic()
        try:
            return await exchanger.exchange(self._oauth.url, bearer.token, bearer.caller, REQUEST_SECONDS - waited)
        except Problem as problem:
            raise self.with_challenge(problem) from None
        finally:
            # A batch's members wait in turn or side by side, and share the one allowance.
            bearer.waited = max(bearer.waited, waited + time.monotonic() - began)

    async def metadata(self, name: str) -> dict[str, object]:
        """The RFC 9728 document, which leads a client from the MCP endpoint to its issuer."""
        document: dict[str, object] = {
            "resource": self._oauth.url,
            "resource_name": name,
            "authorization_servers": [await self._issuer.name() if self._issuer else self._own_url],
            "bearer_methods_supported": ["header"],
        }
        scopes = self._in_full(self._starting_scopes())
        return document | {"scopes_supported": scopes} if scopes else document

    def with_challenge(self, problem: Problem) -> Problem:
        """Adds the header that leads a client to the issuer, to any refusal that a new sign-in can mend.

        That is every 401 of this endpoint, even one that the app gave, and the 403 for a chain that is too old.
        """
        if problem.status == 401 or problem.code == "delegation_too_old":
            error = None if problem.code == "token_required" else "invalid_token"
            others = [header for header in problem.headers if header[0] != b"www-authenticate"]
            challenge = self._challenge(error, self._in_full(self._starting_scopes()))
            problem.headers = [*others, (b"www-authenticate", challenge.encode())]
        return problem

    def scope_challenge(self, caller: Caller, needed: Iterable[str]) -> Header:
        """The `WWW-Authenticate` header of a step-up."""
        return b"www-authenticate", self._challenge("insufficient_scope", self._stepped_up(caller, needed)).encode()

    def scope_challenge_meta(self, caller: Caller, needed: Iterable[str]) -> dict[str, list[str]]:
        """The same as `_meta` of a tool's error, where ChatGPT reads it. It wants a description too."""
        description = "This tool needs more access than you have granted"
        challenge = self._challenge("insufficient_scope", self._stepped_up(caller, needed), description)
        return {"mcp/www_authenticate": [challenge]}

    def _challenge(self, error: str | None, scopes: Iterable[str], description: str | None = None) -> str:
        fields = {
            "resource_metadata": self._metadata_url,
            "error": error,
            "error_description": description,
            "scope": " ".join(scopes),
        }
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    def _stepped_up(self, caller: Caller, needed: Iterable[str]) -> list[str]:
        """The needed scopes and those already held, since a client may ask for exactly what a challenge names."""
        held, prefix = set(filter(_SCOPE.fullmatch, scopes_in(caller.claims))), self._oauth.scope_prefix
        # Entra takes its scopes with the prefix, and leaves that out of its tokens.
        if not any(scope.startswith(prefix) for scope in held):
            held = {scope if scope in (*OPENID_SCOPES, "offline_access") else prefix + scope for scope in held}
        return sorted(held.union(self._in_full(needed)))

    def _in_full(self, scopes: Iterable[str]) -> list[str]:
        """The scopes as a client must ask the issuer for them."""
        return [self._oauth.scope_prefix + scope for scope in scopes]


Gates = PerResource[Gate]


def outside_gates(
    oauth: OAuthConfig,
    *,
    mcp_path: str,
    starting_scopes: Callable[[], list[str]],
    tool_scopes: Callable[[], Collection[str]],
) -> Gates:
    """The gates for an issuer that we reach over HTTP. `tool_scopes` are all that some tool needs."""
    from .verification import KeyVerification
    from .verifiers import ChosenVerification

    issuer = Issuer(oauth)
    verification = ChosenVerification(oauth.verifier) if oauth.verifier else KeyVerification(issuer)
    exchanger = None if oauth.exchange is None else Exchanger(oauth, issuer, oauth.exchange, tool_scopes=tool_scopes)

    async def verify(tenant: OAuthConfig, token: str) -> Bearer:
        return Bearer(await verification.caller_of(token, tenant), token)

    def gate_at(url: str) -> Gate:
        tenant = oauth.at(url)
        verify_here = partial(verify, tenant)
        return Gate(tenant, verify_here, exchanger, issuer, mcp_path=mcp_path, starting_scopes=starting_scopes)

    return oauth.per_resource(gate_at)


async def metadata_view(gates: Gates, name: str, outer: OuterRequest) -> None:
    """The view of the resource's public metadata. `name` is the app's."""
    try:
        gate = gates.pick(outer)
    except Problem as problem:
        return await outer.refuse(problem)
    if outer.scope["method"] not in ("GET", "HEAD"):
        return await outer.refuse(Problem(405, "This document takes GET."), [(b"allow", b"GET, HEAD")])
    return await outer.reply_json(await gate.metadata(name), [(b"access-control-allow-origin", b"*")])


def security_schemes(oauth: OAuthConfig, scopes: Iterable[str]) -> list[dict[str, Any]]:
    """A tool's `securitySchemes`. ChatGPT prompts for more access only on a tool that has them."""
    return [{"type": "oauth2", "scopes": [oauth.scope_prefix + scope for scope in scopes]}]


def reads_challenge_in_result(outer: OuterRequest, meta: Mapping[str, Any]) -> bool:
    """Whether a call is ChatGPT's, which steps up at a tool's error where other clients do at an HTTP 403."""
    return any(key.startswith("openai/") for key in meta) or outer.header(b"user-agent").startswith("openai-mcp")


def _bearer_token(outer: OuterRequest) -> Secret | None:
    sent = outer.scope["headers"]
    if len(sent) > len(outer.headers) and [name for name, _ in sent].count(b"authorization") > 1:
        return None
    words = outer.header(b"authorization").split()
    return Secret(words[1]) if len(words) == 2 and words[0].lower() == "bearer" else None


def _at_host(host: bytes, headers: Iterable[Header]) -> list[Header]:
    """The headers with `host` wherever one names a host. Else one tenant's agent could name another to the app."""
    parameter = b'host="%s"' % host if b":" in host else b"host=" + host
    pinned = [(b"host", host)]
    for name, value in headers:
        if name == b"forwarded":
            pinned.append((name, _FORWARDED_HOST.sub(parameter, value)))
        elif name != b"host":
            pinned.append((name, host if name.endswith((b"-host", b"-forwarded-server")) else value))
    return pinned
