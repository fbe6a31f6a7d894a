"""Follows a route's own pages to their end, and decides whether the end was really reached.

A short page is not the end, since many routes cap a page's size without saying so.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...core.problems import Problem
from ...invoke.response import RouteResult
from ...redact.redactor import Redactor
from ...values.numbers import encode_exact
from ...values.slices import map_slices
from ...values.walk import Location, differing_scalars
from .body import Body, has_list_at, open_body
from .coverage import Coverage, may_be_full, narrowing_advice, page_size
from .document import read_document
from .identity import row_ids, row_texts
from .route_pages import RoutePages
from .rows import JoinedRows, Rows
from .shaping import Shaping
from .signs import Signs

# A route may answer with one of these for a page after its last.
_PAST_THE_END = (400, 404, 422)
_ROWS_CHANGED = "the route's pages repeat or skip rows, as when rows change while they are read"


class _Incomplete(Exception):
    """Stops the reading before the end. The message says why."""


@dataclass
class _Page:
    # None for a response with no content.
    body: Body | None
    identities: list[Hashable]
    signs: Signs

    def __len__(self) -> int:
        return len(self.identities)


def _may_go_on(page: _Page, number: int) -> bool:
    """Whether rows may follow a numbered page. A route that filters its rows after paging sends empty pages too."""
    return bool(page or page.signs.has_more) or number < (page.signs.page_count or 0)


class Follower:
    """Reads the pages that follow the first, which is `body`. The rows are the list at `location`."""

    def __init__(self, pages: RoutePages, body: Body, location: Location, shaping: Shaping) -> None:
        self._pages, self._body, self._location, self._shaping = pages, body, location, shaping
        self._identify = row_ids
        # The pages so far, each with the number of rows at its start that an earlier page had.
        self._parts: list[tuple[Rows, int]] = []
        self._identities: list[Hashable] = []
        self._seen: set[Hashable] = set()
        self._total: int | None = None
        self._wanted_count: float = math.inf
        # The values beside the list that differ between pages, such as a page's own sum.
        self.varying: set[Location] = set()

    @property
    def page_count(self) -> int:
        return len(self._parts)

    async def read(self, *, only_count: bool, up_to: int | None) -> tuple[Rows, Coverage]:
        """Returns all the rows that could be read. With `up_to`, it stops at the page that has this index."""
        first = await self._start_with(self._body)
        self._wanted_count = math.inf if up_to is None else up_to + 1
        if only_count and (self._total or 0) > len(first):
            return JoinedRows(self._parts), Coverage(True, total=self._total)
        follow = {"page": self._by_page, "offset": self._by_offset, "cursor": self._by_cursor}
        try:
            await follow[self._pages.position.role](first)
        except _Incomplete as stop:
            read = f"{self._count} of {self._total} rows" if (self._total or 0) > self._count else f"{self._count} rows"
            note = f"Counts and matches cover only the first {read}: {stop}. {narrowing_advice(self._pages.bound)}"
            return JoinedRows(self._parts), Coverage(False, note, route_total=self._total)
        return JoinedRows(self._parts), Coverage(True)

    @property
    def _count(self) -> int:
        return len(self._identities)

    async def _start_with(self, body: Body) -> _Page:
        first = await self._page_of(body)
        if len(set(first.identities)) < len(first):
            # The ids are not unique, as in a join.
            self._identify = row_texts
            first = await self._page_of(body)
        self._parts, self._total = [(body.rows_at(self._location), 0)], first.signs.total
        self._remember(first.identities)
        return first

    async def _by_page(self, page: _Page) -> None:
        pages = self._pages
        number = pages.position.first if pages.start is None else pages.start
        # Page 0 may be a guess, and a route that counts from 1 may leave it empty.
        is_wrong_guess = pages.start == 0 and pages.position.first is None and not page
        if is_wrong_guess and (page_one := await self._next(1, page)) and page_one.body:
            page, number = await self._start_with(page_one.body), 1
        if self._is_at_total(page) or not _may_go_on(page, 1):
            return self._check_total()
        pages.shrink_to(len(page))
        if not number:
            number, next_page = await self._after_unnumbered(page)
            if next_page is None:
                return None
            page = next_page
        has_gaps = False
        while not self._is_at_total(page) and _may_go_on(page, number):
            number += 1
            if (next_page := await self._next(number, page)) is None:
                return None
            has_gaps |= bool(next_page) and len(page) < (self._size or 0)
            self._add(page := next_page)
        if has_gaps and self._total is None:
            raise _Incomplete("a page before the last was short, so rows may lie between the route's pages")
        return self._check_total()

    async def _after_unnumbered(self, first: _Page) -> tuple[int, _Page | None]:
        """Adds the page after one that was requested as page 0, or with no number. Returns its number, and the page."""
        page, number, overlap = await self._next(1, first), 1, 0
        if page and page.identities == first.identities[: len(page)]:
            # Pages count from 1. Without a number, the route may have sent several pages at once.
            self._pages.shrink_to(len(page))
            whole_pages, overlap = divmod(len(first), len(page))
            number = whole_pages + 1
            page = await self._next(number, page)
        elif page and self._total is None and len(first) < (self._size or 0):
            raise _Incomplete("the first page was short, so rows may lie between the route's pages")
        if page is not None:
            self._add(page, overlap)
        return number, page

    async def _by_offset(self, page: _Page) -> None:
        start, new_count = self._pages.position.first or 0, len(page)
        while new_count and not self._is_at_total(page):
            # With no total, only a repeated row shows that nothing was skipped. A page of one row has no room for it.
            overlap = int(self._total is None and len(page) > 1)
            next_page = await self._next(start + self._count - overlap, page)
            if next_page is None:
                return
            page, new_count = next_page, len(next_page) - overlap
            self._add(page, overlap)
        self._check_total()
        if not new_count and page.signs.has_more and page.signs.is_flagged:
            raise _Incomplete("the route says that it has more rows, but sent none")

    async def _by_cursor(self, page: _Page) -> None:
        used: set[Any] = set()
        while not self._is_at_total(page) and page.signs.has_more is not False:
            cursor = page.signs.next_cursor(self._pages.position.wire_name)
            if cursor is None or (cursor in used and not page):
                has_total = self._total is not None and not page.signs.is_total_doubtful
                is_unsure = not used and not has_total and self._may_be_full(page)
                if (page and page.signs.has_more) or is_unsure:
                    raise _Incomplete("the response has no cursor to the next page")
                break
            if cursor in used:
                raise _Incomplete("the route gave the same cursor twice")
            used.add(cursor)
            next_page = await self._next(cursor, page)
            if next_page is None:
                return
            self._add(page := next_page)
        self._check_total()

    def _is_at_total(self, page: _Page) -> bool:
        """Whether the total is reached. A total that equals the first page may only count that page."""
        if self._count != self._total or (page.signs.has_more and page.signs.is_flagged):
            return False
        is_only_page = len(self._parts) == 1 and bool(page)
        return not (is_only_page and (page.signs.is_total_doubtful or page.signs.has_more or self._may_be_full(page)))

    @property
    def _size(self) -> int | None:
        return page_size(self._pages.paging, self._pages.arguments(None))

    def _may_be_full(self, page: _Page) -> bool:
        return may_be_full(len(page), self._size, self._pages.paging)

    def _check_total(self) -> None:
        if self._total is not None and self._count < self._total:
            raise _Incomplete("the route sent fewer rows than its total")

    async def _next(self, position: Any, previous: _Page) -> _Page | None:
        """Requests a page. Returns None if the route's refusal confirms that `previous` was the last."""
        self._check_reach()
        response, redactor = await self._pages.request(position)
        if isinstance(response, Problem):
            was_last = self._count == self._total or (self._total is None and self._was_last(previous))
            if was_last and response.status in _PAST_THE_END:
                return None
            if response.code == "result_too_large":
                raise _Incomplete(self._pages.limit_in_the_way(0, math.inf))
            wait = response.document.get("retry_after")
            retry = f", and asks to wait {wait} seconds" if type(wait) is int else ""
            raise _Incomplete(f"the route answered the next page with status {response.status}{retry}")
        if response.kind == "empty" or (response.kind == "text" and not response.value):
            return _Page(None, [], Signs())
        body = await self._open(response, redactor)
        if body and self._has_same_shape(body):
            page = await self._page_of(body)
            if page:
                self.varying |= differing_scalars(self._body.value, body.value)
            # Some routes answer a position past the end with the last page again.
            is_last_again = self._pages.position.role == "page" and page.identities == previous.identities
            return None if page and is_last_again and self._is_surely_last(previous) else page
        if body and _is_null_at(body.value, self._location) and self._is_surely_last(previous):
            return None
        if self._count == self._total:
            return None
        raise _Incomplete("the next page did not have the same shape as the first")

    async def _open(self, response: RouteResult, redactor: Redactor) -> Body | None:
        """Returns None for a response that may not be shown."""
        if response.kind == "binary":
            return None
        try:
            return await open_body(
                read_document(response, self._shaping.plan), replace(self._shaping, redactor=redactor)
            )
        except Problem:
            return None

    def _was_last(self, page: _Page) -> bool:
        """Whether a page says that it is the last, or is shorter than an earlier page."""
        is_short = not page.signs.has_more and len(page) < len(self._parts[0][0])
        return is_short or page.signs.has_more is False or (page.signs.page_count or math.inf) <= len(self._parts)

    def _is_surely_last(self, page: _Page) -> bool:
        # A first page may come twice because pages count from 1, and may misjudge the end if it was capped.
        is_alone = len(self._parts) == 1 and self._may_be_full(page)
        return self._total in (None, self._count) and self._was_last(page) and not is_alone

    def _check_reach(self) -> None:
        """Stops at once if the total shows that the limits do not allow reading to the end."""
        if self._count >= self._wanted_count:
            raise _Incomplete("the later pages were not needed")
        rows_left = min(self._total or 0, self._wanted_count) - self._count
        request_count, byte_count = 1, 1.0
        if rows_left > 0 and self._count:
            request_count = math.ceil(rows_left / max(len(rows) for rows, _ in self._parts))
            latest, _ = self._parts[-1]
            byte_count = rows_left * latest.size / len(latest)
        if limit := self._pages.limit_in_the_way(request_count, byte_count):
            raise _Incomplete(limit)

    def _has_same_shape(self, body: Body) -> bool:
        columns = [each.table.columns if each.table else None for each in (body, self._body)]
        return columns[0] == columns[1] and self._location in body.written and has_list_at(body.value, self._location)

    async def _page_of(self, body: Body) -> _Page:
        signs = body.signs(self._location, self._pages.paging)
        self._pages.note_quota(signs.requests_left)
        identities = await self._identify(body.written[self._location])
        lacks_ids = body.document.kind == "json" and bytes in map(type, identities)
        if lacks_ids and self._shaping.redactor.may_change(body.document.response.json.decode()):
            # Whether two rows with no id are the same must not depend on a value that is hidden.
            rows = await body.rows_at(self._location).take(range(len(identities)))
            identities = await map_slices(partial(map, encode_exact), rows)
        return _Page(body, identities, signs)

    def _add(self, page: _Page, overlap: int = 0) -> None:
        """Keeps a page's rows. Its first `overlap` rows must be the last ones so far, and the others must be new."""
        new = page.identities[overlap:]
        if page.identities[:overlap] != self._identities[self._count - overlap :] or not self._seen.isdisjoint(new):
            raise _Incomplete(_ROWS_CHANGED)
        if not new or page.body is None:
            return
        if len(self._parts) == 1 and self._count == self._total:
            # The total counted only the first page.
            self._total = None
        total = self._total
        if total is not None and (page.signs.total not in (None, total) or self._count + len(new) > total):
            raise _Incomplete("the route's total changed while its pages were read")
        self._parts.append((page.body.rows_at(self._location), overlap))
        self._remember(new)

    def _remember(self, identities: list[Hashable]) -> None:
        self._identities += identities
        self._seen.update(identities)


def _is_null_at(value: Any, location: Location) -> bool:
    """Whether a response has null in place of its rows, as some routes do after the last page."""
    for key in location:
        if type(value) is not dict or key not in value:
            return False
        value = value[key]
    return value is None and len(location) > 0
