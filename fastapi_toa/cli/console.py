"""Terminal output and errors that the commands share."""

from collections.abc import Mapping, Sequence


class UsageError(Exception):
    """The command cannot run with the given arguments."""


def format_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Formats rows as a table, with the keys of the first row as headings."""
    lines = [list(rows[0]), *(list(map(printable, row.values())) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def printable(text: str) -> str:
    """Escapes control and direction characters, so that text such as a client's name cannot move the cursor."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
