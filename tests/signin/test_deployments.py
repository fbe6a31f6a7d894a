"""Sign-in among what real apps have around them: proxies, parent apps, middleware, and several tabs."""

import asyncio
import uuid
from typing import Annotated

import httpx2
import pytest
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Response
from fastapi.responses import HTMLResponse
from fastapi.security import OAuth2PasswordRequestForm
from fastapi.testclient import TestClient
from fastmcp.server.auth import require_scopes
from mcp.client.oauth import BrowserAuth
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from example_app.demo import agents
from example_app.demo.processes import free_port
from tests.support.programs import live
from tests.support.signin import ORIGIN, PASSWORDS, Agent, Page, app_token, visit
from tests.support.wire import Wire, bearer

OTHER = "https://www.example.com"


def behind_a_proxy(app, root_path):
    """It strips the prefix. Given `--root-path`, uvicorn puts that back."""

    async def proxy(scope, receive, send):
        assert scope["path"].startswith("/api/")
        await app(scope | {"path": root_path + scope["path"][4:], "root_path": root_path}, receive, send)

    return proxy


def mounted(app):
    parent = FastAPI()
    parent.mount("/api", app)
    return parent


def with_own_root_path(app):
    app.root_path = "/api"
    return behind_a_proxy(app, "")


@pytest.mark.parametrize("login", [{}, {"login_url": "/in?next={next}"}], ids=["password_path", "login_url"])
@pytest.mark.parametrize(
    "serve",
    [mounted, with_own_root_path, lambda app: behind_a_proxy(app, "/api"), lambda app: behind_a_proxy(app, "")],
    ids=["mounted", "FastAPI's root_path", "the server's root_path", "only stripped"],
)
def test_every_page_under_a_prefix(make, serve, login):
    site = make(prefix="/api", refund={"confirm": True}, **login)
    http = TestClient(serve(site.app), base_url=site.issuer, follow_redirects=False)
    http.cookies["app"] = app_token("ann")
    assert http.get("/.well-known/openid-configuration").json()["issuer"] == site.issuer
    agent = Agent(http).connect(resource=site.resource)
    assert agent.refresh().status_code == 200
    page = visit(http, agent.call("refund", {"order": "7"}).problem["url"])
    assert "You allowed this" in page.submit(decision="allow").follow().text
    assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}
    assert "No program" in visit(http, "/oauth/grants").submit(decision="deny").follow().text
    assert agent.status() == 401


@pytest.mark.anyio
async def test_the_official_client_finds_a_mounted_app_whose_host_root_is_not_ours(make):
    async def allow(address):
        def as_user():
            with httpx2.Client(follow_redirects=True) as browser:
                visit(browser, address).allow()

        await asyncio.to_thread(as_user)

    port = free_port()
    site = make(origin=f"http://127.0.0.1:{port}", prefix="/api")
    with live(mounted(site.app), port):
        async with agents.agent(site.resource, auth=BrowserAuth("Helper", open_url=allow)) as client:
            assert (await client.call_tool("me")).content[0].text == '{"name":"ann"}'


def test_with_the_usual_middleware_and_a_front_end_at_every_other_path(site):
    site.app.add_middleware(TrustedHostMiddleware, allowed_hosts=["api.example.com"])
    site.app.add_middleware(GZipMiddleware, minimum_size=1)
    site.app.add_middleware(CORSMiddleware, allow_origins=[OTHER], allow_credentials=True)
    site.app.get("/{path:path}", response_class=HTMLResponse)(lambda path: "<h1>The front end</h1>")
    agent = site.connected()
    assert agent.refresh().status_code == agent.status() == 200


@pytest.mark.parametrize("login", [{}, {"login_url": "/in?next={next}"}], ids=["password_path", "login_url"])
def test_a_host_that_the_app_does_not_trust_says_nothing_about_the_user(make, caplog, login):
    site = make(**login)
    site.app.add_middleware(TrustedHostMiddleware, allowed_hosts=["api.example.com"])
    agent = Agent(site.http(cookies={"app": app_token("ann")})).connect()
    page = agent.page(state="another request")
    rewritten = {"host": "backend:8000", "cookie": "; ".join(map("=".join, agent.http.cookies.items()))}
    assert page.allow(headers=rewritten).status == 424
    unchecked = agent.http.post("/oauth/token", data=agent.refresh_form(), headers=rewritten)
    assert unchecked.json()["refresh_token"] == agent.tokens["refresh_token"]
    assert "TrustedHostMiddleware refused the host 'backend:8000'" in caplog.text
    assert agent.status() == agent.refresh().status_code == 200


def test_cors_around_the_whole_app_lets_no_script_read_a_page(make):
    site = make(login_url="/in?next={next}")
    wrapped = CORSMiddleware(site.app, allow_origins=[OTHER], allow_credentials=True)
    agent = Agent(TestClient(wrapped, base_url=ORIGIN, cookies={"app": app_token("ann")}, follow_redirects=False))
    for address in (agent.connect().address(), "/oauth/grants"):
        for relation in ("same-site", "cross-site"):
            by_script = {"origin": OTHER, "sec-fetch-site": relation, "sec-fetch-mode": "cors"}
            page = visit(agent.http, address, headers=by_script)
            assert (page.status, page.forms, "Helper" in page.text) == (403, [], False)
            assert visit(agent.http, address, headers={"sec-fetch-site": relation, "sec-fetch-mode": "navigate"}).forms
        # As Node's fetch sends it.
        assert visit(agent.http, address, headers={"sec-fetch-mode": "cors"}).forms


