"""Edits of one record run one after another."""

import asyncio
from typing import Annotated

import httpx2
import pytest
from fastapi import BackgroundTasks, Depends, Header
from pydantic import create_model

from tests.support.wire import request, serve
from tests.tools.edit.apps import PAGE, Page


@pytest.mark.anyio
async def test_edits_of_one_record_run_in_turn(app):
    counts, entered = {"a": 0, "b": 0, "c": 0}, asyncio.Event()
    counted = create_model("Counts", **dict.fromkeys(counts, (int, 0)))

    async def transaction():
        pending = {}
        yield pending
        await asyncio.sleep(0.01)
        counts.update(pending)

    @app.get("/counts/{id}")
    async def read(id: int):
        if id == 2:
            await entered.wait()
        found = dict(counts)
        await asyncio.sleep(0.01)
        return found

    @app.put("/counts/{id}")
    async def save(id: int, given: counted, pending: Annotated[dict, Depends(transaction)]):
        entered.set()
        pending.update(given.model_dump() if id == 1 else {})

    @app.patch("/counts/{id}")
    async def patch(id: int, given: counted):
        counts.update(given.model_dump(exclude_unset=True))

    serve(app)
    calls = [
        ("save", {"id": 2}),
        ("save", {"id": 1, "a": 1}),
        ("patch", {"id": 1, "c": 3}),
        ("save", {"id": "1", "b": 2}),
    ]
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        posts = [request("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls]
        await asyncio.wait_for(asyncio.gather(*(client.post("/mcp", json=each) for each in posts)), 20)
    assert counts == {"a": 1, "b": 2, "c": 3}


@pytest.mark.anyio
async def test_a_background_task_does_not_hold_up_the_next_edit(app, monkeypatch):
    monkeypatch.setattr("fastapi_toa.tools.edit.lock.RELEASE_TIMEOUT", 0.02)
    second = asyncio.Event()
    app.get("/it")(lambda: PAGE)

    @app.put("/it")
    async def save(page: Page, tasks: BackgroundTasks):
        tasks.add_task(second.wait) if page.title == "first" else second.set()

    serve(app)
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        posts = [request("tools/call", {"name": "save", "arguments": {"title": each}}) for each in ("first", "second")]
        replies = await asyncio.wait_for(asyncio.gather(*(client.post("/mcp", json=each) for each in posts)), 20)
    assert [reply.json()["result"]["isError"] for reply in replies] == [False, False]


async def save_all(app, titles):
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        posts = [request("tools/call", {"name": "save", "arguments": {"title": title}}) for title in titles]
        await asyncio.wait_for(asyncio.gather(*(client.post("/mcp", json=post) for post in posts)), 20)


@pytest.mark.anyio
async def test_the_next_edit_waits_as_long_as_the_write_has_not_responded(app, monkeypatch):
    monkeypatch.setattr("fastapi_toa.tools.edit.lock.RELEASE_TIMEOUT", 0)
    events = []

    @app.get("/it")
    async def read():
        events.append("read")
        await asyncio.sleep(0.02)
        return PAGE

    @app.put("/it")
    async def save(page: Page):
        events.append("write")

    serve(app)
    await save_all(app, "abc")
    assert events == ["read", "write"] * 3


@pytest.mark.anyio
async def test_an_edit_that_arrives_during_a_background_task_is_not_held_up(app, monkeypatch):
    monkeypatch.setattr("fastapi_toa.tools.edit.lock.RELEASE_TIMEOUT", 0)
    in_background, saved_again = asyncio.Event(), asyncio.Event()
    app.get("/it")(lambda: PAGE)

    async def background():
        in_background.set()
        await saved_again.wait()

    @app.put("/it")
    async def save(page: Page, tasks: BackgroundTasks):
        tasks.add_task(background) if page.title == "first" else saved_again.set()

    serve(app)
    first = asyncio.create_task(save_all(app, ["first"]))
    await in_background.wait()
    await save_all(app, ["second"])
    await first
    assert saved_again.is_set()


@pytest.mark.anyio
async def test_an_edit_that_is_cancelled_while_it_waits_leaves_the_others_in_order(app):
    reading, may_read, titles = asyncio.Semaphore(0), asyncio.Semaphore(0), []

    @app.get("/it")
    async def read():
        reading.release()
        await may_read.acquire()
        return PAGE

    @app.put("/it")
    async def save(page: Page):
        titles.append(page.title)

    async def start(title):
        task = asyncio.create_task(save_all(app, [title]))
        # Let the call run until it blocks.
        for _ in range(200):
            await asyncio.sleep(0)
        return task

    serve(app)
    first = await start("first")
    await reading.acquire()
    second, cancelled, last = await start("second"), await start("cancelled"), await start("last")
    may_read.release()
    await reading.acquire()
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    may_read.release()
    may_read.release()
    await asyncio.gather(first, second, last)
    assert titles == ["first", "second", "last"]


@pytest.mark.anyio
async def test_a_path_with_no_variable_is_one_record_for_each_caller(app):
    bo_has_saved, events = asyncio.Event(), []

    @app.get("/settings")
    async def read(authorization: Annotated[str, Header()]):
        events.append(f"{authorization} reads")
        if authorization == "al":
            await bo_has_saved.wait()
        return PAGE

    @app.put("/settings")
    async def save(page: Page, authorization: Annotated[str, Header()]):
        events.append(f"{authorization} writes")
        bo_has_saved.set()

    serve(app)
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        message = request("tools/call", {"name": "save", "arguments": {"title": "Start"}})
        posts = [client.post("/mcp", json=message, headers={"authorization": user}) for user in ("al", "al", "bo")]
        await asyncio.wait_for(asyncio.gather(*posts), 20)
    assert [event for event in events if event.startswith("al")] == ["al reads", "al writes"] * 2
