"""A tool call, from start to end.

Every way to a route's tool ends here: by name, through search, from another tool, or from a file link's page.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from ..core.approvals import Approvals
from ..core.caller import Bearer
from ..core.limits import Limits
from ..core.problems import Problem
from ..core.sealing import SecretKeys
from ..invoke.invoker import Invoker, RouteOutcome
from ..redact.redactor import Redactor
from .audit import CallAudit
from .auth import AppAuth
from .bind import BoundCall, bind_call
from .confirm.confirmer import Confirmer
from .context import CallContext
from .each.entries import bind_entry, naming_entry
from .each.results import each_result
from .each.run import RunEntry, run_entries
from .files.downloads import download_link
from .files.links import FileLinks
from .files.uploads import upload_outcome
from .requests import Requester, run_to_end
from .result.links import response_links
from .result.outcome import CallResult, InputRequired, ToolOutcome
from .result.plan import ResultPlan, plan_result
from .result.route_pages import Fetched, RoutePages
from .result.steps import shape_response
from .tool_call import EachCall, ToolCall

OnOutcome = Callable[[ToolOutcome], Awaitable[None]]


class ToolRunner:
    """Calls the routes' tools. `links_for` returns a caller's file links, and is None without sign-in."""

    def __init__(
        self,
        invoker: Invoker,
        limits: Limits,
        keys: SecretKeys | None,
        approvals: Approvals | None,
        links_for: Callable[[Bearer], FileLinks] | None,
    ) -> None:
        self._limits = limits
        self._requester = Requester(invoker, limits)
        self._confirmer = Confirmer(self._requester, keys, approvals)
        self._links_for = links_for

    async def call(self, context: CallContext, call: ToolCall, on_outcome: OnOutcome) -> None:
        """Runs the six steps, and awaits `on_outcome` once with the call's outcome.

        The outcome is passed to a callback, and not returned, so that the reply can be sent before the route's
        background tasks run. The route's response goes to `shape`, then to `finish`, then to `on_outcome`.
        """
        definition, audit = call.definition, CallAudit(context, call)

        def finish(outcome: ToolOutcome) -> Awaitable[None]:
            # 6. Audit. Every way out of the steps below ends here.
            audit.log(outcome)
            return on_outcome(outcome)

        try:
            # 1. Authorize: check the agent's token, and get the credentials that the app will see.
            if refusal := context.refusal(definition.tool):
                raise refusal
            auth = AppAuth(context, await context.credentials())

            # 2. Bind: read `fields`, `pick` and the arguments. A call that lacks its file gets an upload link instead.
            plan = plan_result(call, self._limits)
            if definition.uploads and (upload := await self._upload_outcome(auth, call)):
                audit.is_upload_lookup = True
                return await finish(upload)
            bound = bind_call(definition, call.arguments)
            audit.given = bound.given

            # 3. Confirm: ask the user, or take their answer.
            if definition.tool.question is not None:
                audit.confirmation, reply = await self._confirmer.confirm(auth, call, bound)
                if reply:
                    return await finish(reply)

            async def shape(response: RouteOutcome, redactor: Redactor, pages: RoutePages | None = None) -> None:
                audit.note_response(response)
                links = await response_links(response, bound, context) if definition.tool.links else None
                result = await shape_response(response, plan, redactor, links, bound, pages)
                if result.file and (file_links := self._file_links(context, call)):
                    result = await download_link(file_links, auth, call, bound, result)
                await finish(result)

            # 4. Request, and 5. Shape: redact the response, and cut it to what the model asked for.
            if plan.pick and (pages := RoutePages.for_query(call, bound, plan, partial(self._fetch, auth))):
                return await shape(*await pages.first(), pages)
            return await self._requester.send(auth, call, bound, plan, on_response=shape)
        except Problem as problem:
            return await finish(problem)

    async def call_to_end(self, context: CallContext, call: ToolCall) -> ToolOutcome:
        """Makes a call from inside another tool, and also waits for the route's background tasks."""
        return await run_to_end(lambda on_outcome: self.call(context, call, on_outcome))

    async def call_each(self, context: CallContext, each: EachCall, run_entry: RunEntry | None = None) -> ToolOutcome:
        """Authorizes, binds and confirms all the entries at once. Each entry then takes all six steps on its own."""
        definition, audit = each.call.definition, CallAudit(context, each.call)
        try:
            if refusal := context.refusal(definition.tool):
                raise refusal
            auth = AppAuth(context, await context.credentials())
            bound_entries = []
            for index, entry in enumerate(each.entries):
                with naming_entry(index):
                    bound_entries.append(bind_entry(entry, self._limits))
            reply = None
            if definition.tool.question is not None:
                audit.confirmation, reply = await self._confirmer.confirm_each(auth, each, bound_entries)
        except Problem as problem:
            reply = problem
        if reply:
            audit.log(reply)
            return reply
        outcomes = await run_entries(context, each, run_entry or partial(self._call_entry, context))
        return each_result(outcomes, len(each.entries), self._limits.page_bytes)

    async def _call_entry(self, context: CallContext, call: ToolCall) -> CallResult | Problem:
        outcome = await self.call_to_end(context, call)
        assert not isinstance(outcome, InputRequired), "An entry never asks a question of its own."
        return outcome

    def _fetch(self, auth: AppAuth, call: ToolCall, bound: BoundCall, plan: ResultPlan) -> Awaitable[Fetched]:
        """Requests one of the route's own pages, and waits until that request has released its connections."""
        return run_to_end(lambda keep: self._requester.send(auth, call, bound, plan, lambda *got: keep(Fetched(*got))))

    async def _upload_outcome(self, auth: AppAuth, call: ToolCall) -> CallResult | Problem | None:
        file_links = self._file_links(auth.context, call)
        return await upload_outcome(file_links, self._confirmer, auth, call) if file_links else None

    def _file_links(self, context: CallContext, call: ToolCall) -> FileLinks | None:
        """None without sign-in, and for a call that itself comes from a file link."""
        if self._links_for is None or context.bearer is None or call.transfer:
            return None
        return self._links_for(context.bearer)
