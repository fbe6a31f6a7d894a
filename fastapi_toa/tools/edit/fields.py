"""What is known about an edit before any call: which fields it accepts, and which stored values it can keep."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property

from ...core.names import fold, name_words, unique_name
from ...routes.credentials import is_credential_name
from ...routes.matching import FieldMatcher
from ...routes.operation import Operation, Tool
from ...routes.readers import Reader
from ...routes.records import FieldPath, allows_any_key
from ...routes.signature import Argument, Place
from ...routes.vocabulary import COMMAND_WORDS
from ...schema.shape import Model, Shape
from ...values.paths import split_path
from ...values.walk import Location
from ..fixed import FixedArguments

LIST_MODES = ("replace", "add", "remove")

# The most field names that one message or description lists.
_MAX_NAMED_FIELDS = 30


class Edit:
    """A tool that changes some fields of a record: a PUT, a PATCH, or a POST that updates and has a reader.

    A PATCH sends only the top-level fields that the model gave. The others send the whole record.
    """

    def __init__(self, operation: Operation, tool: Tool, reader: Reader | None, fixed: FixedArguments | None) -> None:
        self.operation = operation
        self.signature = operation.signature
        self.tool = tool
        # The GET route that reads the record.
        self.reader = reader
        self.matcher = reader.matcher if reader else FieldMatcher(operation)
        self.is_patch = operation.method == "PATCH"
        # A PATCH with `edit=False` still has `clear`, but is sent whatever it may reset.
        self.refuses_losses = tool.edit is not False
        self.body = operation.signature.written_shape
        self._fixed = fixed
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
        self._defaulting_to_none: dict[Model, frozenset[str]] = {}

    # The arguments that an edit adds

    @cached_property
    def options(self) -> dict[str, str]:
        """Those of `clear`, `lists` and `text_edits` that suit the body, by their names in the tool's arguments."""
        fields = [shape for name, shape in self.body.fields.items() if self._is_offered(name)]
        others = [self.body.map_values, *(model.extras for model in self.body.models)]
        shapes = {inner for shape in (*fields, *others) if shape for inner in shape.descendants}
        is_useful = {
            "clear": allows_any_key(self.body) or any(shape.takes_null or allows_any_key(shape) for shape in shapes),
            "lists": self.reader and any("array" in shape.types for shape in shapes),
            "text_edits": self.reader and any(shape.takes_free_text for shape in shapes),
        }
        return {self.option_name(option): option for option, useful in is_useful.items() if useful}

    def option_name(self, option: str) -> str:
        """The tool's name for one of `options`, which differs if the route has an argument with that name."""
        return unique_name(option, self.signature.by_tool_name)

    # Which fields a model may send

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
        if name in self.body.fields or not self.body.fields:
            return name in self.fixed_fields
        identifies_record = self.reader is not None and (name == "id" or name in self.operation.path_variables)
        return identifies_record or bool(self._fixed and self._fixed.covers_field(name))

    def unfixed_fields(self, model: Model) -> Collection[str]:
        """The fields of the body's own model that `fixed` does not set."""
        return [name for name in model.fields if name not in self.fixed_fields] if self.fixed_fields else model.fields

    def _is_offered(self, name: str) -> bool:
        return name not in self.fixed_fields and name not in self.tool.withheld

    # Which stored values can be kept

    def may_be_left_out(self, model: Model, location: Location) -> bool:
        """Whether the write may omit a field of this model, if the stored value cannot be sent back.

        Most handlers keep a field whose default is None, especially one that their GET does not return.
        """
        if self.is_patch and len(location) == 1:
            return location[0] not in model.required
        if model not in self._defaulting_to_none:
            names = (name for name in model.fields if self.matcher.defaults_to_none(model, name))
            self._defaulting_to_none[model] = frozenset(names)
        return location[-1] in self._defaulting_to_none[model]

    def is_optional(self, argument: Argument) -> bool:
        """Whether a model may leave out this argument even if the route requires it."""
        if argument.place is Place.HEADER:
            return self.reader is not None and argument.wire_name.lower() == "if-match"
        if argument.place is Place.WHOLE_BODY:
            return self.reader is not None and not any(self.must_be_given((name,)) for name in self.body.fields)
        return argument.place is Place.FIELD and not self.must_be_given((argument.wire_name,))

    def must_be_given(self, path: FieldPath) -> bool:
        """Whether a call must have this field, because no stored value can take its place."""
        if self._is_identifier(path):
            return True
        if not self.refuses_losses or (self.is_patch and len(path) == 1):
            return self.is_required(path)
        return self._cannot_keep(path) and not self._is_left_out(path)

    def is_required(self, path: FieldPath) -> bool:
        """Whether the route itself refuses a body without this field."""
        parent = self._shape_at(path[:-1])
        return path[-1] in parent.fields and path[-1] not in parent.optional

    @cached_property
    def may_be_reset(self) -> list[FieldPath]:
        """The optional fields that a write leaves out because they cannot be read, so that the app may reset them."""
        return [path for path in self._unkept_fields(()) if self._is_left_out(path) and not is_command(path[-1])]

    @cached_property
    def newly_required(self) -> list[FieldPath]:
        """The fields that are optional for the route, but that a model must send because they cannot be read."""
        paths = (path for path in self._unkept_fields(()) if not self._is_left_out(path))
        return [path for path in paths if not self.is_required(path)]

    @cached_property
    def unreadable_maps(self) -> list[FieldPath]:
        """The optional maps at the top of the body whose other keys a change would erase."""
        maps = [(name,) for name, shape in self.body.fields.items() if shape.map_values and self._is_offered(name)]
        return [path for path in maps if self.refuses_losses and self._is_unreadable(path) and self._is_left_out(path)]

    @cached_property
    def misleading(self) -> frozenset[FieldPath]:
        """The fields for which the reader returns a value that must not be written, such as a SecretStr's stars."""
        return frozenset(gap.path for gap in self.reader.gaps if gap.is_misleading) if self.reader else frozenset()

    def is_misleading(self, location: Location) -> bool:
        path = without_indexes(location)
        return any(path[: len(field)] == field for field in self.misleading)

    def _unkept_fields(self, parent: FieldPath) -> Iterator[FieldPath]:
        """Yields the fields below a path that cannot be kept, without those inside a field that is left out whole."""
        for name in self._shape_at(parent).fields:
            path = (*parent, name)
            if path[0] in self.fixed_fields or name in parent or not self._has_gap(path):
                continue
            is_unkept = self._cannot_keep(path) and not (self.is_patch and not parent)
            if is_unkept:
                yield path
            if not (is_unkept and self._is_left_out(path)) and (self.reader or not parent):
                yield from self._unkept_fields(path)

    def _cannot_keep(self, path: FieldPath) -> bool:
        if self._is_unreadable(path):
            return True
        inner = ((*path, name) for name in self._shape_at(path).fields)
        return any(
            self._has_gap(field) and self._cannot_keep(field) and not self._is_left_out(field) for field in inner
        )

    def _is_unreadable(self, path: FieldPath) -> bool:
        return not self.reader or any(path[: len(gap.path)] == gap.path for gap in self.reader.gaps)

    def _has_gap(self, path: FieldPath) -> bool:
        """Whether this field, or anything in it, cannot be read."""
        gaps = self.reader.gaps if self.reader else ()
        return self._is_unreadable(path) or any(gap.path[: len(path)] == path for gap in gaps)

    def _is_left_out(self, path: FieldPath) -> bool:
        models = [model for model in self._shape_at(path[:-1]).models if path[-1] in model.fields]
        return all(self.may_be_left_out(model, path) for model in models)

    def _is_identifier(self, path: FieldPath) -> bool:
        identifiers = self.reader.identifiers if self.reader else ()
        return any(argument.place is Place.FIELD and (argument.wire_name,) == path for argument in identifiers)

    def _shape_at(self, path: FieldPath) -> Shape:
        """The shape of the object at a path, or of the members of the list there."""
        shape = self.body
        for name in path:
            field = shape.member(name)
            shape = field if field.models else field.items
        return shape

    # Secrets and masks

    @cached_property
    def hidden_names(self) -> frozenset[str]:
        """Every name and wildcard in the tool's `hide` paths. Names are folded, so any spelling matches."""
        return frozenset(fold(part) for path in self.tool.hide for part in split_path(path))

    def may_be_secret(self, name: str) -> bool:
        """Whether a model may be unable to see or to send a field with this name."""
        is_hidden = any(fold(split_path(path)[-1]) == fold(name) for path in self.tool.hide)
        return is_hidden or is_credential_name(name) or name in self.tool.withheld

    def is_enum_value(self, text: str, shape: Shape, location: Location) -> bool:
        """Whether the body, or a field of the same name in the reader's response, lists this string."""
        name = fold(without_indexes(location)[-1])
        return text in shape.enum_values or (name, text) in self._response_enum_values

    @cached_property
    def _response_enum_values(self) -> set[tuple[str, str]]:
        shapes = self.reader.response_shape.descendants if self.reader else ()
        fields = [(fold(name), field) for shape in shapes for name, field in shape.fields.items()]
        values = ((name, value) for name, field in fields for value in (*field.enum_values, *field.items.enum_values))
        return {(name, value) for name, value in values if type(value) is str}

    # Names in messages

    def dotted_path(self, path: FieldPath) -> str:
        """Spells a path in the body as the model knows it, starting with the name of the tool's argument."""
        tool_names = {argument.wire_name: name for name, argument in self.field_arguments.items()}
        first = [tool_names.get(name, name) for name in path[:1]]
        return ".".join((*map(str, self.prefix), *first, *path[1:]))

    def format_paths(self, paths: list[FieldPath]) -> str:
        """Lists fields for a message, separated by commas."""
        names = [self.dotted_path(path) for path in paths[:_MAX_NAMED_FIELDS]]
        more = f", and {len(paths) - _MAX_NAMED_FIELDS} more" if len(paths) > _MAX_NAMED_FIELDS else ""
        return ", ".join(names) + more


def without_indexes(location: Location) -> FieldPath:
    return tuple(part for part in location if isinstance(part, str))


def is_command(name: str) -> bool:
    """Whether a field is an instruction, such as `add_tags`, and so has no stored value that a write could reset."""
    return not COMMAND_WORDS.isdisjoint(name_words(name)[:1])
