"""Works out what the consent page offers one user: the scopes, and the actions that each scope gives that user."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...core.problems import Problem
from ...http.request import OuterRequest
from ...listing.survey import Lister
from ...routes.operation import Operation
from ...tools.labels import action_title, name_as_words
from ..scopes import Scopes
from ..tenant import Tenant
from ..users.errors import AppRefusedError, AppUnavailableError
from .browser import LoginSession
from .files import ToolAccess

# The heading for each `Operation.effect`, in the order of the page. The most harmful effect comes first.
_HEADINGS = {"delete": "Delete", "update": "Change", "create": "Add", "action": "Other actions", "read": "See"}
# The tools that were added to `toa.mcp` have no route, so neither an effect nor guards.
_ADDED_HEADING = "More, if your account has access"


@dataclass(frozen=True)
class OfferedScope:
    """A scope that the user can allow. `actions` has the titles of its tools, by heading."""

    name: str
    actions: dict[str, list[str]]
    may_delete: bool


@dataclass(frozen=True)
class Offer:
    """The scopes that the user can allow. If the app could not be asked, `is_checked` is false and none has actions."""

    scopes: list[OfferedScope]
    is_checked: bool


@dataclass(frozen=True)
class _RouteTool:
    """A tool that is one of the app's routes."""

    operation: Operation
    title: str
    scopes: frozenset[str]


class Offers:
    """Makes the offers of one resource."""

    def __init__(self, tenant: Tenant, scopes: Scopes, lister: Lister, tool_access: ToolAccess) -> None:
        self._tenant = tenant
        self._scopes = scopes
        self._lister = lister
        self._tool_access = tool_access

    async def make(self, outer: OuterRequest, session: LoginSession, client_id: str, requested: list[str]) -> Offer:
        """Offers each requested scope that the user can grant, unless the app's guards refuse all of its tools."""
        grantable = self._scopes.filter_grantable(requested, session.grantable)
        if not grantable:
            return Offer([], is_checked=True)
        tools = await self._tools_within(self._scopes.with_implied(grantable))
        allowed = await self._ask_guards(outer, session, client_id, grantable, tools)
        offered = [self._offer_scope(scope, tools, allowed) for scope in grantable]
        return Offer(list(filter(None, offered)), is_checked=allowed is not None)

    def _offer_scope(self, scope: str, tools: list[_RouteTool], allowed: set[Operation] | None) -> OfferedScope | None:
        """Returns None if the scope has tools, and is of no use to this user."""
        covered = self._scopes.with_implied([scope])
        in_scope = [tool for tool in tools if covered & tool.scopes]
        if allowed is None:
            return OfferedScope(scope, {}, may_delete=_any_deletes(in_scope))
        usable = [tool for tool in in_scope if tool.operation in allowed]
        if in_scope and not usable and covered.isdisjoint(self._scopes.added()):
            return None
        titles = {
            heading: {tool.title for tool in usable if tool.operation.effect == effect}
            for effect, heading in _HEADINGS.items()
        }
        titles[_ADDED_HEADING] = {title for title, needs in self._tool_access.added_tools() if covered & set(needs)}
        actions = {heading: sorted(map(_as_label, group)) for heading, group in titles.items() if group}
        return OfferedScope(scope, actions, may_delete=_any_deletes(usable))

    async def _tools_within(self, scopes: frozenset[str]) -> list[_RouteTool]:
        """Returns the routes' tools that need no other scopes than these, and that the server has not disabled."""
        operations = self._tool_access.toolboxes.current().catalog.tools.values()
        definitions = (await self._tool_access.read_tool_list(list(operations))).routes
        return [
            _RouteTool(operation, action_title(definition), frozenset(definition.tool.scopes))
            for operation, definition in definitions.items()
            if scopes.issuperset(definition.tool.scopes)
        ]

    async def _ask_guards(
        self, outer: OuterRequest, session: LoginSession, client_id: str, scopes: list[str], tools: list[_RouteTool]
    ) -> set[Operation] | None:
        """Returns the operations that the agent's listing would have, or None if the app does not say."""
        users = self._tenant.users
        caller = self._tenant.grants.caller_before_consent(session.subject, client_id, session.auth_time, scopes)
        try:
            credentials = await users.agent_credentials(outer, caller)
            # If the app rejects the exchanged token, every guard refuses, which says nothing about this user.
            await users.by_agent(outer, credentials, caller.subject)
            access = await self._lister.survey(outer, credentials, [tool.operation for tool in tools])
        except (AppRefusedError, AppUnavailableError, Problem):
            return None
        return set(access.allowed)


def _any_deletes(tools: Iterable[_RouteTool]) -> bool:
    return any(tool.operation.effect == "delete" for tool in tools)


def _as_label(title: str) -> str:
    """A tool with no title of its own has its name as the title."""
    return title if " " in title else name_as_words(title)
