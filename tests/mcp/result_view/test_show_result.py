"""`show_result` and its resource, on the wire."""

import hashlib
import json
import logging
from functools import reduce
from operator import getitem
from typing import Annotated

import pytest
from fastapi import FastAPI, Query
from fastapi.testclient import TestClient
from fastmcp import Context
from fastmcp.server.middleware import Middleware
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from fastapi_toa import ConfigurationError, OAuth, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.wire import LEGACY, MODERN, Wire, bearer, request, serve

from .apps import untidy_app

KEY = "sk-live-0123456789abcdefghijklmnop"


@pytest.fixture(params=["direct", "engine"])
def wire(request):
    app = untidy_app()
    app.state.toa.mcp.middleware += [Middleware()] * (request.param == "engine")
    return Wire(TestClient(app), toa=app.state.toa)


def view_of(wire, name, arguments=None, through="show_result", **options):
    return wire.tool_result(through, {"name": name, "arguments": arguments} | options)["_meta"]["toa/view"]


def read_view(wire, uri, **options):
    headers = options.pop("headers", {}) | {"mcp-name": uri}
    return wire.mcp("resources/read", {"uri": uri}, headers=headers, **options)


@pytest.mark.parametrize("version", [MODERN, LEGACY, "2025-06-18", "2025-03-26", None])
def test_one_document_whose_uri_has_its_hash(version):
    wire = Wire(TestClient(untidy_app()))
    tools = wire.tools(version=version)
    meta = tools.pop("show_result")["_meta"]
    assert "ui://" not in json.dumps(tools)
    (listed,) = wire.mcp("resources/list", version=version).json()["result"]["resources"]
    (content,) = read_view(wire, listed["uri"], version=version).json()["result"]["contents"]
    assert meta["ui"]["resourceUri"] == meta["ui/resourceUri"] == listed["uri"] == content["uri"]
    assert hashlib.sha256(content["text"].encode()).hexdigest()[:16] in content["uri"]
    assert listed["mimeType"] == content["mimeType"] == "text/html;profile=mcp-app"
    assert content["_meta"]["ui"] == {"prefersBorder": True}


def test_an_old_chat_gets_the_current_document(wire):
    assert "<main" in read_view(wire, f"ui://fastapi-toa/result-{'0' * 16}.html").text
    assert "error" in read_view(wire, "ui://fastapi-toa/other.html").json()


def test_views_are_off_by_default():
    wire = Wire(TestClient(untidy_app(views=None, search=True)))
    assert "show_result" not in wire.tools()
    assert wire.mcp("resources/list").json()["result"]["resources"] == []
    assert "error" in read_view(wire, f"ui://fastapi-toa/result-{'0' * 16}.html").json()
    assert "error" in wire.tool_reply("show_result", {"name": "parts"}).json()


def test_with_search_it_is_short_and_answers_as_call_read_tool():
    wire = Wire(TestClient(untidy_app(search=True)))
    assert len(json.dumps(wire.tools()["show_result"], separators=(",", ":"))) < 1500
    for options in ({}, {"fields": ["data.items.invoiceId"]}, {"pick": {"sort": "-amountDue", "limit": 2}}):
        shown, read = (
            wire.tool_result(name, {"name": "invoices"} | options) for name in ("show_result", "call_read_tool")
        )
        assert shown["_meta"].pop("toa/view")["layout"] == "table"
        assert shown == read


def test_without_search_a_listed_tool_has_totals_and_pages():
    client = Client(untidy_app())
    assert "totals" in client.list_tools()["show_result"]["inputSchema"]["properties"]["pick"]["properties"]
    totals = client.call_tool("show_result", name="invoices", pick={"group_by": ["isPaid"]})
    assert [group["count"] for group in totals["result"]] == [300, 150]
    pages = client.pages("show_result", {"name": "invoices"}, pick={"sort": "invoiceId"})
    assert [row["invoiceId"] for page in pages for row in page["data"]["items"]] == list(range(10_001, 10_451))
    with pytest.raises(RefusedError, match=r"not_read_only.*Call it directly"):
        client.call_tool("show_result", name="delete_invoice", arguments={"id": 1})


def test_meta_has_no_hidden_field_or_fixed_argument(wire):
    for pick in (None, {"sort": "amountDue"}, {"group_by": ["isPaid"]}, {"group_by": ["costPrice"]}):
        result = wire.tool_result("show_result", {"name": "invoices", "pick": pick})
        meta = json.dumps(result["_meta"]).lower()
        assert ("toa/view" in meta) is not result["isError"]
        assert [word for word in ("cost", "987654", "tenant") if word in meta] == []


