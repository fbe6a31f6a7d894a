"""Sorts records into the groups of `group_by`, with times cut to their `period`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ...core.names import name_words
from ...routes.vocabulary import TIME_WORDS
from ...values import bulk
from ...values.cells import MIN_LIKELY_UNIX_TIME, UnreadableCell, has_digit, parse_number, parse_time, read_period
from ...values.slices import in_slices, map_slices
from .errors import invalid_pick
from .reading import CellReader, Cells


class Groups(NamedTuple):
    """The groups, numbered in the order in which they first occur."""

    size: int
    # Each record's group.
    numbers: Sequence[int]
    # For each path of `group_by`, each group's value.
    keys: dict[str, list[Any]]


async def find_groups(columns: list[Cells], record_count: int, period: str | None, reader: CellReader) -> Groups:
    if not columns:
        return Groups(1, [0] * record_count, {})
    values = {cells.field: cells.values for cells in columns}
    if period:
        for cells in await _time_columns(columns):
            one = partial(read_period, period=period, zone=reader.zone)
            many = partial(bulk.periods, period=period, zone=reader.zone)
            values[cells.field] = await reader.read(cells, one, many)
    identities = []
    for cells in columns:
        is_plain = dict not in cells.types and not (bool in cells.types and cells.types & {int, Decimal})
        is_period = values[cells.field] is not cells.values
        identities.append(values[cells.field] if is_plain or is_period else await cells.map(_identity))

    # A new identity gets the next number.
    numbering: dict[Any, int] = defaultdict(count().__next__)

    def group_numbers(*parts: Sequence[Any]) -> Iterable[int]:
        return map(numbering.__getitem__, zip(*parts, strict=True) if len(parts) > 1 else parts[0])

    numbers = await map_slices(group_numbers, *identities)
    keys: dict[str, list[Any]] = {}
    for index, cells in enumerate(columns):
        keys[cells.field] = await map_slices(partial(_keys, index if len(columns) > 1 else None), list(numbering))
    return Groups(len(numbering), numbers, keys)


def _keys(index: int | None, identities: Sequence[Any]) -> list[Any]:
    """Turns each group's identity back into its value for one path."""
    parts = identities if index is None else [identity[index] for identity in identities]
    return [part[0] if type(part) is tuple else part for part in parts]


def _identity(cell: Any) -> Any:
    if type(cell) is dict:
        raise UnreadableCell(cell, "a single value. Add the name of one of its fields to the path")
    # In Python, true equals 1.
    return (cell,) if type(cell) is bool else cell


async def _time_columns(columns: list[Cells]) -> list[Cells]:
    """The columns that `period` applies to: those with ISO times, or else the one that most likely holds Unix time."""
    samples = [(cells, sample) for cells in columns if (sample := await _first_with_digit(cells)) is not None]
    if with_iso_times := [cells for cells, sample in samples if parse_time(sample)]:
        return with_iso_times
    # The time may be missing in every record, and an id beside it must not be taken for Unix time.
    named = [cells for cells in columns if not TIME_WORDS.isdisjoint(name_words(cells.field))]
    large = [cells for cells, sample in samples if (parse_number(sample) or 0) >= MIN_LIKELY_UNIX_TIME]
    only = columns if len(columns) == 1 and samples else []
    if likely := [cells for cells in large if cells in named] or named or large or only:
        return likely[:1]
    if all(any(cells.values) for cells in columns):
        raise invalid_pick("period", "no path in `group_by` holds an ISO 8601 time or a Unix time")
    return []


async def _first_with_digit(cells: Cells) -> Any:
    async for part in in_slices(cells.values):
        for cell in part:
            if type(cell) in (int, Decimal) or (type(cell) is str and has_digit(cell)):
                return cell
    return None
