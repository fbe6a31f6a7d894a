"""What the pages say, and the attacks that they block."""

import asyncio
import base64

import pytest
from fastapi import Depends
from starlette.middleware.cors import CORSMiddleware

from tests.support.signin import ORIGIN, Page, app_token, visit

EVIL = "https://evil.example"


def grants_page(site, name="ann"):
    return visit(site.http(), "/oauth/grants").sign_in(name).follow()


def test_the_page_names_the_app_the_client_and_the_host(site):
    text = site.agent().consent().text
    assert all(each in text for each in ("Corner Shop", "Helper", "Not verified", "You return to agent.example"))
    assert "Program Helper Not verified" in text
    hosts = {
        "http://localhost:8/back": "localhost:8",
        "https://[::1]/back": "[::1]",
        "editor://claude.ai/": "editor://",
    }
    for address, host in hosts.items():
        text = site.agent(redirect_uri=address).consent().text
        assert (f"You return to a program on this device, at {host} " in text, "claude" in text) == (True, False)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('<script>alert("{{ 7*7 }}")</script>', '<script>alert("{{ 7*7 }}")</script>'),
        ("a\N{RIGHT-TO-LEFT OVERRIDE}b\0c\nd", "a\ufffdb\ufffdc d"),
        ("a" * 500, "Let " + "a" * 80 + "… use"),
        (["Claude"], "An unnamed program"),
    ],
)
def test_a_clients_text_stays_text(make, store, name, shown):
    site = make(store)
    agent = site.agent(name=name)
    page = agent.consent(state='"><script>')
    assert shown in page.text
    agent.connect()
    assert page.tags.count("script") == grants_page(site).tags.count("script") == 1  # Only our own.


def test_no_page_is_framed_cached_or_open_to_another_origin(site):
    site.app.add_middleware(CORSMiddleware, allow_origins=[EVIL], allow_credentials=True, allow_methods=["*"])
    agent = site.agent()
    agent.http.headers["origin"] = EVIL
    preflight = agent.http.options("/oauth/authorize", headers={"access-control-request-method": "POST"})
    pages = [visit(agent.http, f"/oauth/{page}") for page in ("login", "grants", "approve", "authorize")]
    pages += [agent.page(), agent.page().allow(), agent.page().allow(headers={"origin": ORIGIN})]
    for reply in (preflight, *(page.reply for page in pages)):
        headers = reply.headers
        assert not [name for name in headers if name.startswith("access-control")]
        assert (headers["cache-control"], headers["x-frame-options"]) == ("no-store", "DENY")
        assert headers["referrer-policy"] == "same-origin"
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "form-action" not in headers["content-security-policy"]


def test_what_a_client_calls_is_open_to_any_origin_without_credentials(site):
    site.app.add_middleware(CORSMiddleware, allow_origins=[EVIL], allow_credentials=True, allow_methods=["*"])
    http = site.http(headers={"origin": EVIL})
    documents = [("GET", f"/.well-known/{each}") for each in ("oauth-authorization-server", "openid-configuration")]
    for method, path in documents + [("POST", f"/oauth/{each}") for each in ("token", "register", "revoke")]:
        asks = {"access-control-request-method": method, "access-control-request-headers": "mcp-protocol-version"}
        preflight = http.options(path, headers=asks)
        assert preflight.is_success
        for reply in (preflight, http.request(method, path)):
            assert reply.headers["access-control-allow-origin"] == "*"
            assert "access-control-allow-credentials" not in reply.headers


@pytest.mark.parametrize("which", ["authorize", "login", "grants"])
def test_a_form_works_only_from_its_own_page_in_its_own_browser(site, which):
    agent = site.connected()
    agent.verifier = "of another request"
    opened = {"authorize": agent.consent, "login": lambda: visit(agent.http, "/oauth/login")}
    page = opened.get(which, lambda: grants_page(site))()
    stranger = visit(site.http(), "/oauth/login")
    of_another_page = visit(page.http, "/oauth/grants" if which == "login" else "/oauth/login")
    for fault in (
        {"csrf_token": None},
        {"csrf_token": "é"},
        {"csrf_token": stranger.forms[0].fields["csrf_token"]},
        {"csrf_token": of_another_page.forms[0].fields["csrf_token"]},
        {"by": stranger.http},
        {"by": site.http()},
        {"headers": {"origin": EVIL}},
        {"headers": {"origin": "null"}},
        {"headers": {"sec-fetch-site": "same-site"}},
    ):
        assert page.sign_in(decision="deny", **fault).status == 403, fault
    assert agent.status() == 200
    assert page.sign_in(decision="deny", headers={"origin": ORIGIN, "sec-fetch-site": "same-origin"}).status == 303