@pytest.mark.parametrize("note", [KEY, '{"costPrice": 5}'])
def test_a_call_whose_arguments_need_redacting_is_not_in_meta(wire, note):
    assert json.loads(view_of(wire, "invoices", {"note": "hi"})["call"]["arguments"]["arguments"]) == {"note": "hi"}
    assert "call" not in view_of(wire, "invoices", {"note": note})


def test_labels_are_masked():
    class Row(BaseModel):
        value: int = Field(title=f"Value for {KEY}")

    app = FastAPI()
    app.get("/rows", operation_id="rows", response_model=list[Row])(lambda: [{"value": 1}])
    assert view_of(serve(app, views=True), "rows")["fields"] == [{"key": "value", "label": "Value for [hidden]"}]


def test_the_views_call_keeps_fields_and_a_pick_among_the_arguments():
    app = FastAPI()

    @app.get("/rows")
    @tool(pick=True)
    def rows(page: int, size: int = 5):
        return {"a.b": [{"n": n, "odd": n % 2} for n in range(12)][(page - 1) * size : page * size]}

    wire = serve(app, views=True)
    pick = {"where": [{"field": "odd", "op": "eq", "value": 1}], "limit": 1}
    call = view_of(wire, "rows", {"page": 2, "size": 3, "pick": pick, "fields": ["a.b.n"]})["call"]
    assert wire.tool(call["name"], call["arguments"]).value["a.b"] == [{"n": n} for n in range(1, 12, 2)]


scalars = st.sampled_from([None, True, 0, 7, 1.5, 2**70, "", "x", "2026-01-31", KEY])
keys = st.sampled_from(["id", "name", "items", "data", "result", "total", "next", "_page", "a.b", "", "0"])
bodies = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))
picks = st.fixed_dictionaries({}, optional={"at": keys, "sort": keys, "group_by": keys, "limit": st.integers(0, 2)})


def test_any_response_is_described_and_answered_as_by_call_read_tool():
    app = FastAPI()
    app.get("/any", operation_id="any")(lambda: app.state.body)
    wire = serve(app, views=True, search=lambda operation: True)

    @settings(max_examples=150)
    @given(bodies, st.just({}) | picks)
    def check(body, pick):
        app.state.body = body
        arguments = {"name": "any", "pick": pick}
        shown, read = (wire.tool_result(name, arguments) for name in ("show_result", "call_read_tool"))
        view = shown["_meta"].pop("toa/view", None)
        assert shown == read
        assert (view is None) == shown["isError"]
        if view:
            part = reduce(getitem, view["path"], json.loads(shown["content"][0]["text"]))
            assert (view["layout"] == "card") == isinstance(part, dict)
            assert (view["layout"] in ("table", "chart")) == isinstance(part, list)
            assert KEY not in json.dumps(view)

    check()


def test_confirmation_and_audit(wire, caplog):
    with caplog.at_level(logging.INFO, "fastapi_toa.audit"):
        assert wire.tool("show_result", {"name": "payroll"}).problem["code"] == "confirmation_unavailable"
        wire.tool("show_result", {"name": "parts"})
    first, second = (record.getMessage() for record in caplog.records if record.name == "fastapi_toa.audit")
    assert "payroll" in first
    assert "parts" in second


def test_under_oauth(issuer):
    oauth = OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, read_scope="read")
    wire = Wire(TestClient(untidy_app(oauth=oauth)))
    reader, other = (bearer(issuer.token("ann", scopes=scopes)) for scopes in (["read"], ["other"]))
    entry = wire.tools(headers=reader)["show_result"]
    uri = entry["_meta"]["ui"]["resourceUri"]
    assert entry["securitySchemes"] == [{"type": "oauth2", "scopes": ["read"]}]
    assert "<main" in read_view(wire, uri, headers=reader).text
    assert read_view(wire, uri).status_code == 401
    assert wire.tool("show_result", {"name": "parts"}, headers=reader).status == 200
    assert "insufficient_scope" in wire.tool_reply("show_result", {"name": "parts"}, headers=other).text


def test_in_a_batch(wire):
    calls = [{"name": "show_result", "arguments": {"name": name}} for name in ("parts", "delete_invoice")]
    reply = wire.http.post("/mcp", json=[request("tools/call", call, id) for id, call in enumerate(calls)])
    shown, refused = (member["result"] for member in sorted(reply.json(), key=lambda member: member["id"]))
    assert (shown["_meta"]["toa/view"]["layout"], refused["isError"]) == ("table", True)


