"""Fetches, validates and caches client ID metadata documents, which describe a client whose id is a URL."""

import logging
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import anyio
import httpx2
from fastmcp.server.auth import ssrf
from pydantic_core import from_json

from ...core.problems import Problem
from ...oauth.cache import ExpiringCache
from ...oauth.issuer import new_client
from ..addresses import ANY_ORIGIN, is_plain_url, is_valid_redirect_uri, origin_of
from ..forms import display_text, oauth_error

logger = logging.getLogger("fastapi_toa")

MAX_METADATA_BYTES = 16 * 1024
FETCH_TIMEOUT = 3
MAX_CONCURRENT_FETCHES = 64
_MAX_CACHED_DOCUMENTS = 512
_FRESH_SECONDS = 300
_STALE_SECONDS = 24 * 3600
_HEADERS = {"accept": "application/json", "accept-encoding": "identity", "user-agent": "fastapi-toa"}
_TOO_LARGE = f"is over the limit of {MAX_METADATA_BYTES} bytes"


@dataclass(frozen=True)
class ClientDocument:
    """The parts of a client's document that sign-in uses."""

    name: str
    redirect_uris: list[str]
    # Whether the document's origin is named in `client_document_origins`.
    is_listed: bool


class _FetchError(Exception):
    """The document could not be fetched. `status` is the response's status, if there was a response."""

    def __init__(self, cause: str | None = None, status: int | None = None) -> None:
        super().__init__(cause or f"was answered with status {status}")
        self.status = status


class ClientDocuments:
    """The documents at the listed origins and, with `*`, at any public https URL.

    Each kind has its own cache and fetch limit, so that unlisted documents cannot crowd out the listed ones.
    """

    def __init__(self, origins: Collection[str]) -> None:
        self._origins = origins
        self._listed = _Fetcher(is_listed=True)
        self._public = _Fetcher(is_listed=False)

    async def get(self, url: str) -> ClientDocument:
        origin = origin_of(url) or ""
        is_listed = origin in self._origins
        if not is_listed and not (ANY_ORIGIN in self._origins and origin.startswith("https:")):
            raise _document_error("is at an origin that this server does not trust")
        segments = unquote(url.partition("?")[0]).split("/")[3:]
        if not is_plain_url(url) or not any(segments) or {".", ".."} & set(segments):
            raise _document_error("needs a plain URL with a path")
        fetcher = self._listed if is_listed else self._public
        try:
            return await fetcher.get(url)
        except Problem as problem:
            logger.warning("%s The document's URL is %s", problem, url)
            raise


class _Fetcher:
    """Fetches listed or unlisted documents. While a host fails, the last valid copy is used for up to a day."""

    def __init__(self, *, is_listed: bool) -> None:
        self._is_listed = is_listed
        # Each entry is a document, and the time until which it is fresh.
        self._cache: ExpiringCache[tuple[ClientDocument, float]] = ExpiringCache(_MAX_CACHED_DOCUMENTS)
        self._active_fetches = 0

    async def get(self, url: str) -> ClientDocument:
        cached = self._cache.get(url)
        if cached and time.time() < cached[1]:
            return cached[0]
        if self._active_fetches >= MAX_CONCURRENT_FETCHES:
            if cached:
                return cached[0]
            raise _document_error("cannot be fetched now, since too many are being fetched", 429)
        try:
            metadata, seconds = await self._fetch(url)
        except _FetchError as failure:
            if failure.status in (404, 410):
                self._cache.drop(url)
            if not (cached := self._cache.get(url)):
                raise _document_error(str(failure)) from None
            logger.warning("The client document at %s %s, so the last valid copy is used", url, failure)
            return cached[0]
        # If the new document is invalid, the old copy must not come back after the next failed fetch.
        self._cache.drop(url)
        document = _parse_document(metadata, url, is_listed=self._is_listed)
        self._cache.put(url, (document, time.time() + seconds), until=time.time() + _STALE_SECONDS)
        return document

    async def _fetch(self, url: str) -> tuple[Any, int]:
        """Returns the document's JSON, and the number of seconds for which it is fresh."""
        download = _download_listed if self._is_listed else _download_public
        self._active_fetches += 1
        try:
            # One deadline for the whole fetch: a timeout for each read would let a server drip bytes forever.
            with anyio.fail_after(FETCH_TIMEOUT):
                body, headers = await download(url)
        except TimeoutError:
            raise _FetchError(f"did not arrive within {FETCH_TIMEOUT} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise _FetchError(f"could not be fetched ({type(error).__name__})") from None
        finally:
            self._active_fetches -= 1
        # `no-store` and `no-cache` match with an empty group, and count as zero seconds.
        max_ages = re.findall(r"no-store|no-cache|max-age=([0-9]{1,9})", headers.get("cache-control", ""))
        fresh_seconds = min([_FRESH_SECONDS, *(int(seconds or 0) for seconds in max_ages)])
        try:
            return from_json(body), fresh_seconds
        except ValueError:
            raise _FetchError("is not JSON") from None


async def _download_listed(url: str) -> tuple[bytes, Mapping[str, str]]:
    """Downloads from a listed origin. The operator chose the origin, so it may be on a private network."""
    async with new_client() as http, http.stream("GET", url, headers=_HEADERS) as response:
        if response.status_code != 200:
            raise _FetchError(status=response.status_code)
        body = b""
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_METADATA_BYTES:
                raise _FetchError(_TOO_LARGE)
    return body, response.headers


async def _download_public(url: str) -> tuple[bytes, Mapping[str, str]]:
    """Downloads from an untrusted URL. FastMCP checks that the IP address is public, and connects to that address."""
    try:
        response = await ssrf.ssrf_safe_fetch_response(url, max_size=MAX_METADATA_BYTES, request_headers=_HEADERS)
    except ssrf.SSRFError:
        # The error's message would reveal our network's host names and IP addresses.
        raise _FetchError("is not at a public address") from None
    except ssrf.SSRFFetchError as error:
        # Only the message has the status. If a 404 were allowed instead, a large 404 page would fail as too large.
        if status := re.match(r"HTTP (\d+) ", str(error)):
            raise _FetchError(status=int(status[1])) from None
        raise _FetchError(_TOO_LARGE if str(error).startswith("Response too") else "could not be fetched") from None
    return response.content, response.headers


def _parse_document(metadata: Any, url: str, *, is_listed: bool) -> ClientDocument:
    if not isinstance(metadata, dict) or metadata.get("client_id") != url:
        raise _document_error("does not give its own URL as client_id")
    if "client_secret" in metadata:
        raise _document_error("holds a secret")
    # ChatGPT prefers a key, and lists `none` among the methods that it can also use.
    methods = metadata.get("token_endpoint_auth_methods_supported")
    supports_none = isinstance(methods, list) and "none" in methods
    if metadata.get("token_endpoint_auth_method") not in (None, "none") and not supports_none:
        raise _document_error("does not allow the authentication method none")
    redirect_uris = metadata.get("redirect_uris")
    usable = list(filter(is_valid_redirect_uri, redirect_uris)) if isinstance(redirect_uris, list) else []
    if not usable:
        raise _document_error("has no usable redirect_uris")
    return ClientDocument(client_name_from(metadata), usable, is_listed)


def client_name_from(metadata: Mapping[str, Any]) -> str:
    """Returns the name that a client gives itself, in a document or a registration."""
    return display_text(metadata.get("client_name")) or "An unnamed program"


def _document_error(cause: str, status: int = 400) -> Problem:
    return oauth_error("invalid_client", f"The document that describes this program {cause}.", status)
