"""What docs/moving.md says: the lines that keep a bridge's tool names, and how we go with FastAPI's `app.mcp()`."""

import re

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.testclient import TestClient
from fastmcp import Client, FastMCP

import fastapi_toa
from example_app.demo.processes import ROOT
from fastapi_toa import ConfigurationError, include_toa, tool
from fastapi_toa.testing import Client as OurClient
from tests.support.wire import Wire

FOR_FASTAPI_MCP, FOR_FASTMCP = re.findall(
    r"^include_toa\(.*\)$", (ROOT / "docs" / "moving.md").read_text(encoding="utf-8"), re.MULTILINE
)


def add(router, method, path, name, **options):
    router.add_api_route(path, lambda: None, methods=[method], name=name, description=f"{method} {path}", **options)


@pytest.fixture
def app():
    app, router = FastAPI(), APIRouter(prefix="/orders")
    add(router, "GET", "/", "list_orders")
    add(router, "POST", "", "placeOrder")
    add(router, "GET", "/{id}", "get_order")
    add(router, "DELETE", "/{id}/line-items/{item}", "remove_item")
    app.include_router(router, prefix="/v1.0")
    add(app, "GET", "/", "root")
    add(app, "GET", "/me", "me", operation_id="whoami")
    add(app, "PUT", "/me", "save", operation_id="users-save-me")
    add(app, "GET", "/reports/quarterly/by-region", "download_the_quarterly_report")
    add(app, "GET", "/hidden", "hidden", include_in_schema=False)
    return app


def names_after(line, app):
    exec(line, {"app": app, "re": re, "include_toa": fastapi_toa.include_toa, "tool": fastapi_toa.tool})
    return {name: tool["description"] for name, tool in OurClient(app).list_tools().items()}


@pytest.mark.anyio
async def test_fastmcps_names_are_kept(app):
    async with Client(FastMCP.from_fastapi(app)) as client:
        theirs = {tool.name: tool.description for tool in await client.list_tools()}
    assert len(theirs) == 8
    assert names_after(FOR_FASTMCP, app) == theirs


def test_operation_ids_are_kept(app):
    paths = app.openapi()["paths"].values()
    ids = {operation["operationId"]: operation["description"] for path in paths for operation in path.values()}
    assert names_after(FOR_FASTAPI_MCP, app) == ids


def test_two_routes_of_one_short_name_are_told_apart_by_the_decorator(app):
    add(app, "GET", "/v1.0/orders/{id}/copy", "get_order")
    with pytest.raises(fastapi_toa.ConfigurationError, match="/copy"):
        names_after(FOR_FASTMCP, app)
    fastapi_toa.tool(name="get_order_v1_0_orders_2")(app.routes[-1].endpoint)
    assert OurClient(app).list_tools().keys() >= {"get_order_v1_0_orders", "get_order_v1_0_orders_2"}


def test_app_mcp_at_the_same_path_is_an_error_in_either_order():
    for is_first in (True, False):
        app = FastAPI()
        if is_first:
            app.mcp()
        toa = include_toa(app)
        if not is_first:
            app.mcp()
        with pytest.raises(ConfigurationError, match=r"app.mcp\(\) and include_toa both serve /mcp.*another path"):
            toa.refresh()


def test_app_mcp_works_beside_us_and_runs_no_dependency():
    def refuse():
        raise HTTPException(403)

    app = FastAPI(dependencies=[Depends(refuse)])
    app.get("/ping")(tool(name="ping")(lambda: "pong"))
    app.mcp("/other/mcp").tool(lambda: "pong", name="ping")
    include_toa(app, rpc=None)
    with TestClient(app, base_url="http://localhost") as http:
        assert Wire(http).tool("ping").status == 403
        assert Wire(http, "/other").tool_result("ping")["content"][0]["text"] == "pong"
