"""The example shop under uvicorn, called by real clients."""

import json
import re
import subprocess
import sys
from collections import Counter

import httpx2
import pytest
from mcp import MCPError

from example_app import database
from example_app.demo import processes
from example_app.demo.agents import agent, log_in
from tests.support.programs import need_node, node
from tests.support.wire import Wire

CUSTOMER_TOOLS = ["cancel_order", "get_order", "list_orders", "place_order", "search_products"]


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_the_official_python_client(shop, mode, version):
    headers = log_in(shop, "alice")
    async with agent(f"{shop}/mcp", mode=mode, headers=headers) as client, httpx2.AsyncClient(headers=headers) as http:
        assert (client.protocol_version, client.server_info.name) == (version, "Orders shop")
        assert [tool.name for tool in (await client.list_tools()).tools] == CUSTOMER_TOOLS
        placed = (await client.call_tool("place_order", {"product_id": 1, "quantity": 2})).structured_content
        assert placed == (await http.get(f"{shop}/orders/{placed['id']}")).json()
        assert (placed["customer"], placed["total_cents"]) == ("alice", 1800)
        for name, code in [("get_order", "not_your_order"), ("refund_order", "forbidden")]:
            refused = await client.call_tool(name, {"id": 3})
            assert (refused.is_error, json.loads(refused.content[0].text)["code"]) == (True, code)
        with pytest.raises(MCPError, match="Unknown tool") as unselected:
            await client.call_tool("ship_order", {"id": 3})
        assert unselected.value.code == -32602


def test_an_ordinary_http_client(shop):
    with httpx2.Client(base_url=shop) as http:
        wire = Wire(http)
        assert wire.listed() == {"login.POST", "products.GET", "products._id.GET"}
        refused = wire.rpc("me.GET")
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        login = {"username": "staff", "password": "staff-password", "scope": "orders:read products:write"}
        http.headers["authorization"] = f"Bearer {wire.procedure('login.POST', login).value['access_token']}"
        assert {"products.POST", "orders.GET"} <= wire.listed()
        assert "orders.POST" not in wire.listed()
        stock, read = wire.batch(("products._id.stock.PUT", [3, 70]), ("products._id.GET", [3])).json()
        assert stock["result"] == read["result"] == http.get("/products/3").json()
        assert read["result"]["stock"] == 70


def test_one_bucket_and_one_unit_a_call(tmp_path):
    with processes.shop(processes.free_port(), tmp_path, SHOP_RATE_LIMIT="9/hour") as url:
        with httpx2.Client(base_url=url, headers=log_in(url, "alice")) as http:
            wire = Wire(http)
            forms = [
                lambda: http.get("/orders/1"),
                lambda: wire.rpc("orders._id.GET", [1]),
                lambda: wire.tool_reply("get_order", {"id": 1}),
            ]
            assert [form().headers["x-ratelimit-remaining"] for form in forms] == ["8", "7", "6"]
            wire.listed()
            wire.batch(("me.GET", []), ("me.GET", []))
            assert http.get("/me").headers["x-ratelimit-remaining"] == "0"
            assert all("retry-after" in form().headers for form in forms)
            assert wire.both("orders._id.GET", "get_order", {"id": 1}).problem["code"] == "rate_limited"
        assert httpx2.get(f"{url}/me", headers=log_in(url, "bob")).status_code == 200


