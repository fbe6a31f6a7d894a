"""A query reads all of a route's own pages, or says that it could not."""

import json
from typing import Annotated

import pytest
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi_pagination import LimitOffsetPage, Page, add_pagination, create_page, paginate, resolve_params
from fastapi_pagination.cursor import CursorPage
from pydantic import BaseModel, Field
from slowapi import Limiter, _rate_limit_exceeded_handler
from slowapi.errors import RateLimitExceeded
from slowapi.util import get_remote_address

from fastapi_toa import Limits
from fastapi_toa.testing import Client

from .support import COUNT, Tool, csv, total, where

pytestmark = pytest.mark.filterwarnings("ignore::fastapi_pagination.utils.FastAPIPaginationWarning")

ROWS = [{"id": number, "odd": number % 2} for number in range(240)]
SUM = {"totals": COUNT + total("sum", "id")}


class Row(BaseModel):
    id: int
    odd: int


def tool_for(endpoint, method="GET", limits=Limits(), **options):  # noqa: B008
    app = FastAPI()
    app.api_route("/rows", methods=[method])(endpoint)
    return Tool(app, limits, **options)


def assert_complete(answer, count=240):
    assert answer["result"] == [{"count": count, "sum(id)": sum(range(count))}], answer
    assert (answer["_page"]["total"], answer["_page"]["complete"]) == (count, True), answer


def note_of(answer):
    assert answer["_page"]["complete"] is False, answer
    return answer["_page"]["note"]


def by_cursor():
    params = resolve_params().to_raw_params()
    start = int(params.cursor or 0)
    end = start + params.size
    following = str(end) if end < len(ROWS) else None
    return create_page(ROWS[start:end], params=resolve_params(), total=len(ROWS), next_=following)


@pytest.mark.parametrize("form", [Page, LimitOffsetPage, CursorPage])
def test_fastapi_pagination(form):
    app = FastAPI()
    app.get("/rows", response_model=form[Row])(by_cursor if form is CursorPage else lambda: paginate(ROWS))
    rows = Tool(add_pagination(app))
    assert_complete(rows(**SUM))
    assert len(rows.requests) == 3

    answer = rows(None, ["items.id"], where=where("odd", "eq", 1), sort="-id", limit=2)
    assert (answer["items"], answer["total"], answer["_page"]["matched"]) == ([{"id": 239}, {"id": 237}], 240, 120)
    assert not answer.keys() & {"next_page", "pages", "page", "offset"}

    counts = rows(limit=0)["_page"]
    assert (counts["total"], counts["matched"], counts["complete"], len(rows.requests)) == (240, 240, True, 1)
    assert ("_page" in rows(), len(rows.requests)) == (False, 1)
    assert "50 of the route's 240 rows" in note_of(rows(limit=1))

    size = "limit" if form is LimitOffsetPage else "size"
    assert f"leave out {size}" in note_of(rows({size: 20}, **SUM))
    assert len(rows.requests) == 1


def capped_offset(skip: int = 0, limit: int = 20):
    return ROWS[skip : skip + min(limit, 100)]


def capped_page(page: int = 1, per_page: int = 20):
    return ROWS[(page - 1) * per_page :][: min(per_page, 100)]


def from_zero(page: int | None = None):
    return ROWS[(page or 0) * 60 :][:60]


def from_one(page: int | None = None):
    return ROWS[((page or 1) - 1) * 60 :][:60]


def all_without_page(page: int | None = None):
    return ROWS if page is None else ROWS[(page - 1) * 70 :][:70]


def total_of_page(offset: int = 0, limit: int = 20):
    items = ROWS[offset : offset + min(limit, 100)]
    return {"items": items, "total": len(items)}


def refuses_large_pages(offset: int = 0, limit: int = 50):
    if limit > 50:
        raise HTTPException(400)
    return ROWS[offset : offset + limit]


def token(pageToken: str = "", maxResults: int = 10):
    start = int(pageToken or 0)
    return {"files": ROWS[start : start + 70]} | ({"nextPageToken": str(start + 70)} if start < 170 else {})


def next_url(cursor: str = "0"):
    start = int(cursor)
    return {"results": ROWS[start : start + 70], "next": f"/rows?cursor={start + 70}" if start < 170 else None}


