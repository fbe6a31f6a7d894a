"""`/mcp?tags=` and `/mcp?read_only=` narrow every way to a tool, in both lanes."""

import json
import re
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.security import APIKeyQuery
from fastmcp import Context, FastMCP
from fastmcp.server.auth import require_scopes
from fastmcp.server.middleware import Middleware
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.transforms import Namespace
from fastmcp.server.transforms.search import BM25SearchTransform
from pydantic import BaseModel

from fastapi_toa import OAuth, tool
from tests.support.oauth import RESOURCE
from tests.support.signin import Site
from tests.support.wire import LEGACY, bearer, request, serve

READ = {"readOnlyHint": True}
SEARCH = {"search_tools", "describe_tool", "call_read_tool"}
ALL_ROUTES = {"list_orders", "cancel_order", "get_product", "edit_product", "get_status", "list_notes"}


class Product(BaseModel):
    name: str
    price: int


def shop():
    app = FastAPI()
    app.state.ran = ran = []

    @app.get("/orders", tags=["orders"])
    def list_orders(request: Request, tags: Annotated[list[str], Query()] = ()):
        ran.append("list_orders")
        return {"tags": tags, "query": request.url.query}

    @app.post("/orders/{id}/cancel", status_code=202, tags=["orders", "staff"])
    @tool(links=True)
    def cancel_order(id: int, response: Response):
        ran.append("cancel_order")
        response.headers["location"] = "/products/1"
        return {"id": id}

    @app.get("/products/{id}", tags=["products"])
    def get_product(id: int) -> Product:
        ran.append("get_product")
        return Product(name="Kettle", price=5)

    @app.put("/products/{id}", tags=["staff"])
    def edit_product(id: int, product: Product) -> Product:
        ran.append("edit_product")
        return product

    @app.get("/notes", tags=["Notes, drafts & more"])
    def list_notes():
        return []

    @app.get("/status")
    def get_status():
        ran.append("get_status")
        return {}

    return app


@pytest.fixture
def app():
    return shop()


@pytest.fixture(params=["direct", "engine"])
def open_app(request, app):
    def open_app(**settings):
        wire = serve(app, **settings)
        if request.param == "engine":
            wire.toa.mcp.add_middleware(Middleware())
        return wire

    return open_app


def error_of(wire, name, query, arguments=None, **options):
    """The problem's code, whether it came as a protocol error or as a tool's error."""
    reply = wire.tool_reply(name, arguments, query=query, **options)
    message = json.loads(reply.text.rpartition("data: ")[2])
    if "error" in message:
        return message["error"]["data"]["code"]
    assert message["result"]["isError"], message
    return json.loads(message["result"]["content"][0]["text"])["code"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tags=orders", {"list_orders", "cancel_order"}),
        ("tags=orders,products", {"list_orders", "cancel_order", "get_product"}),
        ("tags=Orders&tags=products", {"list_orders", "cancel_order", "get_product"}),
        ("tags=products,%20staff,", {"cancel_order", "get_product", "edit_product"}),
        ("tags=Notes%2C+drafts+%26+more&tag[]=products", {"list_notes", "get_product"}),
        ("read_only=true", {"list_orders", "get_product", "get_status", "list_notes"}),
        ("tags=orders&read_only=true", {"list_orders"}),
        ("tags=staff&read_only=true", set()),
        ("read_only=false&utm_source=x&stage=2&flags=1", ALL_ROUTES),
    ],
)
def test_a_url_lists_and_calls_the_same_tools(open_app, app, query, expected):
    wire = open_app()
    assert set(wire.tools(query=query)) == set(wire.tools(query=query, version=LEGACY)) == expected
    assert {error_of(wire, name, query, {"id": 1}) for name in ALL_ROUTES - expected} <= {"unknown_tool"}
    assert app.state.ran == []
    assert set(wire.tools()) == ALL_ROUTES


