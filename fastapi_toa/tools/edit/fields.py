"""What is known about an edit before any call: which fields it accepts, and which stored values it can keep."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ...core.names import fold, unique_name
from ...routes.credentials import is_credential_name, is_often_masked
from ...routes.operation import Operation, Tool
from ...routes.readers import Reader
from ...routes.records import FieldPath
from ...routes.signature import Argument, Place
from ...schema.shape import Shape
from ...values.paths import split_path
from ...values.walk import Location
from ..fixed import FixedArguments

# The most field names that one message or description lists.
MAX_NAMED_FIELDS = 30


class Edit:
    """A tool that changes some fields of a record: a write that has a reader, or any PATCH of a JSON object.

    A PATCH sends only the top-level fields that the model gave, so it also works without a reader.
    """

    def __init__(
        self,
        operation: Operation,
        tool: Tool,
        reader: Reader | None,
        fixed: FixedArguments | None,
    ) -> None:
        # The GET route that reads the record.
        self.reader = reader
        self.is_patch = operation.method == "PATCH"
        self.signature = operation.signature
        self.tool = tool
        self._fixed = fixed
        self.body = operation.signature.body_shape
        self._path_variables = operation.path_variables
        arguments = operation.signature.by_tool_name
        # A tool takes its body either as one argument with this name, or as one argument for each field.
        self.whole_body_name = next((name for name, arg in arguments.items() if arg.place is Place.WHOLE_BODY), None)
        self.field_arguments = {name: arg for name, arg in arguments.items() if arg.place is Place.FIELD}
        # The values from `@tool(fixed=...)`, by their names in the body.
        self.fixed_fields = {
            arg.wire_name: tool.fixed[name] for name, arg in self.field_arguments.items() if name in tool.fixed
        }
        # Turns a location in the body into a location in the tool's arguments, for error messages.
        self.prefix: Location = (self.whole_body_name,) if self.whole_body_name else ()

    @cached_property
    def _offered_fields(self) -> dict[str, Shape]:
        """The top-level fields of the body that are not fixed."""
        return {name: shape for name, shape in self.body.fields.items() if name not in self.fixed_fields}

    def _nested_fields(self) -> Iterator[tuple[str, Shape]]:
        """Yields the name and shape of each field at any depth inside the offered fields."""
        for field in self._offered_fields.values():
            for shape in field.descendants:
                yield from shape.fields.items()

    @cached_property
    def clear_argument(self) -> str | None:
        """The name of the argument that lists the fields to set to null. None if no field can be null."""
        shapes = [*self._offered_fields.values(), *(shape for _, shape in self._nested_fields())]
        if not any(shape.takes_null for shape in shapes):
            return None
        return unique_name("clear", self.signature.by_tool_name)

    @cached_property
    def unreadable(self) -> list[FieldPath]:
        """The fields that the write must send back, but that the reader's response model does not supply."""
        paths = self.reader.unreadable if self.reader else []
        return [path for path in paths if path[0] not in self.fixed_fields and not (self.is_patch and len(path) == 1)]

    @cached_property
    def may_be_reset(self) -> list[FieldPath]:
        """The unreadable fields that are optional, so the app may reset them if the model leaves them out."""
        return [path for path in self.unreadable if not self._is_required(path)]

    @cached_property
    def may_be_masked(self) -> list[str]:
        """The names of the string fields that the write sends back, and that an app may return as a mask like "***".

        Most apps keep such a field when a write leaves it out. Some erase it, and we cannot tell which kind this is.
        """
        if not self.reader:
            return []
        fields = list(self._nested_fields())
        if not self.is_patch:
            fields += self._offered_fields.items()
        free_text = {name for name, shape in fields if "string" in shape.types and shape.values is None}
        readable = free_text - {path[-1] for path in self.unreadable}
        return sorted(filter(is_often_masked, readable))[:MAX_NAMED_FIELDS]

    def format_paths(self, paths: list[FieldPath]) -> str:
        """Lists fields for a message, separated by commas."""
        names = [self.dotted_path(path) for path in paths]
        more = f", and {len(names) - MAX_NAMED_FIELDS} more" if len(names) > MAX_NAMED_FIELDS else ""
        return ", ".join(names[:MAX_NAMED_FIELDS]) + more

    def is_optional(self, argument: Argument) -> bool:
        """Whether a model may leave out this argument even if the route requires it."""
        return argument.place is Place.FIELD and not self.stays_required((argument.wire_name,))

    def may_be_sent_back(self, name: str) -> bool:
        """Whether a name that is not an argument may be a field of the record, such as `created_at`.

        Models often send back a whole record. The merge ignores such a field if its value is unchanged.
        """
        if not self.reader or self.whole_body_name:
            return False
        if not self.reader.declared_record:
            return True
        _, record = self.reader.declared_record
        return name in record.fields or any(model.extras for model in record.models)

    def is_set_by_server(self, name: str) -> bool:
        """Whether a model may not set this field: it is fixed, or it identifies the record and is not in the body."""
        if name in self.body.fields:
            return name in self.fixed_fields
        identifies_record = self.reader is not None and (name == "id" or name in self._path_variables)
        return identifies_record or bool(self._fixed and self._fixed.covers_field(name))

    def _is_required(self, path: FieldPath) -> bool:
        shape = self.body
        for name in path[:-1]:
            field = shape.member(name)
            shape = field if field.models else field.items
        return any(path[-1] in model.required for model in shape.models)

    def stays_required(self, path: FieldPath) -> bool:
        """Whether the model must still send a field that the route requires.

        The model must if the stored value of the field, or of a required field inside it, cannot be kept.
        """
        if not self.reader or (self.is_patch and len(path) == 1):
            return True
        return any(unreadable[: len(path)] == path and self._is_required(unreadable) for unreadable in self.unreadable)

    @cached_property
    def hidden_names(self) -> frozenset[str]:
        """Every name and wildcard in the tool's `hide` paths. Names are folded, so any spelling matches."""
        return frozenset(fold(part) for path in self.tool.hide for part in split_path(path))

    def may_be_secret(self, name: str) -> bool:
        """Whether a field with this name may be hidden from the model, as a credential or by `hide`."""
        return is_credential_name(name) or any(fold(split_path(path)[-1]) == fold(name) for path in self.tool.hide)

    def dotted_path(self, path: FieldPath) -> str:
        """Spells a path in the body as the model knows it, starting with the name of the tool's argument."""
        first = next((name for name, arg in self.field_arguments.items() if arg.wire_name == path[0]), path[0])
        return ".".join((*map(str, self.prefix), first, *path[1:]))


def inherit_reader_hide(reader: Reader | None, tool: Tool) -> Tool:
    """Adds the reader's `hide` paths to the tool, because a write often returns the record that it was sent."""
    if not reader or not reader.hide:
        return tool
    inherited = (spelling for path in reader.hide for spelling in reader.path_variants(path))
    return replace(tool, hide=tuple(dict.fromkeys((*tool.hide, *inherited))))


def masked_fields_note(names: list[str]) -> str:
    """The warning about `Edit.may_be_masked`, for the tool's description and for a confirmation."""
    listed = ", ".join(names)
    return f'If the app returns one of these fields as "***", the edit omits it, and the app may erase it: {listed}.'
