"""Keeps the cookies that a batch's members set, as a client would between separate requests."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ..core.problems import Header


class _Cookie(NamedTuple):
    name: bytes
    pair: bytes
    path: bytes
    expires: float
    set_cookie: bytes


class CookieJar:
    """The cookies of one batch. `Path` and expiry decide which members get a cookie, as in RFC 6265.

    `Domain` and `Secure` are ignored: all members have the same origin, and a proxy may hide its public form.
    """

    __slots__ = ("_cookies",)

    def __init__(self) -> None:
        self._cookies: dict[tuple[bytes, bytes, bytes], _Cookie] = {}

    def __bool__(self) -> bool:
        return bool(self._cookies)

    def store(self, response_headers: list[Header]) -> None:
        for name, value in response_headers:
            if name == b"set-cookie":
                self._store(value)

    def _store(self, set_cookie: bytes) -> None:
        pair, *rest = (part.strip() for part in set_cookie.split(b";"))
        attributes = {
            key.strip().lower(): value.strip() for key, _, value in (attribute.partition(b"=") for attribute in rest)
        }
        name, path = pair.partition(b"=")[0].strip(), attributes.get(b"path", b"")
        # With no `Path`, the client uses the batch endpoint's path, and so sends the cookie with every call.
        path = path if path.startswith(b"/") else b"/"
        key = (name, path, attributes.get(b"domain", b"").lstrip(b".").lower())
        self._cookies.pop(key, None)
        self._cookies[key] = _Cookie(name, pair, path, _expiry(attributes), set_cookie)

    def request_headers(self, headers: list[Header], path: bytes) -> list[Header]:
        """Returns the headers for a request to `path`. A stored cookie replaces the client's cookie of that name."""
        stored = [cookie for cookie in self._cookies.values() if _path_matches(path, cookie.path)]
        if not stored:
            return headers
        replaced, now = {cookie.name for cookie in stored}, time.time()
        pairs = [cookie.pair for cookie in sorted(stored, key=lambda cookie: -len(cookie.path)) if cookie.expires > now]
        sent = (pair.strip() for name, value in headers if name == b"cookie" for pair in value.split(b";"))
        pairs += [pair for pair in sent if pair and pair.partition(b"=")[0].strip() not in replaced]
        others = [header for header in headers if header[0] != b"cookie"]
        return [*others, (b"cookie", b"; ".join(pairs))] if pairs else others

    def reply_headers(self) -> list[Header]:
        """The last `Set-Cookie` for each cookie, as the app wrote it."""
        return [(b"set-cookie", cookie.set_cookie) for cookie in self._cookies.values()]


def _expiry(attributes: dict[bytes, bytes]) -> float:
    if re.fullmatch(rb"-?\d+", max_age := attributes.get(b"max-age", b"")):
        return time.time() + float(max_age)
    try:
        return parsedate_to_datetime(attributes[b"expires"].decode("latin-1")).timestamp()
    except (KeyError, ValueError, OverflowError):
        return float("inf")


def _path_matches(path: bytes, cookie_path: bytes) -> bool:
    return path == cookie_path or path.startswith(cookie_path.removesuffix(b"/") + b"/")
