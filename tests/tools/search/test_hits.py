"""What `search_tools` and `describe_tool` return, for one search or for several."""

import json
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, RootModel, create_model

from fastapi_toa import ConfigurationError, Limits, OAuth, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.paths import KEY, use_engine
from tests.support.wire import Wire, bearer, record_requests, request, serve


class Customer(BaseModel):
    id: int
    name: str


class Line(BaseModel):
    count: int = 1
    sku: str


class Draft(BaseModel):
    title: str = Field(description="The title")
    amount: int = Field(0, description="In cents")
    lines: list[Line] = []


class Invoice(Draft):
    id: int
    customer: Customer


class Page(BaseModel):
    total: int
    items: list[Invoice]


class Memo(BaseModel):
    title: str
    private_note: str | None = None


def staff(x_role: str = Header("")):
    if x_role != "staff":
        raise HTTPException(403)


@pytest.fixture(params=["direct", "engine"])
def client(app, request):
    @app.get("/invoices", tags=["billing"])
    def list_invoices(status: Literal["open", "paid"] | None = None, since: date | None = None, size: int = 20) -> Page:
        """List the invoices."""

    @app.put("/invoices/{id}", tags=["billing"])
    def update_invoice(id: int, body: Draft): ...

    @app.get("/invoices/{id}", tags=["billing", "single"])
    def get_invoice(id: int) -> Invoice: ...

    @app.post("/invoices", tags=["billing"])
    def create_invoice(body: Draft):
        """Drafts a bill, which is not sent yet.

        It takes the next number.

        Args:
            body: The draft.
        """

    @app.get("/memos/{id}")
    def get_memo(id: int) -> Customer | Draft: ...

    @app.put("/memos/{id}")
    def update_memo(id: int, body: Memo): ...

    @app.get("/salaries", tags=["payroll"], dependencies=[Depends(staff)])
    def list_salaries(): ...

    toa = app.include_toa(search=True, secret_key=KEY)
    client = Client(app)
    use_engine(Wire(client, toa=toa), request.param == "engine")
    return client


def names(hits):
    return [hit["name"] for hit in hits]


def test_a_hit_says_enough_to_call_its_tool(client):
    assert client.search("list invoices; create invoice; rename invoice", 3) == [
        {
            "name": "list_invoices",
            "read_only": True,
            "arguments": {"status": "open | paid", "since": "date", "size": "integer, default 20"},
            "returns": "{total,items[{title,amount,lines[{count,sku}],id,customer{id,name}}]}",
        },
        {
            "name": "create_invoice",
            "summary": "Drafts a bill, which is not sent yet. It takes the next number.",
            "read_only": False,
            "arguments": {
                "title": "string, required",
                "amount": "integer, default 0. In cents",
                "lines": "[{sku: string, count?: integer}]",
            },
        },
        {
            "name": "update_invoice",
            "read_only": False,
            "arguments": {
                "id": "integer, required",
                "title": "string",
                "amount": "integer. In cents",
                "lines": "[{sku: string, count?: integer}]",
            },
            "edit": True,
        },
    ]


def test_a_note_names_what_an_edit_may_reset(client):
    (hit,) = client.search("change memo", 1)
    assert hit["edit"]
    assert "private_note" in hit["note"]


def test_the_write_tool_explains_edits_once(client):
    description = client.list_tools()["call_write_tool"]["description"]
    assert all(option in description for option in ("clear", "lists", "text_edits", "keep their values"))


def test_several_searches_put_each_best_hit_first_and_count_as_one_request(app, client):
    seen = record_requests(app)
    result = client.call_tool(
        "search_tools", query="show memo ;; list invoices; zebra; salaries\N{FULLWIDTH SEMICOLON}change memo; "
    )
    assert names(result["tools"])[:3] == ["get_memo", "list_invoices", "update_memo"]
    assert len(set(names(result["tools"]))) == len(result["tools"])
    assert result["no_match"] == ["zebra", "salaries"]
    assert len(seen) == 1


def test_the_limit_never_drops_a_best_hit(client):
    assert names(client.search("show memo; list invoices", 1)) == ["get_memo", "list_invoices"]


def test_more_than_ten_searches_are_refused(client):
    assert client.search(";".join(f"invoice {number}" for number in range(10)))
    with pytest.raises(RefusedError, match="limit is 10"):
        client.search(";".join(f"invoice {number}" for number in range(11)))


@pytest.mark.parametrize("query", ["", " ", ";", None])
def test_an_empty_query_counts_the_callers_tools_by_tag(client, query):
    assert client.call_tool("search_tools", query=query) == {"tools": [], "tags": {"billing": 4, "single": 1}}
    client.headers["x-role"] = "staff"
    assert client.tags() == {"billing": 4, "payroll": 1, "single": 1}


def test_the_empty_queries_of_a_batch_share_their_guards(app, client):
    seen = record_requests(app)
    members = [request("tools/call", {"name": "search_tools", "arguments": {"query": ""}}, id) for id in range(20)]
    replies = client.post("/mcp", json=members).json()
    assert {reply["result"]["structuredContent"]["tags"]["billing"] for reply in replies} == {4}
    assert len(seen) < 10