def test_the_log_names_middleware_that_keeps_the_password_from_its_route(make, site, caplog):
    caplog.set_level("INFO", "fastapi_toa")
    assert site.agent().page().allow(password="wrong").status == 400
    assert "Sign-in's POST /login was refused with status 401" in caplog.text
    guarded = make()

    @guarded.app.middleware("http")
    async def csrf(request, call_next):
        return Response(status_code=403) if request.method == "POST" else await call_next(request)

    assert guarded.agent().page().allow().status == 400
    assert "Sign-in's POST /login was refused by middleware, with status 403" in caplog.text


def test_the_log_names_a_subject_that_is_an_id_and_not_its_text(make, caplog):
    options = {"login_url": "/in?next={next}", "grantable": None}
    assert make(subject=lambda: None, **options).agent().page().status == 303
    assert "subject returned" not in caplog.text
    assert make(subject=lambda: uuid.UUID(int=1), **options).agent().page().status == 303
    assert "subject returned a UUID" in caplog.text


@pytest.mark.parametrize("password_path", ["/login", "/json"])
def test_a_name_and_a_password_in_any_script(make, store, monkeypatch, password_path):
    name, password = "Zoë 山田+🦊@example.com", ' пароль "\\%41\N{NO-BREAK SPACE}e\N{COMBINING ACUTE ACCENT} '
    monkeypatch.setitem(PASSWORDS, name, password)
    site = make(store, password_path=password_path)

    @site.app.post("/json")
    def by_json(
        email: Annotated[str, Body()], password: Annotated[str, Body()], user_agent: Annotated[str, Header()]
    ) -> dict:
        if PASSWORDS.get(email) != password:
            raise HTTPException(401)
        return {"access_token": app_token(email)}

    agent = site.agent(name="Помощник 助手").connect(name)
    assert (agent.refresh().status_code, agent.call("me").value) == (200, {"name": name})
    text = visit(site.http(), "/oauth/grants").sign_in(name).follow().text
    assert (name in text, "Помощник 助手" in text) == (True, True)
    assert asyncio.run(site.sign_in.revoke(name)) == 1


@pytest.mark.parametrize("opened", ["in turn", "at once"])
def test_two_tabs(site, opened):
    browser, programs = site.http(), [site.agent(), site.agent()]
    # Neither of two requests that leave at once has a cookie, and the browser keeps what both answers set.
    pages = [visit(browser if opened == "in turn" else site.http(), agent.address()) for agent in programs]
    for page in pages:
        browser.cookies.update(page.reply.cookies)
    for agent, page in zip(programs, pages, strict=True):
        assert agent.redeem(page.allow(by=browser).answer["code"]).status_code == 200
    assert "set-cookie" not in visit(browser, programs[0].address()).reply.headers


def test_a_repeated_field_signs_nobody_in_and_grants_nothing(site):
    login, consent = site.agent().page(), site.agent().consent()
    repeated = [(login, "username", "ann"), (login, "password", PASSWORDS["ann"]), (consent, "decision", "allow")]
    for page, field, value in repeated:
        refused = page.sign_in(**{"decision": "allow", field: [value, value]})
        assert (refused.status, "We cannot use this request" in refused.text) == (400, True)
    assert asyncio.run(site.sign_in.revoke("ann")) == 0


def test_a_user_with_the_wrong_account_is_led_to_the_login_page(make):
    site = make(login_url=OTHER + "/in?next={next}", refund={"confirm": True})
    agent = Agent(site.http(cookies={"app": app_token("ann")})).connect()
    url, browser = agent.call("refund", {"order": "7"}).problem["url"], site.http()
    login = visit(browser, url).location

    def as_user(name):
        form = {"access_token": app_token(name), "next": url}
        return Page(browser, browser.post("/oauth/login", data=form, headers={"origin": OTHER})).follow()

    page = as_user("bob")
    assert (page.status, f'href="{login}"' in page.reply.text) == (404, True)
    assert as_user("ann").forms


def test_a_tool_added_by_hand_needs_the_scope_that_its_hint_or_its_auth_names(site):
    site.toa.mcp.tool(lambda: "open", name="open", annotations={"readOnlyHint": True})
    site.toa.mcp.tool(lambda: "held", name="held", auth=require_scopes("write"))
    reader, writer = site.connected(scope="read"), site.connected()
    assert "open" in repr(reader.call("open").value)
    assert "held" in repr(writer.call("held").value)
    listed = Wire(reader.http).tools(headers=bearer(reader.tokens["access_token"]))
    assert listed.keys() == {"me", "seen", "open"}


def test_a_password_route_in_a_mounted_app(make):
    site, accounts = make(password_path="/accounts/login"), FastAPI()

    @accounts.post("/login")
    def login(form: Annotated[OAuth2PasswordRequestForm, Depends()]):
        return {"access_token": app_token(form.username)}

    site.app.mount("/accounts", accounts)
    assert site.connected().status() == 200
