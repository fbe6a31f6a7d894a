"""The life of a grant: consent, its code, its tokens, their rotation and its end. Knows nothing of pages."""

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
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from ...core.caller import Bearer, Caller, Secret
from ...core.problems import Problem
from ...http.request import OuterRequest
from ...oauth.cache import MAX_ENTRIES
from ...oauth.claims import invalid_token
from ..addresses import redirect_matches
from ..forms import oauth_error, unknown_client
from ..people import AppRefusedError, People, UnansweredError
from ..scopes import Scopes
from ..settings import SignIn
from ..store.grants import Grant, GrantUpdate, Store, Token, TokenKind, audit_grant_end, hash_of
from ..store.tables import grants
from .clients import ClientInfo, Clients, is_document_id

logger = logging.getLogger("fastapi_toa")

CODE_SECONDS = 60
ACCESS_SECONDS = 3600
# For how long a refresh succeeds while the app cannot say whether its person still has access.
APP_FAILURE_SECONDS = 900
# The prefixes let a secret scanner, or a person who finds one, tell what it is.
_PREFIXES: dict[TokenKind, str] = {"code": "toa_ac_", "access": "toa_at_", "refresh": "toa_rt_"}
_SECRET = re.compile(r"toa_(ac|at|rt)_[A-Za-z0-9_-]{43}")


@dataclass(frozen=True, kw_only=True)
class Consent:
    """What a person said yes to.

    `revocations` is how many the store had counted when they signed in. A later one of theirs voids the consent.
    """

    subject: str
    auth_time: int
    revocations: int
    client: ClientInfo
    redirect_uri: str
    code_challenge: str
    scopes: list[str]
    grant_id: str = field(default_factory=lambda: secrets.token_hex(16))


