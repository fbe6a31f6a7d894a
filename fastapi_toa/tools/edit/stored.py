"""`Stored`: a value from the app's record, together with what a model may see of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ...redact.forms import Span
from ...redact.placeholder import HIDDEN
from ...values.numbers import Number
from ...values.walk import Location

# Marks a value that is not given, not known, not shown, or not to be written. None would mean JSON's null.
ABSENT: Any = object()


class Stored(NamedTuple):
    """The stored record or a part of it, both as the app returned it and as a model would see it."""

    value: Any = ABSENT
    # The value after redaction. ABSENT if the whole value is hidden.
    shown: Any = ABSENT

    @property
    def members(self) -> Mapping[str, Any]:
        return self.value if type(self.value) is dict else {}

    @property
    def has_secrets(self) -> bool:
        """Whether the value, or anything in it, is hidden from the model."""
        return self.value is not self.shown and bool(self.value != self.shown)

    def child(self, key: str | None) -> Stored:
        if key is None or key not in self.members:
            return UNKNOWN
        return Stored(self.value[key], self.shown.get(key, ABSENT) if type(self.shown) is dict else ABSENT)

    def item(self, index: int) -> Stored:
        return Stored(self.value[index], self.shown[index] if type(self.shown) is list else ABSENT)

    def list_items(self) -> list[Stored]:
        return list(map(self.item, range(len(self.value)))) if type(self.value) is list else []

    def at(self, location: Location) -> Stored:
        part = self
        for step in location:
            part = part.item(step) if isinstance(step, int) else part.child(step)
        return part

    def with_member(self, key: str, member: Stored) -> Stored:
        """A copy of this object with one more member."""
        shown = self.shown
        if type(shown) is dict and member.shown is not ABSENT:
            shown = shown | {key: member.shown}
        return Stored(self.value | {key: member.value}, shown)

    def secrets(self) -> Iterator[Any]:
        """Yields each string and number in the value that is hidden from the model."""
        if not self.has_secrets:
            return
        if type(self.value) in (dict, list):
            for inner in (*self.list_items(), *map(self.child, self.members)):
                yield from inner.secrets()
        elif self.value is not None and type(self.value) is not bool:
            yield self.value

    def hidden_spans(self) -> list[Span]:
        """The hidden parts of a string. If they cannot be placed, the whole string is hidden."""
        text: str = self.value
        if not self.has_secrets or (type(self.shown) is str and HIDDEN not in self.shown):
            return []
        whole = [(0, len(text))]
        if type(self.shown) is not str:
            return whole
        pieces = self.shown.split(HIDDEN)
        earliest = _place_pieces(text, pieces)
        latest = _place_pieces(text[::-1], [piece[::-1] for piece in reversed(pieces)])
        if earliest is None or latest is None:
            return whole
        # A visible piece, such as a line break, may also occur inside a secret. Only a piece with one place counts.
        places = zip(earliest, reversed(latest), pieces, strict=True)
        placed = [(start, piece) for start, from_end, piece in places if start + len(piece) + from_end == len(text)]
        spans = [(start + len(piece), following) for (start, piece), (following, _) in pairwise(placed)]
        # The record's own text may have the word too.
        return [(start, end) for start, end in spans if text[start:end] != HIDDEN]


def _place_pieces(text: str, pieces: list[str]) -> list[int] | None:
    """The earliest start of each piece, if the text is these pieces with something between each two."""
    first, *middle, last = pieces
    starts, position, limit = [0], len(first), len(text) - len(last)
    for piece in middle:
        starts.append(text.find(piece, position + 1, limit))
        position = starts[-1] + len(piece)
    fits = text.startswith(first) and text.endswith(last) and -1 not in starts and position < limit
    return [*starts, limit] if fits else None


# A value that the app may have, but that could not be read.
UNKNOWN = Stored()
# A place where the app has nothing yet, such as a new key of a map. Compare by identity, since it equals a null.
NEW = Stored(None, None)


def json_equal(given: Any, shown: Any) -> bool:
    """Whether two values are equal as JSON, where true is not 1. A long number is compared as a float."""
    if type(given) is dict and type(shown) is dict:
        return given.keys() == shown.keys() and all(json_equal(value, shown[key]) for key, value in given.items())
    if type(given) is list and type(shown) is list:
        return len(given) == len(shown) and all(map(json_equal, given, shown))
    return bool(given == number_as_float(shown)) and (type(given) is bool) == (type(shown) is bool)


def number_as_float(value: Any) -> Any:
    return float(value.text) if type(value) is Number else value
