"""Judges whether the rows that were read are all the route's rows, and tells the model what to do if not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.problems import excerpt
from ...routes.pagination import PageArgument, Pagination, as_count
from ..bind import BoundCall
from ..query.pick import Pick
from .signs import Signs

_MAX_NAMES_LENGTH = 120
_MAY_BE_PARTIAL = "This result may be partial: more rows may follow these {}."
_ONLY_THIS_RESPONSE = "Counts and matches cover only this response."


@dataclass(frozen=True)
class Coverage:
    """How the rows that were read relate to all the route's rows for the call's arguments."""

    # None for a route that shows no sign of paging.
    is_complete: bool | None = None
    note: str | None = None
    # The route's own count of its rows, where that replaces the count of the rows that were read.
    total: int | None = None
    # True if the response's own fields show that it is partial.
    is_evident: bool = False
    # The route's own count of its rows, in its body or a header, if the rows that were read are only a part.
    route_total: int | None = None
    # True if nothing shows more rows, but only the route's next page could prove that there are none.
    is_unproven: bool = False

    @property
    def ordinary_page_info(self) -> dict[str, Any] | None:
        """The `_page` for a result that is sent whole. None unless it may be partial, and does not show that itself."""
        if self.is_complete is not False or self.is_evident:
            return None
        total = {} if self.total is None else {"total": self.total}
        return total | {"complete": False, "note": self.note}


def judge_response(signs: Signs, count: int, bound: BoundCall, pick: Pick | None) -> Coverage:
    """The coverage of a single response that has `count` rows."""
    paging = bound.definition.output.pagination
    needs_all = pick is not None and pick.needs_all_rows
    is_first = all(is_at_first(position, bound.arguments) for position in paging.positions)
    is_evident = bool(signs.fields)
    if signs.total is not None and signs.total > count:
        if pick and pick.only_counts and (signs.is_total_in_header or paging.has_pages):
            return Coverage(True, total=signs.total)
        statement = f"Counts and matches cover {count} of the route's {signs.total} rows."
    elif signs.shows_other_pages:
        statement = _ONLY_THIS_RESPONSE
    elif not paging.has_pages:
        may_have_pages = needs_all and (paging.has_hint or signs.has_page_number)
        if not may_have_pages or not _may_be_capped(signs, count, bound):
            return Coverage()
        statement = _MAY_BE_PARTIAL.format(count)
    elif (_may_be_capped if needs_all else _fills_page)(signs, count, bound):
        statement = _MAY_BE_PARTIAL.format(count)
    elif not is_first:
        statement, is_evident = _ONLY_THIS_RESPONSE, True
    elif needs_all or signs.says_last or signs.total is not None:
        return Coverage(True)
    else:
        size = page_size(paging, bound.arguments)
        return Coverage(is_unproven=count > 0 and (size is None or may_be_full(count, size, paging)))
    total = signs.total if signs.is_total_in_header and not needs_all else None
    return Coverage(False, f"{statement} {_advice(signs, bound, needs_all=needs_all)}", total, is_evident, signs.total)


def judge_inner_list(outer_count: int, count: int, bound: BoundCall) -> Coverage:
    """The coverage of a list inside a member of another list, whose pages are never followed."""
    paging = bound.definition.output.pagination
    # In `[rows, total]` and `[{"rows": ..., "total": ...}]`, the inner list is the route's page.
    if paging.has_pages and outer_count <= 2 and may_be_full(count, page_size(paging, bound.arguments), paging):
        return Coverage(False, f"{_MAY_BE_PARTIAL.format(count)} {_advice(Signs(), bound, needs_all=False)}")
    return Coverage()


def _fills_page(signs: Signs, count: int, bound: BoundCall) -> bool:
    """Whether an ordinary result, which shows no more rows, is likely to be followed by some."""
    if not count or signs.says_last or (signs.total is not None and not signs.is_total_doubtful):
        return False
    size = page_size(bound.definition.output.pagination, bound.arguments)
    return count == size if size else count % 10 == 0


def _may_be_capped(signs: Signs, count: int, bound: BoundCall) -> bool:
    """Whether rows could follow a response that shows no more. A query's counts must not rest on a guess."""
    paging = bound.definition.output.pagination
    size = page_size(paging, bound.arguments)
    if not count or signs.says_last:
        return False
    if signs.total is not None:
        return count == size or (signs.is_total_doubtful and may_be_full(count, size, paging))
    # Only a route's next page would show that it has capped this one.
    return bool(paging.positions) or may_be_full(count, size, paging)


