"""The lifecycle of a grant: consent, its code, its tokens, their rotation and its end. Independent of the pages."""

import base64
import functools
import hashlib
import hmac
import logging
import math
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import MappingProxyType

from ...core.audit import audit_event
from ...core.caller import Bearer, Caller, Secret
from ...core.problems import Problem
from ...http.request import OuterRequest
from ...oauth.cache import MAX_ENTRIES
from ...oauth.claims import invalid_token
from ..addresses import redirect_matches
from ..client_ids import is_document_id
from ..forms import invalid_client, invalid_request, oauth_error
from ..scopes import Scopes
from ..settings import SignIn
from ..store.grants import Grant, GrantUpdate, Store, Token, TokenKind, audit_grant_end, hash_of
from ..store.tables import grants
from ..users.errors import AppRefusedError, AppUnavailableError
from ..users.lookup import UserLookup
from .clients import AuthenticatedClient, ClientInfo, Clients
from .credentials import ClientCredentials

logger = logging.getLogger("fastapi_toa")

CODE_SECONDS = 60
ACCESS_TOKEN_TTL = 3600
# How long a refresh still succeeds while the app cannot confirm that the user has access.
APP_OUTAGE_GRACE_SECONDS = 900
# The prefixes let a secret scanner, or anyone who finds a token, tell what it is.
_PREFIXES: dict[TokenKind, str] = {"code": "toa_ac_", "access": "toa_at_", "refresh": "toa_rt_"}
_TOKEN_FORMAT = re.compile(r"toa_(ac|at|rt)_[A-Za-z0-9_-]{43}")


@dataclass(frozen=True, kw_only=True)
class Consent:
    """What a user has agreed to on the consent page."""

    # Identifies the authorization request, which has at most one grant.
    request: str
    subject: str
    auth_time: int
    # The store's revocation count when the user signed in. A later revocation for this user voids the consent.
    revocations: int
    client: ClientInfo
    redirect_uri: str
    # Empty if the client does not use PKCE.
    code_challenge: str
    scopes: list[str]


@dataclass(frozen=True)
class IssuedTokens:
    """The members of a token response."""

    access_token: Secret
    refresh_token: Secret
    scope: str
    expires_in: int


class NotGrantedError(Exception):
    """The user cannot grant this access. The message gives the reason, for the user and their client."""


