"""What one request to /mcp may cost."""

import json

import pytest
from mcp import MCPError

from example_app.demo.agents import agent
from fastapi_toa import Limits
from tests.support.paths import use_engine
from tests.support.programs import live
from tests.support.wire import LEGACY, MODERN, record_requests, request, serve


@pytest.fixture(params=[False, True], ids=["direct", "engine"])
def wire(app, request):
    app.api_route("/text", methods=["GET", "POST"], operation_id="text")(lambda size=1: "x" * int(size))
    app.state.seen = record_requests(app)
    return use_engine(serve(app, limits=Limits(rpc_reply_bytes=200_000, request_bytes=20_000)), request.param)


def call(name, size=1):
    return request("tools/call", {"name": name, "arguments": {"size": size}})


def surveys(app):
    return [form for *_, form in app.state.seen].count("survey")


def test_the_members_of_a_batch_share_a_listing(app, wire):
    members = [request("tools/list", {"_meta": {"n": number}}, id=number) for number in range(100)]
    responses = wire.http.post("/mcp", json=members).json()
    assert ([each["id"] for each in responses], surveys(app)) == (list(range(100)), 1)
    assert all(each["result"] == responses[0]["result"] and len(each["result"]["tools"]) == 2 for each in responses)


def test_writes_between_listings_do_not_multiply_them(app, wire):
    responses = wire.http.post("/mcp", json=[request("tools/list"), call("text_post")] * 50).json()
    refused = [each["error"]["data"]["code"] for each in responses if "error" in each]
    assert (surveys(app), refused) == (2, ["too_many_listings"] * 48)


@pytest.mark.parametrize("params", [{"_meta": 5}, [1], {"cursor": 5}])
def test_a_malformed_listing_fails_alone(wire, params):
    members = [request("tools/list", params, id=0), request("tools/list", id=1)]
    bad, good = wire.http.post("/mcp", json=members).json()
    assert ("error" in bad, len(good["result"]["tools"])) == (True, 2)


def test_cursors_do_not_multiply_listings(app, wire):
    wire.http.post("/mcp", json=[request("tools/list", {"cursor": str(number)}) for number in range(100)])
    assert surveys(app) <= 2


def test_a_batchs_reply_is_bounded(wire):
    members = [*[call("text_get", 40_000)] * 20, call("text_post", 40_000), call("text_post")]
    reply = wire.http.post("/mcp", json=members)
    results = [each["result"] for each in reply.json()]
    assert len(reply.content) < 210_000
    assert [each["isError"] for each in results].count(False) == 3
    problem = json.loads(results[-2]["content"][0]["text"])
    assert (problem["code"], problem["detail"].endswith("did run.")) == ("result_too_large", True)
    assert results[-1]["structuredContent"] == {"result": "x"}


def test_a_list_too_long_for_a_batch(app):
    app.get("/x", description="x" * 2000)(lambda: 1)
    (response,) = serve(app, limits=Limits(rpc_reply_bytes=1000)).http.post("/mcp", json=[request("tools/list")]).json()
    assert response["error"]["data"]["code"] == "result_too_large"


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_learns_the_limit_on_a_request(app, mode):
    app.post("/x", operation_id="x")(lambda data: 1)
    serve(app)
    with live(app) as url:
        async with agent(f"{url}/mcp", mode=mode) as client:
            with pytest.raises(MCPError, match="over the limit of 4194304 bytes"):
                await client.call_tool("x", {"data": "x" * 20_000_000})
            assert (await client.call_tool("x", {"data": "x"})).structured_content == {"result": 1}


@pytest.mark.parametrize("version", [MODERN, LEGACY])
@pytest.mark.parametrize("limit", [20_000, 6_000_000], ids=["below the SDK's limit", "above it"])
def test_only_our_limit_on_a_request_applies_to_an_added_tool(app, version, limit):
    wire = serve(app, limits=Limits(request_bytes=limit))
    wire.toa.mcp.tool(lambda text: {"length": len(text)}, name="measure")
    fitting = limit - 1000
    assert wire.tool("measure", {"text": "x" * fitting}, version=version).value == {"length": fitting}
    reply = wire.tool_reply("measure", {"text": "x" * limit}, version=version)
    assert (reply.status_code, f"over the limit of {limit} bytes" in reply.text) == (413, True)