@dataclass(frozen=True)
class Issued:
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
        self, store: Store, clients: Clients, people: People, scopes: Scopes, issuer: str, sign_in: SignIn
    ) -> None:
        self._store = store
        self._clients = clients
        self._people = people
        self._scopes = scopes
        self._issuer = issuer
        self._seconds = sign_in.grant_lifetime.total_seconds()
        self._grace_seconds = sign_in.refresh_grace.total_seconds()

    async def begin(self, outer: OuterRequest, consent: Consent) -> Secret:
        """The code of a new grant. Raises NotGrantedError if none is made."""
        now, client = time.time(), consent.client
        grant = Grant(
            id=consent.grant_id,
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
            ends_at=now + self._seconds,
            expires_at=now,
        )
        try:
            held = await self._still_held(outer, grant, "Nothing was granted")
        except UnansweredError as unanswered:
            raise _app_unavailable(unanswered) from None
        await self._clients.keep(client)
        code = _new_secret("code")
        grant = replace(grant, scope=" ".join(held), expires_at=min(time.time() + CODE_SECONDS, grant.ends_at))
        if not await self._store.add(grant, _token(code, "code", grant), unless_revoked_since=consent.revocations):
            raise NotGrantedError("The sign-in or its consent is no longer valid. Connect again.")
        return code

    async def redeem(self, code: str, client_id: str, verifier: str, redirect_uri: str | None) -> Issued:
        """The first tokens of a grant, for its code."""
        _, grant = await self._presented(code, "code", client_id)
        # OAuth 2.1 lets a client leave the address out here, since PKCE does its work.
        if redirect_uri and not redirect_matches(grant.redirect_uri, redirect_uri, any_port=False):
            raise _invalid_grant("redirect_uri is not the one that the code was sent to.")
        if not hmac.compare_digest(_encoded(hashlib.sha256(verifier.encode()).digest()), grant.code_challenge):
            raise _invalid_grant("code_verifier does not fit the code.")
        access, refresh = _new_secret("access"), _new_secret("refresh")

        def first_use(current: Grant) -> GrantUpdate | None:
            if current.generation:
                return None
            live = replace(current, generation=1, expires_at=current.ends_at)
            return GrantUpdate(live, [_access(access, live, live.scope.split()), _token(refresh, "refresh", live)])

        if change := await self._store.update_grant(grant.id, first_use):
            return _issued(access, refresh, change)
        await self._end_for_reuse(grant, "code_reused", "its code was used twice")
        raise _invalid_grant("The code was already used.")

    async def refresh(self, outer: OuterRequest, presented: str, client_id: str, asked: str | None) -> Issued:
        """New tokens for a refresh token, if the app still lets the person grant them. `asked` narrows the scopes.

        Some hosts sign out at any error. So while the app fails, the grant is taken as it stands for a short time.
        """
        arrived_at = time.time()
        token, grant = await self._presented(presented, "refresh", client_id)
        if not _is_newest(token, grant) and not self._is_in_grace(token, grant, arrived_at):
            await self._end_for_reuse(grant, "refresh_token_reused", "a refresh token was used after it was replaced")
            raise _invalid_grant("The refresh token was already used, so its grant has ended.")
        unchecked_until = None
        try:
            held = await self._still_held(outer, grant, "A grant has ended")
        except UnansweredError as unanswered:
            held, unchecked_until = grant.scope.split(), await self._store.failing_since(grant.id) + APP_FAILURE_SECONDS
            if int(unchecked_until) <= time.time():
                raise _app_unavailable(unanswered) from None
        except NotGrantedError as refusal:
            await self.end(grant.id, grant.subject, "access_lost")
            raise _invalid_grant(str(refusal)) from None
        wanted = self._scopes.with_implied(self._scopes.known.intersection((asked or "").split()))
        access = _new_secret("access")

        def rotate(current: Grant) -> GrantUpdate | None:
            kept = [scope for scope in current.scope.split() if scope in held]
            is_newest = _is_newest(token, current)
            if not kept or not (is_newest or self._is_in_grace(token, current, arrived_at)):
                return None
            if not (scopes := sorted(wanted & self._scopes.with_implied(kept)) if wanted else kept):
                raise oauth_error("invalid_scope", "The grant holds none of these scopes.")
            live = replace(current, scope=" ".join(kept))
            if unchecked_until:
                return GrantUpdate(live, [_access(access, live, scopes, until=unchecked_until)])
            if not is_newest:
                return GrantUpdate(live, [_access(access, live, scopes)], app_answered=True)
            live = replace(live, generation=live.generation + 1, rotated_at=time.time(), salt=secrets.token_hex(32))
            gained = [_access(access, live, scopes), _token(_successor(presented, live), "refresh", live)]
            return GrantUpdate(live, gained, app_answered=True)

        if change := await self._store.update_grant(grant.id, rotate):
            is_kept = _is_newest(token, change.grant)
            return _issued(access, Secret(presented) if is_kept else _successor(presented, change.grant), change)
        raise _invalid_grant("The grant changed or ended during this request.")

    async def revoke(self, presented: str, client_id: str | None) -> None:
        """Revocation by the client (RFC 7009). Either kind of token ends the whole grant."""
        found = await self._find(presented)
        if found is None or found[0].kind == "code":
            return
        if client_id not in (None, found[1].client_id):
            raise _invalid_grant("The token was issued to another client.")
        await self.end(found[1].id, found[1].subject, "revoked_by_client")

    async def end(self, grant_id: str, subject: str, cause: str) -> Grant | None:
        """Ends one of a person's grants, and records why. None if they have no such live grant."""
        if grant := await self._store.end(grant_id, subject):
            audit_grant_end(grant, cause)
        return grant

    async def grant_of(self, access_token: str) -> tuple[Token, Grant]:
        """An access token's record and its grant. Raises the 401 if it is not live."""
        found = await self._store.find_access(hash_of(access_token)) if _SECRET.fullmatch(access_token) else None
        if found is None:
            raise invalid_token("is unknown, has expired, or was revoked")
        return found

    async def verify(self, token: str) -> Bearer:
        """The Bearer of an access token. Raises the 401 for any other text."""
        access, grant = await self.grant_of(token)
        caller = self._caller(grant, access.scope, access.issued_at, int(access.expires_at))
        return Bearer(caller, token, grant=grant.id, client_name=grant.client_name)

    async def bearer_for(self, grant_id: str, scope: str) -> Bearer | None:
        """A Bearer for a call that a grant's person makes at a page. None if the grant has ended.

        It has what the grant still holds of `scope`, which is that of the token that asked for the call.
        Its token is no secret and lets nobody in. It only keys the cache of exchanged tokens.
        """
        store = self._store
        found = await store.database.read(lambda connection: store.live_grants(connection, grants.c.id == grant_id))
        if not found:
            return None
        grant, now = found[0], int(time.time())
        held = self._scopes.with_implied(grant.scope.split()) & self._scopes.with_implied(scope.split())
        scope = scope if held.issuperset(scope.split()) else " ".join(sorted(held))
        caller = self._caller(grant, scope, now, int(min(now + ACCESS_SECONDS, grant.ends_at)))
        return Bearer(caller, f"grant {grant.id} {scope}", grant=grant.id, client_name=grant.client_name)

    def _caller(self, grant: Grant, scope: str, issued_at: int, expires_at: int) -> Caller:
        person = grant.resource, grant.subject, grant.client_id, grant.auth_time
        return _caller(self._issuer, *person, scope, self._scopes, issued_at, expires_at)

    async def _still_held(self, outer: OuterRequest, grant: Grant, otherwise: str) -> list[str]:
        """The grant's scopes that the app allows now, asked as a tool call would. `otherwise` is for the log.

        Raises NotGrantedError if the app allows none, and UnansweredError if the app fails.
        """
        now = int(time.time())
        try:
            person = await self._people.behind(outer, self._caller(grant, grant.scope, now, now + ACCESS_SECONDS))
        except AppRefusedError as refusal:
            cause = (
                f"asked as a tool call would, with the exchanged token and no cookie, {refusal}. "
                f"Unless the app means to refuse this user, check the set-up. {self._people.exchange_remedy}"
            )
            reason = "The app did not accept an agent for this account. The app's operator can see why in its log."
        else:
            if held := self._scopes.cut(grant.scope.split(), person.grantable):
                return held
            cause = (
                "with the exchanged token, grantable holds none of its scopes. "
                "If the user should hold them, have grantable read the app's records, not the token."
            )
            reason = "The app gives this account none of the requested access through an agent."
        logger.warning("%s for subject %r and client %r: %s", otherwise, grant.subject, grant.client_id, cause)
        raise NotGrantedError(reason)

    async def _find(self, secret: str) -> tuple[Token, Grant] | None:
        return await self._store.find(hash_of(secret)) if _SECRET.fullmatch(secret) else None

    async def _presented(self, secret: str, kind: TokenKind, client_id: str) -> tuple[Token, Grant]:
        """The record and grant of a code or refresh token that this client presents, or else OAuth's error."""
        found = await self._find(secret)
        if found and found[0].kind == kind and found[1].client_id == client_id:
            return found
        # This tells a client to register again, where `invalid_grant` would send its person to an error page.
        if not found and not is_document_id(client_id) and not await self._clients.find(client_id):
            raise unknown_client("This client is not registered.")
        name = "code" if kind == "code" else "refresh token"
        raise _invalid_grant(f"The {name} is unknown, has expired, was revoked, or is another client's.")

    async def _end_for_reuse(self, grant: Grant, cause: str, how: str) -> None:
        """A second use may mean that the secret was stolen, so it is also a warning."""
        if await self.end(grant.id, grant.subject, cause):
            logger.warning("A grant has ended for subject %r and client %r: %s", grant.subject, grant.client_id, how)

    def _is_in_grace(self, token: Token, grant: Grant, now: float) -> bool:
        """Whether this refresh token was replaced lately, by one that is still unused."""
        is_recent = self._grace_seconds > 0 and now - grant.rotated_at <= self._grace_seconds
        return is_recent and token.generation == grant.generation - 1


