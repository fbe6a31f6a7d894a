"""Mistakes in set-up show with no lifespan too, and a server that starts the app again and again pays once."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from fastapi import APIRouter, FastAPI
from fastmcp import FastMCP
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools.tool_transform import ToolTransformConfig
from mangum import Mangum

from fastapi_toa import ConfigurationError, include_toa, tool
from tests.support.wire import request, serve


@pytest.fixture
def wire(app):
    app.get("/x")(tool(name="x")(lambda: 1))
    return serve(app, search=[])


@pytest.mark.parametrize("name", ["x", "search_tools"])
@pytest.mark.parametrize("is_serving", [False, True])
@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_tool_added_by_hand_cannot_share_a_name(wire, name, is_serving, is_mounted):
    if is_serving:
        assert wire.tool("x").value == 1
    server = FastMCP() if is_mounted else wire.toa.mcp
    server.tool(lambda: 2, name=name)
    if is_mounted:
        wire.toa.mcp.mount(server)
    for attempt in (wire.tools, lambda: wire.tool("x")):
        with pytest.raises(ConfigurationError, match=f"both named '{name}'"):
            attempt()


def test_nor_with_a_route_that_comes_later(app, wire):
    wire.toa.mcp.tool(lambda: {"n": 2}, name="y")
    assert wire.tool("y").value == {"n": 2}
    app.get("/y")(tool(name="y")(lambda: 1))
    with pytest.raises(ConfigurationError, match="GET /y"):
        wire.toa.refresh()


@pytest.mark.parametrize("wrong", [APIRouter(), None, FastAPI])
def test_only_an_app_can_be_opened(wrong):
    with pytest.raises(ConfigurationError, match="takes the FastAPI app"):
        include_toa(wrong)


def test_under_mangum_routes_are_read_again_only_if_they_changed():
    router, readings, late = APIRouter(), [], []
    router.get("/x")(lambda: 1)

    @asynccontextmanager
    async def lifespan(app):
        while late:
            app.get(late.pop())(lambda: 2)
        yield

    app = FastAPI(lifespan=lifespan)
    app.include_router(router)
    app.include_toa(tools=lambda operation: readings.append(operation.path))

    def call(procedure):
        http = {"method": "POST", "path": "/rpc", "sourceIp": "127.0.0.1"}
        event = {"version": "2.0", "requestContext": {"http": http}, "body": json.dumps(request(procedure))}
        return json.loads(handler(event | {"headers": {"content-type": "application/json"}}, {})["body"])["result"]

    with asyncio.Runner() as runner:
        asyncio.set_event_loop(runner.get_loop())
        handler = Mangum(app)
        assert ([call("x.GET") for _ in range(3)], readings) == ([1] * 3, ["/x"])
        late.append("/y")
        assert ([call("y.GET") for _ in range(3)], readings) == ([2] * 3, ["/x", "/x", "/y"])


def with_index(*paths, **settings):
    app = FastAPI()
    for path in paths:
        add_index(app, path)
    return app, serve(app, tools=None, search=lambda operation: True, **settings)


def add_index(app, path):
    @app.get(path)
    def index():
        return path


RULES = {
    "names": lambda server, name: server.disable(names={name}),
    "keys": lambda server, name: server.disable(keys={f"tool:{name}@"}),
    "transform": lambda server, name: server.add_transform(ToolTransform({name: ToolTransformConfig(enabled=False)})),
}


@pytest.mark.parametrize("rule", RULES.values(), ids=list(RULES))
@pytest.mark.parametrize("lifespan", [False, True])
@pytest.mark.parametrize(("paths", "name", "cause"), [(["/a"], "indx", "mean 'index'"), (["/a", "/b"], "index", "now")])
def test_a_rule_must_name_a_tool(rule, lifespan, paths, name, cause):
    _, wire = with_index(*paths)
    rule(wire.toa.mcp, name)
    with pytest.raises(ConfigurationError, match=cause):
        wire.http.__enter__() if lifespan else wire.tools()


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_new_route_cannot_bring_a_disabled_tool_back(is_listed):
    app, wire = with_index("/a")
    wire.toa.mcp.disable(names={"index"})
    assert "error" in wire.tool_reply("index").json()
    app.get("/b")(tool(name="index")(lambda: 1)) if is_listed else add_index(app, "/b")
    with pytest.raises(ConfigurationError, match="GET /a is now called 'get_a'"):
        wire.toa.refresh()


def test_a_rule_may_name_a_prompt_a_mounted_tool_or_a_renamed_one():
    (_, wire), child = with_index("/a"), FastMCP()
    child.tool(lambda: 1, name="guarded", auth=lambda context: False)
    wire.toa.mcp.mount(child)
    wire.toa.mcp.prompt(lambda: "Hello", name="greet")
    wire.toa.mcp.disable(names={"greet", "guarded"})
    wire.toa.mcp.add_transform(Namespace("shop"))
    wire.toa.mcp.disable(names={"shop_index"})
    assert wire.tool("shop_search_tools", {"query": "index"}).value == {"tools": []}
    wire.toa.mcp.disable(names={"index"})
    with pytest.raises(ConfigurationError, match="names 'index', but no tool"):
        wire.tools()
