"""The table of the routes' tools. Listing and calling both read it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, lru_cache

from ...http.subset import ToolSubset
from ...routes.operation import Operation
from ...routes.registry import Catalog, Registry
from .definition import Definition

_MAX_CACHED_SUBSETS = 64


class Toolbox:
    """The routes' tools, by their own names. Views reach it through `CallContext.toolbox`, which is the caller's."""

    def __init__(self, catalog: Catalog, definitions: Iterable[Definition], subset: ToolSubset | None = None) -> None:
        self.catalog = catalog
        # Set if the endpoint's URL selects a part of the tools. Then this toolbox has only that part.
        self.subset = subset
        self.definitions = list(definitions)
        # Tools that are not listed are found by search.
        self.listed = [definition for definition in self.definitions if definition.tool.listed]
        self.built_in_tools = catalog.built_in_tools
        if subset and subset.read_only:
            self.built_in_tools = tuple(name for name in self.built_in_tools if name != "call_write_tool")
        self.narrowed = lru_cache(maxsize=_MAX_CACHED_SUBSETS)(self._narrowed)
        self._by_name = {definition.name: definition for definition in self.definitions}
        self._by_operation = {definition.operation: definition for definition in self.definitions}

    @cached_property
    def tags(self) -> frozenset[str]:
        return frozenset(tag for definition in self.definitions for tag in definition.operation.tags)

    def _narrowed(self, subset: ToolSubset) -> Toolbox:
        included = (
            definition
            for definition in self.definitions
            if subset.includes(definition.operation.tags, is_read_only=definition.operation.read_only)
        )
        return Toolbox(self.catalog, included, subset)

    def find(self, name: str) -> Definition | None:
        """The route's tool with this name, before any transform. Every lookup by name ends here."""
        return self._by_name.get(name)

    def for_operation(self, operation: Operation) -> Definition | None:
        return self._by_operation.get(operation)

    def has(self, name: str) -> bool:
        """Whether this is the name of a route's tool, a search tool or `show_result`."""
        return self.find(name) is not None or name in self.built_in_tools


class ToolboxCache:
    """Keeps the toolbox of the registry's current routes."""

    def __init__(self, registry: Registry, *, takes_uploads: bool) -> None:
        self._registry = registry
        self._takes_uploads = takes_uploads
        self._toolbox: Toolbox | None = None

    def current(self) -> Toolbox:
        catalog = self._registry.current()
        if self._toolbox is None or self._toolbox.catalog is not catalog:
            definitions = (
                Definition(operation, operation.tool, catalog.readers, takes_uploads=self._takes_uploads)
                for _, operation in sorted(catalog.tools.items())
                if operation.tool
            )
            self._toolbox = Toolbox(catalog, definitions)
        return self._toolbox
