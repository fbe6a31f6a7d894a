"""A change of user drops what the last one left, and under sign-in the page gets its token as an agent does."""

import itertools
import re
import secrets
from typing import Annotated

import httpx2
import pytest
from fastapi import Cookie, FastAPI, Response
from playwright.sync_api import expect

from example_app.demo.processes import free_port
from tests.support.programs import live, wait_until
from tests.support.signin import PASSWORDS, Site, app_token
from tests.support.wire import Wire, bearer

from .actions import button, copied, field, fill_in, open_route, picture, result_of_run, run, sign_in


@pytest.fixture(scope="module")
def cookie_app():
    """Every user has the same routes. `/login` keeps a session's cookie, `/enter` and `/renew` set a new one."""
    app, names, paid, turns = FastAPI(), {}, [], itertools.count()
    session_cookie = Annotated[str, Cookie()]

    @app.get("/mail")
    def mail(session: session_cookie = ""):
        return f"mail of {names.get(session)}"

    @app.post("/enter", summary="Enter")
    @app.get("/link", summary="Link")
    def enter(name: str, response: Response):
        names[session := secrets.token_hex()] = name
        response.set_cookie("session", session, httponly=True)
        return "welcome"

    @app.post("/login")
    def login(name: str, session: session_cookie = ""):
        names[session] = name
        return "welcome"

    @app.post("/pay")
    def pay(session: session_cookie = ""):
        paid.append(names.get(session))

    @app.post("/renew")
    def renew(word: str, response: Response):
        response.set_cookie("turn", str(next(turns)))
        return word

    app.include_toa()
    with live(app) as url:
        yield url, paid


@pytest.fixture
def anns_mail(page, cookie_app):
    url, paid = cookie_app
    page.request.get(f"{url}/link?name=ann")
    page.goto(f"{url}/discovery")
    assert result_of_run(page) == "mail of ann"
    paid.clear()
    return url, paid


@pytest.mark.parametrize("route", ["Enter", "Link", "Login"])
def test_a_login_by_cookie_drops_the_last_users_results(page, anns_mail, route):
    open_route(page, route)
    field(page, "name").fill("bob")
    assert result_of_run(page) == "welcome"
    expect(page.locator("#caller")).to_contain_text("The user may have changed")
    open_route(page, "Mail")
    expect(page.locator("body")).not_to_contain_text("mail of ann")
    assert result_of_run(page) == "mail of bob"


def test_a_login_in_another_tab_is_noticed_on_return_and_before_a_write(page, anns_mail):
    url, paid = anns_mail
    page.request.get(f"{url}/link?name=bob")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("body")).not_to_contain_text("mail of ann")
    open_route(page, "Pay")
    page.request.get(f"{url}/link?name=eve")
    run(page).to_contain_text("not sentThis browser's cookies changed")
    assert paid == []
    result_of_run(page)
    assert paid == ["eve"]


def test_results_stay_while_the_cookies_do_and_a_renewed_cookie_leaves_the_open_form(page, anns_mail):
    open_route(page, "Pay")
    result_of_run(page)
    open_route(page, "Mail")
    expect(page.locator("#result")).to_contain_text("mail of ann")
    open_route(page, "Renew")
    for word in ("one", "two"):
        field(page, "word").fill(word)
        assert result_of_run(page) == word
        expect(field(page, "word")).to_have_value(word)


def serve_site(folder, **options):
    port = free_port()
    site = Site(f"sqlite:///{folder}/store.sqlite3", origin=f"http://127.0.0.1:{port}", **options)
    return site, live(site.app, port)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site, serving = serve_site(tmp_path_factory.mktemp("site"))
    with serving:
        yield site


def ask_for_token(page, within="#caller"):
    with page.expect_popup() as opened:
        page.locator(within).get_by_role("button", name="Get a token").click()
    return opened.value


def open_consent(consent, name):
    consent.locator("[name=username]").fill(name)
    consent.locator("[name=password]").fill(PASSWORDS[name])
    consent.get_by_role("button", name="Sign in").click()
    expect(consent.locator("body")).to_contain_text("API explorer")


def allow(consent, name):
    open_consent(consent, name)
    consent.get_by_role("button", name="Allow").click(no_wait_after=True)


def status_with(site, token):
    with httpx2.Client(base_url=site.origin) as http:
        return Wire(http).tool_reply("me", headers=bearer(token)).status_code


def test_the_page_connects_as_an_agent_and_another_user_ends_that_grant(page, site):
    page.goto(f"{site.origin}/discovery#GET/me")
    sign_in(page, app_token("ann"))
    run(page, "Tool").to_contain_text("401 token_required")
    picture(page, "no-token")
    consent = ask_for_token(page)
    allow(consent, "ann")
    expect(page.locator("#in-force")).to_contain_text("Tools use Bearer token of ann")
    assert result_of_run(page, "Tool") == {"name": "ann"}
    assert consent.is_closed()
    token = copied(page, page.get_by_title("Copy: Bearer token of ann").last)
    assert status_with(site, token) == 200

    # Neither a write nor the cookies of the consent page count as a change of user.
    open_route(page, "Refund")
    field(page, "order").fill("1")
    for form in ("Procedure", "Tool"):
        assert result_of_run(page, form) == {"refunded": "1"}

    button(page, "Sign in").click()
    fill_in(page, "bob", PASSWORDS["bob"])
    expect(page.locator("#in-force")).to_contain_text("of bobCopyDropTools use no access token")
    expect(page.locator("#result")).to_be_hidden()
    field(page, "order").fill("2")
    run(page, "Tool").to_contain_text("401 token_required")
    assert site.refunds == ["1", "1"]
    wait_until(lambda: status_with(site, token) == 401)


