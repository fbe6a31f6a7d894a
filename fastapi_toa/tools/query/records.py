"""Lines up the cells of several columns, also where their paths pass through lists."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, filterfalse, repeat
from typing import Any

from ...core.problems import excerpt
from ...values.slices import gather, in_slices, map_slices, windows
from .columns import Column, InnerList
from .errors import invalid_pick

# Paths through different lists multiply the records, and memory must stay in proportion to the result.
_MAX_GROWTH = 5
_ALWAYS_ALLOWED = 100_000

_ROWS = None


@dataclass(frozen=True)
class Records:
    """What a query counts and totals: one record for each row, or for each member of the lists that were opened."""

    # For the rows and for each opened list: which row or member each record stands for.
    indexes: dict[Hashable, Sequence[int]]

    @classmethod
    def of_rows(cls, count: int) -> Records:
        return cls({_ROWS: range(count)})

    def __len__(self) -> int:
        return len(self.indexes[_ROWS])

    async def cells(self, column: Column) -> Sequence[Any]:
        """Each record's cell. The column's lists must have been opened."""
        return await gather(column.cells, self.indexes[_innermost(column)])

    async def rows(self) -> Sequence[int]:
        """The rows that have a record, in order."""
        if len(self.indexes) == 1:
            return self.indexes[_ROWS]
        rows: dict[int, None] = {}
        async for part in in_slices(self.indexes[_ROWS]):
            rows |= dict.fromkeys(part)
        return list(rows)

    async def opened(self, column: Column) -> tuple[Records, Sequence[int]]:
        """Splits each record into the members of the column's lists. Also returns each new record's old position."""
        records, parent = self, None
        origins: Sequence[int] = range(len(self))
        for inner in column.inner_lists:
            if inner.key not in records.indexes:
                members, positions = await _members(inner, records.indexes[parent], column.field)
                records = Records((await records.at(positions)).indexes | {inner.key: members})
                origins = await _compose(origins, positions)
            parent = inner.key
        return records, origins

    async def at(self, positions: Sequence[int]) -> Records:
        return Records({key: await _compose(indexes, positions) for key, indexes in self.indexes.items()})

    async def first_positions(self, columns: Sequence[Column], groups: Sequence[int] | None = None) -> Sequence[int]:
        """The positions of the records that hold the columns' cells once, or with `groups` once for each group.

        An order's total would otherwise be added once for each of the order's lines.
        """
        if self.indexes.keys() == list_keys(columns) | {_ROWS}:
            return range(len(self))
        firsts: dict[Hashable, int] = {}

        def note_firsts(positions: Sequence[int], *parts: Sequence[int]) -> Iterable[int]:
            return map(firsts.setdefault, zip(*parts, strict=True) if len(parts) > 1 else parts[0], positions)

        identifying = [self.indexes[key] for key in set(map(_innermost, columns)) or [_ROWS]]
        await map_slices(note_firsts, range(len(self)), *identifying, *([] if groups is None else [groups]))
        return list(firsts.values())

    async def once_for_each_row(self) -> Records:
        return await self.at(await self.first_positions([]))

    async def having(self, origins: Sequence[int], hits: Sequence[bool], *, any_hit: bool) -> Records:
        """Keeps the records that have a hit, or without `any_hit` those that have none."""
        found: dict[int, None] = {}
        async for window in windows(len(origins)):
            found |= dict.fromkeys(compress(origins[window], hits[window]))
        if any_hit:
            return await self.at(list(found))
        return await self.at(await map_slices(lambda part: filterfalse(found.__contains__, part), range(len(self))))


def list_keys(columns: Iterable[Column]) -> set[Hashable]:
    """The keys of the lists that these columns pass through."""
    return {inner.key for column in columns for inner in column.inner_lists}


def _innermost(column: Column) -> Hashable:
    return column.inner_lists[-1].key if column.inner_lists else _ROWS


async def _compose(indexes: Sequence[int], positions: Sequence[int]) -> Sequence[int]:
    return positions if indexes == range(len(indexes)) else await gather(indexes, positions)


async def _members(inner: InnerList, parents: Sequence[int], field: str) -> tuple[Sequence[int], Sequence[int]]:
    """Returns the indexes of these parents' members, and for each member the position of its parent."""
    lengths, member_count = await gather(inner.lengths, parents), inner.key[1]
    if sum(lengths) > max(_MAX_GROWTH * (member_count + len(parents)), _ALWAYS_ALLOWED):
        message = f"{excerpt(field)!r} and another path go through different long lists. Use them in separate calls"
        raise invalid_pick(None, message)
    positions = await map_slices(lambda *parts: chain.from_iterable(map(repeat, *parts)), range(len(parents)), lengths)
    if lengths is inner.lengths:
        return range(member_count), positions
    starts = [0, *accumulate(inner.lengths)]
    members = await map_slices(
        lambda part: chain.from_iterable([range(starts[parent], starts[parent + 1]) for parent in part]), parents
    )
    return members, positions
