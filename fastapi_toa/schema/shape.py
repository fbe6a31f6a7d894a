"""A schema as a tree to walk together with a value: what each position allows, and which fields are below it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .choices import ANYTHING, choices_of, fields_of, other_values
from .scalars import scalar_test, unconstrained_classes
from .walk import ANY_TYPE, Schema, own_types

# Values that JSON writes as strings, though they are not free text.
_VALUE_FORMATS = frozenset({"date", "date-time", "time", "duration", "uuid", "uuid1", "uuid3", "uuid4", "uuid5"})


@dataclass(frozen=True, eq=False)
class Model:
    """An object that declares its fields. `extras` is the shape of its other members, if it allows any."""

    fields: Mapping[str, Shape]
    required: frozenset[str]
    extras: Shape | None


class Shape:
    """The values that a union of schemas allows at one position, with references resolved.

    Each part is computed on first use and cached, so a recursive schema makes a finite graph.
    """

    def __init__(
        self, schemas: Sequence[Schema], definitions: Mapping[str, Schema], known: dict[Any, Shape] | None = None
    ) -> None:
        self._schemas = schemas
        self._definitions = definitions
        self._known = {} if known is None else known
        self._members: dict[str | None, Shape] = {}

    @cached_property
    def choices(self) -> list[Schema]:
        """The plain schemas of which a value must fit one."""
        return choices_of({"anyOf": self._schemas}, self._definitions) if self._schemas else []

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset(kind for choice in self.choices for kind in own_types(choice))

    @cached_property
    def is_free(self) -> bool:
        """Whether the shape allows a value of any type."""
        return self.types == ANY_TYPE

    @cached_property
    def takes_null(self) -> bool:
        return any("null" in own_types(choice) and None in (_enum_values(choice) or [None]) for choice in self.choices)

    @cached_property
    def takes_empty_text(self) -> bool:
        """Whether "" is a valid value. It is not for a number, a date, an enum and the like."""
        if "number" in self.types and not self.is_free:
            # Pydantic describes a Decimal as a number or a string.
            return False
        strings = [choice for choice in self.choices if "string" in own_types(choice)]
        return any(
            "" in (_enum_values(choice) or [""]) and choice.get("format") not in _VALUE_FORMATS for choice in strings
        )

    @cached_property
    def takes_free_text(self) -> bool:
        """Whether the shape allows prose, and not only strings such as a date, a Decimal or an enum's value."""
        return self.takes_empty_text and self.values is None

    @cached_property
    def formats(self) -> frozenset[str | None]:
        """The formats of the strings that the shape allows. None stands for a string with no format."""
        return frozenset(choice.get("format") for choice in self.choices if "string" in own_types(choice))

    @cached_property
    def enum_values(self) -> list[Any]:
        """The values of each constant and enum among the choices."""
        return [value for choice in self.choices for value in _enum_values(choice) or ()]

    @cached_property
    def values(self) -> list[Any] | None:
        """The allowed values of a constant or an enum, or else None."""
        return self.enum_values if self.choices and all(map(_enum_values, self.choices)) else None

    @cached_property
    def models(self) -> list[Model]:
        return [
            Model(
                {name: self._shape_for([field]) for name, field in choice["properties"].items()},
                frozenset(choice.get("required", ())),
                self._shape_for(extras) if (extras := other_values(choice)) else None,
            )
            for choice in self.choices
            if choice.get("properties")
        ]

    @cached_property
    def map_values(self) -> Shape | None:
        """The shape of each value, if this shape allows an object with no declared fields."""
        maps = [choice for choice in self.choices if "object" in own_types(choice) and not choice.get("properties")]
        return self._shape_for([values for choice in maps for values in other_values(choice)]) if maps else None

    @cached_property
    def fields(self) -> dict[str, Shape]:
        """The fields of all the shape's models."""
        return {name: self._shape_for(schemas) for name, schemas in fields_of(self.choices).items()}

    @cached_property
    def optional(self) -> frozenset[str]:
        """The fields that at least one of the shape's models does not require."""
        return frozenset(name for model in self.models for name in model.fields.keys() - model.required)

    @cached_property
    def items(self) -> Shape:
        return self._shape_for(
            [choice.get("items", ANYTHING) for choice in self.choices if "array" in own_types(choice)]
        )

    @cached_property
    def descendants(self) -> set[Shape]:
        """This shape, and every shape below it."""
        pending, found = [self], {self}
        while pending:
            shape = pending.pop()
            inner = {*shape.fields.values(), shape.items, shape.map_values or shape} - found
            found |= inner
            pending += inner
        return found

    def member(self, key: str) -> Shape:
        """The shape of the value under this key, in any of the choices."""
        name = key if key in self.fields else None
        if name not in self._members:
            shapes = [model.fields.get(key) or model.extras for model in self.models] + [self.map_values]
            self._members[name] = self._shape_for([schema for shape in shapes if shape for schema in shape._schemas])
        return self._members[name]

    def keyword(self, keyword: str) -> Any:
        """The value of a keyword such as `title` or `default`, or None."""
        return next((choice[keyword] for choice in (*self._schemas, *self.choices) if keyword in choice), None)

    def accepts(self, scalar: Any) -> bool:
        """Whether a string, number, boolean or null has an allowed type, and meets that type's constraints."""
        return type(scalar) in self.unconstrained_classes or any(test(scalar) for test in self._scalar_tests)

    @cached_property
    def unconstrained_classes(self) -> frozenset[type]:
        """The Python classes of which the shape allows every value."""
        return frozenset(kind for choice in self.choices for kind in unconstrained_classes(choice))

    @cached_property
    def _scalar_tests(self) -> list[Callable[[Any], bool]]:
        return list(map(scalar_test, self.choices))

    def _shape_for(self, schemas: Sequence[Schema]) -> Shape:
        key = frozenset(map(id, schemas))
        if key not in self._known:
            self._known[key] = Shape(schemas, self._definitions, self._known)
        return self._known[key]


def _enum_values(choice: Schema) -> list[Any] | None:
    return [choice["const"]] if "const" in choice else choice.get("enum")
