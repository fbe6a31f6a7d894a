"""A route's inputs as one flat object, with the place of each argument in the request recorded beside its schema."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Literal

from ..schema.shape import Shape
from ..schema.walk import Schema

STYLE_KEYWORDS = ("style", "explode")

_IN_PAIRS = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject")
# The first of each is OpenAPI's default.
STYLES = {"path": ("simple", "label", "matrix"), "header": ("simple",), "query": _IN_PAIRS, "form": _IN_PAIRS}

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
    """How a list or an object is written in a path, query, header or form.

    `name` is one of OpenAPI's styles, or `json`. `keys` are all that an object may hold, or None for any.
    """

    name: str
    explode: bool = False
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


@dataclass(frozen=True)
class Argument:
    """One input. `name` is a procedure's for it, `tool_name` a tool's, and `wire_name` the route's."""

    name: str
    place: Place
    wire_name: str
    schema: Schema
    required: bool = False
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
    """A request body. It is `flat` if each of its fields is an argument.

    `fields` are those of a form, by their wire names. `upload` is a multipart form that the route takes in place of
    JSON; `schema` then covers both, and `upload_only` names the fields that JSON lacks.
    """

    encoding: Literal["json", "form", "text", "bytes"]
    media_type: str
    schema: Schema
    required: bool
    flat: bool = False
    fields: Mapping[str, Argument] = field(default_factory=dict)
    upload: Body | None = None
    upload_only: frozenset[str] = frozenset()

    @property
    def extras(self) -> Schema | bool:
        """What the flat object accepts beyond the declared fields."""
        return self.flat and self.schema.get("additionalProperties", False)


@dataclass(frozen=True)
class Signature:
    """All the inputs of a route.

    `arguments` has the required ones first, which is the order of positional params.
    `query` has the query parameters by their wire names, whether or not each is an argument of its own.
    `raw_body` is an argument of the tool alone, for a route that declares no body and reads the request itself.
    """

    arguments: tuple[Argument, ...]
    body: Body | None
    definitions: Mapping[str, Schema]
    query: Mapping[str, Argument] = field(default_factory=dict)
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
        """By a tool's names for the arguments."""
        return {name: Shape([argument.schema], self.definitions) for name, argument in self.by_tool_name.items()}

    @cached_property
    def body_shape(self) -> Shape:
        return Shape([self.body.schema] if self.body else [], self.definitions)

    def named(self, *, as_tool: bool) -> dict[str, Argument]:
        return self.by_tool_name if as_tool else self.by_name

    def schema(self, *, as_tool: bool) -> Schema:
        named = self.named(as_tool=as_tool)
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
