"""`totals`, `group_by` and `period`."""

from decimal import Decimal

import pytest
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from fastapi_toa import Limits

from .support import COUNT, Answering, Tool, total, where

ORDERS = [
    {"status": "paid", "total": "10.10", "lines": [{"sku": "a", "price": 1}, {"sku": "b", "price": 2}], "tags": [1, 2]},
    {"status": "paid", "total": "0.20", "lines": [{"sku": "a", "price": 4}, {"sku": "a", "price": 8}], "tags": [1]},
    {"status": "open", "total": "1,000", "lines": [{"sku": "b", "price": 16}], "tags": []},
    {"status": None, "total": None, "lines": [], "tags": []},
]


def test_the_answer(route):
    totals = COUNT + [{"op": op, "field": "total"} for op in ("count", "sum", "min", "max", "mean")]
    answer = route.ask({"items": ORDERS}, totals=totals, group_by=["status"], where=where("status", "ne", "open"))
    names = ["status", "count", "count(total)", "sum(total)", "min(total)", "max(total)", "mean(total)"]
    paid = ["paid", 2, 2, *map(Decimal, ["10.30", "0.20", "10.10", "5.15"])]
    page = {"at": "items", "total": 4, "matched": 3, "groups": 2, "offset": 0, "returned": 2, "next_offset": None}
    assert answer == {
        "result": [dict(zip(names, row, strict=True)) for row in (paid, [None, 1, 0, 0, None, None, None])],
        "_page": page | {"complete": True},
    }


def test_no_rows(route):
    assert route.ask([], totals=COUNT + total("sum", "x"))["result"] == [{"count": 0, "sum(x)": 0}]
    assert route.ask([], group_by=["x"], period="day")["result"] == []


def test_sums_are_exact(route):
    body = Response("[0.1, 0.2, 12345678901234567890.000000000000000001]", media_type="application/json")
    assert route.ask(body, totals=total("sum", ""))["result"] == [
        {"sum()": Decimal("12345678901234567890.300000000000000001")}
    ]
    assert "too many digits" in route.refusal(["1e999999", "1e-999999"], totals=total("sum", ""))


@pytest.mark.parametrize(
    ("pick", "rows"),
    [
        ({"group_by": ["lines.sku"], "totals": total("sum", "lines.price")}, [["a", 13], ["b", 18], [None, 0]]),
        ({"group_by": ["lines.sku"]}, [["a", 3], ["b", 2], [None, 1]]),
        (
            {"group_by": ["lines.sku"], "totals": total("sum", "total")},
            [["a", Decimal("10.3")], ["b", Decimal("1010.1")], [None, 0]],
        ),
        (
            {"group_by": ["status"], "totals": COUNT + total("sum", "lines.price") + total("sum", "tags")},
            [["open", 1, 16, 0], ["paid", 2, 15, 4], [None, 1, 0, 0]],
        ),
        ({"totals": COUNT + total("sum", "lines.price"), "where": where("lines.sku", "eq", "b")}, [[2, 18]]),
        ({"totals": total("sum", "lines.price"), "where": where("lines.sku", "ne", "b")}, [[13]]),
        ({"totals": total("sum", "lines.price"), "where": where("tags", "eq", 2)}, [[3]]),
        (
            {"group_by": ["tags", "lines.sku"], "totals": total("sum", "lines.price"), "limit": 4},
            [[1, "a", 13], [1, "b", 2], [2, "a", 1], [2, "b", 2]],
        ),
    ],
)
def test_paths_through_one_list_are_taken_member_by_member(route, pick, rows):
    assert [list(row.values()) for row in route.ask(ORDERS, **pick)["result"]] == rows


def test_lists_inside_lists(route):
    rows = [
        {"a": [{"k": "x", "b": [{"n": 1}, {"n": 2}]}, {"k": "y", "b": {"n": 4}}]},
        {"a": {"k": "x", "b": [{"n": 8}]}},
    ]
    assert route.ask(rows * 1500, group_by=["a.k"], totals=total("sum", "a.b.n"))["result"] == [
        {"a.k": "x", "sum(a.b.n)": 16500},
        {"a.k": "y", "sum(a.b.n)": 6000},
    ]


def test_long_lists_side_by_side_are_not_multiplied(route):
    rows = [{"a": list(range(1000)), "b": list(range(1000))}]
    assert "separate calls" in route.refusal(rows, group_by=["a", "b"])


def test_minus(route):
    rows = [
        {"start": "2026-01-01T10:00:00+01:00", "end": "2026-01-01T09:01:30.5Z", "price": "5.50", "cost": 2},
        {"start": "2026-01-01T10:00:00", "end": None, "price": 1, "cost": 3},
        {"start": "2026-01-01", "end": "2026-01-02", "price": 1, "cost": "n/a"},
    ]
    totals = (
        total("sum", "end", minus="start") + total("max", "end", minus="start") + total("mean", "price", minus="cost")
    )
    assert route.ask(rows, totals=totals)["result"] == [
        {"sum(end-start)": Decimal("86490.5"), "max(end-start)": 86400, "mean(price-cost)": Decimal("0.75")}
    ]
    assert "must both hold" in route.refusal(rows, totals=total("sum", "end", minus="cost"))


def test_the_earliest_time_keeps_its_text(route):
    rows = [{"at": "2026-01-01T09:00:00Z"}, {"at": "2026-01-01T10:00:00+02:00"}]
    assert route.ask(rows, totals=total("min", "at"))["result"] == [{"min(at)": rows[1]["at"]}]