def page_size(paging: Pagination, arguments: Mapping[str, Any]) -> int | None:
    """The size that these arguments ask for, or the route's default."""
    if paging.size is None:
        return None
    given = paging.size.value_in(arguments)
    return as_count(paging.size.default if given is None else given) or None


def may_be_full(count: int, size: int | None, paging: Pagination) -> bool:
    """Whether a page has the size that was asked for, or a size at which a route might silently cap it."""
    is_round = count % 5 == 0 or count % 12 == 0 or (count >= 16 and count.bit_count() == 1)
    return count > 0 and (is_round or count in (size, page_size(paging, {})))


def is_at_first(position: PageArgument, arguments: Mapping[str, Any]) -> bool:
    value = position.value_in(arguments)
    if value is None:
        return True
    if position.role == "page" and position.first is None:
        return as_count(value) == 0 or (as_count(value) == 1 and position.is_required)
    return position.role != "cursor" and as_count(value) == position.first


def given_page_arguments(bound: BoundCall) -> list[PageArgument]:
    """The position and the size that the model chose. It has no choice about a required size or first position."""
    paging = bound.definition.output.pagination
    positions = [each for each in paging.positions if not (each.is_required and is_at_first(each, bound.given))]
    sizes = [paging.size] if paging.size and not paging.size.is_required else []
    return [argument for argument in (*positions, *sizes) if argument.value_in(bound.given) is not None]


def _advice(signs: Signs, bound: BoundCall, *, needs_all: bool) -> str:
    paging = bound.definition.output.pagination
    can_move = bool(paging.positions) and not any(position.is_fixed for position in paging.positions)
    given = given_page_arguments(bound)
    if needs_all and can_move and given and bound.definition.tool.question is None:
        optional = ", ".join(argument.name for argument in given if not argument.is_required)
        steps = [f"leave out {optional}"] if optional else []
        steps += [f"set {each.name} to {1 if each.first is None else each.first}" for each in given if each.is_required]
        return f"To cover all the route's pages, {' and '.join(steps)}."
    if not can_move and paging.size and not paging.size.is_fixed:
        return f"For more rows, give a larger {paging.size.name}."
    names = [argument.name for argument in (*paging.positions, paging.size) if argument and not argument.is_fixed]
    listed = excerpt(", ".join(dict.fromkeys(names + signs.fields)), _MAX_NAMES_LENGTH)
    return f"The route has its own pagination{f': see {listed}' if listed else ''}."


def narrowing_advice(bound: BoundCall) -> str:
    """What to give the route, so that a query has fewer rows to read."""
    paging = bound.definition.output.pagination
    own = {argument.keys for argument in (*paging.positions, paging.size, *paging.switches) if argument}
    filters = [
        name for name, argument in bound.definition.arguments.items() if not argument.required and (name,) not in own
    ]
    if filters:
        return f"Narrow the rows with the route's own arguments: {excerpt(', '.join(filters), _MAX_NAMES_LENGTH)}."
    return f"To query the other pages one by one, give {paging.positions[0].name}."


def switches_note(bound: BoundCall) -> str | None:
    """Names the switches such as `include_archived` that are off, since they may keep rows out."""
    off = []
    for switch in bound.definition.output.pagination.switches:
        value = switch.value_in(bound.arguments)
        if str(switch.default if value is None else value).lower() in ("false", "none", "0"):
            off.append(switch.name)
    return (
        f"These arguments are off, and may leave out rows: {excerpt(', '.join(off), _MAX_NAMES_LENGTH)}."
        if off
        else None
    )
