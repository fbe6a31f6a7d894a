"""What one response says about the route's other pages: a total, whether more follow, and the cursor to the next."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs

from ...core.names import fold
from ...invoke.response import RouteResult
from ...routes import vocabulary
from ...routes.pagination import (
    Pagination,
    as_count,
    is_page_argument,
    is_total,
    pagination_fields,
    points_to_next_page,
)
from ...values.outline import with_value_at
from ...values.walk import Location, value_at

_TOTAL_HEADER = re.compile(vocabulary.TOTAL_HEADER_PATTERN)
_NEXT_CURSOR_HEADER = re.compile(vocabulary.NEXT_CURSOR_HEADER_PATTERN)
_REQUESTS_LEFT_HEADER = re.compile(vocabulary.REQUESTS_LEFT_HEADER_PATTERN)
_PAGE_INFO = re.compile(vocabulary.PAGE_INFO_PATTERN)
_PAGE_COUNT = re.compile(vocabulary.PAGE_COUNT_PATTERN)
_WEAK_CURSOR = re.compile(vocabulary.WEAK_CURSOR_PATTERN)
_MAY_BE_PAGING_HEADER = re.compile(rb"link|range|total|next|cursor")
_LINK = re.compile(r'<([^>]*+)>[^<]*?\brel="?(next|prev|first|last)', re.IGNORECASE)
_RANGE_TOTAL = re.compile(r"(?!bytes)[^/]*/([0-9]{1,18})")


@dataclass
class Signs:
    """The signs of pagination in one response."""

    total: int | None = None
    is_total_in_header: bool = False
    # A field named `count` often counts only the rows of its own page.
    is_total_doubtful: bool = False
    # None if the response does not say.
    has_more: bool | None = None
    # True if `has_more` comes from a flag. A cursor is often given on the last page too.
    is_flagged: bool = False
    # True if something else shows that this is not the only page, such as a link to the previous one.
    has_other_pages: bool = False
    page_count: int | None = None
    # True if the body says which page it is.
    has_page_number: bool = False
    # What may lead to the next page, the most likely first: cursors, and URLs with a cursor in them.
    pointers: list[Any] = field(default_factory=list)
    requests_left: int | None = None
    # The paths of the body's fields that show more rows.
    fields: list[str] = field(default_factory=list)

    @property
    def shows_other_pages(self) -> bool:
        """Whether anything but the total shows that this is one of several pages."""
        is_overruled = self.total is not None and not self.is_total_doubtful and not self.is_flagged
        return bool(self.has_more and not is_overruled) or self.has_other_pages or (self.page_count or 0) > 1

    @property
    def says_last(self) -> bool:
        return self.has_more is False or self.page_count in (0, 1)

    def next_cursor(self, wire_name: str) -> Any:
        """The value of the argument with this name that requests the next page, or None."""
        for pointer in self.pointers:
            if type(pointer) is int or not re.match(r"(?:https?:/)?/.*\?|\?|https?://", pointer):
                return pointer
            if values := parse_qs(pointer.partition("?")[2]).get(wire_name):
                return values[0]
        return None


def has_paging_header(response: RouteResult) -> bool:
    return any(_MAY_BE_PAGING_HEADER.search(name) for name, _ in response.all_headers)


def without_page_position(body: Any, at: Location) -> Any:
    """The body without the members that say which of the route's pages it is, such as `page` and `next_cursor`."""
    for location in {at[:-1], *(keys[:-1] for keys in _fields_about(body, at))} if at else ():
        members = value_at(body, location).items()
        kept = {
            key: member
            for key, member in members
            if type(member) in (dict, list) or not (points_to_next_page(key) or is_page_argument(key))
        }
        body = with_value_at(body, location, kept)
    return body


def read_signs(response: RouteResult, shown: Any, written: Any, at: Location, count: int, paging: Pagination) -> Signs:
    """Reads the signs about the list at `at`, which has `count` rows.

    `shown` is the redacted body, from which everything comes that a model may be told. `written` gives the cursors.
    """
    signs = Signs()
    beside = value_at(shown, at[:-1]) if at else None
    signs.has_page_number = type(beside) is dict and any(map(is_page_argument, beside))
    _read_totals(signs, shown, at, count, paging)
    _read_pointers(signs, shown, written, at, paging)
    _read_headers(signs, response, count)
    return signs


