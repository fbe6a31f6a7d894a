"""Runs the route calls of one message, each in a task that FastMCP does not own."""

from __future__ import annotations

from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from ..tools.call import ToolRunner
from ..tools.context import CallContext
from ..tools.result.outcome import ToolOutcome
from ..tools.tool_call import ToolCall


class _PausedRoute(NamedTuple):
    """A route that has delivered its outcome, and waits to run its background tasks."""

    resumed: anyio.Event
    ended: anyio.Event


class RouteTasks:
    """Runs routes in `tasks`, because FastMCP's own task may be cancelled while a route is still cleaning up."""

    def __init__(self, runner: ToolRunner, context: CallContext, tasks: TaskGroup) -> None:
        self._runner = runner
        self._context = context
        self._tasks = tasks
        self._paused: list[_PausedRoute] = []
        self._is_closed = False

    async def run(self, call: ToolCall, *, is_outermost: bool) -> ToolOutcome:
        """Runs a route. An outermost call pauses before its background tasks, and an inner call runs to its end."""
        # A paused route keeps its connections, and this call may need them.
        for route in self._resume_all():
            await route.ended.wait()
        has_outcome, resumed, ended = anyio.Event(), anyio.Event(), anyio.Event()
        outcomes: list[ToolOutcome] = []

        async def on_outcome(outcome: ToolOutcome) -> None:
            outcomes.append(outcome)
            self._paused.append(_PausedRoute(resumed, ended))
            has_outcome.set()
            if not self._is_closed:
                await resumed.wait()

        async def call_route() -> None:
            try:
                if is_outermost:
                    await self._runner.call(self._context, call, on_outcome)
                else:
                    outcomes.append(await self._runner.call_to_end(self._context, call))
                    has_outcome.set()
            finally:
                ended.set()

        self._tasks.start_soon(call_route)
        await has_outcome.wait()
        return outcomes[0]

    def _resume_all(self) -> list[_PausedRoute]:
        """Lets the paused routes run their background tasks, and returns those routes."""
        paused, self._paused = self._paused, []
        for route in paused:
            route.resumed.set()
        return paused

    def close(self) -> None:
        self._is_closed = True
        self._resume_all()