def test_a_sealed_value_tells_nothing_and_serves_only_its_own_purpose_and_resource(make, site):
    page = grants_page(site)
    session, form = page.http.cookies["__Host-toa_session"], site.agent().page().forms[0].fields["csrf_token"]
    assert b'"ann"' not in base64.urlsafe_b64decode(session + "==")

    def is_signed_in(site, value):
        return "Signed in as" in visit(site.http(cookies={"__Host-toa_session": value}), "/oauth/grants").text

    assert is_signed_in(make(), session)
    altered = session[:40] + ("A" if session[40] != "A" else "B") + session[41:]
    assert not any(is_signed_in(site, value) for value in (form, altered, session[:-8]))
    assert not is_signed_in(make(prefix="/other"), session)
    assert site.agent().page().allow(csrf_token=session).status == 403


@pytest.mark.parametrize(("origin", "prefix"), [(ORIGIN, "__Host-"), ("http://localhost:8000", "")])
def test_the_cookies(make, origin, prefix):
    page = visit(make(origin=origin).http(), "/oauth/grants")
    form, known, session = (
        line for each in (page, page.sign_in()) for line in each.reply.headers.get_list("set-cookie")
    )
    session, known = sorted((session, known), reverse=True)
    assert form.startswith(f"{prefix}toa_csrf_")
    assert session.startswith(f"{prefix}toa_session=")
    assert "Max-Age=600" in session
    for cookie in (form, session, known):
        assert {"HttpOnly", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))
        assert ("; Secure" in cookie) == bool(prefix)


def test_a_user_sees_and_ends_only_their_own_grants(make, store):
    site = make(store)
    anns, bobs = site.agent(name="Hers").connect("ann"), site.agent(name="His").connect("bob")
    login = visit(site.http(), "/oauth/grants")
    refused = login.sign_in(password="wrong")
    assert (refused.status, "Hers" in login.text + refused.text) == (400, False)
    page = refused.sign_in().follow()
    assert ("Hers" in page.text, "His" in page.text, len(page.forms)) == (True, False, 1)
    for grant in (grants_page(site, "bob").forms[0].fields["grant"], "a\0"):
        assert page.submit(decision="deny", grant=grant).status == 404
    assert page.submit(decision="allow").status == 404
    assert anns.status() == 200
    assert "No program can use your account" in page.submit(decision="deny").follow().text
    assert (anns.status(), bobs.status()) == (401, 200)


@pytest.mark.parametrize("ending", ["time", "revoke"])
def test_a_sign_in_ends(make, store, clock, ending):
    site = make(store)
    agent, http = site.connected(), grants_page(site).http
    cookies = dict(http.cookies)
    asyncio.run(site.sign_in.revoke("bob"))
    clock.shift(599)
    page = visit(http, "/oauth/grants")
    if ending == "time":
        clock.shift(2)
    else:
        asyncio.run(site.sign_in.revoke("ann", "another client"))
    asked = page.submit(decision="deny", by=make(store).http(cookies=cookies))
    assert ("password" in asked.forms[0].fields, "nothing was disconnected" in asked.text) == (True, True)
    assert agent.status() == 200
    assert "Helper" in grants_page(site).text


def test_disconnect_says_so_and_a_second_tap_ends_nothing_else(site):
    first, second = site.agent(name="First").connect(), site.agent(name="Second").connect()
    page = grants_page(site)
    for _ in range(2):
        done = page.submit(decision="deny").follow()
        assert ("Second was disconnected." in done.text, len(done.forms)) == (True, 1)
    assert (first.status(), second.status()) == (200, 401)


def test_a_new_password_replaces_the_sign_in(site):
    anns = site.agent(name="Hers").connect("ann")
    hers = grants_page(site)
    copy = site.http(cookies=dict(hers.http.cookies))
    bobs = site.agent(name="His")
    bobs.http = hers.http
    page = visit(bobs.connect("bob").http, "/oauth/grants")
    assert ("Signed in as bob" in page.text, "His" in page.text, "Hers" in page.text) == (True, True, False)
    assert (hers.submit(decision="deny").status, anns.status()) == (409, 200)
    assert "Hers" not in visit(copy, "/oauth/grants").text


