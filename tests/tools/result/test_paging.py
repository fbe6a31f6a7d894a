"""Results that fit: `pick`, `_page`, and the digits of a result that was cut."""

import itertools
import json
from decimal import Decimal

import jsonschema
import pytest
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from fastapi_toa import Limits, tool
from tests.support.paths import VERSIONS, result_in, send, use_engine
from tests.support.wire import messages_in, serve

PAGE = 1000
ROWS = [
    {"id": 1, "name": "Émile", "price": "10.50", "tags": ["a", "b"], "owner": {"age": 30}, "done": True},
    {"id": 2, "name": "bob", "price": "9", "tags": [], "owner": None, "done": False},
    {"id": 3, "name": "Carla", "price": "100", "tags": ["b"], "owner": {"age": 4.5}, "done": False},
]


class Route:
    """One tool with `pick`, which returns whatever it was last given."""

    def __init__(self, method="GET", page=PAGE, **options):
        app, self.runs, self.limit = FastAPI(), 0, page

        def answer():
            self.runs += 1
            return self.response

        app.api_route("/x", methods=[method])(tool(name="x", pick=True, **options)(answer))
        self.wire = serve(app, search=[], limits=Limits(tool_page_bytes=page))

    def __call__(self, response, fields=None, **pick):
        self.response = response
        result = self.wire.tool_result("x", {"fields": fields, "pick": pick})
        text = result["content"][0]["text"]
        assert len(text.encode()) <= self.limit
        if "structuredContent" in result and text.startswith("{"):
            assert json.loads(text) == result["structuredContent"]
        return json.loads(text) if "structuredContent" in result or result["isError"] else text


@pytest.fixture(scope="module")
def route():
    return Route()


def where(field, op, value):
    return [{"field": field, "op": op, "value": value}]


@pytest.mark.parametrize("pick", [{"where": where("price", "eq", 9)}, {"sort": "-id", "limit": 1}])
def test_an_empty_at_filters_the_list_inside_a_wrapper(route, pick):
    response = {"items": ROWS, "total": 3}
    result = route(response, at="", **pick)
    assert result == route(response, **pick)
    assert (len(result["items"]), result["_page"]["at"]) == (1, "items")


def test_an_empty_at_filters_a_map_of_records(route):
    result = route({row["name"]: row for row in ROWS}, at="", where=where("id", "eq", 2))
    assert result.keys() == {"bob", "_page"}


def test_a_pick_that_is_broken_json_text_names_the_cause(route):
    assert "not valid JSON" in route.wire.tool("x", {"pick": '{"limit": 1'}).problem["detail"]


def test_a_result_that_fits_is_whole_and_one_that_is_picked_says_so(route):
    assert route(ROWS) == route(ROWS, at=None, where=None, sort="", offset=None, limit="") == ROWS
    page = {"at": "", "total": 3, "matched": 3, "offset": 0, "returned": 1, "next_offset": 1}
    assert route(ROWS, limit=1) == {"result": ROWS[:1], "_page": page}
    assert route({"a": [1], "b": {"rows": ROWS}}, at="b.rows", offset=2) == {
        "a": [1],
        "b": {"rows": ROWS[2:]},
        "_page": page | {"at": "b.rows", "offset": 2, "next_offset": None},
    }
    assert route({"a": [1, 2, 3, 4], "b": {"rows": ROWS}}, limit=0)["_page"]["at"] == "b.rows"
    assert route({"a": [1], "b": ROWS}, ["a"], limit=5)["_page"]["at"] == "a"


@pytest.mark.parametrize(
    ("pick", "ids"),
    [
        ({"where": where("id", "eq", "2")}, [2]),
        ({"where": where("name", "eq", "Bob")}, []),
        ({"where": where("name", "contains", "éMI")}, [1]),
        ({"where": where("name", "lt", "D")}, [2, 3]),
        ({"where": where("price", "ge", 10.5)}, [1, 3]),
        ({"where": where("tags", "eq", "b")}, [1, 3]),
        ({"where": where("tags", "ne", "a")}, [2, 3]),
        ({"where": where("owner", "eq", None)}, [2]),
        ({"where": where("owner.age", "le", 4.5)}, [3]),
        ({"where": where("done", "eq", "true")}, [1]),
        ({"where": where("id", "eq", True)}, []),
        ({"where": where("done", "eq", False) + where("id", "gt", 2)}, [3]),
        ({"sort": "price"}, [2, 1, 3]),
        ({"sort": "owner.age"}, [3, 1, 2]),
        ({"sort": "-owner.age"}, [1, 3, 2]),
        ({"sort": "-done"}, [1, 2, 3]),
    ],
)
def test_where_and_sort_see_fields_that_are_not_kept(route, pick, ids):
    result = route(ROWS, ["id"], **pick)
    assert (result["result"], result["_page"]["matched"]) == ([{"id": each} for each in ids], len(ids))


