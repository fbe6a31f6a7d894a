"""Each non-public name of FastMCP and the SDK that we use. A failure here says which one moved."""

import pytest
from fastapi import FastAPI
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_headers
from fastmcp.server.transforms import Namespace
from mcp_types import METHOD_NOT_FOUND

from fastapi_toa import tool
from fastapi_toa.compat import fastmcp as compat
from tests.support.wire import LEGACY, MODERN, messages_in, serve


def test_the_low_level_server_holds_the_notification_options():
    server = FastMCP()
    assert server._mcp_server.create_initialization_options().capabilities.tools.list_changed
    compat.disable_change_notifications(server)
    assert not server._mcp_server.create_initialization_options().capabilities.tools.list_changed


def test_the_local_provider_holds_its_components():
    server = FastMCP()
    marks = [len(compat.added_components(server))]
    for add in (server.tool, server.prompt):
        add(lambda: "x", name=add.__name__)
        marks.append(len(compat.added_components(server)))
    assert ([tool.name for tool in compat.local_tools(server)], marks) == (["tool"], [0, 1, 2])


@pytest.fixture
def wire():
    app = FastAPI()
    app.get("/lane")(tool(name="lane")(lambda: "engine" if get_http_headers(include_all=True) else "direct"))
    return serve(app)


def test_no_subscription_is_offered_or_served(wire):
    capabilities = wire.mcp("server/discover").json()["result"]["capabilities"]
    assert not capabilities["tools"].get("listChanged")
    reply = wire.mcp("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    assert messages_in(reply)[-1]["error"]["code"] == METHOD_NOT_FOUND


def test_fastmcps_own_bookkeeping_is_no_change(wire):
    wire.toa.mcp.prompt(lambda: "x", name="prompt")
    wire.toa.mcp.tool(lambda: "x", name="by_hand")
    wire.toa.mcp.resource("app://x", name="resource")(lambda: "x")
    moved = "FastMCP changes an attribute by itself that compat.fastmcp does not know, so the direct lane is lost"
    for _ in range(2):
        with wire.http:
            for version in (MODERN, LEGACY):
                for method in ("server/discover", "tools/list", "prompts/list", "resources/list"):
                    wire.mcp(method, version=version)
                wire.tool_reply("by_hand", version=version)
                wire.tool_reply("unknown", version=version)
            assert wire.tool("lane").value == "direct", moved
        assert wire.tool("lane").value == "direct", moved


async def passing(context, call_next):
    return await call_next(context)


@pytest.mark.parametrize(
    "change",
    [
        lambda server: server.mount(FastMCP()),
        lambda server: server.disable(tags={"none"}),
        lambda server: server.providers[0].disable(tags={"none"}),
        lambda server: server._mcp_server.middleware.append(passing),
        lambda server: setattr(server, "call_tool", server.call_tool),
        lambda server: setattr(server, "a_hook_of_a_later_release", [Namespace("x")]),
    ],
)
def test_any_other_change_is_noticed_even_one_that_we_do_not_know(wire, change):
    assert wire.tool("lane").value == "direct"
    change(wire.toa.mcp)
    assert wire.tool("lane").value == "engine"
