"""The schemas of `fields` and `pick`, the arguments by which a model asks for less of a result."""

from ...schema.walk import Schema
from ...values.cells import PERIOD_LENGTHS

PICK_OPERATORS = ["eq", "ne", "lt", "le", "gt", "ge", "contains"]
TOTAL_OPERATORS = ["count", "sum", "min", "max", "mean"]
PERIODS = list(PERIOD_LENGTHS)

_TEXT: Schema = {"type": "string"}

FIELDS: Schema = {
    "type": "array",
    "items": _TEXT,
    "description": "Keep only these fields of the result, as dotted paths such as items.name. Leave out for all.",
}

# This avoids `$ref`, lists of types, free-form values and exclusive bounds, since some host refuses each of them.
PICK: Schema = {
    "type": "object",
    "description": "Filter, total or sort a list. This reads all the route's pages if you give it no page or size. "
    "To go on, repeat the call with at=_page.at, offset=_page.next_offset.",
    "properties": {
        "at": _TEXT | {"description": "Path of a list, object or text: items, items.3.body. Default: largest list"},
        "where": {
            "type": "array",
            "description": "Conditions on each member, which must all hold",
            "items": {
                "type": "object",
                "properties": {
                    "field": _TEXT,
                    "op": {"type": "string", "enum": PICK_OPERATORS},
                    "value": {"anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "null")]},
                },
                "required": ["field", "op", "value"],
                "additionalProperties": False,
            },
        },
        "totals": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "op": {"type": "string", "enum": TOTAL_OPERATORS},
                    "field": _TEXT,
                    "minus": _TEXT | {"description": "A field to subtract. Times give seconds"},
                },
                "required": ["op"],
                "additionalProperties": False,
            },
        },
        "group_by": {
            "type": "array",
            "items": _TEXT,
            "description": "Up to 3 paths, also into lists. Counts if no totals",
        },
        "period": {"type": "string", "enum": PERIODS, "description": "For a time in group_by"},
        "time_zone": _TEXT | {"description": "IANA name. Default: UTC"},
        "sort": _TEXT | {"description": "A field, count or sum(field); -field descends"},
        "offset": {"type": "integer", "description": "Members to skip. Also send at"},
        "limit": {"type": "integer", "description": "Most members to return. 0 returns only the counts"},
    },
    "additionalProperties": False,
}
