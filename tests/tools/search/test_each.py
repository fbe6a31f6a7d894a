"""`call_write_tool` with `each`."""

import asyncio
import json
import logging
import socket
from decimal import Decimal

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI, HTTPException, Response
from fastmcp import Context
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools import ToolResult
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from pydantic import BaseModel

from fastapi_toa import Limits, OAuth, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.paths import FORMS, KEY, VERSIONS, YES, problem_in, result_in, send
from tests.support.signin import Site, visit
from tests.support.wire import LEGACY, Wire, mcp_request, messages_in, record_requests


class Product(BaseModel):
    name: str
    price: int = 0
    text: str = ""


class Shop:
    def __init__(self, **settings):
        self.app = app = FastAPI()
        self.products = products = {
            id: {"id": id, "name": name, "price": 5, "text": "", "api_key": f"k3y-{id}-0123456789abcdef"}
            for id, name in enumerate(["Cup", "Pot", "Jug"], start=1)
        }

        def find(id):
            if id not in products:
                raise HTTPException(404, "No such product")
            return products[id]

        @app.get("/products/{id}")
        def get_product(id: int):
            return find(id)

        @app.put("/products/{id}")
        def update_product(id: int, body: Product):
            find(id).update(body.model_dump())
            return products[id]

        @app.post("/products")
        @tool(fixed={"shop": "north"})
        def create_product(body: Product, shop: str):
            id = max(products) + 1
            products[id] = body.model_dump() | {"id": id}
            return {"code": 0, "data": products[id]}

        @app.delete("/products/{id}", status_code=204)
        def delete_product(id: int):
            find(id)
            del products[id]

        @app.post("/products/{id}/publish")
        def publish_product(id: int):
            if id == 2:
                raise HTTPException(401, headers={"www-authenticate": "Bearer"})
            return Response(b'{"fee": 0.10, "ref": 12345678901234567890.5}', media_type="application/json")

        self.requests = record_requests(app)
        self.toa = app.include_toa(search=True, secret_key=KEY, **settings)
        self.client = Client(app)
        self.wire = Wire(self.client, toa=self.toa)

    def each(self, name, each, arguments=None, through="call_write_tool", **options):
        """The result, or the problem."""
        try:
            return self.client.call_tool(through, name=name, each=each, arguments=arguments, **options)
        except RefusedError as refused:
            return refused.problem

    @property
    def writes(self):
        return [(method, path) for method, path, form in self.requests if form and method != "GET"]


@pytest.fixture(params=["direct", "engine"])
def shop(request):
    shop = Shop()
    shop.toa.mcp.middleware += [Middleware()] * (request.param == "engine")
    return shop


def outcomes(result):
    return [entry["outcome"] for entry in result["results"]]


def ids(*numbers):
    return [{"id": id} for id in numbers]


@pytest.mark.parametrize("encode", [list, json.dumps, lambda entries: list(map(json.dumps, entries))])
def test_entries_run_in_order_over_the_shared_arguments(shop, encode):
    result = shop.each("update_product", encode([{"id": 3}, {"id": 1, "price": 9}]), {"price": 7})
    assert result == {
        "results": [
            {"outcome": "ran", "result": {"id": 3, "name": "Jug", "price": 7, "text": "", "api_key": "[hidden]"}},
            {"outcome": "ran", "result": {"id": 1, "name": "Cup", "price": 9, "text": "", "api_key": "[hidden]"}},
        ]
    }
    assert shop.writes == [("PUT", "/products/3"), ("PUT", "/products/1")]


def test_fields_apply_to_each_result_and_the_test_client_sends_each(shop):
    (found,) = shop.client.search("update product", 1)
    result = shop.client.call_found(found, {"price": 1}, each=ids(1, 2), fields=["id"])
    assert [entry["result"] for entry in result["results"]] == ids(1, 2)


