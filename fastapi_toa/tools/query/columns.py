"""Collects the cells at one path from all rows, so that a query never holds the rows themselves."""

from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple

from ...core.problems import excerpt
from ...redact.placeholder import HIDDEN
from ...routes.credentials import is_credential_name
from ...values.paths import DeadEnd, DottedPath, dead_end, has_path, values_at
from ...values.projection import Projected, attribute_for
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

    def __init__(self, field: str) -> None:
        self.field = field
        self.path = DottedPath.parse(field)
        self.cells: list[Any] = []
        self.types: set[type] = set()
        self.is_found = not self.path
        # These three go by depth, which is the number of the path's names that were followed.
        self._counts = [0] * (len(self.path.names) + 1)
        self._lengths: dict[int, list[int]] = {}
        self._depths_with_values: set[int] = set()
        self._dead_end: DeadEnd | None = None
        self._has_hidden_cell = False

    @property
    def inner_lists(self) -> list[InnerList]:
        """The lists that the path passes through, outermost first."""
        counts = [*self._counts[1:], len(self.cells)]
        return [
            InnerList((self.path.names[:depth], counts[depth]), lengths)
            for depth, lengths in sorted(self._lengths.items())
        ]

    def add(self, rows: list[Any]) -> None:
        values, rest, types = rows, self.path, set[type]()
        for depth in range(len(self._counts)):
            if depth:
                values, rest = _members(values, types, rest), DottedPath(rest.names[1:])
            types = set(map(type, values))
            if types - {NoneType}:
                self._depths_with_values.add(depth)
            count = len(values)
            if list in types or depth in self._lengths:
                values, lengths, types = _open_lists(values, types)
                if depth not in self._lengths:
                    self._lengths[depth] = [1] * self._counts[depth]
                self._lengths[depth] += lengths
            self._counts[depth] += count
        self.cells += values
        self.types |= types
        self._has_hidden_cell |= str in types and HIDDEN in values
        self.is_found |= bool(types - {NoneType})

    def look_in(self, whole_rows: list[Any]) -> bool:
        """Whether one of the rows has the path. If none has, this notes the fields that they have in its place."""
        self.is_found = has_path(whole_rows, self.path)
        self._dead_end = _furthest(self._dead_end, dead_end(whole_rows, self.path))
        return self.is_found

    def check(self, member: str, *, allows_null_parent: bool = False) -> None:
        """Raises a Problem if no row has the path, or if its values are credentials. `member` is a key of `pick`."""
        field, names = excerpt(self.field), self.path.names
        if self._has_hidden_cell and any(map(is_credential_name, names)):
            raise invalid_pick(member, f"the values of {field!r} are hidden. Use another field")
        if self.is_found or not self.cells:
            return
        if self._dead_end:
            raise invalid_pick(member, missing_field_message(self.field, *self._dead_end, root="of each member"))
        depth = max(self._depths_with_values, default=0) + 1
        if depth < len(names) and depth - 1 not in self._lengths and not allows_null_parent:
            parent = excerpt(".".join(names[:depth]))
            raise invalid_pick(member, f"{parent!r} is null in every row, so {field!r} cannot be read")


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


def _open_lists(values: list[Any], types: set[type]) -> tuple[list[Any], Iterable[int], set[type]]:
    """Returns the members of all the values, the number of members of each value, and the members' types."""
    lists = values
    if types != {list} or not all(values):
        lists = [(value or [None]) if type(value) is list else [value] for value in values]
    members = list(chain.from_iterable(lists))
    member_types = set(map(type, members))
    if list in member_types:
        return _open_lists([values_at(value, _ROOT) for value in values], {list})
    return members, map(len, lists), member_types


def _furthest(one: DeadEnd | None, other: DeadEnd | None) -> DeadEnd | None:
    if one and other and one.found == other.found:
        return DeadEnd(one.found, list(dict.fromkeys([*one.keys, *other.keys])))
    return max(filter(None, (one, other)), key=lambda end: len(end.found), default=None)
