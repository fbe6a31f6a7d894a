"""Mistakes on `toa.mcp`: two tools with one name, a rule for an unknown name, and a route's function added there."""

import difflib
from collections.abc import Collection, Iterable
from contextlib import suppress

from fastmcp.server.providers import Provider
from fastmcp.server.transforms import Transform, Visibility
from fastmcp.utilities.components import FastMCPComponent

from ..compat import fastmcp as fastmcp_compat
from ..core.problems import ConfigurationError
from ..routes.names import SEARCH_TOOLS, default_name
from ..routes.registry import Catalog
from ..tools.catalog.toolbox import Toolbox
from .call import Listing, during
from .route_functions import check_not_routes
from .server import Server


class NameCheck:
    """Raises ConfigurationError. Tools and rules can be added at any time, so it looks again after each change."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._own_providers = list(server.providers)
        self._checked_additions: list[FastMCPComponent] = []
        self._checked_sources: object = None

    def check(self, catalog: Catalog) -> None:
        """All that can be told without asking a provider or a transform."""
        check_not_routes(catalog.routes.app, fastmcp_compat.added_components(self._server))
        added = fastmcp_compat.local_tools(self._server)
        _check_clashes(catalog, [tool.name for tool in added])
        for tool in added:
            self._server.default_scopes.of(tool)  # Warns of one that is left out.
        names = {*catalog.tools, *SEARCH_TOOLS * catalog.has_search, *fastmcp_compat.local_names(self._server)}
        for transform in () if self._other_providers() else self._server.transforms:
            _check_rule(transform, names, catalog)
            if not isinstance(transform, Visibility):
                break

    def check_additions(self, catalog: Catalog) -> None:
        """Checks again if something was added. This runs for every message."""
        server = self._server
        is_alone = server.providers == self._own_providers
        additions = fastmcp_compat.local_components(server) if is_alone else fastmcp_compat.added_components(server)
        if additions != self._checked_additions:
            self.check(catalog)
            self._checked_additions = additions

    async def check_sources(self, toolbox: Toolbox, *, at_start_up: bool = False) -> None:
        """The rest. Mounted servers and other providers wait for first use, since they may be on another host."""
        server, others = self._server, self._other_providers()
        sources = toolbox, others, server.transforms, self._checked_additions
        if sources == self._checked_sources or (others and at_start_up):
            return
        for provider in others:
            # One that is down, or that needs a caller, fails the messages that use it and no others.
            tools = []
            with suppress(Exception):
                tools = list(await provider.list_tools())
            _check_clashes(toolbox.catalog, [tool.name for tool in tools])
            check_not_routes(toolbox.catalog.routes.app, tools)
        if any(map(fastmcp_compat.names_in_rule, server.transforms)):
            stages = []
            with suppress(Exception), during(Listing(toolbox.definitions)):
                stages = await fastmcp_compat.names_before_each_transform(server)
            for transform, names in stages:
                _check_rule(transform, names, toolbox.catalog)
        self._checked_sources = sources

    def _other_providers(self) -> list[Provider]:
        return [each for each in self._server.providers if each not in self._own_providers]


def _check_clashes(catalog: Catalog, added: Iterable[str]) -> None:
    for name in added:
        owner = catalog.tools.get(name) or (catalog.has_search and name in SEARCH_TOOLS and "A tool of search=")
        if owner:
            raise ConfigurationError(f"{owner} and a tool added to .mcp are both named {name!r}. Rename one.")


def _check_rule(transform: Transform, known: Collection[str], catalog: Catalog) -> None:
    """A rule that misses its tool lets that tool through, so a new route that takes a name must not go unseen."""
    named = fastmcp_compat.names_in_rule(transform)
    rule = "toa.mcp.disable" if isinstance(transform, Visibility) else "A ToolTransform on toa.mcp"
    for name, operation in catalog.tools.items() if named else ():
        usual = default_name(operation)
        is_displaced = operation.tool and not operation.tool.name_is_pinned and not name.startswith(usual)
        if usual in named and name not in named and (is_displaced or usual not in known):
            raise ConfigurationError(
                f"{rule} names {usual!r}, but the tool of {operation} is now called {name!r}. "
                "Give that route a name that lasts, with tool(name=...), or name it there too."
            )
    for name in sorted(named.difference(known)):
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "Correct it or remove it."
        raise ConfigurationError(f"{rule} names {name!r}, which no tool, prompt or resource has. {hint}")
