"""Who gets in at /mcp, and what a token may see and call."""

import base64
import dataclasses
import json
import logging
import time
from datetime import timedelta

import limits
import pytest
from fastapi import FastAPI, Response
from fastapi.testclient import TestClient
from fastmcp.server.auth.providers.jwt import JWTVerifier, StaticTokenVerifier
from fastmcp.server.middleware import Middleware
from joserfc import jwk, jwt

from fastapi_toa import ConfigurationError, OAuth, SignedToken, TokenExchange, tool
from fastapi_toa.testing import LocalIssuer
from tests.support.oauth import API, RESOURCE, SECRET, claims_of, protected
from tests.support.wire import Wire, bearer, record_requests, request

WELL_KNOWN = "/.well-known/oauth-protected-resource"
BOTH = ["orders:read", "orders:write"]


def test_a_401_leads_to_the_public_metadata(app, issuer):
    wire = protected(app, issuer.url)
    seen = record_requests(app)
    for reply in (wire.mcp("tools/list"), wire.http.get("/mcp")):
        assert (reply.status_code, reply.json()["code"]) == (401, "token_required")
        assert reply.headers["www-authenticate"] == (
            f'Bearer resource_metadata="http://testserver{WELL_KNOWN}/mcp", scope="orders:read orders:write"'
        )
    for path in (WELL_KNOWN, f"{WELL_KNOWN}/mcp"):
        document = wire.http.get(path, headers={"host": "elsewhere.example"}).json()
        assert (document["resource"], document["authorization_servers"]) == (RESOURCE, [issuer.url])
        assert document["scopes_supported"] == BOTH
    assert seen == []


@pytest.mark.parametrize("deployment", ["prefix kept", "prefix stripped", "mount"])
def test_under_a_prefix_the_challenge_names_an_address_that_is_served(app, issuer, deployment):
    resource = "https://public.example/shop/mcp"
    protected(app, issuer.url, resource=resource)
    parent = FastAPI()
    parent.mount("/shop", app)
    http = TestClient(parent) if deployment == "mount" else TestClient(app, root_path="/shop")
    wire = Wire(http, "" if deployment == "prefix stripped" else "/shop")
    address = wire.mcp("tools/list").headers["www-authenticate"].split('"')[1]
    assert address == f"https://public.example/shop{WELL_KNOWN}/mcp"
    assert http.get(address.replace("https://public.example/shop", wire.prefix)).json()["resource"] == resource
    assert wire.tool("whoami", headers=bearer(issuer.token(aud=resource))).status == 200


def resigned(token, key, algorithm):
    header = json.loads(base64.urlsafe_b64decode(token.split(".")[0] + "=="))
    return jwt.encode(header | {"alg": algorithm}, claims_of(token), key)


def unsigned(token):
    return base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=") + f".{token.split('.')[1]}."


BAD_TOKENS = {
    "for the REST API": lambda issuer: issuer.token(aud=API),
    "for a longer path": lambda issuer: issuer.token(aud=f"{RESOURCE}/x"),
    "no audience": lambda issuer: issuer.token(aud=None),
    "no expiry": lambda issuer: issuer.token(exp=None),
    "expiry as text": lambda issuer: issuer.token(exp="never"),
    "expired": lambda issuer: issuer.token(expires_in=-1),
    "not yet valid": lambda issuer: issuer.token(nbf=int(time.time()) + 600),
    "another issuer": lambda issuer: issuer.token(iss="https://other.example"),
    "no issuer": lambda issuer: issuer.token(iss=None),
    "nobody": lambda issuer: issuer.token(sub=None, client_id=None),
    "a client and no subject": lambda issuer: issuer.token(sub=None),
    "an empty subject": lambda issuer: issuer.token(sub=""),
    "malformed chain": lambda issuer: issuer.token(act="agent"),
    "bound to a key": lambda issuer: issuer.token(cnf={"jkt": "x"}),
    "another key": lambda issuer: resigned(issuer.token(), jwk.generate_key("RSA", 2048), "RS256"),
    "HMAC": lambda issuer: resigned(issuer.token(), jwk.import_key(SECRET, "oct"), "HS256"),
    "unsigned": lambda issuer: unsigned(issuer.token()),
    "an API key": lambda issuer: "sk-123",
    "a header that is a list": lambda issuer: "WyJhbGciXQ.e30.e30",
}


