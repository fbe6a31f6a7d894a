"""hide, fixed, fields and the other options of a tool."""

import json
from collections.abc import AsyncIterable
from typing import Literal

import jsonschema
import pytest
from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, StreamingResponse
from pydantic import BaseModel, Field, create_model

from fastapi_toa import ConfigurationError, Limits, OAuth, tool
from tests.support.paths import KEY
from tests.support.wire import messages_in, serve


class Item(BaseModel):
    name: str
    cost: int


class Gift(BaseModel):
    note: str


class Order(BaseModel):
    id: int
    token: str = Field(alias="apiToken")
    items: list[Item | Gift]
    by_shelf: dict[str, Item]
    parent: "Order | None" = None


def an_order(parent=None):
    item = {"name": "cup", "cost": 777}
    return {"id": 1, "apiToken": "s3cret", "items": [item, {"note": "hi"}], "by_shelf": {"a": item}, "parent": parent}


def shaped(app, limits=Limits(), **options):  # noqa: B008
    ran = app.state.ran = []

    @app.get("/order")
    @tool(**options)
    def order(per_page: int = 5, owner: str = "me") -> Order:
        ran.append((per_page, owner))
        return an_order(an_order())

    return serve(app, limits=limits)


def answering(app, response, **options):
    app.post("/x")(tool(name="x", **options)(response))
    return serve(app)


class TestHide:
    def test_a_hidden_field_is_gone_from_the_result_and_the_schema_and_stays_elsewhere(self, app):
        wire = shaped(app, hide=["**.apiToken", "items.cost", "**.by_shelf.*.cost", "parent.items"])
        result, schema = wire.tool_result("order"), wire.tools()["order"]["outputSchema"]
        parent = {"id": 1, "by_shelf": {"a": {"name": "cup"}}, "parent": None}
        expected = parent | {"items": [{"name": "cup"}, {"note": "hi"}], "parent": parent}
        assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == expected
        jsonschema.validate(expected, schema)
        assert "apiToken" not in json.dumps(schema)
        assert "cost" not in schema["properties"]["items"]["items"]["anyOf"][0]["properties"]
        assert wire.procedure("order.GET").value == wire.http.get("/order").json() == an_order(an_order())

    def test_a_path_reaches_only_its_own_depth_of_a_recursive_model(self, app):
        wire = shaped(app, hide="apiToken")
        value = wire.tool("order").value
        assert ("apiToken" in value, value["parent"]["apiToken"]) == (False, "s3cret")
        jsonschema.validate(value, wire.tools()["order"]["outputSchema"])

    def test_a_default_or_an_example_does_not_show_it(self, app):
        class Page(BaseModel):
            first: Item = Field(Item(name="cup", cost=777), examples=[{"name": "cup", "cost": 777}])
            exact: dict = Field(json_schema_extra={"const": {"cost": 777}})
            by_kind: dict[Literal["cost", "count"], int]

        app.get("/x", response_model=Page)(tool(name="x", hide=["**.cost"])(lambda: None))
        wire = serve(app, search=[])
        told = json.dumps([wire.tools()["x"], wire.tool("describe_tool", {"name": "x"}).value])
        assert ("name" in told, "cost" in told, "777" in told) == (True, False, False)

    def test_one_key_of_a_map(self, app):
        assert shaped(app, hide="by_shelf.a.cost").tool("order").value["by_shelf"] == {"a": {"name": "cup"}}

    @pytest.mark.parametrize(
        ("path", "left"),
        [
            ("a.b", {"a": [[{"c": 2}], 3], "d": {"b": 4}}),
            ("*.b", {"a": [[{"c": 2}], 3], "a.b": 5, "d": {}}),
            ("a.**", {"a": [[{}], 3], "a.b": 5, "d": {"b": 4}}),
            ("**.d", {"a": [[{"b": 1, "c": 2}], 3], "a.b": 5}),
        ],
    )
    def test_an_undeclared_response_may_hold_any_path(self, app, path, left):
        wire = answering(app, lambda: {"a": [[{"b": 1, "c": 2}], 3], "a.b": 5, "d": {"b": 4}}, hide=[path])
        assert wire.tool("x").value == left

    @pytest.mark.parametrize(
        ("response", "problem"),
        [
            (JSONResponse({"token": "s3cret", "left": 1}, 409), {"body": {"left": 1}}),
            (JSONResponse({"detail": {"token": "s3cret", "message": "No"}}, 409), {"detail": "No"}),
            (JSONResponse({"detail": "No", "token": "s3cret"}, 500), {"detail": "No"}),
            (JSONResponse({"token": "s3cret", "n": 1}, 402, media_type="application/problem+json"), {"n": 1}),
            (PlainTextResponse("s3cret"), {"code": "unreadable_result"}),
            (Response(b'{"token": "s3cret"', media_type="application/json"), {"code": "unreadable_result"}),
            (Response(b"s3cret", media_type="image/png"), {"code": "unreadable_result"}),
            (Response(b"{}\ns3cret\n", media_type="application/jsonl"), {"code": "unreadable_result"}),
            (Response(b"data: s3cret\n\n", media_type="text/event-stream"), {"code": "unreadable_result"}),
        ],
    )
    def test_refusals_and_what_cannot_be_searched(self, app, response, problem):
        wire = answering(app, lambda: response, hide=["**.token"])
        assert wire.tool("x").problem.items() >= problem.items()
        sent = wire.tool_reply("x", meta={"progressToken": 1}).text
        assert "s3cret" not in sent
        assert "czNjcmV0" not in sent

    @pytest.mark.parametrize(
        "response", [Response(status_code=204), PlainTextResponse(""), RedirectResponse("/y", 303)]
    )
    def test_an_empty_result_passes(self, app, response):
        assert answering(app, lambda: response, hide=["token"]).tool("x").problem is None

    def test_a_refusals_detail_stays(self, app):
        def refuse():
            raise HTTPException(409, "Sold out")

        assert answering(app, refuse, hide=["detail"]).tool("x").problem["detail"] == "Sold out"

    def test_a_result_that_does_not_fit(self, app):
        def wrong() -> Item:
            return JSONResponse({"name": 5, "cost": 777})

        problem = answering(app, wrong, hide=["cost"]).tool("x").problem
        assert (problem["code"], problem["response"]) == ("result_does_not_fit", {"name": 5})

    def test_progress(self, app):
        async def stream() -> AsyncIterable[Item]:
            yield Item(name="cup", cost=777)

        reply = answering(app, stream, hide=["cost"]).tool_reply("x", meta={"progressToken": 1})
        progress, last = messages_in(reply)
        assert progress["params"]["message"] == '{"name":"cup"}'
        assert last["result"]["structuredContent"] == {"result": [{"name": "cup"}]}


