"""search=, and its four tools."""

import json
import logging

import jsonschema
import pytest
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import JSONResponse
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from pydantic import BaseModel

from fastapi_toa import ConfigurationError, OAuth, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.paths import use_engine
from tests.support.wire import bearer, record_requests, request, serve

FOUR = {"search_tools", "describe_tool", "call_read_tool", "call_write_tool"}
STAFF = {"x-role": "staff"}


class Line(BaseModel):
    name: str
    cost: int


class Order(BaseModel):
    id: int
    token: str
    lines: list[Line]
    parent: "Order | None" = None


def staff(x_role: str = Header("")):
    if x_role != "staff":
        raise HTTPException(403)


def everything(operation):
    return True


def build(app, **settings):
    @app.get("/orders/{id}", summary="One order")
    def get_order(id: int, fields: str = "all") -> Order:
        """The lines of
        an order.

        More words."""
        return {"id": id, "token": fields, "lines": [{"name": "cup", "cost": 7}]}

    @app.post("/orders/{id}/refund", dependencies=[Depends(staff)])
    def refund_order(id: int):
        return "refunded"

    @app.get("/products")
    @tool
    def list_products():
        return ["cup"]

    @app.get("/orders-report", include_in_schema=False)
    def orders_report(): ...

    return serve(app, **{"tools": None, "search": lambda operation: tool(hide=["**.cost"])} | settings)


@pytest.fixture(params=[False, True], ids=["direct", "engine"])
def wire(app, request):
    return use_engine(build(app), request.param)


def found(wire, query, name="search_tools", headers=None, **arguments):
    return [each["name"] for each in wire.tool(name, {"query": query} | arguments, headers=headers).value["tools"]]


def test_the_search_tools_are_listed_beside_the_ordinary_tools(wire):
    tools = wire.tools()
    assert tools.keys() == FOUR | {"list_products"}
    hints = {
        name: (tools[name]["annotations"]["readOnlyHint"], tools[name]["annotations"]["destructiveHint"])
        for name in FOUR
    }
    assert all(tools[name]["annotations"]["openWorldHint"] for name in FOUR)
    assert hints == dict.fromkeys(FOUR, (True, False)) | {"call_write_tool": (False, True)}


def test_the_search_tools_are_absent_without_search(app):
    wire = build(app, search=None)
    assert list(wire.tools()) == ["list_products"]
    assert wire.tool_reply("search_tools", {"query": "x"}).json()["error"]["code"] == -32602


def test_search_shows_what_a_list_would(wire):
    summary = {"name": "get_order", "summary": "One order: The lines of an order.", "read_only": True}
    arguments = {"id": "integer, required", "fields": 'string, default "all"'}
    returns = "{id,token,lines[{name}],parent{…}}"
    assert wire.tool("search_tools", {"query": "orders"}).value == {
        "tools": [summary | {"arguments": arguments, "returns": returns}]
    }
    assert found(wire, "refund an order", headers=STAFF) == ["refund_order", "get_order"]
    assert found(wire, "refund an order", limit="1") == ["get_order"]
    assert (found(wire, "product"), found(wire, "zebra"), found(wire, "")) == (["list_products"], [], [])


def test_describe(wire):
    described = wire.tool("describe_tool", {"name": "get_order"}).value
    assert described.keys() == {"name", "title", "description", "read_only", "input", "result_fields"}
    assert (described["title"], described["input"]["required"]) == ("One order", ["id"])
    assert described["result_fields"][:6] == ["id", "token", "lines", "parent", "lines.name", "parent.id"]
    assert "cost" not in json.dumps(described)
    call = {"name": "get_order", "arguments": {"id": 1}, "fields": described["result_fields"]}
    assert wire.tool("call_read_tool", call).problem is None


def test_a_hidden_tool_is_described_like_an_unknown_tool(app, wire):
    seen = record_requests(app)
    names = ["refund_order", "orders_report", "refund_orders", "search_tools"]
    replies = {wire.tool_reply("describe_tool", {"name": name}).text.replace(name, "") for name in names}
    assert (len(replies), "unknown_tool" in replies.pop(), len(seen)) == (1, True, len(names))


