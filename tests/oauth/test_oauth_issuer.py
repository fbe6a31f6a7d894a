"""Keys and token exchange, against an issuer that rotates, fails and misbehaves on cue."""

import base64
import logging
import time

import anyio
import httpx2
import jose.jwt
import pytest
from fastapi.responses import JSONResponse
from joserfc import jwk

from fastapi_toa import SignedToken, TokenExchange
from fastapi_toa.oauth import cache
from tests.support.oauth import API, SECRET, claims_of, protected
from tests.support.paths import use_engine
from tests.support.programs import wait_until
from tests.support.wire import bearer, mcp_request, record_requests, request

EXCHANGE = TokenExchange("gate way", "s:cret", resource=API)


def status(wire, token):
    return wire.tool_reply("whoami", headers=bearer(token)).status_code


def shown_token(wire, token):
    return wire.tool("whoami", headers=bearer(token)).value["backwards"][::-1][7:]


@pytest.mark.parametrize(
    ("algorithm", "kind"), [("RS256", ("RSA", 2048)), ("PS384", ("RSA", 2048)), ("Ed25519", ("OKP", "Ed25519"))]
)
def test_rotation_to_any_algorithm(app, scripted, algorithm, kind):
    wire, old = protected(app, scripted.url), scripted.token()
    assert status(wire, old) == 200
    scripted.keys = [jwk.generate_key(*kind, auto_kid=True)]
    assert (status(wire, scripted.token(algorithm=algorithm)), status(wire, old)) == (200, 401)


