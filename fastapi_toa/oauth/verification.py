"""Turns a bearer token into its Caller by the issuer's signing keys, which it fetches and keeps."""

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
from .issuer import VERIFY_SECONDS, Issuer, unavailable, waiting_at_most

logger = logging.getLogger("fastapi_toa")

# Never an HMAC: the issuer's keys are public.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_REGISTRY = jws.JWSRegistry(algorithms=[*_ALGORITHMS, "EdDSA", "Ed25519", "Ed448"], strict_check_header=False)
_REGISTRY.max_header_length = 16 * 1024  # Room for a certificate chain.
_KEYS_FRESH_SECONDS = 300
_REMEMBER_SECONDS = 60
_OUTAGE_PAUSE_SECONDS = 30
# Whatever key ids arrive, the keys are fetched at most this often.
_FETCHES, _PER_SECONDS = 3, 5


class SigningKeys:
    """The keys with which an issuer signs. Those that are known keep working through an outage.

    `on_withdrawal` is called when the issuer drops one.
    """

    def __init__(
        self,
        fetch_set: Callable[[], Awaitable[Any]],
        *,
        fresh_seconds: float,
        on_withdrawal: Callable[[], None] = lambda: None,
    ) -> None:
        self._fetch_set = fetch_set
        self._fresh_seconds = fresh_seconds
        self._on_withdrawal = on_withdrawal
        self._keys: list[jwk.Key] = []
        self._fresh_until = 0.0
        self._reachable = False
        self._fetches: deque[float] = deque([-math.inf], maxlen=_FETCHES)
        self._fetching = anyio.Lock()
        self._rounds = 0

    async def verify(self, token: str) -> tuple[dict[str, Any], jwk.Key]:
        """The token's claims, and the key that signed them."""
        # Anyone wrote these bytes, and joserfc raises errors of many kinds for them.
        try:
            key_id = jws.extract_compact(token.encode(), registry=_REGISTRY).headers().get("kid")
        except Exception:
            raise invalid_token("is not a signed JWT") from None
        for key in await self._find(key_id):
            with suppress(Exception):
                return dict(jwt.decode(token, key, registry=_REGISTRY).claims), key
        raise invalid_token("is not signed by a key of the issuer")

    async def _find(self, key_id: Any) -> list[jwk.Key]:
        """The keys that may have signed a token with this `kid`."""
        is_stale = time.monotonic() >= self._fresh_until and not self._fetching.locked()
        if is_stale or not self._matching(key_id):
            await self._refresh()
        keys = self._matching(key_id)
        if not keys and not self._reachable:
            raise unavailable(self._pause())
        return keys

    def _matching(self, key_id: Any) -> list[jwk.Key]:
        return [key for key in self._keys if key_id is None or key.kid == key_id]

    def _pause(self) -> float:
        return self._fetches[0] + _PER_SECONDS - time.monotonic()

    async def _refresh(self) -> None:
        # The time spent behind another request's fetch counts too.
        rounds, deadline = self._rounds, time.monotonic() + VERIFY_SECONDS
        async with self._fetching:
            if rounds != self._rounds or self._pause() > 0:
                return
            self._fetches.append(time.monotonic())
            keys = []
            with suppress(Problem), waiting_at_most(deadline - time.monotonic()):
                keys = _signing_keys_in(await self._fetch_set())
            self._rounds += 1
            self._reachable = bool(keys)
            self._fresh_until = time.monotonic() + (self._fresh_seconds if keys else _OUTAGE_PAUSE_SECONDS)
            if keys:
                if {key.thumbprint() for key in self._keys} - {key.thumbprint() for key in keys}:
                    self._on_withdrawal()
                self._keys = keys


def _signing_keys_in(key_set: Any) -> list[jwk.Key]:
    members = key_set.get("keys") if isinstance(key_set, dict) else None
    keys: list[jwk.Key] = []
    for member in members if isinstance(members, list) else ():
        # One key that we cannot read must not cost the others.
        with suppress(Exception):
            if member["kty"] != "oct" and member.get("use", "sig") == "sig":
                keys.append(jwk.import_key(member))
    if not keys:
        logger.error("The issuer's key set holds no key for checking signatures")
    return keys


class KeyVerification:
    """Verifies JWTs, and remembers each good one for a minute."""

    def __init__(self, issuer: Issuer) -> None:
        self._seen: ExpiringCache[Caller] = ExpiringCache()
        self._keys = SigningKeys(issuer.key_set, fresh_seconds=_KEYS_FRESH_SECONDS, on_withdrawal=self._seen.clear)

    async def caller_of(self, token: str, oauth: OAuthConfig) -> Caller:
        caller = self._seen.get(key := (oauth.url, token))
        if caller is None:
            claims, _ = await self._keys.verify(token)
            caller = read_caller(claims, oauth)
            self._seen.put(key, caller, until=min(caller.claims["exp"], time.time() + _REMEMBER_SECONDS))
        return caller
