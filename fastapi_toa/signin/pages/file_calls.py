"""Makes a file link's call, as its agent would make it now."""

import asyncio
from collections.abc import Sequence
from typing import Any

from starlette.background import BackgroundTask

from ...core.audit import AuditSink
from ...core.problems import Problem
from ...http.request import OuterRequest
from ...tools.call import ToolRunner
from ...tools.catalog.tool_list import ReadToolList
from ...tools.catalog.toolbox import ToolboxCache
from ...tools.context import CallContext
from ...tools.files.links import BROWSER_HEADERS
from ...tools.result.outcome import CallResult, ToolOutcome
from ...tools.tool_call import ToolCall
from ...tools.transfer import Transfer, Upload
from ..store.links import LiveLink
from ..tenant import Tenant

# The event loop keeps only weak references to tasks.
_tasks: set[asyncio.Future[None]] = set()


class LinkCall:
    """A file link's call that is ready to run."""

    def __init__(self, runner: ToolRunner, context: CallContext, call: ToolCall) -> None:
        self._runner = runner
        self._context = context
        self._call = call
        self.tool_name = call.definition.name
        self.is_read_only = call.definition.operation.read_only

    async def run(self) -> tuple[CallResult | Problem, BackgroundTask]:
        """Starts the call. Returns its outcome, and a task that waits for the rest, such as its background tasks.

        The outcome is a Problem if no request was sent. The call keeps running while the outcome is stored, since the
        app may hold a lock on the store's database until the call ends.
        """
        outcome_ready: asyncio.Future[CallResult | Problem] = asyncio.Future()

        async def on_outcome(outcome: ToolOutcome) -> None:
            assert isinstance(outcome, CallResult | Problem), "A file transfer never asks in the client's form."
            outcome_ready.set_result(outcome)

        async def wait_for_task() -> None:
            await task

        task = asyncio.ensure_future(self._runner.call(self._context, self._call, on_outcome))
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        either: list[asyncio.Future[Any]] = [outcome_ready, task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not outcome_ready.done():
            task.result()
        return outcome_ready.result(), BackgroundTask(wait_for_task)


class LinkCalls:
    """Builds the calls of one resource's file links."""

    def __init__(
        self, tenant: Tenant, toolboxes: ToolboxCache, runner: ToolRunner, read_tool_list: ReadToolList, sink: AuditSink
    ) -> None:
        self._tenant = tenant
        self._toolboxes = toolboxes
        self._runner = runner
        self._read_tool_list = read_tool_list
        self._sink = sink

    async def prepare(
        self, outer: OuterRequest, live: LiveLink, transfer: Transfer, uploads: Sequence[Sequence[Upload]] = ()
    ) -> LinkCall:
        """Builds a link's call. Raises a Problem if its agent could no longer make it."""
        stored = live.link.call
        bearer = await self._tenant.grants.bearer_for(live.grant.id, stored.scope)
        toolbox = self._toolboxes.current()
        definition = toolbox.find(stored.tool)
        if bearer is None or definition is None or str(definition.operation) != stored.address:
            raise _no_longer_offered()
        is_offered = definition.operation in (await self._read_tool_list([definition.operation])).routes
        if not is_offered or (stored.download and definition.tool.hide):
            raise _no_longer_offered()
        # The browser's cookies identify the user. The app must see only what it would see from the agent.
        headers = [header for header in outer.scope["headers"] if header[0] in BROWSER_HEADERS]
        headers += [(name.encode(), value.encode("latin-1")) for name, value in stored.headers]
        agent_request = OuterRequest({**outer.scope, "headers": headers}, outer.receive, outer.send)
        context = CallContext(agent_request, toolbox, self._tenant.gate, bearer, self._sink)
        arguments = transfer.with_files(stored.arguments, stored.files, uploads)
        call = ToolCall(definition, arguments, stored.beside, transfer=transfer, shown=stored.question)
        return LinkCall(self._runner, context, call)


def _no_longer_offered() -> Problem:
    return Problem(
        404, "This link no longer works, so nothing was sent. If you still want this, ask the program again."
    )
