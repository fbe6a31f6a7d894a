"""The page always says who calls, and shows nothing of the last user to the next."""

import time

import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from fastapi.testclient import TestClient
from jose import jwt
from playwright.sync_api import expect

from tests.support.oauth import protected
from tests.support.programs import live

from .actions import (
    apply,
    button,
    copied_curl,
    field,
    fill_in,
    open_route,
    picture,
    result_of_curl,
    result_of_run,
    run,
    sign_in,
)
from .bench import ALICE, BOB, PASSWORD


@pytest.mark.parametrize("drop", ["by emptying", "by its button"])
def test_a_dropped_credential_is_gone_at_once(page, bench, drop):
    expect(page.locator("#in-force")).to_have_text("Calls use no credential")
    sign_in(page, f'"{ALICE}"')
    expect(page.locator("#in-force")).to_contain_text("Bearer token …0001")
    open_route(page, "Me")
    assert result_of_run(page)["name"] == "alice"
    if drop == "by emptying":
        page.get_by_label("Credential", exact=True).fill("")
    else:
        button(page, "Drop").click()
    expect(page.locator("#in-force")).to_have_text("Calls use no credential")
    expect(page.get_by_label("Credential", exact=True)).to_have_value("")
    expect(page.locator("main")).to_have_text(
        "The route at this address is not in your list. It may need another credential."
    )
    open_route(page, "Notes")
    with page.expect_request("**/rpc") as sent:
        run(page)
    assert "authorization" not in sent.value.all_headers()


def test_a_typed_credential_is_not_taken_for_one_in_force(page, bench):
    sign_in(page, ALICE)
    page.get_by_label("Credential", exact=True).fill(BOB)
    expect(page.locator("#caller")).to_contain_text("…0001CopyDropNot applied yet.")


def test_a_slow_listing_shows_nothing_old_and_loses_to_a_newer_one(page, bench):
    sign_in(page, ALICE)
    open_route(page, "Me")
    result_of_run(page)
    held = []

    def is_bobs(request):
        return BOB in request.headers.get("authorization", "")

    page.route("**/discovery", lambda route: held.append(route) if is_bobs(route.request) else route.fallback())
    with page.expect_request(is_bobs) as slow:
        apply(page, BOB)
    expect(page.get_by_role("status")).to_have_text("Asking what you may call…")
    expect(page.locator("nav li, main *")).to_have_count(0)
    button(page, "Drop").click()
    expect(page.get_by_role("status")).to_contain_text("with no credential")
    listed = page.locator("nav li").count()
    held[0].continue_()
    slow.value.response().finished()
    page.evaluate("fetch('/openapi.json').then(() => {})")
    expect(page.locator("nav li")).to_have_count(listed)


def test_a_credential_that_opens_nothing_gets_a_warning(page, bench):
    sign_in(page, "wrong")
    expect(page.locator("#caller")).to_contain_text("opened nothing more than you get without it. It may be wrong")
    sign_in(page, jwt.encode({"sub": "zoë", "exp": time.time() - 60}, "any key"))
    expect(page.locator("#caller")).to_contain_text("Bearer token of zoë")
    expect(page.locator("#caller")).to_contain_text("The token expired on")
    picture(page, "expired")
    sign_in(page, ALICE)
    open_route(page, "Me")
    expect(page.locator("#caller-warning")).to_be_empty()


