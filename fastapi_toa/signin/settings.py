"""The `SignIn` settings, and the checks that do not need the app."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.names import as_names
from ..core.problems import ConfigurationError
from ..oauth.config import OAuthConfig
from ..oauth.settings import OwnIssuer
from .addresses import ANY_ORIGIN, is_secure_url, origin_of
from .declared import OAuthClient

if TYPE_CHECKING:
    from sqlalchemy import URL

    from .store.database import Database
    from .store.grants import Store
    from .store.results import ActivityEntry, GrantInfo

# Where Claude, ChatGPT, Cursor and VS Code publish their documents.
_DEFAULT_DOCUMENT_ORIGINS = ("https://claude.ai", "https://chatgpt.com", "https://cursor.com", "https://vscode.dev")
_REQUIRED_MODULES = ("sqlalchemy", "jinja2")
# Not `mimetypes`, whose results depend on the machine.
_IMAGE_TYPES = {
    ".avif": "image/avif",
    ".gif": "image/gif",
    ".ico": "image/x-icon",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class SignIn(OwnIssuer):
    """Lets users connect an agent with the login that the app already has. Give it to `OAuth(issuer=...)`.

    Needs the `signin` extra. Give exactly one of `password_path` and `login_url`.

    Args:
        subject: A dependency that returns the signed-in user's id as a string, or rejects the request. An id must never
            be reused for another user.
        store: The SQLAlchemy URL of the SQLite or PostgreSQL database that stores clients, grants and tokens.
        password_path: The path of the app's POST route that takes a name and `password`, and returns a token.
        login_url: The path or URL of the app's login page. `{next}` is replaced with the URL to return to.
        grantable: A dependency that returns the scopes that the user may grant. Without it, a user may grant
            `read_scope` and `write_scope`, and `SignedToken` signs no scope.
        display_name: A dependency that returns the name that the pages show for the user.
        app_name: The heading of the pages. Defaults to the app's title.
        logo: The path of an image file to show on the pages.
        scope_descriptions: The text that the consent page shows for each scope. Defaults to the descriptions in the
            app's security scheme.
        client_document_origins: The origins from which client metadata documents are fetched. `"*"` adds every public
            https origin.
        clients: The clients that you declare, each an `OAuthClient`. They also work with `registration=False`.
        registration: Whether clients may register themselves.
        grant_lifetime: How long a grant lasts. Refreshing does not extend a grant.
        refresh_grace: How long a used refresh token still returns its successor, for clients that share a token.
        path: The path under which the pages and endpoints are served.
    """

    subject: Callable[..., Any]
    store: str | URL = field(repr=False)
    password_path: str | None = None
    login_url: str | None = None
    grantable: Callable[..., Any] | None = None
    display_name: Callable[..., Any] | None = None
    app_name: str | None = None
    logo: str | os.PathLike[str] | None = None
    scope_descriptions: Mapping[str, str] | None = None
    client_document_origins: Iterable[str] = _DEFAULT_DOCUMENT_ORIGINS
    clients: Iterable[OAuthClient] = ()
    registration: bool = True
    grant_lifetime: timedelta = timedelta(days=30)
    refresh_grace: timedelta = timedelta(minutes=5)
    path: str = "/oauth"
    # The OAuth settings that use this SignIn, by their URLs. An app factory may use one SignIn many times.
    _oauth_configs: dict[tuple[str, ...], OAuthConfig] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not all(map(find_spec, _REQUIRED_MODULES)):
            raise ConfigurationError("SignIn needs SQLAlchemy and Jinja2. Install fastapi-toa[signin].")
        optional = [dependency for dependency in (self.grantable, self.display_name) if dependency is not None]
        if not all(map(callable, (self.subject, *optional))):
            raise ConfigurationError(
                "SignIn's subject=, grantable= and display_name= each take a function, without Depends()."
            )
        if self.app_name is not None and not (isinstance(self.app_name, str) and self.app_name.strip()):
            raise ConfigurationError(
                "SignIn(app_name=...) takes a non-empty string, which is the heading of the pages."
            )
        if not isinstance(self.refresh_grace, timedelta) or self.refresh_grace < timedelta(0):
            raise ConfigurationError("SignIn(refresh_grace=...) takes a datetime.timedelta of zero or more.")
        if not isinstance(self.grant_lifetime, timedelta) or self.grant_lifetime <= timedelta(0):
            raise ConfigurationError("SignIn(grant_lifetime=...) takes a datetime.timedelta above zero.")
        if not re.fullmatch(r"(/[\w.~-]+)*/?", self.path, re.ASCII):
            raise ConfigurationError(
                f"SignIn(path={self.path!r}) is not valid. Give a literal path that starts with '/'."
            )
        self._check_login()
        if self.logo is not None:
            object.__setattr__(self, "logo", _logo_file(self.logo))
        object.__setattr__(self, "path", self.path.rstrip("/"))
        origins = tuple(map(_document_origin, as_names(self.client_document_origins)))
        object.__setattr__(self, "client_document_origins", origins)
        object.__setattr__(self, "clients", _declared_clients(self.clients))

    def _check_login(self) -> None:
        if (self.password_path is None) == (self.login_url is None):
            raise ConfigurationError(
                "SignIn takes exactly one of password_path= (the app's password route) and login_url= (its login page)."
            )
        url = self.login_url
        if url is not None and not _is_path_or_url(url):
            raise ConfigurationError(
                f"SignIn(login_url={url!r}): give a path or a full URL, percent-encoded, like '/login?next={{next}}'."
            )

    @property
    def logo_type(self) -> str | None:
        """The media type of `logo`."""
        return None if self.logo is None else _IMAGE_TYPES[Path(self.logo).suffix.lower()]

    async def revoke(self, subject: str, client_id: str | None = None, *, resource: str | None = None) -> int:
        """Ends a user's grants, or those for one client, and signs the user out. Returns the number of grants.

        With several resources, `resource` is the URL of the user's tenant. Raises if the store cannot be reached, in
        which case the grants may still be live.
        """
        from .store.grants import audit_grant_end

        _check_subject("revoke", subject)
        count = 0
        for store in self._stores("revoke", resource):
            for grant in await store.end_all(subject, client_id):
                audit_grant_end(grant, "revoked")
                count += 1
        return count

    async def grants(self, subject: str | None = None, *, resource: str | None = None) -> list[GrantInfo]:
        """Returns the live grants of one user, or of all users, newest first. `resource` is as for `revoke`."""
        if subject is not None:
            _check_subject("grants", subject)
        found = [grant for store in self._stores("grants", resource) for grant in await store.grants(subject)]
        return sorted(found, key=lambda grant: grant.created_at, reverse=True)

    async def activity(
        self, subject: str | None = None, limit: int = 100, *, resource: str | None = None
    ) -> list[ActivityEntry]:
        """Returns the writes of one user's agents, or all agents, newest first. `resource` is as for `revoke`."""
        if subject is not None:
            _check_subject("activity", subject)
        if not isinstance(limit, int) or limit < 0:
            raise ValueError(f"activity takes a limit of zero or more, not {limit!r}.")
        found = [
            entry for store in self._stores("activity", resource) for entry in await store.activity(subject, limit)
        ]
        return sorted(found, key=lambda entry: entry.at, reverse=True)[:limit]

    @cached_property
    def _database(self) -> Database:
        from .store.database import Database

        return Database(self.store)

    def _stores(self, method: str, resource: str | None) -> list[Store]:
        """Returns the store for `resource`. Without tenants, returns a store for each app that uses this SignIn."""
        from .store.grants import Store

        configs = list(self._oauth_configs.values())
        if not configs:
            raise ConfigurationError(f"No app uses this SignIn yet. Call include_toa with it before {method}.")
        known_urls = ", ".join(url for oauth in configs for url in oauth.urls)
        if resource is None and any(oauth.has_multiple_resources for oauth in configs):
            raise TypeError(f"{method} needs resource=, the URL of one tenant, since this SignIn serves {known_urls}.")
        urls = [oauth.url if resource is None else oauth.find_resource_url(str(resource)) for oauth in configs]
        if not any(urls):
            raise ValueError(f"{method} was given resource={resource!r}. Give the URL of one tenant of {known_urls}.")
        unique_urls = dict.fromkeys(url.rstrip("/") for url in urls if url)
        return [Store(self._database, url) for url in unique_urls]


