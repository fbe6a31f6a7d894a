"""Verifies a bearer token with the FastMCP verifier in `OAuth(verifier=...)`.

FastMCP's verifiers return None both for an invalid token and for an outage. A 401 would sign the user out, so this
module tells the two apart.
"""

import logging
from functools import partial
from typing import Any

import httpx2
from fastmcp.server.auth import AccessToken, AuthProvider, MultiAuth, RemoteAuthProvider
from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
from fastmcp.server.auth.providers.jwt import JWTVerifier

from ..compat import fastmcp as fastmcp_compat
from ..core.caller import Caller, Secret
from ..core.problems import Problem
from .claims import invalid_token, read_caller
from .config import OAuthConfig
from .issuer import VERIFY_TIMEOUT, issuer_timeout, json_object, new_client, unavailable
from .verification import SigningKeys

logger = logging.getLogger("fastapi_toa")

_KEYS_TTL = 5


class CustomVerification:
    """Verifies tokens with `OAuth(verifier=...)`. Nothing is cached, so that introspection sees a revocation."""

    def __init__(self, verifier: AuthProvider) -> None:
        self._verifier = verifier
        self._keys: dict[str, SigningKeys] = {}

    async def read_token(self, token: str, oauth: OAuthConfig) -> Caller:
        problems: list[Problem] = []
        with issuer_timeout(VERIFY_TIMEOUT):
            access = await self._verify(self._verifier, problems, token)
        if access is None:
            # If one of several verifiers had an outage, the token may be valid, so a 503 wins over a 401.
            raise max(problems, key=lambda problem: problem.status, default=invalid_token("was refused"))
        # Leave out `access.client_id`, which falls back to the subject and would make a user look unattended.
        fallback_claims = {
            "exp": access.expires_at,
            "aud": access.resource,
            "sub": access.subject,
            "scp": access.scopes,
        }
        claims = {name: value for name, value in fallback_claims.items() if value} | access.claims
        return read_caller(claims, oauth)

    async def _verify(self, verifier: AuthProvider, problems: list[Problem], token: str) -> AccessToken | None:
        """Returns the verifier's result. Errors go into `problems`, since `MultiAuth` would swallow an exception."""
        try:
            return await self._call_verifier(verifier, problems, token)
        except Problem as problem:
            problems.append(problem)
            return None
        except Exception as error:
            error_name = type(error).__name__  # Its message might quote the token.
        logger.error("The token verifier raised %s", error_name)
        problems.append(unavailable())
        return None

    async def _call_verifier(self, verifier: AuthProvider, problems: list[Problem], token: str) -> AccessToken | None:
        def wrap(inner: AuthProvider) -> AuthProvider:
            return fastmcp_compat.copy_with(inner, verify_token=partial(self._verify, inner, problems))

        if isinstance(verifier, IntrospectionTokenVerifier):
            return await _Introspection(verifier).verify(token)
        if isinstance(verifier, RemoteAuthProvider):
            verifier = fastmcp_compat.copy_with(verifier, token_verifier=wrap(verifier.token_verifier))
        elif isinstance(verifier, MultiAuth):
            verifier = fastmcp_compat.with_each_source(verifier, wrap)
        access = await verifier.verify_token(Secret(token).plain())
        if access is None and isinstance(verifier, JWTVerifier) and verifier.jwks_uri:
            await self._check_for_missing_key(verifier, verifier.jwks_uri, token)
        return access

    async def _check_for_missing_key(self, verifier: JWTVerifier, url: str, token: str) -> None:
        """Raises a 503 Problem if the verifier only lacks the token's key, as it can for a while after each fetch."""
        if url not in self._keys:
            fetch_set = partial(fastmcp_compat.fetch_key_set, verifier)
            self._keys[url] = SigningKeys(fetch_set, fresh_seconds=_KEYS_TTL)
        _, key = await self._keys[url].verify(token)
        verifier_with_key = fastmcp_compat.copy_with(verifier, public_key=key.as_pem())  # type: ignore[union-attr]
        if await verifier_with_key.verify_token(Secret(token).plain()):
            logger.warning("The token verifier has not yet fetched a key that the issuer publishes")
            raise unavailable()


class _Introspection:
    """Replaces the verifier's HTTP client for one introspection request, to see whether the issuer responded."""

    def __init__(self, verifier: IntrospectionTokenVerifier) -> None:
        self._verifier = verifier
        self._failure: str | None = None

    async def verify(self, token: str) -> AccessToken | None:
        access = await fastmcp_compat.with_http_client(self._verifier, self).verify_token(Secret(token).plain())
        if access is None and self._failure:
            logger.warning("Introspection at %s failed: %s", self._verifier.introspection_url, self._failure)
            raise unavailable()
        return access

    async def post(self, url: str, **options: Any) -> httpx2.Response:
        self._failure = "no response"
        if client := fastmcp_compat.get_http_client(self._verifier):
            response = await client.post(url, **options)
        else:
            async with new_client() as client:
                response = await client.post(url, timeout=self._verifier.timeout_seconds, **options)
        # RFC 7662 returns 200 even for an invalid token. Any other status is about the issuer or our credentials.
        is_valid_response = response.status_code == 200 and type((json_object(response) or {}).get("active")) is bool
        self._failure = None if is_valid_response else f"status {response.status_code} without an `active` result"
        return response
