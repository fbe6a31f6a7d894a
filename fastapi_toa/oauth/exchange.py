"""Token exchange: gets, checks and caches the token that the app receives in place of the agent's token.

The app's token is signed here, requested from the issuer, or returned by the operator's function.
"""

import base64
import inspect
import logging
import re
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

import anyio
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from ..core.caller import Caller, Secret
from ..core.problems import ConfigurationError, Problem, excerpt
from .cache import ExpiringCache
from .claims import OPENID_SCOPES, Claims, is_number, scope_set, token_scopes, without_prefix
from .config import OAuthConfig
from .issuer import REQUEST_TIMEOUT, Issuer, fetch, issuer_timeout, json_object, unavailable
from .settings import SignedToken, TokenExchange

logger = logging.getLogger("fastapi_toa")

_DEFAULT_TOKEN_TTL = 60
# A token leaves the cache this early, so that it does not expire on its way to the app.
_EXPIRY_MARGIN_SECONDS = 5
_SIGNED_TOKEN_TTL = 300
_RESERVED_CLAIMS = frozenset({"sub", "scope", "act", "client_id", "exp", "iat", "jti"})
_ACCESS_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:access_token"


@dataclass
class _PendingExchange:
    """An exchange in progress. Other calls with the same token wait for its outcome."""

    done: anyio.Event = field(default_factory=anyio.Event)
    outcome: Secret | Problem | None = None


