"""Verifies a JWT with the issuer's signing keys, which are fetched and cached."""

import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
from joserfc import jwk, jws, jwt

from ..core.caller import Caller
from ..core.problems import Problem
from .cache import ExpiringCache
from .claims import invalid_token, read_caller
from .config import OAuthConfig
from .issuer import VERIFY_TIMEOUT, Issuer, issuer_timeout, unavailable

logger = logging.getLogger("fastapi_toa")

# HMAC algorithms are excluded, because the issuer's keys are public.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_REGISTRY = jws.JWSRegistry(algorithms=[*_ALGORITHMS, "EdDSA", "Ed25519", "Ed448"], strict_check_header=False)
_REGISTRY.max_header_length = 16 * 1024  # Room for a certificate chain.
_KEYS_TTL = 300
_VERIFIED_TOKEN_TTL = 60
_OUTAGE_RETRY_SECONDS = 30
# A rate limit on fetching the keys, however many unknown key ids arrive.
_MAX_FETCHES = 3
_FETCH_WINDOW_SECONDS = 5


class SigningKeys:
    """A cache of an issuer's signing keys. Cached keys keep working through an outage.

    `on_key_removed` is called when the issuer stops publishing a key.
    """

    def __init__(
        self,
        fetch_set: Callable[[], Awaitable[Any]],
        *,
        fresh_seconds: float,
        on_key_removed: Callable[[], None] = lambda: None,
    ) -> None:
        self._fetch_set = fetch_set
        self._fresh_seconds = fresh_seconds
        self._on_key_removed = on_key_removed
        self._keys: list[jwk.Key] = []
        self._fresh_until = 0.0
        self._is_reachable = False
        self._fetch_times: deque[float] = deque([-math.inf], maxlen=_MAX_FETCHES)
        self._fetch_lock = anyio.Lock()
        self._refresh_count = 0

    async def verify(self, token: str) -> tuple[dict[str, Any], jwk.Key]:
        """Returns the token's claims, and the key that signed them."""
        # The token is untrusted input, and joserfc raises many kinds of error for a malformed token.
        try:
            key_id = jws.extract_compact(token.encode(), registry=_REGISTRY).headers().get("kid")
        except Exception:
            raise invalid_token("is not a signed JWT") from None
        for key in await self._find(key_id):
            with suppress(Exception):
                return dict(jwt.decode(token, key, registry=_REGISTRY).claims), key
        raise invalid_token("is not signed by a key of the issuer")

    async def _find(self, key_id: Any) -> list[jwk.Key]:
        """Returns the keys that may have signed a token with this `kid`."""
        is_stale = time.monotonic() >= self._fresh_until and not self._fetch_lock.locked()
        if is_stale or not self._matching(key_id):
            await self._refresh()
        keys = self._matching(key_id)
        if not keys and not self._is_reachable:
            raise unavailable(self._seconds_until_next_fetch())
        return keys

    def _matching(self, key_id: Any) -> list[jwk.Key]:
        return [key for key in self._keys if key_id is None or key.kid == key_id]

    def _seconds_until_next_fetch(self) -> float:
        return self._fetch_times[0] + _FETCH_WINDOW_SECONDS - time.monotonic()

    async def _refresh(self) -> None:
        # Time spent waiting for another request's fetch counts towards the deadline.
        refresh_count, deadline = self._refresh_count, time.monotonic() + VERIFY_TIMEOUT
        async with self._fetch_lock:
            if refresh_count != self._refresh_count or self._seconds_until_next_fetch() > 0:
                return
            self._fetch_times.append(time.monotonic())
            keys = []
            with suppress(Problem), issuer_timeout(deadline - time.monotonic()):
                keys = _parse_key_set(await self._fetch_set())
            self._refresh_count += 1
            self._is_reachable = bool(keys)
            self._fresh_until = time.monotonic() + (self._fresh_seconds if keys else _OUTAGE_RETRY_SECONDS)
            if keys:
                old_thumbprints = {key.thumbprint() for key in self._keys}
                new_thumbprints = {key.thumbprint() for key in keys}
                if old_thumbprints - new_thumbprints:
                    self._on_key_removed()
                self._keys = keys


def _parse_key_set(key_set: Any) -> list[jwk.Key]:
    members = key_set.get("keys") if isinstance(key_set, dict) else None
    keys: list[jwk.Key] = []
    for member in members if isinstance(members, list) else ():
        # Skip an unreadable key, so that the other keys still work.
        with suppress(Exception):
            if member["kty"] != "oct" and member.get("use", "sig") == "sig":
                keys.append(jwk.import_key(member))
    if not keys:
        logger.error("The issuer's key set contains no usable signing key")
    return keys


class KeyVerification:
    """Verifies JWTs, and caches each valid token's Caller for a minute."""

    def __init__(self, issuer: Issuer) -> None:
        self._callers: ExpiringCache[Caller] = ExpiringCache()
        self._keys = SigningKeys(issuer.key_set, fresh_seconds=_KEYS_TTL, on_key_removed=self._callers.clear)

    async def read_token(self, token: str, oauth: OAuthConfig) -> Caller:
        key = oauth.url, token
        caller = self._callers.get(key)
        if caller is None:
            claims, _ = await self._keys.verify(token)
            caller = read_caller(claims, oauth)
            self._callers.put(key, caller, until=min(caller.claims["exp"], time.time() + _VERIFIED_TOKEN_TTL))
        return caller
