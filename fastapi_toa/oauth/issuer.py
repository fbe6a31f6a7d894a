"""The authorization server as we reach it: its metadata, and how long we wait for it."""

import functools
import logging
import math
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2

from ..core.problems import Problem
from .config import OAuthConfig

logger = logging.getLogger("fastapi_toa")

# The most that one request waits for the issuer: in all, to verify its token, and for any one reply.
REQUEST_SECONDS = 13
VERIFY_SECONDS = 10
_REPLY_SECONDS = 5
_RETRY_SECONDS = 5


def unavailable(retry_after: float = _RETRY_SECONDS) -> Problem:
    seconds = math.ceil(max(retry_after, 1))
    return Problem(
        503,
        "The authorization server cannot be reached. Nothing ran; try again shortly.",
        code="issuer_unavailable",
        headers=[(b"retry-after", b"%d" % seconds)],
    )


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """One deadline for a block, which raises the 503. An HTTP client's own timeout starts anew with each byte."""
    with anyio.move_on_after(seconds) as wait:
        yield
    if wait.cancelled_caught:
        logger.warning("Gave up waiting for the issuer after %.1f seconds", max(seconds, 0))
        raise unavailable() from None


def new_client() -> httpx2.AsyncClient:
    """An HTTP client for one request, with no timeout. So it belongs to no event loop, and no lifespan closes it."""
    return httpx2.AsyncClient(verify=_tls(), timeout=None)


async def fetch(method: str, url: str, **options: Any) -> httpx2.Response:
    """One request to the issuer. Raises the 503 for anything that looks like an outage."""
    with waiting_at_most(_REPLY_SECONDS):
        try:
            async with new_client() as client:
                response = await client.request(method, url, **options)
        except Exception as error:
            logger.warning("The issuer did not answer at %s: %s", url, type(error).__name__)
            raise unavailable() from None
    if response.status_code >= 500 or response.status_code == 429:
        logger.warning("The issuer answered at %s with status %d", url, response.status_code)
        raise unavailable()
    return response


def json_object(response: httpx2.Response) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(document := response.json(), dict):
            return document
    return None


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Issuer:
    """An outside issuer's metadata, fetched at first need, and the endpoints that it names."""

    def __init__(self, oauth: OAuthConfig) -> None:
        self._oauth = oauth
        self._metadata: dict[str, Any] | None = None
        self._looking_up = anyio.Lock()
        self._next_look_up = 0.0

    async def name(self) -> str:
        """Its URL as its own metadata spells it, since a client refuses one that differs by a final slash."""
        if self._metadata is None:
            with suppress(Problem), waiting_at_most(VERIFY_SECONDS):
                await self._look_up()
        return str(self._metadata["issuer"]) if self._metadata else self._oauth.issuer_url

    async def key_set(self) -> Any:
        return json_object(await fetch("GET", await self.endpoint("jwks_uri")))

    async def endpoint(self, name: str) -> str:
        self._metadata = self._metadata or await self._discover()
        url = self._metadata.get(name)
        if not isinstance(url, str):
            logger.error("The metadata of the issuer %s has no %s", self._oauth.issuer_url, name)
            self._metadata = None
            raise unavailable()
        return url

    async def _look_up(self) -> None:
        """Fetches the metadata, but not soon after a failure, since anyone can make us ask."""
        async with self._looking_up:
            if self._metadata is None and time.monotonic() >= self._next_look_up:
                try:
                    self._metadata = await self._discover()
                finally:
                    self._next_look_up = time.monotonic() + _RETRY_SECONDS

    async def _discover(self) -> dict[str, Any]:
        url = urlsplit(self._oauth.issuer_url)
        origin, path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
        addresses = (
            f"{origin}{path}/.well-known/openid-configuration",
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/oauth-authorization-server",
        )
        for address in dict.fromkeys(addresses):
            document = json_object(await fetch("GET", address)) or {}
            if self._oauth.is_our_issuer(document.get("issuer")):
                return document
        logger.error("No metadata at %s names it as its issuer. Check OAuth(issuer=...).", self._oauth.issuer_url)
        raise unavailable()
