"""Tests cells against one condition of `where`. Its value decides whether they are numbers, times or text."""

import operator
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from types import NoneType
from typing import Any

from ...core.problems import excerpt
from ...values import bulk
from ...values.cells import (
    Numeric,
    Time,
    UnreadableCell,
    as_text,
    has_leading_zero,
    has_local_format,
    parse_number,
    parse_time,
    read_time,
    text_key,
    time_span,
)
from ...values.slices import map_slices
from .columns import Column
from .errors import invalid_pick
from .order import Kind, column_kind
from .pick import ORDERINGS, Condition
from .reading import CellReader, Cells

_COMPARE = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def may_refuse_cells(condition: Condition) -> bool:
    """Whether the condition reads cells as numbers or times, and so may find some unreadable."""
    return condition.op in ORDERINGS or parse_time(condition.value) is not None


async def find_hits(condition: Condition, cells: Cells, column: Column, reader: CellReader) -> Sequence[bool]:
    """Whether each cell meets the condition. For `ne`, whether each cell is equal."""
    op, wanted = condition.op, condition.value
    if op == "contains":
        substring = as_text(wanted).casefold()
        return await cells.map(lambda cell: cell is not None and substring in as_text(cell).casefold())
    time, number = parse_time(wanted), parse_number(wanted)
    if op in ORDERINGS:
        if time:
            return await _ordered_times(cells, op, time, reader)
        if number is not None:
            # A Decimal converts an int for each comparison.
            bound = number if cells.types <= {int, NoneType} else Decimal(number)
            return await _compared(await reader.numbers(cells), _COMPARE[op], bound)
        return await _ordered_texts(cells, op, wanted)

    has_exact_text = type(wanted) is str and str in column.types and await _has_cell(column, wanted)
    if time:
        return await _equal_times(cells, time, reader, may_be_text=has_exact_text)
    if number is None or (type(wanted) is str and has_leading_zero(wanted)):
        return await cells.map(lambda cell: _is_same_text(cell, wanted))
    if cells.are_numbers:
        return await _compared(cells.values, operator.eq, number)
    return await cells.map(lambda cell: _is_same_number(cell, wanted, number, only_exact_text=has_exact_text))


async def _has_cell(column: Column, text: str) -> bool:
    return any(await map_slices(lambda part: [text in part], column.cells))


async def _compared(values: Sequence[Any], compare: Any, bound: Any) -> list[bool]:
    def compared(part: Sequence[Any]) -> Iterable[bool]:
        if all(part):
            return map(compare, part, repeat(bound))
        return [value is not None and compare(value, bound) for value in part]

    return await map_slices(compared, values)


async def _ordered_times(cells: Cells, op: str, wanted: Time, reader: CellReader) -> list[bool]:
    """A date is a whole day. For `lt` the cell must end before the value starts, and for `le` start by its end."""
    cell_side, wanted_side = (1, 0) if op in ("lt", "ge") else (0, 1)

    def microsecond(cell: Any) -> int | None:
        time = read_time(cell)
        return None if time is None else time_span(time, reader.zone)[cell_side]

    bound = time_span(wanted, reader.zone)[wanted_side]
    return await _compared(await reader.read(cells, microsecond, bulk.microseconds), _COMPARE[op], bound)


async def _equal_times(cells: Cells, wanted: Time, reader: CellReader, *, may_be_text: bool) -> list[bool]:
    first, last = time_span(wanted, reader.zone)

    def overlaps(cell: Any) -> bool | None:
        time = parse_time(cell) if may_be_text and type(cell) is str and not has_local_format(cell) else read_time(cell)
        if time is None:
            return None
        start, end = time_span(time, reader.zone)
        return start <= last and first <= end

    def in_bulk(texts: list[str]) -> list[bool] | None:
        moments = bulk.microseconds(texts)
        return [first <= moment <= last for moment in moments] if moments else None

    return list(map(bool, await (cells.map(overlaps) if may_be_text else reader.read(cells, overlaps, in_bulk))))


async def _ordered_texts(cells: Cells, op: str, wanted: str) -> list[bool]:
    kind = await column_kind(cells)
    if kind is not Kind.TEXT and any(cell not in (None, "") for cell in cells.values):
        expected = "numbers, so give a number such as 1250.50" if kind is Kind.NUMBER else "times, so give ISO 8601"
        raise invalid_pick("where", f"{excerpt(cells.field)!r} holds {expected} in place of {excerpt(wanted)!r}")
    keys = await cells.map(lambda cell: None if cell is None or cell == "" else text_key(cell))
    return await _compared(keys, _COMPARE[op], text_key(wanted))


def _is_same_text(cell: Any, wanted: Any) -> bool:
    if cell is None or wanted is None:
        return cell is wanted
    if type(cell) is str and type(wanted) is str:
        return cell == wanted
    # `true` equals "true" and "True".
    return as_text(cell).lower() == as_text(wanted).lower()


def _is_same_number(cell: Any, wanted: Any, number: Numeric, *, only_exact_text: bool) -> bool:
    """Where some cell is exactly the wanted text, such as the version 3.10, other spellings such as 3.1 differ."""
    if type(cell) is not str:
        return parse_number(cell) == number
    if only_exact_text:
        return bool(cell == wanted)
    found = parse_number(cell)
    if found is None and has_local_format(cell):
        raise UnreadableCell(cell, "a number such as 1250.50")
    return found == number and not has_leading_zero(cell)
