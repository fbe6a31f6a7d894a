"""Expired rows leave the store, in batches, and no request waits for that."""

import asyncio
import logging
import threading

from fastapi_toa.signin.store import database
from tests.support.programs import wait_until
from tests.support.signin import rows_in
from tests.support.store import database_of, execute, on_statement, sqlite_locked

EXPIRED = "SELECT count(*) FROM toa_nonces WHERE expires_at < 1000"


def add_expired(store, count):
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT i, i FROM n"
    execute(store, f"INSERT INTO toa_nonces {numbers}")


def test_all_that_has_expired_leaves_the_store(make, store, clock, caplog):
    site = make(store, refund={"confirm": True})
    agent, _ = site.connected(), site.agent()
    agent.refresh(), agent.code(), agent.call("refund", {"order": "7"})
    asyncio.run(site.sign_in.revoke("bob"))
    asyncio.run(database_of(site).close())
    assert all(name.startswith("toa_") for name in rows_in(store))
    clock.shift(31 * 24 * 3600)
    kept = {"toa_store": 1, "toa_clients": 1, "toa_client_resources": 1}
    with caplog.at_level(logging.INFO, "fastapi_toa.audit"):
        wait_until(lambda: agent.page() and kept == {name: len(rows) for name, rows in rows_in(store).items() if rows})
    ended = [(each.subject, each.cause) for each in caplog.records if getattr(each, "outcome", "") == "grant_ended"]
    assert ended == [("ann", "expired")]


def test_requests_are_answered_between_batches(make, any_store, monkeypatch):
    agent = make(any_store).connected()
    add_expired(any_store, 450)
    monkeypatch.setattr(database, "SWEEP_BATCH_SIZE", 100)
    deleted, has_begun, released = [], threading.Event(), threading.Event()

    def hold(connection, cursor, statement, *rest):
        if statement.startswith("DELETE FROM toa_nonces"):
            deleted.append(statement)
            if len(deleted) == 2:
                has_begun.set()
                released.wait(30)

    with on_statement(hold):
        agent.http = make(any_store).http()
        assert agent.status() == 200
        assert has_begun.wait(30)
        assert (agent.refresh().status_code, agent.status()) == (200, 200)
        assert execute(any_store, EXPIRED) == [350]
        released.set()
        wait_until(lambda: execute(any_store, EXPIRED) == [0])
    assert len(deleted) == 5


def test_a_tool_call_needs_no_write_lock_on_a_file_that_the_app_writes(make, new_store, clock, caplog):
    store = new_store("sqlite")
    agent = make(store).connected()
    add_expired(store, 10)
    # A call that wanted the lock would be refused at once.
    agent.http = make(f"{store}?timeout=0").http()
    with sqlite_locked(store, "IMMEDIATE"):
        assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}
        wait_until(lambda: "until the next sweep" in caplog.text)
    clock.shift(61)
    wait_until(lambda: agent.page() and execute(store, EXPIRED) == [0])