def test_a_failed_listing_is_a_sentence(page, app):
    answers = {
        "": JSONResponse({"detail": "Who are you?"}, 401),
        "Bearer bad": JSONResponse({"detail": {"why": ["no"]}}, 403),
        "Bearer busy": JSONResponse({}, 429, {"retry-after": "7"}),
        "Bearer broken": HTMLResponse("<h1>Oops</h1>", 503),
        "Bearer away": RedirectResponse("/login"),
    }
    app.get("/thing")(lambda: 1)

    @app.middleware("http")
    async def guard(request, call_next):
        return answers.get(request.headers.get("authorization", "")) or await call_next(request)

    app.include_toa()
    status = expect(page.get_by_role("status"))
    with live(app) as url:
        page.goto(f"{url}/discovery")
        status.to_have_text("No list. The app asks for a credential. The server answered 401: Who are you?")
        for token, words in {
            "bad": "The app refused this credential. It may be wrong or expired. The server answered 403: Forbidden.",
            "busy": "Too many requests. Try again in 7 seconds.",
            "away": "The server answered with a redirect, perhaps to a sign-in page.",
            "broken": "The server answered 503: Service Unavailable.",
        }.items():
            apply(page, token)
            status.to_have_text(f"No list. {words}")
        picture(page, "no-list")
        del answers["Bearer broken"]
        button(page, "Try again").click()
        status.to_have_text("1 route for this credential")
        answers["Bearer broken"] = answers[""]
        run(page).to_contain_text("The app refused the credential. It may be wrong or expired.")
    button(page, "Apply").click()
    status.to_have_text("No list. The server cannot be reached. Check that it is running.")


def test_a_tenant_beside_a_token(page, bench):
    sign_in(page, ALICE)
    button(page, "Add a header").click()
    for name, value, words in [
        ("X-Tenant: acme", "acme", "is not the name of a header"),
        ("Cookie", "session=carol", "may not set the Cookie header"),
        ("Origin", "elsewhere", "may not set the Origin header"),
        ("authorization", "Basic YTpi", "would be sent twice"),
        ("X-Tenant", "“acme”", "a character that a header cannot carry"),
        ("X-Tenant", "a'c $me", "Header X-Tenant …e"),
    ]:
        page.get_by_label("Credential name 2").fill(name)
        page.get_by_label("Credential 2", exact=True).fill(value)
        page.keyboard.press("Enter")
        expect(page.locator("#caller")).to_contain_text(words)
    open_route(page, "Me")
    for form in ("Procedure", "Tool"):
        assert result_of_run(page, form) == {"name": "alice", "tenant": "a'c $me"}
    assert result_of_curl(copied_curl(page), TOKEN=ALICE, X_TENANT="a'c $me") == {"name": "alice", "tenant": "a'c $me"}
    picture(page, "tenant")
    page.get_by_title("Drop: Header X-Tenant").click()
    assert result_of_run(page) == {"name": "alice", "tenant": None}


def test_signing_in_with_a_password(page, bench):
    button(page, "Sign in").click()
    dialog = page.get_by_role("dialog")
    fill_in(page, "alice", "guess")
    expect(dialog.get_by_role("alert")).to_contain_text(
        "Not signed in. The server answered 400: Wrong name or password."
    )
    dialog.get_by_label("Read notes").check()
    picture(page, "sign-in")
    dialog.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    open_route(page, "Me")
    assert result_of_run(page)["name"] == "alice"
    assert bench.writes == [["notes"]]
    expect(page.locator("dialog")).to_have_count(0)


def login_app(token_url="token", path="/token", app_options=None, **route_options):
    app = FastAPI(**app_options or {})
    app.get("/me")(lambda token=Depends(OAuth2PasswordBearer(token_url)): token)  # noqa: B008

    @app.post(path, **route_options)
    def log_in(form: OAuth2PasswordRequestForm = Depends()):
        return {"access_token": form.username}

    app.include_toa(discovery="/discovery")
    return app


@pytest.mark.parametrize(
    ("options", "is_named"),
    [
        ({"token_url": "v1/way-in"}, True),
        ({"token_url": "./v1/way-in/"}, True),
        ({"token_url": "/api/v1/way-in"}, True),
        ({"token_url": "https://elsewhere.example/v1/way-in"}, False),
        ({"token_url": "/v1/way-in", "include_in_schema": False}, False),
        ({"token_url": "/v1/way-in", "app_options": {"openapi_url": None}}, False),
        ({"token_url": "/v1/way-in", "openapi_extra": {"requestBody": {"content": {"application/json": {}}}}}, False),
    ],
)
def test_the_page_names_a_password_route_only_if_the_app_publishes_it(options, is_named):
    reply = TestClient(login_app(path="/v1/way-in", **options)).get("/discovery", headers={"accept": "text/html"})
    assert reply.status_code == 200
    assert ("way-in" in reply.text) == is_named


