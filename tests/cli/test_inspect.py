"""What `inspect` says of tools, held against the MCP endpoint."""

from typing import Annotated

import pytest
from fastapi import Depends, Header, HTTPException
from fastmcp.server.transforms import ToolTransform
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig

from fastapi_toa import tool
from tests.support.wire import serve


def staff(x_api_key: Annotated[str, Header()] = ""):
    if x_api_key != "staff":
        raise HTTPException(403)


@pytest.fixture(autouse=True)
def routes(app):
    @app.get("/orders")
    def list_orders(state: str = ""): ...

    @app.post("/orders/refund", dependencies=[Depends(staff)])
    def refund_order(tenant: str): ...

    @app.get("/orders/archive")
    def archived_orders(): ...

    @app.get("/stock")
    def stock(): ...


@pytest.fixture
def wire(app):
    refund = tool(confirm=True, hide=["**.cost"], fixed={"tenant": "tenant-7"}, links=True)
    wire = serve(
        app, tools={"orders.refund.POST": refund}, search=lambda operation: True, procedures=[], secret_key="k" * 32
    )
    config = ToolTransformConfig(name="find_orders", arguments={"state": ArgTransformConfig(name="status")})
    wire.toa.mcp.add_transform(ToolTransform({"list_orders": config}))
    wire.toa.mcp.disable(names={"archived_orders"})
    return wire


def test_rules_and_transforms(wire, command):
    assert [line.split() for line in command("inspect").out.splitlines()[1:]] == [
        line.split()
        for line in (
            "GET /orders - find_orders read - - searchable arguments=status",
            "GET /orders/archive - - read - - disabled",
            "POST /orders/refund - refund_order action - staff confirm links hide=**.cost fixed=tenant",
            "GET /stock - stock read - - searchable",
            "",
            "GET /orders/archive is not served: its tool is disabled on toa.mcp",
            "Listed tools that have no route: search_tools, describe_tool, call_read_tool, call_write_tool",
        )
    ]
    result = command("inspect", "--json")
    assert [row["effect"] for row in result.json] == ["read", "read", "action", "read"]
    assert (result.json[2]["confirm"], result.json[2]["fixed"], "tenant-7" in result.out) == (True, ["tenant"], False)


@pytest.mark.parametrize(
    ("options", "key", "names"),
    [
        ([], "staff", {"find_orders", "refund_order"}),
        (["-H", "X-Api-Key: staff"], "staff", {"find_orders", "refund_order"}),
        (["--anonymous"], "", {"find_orders"}),
    ],
)
def test_search_is_what_a_model_gets(wire, command, options, key, names):
    shown = command("inspect", "--search", "refund an order", "--json", *options).json
    assert shown == wire.tool("search_tools", {"query": "refund an order"}, headers={"x-api-key": key}).value["tools"]
    assert {each["name"] for each in shown} == names


def test_search_as_text(wire, command):
    assert command("inspect", "--search", "refund orders", "--limit", "1").out.splitlines() == [
        "TOOL          READ-ONLY  SUMMARY",
        "refund_order  no",
    ]
    assert command("inspect", "--search", "zebra").out == "A model would find no tool with these words.\n"
    refused = command("inspect", "--search", "orders", "--limit", "26")
    assert (refused.code, "from 1 to 25" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("settings", "code", "note"),
    [
        (None, 0, "if every route were searchable"),
        ({"tools": ["stock.GET"]}, 0, "a model cannot search"),
        ({"mcp": None}, 2, "mcp=None"),
    ],
)
def test_search_on_an_app_that_has_none(app, command, settings, code, note):
    if settings:
        app.include_toa(**settings)
    result = command("inspect", "--search", "stock")
    assert (result.code, note in result.err, "stock" in result.out) == (code, True, code == 0)