def test_a_flood_of_unknown_key_ids_is_no_flood_of_fetches(app, scripted):
    wire = protected(app, scripted.url)
    tokens = [scripted.token(jwk.generate_key("EC", "P-256", auto_kid=True)) for _ in range(60)]
    began = time.monotonic()
    assert {status(wire, token) for token in tokens} == {401}
    assert scripted.requests.count("/jwks") <= 3 * (1 + (time.monotonic() - began) // 5)
    assert status(wire, scripted.token()) == 200


def test_an_outage_is_503_and_known_keys_keep_working(app, scripted):
    wire, seen = protected(app, scripted.url), record_requests(app)
    scripted.is_down = True
    reply = wire.tool_reply("whoami", headers=bearer(scripted.token()))
    assert (reply.status_code, reply.json()["code"], seen) == (503, "issuer_unavailable", [])
    assert int(reply.headers["retry-after"]) >= 1
    scripted.is_down = False
    assert status(wire, scripted.token()) == 200
    scripted.is_down = True
    new_key = jwk.generate_key("EC", "P-256", auto_kid=True)
    assert (status(wire, scripted.token(new_key)), status(wire, scripted.token())) == (503, 200)
    scripted.is_down = False
    scripted.keys.append(new_key)
    wait_until(lambda: status(wire, scripted.token(new_key)) == 200)


def test_metadata_of_another_issuer_is_not_trusted(app, scripted, caplog):
    wire, token = protected(app, scripted.url), scripted.token()
    scripted.url = "https://other.example/tenant"
    assert status(wire, token) == 503
    assert "Check OAuth(issuer=...)" in caplog.text


def test_signed_token(app, scripted):
    def claims(caller):
        return {"name": caller.subject.title(), "sub": "root", "scope": "admin", "exp": 2**40, "aud": "other"}

    exchange = SignedToken(SECRET, audience=API, issuer="gateway", claims=claims)
    wire = protected(app, scripted.url, exchange=exchange, implies={"a": ["b"]})
    expiry = int(time.time()) + 100
    token = shown_token(wire, scripted.token(scope="a", act={"sub": "planner"}, iat=time.time(), exp=expiry))
    signed = jose.jwt.decode(token, SECRET, algorithms=["HS256"], audience=API, issuer="gateway")
    assert (signed["sub"], signed["scope"], signed["exp"], signed["name"]) == ("alice", "a b", expiry, "Alice")
    assert signed["act"] == {"sub": "agent", "act": {"sub": "planner"}}
    assert claims_of(shown_token(wire, scripted.token(exp=2**40)))["exp"] <= time.time() + 300


def test_no_exchange_is_no_credential(app, scripted):
    assert shown_token(protected(app, scripted.url, exchange=None), scripted.token()) == ""


def test_token_exchange(app, scripted):
    wire, token = protected(app, scripted.url, exchange=EXCHANGE), scripted.token(scope="orders:read")
    assert [wire.tool("read_orders", headers=bearer(token)).value["sub"] for _ in range(2)] == ["alice"] * 2
    assert scripted.requests.count("/token") == 1
    assert base64.b64decode(scripted.client.removeprefix("Basic ")) == b"gate+way:s%3Acret"
    assert scripted.form == {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": token,
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "resource": API,
        "scope": "orders:read",
    }


def granting(**claims):
    return lambda issuer, form: JSONResponse({"access_token": issuer.token(**{"aud": API} | claims)})


def answering(document, status=200):
    return lambda issuer, form: JSONResponse(document | {"error_description": form["subject_token"]}, status)


@pytest.mark.parametrize(
    ("answer", "code", "cause"),
    [
        (answering({"error": "invalid_grant"}, 400), "exchange_refused", "invalid_grant"),
        (answering({"error": "invalid_client"}, 401), "exchange_failed", "invalid_client"),
        (answering({}), "exchange_failed", "no usable token"),
        (answering({"access_token": "a\r\nx-role: admin"}), "exchange_failed", "no usable token"),
        (answering({"access_token": "opaque", "scope": "admin"}), "exchange_failed", "added the scopes 'admin'"),
        (granting(scope="admin"), "exchange_failed", "added the scopes 'admin'"),
        (granting(scp=["admin"], header={"x5c": ["A" * 2000]}), "exchange_failed", "added the scopes 'admin'"),
        (granting(sub="root"), "exchange_failed", "another subject"),
        (
            lambda issuer, form: JSONResponse({"access_token": form["subject_token"]}),
            "exchange_failed",
            "endpoint itself",
        ),
        (answering({}, 503), "issuer_unavailable", "cannot be reached"),
    ],
)
def test_a_refused_or_failed_exchange_runs_nothing(app, scripted, caplog, answer, code, cause):
    caplog.set_level(logging.DEBUG, "fastapi_toa")
    wire, seen, token = protected(app, scripted.url, exchange=EXCHANGE), record_requests(app), scripted.token()
    works, scripted.answer = scripted.answer, lambda form: answer(scripted, form)
    listing, call = wire.mcp("tools/list", headers=bearer(token)), wire.tool_reply("whoami", headers=bearer(token))
    assert (listing.json()["code"], cause in listing.json()["detail"], seen) == (code, True, [])
    assert call.status_code == {"issuer_unavailable": 503, "exchange_refused": 401}.get(code, 200)
    assert code in call.text
    assert token not in listing.text + call.text + caplog.text
    scripted.answer = works
    assert wire.tool("whoami", headers=bearer(token)).status == 200


@pytest.mark.parametrize("engine", [False, True])
def test_a_batch_is_challenged_too_unless_a_result_would_be_lost(app, scripted, engine):
    wire, headers = use_engine(protected(app, scripted.url, exchange=EXCHANGE), engine), bearer(scripted.token())
    wire.toa.mcp.tool(lambda: "ran", name="needs_no_exchange")
    scripted.answer = lambda form: JSONResponse({"error": "invalid_grant"}, 400)
    call, listing = request("tools/call", {"name": "whoami"}), request("tools/list")
    for members in ([call], [listing, listing], [request("ping"), call, listing, call]):
        reply = wire.http.post("/mcp", json=members, headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (401, "exchange_refused")
        assert "resource_metadata=" in reply.headers["www-authenticate"]
    members = [request("tools/call", {"name": "needs_no_exchange"}), call]
    ran, refused = wire.http.post("/mcp", json=members, headers=headers).json()
    assert (ran["result"]["content"][0]["text"], refused["error"]["data"]["code"]) == ("ran", "exchange_refused")


@pytest.mark.parametrize("way", ["function", "signed"])
def test_no_exchange_may_add_a_scope(app, scripted, way):
    async def function(caller):
        return scripted.token(aud=API, scope="admin")

    exchange = function if way == "function" else SignedToken(SECRET, claims={"scopes": ["admin"]})
    wire = protected(app, scripted.url, exchange=exchange)
    assert "added the scopes" in wire.tool("whoami", headers=bearer(scripted.token())).problem["detail"]
    assert wire.tool("whoami", headers=bearer(scripted.token(scope="admin"))).status == 200


def test_a_token_with_a_certificate_chain(app, scripted):
    assert status(protected(app, scripted.url), scripted.token(header={"x5c": ["A" * 4000]})) == 200


def test_an_exchange_that_raises(app, scripted, caplog):
    async def exchange(caller):
        raise RuntimeError("hunter" + "2")

    problem = protected(app, scripted.url, exchange=exchange).tool("whoami", headers=bearer(scripted.token())).problem
    assert (problem["code"], "hunter2" in str(problem) + caplog.text) == ("exchange_failed", False)
    assert "The exchange raised RuntimeError" in caplog.text


def test_an_exchanged_token_is_kept_no_longer_than_it_lives(app, scripted):
    wire, token = protected(app, scripted.url, exchange=EXCHANGE), scripted.token()
    scripted.answer = lambda form: JSONResponse({"access_token": "opaque", "expires_in": 1})
    assert [shown_token(wire, token) for _ in range(2)] == ["opaque"] * 2
    assert scripted.requests.count("/token") == 2


@pytest.mark.anyio
async def test_calls_share_one_exchange_grants_do_not_and_the_cache_is_bounded(app, scripted, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 16)
    exchanges = []

    async def exchange(caller):
        exchanges.append(caller.claims["jti"])
        await anyio.sleep(0.05 if len(exchanges) <= 2 else 0)
        return f"for-{caller.claims['jti']}"

    protected(app, scripted.url, exchange=exchange)
    tokens = [scripted.token(jti=str(number)) for number in range(17)]
    post = mcp_request("tools/call", {"name": "whoami"})

    async def call(number):
        reply = await http.post("/mcp", json=post["json"], headers=post["headers"] | bearer(tokens[number]))
        assert reply.json()["result"]["structuredContent"]["backwards"][::-1] == f"Bearer for-{number}"

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test") as http:
        async with anyio.create_task_group() as tasks:
            for number in [0, 1] * 10:
                tasks.start_soon(call, number)
        assert (sorted(exchanges), scripted.requests.count("/jwks")) == (["0", "1"], 1)
        for number in [*range(1, 17), 0]:
            await call(number)
    assert exchanges.count("0") == 2
