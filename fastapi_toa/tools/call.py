"""A tool call, from start to end.

Every way to a route's tool ends here: by name, through search, from another tool, or from a file link's page.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from ..core.approvals import Approvals
from ..core.audit import AuditEntry
from ..core.caller import Bearer
from ..core.limits import Limits
from ..core.problems import Problem
from ..core.sealing import SecretKeys
from ..core.writes import Write, WriteLog
from ..invoke.invoker import Invoker, RouteOutcome
from ..redact.redactor import Redactor
from .audit import CallAudit
from .auth import AppAuth
from .bind import BoundCall, bind_call
from .confirm.confirmer import Confirmer
from .confirm.snapshot import RecordChanged
from .context import CallContext
from .each.entries import bind_entry, naming_entry
from .each.results import each_result
from .each.run import RunEntry, run_entries
from .files.downloads import download_link
from .files.links import FileLinks
from .files.uploads import upload_outcome
from .repeats import Repeats, call_digest, list_digest
from .requests import Requester, run_to_end
from .result.links import response_links
from .result.outcome import CallResult, InputRequired, ToolOutcome
from .result.plan import ResultPlan, plan_result
from .result.route_pages import Fetched, RoutePages
from .result.steps import shape_response
from .tool_call import EachCall, ToolCall

OnOutcome = Callable[[ToolOutcome], Awaitable[None]]


class ToolRunner:
    """Calls the routes' tools. `approvals`, `links_for` and `write_log` are None without sign-in."""

    def __init__(
        self,
        invoker: Invoker,
        limits: Limits,
        keys: SecretKeys | None,
        approvals: Approvals | None,
        links_for: Callable[[Bearer], FileLinks] | None,
        write_log: WriteLog | None,
    ) -> None:
        self.repeats = Repeats(write_log)
        self._limits = limits
        self._requester = Requester(invoker, limits)
        self._confirmer = Confirmer(self._requester, keys, approvals)
        self._links_for = links_for

    async def call(self, context: CallContext, call: ToolCall, on_outcome: OnOutcome) -> None:
        """Runs the six steps, and awaits `on_outcome` once with the call's outcome.

        The outcome is passed to a callback, and not returned, so that the reply can be sent before the route's
        background tasks run. The route's response goes to `shape`, then to `finish`, then to `on_outcome`.
        """
        definition, audit = call.definition, CallAudit(context, call, self.repeats)

        def finish(outcome: ToolOutcome) -> Awaitable[None]:
            # 6. Audit. Every way out of the steps below ends here.
            audit.log(outcome)
            return on_outcome(outcome)

        try:
            # 1. Authorize: check the agent's token, and get the credentials that the app will see.
            context.authorize(definition)
            auth = AppAuth(context, await context.credentials())

            # 2. Bind: read `fields`, `pick` and the arguments. A call that lacks its file gets an upload link instead.
            plan = plan_result(call, self._limits)
            if definition.uploads and (upload := await self._upload_outcome(auth, call)):
                audit.is_upload_lookup = True
                return await finish(upload)
            bound = audit.bound = bind_call(definition, call.arguments)

            # 3. Confirm: refuse the repeat of a slow write. Ask the user, or check that their yes still holds.
            write = None if definition.operation.read_only else _write_of(context, call, bound, audit.started_entry)
            if write and not call.entry:
                await self.repeats.refuse_repeat(write)
            if definition.tool.question is not None:
                confirmation = audit.confirmation = await self._confirmer.confirm(auth, call, bound)
                if confirmation.reply:
                    return await finish(confirmation.reply)
                await self._confirmer.check_record(auth, call, bound, confirmation.yes)

            async def shape(response: RouteOutcome, redactor: Redactor, pages: RoutePages | None = None) -> None:
                audit.note_response(response)
                links = await response_links(response, bound, context) if definition.tool.links else None
                result = await shape_response(response, plan, redactor, links, bound, pages)
                if result.file and (file_links := self._file_links(context, call)):
                    result = await download_link(file_links, auth, call, bound, result)
                await finish(result)

            # 4. Request, and 5. Shape: redact the response, and cut it to what the model asked for.
            if write:
                audit.begin(write)
            if plan.pick and (pages := RoutePages.for_query(call, bound, plan, partial(self._fetch, auth))):
                return await shape(*await pages.first(), pages)
            return await self._requester.send(auth, call, bound, plan, on_response=shape)
        except RecordChanged as changed:
            return await finish(await self._ask_again(context, call, audit, changed))
        except Problem as problem:
            return await finish(problem)
        finally:
            if audit.is_open:
                audit.log_interruption()

    async def call_to_end(self, context: CallContext, call: ToolCall) -> ToolOutcome:
        """Makes a call from inside another tool, and also waits for the route's background tasks."""
        return await run_to_end(lambda on_outcome: self.call(context, call, on_outcome))

    async def call_each(self, context: CallContext, each: EachCall, run_entry: RunEntry | None = None) -> ToolOutcome:
        """Authorizes, binds and confirms all the entries at once. Each entry then takes all six steps on its own."""
        audit = CallAudit(context, each.call, self.repeats)
        try:
            try:
                reply = await self._admit_each(context, each, audit)
            except RecordChanged as changed:
                reply = await self._ask_again(context, each.call, audit, changed)
            except Problem as problem:
                reply = problem
            if reply:
                audit.log(reply)
                return reply
            outcomes = await run_entries(context, each, run_entry or partial(self._call_entry, context))
        finally:
            if audit.is_open:
                audit.close([call.entry.ending for call in each.entries if call.entry])
        return each_result(outcomes, len(each.entries), self._limits.page_bytes)

    async def _admit_each(self, context: CallContext, each: EachCall, audit: CallAudit) -> ToolOutcome | None:
        """The first three steps, for the whole list. Returns a reply if the entries must not run."""
        definition = each.call.definition
        context.authorize(definition)
        auth = AppAuth(context, await context.credentials())
        bound_entries = []
        for index, entry in enumerate(each.entries):
            with naming_entry(index):
                bound_entries.append(bind_entry(entry, self._limits))
        entry_writes = [_write_of(context, each.call, bound) for bound in bound_entries]
        write = Write(definition.tool.name, partial(list_digest, entry_writes))
        await self.repeats.refuse_repeat(write, *entry_writes)
        if definition.tool.question is not None:
            confirmation = audit.confirmation = await self._confirmer.confirm_each(auth, each, bound_entries)
            if confirmation.yes is None:
                return confirmation.reply
            await self._confirmer.check_each(auth, each, bound_entries, confirmation.yes)
        if not definition.operation.read_only:
            audit.begin(write)
        return None

    async def _ask_again(
        self, context: CallContext, call: ToolCall, audit: CallAudit, changed: RecordChanged
    ) -> ToolOutcome:
        yes = audit.confirmation and audit.confirmation.yes
        assert yes, "Only a call that the user has confirmed is compared with its preview."
        audit.confirmation = await self._confirmer.ask_again(context, call, yes, changed)
        return audit.confirmation.reply or changed

    async def _call_entry(self, context: CallContext, call: ToolCall) -> CallResult | Problem:
        outcome = await self.call_to_end(context, call)
        assert not isinstance(outcome, InputRequired), "An entry never asks a question of its own."
        return outcome

    def _fetch(self, auth: AppAuth, call: ToolCall, bound: BoundCall, plan: ResultPlan) -> Awaitable[Fetched]:
        """Requests one of the route's own pages, and waits until that request has released its connections."""
        return run_to_end(lambda keep: self._requester.send(auth, call, bound, plan, lambda *got: keep(Fetched(*got))))

    async def _upload_outcome(self, auth: AppAuth, call: ToolCall) -> CallResult | Problem | None:
        file_links = self._file_links(auth.context, call)
        return await upload_outcome(file_links, self._requester, self._confirmer, auth, call) if file_links else None

    def _file_links(self, context: CallContext, call: ToolCall) -> FileLinks | None:
        """None without sign-in, and for a call that itself comes from a file link."""
        if self._links_for is None or context.bearer is None or call.transfer:
            return None
        return self._links_for(context.bearer)


def _write_of(
    context: CallContext, call: ToolCall, bound: BoundCall, make_entry: Callable[[], AuditEntry] | None = None
) -> Write:
    # A file link's page runs its call only once, and no two uploads have the same arguments.
    make_digest = None if call.transfer else partial(call_digest, context, bound)
    return Write(bound.definition.tool.name, make_digest, make_entry)