class Grants:
    """The grants of one resource."""

    def __init__(
        self, store: Store, clients: Clients, users: UserLookup, scopes: Scopes, issuer: str, sign_in: SignIn
    ) -> None:
        self._store = store
        self._clients = clients
        self._users = users
        self._scopes = scopes
        self._issuer = issuer
        self._lifetime_seconds = sign_in.grant_lifetime.total_seconds()
        self._grace_seconds = sign_in.refresh_grace.total_seconds()

    async def allow(self, outer: OuterRequest, consent: Consent) -> tuple[Grant, Secret | None]:
        """Creates the request's grant, or gives it the scopes of this later consent. Raises NotGrantedError otherwise.

        Returns the grant and an authorization code. There is no code if the client already has the grant's tokens.
        """
        now, client = time.time(), consent.client
        grant = Grant(
            id=secrets.token_hex(16),
            subject=consent.subject,
            resource=self._store.resource,
            client_id=client.id,
            client_name=client.name,
            is_verified=client.is_verified_at(consent.redirect_uri),
            redirect_uri=consent.redirect_uri,
            code_challenge=consent.code_challenge,
            scope=" ".join(consent.scopes),
            auth_time=consent.auth_time,
            created_at=now,
            ends_at=now + self._lifetime_seconds,
            expires_at=now,
        )
        try:
            allowed = await self._allowed_scopes(outer, grant, "Nothing was granted")
        except AppUnavailableError as unavailable:
            raise _app_unavailable(unavailable) from None
        await self._clients.keep(client)
        code = _new_secret("code")
        grant = replace(grant, scope=" ".join(allowed), expires_at=min(time.time() + CODE_SECONDS, grant.ends_at))
        saved = await self._store.save_consent(
            consent.request,
            grant,
            _token_row(code, "code", grant),
            needs_secret=client.has_secret,
            unless_revoked_since=consent.revocations,
        )
        if saved is None:
            raise NotGrantedError("The sign-in or its consent is no longer valid. Connect again.")
        if saved.is_change:
            who = {"subject": grant.subject, "client": client.id, "client_name": client.name}
            audit_event("consent", **who, grant=saved.grant.id)
        return saved.grant, None if saved.grant.is_redeemed else code

    async def redeem(
        self, code: str, client: AuthenticatedClient, verifier: str | None, redirect_uri: str | None
    ) -> IssuedTokens:
        """Exchanges an authorization code for the grant's first tokens."""
        _, grant = await self._find_for_client(code, "code", client)
        if redirect_uri and not redirect_matches(grant.redirect_uri, redirect_uri, any_port=False):
            raise _invalid_grant("redirect_uri is not the one that the code was sent to.")
        if grant.code_challenge:
            _check_verifier(grant, verifier)
        else:
            await self._check_without_pkce(grant, verifier, redirect_uri)
        access, refresh = _new_secret("access"), _new_secret("refresh")

        def first_use(current: Grant) -> GrantUpdate | None:
            if current.is_redeemed:
                return None
            updated = replace(current, generation=1, expires_at=current.ends_at)
            return GrantUpdate(
                updated,
                [_access_token_row(access, updated, updated.scope.split()), _token_row(refresh, "refresh", updated)],
            )

        if update := await self._store.update_grant(grant.id, first_use, needs_secret=client.has_secret):
            return _issued_tokens(access, refresh, update)
        await self._end_for_reuse(grant, "code_reused", "its code was used twice")
        raise _invalid_grant("The code was already used.")

    async def refresh(
        self, outer: OuterRequest, refresh_token: str, client: AuthenticatedClient, requested_scope: str | None
    ) -> IssuedTokens:
        """Returns new tokens for a refresh token, if the app still allows the user to grant their scopes.

        `requested_scope` narrows the scopes. Some clients sign the user out on any error, so for a short time during an
        outage of the app, the grant is trusted without a check.
        """
        arrived_at = time.time()
        token, grant = await self._find_for_client(refresh_token, "refresh", client)
        if not _is_newest(token, grant) and not self._is_in_grace_period(token, grant, arrived_at):
            await self._end_for_reuse(grant, "refresh_token_reused", "a refresh token was used after it was replaced")
            raise _invalid_grant("The refresh token was already used, so its grant has ended.")
        unchecked_until = None
        try:
            allowed = await self._allowed_scopes(outer, grant, "A grant has ended")
        except AppUnavailableError as unavailable:
            allowed = grant.scope.split()
            unchecked_until = await self._store.failing_since(grant.id) + APP_OUTAGE_GRACE_SECONDS
            if int(unchecked_until) <= time.time():
                raise _app_unavailable(unavailable) from None
        except NotGrantedError as refusal:
            await self.end(grant.id, grant.subject, "access_lost")
            raise _invalid_grant(str(refusal)) from None
        requested = self._scopes.with_implied(self._scopes.known.intersection((requested_scope or "").split()))
        access = _new_secret("access")

        def rotate(current: Grant) -> GrantUpdate | None:
            remaining = [scope for scope in current.scope.split() if scope in allowed]
            is_newest = _is_newest(token, current)
            if not remaining or not (is_newest or self._is_in_grace_period(token, current, arrived_at)):
                return None
            scopes = sorted(requested & self._scopes.with_implied(remaining)) if requested else remaining
            if not scopes:
                raise oauth_error("invalid_scope", "The grant holds none of these scopes.")
            updated = replace(current, scope=" ".join(remaining))
            if unchecked_until:
                return GrantUpdate(updated, [_access_token_row(access, updated, scopes, until=unchecked_until)])
            if not is_newest:
                return GrantUpdate(updated, [_access_token_row(access, updated, scopes)], app_answered=True)
            updated = replace(
                updated, generation=updated.generation + 1, rotated_at=time.time(), salt=secrets.token_hex(32)
            )
            new_tokens = [
                _access_token_row(access, updated, scopes),
                _token_row(_next_refresh_token(refresh_token, updated), "refresh", updated),
            ]
            return GrantUpdate(updated, new_tokens, app_answered=True)

        update = await self._store.update_grant(grant.id, rotate, needs_secret=client.has_secret)
        if not update:
            raise _invalid_grant("The grant changed or ended during this request.")
        if _is_newest(token, update.grant):  # The app was unavailable, so the refresh token was not rotated.
            return _issued_tokens(access, Secret(refresh_token), update)
        return _issued_tokens(access, _next_refresh_token(refresh_token, update.grant), update)

    async def revoke(self, token: str, client: AuthenticatedClient | None) -> None:
        """Revokes a token at its client's request (RFC 7009). Either kind of token ends the whole grant.

        A public client need not name itself.
        """
        found = await self._find(token)
        if found is None or found[0].kind == "code":
            return
        _, grant = found
        client = client or self._clients.authenticate(ClientCredentials(grant.client_id))
        if client.id != grant.client_id:
            raise _invalid_grant("The token was issued to another client.")
        await self._check_not_downgraded(grant, client)
        await self.end(grant.id, grant.subject, "revoked_by_client")

    async def end(self, grant_id: str, subject: str, cause: str) -> Grant | None:
        """Ends one of a user's grants, and audits the cause. Returns None if the user has no such live grant."""
        if grant := await self._store.end(grant_id, subject):
            audit_grant_end(grant, cause)
        return grant

    async def grant_of(self, access_token: str) -> tuple[Token, Grant]:
        """Returns an access token's row and its grant. Raises a 401 Problem if the token is not live."""
        found = await self._store.find_access(hash_of(access_token)) if _TOKEN_FORMAT.fullmatch(access_token) else None
        if found is None:
            raise invalid_token("is unknown, has expired, or was revoked")
        return found

    async def verify(self, token: str) -> Bearer:
        """Returns the Bearer for an access token. Raises a 401 Problem for anything else."""
        access, grant = await self.grant_of(token)
        caller = self._caller(grant, access.scope, access.issued_at, int(access.expires_at))
        return Bearer(caller, token, grant=grant.id, client_name=grant.client_name)

    async def bearer_for(self, grant_id: str, scope: str) -> Bearer | None:
        """Returns a Bearer for a call that the grant's user makes from a page, or None if the grant has ended.

        `scope` comes from the token that asked for the call, and is narrowed to what the grant still allows. The
        Bearer's token is not a secret and gives no access. It is only a key for the cache of exchanged tokens.
        """
        store = self._store
        found = await store.database.read(lambda connection: store.live_grants(connection, grants.c.id == grant_id))
        if not found:
            return None
        grant, now = found[0], int(time.time())
        allowed = self._scopes.with_implied(grant.scope.split()) & self._scopes.with_implied(scope.split())
        scope = scope if allowed.issuperset(scope.split()) else " ".join(sorted(allowed))
        caller = self._caller(grant, scope, now, int(min(now + ACCESS_TOKEN_TTL, grant.ends_at)))
        return Bearer(caller, f"grant {grant.id} {scope}", grant=grant.id, client_name=grant.client_name)

    def caller_before_consent(self, subject: str, client_id: str, auth_time: int, scopes: list[str]) -> Caller:
        """Returns the Caller that a grant with these scopes would have."""
        identity, now = (self._store.resource, subject, client_id, auth_time), int(time.time())
        return _caller(self._issuer, *identity, " ".join(scopes), self._scopes, now, now + ACCESS_TOKEN_TTL)

    def _caller(self, grant: Grant, scope: str, issued_at: int, expires_at: int) -> Caller:
        identity = grant.resource, grant.subject, grant.client_id, grant.auth_time
        return _caller(self._issuer, *identity, scope, self._scopes, issued_at, expires_at)

    async def _allowed_scopes(self, outer: OuterRequest, grant: Grant, log_prefix: str) -> list[str]:
        """Returns the grant's scopes that the app allows now. The app is asked with a tool call's credentials.

        Raises NotGrantedError if the app allows no scope, and AppUnavailableError if the app fails.
        """
        now = int(time.time())
        caller = self._caller(grant, grant.scope, now, now + ACCESS_TOKEN_TTL)
        try:
            credentials = await self._users.agent_credentials(outer, caller)
            user = await self._users.by_agent(outer, credentials, grant.subject)
        except AppRefusedError as refusal:
            cause = (
                f"with a tool call's credentials (the exchanged token and no cookie), {refusal}. "
                f"Unless the app means to refuse this user, check the set-up. {self._users.exchange_remedy}"
            )
            reason = "The app did not accept an agent for this account."
        else:
            if allowed := self._scopes.filter_grantable(grant.scope.split(), user.grantable):
                return allowed
            cause = (
                "with the exchanged token, grantable returned none of the grant's scopes. "
                "If the user should hold them, have grantable read the app's records, not the token."
            )
            reason = "The app gives this account none of the requested access through an agent."
        logger.warning("%s for subject %r and client %r: %s", log_prefix, grant.subject, grant.client_id, cause)
        raise NotGrantedError(reason)

    async def _find(self, secret: str) -> tuple[Token, Grant] | None:
        return await self._store.find(hash_of(secret)) if _TOKEN_FORMAT.fullmatch(secret) else None

    async def _find_for_client(self, secret: str, kind: TokenKind, client: AuthenticatedClient) -> tuple[Token, Grant]:
        """Returns the row and grant of this client's code or refresh token. Otherwise raises an OAuth error."""
        found = await self._find(secret)
        if found and found[0].kind == kind and found[1].client_id == client.id:
            await self._check_not_downgraded(found[1], client)
            return found
        # `invalid_client` makes a client register again, while `invalid_grant` would send its user to an error page.
        if not found and not is_document_id(client.id) and not await self._clients.find(client.id):
            raise invalid_client("This client is not registered.")
        name = "code" if kind == "code" else "refresh token"
        raise _invalid_grant(f"The {name} is unknown, has expired, was revoked, or is another client's.")

    async def _check_not_downgraded(self, grant: Grant, client: AuthenticatedClient) -> None:
        """Refuses a client whose declaration has lost its secret. Otherwise a stolen token would begin to work."""
        if not client.has_secret and await self._store.needs_secret(grant.id):
            raise invalid_client("This grant needs a client secret, and the client no longer has one. Connect again.")

    async def _check_without_pkce(self, grant: Grant, verifier: str | None, redirect_uri: str | None) -> None:
        """Checks the token request for a code whose authorization request had no challenge."""
        # The client did use PKCE, so someone removed its challenge or swapped the code (RFC 9700, section 4.8.2).
        if verifier:
            raise _invalid_grant("code_verifier was sent, but the authorization request had no code_challenge.")
        client = await self._clients.find(grant.client_id)
        if client is None or client.needs_pkce:
            raise _invalid_grant("The code was issued without PKCE, which this client must now use.")
        # Only PKCE makes `redirect_uri` optional here, unless the client has no other (RFC 6749, section 4.1.3).
        if not redirect_uri and client.redirect_uris != [grant.redirect_uri]:
            raise invalid_request("redirect_uri is missing.")

    async def _end_for_reuse(self, grant: Grant, cause: str, description: str) -> None:
        """Ends a grant whose code or refresh token was reused. Logs a warning, since it may have been stolen."""
        if await self.end(grant.id, grant.subject, cause):
            logger.warning(
                "A grant has ended for subject %r and client %r: %s", grant.subject, grant.client_id, description
            )

    def _is_in_grace_period(self, token: Token, grant: Grant, now: float) -> bool:
        """Whether this refresh token was replaced recently, by a token that is still unused."""
        is_recent = self._grace_seconds > 0 and now - grant.rotated_at <= self._grace_seconds
        return is_recent and token.generation == grant.generation - 1