@pytest.mark.parametrize("make", BAD_TOKENS.values(), ids=BAD_TOKENS)
def test_a_bad_token_is_401_and_nothing_runs(app, issuer, make):
    wire, seen = protected(app, issuer.url), record_requests(app)
    reply = wire.tool_reply("whoami", headers=bearer(make(issuer)))
    assert (reply.status_code, reply.json()["code"], seen) == (401, "invalid_token", [])
    assert 'error="invalid_token"' in reply.headers["www-authenticate"]


def test_a_good_token_counts_only_as_the_one_bearer_credential(app, issuer):
    wire, seen, token = protected(app, issuer.url), record_requests(app), issuer.token()
    for headers in ({"x-api-key": token}, {"cookie": f"access_token={token}"}, {"authorization": f"Basic {token}"}):
        assert wire.tool_reply("whoami", headers=headers).status_code == 401
    assert wire.tool_reply("whoami", query={"access_token": token}).status_code == 401
    twice = [("authorization", f"Bearer {token}")] * 2
    assert wire.http.post("/mcp", json=request("tools/list"), headers=twice).status_code == 401
    assert seen == []
    assert wire.tool("whoami", headers={"authorization": f"bearer {token}"}).status == 200


def test_a_token_seen_before_still_expires(app, issuer):
    wire = protected(app, issuer.url)
    wire.tool("whoami", headers=bearer(issuer.token()))
    expiry = time.time() + 2
    headers = bearer(issuer.token(exp=expiry))
    assert wire.tool_reply("whoami", headers=headers).status_code == 200
    time.sleep(max(expiry - time.time(), 0))
    assert wire.tool_reply("whoami", headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("audience", "settings"),
    [("HTTP://TestServer/mcp/", {}), ([API, RESOURCE], {}), ("api://guid", {"audiences": ["api://guid"]})],
)
def test_audiences(app, issuer, audience, settings):
    wire = protected(app, issuer.url, **settings)
    assert wire.tool("whoami", headers=bearer(issuer.token(aud=audience))).status == 200


@pytest.mark.parametrize("engine", [False, True])
def test_the_agents_token_reaches_neither_the_app_nor_a_log(app, issuer, caplog, engine):
    caplog.set_level(logging.DEBUG)
    scopes = []

    @app.middleware("http")
    async def keep(request, call_next):
        scopes.append(repr(dict(request.scope)) + " ".join(request.headers.values()))
        return await call_next(request)

    wire = protected(app, issuer.url, forward_headers=["X-Tenant"])
    wire.toa.mcp.middleware += [Middleware()] * engine
    token = issuer.token("alice", scopes=["orders:read"], actors=["planner"])
    extra = {"cookie": "s=1", "x-api-key": "k", "x-tenant": "t", "x-forwarded-for": "192.0.2.1", "traceparent": "p"}
    shown = wire.tool("whoami", headers=bearer(token) | extra, query={"key": "k"}).value
    wire.tools(headers=bearer(token))
    assert set(shown["headers"]) == {
        "accept-encoding",
        "host",
        "user-agent",
        "authorization",
        "x-tenant",
        "x-forwarded-for",
        "traceparent",
    }
    assert shown["query"] == ""
    assert shown["caller"] == {
        "subject": "alice",
        "client_id": "agent",
        "actors": ["planner"],
        "unattended": False,
        "scopes": ["orders:read"],
    }
    assert len(scopes) == 2
    assert token.split(".")[2] not in caplog.text + str(scopes)


def test_rest_and_rpc_have_no_caller_and_keep_their_own_credentials(app, issuer):
    wire = protected(app, issuer.url)
    assert wire.http.get("/whoami").json()["caller"] is None
    shown = wire.procedure("whoami.GET", headers=bearer("own")).value
    assert (shown["caller"], shown["headers"]["authorization"]) == (None, "Bearer own")