@pytest.mark.parametrize(
    ("period", "zone", "counts"),
    [
        ("day", None, {"2025-12-31": 2, "2026-01-01": 1, None: 1}),
        ("month", "Asia/Tokyo", {"2025-12": 1, "2026-01": 2, None: 1}),
        ("year", "America/Lima", {"2025": 3, None: 1}),
    ],
)
def test_period(route, period, zone, counts):
    times = ["2026-01-01T01:00:00", "2025-12-31", "2025-12-31T23:00:00Z", None]
    rows = [{"shop": 123456789, "when": time} for time in times]
    answer = route.ask(rows, group_by=["shop", "when"], period=period, time_zone=zone)
    assert answer["result"] == [{"shop": 123456789, "when": key, "count": count} for key, count in counts.items()]


@pytest.mark.parametrize("other", [7, 123456789, "open"])
def test_period_finds_the_unix_time_among_other_keys(route, other):
    answer = route.ask([{"shop": other, "createdAt": 1769860800000}], group_by=["shop", "createdAt"], period="month")
    assert answer["result"] == [{"shop": other, "createdAt": "2026-01", "count": 1}]


def test_true_is_not_one(route):
    assert len(route.ask([{"x": 1}, {"x": True}, {"x": 1.0}], group_by=["x"])["result"]) == 2


def test_groups_are_sorted_and_paged():
    route, rows = Answering(limits=Limits(tool_page_bytes=1000)), [{"k": n % 200, "v": n} for n in range(9000)]
    pick, found = {"group_by": ["k"], "totals": total("sum", "v"), "sort": "-sum(v)", "offset": 0}, []
    while pick["offset"] is not None:
        answer = route.ask({"items": rows}, **pick)
        found += [row["k"] for row in answer["result"]]
        pick |= {"at": answer["_page"]["at"], "offset": answer["_page"]["next_offset"]}
    assert found == list(reversed(range(200)))


@pytest.mark.parametrize(
    ("pick", "said"),
    [
        ({"totals": [{"op": "sum"}]}, "needs a `field`"),
        ({"totals": [{"op": "avg", "field": "total"}]}, "count, sum, min, max, mean"),
        ({"totals": ["count"]}, "must look like"),
        ({"totals": total("sum", "totl")}, "are: status, total"),
        ({"totals": total("sum", "lines")}, "holds an object"),
        ({"group_by": ["lines"]}, "holds an object"),
        ({"group_by": list("abcd")}, "at most 3"),
        ({"group_by": ["count"]}, "in quotes"),
        ({"group_by": ["status"], "sort": "total"}, "of each group are: status, count"),
        ({"group_by": ["status"], "period": "week"}, "day, month, year"),
        ({"group_by": ["status"], "period": "day"}, "no path in `group_by` holds"),
        ({"totals": COUNT, "period": "day"}, "requires `group_by`"),
        ({"totals": COUNT, "time_zone": "Mars/Base"}, "not an IANA time zone"),
        ({"totals": COUNT, "time_zone": "Europe"}, "not an IANA time zone"),
        ({"where": where("total", "gt", None)}, "needs a number"),
    ],
)
def test_mistakes(route, pick, said):
    assert said in route.refusal(ORDERS, **pick)


class Sale(BaseModel):
    product: str
    units: int


class Sales(BaseModel):
    items: list[Sale]
    result: str = "ok"


SALES = [Sale(product="cup", units=2), Sale(product="cup", units=3), Sale(product="pot", units=1)]


@pytest.mark.parametrize(
    ("model", "body"),
    [(list[Sale], SALES), (Sales, Sales(items=SALES)), (dict[int, Sale], dict(enumerate(SALES)))],
)
def test_groups_fit_the_output_schema(model, body):
    app = FastAPI()
    app.get("/rows", response_model=model)(lambda: body)
    answer = Tool(app)(None, ["count"], group_by=["product"], totals=total("sum", "units"), limit=1)
    assert answer["result"] == [{"product": "cup", "sum(units)": 5}]


def test_the_keys_of_a_record_are_only_totalled_on_request(route):
    assert "has no list" in route.refusal({"code": 500, "data": None}, totals=COUNT)
    assert route.ask({"a": 1, "b": 2}, at="", totals=total("sum", ""))["result"] == [{"sum()": 3}]


def test_a_declared_field_that_only_a_late_row_of_a_wrapped_list_has():
    app, rows = FastAPI(), [{"product": "cup"}] * 100 + [{"product": "pot", "units": 1}]
    app.get("/rows", response_model=list[Sale])(lambda: JSONResponse({"code": 0, "data": rows}))
    assert Tool(app).once(None, ["units"], through="call_read_tool")["data"][-1] == {"units": 1}


@pytest.mark.parametrize("model", [list[Sale], None])
def test_result_names_a_bare_list_in_fields_as_it_does_in_at(model):
    app = FastAPI()
    app.get("/rows", response_model=model)(lambda: SALES)
    assert Tool(app)(None, ["result.units"], at="result", limit=1)["result"] == [{"units": 2}]


def test_the_rows_that_are_shown_must_fit_the_output_schema():
    app, rows = FastAPI(), [{"product": "cup", "units": 1}] * 5000 + [{"product": "pot", "units": "many"}]
    app.get("/rows", response_model=list[Sale])(lambda: JSONResponse(rows))
    tool = Tool(app)
    assert tool.once(limit=1)["result"] == rows[:1]
    assert tool.once(where=where("product", "eq", "pot"))["code"] == "result_does_not_fit"
