"""A route's inputs as one flat object, with each argument's schema and its place in the request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Literal

from ..schema.shape import Shape
from ..schema.walk import Schema

STYLE_KEYWORDS = ("style", "explode")

_QUERY_STYLES = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject")
# The first style for each place is OpenAPI's default.
STYLES = {"path": ("simple", "label", "matrix"), "header": ("simple",), "query": _QUERY_STYLES, "form": _QUERY_STYLES}

FILE: Schema = {
    "type": "object",
    "properties": {
        "filename": {"type": "string"},
        "content_type": {"type": "string"},
        "base64": {"type": "string", "description": "The content, in base64"},
    },
    "required": ["base64"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Style:
    """How a list or an object is written in a path, query, header or form."""

    # One of OpenAPI's styles, or `json`.
    name: str
    explode: bool = False
    # The keys that an object may have, or None for any key.
    keys: frozenset[str] | None = None


class Place(Enum):
    """Where in the request an argument goes. A `FIELD` is one member of the body."""

    PATH = "path"
    QUERY = "query"
    HEADER = "header"
    FIELD = "body"
    WHOLE_QUERY = "whole query"
    WHOLE_BODY = "whole body"


IN_BODY = (Place.FIELD, Place.WHOLE_BODY)
# The places of the arguments that hold a whole part of the request, by that part's name.
WHOLE_PLACES = {"query": Place.WHOLE_QUERY, "body": Place.WHOLE_BODY}


@dataclass(frozen=True)
class Argument:
    """One input of a route."""

    # The name in a procedure's params.
    name: str
    place: Place
    # The name in the HTTP request.
    wire_name: str
    schema: Schema
    required: bool = False
    # The name in a tool's arguments.
    tool_name: str = ""
    types: frozenset[str] = frozenset()
    style: Style | None = None
    only_files: bool = False

    @property
    def is_styled_text(self) -> bool:
        """Whether a form's field is written as text in its style, even if its value looks like a file."""
        return self.style is not None and not self.only_files


@dataclass(frozen=True)
class Body:
    """A request body."""

    encoding: Literal["json", "form", "text", "bytes"]
    media_type: str
    schema: Schema
    required: bool
    # Whether each field is a separate argument.
    flat: bool = False
    # A form's fields, by their wire names.
    fields: Mapping[str, Argument] = field(default_factory=dict)
    # A multipart form that the route accepts in place of JSON. `schema` then covers both.
    upload: Body | None = None
    # The fields of `upload` that the JSON body lacks.
    upload_only: frozenset[str] = frozenset()
    # The media types declared for each file: by its field's wire name, or under "" for a body of raw bytes.
    file_types: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def takes_files(self) -> bool:
        return self.encoding == "bytes" or any(field.only_files for field in self.fields.values())

    @property
    def extras(self) -> Schema | bool:
        """What the flat object accepts beyond the declared fields."""
        return self.flat and self.schema.get("additionalProperties", False)


@dataclass(frozen=True)
class Signature:
    """All the inputs of a route."""

    # Required arguments come first. This is also the order of positional params.
    arguments: tuple[Argument, ...]
    body: Body | None
    definitions: Mapping[str, Schema]
    # The query parameters by their wire names, whether or not each is a separate argument.
    query: Mapping[str, Argument] = field(default_factory=dict)
    # An argument that only the tool has, for a route that declares no body and reads the request itself.
    raw_body: Argument | None = None

    @cached_property
    def by_name(self) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.arguments}

    @cached_property
    def by_tool_name(self) -> dict[str, Argument]:
        arguments = (*self.arguments, self.raw_body) if self.raw_body else self.arguments
        return {argument.tool_name: argument for argument in arguments}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each argument, by its `tool_name`."""
        return {name: Shape([argument.schema], self.definitions) for name, argument in self.by_tool_name.items()}

    @cached_property
    def body_shape(self) -> Shape:
        return Shape([self.body.schema] if self.body else [], self.definitions)

    @cached_property
    def written_shape(self) -> Shape:
        """The shape of the body that the route's tool takes, which the route itself may not declare."""
        return self.shapes[self.raw_body.tool_name] if self.raw_body else self.body_shape

    def arguments_by_name(self, *, as_tool: bool) -> dict[str, Argument]:
        return self.by_tool_name if as_tool else self.by_name

    def schema(self, *, as_tool: bool) -> Schema:
        named = self.arguments_by_name(as_tool=as_tool)
        schema: Schema = {
            "type": "object",
            "properties": {name: argument.schema for name, argument in named.items()},
            "additionalProperties": self.body.extras if self.body else False,
        }
        if required := [name for name, argument in named.items() if argument.required]:
            schema["required"] = required
        if self.definitions:
            schema["$defs"] = self.definitions
        return schema


NO_ARGUMENTS = Signature((), None, {})
