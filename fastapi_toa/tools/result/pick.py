"""The `pick` argument: which part of a result the model wants, and how to filter and sort its members."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ...core.problems import Problem, argument_error, excerpt, invalid_arguments
from ...redact.placeholder import HIDDEN
from ...routes.credentials import is_credential_name
from ...values.numbers import Number, encode_exact
from ...values.paths import DottedPath, dead_end, values_at
from ..arguments import decode_json_text
from ..catalog.result_arguments import PICK, PICK_OPERATORS

_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_MAX_CONDITIONS = 20
_MAX_PATH_LENGTH = 2000
# The most characters of field names that an error lists.
_MAX_FIELD_LIST_LENGTH = 1500
_NUMERAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")


class Condition(NamedTuple):
    """One condition of `pick.where`."""

    field: str
    path: DottedPath
    op: str
    value: Any

    def matches(self, member: Any) -> bool:
        """Whether the member meets the condition.

        A field inside a list has many values. `ne` requires that none is equal, and other operators that any matches.
        """
        values = values_at(member, self.path) or [None]
        if self.op == "contains":
            substring = _as_text(self.value).casefold()
            return any(value is not None and substring in _as_text(value).casefold() for value in values)
        if self.op in _ORDERINGS:
            return any(_is_ordered(value, self.op, self.value) for value in values)
        return any(_is_equal(value, self.value) for value in values) == (self.op == "eq")


@dataclass(frozen=True)
class Pick:
    """A parsed `pick` argument."""

    at: str | None = None
    where: tuple[Condition, ...] = ()
    sort: str | None = None
    offset: int = 0
    limit: int | None = None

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
        where = decode_json_text("pick", given.get("where")) or []
        if isinstance(where, dict):
            where = [where]
        if not isinstance(where, list) or len(where) > _MAX_CONDITIONS:
            raise invalid_pick("where", f"must be a list of at most {_MAX_CONDITIONS} conditions")
        at, sort = _parse_path("at", given.get("at")), _parse_path("sort", given.get("sort"))
        offset, limit = _parse_count("offset", given.get("offset")), _parse_count("limit", given.get("limit"))
        if offset and at is None:
            raise invalid_pick("offset", "requires `pick.at`. Set it to the `_page.at` of the previous page")
        pick = cls(at, tuple(map(_parse_condition, where)), sort or None, offset or 0, limit)
        return None if pick == EMPTY_PICK else pick

    def select(self, members: Sequence[Any] | Mapping[str, Any]) -> Sequence[Any]:
        """Returns the indexes or keys of the matching members, sorted. Raises a Problem for an unknown field."""
        by_key: Any = members
        keys: Sequence[Any] = list(members) if isinstance(members, Mapping) else range(len(members))
        if not self.where and not self.sort:
            return keys
        all_members = [by_key[key] for key in keys]
        for condition in self.where:
            _check_field("where", condition.field, all_members)
            keys = [key for key in keys if condition.matches(by_key[key])]
        if not self.sort:
            return keys
        field = self.sort.removeprefix("-")
        _check_field("sort", field, all_members)
        path = DottedPath.parse(field)
        values = {key: next(iter(values_at(by_key[key], path)), None) for key in keys}
        return _sorted_keys(values, descending=self.sort.startswith("-"))


EMPTY_PICK = Pick()


def invalid_pick(member: str | None, message: str) -> Problem:
    return invalid_arguments([argument_error("pick", message, ["pick", member] if member else None)])


def missing_field_message(path: str, found: str, names: Iterable[str], *, root: str = "at the top") -> str:
    """Says that the result lacks `path`, and lists the fields under `found`, the part of the path that exists."""
    where = f"of {excerpt(found)!r}" if found else root
    listed = excerpt(", ".join(names), _MAX_FIELD_LIST_LENGTH) or "none"
    return f"{excerpt(path)!r} is not in the result. The fields {where} are: {listed}"


def _parse_path(name: str, given: Any) -> str | None:
    if type(given) is int and name == "at":
        return str(given)
    if given is not None and (not isinstance(given, str) or len(given) > _MAX_PATH_LENGTH):
        raise invalid_pick(name, f"must be a dotted path of at most {_MAX_PATH_LENGTH} characters")
    return given


def _parse_count(name: str, given: Any) -> int | None:
    if given is None or given == "":
        return None
    match = re.fullmatch(r"([0-9]{1,18})(\.0)?", str(given))
    if match is None:
        raise invalid_pick(name, "must be a whole number, 0 or more")
    return int(match[1])


def _parse_condition(given: Any) -> Condition:
    if not isinstance(given, dict) or not {"field", "value"} <= given.keys() <= {"field", "op", "value"}:
        raise invalid_pick("where", 'each condition must look like {"field": "status", "op": "eq", "value": "open"}')
    op = given.get("op") or "eq"
    if op not in PICK_OPERATORS:
        raise invalid_pick("where", f"unknown op {excerpt(str(op))!r}. Use one of: {', '.join(PICK_OPERATORS)}")
    if isinstance(given["value"], dict | list):
        raise invalid_pick("where", "a condition's value must be a string, a number, true, false or null")
    field = _parse_path("where", given["field"]) or ""
    return Condition(field, DottedPath.parse(field), op, given["value"])


def _check_field(name: str, field: str, members: list[Any]) -> None:
    path = DottedPath.parse(field)
    if missing := dead_end(members, path):
        raise invalid_pick(name, missing_field_message(field, *missing, root="of each member"))
    if path and is_credential_name(path.names[-1]) and HIDDEN in values_at(members, path):
        raise invalid_pick(name, f"the values of {excerpt(field)!r} are hidden. Filter or sort by another field")


def _as_text(value: Any) -> str:
    return value if type(value) is str else encode_exact(value).decode()


def _as_number(value: Any) -> Decimal | int | None:
    """Returns the value as a number, or None. Numeric strings count, since CSV cells and many decimals are strings."""
    if type(value) is int:
        return value
    if type(value) is Number:
        value = value.text
    elif type(value) is float:
        value = repr(value)
    return Decimal(value) if type(value) is str and _NUMERAL.fullmatch(value) else None


def _is_equal(value: Any, wanted: Any) -> bool:
    if type(value) is str and type(wanted) is str:
        return value == wanted
    if (number := _as_number(value)) is not None:
        return number == _as_number(wanted)
    if wanted is None or value is None:
        return value is wanted
    return _as_text(value).lower() == _as_text(wanted).lower()


def _is_ordered(value: Any, op: str, wanted: Any) -> bool:
    number, bound = _as_number(value), _as_number(wanted)
    if number is not None and bound is not None:
        return bool(_ORDERINGS[op](number, bound))
    return type(value) is str and type(wanted) is str and value != "" and _ORDERINGS[op](value, wanted)


def _sorted_keys(values: dict[Any, Any], *, descending: bool) -> list[Any]:
    """Sorts keys by their values, with nulls last. The sort is stable, so that pages do not overlap."""
    present = {key: value for key, value in values.items() if value is not None}
    numbers = {key: _as_number(value) for key, value in present.items() if value != ""}
    ranks: dict[Any, Any] = numbers
    if not numbers or None in numbers.values():
        # The values are not all numeric. JSON numbers sort first, and everything else sorts as text.
        ranks = {
            key: (1, _as_text(value)) if type(value) is str or numbers[key] is None else (0, numbers[key])
            for key, value in present.items()
        }
    return sorted(ranks, key=ranks.__getitem__, reverse=descending) + [key for key in values if key not in ranks]
