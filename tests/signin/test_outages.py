"""A store that is down, slow or silent: the response is 503, nobody is signed out, and all works once it is back."""

import asyncio
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from example_app.demo.processes import ROOT
from fastapi_toa.signin.store import connections, database, urls
from tests.support.postgres import Proxy
from tests.support.programs import wait_until
from tests.support.signin import CALLBACK, at_once, error, visit
from tests.support.store import at_port, database_of, on_statement, sqlite_locked
from tests.support.wire import Wire, bearer

UNAVAILABLE = (503, "temporarily_unavailable")


def test_a_store_that_hangs_is_503(make, store, monkeypatch, caplog):
    agent, released = make(store).connected(), threading.Event()
    with monkeypatch.context() as patch, on_statement(lambda *statement: released.wait(10)):
        patch.setattr(database, "TRANSACTION_TIMEOUT", 0.1)
        assert agent.status() == 503
        released.set()
    assert "did not answer in time" in caplog.text
    assert agent.status() == 200


@pytest.mark.parametrize("spent", ["code", "refresh token"])
def test_what_was_answered_with_503_is_not_spent_when_the_store_wakes(make, store, clock, monkeypatch, spent):
    site, released = make(store), threading.Event()
    agent = site.connected()
    form = agent.code_form(agent.code()) if spent == "code" else agent.refresh_form()

    def stall(connection, cursor, statement, *rest):
        if statement.startswith("INSERT INTO toa_tokens"):
            released.wait(20)

    with monkeypatch.context() as patch, on_statement(stall):
        patch.setattr(database, "TRANSACTION_TIMEOUT", 0.5)
        assert error(agent.http.post("/oauth/token", data=form)) == UNAVAILABLE
        released.set()
    # This waits for the transaction to end.
    asyncio.run(database_of(site).close())
    clock.shift(45)
    assert agent.status(agent.http.post("/oauth/token", data=form).json()["access_token"]) == 200


@pytest.fixture
def store_and_outage(request, any_store):
    """A store, and a block within which it is down. For SQLite, another program holds the file."""
    if any_store.startswith("sqlite"):
        return f"{any_store}?timeout=0.3", lambda: sqlite_locked(any_store)
    return any_store, request.getfixturevalue("postgres_server").stopped


def test_a_store_that_is_down_is_503_and_signs_nobody_out(make, store_and_outage, clock):
    store, outage = store_and_outage
    site = make(store)
    agent = site.connected()
    assert agent.status() == 200
    with outage():
        assert agent.status() == 200
        clock.shift(30)
        refused = Wire(agent.http).tool_reply("me", headers=bearer(agent.tokens["access_token"]))
        assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")
        assert "www-authenticate" not in refused.headers
        assert error(agent.refresh()) == error(agent.redeem("toa_ac_" + "a" * 43)) == UNAVAILABLE
        assert error(agent.http.post("/oauth/revoke", data={"token": agent.tokens["access_token"]})) == UNAVAILABLE
        assert agent.page().status == visit(agent.http, "/oauth/grants").status == 503
        with pytest.raises(Exception, match="cannot be reached"):
            asyncio.run(site.sign_in.revoke("ann"))
    assert (agent.status(), agent.refresh().status_code) == (200, 200)


def test_a_store_that_cannot_be_opened_is_tried_again(make, store_and_outage):
    store, outage = store_and_outage
    site = make(store)
    with outage():
        assert site.agent(client_id="a").status("toa_at_" + "a" * 43) == 503
    assert site.connected().status() == 200


def test_a_folder_that_is_made_later_is_found(make, tmp_path):
    site = make(f"sqlite:///{tmp_path}/later/signin.db")
    assert site.agent(client_id="a").status("toa_at_" + "a" * 43) == 503
    (tmp_path / "later").mkdir()
    assert site.connected().status() == 200


@pytest.fixture
def proxy(postgres_server):
    with closing(Proxy(postgres_server.port)) as proxy:
        yield proxy


def register(site, count):
    replies = at_once([site], count, "/oauth/register", json={"redirect_uris": [CALLBACK]})
    return {reply.status_code for reply in replies}


def store_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("toa-store")]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg_async", "asyncpg"])
def test_connections_that_went_silent_while_idle_fail_no_request(make, new_store, proxy, monkeypatch, driver):
    site = make(at_port(new_store(driver), proxy.port))
    assert register(site, 8) == {201}
    monkeypatch.setattr(connections, "PING_TIMEOUT", 0.1)
    proxy.silence()
    proxy.restore()
    assert register(site, 8) == {201}


def test_after_a_silent_outage_every_thread_is_free_again(make, postgres_store, proxy, monkeypatch):
    monkeypatch.setattr(connections, "PING_TIMEOUT", 0.1)
    monkeypatch.setattr(urls, "SERVER_TIMEOUT", 2)
    site = make(at_port(postgres_store, proxy.port) + "?connect_timeout=600")
    agent = site.connected()
    assert register(site, 8) == {201}
    proxy.silence()
    with monkeypatch.context() as patch:
        patch.setattr(database, "TRANSACTION_TIMEOUT", 0.5)
        assert register(site, 8) == {503}
    proxy.restore()
    assert (agent.status(), agent.refresh().status_code, register(site, 8)) == (200, 200, {201})
    wait_until(lambda: not store_threads())


def test_a_transaction_that_went_silent_loses_its_locks_and_its_work(make, postgres_store, proxy, monkeypatch, clock):
    with monkeypatch.context() as patch:
        patch.setattr(urls, "SERVER_TIMEOUT", 1)
        site = make(at_port(postgres_store, proxy.port))
    agent = make(postgres_store).connected()

    def fail_over(connection, cursor, statement, *rest):
        if statement.startswith("INSERT INTO toa_tokens"):
            proxy.silence()

    assert agent.status(at=site.http()) == 200
    with monkeypatch.context() as patch, on_statement(fail_over):
        patch.setattr(database, "TRANSACTION_TIMEOUT", 1)
        assert error(site.http().post("/oauth/token", data=agent.refresh_form())) == UNAVAILABLE
    proxy.restore()
    monkeypatch.setattr(connections, "PING_TIMEOUT", 0.1)
    clock.shift(600)
    assert agent.refresh().status_code == 200
    assert site.http().post("/oauth/token", data=agent.refresh_form()).status_code == 200
    wait_until(lambda: not store_threads())


EXITS_WHILE_THE_STORE_IS_SILENT = """
import sys, threading
from fastapi_toa.signin.store import activity, connections, database
from tests.support.postgres import Proxy
from tests.support.signin import Site
from tests.support.store import at_port

# Nothing but the exit may end these waits.
connections.PING_TIMEOUT = database.TRANSACTION_TIMEOUT = 600
activity.FLUSH_TIMEOUT = database.CLOSE_TIMEOUT = 0.2
proxy = Proxy(int(sys.argv[1]))
sites = [Site(at_port(store, proxy.port)) for store in sys.argv[2:]]
agents = [site.connected() for site in sites]
assert {agent.status() for agent in agents} == {200}
proxy.silence()
for site, agent in zip(sites, agents):
    assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}
    with site.http():
        pass
print(sum(thread.name == "toa-store" for thread in threading.enumerate()))
"""


def test_a_silent_store_blocks_neither_shutdown_nor_exit(postgres_server, new_store):
    stores = [new_store("psycopg"), new_store("asyncpg")]
    command = [sys.executable, "-c", EXITS_WHILE_THE_STORE_IS_SILENT, str(postgres_server.port), *stores]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 2
    assert "1 entries of activity are lost" in done.stderr
