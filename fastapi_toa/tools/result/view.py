"""A body as the model will see it: narrowed to `fields`, with only as many rows loaded as could be shown."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from ...core.problems import invalid_argument
from ...values.numbers import encode_exact
from ...values.outline import with_value_at
from ...values.paths import quoted_path
from ...values.pathset import PathSet, only_paths
from ...values.slices import pause
from ...values.table import Table
from ...values.walk import Location
from ..catalog.definition import Definition
from ..query.errors import missing_field_message
from .body import Body, has_list_at
from .document import ResultDocument
from .fields import check_fields, kept_paths
from .rows import Rows

_FIRST_BATCH_ROWS = 20
_MAX_BATCH_ROWS = 250

Take = Callable[[Sequence[int]], Awaitable[list[Any]]]


class View:
    """Holds `value`, which starts as the body's and gains the rows that are loaded. `room` is a page's bytes."""

    def __init__(self, body: Body, definition: Definition, fields: list[str] | None, room: int) -> None:
        self.body = body
        self._definition, self._fields, self._room = definition, fields, room
        self._wanted: PathSet | None = None
        # For CSV: the header of the columns that are kept, and the line of each row that was loaded.
        self.table = body.table
        self.lines: dict[int, str] = {}
        if fields and body.table and body.table.header:
            self.table = body.table.only(fields := _column_names(body.table, fields))
            self._wanted = PathSet.of(quoted_path([name]) for name in fields)
        elif fields and body.document.kind == "json":
            self._wanted = kept_paths(definition, body.value, fields)
        self.value = self._narrowed(body.value, ())

    async def check_fields(self) -> None:
        """Raises a Problem for a path in `fields` that the body does not have."""
        if self._fields and self.body.document.kind == "json":
            await check_fields(self._definition, self.body.samples(), self._fields)

    def as_document(self) -> ResultDocument:
        """The whole result, once all its rows are loaded."""
        return self.body.document.with_value(
            self.table.header + "".join(self.lines.values()) if self.table else self.value
        )

    async def load(self, location: Location, rows: Rows, indexes: Iterator[int]) -> list[int]:
        """Loads these rows until they overfill a page, and returns their indexes. The list's other rows are None."""
        loaded = await self._fill(location, rows, indexes)
        members = [None] * len(rows)
        for index, row in loaded.items():
            members[index] = row
        self.value = with_value_at(self.value, location, members)
        return list(loaded)

    async def load_member(self, location: Location, index: int | None) -> None:
        """Loads one row of a list, so that a path can go on into that row."""
        rows = self.body.rows_at(location)
        members = [None] * len(rows)
        wanted = [index] if index is not None and index < len(rows) else []
        for each in wanted:
            members[each] = self.body.as_value(*await rows.take(wanted))
        self.body.value = with_value_at(self.body.value, location, members)
        await self.load(location, rows, iter(wanted))

    async def load_starts(self, but: Location | None = None) -> bool:
        """Loads each deferred list from its start, until it overfills a page. Returns whether all rows were loaded."""
        is_whole = True
        for location, rows in self.body.deferred.items():
            if location != but and has_list_at(self.value, location):
                loaded = await self._fill(location, rows, iter(range(len(rows))))
                self.value = with_value_at(self.value, location, list(loaded.values()))
                is_whole = is_whole and len(loaded) == len(rows)
        return is_whole

    async def _fill(self, location: Location, rows: Rows, indexes: Iterator[int]) -> dict[int, Any]:
        async def take(batch: Sequence[int]) -> list[Any]:
            taken = await rows.take(batch)
            values = self._narrowed(list(map(self.body.as_value, taken)), location)
            if self.table:
                self.lines.update(zip(batch, self._lines(self.table, taken, values), strict=True))
            return list(values)

        def size(batch: Sequence[int], values: list[Any]) -> int:
            return sum(len(self.lines[index]) for index in batch) if self.table else len(encode_exact(values)) - 1

        first_batch = min(self._room * len(rows) // max(rows.size, 1) + 1, _MAX_BATCH_ROWS)
        return await fill_page(take, indexes, self._room, first_batch, size)

    def _lines(self, table: Table, lines: list[str], rows: list[dict[str, str]]) -> list[str]:
        """A line keeps the text that the route wrote, unless `fields` drops some of its cells."""
        if self._wanted is None:
            return lines
        return [table.line(row.get(name, "") for name in table.columns) for row in rows]

    def _narrowed(self, value: Any, location: Location) -> Any:
        wanted = self._wanted
        if wanted is None:
            return value
        for key in location:
            wanted = wanted if wanted.is_match else wanted.after(str(key))
        return only_paths(value, wanted)


async def fill_page(
    take: Take,
    indexes: Iterator[int],
    room: int,
    batch_length: int = _FIRST_BATCH_ROWS,
    size_of: Callable[[Sequence[int], list[Any]], int] = lambda _, rows: len(encode_exact(rows)) - 1,
) -> dict[int, Any]:
    """Takes rows by their indexes until they are more than `room` bytes, or there are no more."""
    rows: dict[int, Any] = {}
    size = 0
    while size <= room and (batch := list(islice(indexes, batch_length))):
        if rows:
            await pause()
        taken = await take(batch)
        rows.update(zip(batch, taken, strict=True))
        size += size_of(batch, taken)
        batch_length = min(max((room - size) * len(rows) // size, 0) + 2, _MAX_BATCH_ROWS)
    return rows


def _column_names(table: Table, fields: list[str]) -> list[str]:
    names = [name if name in table.columns else name.removeprefix("result.") for name in fields]
    for name in names:
        if name not in table.columns:
            raise invalid_argument("fields", missing_field_message(name, "", table.columns))
    return names
