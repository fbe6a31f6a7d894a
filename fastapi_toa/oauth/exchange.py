"""The exchange: gets the token that the app is shown in place of the agent's, checks it, and keeps it.

The token is signed here, asked of the issuer, or made by the operator's function.
"""

import base64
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
from .claims import OPENID_SCOPES, Claims, is_time, scope_set, scopes_in, without_prefix
from .config import OAuthConfig
from .issuer import REQUEST_SECONDS, Issuer, fetch, json_object, unavailable, waiting_at_most
from .settings import SignedToken, TokenExchange

logger = logging.getLogger("fastapi_toa")

_UNKNOWN_LIFE_SECONDS = 60
# So that a token does not expire between the cache and the app.
_MARGIN_SECONDS = 5
_SIGNED_SECONDS = 300
_OURS_TO_SET = frozenset({"sub", "scope", "act", "client_id", "exp", "iat", "jti"})
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


@dataclass
class _Pending:
    """An exchange under way, for which other calls with the same token wait."""

    done: anyio.Event = field(default_factory=anyio.Event)
    outcome: Secret | Problem | None = None


class Exchanger:
    """Gets the app's tokens. It keeps each under the resource and the agent's token, so no two grants share one."""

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
        """`issuer` and `tool_scopes` serve a `TokenExchange`, and the other keywords a `SignedToken`."""
        self._oauth = oauth
        self._cache: ExpiringCache[Secret] = ExpiringCache()
        self._pending: dict[tuple[str, str], _Pending] = {}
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
        """The app's token that is kept for this agent's token."""
        return self._cache.get((resource, token))

    async def exchange(self, resource: str, token: str, caller: Caller, seconds: float) -> Secret:
        """A new token for an agent's. Calls with one token share one exchange, and each waits its own `seconds`."""
        outcome: Secret | Problem | None = None
        with waiting_at_most(seconds):
            while outcome is None:
                if pending := self._pending.get((resource, token)):
                    await pending.done.wait()
                else:
                    pending = await self._begin(resource, token, caller)
                outcome = pending.outcome  # Still None if the call that began it was cancelled.
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    def drop(self, resource: str, token: str) -> None:
        """Forgets the app's token that is kept for this agent's token."""
        self._cache.drop((resource, token))

    async def exchange_for(self, caller: Caller) -> Secret:
        """A fresh token for a caller who has no access token yet. Nothing is cached."""
        with waiting_at_most(REQUEST_SECONDS):
            outcome = await self._attempt("", caller)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome[0]

    async def _begin(self, resource: str, token: str, caller: Caller) -> _Pending:
        key = resource, token
        pending = self._pending[key] = _Pending()
        try:
            outcome = await self._attempt(token, caller)
        finally:
            del self._pending[key]
            pending.done.set()
        if isinstance(outcome, Problem):
            pending.outcome = outcome
        else:
            pending.outcome, expiry = outcome
            self._cache.put(key, pending.outcome, until=min(caller.claims["exp"], expiry - _MARGIN_SECONDS))
        return pending

    async def _attempt(self, token: str, caller: Caller) -> tuple[Secret, float] | Problem:
        """A token and its expiry, or the refusal. No traceback leaves, as the frames below hold keys and tokens."""
        try:
            return await self._obtain(token, caller)
        except Problem as problem:
            failure, trace = problem.with_traceback(None), ""
        except Exception as error:
            if isinstance(error, HTTPException) and error.status_code in (401, 403):
                detail = "The app no longer accepts the person behind this token. Nothing ran."
                return Problem(error.status_code, detail, code="exchange_refused")
            # With no message, which might quote a token.
            trace = f"The exchange raised {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
            failure = _failed("it raised an exception")
        if failure.code == "exchange_failed":
            logger.error("%s %s", str(failure), trace)
        return failure

    async def _obtain(self, token: str, caller: Caller) -> tuple[Secret, float]:
        source, lifetime = self._source, None
        app_token: Any
        if isinstance(source, TokenEndpoint):
            app_token, lifetime = await source.ask(token, caller)
        else:
            app_token = source.token_for(caller) if isinstance(source, Signer) else await source(caller)
        if not isinstance(app_token, str) or not re.fullmatch("[!-~]+", app_token):
            raise _failed("it gave no usable token")
        claims = _unverified_claims(app_token)
        if app_token == token or self._oauth.is_for_us(claims.get("aud")):
            raise _failed("it gave a token for the MCP endpoint itself")
        if not isinstance(source, TokenEndpoint):  # That has its own check, which knows what issuers add.
            _check_scopes(claims, caller.scopes, self._oauth.scope_prefix)
        ends = [claims.get("exp"), time.time() + lifetime if is_time(lifetime) else None]
        return Secret(app_token), min(filter(is_time, ends), default=time.time() + _UNKNOWN_LIFE_SECONDS)


