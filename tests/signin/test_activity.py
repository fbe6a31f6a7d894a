"""What agents changed and when each grant was last used: kept off the call's path, and within bounds."""

import asyncio
import threading
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import Body, HTTPException
from pydantic import BaseModel, Field

from fastapi_toa import tool
from fastapi_toa.signin.store import activity
from tests.support.programs import wait_until
from tests.support.signin import rows_in, visit
from tests.support.store import execute, on_statement, sqlite_locked

ENTRIES = "SELECT count(*) FROM toa_activity"


class Note(BaseModel, extra="allow"):
    text: str


@pytest.fixture
def shop(make):
    """Makes sites that can also edit a note."""

    def shop(store="sqlite://", **options):
        site = make(store, **options)

        @site.app.patch("/notes/{name}", summary="Edit a note")
        @tool()
        async def edit_note(name: str, changes: dict = Body(embed=True)):
            if name == "missing":
                raise HTTPException(404)

        return site

    return shop


def edit(agent, name):
    return agent.call("edit_note", {"name": name, "changes": {"text": "my secret"}})


def paths(site, *arguments, **options):
    return [entry.path for entry in asyncio.run(site.sign_in.activity(*arguments, **options))]


def test_a_grant_tells_of_its_last_use_on_any_worker(shop, store, clock):
    site, other = shop(store), shop(store)
    start, ann = datetime.now(UTC), site.connected()
    clock.shift(5)
    site.connected("bob")
    clock.shift(5)
    assert ann.status() == 200
    bobs, anns = asyncio.run(site.sign_in.grants())
    assert (bobs.subject, bobs.last_used_at) == ("bob", None)
    assert asdict(anns) == {
        "id": anns.id,
        "subject": "ann",
        "client_id": ann.client_id,
        "client_name": "Helper",
        "scopes": {"read", "write"},
        "created_at": start,
        "last_used_at": start + timedelta(seconds=10),
        "ends_at": start + timedelta(days=30),
    }
    # A worker whose clock is behind does not move the time of last use backwards.
    clock.shift(-3)
    assert ann.status(at=other.http()) == 200
    assert asyncio.run(other.sign_in.grants("ann")) == [anns]
    assert paths(site) == []


def test_writes_are_listed_newest_first_and_outlive_their_grant(shop, any_store, clock):
    site = shop(any_store)
    ann, bob, reader = site.connected(), site.connected("bob"), site.connected(scope="read")
    edit(ann, "first"), edit(bob, "missing"), edit(ann, "second")
    edit(reader, "refused"), ann.call("me")
    [grant] = [each for each in asyncio.run(site.sign_in.grants("ann")) if "write" in each.scopes]
    asyncio.run(site.sign_in.revoke("ann"))
    second, missing, _ = asyncio.run(site.sign_in.activity())
    assert asdict(second) == {
        "at": datetime.now(UTC),
        "subject": "ann",
        "grant": grant.id,
        "client_name": "Helper",
        "tool": "edit_note",
        "title": "Edit a note",
        "method": "PATCH",
        "path": "/notes/second",
        "fields": ("changes",),
        "outcome": "ok",
        "state": "done",
        "reason": None,
        "labels": ("Changes",),
        "about": "Name: second",
        "record": None,
    }
    assert (missing.subject, missing.outcome) == ("bob", "not_found")
    assert paths(site, "ann") == ["/notes/second", "/notes/first"]
    assert paths(site, limit=1) == ["/notes/second"]
    assert paths(shop(any_store, origin="https://other.example.com"), "ann") == []
    clock.shift(timedelta(days=30, seconds=-1))
    assert len(paths(site)) == 3
    clock.shift(1)
    assert paths(site) == []


@pytest.mark.parametrize("arguments", [{}, {"name": "a/b"}, {"name": ".."}], ids=["missing", "slash", "dots"])
def test_a_write_that_never_reached_the_app_is_not_listed(shop, arguments):
    site = shop()

    @site.app.delete("/notes/{name}")
    @tool()
    async def delete_note(name: str): ...

    ann = site.connected()
    assert ann.call("delete_note", arguments).problem["code"] == "invalid_arguments"
    ann.call("delete_note", {"name": "old"})
    assert paths(site) == ["/notes/old"]


def test_entries_reach_the_store_with_no_lifespan_and_at_shutdown(shop, store, monkeypatch):
    site = shop(store)
    agent = site.connected()
    edit(agent, "first")
    wait_until(lambda: execute(store, ENTRIES) == [1])
    monkeypatch.setattr(activity, "ENTRY_DELAY", 5)
    with shop(store).http() as agent.http:
        edit(agent, "second")
    assert execute(store, ENTRIES) == [2]


def test_no_call_waits_for_the_writer(shop, store):
    site = shop(store)
    agent, is_held, released = site.connected(), threading.Event(), threading.Event()

    def hold(connection, cursor, statement, *rest):
        if statement.startswith("INSERT INTO toa_activity"):
            is_held.set()
            released.wait(30)

    with on_statement(hold):
        edit(agent, "first")
        assert is_held.wait(30)
        edit(agent, "second")
        assert (agent.status(), agent.refresh().status_code, agent.status()) == (200, 200, 200)
        assert execute(store, ENTRIES) == [0]
        released.set()
    assert paths(site) == ["/notes/second", "/notes/first"]


