"""The four tools through which a model finds and calls the routes that are not listed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..core.headers import PRIVATE
from ..core.problems import Problem, excerpt, invalid_argument
from ..invoke.bind import unknown_arguments
from ..schema.walk import Schema
from .arguments import decode_arguments
from .call import ToolCall
from .context import CallContext
from .definition import FIELDS, Definition
from .describe import describe
from .pick import PICK
from .ranking import is_vague
from .shaping import CallResult, json_result
from .toolbox import Directory, Toolbox, ToolLister, unknown_tool

_USUAL_LIMIT, _LARGEST_LIMIT = 8, 25
_LONGEST_SUMMARY = 200

_NAME: Schema = {"type": "string", "description": "From search_tools"}
_AT: Schema = {"type": "string", "description": "A folded part's at, or result_fields.PATH for deeper fields"}
_CALL: dict[str, Schema] = {
    "name": _NAME,
    "arguments": {
        # A host in strict mode closes every object, which leaves its model only the text.
        "anyOf": [{"type": "object", "properties": {}, "additionalProperties": True}, {"type": "string"}],
        "description": "As describe_tool gives them: an object, or its JSON text",
    },
    "fields": FIELDS,
}


def _entry(name: str, title: str, description: str, properties: dict[str, Schema]) -> dict[str, Any]:
    writes = name == "call_write_tool"
    return {
        "name": name,
        "title": title,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": properties,
            "required": list(properties)[:1],
            "additionalProperties": False,
        },
        "annotations": {
            "title": title,
            "readOnlyHint": not writes,
            "destructiveHint": writes,
            "idempotentHint": not writes,
            "openWorldHint": True,
        },
        "_meta": {"fastmcp": {"tags": []}},
    }


# Their entries in `tools/list`.
ENTRIES = {
    entry["name"]: entry
    for entry in (
        _entry(
            "search_tools",
            "Search tools",
            "This server has more tools than it lists. Find them here, best first. Search for the kind of thing and "
            "the action, such as 'cancel order', not for a particular name or number. If none fits, try other words.",
            {
                "query": {"type": "string", "description": "A few words"},
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": _LARGEST_LIMIT,
                    "default": _USUAL_LIMIT,
                },
            },
        ),
        _entry(
            "describe_tool",
            "Describe a tool",
            "The input schema and result fields of a tool that search_tools found. Use it before a call.",
            {"name": _NAME, "at": _AT},
        ),
        _entry(
            "call_read_tool",
            "Call a tool that reads",
            "Call a tool that search_tools marked read_only.",
            _CALL | {"pick": PICK},
        ),
        _entry(
            "call_write_tool",
            "Call a tool that writes",
            "Call a tool not marked read_only. It may change or delete data.",
            _CALL,
        ),
    )
}
FORWARDING = frozenset({"call_read_tool", "call_write_tool"})


class Forward(NamedTuple):
    """The call that a forwarding tool stands for, and the name under which the server offers its tool."""

    name: str
    call: ToolCall


class Search:
    """Answers the four tools for one caller."""

    def __init__(self, lister: ToolLister, toolbox: Toolbox, directory: Directory, context: CallContext) -> None:
        self._lister = lister
        self._toolbox = toolbox
        self._directory = directory
        self._context = context

    async def run(self, tool: str, arguments: Mapping[str, Any]) -> CallResult | Problem | Forward:
        """The result of one of the four tools, or the call to make in its place."""
        try:
            # Hosts send null or "" for what their model left out.
            arguments = {name: value for name, value in arguments.items() if name == "query" or value not in (None, "")}
            accepted = ENTRIES[tool]["inputSchema"]["properties"]
            if unknown := [name for name in arguments if name not in accepted]:
                raise unknown_arguments(unknown, accepted)
            if tool in FORWARDING:
                return await self._forward(arguments, only_reads=tool == "call_read_tool")
            if tool == "search_tools":
                value = await self._search(_text(arguments, "query"), _limit(arguments.get("limit")))
            else:
                value = await self._describe(_text(arguments, "name"), _text(arguments, "at", ""))
        except Problem as problem:
            self._context.audit(tool, problem.code, problem.status)
            return problem
        self._context.audit(tool, "ok")
        return replace(json_result(value), headers=[PRIVATE])

    async def _search(self, query: str, limit: int) -> dict[str, Any]:
        ranked = await self._directory.shown(self._toolbox.ranked(query))
        return {"tools": list(map(_summary, await self._lister.allowed(self._context, ranked, limit)))}

    async def _describe(self, name: str, at: str) -> dict[str, Any]:
        found = await self._directory.find(name)
        # A survey even for no tool, so that the answer does not tell whether a hidden one exists.
        shown = await self._directory.shown([found] if found else [])
        for definition in await self._lister.allowed(self._context, [each for each in shown if each.name == name]):
            return describe(definition, at)
        raise unknown_tool(name)

    async def _forward(self, given: Mapping[str, Any], *, only_reads: bool) -> Forward:
        name, arguments = _text(given, "name"), decode_arguments(given.get("arguments", {}))
        definition = await self._directory.find(name)
        if definition is None and self._context.in_batch:
            raise unknown_tool(name)
        if definition is None:
            everything = await self._directory.shown(list(self._toolbox.by_name.values()))
            raise await self._lister.unknown_tool(self._context, name, everything)
        if only_reads and not definition.operation.read_only:
            raise Problem(400, f"{name} writes, so nothing ran. Use call_write_tool.", code="not_read_only")
        return Forward(
            name, ToolCall(definition, arguments, beside={key: given.get(key) for key in ("fields", "pick")})
        )


def _text(arguments: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = arguments.get(name, default)
    if not isinstance(value, str):
        raise invalid_argument(name, "Field required" if value is None else "must be text")
    return value


def _limit(value: Any) -> int:
    if value is None:
        return _USUAL_LIMIT
    for limit in range(1, _LARGEST_LIMIT + 1):
        if value in (limit, str(limit)) and value is not True:
            return limit
    raise invalid_argument("limit", f"must be a whole number from 1 to {_LARGEST_LIMIT}")


def _summary(definition: Definition) -> dict[str, Any]:
    opening = " ".join(definition.description.strip().partition("\n\n")[0].split())
    text = opening if opening.lower().startswith(definition.title.lower()) else f"{definition.title}: {opening}"
    if is_vague(f"{definition.name} {text}"):
        text += f" ({definition.operation})"
    return {
        "name": definition.name,
        "summary": excerpt(text, _LONGEST_SUMMARY),
        "read_only": definition.operation.read_only,
        "arguments": list(definition.input_schema["properties"]),
    }
