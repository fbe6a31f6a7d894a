"""The four search tools and `show_result`, as `tools/list` shows them."""

from typing import Any

from ...routes.names import SHOW_TOOL
from ...schema.walk import Schema
from ..catalog.result_arguments import FIELDS, PICK
from ..each.entries import MAX_ENTRIES
from .query import MAX_SEARCHES

DEFAULT_LIMIT, MAX_LIMIT = 8, 25
HITS_PER_SEARCH = 3
MAX_DESCRIBED = 4

_TEXT: Schema = {"type": "string"}
_OPEN_OBJECT: Schema = {"type": "object", "properties": {}, "additionalProperties": True}
_CALL: dict[str, Schema] = {
    "name": _TEXT,
    "arguments": {
        # A host in strict mode closes every object, so its model can only send JSON text.
        "anyOf": [_OPEN_OBJECT, _TEXT],
        "description": "An object, or its JSON text",
    },
}
_READ_FIELDS: Schema = FIELDS | {
    "description": "Keep only these dotted paths, such as items.name. Pays on any list, since rows often "
    "repeat their user or parent",
}
_WRITE_FIELDS: Schema = FIELDS | {"description": "Keep only these fields of the result"}
_EACH: Schema = {
    "anyOf": [{"type": "array", "items": _OPEN_OBJECT}, _TEXT],
    "description": f"Repeats the call for up to {MAX_ENTRIES} records: a list of the arguments that differ, or its "
    "JSON text. Stops at a failure",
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


SEARCH_ENTRIES = {
    entry["name"]: entry
    for entry in (
        _entry(
            "search_tools",
            "Search tools",
            "Start here: the app has more tools than are listed. Search for one action on one kind of thing, not for "
            "a particular record. Put all your searches in one query, also for lists that give you ids: "
            "'list orders; cancel order'. A hit has what you need to call it. An empty query lists the tags.",
            {
                "query": _TEXT | {"description": f"Up to {MAX_SEARCHES} searches, with ; between"},
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": MAX_LIMIT,
                    "description": f"Hits in all. Default: {DEFAULT_LIMIT}, or {HITS_PER_SEARCH} for each search",
                },
            },
        ),
        _entry(
            "describe_tool",
            "Describe a tool",
            "A tool's full description and schemas. Only needed if its hit lacks (… or more_arguments) what you need.",
            {
                "name": _TEXT | {"description": f"Up to {MAX_DESCRIBED} names, with ; between"},
                "at": _TEXT | {"description": "A folded part's at, or result_fields.PATH for deeper fields"},
            },
        ),
        _entry(
            "call_read_tool",
            "Call a tool that reads",
            "Call a hit that is read_only. To count, sum, group, rank or find rows, use pick: one call covers all of "
            "a list's pages.",
            _CALL | {"fields": _READ_FIELDS, "pick": PICK},
        ),
        _entry(
            "call_write_tool",
            "Call a tool that writes",
            "Call any other hit. It may change or delete data. For a hit marked edit, send only what changes: omitted "
            "fields and map keys keep their values, [hidden] ones too, unless its note says otherwise. An edit's "
            "arguments may also have clear: [paths to set to null, or map keys to remove]; lists: 'add' or 'remove', "
            "to change only the list members that you send (matched by id; adding a present one merges into it); "
            "text_edits: [{field, old, new}], to change part of a text.",
            _CALL | {"fields": _WRITE_FIELDS, "each": _EACH},
        ),
    )
}
READ_FORWARDING_TOOLS = frozenset({"call_read_tool", SHOW_TOOL})
FORWARDING_TOOLS = READ_FORWARDING_TOOLS | {"call_write_tool"}

_CHART_EXAMPLE = '{"group_by":["created_at"],"period":"month","totals":[{"op":"sum","field":"amount"}]}'
# The schema of `pick` is long, and with search the list already has it.
_SHORT_PICK: Schema = {"anyOf": [_OPEN_OBJECT, _TEXT], "description": "As for call_read_tool: where, sort, totals"}


def show_entry(view_uri: str, *, has_search: bool) -> dict[str, Any]:
    """The entry of `show_result`, which names the view's document."""
    source = "a listed tool or a hit of search_tools" if has_search else "one of the listed tools"
    entry = _entry(
        SHOW_TOOL,
        "Show a result",
        "Call a read-only tool, and show its result to the user: a list as a table that they can sort, filter and "
        "page, a record as a card, grouped totals as a bar chart. Use it when they ask to see data, not for your own "
        f"look-ups. You get the result too; do not recite it. For a chart, give a pick such as {_CHART_EXAMPLE}.",
        _CALL
        | {
            "name": _TEXT | {"description": f"The tool to call: {source}"},
            "fields": FIELDS | {"description": "Show only these dotted paths, such as items.name"},
            "pick": _SHORT_PICK if has_search else PICK,
        },
    )
    # Older hosts read only the flat key.
    return entry | {"_meta": entry["_meta"] | {"ui": {"resourceUri": view_uri}, "ui/resourceUri": view_uri}}
