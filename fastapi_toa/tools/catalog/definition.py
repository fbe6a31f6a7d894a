"""An Operation as the model sees it."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from ...core import jsontext
from ...redact.mask import is_secret_default
from ...redact.redactor import RedactionRules
from ...routes.operation import Operation, Tool
from ...routes.readers import Readers, takes_fields
from ...routes.sensitive import without_flags
from ...routes.signature import Argument, Place
from ...schema.portable import input_for_hosts
from ...schema.walk import Schema, rewrite
from ..edit.fields import Edit
from ..edit.hiding import inherit_reader_hide
from ..edit.reader import ReadPlan
from ..edit.schema import edit_description, edit_input_schema, edit_note
from ..fixed import FixedArguments
from .output import ToolOutput
from .result_arguments import FIELDS, PICK
from .uploads import required_files, with_uploads

_RESET_WARNING = "Fields that you leave out may be reset."


class Definition:
    """One route's tool. Each part is built on first use, since most tools of a large app are never requested."""

    def __init__(
        self, operation: Operation, tool: Tool, readers: Readers | None = None, *, takes_uploads: bool = False
    ) -> None:
        self.operation = operation
        self._readers = readers
        self.edit_reader = readers.for_edit(operation, tool) if readers else None
        self.tool = tool = inherit_reader_hide(self.edit_reader, tool)
        self.name = tool.name
        self.title = tool.title
        self.redaction = RedactionRules(operation, tool)
        self.output = ToolOutput(operation, tool, self.redaction)
        self.fixed = FixedArguments(operation, tool) if tool.fixed else None
        # The files that a user may upload in the model's place.
        self.uploads = required_files(operation, tool) if takes_uploads else []
        is_edit = self.edit_reader is not None or _is_edit_without_reader(operation, tool)
        self.edit = Edit(operation, tool, self.edit_reader, self.fixed) if is_edit else None

    def shown_as(self, name: str, title: str | None, description: str | None, input_schema: Schema) -> Self:
        """Returns a copy with the name, title, description and schema that a FastMCP transform gave the tool."""
        shown = copy.copy(self)
        shown.name, shown.title, shown.description = name, title or self.title, description or self.description
        shown.input_schema = input_schema
        return shown

    @property
    def merges_whole_record(self) -> bool:
        """Whether the given fields are merged into the whole stored record. A PATCH merges only inside objects."""
        return self.edit_reader is not None and self.operation.method != "PATCH"

    @cached_property
    def resets_fields(self) -> bool:
        """Whether this is an update with no reader, whose route may reset the fields that a request leaves out."""
        if self.operation.effect != "update" or self.operation.method == "PATCH" or self.edit_reader:
            return False
        if self.operation.signature.body is None:
            # Such a route takes the record's fields in its query.
            query = (argument for argument in self.arguments.values() if argument.place is Place.QUERY)
            return any(argument.schema.get("default") is not None for argument in query)
        body = self.operation.signature.body_shape
        fixed = {self.operation.signature.by_tool_name[name].wire_name for name in self.tool.fixed}
        models = (model for shape in body.descendants for model in shape.models)
        is_free_form = body.map_values is not None and not body.is_free
        return is_free_form or any(model.fields.keys() - model.required - fixed for model in models)

    @cached_property
    def read_plan(self) -> ReadPlan | None:
        """How to read the record that an edit changes, or that a confirmation previews."""
        reader = self.edit_reader or (self._readers.for_preview(self.operation) if self._readers else None)
        return ReadPlan(reader) if reader else None

    @cached_property
    def write_note(self) -> str:
        """What this write may reset, beyond what holds for every edit. Usually empty."""
        if self.edit:
            return edit_note(self.edit)
        return _RESET_WARNING if self.resets_fields else ""

    @cached_property
    def description(self) -> str:
        return (self.tool.description or self.tool.title) + self.added_description

    @cached_property
    def added_description(self) -> str:
        """The paragraph that we add to the route's own description, about the fields that a write keeps."""
        note = edit_description(self.edit) if self.edit else self.write_note
        return f"\n\n{note}" if note else ""

    @cached_property
    def result_arguments(self) -> dict[str, Schema]:
        """The arguments that we add, by which a model asks for less of the result."""
        arguments = {}
        if self.tool.fields:
            arguments["fields"] = FIELDS
        if self.tool.pick:
            arguments["pick"] = PICK
        return arguments

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        """The route's arguments that a model may give."""
        declared = self.operation.signature.by_tool_name
        excluded = {*self.tool.fixed, *self.tool.withheld}
        return {name: argument for name, argument in declared.items() if name not in excluded}

    @cached_property
    def input_schema(self) -> Schema:
        schema = self.operation.signature.schema(as_tool=True)
        schema["properties"] = {name: argument.schema for name, argument in self.arguments.items()}
        if required := [name for name in schema.pop("required", ()) if name in self.arguments]:
            schema["required"] = required
        if self.tool.withheld:
            schema = without_flags(schema, self.tool.withheld)
        if self.edit:
            schema = edit_input_schema(self.edit, schema)
        schema["properties"] |= self.result_arguments
        schema = with_uploads(schema, self.uploads)
        return rewrite(input_for_hosts(schema), _without_secret_defaults)

    @cached_property
    def entry(self) -> dict[str, Any]:
        """The entry in `tools/list`."""
        tool = self.tool
        hints = {
            "title": tool.title,
            "readOnlyHint": self.operation.read_only,
            "destructiveHint": tool.destructive,
            "idempotentHint": tool.idempotent,
            "openWorldHint": tool.open_world is not False,
        }
        # FastMCP writes the tags of every tool here, and both lanes must return the same list.
        meta = {"fastmcp": {"tags": sorted(self.operation.tags)}}
        entry = {
            "name": tool.name,
            "title": tool.title,
            "description": self.description,
            "inputSchema": self.input_schema,
            "annotations": hints,
            "_meta": meta if tool.question is None else meta | {"anthropic/requiresUserInteraction": True},
        }
        return entry | {"outputSchema": self.output.schema} if self.output.schema else entry

    @cached_property
    def encoded(self) -> bytes:
        return jsontext.encode(self.entry)

    @cached_property
    def without_output_schema(self) -> "Definition":
        """A copy without the output schema, used only for listing. A call still checks its result."""
        return Definition(
            self.operation, replace(self.tool, output_schema=False), self._readers, takes_uploads=bool(self.uploads)
        )


def _is_edit_without_reader(operation: Operation, tool: Tool) -> bool:
    """Such an edit keeps no stored value, but has `clear`, and refuses a call that would reset a field."""
    has_edit_method = operation.method == "PATCH" or (operation.method == "PUT" and tool.edit is not False)
    return has_edit_method and operation.signature.body is not None and takes_fields(operation, tool)


def _without_secret_defaults(schema: Schema) -> Schema:
    """Removes each default that is a credential, such as a key that the app reads from its settings."""
    for name, field in schema.get("properties", {}).items():
        if field.get("default") and is_secret_default(name, field["default"], [field.get("format")]):
            del field["default"]
    return schema
