"""Codes and tokens, with their expiry and revocation, on each database."""

import asyncio
import logging
import uuid
from datetime import timedelta

import pytest
from sqlalchemy import Engine, event

from tests.support.signin import CALLBACK, challenge_of, error

INVALID = (400, "invalid_grant")


@pytest.fixture
def site(make, store, clock):
    return make(store)


def test_a_code_lives_a_minute(site, clock):
    agent = site.agent()
    early, late = agent.code(), agent.code()
    clock.shift(59)
    assert agent.redeem(early).status_code == 200
    clock.shift(2)
    assert error(agent.redeem(late)) == INVALID


def test_a_wrong_use_neither_spends_a_code_nor_ends_its_grant(site):
    agent, other = site.agent(), site.agent()
    code = agent.code()
    for is_used in (False, True):
        for fault in (
            {"code_verifier": "a" * 43},
            {"code_verifier": challenge_of(agent.verifier)},
            {"code_verifier": "é" * 43},
            {"client_id": other.client_id},
            {"redirect_uri": CALLBACK + "/"},
        ):
            assert error(agent.redeem(code, **fault)) == INVALID
        assert error(agent.redeem(code, code_verifier=None)) == (400, "invalid_request")
        assert error(agent.redeem(code, client_id=None)) == (401, "invalid_client")
        assert error(agent.redeem(code, resource="https://other.example/mcp")) == (400, "invalid_target")
        assert is_used or agent.redeem(code, redirect_uri=None).status_code == 200
    assert agent.status() == 200


@pytest.mark.parametrize("seconds", [0, 600])
def test_a_second_use_of_a_code_ends_its_grant(site, clock, caplog, seconds):
    agent = site.agent()
    agent.redeem(code := agent.code())
    clock.shift(seconds)
    assert agent.status() == 200
    assert error(agent.redeem(code)) == INVALID
    assert (agent.status(), error(agent.refresh())) == (401, INVALID)
    assert "its code was used twice" in caplog.text


def test_an_access_token_lives_an_hour_even_past_a_refresh(site, clock):
    agent = site.connected()
    first = agent.tokens["access_token"]
    clock.shift(3599)
    agent.refresh()
    assert agent.status(first) == 200
    clock.shift(1)
    assert (agent.status(first), agent.status()) == (401, 200)


def test_a_retried_refresh_gets_the_same_successor_on_any_worker(make, store, site, clock):
    agent = site.connected()
    first = agent.tokens["refresh_token"]
    successor = agent.refresh().json()["refresh_token"]
    assert successor != first
    agent.http = make(store).http()
    for _ in range(2):
        clock.shift(150)
        assert agent.refresh(first).json()["refresh_token"] == successor
    assert agent.status() == 200
    clock.shift(1)
    assert error(agent.refresh(first)) == error(agent.refresh(successor)) == INVALID
    assert agent.status() == 401


@pytest.mark.parametrize(("grace", "later", "status"), [(3600, 3000, 200), (10, 11, 400), (0, 0, 400)])
def test_refresh_grace(make, clock, grace, later, status):
    agent = make(refresh_grace=timedelta(seconds=grace)).connected()
    first = agent.tokens["refresh_token"]
    agent.refresh()
    clock.shift(later)
    assert agent.refresh(first).status_code == status


def test_the_end_of_a_grant_is_recorded_once_with_its_cause(make, caplog):
    def twice(agent):
        first = agent.tokens["refresh_token"]
        agent.refresh(), agent.refresh(), agent.refresh(first)

    site = make()
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    for cause, end in {
        "code_reused": lambda agent: agent.redeem(code),
        "refresh_token_reused": twice,
        "revoked_by_client": lambda agent: agent.http.post(
            "/oauth/revoke", data={"token": agent.tokens["access_token"]}
        ),
        "revoked": lambda agent: asyncio.run(site.sign_in.revoke("ann")),
        "access_lost": lambda agent: (site.held.clear(), agent.refresh()),
    }.items():
        agent = site.agent()
        agent.redeem(code := agent.code())
        [grant] = asyncio.run(site.sign_in.grants("ann"))
        caplog.clear()
        agent.call("me"), end(agent), end(agent)
        records = [each for each in caplog.records if each.name == "fastapi_toa.audit"]
        assert [(each.outcome, each.cause) for each in records] == [("ok", None), ("grant_ended", cause)]
        for record in records:
            assert (record.subject, record.client) == ("ann", agent.client_id)
            assert (record.grant, record.client_name) == (grant.id, "Helper")