@pytest.mark.parametrize(
    ("fields", "pick", "said"),
    [
        (["Name"], {}, "at the top are: rows, count"),
        (["rows.Name"], {}, "of 'rows' are: id, name, price"),
        (None, {"at": "Rows"}, "at the top are: rows, count"),
        (None, {"at": "rows.name"}, "'rows' is a list of 3"),
        (None, {"at": "rows.3"}, "'rows' is a list of 3"),
        (None, {"at": "count"}, "not a list, object or text"),
        (None, {"at": "rows.0.name", "sort": "a"}, "cannot be filtered or sorted"),
        (None, {"sort": "Id"}, "of each member are: id, name"),
        (None, {"where": where("owner.size", "eq", 1)}, "of 'owner' are: age"),
    ],
)
def test_a_path_that_matches_nothing(route, fields, pick, said):
    problem = route({"rows": ROWS, "count": 3}, fields, **pick)
    assert (problem["code"], said in problem["detail"]) == ("invalid_arguments", True), problem


def test_an_empty_list_matches_any_path(route):
    assert route([], ["name"], where=where("name", "eq", 1))["_page"]["matched"] == 0


@pytest.mark.parametrize(
    "pick",
    [
        {"offset": 1},
        {"limit": -1},
        {"limit": True},
        {"page": 2},
        {"at": ["a"]},
        {"where": "id = 1"},
        {"where": where("id", "like", 1)},
        {"where": where("id", "eq", [1])},
        {"where": where("id", "eq", 1) * 21},
    ],
)
def test_a_bad_pick_runs_nothing(route, pick):
    runs = route.runs
    assert (route(ROWS, **pick)["code"], route.runs) == ("invalid_arguments", runs)


def test_what_is_hidden_cannot_be_filtered_or_sorted_by():
    route, rows = Route(hide=["cost"]), [{"id": 1, "cost": 5, "password": "abc", "dsn": "x://a:abc@b"}]
    for pick in ({"sort": "cost"}, {"where": where("cost", "gt", 1)}, {"where": where("password", "contains", "a")}):
        assert route(rows, **pick)["code"] == "invalid_arguments"
    assert route(rows, where=where("dsn", "contains", "abc"))["_page"]["matched"] == 0


def test_a_write_is_cut_and_never_run_again():
    route = Route("POST")
    page = route(list(range(1000)))["_page"]
    assert ("next_offset" in page, page["total"], "did run" in page["note"]) == (False, 1000, True)
    assert (route([1, 2], at="", offset=1)["code"], route.runs) == ("invalid_arguments", 1)
    assert route({"id": 7}, ["Id"]) == {"id": 7}


def test_a_route_with_its_own_pagination(route):
    body = {"items": ROWS, "title": "Rows", "total": 50, "meta": {"nextCursor": "abc", "took": 2}}
    result = route(body, ["items.id"], limit=1)
    assert "its own pagination: see total, meta.nextCursor" in result.pop("_page")["note"]
    assert result == {"items": [{"id": 1}], "total": 50, "meta": {"nextCursor": "abc"}}
    assert route(body, ["title"]) == {"title": "Rows"}
    assert "note" not in route({"items": ROWS, "total": 3}, limit=1)["_page"]


def test_what_is_around_the_list_and_a_large_member_are_shortened(route):
    result = route({"about": "a" * 5000, "id": 7, "rows": [{"id": 1, "body": "b" * 9000}, {"id": 2}]})
    assert result["_page"]["shortened"] == ["about", "rows.0.body"]
    assert (len(result["about"]) < PAGE / 4, result["id"], [row["id"] for row in result["rows"]]) == (True, 7, [1])


def test_a_routes_own_page_member_stays(route):
    result = route({"_page": 3, "rows": ROWS}, limit=1)
    assert (result["_page"], result["__page"]["returned"]) == (3, 1)


def test_csv_is_rows_under_their_header(route):
    header = "id,name,note\r\n"
    lines = [f'{number},"Row, {number}","a ""b""\nc"\r\n' for number in range(100)]
    response = PlainTextResponse(header + "".join(lines), media_type="text/csv")
    texts, offset = [], 0
    while offset is not None:
        result = route(response, at="", offset=offset)
        assert result["result"].startswith(header)
        texts.append(result["result"].removeprefix(header))
        offset = result["_page"]["next_offset"]
    assert ("".join(texts), result["_page"]["total"]) == ("".join(lines), 100)
    picked = route(response, ["name"], where=where("id", "gt", 8), sort="-id", limit=2)
    assert (picked["result"], picked["_page"]["matched"]) == ('name\r\n"Row, 99"\r\n"Row, 98"\r\n', 91)
    assert "are: id, name, note" in route(response, ["Name"])["detail"]


