"""Chromium goes through every page. Set TOA_SCREENSHOTS to a folder to keep a picture of each."""

import html
import os
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse, RedirectResponse
from playwright.sync_api import expect
from starlette.middleware.cors import CORSMiddleware

from example_app.demo.processes import free_port
from tests.support.chromium import Held, chromium
from tests.support.programs import live
from tests.support.signin import PASSWORDS, Agent, Site, app_token, visit
from tests.support.wire import LEGACY


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    violations = []
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.on("console", lambda message: "style" in message.text and violations.append(message.text))
        yield page
    assert violations == []


@pytest.fixture
def phone(browser):
    with browser.new_context(viewport={"width": 360, "height": 600}) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def elsewhere():
    """Another site: the client's callback, a front end that keeps its token, and a page of whatever it is given."""
    app = FastAPI(default_response_class=HTMLResponse)
    app.get("/callback")(lambda: "<h1>Back at the client</h1>")
    app.get("/any")(lambda markup: markup)

    @app.get("/in")
    def front_end(next: str):
        fields = {"access_token": app_token("ann"), "next": next}
        hidden = "".join(f'<input type=hidden name={name} value="{html.escape(fields[name])}">' for name in fields)
        return f'<form method=post action="http://{urlsplit(next).netloc}/oauth/login">{hidden}<button>Log in</button>'

    with live(app) as url:
        yield url.replace("127.0.0.1", "localhost")


@contextmanager
def served(elsewhere, around=lambda app: app, **options):
    port = free_port()
    site = Site("sqlite://", origin=f"http://127.0.0.1:{port}", refund={"confirm": "Refund order {order}?"}, **options)

    @site.app.get("/in", response_class=HTMLResponse)
    def login_page(next: str):
        return f'<form action=/done><input type=hidden name=next value="{html.escape(next)}"><button>Log in</button>'

    @site.app.get("/done")
    def set_cookie(next: str):
        response = RedirectResponse(next, 303)
        response.set_cookie("app", app_token("ann"))
        return response

    with live(around(site.app), port), httpx2.Client(base_url=site.origin) as http:
        yield site, Agent(http, redirect_uri=f"{elsewhere}/callback", name="Shopping Helper")


