"""A slow write is not repeated unawares: on one worker with no store, and across workers under sign-in."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi import FastAPI, HTTPException
from fastmcp import Context

from fastapi_toa import tool
from tests.support.paths import FORMS, KEY, YES, params_for, result_in, send, use_engine
from tests.support.programs import wait_until
from tests.support.signin import rows_in
from tests.support.store import execute, on_statement, sqlite_locked
from tests.support.wire import Wire, bearer, mcp_request, serve


class Till:
    """Routes that take as long as `seconds` says, on the test's clock. `holding` keeps a call running."""

    def __init__(self, clock):
        self.paid, self.seconds, self._clock, self._hold = [], 0, clock, None

    def add_to(self, app):
        @app.post("/pay/{id}")
        @tool
        def pay(id: int, amount: int = 5):
            self.paid.append(id)
            hold, self._hold = self._hold, None
            self._clock.shift(self.seconds)
            if hold:
                hold[0].set()
                hold[1].wait(30)
            if id >= 400:
                raise HTTPException(id, "The app's own text")
            return {"receipt": "R-1"}

        app.post("/ask/{id}")(tool(name="ask", confirm=True)(lambda id: pay(int(id))))
        app.get("/report")(tool(name="report")(lambda: pay(0)))
        return app

    @contextmanager
    def holding(self, call):
        self._hold = has_begun, released = threading.Event(), threading.Event()
        with ThreadPoolExecutor() as thread:
            future = thread.submit(call)
            assert has_begun.wait(30)
            try:
                yield
            finally:
                released.set()
            future.result()


@pytest.fixture
def till(clock):
    return Till(clock)


@pytest.fixture(params=["direct", "engine"])
def wire(till, request):
    return use_engine(serve(till.add_to(FastAPI()), secret_key=KEY, search=[]), request.param == "engine")


def state(outcome):
    """How the first call stands, or "ran" if this call was not refused as a repeat."""
    problem = outcome.problem
    return problem["first_call"] if problem and problem["code"] == "repeated_call" else "ran"


def pay(wire, id=1, headers=None, **arguments):
    return wire.tool("pay", {"id": id, **arguments}, headers=headers)


def pay_each(wire, *ids, headers=None):
    return wire.tool("call_write_tool", {"name": "pay", "each": [{"id": id} for id in ids]}, headers=headers)


def test_a_repeat_is_refused_while_the_write_runs_and_once_after_it(wire, till, clock):
    with till.holding(lambda: pay(wire)):
        clock.shift(9)
        assert state(pay(wire)) == "ran"
        clock.shift(1)
        through_search = wire.tool("call_write_tool", {"name": "pay", "arguments": {"id": 1}})
        assert [state(each) for each in (pay(wire), pay(wire, "1", amount=5), through_search)] == ["running"] * 3
        assert "10 seconds ago" in through_search.problem["detail"]
        others = pay(wire, 2), pay(wire, amount=6), pay(wire, headers=bearer("another caller"))
        assert [state(each) for each in others] == ["ran"] * 3
    refused = pay(wire).problem
    assert (refused["status"], refused["first_call"], "R-1" in json.dumps(refused)) == (409, "done", False)
    assert (state(pay(wire)), state(pay(wire))) == ("ran", "ran")
    assert till.paid == [1, 1, 2, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("status", "state", "words"), [(409, "refused", "status 409"), (503, "failed", "may have taken effect")]
)
def test_the_refusal_says_how_the_first_call_ended(wire, till, status, state, words):
    till.seconds = 10
    pay(wire, status)
    refused = pay(wire, status).problem
    assert (refused["first_call"], words in refused["detail"]) == (state, True)


def test_a_slow_write_is_remembered_for_ten_minutes_and_a_slow_read_not_at_all(wire, till, clock):
    till.seconds = 10
    pay(wire, 1), pay(wire, 2)
    till.seconds = 0
    clock.shift(590)
    assert (state(pay(wire, 1)), state(pay(wire, 2))) == ("ran", "done")
    till.seconds = 10
    assert [state(wire.tool("report")) for _ in range(2)] == ["ran", "ran"]


def test_a_slow_call_that_is_sent_again_with_its_yes_is_refused_and_not_asked_about(wire, till):
    till.seconds, params = 10, params_for("ask", {"id": 1})
    asked = result_in(send(wire, params, meta=FORMS))
    params |= {"requestState": asked["requestState"], "inputResponses": {"confirm": YES}}
    first, second, third = (result_in(send(wire, params, meta=FORMS)) for _ in range(3))
    assert (first["isError"], "repeated_call" in str(second), "requestState" in third) == (False, True, True)
    assert till.paid == [1]


def test_a_slow_list_of_fast_entries(wire, till):
    till.seconds = 4
    pay_each(wire, 1, 2, 409, 3)
    till.seconds = 0
    refused = pay_each(wire, 1, 2, 409, 3).problem
    assert refused["first_call"] == "stopped"
    assert "2 of its 4 entries succeeded, and each[2] was refused with status 409" in refused["detail"]
    assert till.paid == [1, 2, 409]


