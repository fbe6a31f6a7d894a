"""The named schemas of an OpenAPI document, and the rules for inlining them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ..core import jsontext
from .walk import DEFS, Schema, map_children, plain, walk_schema

# Many hosts read an inlined model better than a reference. But each level of reuse multiplies the size.
_MAX_REPEATED_BYTES = 16 * 1024
_MAX_SHORT_VALUE_BYTES = 256


class Components:
    """The named schemas of one OpenAPI document.

    `suffix` is added to each definition's name, since OpenRPC puts the definitions of several documents together.
    """

    def __init__(self, schemas: Mapping[str, Schema], suffix: str, *, compact_of: Components | None = None) -> None:
        self.schemas = schemas
        self.suffix = suffix
        self._usage: _Usage = compact_of._usage if compact_of else _Usage(schemas)
        self._is_compact = compact_of is not None
        self._compact: Components = self if compact_of else Components(schemas, suffix, compact_of=self)
        self._inlined: dict[str, Schema] = {}
        # For each definition, the names that it still refers to after inlining.
        self._remaining_references: dict[str, set[str]] = {}

    def suited_to(self, part: object) -> Components:
        """The components for this part of an operation. They keep references if inlining would repeat too much."""
        return self._compact if self._usage.repeated_bytes(part) > _MAX_REPEATED_BYTES else self

    def inline(self, schema: Schema) -> Schema:
        """Inlines a schema's references. A reference that must stay, such as a recursive one, points into `$defs`."""
        inlined = plain(map_children({key: value for key, value in schema.items() if key != "$defs"}, self.inline))
        name = _referenced_name(inlined)
        inlined.pop("$ref", None)
        if name not in self.schemas:
            return inlined
        if self._usage.is_in_cycle(name) or (self._is_compact and not self._usage.is_short_value(name)):
            return inlined | {"$ref": DEFS + name + self.suffix}
        return self._definition(name) | inlined

    def opened(self, schema: Schema) -> Schema:
        """Resolves the top-level reference of an inlined schema, so that the schema's fields can be read."""
        seen = set()
        while "$ref" in schema and (name := _referenced_name(schema).removesuffix(self.suffix)) not in seen:
            seen.add(name)
            schema = self._definition(name) | {key: value for key, value in schema.items() if key != "$ref"}
        return schema

    def definitions_for(self, *schemas: Schema) -> dict[str, Schema]:
        """The definitions that these inlined schemas refer to, directly or through other definitions."""
        found: dict[str, Schema] = {}
        pending = _referenced_names(*schemas)
        while pending:
            name = pending.pop()
            found[name] = self._definition(name.removesuffix(self.suffix))
            if name not in self._remaining_references:
                self._remaining_references[name] = _referenced_names(found[name])
            pending |= self._remaining_references[name].difference(found)
        return dict(sorted(found.items()))

    def _definition(self, name: str) -> Schema:
        if name not in self._inlined:
            self._inlined[name] = self.inline(self.schemas[name])
        return self._inlined[name]


class _Usage:
    """Computes which schemas use which, and the size that inlining would add, without inlining anything."""

    def __init__(self, schemas: Mapping[str, Schema]) -> None:
        self._schemas = schemas
        self._uses = {name: self._used_in(schema) for name, schema in schemas.items()}
        self._bytes = {name: len(jsontext.encode(schema)) for name, schema in schemas.items()}
        self._reach: dict[str, set[str]] = {}
        self._inlined_bytes: dict[str, int] = {}

    def is_in_cycle(self, name: str) -> bool:
        return name in self._reachable_from(name)

    def is_short_value(self, name: str) -> bool:
        return (
            not self._uses[name]
            and self._bytes[name] <= _MAX_SHORT_VALUE_BYTES
            and "properties" not in self._schemas[name]
        )

    def repeated_bytes(self, part: object) -> int:
        uses = self._used_in(part)
        reached = set(uses).union(*map(self._reachable_from, uses))
        in_definitions = sum(self._size_inlined(name) for name in reached if self.is_in_cycle(name))
        return self._size_of_uses(uses) + in_definitions - sum(self._bytes[name] for name in reached)

    def _used_in(self, part: object) -> Counter[str]:
        return Counter(name for name in _references(part) if name in self._schemas)

    def _size_of_uses(self, uses: Counter[str]) -> int:
        return sum(count * self._size_inlined(name) for name, count in uses.items() if not self.is_in_cycle(name))

    def _size_inlined(self, name: str) -> int:
        if name not in self._inlined_bytes:
            self._inlined_bytes[name] = self._bytes[name] + self._size_of_uses(self._uses[name])
        return self._inlined_bytes[name]

    def _reachable_from(self, name: str) -> set[str]:
        if name not in self._reach:
            reached: set[str] = set()
            pending = [name]
            while pending:
                new_names = self._uses[pending.pop()].keys() - reached
                reached |= new_names
                pending += new_names
            self._reach[name] = reached
        return self._reach[name]


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for member in value:
            yield from _references(member)
    elif isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield _referenced_name(value)
        yield from _references(list(value.values()))
        # A tuple's members count twice, since `plain` repeats them under `items`.
        yield from _references(value.get("prefixItems"))


def _referenced_names(*schemas: Schema) -> set[str]:
    return {_referenced_name(node) for schema in schemas for node in walk_schema(schema) if "$ref" in node}


def _referenced_name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]