def test_a_long_cell_is_reachable(route):
    response = PlainTextResponse(f'id,note\n1,"{"a" * 200_000}z"\n2,b', media_type="text/csv")
    result = route(response)
    assert (result["result"][:13], result["_page"]["shortened"]) == ("id,note\n1,aaa", ["0.note"])
    assert route(response, at="0.note", offset=199_999)["result"] == [{"id": "1", "note": "az"}]
    assert route(response, sort="-id", limit=1)["result"] == "id,note\n2,b"


def test_a_file_that_does_not_fit(route):
    assert route(Response(b"\xff" * PAGE, media_type="application/pdf"))["code"] == "result_too_large"
    route.response = Response(b"\xff" * 30, media_type="image/png")
    assert route.wire.tool_result("x")["content"][0]["type"] == "image"


def test_a_large_download_is_given_up_at_once(route):
    sent = []

    async def chunks():
        for number in range(200):
            sent.append(number)
            yield b"\xff" * 2**16

    problem = route(StreamingResponse(chunks(), media_type="application/zip"))
    assert (problem["code"], problem["content_type"], len(sent) < 10) == ("result_too_large", "application/zip", True)


def test_a_tool_that_is_not_paged_names_the_arguments_that_ask_for_less(app):
    app.get("/rows/{kind}")(tool(name="a", fields=True)(lambda kind, q="", limit="": ["x" * 500]))
    app.get("/all")(tool(name="b")(lambda: ["x" * 500]))
    app.post("/all")(tool(name="c")(lambda q="": ["x" * 500]))
    wire = serve(app, limits=Limits(tool_result_bytes=400))
    told = [wire.tool("a", {"kind": "k"}), wire.tool("b"), wire.tool("c")]
    assert [each.problem["detail"].removeprefix("The result is over the limit of 400 bytes. ") for each in told] == [
        "Ask for less with: limit, q, fields.",
        "This tool cannot ask for less.",
        "The operation did run.",
    ]


def test_the_output_schema_allows_a_page(app):
    class Row(BaseModel):
        id: int
        body: str

    rows = {str(number): {"id": number, "body": "x" * 700 * number} for number in range(5)}
    app.get("/map", response_model=dict[str, Row])(tool(name="map", pick=True)(lambda: rows))
    app.get("/list", response_model=list[Row])(tool(name="list", pick=True)(lambda: [*rows.values()]))
    wire = serve(app, limits=Limits(tool_page_bytes=PAGE))
    for (name, listed), pick in itertools.product(wire.tools().items(), [None, {"at": "", "offset": 4}, {"at": "3"}]):
        result = wire.tool_result(name, {"pick": pick})["structuredContent"]
        assert "_page" in result.keys() & listed["outputSchema"]["properties"].keys()
        jsonschema.validate(result, listed["outputSchema"])


@pytest.mark.parametrize("media_type", ["application/json", "application/jsonl"])
@pytest.mark.parametrize("arguments", [{}, {"fields": ["n"]}, {"pick": {"limit": 1}}])
@pytest.mark.parametrize("options", [{}, {"hide": ["cost"]}])
def test_numbers_keep_every_digit(app, media_type, arguments, options):
    numbers = "[1234567.123456789012345678,1.50,1E+400,1e-400,0.00000001,123456789012345678901234567890,0.1]"
    row = f'{{"n":{numbers},"cost":1,"password":"a"}}'
    body = f"[{row}]" if media_type == "application/json" else row
    app.get("/x")(tool(name="x", pick=True, **options)(lambda: Response(body, media_type=media_type)))
    assert serve(app).tool_reply("x", arguments).text.count(numbers) == 2


def test_numbers_are_compared_exactly(route):
    response = Response('[{"n":0.10000000000000000002},{"n":0.10000000000000000001}]', media_type="application/json")
    route(response)
    reply = route.wire.tool_reply("x", {"pick": {"sort": "n", "limit": 1}})
    rows = json.loads(reply.text, parse_float=Decimal)["result"]["structuredContent"]["result"]
    assert rows == [{"n": Decimal("0.10000000000000000001")}]


def test_a_routes_own_line_breaks_do_not_break_an_event_stream(app):
    app.get("/x")(tool(name="x")(lambda: Response(b"data: [1,\ndata: 2]\n\n", media_type="text/event-stream")))
    last = messages_in(serve(app).tool_reply("x", meta={"progressToken": 1}))[-1]
    assert last["result"]["structuredContent"] == {"result": [[1, 2]]}


