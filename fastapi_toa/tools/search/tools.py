"""The four tools through which a model finds and calls the routes that are not listed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ...core.headers import PRIVATE
from ...core.problems import Problem, excerpt, invalid_argument
from ...invoke.bind import unknown_arguments
from ...routes.registry import Catalog
from ..arguments import decode_arguments
from ..catalog.definition import Definition
from ..catalog.toolbox import Toolbox
from ..context import CallContext
from ..each.entries import naming_entry, read_entries
from ..listing import ToolLister, unknown_tool
from ..result.outcome import CallResult, json_result
from ..tool_call import EachCall, Entry, ToolCall
from .describe import describe
from .entries import DEFAULT_LIMIT, FORWARDING_TOOLS, MAX_LIMIT, SEARCH_ENTRIES
from .ranking import SearchIndex, is_vague

_MAX_SUMMARY_LENGTH = 200

# Each index is built at the first search, and is dropped with its catalog.
_indexes: WeakKeyDictionary[Catalog, SearchIndex] = WeakKeyDictionary()


class Forward(NamedTuple):
    """The call that `call_read_tool` or `call_write_tool` forwards to."""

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
    """Runs the four search tools for one caller."""

    def __init__(self, lister: ToolLister, context: CallContext) -> None:
        self._lister = lister
        self._context = context

    async def run(self, tool: str, arguments: Mapping[str, Any]) -> CallResult | Problem | Forward | ForwardEach:
        """Returns the result of a search tool, or the call to make in its place."""
        try:
            # Hosts send null or "" for an argument that the model left out.
            arguments = {name: value for name, value in arguments.items() if name == "query" or value not in (None, "")}
            accepted = SEARCH_ENTRIES[tool]["inputSchema"]["properties"]
            if unknown := [name for name in arguments if name not in accepted]:
                raise unknown_arguments(unknown, accepted)
            if tool in FORWARDING_TOOLS:
                return await self._forward(arguments, only_reads=tool == "call_read_tool")
            if tool == "search_tools":
                value = await self._search(_string_argument(arguments, "query"), _parse_limit(arguments.get("limit")))
            else:
                value = await self._describe(_string_argument(arguments, "name"), _string_argument(arguments, "at", ""))
        except Problem as problem:
            self._context.audit(tool, problem.code, problem.status)
            return problem
        self._context.audit(tool, "ok")
        return replace(json_result(value), headers=[PRIVATE])

    async def _search(self, query: str, limit: int) -> dict[str, Any]:
        ranked = await self._context.as_offered(_ranked(self._context.toolbox, query))
        return {"tools": list(map(_summary, await self._lister.allowed(self._context, ranked, limit)))}

    async def _describe(self, name: str, at: str) -> dict[str, Any]:
        found = await self._context.find_tool(name)
        # Run the survey even for an unknown name, so that the response does not reveal whether a hidden tool exists.
        offered = await self._context.as_offered([found] if found else [])
        for definition in await self._lister.allowed(self._context, [tool for tool in offered if tool.name == name]):
            return describe(definition, at)
        raise unknown_tool(name)

    async def _forward(self, given: Mapping[str, Any], *, only_reads: bool) -> Forward | ForwardEach:
        name, arguments = _string_argument(given, "name"), decode_arguments(given.get("arguments", {}))
        definition = await self._context.find_tool(name)
        if definition is None and self._context.in_batch:
            raise unknown_tool(name)
        if definition is None:
            all_tools = await self._context.as_offered(self._context.toolbox.definitions)
            raise await self._lister.unknown_tool(self._context, name, all_tools)
        if only_reads and not definition.operation.read_only:
            raise Problem(400, f"{name} is not read-only, so nothing ran. Use call_write_tool.", code="not_read_only")
        options = {key: given.get(key) for key in ("fields", "pick")}
        if "each" in given:
            return await self._forward_each(
                name, ToolCall(definition, {}, options), read_entries(given["each"], arguments)
            )
        return Forward(name, ToolCall(definition, arguments, options))

    async def _forward_each(self, name: str, call: ToolCall, sent: list[dict[str, Any]]) -> ForwardEach:
        context = self._context
        if context.in_batch:
            raise invalid_argument("each", "cannot be used in a JSON-RPC batch. Send this call on its own")
        # The question and its previews come before MCP middleware sees any entry, so ask whether it hides the tool.
        if not await context.as_offered([call.definition]):
            raise unknown_tool(name)
        entries = []
        for index, arguments in enumerate(sent):
            with naming_entry(index):
                own_arguments = (
                    await context.directory.own_arguments(name, arguments) if context.directory else arguments
                )
            entries.append(ToolCall(call.definition, own_arguments, call.search_options, entry=Entry()))
        return ForwardEach(name, EachCall(call, entries), sent)


def _ranked(toolbox: Toolbox, query: str) -> list[Definition]:
    catalog = toolbox.catalog
    if catalog not in _indexes:
        _indexes[catalog] = SearchIndex(operation for _, operation in sorted(catalog.tools.items()))
    return list(filter(None, map(toolbox.for_operation, _indexes[catalog].ranked(query))))


def _string_argument(arguments: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = arguments.get(name, default)
    if not isinstance(value, str):
        raise invalid_argument(name, "Field required" if value is None else "must be a string")
    return value


def _parse_limit(value: Any) -> int:
    if value is None:
        return DEFAULT_LIMIT
    for limit in range(1, MAX_LIMIT + 1):
        if value in (limit, str(limit)) and value is not True:
            return limit
    raise invalid_argument("limit", f"must be a whole number from 1 to {MAX_LIMIT}")


def _summary(definition: Definition) -> dict[str, Any]:
    first_paragraph = " ".join(definition.description.strip().partition("\n\n")[0].split())
    text = (
        first_paragraph
        if first_paragraph.lower().startswith(definition.title.lower())
        else f"{definition.title}: {first_paragraph}"
    )
    if is_vague(f"{definition.name} {text}"):
        text += f" ({definition.operation})"
    return {
        "name": definition.name,
        "summary": excerpt(text, _MAX_SUMMARY_LENGTH),
        "read_only": definition.operation.read_only,
        "arguments": list(definition.input_schema["properties"]),
    }
