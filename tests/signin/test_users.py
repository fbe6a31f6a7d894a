"""The app decides who a user is, at sign-in and again at each refresh."""

import asyncio
import enum
from typing import Annotated, Literal

import pytest
from fastapi import Depends, FastAPI, Form, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import OAuth2PasswordRequestFormStrict
from pydantic import BaseModel, SecretStr
from starlette.middleware.httpsredirect import HTTPSRedirectMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.testclient import TestClient
from starlette_csrf import CSRFMiddleware

from fastapi_toa import SignedToken, current_caller
from tests.support.signin import ORIGIN, Agent, app_token, error, visit
from tests.support.wire import Wire, bearer


def raising(exception, *, only_for_agents=False):
    def interfere(request):
        if "toa.caller" in request.scope or not only_for_agents:
            raise exception

    return interfere


def is_shown_again(page, status):
    return (page.status, page.location, len(page.forms)) == (status, None, 1)


def test_each_question_passes_the_middleware_as_the_browser_and_with_no_cookie(make):
    site, seen = make(toa={"survey_path": "/asking"}, oauth={"forward_headers": ["cookie", "x-tenant"]}), []

    @site.app.middleware("http")
    async def note(request, call_next):
        assert (request.client.host, request.headers["x-forwarded-for"]) == ("203.0.113.9", "198.51.100.1")
        assert request.headers["x-tenant"] == "north"
        assert not {"cookie", "x-api-key"} & set(request.headers)
        seen.append((request.scope["toa"], request.method, request.url.path, "authorization" in request.headers))
        return await call_next(request)

    headers = {"x-forwarded-for": "198.51.100.1", "x-tenant": "north", "x-api-key": "k", **bearer(app_token("bob"))}
    agent = Agent(site.http(client=("203.0.113.9", 1), cookies={"app": app_token("bob")}, headers=headers))
    agent.connect("ann")
    lookup, survey = ("signin", "GET", "/asking", True), ("survey", "GET", "/asking", True)
    assert seen == [("signin", "POST", "/login", False), lookup, lookup, survey, lookup]
    assert agent.refresh().status_code == 200
    assert seen[5:] == [lookup]


def test_a_parent_apps_session_does_not_reach_the_password_call(make):
    site, parent, sessions = make(prefix="/api"), FastAPI(), []
    parent.add_middleware(SessionMiddleware, secret_key="s")
    parent.mount("/api", site.app)
    site.interfere = lambda request: sessions.append("session" in request.scope)
    Agent(TestClient(parent, base_url=f"{ORIGIN}/api", follow_redirects=False)).connect()
    assert set(sessions) == {False}


def test_a_wrong_password_keeps_the_name_and_the_request(site):
    page = site.agent().page().allow(username='a"nn', password="wrong")
    assert is_shown_again(page, 400)
    assert [page.forms[0].fields[name] for name in ("username", "password")] == ['a"nn', ""]
    assert is_shown_again(page := page.allow(password=""), 400)
    assert "code" in page.allow().answer


def test_the_apps_lock_out_applies(site):
    failures = []

    @site.app.middleware("http")
    async def lock_out(request, call_next):
        if len(failures) >= 2:
            return Response(status_code=429, headers={"retry-after": "60"})
        response = await call_next(request)
        failures.extend([1] * (response.status_code == 401))
        return response

    page = site.agent().page().allow(password="wrong").allow(password="wrong").allow()
    assert is_shown_again(page, 429)
    assert page.reply.headers.get_list("retry-after") == ["60"]


def test_middleware_that_demands_a_length_gets_one(site):
    @site.app.middleware("http")
    async def limit(request, call_next):
        is_unbounded = request.method == "POST" and "content-length" not in request.headers
        return Response(status_code=411) if is_unbounded else await call_next(request)

    assert site.connected().status() == 200


class ByEmail(BaseModel):
    email: str
    password: SecretStr
    grant_type: Literal["password"]
    remember: bool = False


def by_json(body: ByEmail):
    return body.email, body.password.get_secret_value()


def by_strict_form(form: Annotated[OAuth2PasswordRequestFormStrict, Depends()]):
    return form.username, form.password


def by_alias(name: Annotated[str, Form(alias="account_name")], password: Annotated[str, Form()]):
    return name, password


def with_defaults(username: str = Form(""), password: str = Form(""), remember_me: bool = Form(False)):
    return username, password


@pytest.mark.parametrize(
    ("reader", "label"),
    [
        (by_json, "Email"),
        (by_strict_form, "Username or email"),
        (by_alias, "Account name"),
        (with_defaults, "Username"),
    ],
)
def test_the_password_goes_as_the_route_declares_it(make, reader, label):
    site = make(password_path="/v1/session")

    @site.app.post("/v1/session", status_code=201, include_in_schema=False)
    def session(given: Annotated[tuple, Depends(reader)]):
        assert given == ("ann", "correct horse ä&=+")
        return {"access_token": app_token("ann")}

    assert label in site.agent().page().text
    assert site.connected().call("me").value == {"name": "ann"}