class Exchanger:
    """Gets the app's tokens. The cache key is the resource and the agent's token, so grants never share a token."""

    def __init__(
        self,
        oauth: OAuthConfig,
        issuer: Issuer | None,
        method: TokenExchange | SignedToken | Callable[[Caller], Awaitable[str]],
        *,
        signs_scope: bool = True,
        signs_auth_time: bool = False,
        tool_scopes: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """`issuer` and `tool_scopes` apply to a `TokenExchange`. The other keywords apply to a `SignedToken`."""
        self._oauth = oauth
        self._cache: ExpiringCache[Secret] = ExpiringCache()
        self._pending: dict[tuple[str, str], _PendingExchange] = {}
        self._source: Signer | TokenEndpoint | Callable[[Caller], Awaitable[str]]
        if isinstance(method, SignedToken):
            self._source = Signer(method, signs_scope=signs_scope, signs_auth_time=signs_auth_time)
        elif not isinstance(method, TokenExchange):
            self._source = method
        elif issuer:
            self._source = TokenEndpoint(method, issuer, oauth.scope_prefix, tool_scopes)
        else:
            raise ConfigurationError("TokenExchange needs an issuer outside the app. Use SignedToken or a function.")

    def cached(self, resource: str, token: str) -> Secret | None:
        """Returns the cached app token for this agent's token."""
        return self._cache.get((resource, token))

    async def exchange(self, resource: str, token: str, caller: Caller, seconds: float) -> Secret:
        """Exchanges an agent's token. Concurrent calls share one exchange, and each waits at most its `seconds`."""
        outcome: Secret | Problem | None = None
        with issuer_timeout(seconds):
            while outcome is None:
                if pending := self._pending.get((resource, token)):
                    await pending.done.wait()
                else:
                    pending = await self._run_exchange(resource, token, caller)
                outcome = pending.outcome  # Still None if the call that started the exchange was cancelled.
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    def drop(self, resource: str, token: str) -> None:
        """Evicts the cached app token for this agent's token."""
        self._cache.drop((resource, token))

    async def exchange_uncached(self, caller: Caller) -> Secret:
        """Returns a new app token for a caller who has no access token yet. Nothing is cached."""
        with issuer_timeout(REQUEST_TIMEOUT):
            outcome = await self._attempt("", caller)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome[0]

    async def _run_exchange(self, resource: str, token: str, caller: Caller) -> _PendingExchange:
        key = resource, token
        pending = self._pending[key] = _PendingExchange()
        try:
            outcome = await self._attempt(token, caller)
        finally:
            del self._pending[key]
            pending.done.set()
        if isinstance(outcome, Problem):
            pending.outcome = outcome
        else:
            pending.outcome, expiry = outcome
            self._cache.put(key, pending.outcome, until=min(caller.claims["exp"], expiry - _EXPIRY_MARGIN_SECONDS))
        return pending

    async def _attempt(self, token: str, caller: Caller) -> tuple[Secret, float] | Problem:
        """Returns a token and its expiry, or a Problem. Drops the traceback, whose frames contain keys and tokens."""
        try:
            return await self._obtain(token, caller)
        except Problem as problem:
            failure, trace = problem.with_traceback(None), ""
        except Exception as error:
            if isinstance(error, HTTPException) and error.status_code in (401, 403):
                detail = "The app no longer accepts this token's user. Nothing ran."
                return Problem(error.status_code, detail, code="exchange_refused")
            # Leave out the exception's message, which might quote a token.
            trace = f"The exchange raised {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
            failure = _exchange_failed("it raised an exception")
        if failure.code == "exchange_failed":
            logger.error("%s %s", str(failure), trace)
        return failure

    async def _obtain(self, token: str, caller: Caller) -> tuple[Secret, float]:
        source, lifetime = self._source, None
        app_token: Any
        if isinstance(source, TokenEndpoint):
            app_token, lifetime = await source.request_token(token, caller)
        elif isinstance(source, Signer):
            app_token = source.sign_for(caller)
        else:
            pending = source(caller)
            if not inspect.isawaitable(pending):
                raise _exchange_failed("exchange= must be an async function")
            app_token = await pending
        if not isinstance(app_token, str) or not re.fullmatch("[!-~]+", app_token):
            raise _exchange_failed("it returned no usable token")
        claims = _unverified_claims(app_token)
        if app_token == token or self._oauth.accepts_audience(claims.get("aud")):
            raise _exchange_failed("it returned a token for the MCP endpoint itself")
        if not isinstance(source, TokenEndpoint):  # TokenEndpoint has its own check, which allows what issuers add.
            _check_scopes(claims, caller.scopes, self._oauth.scope_prefix)
        expiries = [claims.get("exp"), time.time() + lifetime if is_number(lifetime) else None]
        return Secret(app_token), min(filter(is_number, expiries), default=time.time() + _DEFAULT_TOKEN_TTL)


class Signer:
    """Signs the app's token, for `SignedToken`."""

    def __init__(self, method: SignedToken, *, signs_scope: bool, signs_auth_time: bool) -> None:
        self._method = method
        self._signs_scope = signs_scope
        self._signs_auth_time = signs_auth_time
        self._check_key()

    def sign_for(self, caller: Caller) -> str:
        method = self._method
        extra = method.claims(caller) if callable(method.claims) else method.claims or {}
        actor = caller.claims.get("act")
        if caller.client_id and caller.actors[:1] != (caller.client_id,):
            actor = {"sub": caller.client_id, "act": actor} if actor else {"sub": caller.client_id}
        now = int(time.time())
        standard_claims = {
            "iss": method.issuer,
            "aud": method.audience,
            "sub": caller.subject,
            "client_id": caller.client_id,
            "act": actor,
            "scope": " ".join(sorted(caller.scopes)) if self._signs_scope else None,
            "auth_time": caller.claims.get("auth_time") if self._signs_auth_time else None,
            "iat": now,
            "exp": min(now + _SIGNED_TOKEN_TTL, int(caller.claims["exp"])),
            "jti": uuid.uuid4().hex,
        }
        extra_claims = {name: value for name, value in extra.items() if name not in _RESERVED_CLAIMS}
        return self._sign(extra_claims | {name: value for name, value in standard_claims.items() if value is not None})

    def _sign(self, claims: dict[str, Any]) -> str:
        from jose import jwt

        return jwt.encode(claims, self._method.key, algorithm=self._method.algorithm)

    def _check_key(self) -> None:
        if not self._method.key:
            raise ConfigurationError("SignedToken was given an empty key.")
        try:
            self._sign({})
        except ImportError:
            raise ConfigurationError("SignedToken needs python-jose. Install fastapi-toa[signing].") from None
        except Exception as error:
            raise ConfigurationError(
                f"SignedToken cannot sign {self._method.algorithm} with this key ({type(error).__name__}). "
                "Give a secret for HS256, or a private key for RS256 or ES256."
            ) from None


class TokenEndpoint:
    """Requests the app's token from the issuer, for `TokenExchange`. Uses RFC 8693 or Entra's on-behalf-of flow."""

    def __init__(
        self, method: TokenExchange, issuer: Issuer, scope_prefix: str, tool_scopes: Callable[[], Collection[str]]
    ) -> None:
        """A scope in `tool_scopes` is the app's own, even if OpenID has one of that name."""
        self._method = method
        self._issuer = issuer
        self._agent_scope_prefix = scope_prefix
        self._app_scope_prefix = f"{str(method.audience).rstrip('/')}/" if method.on_behalf_of else scope_prefix
        self._tool_scopes = tool_scopes

    async def request_token(self, token: str, caller: Caller) -> tuple[Any, Any]:
        """Returns the issuer's `access_token` and `expires_in`."""
        method = self._method
        # Okta refuses an exchange that asks for these, and Keycloak adds some of them unasked.
        identity_scopes = OPENID_SCOPES.difference(self._tool_scopes())
        scopes = token_scopes(caller.claims) - identity_scopes - {"offline_access"}
        build_request = self._on_behalf_of_request if method.on_behalf_of else self._rfc_8693_request
        options = build_request(token, scopes)
        url = method.token_endpoint or await self._issuer.endpoint("token_endpoint")
        response = await fetch("POST", url, **options)
        body = json_object(response)
        if body is None or (response.status_code != 200 and "error" not in body):
            logger.warning(
                "The issuer's token endpoint returned status %d without an OAuth response", response.status_code
            )
            raise unavailable()
        if response.status_code != 200:
            raise _issuer_error(response.status_code, body)
        claims = _unverified_claims(str(body.get("access_token")))
        # Entra gives the same user a different `sub` at each API.
        subject_claims = ("oid", "tid") if method.on_behalf_of else ("sub",)
        for name in subject_claims:
            if name in claims and claims[name] != caller.claims.get(name):
                raise _exchange_failed("the issuer returned a token for another subject")
        for source in (body, claims):
            _check_scopes(source, {*caller.scopes, *identity_scopes, *method.may_add}, self._app_scope_prefix)
        return body.get("access_token"), body.get("expires_in")

    def _rfc_8693_request(self, token: str, scopes: Collection[str]) -> dict[str, Any]:
        method = self._method
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": token,
            "subject_token_type": _ACCESS_TOKEN_TYPE,
            "requested_token_type": _ACCESS_TOKEN_TYPE,
            "resource": method.resource,
            "audience": method.audience,
            "scope": " ".join(sorted(scopes)),
        }
        return {
            "data": {name: value for name, value in form.items() if value},
            "auth": (quote_plus(method.client_id), quote_plus(method.client_secret)),
        }

    def _on_behalf_of_request(self, token: str, scopes: Collection[str]) -> dict[str, Any]:
        if not scopes:
            detail = "The on-behalf-of flow needs a user's token with a scope of the API. Nothing ran."
            raise Problem(403, detail, code="exchange_refused")
        names = sorted(without_prefix(scopes, self._agent_scope_prefix))
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "requested_token_use": "on_behalf_of",
            "assertion": token,
            "scope": " ".join(self._app_scope_prefix + name for name in names),
            "client_id": self._method.client_id,
            "client_secret": self._method.client_secret,
        }
        return {"data": form}