def test_calls(app, wire, caplog):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    seen = record_requests(app)
    call = {"name": "get_order", "arguments": '{"id": 1, "fields": "own"}', "fields": ["token", "lines"]}
    for through in ("call_read_tool", "call_write_tool"):
        assert wire.tool(through, call).value == {"token": "own", "lines": [{"name": "cup"}]}
    refund = {"name": "refund_order", "arguments": {"id": 1}}
    assert wire.tool("call_read_tool", refund, headers=STAFF).problem["code"] == "not_read_only"
    assert wire.tool("call_write_tool", refund).status == 403
    assert wire.tool("refund_order", {"id": 1}, headers=STAFF).value == "refunded"
    assert wire.tool("call_read_tool", {"name": "list_products"}).value == ["cup"]
    assert [form for *_, form in seen] == ["mcp"] * 5
    assert [(each.subject, each.tool, each.outcome) for each in caplog.records if "audit" in each.name] == [
        *[(None, "get_order", "ok")] * 2,
        (None, "call_read_tool", "not_read_only"),
        (None, "refund_order", "forbidden"),
        (None, "refund_order", "ok"),
        (None, "list_products", "ok"),
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("search_tools", {}, "invalid_arguments"),
        ("search_tools", {"query": 5}, "invalid_arguments"),
        *(("search_tools", {"query": "a", "limit": each}, "invalid_arguments") for each in (0, 26, 1.5, True, [1])),
        ("call_read_tool", {"name": "get_order", "id": 1}, "invalid_arguments"),
        ("call_read_tool", {"name": "get_order", "arguments": [1]}, "invalid_arguments"),
        ("call_read_tool", {"name": "get_order", "arguments": '{"id": NaN}'}, "invalid_arguments"),
        (
            "call_read_tool",
            {"name": "get_order", "arguments": {"id": 1}, "fields": ["lines.cost"]},
            "invalid_arguments",
        ),
        ("call_read_tool", {"name": "call_write_tool", "arguments": {"name": "refund_order"}}, "unknown_tool"),
        ("call_write_tool", {"name": "orders_report"}, "unknown_tool"),
    ],
)
def test_bad_arguments(wire, name, arguments, code):
    assert wire.tool(name, arguments).problem["code"] == code


def test_a_host_in_strict_mode_sends_text_and_every_argument(wire):
    schema = wire.tools()["call_read_tool"]["inputSchema"]
    for arguments in ({"id": 1}, '{"id": 1}'):
        jsonschema.validate({"name": "get_order", "arguments": arguments}, schema)
    for nothing in (None, ""):
        call = {"name": "list_products", "arguments": nothing, "fields": nothing, "pick": nothing}
        assert wire.tool("call_read_tool", call).value == ["cup"]
        assert found(wire, "order", limit=nothing) == ["get_order"]
        assert wire.tool("describe_tool", {"name": "get_order", "at": nothing}).value["title"] == "One order"
    refused = wire.tool("call_read_tool", {"name": "get_order", "arguments": '{"id": 1,}'}).problem
    assert (refused["code"], "column" in refused["detail"]) == ("invalid_arguments", True)


def test_pick_goes_beside_the_arguments_of_a_read(wire):
    call = {"name": "get_order", "arguments": {"id": 1}, "pick": {"at": "lines", "limit": 0}}
    assert wire.tool("call_read_tool", call).value["_page"]["total"] == 1
    assert wire.tool("call_write_tool", call).problem["code"] == "invalid_arguments"


def test_an_unknown_tool_suggests_near_names_that_the_caller_may_see(wire):
    def said(name, **options):
        by_name = wire.tool_reply(name, **options).json()["error"]["message"]
        assert wire.tool("call_write_tool", {"name": name}, **options).problem["detail"] == by_name
        return by_name

    assert said("getOrder") == "Unknown tool: 'getOrder'. Did you mean 'get_order'?"
    assert said("refund_ordr") == "Unknown tool: 'refund_ordr'"
    assert said("refund_ordr", headers=STAFF).endswith("Did you mean 'refund_order'?")
    assert "'search_tools'" in wire.tool_reply("search_tool").json()["error"]["message"]
    (member,) = wire.http.post("/mcp", json=[request("tools/call", {"name": "getOrder"})]).json()
    assert member["error"]["data"]["code"] == "unknown_tool"


