"""The app's own login page, with a cookie or with a token that it keeps in the browser."""

import asyncio
from typing import Annotated
from urllib.parse import parse_qs, urlsplit

import pytest
from fastapi import Cookie, FastAPI, HTTPException, Request
from fastapi.testclient import TestClient
from starlette.middleware.sessions import SessionMiddleware

from tests.support.signin import ORIGIN, Page, app_token, visit
from tests.support.wire import bearer

FRONT = "https://www.example.com"


def next_in(page):
    assert page.status == 303
    [address] = parse_qs(urlsplit(page.location).query)["next"]
    return address


def post_token(http, back_to, token=None, origin=FRONT):
    form = {"access_token": token or app_token("ann"), "next": back_to}
    return Page(http, http.post("/oauth/login", data=form, headers={"origin": origin} if origin else {}))


@pytest.fixture
def site(make):
    return make(login_url=FRONT + "/in?next={next}")


@pytest.mark.parametrize(
    ("login_url", "start"),
    [("/in?next={next}", ""), (ORIGIN + "/in?next={next}", ""), (FRONT + "/?next={next}", ORIGIN)],
)
def test_a_stranger_goes_to_the_login_page_and_comes_back(make, login_url, start):
    site = make(login_url=login_url, prefix="/api")
    agent = site.agent()
    page = agent.page(state="a&b")
    assert page.location.startswith(login_url.removesuffix("{next}"))
    assert next_in(page) == f"{start}/api{agent.address(state='a&b')}"
    agent.http.cookies["app"] = app_token("ann")
    consent = visit(agent.http, page.reply.url.join(next_in(page)))
    assert "password" not in consent.forms[0].fields
    assert "Your account ann" in consent.text
    agent.redeem(consent.allow().answer["code"])
    assert agent.call("me").value == {"name": "ann"}


def test_our_pages_ignore_authorization(site):
    agent = site.agent()
    for address in (agent.address(), "/oauth/grants", "/oauth/login"):
        assert visit(agent.http, address, headers=bearer(app_token("ann"))).location.startswith(FRONT)


def test_the_app_sees_its_own_cookies_and_the_agent_none(site):
    agent, cookies = site.agent(), []
    agent.http.cookies["app"] = app_token("ann")
    site.interfere = lambda request: cookies.append(list(request.cookies))
    agent.connect().refresh()
    assert cookies == [["app"], [], [], ["app"], [], []]


def test_an_app_that_takes_only_its_cookie_grants_nothing(make, caplog):
    def by_cookie(app: Annotated[str, Cookie()]):
        return "ann"

    agent = make(login_url="/in?next={next}", subject=by_cookie).agent()
    agent.http.cookies["app"] = app_token("ann")
    assert agent.page().allow().answer["error"] == "access_denied"
    assert "no cookie" in caplog.text


def test_a_parent_apps_session_counts_and_its_bearer_does_not(make):
    def subject(request: Request):
        if not (name := request.session.get("name") or request.scope.get("user")):
            raise HTTPException(401)
        return name

    parent = FastAPI()
    parent.add_middleware(SessionMiddleware, secret_key="s")
    parent.mount("/api", make(prefix="/api", login_url="/in?next={next}", subject=subject, grantable=None).app)

    @parent.middleware("http")
    async def by_header(request, call_next):
        request.scope["user"] = request.headers.get("authorization")
        return await call_next(request)

    @parent.get("/in")
    def log_in(request: Request):
        request.session["name"] = "ann"

    http = TestClient(parent, base_url=ORIGIN, follow_redirects=False)
    assert visit(http, "/api/oauth/grants", headers={"authorization": "bob"}).location.startswith("/in?")
    http.get("/in")
    assert "Signed in as ann" in visit(http, "/api/oauth/grants").text


def test_only_grantable_scopes_are_shown(site):
    site.held["ann"] = {"read"}
    agent = site.agent()
    agent.http.cookies["app"] = app_token("ann")
    assert agent.page().boxes == ["read"]
    assert "It also asks for access that your account does not have" in agent.page().text
    assert "none of the access" in agent.page(scope="write").text