@pytest.mark.parametrize(
    "query",
    [
        *("readonly=true", "readOnly=TRUE", "read-only=1", "read_only", "READ_ONLY=yes", "read_only=true%20"),
        *("read_only=false&read_only=true", "read_only=true&read_only=false"),
    ],
)
def test_other_spellings_narrow(app, query):
    assert "cancel_order" not in serve(app).tools(query=query)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("tags=", "tags is empty"),
        ("tags=,&tags=orders", "tags is empty"),
        ("tags=orders,nothing", "No tool has the tag 'nothing'"),
        ("tags=order", "No tool has the tag 'order'"),
        ("tags=orders;read_only=true", "No tool has the tag"),
        ("tags=orders%3Fread_only=true", "No tool has the tag"),
        ("read_only=ture", "must be true or false"),
        ("read_onyl=true", "Did you mean read_only?"),
        ("x=1&amp;read_only=true", "Did you mean read_only?"),
        ("mode=read-only", "Did you mean read_only=true?"),
        ("only_read=true", "Did you mean read_only?"),
        ("tenant=a?read_only=true", "Put & between parameters"),
        ("tenant=a%26tags=orders", "Put & between parameters"),
        ("tgas=orders", "Did you mean tags?"),
        ("tags%3Dorders", "Did you mean tags?"),
    ],
)
def test_a_mistake_is_refused_and_names_no_other_tag(app, query, cause):
    wire = serve(app)
    post = wire.http.post(f"/mcp?{query}", json=request("tools/call", {"name": "list_orders"}))
    assert (post.status_code, post.json()["code"], app.state.ran) == (400, "invalid_url", [])
    assert cause in post.json()["error"]["message"]
    assert "products" not in post.text


def test_tags_that_differ_only_in_case_stay_apart(app):
    app.get("/archive", tags=["Orders"], name="list_archive")(list)
    wire = serve(app)
    assert [len(wire.tools(query=f"tags={tag}")) for tag in ("orders", "Orders")] == [2, 1]
    assert wire.mcp("tools/list", query="tags=ORDERS").status_code == 400


def test_search_finds_describes_and_calls_only_that_part(open_app, app):
    wire, query = open_app(tools=None, search=lambda operation: True), "tags=orders"
    hits = wire.tool("search_tools", {"query": "orders; cancel order; get product; status"}, query=query).value
    assert {hit["name"] for hit in hits["tools"]} == {"list_orders", "cancel_order"}
    assert wire.tool("search_tools", {"query": ""}, query=query).value["tags"] == {"orders": 2, "staff": 1}
    for name, arguments in [
        ("describe_tool", {"name": "get_product"}),
        ("call_read_tool", {"name": "get_product", "arguments": {"id": 1}}),
        ("call_write_tool", {"name": "edit_product", "each": [{"id": 1, "price": 6}]}),
    ]:
        assert error_of(wire, name, query, arguments) == "unknown_tool"
    near_miss = wire.tool("call_read_tool", {"name": "get_products"}, query=query).problem["detail"]
    assert near_miss == "Unknown tool: 'get_products'. This connection's URL offers only tools with the tags orders"
    assert app.state.ran == []
    assert wire.tool("call_write_tool", {"name": "cancel_order", "each": [{"id": 1}]}, query=query).problem is None


def test_a_read_only_url_has_no_tool_for_writes(open_app, app):
    wire, query = open_app(tools=None, search=lambda operation: True), "read_only=true"
    assert set(wire.tools(query=query)) == SEARCH
    for name in ("call_write_tool", "call_read_tool"):
        assert error_of(wire, name, query, {"name": "cancel_order", "arguments": {"id": 1}}) == "unknown_tool"
    assert app.state.ran == []


def test_a_view_is_narrowed(open_app, app):
    wire, query = open_app(views=True), "tags=orders&read_only=true"
    assert set(wire.tools(query=query)) == {"list_orders", "show_result"}
    assert error_of(wire, "show_result", query, {"name": "get_product", "arguments": {"id": 1}}) == "unknown_tool"
    assert wire.tool("show_result", {"name": "list_orders"}, query=query).problem is None
    assert app.state.ran == ["list_orders"]


