"""The store under races, shared by two apps, and as earlier releases wrote it, on each database."""

import asyncio
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import time_machine
from fastapi import Depends, UploadFile

from fastapi_toa import tool
from tests.support.signin import BASIC, CALLBACK, POST, at_once, declared, engine_of, error, rows_in, visit
from tests.support.store import execute, on_statement, sync_url
from tests.support.wire import LEGACY, bearer, mcp_request

UNAVAILABLE = (503, "temporarily_unavailable")
STORES = Path(__file__).with_name("stores")


def test_fifty_uses_of_a_code_at_once_give_one_token(make, any_store):
    workers = [make(any_store), make(any_store)]
    agent = workers[0].agent()
    replies = at_once(workers, 50, "/oauth/token", data=agent.code_form(agent.code()))
    assert Counter(map(error, replies)) == {(200, None): 1, (400, "invalid_grant"): 49}
    assert agent.status(next(each for each in replies if each.is_success).json()["access_token"]) == 401


def test_refreshes_at_once_give_one_successor(make, any_store):
    workers = [make(any_store), make(any_store)]
    agent = workers[0].connected()
    answers = [reply.json() for reply in at_once(workers, 20, "/oauth/token", data=agent.refresh_form())]
    [successor] = {answer["refresh_token"] for answer in answers}
    assert {agent.status(answer["access_token"]) for answer in answers} == {200}
    assert agent.refresh(successor).status_code == 200


def test_workers_make_the_tables_at_once(make, any_store):
    workers = [make(any_store) for _ in range(4)]
    for worker in workers:
        worker.toa.refresh()
    replies = at_once(workers, 12, "/oauth/register", json={"redirect_uris": [CALLBACK]})
    assert [reply.status_code for reply in replies] == [201] * 12


@pytest.mark.parametrize("meanwhile", ["revoked", "refreshed twice"])
def test_a_refresh_that_is_overtaken_gets_nothing(make, store, meanwhile):
    slow, other = make(store), make(store)
    agent = other.connected()
    form = agent.refresh_form()

    def overtake():
        if meanwhile == "revoked":
            asyncio.run(other.sign_in.revoke("ann"))
        else:
            agent.refresh(), agent.refresh()
        return "ann"

    slow.app.dependency_overrides[slow.current_user] = overtake
    assert error(slow.http().post("/oauth/token", data=form)) == (400, "invalid_grant")
    assert agent.status() == (401 if meanwhile == "revoked" else 200)


def test_no_store_call_blocks_the_event_loop(make, any_store):
    site = make(any_store)
    agent = site.connected()

    async def refresh():
        loop, passes = asyncio.get_running_loop(), []

        def wait_for_the_loop(*statement):
            ran = threading.Event()
            loop.call_soon_threadsafe(ran.set)
            passes.append(ran.wait(2))

        with on_statement(wait_for_the_loop):
            async with site.async_http() as http:
                assert (await http.post("/oauth/token", data=agent.refresh_form())).status_code == 200
        return passes

    assert set(asyncio.run(refresh())) == {True}


def test_a_token_that_is_revoked_while_it_is_read_is_not_remembered(make, store):
    site = make(store)
    agent, revoked = site.connected(), []
    call = mcp_request("tools/call", {"name": "me"})
    call["headers"] |= bearer(agent.tokens["access_token"])

    def revoke():
        with ThreadPoolExecutor() as thread:
            revoked.append(thread.submit(asyncio.run, site.sign_in.revoke("ann")).result())

    async def call_tool():
        loop, reads = asyncio.get_running_loop(), []

        def after_the_read(connection, cursor, statement, *rest):
            if "FROM toa_grants" in statement and not reads:
                reads.append(statement)
                # It holds the event loop, so the read's answer is taken only after the revocation.
                loop.call_soon_threadsafe(revoke)

        with on_statement(after_the_read, "after_cursor_execute"):
            async with site.async_http() as http:
                return (await http.post("/mcp", **call)).status_code

    assert (asyncio.run(call_tool()), revoked) == (200, [1])
    assert agent.status() == 401


