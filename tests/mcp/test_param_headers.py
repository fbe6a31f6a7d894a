"""`Mcp-Param-*` headers must agree with a call's arguments, with no listing before or during the call."""

from typing import Annotated

import pytest
from fastapi import Query
from fastmcp import FastMCP
from fastmcp.server.auth import require_scopes
from fastmcp.server.transforms import Namespace
from mcp_types import HEADER_MISMATCH
from pydantic import Field

from fastapi_toa import OAuth
from tests.support.paths import use_engine
from tests.support.wire import bearer, record_requests, serve

IN_HEADER = {"x-mcp-header": "Region"}


def locate(region: Annotated[str, Field(json_schema_extra=IN_HEADER)]) -> dict:
    return {"region": region}


def assert_checked(wire, name, headers=None):
    headers = headers or {}
    for wrong in ({}, {"mcp-param-region": "us"}):
        reply = wire.tool_reply(name, {"region": "eu"}, headers=headers | wrong)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, HEADER_MISMATCH)
    assert wire.tool(name, {"region": "eu"}, headers=headers | {"mcp-param-region": "eu"}).value == {"region": "eu"}


@pytest.mark.parametrize("place", ["added", "mounted", "renamed"])
def test_they_are_checked_without_running_the_routes_guards(app, place):
    app.get("/x")(lambda: 1)
    seen, wire, child = record_requests(app), serve(app), FastMCP()
    if place == "mounted":
        child.tool(locate)
        wire.toa.mcp.mount(child, namespace="geo")
    elif place == "renamed":
        wire.toa.mcp.tool(locate)
        wire.toa.mcp.add_transform(Namespace("geo"))
    else:
        wire.toa.mcp.tool(locate, name="geo_locate")
    assert_checked(wire, "geo_locate")
    # The only request is the access check of the call that ran.
    assert [form for *_, form in seen] == ["survey"]


def test_the_check_does_not_reveal_a_hidden_tool(app, issuer):
    wire = serve(app, oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None))
    wire.toa.mcp.tool(locate, auth=require_scopes("geo"))
    assert_checked(wire, "locate", bearer(issuer.token(scopes=["geo"])))
    assert "Unknown tool" in wire.tool_reply("locate", {"region": "eu"}, headers=bearer(issuer.token())).text


@pytest.mark.parametrize("engine", [False, True])
def test_a_routes_tool_asks_for_no_header(app, engine):
    @app.get("/where")
    def where(region: Annotated[str, Query(json_schema_extra=IN_HEADER)]):
        return region

    wire = use_engine(serve(app), engine)
    assert "x-mcp-header" not in str(wire.tools()["where"])
    assert wire.tool("where", {"region": "eu"}).value == "eu"