def test_an_outage_fails_no_call_and_only_a_long_one_loses_entries(shop, new_store, clock, monkeypatch, caplog):
    store = new_store("sqlite")
    site = shop(store)
    agent = site.connected()
    assert agent.status() == 200
    with sqlite_locked(store):
        assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}
        wait_until(lambda: "Activity cannot be written" in caplog.text)
    wait_until(lambda: execute(store, ENTRIES) == [1])
    monkeypatch.setattr(activity, "RETRY_SECONDS", 0)
    with sqlite_locked(store):
        edit(agent, "lost")
        wait_until(lambda: "1 entries of activity are lost" in caplog.text)
    edit(agent, "kept")
    assert paths(site) == ["/notes/kept", "/refunds"]


def test_a_flood_keeps_each_users_newest_in_the_store(shop, store, monkeypatch):
    monkeypatch.setattr(activity, "MAX_ENTRIES_PER_USER", 3)
    site = shop(store)
    ann, bob = site.connected(), site.connected("bob")
    edit(bob, "his")
    for number in range(8):
        edit(ann, str(number))
        paths(site)
    assert paths(site) == ["/notes/7", "/notes/6", "/notes/5", "/notes/his"]
    assert execute(store, ENTRIES) == execute(store, f"{ENTRIES}_details") == [4]


def test_a_flood_that_the_store_cannot_take_is_bounded_in_memory(shop, new_store, clock, monkeypatch, caplog):
    monkeypatch.setattr(activity, "MAX_ENTRIES_PER_USER", 3)
    monkeypatch.setattr(activity, "MAX_QUEUED", 4)
    store = new_store("sqlite")
    site = shop(store)
    ann, bob = site.connected(), site.connected("bob")
    with sqlite_locked(store, "IMMEDIATE"):
        for number in range(6):
            edit(ann, str(number))
        edit(bob, "his"), edit(bob, "one too many")
    assert paths(site) == ["/notes/his", "/notes/5", "/notes/4", "/notes/3"]
    wait_until(lambda: "1 entries of activity are lost" in caplog.text)


def test_no_name_that_a_model_chooses_keeps_its_write_from_the_record(make, postgres_store):
    site = make(postgres_store)

    @site.app.post("/notes/{name}")
    @tool()
    async def add_note(name: str, note: Note):
        pass

    many = {f"{number}\0{'x' * 500}": 1 for number in range(200)}
    site.connected().call("add_note", {"name": "\0" + "n" * 3000, "text": "", **many})
    [entry] = asyncio.run(site.sign_in.activity())
    assert (entry.tool, entry.outcome) == ("add_note", "ok")
    assert len(repr(entry)) < 12_000


class Product(BaseModel):
    name: str
    price_cents: int = Field(title="Price")
    ship_from: dict[str, str] = {}


def test_activity_is_in_words(make, store):
    site = make(store, toa={"search": True})
    names = {1: "Hand grinder", 2: "Kettle " + "x" * 200, 3: "Uses sk-proj-" + "a1B2" * 10, 4: "Cup"}
    site.app.get("/products/{product_id}")(lambda product_id: {"name": names[int(product_id)], "price_cents": 1})

    @site.app.put("/products/{product_id}", summary="Change a product")
    @tool
    def change(product_id: int, product: Product):
        if status := {2: 409, 3: 500}.get(product_id):
            raise HTTPException(status, "For developers only")

    agent = site.connected()
    given = {"price_cents": 5, "ship_from": {}}
    agent.call(
        "call_write_tool", {"name": "change", "arguments": given, "each": [{"product_id": 1}, {"product_id": 2}]}
    )
    agent.call("change", {"product_id": 3, **given})
    failed, refused, done = asyncio.run(site.sign_in.activity())
    assert (done.record, done.about, done.labels) == ("Hand grinder", "Product ID: 1", ("Price", "Ship from"))
    assert (len(refused.record), failed.record) == (80, "Uses [hidden]")
    assert "grinder" not in repr(rows_in(store))
    text = visit(agent.http, "/oauth/grants").text
    assert "Change a product Hand grinder Product ID: 1 Fields: Price, Ship from Helper" in text
    assert "Change a product Not done Kettle" in text
    assert "It is not possible as things" in text
    assert "Something went wrong. It may or may not have been done." in text
    assert not any(word in text for word in ("developers", "price_cents", "/products"))


@pytest.mark.parametrize("kind", ["route", "added tool"])
def test_a_write_that_is_still_running_is_recorded_and_then_updated(make, store, kind):
    site, while_running = make(store), []

    async def slow():
        # This blocks the event loop, as the writes do that get their worker killed.
        wait_until(lambda: execute(store, ENTRIES) == [1])
        while_running.extend(execute(store, "SELECT outcome FROM toa_activity"))
        return "ran"

    site.app.post("/slow")(tool(slow)) if kind == "route" else site.toa.mcp.tool(slow)
    agent, before = site.connected(), time.time()
    assert agent.call("slow").problem is None
    [entry] = asyncio.run(site.sign_in.activity())
    assert (while_running, entry.outcome, entry.state) == (["started"], "ok", "done")
    assert before < entry.at.timestamp() < time.time() - 1
    assert execute(store, "SELECT count(*) FROM toa_slow_writes") == [0]