@pytest.mark.parametrize(
    ("subject", "scopes", "settings", "tools"),
    [
        ("staff", [], {}, {"whoami"}),
        ("staff", ["orders:read"], {}, {"whoami", "read_orders"}),
        ("staff", ["orders:write"], {}, {"whoami", "place_order", "refund"}),
        ("alice", BOTH, {}, {"whoami", "read_orders", "place_order"}),
        ("alice", ["orders:read"], {"read_scope": "read"}, {"read_orders"}),
        ("alice", ["read"], {"read_scope": "read"}, {"whoami"}),
        ("alice", ["all"], {"implies": {"all": ["o"], "o": ["orders:read", "all"]}}, {"whoami", "read_orders"}),
    ],
)
def test_a_token_is_listed_what_it_can_call_and_no_more(app, issuer, subject, scopes, settings, tools):
    wire, headers = protected(app, issuer.url, **settings), bearer(issuer.token(subject, scopes=scopes))
    assert set(wire.tools(headers=headers)) == tools
    everything = ("whoami", "read_orders", "place_order", "refund")
    assert {name for name in everything if wire.tool(name, headers=headers).status == 200} == tools


@pytest.mark.parametrize("write_scope", [None, "write"])
def test_a_writing_tool_with_no_scope(app, issuer, caplog, write_scope):
    app.post("/bare")(tool(name="bare")(lambda: 1))
    wire, seen = protected(app, issuer.url, write_scope=write_scope), record_requests(app)
    outcome = wire.tool("bare", headers=bearer(issuer.token()))
    assert ("bare (POST /bare) writes and needs no scope" in caplog.text) == (write_scope is None)
    if write_scope:
        assert (outcome.problem["code"], outcome.problem["required_scopes"], seen) == (
            "insufficient_scope",
            ["write"],
            [],
        )


def test_step_up(app, issuer):
    wire, headers = protected(app, issuer.url, step_up=True), bearer(issuer.token("alice"))
    assert wire.http.get(WELL_KNOWN).json()["scopes_supported"] == ["orders:read"]
    # No scope would make Alice staff, so the refund stays hidden.
    assert set(wire.tools(headers=headers)) == {"whoami", "read_orders", "place_order"}
    reply = wire.tool_reply("place_order", headers=headers, meta={"progressToken": 1})
    assert (reply.status_code, reply.json()["code"]) == (403, "insufficient_scope")
    assert reply.headers["www-authenticate"] == (
        f'Bearer resource_metadata="http://testserver{WELL_KNOWN}/mcp", '
        'error="insufficient_scope", scope="orders:write"'
    )


LAYOUTS = {
    "Auth0": ({"sub": "auth0|1", "azp": "app", "scope": "a b"}, {"sub": "app@clients"}),
    "Keycloak": (
        {"sub": "f81d", "azp": "app", "scope": "a b", "preferred_username": "alice"},
        {"preferred_username": "service-account-app"},
    ),
    "Entra v2": ({"sub": "AAAA", "azp": "app", "scp": "a b"}, {"idtyp": "app"}),
    "Entra v1": ({"sub": "AAAA", "appid": "app", "scp": "a b", "idtyp": "user"}, {"idtyp": "app"}),
    "Okta": ({"sub": "alice@example.com", "cid": "app", "scp": ["a", "b"]}, {"sub": "app"}),
    "Keycloak without profile": ({"sub": "f81d", "azp": "app", "scope": "a b"}, {"clientHost": "192.0.2.1"}),
    "Keycloak by address": ({"sub": "f81d", "azp": "app", "scope": "a b"}, {"clientAddress": "192.0.2.1"}),
}


@pytest.mark.parametrize(("user", "machine"), LAYOUTS.values(), ids=LAYOUTS)
def test_claim_layouts(app, issuer, user, machine):
    wire = protected(app, issuer.url)
    for claims, unattended in [(user, False), (user | machine, True)]:
        token = issuer.token(**{"client_id": None, "scope": None} | claims)
        caller = wire.tool("whoami", headers=bearer(token)).value["caller"]
        assert (caller["client_id"], caller["scopes"], caller["unattended"]) == ("app", ["a", "b"], unattended)