def test_consent_is_that_of_the_user_who_was_shown(site):
    agent = site.agent()
    agent.http.cookies["app"] = app_token("ann")
    page = agent.page()
    agent.http.cookies["app"] = app_token("bob")
    again = page.allow()
    assert (again.status, "Your account bob" in again.text) == (409, True)
    del agent.http.cookies["app"]
    assert page.allow().links[0].startswith(FRONT)


def test_a_failing_subject_is_an_error_page_and_no_loop(site):
    site.interfere = lambda request: 1 / 0
    page = site.agent().page()
    assert (page.status, page.location) == (424, None)


def test_a_page_posts_its_token(site):
    agent = site.agent()
    signed_in = post_token(agent.http, next_in(agent.page()))
    assert signed_in.location == agent.address()
    assert app_token("ann") not in signed_in.reply.headers["set-cookie"]
    agent.redeem(signed_in.follow().allow().answer["code"])
    assert agent.call("me").value == {"name": "ann"}


def test_a_token_is_taken_only_from_the_login_pages_origin(site, make):
    http = site.http()
    for origin in (None, "null", ORIGIN, FRONT + ".evil.example", "http://www.example.com"):
        assert post_token(http, "/oauth/grants", origin=origin).status == 403
    assert post_token(http, "/oauth/grants", "forged").status == 403
    assert not http.cookies
    assert post_token(make().http(), "/oauth/grants", origin=ORIGIN).status == 403


def test_next_leads_only_to_our_pages(site):
    for address in (
        *("https://evil.example/oauth/grants", "//evil.example/oauth/grants", ORIGIN + ".evil.example/oauth/grants"),
        *("/\\evil.example", "/me", "/oauth/token", "/oauth/grants/../../me", "/oauth/grants?\r\nx: y", ""),
    ):
        page = post_token(site.http(), address)
        assert (page.status, page.location) == (400, None)


@pytest.mark.parametrize("ending", ["time", "revoke"])
def test_that_sign_in_ends(make, store, clock, ending):
    site = make(store, login_url=FRONT + "/in?next={next}")
    agent = site.agent()
    post_token(agent.http, "/oauth/grants")
    kept = dict(agent.http.cookies)
    clock.shift(599)
    page = agent.page()
    if ending == "time":
        clock.shift(2)
    else:
        asyncio.run(site.sign_in.revoke("ann"))
    asked = page.allow(by=site.http(cookies=kept | dict(agent.http.cookies)))
    assert ("your answer was not taken" in asked.text, asked.links[0].startswith(FRONT)) == (True, True)


@pytest.mark.parametrize("keeps", ["a cookie", "a token"])
def test_signing_out_holds_until_the_user_asks_to_sign_in(site, keeps):
    http = site.http(cookies={"app": app_token("ann")} if keeps == "a cookie" else {})
    page = visit(http, "/oauth/grants") if keeps == "a cookie" else post_token(http, "/oauth/grants").follow()
    out = page.sign_out().follow()
    assert ("sign out of the app itself" in out.text, "Signed in as" in out.text) == (True, False)
    assert "Connected programs" not in visit(http, "/oauth/grants").text
    assert page.sign_out().status == 303
    assert next_in(visit(http, out.links[0])) == f"{ORIGIN}/oauth/grants"
    if keeps == "a cookie":
        assert "Signed in as ann" in visit(http, "/oauth/grants").text


def test_a_disconnect_after_the_sign_in_has_ended_is_said_not_to_count(site):
    agent = site.agent()
    agent.http.cookies["app"] = app_token("ann")
    page = visit(agent.connect().http, "/oauth/grants")
    del agent.http.cookies["app"]
    asked = page.submit(decision="deny")
    assert ("nothing was disconnected" in asked.text, asked.links[0].startswith(FRONT)) == (True, True)
    assert agent.status() == 200