def demo(*options):
    command = [sys.executable, "-m", "example_app.demo", *options]
    return subprocess.run(command, cwd=processes.ROOT, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def shown():
    return demo()


def test_the_demo(shown):
    assert shown.count('{"id":1,"customer":"alice"') == shown.count('"code":"not_your_order"') == 3
    listed = sorted([*CUSTOMER_TOOLS, "list_cards", "start_export"])
    assert f"customer  {', '.join(listed)}\n  visitor   search_products\n" in shown
    assert shown.count("refund_order") == 1


def test_the_demo_with_oauth():
    need_node(processes.ROOT / "example_app" / "issuer")
    shown = demo("--oauth")
    assert shown.count('{"id":1,"customer":"alice"') == 3
    assert '"code":"person_required"' in shown


@pytest.mark.parametrize(("era", "version"), [("modern", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_typescript_client(shop, era, version):
    run = node("client.js", f"{shop}/mcp", era, log_in(shop, "alice")["Authorization"], check=True)
    seen = json.loads(run.stdout)
    assert (seen["version"], seen["tools"]) == (version, CUSTOMER_TOOLS)
    assert (seen["order"]["structuredContent"]["total_cents"], seen["refused"]["isError"]) == (4500, True)
    assert len(seen["products"]["structuredContent"]["result"]) == 3


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_the_inspector(shop, era, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    command = ["node_modules/.bin/mcp-inspector", "--cli", f"{shop}/mcp", "--protocol-era", era]
    command += ["--header", f"Authorization: {log_in(shop, 'staff')['Authorization']}"]
    listing = node(*command, "--method", "tools/list", "--strict")
    assert (listing.returncode, listing.stderr) == (0, "")
    assert {tool["name"] for tool in json.loads(listing.stdout)["tools"]} == {*CUSTOMER_TOOLS, "refund_order"}
    called = node(*command, "--method", "tools/call", "--tool-name", "get_order", "--tool-arg", "id=3", check=True)
    assert json.loads(called.stdout)["structuredContent"]["customer"] == "bob"


def test_the_demo_shows_a_hidden_field_a_job_and_a_no_and_a_yes(shown):
    assert [line.split()[0] for line in shown.splitlines() if "charge_token" in line] == ["REST"]
    assert '/mcp  [{"brand":"Visa","ends_in":"4242"}]' in shown
    assert '"location":"/exports/1","tool":"get_export"' in shown
    assert r"1,alice,1 x Hand grinder for $45.00,2,1,4500,shipped\n2,alice,4 x Espresso cup for $36.00," in shown
    no, declined, yes, refunded = shown.splitlines()[-4:]
    assert no.endswith('"Refund order 3?" The user says no.')
    assert '"code":"confirmation_declined"' in declined
    assert yes.endswith('"Refund order 3?" The user says yes.')
    assert '"status":"refunded"' in refunded


def test_the_demo_shows_an_edit_and_pages(shown):
    assert '/mcp  {"name":"Pour-over kettle","price_cents":4900,"stock":7,"id":3}' in shown
    months = re.findall(r'/mcp  {"day":"(2025-\d\d)","sum\(revenue_cents\)":(\d+)}', shown)
    prices = {1: 900, 2: 4500, 3: 4900}
    revenue = Counter()
    for day, product, units in database.SALES:
        revenue[day[:7]] += units * prices[product]
    assert {month: int(cents) for month, cents in months} == revenue
    assert re.search(r'_page {"at":"items","total":1095,.*"groups":12,.*"complete":true}', shown)
    assert re.search(r'"items":\[{"day":"[\d-]+","units":13},{"day":"[\d-]+","units":13}\].*"matched":365', shown)


def test_the_demo_changes_one_key_of_a_map_that_holds_a_credential(shown):
    settings = '{"enabled":true,"config":{"carrier":"post","warehouse":"Bergen","api_key":"%s"}}'
    assert f"  /mcp  {settings % '[hidden]'}\n  REST  {settings % 'made-up-key-0123456789'}\n" in shown


def test_the_demo_with_sign_in():
    shown = demo("--signin")
    assert "  201 POST /oauth/register\n  200 POST /oauth/token\n" in shown
    assert shown.count('"total_cents":4500,"status":"shipped"}') == shown.count('"code":"not_your_order"') == 1
    assert re.search("The page shows the order: .*Customer alice, Order 1 x Hand grinder for .45.00.*shipped", shown)
    assert '/mcp  {"product":"Hand grinder","content_type":"image/jpeg","bytes":174000}' in shown
    assert 'bytes there: attachment; filename="sales-2025.zip"' in shown
    assert (
        "Add a product's photo, /products/2/photo, ok\n  Demo agent: Refund an order, /orders/1/refund, confirmed"
        in shown
    )
    assert 'REST  {"disconnected":1}' in shown
    assert re.search(r'/mcp  401 Bearer .*error="invalid_token"', shown.splitlines()[-1])
