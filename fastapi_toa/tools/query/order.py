"""Puts cells in order, for `sort`, `min` and `max`. Their content decides whether they are numbers, times or text."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

from ...values import bulk
from ...values.cells import (
    NUMBER_TYPES,
    as_text,
    has_digit,
    has_local_format,
    parse_number,
    parse_time,
    text_key,
    time_span,
)
from ...values.slices import in_slices, map_slices
from .reading import CellReader, Cells

_SAMPLE_LENGTH = 200
# The start of a text such as 9 kg, $5 off, 9:00:00 or PT9S, whose order as text is not the one that a user expects.
_QUANTITY = re.compile(r"(?:\W{0,2}|[A-Z]{1,2}\W{0,2})\d+(?![\da-f-]{7})")


class Kind(Enum):
    NUMBER = auto()
    TIME = auto()
    # A number or a date in a format that cannot be read, such as 1.250,50.
    LOCAL_FORMAT = auto()
    # A text with no digit. Among numbers or times, it is a missing value.
    WORD = auto()
    TEXT = auto()


class SortKeys(NamedTuple):
    """A key for each cell, or None for a missing cell. `kind` is NUMBER, TIME or TEXT."""

    kind: Kind
    keys: Sequence[Any]


async def column_kind(cells: Cells) -> Kind:
    """Whether the cells are numbers, times or text. Raises a Problem if text order would be wrong for them."""
    if cells.are_numbers:
        return Kind.NUMBER
    found: dict[Kind, list[Any]] = defaultdict(list)
    async for part in in_slices(cells.values):
        texts = list(filter(None, dict.fromkeys(part))) if cells.are_texts else []
        if bulk.are_numbers(texts) or bulk.times(texts):
            found[_kind_of(texts[0])] += texts
            continue
        for cell in texts or part:
            if cell is not None:
                found[_kind_of(cell)].append(cell)
        if Kind.TEXT in found:
            return Kind.TEXT
    if Kind.LOCAL_FORMAT in found:
        raise cells.unreadable(found[Kind.LOCAL_FORMAT][0], "a number such as 1250.50 or an ISO 8601 time")
    if Kind.NUMBER in found and Kind.TIME in found:
        raise cells.unreadable(found[Kind.NUMBER][0], "an ISO 8601 time, as other cells are")
    kind = Kind.TIME if Kind.TIME in found else Kind.NUMBER
    # One title that is "1984" does not make all the other titles missing numbers.
    is_mostly_words = len(set(found[Kind.WORD]) - {""}) > len(found[kind]) and cells.types.isdisjoint(NUMBER_TYPES)
    return Kind.TEXT if is_mostly_words else kind


def _kind_of(cell: Any) -> Kind:
    if type(cell) is not str:
        return Kind.NUMBER if type(cell) in NUMBER_TYPES else Kind.TEXT
    if not has_digit(cell):
        return Kind.WORD
    if parse_time(cell):
        return Kind.TIME
    if parse_number(cell) is not None:
        return Kind.NUMBER
    return Kind.LOCAL_FORMAT if has_local_format(cell) else Kind.TEXT


async def sort_keys(cells: Cells, reader: CellReader) -> SortKeys:
    kind = await column_kind(cells)
    if kind is Kind.NUMBER:
        return SortKeys(kind, await reader.numbers(cells))
    if kind is Kind.TIME:
        return SortKeys(kind, await reader.read(cells, lambda cell: _time_key(cell, reader.zone), bulk.microseconds))
    sample = [cell for cell in cells.values[:_SAMPLE_LENGTH] if cell is not None and has_digit(as_text(cell))]
    kinds = list(map(_kind_of, sample))
    if cells.member == "totals" and 0 < kinds.count(Kind.TEXT) < len(kinds) / 2:
        raise cells.unreadable(sample[kinds.index(Kind.TEXT)], "a number or an ISO 8601 time, as most other cells are")
    if any(_QUANTITY.match(as_text(cell)) for cell in sample):
        reader.ordered_as_text[cells.field] = None
    return SortKeys(kind, await cells.map(lambda cell: None if cell is None else mixed_key(cell)))


def _time_key(cell: Any, zone: tzinfo) -> int | None:
    time = parse_time(cell)
    return None if time is None else time_span(time, zone)[0]


def mixed_key(cell: Any) -> tuple[int, Any]:
    """A key for a cell of any type: numbers come first, then text, then null."""
    number = parse_number(cell)
    if number is not None:
        return 0, number
    return (2, 0) if cell is None else (1, text_key(cell))


async def sorted_positions(keys: Sequence[Any], *, descending: bool = False) -> Iterator[int]:
    """The positions of the keys in order, with None last. The sort is stable, so that pages do not overlap.

    Each slice is sorted now. The slices are merged only as far as the result is read.
    """
    runs = []
    async for part in in_slices(range(len(keys))):
        present = [position for position in part if keys[position] is not None]
        runs.append(sorted(present, key=keys.__getitem__, reverse=descending))
    missing: list[int] = []
    if sum(map(len, runs)) < len(keys):
        missing = await map_slices(lambda part: [each for each in part if keys[each] is None], range(len(keys)))
    return chain(heapq.merge(*runs, key=keys.__getitem__, reverse=descending), missing)
