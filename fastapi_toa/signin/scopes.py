"""Which scopes are offered, how they are described, and which of them a user may grant."""

from collections.abc import Callable, Collection, Iterable, Iterator

from fastapi.openapi.models import OAuth2
from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.problems import ConfigurationError, Notice
from ..oauth.config import OAuthConfig
from ..routes.registry import Catalog
from ..tools.labels import name_as_words
from .settings import SignIn


class Scopes:
    """The scopes of one app. `added` returns those that the tools, prompts and resources on `toa.mcp` need."""

    def __init__(self, oauth: OAuthConfig, sign_in: SignIn, added: Callable[[], Collection[str]]) -> None:
        self._oauth = oauth
        self._sign_in = sign_in
        self.with_implied = oauth.with_implied
        # The scopes that a user may grant if the app has no `grantable`.
        self.defaults = frozenset(filter(None, (oauth.read_scope, oauth.write_scope)))
        self.added = added
        self._route_scopes: set[str] = set()
        self._descriptions: dict[str, str] = {}

    @property
    def needed(self) -> list[str]:
        """The scopes that the app's tools need. Not cached, since a tool can be added to `toa.mcp` at any time."""
        return sorted({*self._route_scopes, *self.added()})

    @property
    def known(self) -> frozenset[str]:
        """All scopes that a client may ask for."""
        return self.with_implied({*self.needed, *self.defaults, *self._oauth.implies})

    def read(self, catalog: Catalog) -> list[Notice]:
        """Updates the scopes from a new catalog of the app's routes. Raises ConfigurationError for a bad set-up."""
        self._check(catalog)
        self._route_scopes = {
            scope for operation in catalog.operations if operation.tool for scope in operation.tool.scopes
        }
        needed = set(self.needed)
        self._descriptions = {
            self._oauth.read_scope or "": "See your data",
            self._oauth.write_scope or "": "Make changes for you",
            **dict(_declared_scopes(catalog)),
            **(self._sign_in.scope_descriptions or {}),
        }
        if self._sign_in.grantable:
            return []
        ungrantable = needed - set(self.filter_grantable(needed, self.defaults))
        message = "Nobody can grant {!r}, since it implies a scope that needs SignIn(grantable=...)."
        return [Notice("ungrantable-scope", message.format(scope)) for scope in sorted(ungrantable)]

    def offered(self, requested: str | None) -> list[str]:
        """Returns the scopes that the consent page offers for a request's `scope` parameter."""
        return sorted(self.known.intersection((requested or "").split())) or self.needed

    def filter_grantable(self, scopes: Iterable[str], grantable: Collection[str]) -> list[str]:
        """Returns the scopes that are grantable, and that imply only grantable scopes."""
        return [scope for scope in scopes if self.with_implied([scope]).issubset(grantable)]

    def describe(self, scope: str) -> str:
        """Returns the words that the pages show for a scope. A scope that is a URL is named by its last segment."""
        name = scope.rstrip("/").rpartition("/")[2] if "://" in scope else scope
        return self._descriptions.get(scope) or name_as_words(name)

    def _check(self, catalog: Catalog) -> None:
        for operation in catalog.operations:
            if not (tool := operation.tool):
                continue
            if not tool.scopes:
                raise ConfigurationError(
                    f"The tool {tool.name} ({operation}) needs no scope, so a user could not withhold it. "
                    "Set OAuth's read_scope and write_scope, or give it @tool(scopes=...)."
                )
            extra_scopes = operation.scopes or sorted(set(tool.scopes) - self.defaults)
            if extra_scopes and not self._sign_in.grantable:
                raise ConfigurationError(
                    f"The tool {tool.name} ({operation}) needs the scope {extra_scopes[0]!r}, and only the app knows "
                    "who holds that. Give SignIn(grantable=...) a dependency that returns a user's scopes."
                )
        extra_scopes = sorted(set(self.added()) - self.defaults)
        if extra_scopes and not self._sign_in.grantable:
            raise ConfigurationError(
                f"An auth= on toa.mcp needs the scope {extra_scopes[0]!r}, and only the app knows who holds that. "
                "Give SignIn(grantable=...) a dependency that returns a user's scopes."
            )


def _declared_scopes(catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Yields each scope and its description from the app's OAuth2 security schemes."""
    routes = (node.route for node in catalog.routes.walk() if isinstance(node.route, APIRoute))
    dependants = map(fastapi_compat.dependant_of, routes)
    dependencies = (
        dependency for dependant in dependants for dependency in fastapi_compat.walk_dependencies(dependant)
    )
    for scheme in dict.fromkeys(map(fastapi_compat.security_scheme_of, dependencies)):
        if scheme and isinstance(scheme.model, OAuth2):
            for flow in scheme.model.flows.model_dump(exclude_none=True).values():
                yield from flow.get("scopes", {}).items()
