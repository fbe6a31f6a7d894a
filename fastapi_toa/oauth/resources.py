"""Compares the URLs of an MCP endpoint, and finds the URL that matches a request's `Host` header."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast
from urllib.parse import urlsplit

from ..core.problems import ConfigurationError, Problem, excerpt
from ..http.request import OuterRequest

T = TypeVar("T")

MAX_CACHED_TENANTS = 1024
_LABEL = "([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def canonical(audience: str) -> str:
    """Lowercases a URL's host, and removes a default port and trailing slash. Other names are unchanged."""
    scheme, separator, rest = audience.partition("://")
    if not separator:
        return audience
    host, slash, path = rest.partition("/")
    scheme = scheme.lower()
    return f"{scheme}://{host.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ''))}{slash}{path}".rstrip("/")


def without_query(url: str) -> str:
    """Removes a URL's query. Some clients copy the MCP URL's query into `resource`, but mean the same endpoint."""
    return url if "#" in url else url.partition("?")[0]


def host_header_for(url: str) -> str:
    """Returns the `Host` header of a request for this URL."""
    return canonical(url).partition("://")[2].partition("/")[0]


def as_urls(resource: str | Sequence[str]) -> tuple[str, ...]:
    """Returns the URLs in `OAuth.resource`. `OAuth` has already converted any list to a tuple."""
    return resource if isinstance(resource, tuple) else (cast(str, resource),)


class Resources:
    """A set of resource URLs, each with a different host. A `*` in a host matches any one label."""

    def __init__(self, urls: Sequence[str], audiences: Iterable[str] = ()) -> None:
        self.has_multiple_resources = len(urls) > 1 or "*" in urlsplit(urls[0]).netloc
        self._audiences = set(map(canonical, audiences))
        self._exact: dict[str, str] = {}
        self._patterns: list[tuple[re.Pattern[str], str]] = []
        if len(set(map(host_header_for, urls))) < len(urls):
            raise ConfigurationError(
                "OAuth(resource=...) has two URLs with the same host. The Host header selects the resource, "
                "so give each URL its own host."
            )
        for url in urls:
            host, port = host_header_for(url), _DEFAULT_PORTS[urlsplit(url).scheme]
            spellings = [host] if re.search(r":\d+$", host) else [host, host + port]
            if "*" not in host:
                self._exact |= dict.fromkeys(spellings, url)
            elif url.count("*") == 1 and "*" in host.split(".")[:-1]:
                pattern = "|".join(re.escape(spelling).replace(r"\*", _LABEL) for spelling in spellings)
                self._patterns.append((re.compile(pattern), url))
            else:
                raise ConfigurationError(
                    f"OAuth(resource={url!r}): `*` stands for one whole label, as in 'https://*.example.com/mcp'."
                )

    def at_host(self, host: str) -> str | None:
        """Returns the URL that a `Host` header selects, with any `*` filled in."""
        host = host.lower()
        if url := self._exact.get(host):
            return url
        for pattern, url in self._patterns:
            if match := pattern.fullmatch(host):
                return url.replace("*", "".join(match.groups("")))
        return None

    def named_by(self, name: str) -> str | None:
        """Returns the resource URL that is equivalent to `name`, if there is one."""
        name = without_query(name)
        url = self.at_host(host_header_for(name))
        return url if url and canonical(url) == canonical(name) else None

    def is_audience(self, claim: Any) -> bool:
        """Whether an `aud` claim matches one of `audiences`, or the endpoint's URL if there are no `audiences`."""
        if not self._audiences:
            return self.is_resource(claim)
        spellings = (spelling for name in _audience_list(claim) for spelling in (name, without_query(name)))
        return not self._audiences.isdisjoint(map(canonical, spellings))

    def is_resource(self, claim: Any) -> bool:
        """Whether an `aud` claim names this endpoint by its URL."""
        return any(map(self.named_by, _audience_list(claim)))


class PerResource(Generic[T]):
    """Holds one object for each resource, built from the resource's URL on first use.

    With a `*` pattern anyone can make up hosts, so only the most recently used objects are cached.
    """

    def __init__(self, resources: Resources | str, build: Callable[[str], T]) -> None:
        """If `resources` is a single URL, that resource serves every request, whatever its `Host`."""
        self.at = functools.lru_cache(MAX_CACHED_TENANTS)(build)
        self._resources = resources

    def pick(self, outer: OuterRequest) -> T:
        """Returns the object for the request's host. Raises a 404 Problem if the host matches no resource."""
        if isinstance(self._resources, str):
            return self.at(self._resources)
        host = outer.header(b"host")
        if url := self._resources.at_host(host):
            return self.at(url)
        raise Problem(404, f"Nothing is served at the host {excerpt(host)!r}.", code="unknown_host")


def _audience_list(claim: Any) -> list[str]:
    values = claim if isinstance(claim, list) else [claim]
    return [value for value in values if isinstance(value, str)]