def test_a_resource_may_have_the_query_of_the_mcp_address(make):
    site = make()
    agent, resource = site.agent(), f"{site.resource}?tags=orders,products&read_only=true"
    assert agent.redeem(agent.code(resource=resource), resource=resource).status_code == 200
    assert agent.call("seen").value["claims"]["aud"] == site.resource
    assert agent.refresh(resource=f"{site.resource}/?a=https://b/").status_code == agent.status() == 200
    for other in (f"{site.resource}2?from=catalogue", f"{resource}#a", f"https://other.example?{site.resource}"):
        assert error(agent.refresh(resource=other)) == (400, "invalid_target")


def test_the_spellings_of_loopback_are_one_host(make):
    agent = make().agent(redirect_uri="http://127.0.0.1/back")
    for host in ("localhost", "[::1]"):
        page = agent.consent(redirect_uri=f"http://{host}:1455/back")
        back = page.allow()
        assert (f"{host}:1455" in page.text, back.location.startswith(f"http://{host}:1455/back?")) == (True, True)
        assert error(agent.redeem(back.answer["code"], redirect_uri="http://127.0.0.1:9/back")) == INVALID
        assert agent.redeem(back.answer["code"], redirect_uri="http://127.0.0.1:1455/back").status_code == 200
    for other in ("http://localhost.example/back", "https://localhost/back", "http://localhost/other"):
        assert agent.page(redirect_uri=other).status == 400


def test_a_refresh_token_used_after_its_successor_ends_the_grant(site):
    agent = site.connected()
    first = agent.tokens["refresh_token"]
    agent.refresh(), agent.refresh()
    assert error(agent.refresh(first)) == error(agent.refresh()) == INVALID
    assert agent.status() == 401


def test_a_refresh_token_is_its_clients_alone(site):
    agent, other = site.connected(), site.agent()
    first = agent.tokens["refresh_token"]
    agent.refresh(), agent.refresh()
    for token in (first, agent.tokens["refresh_token"]):
        assert error(other.refresh(token)) == INVALID
    assert error(agent.refresh(resource="https://other.example/mcp")) == (400, "invalid_target")
    assert error(agent.refresh("nonsense", client_id="unknown")) == (401, "invalid_client")
    assert agent.refresh().status_code == 200


@pytest.mark.parametrize("grant", [{"grant_type": "refresh_token"}, {"grant_type": "authorization_code"}])
@pytest.mark.parametrize(
    ("named", "headers"),
    [
        ({"client_id": "unknown"}, {}),
        ({}, {"authorization": "Basic dW5rbm93bjo="}),
        ({}, {"authorization": "Basic not base64"}),
    ],
)
def test_an_unknown_client_gets_a_basic_challenge(site, grant, named, headers):
    form = {"refresh_token": "nonsense", "code": "nonsense", "code_verifier": "v" * 43} | grant | named
    reply = site.http().post("/oauth/token", data=form, headers=headers)
    assert error(reply) == (401, "invalid_client")
    assert reply.headers.get_list("www-authenticate") == ['Basic realm="OAuth clients"']


def test_refreshing_does_not_extend_a_grant(make, store, clock):
    agent = make(store, grant_lifetime=timedelta(hours=2)).connected()
    clock.shift(7000)
    assert agent.refresh().json()["expires_in"] == 200
    assert agent.status() == 200
    clock.shift(200)
    assert (agent.status(), error(agent.refresh())) == (401, INVALID)


