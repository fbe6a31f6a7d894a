"""Which scopes are offered, what they mean, and which of them a person may grant."""

from collections.abc import Callable, Collection, Iterable, Iterator

from fastapi.openapi.models import OAuth2
from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.problems import ConfigurationError, Notice
from ..oauth.config import OAuthConfig
from ..routes.registry import Catalog
from .settings import SignIn


class Scopes:
    """The scopes of one app. `added` returns those that the tools, prompts and resources on `toa.mcp` need."""

    def __init__(self, oauth: OAuthConfig, sign_in: SignIn, added: Callable[[], Collection[str]]) -> None:
        self._oauth = oauth
        self._sign_in = sign_in
        self.with_implied = oauth.with_implied
        # What a person may grant where the app does not say.
        self.defaults = frozenset(filter(None, (oauth.read_scope, oauth.write_scope)))
        self.added = added
        self._of_routes: set[str] = set()
        self._descriptions: dict[str, str] = {}

    @property
    def needed(self) -> list[str]:
        """The scopes that something needs. Not cached, since a tool can be added to `toa.mcp` at any time."""
        return sorted({*self._of_routes, *self.added()})

    @property
    def known(self) -> frozenset[str]:
        """All scopes that a client may ask for."""
        return self.with_implied({*self.needed, *self.defaults, *self._oauth.implies})

    def read(self, catalog: Catalog) -> list[Notice]:
        """Takes up a new reading of the app, or refuses it."""
        self._check(catalog)
        self._of_routes = {scope for each in catalog.operations if each.tool for scope in each.tool.scopes}
        needed = set(self.needed)
        self._descriptions = {
            self._oauth.read_scope or "": "See your data",
            self._oauth.write_scope or "": "Make changes for you",
            **dict(_declared_scopes(catalog)),
            **(self._sign_in.scope_descriptions or {}),
        }
        never = set() if self._sign_in.grantable else needed - set(self.cut(needed, self.defaults))
        message = "Nobody can grant {!r}, since it implies a scope that needs SignIn(grantable=...)."
        return [Notice("ungrantable-scope", message.format(scope)) for scope in sorted(never)]

    def offered(self, asked: str | None) -> list[str]:
        """The scopes that the consent page offers for a request's `scope`."""
        return sorted(self.known.intersection((asked or "").split())) or self.needed

    def cut(self, scopes: Iterable[str], grantable: Collection[str]) -> list[str]:
        """Those of the scopes that are grantable, with all that they imply."""
        return [scope for scope in scopes if self.with_implied([scope]).issubset(grantable)]

    def describe(self, scope: str) -> str:
        return self._descriptions.get(scope) or scope

    def _check(self, catalog: Catalog) -> None:
        for operation in catalog.operations:
            if not (tool := operation.tool):
                continue
            if not tool.scopes:
                raise ConfigurationError(
                    f"The tool {tool.name} ({operation}) needs no scope, so a person could not withhold it. "
                    "Set OAuth's read_scope and write_scope, or give it @tool(scopes=...)."
                )
            beyond = operation.scopes or sorted(set(tool.scopes) - self.defaults)
            if beyond and not self._sign_in.grantable:
                raise ConfigurationError(
                    f"The tool {tool.name} ({operation}) needs the scope {beyond[0]!r}, and only the app knows who "
                    "holds that. Give SignIn(grantable=...) a dependency that returns a person's scopes."
                )
        beyond = sorted(set(self.added()) - self.defaults)
        if beyond and not self._sign_in.grantable:
            raise ConfigurationError(
                f"An auth= on toa.mcp needs the scope {beyond[0]!r}, and only the app knows who holds that. "
                "Give SignIn(grantable=...) a dependency that returns a user's scopes."
            )


def _declared_scopes(catalog: Catalog) -> Iterator[tuple[str, str]]:
    routes = (site.route for site in catalog.routes.walk() if isinstance(site.route, APIRoute))
    dependants = map(fastapi_compat.dependant_of, routes)
    dependencies = (each for dependant in dependants for each in fastapi_compat.walk_dependencies(dependant))
    for scheme in dict.fromkeys(map(fastapi_compat.security_scheme_of, dependencies)):
        if scheme and isinstance(scheme.model, OAuth2):
            for flow in scheme.model.flows.model_dump(exclude_none=True).values():
                yield from flow.get("scopes", {}).items()