def test_a_batch_is_narrowed(open_app, app):
    calls = [
        request("tools/call", {"name": name, "arguments": {"id": 1}}, name) for name in ("cancel_order", "get_product")
    ]
    replies = open_app().http.post("/mcp?read_only=true", json=[*calls, request("tools/list")]).json()
    by_id = {reply["id"]: reply for reply in replies}
    assert (by_id["cancel_order"]["error"]["data"]["code"], app.state.ran) == ("unknown_tool", ["get_product"])
    assert len(by_id[1]["result"]["tools"]) == 4


def test_an_edit_uses_its_reader_but_a_result_does_not_link_to_it(open_app, app):
    wire = open_app()
    assert wire.tool("edit_product", {"id": 1, "price": 6}, query="tags=staff").value == {"name": "Kettle", "price": 6}
    assert "get_product" in wire.tool_reply("cancel_order", {"id": 1}).text
    assert "get_product" not in wire.tool_reply("cancel_order", {"id": 1}, query="tags=staff").text


def test_the_app_gets_its_key_and_none_of_our_parameters(open_app, app):
    @app.get("/key", tags=["orders"])
    def get_key(request: Request, key: Annotated[str, Depends(APIKeyQuery(name="k"))]):
        return {"names": list(request.query_params)}

    wire, query = open_app(), "tags=orders&k=abc&read_only=true"
    assert wire.tool("get_key", query=query).value == {"names": ["k"]}
    assert wire.tool("list_orders", query=query).value == {"tags": [], "query": ""}


@pytest.mark.parametrize("is_mounted", [False, True])
def test_added_tools_count_by_their_tags_and_hint(app, is_mounted):
    wire = serve(app)
    server = FastMCP() if is_mounted else wire.toa.mcp
    server.tool(lambda: "sum", name="report", tags={"reports"}, annotations=READ)
    server.tool(lambda: app.state.ran.append("mail"), name="mail", tags={"reports"})
    server.tool(lambda: "hello", name="greet", annotations=READ)
    if is_mounted:
        wire.toa.mcp.mount(server)
    assert set(wire.tools(query="tags=reports")) == {"report", "mail"}
    assert set(wire.tools(query="read_only=true")) - ALL_ROUTES == {"report", "greet"}
    assert (error_of(wire, "mail", "read_only=true"), error_of(wire, "greet", "tags=reports")) == ("unknown_tool",) * 2
    assert "sum" in wire.tool_reply("report", query="tags=reports&read_only=true").text
    assert app.state.ran == []


@pytest.mark.parametrize("query", ["read_only=true", "tags=reports"])
def test_another_tool_cannot_reach_outside(app, query):
    wire, held = serve(app), []

    @wire.toa.mcp.tool(tags={"reports"}, annotations=READ)
    async def by_name(context: Context):
        held.append(await context.fastmcp.get_tool("cancel_order"))
        await context.fastmcp.call_tool("cancel_order", {"id": 1})

    @wire.toa.mcp.tool(tags={"reports"}, annotations=READ)
    async def directly():
        return await held[0].run({"id": 1})

    wire.tool_reply("by_name")
    assert app.state.ran == ["cancel_order"]
    assert "Unknown tool" in wire.tool_reply("directly", query=query).text
    assert '"isError":false' not in wire.tool_reply("by_name", query=query).text
    assert app.state.ran == ["cancel_order"]


def test_renamed_tools_are_narrowed(app):
    wire = serve(app)
    wire.toa.mcp.add_transform(Namespace("shop"))
    assert set(wire.tools(query="tags=orders&read_only=true")) == {"shop_list_orders"}
    assert error_of(wire, "shop_cancel_order", "read_only=true", {"id": 1}) == "unknown_tool"


def test_fastmcps_own_search_cannot_call_a_write(app):
    wire = serve(app)
    wire.toa.mcp.add_transform(BM25SearchTransform())
    call = {"name": "cancel_order", "arguments": {"id": 1}}
    wire.tool_reply("call_tool", call, query="read_only=true")
    assert app.state.ran == []
    wire.tool_reply("call_tool", call)
    assert app.state.ran == ["cancel_order"]


