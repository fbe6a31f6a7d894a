"""One endpoint for many tenants, each of which has a user "1"."""

import asyncio
import gc
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from fastapi.testclient import TestClient
from jose import jwt

from fastapi_toa import OAuth, SignedToken, SignIn, tool
from fastapi_toa.assembly import assembly_of
from fastapi_toa.oauth import resources
from fastapi_toa.signin.tenant import Tenant
from tests.support.signin import JWT_KEY, PASSWORDS, SECRET_KEY, Agent, app_token, error, visit
from tests.support.wire import Wire, bearer

RED, BLUE = "https://red.example.com", "https://blue.example.com"
WILDCARD = "https://*.example.com/mcp"


class Service:
    """An app that tells its tenants apart by host, and believes a forwarding header first."""

    def __init__(self, store, resource, **toa):
        self.app = app = FastAPI()
        self.deleted, self.passwords_tried = [], []

        def tenant(request: Request):
            return request.headers.get("x-forwarded-host", request.headers["host"]).partition(".")[0]

        def user(token: Annotated[str, Depends(OAuth2PasswordBearer("/login"))]):
            return jwt.decode(token, JWT_KEY)["sub"]

        @app.post("/login")
        def login(form: Annotated[OAuth2PasswordRequestForm, Depends()], at: Annotated[str, Depends(tenant)]):
            self.passwords_tried.append(at)
            if PASSWORDS.get(form.username) != form.password:
                raise HTTPException(401)
            return {"access_token": app_token("1")}

        @app.get("/me")
        @tool
        def me(at: Annotated[str, Depends(tenant)], name: Annotated[str, Depends(user)]):
            return {"tenant": at, "user": name}

        @app.post("/notes")
        @tool
        def add_note():
            return {}

        @app.delete("/notes")
        @tool(confirm=True)
        def delete_notes(at: Annotated[str, Depends(tenant)]):
            self.deleted.append(at)
            return {}

        self.sign_in = SignIn(subject=user, store=store, password_path="/login", client_document_origins=())
        guard = {"exchange": SignedToken(JWT_KEY), "read_scope": "read", "write_scope": "write"}
        app.include_toa(oauth=OAuth(resource=resource, issuer=self.sign_in, **guard), secret_key=SECRET_KEY, **toa)

    def http(self, origin, **options):
        return TestClient(self.app, base_url=origin, follow_redirects=False, **options)

    def connected(self, origin):
        return Agent(self.http(origin)).connect()


@pytest.fixture
def serve():
    made = []

    def serve(store="sqlite://", resource=WILDCARD, **toa):
        made.append(Service(store, resource, **toa))
        return made[-1]

    yield serve
    for service in made:
        asyncio.run(assembly_of(service.app).sign_in.database.close())


@pytest.fixture
def service(serve, store):
    return serve(store)


@pytest.mark.parametrize("resource", [WILDCARD, [f"{RED}/mcp", f"{BLUE}/mcp"]])
def test_each_tenant_advertises_itself_and_another_host_is_404(serve, resource):
    service = serve(resource=resource)
    for origin in (RED, BLUE):
        http = service.http(origin)
        described = http.get("/.well-known/oauth-protected-resource/mcp").json()
        assert (described["resource"], described["authorization_servers"]) == (f"{origin}/mcp", [origin])
        issuer = http.get("/.well-known/oauth-authorization-server").json()
        assert (issuer["issuer"], issuer["token_endpoint"]) == (origin, f"{origin}/oauth/token")
        assert f'resource_metadata="{origin}/' in Wire(http).tool_reply("me").headers["www-authenticate"]
    http = service.http("https://example.com", headers={"x-forwarded-host": "red.example.com"})
    for path in ("oauth-protected-resource", "oauth-authorization-server", "openid-configuration"):
        assert http.get(f"/.well-known/{path}").status_code == 404
    for path in ("/mcp", "/oauth/token", "/oauth/register", "/oauth/authorize", "/oauth/grants"):
        assert http.post(path).status_code == 404
    assert http.get("/me", headers=bearer(app_token("1"))).status_code == 200


