"""Requests to an external authorization server: discovery of its metadata, and timeouts."""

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

# How many seconds one request may wait for the issuer: in total, to verify its token, and for each response.
REQUEST_TIMEOUT = 13
VERIFY_TIMEOUT = 10
_RESPONSE_TIMEOUT = 5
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
def issuer_timeout(seconds: float) -> Iterator[None]:
    """Sets one deadline for a whole block, and raises a 503 Problem when the deadline passes.

    An HTTP client's own timeout is not enough, because it restarts with each byte.
    """
    with anyio.move_on_after(seconds) as cancel_scope:
        yield
    if cancel_scope.cancelled_caught:
        logger.warning("Gave up waiting for the issuer after %.1f seconds", max(seconds, 0))
        raise unavailable() from None


def new_client() -> httpx2.AsyncClient:
    """Returns a single-use HTTP client with no timeout, which needs no particular event loop or lifespan."""
    return httpx2.AsyncClient(verify=_ssl_context(), timeout=None)


async def fetch(method: str, url: str, **options: Any) -> httpx2.Response:
    """Sends one request to the issuer. Raises a 503 Problem for anything that looks like an outage."""
    with issuer_timeout(_RESPONSE_TIMEOUT):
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
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Issuer:
    """An external issuer. Its metadata is fetched on first use."""

    def __init__(self, oauth: OAuthConfig) -> None:
        self._oauth = oauth
        self._metadata: dict[str, Any] | None = None
        self._discovery_lock = anyio.Lock()
        self._next_discovery_at = 0.0

    async def name(self) -> str:
        """Returns the issuer's URL as its metadata spells it. Clients reject even a different trailing slash."""
        if self._metadata is None:
            with suppress(Problem), issuer_timeout(VERIFY_TIMEOUT):
                await self._discover_throttled()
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

    async def _discover_throttled(self) -> None:
        """Fetches the metadata, unless a fetch has just failed. Anonymous requests can trigger this fetch."""
        async with self._discovery_lock:
            if self._metadata is None and time.monotonic() >= self._next_discovery_at:
                try:
                    self._metadata = await self._discover()
                finally:
                    self._next_discovery_at = time.monotonic() + _RETRY_SECONDS

    async def _discover(self) -> dict[str, Any]:
        url = urlsplit(self._oauth.issuer_url)
        origin, path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
        metadata_urls = (
            f"{origin}{path}/.well-known/openid-configuration",
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/oauth-authorization-server",
        )
        for metadata_url in dict.fromkeys(metadata_urls):
            document = json_object(await fetch("GET", metadata_url)) or {}
            if self._oauth.is_our_issuer(document.get("issuer")):
                return document
        logger.error(
            "Found no metadata at %s with that URL as `issuer`. Check OAuth(issuer=...).", self._oauth.issuer_url
        )
        raise unavailable()
