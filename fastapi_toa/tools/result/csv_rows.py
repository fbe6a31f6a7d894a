"""The rows of a CSV response. A long table is masked a slice at a time, as it is read."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...core.patterns import pattern_test
from ...redact.mask import Masker
from ...routes.vocabulary import SUM_ROW_PATTERN
from ...values.cells import has_digit
from ...values.slices import pause
from ...values.table import HEAD_LINES, Table
from ..query.columns import Batch, BatchReader
from ..query.errors import invalid_pick
from .document import ResultDocument
from .screening import check_schema, screen_whole
from .shaping import Shaping

_LONG_TABLE_LENGTH = 64 * 1024
_SLICE_LENGTH = 32_000
_MAX_SLICE_ROWS = 1000
_MAX_FOOTER_ROWS = 5
_UNITS_NOTE = "The table's first row may hold units and no data, but it is counted."
_SUBTOTALS_REFUSAL = (
    "some rows are named Total or Subtotal, and would be counted twice. Give a `where` that leaves them out, or that "
    "keeps them if they are data"
)

# A blank line or an empty row may be followed by another table, with its own header.
_may_start_table = pattern_test(r'(?:\n[,;\t" ]*[\r\n]|\r[,;\t" ]*\r)\s*\S')
_has_subtotal = pattern_test(r'(?mi)^[,;\t" ]*(?:sub[ -]?total|total)[: "]*[,;\t]')
_has_ambiguous_number = pattern_test(r'(?m)(?:^|[;"])-?[1-9][0-9]{0,2}[,.][0-9]{3}(?:$|[;"\r])')


@dataclass
class CsvRows:
    """The lines of a table. `masker` is None if the whole text was masked before it was split."""

    table: Table
    lines: list[str]
    size: int
    masker: Masker | None = None
    # The first `HEAD_LINES` lines as the route wrote them. They go before each slice, since they name its columns.
    head: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    async def take(self, indexes: Sequence[int]) -> list[Any]:
        return [line async for part in self._masked([self.lines[index] for index in indexes]) for line in part]

    async def batches(self, reader: BatchReader, start: int) -> AsyncIterator[Batch]:
        async for lines in self._masked(self.lines[start:]):
            yield reader.from_rows(self.table.trimmed_rows(lines))

    async def _masked(self, lines: list[str]) -> AsyncIterator[list[str]]:
        length = min(_SLICE_LENGTH * len(self) // max(self.size, 1) + 1, _MAX_SLICE_ROWS)
        for start in range(0, len(lines), length):
            await pause()
            part = lines[start : start + length]
            yield self._mask(self.masker, part) if self.masker else part

    def _mask(self, masker: Masker, lines: list[str]) -> list[str]:
        # The table's last line may have no ending, and sorting may put it before another.
        last = self.lines[-1]
        ended = lines if last.endswith(("\r", "\n")) else [line + "\n" if line is last else line for line in lines]
        text = self.head + "".join(ended)
        masked = masker.table(text)
        if masked == text:
            return lines
        return [line for batch in self.table.split(masked, 0) for line in batch][-len(lines) :]


class OpenedCsv(NamedTuple):
    rows: CsvRows
    # The lines before masking.
    written: list[str]
    note: str | None


async def open_csv(document: ResultDocument, shaping: Shaping) -> OpenedCsv:
    """Raises a Problem if the response may not be shown."""
    text, redactor, pick = document.value, shaping.redactor, shaping.plan.pick
    as_written = Table.parse_header(text)
    written = await _split(as_written, text)
    is_long = len(text) >= _LONG_TABLE_LENGTH and len(written) > HEAD_LINES
    if is_long and not redactor.hider and not _may_start_table(text[len(as_written.header) :]):
        header_lines = sum(map(len, as_written.split(as_written.header, 0)))
        head = as_written.header + "".join(written[: HEAD_LINES - header_lines])
        table = Table.parse_header(redactor.masker.table(head))
        check_schema(document.with_value(table.header), shaping)
        rows = CsvRows(table, written, len(text), redactor.masker, head)
    else:
        masked = (await screen_whole(document, shaping)).value
        table = Table.parse_header(masked)
        rows = CsvRows(table, written if masked == text else await _split(table, masked), len(text))

    if not (pick and pick.needs_all_rows):
        return OpenedCsv(rows, written, None)
    notes = [_UNITS_NOTE] if await _starts_with_units(rows) else []
    if count := await _count_footer_rows(rows):
        rows.lines, written = rows.lines[:-count], written[:-count]
        notes.append(f"Rows at the table's end that look like sums or footers are left out: {count}.")
    text = "".join(written)
    if pick.totals and not pick.where and _has_subtotal(text) and _any_is_subtotal(rows.table, written):
        raise invalid_pick("where", _SUBTOTALS_REFUSAL)
    notes += _doubts(rows.table, text)
    return OpenedCsv(rows, written, " ".join(notes) or None)


def _any_is_subtotal(table: Table, lines: list[str]) -> bool:
    """Whether a row that is named Total has nothing else but numbers. A customer of that name would have more."""
    named_total = (table.cells(line) for line in lines if _has_subtotal(line))
    return any(all(map(has_digit, [cell for cell in cells if cell.strip()][1:])) for cells in named_total)


def _doubts(table: Table, text: str) -> Iterator[str]:
    """Yields a note for each sign, in the text of the rows, that a query may misread them."""
    if _has_subtotal(text):
        yield "Some rows look like subtotals. They are counted unless `where` leaves them out."
    if _may_start_table(text) or f"\n{table.names_line.strip()}" in text:
        yield "The text may hold a second table or header, whose rows are counted too."
    if table.delimiter == ";" and _has_ambiguous_number(text):
        yield "1,250 is read as 1250 and 1.250 as 1.25, which may not be what this table means."
    if any(len(table.cells(line)) > len(table.columns) for line in next(table.split(text, 0), [])[:HEAD_LINES]):
        yield "Some rows have more cells than the header, so their values may be in the wrong columns."


async def _starts_with_units(rows: CsvRows) -> bool:
    """Whether the first row is like `,,kg,EUR`: no first cell and no digit, above a row that has both."""
    if len(rows) < 2:
        return False
    first, second = await rows.take([0, 1])
    has_first_cell = [bool(rows.table.cells(line)[0].strip()) for line in (first, second)]
    return has_first_cell == [False, True] and has_digit(second) and not has_digit(first)


async def _split(table: Table, text: str) -> list[str]:
    """The lines of the rows, without the empty rows that spreadsheets write."""
    lines: list[str] = []
    for batch in table.split(text, len(table.header)):
        if lines:
            await pause()
        lines += table.without_empty_rows(batch)
    return lines


async def _count_footer_rows(rows: CsvRows) -> int:
    """The number of rows at the end that are not data. A row of sums would double every total."""
    last_rows = list(map(rows.table.cells, await rows.take(range(len(rows))[-_MAX_FOOTER_ROWS - 1 :])))
    count = 0
    for number, (cells, previous) in enumerate(zip(reversed(last_rows), reversed(last_rows[:-1]), strict=False), 1):
        lacks_delimiter = len(cells) == 1 and len(rows.table.columns) > 1
        if lacks_delimiter or _is_sum_row(cells, previous):
            count = number
        # A row with only a first cell may be data. It is a remark only if a row of sums lies above it.
        elif any(cells[1:]):
            break
    return count


def _is_sum_row(cells: list[str], previous: list[str]) -> bool:
    """A customer may be named Total, but a row of sums has gaps or only numbers."""
    label, *others = [cell.strip().lower() for cell in cells if cell.strip()] or [""]
    if not others:
        # A sum with no label stands alone in its row.
        return len(cells) > 2 and not cells[0].strip() and has_digit(label) and all(previous)
    has_gaps = len(others) + 1 < len(cells)
    if has_gaps:
        return re.match(SUM_ROW_PATTERN, label) is not None
    return re.fullmatch(SUM_ROW_PATTERN, label) is not None and all(map(has_digit, others))
