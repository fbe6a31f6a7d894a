"""A tool's output schema, and the validation of a result against that schema."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jsonschema_rs

from ...redact.redactor import RedactionRules
from ...routes.operation import Operation, Tool
from ...schema.choices import types_of
from ...schema.paths import schema_without
from ...schema.portable import output_for_hosts
from ...schema.walk import Schema, rewrite

# Only the shape of a result is promised. Clients also enforce formats and bounds, which routes often
# break (a datetime with no zone is not a `date-time`), and would then discard a good result.
_SHAPE_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$ref", "$defs", "title", "description"}
)
_PAGE: Schema = {"type": "object", "description": "Only if this is a part of the result: which part, and what follows."}
_LINKS: Schema = {"type": "object", "description": "Where the response points, and the tool call that fetches that."}


class ToolOutput:
    """The schemas of one tool's results. Each is built on first use."""

    def __init__(self, operation: Operation, tool: Tool, redaction: RedactionRules) -> None:
        self.operation = operation
        self.tool = tool
        self._redaction = redaction

    @cached_property
    def result_schema(self) -> Schema:
        """The schema of the route's response body, without the hidden fields."""
        declared, hider = self.operation.output.schema, self._redaction.hider
        return schema_without(declared, hider.paths) if hider else declared

    @cached_property
    def schema(self) -> Schema | None:
        """The tool's output schema."""
        tool = self.tool
        if not tool.output_schema or not self.operation.output.is_json:
            return None
        schema = _as_object(rewrite(self.result_schema, _shape_only))
        if schema is None:
            return None
        if tool.pick:
            schema = _with_member(schema, "_page", _PAGE)
        if tool.links:
            schema = _with_member(schema, "_links", _LINKS)
        return output_for_hosts(rewrite(schema, _without_required) if tool.fields else schema)

    @cached_property
    def fits(self) -> Callable[[Any], bool] | None:
        """A function that validates a result against the output schema, or None if there is no valid schema."""
        try:
            return jsonschema_rs.Draft202012Validator(self.schema).is_valid if self.schema else None
        except jsonschema_rs.ValidationError:
            # A hand-written schema may be invalid, and then promises nothing.
            return None


def _as_object(schema: Schema) -> Schema | None:
    definitions = schema.pop("$defs", {})
    if "object" not in types_of(schema, definitions):
        schema = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
    elif schema.get("type") != "object" or "anyOf" in schema:
        # The schema would need `anyOf` at its root, which some clients refuse.
        return None
    return schema | {"$defs": definitions} if definitions else schema


def _with_member(schema: Schema, name: str, member: Schema) -> Schema:
    """Adds a member such as `_page` to an object's schema, and also `__page` if the route may use that name."""
    fields, values = schema.get("properties", {}), schema.get("additionalProperties")
    declared = fields.get(name, values if isinstance(values, dict) else None)
    if declared is None:
        added = {name: member}
    elif declared:
        added = {name: {"anyOf": [declared, member]}, "_" + name: member}
    else:
        # An empty schema already allows our member.
        added = {name: declared}
    return schema | {"properties": fields | added}


def _shape_only(schema: Schema) -> Schema:
    if "oneOf" in schema:
        schema["anyOf"] = schema["oneOf"]
    if "prefixItems" in schema:
        schema["items"] = schema["items"] if schema.get("maxItems") == len(schema["prefixItems"]) else {}
    if "patternProperties" in schema or schema.get("additionalProperties") is False:
        schema.pop("additionalProperties", None)
    return {keyword: value for keyword, value in schema.items() if keyword in _SHAPE_KEYWORDS}


def _without_required(schema: Schema) -> Schema:
    schema.pop("required", None)
    return schema