def test_every_page_says_who_is_signed_in_and_signs_out_on_every_worker(make, store, clock):
    site = make(store, refund={"confirm": True})
    agent = site.connected()
    approval = agent.call("refund", {"order": "7"}).problem["url"]
    for address in ("/oauth/grants", "/oauth/login", approval, agent.address(), agent.address(client_id="unknown")):
        http = grants_page(site).http
        page, copy = visit(http, address), make(store).http(cookies=dict(http.cookies))
        assert "Signed in as ann Sign out" in page.text
        assert page.sign_out(headers={"origin": EVIL}).status == page.sign_out(csrf_token=None).status == 403
        assert visit(http, "/oauth/sign-out").follow().forms[0].action == "/oauth/grants"
        assert "Signed in as" not in page.sign_out().follow().text
        for browser in (http, copy):
            assert visit(browser, "/oauth/grants").forms[0].action == "/oauth/login"
    page = grants_page(site)
    clock.shift(601)
    assert "You have signed out" in page.sign_out(next=EVIL).follow().text
    assert agent.status() == 200


def test_the_user_is_called_by_what_they_typed_or_by_the_apps_name_for_them(make):
    assert "Signed in as ann " in grants_page(make(subject=lambda: "80928e47")).text
    site = make(display_name=lambda name=Depends(lambda: "Ann <b>Lee</b>"): name)
    assert "Signed in as Ann <b>Lee</b>" in grants_page(site).text
    assert "n" * 80 + "… Sign out" in grants_page(make(display_name=lambda: "n" * 5000)).text


def test_the_heading_and_the_logo(make, site, tmp_path):
    logo = tmp_path / "logo.svg"
    logo.write_text('<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>')
    http = make(app_name="The <Shop>", logo=logo, prefix="/api").http()
    page = visit(http, "/oauth/grants")
    assert ("The <Shop>" in page.text, "Corner" in page.text, "svg" in page.tags) == (True, False, False)
    assert '<img src="/api/oauth/logo"' in page.reply.text
    reply = http.get("/oauth/logo")
    assert (reply.content, reply.headers["content-type"]) == (logo.read_bytes(), "image/svg+xml")
    assert "sandbox" in reply.headers["content-security-policy"].split("; ")
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert (site.http().get("/oauth/logo").status_code, "img" in site.agent().page().tags) == (404, False)


def test_the_last_use_and_what_was_changed(make, store, clock):
    clock.move_to(1_800_000_000)
    site = make(store, refund={"title": "Refund an order"})
    agent = site.connected()
    assert "Last used No use is recorded" in grants_page(site).text
    clock.shift(120)
    agent.call("me"), agent.call("refund", {"order": "A-7731"})
    page = grants_page(site)
    assert "Last used 15 Jan 2027, 08:02 UTC" in page.text
    change = "changed Refund an order Fields: Order Helper · 15 Jan 2027, 08:02 UTC This list"
    assert change in page.text
    page.submit(decision="deny")
    assert change in grants_page(site).text
    assert "No change is recorded" in grants_page(site, "bob").text


def test_a_change_that_failed_is_marked_and_one_that_was_approved_is_not(make):
    site = make(refund={"confirm": True})
    agent = site.connected()
    visit(agent.http, agent.call("refund", {"order": "7"}).problem["url"]).submit(decision="allow")
    assert agent.call("refund", {"order": "7"}).value
    assert ("Refund Fields" in (text := grants_page(site).text), "error" in text) == (True, False)
    visit(agent.http, agent.call("refund", {"order": "8"}).problem["url"]).submit(decision="allow")
    site.refunds = None
    assert agent.call("refund", {"order": "8"}).problem["status"] == 500
    assert "Refund Ended in an error" in grants_page(site).text


def test_a_page_at_another_host_moves_to_the_resources_before_it_shows_a_form(site):
    agent = site.agent()
    for address in (agent.address(), "/oauth/grants"):
        for headers in ({"host": "shop.internal:8000"}, {"x-forwarded-proto": "http"}):
            page = visit(agent.http, address, headers=headers)
            assert (page.forms, page.location.startswith(ORIGIN + address)) == ([], True)
        assert visit(agent.http, address, headers={"host": "backend", "x-forwarded-host": "api.example.com"}).forms


def test_a_proxy_that_rewrites_the_host_causes_no_loop(site):
    agent = site.agent()
    agent.http.headers |= {"host": "backend:8000"}
    assert agent.page().follow().sign_in().follow().follow().allow(headers={"origin": ORIGIN}).answer["code"]


def test_a_users_browser_gets_each_refusal_by_a_get_that_says_it_once(site):
    http = site.http(headers={"accept": "text/html"}, cookies={"app": app_token("bob")})
    for address in (site.agent().address(), "/oauth/grants"):
        refused = visit(http, address).allow(password="wrong")
        page = refused.follow()
        assert (page.status, page.forms[0].fields["username"], "not sign you in" in page.text) == (400, "ann", True)
        assert "not sign you in" not in refused.follow().text
    no_cookies = Page(http, site.http().post("/oauth/login", data={"a": "b"}, headers={"accept": "text/html"}))
    assert (no_cookies.status, "did not keep our cookie" in no_cookies.text) == (403, True)
