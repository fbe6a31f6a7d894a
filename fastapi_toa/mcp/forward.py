"""Passes the calls that a search tool forwards through the server, so that its middleware and transforms apply."""

import logging
from dataclasses import replace

from fastmcp.exceptions import FastMCPError
from fastmcp.server.dependencies import get_context
from fastmcp.tools import InputRequiredToolResult, ToolResult
from mcp import MCPError

from ..core import jsontext
from ..core.problems import Problem, internal_error
from ..tools.each.run import RunEntry
from ..tools.result.outcome import CallResult, has_run, problem_of
from ..tools.search.tools import Forward, ForwardEach
from ..tools.tool_call import ToolCall
from .call import CallRefusedError, is_unchanged_result
from .state import FastMcpCall, in_step

logger = logging.getLogger("fastapi_toa")


async def forward_call(search_call: FastMcpCall, forward: Forward) -> ToolResult:
    search_call.forwards_to = forward
    with in_step(search_call):
        return await get_context().fastmcp.call_tool(forward.name, dict(forward.call.arguments))


def entry_runner(search_call: FastMcpCall, found: ForwardEach) -> RunEntry:
    """Returns the function that runs the entries of `each`, which is called once for each entry, in order."""
    sent_arguments = iter(found.sent)

    async def run_entry(call: ToolCall) -> CallResult | Problem:
        result = await _forward_entry(search_call, Forward(found.name, replace(call, arguments=next(sent_arguments))))
        route_outcomes = search_call.forwarded_as.route_outcomes if search_call.forwarded_as else []
        if route_outcomes and is_unchanged_result(route_outcomes[-1], result):
            outcome = route_outcomes[-1]
        else:
            outcome = result if isinstance(result, Problem) else _middleware_outcome(result)
        if (problem := problem_of(outcome)) and any(map(has_run, route_outcomes)):
            problem.did_run = True
        return outcome

    return run_entry


async def _forward_entry(search_call: FastMcpCall, forward: Forward) -> ToolResult | Problem:
    """Turns every error into a Problem, because the model must still learn which entries ran."""
    try:
        return await forward_call(search_call, forward)
    except CallRefusedError as refused:
        return refused.problem
    except (FastMCPError, MCPError) as error:
        return _tool_error(str(error))
    except Exception:
        logger.exception("MCP middleware failed on an entry of `each`.")
        return internal_error()


def _middleware_outcome(result: ToolResult) -> CallResult | Problem:
    """The outcome for a result that middleware changed, or gave in the route's place."""
    if isinstance(result, InputRequiredToolResult):
        return _tool_error("The server has a question about this entry. Make it as a call of its own.")
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    if result.is_error:
        return _tool_error(" ".join(block.get("text", "") for block in blocks))
    structured = result.structured_content
    return CallResult(blocks, None if structured is None else jsontext.encode(structured))


def _tool_error(detail: str) -> Problem:
    return Problem(400, detail, code="tool_error")