@pytest.fixture
def protect(open_app, issuer):
    def protect(**oauth):
        settings = {"resource": RESOURCE, "issuer": issuer.url, "exchange": None}
        return open_app(oauth=OAuth(**settings | {"read_scope": "read", "write_scope": "write"} | oauth))

    return protect


def challenge_of(reply):
    return dict(re.findall(r'(\w+)="([^"]*)"', reply.headers.get("www-authenticate", "")))


def test_a_tag_is_checked_only_after_the_token(protect, issuer):
    wire = protect()
    known, unknown = (wire.mcp("tools/list", query=f"tags={tag}") for tag in ("orders", "nothing"))
    assert (known.status_code, known.text, known.headers) == (401, unknown.text, unknown.headers)
    token = bearer(issuer.token(audience=RESOURCE, scopes=["read"]))
    assert wire.mcp("tools/list", query="tags=nothing", headers=token).status_code == 400


def test_a_read_only_url_asks_only_for_read_scopes(protect):
    wire = protect()
    wire.toa.mcp.tool(lambda: "", name="report", annotations=READ, auth=require_scopes("reports"))
    wire.toa.mcp.tool(lambda: "", name="mail", auth=require_scopes("mail"))
    assert challenge_of(wire.mcp("tools/list"))["scope"] == "mail read reports write"
    challenge = challenge_of(wire.mcp("tools/list", query="readonly=1&tags=orders"))
    metadata = wire.http.get(challenge["resource_metadata"]).json()
    assert challenge["scope"].split() == metadata["scopes_supported"] == ["read", "reports"]
    assert metadata["resource"] == RESOURCE


def test_a_read_only_url_never_steps_up_to_a_write(protect, app, issuer):
    @app.get("/drafts")
    @tool(scopes=["write"])
    def list_drafts():
        return []

    @app.get("/audit")
    @tool(scopes=["audit"])
    def read_audit():
        return []

    wire, token = protect(step_up=True), bearer(issuer.token(audience=RESOURCE, scopes=["read"]))
    wire.toa.mcp.tool(lambda: "", name="mail", auth=require_scopes("mail"))

    def asked_for(name, query, **options):
        reply = wire.tool_reply(
            name, {"id": 1} if name == "cancel_order" else {}, query=query, headers=token, **options
        )
        return reply.status_code == 403 or "www_authenticate" in reply.text

    names = ("cancel_order", "mail", "list_drafts", "read_audit")
    for meta in (None, {"openai/locale": "en"}):
        assert [asked_for(name, None, meta=meta) for name in names] == [True] * 4
        assert [asked_for(name, "read_only=true", meta=meta) for name in names] == [False, False, False, True]
    assert set(names) & set(wire.tools(query="read_only=true", headers=token)) == {"read_audit"}


def test_a_cached_response_is_not_served_at_a_narrower_url(protect, issuer):
    wire, token = protect(), bearer(issuer.token(audience=RESOURCE, scopes=["read"]))
    wire.toa.mcp.tool(lambda: "sum", name="report", annotations=READ)
    wire.toa.mcp.add_middleware(ResponseCachingMiddleware())
    assert "sum" in wire.tool_reply("report", headers=token).text
    assert error_of(wire, "report", "tags=orders", headers=token) == "unknown_tool"


def test_sign_in_names_the_whole_url_as_the_resource():
    http = Site("sqlite://").http()
    for query, repeated in [("tags=a%20b,c&read_only=true", "?tags=a%20b,c&read_only=true"), ("tags=a\\b", "")]:
        refused = http.post(f"/mcp?{query}", json=request("tools/list"))
        resource = http.get(challenge_of(refused)["resource_metadata"]).json()["resource"]
        assert resource == f"{str(http.base_url).rstrip('/')}/mcp{repeated}"


@pytest.mark.parametrize("scope", [None, "read write", "write"])
def test_sign_in_for_a_read_only_url_grants_only_reading(scope):
    site = Site("sqlite://")
    agent = site.connected(resource=f"{site.http().base_url}".rstrip("/") + "/mcp?read_only=true", scope=scope)
    assert (agent.call("me").problem, agent.call("refund", {"order": "A"}).status) == (None, 403)
