"""A tool's output schema, and the validation of a result against that schema."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jsonschema_rs

from ...redact.redactor import RedactionRules
from ...routes.operation import Operation, Tool
from ...routes.pagination import Pagination, has_page_hint, read_pagination
from ...schema.choices import types_of
from ...schema.paths import schema_without
from ...schema.portable import output_for_hosts
from ...schema.shape import Shape
from ...schema.walk import Schema, rewrite

# Only the shape of a result is promised. Clients also enforce formats and bounds, which routes often
# break (a datetime with no zone is not a `date-time`), and would then discard a good result.
_SHAPE_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$ref", "$defs", "title", "description"}
)
_PAGE: Schema = {"type": "object", "description": "Only if this is a part of the result: which part, and what follows."}
_GROUPS: Schema = {"type": "array", "items": {"type": "object"}, "description": "The groups and totals of pick"}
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
    def result_shape(self) -> Shape:
        return Shape([self.result_schema], self.result_schema.get("$defs", {}))

    @cached_property
    def pagination(self) -> Pagination:
        """The arguments by which the route pages its results. A write has none, since it is never repeated."""
        if not self.operation.read_only:
            return Pagination(has_hint=has_page_hint(self.operation.signature))
        return read_pagination(self.operation.signature, {*self.tool.fixed, *self.tool.withheld})

    @cached_property
    def schema(self) -> Schema | None:
        """The tool's output schema."""
        return self._schema(with_groups=self.tool.pick)

    def _schema(self, *, with_groups: bool) -> Schema | None:
        tool = self.tool
        if not tool.output_schema or not self.operation.output.is_json:
            return None
        schema = _as_object(rewrite(self.result_schema, _shape_only))
        if schema is None:
            return None
        if tool.pick:
            schema = _with_member(schema, "_page", _PAGE)
        if with_groups:
            schema = _with_groups(schema)
        if tool.links:
            schema = _with_member(schema, "_links", _LINKS)
        return output_for_hosts(rewrite(schema, _without_required) if tool.fields else schema)

    @cached_property
    def fits(self) -> Callable[[Any], bool] | None:
        """A function that validates a response against the output schema, or None if there is no valid schema."""
        # Any list of objects would pass as groups.
        schema = self._schema(with_groups=False) if self.tool.pick else self.schema
        try:
            return jsonschema_rs.Draft202012Validator(schema).is_valid if schema else None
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
    fields, declared = schema.get("properties", {}), _declared(schema, name)
    if declared is None:
        added = {name: member}
    elif declared:
        added = {name: {"anyOf": [declared, member]}, "_" + name: member}
    else:
        # An empty schema already allows our member.
        added = {name: declared}
    return schema | {"properties": fields | added}


def _with_groups(schema: Schema) -> Schema:
    declared = _declared(schema, "result")
    if declared == {}:
        return schema
    allowed = {"anyOf": [declared, _GROUPS]} if declared else _GROUPS
    return schema | {"properties": schema.get("properties", {}) | {"result": allowed}}


def _declared(schema: Schema, name: str) -> Schema | None:
    """The schema that an object declares for a member of this name, if any."""
    values = schema.get("additionalProperties")
    declared: Schema | None = schema.get("properties", {}).get(name, values if isinstance(values, dict) else None)
    return declared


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