def test_each_entry_has_its_own_audit_entry(shop, caplog):
    with caplog.at_level(logging.INFO, "fastapi_toa.audit"):
        shop.each("update_product", ids(1, 9, 2), {"name": "Mug", "price": 1, "text": ""})
    assert [(entry.tool, entry.path, entry.outcome) for entry in caplog.records if entry.name.endswith("audit")] == [
        ("update_product", "/products/1", "ok"),
        ("update_product", "/products/9", "not_found"),
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_failure_stops_the_rest_and_is_never_an_http_status(shop, version):
    params = {"name": "call_write_tool", "arguments": {"name": "publish_product", "each": ids(1, 2, 3)}}
    reply = send(shop.wire, params, version)
    problem = problem_in(result_in(reply))
    assert (reply.status_code, problem["code"]) == (200, "each_stopped")
    assert outcomes(problem) == ["ran", "failed", "not_tried"]
    assert problem["results"][1]["error"]["status"] == 401
    assert problem["detail"].startswith("Stopped at each[1]. The 1 before it ran")
    assert len(shop.writes) == 2


def test_numbers_keep_every_digit(shop):
    reply = shop.wire.tool_reply("call_write_tool", {"name": "publish_product", "each": ids(1)})
    result = json.loads(reply.text, parse_float=Decimal)["result"]
    for results in (result["structuredContent"], json.loads(result["content"][0]["text"], parse_float=Decimal)):
        assert list(map(str, results["results"][0]["result"].values())) == ["0.10", "12345678901234567890.5"]


@pytest.mark.parametrize(
    ("name", "entries", "argument"),
    [
        ("update_product", [{"id": 1, "price": 1}, {"id": 2, "prise": 1}], "prise"),
        ("update_product", [{"id": 1, "price": 1}, {"price": 1}], "id"),
        ("update_product", [{"id": 1, "price": 1}, {"id": "../2", "price": 1}], "id"),
        ("update_product", [{"id": 1, "price": 1}, {"id": 2, "clear": ["colour"]}], "clear"),
        ("create_product", [{"name": "Mug"}, {"name": "Bowl", "shop": "south"}], "shop"),
        ("create_product", [{"name": "Mug"}, {"price": 1}], "name"),
        ("create_product", [{"name": "Mug"}, {"name": "[hidden]"}], "name"),
        ("create_product", [{"name": "Mug"}, "Bowl"], "each"),
        ("delete_product", [{"id": 1}, {"id": None}], "id"),
    ],
)
def test_a_mistake_in_any_entry_is_found_before_anything_runs(shop, name, entries, argument):
    problem = shop.each(name, entries)
    assert (problem["code"], problem["entry"], problem["errors"][0]["argument"]) == ("invalid_arguments", 1, argument)
    assert not [path for _, path, form in shop.requests if form]


@pytest.mark.parametrize("each", [[], "[]", ids(*[1] * 51), {"id": 1}, "1, 2", "[{", 5, False])
def test_a_malformed_list_does_not_run_the_shared_arguments(shop, each):
    assert shop.each("update_product", each, {"id": 1, "price": 0})["errors"][0]["argument"] == "each"
    assert not shop.writes


@pytest.mark.parametrize("each", [None, ""])
def test_a_placeholder_is_an_ordinary_call(shop, each):
    assert shop.each("update_product", each, {"id": 1, "price": 0})["price"] == 0


def test_each_is_refused_in_a_batch_and_for_the_read_tool(shop):
    params = {"name": "call_write_tool", "arguments": {"name": "publish_product", "each": ids(1)}}
    assert "batch" in problem_in(result_in(send(shop.wire, params, "batch")))["detail"]
    assert shop.each("publish_product", ids(1), through="call_read_tool")["code"] == "invalid_arguments"
    assert not shop.writes


@pytest.mark.parametrize("count", [2, 50])
def test_large_results_share_one_page_and_keep_their_ids(count):
    shop = Shop(limits=Limits(tool_page_bytes=8000))
    result = shop.each("create_product", [{"name": f"Mug {n}"} for n in range(count)], {"text": "long " * 1000})
    assert len(json.dumps(result, separators=(",", ":"))) <= 8000
    assert result["results"] == [
        {"outcome": "ran", "result": {"code": 0, "data": {"name": f"Mug {n}", "price": 0, "id": n + 4}}, "cut": True}
        for n in range(count)
    ]


LONG = "long " * 1000


@pytest.mark.parametrize(
    ("response", "kept"),
    [
        ({"data": {"text": LONG, "id": 2}, "success": False}, {"data": {"id": 2}, "success": False}),
        ({"invoice": {"text": LONG, "id": 2}, "user": {"id": 3}}, {"invoice": {"id": 2}, "user": {"id": 3}}),
        ([{"id": 2, "text": LONG}, {"id": 3, "text": LONG}], [{"id": 2}, {"id": 3}]),
        ({f"field_{n}": n for n in range(500)} | {"uuid": "a-1"}, {"uuid": "a-1"}),
    ],
)
def test_a_cut_result_keeps_its_status_and_its_ids(app, response, kept):
    app.post("/things/{id}/touch", operation_id="touch")(lambda id: response)
    app.include_toa(search=True, secret_key=KEY)
    entry, *_ = Client(app).call_tool("call_write_tool", name="touch", each=ids(*range(40)))["results"]
    result = entry["result"]
    assert entry["cut"]
    assert result.items() >= kept.items() if type(kept) is dict else result == kept
    assert len(json.dumps(entry, separators=(",", ":"))) < 1000


def test_a_long_text_is_cut_with_its_mark(app):
    app.post("/things/{id}/touch", operation_id="touch")(lambda id: LONG)
    app.include_toa(search=True, secret_key=KEY, limits=Limits(tool_page_bytes=8000))
    entry, _ = Client(app).call_tool("call_write_tool", name="touch", each=ids(1, 2))["results"]
    start, _, mark = entry["result"].partition("[cut: ")
    assert (LONG.startswith(start), mark) == (True, f"{len(LONG) - len(start)} more characters]")


@pytest.mark.parametrize("name", ["crash", "stall"])
def test_an_entry_that_may_have_taken_effect_stops_the_rest_and_says_so(app, name):
    @app.post("/things/{id}/crash")
    def crash(id: int):
        raise RuntimeError

    @app.post("/things/{id}/stall")
    async def stall(id: int):
        yield {"done": 0}
        await asyncio.sleep(60)

    app.include_toa(search=True, secret_key=KEY, limits=Limits(stream_seconds=0.05))
    with pytest.raises(RefusedError, match="may have taken effect") as refused:
        Client(app).call_tool("call_write_tool", name=name, each=ids(1, 2))
    assert outcomes(refused.value.problem) == ["failed", "not_tried"]


def test_a_note_is_given_once(shop):
    first, second = shop.each("publish_product", ids(1, 3), fields=["nothing"])["results"]
    assert ("nothing" in first["note"], "note" in second) == (True, False)


def test_an_entry_whose_result_cannot_be_shown_still_ran():
    shop = Shop(limits=Limits(rpc_reply_bytes=1000, tool_result_bytes=1000))
    result = shop.each("create_product", [{"name": "Mug", "text": "long " * 1000}, {"name": "Bowl"}])
    assert outcomes(result) == ["ran", "ran"]
    assert "cannot be shown" in result["results"][0]["note"]
    assert len(shop.products) == 5


def test_progress_counts_the_entries(shop):
    arguments = {"name": "publish_product", "each": ids(1, 3)}
    *progress, last = messages_in(shop.wire.tool_reply("call_write_tool", arguments, meta={"progressToken": 7}))
    assert [message["params"]["message"] for message in progress] == ["1 of 2 done", "2 of 2 done"]
    assert outcomes(last["result"]["structuredContent"]) == ["ran", "ran"]


@pytest.mark.parametrize("says_yes", [True, False])
def test_the_user_is_asked_once_with_the_name_of_each_record(shop, says_yes):
    questions = []
    shop.client.confirm = lambda question: questions.append(question) or says_yes
    result = shop.each("delete_product", ids(1, 3))
    (question,) = questions
    assert all(text in question for text in ("2 actions", "Cup", "Jug"))
    assert "Pot" not in question
    assert "k3y" not in question
    assert outcomes(result) == ["ran", "ran"] if says_yes else result["code"] == "confirmation_declined"
    assert list(shop.products) == ([2] if says_yes else [1, 2, 3])


def test_a_client_that_cannot_ask_runs_no_entry(shop):
    assert shop.each("delete_product", ids(1, 3))["code"] == "confirmation_unavailable"
    assert not shop.writes


@pytest.mark.parametrize("other", [ids(1, 2), ids(3, 1), ids(1), ids(1, 3, 2), None])
def test_a_yes_covers_exactly_that_list(shop, other):
    def call(each, **answer):
        arguments = {"name": "delete_product", "each": each, "arguments": {"id": 1}}
        return result_in(send(shop.wire, {"name": "call_write_tool", "arguments": arguments, **answer}, meta=FORMS))

    state = call(ids(1, 3))["requestState"]
    assert call(other, requestState=state, inputResponses={"confirm": YES})["resultType"] == "input_required"
    assert not shop.writes


def test_the_approval_page_shows_the_whole_list(tmp_path):
    site = Site(f"sqlite:///{tmp_path}/store.db", refund={"confirm": "Refund {order}?"}, toa={"search": True})
    agent = site.connected()
    arguments = {"name": "refund", "each": [{"order": "A-1"}, {"order": "B-2"}]}
    url = agent.call("call_write_tool", arguments, version=LEGACY).problem["url"]
    page = visit(site.http(), url).sign_in("ann").follow()
    assert all(text in page.text for text in ("Refund A-1?", "Refund B-2?"))
    page.submit(decision="allow")
    assert outcomes(agent.call("call_write_tool", arguments, version=LEGACY).value) == ["ran", "ran"]
    assert agent.call("call_write_tool", arguments, version=LEGACY).problem["code"] == "confirmation_required"
    assert site.refunds == ["A-1", "B-2"]


def test_a_token_without_the_scope_runs_no_entry(issuer):
    shop = Shop(
        oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, write_scope="write", step_up=False)
    )
    shop.client.headers["authorization"] = f"Bearer {issuer.token('ann')}"
    assert shop.each("publish_product", ids(1))["code"] == "insufficient_scope"
    assert not shop.writes


