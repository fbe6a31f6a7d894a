"""Through search, `pick` and `fields` may be both inside `arguments` and beside them. Neither is dropped."""

import json

import pytest
from fastapi import FastAPI
from fastmcp.server.transforms import ToolTransform
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.paths import use_engine
from tests.support.wire import serve


class Row(BaseModel):
    n: int
    kind: str


ROWS = [Row(n=n, kind="odd" if n % 2 else "even") for n in range(10)]


def where(field, op, value):
    return {"where": [{"field": field, "op": op, "value": value}]}


ODD = where("kind", "eq", "odd")


def make_wire():
    app, written = FastAPI(), []

    @app.get("/rows")
    @tool(pick=True)
    def rows() -> list[Row]:
        return ROWS

    @app.get("/nested")
    @tool(pick=True)
    def nested():
        return {"data": {"items": ROWS}, "others": [1]}

    @app.get("/own")
    @tool
    def own(pick: str, fields: str):
        return [{"n": n, "said": pick + fields} for n in range(3)]

    @app.post("/rows")
    @tool(fields=True)
    def add(row: Row) -> Row:
        written.append(row.n)
        return row

    wire = serve(app, search=[], views=True)
    wire.written = written
    return wire


@pytest.fixture(scope="module", params=["direct", "fastmcp"])
def wire(request):
    wire = make_wire()
    use_engine(wire, request.param == "fastmcp")
    return wire


def read(wire, inner, outer, name="rows", through="call_read_tool"):
    return wire.tool(through, {"name": name, "arguments": {"pick": inner}, "pick": outer})


@pytest.mark.parametrize("through", ["call_read_tool", "show_result"])
@pytest.mark.parametrize(
    ("inner", "outer", "numbers"),
    [
        (ODD | {"at": ""}, {"offset": 3}, [7, 9]),
        (json.dumps(ODD | {"limit": 2}), {"at": "", "offset": 2}, [5, 7]),
        (ODD | {"at": "result", "offset": 3, "limit": 1}, {"at": "", "offset": 0, "limit": 2}, [1, 3]),
        (ODD | {"sort": "-n", "limit": 2}, {"where": [], "sort": "", "limit": None, "at": ""}, [9, 7]),
        (ODD | {"sort": "-n"}, ODD | {"sort": "-n", "limit": 1}, [9]),
        (ODD, where("n", "gt", 5), [7, 9]),
        (where("n", "ge", 4), where("n", "le", 4), [4]),
    ],
)
def test_two_picks_are_combined(wire, through, inner, outer, numbers):
    assert [row["n"] for row in read(wire, inner, outer, through=through).value["result"]] == numbers


def test_the_next_page_is_where_the_first_page_says(wire):
    inner = ODD | {"at": "data", "limit": 3}
    page = read(wire, inner, None, "nested").value["_page"]
    second = read(wire, inner, {"at": page["at"], "offset": page["next_offset"]}, "nested").value
    assert (page["at"], [row["n"] for row in second["data"]["items"]]) == ("data.items", [7, 9])


def test_totals_add_up(wire):
    inner, outer = ODD | {"totals": [{"op": "count"}]}, {"totals": [{"op": "sum", "field": "n"}]}
    assert read(wire, inner, outer).value["result"] == [{"count": 5, "sum(n)": 25}]


@pytest.mark.parametrize(
    ("member", "inner", "outer"),
    [
        ("sort", {"sort": "n"}, {"sort": "-n"}),
        ("at", {"at": "data.items"}, {"at": "others"}),
        ("at", {"at": "data.items"}, {"at": "data.items.3"}),
        ("group_by", {"group_by": ["kind"]}, {"group_by": ["n"]}),
        ("period", {"group_by": ["n"], "period": "day"}, {"period": "year"}),
        ("time_zone", {"time_zone": "UTC"}, {"time_zone": "Europe/Paris"}),
        ("where", ODD, where("kind", "eq", "even")),
        ("where", where("kind", "ne", "odd"), ODD),
        ("where", where("n", "lt", 4), where("n", "ge", 4)),
    ],
)
def test_a_contradiction_is_refused_by_name(wire, member, inner, outer):
    problem = read(wire, inner, outer, "nested").problem
    assert (problem["code"], problem["errors"][0]["location"]) == ("invalid_arguments", ["pick", member])
    assert "differs between `pick` and `arguments.pick`" in problem["detail"]


def test_both_lists_of_fields_are_kept(wire):
    call = {"name": "rows", "arguments": {"fields": ["n"]}, "fields": ["kind"], "pick": {"limit": 1}}
    assert wire.tool("call_read_tool", call).value["result"] == [{"n": 0, "kind": "even"}]


def test_fields_of_a_write_are_combined_and_checked_before_it_runs(wire):
    good, bad = ({"n": 1, "kind": "odd", "fields": [field]} for field in ("n", "nothing"))
    for call in ({"arguments": bad}, {"each": [good, bad]}):
        assert wire.tool("call_write_tool", {"name": "add", "fields": ["kind"]} | call).status == 422
    assert wire.written == []
    results = wire.tool("call_write_tool", {"name": "add", "fields": ["kind"], "each": [good]}).value["results"]
    assert results == [{"outcome": "ran", "result": {"n": 1, "kind": "odd"}}]


def view_call(wire, call):
    return wire.tool_result("show_result", call)["_meta"]["toa/view"].get("call")


def test_a_routes_own_pick_and_fields_are_left_to_the_route(wire):
    call = {"name": "own", "arguments": {"pick": "a", "fields": "b"}, "pick": {"limit": 1}, "fields": ["said"]}
    assert wire.tool("call_read_tool", call).value["result"] == [{"said": "ab"}]
    assert json.loads(view_call(wire, call)["arguments"]["arguments"]) == {"pick": "a", "fields": "b"}


def test_the_view_keeps_both_filters_and_can_sort_another_way(wire):
    inner = {"pick": ODD | {"sort": "n", "limit": 1}, "fields": ["n"]}
    again = view_call(wire, {"name": "rows", "arguments": inner, "pick": where("n", "gt", 3)})["arguments"]
    again["pick"] = json.loads(again["pick"]) | {"sort": "-n"}
    assert wire.tool("show_result", again).value["result"] == [{"n": 9}, {"n": 7}, {"n": 5}]


def test_the_view_keeps_to_its_rows_if_a_transform_has_renamed_pick():
    wire = make_wire()
    renamed = ToolTransformConfig(arguments={"pick": ArgTransformConfig(name="query")})
    wire.toa.mcp.add_transform(ToolTransform({"rows": renamed}))
    assert view_call(wire, {"name": "rows", "arguments": {"query": {"sort": "n"}}}) is None
    assert view_call(wire, {"name": "rows", "pick": {"sort": "n"}})
