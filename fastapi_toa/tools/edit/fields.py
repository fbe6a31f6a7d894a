"""What is known of an edit before any call: which fields it takes, and which of them it can keep."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ...core.names import fold, unique_name
from ...routes.credentials import is_credential_name, is_often_masked
from ...routes.operation import Operation, Tool
from ...routes.readers import Reader
from ...routes.records import FieldPath
from ...routes.signature import Argument, Place
from ...values.paths import split_path
from ...values.walk import Location
from ..fixed import Fixed

MAX_NAMED_FIELDS = 30


class Edit:
    """An edit, or a PATCH of a JSON object. A PATCH sends only the given fields, and may have no `reader`."""

    def __init__(
        self,
        operation: Operation,
        tool: Tool,
        reader: Reader | None,
        fixed: Fixed | None,
    ) -> None:
        self.reader = reader
        self.is_patch = operation.method == "PATCH"
        self.signature = operation.signature
        self.tool = tool
        self._fixed = fixed
        self.body = operation.signature.body_shape
        self._variables = operation.path_parts[1::2]
        arguments = operation.signature.by_tool_name
        self.whole_body_name = next((name for name, each in arguments.items() if each.place is Place.WHOLE_BODY), None)
        self.field_arguments = {name: each for name, each in arguments.items() if each.place is Place.FIELD}
        self.fixed_fields = {
            each.wire_name: tool.fixed[name] for name, each in self.field_arguments.items() if name in tool.fixed
        }
        self.prefix: Location = (self.whole_body_name,) if self.whole_body_name else ()

    @cached_property
    def clear(self) -> str | None:
        """The name of the argument that lists the fields to set to null. None if no field can be null."""
        offered = [shape for name, shape in self.body.fields.items() if name not in self.fixed_fields]
        inner = [field for shape in offered for each in shape.descendants for field in each.fields.values()]
        has_nullable = any(field.takes_null for field in (*offered, *inner))
        return unique_name("clear", self.signature.by_tool_name) if has_nullable else None

    @cached_property
    def unreadable(self) -> list[FieldPath]:
        """The fields that this tool would send again, and that its reader cannot supply."""
        paths = self.reader.unreadable if self.reader else []
        return [path for path in paths if path[0] not in self.fixed_fields and not (self.is_patch and len(path) == 1)]

    @cached_property
    def may_be_reset(self) -> list[FieldPath]:
        return [path for path in self.unreadable if not self._is_required(path)]

    @cached_property
    def may_be_masked(self) -> list[str]:
        """The names of the text fields that this tool would send again, and that an app may show only as a mask.

        Most apps keep such a field when a write leaves it out, but not all, and nothing tells them apart.
        """
        if not self.reader:
            return []
        offered = {name: shape for name, shape in self.body.fields.items() if name not in self.fixed_fields}
        inner = [field for shape in offered.values() for each in shape.descendants for field in each.fields.items()]
        names = {
            name
            for name, shape in (inner if self.is_patch else [*offered.items(), *inner])
            if "string" in shape.types and shape.values is None
            if is_often_masked(name)
        }
        return sorted(names - {path[-1] for path in self.unreadable})[:MAX_NAMED_FIELDS]

    def named(self, paths: list[FieldPath]) -> str:
        names = [self.dotted(path) for path in paths]
        more = f", and {len(names) - MAX_NAMED_FIELDS} more" if len(names) > MAX_NAMED_FIELDS else ""
        return ", ".join(names[:MAX_NAMED_FIELDS]) + more

    def is_optional(self, argument: Argument) -> bool:
        """Whether a model may leave out this argument, though the route requires it."""
        return argument.place is Place.FIELD and not self.stays_required((argument.wire_name,))

    def may_be_sent_back(self, name: str) -> bool:
        """Whether a name that is no argument may be a member of the record, which only reading it can tell."""
        if not self.reader or self.whole_body_name:
            return False
        record = self.reader.declared_record
        return not record or name in record[1].fields or any(model.extras for model in record[1].models)

    def is_set_by_server(self, name: str) -> bool:
        """Whether the server sets this member of the record: by `fixed`, or as its address, which is no extra field."""
        if name in self.body.fields:
            return name in self.fixed_fields
        is_address = self.reader is not None and (name == "id" or name in self._variables)
        return is_address or bool(self._fixed and self._fixed.covers_field(name))

    def _is_required(self, path: FieldPath) -> bool:
        shape = self.body
        for name in path[:-1]:
            shape = shape.member(name) if shape.member(name).models else shape.member(name).items
        return any(path[-1] in model.required for model in shape.models)

    def stays_required(self, path: FieldPath) -> bool:
        """Of a field that the route requires: whether it, or a required one inside it, cannot be kept."""
        if not self.reader or (self.is_patch and len(path) == 1):
            return True
        return any(each[: len(path)] == path and self._is_required(each) for each in self.unreadable)

    @cached_property
    def hidden_names(self) -> frozenset[str]:
        return frozenset(part if "*" in part else fold(part) for path in self.tool.hide for part in split_path(path))

    def may_be_secret(self, name: str) -> bool:
        return is_credential_name(name) or any(fold(split_path(path)[-1]) == fold(name) for path in self.tool.hide)

    def dotted(self, path: FieldPath) -> str:
        first = next((name for name, each in self.field_arguments.items() if each.wire_name == path[0]), path[0])
        return ".".join((*map(str, self.prefix), first, *path[1:]))


def with_hide_of(reader: Reader | None, tool: Tool) -> Tool:
    """A write often answers with what it was sent, so an edit also hides what its reader does."""
    if not reader or not reader.hide:
        return tool
    inherited = (each for path in reader.hide for each in reader.spellings(path))
    return replace(tool, hide=tuple(dict.fromkeys((*tool.hide, *inherited))))


def masked_fields_note(names: list[str]) -> str:
    listed = ", ".join(names)
    return f'If the app itself shows one of these as "***", it is not sent, and the app may erase it: {listed}.'
