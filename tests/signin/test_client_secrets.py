"""Clients with a secret, registered or declared, and declared clients without PKCE."""

import asyncio
import base64
import hashlib
from datetime import timedelta
from urllib.parse import quote, quote_plus

import pytest

from fastapi_toa import ConfigurationError
from fastapi_toa.signin.store import clients
from fastapi_toa.testing import SignedInClient
from tests.support.signin import BASIC, CALLBACK, CLIENT_SECRET, PASSWORDS, POST, declared, error, rows_in, visit

REFUSED = (401, "invalid_client")
INVALID = (400, "invalid_grant")
NO_PKCE = {"code_challenge": None, "code_challenge_method": None}
NEW_SECRET = "the secret that replaces the first one"


def register(site, **metadata):
    return site.http().post("/oauth/register", json={"redirect_uris": [CALLBACK]} | metadata).json()


def grants(site):
    return sorted((grant.subject, sorted(grant.scopes)) for grant in asyncio.run(site.sign_in.grants()))


def impostor_of(agent, site, **options):
    """Someone who has an agent's id, verifier and tokens."""
    impostor = site.agent(client_id=agent.client_id, **options)
    impostor.verifier, impostor.tokens = agent.verifier, agent.tokens
    return impostor


@pytest.mark.parametrize("method", [BASIC, POST])
def test_registration_issues_a_secret_and_stores_its_hash(make, store, method):
    registered = register(make(store), token_endpoint_auth_method=method, client_secret="my own choice")
    secret, stored = registered["client_secret"], repr(rows_in(store))
    assert (registered["token_endpoint_auth_method"], registered["client_secret_expires_at"]) == (method, 0)
    assert (secret.startswith("toa_cs_"), len(secret)) == (True, 50)
    assert (secret in stored, hashlib.sha256(secret.encode()).hexdigest() in stored) == (False, True)


def test_a_client_that_asks_for_no_secret_stays_public(site):
    for metadata in [{}, *({"token_endpoint_auth_method": each} for each in ("none", None, [BASIC], {}))]:
        registered = register(site, **metadata)
        assert (registered["token_endpoint_auth_method"], "client_secret" in registered) == ("none", False)


@pytest.mark.parametrize("method", [BASIC, POST])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_missing_or_wrong_secret_spends_and_ends_nothing(make, store, method, is_declared):
    site = make(store, clients=[declared()], refresh_grace=timedelta(0))
    agent = site.declared_agent(method=method) if is_declared else site.agent(method=method)
    hashed = hashlib.sha256(agent.secret.encode()).hexdigest()
    wrong_secrets = [None, agent.secret[:-1], agent.secret + "é", hashed, site.agent(method=method).secret]

    def assert_refused(send):
        for secret in wrong_secrets:
            reply = send(impostor_of(agent, site, method=method, secret=secret))
            assert (error(reply), reply.headers["www-authenticate"]) == (REFUSED, 'Basic realm="OAuth clients"')

    code = agent.code()
    assert_refused(lambda impostor: impostor.redeem(code))
    assert agent.redeem(code).status_code == 200
    first = agent.tokens["refresh_token"]
    assert_refused(lambda impostor: impostor.refresh())
    assert agent.refresh().status_code == 200
    # With the secret, the first three would each end the grant.
    assert_refused(lambda impostor: impostor.redeem(code))
    assert_refused(lambda impostor: impostor.refresh(first))
    assert_refused(lambda impostor: impostor.revoke())
    assert_refused(lambda impostor: impostor.revoke("unknown"))
    assert error(agent.http.post("/oauth/revoke", data={"token": first})) == REFUSED
    assert error(agent.http.post("/oauth/token", data=agent.refresh_form(client_id=None))) == REFUSED
    assert error(site.agent().refresh(first)) == error(site.agent().revoke(first)) == INVALID

    agent.method = BASIC if method == POST else POST
    assert agent.refresh().status_code == agent.status() == 200
    assert (agent.revoke().status_code, agent.status()) == (200, 401)
    assert rows_in(store)["toa_confidential_grants"] == []


def test_the_ways_in_which_clients_send_a_secret(make):
    agent = make(clients=[declared(id="co.pilot~1")]).declared_agent(client_id="co.pilot~1").connect()

    def status(basic=None, query=None, **form):
        headers = {"authorization": b"basic " + base64.b64encode(basic.encode())} if basic else {}
        reply = agent.http.post("/oauth/token", data=agent.refresh_form(**form), headers=headers, params=query)
        return reply.status_code

    for spelling in (CLIENT_SECRET, quote_plus(CLIENT_SECRET), quote(CLIENT_SECRET, safe="")):
        assert status(f"co.pilot~1:{spelling}") == status(f"co%2Epilot%7E1:{spelling}", client_id=None) == 200
    right = f"co.pilot~1:{CLIENT_SECRET}"
    assert status(right, client_secret=CLIENT_SECRET) == status("co.pilot~1:", client_secret=CLIENT_SECRET) == 200
    assert status(right, client_secret="wrong") == status("co.pilot~1:wrong", client_secret=CLIENT_SECRET) == 401
    assert status("co.pilot~1") == status(client_secret="") == status(query={"client_secret": CLIENT_SECRET}) == 401
    assert status(client_secret=quote_plus(CLIENT_SECRET)) == status(client_id=None, client_secret=CLIENT_SECRET) == 401
    assert status(right, client_id="another") == status(client_secret=[CLIENT_SECRET] * 2) == 400


