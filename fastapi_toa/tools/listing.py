"""Decides which tools a caller is shown, by the token's scopes and the app's guards."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

from ..core.problems import Problem
from ..listing.runner import Access
from ..listing.survey import Lister
from ..routes.operation import Operation
from .auth import AppAuth
from .catalog.definition import Definition
from .context import CallContext

_MAX_SUGGESTIONS = 3
_MAX_COMPARED_LENGTH = 128
_MIN_SIMILARITY = 0.75


class ToolLister:
    """Filters tools for a caller, and suggests names for an unknown tool."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister

    async def allowed(
        self, context: CallContext, definitions: Iterable[Definition], limit: int | None = None
    ) -> list[Definition]:
        """Returns the tools that the caller may see, up to `limit`. Raises a Problem if that cannot be determined."""
        offered = {definition.operation: definition for definition in definitions if context.may_see(definition.tool)}
        refused = context.batch_searches.refused if limit and context.batch_searches else None
        for operation in refused or ():
            offered.pop(operation, None)
        access = await self._survey(context, list(offered), limit)
        if refused is not None:
            refused.update(access.refused)
        return [offered[operation] for operation in access.allowed]

    async def _survey(self, context: CallContext, operations: list[Operation], limit: int | None) -> Access:
        auth = AppAuth(context, await context.credentials())

        async def survey() -> Access | Problem:
            try:
                access = await self._lister.survey(
                    context.outer, auth.credentials, operations, granted=context.granted, limit=limit
                )
            except Problem as problem:
                auth.note_refusal(problem)
                return problem
            if unauthorized := [
                refusal.problem for refusal in access.refused.values() if refusal.problem.status == 401
            ]:
                auth.note_refusal(unauthorized[0])
            return access

        outcome = await auth.retrying(survey)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    async def listed(self, context: CallContext, definitions: Iterable[Definition]) -> list[Definition]:
        """Returns the tools for `tools/list`. A Problem raised here becomes the response to the whole HTTP request."""
        try:
            return await self.allowed(context, definitions)
        except Problem as problem:
            context.audit(None, problem.code)
            raise context.gate.with_challenge(problem) if context.gate else problem from None

    async def unknown_tool(
        self, context: CallContext, name: str, definitions: Sequence[Definition], unguarded: Iterable[str] = ()
    ) -> Problem:
        """Returns an error that suggests similar tools that the caller may see. It is too costly to use in a batch."""
        routes = {tool.name: tool for tool in definitions if context.may_see(tool.tool)}
        similar = _similar_names(name, [*routes, *unguarded])
        guarded = [routes[tool] for tool in similar if tool in routes]
        try:
            allowed = {tool.name for tool in await self.allowed(context, guarded)} if guarded else set()
        except Problem:
            return context.unknown_tool(name)
        return context.unknown_tool(
            name, [tool for tool in similar if tool in allowed or tool not in routes][:_MAX_SUGGESTIONS]
        )


def _similar_names(name: str, names: list[str]) -> list[str]:
    by_lower = {candidate.lower(): candidate for candidate in names}
    matches = difflib.get_close_matches(
        name[:_MAX_COMPARED_LENGTH].lower(), by_lower, n=4 * _MAX_SUGGESTIONS, cutoff=_MIN_SIMILARITY
    )
    return [by_lower[candidate] for candidate in matches]