class Signer:
    """Signs the app's token here, for `SignedToken`."""

    def __init__(self, method: SignedToken, *, signs_scope: bool, signs_auth_time: bool) -> None:
        self._method = method
        self._signs_scope = signs_scope
        self._signs_auth_time = signs_auth_time
        self._check_key()

    def token_for(self, caller: Caller) -> str:
        method = self._method
        extra = method.claims(caller) if callable(method.claims) else method.claims or {}
        actor = caller.claims.get("act")
        if caller.client_id and caller.actors[:1] != (caller.client_id,):
            actor = {"sub": caller.client_id, "act": actor} if actor else {"sub": caller.client_id}
        now = int(time.time())
        ours = {
            "iss": method.issuer,
            "aud": method.audience,
            "sub": caller.subject,
            "client_id": caller.client_id,
            "act": actor,
            "scope": " ".join(sorted(caller.scopes)) if self._signs_scope else None,
            "auth_time": caller.claims.get("auth_time") if self._signs_auth_time else None,
            "iat": now,
            "exp": min(now + _SIGNED_SECONDS, int(caller.claims["exp"])),
            "jti": uuid.uuid4().hex,
        }
        kept = {name: value for name, value in extra.items() if name not in _OURS_TO_SET}
        return self._sign(kept | {name: value for name, value in ours.items() if value is not None})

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
    """Asks the issuer for the app's token, for `TokenExchange`: by RFC 8693, or by Entra's on-behalf-of flow."""

    def __init__(
        self, method: TokenExchange, issuer: Issuer, scope_prefix: str, tool_scopes: Callable[[], Collection[str]]
    ) -> None:
        """A scope in `tool_scopes` is the app's own, even if OpenID has one of that name."""
        self._method = method
        self._issuer = issuer
        self._agents_prefix = scope_prefix
        self._apps_prefix = f"{str(method.audience).rstrip('/')}/" if method.on_behalf_of else scope_prefix
        self._tool_scopes = tool_scopes

    async def ask(self, token: str, caller: Caller) -> tuple[Any, Any]:
        """The issuer's `access_token` and `expires_in`."""
        method = self._method
        # Okta refuses an exchange that asks for these, and Keycloak adds some of them unasked.
        about_identity = OPENID_SCOPES.difference(self._tool_scopes())
        scopes = scopes_in(caller.claims) - about_identity - {"offline_access"}
        request = self._on_behalf_of if method.on_behalf_of else self._rfc_8693
        options = request(token, scopes)
        response = await fetch(
            "POST", method.token_endpoint or await self._issuer.endpoint("token_endpoint"), **options
        )
        answer = json_object(response)
        if answer is None or (response.status_code != 200 and "error" not in answer):
            logger.warning("The issuer's token endpoint gave status %d and no OAuth answer", response.status_code)
            raise unavailable()
        if response.status_code != 200:
            raise _refusal(response.status_code, answer)
        claims = _unverified_claims(str(answer.get("access_token")))
        # Entra gives one person a different `sub` at each API.
        for name in ("oid", "tid") if method.on_behalf_of else ("sub",):
            if name in claims and claims[name] != caller.claims.get(name):
                raise _failed("the issuer gave a token for another subject")
        for stated in (answer, claims):
            _check_scopes(stated, {*caller.scopes, *about_identity, *method.may_add}, self._apps_prefix)
        return answer.get("access_token"), answer.get("expires_in")

    def _rfc_8693(self, token: str, scopes: Collection[str]) -> dict[str, Any]:
        method = self._method
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": token,
            "subject_token_type": _ACCESS_TOKEN,
            "requested_token_type": _ACCESS_TOKEN,
            "resource": method.resource,
            "audience": method.audience,
            "scope": " ".join(sorted(scopes)),
        }
        return {
            "data": {name: value for name, value in form.items() if value},
            "auth": (quote_plus(method.client_id), quote_plus(method.client_secret)),
        }

    def _on_behalf_of(self, token: str, scopes: Collection[str]) -> dict[str, Any]:
        if not scopes:
            detail = "The on-behalf-of flow needs a person's token with a scope of the API. Nothing ran."
            raise Problem(403, detail, code="exchange_refused")
        names = sorted(without_prefix(scopes, self._agents_prefix))
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "requested_token_use": "on_behalf_of",
            "assertion": token,
            "scope": " ".join(self._apps_prefix + name for name in names),
            "client_id": self._method.client_id,
            "client_secret": self._method.client_secret,
        }
        return {"data": form}


def _refusal(status: int, answer: Claims) -> Problem:
    # Only the error's code is repeated: its description might quote the token.
    error = str(answer.get("error"))
    error = error if re.fullmatch("[a-z_]{1,40}", error) else f"status {status}"
    # Keycloak's words for a token whose session has ended.
    has_ended = error == "invalid_request" and answer.get("error_description") == "Invalid token"
    if has_ended or error in ("invalid_grant", "invalid_token", "interaction_required"):
        detail = f"The issuer no longer accepts this token ({error}). Nothing ran; sign in again."
        return Problem(401, detail, code="exchange_refused")
    if error in ("invalid_request", "invalid_scope", "access_denied"):
        detail = f"The issuer would not exchange this token ({error}). Nothing ran."
        return Problem(403, detail, code="exchange_refused")
    return unavailable() if error == "temporarily_unavailable" else _failed(f"the issuer answered {error}")


def _failed(cause: str) -> Problem:
    return Problem(502, f"The token exchange failed: {cause}. Nothing ran.", code="exchange_failed")


def _check_scopes(claims: Claims, allowed: Iterable[str], prefix: str) -> None:
    """Raises the 502 if the app's token states a scope that is not allowed."""
    stated = frozenset().union(*(scope_set(claims.get(name)) for name in ("scope", "scp", "scopes")))
    if gained := without_prefix(stated, prefix).difference(allowed):
        raise _failed(f"it added the scopes {excerpt(' '.join(sorted(gained)))!r}")


def _unverified_claims(token: str) -> Claims:
    """A JWT's claims, and none for an opaque token. Checking the signature is the app's job."""
    with suppress(ValueError, IndexError):
        if isinstance(claims := from_json(base64.urlsafe_b64decode(token.split(".")[1] + "==")), dict):
            return claims
    return {}