@pytest.mark.parametrize(
    ("claims", "settings"),
    [
        ({"client_id": "robot"}, {"step_up": True}),
        ({"client_id": "next", "actors": ["next", "robot"]}, {}),
        ({"bot": True}, {"is_unattended": lambda claims: "bot" in claims}),
    ],
)
def test_an_unattended_agent_neither_sees_nor_calls_a_person_only_tool(app, issuer, claims, settings):
    wire, headers = protected(app, issuer.url, **settings), bearer(issuer.token("robot", scopes=BOTH, **claims))
    assert set(wire.tools(headers=headers)) == {"whoami", "read_orders", "place_order"}
    assert wire.tool("refund", headers=headers).problem["code"] == "person_required"


@pytest.mark.parametrize(
    ("claims", "settings", "code"),
    [
        ({"actors": list("abc")}, {}, None),
        ({"actors": list("abcd")}, {}, "delegation_too_deep"),
        ({"actors": ["a"]}, {"max_chain_depth": 0}, "delegation_too_deep"),
        ({"auth_time": 1}, {}, None),
        ({"actors": ["a"], "auth_time": 1}, {}, "delegation_too_old"),
        ({"actors": ["a"], "iat": None}, {}, "delegation_too_old"),
        ({"actors": ["a"], "iat": time.time() - 120}, {}, None),
        ({"actors": ["a"], "iat": time.time() - 120}, {"max_chain_age": timedelta(minutes=1)}, "delegation_too_old"),
    ],
)
def test_chains(app, issuer, claims, settings, code):
    reply = protected(app, issuer.url, **settings).tool_reply("whoami", headers=bearer(issuer.token(**claims)))
    status = {None: 200, "delegation_too_deep": 403, "delegation_too_old": 403}[code]
    assert (reply.status_code, reply.json().get("code")) == (status, code)
    assert ('error="invalid_token"' in reply.headers.get("www-authenticate", "")) == (code == "delegation_too_old")


@pytest.mark.parametrize(
    "key_of",
    [lambda request: request.client.host, lambda request: claims_of(request.headers["authorization"][7:])["sub"]],
    ids=["address", "subject"],
)
def test_tool_calls_and_rest_share_a_bucket(app, issuer, key_of):
    limiter = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())

    @app.middleware("http")
    async def limit(request, call_next):
        if limiter.hit(limits.parse("3/hour"), key_of(request)):
            return await call_next(request)
        return Response(status_code=429, headers={"Retry-After": "60"})

    wire = protected(app, issuer.url)
    rest = bearer(issuer.token("alice", aud=API))
    assert wire.http.get("/whoami", headers=rest).status_code == 200
    assert [wire.tool("whoami", headers=bearer(issuer.token("alice"))).status for _ in range(3)] == [200, 200, 429]
    assert wire.tool_reply("whoami", headers=bearer(issuer.token("alice"))).headers["retry-after"] == "60"
    assert wire.http.get("/whoami", headers=rest).status_code == 429


@pytest.mark.parametrize("engine", [False, True])
def test_one_log_record_for_each_call_and_each_refusal(app, issuer, caplog, engine):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    wire = protected(app, issuer.url, origins=["https://friend.example"])
    server = wire.toa.mcp
    server.middleware += [Middleware()] * engine
    server.tool(lambda: 1, name="by_hand")
    headers = bearer(issuer.token("alice\nforged", scopes=["orders:write"]))
    wire.tools(headers=headers)
    for name in ("place_order", "refund", "read_orders", "by_hand", "nothing"):
        wire.tool_reply(name, {"note": "private"} if name == "place_order" else {}, headers=headers)
    wire.tool_reply("whoami", headers=headers | {"mcp-name": "other"})
    wire.tool_reply("whoami", headers=bearer(issuer.token("bob", actors=list("abcd"))))
    wire.tool_reply("whoami", headers=bearer("junk"))
    wire.tool_reply("whoami", headers=headers | {"origin": "https://other.example"})
    records = [record for record in caplog.records if record.name == "fastapi_toa.audit"]
    alice = "alice\nforged", "agent"
    assert [(each.subject, each.client, each.tool, each.outcome) for each in records] == [
        (*alice, "place_order", "ok"),
        (*alice, "refund", "forbidden"),
        (*alice, "read_orders", "insufficient_scope"),
        (*alice, "by_hand", "ok"),
        (*alice, "nothing", "unknown_tool"),
        (*alice, "whoami", "invalid_request"),
        ("bob", "agent", None, "delegation_too_deep"),
        (None, None, None, "invalid_token"),
        (None, None, None, "origin_not_allowed"),
    ]
    assert not any("private" in each.getMessage() or "\n" in each.getMessage() for each in records)