@pytest.mark.parametrize("status", [401, 429])
def test_where_middleware_refuses_the_caller(app, wire, status):
    app.middleware("http")(lambda request, call_next: refuse())

    async def refuse():
        return JSONResponse({}, status)

    reply = wire.tool_reply("search_tools", {"query": "order"})
    assert reply.status_code == 401 if status == 401 else wire.tool("search_tools", {"query": "x"}).status == 429
    assert wire.tool_reply("getOrder").json()["error"]["message"] == "Unknown tool: 'getOrder'"


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize("step_up", [False, True])
def test_scopes_and_user_only_tools(app, issuer, engine, step_up):
    scopes = {"read_scope": "read", "write_scope": "write", "step_up": step_up}
    oauth = OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, forward_headers=["x-role"], **scopes)
    wire = use_engine(build(app, oauth=oauth, search=lambda each: tool(person_only=not each.read_only)), engine)
    nobody, machine = bearer(issuer.token()) | STAFF, bearer(issuer.token("agent", scopes=["read", "write"])) | STAFF
    assert wire.tools(headers=nobody).keys() >= FOUR
    assert found(wire, "refund order", headers=nobody) == ["refund_order", "get_order"] * step_up
    assert found(wire, "refund order", headers=machine) == ["get_order"]
    refund = {"name": "refund_order", "arguments": {"id": 1}}
    assert wire.tool("call_write_tool", refund, headers=machine).problem["code"] == "person_required"
    reply = wire.tool_reply("call_write_tool", refund, headers=nobody)
    assert (reply.status_code, "insufficient_scope" in reply.text) == (403 if step_up else 200, True)


def test_a_large_app_has_a_small_list_and_a_search_runs_few_guards(app):
    ran = []

    def guard_of(number):
        return lambda x_role=Header(""): ran.append(number)

    for number in range(150):
        app.get(f"/things{number}", operation_id=f"thing_{number}", dependencies=[Depends(guard_of(number))])(lambda: 1)
    seen, wire = record_requests(app), serve(app, tools=None, search=everything)
    assert (len(found(wire, "thing")), len(ran), len(seen)) == (8, 8, 1)
    assert len(wire.mcp("tools/list").content) < 6000


@pytest.mark.parametrize("engine", [False, True])
def test_the_searches_of_a_batch_do_not_each_run_every_guard(app, engine):
    ran, opened = [], []

    def guard_of(number):
        def check(x_role=Header("")):
            ran.append(number)
            if number not in opened:
                raise HTTPException(403)

        return Depends(check)

    for number in range(30):
        app.get(f"/things{number}", operation_id=f"thing_{number}", dependencies=[guard_of(number)])(lambda: 1)
    app.post("/open", operation_id="open")(lambda: opened.append(7))
    wire = use_engine(serve(app, tools=None, search=everything), engine)
    searches = [{"name": "search_tools", "arguments": {"query": f"thing word{number}x"}} for number in range(50)]
    members = [request("tools/call", each) for search in searches for each in (search, {"name": "open"})]
    replies = wire.http.post("/mcp", json=members).json()[::2]
    names = [[each["name"] for each in reply["result"]["structuredContent"]["tools"]] for reply in replies]
    assert (names, ran.count(0)) == ([[], *[["thing_7"]] * 49], 2)


