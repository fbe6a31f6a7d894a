"""What a result's size costs: an ordinary list, and an edit."""

from functools import partial
from typing import Annotated

from fastapi import Depends, FastAPI
from pydantic import BaseModel

from fastapi_toa import include_toa, tool

from .apps import MODERN, Request, current_user, mcp_request, message
from .in_process import interleaved, send

ORDINARY_ROWS = 150


class Customer(BaseModel):
    id: int
    name: str


class Line(BaseModel):
    sku: str
    quantity: int
    price: float


class Order(BaseModel):
    id: int
    status: str
    note: str | None = None
    customer: Customer
    lines: list[Line]


def order(number: int) -> dict:
    lines = [{"sku": f"S{number}-{line}", "quantity": line, "price": 4.5 + number % 90} for line in (1, 2)]
    return {"id": number, "status": "paid", "customer": {"id": number, "name": f"Customer {number}"}, "lines": lines}


def shop(rows: int) -> FastAPI:
    app = FastAPI(dependencies=[Depends(current_user)])
    orders = [order(number) for number in range(rows)]

    @app.get("/orders", response_model=list[Order])
    @tool
    async def list_orders():
        return orders

    include_toa(app, procedures=True)
    return app


def call(name: str, arguments: dict | None = None, expect: bytes = b"paid") -> Request:
    return mcp_request("tools/call", {"name": name, "arguments": arguments or {}}, MODERN, expect=expect)


async def ordinary(rounds: int) -> tuple[int, dict[str, float]]:
    """The bytes of a list of nested rows, and the seconds that each form takes to give it."""
    app = shop(ORDINARY_ROWS)
    requests = {
        "REST": Request("/orders", expect=b"paid"),
        "Procedure": Request("/rpc", message("orders.GET", {}), expect=b"paid"),
        "Tool": call("list_orders", expect=b'"isError":false'),
    }
    jobs = {name: partial(send, app, request) for name, request in requests.items()}
    return len(await jobs["REST"]()), await interleaved(jobs, rounds)


async def edit(rounds: int) -> dict[str, float]:
    """The seconds for an edit of one field, and for the two tool calls that would do the same."""
    app, stored = FastAPI(), {7: Order(**order(7))}

    @app.get("/orders/{number}")
    @tool
    async def get_order(number: int, user: Annotated[str, Depends(current_user)]) -> Order:
        return stored[number]

    def replacing():
        async def put_order(number: int, body: Order, user: Annotated[str, Depends(current_user)]) -> Order:
            stored[number] = body
            return body

        return put_order

    app.put("/orders/{number}")(tool(name="edit_order")(replacing()))
    app.put("/whole/{number}")(tool(name="replace_order", edit=False)(replacing()))
    include_toa(app, procedures=True)
    read, write = call("get_order", {"number": 7}), call("replace_order", {"number": 7, **order(7), "note": "gift"})

    async def two_calls() -> None:
        await send(app, read)
        await send(app, write)

    one_call = partial(send, app, call("edit_order", {"number": 7, "note": "gift"}, b"Customer 7"))
    return await interleaved({"two calls": two_calls, "edit": one_call}, rounds)


async def each(rounds: int, count: int) -> dict[str, float]:
    """The seconds for `count` small writes: by REST, as one tool call each, and as one call with `each`."""
    app = FastAPI()

    @app.post("/orders/{number}/ship")
    async def ship_order(number: int, user: Annotated[str, Depends(current_user)]) -> Order:
        return Order(**order(number))

    include_toa(app, procedures=True, search=lambda operation: True)
    entries = [{"number": number} for number in range(count)]

    async def one_by_one(requests: list[Request]) -> None:
        for request in requests:
            await send(app, request)

    rest = [Request(f"/orders/{number}/ship", {}, expect=b"paid") for number in range(count)]
    calls = [call("call_write_tool", {"name": "ship_order", "arguments": entry}) for entry in entries]
    together = call("call_write_tool", {"name": "ship_order", "each": entries}, b"Customer %d" % (count - 1))
    jobs = {"REST": rest, "calls": calls, "each": [together]}
    return await interleaved({name: partial(one_by_one, requests) for name, requests in jobs.items()}, rounds)