def _issuer_error(status: int, body: Claims) -> Problem:
    # Repeat only the error code, since the description might quote the token.
    error = str(body.get("error"))
    error = error if re.fullmatch("[a-z_]{1,40}", error) else f"status {status}"
    # This is Keycloak's error for a token whose session has ended.
    session_ended = error == "invalid_request" and body.get("error_description") == "Invalid token"
    if session_ended or error in ("invalid_grant", "invalid_token", "interaction_required"):
        detail = f"The issuer no longer accepts this token ({error}). Nothing ran; sign in again."
        return Problem(401, detail, code="exchange_refused")
    if error in ("invalid_request", "invalid_scope", "access_denied"):
        detail = f"The issuer would not exchange this token ({error}). Nothing ran."
        return Problem(403, detail, code="exchange_refused")
    if error == "temporarily_unavailable":
        return unavailable()
    return _exchange_failed(f"the issuer answered {error}")


def _exchange_failed(cause: str) -> Problem:
    return Problem(502, f"The token exchange failed: {cause}. Nothing ran.", code="exchange_failed")


def _check_scopes(claims: Claims, allowed: Iterable[str], prefix: str) -> None:
    """Raises a 502 Problem if the app's token has a scope that is not allowed."""
    stated = frozenset().union(*(scope_set(claims.get(name)) for name in ("scope", "scp", "scopes")))
    if added := without_prefix(stated, prefix).difference(allowed):
        raise _exchange_failed(f"it added the scopes {excerpt(' '.join(sorted(added)))!r}")


def _unverified_claims(token: str) -> Claims:
    """Returns a JWT's claims, or no claims for an opaque token. Checking the signature is the app's job."""
    with suppress(ValueError, IndexError):
        if isinstance(claims := from_json(base64.urlsafe_b64decode(token.split(".")[1] + "==")), dict):
            return claims
    return {}
