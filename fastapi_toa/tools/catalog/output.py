"""A tool's output schema, and the test of a result against it."""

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

# Only the shape of a result is promised. Clients also enforce formats and bounds, which routes do not
# keep to (a datetime with no zone is no `date-time`), and would then throw a good result away.
_SHAPE_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$ref", "$defs", "title", "description"}
)
_PAGE: Schema = {"type": "object", "description": "Only if this is a part of the result: which part, and what follows."}
_LINKS: Schema = {"type": "object", "description": "Where the response points, and the tool call that fetches that."}


class ToolOutput:
    """What one tool declares of its results. Each part is made on first use."""

    def __init__(self, operation: Operation, tool: Tool, redaction: RedactionRules) -> None:
        self.operation = operation
        self.tool = tool
        self._redaction = redaction

    @cached_property
    def result_schema(self) -> Schema:
        """What the route declares of its body, less the hidden fields."""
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
            schema = _allowing(schema, "_page", _PAGE)
        if tool.links:
            schema = _allowing(schema, "_links", _LINKS)
        return output_for_hosts(rewrite(schema, _requiring_nothing) if tool.fields else schema)

    @cached_property
    def fits(self) -> Callable[[Any], bool] | None:
        """Tests a result against the output schema."""
        try:
            return jsonschema_rs.Draft202012Validator(self.schema).is_valid if self.schema else None
        except jsonschema_rs.ValidationError:
            # A schema that was written by hand may be no valid one, and then promises nothing.
            return None


def _as_object(schema: Schema) -> Schema | None:
    definitions = schema.pop("$defs", {})
    if "object" not in types_of(schema, definitions):
        schema = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
    elif schema.get("type") != "object" or "anyOf" in schema:
        # It would take a choice at the root, which some clients refuse.
        return None
    return schema | {"$defs": definitions} if definitions else schema


def _allowing(schema: Schema, name: str, member: Schema) -> Schema:
    """The object's schema with a member of ours, under each name that it may get."""
    fields, values = schema.get("properties", {}), schema.get("additionalProperties")
    own = fields.get(name, values if isinstance(values, dict) else None)
    added = {name: {"anyOf": [own, member]}, "_" + name: member} if own else {name: member if own is None else own}
    return schema | {"properties": fields | added}


def _shape_only(schema: Schema) -> Schema:
    if "oneOf" in schema:
        schema["anyOf"] = schema["oneOf"]
    if "prefixItems" in schema:
        schema["items"] = schema["items"] if schema.get("maxItems") == len(schema["prefixItems"]) else {}
    if "patternProperties" in schema or schema.get("additionalProperties") is False:
        schema.pop("additionalProperties", None)
    return {keyword: value for keyword, value in schema.items() if keyword in _SHAPE_KEYWORDS}


def _requiring_nothing(schema: Schema) -> Schema:
    schema.pop("required", None)
    return schema
