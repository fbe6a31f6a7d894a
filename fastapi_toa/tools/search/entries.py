"""The four search tools, as `tools/list` shows them."""

from typing import Any

from ...schema.walk import Schema
from ..catalog.result_arguments import FIELDS, PICK
from ..each.entries import MAX_ENTRIES

DEFAULT_LIMIT, MAX_LIMIT = 8, 25
_NAME: Schema = {"type": "string", "description": "From search_tools"}
_AT: Schema = {"type": "string", "description": "A folded part's at, or result_fields.PATH for deeper fields"}
_OPEN_OBJECT: Schema = {"type": "object", "properties": {}, "additionalProperties": True}
_CALL: dict[str, Schema] = {
    "name": _NAME,
    "arguments": {
        # A host in strict mode closes every object, so its model can only send JSON text.
        "anyOf": [_OPEN_OBJECT, {"type": "string"}],
        "description": "As describe_tool gives them: an object, or its JSON text",
    },
    "fields": FIELDS,
}
_EACH: Schema = {
    "anyOf": [{"type": "array", "items": _OPEN_OBJECT}, {"type": "string"}],
    "description": f"To repeat the call for up to {MAX_ENTRIES} records: the arguments that differ, as a list of "
    "objects or its JSON text. They run in order, until one fails",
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
            "This server has more tools than it lists. Find them here, best first. Search for the kind of thing and "
            "the action, such as 'cancel order', not for a particular name or number. If none fits, try other words.",
            {
                "query": {"type": "string", "description": "A few words"},
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": MAX_LIMIT,
                    "default": DEFAULT_LIMIT,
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
            _CALL | {"each": _EACH},
        ),
    )
}
FORWARDING_TOOLS = frozenset({"call_read_tool", "call_write_tool"})