def link_header(response: Response, after: int = -1):
    if after + 70 < 239:
        response.headers["link"] = f'</rows?after={after + 70}>; rel="next"'
    return ROWS[after + 1 :][:70]


def last_id(after: int = -1):
    data = ROWS[after + 1 :][:70]
    return {"data": data, "last_id": data[-1]["id"], "has_more": data[-1] != ROWS[-1]}


def empty_page_in_the_middle(cursor: int = 0):
    return {"items": [ROWS[:100], [], ROWS[100:]][cursor], "next_cursor": cursor + 1 if cursor < 2 else None}


def as_csv(offset: int = 0, limit: int = 20):
    return csv("id,odd\n" + "".join(f"{row['id']},{row['odd']}\n" for row in capped_offset(offset, limit)))


def as_json_lines(offset: int = 0, limit: int = 20):
    return Response("\n".join(map(json.dumps, capped_offset(offset, limit))), media_type="application/jsonl")


def shoe_size(page: int = 1, size: int | None = None):
    return [] if size else ROWS[(page - 1) * 60 :][:60]


def brackets(number: Annotated[int, Query(alias="page[number]")] = 1, n: Annotated[int, Query(alias="page[size]")] = 9):
    return capped_page(number, n)


def untyped(skip=0, limit=20):
    return capped_offset(int(skip), int(limit))


class Paging(BaseModel):
    page: int = 1
    page_size: int = Field(20, le=100)


class Search(BaseModel):
    text: str = ""
    paging: Paging = Paging()


def query_model(paging: Annotated[Paging, Query()]):
    return capped_page(paging.page, paging.page_size)


@pytest.mark.parametrize(
    ("endpoint", "request_count"),
    [
        (capped_offset, 4),
        (capped_page, 4),
        (from_zero, 5),
        (from_one, 6),
        (all_without_page, 4),
        (total_of_page, 4),
        (refuses_large_pages, 7),
        (token, 4),
        (next_url, 4),
        (link_header, 4),
        (last_id, 4),
        (empty_page_in_the_middle, 3),
        (as_csv, 4),
        (as_json_lines, 4),
        (shoe_size, 5),
        (brackets, 4),
        (untyped, 4),
        (query_model, 4),
    ],
)
def test_styles(endpoint, request_count):
    rows = tool_for(endpoint)
    assert_complete(rows(**SUM))
    assert len(rows.requests) == request_count
    assert rows(limit=0)["_page"]["total"] == 240


def test_a_wrapped_response_with_listed_sizes():
    def endpoint(pageNum: int = 1, pageSize: Annotated[int, Query(json_schema_extra={"enum": [10, 50, 5000]})] = 10):
        return {"code": 0, "data": {"list": ROWS[(pageNum - 1) * pageSize :][:pageSize], "totalCount": 240}}

    rows = tool_for(endpoint)
    assert_complete(rows(**SUM))
    assert rows.requests[-1] == "pageNum=5&pageSize=50"


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_read_that_is_a_post(is_nested):
    def nested(search: Search):
        assert search.text == "a"
        return query_model(search.paging)

    def flat(paging: Paging):
        return query_model(paging)

    rows = tool_for(nested if is_nested else flat, "POST", read_only=True)
    assert_complete(rows({"text": "a"} if is_nested else {}, **SUM))
    given = {"text": "a", "paging": {"page": 2}} if is_nested else {"page": 2}
    assert f"leave out {'paging.' * is_nested}page" in note_of(rows(given, **SUM))


def test_a_write_is_never_repeated():
    rows = tool_for(capped_offset, "POST")
    assert rows.once(**SUM)["result"][0]["count"] == 20
    assert rows.requests == [""]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("arguments", [{"page": 1, "size": 5}, {}])
@pytest.mark.parametrize("refuses_zero", [False, True])
def test_a_required_size_and_first_page_do_not_count_as_given(first, arguments, refuses_zero):
    def endpoint(page: int, size: int):
        if page < first and refuses_zero:
            raise HTTPException(400)
        return ROWS[(page - first) * size : (page - first + 1) * size][:100]

    rows = tool_for(endpoint)
    assert_complete(rows(arguments, **SUM))
    assert "set page to 1" in note_of(rows({"page": 2, "size": 5}, **SUM))


