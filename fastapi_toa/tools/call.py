"""A tool call, from start to end.

Every way to a route's tool ends here: by name, through search, from another tool, or from a file link's page.
"""

from collections.abc import Awaitable, Callable

from ..core.approvals import Approvals
from ..core.caller import Bearer
from ..core.limits import Limits
from ..core.problems import Problem
from ..core.sealing import SecretKeys
from ..invoke.invoker import Invoker, Outcome
from ..redact.redactor import Redactor
from .audit import CallAudit
from .bind import bind_call
from .confirm.confirmer import Confirmer
from .context import CallContext
from .files.downloads import download_link
from .files.links import FileLinks
from .files.uploads import upload_outcome
from .requests import Requester, run_to_end
from .result.links import response_links
from .result.outcome import CallResult, ToolOutcome
from .result.plan import plan_result
from .result.steps import shape_response
from .session import Session
from .tool_call import ToolCall

Deliver = Callable[[ToolOutcome], Awaitable[None]]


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

    async def call(self, context: CallContext, call: ToolCall, deliver: Deliver) -> None:
        """Awaits `deliver` once with the outcome, before the route's background tasks run."""
        definition, audit = call.definition, CallAudit(context, call)

        async def shape(response: Outcome, redactor: Redactor) -> None:
            # 5. Shape: redact the response, and cut it to what the model asked for.
            links = await response_links(response, bound, context) if definition.tool.links else None
            result = shape_response(response, plan, redactor, links)
            if result.file and (file_links := self._file_links(context, call)):
                result = await download_link(file_links, session, call, bound, result)
            await finish(result)

        def finish(outcome: ToolOutcome) -> Awaitable[None]:
            # 6. Record, whichever step the call ended at.
            audit.log(outcome)
            return deliver(outcome)

        try:
            # 1. Authorize: check the agent's token, and get the credentials that the app will see.
            if refusal := context.refusal(definition.tool):
                raise refusal
            session = Session(context, await context.credentials())

            # 2. Bind: read the arguments. A call that lacks its file gets an upload link instead.
            plan = plan_result(call, self._limits)
            if definition.uploads and (upload := await self._upload_outcome(session, call)):
                audit.is_upload_lookup = True
                return await finish(upload)
            bound = bind_call(definition, call.arguments)
            audit.given = bound.given

            # 3. Confirm: ask the user, or take their answer.
            if definition.tool.question is not None:
                audit.confirmation, reply = await self._confirmer.confirm(session, call, bound)
                if reply:
                    return await finish(reply)

            # 4. Request. The route's response goes to `shape` as soon as it is complete.
            return await self._requester.send(session, call, bound, plan, shape)
        except Problem as problem:
            return await finish(problem)

    async def call_to_end(self, context: CallContext, call: ToolCall) -> ToolOutcome:
        """Makes a call from inside another tool, and also waits for the route's background tasks."""
        return await run_to_end(lambda deliver: self.call(context, call, deliver))

    async def _upload_outcome(self, session: Session, call: ToolCall) -> CallResult | Problem | None:
        file_links = self._file_links(session.context, call)
        return await upload_outcome(file_links, self._confirmer, session, call) if file_links else None

    def _file_links(self, context: CallContext, call: ToolCall) -> FileLinks | None:
        """None without sign-in, and for a call that itself comes from a file link."""
        if self._links_for is None or context.bearer is None or call.transfer:
            return None
        return self._links_for(context.bearer)