def test_a_grant_holds_only_for_its_resource(make, store, site):
    agent, elsewhere = site.connected(), make(store, origin="https://other.example")
    assert agent.status(at=elsewhere.http()) == 401
    assert error(elsewhere.http().post("/oauth/token", data=agent.refresh_form())) == (401, "invalid_client")
    assert asyncio.run(elsewhere.sign_in.revoke("ann")) == 0
    assert agent.status() == 200


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_gives_up_its_grant(site, kind):
    agent, other = site.connected(), site.agent()

    def revoke(token, client_id=agent.client_id):
        return agent.http.post("/oauth/revoke", data={"token": token, "client_id": client_id, "token_type_hint": "x"})

    assert error(revoke(agent.tokens[kind], other.client_id)) == INVALID
    assert revoke("unknown").status_code == agent.status() == 200
    assert revoke(agent.tokens[kind]).status_code == revoke(agent.tokens[kind]).status_code == 200
    assert (agent.status(), error(agent.refresh())) == (401, INVALID)


def test_revoke_ends_a_users_grants_and_codes(site):
    first, second, bobs, pending = site.connected(), site.connected(), site.connected("bob"), site.agent()
    code = pending.code()
    assert asyncio.run(site.sign_in.revoke("ann", first.client_id)) == 1
    assert (first.status(), second.status()) == (401, 200)
    assert asyncio.run(site.sign_in.revoke("ann")) == 2
    assert (second.status(), error(pending.redeem(code)), bobs.status()) == (401, INVALID, 200)
    assert asyncio.run(site.sign_in.revoke("ann")) == 0
    assert site.connected().status() == 200
    with pytest.raises(TypeError, match="not a UUID"):
        asyncio.run(site.sign_in.revoke(uuid.uuid4()))


def test_an_ended_grant_stops_on_other_workers_within_30_seconds(make, store, site, clock):
    agent, other = site.connected(), make(store).http()
    assert agent.status(at=other) == agent.status() == 200
    asyncio.run(site.sign_in.revoke("ann"))
    assert agent.status() == 401
    clock.shift(29)
    assert agent.status(at=other) == 401


def test_a_read_with_a_seen_token_touches_no_database(site, clock):
    agent, statements = site.connected(), []

    def note(connection, cursor, statement, *rest):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        assert agent.status() == 200
        assert statements
        statements.clear()
        clock.shift(20)
        assert agent.call("me").value == {"name": "ann"}
        assert agent.status("not-one-of-ours") == 401
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert statements == []


def test_a_rotated_secret_key_signs_nobody_out(make, store):
    old, new = "o" * 32, "n" * 32
    agent = make(store, toa={"secret_key": old}).connected()
    first, page = agent.tokens["refresh_token"], agent.new_request().consent()
    successor = agent.refresh().json()["refresh_token"]
    both, only_new = (
        make(store, toa={"secret_key": keys}).http(cookies=agent.http.cookies) for keys in ([new, old], new)
    )
    assert "code" in page.allow(by=both).answer
    assert page.allow(by=only_new).status == 403
    agent.http = only_new
    assert agent.status() == 200
    assert agent.refresh(first).json()["refresh_token"] == successor


def test_what_else_the_token_endpoint_refuses(make):
    agent = make().connected()
    post, form = agent.http.post, agent.refresh_form()
    for grant_type in ("password", "client_credentials", "implicit"):
        assert error(agent.refresh(grant_type=grant_type)) == (400, "unsupported_grant_type")
    assert error(agent.refresh(client_id=[agent.client_id] * 2)) == (400, "invalid_request")
    assert error(post("/oauth/token", json=form)) == (400, "invalid_request")
    assert error(post("/oauth/token", params=form, data={"a": "b"})) == (400, "invalid_request")
    assert error(agent.http.get("/oauth/token", params=form)) == (405, "invalid_request")
    assert error(post("/oauth/token", data=form, auth=("another", ""))) == (400, "invalid_request")
    assert post("/oauth/token", data=agent.refresh_form(client_id=None), auth=(agent.client_id, "")).status_code == 200
    assert post("/oauth/token", data=form, headers={"authorization": "Basic ?a"}).status_code == 200
