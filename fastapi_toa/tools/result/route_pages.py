"""Requests a route's own pages for a query, within the limits on requests, time, bytes and the caller's quota."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.problems import Header, Problem
from ...invoke.invoker import RouteOutcome
from ...redact.redactor import Redactor
from ...routes.pagination import PageArgument, Pagination, as_count
from ...values.paths import split_path
from ..bind import BoundCall
from ..tool_call import ToolCall
from .coverage import given_page_arguments
from .plan import ResultPlan

_WANTED_ROWS = 1000
# A route may answer with one of these if a page is larger than it allows.
_SIZE_REFUSALS = (400, 413, 422, 500)


class Fetched(NamedTuple):
    response: RouteOutcome
    redactor: Redactor


Fetch = Callable[[ToolCall, BoundCall, ResultPlan], Awaitable[Fetched]]


def can_follow(paging: Pagination) -> bool:
    """Whether we can ask for a route's first page, and go on from there."""
    if not paging.positions or any(position.is_fixed for position in paging.positions):
        return False
    return not (paging.positions[0].role == "cursor" and paging.positions[0].is_required)


class RoutePages:
    """The requests of one query. Each is a real request, with the call's arguments and another position."""

    def __init__(self, call: ToolCall, bound: BoundCall, plan: ResultPlan, fetch: Fetch) -> None:
        self.bound = bound
        self.paging = bound.definition.output.pagination
        self.position = self.paging.positions[0]
        size = self.paging.size
        # The size to ask for. With None, the call's own arguments decide.
        self.size = _largest_size(size) if size and not size.is_fixed else None
        # The position of the first request. A required page may count from 0 or from 1, so 0 is tried first.
        self.start = (self.position.first or 0) if self.position.is_required else None
        # The headers of the latest response, which tell what is left of the caller's quota.
        self.headers: list[Header] = []
        self._call, self._plan, self._fetch = call, plan, fetch
        self._deadline = time.monotonic() + plan.limits.stream_seconds
        self._request_count = 0
        self._quota: float = math.inf
        self._bytes_left = plan.read_limit

    @classmethod
    def for_query(cls, call: ToolCall, bound: BoundCall, plan: ResultPlan, fetch: Fetch) -> RoutePages | None:
        """Returns None if the call is one request."""
        pick = plan.pick
        if pick is None or not can_follow(bound.definition.output.pagination):
            return None
        # A user who confirmed a call has allowed that request, and no other.
        if bound.definition.tool.question is not None or call.transfer or given_page_arguments(bound):
            return None
        # `_page.shortened` may name a row of a later page.
        names_row = any(name.isdecimal() for name in split_path(pick.at or ""))
        follows = pick.needs_all_rows or names_row or plan.last_view_row is not None
        return cls(call, bound, plan, fetch) if follows else None

    async def first(self) -> Fetched:
        """Requests the first page, and asks again more modestly if the route refuses what we chose."""
        starts = [self.start, 1] if self.start == 0 and self.position.first is None else [self.start]
        attempts = [(start, size) for size in dict.fromkeys([self.size, None]) for start in starts]
        for self.start, self.size in attempts:
            fetched = await self.request(self.start)
            if not _may_refuse_size(fetched.response) or self._request_count >= self._plan.limits.query_requests:
                break
        return fetched

    def arguments(self, position: Any) -> dict[str, Any]:
        arguments = self.position.set_in(self.bound.arguments, position)
        return self.paging.size.set_in(arguments, self.size) if self.paging.size else arguments

    async def request(self, position: Any) -> Fetched:
        bound, plan = (
            replace(self.bound, arguments=self.arguments(position)),
            replace(self._plan, read_limit=self._bytes_left),
        )
        fetched = await self._fetch(self._call, bound, plan)
        # Progress would count from 1 again for each page.
        self._call = replace(self._call, observer=None)
        self._request_count += 1
        self._quota -= 1
        if not isinstance(response := fetched.response, Problem):
            self._bytes_left -= len(response.value if response.kind == "text" else response.json)
        self.headers = response.headers
        return fetched

    def note_quota(self, requests_left: int | None) -> None:
        """A query leaves half of the caller's remaining requests for other calls."""
        if requests_left is not None:
            self._quota = min(self._quota, requests_left // 2 if self._quota == math.inf else requests_left)

    def limit_in_the_way(self, request_count: int = 1, byte_count: float = 1) -> str | None:
        """The limit that this many more requests and bytes would pass, as a phrase for the model."""
        limits = self._plan.limits
        if self._request_count + request_count > limits.query_requests:
            return f"a query makes at most {limits.query_requests} requests"
        if request_count > self._quota:
            return "a query uses at most half of the requests that your rate limit has left"
        if byte_count > self._bytes_left:
            return f"a query reads at most {self._plan.read_limit} bytes"
        if time.monotonic() >= self._deadline:
            return f"a query takes at most {limits.stream_seconds:g} seconds"
        return None

    def shrink_to(self, row_count: int) -> None:
        """Asks for as many rows as a short first page had. A route that caps pages may still skip the full size."""
        size = self.paging.size
        if size and self.size and 0 < row_count < self.size:
            is_allowed = row_count >= (size.minimum or 1) and row_count in (_listed_sizes(size) or [row_count])
            self.size = row_count if is_allowed else self.size


def _may_refuse_size(response: RouteOutcome) -> bool:
    if isinstance(response, Problem):
        return response.status in _SIZE_REFUSALS
    return response.reports_failure


def _listed_sizes(size: PageArgument) -> list[int]:
    return [count for value in size.shape.values or () if (count := as_count(value))]


def _largest_size(size: PageArgument) -> int:
    wanted = max(_WANTED_ROWS, as_count(size.default) or 0, size.minimum or 0)
    if listed := _listed_sizes(size):
        return max((count for count in listed if count <= wanted), default=min(listed))
    return min(wanted, size.maximum or wanted)
