"""The URLs that sign-in serves, and the URLs that it may redirect a user to."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from ..oauth.config import OAuthConfig

OAUTH_METADATA = "/.well-known/oauth-authorization-server"
OPENID_METADATA = "/.well-known/openid-configuration"
MAX_URL_LENGTH = 512
# The wildcard in `client_document_origins`.
ANY_ORIGIN = "*"

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
# Stricter than a URL parser, so that a browser cannot read a different host: no userinfo, backslash or escape.
_WEB_URL = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?([/?#].*)?", re.IGNORECASE | re.ASCII)
_PRIVATE_SCHEME_URL = re.compile(r"([a-z][a-z0-9+.-]*):/.*", re.IGNORECASE | re.ASCII)
# These schemes run in the browser or use the network, so they do not open an app on the device.
_FORBIDDEN_SCHEMES = re.compile(
    r"javascript|vbscript|data|file|blob|about|filesystem|view-source|intent|ftps?|wss?"
    r"|.*http.*|googlechromes?|microsoft-edge",
    re.IGNORECASE,
)
# The characters that RFC 3986 allows, except `#`.
_URL_CHARACTERS = re.compile(r"[A-Za-z0-9._~:/?\[\]@!$&'()*+,;=%-]+")


@dataclass(frozen=True)
class SignInUrls:
    """The public URLs of one resource's pages and endpoints."""

    origin: str
    # The path prefix that comes before the app's own paths in a public URL.
    prefix: str
    # `SignIn.path`.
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
    """Returns a URL's origin, as a browser writes it in `Origin`. Returns None unless it is a plain web URL."""
    match = _WEB_URL.fullmatch(url)
    if not match or int(match[3] or 0) > 65535:
        return None
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    is_default = port is None or (scheme, port) in (("http", "80"), ("https", "443"))
    return f"{scheme}://{host}" if is_default else f"{scheme}://{host}:{port}"


def is_loopback(url: str) -> bool:
    match = _WEB_URL.fullmatch(url)
    return bool(match and match[2].lower() in _LOOPBACK_HOSTS)


def is_secure_url(url: str) -> bool:
    """Whether a URL is safe from eavesdropping: https, or http on loopback."""
    origin = origin_of(url)
    return origin is not None and (origin.startswith("https:") or is_loopback(url))


def is_plain_url(url: str) -> bool:
    """Whether a URL is short enough, has no fragment, and contains only URL characters."""
    return len(url) <= MAX_URL_LENGTH and bool(_URL_CHARACTERS.fullmatch(url))


def is_valid_redirect_uri(url: object) -> bool:
    """Whether a client may use this redirect URI: https, loopback, or a scheme that opens an app on the device."""
    if not isinstance(url, str) or not is_plain_url(url):
        return False
    private = _PRIVATE_SCHEME_URL.fullmatch(url)
    return is_secure_url(url) or bool(private and not _FORBIDDEN_SCHEMES.fullmatch(private[1]))


def redirect_matches(registered: str, requested: str, *, any_port: bool = True) -> bool:
    """Whether a requested redirect URI matches a registered one. All loopback hosts count as the same host.

    A native app listens on whichever loopback port is free (RFC 8252, section 7.3), so the port may differ too.
    """
    if not is_valid_redirect_uri(requested):
        return False
    registered_match, requested_match = _WEB_URL.fullmatch(registered), _WEB_URL.fullmatch(requested)
    if registered_match and requested_match and is_loopback(registered) and is_loopback(requested):
        return registered_match.group(1, 4) == requested_match.group(1, 4) and (
            any_port or registered_match[3] == requested_match[3]
        )
    return registered == requested


def return_host(url: str) -> str:
    """Returns a redirect URI's destination for display: its host and port, or a private scheme like `cursor://`."""
    origin = origin_of(url)
    return origin.partition("://")[2] if origin else url.partition(":")[0].lower() + "://"


def host_of(url: str) -> str | None:
    """Returns the host of a web URL. Returns None for a URL that leads to an app on the user's device."""
    return None if origin_of(url) is None or is_loopback(url) else return_host(url)


def with_query(url: str, **params: str | None) -> str:
    query = urlencode({name: value for name, value in params.items() if value is not None})
    return f"{url}{'&' if '?' in url else '?'}{query}"