def test_a_newer_format_is_refused_and_left_alone(make, store, caplog):
    agent = make(store).connected()
    with engine_of(store).begin() as connection:
        connection.exec_driver_sql("UPDATE toa_store SET format = 2")
        connection.exec_driver_sql("DROP TABLE toa_nonces")
    before, agent.http = rows_in(store), make(store).http()
    reply = agent.refresh()
    assert (agent.status(), error(reply)) == (503, UNAVAILABLE)
    for text in (caplog.text, reply.text):
        assert "has format 2, and this release reads format 1" in text
    assert rows_in(store) == before


OTHER = "https://other.example.com"


def knows(site, client_id):
    return site.agent(client_id=client_id).page().status == 200


def test_two_apps_on_one_database_share_nothing(make, any_store):
    ours, theirs = make(any_store), make(any_store, origin=OTHER)
    closed = make(any_store, origin="https://closed.example.com", registration=False)
    used, unused, other = ours.connected(), ours.agent(), theirs.connected()
    for agent in (used, unused):
        assert [knows(site, agent.client_id) for site in (ours, theirs, closed)] == [True, False, False]
    assert (used.status(), used.status(at=theirs.http())) == (200, 401)
    assert error(theirs.http().post("/oauth/token", data=used.refresh_form())) == (401, "invalid_client")
    assert asyncio.run(theirs.sign_in.revoke("ann")) == 1
    assert (other.status(), used.refresh().status_code) == (401, 200)


def load_store(store, release):
    """Fills a store with what a release wrote, and returns the ids and tokens that its clients hold.

    Ann has a grant, and an approval in each state. Bob's grant was revoked, and a third client never had one.
    Do not regenerate these dumps: they stand for the stores that users have.
    """
    engine = engine_of(sync_url(store))
    with engine.begin() as connection:
        for statement in (STORES / f"{release}.{engine.name}.sql").read_text().split(";\n")[:-1]:
            connection.exec_driver_sql(statement)
    return json.loads((STORES / f"{release}.json").read_text())[engine.name]


@pytest.fixture
def at_time_of_dumps():
    with time_machine.travel(1_790_000_010):
        yield


def agent_of(site, held):
    agent = site.agent(client_id=held["client_id"])
    agent.tokens = {name: held[name] for name in ("access_token", "refresh_token")}
    return agent


def refund(agent, order):
    return agent.call("refund", {"order": order}, version=LEGACY)


def opened(site, url):
    return visit(site.http(), url).sign_in().follow()


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_released_store_keeps_its_rows_clients_and_grants(make, any_store, at_time_of_dumps, release):
    held = load_store(any_store, release)
    before = rows_in(sync_url(any_store))
    workers = [make(any_store) for _ in range(3)]
    replies = at_once(workers, 6, "/oauth/register", json={"redirect_uris": [CALLBACK]})
    assert [reply.status_code for reply in replies] == [201] * 6
    after = rows_in(sync_url(any_store))
    assert [row for table, rows in before.items() for row in rows if row not in after[table]] == []

    site = workers[0]
    agent = agent_of(site, held)
    assert agent.call("me").value == {"name": "ann"}
    assert agent.status(held["revoked_token"]) == 401
    assert all(knows(site, held[name]) for name in ("client_id", "revoked_client_id", "unused_client_id"))
    assert "Helper" in opened(site, "/oauth/grants").text
    assert agent.refresh().json()["scope"] == "read write"
    assert refund(agent, "7").value == {"refunded": "7"}
    assert agent.connect("bob").status() == site.connected("bob").status() == 200
    assert asyncio.run(site.sign_in.revoke("ann")) == 1


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_released_store_takes_clients_with_a_secret_and_its_own_stay_public(make, store, at_time_of_dumps, release):
    """These releases registered a client as public even if it asked for a secret, so it may send a placeholder."""
    held = load_store(store, release)
    site = make(store, clients=[declared()])
    for new in (site.agent(method=POST), site.declared_agent()):
        assert new.connect("bob").refresh().status_code == 200
    old = agent_of(site, held)
    for old.method, old.secret in ((None, None), (BASIC, "undefined"), (POST, "None")):
        assert old.refresh().status_code == 200
    assert (old.revoke().status_code, old.status()) == (200, 401)


