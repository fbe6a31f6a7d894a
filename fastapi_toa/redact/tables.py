"""Finds the columns of a CSV response, and the credentials in a Markdown or CSV table inside any other text."""

import re
from collections.abc import Iterator

from ..routes.credentials import CREDENTIAL_NAME_PATTERN, is_credential_name, is_secret_value
from ..values.table import Table
from .forms import Span
from .invisible import without_invisible
from .members import Columns, field_kinds, is_header

# Matches a text, or its JSON, that has a credential's name in a cell: before a delimiter, in quotes, or last in a line.
TABLE_HINT = (
    rf"{CREDENTIAL_NAME_PATTERN}(?:[ *`]*\||[,;][^ ]|\t|\\+t)"
    rf'|(?:^|[\n,;\t]|\\)"[A-Za-z0-9_ .-]*{CREDENTIAL_NAME_PATTERN}\\*"(?:[,;\t\r\n]|\\+[rnt])'
    rf"|(?:[,;\t]|\\t)(?:[A-Za-z0-9_][A-Za-z0-9_ .-]*)?{CREDENTIAL_NAME_PATTERN}(?:[\r\n]|\\+[rn])"
)

_LINE = re.compile(r"[^\r\n]+")
# Outside Markdown, a header has only plain names. Prose and source code have a space after a comma.
_NAME = r'"?[A-Za-z_][A-Za-z0-9_ .-]{0,40}+"?'
_HEADER = re.compile(rf"\ufeff?{_NAME}([,;\t]){_NAME}(?:\1{_NAME})*+| *+(\|).*")
_CELLS = {
    delimiter: re.compile(rf'(?:^|(?<=[{delimiter}]))(?:"(?:[^"]|"")*+")?[^{delimiter}]*+') for delimiter in ",;\t|"
}
_DECORATION = ' "`*\ufeff'
_COLUMN_NAME = re.compile(r"[^\W\d][^\d@!:]*")
_MAX_TITLE_ROWS = 10


def csv_rows(table: Table) -> Iterator[tuple[str, list[str], Columns]]:
    """Yields each line below the titles, with its cells and the names of their columns."""
    columns: list[str] = []
    has_secrets = may_be_title = follows_blank_line = False
    for index, line in enumerate([table.names_line, *table.lines]):
        cells = table.cells(line)
        if index == 0 and _is_setting(cells):
            columns = ["name", "value"]
        yield line, cells, columns
        # The real header may follow a title of several cells, and another table may follow a blank line.
        if has_secrets:
            may_be_header = follows_blank_line and len(cells) != len(columns)
        else:
            follows_title = index < _MAX_TITLE_ROWS and (may_be_title or len(cells) > len(columns))
            may_be_header = follows_blank_line or follows_title
        if may_be_header:
            names = [without_invisible(cell).strip(_DECORATION) for cell in cells]
            if index == 0 or is_header(names):
                columns, has_secrets = names, any(map(is_credential_name, names))
                may_be_title = not all(map(_COLUMN_NAME.fullmatch, names))
        follows_blank_line = line.endswith(("\n\n", "\n\r\n")) or not any(cells)


def _is_setting(cells: list[str]) -> bool:
    """Whether a first line is data such as `DB_HOST,localhost`, and not a header."""
    return len(cells) == 2 and "_" in cells[0] and cells[0].isupper() and not cells[1].isupper()


def table_spans(text: str) -> Iterator[Span]:
    """Yields the secret cells of each run of lines that have as many cells as the header above them."""
    columns: list[str] = []
    delimiter = ","
    for line in _LINE.finditer(text):
        cells = list(_CELLS[delimiter].finditer(line[0])) if columns else []
        if cells and len(cells) == len(columns):
            values = [cell[0].strip(_DECORATION) for cell in cells]
            for cell, value, kind in zip(cells, values, field_kinds(columns, values, None), strict=True):
                # Dashes are the line under a Markdown header, or an empty cell.
                if value.strip(":-") and is_secret_value(kind, value):
                    start = line.start() + cell.start() + cell[0].index(value)
                    yield start, start + len(value)
        elif header := _HEADER.fullmatch(line[0]):
            delimiter = header[1] or header[2]
            columns = [name.strip(_DECORATION) for name in line[0].split(delimiter)]
        else:
            columns = []