def test_several_tools_are_described_at_once(client):
    described = client.call_tool("describe_tool", name="get_memo; list_salaries;nothing, get_invoice")
    assert described == {
        "tools": [*client.describe("get_memo"), *client.describe("get_invoice")],
        "unknown": ["list_salaries", "nothing"],
    }
    for arguments, error in (
        ({"name": "list_salaries; nothing"}, "unknown_tool"),
        ({"name": "a; b; c; d; e"}, "limit is 4"),
        ({"name": "get_memo; get_invoice", "at": "input"}, "single name"),
    ):
        with pytest.raises(RefusedError, match=error):
            client.call_tool("describe_tool", **arguments)


def searchable(app, **settings):
    serve(app, tools=(), search=lambda operation: True, **settings)
    return Client(app)


def test_a_search_whose_best_matches_are_refused_still_gets_a_hit(app):
    for number in range(30):
        app.get(f"/a{number}/pears", operation_id=f"pears_{number}", dependencies=[Depends(staff)])(lambda: 1)
        app.get(f"/a{number}/plums", operation_id=f"plums_{number}")(lambda: 1)
    app.get("/basket", operation_id="basket", description="A basket may hold pears, among other things.")(lambda: 1)
    assert names(searchable(app).search("pears; plums"))[:2] == ["basket", "plums_0"]


def test_a_delete_is_not_first_when_guards_refuse_the_best_match(app):
    app.get("/pears/{id}", operation_id="get_pear", dependencies=[Depends(staff)])(lambda id: 1)
    app.delete("/pears/{id}", operation_id="delete_pear")(lambda id: 1)
    app.get("/basket", operation_id="basket", description="A basket may hold pears, among other things.")(lambda: 1)
    assert names(searchable(app).search("pear", 1)) == ["basket"]


def wide_app(app, fields):
    Filter = create_model(
        "Filter", owner=(int, ...), **{f"f{n}": (str, Field("", description="word " * 50)) for n in range(fields)}
    )
    for kind in ("apples", "pears", "plums", "figs", "limes", "dates", "kiwis", "melons", "grapes", "lemons"):

        def list_fruit(query: Annotated[Filter, Query()]) -> list[Filter]: ...

        app.get(f"/{kind}", operation_id=f"list_{kind}", summary="Fruit")(list_fruit)
    return [route.path[1:] for route in app.routes[-10:]]


def test_later_hits_give_only_the_required_of_many_arguments(app):
    wide_app(app, 12)
    hits = searchable(app).search("fruit")
    assert [(len(hit["arguments"]), hit.get("more_arguments"), "returns" in hit) for hit in hits] == [
        *[(13, None, True)] * 3,
        *[(1, 12, False)] * 5,
    ]
    assert hits[0]["arguments"]["f0"].endswith("…")


@pytest.mark.parametrize("page_bytes", [32_000, 4000])
def test_every_best_hit_fits_in_a_page(app, page_bytes):
    kinds = wide_app(app, 200)
    client = searchable(app, limits=Limits(tool_page_bytes=page_bytes))
    result = client.call_tool("search_tools", query=";".join(kinds))
    assert names(result["tools"]) == [f"list_{kind}" for kind in kinds]
    assert len(json.dumps(result, separators=(",", ":"), ensure_ascii=False).encode()) <= page_bytes
    assert all(len(hit["arguments"]) + hit.get("more_arguments", 0) == 201 for hit in result["tools"])


def test_four_descriptions_fit_in_a_page(app):
    kinds = wide_app(app, 200)
    described = searchable(app).describe(*(f"list_{kind}" for kind in kinds[:4]))
    assert (len(described), len(json.dumps({"tools": described})) <= 32_000) == (4, True)


class Tree(BaseModel):
    children: list["Tree"] = []


class Nested(RootModel):
    root: list["Nested"]


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (Tree, "{children?: [{…}]}"),
        (Nested, "[[[…]]]"),
        (Any, "any"),
        (dict[str, Any], "object"),
        (dict[str, Line], "{[key]: {sku: string, count?: integer}}"),
        (Draft, "{title: string, amount?: integer (In cents), lines?: [{sku: string, count?: integer}]}"),
        (Annotated[str, Field(pattern="^[a-z]+$", examples=["ab"])], 'string, matching ^[a-z]+$, such as "ab"'),
        (Line | Customer | None, "{sku: string, count?: integer} | {id: integer, name: string}"),
        (list[Literal[1, "", "a"]] | bool, 'boolean | [1 | "" | a]'),
        (Literal[tuple(range(20))], " | ".join([*map(str, range(12)), "…"])),
    ],
)
def test_argument_types(app, annotation, text):
    Body = create_model("Body", value=(annotation, ...), other=(int, 0))

    @app.post("/things")
    def add_thing(body: Body) -> Body: ...

    assert searchable(app).search("thing")[0]["arguments"]["value"].replace(", required", "") == text


