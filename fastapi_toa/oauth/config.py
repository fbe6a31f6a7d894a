"""The `OAuth` settings, and the values that the package derives from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

from .resources import PerResource, Resources, as_urls
from .settings import OAuth

T = TypeVar("T")

WELL_KNOWN = "/.well-known/oauth-protected-resource"


class OAuthConfig(OAuth):
    """The package's own copy of an app's `OAuth`. Its methods are not public."""

    @classmethod
    def of(cls, oauth: OAuth) -> OAuthConfig:
        return cls(**{field.name: getattr(oauth, field.name) for field in fields(OAuth)})

    @cached_property
    def urls(self) -> tuple[str, ...]:
        """The URLs in `resource`."""
        return as_urls(self.resource)

    @cached_property
    def url(self) -> str:
        """The endpoint's URL. With tenants, call `at` first, or this is the first URL and may contain a `*`."""
        return self.urls[0]

    @cached_property
    def _resources(self) -> Resources:
        return Resources(self.urls, self.audiences)

    @property
    def has_multiple_resources(self) -> bool:
        """Whether there is more than one resource."""
        return self._resources.has_multiple_resources

    @property
    def has_tenants(self) -> bool:
        """Whether the `Host` header selects the resource. This is true even for a list of one URL."""
        return self.has_multiple_resources or not isinstance(self.resource, str)

    def at(self, url: str) -> OAuthConfig:
        """Returns these settings, narrowed to one resource."""
        return replace(self, resource=(url,)) if self.has_tenants else self

    def per_resource(self, build: Callable[[str], T]) -> PerResource[T]:
        return PerResource(self._resources if self.has_tenants else self.url, build)

    def find_resource_url(self, name: str) -> str | None:
        """Returns the resource URL that is equivalent to `name`, with any `*` filled in."""
        return self._resources.named_by(name)

    def accepts_audience(self, audience: Any) -> bool:
        """Whether an `aud` claim matches one of `audiences`, or the endpoint's URL if there are no `audiences`."""
        return self._resources.is_audience(audience)

    def is_resource(self, audience: Any) -> bool:
        """Whether an `aud` claim names this endpoint by its URL."""
        return self._resources.is_resource(audience)

    def with_implied(self, scopes: Iterable[str]) -> frozenset[str]:
        """Returns the scopes, plus every scope that they imply, directly or indirectly."""
        found = frozenset(scopes)
        while self.implies:
            implied = {narrow for broad in found for narrow in self.implies.get(broad, ())}
            if implied <= found:
                break
            found |= implied
        return found

    def is_our_issuer(self, issuer: Any) -> bool:
        return isinstance(issuer, str) and issuer.rstrip("/") == self.issuer_url.rstrip("/")

    @property
    def issuer_url(self) -> str:
        """The URL of the external issuer."""
        return str(self.issuer)

    @property
    def origin(self) -> str:
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc}".lower()

    def metadata_paths(self, mcp_path: str) -> list[str]:
        """Returns the paths at which clients look for the resource's metadata."""
        resource_paths = [urlsplit(url).path for url in self.urls]
        return [WELL_KNOWN + path.rstrip("/") for path in ("", mcp_path, *resource_paths)]

    def prefix(self, mcp_path: str) -> str:
        """Returns the path prefix that comes before the app's own paths in the resource's URL."""
        path, suffix = urlsplit(self.url).path.rstrip("/"), mcp_path.rstrip("/")
        return path.removesuffix(suffix) if path.endswith(suffix) else ""

    def metadata_url(self, mcp_path: str) -> str:
        """Returns the metadata URL for a challenge. It includes any prefix, since the app may not serve the root."""
        prefix = self.prefix(mcp_path)
        return self.origin + prefix + WELL_KNOWN + urlsplit(self.url).path.rstrip("/").removeprefix(prefix)