def test_the_approvals_of_0_3_0_still_hold(make, store, at_time_of_dumps):
    held = load_store(store, "0.3.0")
    site = make(store, refund={"confirm": True, "preview": True})
    site.app.get("/refunds")(lambda order: {"total": 5})
    agent = agent_of(site, held)
    assert refund(agent, "pending").problem["url"] == held["approval_url"]
    page = opened(site, held["approval_url"])
    assert "Total 5" in page.text
    page.submit(decision="allow")
    assert refund(agent, "denied").problem["code"] == "confirmation_declined"
    assert refund(agent, "used").problem["code"] == "confirmation_required"
    refund(agent, "pending"), refund(agent, "allowed")
    assert site.refunds == ["pending", "allowed"]
    assert "This was done" in opened(site, held["approval_url"]).text


def test_the_activity_and_file_links_of_0_3_0_still_hold(make, store, at_time_of_dumps):
    held = load_store(store, "0.3.0")
    site = make(store)

    @site.app.post("/photos", dependencies=[Depends(site.current_user)])
    @tool
    def add_photo(photo: UploadFile, album: str):
        return {"album": album, "size": photo.size}

    assert [entry.path for entry in asyncio.run(site.sign_in.activity("ann"))] == ["/photos", "/refunds"]
    assert "Add Photo /photos Fields: Album, Photo Helper" in opened(site, "/oauth/grants").text
    [grant] = asyncio.run(site.sign_in.grants())
    assert grant.last_used_at.timestamp() == 1_790_000_000

    assert "Your file was uploaded" in opened(site, f"/oauth/file?id={held['finished_upload']}").text
    page = opened(site, f"/oauth/file?id={held['pending_upload']}")
    form = page.forms[0]
    page.http.post(form.action, data={"csrf_token": form.fields["csrf_token"]}, files={"file1": ("a.jpg", b"12345")})
    assert "a.jpg was uploaded" in opened(site, form.action).text
    agent = agent_of(site, held)
    for upload, album, size in (("pending_upload", "pending", 5), ("finished_upload", "done", 3)):
        result = agent.call("add_photo", {"album": album, "photo": {"upload": held[upload]}})
        assert result.value == {"album": album, "size": size}


def test_the_approvals_of_0_2_0_still_hold(make, store, at_time_of_dumps):
    held = load_store(store, "0.2.0")
    site = make(store, refund={"confirm": True})
    agent = agent_of(site, held)
    assert refund(agent, "pending").problem["url"] == held["approval_url"]
    opened(site, held["approval_url"]).submit(decision="allow")
    assert refund(agent, "denied").problem["code"] == "confirmation_declined"
    for order in ("used", "another", "pending", "allowed", "allowed"):
        refund(agent, order)
    assert site.refunds == ["pending", "allowed"]


def test_a_client_of_0_2_0_belongs_where_it_had_a_grant(make, store, at_time_of_dumps):
    held = load_store(store, "0.2.0")
    ours, theirs = make(store, registration=False), make(store, origin=OTHER)
    closed = make(store, origin="https://closed.example.com", registration=False)
    assert asyncio.run(ours.sign_in.revoke("ann")) == 1

    def known_at(client):
        return [knows(site, held[client]) for site in (ours, theirs, closed)]

    assert known_at("client_id") == [True, False, False]
    assert known_at("unused_client_id") == [False, True, False]
    assert known_at("revoked_client_id") == [True, True, False]


def test_a_client_that_0_2_0_added_to_a_store_of_0_3_0_is_migrated_too(make, store, at_time_of_dumps):
    held = load_store(store, "0.3.0")
    # In a rolling deploy, 0.2.0 wrote clients and grants but did not know this table.
    execute(store, f"DELETE FROM toa_client_resources WHERE client_id = '{held['client_id']}'")
    ours, theirs = make(store, registration=False), make(store, origin=OTHER)
    assert [knows(site, held["client_id"]) for site in (theirs, ours)] == [False, True]