def test_the_page_is_served_though_the_apps_openapi_fails(caplog):
    app = login_app(path="/way-in", token_url="way-in")
    app.openapi = lambda: 1 / 0
    reply = TestClient(app).get("/discovery", headers={"accept": "text/html"})
    assert (reply.status_code, "way-in" in reply.text) == (200, False)
    assert "app.openapi() fails" in caplog.text


def test_a_password_route_in_the_callers_own_list_is_offered_too(page):
    with live(login_app(app_options={"openapi_url": None})) as url:
        page.goto(f"{url}/discovery")
        button(page, "Sign in").click()
        fill_in(page, "dave", "any")
        expect(page.get_by_role("status")).to_contain_text("2 routes")
        assert result_of_run(page) == "dave"


def test_a_token_in_a_result_becomes_the_credential(page, bench):
    open_route(page, "Token")
    field(page, "username").fill("alice")
    field(page, "password").fill(PASSWORD)
    run(page)
    button(page, "Use access_token as the bearer token").click()
    expect(page.locator("#in-force")).to_contain_text("Bearer token of alice")
    expect(field(page, "password")).to_have_value("")
    open_route(page, "Session")
    run(page, "Tool")
    button(page, "Use accessToken as the bearer token").click()
    open_route(page, "Me")
    assert result_of_run(page)["name"] == "bob"


def test_cookies_are_shown_copied_as_a_placeholder_and_can_be_dropped(page, bench):
    open_route(page, "Session")
    run(page)
    expect(page.locator("#in-force")).to_contain_text("This browser's cookies")
    open_route(page, "Club")
    assert result_of_run(page) == result_of_curl(copied_curl(page), COOKIE="session=carol") == {"member": "carol"}
    button(page, "Drop").click()
    expect(page.locator("main")).to_contain_text("not in your list")
    button(page, "Send them").click()
    assert result_of_run(page) == {"member": "carol"}


def test_under_oauth_tools_and_procedures_each_have_their_own_credential(page, app, issuer):
    protected(app, issuer.url)
    token = issuer.token("alice")
    with live(app) as url:
        page.goto(f"{url}/discovery")
        page.get_by_label("Kind of credential").select_option("Header")
        page.get_by_label("Credential name").fill("X-Key")
        sign_in(page, "rest")
        expect(page.locator("#in-force")).to_have_text(
            "Routes and procedures use Header X-Key …tCopyDropTools use no access token"
        )
        expect(button(page, "Sign in")).to_be_hidden()
        page.get_by_role("radio", name="Tool").check()
        expect(page.locator("main")).to_contain_text("and not the credential at the top.")
        page.locator("main").get_by_label("Access token").fill(token)
        assert "authorization" not in result_of_run(page)["headers"]
        with page.expect_request("**/mcp") as sent:
            assert result_of_run(page, "Tool")["caller"]["subject"] == "alice"
        assert "x-key" not in sent.value.all_headers()
        assert result_of_curl(copied_curl(page), TOKEN=token)["caller"]["subject"] == "alice"
        picture(page, "oauth")
        page.get_by_title("Drop: Bearer token of alice").click()
        expect(page.locator("#result")).to_be_hidden()
        expect(page.locator("main").get_by_label("Access token")).to_have_value("")
        run(page, "Tool").to_contain_text("401 token_required")
        button(page, "Connect an agent").click()
        expect(page.get_by_role("dialog")).to_contain_text(f'url = "{url}/mcp"Run codex mcp login api to sign in.')
        expect(page.get_by_role("dialog")).not_to_contain_text("header")
