"""CSV as a header and rows. A row keeps the text that the route wrote, unless one of its cells is changed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ..core.names import unique_name

CSV_MEDIA_TYPES = frozenset({"text/csv", "application/csv", "text/tab-separated-values"})

Row = dict[str, str]


@dataclass(frozen=True)
class Table:
    """A CSV text, split into its header and rows. Each keeps its line ending, so together they are the whole text.

    The `csv` module does not return a row's original text, and refuses a long cell unless a process-wide limit is
    raised.
    """

    header: str
    lines: list[str]
    delimiter: str

    @classmethod
    def parse(cls, text: str) -> Table:
        first_line = re.split("[\r\n]", text, maxsplit=1)[0]
        delimiter = max(",;\t", key=first_line.count)
        cell = _cell_pattern(delimiter)
        header, *lines = re.findall(rf"(?!\Z)\ufeff?{cell}(?:{delimiter}{cell})*+[\r\n]*+", text) or [""]
        return cls(header, lines, delimiter)

    @property
    def text(self) -> str:
        return self.header + "".join(self.lines)

    @cached_property
    def columns(self) -> list[str]:
        names: dict[str, None] = {}
        for name in self.cells(self.header.removeprefix("\ufeff")):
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
        return replace(self, header=self.line(kept), lines=lines)


def _cell_pattern(delimiter: str) -> str:
    return rf'(?:"(?:[^"]++|"")*+")?[^{delimiter}\r\n]*+'