def test_a_registration_that_was_evicted_during_consent_still_needs_its_secret(make, store, monkeypatch):
    monkeypatch.setattr(clients, "MAX_UNUSED_CLIENTS", 1)
    site = make(store)
    agent = site.agent(method=POST)
    page = agent.consent()
    site.agent()
    assert (agent.page().status, error(agent.refresh("any"))) == (400, REFUSED)
    code = page.allow().answer["code"]
    assert (error(impostor_of(agent, site).redeem(code)), agent.redeem(code).status_code) == (REFUSED, 200)


def test_a_secret_does_not_excuse_a_client_from_pkce(make):
    site = make(clients=[declared()])
    assert site.agent(method=POST).page(**NO_PKCE).status == 400
    assert site.declared_agent().page(**NO_PKCE).answer["error"] == "invalid_request"


def test_a_grant_holds_only_at_its_own_resource(make, store):
    ours, theirs = (make(store, origin=f"https://{name}.example.com", clients=[declared()]) for name in ("a", "b"))
    for agent, refusal in ((ours.declared_agent(), INVALID), (ours.agent(method=POST), REFUSED)):
        elsewhere = impostor_of(agent.connect(), theirs, secret=agent.secret)
        assert (error(elsewhere.refresh()), elsewhere.status()) == (refusal, 401)
        elsewhere.revoke()
        assert agent.refresh().status_code == 200
    assert theirs.declared_agent().connect().status() == 200


@pytest.mark.parametrize(
    ("secret", "callback", "standing"),
    [
        (CLIENT_SECRET, CALLBACK, "Verified by Corner Shop"),
        (None, CALLBACK, "Verified by Corner Shop"),
        (CLIENT_SECRET, "http://127.0.0.1/back", "Verified by Corner Shop"),
        (None, "http://127.0.0.1/back", "Not verified"),
    ],
)
def test_a_declared_client_is_verified_and_needs_no_registration(make, secret, callback, standing):
    site = make(registration=False, clients=[declared(secret=secret, redirect_uris=callback)])
    agent = site.declared_agent(secret=secret, redirect_uri=callback)
    assert f"Copilot {standing}" in agent.consent().text
    assert agent.page(redirect_uri="https://other.example/back").status == 400
    assert agent.connect().refresh().status_code == 200
    assert f"Copilot {standing}" in visit(agent.http, "/oauth/grants").text
    with SignedInClient(site.app, "bob", PASSWORDS["bob"]) as client:
        assert client.call_tool("me") == {"name": "bob"}


def test_registering_with_a_secret_verifies_nobody(site):
    assert "Helper Not verified" in site.agent(method=POST).consent().text


@pytest.fixture
def deploy(make, store):
    """Restarts the app with other declared clients, and points an agent at it."""

    def deploy(agent, *clients):
        agent.http = make(store, clients=clients).http(cookies=agent.http.cookies)

    return deploy


def test_a_secret_is_rotated_with_a_list(make, store, deploy):
    agent = make(store, clients=[declared()]).declared_agent().connect()
    deploy(agent, declared(secret=[NEW_SECRET, CLIENT_SECRET]))
    for agent.secret in (CLIENT_SECRET, NEW_SECRET):
        assert agent.refresh().status_code == 200
    deploy(agent, declared(secret=NEW_SECRET))
    assert agent.refresh().status_code == 200
    agent.secret = CLIENT_SECRET
    assert error(agent.refresh()) == REFUSED


@pytest.mark.parametrize("secret", [CLIENT_SECRET, None])
def test_a_removed_client_gets_no_more_tokens(make, store, deploy, secret):
    agent = make(store, clients=[declared(secret=secret)]).declared_agent(secret=secret).connect()
    page = agent.new_request().consent()
    deploy(agent)
    code = page.allow(by=agent.http).answer["code"]
    for agent.secret in (CLIENT_SECRET, None):
        assert error(agent.refresh()) == error(agent.redeem(code)) == REFUSED
    assert (agent.page().status, rows_in(store)["toa_clients"]) == (400, [])


