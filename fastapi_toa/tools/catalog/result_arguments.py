"""The schemas of `fields` and `pick`, the arguments by which a model asks for less of a result."""

from ...schema.walk import Schema

PICK_OPERATORS = ["eq", "ne", "lt", "le", "gt", "ge", "contains"]

FIELDS: Schema = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Keep only these fields of the result, as dotted paths such as items.name. Leave out for all.",
}

# This avoids `$ref`, lists of types, free-form values and exclusive bounds, since some host refuses each of them.
PICK: Schema = {
    "type": "object",
    "description": "Take part of a large result. To go on, repeat the call with at=_page.at, offset=_page.next_offset.",
    "properties": {
        "at": {
            "type": "string",
            "description": "Path of a list, object or text: items, items.3.body. Default: largest list",
        },
        "where": {
            "type": "array",
            "description": "Conditions on each member, which must all hold",
            "items": {
                "type": "object",
                "properties": {
                    "field": {"type": "string"},
                    "op": {"type": "string", "enum": PICK_OPERATORS},
                    "value": {"anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "null")]},
                },
                "required": ["field", "op", "value"],
                "additionalProperties": False,
            },
        },
        "sort": {"type": "string", "description": "A member's field; -field descends"},
        "offset": {"type": "integer", "description": "Members to skip. Also send at"},
        "limit": {"type": "integer", "description": "Most members to return. 0 returns only the counts"},
    },
    "additionalProperties": False,
}
