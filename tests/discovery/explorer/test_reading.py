"""What the page shows of a route, at any width, and the settings that it gives a host."""

import json
import shlex
import tomllib

from playwright.sync_api import expect

from .actions import button, fill_in, open_route, picture, run, sign_in
from .bench import ALICE, LONG

CLIPPED = """() => [...document.querySelectorAll("body *:not(input, select, textarea, option)")]
    .filter((node) => node.getBoundingClientRect().right > innerWidth || node.scrollWidth > node.clientWidth + 1)
    .map((node) => node.outerHTML.slice(0, 80))"""


def test_nothing_is_clipped_on_a_phone_and_the_result_comes_into_view(page, bench):
    page.set_viewport_size({"width": 375, "height": 667})
    sign_in(page, ALICE)
    button(page, "Add a header").click()
    fill_in(page, f"{LONG}", "acme")
    picture(page, "phone-top")
    open_route(page, LONG)
    expect(page.get_by_role("heading", level=2)).to_be_in_viewport()
    run(page).to_contain_text(LONG)
    expect(page.locator("#result")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#in-force")).to_be_in_viewport()
    picture(page, "phone-result")
    page.get_by_text("The request as curl").click()
    assert page.evaluate(CLIPPED) == []
    open_route(page, "Old")
    assert page.evaluate(CLIPPED) == []
    for dialog in ("Sign in", "Connect an agent"):
        button(page, dialog).click()
        assert page.evaluate(CLIPPED) == []
        picture(page, f"phone-{dialog}")
        page.keyboard.press("Escape")


def test_a_route_has_an_address_to_share_and_go_back_to(page, bench):
    heading = expect(page.get_by_role("heading", level=2))
    open_route(page, "Old")
    assert page.url == f"{bench.url}/discovery#GET/old/{{id}}/%C3%A9%20?"
    open_route(page, "Notes")
    page.go_back()
    heading.to_have_text("Old")
    expect(page.locator("nav [aria-current=true]")).to_contain_text("Old")
    page.reload()
    heading.to_have_text("Old")
    expect(page).to_have_title("Old · FastAPI")
    page.goto(f"{bench.url}/discovery#GET/old/%7Bid%7D/é ?")
    heading.to_have_text("Old")
    page.goto(f"{bench.url}/discovery#GET/me")
    expect(page.locator("main")).to_contain_text("It may need another credential.")
    sign_in(page, ALICE)
    heading.to_have_text("Me")


def test_markdown_is_rendered_and_html_is_not(page, bench):
    open_route(page, "Old")
    prose = page.locator("main .prose").first
    for selector, texts in {
        "strong": ["bold"],
        "em": ["leaning"],
        "code": ["coded_name"],
        "h4": ["Notes"],
        "ul ul li": ["within"],
        "ol li": ["first"],
        "pre": ["<b>**as it is**</b>"],
        "td": ["1", "<script>alert(1)</script>"],
        "blockquote": ["a picture <img src=x onerror=alert(1)>"],
        "a": ["a link", "a picture"],
        "img, script, b": [],
    }.items():
        assert prose.locator(selector).all_text_contents() == texts
    expect(prose).to_contain_text("things, with snake_case_names and 2 * 3 * 4 left alone.")
    expect(prose).to_contain_text("a link and a script")
    expect(prose.get_by_role("link", name="a link")).to_have_attribute("href", "https://example.com/a_(b)")
    expect(page.locator("form strong")).to_have_text("word")
    picture(page, "markdown")


def test_a_deprecated_route_is_marked(page, bench):
    expect(page.locator("nav li", has_text="deprecated").locator("del")).to_have_text(["Old"])
    expect(page.locator("main")).not_to_contain_text("deprecated")
    open_route(page, "Old")
    expect(page.locator("main .marks")).to_contain_text("deprecated")


def test_each_hosts_settings_parse_and_hold_no_credential(page, bench):
    sign_in(page, ALICE)
    button(page, "Add a header").click()
    fill_in(page, "X-Tenant", "acme")
    button(page, "Connect an agent").click()

    def settings(host):
        return page.get_by_role("region", name=host).locator("pre").text_content()

    url, headers = f"{bench.url}/mcp", {"Authorization": "Bearer <credential>", "X-Tenant": "<X-Tenant>"}
    flags = ["--header", "Authorization: Bearer <credential>", "--header", "X-Tenant: <X-Tenant>"]
    assert shlex.split(settings("Claude Code")) == ["claude", "mcp", "add", "--transport", "http", "api", url, *flags]
    assert json.loads(settings("Gemini CLI")) == {"mcpServers": {"api": {"httpUrl": url, "headers": headers}}}
    assert tomllib.loads(settings("Codex")) == {"mcp_servers": {"api": {"url": url, "http_headers": headers}}}
    assert json.loads(settings("Cursor")) == {"mcpServers": {"api": {"url": url, "headers": headers}}}
    assert json.loads(settings("VS Code")) == {"servers": {"api": {"type": "http", "url": url, "headers": headers}}}
    assert shlex.split(settings("MCP Inspector"))[-4:] == flags
    expect(page.get_by_role("region", name="MCP Inspector")).to_contain_text("needs Node 22 or later")
