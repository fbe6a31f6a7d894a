"""The manual's recipes, each against a stand-in that uses its provider's documented layout."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from example_app.demo import processes
from example_app.demo.agents import agent, as_robot
from fastapi_toa import SignedToken, TokenExchange, tool
from tests.support.oauth import API, claims_of, protected
from tests.support.programs import live
from tests.support.wire import bearer, serve

PAGE = (Path(__file__).parents[2] / "docs" / "oauth.md").read_text(encoding="utf-8").split("\n## Recipes\n")[1]
START, *BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
RECIPES = dict(zip(["Auth0", "Keycloak", "Entra", "Okta", "Cognito"], BLOCKS, strict=True))
VENDOR = re.compile(r"https://[\w.-]*(auth0|keycloak|microsoftonline|okta|amazonaws)[\w.]*")
MCP = "https://api.example.com/mcp"
WELL_KNOWN = "/.well-known/oauth-protected-resource"
ENTRA_APP, COGNITO_CLIENT = "00001111-aaaa-2222-bbbb-3333cccc4444", "57cbishk4j24pabc1234567890"
ENTRA = {"aud": ENTRA_APP, "tid": "tenant", "ver": "2.0"}
KEYCLOAK = {"aud": [MCP, "shop-mcp"], "typ": "Bearer", "azp": "app"}
COGNITO = {"client_id": COGNITO_CLIENT, "token_use": "access"}

USERS = {
    "Auth0": {"sub": "auth0|1", "aud": [MCP, "https://a.example/userinfo"], "azp": "app", "scope": "openid read write"},
    "Keycloak": KEYCLOAK | {"sub": "f81d", "scope": "read write", "preferred_username": "ann", "nonce": "n"},
    "Entra": ENTRA | {"sub": "AAAA", "oid": "ann", "azp": "app", "azpacr": "0", "scp": "read write"},
    "Okta": {"sub": "ann@example.com", "aud": MCP, "cid": "app", "scp": ["openid", "offline_access", "read", "write"]},
    "Cognito": COGNITO | {"sub": "aaaa", "username": "ann", "scope": f"openid {MCP}/read {MCP}/write"},
}
MACHINES = {
    "Auth0": {"sub": "app@clients", "aud": MCP, "azp": "app", "gty": "client-credentials", "scope": "read write"},
    "Keycloak": KEYCLOAK | {"sub": "77ab", "scope": "read write", "clientHost": "192.0.2.1"},
    "Entra": ENTRA | {"sub": "robot", "oid": "robot", "azp": "app", "azpacr": "1", "roles": ["read", "write"]},
    "Okta": {"sub": "app", "aud": MCP, "cid": "app", "scp": ["read", "write"]},
    "Cognito": COGNITO | {"sub": COGNITO_CLIENT, "scope": f"{MCP}/read {MCP}/write"},
}
ID_TOKENS = {
    "Auth0": {"sid": "s", "email": "ann@example.com"},
    "Auth0 with a nonce": {"nonce": "n"},
    "Keycloak": {"typ": "ID", "azp": "client"},
    "Entra": {"oid": "ann", "tid": "tenant", "roles": ["read"], "ver": "2.0"},
    "Okta": {"amr": ["pwd"], "at_hash": "h", "ver": 1},
    "Cognito": {"token_use": "id", "cognito:username": "ann"},
    "two audiences": {"aud": ["client", "other"], "azp": "client"},
    "a client added by a mapper": {"nonce": "n", "client_id": "client"},
}


class StandIn:
    def __init__(self, scripted, name, **changes):
        self.scripted, self.added = scripted, []
        names = {}
        exec(START + VENDOR.sub(scripted.origin, RECIPES[name]), names)
        oauth = replace(names["oauth"], **changes)
        scripted.url = oauth.issuer
        path = oauth.issuer.removeprefix(scripted.origin).rstrip("/")
        scripted.replies[f"{path}/.well-known/openid-configuration"] = JSONResponse(scripted.metadata())
        scripted.answer = {"Keycloak": self._keycloak, "Entra": self._entra}.get(name, self._okta)
        (exchange,) = (route.endpoint for route in scripted.app.routes if route.path == "/token")
        scripted.app.post("/oauth2/aus-for-rest/v1/token")(exchange)
        self.wire = serve(shop(), tools=None, oauth=oauth)

    def headers(self, claims):
        return bearer(self.scripted.token(**{"aud": None, "client_id": None} | claims))

    def _keycloak(self, form):
        subject = claims_of(form["subject_token"])
        scope = " ".join([*form["scope"].split(), "profile", "email", *self.added])
        audience = form.get("audience", [MCP, "shop-mcp", "shop-api"])
        token = self.scripted.token(aud=audience, sub=subject["sub"], scope=scope)
        return JSONResponse({"access_token": token, "scope": scope, "expires_in": 300})

    def _entra(self, form):
        assert (form["grant_type"], form["requested_token_use"], form["client_id"]) == (
            "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "on_behalf_of",
            ENTRA_APP,
        )
        if not all(scope.startswith("api://shop/") for scope in form["scope"].split()) or not form["client_secret"]:
            return JSONResponse({"error": "invalid_scope"}, 400)
        subject = claims_of(form["assertion"])
        scopes = [*form["scope"].split(), *(f"api://shop/{scope}" for scope in self.added)]
        short = " ".join(scope.removeprefix("api://shop/") for scope in scopes)
        token = self.scripted.token(aud="rest-app", sub="BBBB", oid=subject["oid"], tid=subject["tid"], scp=short)
        return JSONResponse({"access_token": token, "scope": " ".join(scopes), "expires_in": 3269})

    def _okta(self, form):
        scopes = form["scope"].split()
        if not set(scopes) <= {"read", "write"}:
            return JSONResponse({"error": "invalid_scope"}, 400)
        token = self.scripted.token(aud=form["audience"], sub=claims_of(form["subject_token"])["sub"], scp=scopes)
        return JSONResponse({"access_token": token, "scope": form["scope"], "expires_in": 3600})


def shop():
    app = FastAPI()

    @app.get("/shown")
    @tool
    def shown(request: Request):
        return claims_of(request.headers["authorization"].removeprefix("Bearer "))

    @app.post("/refunds")
    @tool(person_only=True)
    def refund():
        return "refunded"

    return app


@pytest.mark.parametrize(
    ("name", "audience", "prefix"),
    [
        ("Auth0", "https://api.example.com", ""),
        ("Keycloak", "shop-api", ""),
        ("Entra", "rest-app", f"{MCP}/"),
        ("Okta", "https://api.example.com", ""),
        ("Cognito", "https://api.example.com", f"{MCP}/"),
    ],
)
def test_a_user_gets_through(scripted, name, audience, prefix):
    provider = StandIn(scripted, name)
    wire, headers = provider.wire, provider.headers(USERS[name])
    metadata = wire.http.get(WELL_KNOWN).json()
    assert metadata["authorization_servers"] == [scripted.url]
    assert metadata["scopes_supported"] == [f"{prefix}read", f"{prefix}write"]
    assert f'scope="{prefix}read {prefix}write"' in wire.mcp("tools/list").headers["www-authenticate"]
    assert wire.tool("shown", headers=headers).value["aud"] == audience
    assert wire.tool("refund", headers=headers).status == 200
    assert wire.tool_reply("shown", headers=provider.headers(USERS[name] | {"sub": None})).status_code == 401


@pytest.mark.parametrize("name", RECIPES)
def test_a_machine_reads_but_is_not_a_user(scripted, name):
    signed = {"roles_as_scopes": True, "exchange": SignedToken("k" * 32)}
    provider = StandIn(scripted, name, **signed if name == "Entra" else {})
    headers = provider.headers(MACHINES[name])
    assert provider.wire.tool("shown", headers=headers).status == 200
    assert provider.wire.tool("refund", headers=headers).problem["code"] == "person_required"


@pytest.mark.parametrize("claims", ID_TOKENS.values(), ids=ID_TOKENS)
def test_an_id_token_is_401(app, issuer, claims):
    wire = protected(app, issuer.url, audiences=["client"], roles_as_scopes=True)
    token = issuer.token(**{"aud": "client", "client_id": None, "scope": None} | claims)
    reply = wire.tool_reply("whoami", headers=bearer(token))
    assert (reply.status_code, "ID token" in reply.json()["detail"]) == (401, True)


@pytest.mark.parametrize("mark", [{"scp": "a"}, {"azp": "another"}, {"azp": "client", "azpacr": "1"}, {"cid": "c"}])
def test_an_access_token_for_the_same_audience_is_not(app, issuer, mark):
    token = issuer.token(**{"aud": "client", "client_id": None, "scope": None} | mark)
    assert protected(app, issuer.url, audiences=["client"]).tool("whoami", headers=bearer(token)).status == 200


@pytest.mark.parametrize("name", ["Keycloak", "Entra"])
@pytest.mark.parametrize("may_add", [(), ["write"]])
def test_a_real_widening_is_refused_unless_named(scripted, name, may_add):
    audience = "api://shop" if name == "Entra" else "shop-api"
    exchange = TokenExchange(ENTRA_APP, "secret", audience=audience, on_behalf_of=name == "Entra", may_add=may_add)
    provider = StandIn(scripted, name, exchange=exchange)
    provider.added = ["write"]
    headers = provider.headers(USERS[name] | {"scp" if name == "Entra" else "scope": "read"})
    outcome = provider.wire.tool("shown", headers=headers)
    assert outcome.status == 200 if may_add else "added the scopes 'write'" in outcome.problem["detail"]
    assert provider.wire.tool("refund", headers=headers).problem["code"] == "insufficient_scope"


def test_an_openid_name_that_a_tool_needs_is_the_apps_own_scope(scripted):
    provider = StandIn(scripted, "Keycloak", write_scope="email")
    outcome = provider.wire.tool("shown", headers=provider.headers(USERS["Keycloak"]))
    assert "added the scopes 'email'" in outcome.problem["detail"]
    headers = provider.headers(USERS["Keycloak"] | {"scope": "read email profile"})
    assert (provider.wire.tool("refund", headers=headers).status, scripted.form["scope"]) == (200, "email read")


def test_entras_roles_count_only_by_the_setting_and_only_for_a_machine(scripted):
    strict, by_roles = StandIn(scripted, "Entra"), StandIn(scripted, "Entra", roles_as_scopes=True)
    machine, user = MACHINES["Entra"], USERS["Entra"] | {"scp": "read", "roles": ["write"]}
    assert strict.wire.tool("shown", headers=strict.headers(machine)).problem["code"] == "insufficient_scope"
    assert strict.wire.tool("refund", headers=strict.headers(machine)).problem["code"] == "person_required"
    assert by_roles.wire.tool("refund", headers=by_roles.headers(user)).problem["code"] == "insufficient_scope"
    assert "a user's token" in by_roles.wire.tool("shown", headers=by_roles.headers(machine)).problem["detail"]


def test_on_behalf_of_keeps_the_user(scripted):
    provider = StandIn(scripted, "Entra")
    scripted.answer = lambda form: JSONResponse({"access_token": scripted.token(aud=API, oid="bob", tid="tenant")})
    outcome = provider.wire.tool("shown", headers=provider.headers(USERS["Entra"]))
    assert "another subject" in outcome.problem["detail"]


def test_step_up_names_a_scope_in_full(scripted):
    provider = StandIn(scripted, "Entra", step_up=True)
    reply = provider.wire.tool_reply("refund", headers=provider.headers(USERS["Entra"] | {"scp": "read"}))
    assert f'scope="{MCP}/read {MCP}/write"' in reply.headers["www-authenticate"]


@pytest.mark.parametrize(
    ("claims", "changes", "status"),
    [
        ({}, {"client_ids": ()}, 401),
        ({"client_id": "the web app"}, {}, 401),
        ({"aud": API}, {}, 401),
        ({"aud": MCP, "client_id": "any"}, {}, 200),
    ],
)
def test_a_token_with_no_audience_needs_a_listed_client(scripted, claims, changes, status):
    provider = StandIn(scripted, "Cognito", **changes)
    headers = provider.headers(USERS["Cognito"] | claims)
    assert provider.wire.tool_reply("shown", headers=headers).status_code == status


@pytest.mark.parametrize(
    "path", ["/.well-known/openid-configuration/realm", "/realm/.well-known/oauth-authorization-server"]
)
def test_metadata_is_found_at_each_address(app, scripted, path):
    scripted.url = f"{scripted.origin}/realm"
    scripted.replies[path] = JSONResponse(scripted.metadata())
    assert protected(app, scripted.url).tool("whoami", headers=bearer(scripted.token())).status == 200


@pytest.mark.anyio
@pytest.mark.parametrize(("ours", "theirs"), [("/", ""), ("", "/")])
async def test_the_official_client_accepts_an_issuer_written_with_the_other_slash(app, scripted, ours, theirs):
    written, scripted.url = scripted.url + ours, scripted.url + theirs
    port = processes.free_port()
    resource = f"http://127.0.0.1:{port}/mcp"
    scripted.answer = lambda form: JSONResponse({"access_token": scripted.token(aud=resource), "token_type": "Bearer"})
    protected(app, written, resource=resource)
    with live(app, port):
        async with agent(resource, auth=as_robot(resource, scripted.url)) as client:
            assert not (await client.call_tool("whoami")).is_error


def test_our_metadata_outlives_the_issuers_and_does_not_hammer_it(app, scripted):
    wire, scripted.is_down = protected(app, scripted.url), True
    assert [wire.http.get(WELL_KNOWN).json()["authorization_servers"] for _ in range(3)] == [[scripted.url]] * 3
    assert len(scripted.requests) == 1
