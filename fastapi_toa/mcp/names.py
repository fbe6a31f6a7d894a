"""Checks `toa.mcp` for two tools with one name, a rule for an unknown name, and an added route function."""

import difflib
from collections.abc import Collection, Iterable
from contextlib import suppress

from fastmcp.server.providers import Provider
from fastmcp.server.transforms import Transform, Visibility
from fastmcp.utilities.components import FastMCPComponent

from ..compat import fastmcp as fastmcp_compat
from ..core.problems import ConfigurationError
from ..routes.names import default_name, reserving_keyword
from ..routes.registry import Catalog
from ..tools.catalog.toolbox import Toolbox
from .route_functions import check_not_routes
from .server import Server
from .state import InternalListing, in_step


class NameCheck:
    """Raises ConfigurationError for a mistake. Tools and rules can be added at any time, so each change is checked."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._own_providers = list(server.providers)
        self._checked_additions: list[FastMCPComponent] = []
        self._checked_sources: object = None

    def check(self, catalog: Catalog) -> None:
        """Runs the checks that need no call to a provider or a transform."""
        check_not_routes(catalog.routes.app, fastmcp_compat.added_components(self._server))
        tools = fastmcp_compat.local_tools(self._server)
        _check_clashes(catalog, [tool.name for tool in tools])
        for tool in tools:
            self._server.default_scopes.for_tool(tool)  # Logs a warning if the tool is not offered.
        if self._other_providers():
            return
        names = {*catalog.tools, *catalog.built_in_tools, *fastmcp_compat.local_names(self._server)}
        for transform in self._server.transforms:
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
        """Checks providers and transforms. Providers and mounted servers may be remote, so they wait for first use."""
        server, others = self._server, self._other_providers()
        sources = toolbox, others, server.transforms, self._checked_additions
        if sources == self._checked_sources or (others and at_start_up):
            return
        for provider in others:
            # A provider that is down, or needs a caller, must fail only the messages that use it.
            tools = []
            with suppress(Exception):
                tools = list(await provider.list_tools())
            _check_clashes(toolbox.catalog, [tool.name for tool in tools])
            check_not_routes(toolbox.catalog.routes.app, tools)
        if any(map(fastmcp_compat.names_in_rule, server.transforms)):
            stages = []
            with suppress(Exception), in_step(InternalListing(toolbox.definitions)):
                stages = await fastmcp_compat.names_before_each_transform(server)
            for transform, names in stages:
                _check_rule(transform, names, toolbox.catalog)
        self._checked_sources = sources

    def _other_providers(self) -> list[Provider]:
        return [provider for provider in self._server.providers if provider not in self._own_providers]


def _check_clashes(catalog: Catalog, added_names: Iterable[str]) -> None:
    for name in added_names:
        owner: object = catalog.tools.get(name)
        if not owner and name in catalog.built_in_tools:
            owner = f"A tool that {reserving_keyword(name)} adds"
        if owner:
            raise ConfigurationError(
                f"{owner} and a tool added to toa.mcp are both named {name!r}. Rename one of them."
            )


def _check_rule(transform: Transform, known: Collection[str], catalog: Catalog) -> None:
    """Checks that each name in a rule still matches its tool. Otherwise a disabled tool would be offered again."""
    rule_names = fastmcp_compat.names_in_rule(transform)
    if not rule_names:
        return
    rule = "toa.mcp.disable" if isinstance(transform, Visibility) else "A ToolTransform on toa.mcp"
    for name, operation in catalog.tools.items():
        default = default_name(operation)
        own_names = default, f"{default}_{operation.method.lower()}"
        is_displaced = operation.tool and not operation.tool.name_is_pinned and name not in own_names
        if default in rule_names and name not in rule_names and (is_displaced or default not in known):
            raise ConfigurationError(
                f"{rule} names {default!r}, but the tool of {operation} is now called {name!r}. "
                "Give that route a fixed name with tool(name=...), or add its new name to the rule."
            )
    for name in sorted(rule_names.difference(known)):
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "Correct it or remove it."
        raise ConfigurationError(f"{rule} names {name!r}, but no tool, prompt or resource has that name. {hint}")
