"""The four tools through which a model finds and calls the routes that are not listed, and `show_result`."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.headers import PRIVATE
from ...core.limits import Limits
from ...core.problems import Problem, invalid_argument
from ...invoke.bind import unknown_arguments
from ...routes.names import SHOW_TOOL
from ...values.sizes import truncate
from ..arguments import decode_arguments
from ..context import CallContext
from ..each.entries import naming_entry, read_entries
from ..listing import ToolLister
from ..result.outcome import CallResult, json_result
from ..tool_call import EachCall, Entry, ToolCall
from ..view_request import ViewRequest
from .describe import describe, describe_several
from .entries import (
    DEFAULT_LIMIT,
    FORWARDING_TOOLS,
    HITS_PER_SEARCH,
    MAX_DESCRIBED,
    MAX_LIMIT,
    READ_FORWARDING_TOOLS,
    SEARCH_ENTRIES,
)
from .hits import search_result
from .query import parse_searches
from .selection import select_hits


class Forward(NamedTuple):
    """The call that `call_read_tool`, `call_write_tool` or `show_result` forwards to."""

    # The name under which the server offers the tool.
    name: str
    call: ToolCall


class ForwardEach(NamedTuple):
    """The calls that `call_write_tool` makes for `each`."""

    name: str
    each: EachCall
    # Each entry's arguments as the model gave them, before a transform of the tool renamed or added any.
    sent: list[dict[str, Any]]


class Search:
    """Runs the four search tools and `show_result` for one caller.

    `show_tool` is the name by which the client called `show_result`, or None if another tool made the call.
    """

    def __init__(
        self, lister: ToolLister, context: CallContext, limits: Limits, show_tool: str | None = SHOW_TOOL
    ) -> None:
        self._show_tool = show_tool
        self._lister = lister
        self._page_bytes = limits.page_bytes
        self._context = context

    async def run(self, tool: str, arguments: Mapping[str, Any]) -> CallResult | Problem | Forward | ForwardEach:
        """Returns the result of a search tool, or the call to make in its place."""
        try:
            # Hosts send null or "" for an argument that the model left out.
            has_query = "query" in arguments
            arguments = {name: value for name, value in arguments.items() if value not in (None, "")}
            accepted = SEARCH_ENTRIES["call_read_tool" if tool == SHOW_TOOL else tool]["inputSchema"]["properties"]
            if unknown := [name for name in arguments if name not in accepted]:
                raise unknown_arguments(unknown, accepted)
            if tool in FORWARDING_TOOLS:
                return await self._forward(tool, arguments)
            if tool == "search_tools":
                query = _string_argument(arguments, "query", "" if has_query else None)
                value = await self._search(query, _parse_limit(arguments.get("limit")))
            else:
                value = await self._describe(_string_argument(arguments, "name"), _string_argument(arguments, "at", ""))
        except Problem as problem:
            self._context.audit(tool, problem.code, problem.status)
            return problem
        self._context.audit(tool, "ok")
        return replace(json_result(value), headers=[PRIVATE])

    async def _search(self, query: str, limit: int | None) -> dict[str, Any]:
        searches = parse_searches(query)
        if not searches:
            return {"tools": [], "tags": await self._count_tags()}
        limit = limit or max(DEFAULT_LIMIT, HITS_PER_SEARCH * len(searches))
        selection = await select_hits(self._lister, self._context, searches, limit)
        return search_result(selection, self._page_bytes, has_several=len(searches) > 1)

    async def _count_tags(self) -> dict[str, int]:
        """The number of the caller's tools under each tag. This runs every tool's guards."""
        context, shared = self._context, self._context.batch_searches
        if shared and shared.tag_counts is not None:
            return shared.tag_counts
        allowed = await self._lister.allowed(context, await context.as_offered(context.toolbox.definitions))
        by_size = Counter(tag for tool in allowed for tag in dict.fromkeys(tool.operation.tags)).most_common()
        counts = dict(sorted(truncate(by_size, self._page_bytes)))
        if shared:
            shared.tag_counts = counts
        return counts

    async def _describe(self, given_names: str, at: str) -> dict[str, Any]:
        names = list(dict.fromkeys(re.findall(r"[^;,\s]+", given_names))) or [given_names]
        if len(names) > MAX_DESCRIBED:
            raise invalid_argument("name", f"has {len(names)} names, and the limit is {MAX_DESCRIBED}")
        if at and len(names) > 1:
            raise invalid_argument("at", "needs a single name")
        found = [definition for name in names if (definition := await self._context.find_tool(name))]
        # Run the survey even for an unknown name, so that the response does not reveal whether a hidden tool exists.
        offered = [tool for tool in await self._context.as_offered(found) if tool.name in names]
        allowed = {tool.name: tool for tool in await self._lister.allowed(self._context, offered)}
        if not allowed:
            raise self._context.unknown_tool(names[0])
        if len(names) == 1:
            return describe(allowed[names[0]], at)
        return describe_several(names, allowed, self._page_bytes)

    async def _forward(self, tool: str, given: Mapping[str, Any]) -> Forward | ForwardEach:
        name, arguments = _string_argument(given, "name"), decode_arguments(given.get("arguments", {}))
        definition = await self._context.find_tool(name)
        if definition is None and self._context.in_batch:
            raise self._context.unknown_tool(name)
        if definition is None:
            all_tools = await self._context.as_offered(self._context.toolbox.definitions)
            raise await self._lister.unknown_tool(self._context, name, all_tools)
        if tool in READ_FORWARDING_TOOLS and not definition.operation.read_only:
            advice = "Use call_write_tool" if self._context.toolbox.catalog.has_search else "Call it directly"
            raise Problem(400, f"{name} is not read-only, so nothing ran. {advice}.", code="not_read_only")
        options = {key: given.get(key) for key in ("fields", "pick")}
        if "each" in given:
            return await self._forward_each(
                name, ToolCall(definition, {}, options), read_entries(given["each"], arguments)
            )
        view = ViewRequest(self._show_tool, name, arguments) if tool == SHOW_TOOL else None
        return Forward(name, ToolCall(definition, arguments, options, view=view))

    async def _forward_each(self, name: str, call: ToolCall, sent: list[dict[str, Any]]) -> ForwardEach:
        context = self._context
        if context.in_batch:
            raise invalid_argument("each", "cannot be used in a JSON-RPC batch. Send this call on its own")
        # The question and its previews come before MCP middleware sees any entry, so ask whether it hides the tool.
        if not await context.as_offered([call.definition]):
            raise context.unknown_tool(name)
        entries = []
        for index, arguments in enumerate(sent):
            with naming_entry(index):
                own_arguments = (
                    await context.directory.own_arguments(name, arguments) if context.directory else arguments
                )
            entries.append(ToolCall(call.definition, own_arguments, call.search_options, entry=Entry()))
        return ForwardEach(name, EachCall(call, entries), sent)


def _string_argument(arguments: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = arguments.get(name, default)
    if not isinstance(value, str):
        raise invalid_argument(name, "Field required" if value is None else "must be a string")
    return value


def _parse_limit(value: Any) -> int | None:
    if value is None:
        return None
    for limit in range(1, MAX_LIMIT + 1):
        if value in (limit, str(limit)) and value is not True:
            return limit
    raise invalid_argument("limit", f"must be a whole number from 1 to {MAX_LIMIT}")
