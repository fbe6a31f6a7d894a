"""Client-ID metadata documents: fetching, checking and keeping the description of a client whose id is a URL."""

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
from ..addresses import ANY_ORIGIN, is_plain, is_redirect_address, origin_of
from ..forms import display_text, oauth_error

logger = logging.getLogger("fastapi_toa")

LONGEST_METADATA = 16 * 1024
FETCH_SECONDS = 3
MOST_FETCHES = 64
_MOST_DOCUMENTS = 512
_FRESH_SECONDS = 300
_STALE_SECONDS = 24 * 3600
_HEADERS = {"accept": "application/json", "accept-encoding": "identity", "user-agent": "fastapi-toa"}
_TOO_LARGE = f"is over the limit of {LONGEST_METADATA} bytes"


@dataclass(frozen=True)
class Document:
    """What we use of a client's document. `is_listed` is whether the operator named its origin."""

    name: str
    redirect_uris: list[str]
    is_listed: bool


class _FetchError(Exception):
    """No document arrived. `status` is the host's, if it answered."""

    def __init__(self, cause: str | None = None, status: int | None = None) -> None:
        super().__init__(cause or f"was answered with status {status}")
        self.status = status


class Documents:
    """The documents at the listed origins and, under `*`, at any public https address.

    The two kinds have a cache and a limit each, so that strangers' documents cannot crowd out the listed ones.
    """

    def __init__(self, origins: Collection[str]) -> None:
        self._origins = origins
        self._listed = _Fetcher(is_listed=True)
        self._public = _Fetcher(is_listed=False)

    async def get(self, url: str) -> Document:
        origin = origin_of(url) or ""
        is_listed = origin in self._origins
        if not is_listed and not (ANY_ORIGIN in self._origins and origin.startswith("https:")):
            raise _unusable("is at an origin that this server does not trust")
        segments = unquote(url.partition("?")[0]).split("/")[3:]
        if not is_plain(url) or not any(segments) or {".", ".."} & set(segments):
            raise _unusable("needs a plain URL with a path")
        try:
            return await (self._listed if is_listed else self._public).get(url)
        except Problem as problem:
            logger.warning("%s Its address is %s", problem, url)
            raise


class _Fetcher:
    """Fetches one kind of document. The last good copy serves for a day while its host fails."""

    def __init__(self, *, is_listed: bool) -> None:
        self._is_listed = is_listed
        # Each with the time until which it is fresh.
        self._copies: ExpiringCache[tuple[Document, float]] = ExpiringCache(_MOST_DOCUMENTS)
        self._fetches = 0

    async def get(self, url: str) -> Document:
        copy = self._copies.get(url)
        if copy and time.time() < copy[1]:
            return copy[0]
        if self._fetches >= MOST_FETCHES:
            if copy:
                return copy[0]
            raise _unusable("cannot be fetched now, since too many are being fetched", 429)
        try:
            metadata, seconds = await self._fetch(url)
        except _FetchError as failure:
            if failure.status in (404, 410):
                self._copies.drop(url)
            if not (copy := self._copies.get(url)):
                raise _unusable(str(failure)) from None
            logger.warning("The client document at %s %s, so its last good copy serves", url, failure)
            return copy[0]
        # If its publisher has made it unusable, the old one must not come back at the next failure.
        self._copies.drop(url)
        document = _read(metadata, url, is_listed=self._is_listed)
        self._copies.put(url, (document, time.time() + seconds), until=time.time() + _STALE_SECONDS)
        return document

    async def _fetch(self, url: str) -> tuple[Any, int]:
        """The document's JSON, and for how many seconds it is fresh."""
        self._fetches += 1
        try:
            # One deadline for it all: a timeout for each read would let a server drip bytes for ever.
            with anyio.fail_after(FETCH_SECONDS):
                body, headers = await (_download_listed if self._is_listed else _download_public)(url)
        except TimeoutError:
            raise _FetchError(f"did not arrive within {FETCH_SECONDS} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise _FetchError(f"could not be fetched ({type(error).__name__})") from None
        finally:
            self._fetches -= 1
        stated = re.findall(r"no-store|no-cache|max-age=([0-9]{1,9})", headers.get("cache-control", ""))
        try:
            return from_json(body), min([_FRESH_SECONDS, *(int(seconds or 0) for seconds in stated)])
        except ValueError:
            raise _FetchError("is not JSON") from None


async def _download_listed(url: str) -> tuple[bytes, Mapping[str, str]]:
    """The operator chose this origin, so it may be a private one."""
    async with new_client() as http, http.stream("GET", url, headers=_HEADERS) as response:
        if response.status_code != 200:
            raise _FetchError(status=response.status_code)
        body = b""
        async for chunk in response.aiter_raw():
            if len(body := body + chunk) > LONGEST_METADATA:
                raise _FetchError(_TOO_LARGE)
    return body, response.headers


async def _download_public(url: str) -> tuple[bytes, Mapping[str, str]]:
    """A stranger chose this address, so FastMCP checks that it is public, and connects to the one that it checked."""
    try:
        response = await ssrf.ssrf_safe_fetch_response(url, max_size=LONGEST_METADATA, request_headers=_HEADERS)
    except ssrf.SSRFError:
        # Its message would tell a stranger which names our network has, and their addresses.
        raise _FetchError("is not at a public address") from None
    except ssrf.SSRFFetchError as error:
        # Only the message has the status. Allowing a 404 instead would hide it behind the size of its page.
        if status := re.match(r"HTTP (\d+) ", str(error)):
            raise _FetchError(status=int(status[1])) from None
        raise _FetchError(_TOO_LARGE if str(error).startswith("Response too") else "could not be fetched") from None
    return response.content, response.headers


def _read(metadata: Any, url: str, *, is_listed: bool) -> Document:
    if not isinstance(metadata, dict) or metadata.get("client_id") != url:
        raise _unusable("does not give its own URL as client_id")
    if "client_secret" in metadata:
        raise _unusable("holds a secret")
    # ChatGPT prefers a key, and lists `none` among the methods that it can also use.
    methods = metadata.get("token_endpoint_auth_methods_supported")
    if metadata.get("token_endpoint_auth_method") not in (None, "none") and not (
        isinstance(methods, list) and "none" in methods
    ):
        raise _unusable("does not allow the authentication method none")
    addresses = metadata.get("redirect_uris")
    usable = list(filter(is_redirect_address, addresses)) if isinstance(addresses, list) else []
    if not usable:
        raise _unusable("has no usable redirect_uris")
    return Document(name_in(metadata), usable, is_listed)


def name_in(metadata: Mapping[str, Any]) -> str:
    """The name that a client gives itself, in a document or a registration."""
    return display_text(metadata.get("client_name")) or "An unnamed program"


def _unusable(cause: str, status: int = 400) -> Problem:
    return oauth_error("invalid_client", f"The document that describes this program {cause}.", status)