@pytest.mark.parametrize(
    "answer",
    [
        {"second_factor": "needed"},
        {"access_token": None},
        {"access_token": ""},
        {"access_token": "a\r\nx-admin: 1"},
        {"access_token": "not the app's"},
        ["access_token"],
        Response(status_code=204),
        JSONResponse({"access_token": app_token("ann")}, 303),
        JSONResponse({"access_token": app_token("ann")}, 403),
    ],
)
def test_an_answer_without_a_good_token_signs_nobody_in(make, answer):
    site = make(password_path="/other")
    site.app.post("/other")(lambda given=Depends(by_alias): answer)
    agent = site.agent()
    agent.http.cookies["app"] = app_token("ann")
    assert is_shown_again(agent.page().allow(), 400)


@pytest.mark.parametrize("subject", [None, "", " ", 7, b"ann", {"name": "ann"}, "a\0", "\ud800", "a" * 513])
def test_a_subject_that_is_not_text_signs_nobody_in(make, subject):
    assert is_shown_again(make(subject=lambda: subject).agent().page().allow(), 400)


def test_a_subject_may_be_a_member_of_a_text_enum(make):
    names = enum.Enum("Names", {"ANN": "ann"}, type=str)
    assert make(subject=lambda: names.ANN).connected().call("me").value == {"name": "ann"}


def fails_on_exit():
    yield "ann"
    raise RuntimeError


@pytest.mark.parametrize(
    "broken", [{"subject": lambda: 1 / 0}, {"subject": fails_on_exit}, {"grantable": lambda: None}]
)
def test_any_exception_signs_nobody_in(make, broken, caplog):
    assert is_shown_again(make(**broken).agent().page().allow(), 424)
    assert "Sign-in's GET /discovery raised" in caplog.text


def test_middleware_that_answers_in_the_routers_place_signs_nobody_in(site, caplog):
    @site.app.middleware("http")
    async def cache(request, call_next):
        return Response("ann") if request.method == "GET" else await call_next(request)

    assert is_shown_again(site.agent().page().allow(), 424)
    assert "survey_path" in caplog.text


def test_overrides_and_exception_handlers_apply(site):
    class BannedError(Exception):
        pass

    site.app.add_exception_handler(BannedError, lambda request, error: Response(status_code=403))
    agent = site.connected()
    site.interfere = raising(BannedError())
    assert error(agent.refresh()) == (400, "invalid_grant")
    site.app.dependency_overrides[site.current_user] = lambda: "bob"
    assert site.connected().call("seen").value["subject"] == "bob"


def test_nothing_is_granted_if_the_app_refuses_the_agent(make, caplog):
    site = make(oauth={"exchange": SignedToken("a key that the app does not trust")})
    assert site.agent().page().allow().answer["error"] == "access_denied"
    assert "Nothing was granted for subject 'ann'" in caplog.text
    assert "status 401" in caplog.text


def test_nothing_is_granted_if_the_agent_would_be_someone_else(make, caplog):
    async def exchange(caller):
        return app_token("bob")

    assert make(oauth={"exchange": exchange}).agent().page().allow().answer["error"] == "access_denied"
    assert "subject returned 'bob'" in caplog.text


def test_with_no_exchange_the_app_reads_current_caller(make):
    def subject(request: Request, caller: Annotated[object, Depends(current_caller)]):
        assert bool(caller) != ("authorization" in request.headers)
        return caller.subject if caller else "ann"

    agent = make(subject=subject, grantable=None, oauth={"exchange": None}).connected()
    assert (agent.refresh().status_code, agent.call("seen").value["token"]) == (200, "")


@pytest.mark.parametrize("change", ["deleted", "another"])
def test_a_refresh_ends_the_grant_of_a_user_who_is_gone(make, store, caplog, change):
    site = make(store)
    agent = site.connected()
    if change == "deleted":
        site.interfere = raising(HTTPException(404))
    else:
        site.app.dependency_overrides[site.current_user] = lambda: "bob"
    assert error(agent.refresh()) == (400, "invalid_grant")
    assert "A grant has ended for subject 'ann'" in caplog.text
    site.interfere, site.app.dependency_overrides = lambda request: None, {}
    assert (agent.status(), error(agent.refresh())) == (401, (400, "invalid_grant"))


def test_while_the_app_fails_consent_is_503_and_can_be_given_again(site):
    agent = site.agent()
    for failure in (RuntimeError(), HTTPException(429), HTTPException(500), HTTPException(503)):
        site.interfere = raising(failure, only_for_agents=True)
        page = agent.page().allow()
        assert (page.status, page.location) == (503, None)
    site.interfere = lambda request: None
    assert "code" in page.allow().answer


