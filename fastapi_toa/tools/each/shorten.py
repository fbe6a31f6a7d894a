"""Shortens an entry's result to its share of a page."""

from collections.abc import Iterator
from typing import Any

from ...core.names import fold
from ...redact.placeholder import cut_mark
from ...routes import vocabulary
from ...routes.matching import is_id_name
from ...values.numbers import encode_exact
from ...values.sizes import truncate
from ...values.walk import Location

_SHORT_VALUE_BYTES = 100
_MAX_DEPTH = 3
_MAX_LIST_MEMBERS = 50


def size_of(value: Any) -> int:
    return len(encode_exact(value))


def shortened(value: Any, room: int) -> Any:
    """The ids and the short values of a result that fit in `room` bytes, or the start of a text."""
    if type(value) is str:
        start = truncate(value, room - size_of(cut_mark(len(value))))
        return start + cut_mark(len(value) - len(start))
    kept: set[Location] = set()
    for location, member in sorted(_short_members(value, ()), key=lambda found: _priority(*found)):
        new_parts = [location[:length] for length in range(1, len(location) + 1) if location[:length] not in kept]
        room -= size_of(member) + sum(size_of(part[-1]) + len(":{},") for part in new_parts)
        if room < 0:
            break
        kept.update(new_parts)
    return _only(value, (), kept) if kept else None


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    if type(value) is dict:
        yield from value.items()
    elif type(value) is list:
        yield from enumerate(value[:_MAX_LIST_MEMBERS])


def _short_members(value: Any, at: Location) -> Iterator[tuple[Location, Any]]:
    """Yields the short values, also those inside objects and lists of objects."""
    for key, member in _members(value):
        if key == "_page":
            continue
        if not _has_records(member) and size_of(member) <= _SHORT_VALUE_BYTES:
            yield (*at, key), member
        elif _has_records(member) and len(at) < _MAX_DEPTH:
            yield from _short_members(member, (*at, key))


def _has_records(value: Any) -> bool:
    return bool(value) and (type(value) is dict or (type(value) is list and all(type(each) is dict for each in value)))


def _priority(location: Location, member: Any) -> tuple[Any, ...]:
    """The result's status and its own id come first, then names and other ids. Outer values precede inner ones."""
    key = str(location[-1])
    keys = [step for step in location[:-1] if type(step) is str and step not in vocabulary.WRAPPER_KEYS]
    is_status = len(location) == 1 and key.lower() in vocabulary.WRAPPER_STATUS_KEYS
    is_own_id = key.lower().lstrip("_") in vocabulary.ID_WORDS
    if is_status or (is_own_id and len(keys) <= 1):
        rank = 0
    else:
        rank = 1 if fold(key) in vocabulary.NAMING_FIELDS or is_id_name(key) else 2
    return rank > 0, len(keys), rank, not is_own_id, member is None, size_of(member) * rank


def _only(value: Any, at: Location, kept: set[Location]) -> Any:
    """A copy of the value with only the members at the `kept` locations."""
    members = {
        key: _only(member, (*at, key), kept) if _has_records(member) else member
        for key, member in _members(value)
        if (*at, key) in kept
    }
    return members if type(value) is dict else list(members.values())
