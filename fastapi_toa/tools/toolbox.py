"""The routes' tools: all of one reading of the app, those that one caller is shown, and the list that a model gets."""

from __future__ import annotations

import difflib
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from ..core.problems import Problem, excerpt
from ..http.request import Credentials
from ..listing.runner import Access
from ..listing.survey import Lister
from ..routes.names import SEARCH_TOOLS
from ..routes.operation import Operation, Tool
from ..routes.registry import Catalog
from .context import CallContext
from .definition import Definition
from .ranking import SearchIndex

_MOST_SUGGESTED, _LONGEST_COMPARED = 3, 128
_LIKENESS = 0.75


class Directory(Protocol):
    """The routes' tools as the server offers them, which may be renamed or turned off."""

    async def shown(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        """Those that a list would show if no guard or scope stood in the way, in the same order."""

    async def find(self, name: str) -> Definition | None:
        """The tool that a call of this name would reach."""


class Toolbox:
    """The tools of one reading of the app. It is also the Directory of a server that changes none."""

    def __init__(self, catalog: Catalog, *, takes_uploads: bool = False) -> None:
        self.catalog = catalog
        self.by_name = {
            name: Definition(each, each.tool, catalog.readers, takes_uploads=takes_uploads)
            for name, each in sorted(catalog.tools.items())
            if each.tool
        }
        self.by_operation = {each.operation: each for each in self.by_name.values()}
        self.listed = [each for each in self.by_name.values() if each.tool.listed]

    @cached_property
    def _index(self) -> SearchIndex:
        return SearchIndex(self.by_operation)

    def has(self, name: str) -> bool:
        return name in self.by_name or (self.catalog.has_search and name in SEARCH_TOOLS)

    def ranked(self, query: str) -> list[Definition]:
        return [self.by_operation[operation] for operation in self._index.ranked(query)]

    async def shown(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        return definitions

    async def find(self, name: str) -> Definition | None:
        return self.by_name.get(name)


class ToolLister:
    """Tells which tools a caller is shown, by their token's scopes and the app's guards."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister

    async def allowed(
        self, context: CallContext, definitions: Iterable[Definition], limit: int | None = None
    ) -> list[Definition]:
        """One survey. With a `limit`, it stops at so many. Raises a Problem where the true list cannot be known."""
        offered = {each.operation: each for each in definitions if context.may_see(each.tool)}
        refused = context.refused_in_search if limit else None
        for operation in refused or ():
            offered.pop(operation, None)
        access = await self._survey(context, list(offered), limit)
        if refused is not None:
            refused.update(access.refused)
        return [offered[operation] for operation in access.allowed]

    async def _survey(self, context: CallContext, operations: list[Operation], limit: int | None) -> Access:
        """Asks once more, with a new token, if the app refuses an exchanged one."""

        async def survey(credentials: Credentials) -> Access:
            return await self._lister.survey(
                context.outer, credentials, operations, granted=context.granted, limit=limit
            )

        credentials = await context.credentials()
        try:
            access = await survey(credentials)
        except Problem as problem:
            if problem.status != 401 or not context.drop_exchanged():
                raise
        else:
            if all(each.problem.status != 401 for each in access.refused.values()) or not context.drop_exchanged():
                return access
        return await survey(await context.credentials())

    async def listed(self, context: CallContext, definitions: Iterable[Definition]) -> list[Definition]:
        """For `tools/list`, where a Problem is the answer to the whole HTTP request."""
        try:
            return await self.allowed(context, definitions)
        except Problem as problem:
            context.audit(None, problem.code)
            raise context.gate.with_challenge(problem) if context.gate else problem from None

    async def unknown_tool(
        self, context: CallContext, name: str, definitions: Sequence[Definition], unguarded: Iterable[str] = ()
    ) -> Problem:
        """Suggests near names among those that the caller may see. Not for a batch, which would multiply the cost."""
        routes = {each.name: each for each in definitions if context.may_see(each.tool)}
        near = _near(name, [*routes, *unguarded])
        guarded = [routes[each] for each in near if each in routes]
        try:
            allowed = {each.name for each in await self.allowed(context, guarded)} if guarded else set()
        except Problem:
            return unknown_tool(name)
        return unknown_tool(name, [each for each in near if each in allowed or each not in routes][:_MOST_SUGGESTED])


def unknown_tool(name: str, near: Sequence[str] = ()) -> Problem:
    hint = f". Did you mean {' or '.join(map(repr, near))}?" if near else ""
    return Problem(404, f"Unknown tool: {excerpt(name)!r}{hint}", code="unknown_tool")


def _near(name: str, names: list[str]) -> list[str]:
    by_lower = {each.lower(): each for each in names}
    matches = difflib.get_close_matches(
        name[:_LONGEST_COMPARED].lower(), by_lower, n=4 * _MOST_SUGGESTED, cutoff=_LIKENESS
    )
    return [by_lower[each] for each in matches]


@dataclass(frozen=True)
class ToolList:
    """What a model gets of some routes, for `/discovery` and the command to report.

    `routes` are the tools that a call reaches, as the transforms on `toa.mcp` leave them.
    `entries` is `tools/list`, as JSON by name. A transform has changed the arguments of the `transformed`.
    """

    routes: Mapping[Operation, Definition] = field(default_factory=dict)
    entries: Mapping[str, bytes] = field(default_factory=dict)
    transformed: Collection[Operation] = ()

    @property
    def list_bytes(self) -> int:
        return sum(map(len, self.entries.values()))


# The list of a caller whose guards allow just these routes.
ReadToolList = Callable[[Sequence[Operation]], Awaitable[ToolList]]


def as_declared(definitions: Sequence[Definition], others: Mapping[str, bytes]) -> ToolList:
    """The list of a server that changes no route's tool."""
    listed = {each.name: each.encoded for each in definitions if each.tool.listed}
    return ToolList({each.operation: each for each in definitions}, listed | dict(others))


def rules_of(tool: Tool, *, is_listed: bool) -> dict[str, object]:
    """Only those that apply. A fixed value may be a secret, so only its name is told."""
    rules: dict[str, object] = {}
    if not is_listed:
        rules["searchable"] = True
    if tool.hide:
        rules["hide"] = list(tool.hide)
    if tool.fixed:
        rules["fixed"] = list(tool.fixed)
    if tool.question is not None:
        rules["confirm"] = True
    return rules