def test_a_rule_of_the_operators_that_raises_lets_nobody_in(app, issuer):
    wire = protected(app, issuer.url, is_unattended=lambda claims: claims["absent"])
    assert wire.tool_reply("whoami", headers=bearer(issuer.token())).json()["code"] == "internal_server_error"


class TestChosenVerifier:
    def test_our_rules_hold_whatever_it_checked(self, app, issuer):
        wire = protected(app, issuer.url, verifier=JWTVerifier(jwks_uri=f"{issuer.url}/jwks"))
        for claims in ({"exp": None}, {"aud": API}, {"iss": "https://other.example"}):
            assert wire.tool_reply("whoami", headers=bearer(issuer.token(**claims))).status_code == 401
        assert wire.tool_reply("whoami", headers=bearer("junk")).status_code == 401
        caller = wire.tool("whoami", headers=bearer(issuer.token(client_id=None))).value["caller"]
        assert (caller["client_id"], caller["unattended"]) == (None, False)

    def test_opaque_tokens(self, app, issuer):
        facts = {"client_id": "c", "sub": "alice", "iss": issuer.url, "aud": RESOURCE, "scopes": ["orders:read"]}
        verifier = StaticTokenVerifier({"opaque": facts | {"expires_at": int(time.time()) + 600}})
        wire = protected(app, issuer.url, verifier=verifier)
        assert wire.tool("read_orders", headers=bearer("opaque")).value["sub"] == "alice"
        verifier.tokens.clear()
        assert wire.tool_reply("read_orders", headers=bearer("opaque")).status_code == 401

    def test_an_outage_is_503(self, app):
        with LocalIssuer() as gone:
            token = gone.token()
        wire = protected(app, gone.url, verifier=JWTVerifier(jwks_uri=f"{gone.url}/jwks"))
        assert wire.tool_reply("whoami", headers=bearer(token)).status_code == 503


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        ("also the MCP endpoint's", {"exchange": SignedToken(SECRET, audience=RESOURCE)}),
        ("also the MCP endpoint's", {"exchange": TokenExchange("id", "secret", resource=f"{RESOURCE}/")}),
        ("also the MCP endpoint's", {"exchange": TokenExchange("id", "secret", audience="a"), "audiences": ["a"]}),
        ("cannot sign RS256", {"exchange": SignedToken(SECRET, algorithm="RS256")}),
        ("empty key", {"exchange": SignedToken("")}),
        ("exchange= takes", {"exchange": "token"}),
        ("full URL", {"resource": "/mcp"}),
        ("never passed to the app", {"forward_headers": ["Authorization"]}),
        ("needs audience=", {"exchange": TokenExchange("id", "secret", on_behalf_of=True)}),
        ("cannot contain a space", {"scope_prefix": "api://my shop/"}),
        ("timedelta", {"max_chain_age": 60}),
    ],
)
def test_mistakes(app, message, settings):
    with pytest.raises(ConfigurationError, match=message):
        app.include_toa(oauth=OAuth(**{"resource": RESOURCE, "issuer": API, "exchange": None} | settings))


def test_the_public_class_has_only_its_settings():
    settings = {field.name for field in dataclasses.fields(OAuth)}
    assert {name for name in dir(OAuth) if not name.startswith("_")} <= settings
