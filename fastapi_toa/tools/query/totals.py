"""Computes one entry of `totals` for each group."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Context, Decimal, DecimalException, Inexact, localcontext
from typing import Any

from ...core.problems import excerpt
from ...values import bulk
from ...values.cells import Days, Numeric, read_number_or_time, time_span
from ...values.slices import in_slices, map_slices, windows
from .errors import invalid_pick
from .order import Kind, sort_keys
from .pick import Total
from .reading import CellReader, Cells

# Far more digits than any real sum has. A sum that needs more is refused, not rounded.
_EXACT = Context(prec=1000, traps=[Inexact])
_MEAN_DIGITS = 17


async def compute_total(
    total: Total, operands: list[Cells], groups: Sequence[int], group_count: int, reader: CellReader
) -> list[Any]:
    """Returns each group's total. `operands` are the cells of the total's fields, and `groups` is each cell's group."""
    if not operands:
        return await _counts(groups, group_count)
    try:
        with localcontext(_EXACT):
            cells = await _differences(operands[0], operands[1], reader) if total.minus else operands[0]
            if total.op == "count":
                return await _counts(await map_slices(_groups_with_value, groups, cells.values), group_count)
            if total.op in ("min", "max"):
                return await _extremes(cells, groups, group_count, reader, is_max=total.op == "max")
            numbers = await reader.numbers(cells)
            sums = await _sums(numbers, groups, group_count)
        if total.op == "sum":
            return sums
        counts = await _counts(await map_slices(_groups_with_value, groups, numbers), group_count)
        return await map_slices(lambda *parts: map(_mean, *parts), sums, counts)
    except DecimalException:
        raise invalid_pick("totals", f"{excerpt(total.name)} has too many digits to be exact") from None


def _groups_with_value(groups: Sequence[int], values: Sequence[Any]) -> list[int]:
    pairs = zip(groups, values, strict=True)
    return [group for group, value in pairs if value is not None and (type(value) is not str or value)]


async def _counts(groups: Sequence[int], group_count: int) -> list[int]:
    counts: Counter[int] = Counter()
    async for part in in_slices(groups):
        counts.update(part)
    return await map_slices(lambda part: map(counts.__getitem__, part), range(group_count))


async def _sums(numbers: Sequence[Numeric | None], groups: Sequence[int], group_count: int) -> list[Numeric]:
    sums: list[Numeric] = [0] * group_count
    async for window in windows(len(groups)):
        for group, number in zip(groups[window], numbers[window], strict=True):
            if number is not None:
                sums[group] += number
    return sums


def _mean(total: Numeric, count: int) -> Decimal | None:
    digits = _MEAN_DIGITS + max(Decimal(total).adjusted() - 12, 0)
    return Context(prec=min(digits, _EXACT.prec)).divide(total, count) if count else None


async def _extremes(
    cells: Cells, groups: Sequence[int], group_count: int, reader: CellReader, *, is_max: bool
) -> list[Any]:
    kind, keys = await sort_keys(cells, reader)
    shown = keys if kind is Kind.NUMBER else cells.values
    is_better = operator.gt if is_max else operator.lt
    best_keys: list[Any] = [None] * group_count
    best: list[Any] = [None] * group_count
    async for window in windows(len(groups)):
        for group, key, cell in zip(groups[window], keys[window], shown[window], strict=True):
            if key is not None and (best_keys[group] is None or is_better(key, best_keys[group])):
                best_keys[group], best[group] = key, cell
    return best


async def _differences(cells: Cells, minus: Cells, reader: CellReader) -> Cells:
    """Subtracts one number from another, or one time from another to give seconds."""

    def difference(left: Any, right: Any) -> Numeric | None:
        if left is None or right is None:
            return None
        left_is_time, right_is_time = isinstance(left, datetime | Days), isinstance(right, datetime | Days)
        if left_is_time != right_is_time:
            fields = f"{excerpt(cells.field)!r} and {excerpt(minus.field)!r}"
            raise invalid_pick("totals", f"{fields} must both hold numbers, or both hold ISO 8601 times")
        if not left_is_time:
            number: Numeric = left - right
            return number
        return Decimal(time_span(left, reader.zone)[0] - time_span(right, reader.zone)[0]) / 10**6

    lefts, rights = [
        each.values if each.are_numbers else await reader.read(each, read_number_or_time, bulk.times)
        for each in (cells, minus)
    ]
    values = await map_slices(lambda *parts: map(difference, *parts), lefts, rights)
    return replace(cells, values=values, types={Decimal})