class TestFields:
    @pytest.mark.parametrize("fields", [["id", "items.name", "parent.parent"], '["id","items.name","parent.parent"]'])
    def test_only_the_named_fields_are_kept(self, app, fields):
        wire = shaped(app, fields=True)
        value, listed = wire.tool("order", {"fields": fields}).value, wire.tools()["order"]
        assert value == {"id": 1, "items": [{"name": "cup"}, {}], "parent": {"parent": None}}
        assert "required" not in json.dumps(listed["outputSchema"])
        assert listed["inputSchema"]["properties"]["fields"]["type"] == "array"
        jsonschema.validate(value, listed["outputSchema"])

    @pytest.mark.parametrize("fields", [None, []])
    def test_no_fields_keeps_the_whole_result(self, app, fields):
        assert shaped(app, fields=True).tool("order", {"fields": fields}).value == an_order(an_order())

    @pytest.mark.parametrize(
        ("fields", "said"),
        [
            (["nme"], "at the top are: id, items, by_shelf, parent"),
            (["apiToken"], "at the top are: id, items, by_shelf, parent"),
            (["items.price"], "of 'items' are: name, cost, note"),
            (["by_shelf.a.b"], "of 'by_shelf.a' are: name, cost"),
            (["id.x"], "of 'id' are: none"),
            (["**.id"], "without '*'"),
            ([""], "Name each field"),
            ("id", "a list of paths"),
            (["id"] * 201, "at most 200"),
            (["parent." * 20 + "id"] * 100, "at most 2000 dot-separated names"),
        ],
    )
    def test_a_path_that_cannot_be_there_runs_nothing(self, app, fields, said):
        problem = shaped(app, fields=True, hide=["apiToken"]).tool("order", {"fields": fields}).problem
        assert (problem["code"], app.state.ran) == ("invalid_arguments", [])
        assert said in problem["detail"]

    @pytest.mark.parametrize("beside", [None, []])
    def test_through_search_it_may_stand_among_the_arguments(self, app, beside):
        app.get("/x")(tool(name="x", fields=True)(lambda: {"a": 1, "b": 2}))
        call = {"name": "x", "arguments": {"fields": ["a"]}, "fields": beside}
        assert serve(app, search=[]).tool("call_read_tool", call).value == {"a": 1}

    def test_fields_is_not_an_argument_by_default(self, app):
        assert shaped(app).tool("order", {"fields": ["id"]}).status == 422

    def test_the_limit_is_on_what_is_sent(self, app):
        wire = shaped(app, Limits(tool_result_bytes=60), fields=True)
        assert wire.tool("order", {"fields": ["id"]}).value == {"id": 1}
        assert [wire.tool("order", each).problem["code"] for each in ({}, {"fields": ["parent"]})] == [
            "result_too_large"
        ] * 2

    def test_reading_stops_too_and_a_long_refusal_is_cut(self, app):
        app.get("/x")(tool(name="x", fields=True)(lambda n, status: JSONResponse({"a": "x" * int(n)}, int(status))))
        wire = serve(app, limits=Limits(tool_result_bytes=500, rpc_reply_bytes=2000))
        assert wire.tool("x", {"n": "3000", "status": "200", "fields": ["b"]}).status == 413
        refusal = wire.tool("x", {"n": "1000", "status": "409", "fields": ["b"]}).problem
        assert (refusal["status"], "body" in refusal) == (409, False)

    def test_a_stream_and_text(self, app):
        lines = [b'{"a": 1, "b": 2}\n']
        app.get("/s")(tool(name="s", fields=True)(lambda: StreamingResponse(lines, media_type="application/jsonl")))
        wire = answering(app, lambda: PlainTextResponse("hi"), fields=True)
        progress, last = messages_in(wire.tool_reply("s", {"fields": ["a"]}, meta={"progressToken": 1}))
        assert (progress["params"]["message"], last["result"]["content"][0]["text"]) == ('{"a":1}', '[{"a":1}]')
        assert wire.tool("x", {"fields": ["a"]}).value == "hi"


