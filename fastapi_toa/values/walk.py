"""Walks a JSON value."""

from collections.abc import Iterator
from typing import Any

from .numbers import Number

# The keys and list indexes that lead from the root of a value to a part of it.
Location = tuple[str | int, ...]


def walk_value(value: Any, *, into_lists: bool = True) -> Iterator[tuple[Location, Any]]:
    """The value and every value inside it, each with its location, in document order."""
    pending: list[tuple[Location, Any]] = [((), value)]
    while pending:
        location, part = entry = pending.pop()
        yield entry
        if isinstance(part, dict):
            pending += [((*location, key), member) for key, member in reversed(part.items())]
        elif into_lists and isinstance(part, list):
            pending += [((*location, index), part[index]) for index in reversed(range(len(part)))]


def named_values(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key of each object within a value, with the value under it."""
    for location, part in walk_value(value):
        if location and isinstance(key := location[-1], str):
            yield key, part


def texts_in(value: Any) -> Iterator[str]:
    """Each string and number within a value, as text."""
    for _, part in walk_value(value):
        if isinstance(part, Number):
            yield part.text
        elif not isinstance(part, dict | list | bool | None):
            yield str(part)


def lists_in(value: Any) -> dict[Location, list[Any]]:
    """Each list that is not inside another list, by its location."""
    return {location: part for location, part in walk_value(value, into_lists=False) if type(part) is list}


def value_at(value: Any, location: Location) -> Any:
    for step in location:
        value = value[step]
    return value


def differing_scalars(value: Any, other: Any) -> set[Location]:
    """The location of each scalar outside lists that the other value lacks, or has with another value."""
    others = dict(walk_value(other, into_lists=False))
    scalars = (entry for entry in walk_value(value, into_lists=False) if type(entry[1]) not in (dict, list))
    return {location for location, scalar in scalars if location not in others or others[location] != scalar}


def without_locations(value: Any, locations: set[Location], at: Location = ()) -> Any:
    """A copy of the value without the members at these locations, which lie outside lists."""
    if type(value) is not dict:
        return value
    kept = (key for key in value if (*at, key) not in locations)
    return {key: without_locations(value[key], locations, (*at, key)) for key in kept}
