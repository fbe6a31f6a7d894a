"""An issuer that fails is 503, which a client waits out, and never 401, which signs its user out."""

import time
from contextlib import ExitStack

import anyio
import httpx2
import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from fastmcp.server.auth import MultiAuth, RemoteAuthProvider, TokenVerifier
from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
from fastmcp.server.auth.providers.jwt import JWTVerifier, StaticTokenVerifier
from fastmcp.server.middleware import Middleware
from joserfc import jwk

import fastapi_toa.oauth.issuer
from fastapi_toa import TokenExchange
from fastapi_toa.oauth import exchange, gate, verification, verifiers
from tests.support.oauth import API, ScriptedIssuer, protected
from tests.support.programs import live
from tests.support.wire import bearer, mcp_request, record_requests, request

EXCHANGE = TokenExchange("gateway", "secret", resource=API)
BROKEN = {
    "404": JSONResponse({"detail": "Not Found"}, 404),
    "a page": HTMLResponse("<h1>Back soon</h1>"),
    "a firewall": HTMLResponse("<h1>Blocked</h1>", 403),
    "a redirect": Response(status_code=302, headers={"location": "/maintenance"}),
    "500": Response(status_code=500),
    "a list": JSONResponse([]),
    "too deep": Response("[" * 100_000),
}
BAD_KEY_SETS = {
    f"keys {keys!r}": JSONResponse({"keys": keys})
    for keys in (5, None, "abc", {"kty": "EC"}, [], [5, None, [], {"kty": []}, {"kty": "EC", "crv": 5, "x": 1, "y": 1}])
}


def keys_verifier(issuer, **options):
    return JWTVerifier(jwks_uri=f"{issuer.origin}/jwks", algorithm="ES256", **options)


def introspection(issuer, **options):
    url = f"{issuer.origin}/introspect"
    return IntrospectionTokenVerifier(introspection_url=url, client_id="gateway", client_secret="secret", **options)


def call(wire, token):
    return wire.tool_reply("whoami", headers=bearer(token))


def assert_outage(reply, why=None):
    assert (reply.status_code, reply.json()["code"]) == (503, "issuer_unavailable"), why
    assert int(reply.headers["retry-after"]) >= 1
    assert "www-authenticate" not in reply.headers


@pytest.mark.parametrize(
    ("path", "settings", "replies"),
    [
        ("/jwks", lambda issuer: {}, BROKEN | BAD_KEY_SETS),
        ("/jwks", lambda issuer: {"verifier": keys_verifier(issuer)}, BROKEN | BAD_KEY_SETS),
        (
            "/introspect",
            lambda issuer: {"verifier": introspection(issuer)},
            BROKEN | {"our secret": JSONResponse({"error": "invalid_client"}, 401), "no verdict": JSONResponse({})},
        ),
        (
            "/token",
            lambda issuer: {"exchange": EXCHANGE},
            BROKEN | {"busy": JSONResponse({"error": "temporarily_unavailable"}, 400)},
        ),
        ("/.well-known/oauth-authorization-server/tenant", lambda issuer: {}, BROKEN),
    ],
    ids=["keys", "a verifier's keys", "introspection", "exchange", "metadata"],
)
def test_a_broken_reply_is_an_outage(scripted, path, settings, replies):
    for name, reply in replies.items():
        scripted.replies[path] = reply
        app = FastAPI()
        wire, seen = protected(app, scripted.url, **settings(scripted)), record_requests(app)
        assert_outage(call(wire, scripted.token()), name)
        assert seen == []


@pytest.mark.parametrize("url", [5, "nowhere", "http://127.0.0.1:99999/jwks"])
def test_metadata_with_no_usable_address_is_an_outage(app, scripted, url):
    metadata = JSONResponse({"issuer": scripted.url, "jwks_uri": url})
    scripted.replies["/tenant/.well-known/openid-configuration"] = metadata
    assert_outage(call(protected(app, scripted.url), scripted.token()))


def test_a_verifiers_pause_after_a_failed_fetch_signs_nobody_out(app, scripted):
    wire = protected(app, scripted.url, verifier=keys_verifier(scripted))
    scripted.is_down = True
    assert_outage(call(wire, scripted.token()))
    scripted.is_down = False
    assert_outage(call(wire, scripted.token()))
    forged = scripted.token(jwk.generate_key("EC", "P-256"), header={"kid": scripted.keys[0].kid})
    assert {call(wire, token).status_code for token in (forged, scripted.token(exp=1), "junk")} == {401}


def test_a_verifiers_pause_after_a_rotation_signs_nobody_out(app, scripted):
    wire = protected(app, scripted.url, verifier=keys_verifier(scripted))
    assert call(wire, scripted.token()).status_code == 200
    scripted.keys.insert(0, jwk.generate_key("EC", "P-256", auto_kid=True))
    assert_outage(call(wire, scripted.token()))


@pytest.mark.parametrize("make", [keys_verifier, introspection])
@pytest.mark.parametrize("has_client", [False, True])
def test_a_verifiers_own_refusal_is_still_401(app, scripted, make, has_client):
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(scripted.app)) if has_client else None
    scripted.url = "http://127.0.0.1:0/tenant" if has_client else scripted.url  # Only that client reaches it.
    wire = protected(app, scripted.url, verifier=make(scripted, required_scopes=["a"], http_client=client))
    tokens = [scripted.token(scope="a"), scripted.token(scope="b"), scripted.token(scope="a", exp=1), "junk"]
    assert [call(wire, token).status_code for token in tokens] == [200, 401, 401, 401]


def provider(verifier):
    return RemoteAuthProvider(verifier, ["http://127.0.0.1:0"], "http://testserver")


def several(verifier):
    return MultiAuth(verifiers=[StaticTokenVerifier({}), verifier])


