"""Parses the `pick` argument: which part of a result the model wants, and how to filter, total and sort it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ...core.jsontext import why_invalid
from ...core.problems import excerpt
from ...values.paths import split_path
from ..arguments import decode_json_text
from ..catalog.result_arguments import PERIODS, PICK, PICK_OPERATORS, TOTAL_OPERATORS
from .errors import invalid_pick

ORDERINGS = frozenset({"lt", "le", "gt", "ge"})

_MAX_CONDITIONS = 20
_MAX_TOTALS = 20
_MAX_GROUP_PATHS = 3
_MAX_PATH_LENGTH = 2000


class Condition(NamedTuple):
    """One condition of `pick.where`. A number in `value` is an int or a Decimal."""

    field: str
    op: str
    value: Any


class Total(NamedTuple):
    """One entry of `pick.totals`."""

    op: str
    field: str | None = None
    minus: str | None = None

    @property
    def fields(self) -> list[str]:
        return [field for field in (self.field, self.minus) if field is not None]

    @property
    def name(self) -> str:
        """The total's key in the answer, such as `count` or `sum(end-start)`."""
        return f"{self.op}({'-'.join(self.fields)})" if self.fields else self.op


@dataclass(frozen=True)
class Pick:
    """A parsed `pick` argument. `totals` is never empty if there is a `group_by`."""

    at: str | None = None
    where: tuple[Condition, ...] = ()
    sort: str | None = None
    offset: int = 0
    limit: int | None = None
    totals: tuple[Total, ...] = ()
    group_by: tuple[str, ...] = ()
    period: str | None = None
    time_zone: tzinfo = UTC

    @classmethod
    def parse(cls, given: Any) -> Pick | None:
        """Parses the argument, and returns None if it asks for nothing. Raises a Problem if it is invalid."""
        # Hosts send null or "" for an argument that the model left out.
        if given is None or given == "":
            return None
        given = decode_json_text("pick", given)
        if not isinstance(given, dict):
            raise invalid_pick(None, 'must be an object, such as {"limit": 10}')
        for name in given.keys() - PICK["properties"].keys():
            raise invalid_pick(None, f"unknown key {excerpt(name)!r}. Use only: {', '.join(PICK['properties'])}")
        paths = _parse_list(given, "group_by", _MAX_GROUP_PATHS, "paths")
        group_by = tuple(dict.fromkeys(_parse_path("group_by", path) or "" for path in paths))
        totals = tuple(dict.fromkeys(map(_parse_total, _parse_list(given, "totals", _MAX_TOTALS, "totals"))))
        pick = cls(
            at=_parse_path("at", given.get("at")),
            where=tuple(map(_parse_condition, _parse_list(given, "where", _MAX_CONDITIONS, "conditions"))),
            sort=_parse_path("sort", given.get("sort")) or None,
            offset=_parse_count("offset", given.get("offset")) or 0,
            limit=_parse_count("limit", given.get("limit")),
            totals=totals or ((Total("count"),) if group_by else ()),
            group_by=group_by,
            period=_parse_choice("period", given["period"], PERIODS) if given.get("period") else None,
            time_zone=_parse_time_zone(given.get("time_zone")),
        )
        pick._check()
        return pick if pick.is_query or pick.at is not None or pick.limit is not None else None

    def _check(self) -> None:
        if self.offset and self.at is None:
            raise invalid_pick("offset", "requires `pick.at`. Set it to the `_page.at` of the previous page")
        if self.period and not self.group_by:
            raise invalid_pick("period", "requires `group_by`, with the path of a time")
        for total in self.totals:
            if total.name in self.group_by:
                message = f"""{total.name!r} is also the name of a total. Write the path in quotes: '"{total.name}"'"""
                raise invalid_pick("group_by", message)

    @property
    def is_query(self) -> bool:
        """Whether the answer depends on the cells of every row."""
        return bool(self.where or self.sort or self.totals)

    @property
    def only_counts(self) -> bool:
        return self.limit == 0 and not self.is_query

    @property
    def needs_all_rows(self) -> bool:
        return self.is_query or self.only_counts


EMPTY_PICK = Pick()


def _parse_list(given: dict[str, Any], name: str, max_length: int, noun: str) -> list[Any]:
    entries = decode_json_text("pick", given.get(name)) or []
    if not isinstance(entries, list):
        entries = [entries]
    if len(entries) > max_length:
        raise invalid_pick(name, f"must be a list of at most {max_length} {noun}")
    return entries


def _parse_path(name: str, given: Any) -> str | None:
    if type(given) is int and name == "at":
        return str(given)
    if given is not None and (not isinstance(given, str) or len(given) > _MAX_PATH_LENGTH):
        raise invalid_pick(name, f"must be a dotted path of at most {_MAX_PATH_LENGTH} characters")
    # A quoted name may have escapes.
    if given and (reason := why_invalid("".join(split_path(given)))):
        raise invalid_pick(name, reason)
    return given


def _parse_count(name: str, given: Any) -> int | None:
    if given is None or given == "":
        return None
    match = re.fullmatch(r"([0-9]{1,18})(\.0)?", str(given))
    if match is None:
        raise invalid_pick(name, "must be a whole number, 0 or more")
    return int(match[1])


def _parse_choice(name: str, given: Any, choices: Collection[str], noun: str = "period") -> str:
    if not isinstance(given, str) or given not in choices:
        raise invalid_pick(name, f"unknown {noun} {excerpt(str(given))!r}. Use one of: {', '.join(choices)}")
    return given


def _parse_condition(given: Any) -> Condition:
    if not isinstance(given, dict) or not {"field", "value"} <= given.keys() <= {"field", "op", "value"}:
        raise invalid_pick("where", 'each condition must look like {"field": "status", "op": "eq", "value": "open"}')
    op, value = _parse_choice("where", given.get("op") or "eq", PICK_OPERATORS, "op"), given["value"]
    if isinstance(value, dict | list):
        raise invalid_pick("where", "a condition's value must be a string, a number, true, false or null")
    if op in ORDERINGS and isinstance(value, bool | None):
        raise invalid_pick("where", f"{op} needs a number, a time or a text. Use eq or ne for true, false and null")
    field = _parse_path("where", given["field"]) or ""
    return Condition(field, op, Decimal(repr(value)) if type(value) is float else value)


def _parse_total(given: Any) -> Total:
    if not isinstance(given, dict) or not {"op"} <= given.keys() <= {"op", "field", "minus"}:
        raise invalid_pick("totals", 'each total must look like {"op": "sum", "field": "price"} or {"op": "count"}')
    op = _parse_choice("totals", given["op"], TOTAL_OPERATORS, "op")
    field, minus = _parse_path("totals", given.get("field")), _parse_path("totals", given.get("minus")) or None
    if op == "count" and field in ("", "*"):
        field = None
    if field is None and (op != "count" or minus):
        raise invalid_pick("totals", f"{op} needs a `field`")
    return Total(op, field, minus)


def _parse_time_zone(given: Any) -> tzinfo:
    if given is None or given == "":
        return UTC
    try:
        return ZoneInfo(excerpt(str(given)))
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        message = f"{excerpt(str(given))!r} is not an IANA time zone, such as Europe/Paris or UTC"
        raise invalid_pick("time_zone", message) from None
