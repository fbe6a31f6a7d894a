"""Decides which tools a caller is shown, by the token's scopes and the app's guards."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

from ..core.problems import Problem, excerpt
from ..listing.runner import Access
from ..listing.survey import Lister
from ..routes.operation import Operation
from .catalog.definition import Definition
from .context import CallContext
from .session import Session

_MOST_SUGGESTED, _LONGEST_COMPARED = 3, 128
_LIKENESS = 0.75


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
        session = Session(context, await context.credentials())

        async def survey() -> Access | Problem:
            try:
                access = await self._lister.survey(
                    context.outer, session.credentials, operations, granted=context.granted, limit=limit
                )
            except Problem as problem:
                session.note_refusal(problem)
                return problem
            if unauthorized := [each.problem for each in access.refused.values() if each.problem.status == 401]:
                session.note_refusal(unauthorized[0])
            return access

        outcome = await session.retrying(survey)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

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