def test_a_token_alone_gives_the_models_view_until_a_cookie_names_someone_else(page, site):
    page.goto(f"{site.origin}/discovery#tools/me")
    expect(page.get_by_role("status")).to_have_text("No list. A model needs an access token.")
    picture(page, "model-no-token")
    allow(ask_for_token(page), "ann")
    assert result_of_run(page, "Tool") == {"name": "ann"}
    page.context.add_cookies([{"name": "app", "value": app_token("bob"), "url": site.origin}])
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#caller")).to_contain_text("dropped earlier results and the token for tools")
    expect(page.locator("#in-force")).to_contain_text("no access token")
    expect(page.locator("main")).not_to_contain_text('"ann"')


def test_the_page_names_the_user_of_each_credential(page, site):
    site.held["ann"] = {"read"}
    token = site.connected("ann").tokens["access_token"]
    site.held["ann"] = {"read", "write"}
    page.goto(f"{site.origin}/discovery#GET/me")
    sign_in(page, app_token("bob"))
    expect(page.locator("#tool-list")).to_have_text("The model's list depends on the token for tools.")
    expect(page.locator(".runs-as")).to_have_text("Runs as bob.")
    page.get_by_role("radio", name="Tool").check()
    page.locator("main").get_by_label("Access token").fill(token)
    expect(page.locator(".runs-as")).to_have_text("Runs as ann.")
    expect(page.locator("#caller")).to_contain_text("Tools run as ann, but procedures run as bob.")
    assert result_of_run(page, "Tool") == {"name": "ann"}
    # Bob has three routes that are tools, but Ann's token may not write.
    expect(page.locator("#tool-list")).to_have_text(re.compile(r"The model sees 2 tools \(.*\) as ann\."))


def test_after_a_restart_that_forgot_the_token_and_the_client_the_page_gets_new_ones(page):
    port = free_port()
    before, after = (Site("sqlite://", origin=f"http://127.0.0.1:{port}") for _ in range(2))
    del after.held["ann"]
    with live(before.app, port) as url:
        page.goto(f"{url}/discovery#GET/me")
        sign_in(page, app_token("ann"))
        allow(ask_for_token(page), "ann")
        expect(page.locator("#tool-list")).to_contain_text("as ann")
    run(page, "Tool").to_contain_text("Check that the server is running")
    with live(after.app, port):
        run(page, "Tool").to_contain_text("Tools need a new access token.")
        expect(page.locator("#in-force .mark")).to_have_text("refused")
        allow(ask_for_token(page, "#result"), "bob")
        expect(page.locator(".runs-as")).to_have_text("Runs as bob.")
        assert result_of_run(page, "Tool") == {"name": "bob"}
        run(page).to_contain_text("The app refused the credential.")
        button(page, "Sign in to the app").click()
        expect(page.get_by_role("dialog")).to_be_visible()


def test_a_token_that_lacks_a_scope_is_replaced_by_one_that_has_it(page, tmp_path):
    site, serving = serve_site(tmp_path, oauth={"step_up": True})
    with serving as url:
        page.goto(f"{url}/discovery#tools/refund")
        consent = ask_for_token(page)
        open_consent(consent, "ann")
        consent.locator("[type=checkbox][value=write]").uncheck()
        consent.get_by_role("button", name="Allow").click(no_wait_after=True)
        field(page, "order").fill("1")
        run(page, "Tool").to_contain_text("This tool needs a token with more scopes.")
        consent = ask_for_token(page, "#result")
        expect(consent).to_have_url(re.compile(r"scope=read\+write"))
        allow(consent, "ann")
        expect(page.locator("#result")).to_be_hidden()
        field(page, "order").fill("1")
        assert result_of_run(page, "Tool") == {"refunded": "1"}
    assert site.refunds == ["1"]


def test_a_route_that_a_restart_removed_offers_the_new_list(page):
    port, before, after = free_port(), FastAPI(), FastAPI()
    for app, name in ((before, "Old"), (after, "New")):
        app.get(f"/{name}", summary=name)(lambda: 1)
        app.include_toa()
    with live(before, port) as url:
        page.goto(f"{url}/discovery")
        result_of_run(page)
    with live(after, port):
        run(page)
        button(page, "Load the list again").click()
        expect(page.get_by_role("heading", level=2)).to_have_text("New")


def test_a_denial_and_an_answer_that_was_not_asked_for_give_no_token(page, site):
    page.goto(f"{site.origin}/discovery")
    consent = ask_for_token(page)
    open_consent(consent, "ann")
    redeemed = []
    page.on("request", lambda request: request.url.endswith("/oauth/token") and redeemed.append(request))
    page.context.new_page().goto(f"{site.origin}/discovery?state=explorer.other&code=any&iss={site.issuer}")
    consent.get_by_role("button", name="Deny").click(no_wait_after=True)
    expect(page.locator("#caller")).to_contain_text("No token. Access was denied.")
    assert redeemed == []


def test_the_page_says_why_it_cannot_connect(page, tmp_path):
    site, serving = serve_site(tmp_path, registration=False)
    with serving as url:
        page.goto(f"{url}/discovery")
        button(page, "Get a token").first.click()
        expect(page.locator("#caller")).to_contain_text("No token. The app lets no client register itself.")
        page.goto(f"{url.replace('127.0.0.1', 'localhost')}/discovery")
        button(page, "Get a token").first.click()
        expect(page.locator("#caller")).to_contain_text(f"Open this page at {site.origin}/discovery.")