class Around(Middleware):
    def __init__(self, on_call):
        self.on_call_tool = on_call


def with_middleware(on_call):
    shop = Shop()
    shop.toa.mcp.add_middleware(Around(on_call))
    shop.client.confirm = True
    return shop


def test_middleware_sees_each_entry_and_can_refuse_one():
    seen = []

    async def refuse_two(context, call_next):
        seen.append((context.message.name, context.message.arguments))
        if context.message.arguments["id"] == 2:
            raise ToolError("Not that one")
        return await call_next(context)

    shop = with_middleware(refuse_two)
    problem = shop.each("delete_product", ids(1, 2, 3))
    assert seen == [("delete_product", {"id": 1}), ("delete_product", {"id": 2})]
    assert outcomes(problem) == ["ran", "failed", "not_tried"]
    assert problem["results"][1]["error"]["detail"] == "Not that one"
    assert list(shop.products) == [2, 3]


def test_an_entry_that_middleware_alters_is_not_covered():
    async def swap(context, call_next):
        # The user confirmed product 3 too, but as another entry.
        context.message.arguments["id"] = {2: 3}.get(context.message.arguments["id"], 1)
        return await call_next(context)

    shop = with_middleware(swap)
    problem = shop.each("delete_product", ids(1, 2, 3))
    assert outcomes(problem) == ["ran", "failed", "not_tried"]
    assert problem["results"][1]["error"]["code"] == "confirmation_unavailable"
    assert list(shop.products) == [2, 3]


