"""Finds the list, object or text that `pick` is about."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...core.problems import Problem, excerpt
from ...values.numbers import encode_exact
from ...values.paths import DottedPath, quoted_path, split_path
from ...values.walk import Location, lists_in, value_at
from ..query.errors import invalid_pick, missing_field_message
from ..query.pick import Pick

# Returns the bytes of the whole list at a location, if the value has only the list's first members.
DeferredSize = Callable[[Location], int | None]


def locate(value: Any, pick: Pick, deferred_size: DeferredSize) -> Location:
    """The location of the part to page through. Raises a Problem if the result has no such part."""
    if pick.at is None:
        return largest_list(value, (), deferred_size)
    location = resolve_at(value, pick.at)
    if pick.is_query and _wraps_rows(value, location):
        return largest_list(value, location, deferred_size)
    return location


def _wraps_rows(value: Any, location: Location) -> bool:
    """Whether an object is like `{"items": [...], "total": 9}`, where a query is about the items and not the keys.

    Below the root, an object of several lists and nothing else is a map, whose keys can be filtered.
    """
    target = value_at(value, location)
    list_count = sum(type(member) is list for member in target.values()) if type(target) is dict else 0
    return list_count > 0 and not (location and 1 < list_count == len(target))


def largest_list(value: Any, start: Location = (), deferred_size: DeferredSize = lambda _: None) -> Location:
    """The location of the largest list under `start`, or `start` itself if there is none."""
    lists = {(*start, *location): members for location, members in lists_in(value_at(value, start)).items()}
    if len(lists) > 1:
        return max(lists, key=lambda location: deferred_size(location) or len(encode_exact(lists[location])))
    return next(iter(lists), start)


def first_list_on(value: Any, at: str) -> tuple[Location | None, int | None]:
    """If `at` goes on beyond a list, returns the first such list's location, and the index that follows if any."""
    path, location = _path_in(value, at), []
    while path and type(value) is dict and (step := path.enter(value)):
        key, path = step
        location.append(key)
        value = value[key]
    if not path or type(value) is not list:
        return None, None
    member = path.enter_list(sys.maxsize)
    return tuple(location), member[0] if member else None


def resolve_at(value: Any, text: str) -> Location:
    """Returns the location that `at` names. Raises a Problem if the result has no such part."""
    path = _path_in(value, text)
    location: list[str | int] = []
    while path:
        found = ".".join(map(str, location))
        step: tuple[str | int, DottedPath] | None
        if type(value) is list:
            step = path.enter_list(len(value))
            if step is None:
                parent = repr(excerpt(found)) if found else "the result"
                reason = f"{parent} is a list of {len(value)}. Use an index, counting from 0"
                raise invalid_pick("at", f"{excerpt(text)!r} was not found: {reason}")
        else:
            keys = value if type(value) is dict else ()
            step = path.enter(keys)
            if step is None:
                raise invalid_pick("at", missing_field_message(text, found, keys))
        key, path = step
        location.append(key)
        value = value[key]
    return tuple(location)


def _path_in(value: Any, text: str) -> DottedPath:
    names = split_path(text)
    # The model sees a result that is not an object under the key `result`.
    return DottedPath(names[1:] if type(value) is not dict and names[:1] == ("result",) else names)


def path_for(value: Any, location: Location) -> str:
    """Returns the `at` path of a location. Keys are quoted if the plain path would lead somewhere else."""
    path = ".".join(map(str, location))
    with suppress(Problem):
        if resolve_at(value, path) == location:
            return path
    return quoted_path(location)