# Cached: every call with one access token has the same Caller, and building it is much of a cheap call's cost.
@functools.lru_cache(MAX_ENTRIES)
def _caller(
    issuer: str,
    resource: str,
    subject: str,
    client_id: str,
    auth_time: int,
    scope: str,
    scopes: Scopes,
    issued_at: int,
    expires_at: int,
) -> Caller:
    claims = {
        "iss": issuer,
        "aud": resource,
        "sub": subject,
        "client_id": client_id,
        "scope": scope,
        "iat": issued_at,
        "exp": expires_at,
        "auth_time": auth_time,
    }
    return Caller(
        subject=subject,
        client_id=client_id,
        scopes=scopes.with_implied(scope.split()),
        actors=(),
        unattended=False,
        claims=MappingProxyType(claims),
    )


def _check_verifier(grant: Grant, verifier: str | None) -> None:
    if not verifier:
        raise invalid_request("code_verifier is missing.")
    if not hmac.compare_digest(_base64url(hashlib.sha256(verifier.encode()).digest()), grant.code_challenge):
        raise _invalid_grant("code_verifier does not match the code_challenge.")


def _is_newest(token: Token, grant: Grant) -> bool:
    return token.generation == grant.generation


def _new_secret(kind: TokenKind) -> Secret:
    return Secret(_PREFIXES[kind] + secrets.token_urlsafe(32))


