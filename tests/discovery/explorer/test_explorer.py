"""The explorer page from end to end."""

from typing import Annotated

import pytest
from fastapi import FastAPI, HTTPException, Query, Response, Security, UploadFile
from fastapi.security import APIKeyHeader, APIKeyQuery
from playwright.sync_api import expect

from example_app.demo import processes
from example_app.demo.agents import log_in
from fastapi_toa import tool
from tests.support.oauth import protected
from tests.support.programs import live

from .actions import button, copied_curl, field, picture, result_of_curl, run, sign_in

MARKUP = "<img src=x onerror=alert(1)></script>"


def test_from_a_credential_to_a_call_and_its_curl(page, shop):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    policy = page.goto(f"{shop}/discovery").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    expect(page.get_by_role("status")).to_have_text("3 routes with no credential")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Orders shop")
    expect(page.get_by_role("heading", level=2)).to_have_text("Search products")
    token = log_in(shop, "alice")["Authorization"].split()[1]
    sign_in(page, token)
    expect(page.locator("nav h3")).to_have_text(["Account", "Products", "Orders"])
    page.get_by_role("button", name="GET An order").click()
    expect(page.locator("main")).to_contain_text("The status and total of one order.")
    page.get_by_label("id integer").fill("3")
    run(page).to_contain_text("403 not_your_order")
    picture(page, "problem")
    page.get_by_label("id integer").fill("1")
    for form in ("Procedure", "Tool"):
        run(page, form).to_contain_text('"total_cents": 4500')

    command = copied_curl(page)
    assert result_of_curl(command, TOKEN=token)["total_cents"] == 4500

    page.get_by_role("button", name="Connect an agent").click()
    expect(page.get_by_role("dialog")).to_contain_text(f'"url": "{shop}/mcp"')
    page.get_by_role("checkbox", name="Only tools that read").check()
    for tag in ("Products", "Orders"):
        page.get_by_role("checkbox", name=tag, exact=True).check()
    expect(page.get_by_role("dialog")).to_contain_text(f'"url": "{shop}/mcp?tags=Orders,Products&read_only=true"')
    picture(page, "connect")
    assert token not in command + page.content() + page.url
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    assert page.evaluate("sessionStorage.length") == 0
    assert all(url.startswith(shop) for url in requests)
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("with no credential")


def test_an_edit_in_the_full_shop(page, tmp_path):
    """This makes the manual's picture."""
    page.set_viewport_size({"width": 1280, "height": 1060})
    with processes.shop(processes.free_port(), tmp_path, SHOP_FULL="1") as url:
        page.goto(f"{url}/discovery#PUT/products/{{id}}")
        sign_in(page, log_in(url, "staff")["Authorization"])
        field(page, "id").fill("1")
        field(page, "price_cents").fill("950")
        expect(page.locator(".runs-as")).to_have_text("Runs as staff.")
        run(page, "Tool").to_contain_text("Change product 1?")
        button(page, "Confirm").click()
        expect(page.locator("#result")).to_contain_text('"name": "Espresso cup", "price_cents": 950')
        expect(button(page, "Run")).to_be_enabled()
        picture(page, "explorer")


def test_the_apps_name_and_instructions_are_only_for_a_caller_whom_the_app_admits(page):
    app = FastAPI(title="Project Kestrel")
    app.get("/plans")(tool(name="plans")(lambda: 1))

    @app.middleware("http")
    async def guard(request, call_next):
        return await call_next(request) if "authorization" in request.headers else Response(status_code=401)

    app.include_toa(instructions="Kestrel flies in May.")
    with live(app) as url:
        for address in ("", "#tools"):
            page.goto(f"{url}/discovery{address}")
            expect(page.get_by_role("status")).to_contain_text("The app asks for a credential.")
            assert "Kestrel" not in page.content()
        sign_in(page, "any")
        expect(page).to_have_title("Project Kestrel")
        expect(page.locator("#instructions")).to_contain_text("Kestrel flies in May.")
        # This model has no search, so the box filters its list.
        page.get_by_placeholder("Filter").fill("nothing")
        expect(page.locator("nav")).to_contain_text("Nothing matches")


def test_by_keyboard_alone(page, shop):
    page.goto(f"{shop}/discovery")
    expect(page.locator("nav li")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("price one")
    expect(page.locator("nav li")).to_have_count(1)
    for key in ("ArrowDown", "Enter", "Tab", "2", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#result")).to_contain_text("Hand grinder")


def test_dark_and_narrow(page, shop):
    page.goto(f"{shop}/discovery")
    sign_in(page, log_in(shop, "staff")["Authorization"])
    page.get_by_label("Tools", exact=True).check()
    expect(page.locator("nav li")).to_have_count(6)
    page.get_by_role("button", name="List orders").click()
    run(page).to_contain_text("bob")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")
    picture(page, "dark")
    page.set_viewport_size({"width": 360, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    picture(page, "narrow")


def test_text_stays_text_and_values_stay_exact_under_a_root_path(page):
    app, proxy = FastAPI(title=MARKUP), FastAPI()
    proxy.mount("/a b/v1", app)

    @app.post("/echo", summary=MARKUP, description=MARKUP, tags=[MARKUP])
    @tool
    def echo(size: Annotated[int, Query(alias="page[size]", description=MARKUP)], file: UploadFile):
        if not size:
            raise HTTPException(409, MARKUP)
        return [size, file.file.read().decode()]

    app.include_toa(discovery="/api/explore", rpc="/call")
    with live(proxy) as url:
        assert MARKUP not in page.goto(f"{url}/a b/v1/api/explore/").text()
        expect(page.get_by_role("heading", level=2)).to_have_text(MARKUP)
        page.get_by_label("file file").set_input_files(
            {"name": "a", "mimeType": "text/html", "buffer": MARKUP.encode()}
        )
        for form in ("Procedure", "Tool"):
            page.get_by_label("page[size]").fill("0")
            run(page, form).to_contain_text(f"409 conflict{MARKUP}")
            page.get_by_label("page[size]").fill(str(2**70 + 1))
            run(page, form).to_contain_text(f'{2**70 + 1}, "{MARKUP}"')
        expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize(("kind", "scheme"), [("Header", APIKeyHeader), ("Query key", APIKeyQuery)])
def test_api_keys(page, app, kind, scheme):
    app.get("/key")(lambda key=Security(scheme(name="key")): key)  # noqa: B008
    app.include_toa()
    with live(app) as url:
        page.goto(f"{url}/discovery")
        page.get_by_label("Kind of credential").select_option(kind)
        page.get_by_label("Credential name").fill("key")
        sign_in(page, "a&b")
        run(page).to_contain_text('"a&b"')


def test_under_oauth_a_tool_takes_its_own_token(page, app, issuer):
    protected(app, issuer.url)
    with live(app) as url:
        page.goto(f"{url}/discovery")
        run(page, "Tool").to_contain_text("401 token_required")
        page.locator("main").get_by_label("Access token").fill(issuer.token("alice"))
        run(page, "Tool").to_contain_text('"subject": "alice"')
