"""The example shop's views, in the real MCP Inspector."""

import base64
import json
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from example_app.demo import processes
from example_app.demo.agents import log_in
from tests.support.programs import NODE_FOLDER, need_node

from .conftest import screenshot

TOKEN = "a-token-for-this-inspector"


@pytest.fixture(scope="module")
def inspector(browser, tmp_path_factory):
    """Opens `show_result` with some arguments, as a member of staff, and yields the view's frame."""
    need_node()
    folder, port = tmp_path_factory.mktemp("inspector"), processes.free_port()
    ports = {name: str(processes.free_port()) for name in ("MCP_SANDBOX_PORT", "MCP_APP_ORIGIN_PORT")}
    environment = ports | {"HOME": str(folder), "HOST": "127.0.0.1", "CLIENT_PORT": str(port)}
    environment |= {"MCP_INSPECTOR_API_TOKEN": TOKEN, "MCP_AUTO_OPEN_ENABLED": "false"}
    with processes.shop(processes.free_port(), folder, SHOP_FULL="1", SHOP_RATE_LIMIT="9999/hour") as shop:
        server = {"type": "streamable-http", "url": f"{shop}/mcp", "headers": log_in(shop, "staff")}
        catalog = folder / "catalog.json"
        catalog.write_text(json.dumps({"mcpServers": {"deep-link": server}}))
        command = ["node", str(NODE_FOLDER / "node_modules/.bin/mcp-inspector"), "--web", "--catalog", str(catalog)]

        @contextmanager
        def open_view(arguments, color_scheme="light"):
            encoded = base64.urlsafe_b64encode(json.dumps(arguments).encode()).decode().rstrip("=")
            query = {"serverUrl": server["url"], "transport": "http", "autoConnect": TOKEN, "autoOpen": TOKEN}
            query |= {"openApp": "show_result", "appArgs": encoded}
            with browser.new_context(viewport={"width": 1760, "height": 820}, color_scheme=color_scheme) as context:
                page = context.new_page()
                page.goto(f"http://127.0.0.1:{port}/?{urlencode(query)}")
                yield page, page.frame_locator("iframe").frame_locator("iframe")

        with processes.server(command, port, **environment):
            yield open_view


def test_a_table_sorts_and_pages(inspector):
    with inspector({"name": "list_sales"}) as (page, view):
        expect(view.get_by_role("status")).to_have_text("1\u201310 of 1,095 rows")
        expect(view.locator("th")).to_have_text(["Day", "Product", "Units", "Revenue cents"])
        view.get_by_role("button", name="Day").dblclick()
        # The route's first page ends in February.
        expect(view.locator("td").first).to_have_text("Dec 31, 2025")
        view.get_by_role("button", name="Next").click()
        expect(view.get_by_role("status")).to_have_text("11\u201320 of 1,095 rows")
        expect(view.locator("td").first).to_have_text("Dec 28, 2025")
        screenshot(page, "inspector-table")


def test_a_card_in_dark_mode(inspector):
    with inspector({"name": "get_order", "arguments": {"id": 1}}, "dark") as (page, view):
        expect(view.locator("dl > div", has_text="Total in cents")).to_have_text("Total in cents4,500")
        expect(view.locator("html")).to_have_css("color-scheme", "dark")
        screenshot(page, "inspector-card-dark")


def test_a_chart_of_monthly_totals(inspector):
    pick = {"group_by": ["day"], "period": "month", "totals": [{"op": "sum", "field": "units"}]}
    with inspector({"name": "list_sales", "pick": pick}) as (page, view):
        months = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
        expect(view.locator(".chart .label")).to_have_text([f"{month} 2025" for month in months.split()])
        expect(view.get_by_role("list", name="Sum of units")).to_be_visible()
        screenshot(page, "inspector-chart")
        screenshot(view.locator("main"), "view")