def attach(sign_in: SignIn, oauth: OAuthConfig) -> Database:
    """Lets `revoke`, `grants` and `activity` reach these resources, and returns the database that they use."""
    database = sign_in._database
    sign_in._oauth_configs[oauth.urls] = oauth
    return database


def _check_subject(method: str, subject: object) -> None:
    if not isinstance(subject, str):
        raise TypeError(
            f"{method} takes the user's id as a str, as SignIn's subject= returns it, not a {type(subject).__name__}."
        )


def _declared_clients(value: object) -> tuple[OAuthClient, ...]:
    clients = tuple(value) if isinstance(value, Iterable) else None
    if clients is None or not all(isinstance(client, OAuthClient) for client in clients):
        raise ConfigurationError("SignIn(clients=...) takes a list of OAuthClient objects.")
    ids = [client.id for client in clients]
    for client_id in ids:
        if ids.count(client_id) > 1:
            raise ConfigurationError(
                f"SignIn(clients=...) has the id {client_id!r} twice. To rotate a secret, give one client a list."
            )
    return clients


def _is_path_or_url(url: str) -> bool:
    # A browser reads what follows `//` or `/\` as a host.
    is_path = re.match(r"/(?![/\\])", url)
    return bool(re.fullmatch("[!-~]+", url) and (is_path or origin_of(url)))


def _logo_file(value: object) -> Path:
    path = Path(value) if isinstance(value, str | os.PathLike) else None
    if path is None or path.suffix.lower() not in _IMAGE_TYPES or not os.path.isfile(path):
        raise ConfigurationError(
            f"SignIn(logo={value!r}): give the path of an image file that exists, and not a URL. "
            f"Its name ends in one of {', '.join(_IMAGE_TYPES)}."
        )
    return path.absolute()


def _document_origin(value: str) -> str:
    if value == ANY_ORIGIN:
        return value
    origin = origin_of(value)
    if origin is None or not is_secure_url(origin) or not re.fullmatch("[^/]+//[^/?#]+/?", value):
        raise ConfigurationError(
            f"client_document_origins has {value!r}. Give origins with no path, such as 'https://claude.ai', "
            "or '*' for every public https address. "
            "Only localhost, 127.0.0.1 and [::1] may use http."
        )
    return origin
