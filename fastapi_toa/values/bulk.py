"""Reads many texts at once where all have the same plain form, several times as fast as `cells` reads them one by one.

Each function gives what `cells` would give, or None if any text has another form.
"""

from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from itertools import repeat
from operator import floordiv, sub

from ..core.patterns import pattern_test
from .cells import EPOCH, MICROSECOND, PERIOD_LENGTHS

_CLOCK_TIME = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
_are_numbers = pattern_test(r"^(?:-?[0-9]+(?:\.[0-9]+)?\n)+$")
_are_naive_times = pattern_test(rf"^(?:{_CLOCK_TIME}\n)+$")
_are_utc_times = pattern_test(rf"^(?:{_CLOCK_TIME}(?:Z|\+00:00)?\n)+$")
_are_zoned_times = pattern_test(rf"^(?:{_CLOCK_TIME}(?:Z|[+-][0-9]{{2}}:[0-9]{{2}})\n)+$")


def _as_lines(texts: list[str]) -> str:
    lines = "\n".join(texts) + "\n"
    # A text with its own line break would pass as two.
    return lines if lines.count("\n") == len(texts) else ""


def are_numbers(texts: list[str]) -> bool:
    return _are_numbers(_as_lines(texts))


def numbers(texts: list[str]) -> list[Decimal] | None:
    return list(map(Decimal, texts)) if are_numbers(texts) else None


def times(texts: list[str]) -> list[datetime] | None:
    lines = _as_lines(texts)
    if _are_naive_times(lines):
        texts = lines.replace("\n", "Z\n").splitlines()
    elif not _are_zoned_times(lines):
        return None
    try:
        return list(map(datetime.fromisoformat, texts))
    except ValueError:
        return None


def microseconds(texts: list[str]) -> list[int] | None:
    found = times(texts)
    return list(map(floordiv, map(sub, found, repeat(EPOCH)), repeat(MICROSECOND))) if found else None


def periods(texts: list[str], period: str, zone: tzinfo) -> list[str] | None:
    found, length = times(texts), PERIOD_LENGTHS[period]
    if found is None:
        return None
    if zone is UTC and _are_utc_times(_as_lines(texts)):
        return [text[:length] for text in texts]
    days = list(map(datetime.date, map(datetime.astimezone, found, repeat(zone))))
    labels = {day: date.isoformat(day)[:length] for day in set(days)}
    return list(map(labels.__getitem__, days))
