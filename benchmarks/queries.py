"""What pages and queries of a large result cost: CPU time, the event loop's longest pause, and memory."""

import asyncio
import statistics
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Response
from pydantic import BaseModel, create_model

from fastapi_toa import include_toa, tool

from .apps import Request, current_user
from .in_process import interleaved, send
from .results import Order, call, order

Job = Callable[[], Awaitable]


@dataclass(frozen=True)
class Shape:
    """A kind of result, and the two queries that are asked of it."""

    row: Callable[[int], Any]
    model: Any
    filtered: dict
    grouped: dict
    fields: list[str] | None = None
    options: dict = field(default_factory=dict)
    # Makes the route's return value from all the rows.
    body: Callable[[list], Any] = list


def where(path: str, op: str, value: Any) -> list[dict]:
    return [{"field": path, "op": op, "value": value}]


def sum_by(path: str, key: str, **more: str) -> dict:
    return {"totals": [{"op": "count"}, {"op": "sum", "field": path}], "group_by": [key], **more}


class Keyed(Order):
    api_key: str


class Payment(BaseModel):
    id: int
    paid_at: datetime
    amount: Decimal
    payer: str
    status: str


class Node(BaseModel):
    id: int
    status: str
    child: "Node | None" = None


Wide = create_model(
    "Wide", id=int, status=str, **{f"column_{number}": (str, f"cell {number}") for number in range(200)}
)


def payment(number: int) -> Payment:
    paid_at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=number * 7919 % 31_000_000)
    amount = Decimal(number * 37 % 100_000) / 100
    return Payment(id=number, paid_at=paid_at, amount=amount, payer=f"Payer {number * 31 % 9973}", status="paid")


def payment_line(number: int) -> str:
    row = payment(number)
    return f"{row.id},{row.paid_at:%FT%TZ},{row.amount},{row.payer},{row.status}\n"


def deep(number: int, depth: int = 30) -> Node:
    return Node(id=number, status="paid", child=deep(number, depth - 1) if depth else None)


ORDERS = Shape(
    lambda number: Order(**order(number)),
    list[Order],
    {"where": where("lines.price", "lt", 20), "sort": "-id"},
    sum_by("lines.price", "status"),
    ["id", "customer.name"],
)
PAYMENTS = Shape(
    payment,
    list[Payment],
    {"where": where("paid_at", "le", "2025-03-31"), "sort": "-amount"},
    sum_by("amount", "paid_at", period="month"),
    ["id", "amount"],
)
BY_STATUS = {"filtered": {"where": where("status", "eq", "paid"), "sort": "-id"}, "grouped": sum_by("id", "status")}
SHAPES = {
    "Nested rows": ORDERS,
    "Times and decimals": PAYMENTS,
    "The same as CSV": replace(
        PAYMENTS,
        row=payment_line,
        model=None,
        body=lambda lines: Response("id,paid_at,amount,payer,status\n" + "".join(lines), media_type="text/csv"),
    ),
    "Wide rows": Shape(lambda number: Wide(id=number, status="paid"), list[Wide], **BY_STATUS, fields=["id"]),
    "Deep rows": Shape(deep, list[Node], **BY_STATUS, fields=["child.id"]),
    "No response model": replace(ORDERS, row=order, model=None),
    "A credential in every row": replace(
        ORDERS, row=lambda number: Keyed(**order(number), api_key=f"{number:032x}"), model=list[Keyed]
    ),
    "A hidden field": replace(ORDERS, options={"hide": ["lines.sku"]}),
    "A hidden field with a column's name": replace(ORDERS, options={"hide": ["customer.id"]}),
    "A credential in a column": replace(
        ORDERS,
        row=lambda number: Order(**order(number) | {"status": f"paid at db://app:pw{number}@host"}),
        filtered=BY_STATUS["filtered"] | {"where": where("status", "contains", "paid")},
    ),
    "A map of records": Shape(
        ORDERS.row,
        dict[int, Order],
        ORDERS.filtered | {"at": ""},
        ORDERS.grouped | {"at": ""},
        body=lambda rows: dict(enumerate(rows)),
    ),
    "One long text": Shape(
        lambda number: f"Line {number} of a log says that an order was paid.\n",
        dict[str, str],
        {"at": "text", "offset": 100_000},
        {"at": "text", "limit": 0},
        body=lambda lines: {"text": "".join(lines)},
    ),
}


