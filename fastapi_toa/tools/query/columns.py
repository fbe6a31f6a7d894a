"""Collects the cells at one path from all rows, so that a query never holds the rows themselves."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from operator import add, attrgetter
from types import NoneType
from typing import Any, NamedTuple, Self

from ...core.problems import excerpt
from ...redact.placeholder import HIDDEN
from ...routes.credentials import is_credential_name
from ...values.paths import DeadEnd, DottedPath, dead_end, has_path, split_path, values_at
from ...values.projection import Projected, attribute_for, projector
from .errors import invalid_pick, missing_field_message

_ROOT = DottedPath(())


class InnerList(NamedTuple):
    """A list inside the rows, such as `lines` in `lines.price`. Paths through the same list have the same `key`."""

    key: tuple[tuple[str, ...], int]
    # The number of members for each row, or for each member of the list around this one.
    lengths: list[int]


class Column:
    """The cells at one path, in the order of the rows.

    A row has one cell, or one for each member if the path passes through a list. A missing field or an empty list
    gives one null cell.
    """

    def __init__(self, field: str, rows: list[Any]) -> None:
        self.field = field
        steps = _steps(field)
        self.path = steps[0]
        # These three go by depth, which is the number of the path's names that were followed.
        self._counts: list[int] = []
        self._lengths: dict[int, list[int]] = {}
        self._depths_with_values: set[int] = set()
        self._dead_end: DeadEnd | None = None

        values = rows
        for depth, rest in enumerate(steps):
            types = set(map(type, values))
            self._counts.append(len(values))
            if types - {NoneType}:
                self._depths_with_values.add(depth)
            if list in types:
                values, self._lengths[depth], types = _open_lists(values, types)
            if rest:
                values = _members(values, types, rest)
        self.cells, self.types = values, types
        self.is_found = not self.path or bool(types - {NoneType})
        self._has_hidden_cell = str in types and any(map(is_credential_name, self.path.names)) and HIDDEN in values

    def extend(self, later: Self) -> None:
        """Adds the cells of the same path in later rows."""
        for depth in self._lengths.keys() | later._lengths.keys():
            if depth not in self._lengths:
                self._lengths[depth] = [1] * self._counts[depth]
            self._lengths[depth] += later._lengths.get(depth) or [1] * later._counts[depth]
        self._counts = list(map(add, self._counts, later._counts))
        self._depths_with_values |= later._depths_with_values
        self.cells += later.cells
        self.types |= later.types
        self.is_found |= later.is_found
        self._has_hidden_cell |= later._has_hidden_cell

    @property
    def inner_lists(self) -> list[InnerList]:
        """The lists that the path passes through, outermost first."""
        counts = [*self._counts[1:], len(self.cells)]
        return [
            InnerList((self.path.names[:depth], counts[depth]), lengths)
            for depth, lengths in sorted(self._lengths.items())
        ]

    @property
    def has_text(self) -> bool:
        """Whether a cell is a text, or an object that may hold one."""
        return str in self.types or dict in self.types

    def distinct_texts(self) -> list[Any]:
        cells = self.cells if dict in self.types else set(self.cells) if self.has_text else ()
        return [cell for cell in cells if type(cell) in (str, dict)]

    def look_in(self, whole_rows: list[Any]) -> bool:
        """Whether one of the rows has the path. If none has, this notes the fields that they have in its place."""
        self.is_found = has_path(whole_rows, self.path)
        self._dead_end = _furthest(self._dead_end, dead_end(whole_rows, self.path))
        return self.is_found

    def check(self, member: str, *, allows_null_parent: bool = False) -> None:
        """Raises a Problem if no row has the path, or if its values are credentials. `member` is a key of `pick`."""
        field, names = excerpt(self.field), self.path.names
        if self._has_hidden_cell:
            raise invalid_pick(member, f"the values of {field!r} are hidden. Use another field")
        if self.is_found or not self.cells:
            return
        if self._dead_end:
            raise invalid_pick(member, missing_field_message(self.field, *self._dead_end, root="of each member"))
        depth = max(self._depths_with_values, default=0) + 1
        if depth < len(names) and depth - 1 not in self._lengths and not allows_null_parent:
            parent = excerpt(".".join(names[:depth]))
            raise invalid_pick(member, f"{parent!r} is null in every row, so {field!r} cannot be read")


class Batch(NamedTuple):
    """The columns of some rows."""

    row_count: int
    columns: list[Column]


class BatchReader:
    """Makes batches with the columns at these paths."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = tuple(fields)
        self._parse = projector(self._fields)

    def from_rows(self, rows: list[Any]) -> Batch:
        return Batch(len(rows), [Column(field, rows) for field in self._fields])

    def from_json(self, json: bytes) -> Batch:
        return self.from_rows(self._parse(json))


@lru_cache(maxsize=256)
def _steps(field: str) -> list[DottedPath]:
    """The path, and what is left of it after each of its names."""
    names = split_path(field)
    return [DottedPath(names[depth:]) for depth in range(len(names) + 1)]


def _members(values: list[Any], types: set[type], path: DottedPath) -> list[Any]:
    """The member of each value under the path's first name, or None. `types` are those of the values."""
    name = path.names[0]
    if any(issubclass(kind, Projected) for kind in types):
        attribute = attribute_for(name)
        if len(types) == 1:
            return list(map(attrgetter(attribute), values))
        return [getattr(value, attribute, None) for value in values]
    if any(type(value) is dict and key in value for key in path.dotted_keys for value in values):
        return [_member_of_dotted(value, path) for value in values]
    return [value.get(name) if type(value) is dict else None for value in values]


def _member_of_dotted(value: Any, path: DottedPath) -> Any:
    """Reads `{"a.b": 1}` as `{"a": {"b": 1}}`."""
    step = path.enter(value) if type(value) is dict else None
    if step is None:
        return None
    key, rest = step
    member = value[key]
    for name in reversed(path.names[1 : len(path.names) - len(rest.names)]):
        member = {name: member}
    return member


def _open_lists(values: list[Any], types: set[type]) -> tuple[list[Any], list[int], set[type]]:
    """Returns the members of all the values, the number of members of each value, and the members' types."""
    lists = values
    if types != {list} or not all(values):
        lists = [(value or [None]) if type(value) is list else [value] for value in values]
    members = list(chain.from_iterable(lists))
    member_types = set(map(type, members))
    if list in member_types:
        return _open_lists([values_at(value, _ROOT) for value in values], {list})
    return members, list(map(len, lists)), member_types


def _furthest(one: DeadEnd | None, other: DeadEnd | None) -> DeadEnd | None:
    if one and other and one.found == other.found:
        return DeadEnd(one.found, list(dict.fromkeys([*one.keys, *other.keys])))
    return max(filter(None, (one, other)), key=lambda end: len(end.found), default=None)
