"""Reads a column's cells as the type that a query asks for. Counts the missing cells, and reports unreadable ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from types import NoneType
from typing import Any, TypeVar

from ...core.problems import Problem, excerpt
from ...values import bulk
from ...values.cells import NUMBER_TYPES, Numeric, UnreadableCell, as_text, read_number
from ...values.slices import map_slices
from .errors import invalid_pick

T = TypeVar("T")
# A function from `values.bulk`.
InBulk = Callable[[list[str]], Sequence[T] | None]

_MAX_SAMPLE_LENGTH = 60


@dataclass(frozen=True)
class Cells:
    """The cells that one member of `pick`, such as `where`, reads from one field."""

    member: str
    field: str
    values: Sequence[Any]
    # May also hold types that only the column's other cells have.
    types: set[type]

    @property
    def are_numbers(self) -> bool:
        return self.types <= {*NUMBER_TYPES, NoneType}

    def unreadable(self, cell: Any, expected: str) -> Problem:
        sample = "an object" if type(cell) is dict else repr(excerpt(as_text(cell), _MAX_SAMPLE_LENGTH))
        return invalid_pick(self.member, f"{excerpt(self.field)!r} holds {sample}, which is not {expected}")

    @property
    def are_texts(self) -> bool:
        return self.types <= {str, NoneType}

    async def map(self, function: Callable[[Any], T], in_bulk: InBulk[T] | None = None) -> list[T]:
        """Applies the function to each cell. Raises a Problem if the function finds a cell unreadable."""

        def once_for_each_text(part: Sequence[Any]) -> Iterable[T]:
            texts = list(filter(None, dict.fromkeys(part)))
            found = (in_bulk and in_bulk(texts)) or list(map(function, texts))
            if len(texts) == len(part):
                return found
            results = dict(zip(texts, found, strict=True)) | {cell: function(cell) for cell in (None, "")}
            return map(results.__getitem__, part)

        try:
            # Other cells cannot share a dict, since true equals 1 and an object has no hash.
            return await map_slices(once_for_each_text if self.are_texts else partial(map, function), self.values)
        except UnreadableCell as error:
            raise self.unreadable(error.cell, error.expected) from None


@dataclass
class CellReader:
    """Reads the cells of one query."""

    zone: tzinfo
    # For each field, the number of texts with no digit that were left out where a number or a time was needed.
    missing: dict[str, int] = field(default_factory=dict)
    # The fields that were ordered as text, though their cells look like quantities.
    ordered_as_text: dict[str, None] = field(default_factory=dict)

    async def read(
        self, cells: Cells, read: Callable[[Any], T | None], in_bulk: InBulk[T] | None = None
    ) -> Sequence[T | None]:
        results = await cells.map(read, in_bulk)
        await self._count_missing(cells, results)
        return results

    async def numbers(self, cells: Cells) -> Sequence[Numeric | None]:
        return cells.values if cells.are_numbers else await self.read(cells, read_number, bulk.numbers)

    async def _count_missing(self, cells: Cells, results: Sequence[Any]) -> None:
        def missing_texts(values: Sequence[Any], part: Sequence[Any]) -> list[str]:
            if all(part):
                return []
            return [cell for cell, result in zip(values, part, strict=True) if result is None and cell is not None]

        if str in cells.types and (count := len(await map_slices(missing_texts, cells.values, results))):
            self.missing[cells.field] = max(count, self.missing.get(cells.field, 0))

    @property
    def note(self) -> str | None:
        counts = ", ".join(f"{count} in {excerpt(name, 40)}" for name, count in self.missing.items())
        as_text_names = ", ".join(excerpt(name, 40) for name in self.ordered_as_text)
        notes = [
            counts and f"Cells with no digit count as missing: {counts}.",
            as_text_names and f"Ordered as text, since not all cells are numbers or times: {as_text_names}.",
        ]
        return " ".join(filter(None, notes)) or None
