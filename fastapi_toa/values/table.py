"""CSV as a header and rows. A row keeps the text that the route wrote, unless one of its cells is changed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ..core.names import unique_name

CSV_MEDIA_TYPES = frozenset({"text/csv", "application/csv", "text/tab-separated-values"})

Row = dict[str, str]

_LINE_WITH_CELLS = re.compile(r'^(?:"[^"]*+"|[^,;\t\r\n])*+[,;\t]++[^\r\n]++', re.MULTILINE)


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
        first_with_cells = _LINE_WITH_CELLS.search(text)
        delimiter = max(",;\t", key=first_with_cells[0].count) if first_with_cells else ","
        cell = _cell_pattern(delimiter)
        lines = re.findall(rf"(?!\Z)\ufeff?{cell}(?:{delimiter}{cell})*+[\r\n]*+", text) or [""]
        # Leading rows with only a first cell are titles, unless the table has only one column.
        only_first_cell = re.compile(rf"\ufeff?{cell}{delimiter}*+[\r\n]*+")
        start = next((index for index, line in enumerate(lines) if not only_first_cell.fullmatch(line)), 0)
        return cls("".join(lines[:start]), lines[start], lines[start + 1 :], delimiter)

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
            names[unique_name(name, names)] = None
        return list(names)

    def cells(self, line: str) -> list[str]:
        line = line.rstrip("\r\n")
        if '"' not in line:
            return line.split(self.delimiter)
        found = re.findall(f"({_cell_pattern(self.delimiter)}){self.delimiter}", line + self.delimiter)
        return [cell[1:-1].replace('""', '"') if re.fullmatch('".*"', cell, re.DOTALL) else cell for cell in found]

    def row(self, line: str) -> Row:
        """Returns a line's cells by column name. A cell beyond the last column is named by its position."""
        cells = self.cells(line)
        names = list(self.columns)
        for index in range(len(names), len(cells)):
            names.append(unique_name(f"column_{index + 1}", self.columns))
        return dict(zip(names, cells, strict=False))

    def rows(self) -> list[Row]:
        return list(map(self.row, self.lines))

    def line(self, cells: Iterable[str]) -> str:
        """Writes cells as one CSV line, with the table's delimiter and line ending."""
        special = re.compile(f'["\r\n{self.delimiter}]')
        quoted = ('"{}"'.format(cell.replace('"', '""')) if special.search(cell) else cell for cell in cells)
        ending = "\r\n" if self.header.endswith("\r\n") else "\n"
        # A single empty cell is quoted, or the row would be read as a blank line.
        return (self.delimiter.join(quoted) or '""') + ending

    def only(self, columns: list[str]) -> Table:
        kept = [name for name in self.columns if name in columns]
        lines = [self.line(row.get(name, "") for name in kept) for row in map(self.row, self.lines)]
        return replace(self, names_line=self.line(kept), lines=lines)


def _cell_pattern(delimiter: str) -> str:
    return rf'(?:"(?:[^"]++|"")*+")?[^{delimiter}\r\n]*+'