def test_a_grant_that_needed_a_secret_never_works_without_one(make, store, deploy):
    agent = make(store, clients=[declared(secret=None)]).declared_agent(secret=None).connect()
    deploy(agent, declared())
    assert error(agent.refresh()) == REFUSED
    agent.secret = CLIENT_SECRET
    assert agent.refresh().status_code == 200
    code = agent.code()

    deploy(agent, declared(secret=None))
    for agent.secret in (CLIENT_SECRET, None):
        assert error(agent.refresh()) == error(agent.redeem(code)) == error(agent.revoke()) == REFUSED
    assert error(agent.http.post("/oauth/revoke", data={"token": agent.tokens["access_token"]})) == REFUSED

    deploy(agent, declared())
    agent.secret = CLIENT_SECRET
    assert agent.refresh().status_code == agent.redeem(code).status_code == 200


def test_a_code_without_pkce_is_void_once_pkce_is_required(make, store, deploy):
    agent = make(store, clients=[declared(pkce=False)]).declared_agent()
    code = agent.code(**NO_PKCE)
    deploy(agent, declared())
    assert error(agent.redeem(code, code_verifier=None)) == INVALID


@pytest.fixture
def lenient(make):
    return make(clients=[declared(pkce=False, redirect_uris=[CALLBACK, f"{CALLBACK}2"])])


def test_without_a_challenge_a_verifier_is_refused(lenient):
    agent = lenient.declared_agent()
    code = agent.code(**NO_PKCE)
    assert error(agent.redeem(code)) == INVALID
    assert error(agent.redeem(code, code_verifier=None, redirect_uri=f"{CALLBACK}2")) == INVALID
    assert error(agent.redeem(code, code_verifier=None, redirect_uri=None)) == (400, "invalid_request")
    assert agent.redeem(code, code_verifier="").status_code == agent.status() == 200


def test_a_challenge_that_was_sent_is_checked(lenient):
    agent = lenient.declared_agent()
    for fault in ({"code_challenge": None}, {"code_challenge_method": None}, {"code_challenge_method": "plain"}):
        assert agent.page(**fault).answer["error"] == "invalid_request"
    code = agent.code()
    assert error(agent.redeem(code, code_verifier=None)) == (400, "invalid_request")
    assert (error(agent.redeem(code, code_verifier="a" * 43)), agent.redeem(code).status_code) == (INVALID, 200)


def test_without_a_challenge_each_state_has_its_own_grant(lenient):
    assert "state is required" in lenient.declared_agent().page(state=None, **NO_PKCE).answer["error_description"]
    agents = {state: lenient.declared_agent() for state in ("ann 1", "ann 2", "bob 1")}
    codes = {state: agent.code(state[:3], state=state, **NO_PKCE) for state, agent in agents.items()}
    for state, agent in agents.items():
        agent.redeem(codes[state], code_verifier=None)
        assert agent.call("me").value == {"name": state[:3]}
    agents["ann 1"].revoke()
    assert [agent.status() for agent in agents.values()] == [401, 200, 200]


def test_without_a_challenge_a_request_still_has_one_grant_and_one_user(lenient):
    agent, bobs = lenient.declared_agent(), lenient.declared_agent()
    page, second_tab, bobs_page = agent.consent(**NO_PKCE), agent.consent(**NO_PKCE), bobs.consent("bob", **NO_PKCE)
    wider, narrower = page.allow().answer["code"], second_tab.allow(scope=["read"]).answer["code"]
    assert error(agent.redeem(wider, code_verifier=None)) == INVALID
    assert agent.redeem(narrower, code_verifier=None).json()["scope"] == "read"

    assert (bobs_page.allow().answer["error"], bobs.page(**NO_PKCE).status) == ("access_denied", 409)
    assert grants(lenient) == [("ann", ["read"])]

    after_back = agent.page(**NO_PKCE)
    assert "You have already allowed this" in after_back.text
    assert (after_back.allow(scope=["read", "write"]).location, grants(lenient)) == (None, [("ann", ["read", "write"])])
    after_back.submit(decision="deny")
    assert (grants(lenient), error(agent.refresh())) == ([], INVALID)


@pytest.mark.parametrize(
    ("cause", "faults"),
    [
        ("secret takes", [{"secret": each} for each in ("", "s" * 31, "s" * 32 + "\n", "é" * 32, b"s" * 32, 5)]),
        ("secret takes", [{"secret": each} for each in ([], ["s" * 32, "short"], ["s" * 32, None])]),
        ("id takes", [{"id": each} for each in ("", None, "a:b", "https://claude.ai/client", "a" * 32, "0" * 64)]),
        ("name=", [{"name": " "}, {"name": None}]),
        ("redirect_uris takes", [{"redirect_uris": each} for each in ([], None, ["http://agent.example/back"])]),
        ("pkce takes", [{"pkce": "false"}, {"pkce": None}]),
        ("needs a secret", [{"pkce": False, "secret": None}]),
    ],
)
def test_a_declaration_that_is_refused(cause, faults):
    for fault in faults:
        with pytest.raises(ConfigurationError, match=cause):
            declared(**fault)


def test_a_list_of_clients_that_is_refused(make):
    for given, cause in (([declared()] * 2, "'copilot' twice"), (declared(), "a list"), (["copilot"], "a list")):
        with pytest.raises(ConfigurationError, match=cause):
            make(clients=given)