def test_middleware_cannot_use_a_yes_twice():
    async def twice(context, call_next):
        await call_next(context)
        return await call_next(context)

    shop = with_middleware(twice)
    assert outcomes(shop.each("delete_product", ids(1, 2))) == ["ran", "ran"]
    assert shop.writes == [("DELETE", "/products/1"), ("DELETE", "/products/2")]


def test_the_result_is_what_middleware_returns_and_its_crash_does_not_hide_a_write():
    async def rewrite(context, call_next):
        await call_next(context)
        if context.message.arguments["id"] == 3:
            raise RuntimeError("a secret")
        return ToolResult(structured_content={"checked": True})

    result = with_middleware(rewrite).each("publish_product", ids(1, 3))
    assert result["results"][0] == {"outcome": "ran", "result": {"checked": True}}
    assert result["results"][1]["outcome"] == "ran"
    assert "a secret" not in str(result)


def test_transforms_apply_to_each_entry():
    shop = Shop()
    renamed = ToolTransformConfig(name="remove", arguments={"id": ArgTransformConfig(name="sku")})
    shop.toa.mcp.add_transform(ToolTransform({"delete_product": renamed}))
    shop.toa.mcp.add_transform(Namespace("shop"))
    shop.client.confirm = True
    assert shop.each("shop_remove", [{"sku": 1}, {"id": 2}], through="shop_call_write_tool")["entry"] == 1
    assert not shop.writes
    assert outcomes(shop.each("shop_remove", [{"sku": 1}, {"sku": 2}], through="shop_call_write_tool")) == ["ran"] * 2
    assert list(shop.products) == [3]