def test_a_fixed_size_is_kept_and_a_fixed_position_is_neither_moved_nor_named():
    rows = tool_for(capped_offset, fixed={"limit": 80})
    assert_complete(rows(**SUM))
    assert all("limit=80" in request for request in rows.requests)

    rows = tool_for(capped_offset, fixed={"skip": 0})
    for answer in (rows(), rows(**SUM)):
        assert ("skip" in note_of(answer), rows.requests) == (False, ["skip=0"])


@pytest.mark.parametrize(("count", "request_count"), [(0, 1), (7, 1), (100, 2)])
@pytest.mark.parametrize("status", [200, 404])
def test_a_total_that_equals_a_full_first_page_is_checked(count, request_count, status):
    def endpoint(page: int = 1, size: Annotated[int, Query(le=100)] = 20):
        items = ROWS[:count][(page - 1) * size :][:size]
        return JSONResponse({"items": items, "total": count}, status if page > 1 else 200)

    rows = tool_for(endpoint)
    assert_complete(rows(**SUM), count)
    assert len(rows.requests) == request_count


def ignores_position(offset: int = 0):
    return {"items": [row | {"signed_url": str(offset)} for row in ROWS[:80]], "total": 240}


def loses_a_row(offset: int = 0):
    return ROWS[bool(offset) :][offset:][:100]


def gains_rows(offset: int = 0):
    return {"items": ROWS[offset:][:100], "total": 240 + offset}


def stops_early(offset: int = 0):
    return {"items": ROWS[:150][offset:][:100], "total": 240}


def fails_later(offset: int = 0):
    return JSONResponse({"detail": "a private reason"}, 503, {"retry-after": "7"}) if offset else ROWS[:100]


def fails_with_200(page: int = 1):
    return {"code": 0, "data": ROWS[:100]} if page == 1 else {"code": 500, "data": None}


def echoes_cursor(cursor: str | None = None):
    return {"items": ROWS[:100], "cursor": cursor}


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        (ignores_position, "80 of 240 rows: the route's pages repeat"),
        (loses_a_row, "repeat or skip"),
        (gains_rows, "total changed"),
        (stops_early, "150 of 240 rows"),
        (fails_later, "status 503, and asks to wait 7 seconds"),
        (fails_with_200, "same shape"),
        (echoes_cursor, "no cursor"),
        (lambda page=1: {row["id"]: row for row in ROWS[:7]}, "may be partial"),
        (lambda limit=100: ROWS[:100], "give a larger limit"),
    ],
)
def test_what_ends_a_query_early(endpoint, said):
    answer = tool_for(endpoint)(**SUM)
    assert said in note_of(answer)
    assert "private" not in str(answer)


@pytest.mark.parametrize(
    ("limits", "said", "request_count"),
    [
        (Limits(query_requests=3), "at most 3 requests", 3),
        (Limits(rpc_reply_bytes=1000, tool_result_bytes=1000), "at most 1000 bytes", 3),
        (Limits(stream_seconds=1e-9), "seconds", 1),
    ],
)
@pytest.mark.parametrize("tells_total", [False, True])
def test_limits(limits, said, request_count, tells_total):
    def endpoint(response: Response, page: int = 1, status: str = ""):
        if tells_total:
            response.headers["x-total-count"] = "240"
        return ROWS[(page - 1) * 20 :][:20]

    rows = tool_for(endpoint, limits=limits)
    note = note_of(rows(**SUM))
    assert (said in note, note.endswith("arguments: status.")) == (True, True), note
    assert len(rows.requests) == (1 if tells_total else request_count)


@pytest.mark.parametrize(("has_headers", "request_count", "said"), [(True, 5, "half"), (False, 11, "status 429")])
def test_a_rate_limiter_counts_each_page(has_headers, request_count, said):
    app, limiter = FastAPI(), Limiter(get_remote_address, headers_enabled=has_headers)
    app.state.limiter = limiter
    app.add_exception_handler(RateLimitExceeded, _rate_limit_exceeded_handler)

    @app.get("/rows")
    @limiter.limit("10/hour")
    def endpoint(request: Request, response: Response, page: int = 1):
        return ROWS[(page - 1) * 20 :][:20]

    rows = Tool(app)
    answer = rows.once(**SUM)
    assert (said in note_of(answer), len(rows.requests)) == (True, request_count)
    assert answer["result"][0]["count"] == 20 * min(request_count, 10)
    assert rows.wire.http.get("/rows").status_code == (200 if has_headers else 429)