def test_a_hit_shows_no_hidden_field_or_fixed_argument(app):
    @app.get("/invoices")
    @tool(hide=["**.customer"], fixed={"tenant": "north"}, pick=True)
    def list_invoices(tenant: str) -> Page: ...

    (hit,) = searchable(app).search("invoices")
    assert (hit["arguments"], "customer" in hit["returns"]) == ({}, False)


def test_a_default_that_is_a_credential_is_not_shown(app):
    @app.get("/rates")
    def get_rates(api_key: str = "q7Lm2Xv9Rt4Kp8Zw3Hn6", base: str = "EUR"): ...

    client = searchable(app)
    assert client.search("rates")[0]["arguments"] == {"api_key": "string", "base": 'string, default "EUR"'}
    assert "q7Lm" not in str(client.describe("get_rates"))


def test_returns_says_so_if_the_response_class_may_wrap_it():
    class Wrapped(JSONResponse):
        def render(self, content):
            return super().render({"data": content})

    app = FastAPI(default_response_class=Wrapped)
    app.get("/customers/{id}", operation_id="get_customer", response_model=Customer)(lambda id: 1)
    assert searchable(app).search("customer")[0]["returns"] == "{id,name}, unless the app wraps it"


def test_the_four_tools_take_under_6_kb_also_with_oauth(app, issuer):
    scopes = {"read_scope": "orders:read", "write_scope": "orders:write"}
    oauth = OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, **scopes)
    reply = serve(app, search=True, secret_key=KEY, oauth=oauth).mcp("tools/list", headers=bearer(issuer.token()))
    assert (len(reply.json()["result"]["tools"]), len(reply.content) < 6000) == (4, True)


class TestNames:
    def names(self, app):
        return {str(each): each.tool.name for each in serve(app, tools=(), search=lambda operation: True).toa.registry}

    def test_a_function_at_two_addresses_keeps_its_name(self, app):
        @app.get("/models/{model}/versions")
        @app.get("/versions")
        @app.post("/versions")
        def list_versions(model: int = 0): ...

        assert self.names(app) == {
            "POST /versions": "list_versions_post",
            "GET /versions": "list_versions",
            "GET /models/{model}/versions": "list_versions_models_model",
        }

    def two_prefixes(self, app, prefixes=("/v1", "/v2")):
        router = APIRouter()
        router.get("/orders/{id}", operation_id="get_order")(lambda id: 1)
        for prefix in prefixes:
            app.include_router(router, prefix=prefix)

    @pytest.mark.filterwarnings("ignore:Duplicate Operation ID")
    @pytest.mark.parametrize(
        ("prefixes", "expected"),
        [
            (["/v1", "/v2"], ["get_order", "get_order_v2"]),
            (["/admin", ""], ["get_order_admin", "get_order"]),
            (["/sandbox", "/live"], ["get_order_sandbox", "get_order_live"]),
        ],
    )
    def test_one_router_at_two_prefixes(self, app, prefixes, expected):
        self.two_prefixes(app, prefixes)
        assert list(self.names(app).values()) == expected

    @pytest.mark.filterwarnings("ignore:Duplicate Operation ID")
    def test_listed_tools_are_named_by_address(self, app):
        self.two_prefixes(app)
        assert list(serve(app).tools()) == ["get_v1_orders_id", "get_v2_orders_id"]

    @pytest.mark.filterwarnings("ignore:Duplicate Operation ID")
    def test_a_rule_for_the_name_must_cover_the_second_address(self, app):
        self.two_prefixes(app)
        wire = serve(app, tools=(), search=lambda operation: True)
        wire.toa.mcp.disable(names={"get_order"})
        with pytest.raises(ConfigurationError, match="get_order_v2"):
            wire.tools()

    @pytest.mark.parametrize(
        ("name", "paths", "expected"),
        [
            ("list_orders", ["/api/old_orders", "/api/orders"], ["get_api_old_orders", "list_orders"]),
            ("list_orders", ["/v1/orders", "/v2/orders"], ["get_v1_orders", "get_v2_orders"]),
            ("get_all", ["/orders", "/orders/notes"], ["get_orders", "get_orders_notes"]),
        ],
    )
    def test_two_functions_with_one_name(self, app, name, paths, expected):
        for path in paths:
            function = lambda: 1  # noqa: E731
            function.__name__ = name
            app.get(path)(function)
        assert list(self.names(app).values()) == expected


@pytest.mark.parametrize(("given", "is_found"), [("p2", True), ("summary", True), ("other", False)])
def test_a_preview_finds_a_record_that_is_given_by_its_name(app, given, is_found):
    app.get("/prompts")(lambda: {"data": [{"id": "p1", "name": "intro"}, {"id": "p2", "name": "summary", "n": 777}]})
    app.delete("/prompts/{prompt_identifier}", operation_id="delete_prompt")(lambda prompt_identifier: None)
    app.include_toa(search=True, secret_key=KEY)
    questions = []
    Client(app, confirm=lambda text: not questions.append(text)).call_tool("delete_prompt", prompt_identifier=given)
    assert ("777" in questions[0]) == is_found