@dataclass
class Cost:
    """`seconds` and `pauses` go by job. A pause is the longest time for which a job held the event loop."""

    size: int
    seconds: dict[str, float]
    pauses: dict[str, float]
    peak_bytes: int = 0


def app_for(shape: Shape, row_count: int) -> FastAPI:
    app, body = FastAPI(dependencies=[Depends(current_user)]), shape.body(list(map(shape.row, range(row_count))))

    @app.get("/rows", response_model=shape.model)
    @tool(pick=True, **shape.options)
    async def rows():
        return body

    include_toa(app, procedures=True)
    return app


async def rows_in(shape: Shape, megabytes: float) -> int:
    sample = await send(app_for(shape, 200), Request("/rows", expect=b"paid"))
    return round(megabytes * 1e6 * 200 / len(sample) * 0.96)


async def one_response(shape: Shape, row_count: int, rounds: int) -> Cost:
    """A first page and two queries of a route that returns all its rows at once."""
    app = app_for(shape, row_count)
    requests = {
        "REST": Request("/rows", expect=b"paid"),
        "page": call("rows", expect=b"next_offset"),
        "filtered": call("rows", {"fields": shape.fields, "pick": shape.filtered}, b"next_offset"),
        "grouped": call("rows", {"pick": shape.grouped}, b"next_offset"),
    }
    jobs = {name: partial(send, app, request) for name, request in requests.items()}
    cost = Cost(len(await jobs["REST"]()), await interleaved(jobs, rounds), await longest_pauses(jobs))
    tracemalloc.start()
    try:
        await jobs["filtered"]()
        cost.peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return cost


class Page(BaseModel):
    items: list[Order]
    total: int


async def all_pages(row_count: int, page_size: int, rounds: int, *, as_models: bool) -> Cost:
    """Two queries of a route that has its own pages, and the REST calls that read the same pages.

    Rows that are already models need no validation, which makes the REST calls as cheap as they can be.
    """
    app, orders = (
        FastAPI(dependencies=[Depends(current_user)]),
        list(map(ORDERS.row if as_models else order, range(row_count))),
    )

    @app.get("/rows")
    @tool(pick=True)
    async def rows(offset: int = 0, limit: Annotated[int, Query(le=page_size)] = 20) -> Page:
        return Page(items=orders[offset : offset + limit], total=row_count)

    include_toa(app, procedures=True)
    pages = [
        Request(f"/rows?offset={start}&limit={page_size}", expect=b"paid") for start in range(0, row_count, page_size)
    ]

    async def by_rest() -> int:
        size = 0
        for page in pages:
            size += len(await send(app, page))
            await asyncio.sleep(0)
        return size

    complete = b'"complete":true'
    jobs = {
        "REST": by_rest,
        "filtered": partial(
            send, app, call("rows", {"fields": ["items.id", "items.customer.name"], "pick": ORDERS.filtered}, complete)
        ),
        "grouped": partial(send, app, call("rows", {"pick": ORDERS.grouped}, complete)),
    }
    return Cost(await by_rest(), await interleaved(jobs, rounds), await longest_pauses(jobs))


async def longest_pauses(jobs: dict[str, Job], runs: int = 3) -> dict[str, float]:
    return {name: statistics.median([await longest_pause(job) for _ in range(runs)]) for name, job in jobs.items()}


async def longest_pause(job: Job) -> float:
    """The most CPU seconds that passed between two turns of another task, while the job ran."""
    task, longest = asyncio.ensure_future(job()), 0.0
    while not task.done():
        began = time.process_time()
        await asyncio.sleep(0)
        longest = max(longest, time.process_time() - began)
    await task
    return longest