def test_what_one_tenant_issued_is_unknown_at_another(service):
    red, blue = service.connected(RED), service.connected(BLUE)
    assert red.call("me").value == {"tenant": "red", "user": "1"}
    assert blue.call("me").value == {"tenant": "blue", "user": "1"}
    assert red.status(at=blue.http) == 401
    assert visit(blue.http, red.address()).status == 400
    assert red.page(resource=f"{BLUE}/mcp").status == 400
    for form in (red.refresh_form(), red.code_form(red.code())):
        assert error(blue.http.post("/oauth/token", data=form)) == (401, "invalid_client")
        assert error(blue.http.post("/oauth/token", data=form | {"client_id": blue.client_id}))[1] == "invalid_grant"
    assert blue.http.post("/oauth/revoke", data={"token": red.tokens["access_token"]}).status_code == 200
    assert (red.refresh().status_code, red.status()) == (200, 200)


def test_an_agent_cannot_name_another_tenant_to_the_app(serve):
    service = serve()
    red = Agent(service.http(RED, headers={"x-forwarded-host": "blue.example.com"})).connect()
    assert (service.passwords_tried, red.call("me").value["tenant"]) == (["red"], "red")


def test_an_operator_sees_and_revokes_one_tenant_at_a_time(service):
    red, blue, sign_in = service.connected(RED), service.connected(BLUE), service.sign_in
    red.call("add_note")
    for ask in (sign_in.revoke, sign_in.grants, sign_in.activity):
        with pytest.raises(TypeError, match="needs resource="):
            asyncio.run(ask("1"))
        for wrong in (WILDCARD, RED, "https://example.com/mcp"):
            with pytest.raises(ValueError, match="one tenant"):
                asyncio.run(ask("1", resource=wrong))
    for agent, origin, tools in ((red, RED, ["add_note"]), (blue, BLUE, [])):
        assert [each.client_id for each in asyncio.run(sign_in.grants(resource=f"{origin}/mcp"))] == [agent.client_id]
        assert [each.tool for each in asyncio.run(sign_in.activity("1", resource=f"{origin}/mcp"))] == tools
    assert asyncio.run(sign_in.revoke("1", resource="https://RED.example.com/mcp/")) == 1
    assert (red.status(), blue.status()) == (401, 200)
    reds, blues = (visit(agent.http, "/oauth/grants") for agent in (red, blue))
    assert "password" in reds.forms[0].fields
    assert (len(blues.forms), "Add Note" in blues.text) == (1, False)


def test_a_sign_in_and_an_approval_hold_at_their_own_tenant(service):
    red, blue = service.connected(RED), service.connected(BLUE)
    link = red.call("delete_notes").problem["url"]
    assert link.startswith(RED)
    asked = visit(red.http, link)
    cookies = "; ".join(f"{name}={value}" for name, value in red.http.cookies.items())
    assert "password" in visit(service.http(BLUE), "/oauth/grants", headers={"cookie": cookies}).forms[0].fields
    assert visit(blue.http, link.removeprefix(RED)).status in (404, 410)
    asked.allow()
    assert blue.call("delete_notes").problem["url"].startswith(BLUE)
    assert (red.call("delete_notes").status, service.deleted) == (200, ["red"])


def test_wrong_passwords_at_one_tenant_lock_nobody_out_of_another(service):
    page = Agent(service.http(RED)).page()
    statuses = [page.allow(password="wrong").status for _ in range(22)]
    assert statuses[-1] == 429
    assert service.connected(BLUE).status() == 200


def test_only_a_tenants_own_page_is_its_own_origin(serve):
    red = serve(origins=["https://friend.example"]).connected(RED)
    for origin, status in ((RED, 200), (BLUE, 403)):
        headers = bearer(red.tokens["access_token"]) | {"origin": origin}
        assert Wire(red.http).tool_reply("me", headers=headers).status_code == status


def test_made_up_hosts_keep_memory_bounded_and_sign_nobody_out(serve, monkeypatch):
    def tenants():
        gc.collect()
        return sum(type(each) is Tenant and ".example.com" in each.oauth.url for each in gc.get_objects())

    monkeypatch.setattr(resources, "MAX_CACHED_TENANTS", 8)
    service = serve()
    red, before = service.connected(RED), tenants()
    consent = red.new_request().consent()
    with service.http(RED) as http:
        for number in range(40):
            assert http.post(f"https://host{number}.example.com/mcp").status_code == 401
    assert tenants() - before <= 8
    assert (red.status(), "code" in consent.allow().answer) == (200, True)
    assert asyncio.run(service.sign_in.revoke("1", resource=f"{RED}/mcp")) == 2
    assert red.status() == 401