@pytest.mark.parametrize("beside", [{"summary": {"total": 9000}}, {"count": 240, "total": 9000}])
def test_a_count_does_not_trust_a_total_that_may_mean_something_else(beside):
    counts = tool_for(lambda skip=0: {"items": ROWS[int(skip) :][:100]} | beside)(limit=0)["_page"]
    assert (counts["total"], counts["complete"]) == (240, True)


def test_the_total_is_not_that_of_a_smaller_list():
    rows = tool_for(lambda skip=0: {"items": ROWS[int(skip) :][:100], "tags": ["a", "b"], "total": 240})
    assert rows(at="tags", limit=0)["_page"]["total"] == 2


def test_the_note_names_switches_that_are_off():
    def endpoint(skip: int = 0, include_archived: bool = False, includeDrafts: bool = True):
        return ROWS[skip:]

    rows = tool_for(endpoint)
    answer = rows(**SUM)
    assert_complete(answer)
    assert answer["_page"]["note"].endswith(": include_archived.")
    assert "note" not in rows({"include_archived": True}, **SUM)["_page"]


def test_a_shortened_row_of_a_later_page_can_be_read():
    def endpoint(offset: int = 0):
        return [row | {"body": "x" * (5000 if row["id"] == 150 else 1)} for row in ROWS[offset:][:100]]

    rows = tool_for(endpoint, limits=Limits(tool_page_bytes=1000))
    answer = rows(where=where("id", "eq", 150))
    assert (answer["_page"]["shortened"], answer["result"][0]["body"][-16:]) == (["150.body"], "more characters]")
    assert (rows(at="150.body")["_page"]["total"], len(rows.requests)) == (5000, 2)


def test_a_hidden_total_is_not_told_and_a_hidden_cursor_still_leads_on():
    rows = tool_for(stops_early, hide=["total"])
    assert "240" not in str([rows(limit=0), rows(limit=1), rows(**SUM)])
    assert_complete(tool_for(token, hide=["nextPageToken"])(**SUM))


def test_a_read_that_the_user_confirmed_is_one_request():
    rows = tool_for(capped_offset, confirm=True)
    answer = Client(rows.wire.http.app, confirm=True).call_tool("rows", pick=SUM)
    assert ("may be partial" in note_of(answer), rows.requests) == (True, [""])


def test_one_audit_entry_for_a_query(caplog):
    rows = tool_for(capped_offset)
    with caplog.at_level("DEBUG", "fastapi_toa.audit"):
        rows.once(**SUM)
    assert (len(rows.requests), caplog.text.count("tool='rows'")) == (4, 1)


class TestAnOrdinaryResult:
    @staticmethod
    def with_headers(headers, count=100):
        return lambda: JSONResponse(ROWS[:count], headers=headers)

    @pytest.mark.parametrize(
        ("headers", "route_total"),
        [
            ({"x-total-count": "5000"}, 5000),
            ({"content-range": "items 0-99/5000"}, 5000),
            ({"link": '</rows?page=1>; rel="first", </rows?page=2>; rel="next"'}, None),
        ],
    )
    def test_a_header_is_believed(self, headers, route_total):
        answer = tool_for(self.with_headers(headers))()
        assert (answer["result"], answer["_page"]["complete"]) == (ROWS[:100], False)
        assert answer["_page"].get("total") == route_total

    @pytest.mark.parametrize(
        "endpoint",
        [
            with_headers({}),
            with_headers({"x-total-count": "100"}),
            with_headers({"link": "</style.css>; rel=preload"}),
            lambda limit=20: ROWS[:10],
            lambda limit=20: {"items": ROWS[:20], "total": 20},
            lambda limit=20: {"items": ROWS[:20], "total": 240},
            lambda limit=20: {"items": ROWS[:20], "has_more": False},
            lambda page=1: ROWS[:17],
            lambda page=1: [],
        ],
    )
    def test_a_result_that_is_whole_or_speaks_for_itself_is_unchanged(self, endpoint):
        assert "_page" not in tool_for(endpoint)()

    @pytest.mark.parametrize(
        "endpoint", [lambda limit=17: ROWS[:17], lambda page=1: ROWS[:30], lambda limit=7: {"a": ROWS[:7], "count": 7}]
    )
    def test_a_full_page_may_be_partial(self, endpoint):
        assert "may be partial" in note_of(tool_for(endpoint)())

    @pytest.mark.parametrize("options", [{}, {"fields": True}])
    def test_without_pick_the_first_block_stays_the_body(self, options):
        rows = tool_for(self.with_headers({"x-total-count": "5000"}), pick=False, **options)
        result = rows.wire.tool_result("rows", {"fields": ["id", "odd"]} if options else {})
        body, added = (json.loads(block["text"]) for block in result["content"])
        assert (body, added["_page"]["total"], added["_page"]["complete"]) == (ROWS[:100], 5000, False)
        assert result["structuredContent"] == {"result": body} | added

    def test_an_orders_total_is_not_a_count(self):
        assert tool_for(lambda: {"id": 1, "total": 4500, "lines": ROWS})(**SUM)["_page"]["complete"] is True