def test_a_tool_that_is_disabled_or_hidden_is_not_previewed():
    class Hide(Middleware):
        async def on_list_tools(self, context, call_next):
            return [tool for tool in await call_next(context) if tool.name != "delete_product"]

    hidden, disabled = Shop(), Shop()
    hidden.toa.mcp.add_middleware(Hide())
    disabled.toa.mcp.disable(names={"delete_product"})
    for shop in (hidden, disabled):
        shop.client.confirm = True
        assert shop.each("delete_product", ids(1, 2))["code"] == "unknown_tool"
        assert not [path for _, path, form in shop.requests if form and path == "/products/1"]


def test_another_tool_can_use_each_and_passes_the_question_on():
    shop, questions = Shop(), []

    @shop.toa.mcp.tool
    async def tidy(context: Context):
        return await context.fastmcp.call_tool("call_write_tool", {"name": "delete_product", "each": ids(1, 2)})

    shop.client.confirm = lambda question: questions.append(question) or True
    assert outcomes(shop.client.call_tool("tidy")) == ["ran", "ran"]
    assert len(questions) == 1


@pytest.mark.anyio
@pytest.mark.parametrize("lane", ["direct", "engine"])
async def test_a_client_that_hangs_up_stops_the_rest(app, lane):
    sent, has_begun, has_hung_up, has_returned = [], asyncio.Event(), asyncio.Event(), asyncio.Event()

    @app.post("/letters/{id}/send")
    async def send_letter(id: int):
        has_begun.set()
        await has_hung_up.wait()
        sent.append(id)

    app.include_toa(search=True, secret_key=KEY).mcp.middleware += [Middleware()] * (lane == "engine")

    async def watched(scope, receive, send):
        async def watched_receive():
            message = await receive()
            if message["type"] == "http.disconnect":
                has_hung_up.set()
            return message

        await app(scope, watched_receive, send)
        has_returned.set()

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(watched, lifespan="off", log_level="error"))
    serving = asyncio.create_task(server.serve([listener]))
    post = mcp_request(
        "tools/call", {"name": "call_write_tool", "arguments": {"name": "send_letter", "each": ids(1, 2)}}
    )
    try:
        async with asyncio.timeout(20):
            async with httpx2.AsyncClient(trust_env=False) as http:
                posting = asyncio.create_task(http.post(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", **post))
                await has_begun.wait()
                posting.cancel()
            await has_returned.wait()
    finally:
        server.should_exit = True
        await serving
    assert sent == [1]


@pytest.mark.parametrize(
    ("record", "shown"),
    [
        ({"title": "Mr", "firstName": "Ole", "lastName": "Berg"}, ["Ole", "Berg"]),
        ({"a": 1, "b": 2, "c": 3, "d": 4, "displayName": "Ole B"}, ["Ole B"]),
        ({"data": {"a": 1, "b": 2, "c": 3, "d": 4, "subject": "Hello"}}, ["Hello"]),
    ],
)
def test_the_question_names_the_action_and_the_records_of_an_untidy_app(app, record, shown):
    app.get("/api/contacts/{id}", summary="Get One")(lambda id: record)
    app.delete("/api/contacts/{id}", summary="Delete One", operation_id="delete_one")(lambda id: None)
    app.include_toa(search=True, secret_key=KEY)
    questions = []
    Client(app, confirm=lambda text: not questions.append(text)).call_tool(
        "call_write_tool", name="delete_one", each=ids(1, 2)
    )
    assert questions[0].startswith("2 actions: Delete One (contacts)")
    assert [questions[0].count(text) for text in shown] == [2] * len(shown)
