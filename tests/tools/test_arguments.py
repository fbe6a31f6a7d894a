"""Arguments as hosts really send them."""

import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from fastapi import Body, Depends, Request, Response
from pydantic import BaseModel, Field

from fastapi_toa import tool
from tests.support.paths import params_for, problem_in, result_in, send, use_engine
from tests.support.wire import LEGACY, MODERN, request, serve


class Line(BaseModel):
    name: str
    count: int = 1
    note: str | None = "none"


class Basket(BaseModel):
    title: str
    rush: bool = False
    kind: Literal["a", "b"] = "a"
    tags: list[str] = Field(default_factory=list)
    coupon: str | None = "SALE"
    lines: list[Line] = []
    by_name: dict[str, Line] = {}
    either: Line | dict[str, Any] | None = None
    anything: Any = 5


@pytest.fixture(params=[False, True], ids=["direct", "engine"])
def wire(app, request):
    @app.post("/baskets")
    def save(basket: Basket, page: int = 1):
        return basket.model_dump() | {"page": page}

    @app.post("/numbers")
    def numbers(values: Annotated[list[Any], Body(embed=True)]):
        return values

    return use_engine(serve(app), request.param)


def test_null_is_absent_where_the_field_has_a_default_and_takes_no_null(wire):
    line = {"name": "cup", "count": None, "note": None}
    nulls = dict.fromkeys(["rush", "kind", "tags", "coupon", "page", "anything"])
    value = wire.tool("save", {"title": "t", "lines": [line], "by_name": {"x": line}, "either": line} | nulls).value
    mended = line | {"count": 1}
    assert value == {
        "title": "t",
        "rush": False,
        "kind": "a",
        "tags": [],
        "coupon": None,
        "page": 1,
        "anything": None,
        "lines": [mended],
        "by_name": {"x": mended},
        "either": line,
    }


def test_null_stays_where_a_field_is_required_and_for_a_procedure(wire):
    assert wire.tool("save", {"title": None}).problem["errors"][0]["message"] == "Input should be a valid string"
    assert wire.tool("save", {"title": "t", "lines": [{"name": None}]}).status == 422
    assert wire.procedure("baskets.POST", {"title": "t", "rush": None}).status == 422


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[NaN, 1e999]", "NaN"),
        (" [-Infinity]", "infinite"),
        ('["\\ud800"]', "surrogate"),
        ('[{"\\udc00": 1}]', "surrogate"),
        ("[" * 200 + "]" * 200, "nested"),
        ("[" * 200_000 + "]" * 200_000, "nested"),
        ("[" + "9" * 5000 + "]", "too many digits"),
        ("[1,", "not valid JSON: Expecting value: line 1 column 4"),
    ],
    ids=range(8),
)
def test_a_json_string_gets_the_checks_of_json(wire, text, cause):
    calls = [{"name": "numbers", "arguments": {"values": each}} for each in (text, "[1]")]
    refused, passed = wire.http.post("/mcp", json=[request("tools/call", each) for each in calls]).json()
    problem = json.loads(refused["result"]["content"][0]["text"])
    assert (problem["code"], problem["errors"][0]["argument"]) == ("invalid_arguments", "values")
    assert cause in problem["detail"]
    assert passed["result"]["structuredContent"] == {"result": [1]}


def test_a_number_too_large_for_a_float_keeps_its_text_in_each_lane(app, wire):
    app.get("/huge", operation_id="huge")(lambda: Response(b'{"n": 1e999}', media_type="application/json"))
    wire.toa.refresh()
    assert wire.tool_result("huge")["content"][0]["text"] == '{"n": 1e999}'


