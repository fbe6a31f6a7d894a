"""The argument `pick`: which part of a result a model asks for, and which members of it in what order."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic_core import from_json

from ...core.problems import Problem, argument_error, excerpt, invalid_arguments
from ...redact.placeholder import HIDDEN
from ...routes.credentials import is_credential_name
from ...values.numbers import Number, encode_exact
from ...values.paths import DottedPath, dead_end, values_at
from ..catalog.result_arguments import PICK, PICK_OPERATORS

_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_MOST_CONDITIONS, _LONGEST_PATH, _MOST_NAMED = 20, 2000, 1500
_NUMERAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")


class Condition(NamedTuple):
    field: str
    path: DottedPath
    op: str
    value: Any

    def holds(self, member: Any) -> bool:
        """A field inside a list has many values, of which one must match, or for `ne` none."""
        values = values_at(member, self.path) or [None]
        if self.op == "contains":
            part = _as_text(self.value).casefold()
            return any(each is not None and part in _as_text(each).casefold() for each in values)
        if self.op in _ORDERINGS:
            return any(_is_ordered(each, self.op, self.value) for each in values)
        return any(_is_equal(each, self.value) for each in values) == (self.op == "eq")


@dataclass(frozen=True)
class Pick:
    at: str | None = None
    where: tuple[Condition, ...] = ()
    sort: str | None = None
    offset: int = 0
    limit: int | None = None

    @classmethod
    def of(cls, given: Any) -> Pick | None:
        """None if it asks for nothing. Hosts send null or "" for what their model left out. Raises a Problem."""
        if given is None or given == "":
            return None
        given = _decoded(given)
        if not isinstance(given, dict):
            raise invalid_pick(None, 'must be an object, such as {"limit": 10}')
        for name in given.keys() - PICK["properties"].keys():
            raise invalid_pick(None, f"has {excerpt(name)!r}; its members are {', '.join(PICK['properties'])}")
        where = _decoded(given.get("where")) or []
        where = [where] if isinstance(where, dict) else where
        if not isinstance(where, list) or len(where) > _MOST_CONDITIONS:
            raise invalid_pick("where", f"must be a list of at most {_MOST_CONDITIONS} conditions")
        at, sort = _path("at", given.get("at")), _path("sort", given.get("sort"))
        offset, limit = _count("offset", given.get("offset")), _count("limit", given.get("limit"))
        if offset and at is None:
            raise invalid_pick("offset", "needs `at`: give the `_page.at` of the page before")
        pick = cls(at, tuple(map(_condition, where)), sort or None, offset or 0, limit)
        return None if pick == WHOLE else pick

    def select(self, members: Sequence[Any] | Mapping[str, Any]) -> Sequence[Any]:
        """The indexes or keys of the members that match, in the order asked for. Raises a Problem."""
        keyed: Any = members
        keys: Sequence[Any] = list(members) if isinstance(members, Mapping) else range(len(members))
        if not self.where and not self.sort:
            return keys
        everything = [keyed[key] for key in keys]
        for condition in self.where:
            _check_field("where", condition.field, everything)
            keys = [key for key in keys if condition.holds(keyed[key])]
        if not self.sort:
            return keys
        field = self.sort.removeprefix("-")
        _check_field("sort", field, everything)
        path = DottedPath.parse(field)
        values = {key: next(iter(values_at(keyed[key], path)), None) for key in keys}
        return _sorted(values, descending=self.sort.startswith("-"))


WHOLE = Pick()


def invalid_pick(member: str | None, message: str) -> Problem:
    return invalid_arguments([argument_error("pick", message, ["pick", member] if member else None)])


def not_there(path: str, held: str, names: Iterable[str]) -> str:
    """Says that a result lacks `path`, and which names follow the part of it that was found."""
    where = f"of {excerpt(held)!r}" if held else "at the top"
    listed = excerpt(", ".join(names), _MOST_NAMED) or "none"
    return f"has {excerpt(path)!r}, which is not in the result; the fields {where} are: {listed}"


def _decoded(given: Any) -> Any:
    """Some hosts send an object or a list as JSON text."""
    with suppress(ValueError):
        return from_json(given, allow_inf_nan=False) if isinstance(given, str) else given
    return given


def _path(name: str, given: Any) -> str | None:
    if type(given) is int and name == "at":
        return str(given)
    if given is not None and (not isinstance(given, str) or len(given) > _LONGEST_PATH):
        raise invalid_pick(name, f"must be a dotted path of at most {_LONGEST_PATH} characters")
    return given


def _count(name: str, given: Any) -> int | None:
    if given is None or given == "":
        return None
    if isinstance(given, bool) or not (whole := re.fullmatch(r"([0-9]{1,18})(\.0)?", str(given))):
        raise invalid_pick(name, "must be a whole number, 0 or more")
    return int(whole[1])


def _condition(given: Any) -> Condition:
    if not isinstance(given, dict) or not {"field", "value"} <= given.keys() <= {"field", "op", "value"}:
        raise invalid_pick("where", 'takes conditions such as {"field": "status", "op": "eq", "value": "open"}')
    op = given.get("op") or "eq"
    if op not in PICK_OPERATORS:
        raise invalid_pick("where", f"has the op {excerpt(str(op))!r}; use one of {', '.join(PICK_OPERATORS)}")
    if isinstance(given["value"], dict | list):
        raise invalid_pick("where", "compares with a text, a number, true, false or null")
    field = _path("where", given["field"]) or ""
    return Condition(field, DottedPath.parse(field), op, given["value"])


def _check_field(name: str, field: str, members: list[Any]) -> None:
    path = DottedPath.parse(field)
    if lost := dead_end(members, path):
        raise invalid_pick(name, not_there(field, *lost).replace("at the top", "of each member", 1))
    if path and is_credential_name(path.names[-1]) and HIDDEN in values_at(members, path):
        raise invalid_pick(name, f"has {excerpt(field)!r}, whose values are hidden")


def _as_text(value: Any) -> str:
    return value if type(value) is str else encode_exact(value).decode()


def _as_number(value: Any) -> Decimal | int | None:
    """Text counts too, since CSV has nothing else, and a decimal is often sent as text."""
    if type(value) is int:
        return value
    text = value.text if type(value) is Number else repr(value) if type(value) is float else value
    return Decimal(text) if type(text) is str and _NUMERAL.fullmatch(text) else None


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


def _sorted(values: dict[Any, Any], *, descending: bool) -> list[Any]:
    """Equal members keep their order, so that pages do not overlap. Those with no value come last either way."""
    present = {key: value for key, value in values.items() if value is not None}
    numbers = {key: _as_number(value) for key, value in present.items() if value != ""}
    ranks: dict[Any, Any] = numbers
    if not numbers or None in numbers.values():
        ranks = {
            key: (1, _as_text(value)) if type(value) is str or numbers[key] is None else (0, numbers[key])
            for key, value in present.items()
        }
    return sorted(ranks, key=ranks.__getitem__, reverse=descending) + [key for key in values if key not in ranks]