texts = st.builds(lambda text, times: text * times, st.text('a"\\é😀\n', max_size=4), st.sampled_from([1, 30, 250]))
keys = st.sampled_from(["a", "b", "a.b", "0", "", '"a"', "result", "total", "cost", "password"])
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: (
        st.builds(lambda members, times: members * times, st.lists(inner, max_size=3), st.sampled_from([1, 1, 4]))
        | st.dictionaries(keys, inner, min_size=1)
        | st.integers(0, 150).map(lambda count: {f"key {number}": number for number in range(count)})
    ),
    max_leaves=6,
)


def shaped(value):
    """Written independently of the package's own hiding and masking."""
    if isinstance(value, list):
        return list(map(shaped, value))
    if not isinstance(value, dict):
        return value
    return {key: masked(each) if key == "password" else shaped(each) for key, each in value.items() if key != "cost"}


def masked(value):
    if isinstance(value, list):
        return list(map(masked, value))
    return "[hidden]" if value and isinstance(value, str) else shaped(value)


def reassemble(fetch, steps_of):
    """The whole result, from nothing but the pages and what `_page` says of them."""
    first = fetch(None)
    if not isinstance(first, dict) or "_page" not in first:
        return first
    root, read = {}, set()

    def part_in(result, steps):
        part = {key: each for key, each in result.items() if key != "_page"}
        part = part if steps_of.is_object else part["result"]
        for step in steps:
            part = part[0 if isinstance(step, int) else step]
        return part

    def read_all(at):
        read.add(at)
        steps, whole, offset, shortened = steps_of(at), None, 0, []
        while offset is not None:
            result = fetch({"at": at, "offset": offset})
            page, part = result["_page"], part_in(result, steps)
            assert (page["offset"], page["returned"], page["at"]) == (offset, len(part), at)
            whole = part if whole is None else whole | part if isinstance(part, dict) else whole + part
            shortened += page.get("shortened", [])
            offset = page["next_offset"]
        assert len(whole) == page["total"]
        holder, key = root, "root"
        for step in steps:
            holder, key = holder[key], step
        holder[key] = whole
        for path in shortened:
            if steps_of(path)[: len(steps)] == steps and path not in read:
                read_all(path)

    read_all("")
    return root["root"]


class Steps:
    """Resolves a path from `_page` against the whole result."""

    def __init__(self, value):
        self.is_object, self.known = isinstance(value, dict), {}
        self.note(value, ())

    def note(self, value, steps):
        self.known.setdefault(".".join(map(json.dumps, steps)), []).append(steps)
        self.known.setdefault(".".join(map(str, steps)), []).append(steps)
        for step in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            self.note(value[step], (*steps, step))

    def __call__(self, path):
        quoted = [steps for steps in self.known[path] if ".".join(map(json.dumps, steps)) == path]
        return (quoted or sorted(self.known[path], key=len))[0]


@pytest.fixture(scope="module")
def every_path():
    route = Route(hide=["**.cost"])
    with route.wire.http:
        yield route, itertools.cycle(itertools.product([False, True], [*VERSIONS, "batch"], [None, "call_read_tool"]))


@settings(max_examples=60)
@given(values)
def test_following_pages_gives_back_the_result_as_shaped_on_every_path(every_path, value):
    route, ways = every_path
    route.response = JSONResponse(value)

    def fetch(pick):
        engine, version, through = next(ways)
        params = {"name": through or "x", "arguments": {"pick": pick} | ({"name": "x"} if through else {})}
        result = result_in(send(use_engine(route.wire, engine), params, version))
        (text,) = (block["text"] for block in result["content"])
        assert (len(text.encode()) <= PAGE, result["isError"]) == (True, False), text
        shown = json.loads(text)
        assert result["structuredContent"] == (shown if isinstance(shown, dict) else {"result": shown})
        return shown

    assert reassemble(fetch, Steps(shaped(value))) == shaped(value)


@pytest.mark.parametrize(
    ("filename", "text", "picked"),
    [
        ("filename=a.CSV", "id,password\n1,s3cret\n2,s3cret\n", "id,password\n2,[hidden]\n"),
        (
            "filename*=UTF-8''%C3%A9.jsonl",
            '{"id": 1}\n{"id": 2, "password": "s3cret"}',
            [{"id": 2, "password": "[hidden]"}],
        ),
    ],
)
def test_plain_text_is_read_as_its_file_name_says(route, filename, text, picked):
    response = PlainTextResponse(text, headers={"content-disposition": f"attachment; {filename}"})
    assert route(response, where=[{"field": "id", "op": "eq", "value": 2}])["result"] == picked
    assert route.wire.procedure("x.GET").value == text


def test_a_text_that_is_not_what_its_file_name_says_stays_whole(route):
    headers = {"content-disposition": "attachment; filename=a.jsonl"}
    assert route(PlainTextResponse("1\nno JSON\n", headers=headers)) == "1\nno JSON\n"
