"""The settings of `include_toa`, and the checks that do not need the routes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from starlette.middleware import Middleware
from starlette.types import Scope

from .core.headers import can_be_argument
from .core.limits import Limits
from .core.problems import ConfigurationError, Notice
from .core.sealing import SecretKeys
from .http.request import is_from_this_machine
from .oauth.config import OAuthConfig
from .routes.registry import Catalog
from .routes.selection import Choices, Selection


@dataclass(frozen=True, kw_only=True)
class Settings:
    rpc: str | None
    mcp: str | None
    discovery: str | None
    # None if `procedures=` was not given.
    procedures: Selection | None
    tools: Selection
    search: Selection | None
    # Whether `search=True` was given.
    confirms_by_default: bool
    views: bool
    survey_path: str
    survey_prefixes: tuple[str, ...]
    is_guard: Callable[[Any], bool | None] | None
    header_arguments: frozenset[str]
    oauth: OAuthConfig | None
    secret_keys: SecretKeys | None
    instructions: str | None
    origins: frozenset[str]
    middleware: tuple[Middleware, ...]
    limits: Limits

    def __post_init__(self) -> None:
        for keyword in ("rpc", "mcp", "discovery", "survey_path"):
            path = getattr(self, keyword)
            if path is not None and (not isinstance(path, str) or not path.startswith("/") or "{" in path):
                raise ConfigurationError(f"{keyword}={path!r} is not valid. Give a literal path that starts with '/'.")
        for prefix in self.survey_prefixes:
            if not prefix.startswith("/") or "{" in prefix:
                raise ConfigurationError(f"survey_prefixes has {prefix!r}. Give literal paths that start with '/'.")
        paths = [path.rstrip("/") for path in (self.rpc, self.mcp, self.discovery) if path]
        if len(set(paths)) < len(paths):
            raise ConfigurationError("rpc=, mcp= and discovery= each need a path of their own.")
        if self.oauth and not self.mcp:
            raise ConfigurationError("oauth= protects the MCP endpoint, but mcp= turns it off. Remove one of them.")
        if type(self.views) is not bool:
            raise ConfigurationError(f"views={self.views!r} is not valid. Give True or False.")
        if self.confirms_by_default and self.mcp and self.secret_keys is None:
            raise ConfigurationError(
                "search=True asks the user before each delete, and needs a key to verify the answer on any worker. "
                "Pass secret_key= to include_toa, with random text of 32 characters or more."
            )
        for name in self.header_arguments:
            if not can_be_argument(name):
                raise ConfigurationError(
                    f"header_arguments names {name!r}, which identifies the caller or controls how the request is "
                    "sent. No argument may set it, so remove it from header_arguments."
                )

    def serves_procedures_to(self, scope: Scope) -> bool:
        """Whether this request may call and list procedures. Without `procedures=`, only this machine may.

        A proxy or a parent app may guard routes by path, and cannot see inside `/rpc`.
        """
        return self.procedures is not None or is_from_this_machine(scope)

    def notices(self, catalog: Catalog) -> Iterator[Notice]:
        if self.rpc and self.procedures is None:
            yield Notice(
                "procedures-not-chosen",
                f"fastapi_toa serves {self.rpc} only to this machine. To serve others, pass procedures= to include_toa "
                "(True, a list or a function). To turn it off, pass rpc=None.",
            )

    @property
    def own_paths(self) -> dict[str, str]:
        """Maps each path that fastapi_toa serves, without a trailing slash, to the keyword that enables it."""
        views = {"rpc": self.rpc, "mcp": self.mcp, "discovery": self.discovery}
        paths = {path.rstrip("/"): keyword for keyword, path in views.items() if path}
        if self.oauth and self.mcp:
            paths |= dict.fromkeys(self.oauth.metadata_paths(self.mcp), "oauth")
        return paths

    @property
    def choices(self) -> Choices:
        oauth = self.oauth
        return Choices(
            procedures=(lambda operation: True) if self.procedures is None else self.procedures,
            tools=self.tools,
            search=self.search,
            confirms_by_default=self.confirms_by_default,
            has_views=self.views,
            serves_procedures=bool(self.rpc),
            serves_tools=bool(self.mcp),
            header_arguments=self.header_arguments,
            own_paths=self.own_paths,
            has_oauth=oauth is not None,
            has_secret_key=self.secret_keys is not None,
            read_scope=oauth.read_scope if oauth else None,
            write_scope=oauth.write_scope if oauth else None,
        )
