"""Parses the `pick` argument: which part of a result the model wants, and how to filter, total and sort it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, tzinfo
from decimal import Decimal
from itertools import product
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
_TWO_PICKS = "differs between `pick` and `arguments.pick`, so nothing ran. Send only one `pick`"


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
        given = _read_members(given)
        if not given:
            return None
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


def combine_picks(inner: Any, outer: Any) -> dict[str, Any]:
    """Combines a tool's own `pick` with the `pick` of the tool that calls it, such as `call_read_tool`.

    Conditions and totals add up, and the outer `offset` and `limit` are the newer position. Raises a Problem if the
    two contradict each other.
    """
    inner, outer = _read_members(inner), _read_members(outer)
    combined: dict[str, Any] = inner | outer
    for name in [name for name in inner if name in outer]:
        match name:
            case "offset" | "limit":
                pass
            case "at":
                combined[name] = _combine_locations(inner[name], outer[name])
            case "where":
                combined[name] = _combine_conditions(inner, outer)
            case "totals":
                first, second = (_parse_list(given, name, _MAX_TOTALS, "totals") for given in (inner, outer))
                combined[name] = first + [total for total in second if total not in first]
            case "group_by":
                first, second = (_parse_list(given, name, _MAX_GROUP_PATHS, "paths") for given in (inner, outer))
                if first != second:
                    raise invalid_pick(name, _TWO_PICKS)
            case _ if inner[name] != outer[name]:
                raise invalid_pick(name, _TWO_PICKS)
    return combined


def _combine_locations(inner: Any, outer: Any) -> Any:
    """Returns the more exact of two `at` paths, since `_page.at` may not spell a list's path as the model did."""
    paths = {split_path(_parse_path("at", given) or ""): given for given in (inner, outer)}
    by_length = sorted(paths, key=len)
    shorter, longer = by_length[0], by_length[-1]
    # The model sees a result that is not an object under the key `result`.
    is_same = longer == ("result", *shorter)
    # A query about `data` is answered from `data.items`. But `items.3.lines` is another list than `items`.
    is_inside = longer[: len(shorter)] == shorter and not any(name.isdecimal() for name in longer[len(shorter) :])
    if shorter and not (is_same or is_inside):
        raise invalid_pick("at", _TWO_PICKS)
    return paths[longer]


def _combine_conditions(inner: dict[str, Any], outer: dict[str, Any]) -> list[Any]:
    first, second = (_parse_list(given, "where", _MAX_CONDITIONS, "conditions") for given in (inner, outer))
    added = [condition for condition in second if condition not in first]
    for one, other in product(map(_parse_condition, first), map(_parse_condition, added)):
        if _excludes(one, other) or _excludes(other, one):
            raise invalid_pick("where", f"the condition on {excerpt(one.field)!r} {_TWO_PICKS}")
    return first + added


def _excludes(one: Condition, other: Condition) -> bool:
    """Whether no value can meet both conditions. An empty result would hide that the model meant only one of them."""
    if split_path(one.field) != split_path(other.field):
        return False
    is_same_value = one.value == other.value or str(one.value) == str(other.value)
    if one.op == "eq" and other.op in ("eq", "ne"):
        return is_same_value == (other.op == "ne")
    are_numbers = {type(one.value), type(other.value)} <= {int, Decimal}
    if are_numbers and one.op in ("eq", "gt", "ge") and other.op in ("eq", "lt", "le"):
        return bool(one.value > other.value) or (is_same_value and (one.op == "gt" or other.op == "lt"))
    return False


def _read_members(given: Any) -> dict[str, Any]:
    """Returns the members that a `pick` sets. Hosts send null, "" or [] for what the model left out."""
    if given is None or given == "":
        return {}
    given = decode_json_text("pick", given)
    if not isinstance(given, dict):
        raise invalid_pick(None, 'must be an object, such as {"limit": 10}')
    for name in given.keys() - PICK["properties"].keys():
        raise invalid_pick(None, f"unknown key {excerpt(name)!r}. Use only: {', '.join(PICK['properties'])}")
    # An empty `at` is the result's root.
    return {name: value for name, value in given.items() if value not in (None, "", []) or (name, value) == ("at", "")}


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