def test_no_output_schema_means_no_check(app):
    def wrong() -> Item:
        return JSONResponse({"name": 5})

    wire = answering(app, wrong, output_schema=False)
    assert ("outputSchema" in wire.tools()["x"], wire.tool("x").value) == (False, {"name": 5})


@pytest.mark.parametrize("given", [None, True, False])
def test_open_world_is_always_stated(app, given):
    hints = answering(app, lambda: 1, open_world=given).tools()["x"]["annotations"]
    assert hints["openWorldHint"] is (given is not False)


@pytest.mark.parametrize(
    ("media_type", "block"),
    [("image/png", "image"), ("image/jpg", "image"), ("image/tiff", "resource"), ("image/heic", "resource")],
)
def test_only_pictures_that_models_take_are_image_blocks(app, media_type, block):
    wire = answering(app, lambda: Response(b"\xff", media_type=media_type))
    assert wire.tool_result("x")["content"][0]["type"] == block


def test_a_recursive_union_is_checked_once_for_each_node(app):
    class Sum(BaseModel):
        left: "Sum | Product | None"
        kind: Literal["sum"]

    class Product(BaseModel):
        left: "Sum | Product | None"
        kind: Literal["product"]

    Sum.model_rebuild()
    # 2**100 steps if each choice looked at its subtree anew.
    tree = None
    for _ in range(100):
        tree = {"left": tree, "kind": "product"}
    app.get("/good", response_model=Product, operation_id="good")(lambda: JSONResponse(tree))
    app.get("/bad", response_model=Sum, operation_id="bad")(lambda: JSONResponse(tree))
    wire = serve(app)
    assert (wire.tool("good").value, wire.tool("bad").problem["code"]) == (tree, "result_does_not_fit")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"hide": ["token"]}, "at the top are: id, apiToken"),
        ({"hide": ["items.price"]}, "of 'items' are: name, cost, note"),
        ({"hide": ["id.**.x"]}, "cannot hold"),
        ({"hide": ["**.items[].cost"]}, "is not a valid path"),
        ({"hide": ["**.*token"]}, "is not a valid path"),
        ({"hide": ["items..cost"]}, "is not a valid path"),
        ({"fixed": {"perpage": 1}}, "The arguments are: per_page, owner"),
        ({"fixed": {"per_page": object()}}, "cannot be written as JSON"),
        ({"fixed": {"per_page": float("nan")}}, "NaN"),
    ],
)
def test_invalid_options_are_refused(app, options, said):
    with pytest.raises(ConfigurationError, match="GET /order") as raised:
        shaped(app, **options).toa.refresh()
    assert said in str(raised.value)


