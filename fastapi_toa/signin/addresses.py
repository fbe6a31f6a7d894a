"""The addresses that sign-in serves, and those that it may send a person to."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from ..oauth.config import OAuthConfig

OAUTH_METADATA = "/.well-known/oauth-authorization-server"
OPENID_METADATA = "/.well-known/openid-configuration"
LONGEST_ADDRESS = 512
# In `client_document_origins`.
ANY_ORIGIN = "*"

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# Stricter than any parser, so that a browser cannot read another host in it: no user, backslash or escape.
_WEB = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?([/?#].*)?", re.IGNORECASE | re.ASCII)
_PRIVATE = re.compile(r"([a-z][a-z0-9+.-]*):/.*", re.IGNORECASE | re.ASCII)
# These run in the browser, or hand the address to the network, so they lead to no program on the device.
_NOT_PRIVATE = re.compile(
    r"javascript|vbscript|data|file|blob|about|filesystem|view-source|intent|ftps?|wss?"
    r"|.*http.*|googlechromes?|microsoft-edge",
    re.IGNORECASE,
)
# What RFC 3986 allows, less the fragment.
_URL_TEXT = re.compile(r"[A-Za-z0-9._~:/?\[\]@!$&'()*+,;=%-]+")


@dataclass(frozen=True)
class OwnAddresses:
    """The public addresses of one resource's pages and endpoints.

    `prefix` is what stands before the app's own paths in public, and `path` is `SignIn`'s.
    """

    origin: str
    prefix: str
    path: str

    @classmethod
    def of(cls, oauth: OAuthConfig, mcp_path: str, path: str) -> Self:
        return cls(oauth.origin, oauth.prefix(mcp_path), path)

    @property
    def issuer(self) -> str:
        return self.origin + self.prefix

    def path_of(self, endpoint: str) -> str:
        return f"{self.prefix}{self.path}/{endpoint}"

    def url_of(self, endpoint: str) -> str:
        return self.origin + self.path_of(endpoint)


def origin_of(url: str) -> str | None:
    """A URL's origin, as a browser writes it in `Origin`. None for what is no plain web address."""
    match = _WEB.fullmatch(url)
    if not match or int(match[3] or 0) > 65535:
        return None
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    is_default = port is None or (scheme, port) in (("http", "80"), ("https", "443"))
    return f"{scheme}://{host}" if is_default else f"{scheme}://{host}:{port}"


def is_loopback(url: str) -> bool:
    match = _WEB.fullmatch(url)
    return bool(match and match[2].lower() in _LOOPBACK)


def is_protected(url: str) -> bool:
    """Whether this is a web address that nobody on the network can listen in on."""
    origin = origin_of(url)
    return origin is not None and (origin.startswith("https:") or is_loopback(url))


def is_plain(address: str) -> bool:
    """Whether an address is short enough, has no fragment, and has only the characters of a URL."""
    return len(address) <= LONGEST_ADDRESS and bool(_URL_TEXT.fullmatch(address))


def is_redirect_address(address: object) -> bool:
    """Whether a client may return here: by https, to loopback, or by a scheme that opens a program on the device."""
    if not isinstance(address, str) or not is_plain(address):
        return False
    private = _PRIVATE.fullmatch(address)
    return is_protected(address) or bool(private and not _NOT_PRIVATE.fullmatch(private[1]))


def redirect_matches(registered: str, asked: str, *, any_port: bool = True) -> bool:
    """Whether two return addresses are the same. Loopback's spellings are one host.

    A program listens on whichever loopback port is free (RFC 8252, section 7.3), so that may differ too.
    """
    if not is_redirect_address(asked):
        return False
    one, other = _WEB.fullmatch(registered), _WEB.fullmatch(asked)
    if one and other and is_loopback(registered) and is_loopback(asked):
        return one.group(1, 4) == other.group(1, 4) and (any_port or one[3] == other[3])
    return registered == asked


def return_host(address: str) -> str:
    """Where a return address leads, as a page names it: its host and port, or a private scheme like `cursor://`."""
    origin = origin_of(address)
    return origin.partition("://")[2] if origin else address.partition(":")[0].lower() + "://"


def host_of(address: str) -> str | None:
    """The host of an address on the web. None for a program on the person's device."""
    return None if origin_of(address) is None or is_loopback(address) else return_host(address)


def with_query(address: str, **members: str | None) -> str:
    query = urlencode({name: value for name, value in members.items() if value is not None})
    return f"{address}{'&' if '?' in address else '?'}{query}"
