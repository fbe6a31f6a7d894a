"""Runs the entries of `each` in order, until one fails."""

import asyncio
from collections.abc import Awaitable, Callable

from ...core.problems import Problem
from ..context import CallContext
from ..result.outcome import CallResult, has_run
from ..tool_call import EachCall, ToolCall

# Makes one entry's call. A view may pass that call through the MCP server's middleware.
RunEntry = Callable[[ToolCall], Awaitable[CallResult | Problem]]


async def run_entries(context: CallContext, each: EachCall, run_entry: RunEntry) -> list[CallResult | Problem]:
    """Returns the outcomes of the entries that were tried."""
    observer = each.call.observer
    each.call.start_keep_alive()
    # A client cancels a call by closing the connection.
    hang_up = asyncio.create_task(context.outer.wait_for_hang_up())
    outcomes: list[CallResult | Problem] = []
    try:
        for call in each.entries:
            outcomes.append(await run_entry(call))
            if not has_run(outcomes[-1]) or hang_up.done():
                break
            if observer and observer.wants_progress:
                await observer.progress(len(outcomes), f"{len(outcomes)} of {len(each.entries)} done")
    finally:
        hang_up.cancel()
    return outcomes
