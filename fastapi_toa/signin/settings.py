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
from .addresses import ANY_ORIGIN, is_protected, origin_of

if TYPE_CHECKING:
    from sqlalchemy import URL

    from .store.database import Database
    from .store.grants import Store
    from .store.results import ActivityEntry, GrantInfo

# Where Claude, ChatGPT, Cursor and VS Code publish their documents.
_KNOWN_HOSTS = ("https://claude.ai", "https://chatgpt.com", "https://cursor.com", "https://vscode.dev")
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
    """Lets users connect an agent with the login that the app already has. Pass it as `OAuth(issuer=...)`.

    `subject`, `grantable` and `display_name` are FastAPI dependencies. Give exactly one of `password_path` and
    `login_url`. `logo` is the path of an image file. Needs the `signin` extra.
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
    client_document_origins: Iterable[str] = _KNOWN_HOSTS
    registration: bool = True
    grant_lifetime: timedelta = timedelta(days=30)
    refresh_grace: timedelta = timedelta(minutes=5)
    path: str = "/oauth"
    # The OAuth settings that use this SignIn, by their URLs. An app factory may use one SignIn many times.
    _served: dict[tuple[str, ...], OAuthConfig] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not all(map(find_spec, _REQUIRED_MODULES)):
            raise ConfigurationError("SignIn needs SQLAlchemy and Jinja2. Install fastapi-toa[signin].")
        optional = [each for each in (self.grantable, self.display_name) if each is not None]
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
            raise ConfigurationError(f"SignIn(path={self.path!r}): give a literal path that starts with '/'.")
        self._check_login()
        if self.logo is not None:
            object.__setattr__(self, "logo", _logo_file(self.logo))
        object.__setattr__(self, "path", self.path.rstrip("/"))
        origins = tuple(map(_document_origin, as_names(self.client_document_origins)))
        object.__setattr__(self, "client_document_origins", origins)

    def _check_login(self) -> None:
        if (self.password_path is None) == (self.login_url is None):
            raise ConfigurationError(
                "SignIn takes exactly one of password_path= (the app's password route) and login_url= (its login page)."
            )
        url = self.login_url
        if url is not None and not (re.fullmatch("[!-~]+", url) and (re.match(r"/(?![/\\])", url) or origin_of(url))):
            raise ConfigurationError(
                f"SignIn(login_url={url!r}): give a path or a full URL, percent-encoded, like '/login?next={{next}}'."
            )

    @property
    def logo_type(self) -> str | None:
        """The media type of `logo`."""
        return None if self.logo is None else _IMAGE_TYPES[Path(self.logo).suffix.lower()]

    async def revoke(self, subject: str, client_id: str | None = None, *, resource: str | None = None) -> int:
        """End a user's grants, or those for one client, and sign the user out. Returns the number of grants.

        With several resources, `resource` is the URL of the user's tenant. Raises if the store cannot be reached.
        The grants may then still be live.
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
        """The live grants of one user, or of all users, newest first. `resource` is as for `revoke`."""
        if subject is not None:
            _check_subject("grants", subject)
        found = [grant for store in self._stores("grants", resource) for grant in await store.grants(subject)]
        return sorted(found, key=lambda grant: grant.created_at, reverse=True)

    async def activity(
        self, subject: str | None = None, limit: int = 100, *, resource: str | None = None
    ) -> list[ActivityEntry]:
        """The writes of one user's agents, or of all agents, newest first. `resource` is as for `revoke`."""
        if subject is not None:
            _check_subject("activity", subject)
        if not isinstance(limit, int) or limit < 0:
            raise ValueError(f"activity takes a limit of zero or more, not {limit!r}.")
        found = [each for store in self._stores("activity", resource) for each in await store.activity(subject, limit)]
        return sorted(found, key=lambda entry: entry.at, reverse=True)[:limit]

    @cached_property
    def _database(self) -> Database:
        from .store.database import Database

        return Database(self.store)

    def _stores(self, method: str, resource: str | None) -> list[Store]:
        """The store for `resource`. Without tenants, one store for each app that uses this SignIn."""
        from .store.grants import Store

        served = list(self._served.values())
        if not served:
            raise ConfigurationError(f"No app uses this SignIn yet. Call include_toa with it before {method}.")
        known = ", ".join(url for oauth in served for url in oauth.urls)
        if resource is None and any(oauth.has_several for oauth in served):
            raise TypeError(f"{method} needs resource=, the URL of one tenant, since this SignIn serves {known}.")
        urls = [oauth.url if resource is None else oauth.url_named(str(resource)) for oauth in served]
        if not any(urls):
            raise ValueError(f"{method} was given resource={resource!r}. Give the URL of one tenant of {known}.")
        return [Store(self._database, url) for url in dict.fromkeys(url.rstrip("/") for url in urls if url)]


def attach(sign_in: SignIn, oauth: OAuthConfig) -> Database:
    """Lets `revoke`, `grants` and `activity` reach these resources, and returns the database that they use."""
    database = sign_in._database
    sign_in._served[oauth.urls] = oauth
    return database


def _check_subject(method: str, subject: object) -> None:
    if not isinstance(subject, str):
        raise TypeError(
            f"{method} takes the user's id as a str, as SignIn's subject= returns it, not a {type(subject).__name__}."
        )


def _logo_file(given: object) -> Path:
    path = Path(given) if isinstance(given, str | os.PathLike) else None
    if path is None or path.suffix.lower() not in _IMAGE_TYPES or not os.path.isfile(path):
        raise ConfigurationError(
            f"SignIn(logo={given!r}): give the path of an image file that exists, and not a URL. "
            f"Its name ends in one of {', '.join(_IMAGE_TYPES)}."
        )
    return path.absolute()


def _document_origin(given: str) -> str:
    if given == ANY_ORIGIN:
        return given
    origin = origin_of(given)
    if origin is None or not is_protected(origin) or not re.fullmatch("[^/]+//[^/?#]+/?", given):
        raise ConfigurationError(
            f"client_document_origins has {given!r}. Give origins with no path, such as 'https://claude.ai', "
            "or '*' for every public https address. "
            "Only localhost, 127.0.0.1 and [::1] may use http."
        )
    return origin