def test_a_slow_entry_is_refused_once_alone_or_in_a_list(wire, till):
    for first, second in [((1, 2), (1, 2)), ((3,), (4, 3)), ((5, 6), (6,))]:
        till.seconds = 10
        pay_each(wire, *first) if len(first) > 1 else pay(wire, *first)
        till.seconds, till.paid = 0, []
        outcomes = [pay_each(wire, *second) if len(second) > 1 else pay(wire, *second) for _ in range(2)]
        assert ([state(each) for each in outcomes], till.paid) == (["done", "ran"], list(second))


@pytest.fixture
def workers(make, till):
    """Makes two workers on one store, and returns a function that pays at either, as the same agent."""

    def workers(store):
        sites = [make(store), make(store)]
        wires = [Wire(site.http()) for site in sites if till.add_to(site.app)]

        def pay_at(number, token=None):
            return pay(wires[number], headers=bearer(token or pay_at.token))

        pay_at.token = sites[0].connected().tokens["access_token"]
        return sites, pay_at

    return workers


def test_under_sign_in_it_holds_across_workers(workers, store, till, clock):
    sites, pay_at = workers(store)
    bobs = sites[0].connected("bob").tokens["access_token"]
    with till.holding(lambda: pay_at(0)):
        clock.shift(2)
        [entry] = asyncio.run(sites[0].sign_in.activity())
        assert (entry.outcome, state(pay_at(1))) == ("started", "ran")
        clock.shift(8)
        assert [state(each) for each in (pay_at(1), pay_at(1), pay_at(1, bobs))] == ["running", "running", "ran"]
    wait_until(lambda: rows_in(store)["toa_slow_writes"][0].endings)
    assert [state(pay_at(number)) for number in (1, 0, 1)] == ["done", "ran", "ran"]

    till.seconds = 10
    pay_at(0)
    till.seconds = 0
    assert [state(pay_at(number)) for number in (0, 1)] == ["done", "ran"]


def test_fast_writes_read_the_store_once_in_five_seconds(workers, new_store, clock):
    _, pay_at = workers(new_store("sqlite"))
    statements = []
    with on_statement(lambda connection, cursor, statement, *rest: statements.append(statement)):
        for _ in range(10):
            pay_at(0)
            clock.shift(1)
    assert sum("toa_slow_writes.digest" in each for each in statements) == 2


def test_a_known_repeat_is_refused_while_the_store_is_down(workers, new_store, till):
    store = new_store("sqlite")
    sites, pay_at = workers(f"{store}?timeout=0")
    till.seconds = 10
    pay_at(0)
    till.seconds = 0
    wait_until(lambda: execute(store, "SELECT count(endings) FROM toa_slow_writes") == [1])
    with sqlite_locked(store):
        reply = Wire(sites[0].http()).tool_reply("pay", {"id": 1}, headers=bearer(pay_at.token))
    assert "store_unavailable" in reply.text
    assert (state(pay_at(0)), till.paid) == ("done", [1])


def test_a_cancelled_write_is_recorded_and_remembered(make, clock):
    site, has_begun = make(), asyncio.Event()

    @site.app.post("/wait")
    @tool
    async def wait():
        clock.shift(10)
        has_begun.set()
        await asyncio.Event().wait()

    agent, post = site.connected(), mcp_request("tools/call", {"name": "wait"})
    post["headers"] |= bearer(agent.tokens["access_token"])

    async def cancel():
        async with site.async_http() as http:
            task = asyncio.create_task(http.post("/mcp", **post))
            await has_begun.wait()
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(cancel())
    assert [entry.state for entry in asyncio.run(site.sign_in.activity())] == ["started"]
    assert "was interrupted, and may have taken effect" in agent.call("wait").problem["detail"]


def test_a_tool_that_was_added_by_hand_is_not_repeated(wire, till):
    @wire.toa.mcp.tool
    async def pay_both(context: Context):
        for id in (1, 2):
            await context.fastmcp.call_tool("pay", {"id": id})
        return {"paid": 2}

    till.seconds = 6
    assert [state(wire.tool("pay_both")) for _ in range(3)] == ["ran", "done", "ran"]
    assert till.paid == [1, 2, 1, 2]


def test_a_tool_stops_when_its_inner_call_is_a_repeat(wire, till):
    @wire.toa.mcp.tool
    async def pay_both(context: Context):
        for id in (1, 2):
            await context.fastmcp.call_tool("pay", {"id": id})

    till.seconds = 11
    wire.tool("pay", {"id": 1})
    assert (state(wire.tool("pay_both")), till.paid) == ("done", [1])


def test_a_refusal_with_status_200_is_not_reported_as_a_success(app, clock):
    @app.post("/charge")
    def charge():
        clock.shift(11)
        return {"success": False, "error": "Card declined"}

    wire = serve(app)
    assert [state(wire.tool("charge")) for _ in range(2)] == ["ran", "failed"]