def test_a_refresh_outlasts_15_minutes_of_the_apps_failure(make, store, clock):
    site, other = make(store), make(store)
    agent = site.connected()
    first = agent.tokens["refresh_token"]
    for failure, left in ((HTTPException(429), 900), (RuntimeError(), 600), (HTTPException(503), 300)):
        site.interfere = other.interfere = raising(failure, only_for_agents=True)
        tokens = agent.refresh().json()
        assert (tokens["refresh_token"], tokens["expires_in"], tokens["scope"]) == (first, left, "read write")
        assert agent.status() == 200
        agent.http = other.http()
        clock.shift(300)
    assert (agent.status(), error(agent.refresh())) == (401, (503, "temporarily_unavailable"))

    other.interfere = lambda request: None
    assert agent.refresh().json()["expires_in"] == 3600
    successor = agent.tokens["refresh_token"]
    other.interfere = raising(HTTPException(429))
    # A new failure has its own 15 minutes, and a second window is brought up to date even then.
    tokens = agent.refresh(first).json()
    assert (tokens["refresh_token"] == successor != first, tokens["expires_in"]) == (True, 900)
    other.interfere = raising(HTTPException(401))
    assert (error(agent.refresh()), agent.status()) == ((400, "invalid_grant"), 401)


@pytest.mark.parametrize("status", [401, 403])
def test_an_exchange_that_refuses_a_user_ends_their_grant(make, status):
    async def exchange(caller):
        if caller.subject not in site.held:
            raise HTTPException(status)
        return app_token(caller.subject)

    agent = (site := make(oauth={"exchange": exchange})).connected()
    del site.held["ann"]
    assert (error(agent.refresh()), agent.status()) == ((400, "invalid_grant"), 401)


def needs_a_query(name: str):
    return name


def failing(error):
    def display_name():
        raise error

    return display_name


@pytest.mark.parametrize(
    ("display_name", "shown"),
    [
        (lambda: " Ann\n O'Hara\u202e", "Ann O'Hara\ufffd"),
        *((each, "ann") for each in (failing(RuntimeError()), failing(HTTPException(401)), needs_a_query, lambda: 7)),
    ],
)
def test_a_display_name_is_shown_and_a_failing_one_signs_nobody_out(make, display_name, shown):
    site = make(display_name=display_name)
    assert f"Signed in as {shown}" in visit(site.http(), "/oauth/grants").sign_in().follow().text
    assert site.connected().refresh().status_code == 200


def test_csrf_middleware_with_the_remedy_lets_agents_write_and_still_guards_the_rest(make):
    class CSRFExceptForAgents(CSRFMiddleware):
        async def __call__(self, scope, receive, send):
            if scope.get("toa") == "signin" or "toa.caller" in scope:
                return await self.app(scope, receive, send)
            return await super().__call__(scope, receive, send)

    site = make(toa={"procedures": True})
    site.app.add_middleware(CSRFExceptForAgents, secret="a secret")
    agent = site.connected()
    assert (agent.refresh().status_code, agent.call("refund", {"order": "7"}).status) == (200, 200)
    browser = site.http(cookies={"app": app_token("ann")})
    assert browser.post("/refunds?order=8").status_code == 403
    assert Wire(browser).procedure("refunds.POST", {"order": "8"}).status == 403
    assert site.refunds == ["7"]


def test_a_redirect_to_https_ends_no_grant_and_one_to_a_login_page_does(site):
    site.app.add_middleware(HTTPSRedirectMiddleware)
    agent = site.connected()
    reply = agent.http.post("http://api.example.com/oauth/token", data=agent.refresh_form())
    assert reply.json()["refresh_token"] == agent.tokens["refresh_token"]
    assert agent.status() == 200
    site.interfere = raising(HTTPException(307, headers={"location": "/login"}))
    assert error(agent.refresh()) == (400, "invalid_grant")


def test_a_failing_exchange_is_503(make):
    async def exchange(caller):
        raise RuntimeError

    assert is_shown_again(make(oauth={"exchange": exchange}).agent().page().allow(), 503)


def test_a_password_checked_before_a_revocation_signs_nobody_in(make, store):
    site = make(store, password_path="/slow")

    @site.app.post("/slow")
    async def slow(given: Annotated[tuple, Depends(by_alias)]):
        await site.sign_in.revoke("ann")
        return {"access_token": app_token(given[0])}

    assert site.agent().consent("ann").forms[0].action == "/oauth/login"
    assert visit(site.http(), "/oauth/grants").sign_in("ann").follow().forms[0].action == "/oauth/login"
    assert site.connected("bob").status() == 200
    assert asyncio.run(site.sign_in.revoke("ann")) == 0


def test_the_password_route_is_never_a_tool(make):
    agent = make(toa={"tools": lambda operation: True}).connected()
    assert Wire(agent.http).tools(headers=bearer(agent.tokens["access_token"])).keys() == {"me", "seen", "refund"}
    seeker = make(toa={"search": lambda operation: True}).connected()
    assert "login" not in repr(seeker.call("search_tools", {"query": "login password refund"}).value)
    assert seeker.call("call_write_tool", {"name": "login"}).problem["code"] == "unknown_tool"