# Every call with one access token has the same Caller, and building it is a good part of a cheap call.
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


def _is_newest(token: Token, grant: Grant) -> bool:
    return token.generation == grant.generation


def _new_secret(kind: TokenKind) -> Secret:
    return Secret(_PREFIXES[kind] + secrets.token_urlsafe(32))


def _successor(refresh_token: str, grant: Grant) -> Secret:
    """The refresh token that follows this one. Any worker derives the same, from the old token and the stored salt."""
    return Secret(_PREFIXES["refresh"] + _encoded(hmac.digest(grant.salt.encode(), refresh_token.encode(), "sha256")))


def _token(secret: str, kind: TokenKind, grant: Grant) -> Token:
    """The store's record of a secret. It lasts as long as the grant may, so that a second use is noticed."""
    return Token(
        hash=hash_of(secret),
        grant_id=grant.id,
        kind=kind,
        generation=grant.generation,
        issued_at=int(time.time()),
        expires_at=grant.ends_at,
    )


def _access(secret: str, grant: Grant, scopes: Iterable[str], *, until: float = math.inf) -> Token:
    token = _token(secret, "access", grant)
    expires_at = int(min(token.issued_at + ACCESS_SECONDS, grant.ends_at, until))
    return replace(token, scope=" ".join(scopes), expires_at=expires_at)


def _issued(access: Secret, refresh: Secret, change: GrantUpdate) -> Issued:
    token = change.tokens[0]
    return Issued(access, refresh, token.scope, int(token.expires_at - token.issued_at))


def _encoded(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _app_unavailable(unanswered: UnansweredError) -> Problem:
    detail = "The app could not say whether this person still has access. Try again shortly."
    return Problem(503, detail, headers=unanswered.headers)


def _invalid_grant(detail: str) -> Problem:
    return oauth_error("invalid_grant", detail)