@pytest.mark.parametrize("make", [keys_verifier, introspection])
@pytest.mark.parametrize("wrap", [provider, several, lambda verifier: MultiAuth(server=provider(verifier))])
def test_a_verifier_inside_another_is_judged_the_same(scripted, make, wrap):
    up, down = (protected(FastAPI(), scripted.url, verifier=wrap(make(scripted))) for _ in range(2))
    assert [call(up, token).status_code for token in (scripted.token(), scripted.token(exp=1))] == [200, 401]
    scripted.is_down = True
    assert_outage(call(down, scripted.token()))


def test_one_of_several_verifiers_may_be_down(app, scripted):
    scripted.replies["/introspect"] = BROKEN["500"]
    wire = protected(
        app, scripted.url, verifier=MultiAuth(verifiers=[introspection(scripted), keys_verifier(scripted)])
    )
    assert call(wire, scripted.token()).status_code == 200
    assert_outage(call(wire, "opaque"))


def test_introspection_recovers_at_once(app, scripted):
    wire, token = protected(app, scripted.url, verifier=introspection(scripted)), scripted.token()
    scripted.is_down = True
    assert_outage(call(wire, token))
    scripted.is_down = False
    assert call(wire, token).status_code == 200
    assert scripted.requests == ["/introspect"] * 2


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize(
    "answer",
    [
        {"error": "invalid_grant"},
        {"error": "interaction_required"},
        {"error": "invalid_request", "error_description": "Invalid token"},
    ],
)
def test_a_grant_that_the_issuer_has_ended_is_challenged(app, scripted, answer, engine):
    wire, headers = protected(app, scripted.url, exchange=EXCHANGE), bearer(scripted.token())
    wire.toa.mcp.middleware += [Middleware()] * engine
    scripted.replies["/token"] = JSONResponse(answer, 400)
    for reply in (wire.mcp("tools/list", headers=headers), wire.tool_reply("whoami", headers=headers)):
        assert (reply.status_code, reply.json()["code"]) == (401, "exchange_refused")
        (challenge,) = reply.headers.get_list("www-authenticate")
        assert 'error="invalid_token"' in challenge
        assert "resource_metadata=" in challenge


def test_a_refusal_that_signing_in_would_not_mend_is_not_challenged(app, scripted):
    scripted.replies["/token"] = JSONResponse({"error": "invalid_scope"}, 400)
    reply = protected(app, scripted.url, exchange=EXCHANGE).mcp("tools/list", headers=bearer(scripted.token()))
    assert (reply.status_code, "www-authenticate" in reply.headers) == (403, False)


class Stuck(TokenVerifier):
    async def verify_token(self, token):
        await anyio.sleep_forever()


async def stuck(caller):
    await anyio.sleep_forever()


def slowed(issuer, seconds):
    """Each reply takes `seconds`, or with None never ends. Bytes keep coming, so no read times out."""
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def drip(request: Request):
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(issuer.app)) as http:
            body = await request.body()
            reply = await http.request(request.method, str(request.url), headers=request.headers.raw, content=body)

        async def stream():
            ends = time.monotonic() + (seconds or 60)
            while time.monotonic() < ends:
                yield b" "
                await anyio.sleep(0.05)
            yield reply.content

        return StreamingResponse(stream(), reply.status_code)

    return app


@pytest.mark.anyio
async def test_no_request_waits_for_the_issuer_more_than_its_one_allowance(monkeypatch):
    """All times are a third of the real ones, and the cases run side by side."""
    for module in (fastapi_toa.oauth.issuer, gate, exchange, verification, verifiers):
        for constant in vars(module).keys() & {"REQUEST_TIMEOUT", "VERIFY_TIMEOUT", "_RESPONSE_TIMEOUT"}:
            monkeypatch.setattr(module, constant, getattr(module, constant) / 3)
    single = mcp_request("tools/call", {"name": "whoami"})
    writes = [request("tools/call", {"name": "place_order"}, id) for id in range(4)]
    batch = {"json": writes, "headers": {"accept": "application/json"}}
    cases = {
        "endless keys": (None, lambda issuer: {}, single),
        "metadata, keys and exchange together": (1.5, lambda issuer: {"exchange": EXCHANGE}, single),
        "a verifier's endless keys": (None, lambda issuer: {"verifier": keys_verifier(issuer)}, single),
        "endless introspection": (None, lambda issuer: {"verifier": introspection(issuer)}, single),
        "a stuck verifier": (None, lambda issuer: {"verifier": Stuck()}, single),
        "a stuck exchange in a batch": (0.1, lambda issuer: {"exchange": stuck}, batch),
    }
    outcomes = []

    async def ask(name, app, post, token, after):
        await anyio.sleep(after)
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test") as http:
            with anyio.move_on_after(10):
                reply = await http.post("/mcp", json=post["json"], headers=post["headers"] | bearer(token))
                members = reply.json() if post is batch else [reply.json()]
                outcomes.append((name, all("issuer_unavailable" in str(member) for member in members)))

    with ExitStack() as servers:
        asks = []
        for name, (seconds, settings, post) in cases.items():
            issuer, app = ScriptedIssuer(), FastAPI()
            issuer.url = servers.enter_context(live(slowed(issuer, seconds))) + "/tenant"
            issuer.replies["/tenant/.well-known/openid-configuration"] = JSONResponse(issuer.metadata())
            protected(app, issuer.url, **settings(issuer))
            token = issuer.token(scope="orders:write")
            # The later ones wait behind the first.
            asks += [(name, app, post, token, after) for after in (0, 0, 0.2)]
        async with anyio.create_task_group() as tasks:
            for arguments in asks:
                tasks.start_soon(ask, *arguments)
    assert sorted(outcomes) == sorted((name, True) for name in [*cases] * 3)