def filtered_after_paging(page: int = 1):
    return {"items": [] if page in (1, 3) else ROWS[(page // 2 - 1) * 120 :][:120], "total_pages": 4}


def clamped(page: int = 1):
    page = min(page, 4)
    return {"items": ROWS[(page - 1) * 70 :][:70], "has_next": page < 4}


def not_found_past_the_end(page: int = 1):
    return ROWS[(page - 1) * 70 :][:70] or JSONResponse({}, 404)


def null_past_the_end(page: int = 1):
    return {"items": ROWS[(page - 1) * 70 :][:70] or None}


def refuses_with_200(offset: int = 0, limit: int = 50):
    return {"code": 400, "data": []} if limit > 50 else {"code": 0, "data": ROWS[offset : offset + limit]}


def hal(cursor: str = "0"):
    end = int(cursor) + 70
    return {"items": ROWS[end - 70 : end], "_links": {"next": {"href": f"/rows?cursor={end}"}} if end < 240 else {}}


@pytest.mark.parametrize("endpoint", [clamped, not_found_past_the_end, null_past_the_end, refuses_with_200, hal])
def test_other_ways_to_end_or_to_refuse(endpoint):
    assert_complete(tool_for(endpoint)(**SUM))


def test_an_empty_page_is_not_the_end_if_the_route_counts_more_pages():
    assert tool_for(filtered_after_paging)(**SUM)["result"][0]["count"] == 240


@pytest.mark.parametrize(
    ("endpoint", "at"),
    [
        (lambda p=1: ROWS[:20], None),
        (lambda: {"items": ROWS[:20], "page": 1, "per_page": 20}, None),
        (lambda: {"items": ROWS[:17], "truncated": True}, None),
        (lambda page=1: [ROWS[:20], 240], "0"),
        (lambda page=1: [{"total": 240, "rows": ROWS[:20]}], "0.rows"),
    ],
    ids=range(5),
)
def test_pages_that_cannot_be_followed_are_not_called_complete(endpoint, at):
    assert note_of(tool_for(endpoint)(at=at, **SUM))


@pytest.mark.parametrize("body", [{"items": ROWS[:7], "total": 240}, ROWS[:20]], ids=["a total", "a full page"])
def test_a_page_from_a_post_that_may_write_is_not_called_complete(body):
    rows = tool_for(lambda page=1: body, "POST")
    assert ("do not repeat it" in note_of(rows.once(None, **SUM)), len(rows.requests)) == (True, 1)


def test_whether_rows_repeat_does_not_depend_on_a_hidden_field():
    def answer(salaries):
        rows = [{"team": "a", "salary": salary} for salary in salaries]
        return tool_for(lambda page=1: rows[int(page) - 1 :][:1], hide=["salary"])(totals=COUNT)

    assert answer([1, 1, 1]) == answer([1, 2, 3])


def test_a_value_that_belongs_to_one_page_is_not_given_for_all():
    def rows(offset: int = 0, limit: Annotated[int, Query(le=100)] = 100):
        page = ROWS[offset : offset + limit]
        return {"items": page, "total": 240, "meta": {"page_sum": sum(row["id"] for row in page), "currency": "EUR"}}

    answer = tool_for(rows).once(sort="-id", limit=1)
    assert (answer["items"], answer["total"], answer["meta"]) == (ROWS[-1:], 240, {"currency": "EUR"})
