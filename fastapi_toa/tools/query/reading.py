"""Reads a column's cells as the type that a query asks for. Counts the missing cells, and reports unreadable ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, TypeVar

from ...core.problems import Problem, excerpt
from ...values.cells import NUMBER_TYPES, Numeric, UnreadableCell, as_text, read_number
from ...values.slices import map_slices
from .errors import invalid_pick

T = TypeVar("T")

_NULL = type(None)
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
        return self.types <= {*NUMBER_TYPES, _NULL}

    def unreadable(self, cell: Any, expected: str) -> Problem:
        sample = "an object" if type(cell) is dict else repr(excerpt(as_text(cell), _MAX_SAMPLE_LENGTH))
        return invalid_pick(self.member, f"{excerpt(self.field)!r} holds {sample}, which is not {expected}")

    async def map(self, function: Callable[[Any], T]) -> list[T]:
        """Applies the function to each cell. Raises a Problem if the function finds a cell unreadable."""

        def once_for_each_text(part: Sequence[Any]) -> Iterable[T]:
            results = {cell: function(cell) for cell in dict.fromkeys(part)}
            return map(results.__getitem__, part)

        # Other cells cannot share a dict, since true equals 1 and an object has no hash.
        is_text = self.types <= {str, _NULL}
        try:
            return await map_slices(once_for_each_text if is_text else lambda part: map(function, part), self.values)
        except UnreadableCell as error:
            raise self.unreadable(error.cell, error.expected) from None


@dataclass
class CellReader:
    """Reads the cells of one query."""

    zone: tzinfo
    # For each field, the number of texts with no digit that were left out where a number or a time was needed.
    missing: dict[str, int] = field(default_factory=dict)

    async def read(self, cells: Cells, read: Callable[[Any], T | None]) -> Sequence[T | None]:
        results = await cells.map(read)
        await self.count_missing(cells, results)
        return results

    async def numbers(self, cells: Cells) -> Sequence[Numeric | None]:
        return cells.values if cells.are_numbers else await self.read(cells, read_number)

    async def count_missing(self, cells: Cells, results: Sequence[Any]) -> None:
        def missing_texts(values: Sequence[Any], part: Sequence[Any]) -> list[str]:
            return [cell for cell, result in zip(values, part, strict=True) if result is None and cell is not None]

        if str in cells.types and (count := len(await map_slices(missing_texts, cells.values, results))):
            self.missing[cells.field] = max(count, self.missing.get(cells.field, 0))

    @property
    def note(self) -> str | None:
        counts = ", ".join(f"{count} in {excerpt(name, 40)}" for name, count in self.missing.items())
        return f"Cells with no digit count as missing: {counts}." if counts else None
