"""From a bearer token to its Caller, by a verifier that the operator chose.

FastMCP's verifiers answer None for an outage as for a bad token. A 401 would sign the user out, so we find out
which it was.
"""

import logging
from functools import partial
from typing import Any

import httpx2
from fastmcp.server.auth import AccessToken, AuthProvider, MultiAuth, RemoteAuthProvider
from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
from fastmcp.server.auth.providers.jwt import JWTVerifier

from ..compat import fastmcp as verifiers_compat
from ..core.caller import Caller, Secret
from ..core.problems import Problem
from .claims import invalid_token, read_caller
from .config import OAuthConfig
from .issuer import VERIFY_SECONDS, json_object, new_client, unavailable, waiting_at_most
from .verification import SigningKeys

logger = logging.getLogger("fastapi_toa")

_RECHECK_SECONDS = 5


class ChosenVerification:
    """Verifies tokens with `OAuth(verifier=...)`. It asks every time, so that introspection can see a revocation."""

    def __init__(self, verifier: AuthProvider) -> None:
        self._verifier = verifier
        self._keys: dict[str, SigningKeys] = {}

    async def caller_of(self, token: str, oauth: OAuthConfig) -> Caller:
        causes: list[Problem] = []
        with waiting_at_most(VERIFY_SECONDS):
            access = await self._verify(self._verifier, causes, token)
        if access is None:
            # Where one of several verifiers could not tell, the token may be good.
            raise max(causes, key=lambda cause: cause.status, default=invalid_token("was refused"))
        # Not its `client_id`, which falls back to the subject and would make a person look unattended.
        beside = {"exp": access.expires_at, "aud": access.resource, "sub": access.subject, "scp": access.scopes}
        return read_caller({name: value for name, value in beside.items() if value} | access.claims, oauth)

    async def _verify(self, verifier: AuthProvider, causes: list[Problem], token: str) -> AccessToken | None:
        """The verifier's answer. Why it is None goes into `causes`, since `MultiAuth` would swallow an exception."""
        try:
            return await self._ask(verifier, causes, token)
        except Problem as problem:
            causes.append(problem)
            return None
        except Exception as error:
            crash = type(error).__name__  # Its message might quote the token.
        logger.error("The token verifier raised %s", crash)
        causes.append(unavailable())
        return None

    async def _ask(self, verifier: AuthProvider, causes: list[Problem], token: str) -> AccessToken | None:
        def watched(inner: AuthProvider) -> AuthProvider:
            return verifiers_compat.changed(inner, verify_token=partial(self._verify, inner, causes))

        if isinstance(verifier, IntrospectionTokenVerifier):
            return await _Introspection(verifier).verify(token)
        if isinstance(verifier, RemoteAuthProvider):
            verifier = verifiers_compat.changed(verifier, token_verifier=watched(verifier.token_verifier))
        elif isinstance(verifier, MultiAuth):
            verifier = verifiers_compat.with_each_source(verifier, watched)
        access = await verifier.verify_token(Secret(token).plain())
        if access is None and isinstance(verifier, JWTVerifier) and verifier.jwks_uri:
            await self._check_its_keys(verifier, verifier.jwks_uri, token)
        return access

    async def _check_its_keys(self, verifier: JWTVerifier, url: str, token: str) -> None:
        """Raises the 503 if the verifier refused only for want of a key, as it does for a while after each fetch."""
        if url not in self._keys:
            fetch_set = partial(verifiers_compat.fetch_key_set, verifier)
            self._keys[url] = SigningKeys(fetch_set, fresh_seconds=_RECHECK_SECONDS)
        _, key = await self._keys[url].verify(token)
        informed = verifiers_compat.changed(verifier, public_key=key.as_pem())  # type: ignore[union-attr]
        if await informed.verify_token(Secret(token).plain()):
            logger.warning("The token verifier has not yet fetched a key that the issuer publishes")
            raise unavailable()


class _Introspection:
    """Stands in for the verifier's HTTP client during one question, to see whether the issuer answered it."""

    def __init__(self, verifier: IntrospectionTokenVerifier) -> None:
        self._verifier = verifier
        self._fault: str | None = None

    async def verify(self, token: str) -> AccessToken | None:
        access = await verifiers_compat.with_http_client(self._verifier, self).verify_token(Secret(token).plain())
        if access is None and self._fault:
            logger.warning("Introspection at %s failed: %s", self._verifier.introspection_url, self._fault)
            raise unavailable()
        return access

    async def post(self, url: str, **options: Any) -> httpx2.Response:
        self._fault = "no answer"
        if client := verifiers_compat.http_client_of(self._verifier):
            response = await client.post(url, **options)
        else:
            async with new_client() as client:
                response = await client.post(url, timeout=self._verifier.timeout_seconds, **options)
        # RFC 7662 answers 200 for a bad token too. Any other status is about the issuer, or about us.
        is_verdict = response.status_code == 200 and type((json_object(response) or {}).get("active")) is bool
        self._fault = None if is_verdict else f"status {response.status_code} with no verdict"
        return response
