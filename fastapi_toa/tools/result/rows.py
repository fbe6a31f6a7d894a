"""The members of one list in a response. A long list is parsed and redacted a slice at a time, as it is read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from decimal import InvalidOperation
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

import msgspec
from msgspec import Raw, ValidationError

from ...invoke.response import RouteResult, number_out_of_range
from ...values.numbers import encode_exact
from ...values.outline import Outline
from ...values.slices import pause
from ...values.walk import Location, value_at
from ..query.columns import Batch, BatchReader
from .document import ResultDocument
from .screening import check_schema, redact, screen
from .shaping import Shaping
from .untouched import UntouchedCheck

# The first members of a list stay with every slice, since they may be the header that names its columns.
CONTEXT_ROWS = 2

_SLICE_ROWS = 1000
_SLICE_BYTES = 200_000
# Redacting a row takes some twenty times as long as parsing it.
_REDACTED_SLICE_BYTES = 8_000


class Rows(Protocol):
    """A list's members. They can only be read after redaction."""

    def __len__(self) -> int: ...

    @property
    def size(self) -> int:
        """About the bytes that all the rows take."""

    async def take(self, indexes: Sequence[int]) -> list[Any]:
        """These rows, to show to the model. A row of CSV is its line."""

    def batches(self, reader: BatchReader, start: int) -> AsyncIterator[Batch]:
        """Yields the columns that a query reads, for the rows from index `start` on."""


@dataclass
class ScreenedRows:
    """Rows that were redacted and checked with the rest of their response."""

    members: list[Any]

    def __len__(self) -> int:
        return len(self.members)

    @property
    def size(self) -> int:
        return len(encode_exact(self.members))

    async def take(self, indexes: Sequence[int]) -> list[Any]:
        return [self.members[index] for index in indexes]

    async def batches(self, reader: BatchReader, start: int) -> AsyncIterator[Batch]:
        for first in range(start, len(self.members), _SLICE_ROWS):
            await pause()
            yield _read(reader, encode_exact(self.members[first : first + _SLICE_ROWS]))


@dataclass
class JsonRows:
    """Rows that are still JSON text.

    What a value is depends on its surroundings. So a slice is put in place of the list, and the whole response is
    redacted with it.
    """

    response: RouteResult
    outline: Outline
    location: Location
    # The first members of every list that is read in slices, and the bytes of the response with only those.
    context: dict[Location, list[Raw]]
    context_size: int
    shaping: Shaping

    def __len__(self) -> int:
        return len(self.outline.lists[self.location])

    @property
    def size(self) -> int:
        return self.outline.sizes[self.location]

    async def take(self, indexes: Sequence[int]) -> list[Any]:
        members, rows = self.outline.lists[self.location], []
        for part in self._slices([members[index] for index in indexes], _SLICE_BYTES):
            await pause()
            document = self._document(part)
            if not self.shaping.redactor.may_change(document.response.json.decode()):
                check_schema(document, self.shaping)
                rows += self._rows_in(document.exact_value)
                continue
            for smaller in self._slices(part, _REDACTED_SLICE_BYTES):
                await pause()
                rows += self._rows_in(screen(self._document(smaller), self.shaping).exact_value)
        return rows

    async def batches(self, reader: BatchReader, start: int) -> AsyncIterator[Batch]:
        redactor = self.shaping.redactor
        untouched = UntouchedCheck(self.location, self.shaping.plan.definition.output.result_schema, redactor)
        for members in self._slices(self.outline.lists[self.location][start:], _SLICE_BYTES):
            await pause()
            batch = _read(reader, msgspec.json.encode(members))
            if untouched.passes(batch, partial(self._json_with, members)):
                yield batch
                continue
            for part in self._slices(members, _REDACTED_SLICE_BYTES):
                await pause()
                redacted = redact(self._document(part), redactor)
                yield _read(reader, encode_exact(self._rows_in(redacted.exact_value)))

    def _slices(self, members: list[Raw], max_bytes: int) -> Iterator[list[Raw]]:
        # The context is read again with each slice, so it must not outweigh the slice.
        max_bytes, start = max(max_bytes, self.context_size), 0
        length = max(max_bytes * len(self) // self.size, 1)
        while start < len(members):
            part = members[start : start + max(min(length, _SLICE_ROWS), self.context_size // 100)]
            while len(part) > 1 and sum(map(len, part)) > 2 * max_bytes:
                part = part[: len(part) // 2]
            yield part
            start += len(part)

    def _json_with(self, members: list[Raw]) -> bytes:
        return self.outline.json_with(self.context | {self.location: self.context[self.location] + members})

    def _document(self, members: list[Raw]) -> ResultDocument:
        return ResultDocument("json", self.response.with_json(self._json_with(members)), is_unchanged=True)

    def _rows_in(self, value: Any) -> list[Any]:
        rows: list[Any] = value_at(value, self.location)
        return rows[CONTEXT_ROWS:]


class JoinedRows:
    """The rows of several of a route's own pages, as one list. Each page comes with the rows to skip at its start."""

    def __init__(self, pages: list[tuple[Rows, int]]) -> None:
        self._pages = pages
        self._starts = [0, *accumulate(len(rows) - skipped for rows, skipped in pages)]

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def size(self) -> int:
        return sum(rows.size for rows, _ in self._pages)

    async def take(self, indexes: Sequence[int]) -> list[Any]:
        by_page: dict[int, list[int]] = defaultdict(list)
        for index in indexes:
            by_page[bisect_right(self._starts, index) - 1].append(index)
        found: dict[int, Any] = {}
        for number, wanted in by_page.items():
            rows, skipped = self._pages[number]
            taken = await rows.take([index - self._starts[number] + skipped for index in wanted])
            found.update(zip(wanted, taken, strict=True))
        return [found[index] for index in indexes]

    async def batches(self, reader: BatchReader, start: int) -> AsyncIterator[Batch]:
        for (rows, skipped), page_start in zip(self._pages, self._starts, strict=False):
            async for batch in rows.batches(reader, skipped + max(start - page_start, 0)):
                yield batch


def _read(reader: BatchReader, json: bytes) -> Batch:
    try:
        return reader.from_json(json)
    except (ValidationError, InvalidOperation):
        raise number_out_of_range() from None
