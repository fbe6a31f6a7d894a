"""The `OAuth` settings, with all that the package derives from them."""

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
        """The endpoint's URL. With tenants, take it from `at`: here it is the first, and may hold a `*`."""
        return self.urls[0]

    @cached_property
    def _resources(self) -> Resources:
        return Resources(self.urls, self.audiences)

    @property
    def has_several(self) -> bool:
        """Whether there is more than one resource."""
        return self._resources.has_several

    @property
    def has_tenants(self) -> bool:
        """Whether `Host` picks the resource, as it does even from a list of one."""
        return self.has_several or not isinstance(self.resource, str)

    def at(self, url: str) -> OAuthConfig:
        """These settings for one of the resources alone."""
        return replace(self, resource=(url,)) if self.has_tenants else self

    def per_resource(self, build: Callable[[str], T]) -> PerResource[T]:
        return PerResource(self._resources if self.has_tenants else self.url, build)

    def url_named(self, name: str) -> str | None:
        """The resource's URL of which `name` is a spelling, with any `*` filled in."""
        return self._resources.named_by(name)

    def is_for_us(self, audience: Any) -> bool:
        """Whether the value of an `aud` claim names this endpoint: by one of `audiences`, or else by its URL."""
        return self._resources.is_audience(audience)

    def is_resource(self, audience: Any) -> bool:
        """Whether it names the endpoint by its URL."""
        return self._resources.is_resource(audience)

    def with_implied(self, scopes: Iterable[str]) -> frozenset[str]:
        """The scopes, and all that they imply by `implies`."""
        found = frozenset(scopes)
        while self.implies and (more := {narrow for broad in found for narrow in self.implies.get(broad, ())} - found):
            found |= more
        return found

    def is_our_issuer(self, issuer: Any) -> bool:
        return isinstance(issuer, str) and issuer.rstrip("/") == self.issuer_url.rstrip("/")

    @property
    def issuer_url(self) -> str:
        """The URL of an issuer that stands outside the app."""
        return str(self.issuer)

    @property
    def origin(self) -> str:
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc}".lower()

    def metadata_paths(self, mcp_path: str) -> list[str]:
        """The paths at which clients look for the resource's metadata."""
        return [WELL_KNOWN + path.rstrip("/") for path in ("", mcp_path, *(urlsplit(url).path for url in self.urls))]

    def prefix(self, mcp_path: str) -> str:
        """What stands before the app's own paths in the resource's URL."""
        path, own = urlsplit(self.url).path.rstrip("/"), mcp_path.rstrip("/")
        return path.removesuffix(own) if path.endswith(own) else ""

    def metadata_url(self, mcp_path: str) -> str:
        """The metadata's address in a challenge. It stays inside any prefix, as the host's root may not be ours."""
        prefix = self.prefix(mcp_path)
        return self.origin + prefix + WELL_KNOWN + urlsplit(self.url).path.rstrip("/").removeprefix(prefix)
