"""Applies `fields` and `pick` to a response, and cuts a result that is too large for one page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...core.problems import excerpt
from ...values.numbers import encode_exact
from ...values.slices import SLICE_LENGTH, pause
from ...values.walk import Location, value_at, without_locations
from ..bind import BoundCall
from ..query.errors import invalid_pick
from ..query.pick import EMPTY_PICK, Condition, Pick
from ..query.run import Answer, run_query
from .body import Body, open_body
from .coverage import Coverage, judge_inner_list, judge_response, switches_note
from .document import ResultDocument, encode_document
from .errors import too_large
from .follow import Follower
from .locate import first_list_on, largest_list, locate, path_for
from .ordinary import may_be_route_page, ordinary_page_info
from .paging import PageInfo, Pager
from .route_pages import RoutePages
from .rows import Rows
from .screening import screen
from .shaping import CutPage, Shaping
from .signs import without_page_position
from .view import View, fill_page

_MIN_NOTE_LENGTH = 200
_WRITE_NOTE = "This is only part of the result. The operation did run, so do not repeat it to get the rest."


async def narrowed_document(
    document: ResultDocument, shaping: Shaping, bound: BoundCall, pages: RoutePages | None
) -> ResultDocument:
    """Raises a Problem if the result has no such part, or may not be shown."""
    plan = shaping.plan
    if plan.pick is None and not plan.fields and document.size <= shaping.room:
        screened = screen(document, shaping)
        is_partial = may_be_route_page(document.response, plan) and ordinary_page_info(screened, bound)
        if not is_partial and len(encode_document(screened, shaping)) <= shaping.room:
            return screened
    body = await open_body(document, shaping)
    await pause()
    narrowing = _Narrowing(body, View(body, plan.definition, plan.fields, shaping.room), shaping, bound, pages)
    pick = plan.pick
    if pick and (type(body.value) in (list, dict, str) or pick.at or pick.totals):
        return await narrowing.picked(pick)
    return await narrowing.whole_or_first_page()


@dataclass
class _Narrowing:
    body: Body
    view: View
    shaping: Shaping
    bound: BoundCall
    pages: RoutePages | None

    async def whole_or_first_page(self) -> ResultDocument:
        plan, view = self.shaping.plan, self.view
        await view.check_fields()
        location = largest_list(view.value, (), self.body.deferred_size)
        whole = view.as_document() if await view.load_starts() else None
        target = value_at(view.value, location)
        coverage = self.shaping.coverage = self._judge(location, None) if type(target) is list else Coverage()
        if whole and not plan.is_paged:
            self.shaping.page = coverage.ordinary_page_info
            return whole
        fits = whole is not None and len(encode_document(whole, self.shaping)) <= self.shaping.room
        if whole and fits and coverage.ordinary_page_info is None:
            return whole
        if not plan.is_paged:
            raise too_large(plan, plan.limit)
        _check_target(target, EMPTY_PICK)
        length = len(self.body.rows_at(location)) if type(target) is list else len(target)
        info = self._page_info(location, EMPTY_PICK, length, Answer(length, iter(())), coverage)
        if fits and coverage.total is None:
            # This `_page` is only there to say that the route has more rows than these.
            info.total = None
        return self._page(view.value, location, list(target) if type(target) is dict else range(len(target)), info)

    async def picked(self, pick: Pick) -> ResultDocument:
        view, body = self.view, self.body
        # `at` may go into one row, as in `items.3.body`.
        outer, index = first_list_on(view.value, pick.at or "")
        if outer is not None:
            await self._read_list(outer, pick, up_to=index or 0)
            await view.load_member(outer, index)
        location = locate(view.value, pick, body.deferred_size)
        target = value_at(view.value, location)
        _check_target(target, pick)
        coverage = Coverage()
        if outer is None and type(target) is list:
            coverage = await self._read_list(location, pick, up_to=self.shaping.plan.last_view_row)
        elif outer is None and type(target) is dict and pick.needs_all_rows:
            coverage = self._judge(location, pick)
        elif outer is not None and pick.needs_all_rows:
            coverage = judge_inner_list(len(body.rows_at(outer)), len(target), self.bound)
        self.shaping.coverage = coverage
        await view.check_fields()

        if type(target) is str:
            info = self._page_info(location, pick, len(target), Answer(len(target), iter(())), coverage)
            await view.load_starts(but=outer)
            return self._page(view.value, location, range(len(target))[pick.offset :][: pick.limit], info)
        rows = body.rows_at(location) if type(target) is list else await body.map_at(location, target, pick)
        answer = await self._answer(pick, rows)
        info = self._page_info(location, pick, len(rows), answer, coverage)
        indexes = islice(await _skipped(answer.order, pick.offset), pick.limit)
        if answer.groups:
            groups = await fill_page(answer.group_rows, indexes, self.shaping.room)
            return self._page(list(groups.values()), location, range(len(groups)), info, is_groups=True)

        await view.load_starts(but=location if outer is None else outer)
        if type(target) is dict:
            keys = list(target)
            return self._page(view.value, location, [keys[each] for each in islice(indexes, self.shaping.room)], info)
        window = await view.load(location, rows, indexes)
        return self._page(view.value, location, window, info)

    async def _read_list(self, location: Location, pick: Pick, up_to: int | None = None) -> Coverage:
        """Adds the rows of the route's other pages to the list, if the call follows them."""
        if self.pages is None or location not in self.body.written:
            return self._judge(location, pick)
        follower = Follower(self.pages, self.body, location, self.shaping)
        only_count = pick.only_counts and up_to is None
        self.body.deferred[location], coverage = await follower.read(only_count=only_count, up_to=up_to)
        if follower.page_count > 1:
            # These describe only the first response.
            self.view.value = without_locations(without_page_position(self.view.value, location), follower.varying)
            self.shaping.etag = None
        return coverage

    def _judge(self, location: Location, pick: Pick | None) -> Coverage:
        body, bound = self.body, self.bound
        if not bound.definition.operation.read_only and pick is None:
            return Coverage()
        if self.pages:
            bound = replace(bound, arguments=self.pages.arguments(self.pages.start))
        signs = body.signs(location, bound.definition.output.pagination)
        return judge_response(signs, len(body.rows_at(location)), bound, pick)

    async def _answer(self, pick: Pick, rows: Rows) -> Answer:
        if not pick.is_query:
            return Answer(len(rows), iter(range(len(rows))))
        if self.body.table:
            pick = replace(pick, where=tuple(map(_for_table, pick.where)))
        return await run_query(pick, rows.batches, self.body.whole_rows(rows))

    def _page_info(self, location: Location, pick: Pick, length: int, answer: Answer, coverage: Coverage) -> PageInfo:
        is_read = self.bound.definition.operation.read_only
        switches = switches_note(self.bound) if pick.needs_all_rows else None
        notes = filter(None, (None if is_read else _WRITE_NOTE, coverage.note, switches, self.body.note, answer.note))
        total = length if coverage.total is None else coverage.total
        return PageInfo(
            at=path_for(self.view.value, location),
            total=total,
            matched=total if pick.only_counts else answer.matched,
            groups=answer.count if answer.groups else None,
            offset=pick.offset,
            length=answer.count if is_read else None,
            # A query always says it. Other pages say it only where the route shows a sign of paging.
            complete=coverage.is_complete is not False if pick.needs_all_rows else coverage.is_complete,
            note=excerpt(" ".join(notes), max(self.shaping.room // 3, _MIN_NOTE_LENGTH)) or None,
        )

    def _page(
        self, value: Any, location: Location, window: Sequence[Any], info: PageInfo, *, is_groups: bool = False
    ) -> ResultDocument:
        """`location` is that of the route's rows. With `is_groups`, the value is the list of their groups."""
        shaping, part = self.shaping, () if is_groups else location
        links = {"_links": shaping.links} if shaping.links else {}
        pager = Pager(value, shaping.room, links, None if is_groups else self.view.table, self.view.lines)
        page = pager.page(part, window, info)
        shaping.cut_page = CutPage(info, part, location, value if type(value) is dict else None, pager.has_shortened)
        return ResultDocument("page", self.body.document.response, False, page)


def _for_table(condition: Condition) -> Condition:
    """CSV writes null as an empty cell, and its cells are read without their padding."""
    value = "" if condition.value is None else condition.value
    return condition._replace(value=value.strip() if type(value) is str and condition.op != "contains" else value)


def _check_target(target: Any, pick: Pick) -> None:
    if type(target) not in (list, dict, str):
        shown = excerpt(encode_exact(target).decode())
        raise invalid_pick("at", f"points to {shown}, not a list, object or text")
    if type(target) is str and pick.is_query:
        raise invalid_pick(
            "at", "points to a string, which cannot be filtered or sorted. Give only `offset` and `limit`"
        )
    # The members of one record, or of an error that came with status 200, are not rows to count.
    if (
        pick.totals
        and pick.at is None
        and type(target) is dict
        and any(type(each) is not dict for each in target.values())
    ):
        keys = excerpt(", ".join(target), _MIN_NOTE_LENGTH)
        raise invalid_pick(
            "totals", f'the result has no list. To total the values of its keys ({keys}), set `at` to ""'
        )


async def _skipped(indexes: Iterator[int], count: int) -> Iterator[int]:
    """The iterator, after its first `count` indexes."""
    while count > 0 and list(islice(indexes, min(count, SLICE_LENGTH))):
        count -= SLICE_LENGTH
        await pause()
    return indexes