def test_the_view_calls_tools_by_the_names_that_transforms_give_them(wire):
    renamed = ToolTransformConfig(name="log", arguments={"stream": ArgTransformConfig(name="channel")})
    wire.toa.mcp.add_transform(ToolTransform({"events": renamed, "show_result": ToolTransformConfig(name="show")}))
    wire.toa.mcp.add_transform(Namespace("shop"))
    assert "<main" in read_view(wire, wire.tools()["shop_show"]["_meta"]["ui"]["resourceUri"]).text
    call = view_of(wire, "shop_log", {"channel": 7}, through="shop_show")["call"]
    assert wire.tool_result(call["name"], call["arguments"])["structuredContent"]["result"][0]["stream"] == 7


def test_the_view_never_calls_a_tool_that_called_show_result(wire):
    @wire.toa.mcp.tool
    async def write_and_show(context: Context):
        return await context.fastmcp.call_tool("show_result", {"name": "events"})

    assert "call" not in wire.tool_result("write_and_show")["_meta"]["toa/view"]


def test_a_disabled_tool_cannot_be_shown(wire):
    wire.toa.mcp.disable(names={"parts"})
    assert wire.tool("show_result", {"name": "parts"}).problem["code"] == "unknown_tool"


def test_the_name_is_reserved():
    app = FastAPI()
    app.get("/result")(tool(name="show_result")(lambda: 1))
    with pytest.raises(ConfigurationError, match="views= reserves that name"):
        app.include_toa(views=True).refresh()
    toa = FastAPI().include_toa(views=True)
    toa.mcp.tool(lambda: 1, name="show_result")
    with pytest.raises(ConfigurationError, match="A tool that views= adds"):
        toa.refresh()
    with pytest.raises(ConfigurationError, match="Give True or False"):
        FastAPI().include_toa(views=["orders.GET"])


def test_discovery_counts_the_tool_as_it_is_listed(wire):
    entries = wire.tools().values()
    size = sum(len(json.dumps(entry, separators=(",", ":"), ensure_ascii=False).encode()) for entry in entries)
    reported = wire.http.get("/discovery").json()["tool_list"]
    assert (reported["tools"], reported["bytes"]) == (len(entries), size)


ROWS = [{"id": number, "size": 38 + number % 6} for number in range(200)]


def view_at(app, endpoint, **arguments):
    app.get("/rows")(tool(name="rows")(endpoint))
    return view_of(serve(app, views=True), "rows", arguments)


@pytest.mark.parametrize(("count", "is_open"), [(25, True), (3, False)])
def test_a_page_that_may_have_been_capped_is_left_open(app, count, is_open):
    def rows(offset: int = 0, limit: int = 100):
        return ROWS[offset : offset + count]

    assert view_at(app, rows)["extent"].get("open", False) is is_open


def test_a_page_of_unknown_size_is_left_open(app):
    assert view_at(app, lambda page=1: ROWS[:7])["extent"] == {"open": True}


def test_the_view_never_drops_an_argument_that_may_filter(app):
    def rows(after: str = ""):
        return ROWS[:9]

    assert "call" not in view_at(app, rows, after="2026-07-10")


def test_an_optional_size_is_a_filter(app):
    def rows(size: Annotated[int | None, Query(le=50)] = None, page: int = 1):
        kept = [row for row in ROWS if size in (None, row["size"])]
        return {"items": kept[(page - 1) * 20 : page * 20], "total": len(kept)}

    assert view_at(app, rows, size=42)["call"]["arguments"]["arguments"] == '{"size":42}'
    answer = Client(app).call_tool("show_result", name="rows", pick={"totals": [{"op": "sum", "field": "id"}]})
    assert answer["result"] == [{"sum(id)": sum(range(200))}]


def test_a_route_with_no_pages_shows_all_its_members(app):
    view = view_at(app, lambda: {"total": 2, "limit": 5000, "size": "L", "lines": ROWS[:2]})
    assert [field["key"] for field in view["beside"]] == ["total", "limit", "size"]


@pytest.mark.parametrize("items", [ROWS[:2], []])
def test_the_items_of_a_page_are_its_table(app, items):
    view = view_at(app, lambda: {"title": "Shoes", "items": items, "total": len(items), "facets": ROWS[:5]})
    assert (view["layout"], view["path"]) == ("table", ["items"])


def test_only_a_times_name_makes_a_number_a_time(app):
    names = ["created", "paid_at", "lastModified", "due_date", "revenue_to_date", "rows_updated"]
    fields = view_at(app, lambda: [dict.fromkeys(names, 1_250_000_000)])["fields"]
    assert [field.get("format") for field in fields] == ["time"] * 4 + [None] * 2