def test_empty_text_is_absent_in_a_read_where_an_optional_field_takes_no_text(app):
    class Filter(BaseModel):
        count: int | None = 3
        price: Decimal = Decimal(1)
        day: date | None = None
        kind: Literal["a", "b"] = "a"
        tags: list[str] = ["x"]
        text: str = "kept"
        either: int | str = 1

    @app.post("/find")
    @tool(read_only=True)
    def find(filters: list[Filter], size: int, rush: bool = True, ratio: float | None = None, q: str = "all"):
        return [filters[0].model_dump(exclude_unset=True), rush, ratio, q]

    wire, blank = serve(app), dict.fromkeys(["rush", "ratio", "q"], "")
    given = blank | {"body": [dict.fromkeys(Filter.model_fields, "")], "size": 1}
    assert wire.tool("find", given).value == [{"text": "", "either": ""}, True, None, ""]
    assert wire.tool("find", given | {"size": ""}).problem["errors"][0]["argument"] == "size"
    assert wire.procedure("find.POST", given).status == 422


@pytest.mark.parametrize("through", [None, "call_write_tool"])
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("purge", {"shelf": ""}),
        ("purge", {"before": ""}),
        ("purge", {"dry_run": ""}),
        ("archive", {"shelf": ""}),
        ("archive", {"where": {"count": "", "name": "cup"}}),
        ("change", {"count": ""}),
    ],
    ids=str,
)
def test_empty_text_in_a_write_is_refused_as_by_rest(app, name, given, through):
    @app.delete("/books")
    def purge(shelf: int | None = None, before: date | None = None, dry_run: bool = False):
        pytest.fail("The write ran")

    @app.post("/archive")
    def archive(shelf: Annotated[int | None, Body()] = None, where: Line | None = None):
        pytest.fail("The write ran")

    app.get("/line")(lambda: Line(name="cup", count=3))

    @app.put("/line")
    def change(line: Line):
        pytest.fail("The write ran")

    problem = problem_in(result_in(send(serve(app, search=["books.DELETE"]), params_for(name, given, through))))
    assert (problem["code"], problem["errors"][0]["argument"]) == ("invalid_arguments", next(iter(given)))


@pytest.mark.parametrize("version", [MODERN, LEGACY, "batch"])
class TestArgumentsAsText:
    def test_json_text_is_decoded(self, wire, version):
        reply = send(wire, {"name": "numbers", "arguments": '{"values": [1, 2]}'}, version)
        assert result_in(reply)["structuredContent"] == {"result": [1, 2]}

    @pytest.mark.parametrize(
        ("arguments", "cause"), [('{"values": ', "not valid JSON"), ("values", "must be an object"), ([1], "an object")]
    )
    def test_anything_else_is_refused_with_its_cause(self, wire, version, arguments, cause):
        reply = send(wire, {"name": "numbers", "arguments": arguments}, version).json()
        error = (reply[1] if version == "batch" else reply)["error"]
        assert error["code"] == -32602
        assert cause in error["message"]


class TestUndeclaredBody:
    @pytest.fixture
    def wire(self, app):
        async def payload(request: Request):
            return await request.json()

        def user(request: Request):
            return request.headers.get("x-user")

        @app.post("/graphql")
        @tool(fixed={"owner": "ann"})
        async def graphql(request: Request, owner: str):
            return [request.headers.get("content-type"), (await request.body()).decode()]

        @app.post("/hook")
        @tool
        def hook(data: Annotated[Any, Depends(payload)]):
            return data

        @app.post("/cancel", dependencies=[Depends(user)])
        @tool
        def cancel(): ...

        @app.post("/picked-by-a-rule")
        async def picked(request: Request): ...

        return serve(app)

    @pytest.mark.parametrize("body", [{"query": "{a}"}, '{"query": "{a}"}'])
    def test_a_named_tool_sends_json(self, wire, body):
        assert wire.tool("graphql", {"body": body}).value == ["application/json", '{"query":"{a}"}']
        assert wire.tool("hook", {"body": body}).value == {"query": "{a}"}

    def test_other_bytes_or_no_body(self, wire):
        file = {"content_type": "text/plain", "base64": "aGk="}
        assert wire.tool("graphql", {"body": file}).value == ["text/plain", "hi"]
        assert wire.tool("graphql", {"body": None}).value == [None, ""]

    def test_it_is_offered_only_by_a_named_tool_that_may_read_it(self, wire):
        offered = {name for name, each in wire.tools().items() if "body" in each["inputSchema"]["properties"]}
        assert offered == {"graphql", "hook"}
        assert wire.tool("picked", {"body": {}}).problem["code"] == "invalid_arguments"

    def test_it_cannot_set_a_fixed_argument(self, wire):
        assert wire.tool("graphql", {"body": {"Owner": "bob"}}).problem["code"] == "invalid_arguments"


