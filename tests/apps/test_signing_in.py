"""The official clients sign in at the shop. Its two workers take each step in turn."""

import json
from urllib.parse import parse_qsl

import pytest
from mcp.client.oauth import BrowserAuth
from playwright.async_api import async_playwright, expect

from example_app.demo.agents import agent, allow_access, as_customer
from tests.apps.cluster import two_workers
from tests.apps.documents import document_server
from tests.support.chromium import launch_options
from tests.support.programs import node

pytestmark = pytest.mark.anyio

PAST_AN_HOUR = 3601


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with document_server(folder / "documents.pem") as origin:
        settings = {
            "SHOP_SIGNIN_STORE": f"sqlite:///{folder}/signin.sqlite3",
            # With registration on, only "*" has documents advertised.
            "SHOP_CLIENT_ORIGINS": f"{origin} *",
            "SSL_CERT_FILE": str(folder / "documents.pem"),
        }
        with two_workers(folder, **settings) as cluster:
            yield cluster, f"{origin}/client.json"


@pytest.fixture
def cluster(running):
    running[0].seen.clear()
    return running[0]


@pytest.fixture(params=["registration", "document"])
def document(request, running):
    return running[1] if request.param == "document" else None


def assert_one_sign_in_and_two_refreshes(cluster, document):
    paths = [path for _, path, _ in cluster.seen]
    assert paths.count("/oauth/register") == (0 if document else 1)
    assert paths.count("/oauth/authorize") == 3  # The login page, the consent page, and its form.
    forms = [dict(parse_qsl(body)) for _, path, body in cluster.seen if path == "/oauth/token"]
    assert [form["grant_type"] for form in forms] == ["authorization_code", "refresh_token", "refresh_token"]
    assert forms[1]["refresh_token"] != forms[2]["refresh_token"]
    assert {form["client_id"] == document for form in forms} == {bool(document)}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_python_client(cluster, document, mode):
    async with agent(f"{cluster.url}/mcp", mode=mode, auth=as_customer("bob", client_metadata_url=document)) as client:
        assert "refund_order" not in [tool.name for tool in (await client.list_tools()).tools]
        for _ in range(3):
            orders = (await client.call_tool("list_orders")).structured_content["result"]
            assert [order["customer"] for order in orders] == ["bob"]
            cluster.put_clocks_forward(PAST_AN_HOUR)
    assert_one_sign_in_and_two_refreshes(cluster, document)


async def test_the_typescript_client(cluster, document, tmp_path):
    def list_orders(**more):
        options = {"url": f"{cluster.url}/mcp", "name": "list_orders", "memory": str(tmp_path / "memory.json")}
        run = node("client-call.js", json.dumps(options | {"document": document} | more))
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    callback = (await allow_access(list_orders()["authorize"], "bob", follow_back=False)).headers["location"]
    for each in (callback, None, None):
        orders = list_orders(callback=each)["result"]["structuredContent"]["result"]
        assert [order["customer"] for order in orders] == ["bob"]
        cluster.put_clocks_forward(PAST_AN_HOUR)
    assert_one_sign_in_and_two_refreshes(cluster, document)


@pytest.fixture
async def page():
    options = launch_options()
    async with async_playwright() as playwright, await playwright.chromium.launch(**options) as browser:
        yield await browser.new_page()


async def test_a_client_with_no_forms_gets_a_link_at_which_the_person_allows_the_call(cluster, page):
    async def sign_in(address):
        await page.goto(address)
        await page.locator("[name=username]").fill("staff")
        await page.get_by_label("Password").fill("staff-password")
        await page.get_by_role("button", name="Sign in").click()

    async def allow(address):
        await sign_in(address)
        await page.get_by_role("button", name="Allow").click(no_wait_after=True)

    async def refund():
        return json.loads((await client.call_tool("refund_order", {"id": 1})).content[0].text)

    auth = BrowserAuth("Older client", open_url=allow)
    async with agent(f"{cluster.url}/mcp", mode="legacy", auth=auth) as client:
        asked = await refund()
        assert (client.protocol_version, asked["code"]) == ("2025-11-25", "confirmation_required")
        await page.context.clear_cookies()
        await sign_in(asked["url"])
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Older client", timeout=30_000)
        await expect(page.locator("main")).to_contain_text("Refund order 1?")
        assert (await refund())["code"] == "confirmation_required"
        await page.get_by_role("button", name="Allow").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("You allowed this", timeout=30_000)
        assert (await refund())["status"] == "refunded"
        assert (await refund())["code"] == "confirmation_required"


NARROWER = "/mcp?tags=orders&read_only=true"


def assert_only_reading_was_asked_for(cluster):
    tokens = [dict(parse_qsl(body)) for _, path, body in cluster.seen if path == "/oauth/token"]
    consents = [parse_qsl(body) for _, path, body in cluster.seen if path == "/oauth/authorize"]
    assert [form["resource"] for form in tokens] == [cluster.url + NARROWER]
    assert [value for form in consents for name, value in form if name == "scope"] == ["orders:read"]


async def test_the_python_client_keeps_a_narrower_url(cluster):
    async with agent(cluster.url + NARROWER, auth=as_customer("bob")) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
    assert names & {"list_orders", "place_order", "search_products", "call_write_tool"} == {"list_orders"}
    assert_only_reading_was_asked_for(cluster)


async def test_the_typescript_client_keeps_a_narrower_url(cluster, tmp_path):
    def call(name, **more):
        options = {"url": cluster.url + NARROWER, "name": name, "memory": str(tmp_path / "memory.json")}
        return node("client-call.js", json.dumps(options | more))

    authorize = json.loads(call("list_orders").stdout)["authorize"]
    callback = (await allow_access(authorize, "bob", follow_back=False)).headers["location"]
    assert '"customer":"bob"' in call("list_orders", callback=callback).stdout
    assert "Unknown tool: 'search_products'" in call("search_products").stderr
    assert_only_reading_was_asked_for(cluster)