def look(page, name):
    """The page is styled, fits a phone, and names each of its fields."""
    for width, scheme, background in ((375, "light", "rgb(246, 247, 249)"), (1280, "dark", "rgb(16, 19, 24)")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.querySelectorAll('input:not([type=hidden])')].every(i => i.labels.length)")
    if folder := os.environ.get("TOA_SCREENSHOTS"):
        for width, scheme in ((375, "light"), (375, "dark"), (1280, "light"), (1280, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)


def press(page, name):
    page.get_by_role("button", name=name).click()


def answer_at_the_client(page):
    expect(page.get_by_role("heading")).to_have_text("Back at the client")
    return dict(parse_qsl(urlsplit(page.url).query))


def sign_in(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORDS[name])
    press(page, "Sign in")


def refund(agent, order):
    return agent.call("refund", {"order": order}, version=LEGACY)


def approve_and_disconnect(page, site, agent, order):
    expect(page.locator(".asked dd").last).to_contain_text(order)
    look(page, "approve")
    press(page, "Allow")
    expect(page.get_by_role("heading", level=1)).to_have_text("You allowed this")
    look(page, "allowed")
    assert refund(agent, order).value == {"refunded": order}
    page.goto(refund(agent, order).problem["url"])
    press(page, "Deny")
    expect(page.get_by_role("heading", level=1)).to_have_text("You denied this")
    assert refund(agent, order).problem["code"] == "confirmation_declined"

    page.goto(f"{site.origin}/oauth/grants")
    look(page, "grants")
    page.get_by_text("Disconnect", exact=True).click()
    look(page, "confirm")
    press(page, "Yes, disconnect")
    expect(page.get_by_role("status")).to_have_text("Shopping Helper was disconnected.")
    look(page, "disconnected")
    assert agent.status() == 401


def test_with_a_password_and_by_keyboard(page, elsewhere):
    with served(elsewhere) as (site, agent):
        page.goto(site.origin + agent.address())
        look(page, "login-first")
        sign_in(page, "ann")
        look(page, "authorize")
        press(page, "Deny")
        assert answer_at_the_client(page)["error"] == "access_denied"

        page.goto(site.origin + agent.new_request().address())
        for key in ("Tab", *"ann", "Tab", *"wrong", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("alert")).to_contain_text("did not sign you in")
        expect(page.get_by_label("Username")).to_have_value("ann")
        expect(page.get_by_label("Password")).to_be_focused()
        look(page, "wrong")
        page.keyboard.type(PASSWORDS["ann"] + "\n")
        heading(page).to_contain_text("use your account")
        for key in ("Tab", "Space", *["Tab"] * 4, "Enter"):
            page.keyboard.press(key)
        assert agent.redeem(answer_at_the_client(page)["code"]).json()["scope"] == "write"

        order = "<b>A-7731</b> " + "x" * 60
        page.goto(refund(agent, order).problem["url"])
        press(page, "Sign out")
        expect(page.get_by_role("status")).to_have_text("You have signed out.")
        page.go_back()
        look(page, "login")
        expect(page.get_by_text("A-7731")).to_have_count(0)
        sign_in(page, "bob")
        expect(page.get_by_role("alert")).to_contain_text("another account")
        sign_in(page, "ann")
        approve_and_disconnect(page, site, agent, order)

        page.goto(site.origin + agent.address(client_id="unknown"))
        expect(page.get_by_role("alert")).to_contain_text("not registered")
        look(page, "error")


@pytest.mark.parametrize("keeps", ["a cookie", "a token"])
def test_with_the_apps_login_page(page, elsewhere, keeps):
    with served(elsewhere, login_url=(elsewhere if keeps == "a token" else "") + "/in?next={next}") as (site, agent):
        page.goto(site.origin + agent.address())
        press(page, "Log in")
        expect(page.get_by_role("heading")).to_have_text("Let Shopping Helper use your account?")
        look(page, "consent")
        press(page, "Allow")
        agent.redeem(answer_at_the_client(page)["code"])
        page.context.clear_cookies()
        page.goto(refund(agent, "A-7731").problem["url"])
        press(page, "Log in")
        approve_and_disconnect(page, site, agent, "A-7731")

        press(page, "Sign out")
        expect(page.get_by_role("status")).to_contain_text("signed out")
        look(page, "signed-out")
        page.get_by_role("link", name="Sign in").click()
        press(page, "Log in")
        expect(page.get_by_text("Signed in as ann")).to_be_visible()


def test_another_site_can_neither_frame_a_page_nor_post_its_form(page, elsewhere):
    def show(markup):
        page.goto(str(httpx2.URL(f"{elsewhere}/any", params={"markup": markup})))

    with served(elsewhere, login_url="/in?next={next}") as (site, agent):
        address = site.origin + agent.address()
        page.goto(address)
        press(page, "Log in")
        sealed = page.locator("[name=csrf_token]").first.get_attribute("value")
        fields = f"<input name=csrf_token value={sealed}><input name=scope value=read>"
        show(
            f'<form method=post action="{html.escape(address)}">{fields}<button name=decision value=allow>Win</button>'
        )
        press(page, "Win")
        expect(page.get_by_role("alert")).to_contain_text("was not sent from")
        show(f'<iframe src="{site.origin}/oauth/authorize"></iframe>')
        assert page.frames[1].url.startswith("chrome-error:")


def behind_strict_headers(app):
    """As a proxy or a parent app may serve it."""
    parent = FastAPI()
    parent.add_middleware(CORSMiddleware, allow_origin_regex=".*", allow_credentials=True)
    parent.mount("", app)

    @parent.middleware("http")
    async def add_headers(request, call_next):
        response = await call_next(request)
        response.headers["referrer-policy"] = "no-referrer"
        return response

    return parent


def test_headers_that_are_added_around_the_app_neither_break_a_form_nor_open_a_page(browser, elsewhere):
    with served(elsewhere, behind_strict_headers) as (site, agent), browser.new_context() as context:
        page, address = context.new_page(), site.origin + agent.address()
        page.goto(address)
        sign_in(page, "ann")
        press(page, "Deny")
        assert answer_at_the_client(page)["error"] == "access_denied"
        assert page.evaluate("address => fetch(address).then(reply => reply.status)", address) == 403


def button(page, name):
    return page.get_by_role("button", name=name).first


def heading(page):
    return expect(page.get_by_role("heading", level=1))


def fill_in(page, password=PASSWORDS["ann"]):
    page.get_by_label("Username").fill("ann ")
    page.get_by_label("Password").fill(password)


@pytest.mark.parametrize("login", [{}, {"login_url": "/in?next={next}"}], ids=["password_path", "login_url"])
def test_double_clicks_a_second_tab_and_back(phone, elsewhere, login):
    held = Held()
    with served(elsewhere, held.around, **login) as (site, agent):
        other = Agent(site.http(cookies={"app": app_token("ann")}), name="Another").connect()
        phone.goto(site.origin + agent.address())
        press(phone, "Log in") if login else sign_in(phone, "ann")
        held.double_click(button(phone, "Allow"))
        assert agent.redeem(answer_at_the_client(phone)["code"]).status_code == 200
        assert len(visit(other.http, "/oauth/grants").forms) == 2

        tabs = [phone.context.new_page(), phone.context.new_page()]
        for tab in tabs:
            tab.goto(refund(agent, "7").problem["url"])
        held.double_click(button(tabs[0], "Allow"))
        press(tabs[1], "Deny")
        for tab in tabs:
            heading(tab).to_have_text("You allowed this")
        expect(tabs[0].get_by_role("alert")).to_have_count(0)
        expect(tabs[1].get_by_role("alert")).to_contain_text("that answer stands")
        look(tabs[1], "stands")

        phone.go_back()
        expect(phone.get_by_role("status")).to_contain_text("already allowed")
        look(phone, "back")
        press(phone, "Deny")
        expect(phone.get_by_role("status")).to_contain_text("now disconnected")
        assert (agent.status(), other.status()) == (401, 200)


def test_a_mistyped_password_on_a_phone(phone, elsewhere, tmp_path):
    logo = tmp_path / "logo.svg"
    script = "<script>document.documentElement.id = 'ran'</script>"
    logo.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1"/>{script}</svg>'
    )
    with served(elsewhere, logo=logo) as (site, agent):
        phone.goto(site.origin.replace("127.0.0.1", "localhost") + agent.address())
        assert phone.url.startswith(site.origin)
        assert phone.locator("header img").evaluate("image => image.naturalWidth")
        for _ in range(2):
            fill_in(phone, "wrong")
            press(phone, "Sign in")
            expect(phone.get_by_role("alert")).to_be_in_viewport(ratio=1)
        site.held["ann"] = {"read"}
        fill_in(phone)
        press(phone, "Sign in")
        phone.get_by_text("What this covers").click()
        expect(phone.get_by_role("listitem").first).to_be_visible()
        expect(phone.get_by_label("Make changes for you")).to_have_count(0)
        look(phone, "in-part")
        press(phone, "Allow")
        assert agent.redeem(answer_at_the_client(phone)["code"]).json()["scope"] == "read"

        phone.goto(f"{site.origin}/oauth/logo")
        assert phone.evaluate("document.documentElement.id") == ""