@pytest.fixture
def extras(app):
    class Note(BaseModel, extra="allow"):
        title: str = ""

    @app.post("/notes/{folder}")
    def add(folder: str, note: Note, tag: str = ""):
        return note.model_extra

    @app.get("/notes")
    def find(q: str):
        return len(q)

    return serve(app)


@pytest.mark.parametrize(
    "given",
    [
        {"body": {"title": "a"}},
        {"body": '{"title": "a"}'},
        {"query": {"tag": "a"}},
        {"arguments": {"title": "a"}},
        {"fields": ["title"]},
        {"pick": {"limit": 1}},
        {"clear": None},
    ],
    ids=str,
)
def test_another_tools_wrapper_is_not_stored_as_an_extra_field(extras, given):
    detail = extras.tool("add", {"folder": "f"} | given).problem["detail"]
    assert detail == f"{next(iter(given))}: unknown argument; the accepted arguments are folder, tag, title"


def test_text_under_such_a_name_is_an_extra_field(extras):
    given = {"body": "Dear Al", "query": "select 1", "meta": {"a": 1}}
    assert extras.tool("add", {"folder": "f"} | given).value == given


@pytest.mark.parametrize(
    "given",
    [
        {"folder": "[hidden]"},
        {"tag": "token=[hidden]"},
        {"title": "postgres://app:[hidden]@db"},
        {"meta": [{"a": ["[hidden]"]}]},
        {"meta": {"[hidden]": 1}},
        {"[hidden]": 1},
    ],
    ids=str,
)
def test_hidden_is_never_written(extras, given):
    problem = extras.tool("add", {"folder": "f"} | given).problem
    assert (problem["code"], problem["errors"][0]["argument"]) == ("invalid_arguments", next(iter(given)))
    assert extras.procedure("notes._folder.POST", {"folder": "f"} | given).status == 200


def test_a_read_may_look_for_the_word_hidden(extras):
    assert extras.tool("find", {"q": "[hidden]"}).value == 8


def test_a_route_that_takes_json_or_a_form_keeps_its_file(app):
    name = {"name": {"type": "string"}}
    as_json = {"properties": name | {"rows": {"type": "array"}}, "required": ["name", "rows"]}
    file = {"file": {"type": "string", "format": "binary"}, "keys[]": {"type": "array", "items": {"type": "string"}}}
    as_form = {"properties": name | file, "required": ["name", "keys[]", "file"]}
    content = {"application/json": {"schema": as_json}, "multipart/form-data": {"schema": as_form}}

    @app.post("/upload", openapi_extra={"requestBody": {"content": content, "required": True}})
    async def upload(request: Request):
        if request.headers["content-type"] == "application/json":
            return await request.json()
        async with request.form() as form:
            return [form["name"], form.getlist("keys[]"), (await form["file"].read()).decode()]

    wire = serve(app)
    schema = wire.tools()["upload"]["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (["name", "rows", "file", "keys"], ["name"])
    assert schema["properties"]["rows"]["description"] == "Required without file."
    assert wire.both("upload.POST", "upload", {"name": "a", "rows": [1]}).value == {"name": "a", "rows": [1]}
    given = {"name": "a", "keys": ["x", "y"], "file": {"base64": "eCx5"}}
    assert wire.tool("upload", given).value == ["a", ["x", "y"], "x,y"]
