"""Reads a cell, which is one JSON value or CSV cell, as a number, a time or text.

A JSON number arrives as an int or a Decimal. A reader returns None for a missing cell, which is null or has no digit,
and raises UnreadableCell for any other cell that it cannot read.
"""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from .numbers import Number

Numeric = int | Decimal
NUMBER_TYPES = frozenset({int, Decimal})

# The length of each period's label, such as 2026-01.
PERIOD_LENGTHS = {"day": 10, "month": 7, "year": 4}

_NUMERAL = re.compile(
    r"\s*[+-]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?\s*"
)
_LEADING_ZERO = re.compile(r"\s*0[0-9]")
_DIGIT = re.compile(r"\d")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2}(?:[Tt ][0-9].*)?)?")
# A number or a date as some country or spreadsheet writes it: 1.250,50, $5, (5), 5%, 31.12.2025 or 1 Dec 2025.
_LOCAL_FORMAT = re.compile(
    r"""[(+\-\u2212]?(?:[$€£¥₹]|[A-Z]{3}\s)?\s?[+\-\u2212]?
        (?:\d{1,3}(?:[.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3}|\d+)(?:[.,]\d+)?(?:\s?[$€£¥₹%]|\s[A-Z]{3})?[)-]?
    | (?:\d\d?[./-]\d\d?[./-]\d{4}|\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d
        |(?:\w{3},\s)?\d\d?\.?[\s-][^\W\d]{3,9}\.?[\s-]\d{2,4}|[^\W\d]{3,9}\.?\s\d\d?,\s\d{4})(?:,?\s\d.*)?""",
    re.VERBOSE,
)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# Unix time in seconds stays below this until the year 5138, and in milliseconds is above it from 1973.
_MAX_UNIX_SECONDS = 10**11
# A smaller number is more likely an id, a year, a spreadsheet's day number or 20260131.
MIN_LIKELY_UNIX_TIME = 10**8
_MIN_COMPACT_DATE, _MAX_COMPACT_DATE = 1900_00_00, 2100_00_00

_encode = msgspec.json.Encoder(decimal_format="number").encode


def cell_decoder(kind: Any = Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind, float_hook=Decimal).decode


parse_cells = cell_decoder()


class UnreadableCell(Exception):
    """A cell that is not what it was asked to be. `expected` completes "... is not"."""

    def __init__(self, cell: Any, expected: str) -> None:
        self.cell = cell
        self.expected = expected


class Days(NamedTuple):
    """A date, or a whole month. It is the same in every time zone."""

    first: date
    last: date


Time = datetime | Days


def as_text(cell: Any) -> str:
    return cell if type(cell) is str else _encode(cell).decode()


def as_json(cell: Any) -> Any:
    """The cell as a value for `encode_exact`."""
    if type(cell) is not Decimal:
        return cell
    return Number(format(cell, "f") if abs(cell.adjusted()) < 50 else str(cell))


def text_key(cell: Any) -> str:
    """The cell's text without case and accents, to sort by."""
    text = as_text(cell)
    if text.isascii():
        return text.lower()
    return "".join(
        letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter)
    ).casefold()


def has_digit(text: str) -> bool:
    return _DIGIT.search(text) is not None


def has_leading_zero(text: str) -> bool:
    """Whether the text is a code such as 01234, which is not equal to any number."""
    return _LEADING_ZERO.match(text) is not None


def has_local_format(text: str) -> bool:
    """Whether a text that cannot be read is still meant as a number or a date, so that text order would be wrong."""
    return len(text) < 60 and _LOCAL_FORMAT.fullmatch(text.strip()) is not None


def parse_number(cell: Any) -> Numeric | None:
    """The number that the cell is or spells, or None. Commas may separate thousands."""
    if type(cell) is str:
        return Decimal(cell.replace(",", "")) if _NUMERAL.fullmatch(cell) else None
    return cell if type(cell) in NUMBER_TYPES else None


def parse_time(cell: Any) -> Time | None:
    """The ISO 8601 time, date or month that the cell spells, or None. A time with no zone is in UTC."""
    if type(cell) is not str or not _ISO_TIME.fullmatch(text := cell.strip()):
        return None
    try:
        if len(text) > PERIOD_LENGTHS["day"]:
            moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
            return moment if moment.tzinfo else datetime.combine(moment, moment.time(), UTC)
        if len(text) == PERIOD_LENGTHS["day"]:
            return Days(day := date.fromisoformat(text), day)
        first = date.fromisoformat(f"{text}-01")
        return Days(first, first.replace(day=monthrange(first.year, first.month)[1]))
    except ValueError:
        return None


def read_number(cell: Any) -> Numeric | None:
    number = parse_number(cell)
    if number is None:
        _check_missing(cell, "a number such as 1250.50")
    return number


def read_time(cell: Any) -> Time | None:
    """Reads ISO 8601, or a number as Unix time."""
    found = parse_time(cell) or _unix_time(cell)
    if found is None:
        _check_missing(cell, "an ISO 8601 time such as 2026-01-31 or 2026-01-31T09:30:00Z")
    return found


def read_number_or_time(cell: Any) -> Numeric | Time | None:
    found = parse_time(cell) or parse_number(cell)
    if found is None:
        _check_missing(cell, "a number or an ISO 8601 time")
    return found


def _check_missing(cell: Any, expected: str) -> None:
    if cell is not None and (type(cell) is not str or has_digit(cell)):
        raise UnreadableCell(cell, expected)


def _unix_time(cell: Any) -> datetime | None:
    number = parse_number(cell)
    if number is None or (type(cell) is str and 0 < number < MIN_LIKELY_UNIX_TIME):
        return None
    if _MIN_COMPACT_DATE < number < _MAX_COMPACT_DATE:
        return None
    for per_second in (1, 10**3, 10**6, 10**9):
        if -_MAX_UNIX_SECONDS * per_second < number < _MAX_UNIX_SECONDS * per_second:
            with suppress(OverflowError):
                return EPOCH + int(number * 10**6 // per_second) * MICROSECOND
    return None


def time_span(value: Time, zone: tzinfo) -> tuple[int, int]:
    """The first and the last microsecond of a time, counted from 1970. A date is a whole day in `zone`."""
    if isinstance(value, datetime):
        microseconds = (value - EPOCH) // MICROSECOND
        return microseconds, microseconds
    start = datetime.combine(value.first, time.min, zone)
    # Where clocks go back at midnight, the last hour of the day comes twice.
    end = datetime.combine(value.last, time.max.replace(fold=1), zone)
    return (start - EPOCH) // MICROSECOND, (end - EPOCH) // MICROSECOND


def read_period(cell: Any, period: str, zone: tzinfo) -> str | None:
    """The day, month or year in `zone` that holds the cell's time, such as 2026-01."""
    value = read_time(cell)
    if value is None:
        return None
    if isinstance(value, datetime):
        # Some apps write the year 1 or 9999 for "never", and those may not exist in another zone.
        day = value.astimezone(zone).date() if date.min.year < value.year < date.max.year else value.date()
    elif period == "day" and value.first != value.last:
        raise UnreadableCell(cell, "a day or a time")
    else:
        day = value.first
    return day.isoformat()[: PERIOD_LENGTHS[period]]
