"""CSV as a header and rows. A row keeps the text that the route wrote, unless one of its cells is changed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from ..core.names import unique_name
from ..core.patterns import pattern_test

CSV_MEDIA_TYPES = frozenset({"text/csv", "application/csv", "text/tab-separated-values"})

Row = dict[str, str]

HEAD_LINES = 30

_DELIMITERS = ",;\t"
_BATCH_LENGTH = 64 * 1024
_QUOTED = re.compile(r'"[^"]*+"')
_QUOTED_CELL = re.compile(r' *"(.*)" *', re.DOTALL)
_LINE_END = re.compile(r"[\r\n]++")
# `str.splitlines` is much faster, but knows no quotes, keeps blank lines apart, and also breaks at other characters.
_needs_pattern = pattern_test(r'["\x0b\x0c\x1c-\x1e\x85\u2028\u2029]|\n[\r\n]|\r\r')
_may_be_padded = pattern_test(r'(?m)(?:^|[,;\t"])[ \xa0]|[ \xa0](?:$|[,;\t"\r])')


@dataclass(frozen=True)
class Table:
    """A CSV text, split into its header and rows. Each keeps its line ending, so together they are the whole text.

    The `csv` module does not return a row's original text, and refuses a long cell unless a process-wide limit is
    raised.
    """

    # The title rows above the table, and the row of column names.
    titles: str
    names_line: str
    lines: list[str]
    delimiter: str

    @classmethod
    def parse(cls, text: str) -> Table:
        table = cls.parse_header(text)
        return replace(table, lines=list(chain.from_iterable(table.split(text, len(table.header)))))

    @classmethod
    def parse_header(cls, text: str) -> Table:
        """A table with no rows yet. Only the text's first `HEAD_LINES` lines decide its header and delimiter."""
        # The delimiter is the one that splits the most lines into the same number of cells.
        heads = {delimiter: _first_lines(text, delimiter) for delimiter in _DELIMITERS}
        delimiter = max(_DELIMITERS, key=lambda each: _regularity(heads[each], each))
        lines = heads[delimiter]
        # Leading rows with only a first cell are titles, unless the table has only one column.
        only_first_cell = re.compile(rf"\ufeff?(?:sep=.|{_cell_pattern(delimiter)}){delimiter}*+[\r\n]*+")
        start = next((index for index, line in enumerate(lines) if not only_first_cell.fullmatch(line)), None)
        if start is None:
            start = next((index for index, line in enumerate(lines) if line.strip("\ufeff\r\n")), 0)
        return cls("".join(lines[:start]), lines[start], [], delimiter)

    def split(self, text: str, start: int) -> Iterator[list[str]]:
        """Yields the lines of the text from `start` on, a batch at a time."""
        while start < len(text):
            end = match.end() if (match := _LINE_END.search(text, start + _BATCH_LENGTH)) else len(text)
            chunk = text[start:end]
            if not _needs_pattern(chunk):
                lines = chunk.splitlines(keepends=True)
            else:
                lines = []
                # A quoted cell may go on beyond the chunk.
                for line in _line_pattern(self.delimiter).finditer(text, start):
                    lines.append(line[0])
                    if line.end() >= end:
                        end = line.end()
                        break
            yield lines
            start = end

    @property
    def header(self) -> str:
        """Everything above the first row of data."""
        return self.titles + self.names_line

    @property
    def text(self) -> str:
        return self.header + "".join(self.lines)

    @cached_property
    def columns(self) -> list[str]:
        names: dict[str, None] = {}
        for name in self.cells(self.names_line.removeprefix("\ufeff")):
            names[unique_name(name.strip(), names)] = None
        return list(names)

    def cells(self, line: str) -> list[str]:
        line = line.rstrip("\r\n")
        if '"' not in line:
            return line.split(self.delimiter)
        found = re.findall(f"({_cell_pattern(self.delimiter)}){self.delimiter}", line + self.delimiter)
        return [quoted[1].replace('""', '"') if (quoted := _QUOTED_CELL.fullmatch(cell)) else cell for cell in found]

    def row(self, line: str) -> Row:
        """Returns a line's cells by column name. A cell beyond the last column is named by its position."""
        cells, names = self.cells(line), self.columns
        if len(cells) > len(names):
            names = names + [unique_name(f"column_{index + 1}", names) for index in range(len(names), len(cells))]
        return dict(zip(names, cells, strict=False))

    def trimmed_rows(self, lines: list[str]) -> list[Row]:
        """The rows, without the spaces that pad their cells."""
        rows = list(map(self.row, lines))
        if not _may_be_padded("".join(lines)):
            return rows
        return [{name: cell.strip() for name, cell in row.items()} for row in rows]

    def without_empty_rows(self, lines: list[str]) -> list[str]:
        """Leaves out the lines that have only delimiters and spaces."""
        blank = f"{self.delimiter} \r\n"
        return [line for line in lines if line.lstrip(blank)]

    def only(self, columns: list[str]) -> Table:
        """The header of a table with only these columns."""
        return replace(self, names_line=self.line(name for name in self.columns if name in columns), lines=[])

    def line(self, cells: Iterable[str]) -> str:
        """Writes cells as one CSV line, with the table's delimiter and line ending."""
        special = re.compile(f'["\r\n{self.delimiter}]')
        quoted = ('"{}"'.format(cell.replace('"', '""')) if special.search(cell) else cell for cell in cells)
        ending = "\r\n" if self.header.endswith("\r\n") else "\n"
        # A single empty cell is quoted, or the row would be read as a blank line.
        return (self.delimiter.join(quoted) or '""') + ending


def _cell_pattern(delimiter: str) -> str:
    return rf'(?: *+"(?:[^"]++|"")*+")?[^{delimiter}\r\n]*+'


def _line_pattern(delimiter: str) -> re.Pattern[str]:
    cell = _cell_pattern(delimiter)
    return re.compile(rf"(?!\Z)\ufeff?{cell}(?:{delimiter}{cell})*+[\r\n]*+")


def _first_lines(text: str, delimiter: str) -> list[str]:
    return [line[0] for line in islice(_line_pattern(delimiter).finditer(text), HEAD_LINES)] or [""]


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """The most lines that have the same number of delimiters outside quotes, and that number."""
    counts = Counter(_QUOTED.sub("", line).count(delimiter) for line in lines)
    return max(((line_count, count) for count, line_count in counts.items() if count), default=(0, 0))