def test_fields_beside_the_routes_own(app):
    with pytest.raises(ConfigurationError, match="one of its own"):
        answering(app, lambda fields="": 1, fields=True).toa.refresh()


def test_many_levels_of_a_shared_model_are_searched_quickly(app):
    model = Item
    for level in range(12):
        model = create_model(f"Level{level}", a=(model | None, None), b=(model | None, None), c=(model | None, None))
    app.get("/deep", response_model=model)(
        tool(name="deep", hide=["**.cost", "a.**.name"], fields=True)(lambda: {"a": None})
    )
    wire = serve(app, search=[])
    assert "cost" not in json.dumps(wire.tools()["deep"])
    assert len(wire.tool("describe_tool", {"name": "deep"}).value["result_fields"]) == 12


def test_the_choices_of_a_recursive_union_do_not_multiply_its_fields(app):
    names = [f"Node{number}" for number in range(40)]
    nodes = {name: create_model(name, child=(" | ".join([*names, "None"]), None)) for name in names}
    for node in nodes.values():
        node.model_rebuild(_types_namespace=nodes)
    app.get("/tree", response_model=nodes["Node0"])(tool(name="tree", fields=True)(lambda: {"child": None}))
    wire = serve(app, tools=None, search=[])
    # 40**6 ways down, if each choice were followed by itself.
    assert wire.tool("describe_tool", {"name": "tree"}).value["result_fields"] == ["child", "child.child"]
    assert "are: child" in wire.tool("tree", {"fields": ["child." * 30 + "typo"]}).problem["detail"]


class TestRoutesThatCannotBeDecorated:
    def build(self, app, mark=lambda function: function, in_schema=True, **settings):
        @app.post("/me", include_in_schema=in_schema)
        @mark
        def me(a: int = 0, b: int = 0):
            return {"a": a, "b": b, "token": 1, "password": 2, "pin": 3}

        return serve(app, **settings)

    @pytest.mark.parametrize(
        "tools",
        [
            {"me.POST": tool(name="whoami", hide=["token"], read_only=True)},
            lambda operation: tool(name="whoami", hide=["token"], read_only=True),
        ],
    )
    def test_options(self, app, tools):
        wire = self.build(app, tools=tools)
        assert wire.tools()["whoami"]["annotations"]["readOnlyHint"]
        assert "token" not in wire.tool("whoami").value

    @pytest.mark.parametrize("in_schema", [True, False])
    def test_several_add_up_and_the_decorator_wins(self, app, in_schema):
        wire = self.build(
            app,
            tool(name="first", hide=["token"], fixed={"a": 1}, fields=False),
            in_schema,
            tools=lambda operation: tool(name="second", title="Second", hide="**.password", fixed={"a": 2, "b": 2}),
            search=lambda operation: tool(title="Third", description="Third", hide="pin", fields=True),
        )
        listed = wire.tools()["first"]
        assert (listed["title"], listed["description"], listed["inputSchema"]["properties"]) == ("Second", "Third", {})
        assert wire.tool("first").value == {"a": 1, "b": 2}

    def test_restrictions_hold_if_any_says_so(self, app, issuer):
        oauth = OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, write_scope="write")
        rule = tool(scopes=["b"], person_only=True, confirm="Sure?")
        mark = tool(scopes=["a"], confirm=True)
        (operation,) = self.build(app, mark, tools={"me.POST": rule}, oauth=oauth, secret_key=KEY).toa.registry
        assert (operation.tool.scopes, operation.tool.person_only, operation.tool.question) == (
            ("a", "b"),
            True,
            "Sure?",
        )

    def test_a_second_decorator_lifts_no_restriction(self, app):
        wire = self.build(app, lambda function: tool(name="again")(tool(hide=["token"])(function)))
        assert "token" not in wire.tool("again").value

    def test_a_name_is_for_its_own_method(self, app):
        app.api_route("/x", methods=["GET", "PUT"], operation_id="x")(lambda: 1)
        assert set(serve(app, tools={"x.GET": tool(name="read"), "x.PUT": True}).tools()) == {"read", "x_put"}

    @pytest.mark.parametrize(
        ("tools", "said"),
        [({"me.POST": {"hide": ["token"]}}, "as tool"), (tool(hide="a"), "lambda"), ({"mee.POST": tool()}, "me.POST")],
    )
    def test_mistakes(self, tools, said):
        with pytest.raises(ConfigurationError, match=said):
            self.build(FastAPI(), tools=tools).toa.refresh()
