"""The bind step: a model's arguments, checked and completed with the fixed ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from ..core.problems import Problem
from ..invoke.bind import RequestParts, build_parts, unknown_arguments
from ..routes.signature import Place
from .arguments import route_arguments
from .catalog.definition import Definition
from .edit.body import left_out_note, merge_change, needs_record, write_arguments
from .edit.change import Change, change_as_arguments, read_change
from .edit.fields import Edit
from .edit.merge import Merge, UnknownField
from .edit.stored import Stored


@dataclass(slots=True, repr=False)
class BoundCall:
    """A call whose arguments are known to its tool."""

    definition: Definition
    # What the model gave, without the placeholders that its host added.
    given: Mapping[str, Any]
    # `given`, plus the fixed arguments.
    arguments: dict[str, Any]
    # Only if the definition has an `edit`.
    change: Change | None = None
    # What the merge of an edit has to tell the model beside the result.
    note: str | None = None
    # The record, if an edit or a preview has read it.
    record: Stored | None = None
    # For an edit whose preview the user has confirmed. It gets each read, and raises a Problem to stop the write.
    check_record: Callable[[Stored | Problem], None] | None = None

    @property
    def is_merged(self) -> bool:
        """Whether this is an edit that can read its record, and merge the change into it."""
        return self.change is not None and self.definition.edit_reader is not None

    @property
    def reads_first(self) -> bool:
        edit = self.definition.edit
        return bool(edit and self.change and needs_record(edit, self.change))

    def has_header(self, name: str) -> bool:
        """Whether one of the arguments is the header with this lower-case name."""
        declared = self.definition.operation.signature.by_tool_name
        headers = (declared[key] for key, value in self.arguments.items() if value and key in declared)
        return any(header.place is Place.HEADER and header.wire_name.lower() == name for header in headers)

    def merge(self, record: Stored | Problem | None) -> Merge:
        """Merges an edit's change into the record. Raises a Problem if the edit is refused.

        `record` is the Problem if the read failed, and None if there was no read.
        """
        try:
            return merge_change(cast(Edit, self.definition.edit), cast(Change, self.change), record)
        except UnknownField as unknown:
            raise unknown_arguments([unknown.args[0]], self.definition.input_schema["properties"]) from None

    def merged_arguments(self, record: Stored | Problem | None) -> dict[str, Any]:
        """The request's arguments, which for an edit have the merged body."""
        edit = self.definition.edit
        if edit is None or self.change is None:
            return self.arguments
        merge = self.merge(record)
        self.note = left_out_note(edit, record, merge) if isinstance(record, Stored) else None
        return write_arguments(edit, self.change, merge)

    def check_arguments(self) -> None:
        """Raises a Problem if the arguments cannot be made into a request."""
        self.request_parts()

    def request_parts(self) -> RequestParts:
        """The path, query, headers and body, as far as they are known before any read.

        Raises the Problem that the call would be refused with, so that no user is asked about such a call.
        """
        definition = self.definition
        try:
            if self.reads_first:
                declared = definition.operation.signature.by_tool_name
                arguments = {name: value for name, value in self.arguments.items() if name in declared}
            else:
                arguments = self.merged_arguments(None)
            return build_parts(definition.operation, arguments, as_tool=True)
        except Problem as problem:
            raise definition.fixed.remove_from_problem(problem) if definition.fixed else problem from None


def bind_call(definition: Definition, sent: Mapping[str, Any]) -> BoundCall:
    """Checks the model's arguments, and adds the fixed ones.

    Raises a Problem for an unknown name, or a value that cannot be decoded. A missing path variable is found when the
    request is built, and the route itself validates the rest.
    """
    given, edit, fixed = route_arguments(definition, sent), definition.edit, definition.tool.fixed
    change = read_change(edit, given) if edit else None
    if edit and change:
        given = change_as_arguments(edit, change)
    elif edit:
        # The body is not an object, so the call is sent as it is. A strict host still sends null for each option.
        given = {name: value for name, value in given.items() if value or name not in edit.options}
    return BoundCall(definition, given, {**given, **fixed} if fixed else given, change)