def _next_refresh_token(refresh_token: str, grant: Grant) -> Secret:
    """Derives the next refresh token from the old token and the stored salt, so that every worker gets the same."""
    return Secret(_PREFIXES["refresh"] + _base64url(hmac.digest(grant.salt.encode(), refresh_token.encode(), "sha256")))


def _token_row(secret: str, kind: TokenKind, grant: Grant) -> Token:
    """Returns the store's row for a token or code. The row lasts as long as the grant, so that reuse is noticed."""
    return Token(
        hash=hash_of(secret),
        grant_id=grant.id,
        kind=kind,
        generation=grant.generation,
        issued_at=int(time.time()),
        expires_at=grant.ends_at,
    )


def _access_token_row(secret: str, grant: Grant, scopes: Iterable[str], *, until: float = math.inf) -> Token:
    token = _token_row(secret, "access", grant)
    expires_at = int(min(token.issued_at + ACCESS_TOKEN_TTL, grant.ends_at, until))
    return replace(token, scope=" ".join(scopes), expires_at=expires_at)


def _issued_tokens(access: Secret, refresh: Secret, update: GrantUpdate) -> IssuedTokens:
    token = update.tokens[0]
    return IssuedTokens(access, refresh, token.scope, int(token.expires_at - token.issued_at))


def _base64url(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _app_unavailable(unavailable: AppUnavailableError) -> Problem:
    detail = "The account could not be checked just now, so nothing was changed. Try again shortly."
    return Problem(503, detail, headers=unavailable.headers)


def _invalid_grant(detail: str) -> Problem:
    return oauth_error("invalid_grant", detail)