def _fields_about(body: Any, at: Location) -> dict[tuple[str, ...], Any]:
    """The pagination fields, nearest to the list first. Those beside another list are about that list."""
    fields = {}
    for keys, value in pagination_fields(body).items():
        parent = value_at(body, keys[:-1])
        is_above_list = keys[:-1] == at[: len(keys) - 1]
        if is_above_list or ("id" not in parent and not any(map(_is_list_of_objects, parent.values()))):
            fields[keys] = value
    return dict(sorted(fields.items(), key=lambda entry: entry[0][:-1] != at[:-1]))


def _is_list_of_objects(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict


def _read_totals(signs: Signs, shown: Any, at: Location, count: int, paging: Pagination) -> None:
    totals = {}
    for keys, value in _fields_about(shown, at).items():
        total = as_count(value) if is_total(keys[-1]) else None
        if total is not None and total >= count and _may_count_rows(shown, keys[:-1], at, paging):
            totals[keys] = total
    # In `{"count": 20, "total": 240}`, the first counts the page.
    totals = {keys: total for keys, total in totals.items() if total > count or not _is_doubtful(keys)} or totals
    signs.fields += (".".join(keys) for keys, total in totals.items() if total > count)
    # Of two totals that differ, one may ignore the route's filters.
    if len(set(totals.values())) == 1:
        signs.total, signs.is_total_doubtful = max(totals.values()), all(map(_is_doubtful, totals))
    elif totals and min(totals.values()) > count:
        signs.has_other_pages = True


def _may_count_rows(body: Any, parent: tuple[str, ...], at: Location, paging: Pagination) -> bool:
    """Whether a total in the object at `parent` may count the list. In a record such as an order, it is an amount."""
    if parent != at[: len(parent)]:
        return _PAGE_INFO.search(fold(parent[-1])) is not None
    return paging.has_pages or "id" not in value_at(body, parent)


def _is_doubtful(keys: tuple[str, ...]) -> bool:
    return "total" not in fold(keys[-1])


def _read_pointers(signs: Signs, shown: Any, written: Any, at: Location, paging: Pagination) -> None:
    visible = pagination_fields(shown)
    flags: list[bool] = []
    pointers: list[Any] = []
    weak_pointers: list[Any] = []
    for keys, value in _fields_about(written, at).items():
        name = fold(keys[-1])
        # HAL has `"next": {"href": ...}`.
        value = value.get("href", value) if type(value) is dict else value
        if is_total(name) or type(value) is dict:
            continue
        if _PAGE_COUNT.fullmatch(name):
            signs.page_count = as_count(value)
            shows_more = (signs.page_count or 0) > 1
        elif type(value) is bool:
            flags.append(shows_more := value)
        else:
            shows_more = type(value) in (str, int) and value != ""
            is_weak = _WEAK_CURSOR.fullmatch(name)
            if is_weak and not paging.positions and name != "cursor":
                continue
            (weak_pointers if is_weak else pointers).append(value if shows_more else None)
        if shows_more and keys in visible:
            signs.fields.append(".".join(keys))
    signs.pointers = [pointer for pointer in pointers or weak_pointers if pointer is not None]
    if flags:
        signs.has_more, signs.is_flagged = any(flags), True
    elif pointers or signs.pointers:
        signs.has_more = bool(signs.pointers)


def _read_headers(signs: Signs, response: RouteResult, count: int) -> None:
    links: dict[str, str] = {}
    for encoded_name, encoded_value in response.all_headers:
        name, value = encoded_name.decode("latin-1"), encoded_value.decode("latin-1").strip()
        total = None
        if name == "link":
            links |= {relation.lower(): url for url, relation in _LINK.findall(value)}
        elif name == "content-range":
            total = int(match[1]) if (match := _RANGE_TOTAL.fullmatch(value)) else None
        elif _TOTAL_HEADER.fullmatch(name):
            total = as_count(value)
        elif _NEXT_CURSOR_HEADER.fullmatch(name) and value:
            links["next"] = value
        elif _REQUESTS_LEFT_HEADER.fullmatch(name):
            signs.requests_left = as_count(value)
        if total is not None and total >= max(count, signs.total or 0):
            signs.total, signs.is_total_in_header, signs.is_total_doubtful = total, True, False
    signs.has_other_pages |= "prev" in links
    if "next" in links:
        signs.pointers.append(links["next"])
    # Links to the first and the last page do not say which page this is.
    if signs.has_more is None and not links.keys().isdisjoint(("next", "prev")):
        signs.has_more = "next" in links
