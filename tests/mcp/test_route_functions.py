"""A route's function cannot be added to `toa.mcp`, where it would run without the route's guards."""

import functools

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.middleware.gzip import GZipMiddleware
from fastmcp import FastMCP
from fastmcp.server.providers import Provider
from fastmcp.tools import Tool

from fastapi_toa import ConfigurationError, tool
from tests.support.wire import serve

REFUSAL = "is the function of the route .*/payroll, .* @tool"


def deny():
    raise HTTPException(403)


def add_route(target, function):
    return target.get("/payroll", dependencies=[Depends(deny)], operation_id="route")(function)


def new_function():
    def payroll(year: int = 2020) -> str:
        return "salaries"

    return payroll


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Books:
    def payroll(self, year: int = 2020) -> str:
        return "salaries"

    def __call__(self, year: int = 2020) -> str:
        return "salaries"


@pytest.fixture
def wire(app):
    app.get("/open")(tool(name="open")(lambda: 1))
    return serve(app, tools=None)


def assert_refused_at_start_up(wire):
    with pytest.raises(ConfigurationError, match=REFUSAL):
        wire.http.__enter__()


@pytest.mark.parametrize("kind", ["tool", "prompt"])
def test_the_refusal_names_the_component(app, wire, kind):
    getattr(wire.toa.mcp, kind)(add_route(app, new_function()))
    with pytest.raises(ConfigurationError, match=f"The {kind} 'payroll' on toa.mcp"):
        wire.http.__enter__()


def mounted(server, **options):
    child = FastMCP()
    server.mount(child, **options)
    return child


ADDITIONS = {
    "tool": lambda server, function: server.tool(function),
    "renamed": lambda server, function: server.tool(name="other")(function),
    "add_tool": lambda server, function: server.add_tool(function),
    "from_function": lambda server, function: server.add_tool(Tool.from_function(function)),
    "from_tool": lambda server, function: server.add_tool(Tool.from_tool(Tool.from_function(function), name="other")),
    "prompt": lambda server, function: server.prompt(function),
    "resource": lambda server, function: server.resource("app://payroll")(functools.partial(function, 2020)),
    "template": lambda server, function: server.resource("app://payroll/{year}")(function),
    "mounted": lambda server, function: mounted(server).tool(function),
    "mounted prompt": lambda server, function: mounted(server).prompt(function),
    "nested mount": lambda server, function: mounted(mounted(server, namespace="a"), namespace="b").tool(function),
    "hidden by auth": lambda server, function: mounted(server).tool(function, auth=lambda context: False),
}


@pytest.mark.parametrize("add", ADDITIONS.values(), ids=list(ADDITIONS))
def test_every_way_to_add_it_fails_start_up(app, wire, add):
    add(wire.toa.mcp, add_route(app, new_function()))
    assert_refused_at_start_up(wire)


@pytest.mark.parametrize("add", ADDITIONS.values(), ids=list(ADDITIONS))
def test_added_while_serving_it_fails_each_message(app, wire, add):
    with wire.http:
        assert wire.tool("open").value == 1
        add(wire.toa.mcp, add_route(app, new_function()))
        for attempt in (wire.tools, lambda: wire.tool("payroll"), lambda: wire.mcp("prompts/list")):
            with pytest.raises(ConfigurationError, match=REFUSAL):
                attempt()


def test_with_the_route_decorator_on_top(app, wire):
    @app.get("/payroll", dependencies=[Depends(deny)])
    @wire.toa.mcp.tool
    def payroll() -> str:
        return "salaries"

    assert_refused_at_start_up(wire)


def test_in_the_place_of_a_tool_that_was_checked(app, wire):
    wire.toa.mcp.tool(lambda: {"n": 1}, name="payroll")
    assert wire.tool("payroll").value == {"n": 1}
    wire.toa.mcp.tool(add_route(app, new_function()))
    with pytest.raises(ConfigurationError, match=REFUSAL):
        wire.tool("payroll")


def test_from_a_provider_of_the_apps_own(app, wire):
    function = add_route(app, new_function())

    class Tools(Provider):
        async def _list_tools(self):
            return [Tool.from_function(function)]

    wire.toa.mcp.add_provider(Tools())
    with pytest.raises(ConfigurationError, match=REFUSAL):
        wire.tool("payroll")


@pytest.mark.parametrize(
    ("make", "attach"),
    [
        (APIRouter, lambda app, router: app.include_router(router, prefix="/hr")),
        (APIRouter, lambda app, router: app.include_router(router, prefix="/hr", include_in_schema=False)),
        (APIRouter, lambda app, router: app.mount("/hr", router)),
        (FastAPI, lambda app, inner: app.mount("/hr", inner)),
        (FastAPI, lambda app, inner: app.mount("/hr", GZipMiddleware(inner))),
    ],
)
def test_wherever_the_route_is(app, wire, make, attach):
    inner = make()
    wire.toa.mcp.tool(add_route(inner, new_function()))
    attach(app, inner)
    with pytest.raises(ConfigurationError, match="the route /hr/payroll,"):
        wire.http.__enter__()


PAIRS = {
    "wrapped route": lambda function, books: (wrapped(function), function),
    "wrapped tool": lambda function, books: (function, wrapped(function)),
    "both wrapped": lambda function, books: (wrapped(function), wrapped(function)),
    "partial route": lambda function, books: (functools.partial(function, 2021), function),
    "partial tool": lambda function, books: (function, functools.partial(function, 2021)),
    "method": lambda function, books: (books.payroll, books.payroll),
    "unbound method": lambda function, books: (Books.payroll, books.payroll),
    "callable object": lambda function, books: (books, books),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=list(PAIRS))
def test_whatever_wraps_it(app, wire, pair):
    endpoint, added = pair(new_function(), Books())
    add_route(app, endpoint)
    wire.toa.mcp.add_tool(Tool.from_function(added, name="payroll"))
    assert_refused_at_start_up(wire)


@pytest.mark.parametrize("make", [new_function, lambda: wrapped(new_function()), lambda: Books().payroll, Books])
def test_a_similar_function_is_allowed(app, wire, make):
    add_route(app, make())
    wire.toa.mcp.add_tool(Tool.from_function(make(), name="payroll"))
    with wire.http:
        assert wire.tool_result("payroll")["structuredContent"] == {"result": "salaries"}
