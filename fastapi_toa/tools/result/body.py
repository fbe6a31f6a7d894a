"""Opens a response for `fields` and `pick`: everything is redacted at once, except the members of its long lists."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from ...routes.pagination import Pagination
from ...values.outline import Outline, with_value_at
from ...values.slices import pause
from ...values.table import Table
from ...values.walk import Location, value_at
from ..query.pick import Pick
from .csv_rows import open_csv
from .document import ResultDocument
from .errors import cannot_hide
from .locate import largest_list
from .rows import CONTEXT_ROWS, JsonRows, Rows, ScreenedRows
from .screening import screen_whole
from .shaping import Shaping
from .signs import Signs, read_signs

_LONG_LIST_BYTES = 64 * 1024
_FIRST_SAMPLE_ROWS = 20
_SAMPLE_ROWS = 1000


@dataclass
class Body:
    """A successful response that is JSON, CSV or text."""

    document: ResultDocument
    # The redacted body. Each list in `deferred` has only its first members here. CSV is a list of rows.
    value: Any
    deferred: dict[Location, Rows] = field(default_factory=dict)
    # Each list's members as the route wrote them. They are compared with other pages' members, and never shown.
    written: dict[Location, Sequence[Raw | str]] = field(default_factory=dict)
    # The JSON as the route wrote it, with the same lists cut short.
    written_frame: Any = None
    # Only for CSV: its header.
    table: Table | None = None
    note: str | None = None

    def rows_at(self, location: Location) -> Rows:
        return self.deferred[location] if location in self.deferred else ScreenedRows(value_at(self.value, location))

    async def map_at(self, location: Location, keys: Iterable[str], pick: Pick) -> Rows:
        """The values under these keys of an object, as rows. A query needs all the members of the lists in them."""
        value = self.value
        for inner, rows in self.deferred.items():
            if pick.is_query and inner[: len(location)] == location:
                value = with_value_at(value, inner, await rows.take(range(len(rows))))
        members = value_at(value, location)
        return ScreenedRows([members[key] for key in keys])

    def signs(self, location: Location, paging: Pagination) -> Signs:
        """What the response says about the route's other pages of the list at this location."""
        count = len(self.rows_at(location))
        signs = read_signs(self.document.response, self.value, self.written_frame, location, count, paging)
        if signs.total is not None and location != largest_list(self.value, (), self.deferred_size):
            # The total is more likely that of the largest list.
            signs.has_other_pages |= signs.total > count
            signs.total = None
        return signs

    def deferred_size(self, location: Location) -> int | None:
        rows = self.deferred.get(location)
        return None if rows is None else rows.size

    def as_value(self, row: Any) -> Any:
        """A row from `Rows.take` as a JSON value."""
        return self.table.row(row) if self.table else row

    async def whole_rows(self, rows: Rows) -> AsyncIterator[list[Any]]:
        """Yields all the rows in slices, the first of them short."""
        for window in _sample_windows(len(rows)):
            yield list(map(self.as_value, await rows.take(range(len(rows))[window])))

    async def samples(self) -> AsyncIterator[Any]:
        """Yields the body again and again with other rows in its deferred lists, until every row has been in one."""
        for window in _sample_windows(max(map(len, self.deferred.values()), default=0)):
            sample = self.value
            for location, rows in self.deferred.items():
                if taken := await rows.take(range(len(rows))[window]):
                    sample = with_value_at(sample, location, list(map(self.as_value, taken)))
            yield sample


def _sample_windows(length: int) -> list[slice]:
    later = range(_FIRST_SAMPLE_ROWS, length, _SAMPLE_ROWS)
    return [slice(_FIRST_SAMPLE_ROWS), *(slice(start, start + _SAMPLE_ROWS) for start in later)]


async def open_body(document: ResultDocument, shaping: Shaping) -> Body:
    """Raises a Problem if the response may not be shown."""
    if document.kind == "json":
        return await _open_json(document, shaping)
    if document.kind == "csv":
        opened = await open_csv(document, shaping)
        table = opened.rows.table
        return Body(
            document,
            [dict.fromkeys(table.columns, "")],
            {(): opened.rows},
            {(): opened.written},
            None,
            table,
            opened.note,
        )
    document = await screen_whole(document, shaping)
    return Body(document, document.value)


async def _open_json(document: ResultDocument, shaping: Shaping) -> Body:
    response = document.response
    if shaping.redactor.hider and not response.all_json:
        raise cannot_hide()
    outline = await Outline.of(response.json, response.top_level)
    context = {
        location: outline.lists[location][:CONTEXT_ROWS] for location in _lists_to_defer(outline, document, shaping)
    }
    frame = response.with_json(outline.json_with(context)) if context else response
    screened = await screen_whole(ResultDocument("json", frame, is_unchanged=True), shaping)
    await pause()
    if any(_is_renamed(frame.value, screened.value, location) for location in context):
        context, frame, screened = {}, response, await screen_whole(document, shaping)
    body = Body(document if context else screened, screened.exact_value, {}, dict(outline.lists), frame.value)
    for location in context:
        if has_list_at(body.value, location):
            body.deferred[location] = JsonRows(response, outline, location, context, len(frame.json), shaping)
    return body


def _lists_to_defer(outline: Outline, document: ResultDocument, shaping: Shaping) -> list[Location]:
    """The lists whose members can be redacted apart from each other, and without which the rest can be redacted."""
    first_bytes = {location: memoryview(members[0])[0] for location, members in outline.lists.items() if members}
    tables = {location for location, byte in first_bytes.items() if byte == ord("[")}
    long_lists = [
        location
        for location in first_bytes
        if len(outline.lists[location]) > CONTEXT_ROWS
        and (len(first_bytes) == 1 or outline.sizes[location] >= _LONG_LIST_BYTES)
    ]
    # A single value may be named by its neighbour, and a list beside a table may name the table's columns.
    standalone = [location for location in long_lists if first_bytes[location] in b"[{" and not tables - {location}]
    if standalone == long_lists or shaping.redactor.masker.may_change(document.response.json.decode()):
        return standalone
    return long_lists


def _is_renamed(written: Any, redacted: Any, location: Location) -> bool:
    """Whether masking changed a key on the way to this location, so that the location may now mean something else."""
    for key in location:
        if not redacted.keys() <= written.keys():
            return True
        if key not in redacted:
            break
        written, redacted = written[key], redacted[key]
    return False


def has_list_at(value: Any, location: Location) -> bool:
    for key in location:
        value = value.get(key) if type(value) is dict else None
    return type(value) is list