class TestFastMcp:
    def test_middleware_sees_the_tool_itself_once(self, app):
        seen = []

        class Watch(Middleware):
            async def on_call_tool(self, context, call_next):
                seen.append((context.message.name, context.message.arguments))
                if context.message.name == "refund_order":
                    raise ToolError("Not today")
                return await call_next(context)

            async def on_list_tools(self, context, call_next):
                return [each for each in await call_next(context) if each.name != "refund_order"]

        wire = build(app)
        wire.toa.mcp.add_middleware(Watch())
        call = {"name": "get_order", "arguments": {"id": 1}, "fields": ["id"]}
        assert (wire.tool("call_read_tool", call).value, seen) == ({"id": 1}, [("get_order", {"id": 1})])
        refused = wire.tool_result("call_write_tool", call | {"name": "refund_order"}, headers=STAFF)
        assert (refused["isError"], refused["content"][0]["text"]) == (True, "Not today")
        assert found(wire, "order", headers=STAFF) == ["get_order"]
        assert wire.tool("describe_tool", {"name": "refund_order"}, headers=STAFF).status == 404

    def test_disable(self, app):
        wire = build(app)
        wire.toa.mcp.disable(names={"get_order", "call_write_tool"})
        assert found(wire, "order") == []
        for name in ("describe_tool", "call_read_tool"):
            assert wire.tool(name, {"name": "get_order"}).problem["code"] == "unknown_tool"
        assert wire.tool_reply("call_write_tool", {"name": "list_products"}).json()["error"]["code"] == -32602

    def test_renamed(self, app):
        wire = build(app)
        renames = {
            "get_order": ToolTransformConfig(name="fetch", arguments={"id": ArgTransformConfig(name="number")}),
            "call_read_tool": ToolTransformConfig(name="read"),
        }
        wire.toa.mcp.add_transform(ToolTransform(renames))
        wire.toa.mcp.add_transform(Namespace("shop"))
        assert found(wire, "order", "shop_search_tools") == ["shop_fetch"]
        assert wire.tool("shop_describe_tool", {"name": "shop_fetch"}).value["input"]["required"] == ["number"]
        call = {"name": "shop_fetch", "arguments": {"number": 4}, "fields": ["id"]}
        assert wire.tool("shop_read", call).value == wire.tool("shop_call_write_tool", call).value == {"id": 4}
        assert wire.tool("shop_read", {"name": "shop_refund_order"}).problem["code"] == "not_read_only"


class TestNames:
    def names(self, *routes, **settings):
        app = FastAPI()
        for path, name in routes:
            function = lambda: 1  # noqa: E731
            function.__name__ = name
            app.get(path)(function)
        return {each.path: each.tool.name for each in serve(app, **settings).toa.registry if each.tool}

    def test_a_searchable_route_gives_way(self):
        routes = [("/a", "index"), ("/b", "index"), ("/c", "search_tools"), ("/d", "get_b")]
        names = self.names(*routes, tools=["a.GET", "d.GET"], search=everything)
        assert names.pop("/b").startswith("get_b_")
        assert names == {"/a": "index", "/c": "get_c", "/d": "get_b"}

    @pytest.mark.parametrize(
        "settings",
        [
            {"tools": ["a.GET"], "search": []},
            {"tools": None, "search": {"b.GET": tool(name="describe_tool")}},
            {"tools": ["b.GET"], "search": {"a.GET": tool(name="index")}},
        ],
    )
    def test_a_listed_or_given_name_does_not(self, settings):
        with pytest.raises(ConfigurationError, match="name="):
            self.names(("/a", "search_tools"), ("/b", "index"), **settings)


def test_the_testing_client_searches_and_calls(app):
    build(app)
    client = Client(app)
    (order,) = client.search("order")
    assert client.call_found(order, {"id": 3}, fields=["id"]) == {"id": 3}
    (refund,) = Client(app, headers=STAFF).search("refund", limit=1)
    with pytest.raises(RefusedError, match="forbidden"):
        client.call_found(refund, {"id": 3})


@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize("fields", [["name"], ["lines.name"]])
def test_fields_may_start_at_the_rows_that_pick_points_to(app, has_model, fields):
    order = {"id": 1, "token": "t", "lines": [{"name": "cup", "cost": 7}, {"name": "pot", "cost": 9}]}
    app.get("/order", operation_id="get_order", response_model=Order if has_model else None)(lambda: order)
    pick = {"at": "lines", "where": [{"field": "cost", "op": "gt", "value": 8}]}
    result = serve(app, tools=(), search=everything).tool(
        "call_read_tool", {"name": "get_order", "fields": fields, "pick": pick}
    )
    assert result.value["lines"] == [{"name": "pot"}]
