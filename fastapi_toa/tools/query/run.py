"""Runs a query: collects the columns that it names, then filters, groups and sorts."""

from collections.abc import AsyncIterable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...values.cells import as_json
from ...values.slices import gather, map_slices
from .columns import Batch, BatchReader, Column
from .conditions import find_hits, may_refuse_cells
from .errors import invalid_pick, missing_field_message
from .groups import find_groups
from .order import mixed_key, sort_keys, sorted_positions
from .pick import Pick
from .reading import CellReader, Cells
from .records import Records, list_keys
from .totals import compute_total

# Yields the columns of all the rows from an index on, a slice at a time.
ReadBatches = Callable[[BatchReader, int], AsyncIterable[Batch]]


@dataclass
class Answer:
    """The rows that match a query, or its groups."""

    matched: int
    # The indexes of the matching rows or of the groups, in the order that was asked for.
    order: Iterator[int]
    note: str | None = None
    # Only for a query with totals: each key of the answer's rows, with its value for each group.
    groups: dict[str, list[Any]] | None = None

    @property
    def count(self) -> int:
        """The length of `order`."""
        return len(next(iter(self.groups.values()))) if self.groups else self.matched

    async def group_rows(self, indexes: Sequence[int]) -> list[dict[str, Any]]:
        return [{name: as_json(values[index]) for name, values in (self.groups or {}).items()} for index in indexes]


def _fields_in_use(pick: Pick) -> list[str]:
    """The paths that the query reads from each row."""
    sorted_by = [pick.sort.removeprefix("-")] if pick.sort and not pick.totals else []
    return list(dict.fromkeys([*(condition.field for condition in pick.where), *_totalled_fields(pick), *sorted_by]))


def _totalled_fields(pick: Pick) -> list[str]:
    return [*pick.group_by, *(field for total in pick.totals for field in total.fields)]


async def run_query(pick: Pick, read_batches: ReadBatches, whole_rows: AsyncIterable[list[Any]]) -> Answer:
    """Answers the query. Raises a Problem for an unknown field or an unreadable cell.

    `whole_rows` are the same rows in slices. They are only read for a path that gave no value.
    """
    fields = _fields_in_use(pick)
    columns, row_count = [Column(field, []) for field in fields], 0
    async for batch in read_batches(BatchReader(fields), 0):
        row_count += batch.row_count
        for column, part in zip(columns, batch.columns, strict=True):
            column.extend(part)
    # Only whole rows tell a field that is always null from one that does not exist.
    if unseen := [column for column in columns if not column.is_found]:
        async for rows in whole_rows:
            if not (unseen := [column for column in unseen if not column.look_in(rows)]):
                break
    query = _Query(pick, {column.field: column for column in columns}, CellReader(pick.time_zone))
    return await query.answer(row_count)


@dataclass
class _Query:
    pick: Pick
    columns: dict[str, Column]
    reader: CellReader

    async def answer(self, row_count: int) -> Answer:
        records = Records.of_rows(row_count)
        # These lists are opened first, so that `where` keeps or drops their members one by one.
        for field in _totalled_fields(self.pick):
            records, _ = await records.opened(self.columns[field])
        records = await self._filter(records)
        rows = await records.rows()
        if not self.pick.totals:
            order = await self._row_order(records, rows)
            return Answer(len(rows), order, self.reader.note)
        groups = await self._groups(records)
        order = await self._group_order(groups)
        return Answer(len(rows), order, self.reader.note, groups)

    async def _cells(self, member: str, field: str, records: Records, *, allows_null_parent: bool = False) -> Cells:
        column = self.columns[field]
        column.check(member, allows_null_parent=allows_null_parent)
        return Cells(member, field, await records.cells(column), column.types)

    async def _filter(self, records: Records) -> Records:
        """A field inside a list has many values. `ne` needs none to be equal, and the others need any to match."""
        # A cell is only unreadable if the plain conditions keep its row.
        for condition in sorted(self.pick.where, key=may_refuse_cells):
            column = self.columns[condition.field]
            members, origins = await records.opened(column)
            cells = await self._cells("where", condition.field, members, allows_null_parent=condition.value is None)
            hits = await find_hits(condition, cells, column, self.reader)
            records = await records.having(origins, hits, any_hit=condition.op != "ne")
        return records

    async def _row_order(self, records: Records, rows: Sequence[int]) -> Iterator[int]:
        if not self.pick.sort:
            return iter(rows)
        field = self.pick.sort.removeprefix("-")
        # A row with several values is sorted by its first.
        members, _ = await records.opened(self.columns[field])
        cells = await self._cells("sort", field, await members.once_for_each_row())
        return map(rows.__getitem__, await self._sorted(cells))

    async def _sorted(self, cells: Cells) -> Iterator[int]:
        _, keys = await sort_keys(cells, self.reader)
        return await sorted_positions(keys, descending=self.pick.sort != cells.field)

    async def _groups(self, records: Records) -> dict[str, list[Any]]:
        pick = self.pick
        grouped_by = [await self._cells("group_by", field, records) for field in pick.group_by]
        groups = await find_groups(grouped_by, len(records), pick.period, self.reader)
        table = dict(groups.keys)
        for total in pick.totals:
            counted = [self.columns[field] for field in total.fields or pick.group_by]
            # A cell is in several groups only if the groups come from a list that its own path does not pass through.
            is_shared = not list_keys(map(self.columns.__getitem__, pick.group_by)) <= list_keys(counted)
            positions = await records.first_positions(counted, groups.numbers if is_shared else None)
            distinct = await records.at(positions) if total.fields else records
            operands = [await self._cells("totals", field, distinct) for field in total.fields]
            numbers = await gather(groups.numbers, positions)
            table[total.name] = await compute_total(total, operands, numbers, groups.size, self.reader)
        return table

    async def _group_order(self, groups: dict[str, list[Any]]) -> Iterator[int]:
        """Groups are in the order of their keys, unless `sort` names a key or a total."""
        pick = self.pick
        name = pick.sort.removeprefix("-") if pick.sort else None
        if name is not None and name not in groups:
            raise invalid_pick("sort", missing_field_message(name, "", groups, root="of each group"))
        if not pick.group_by:
            return iter([0])
        if name is not None:
            return await self._sorted(Cells("sort", name, groups[name], set(map(type, groups[name]))))

        def keys(*parts: Sequence[Any]) -> list[tuple[Any, ...]]:
            return [sum(map(mixed_key, values), ()) for values in zip(*parts, strict=True)]

        return await sorted_positions(await map_slices(keys, *(groups[field] for field in pick.group_by)))
