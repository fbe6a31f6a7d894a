"""Lists and objects reach a route as OpenAPI's styles write them, and files only as files."""

import tracemalloc
from typing import Annotated
from urllib.parse import unquote_plus

import pytest
from fastapi import Depends, File, Form, Header, Query, Request, Security, UploadFile
from fastapi.security import APIKeyQuery
from pydantic import BaseModel, BeforeValidator, Field

from tests.support.wire import record_requests, serve

LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}
ANYTHING = {"anyOf": [{"type": "string"}, {"type": "array", "items": {}}, {"type": "object"}]}
URLENCODED = "application/x-www-form-urlencoded"


def styled(app, place, schema=ANYTHING, **style):
    """A route that reads `c` itself, and answers with the text that it got."""
    extra = {"parameters": [{"name": "c", "in": place, "schema": schema, **style}]}
    if place == "form":
        model = {"type": "object", "properties": {"c": schema, "page": {"type": "integer"}}}
        extra = {"requestBody": {"content": {URLENCODED: {"schema": model, "encoding": {"c": style}}}}}

    async def x(request: Request):
        return {
            "query": unquote_plus(request.url.query),
            "path": request.path_params.get("c"),
            "header": request.headers.get("c"),
            "form": unquote_plus((await request.body()).decode()),
        }[place]

    app.post("/x/{c}" if place == "path" else "/x", openapi_extra=extra)(x)
    wire = serve(app, header_arguments=["c"])
    return lambda value: wire.both("x._c.POST" if place == "path" else "x.POST", "x", {"c": value})


IN_PAIRS = [
    ({"style": "form"}, "c=blue", "c=blue&c=black", "R=100&G=200"),
    ({"explode": False}, "c=blue", "c=blue,black", "c=R,100,G,200"),
    ({"style": "spaceDelimited"}, "c=blue", "c=blue black", "c=R 100 G 200"),
    ({"style": "pipeDelimited"}, "c=blue", "c=blue|black", "c=R|100|G|200"),
    ({"style": "pipeDelimited", "explode": True}, "c=blue", "c=blue&c=black", "R=100&G=200"),
    ({"style": "deepObject", "explode": True}, "c=blue", "c=blue&c=black", "c[R]=100&c[G]=200"),
]
SIMPLE = [({}, "blue", "blue,black", "R,100,G,200"), ({"explode": True}, "blue", "blue,black", "R=100,G=200")]
TABLE = [
    *((place, *row) for place in ("query", "form") for row in IN_PAIRS),
    *((place, *row) for place in ("path", "header") for row in SIMPLE),
    ("query", {}, "c=blue", "c=blue&c=black", "R=100&G=200"),
    ("query", {"content": {"application/json": {}}}, 'c="blue"', 'c=["blue","black"]', 'c={"R":100,"G":200}'),
    ("path", {"style": "label"}, ".blue", ".blue,black", ".R,100,G,200"),
    ("path", {"style": "label", "explode": True}, ".blue", ".blue.black", ".R=100.G=200"),
    ("path", {"style": "matrix"}, ";c=blue", ";c=blue,black", ";c=R,100,G,200"),
    ("path", {"style": "matrix", "explode": True}, ";c=blue", ";c=blue;c=black", ";R=100;G=200"),
]


@pytest.mark.parametrize(("place", "style", "text", "of_list", "of_object"), TABLE)
def test_each_style(app, place, style, text, of_list, of_object):
    call = styled(app, place, **style)
    assert [call(value).value for value in ("blue", LIST, OBJECT)] == [text, of_list, of_object]


@pytest.mark.parametrize(
    ("place", "style", "value", "cause"),
    [
        ("query", {"explode": False}, ["a,b"], "reads as a separator"),
        ("query", {"explode": False}, [], "is an empty list"),
        ("query", {"explode": False}, {"a": [1, 2]}, "one value for each key"),
        ("query", {"style": "deepObject"}, {"a][b": 1}, "reads as a separator"),
        ("query", {"style": "deepObject"}, {"a": {"b": 1}}, "must be a flat object"),
        ("form", {"style": "pipeDelimited"}, ["a|b"], "reads as a separator"),
        ("form", {"style": "form"}, {"page": 2}, "may not set page"),
        ("header", {"explode": True}, {"a=b": 1}, "reads as a separator"),
        ("header", {}, ["a\r\nb: c"], "not allowed in a header"),
        ("path", {}, ["a/b"], "must not contain '/'"),
        ("path", {}, {}, "a non-empty string"),
        ("path", {"style": "label"}, ".", "'.' or '..'"),
    ],
)
def test_a_value_that_a_style_cannot_carry_is_refused(app, place, style, value, cause):
    seen = record_requests(app)
    assert cause in styled(app, place, **style)(value).problem["detail"]
    assert seen == []


def test_an_exploded_object_sets_only_its_own_keys(app):
    closed = {"type": "object", "properties": {"size": {}}}
    extra = [{"name": name, "in": "query", "schema": schema} for name, schema in [("any", ANYTHING), ("box", closed)]]

    @app.get("/x", openapi_extra={"parameters": extra}, dependencies=[Security(APIKeyQuery(name="key"))])
    def x(page: int = 1):
        return page

    wire = serve(app)
    for arguments, cause in [
        ({"any": {"page": 2}}, "any: may not set page"),
        ({"any": {"key": "k"}}, "any: may not set key"),
        ({"box": {"admin": 1}}, "box: has no key admin; its keys are size"),
    ]:
        assert wire.both("x.GET", "x", arguments).problem["detail"] == cause


Commas = Annotated[list[int], BeforeValidator(lambda texts: texts[0].split(","))]
UNEXPLODED = {"name": "ids", "in": "query", "explode": False}


@pytest.mark.parametrize("where", ["schema", "extra", "own document"])
@pytest.mark.parametrize("path", ["/x", "/x/{other}"])
def test_a_parameter_that_fastapi_reads_is_unexploded_wherever_that_is_said(app, where, path):
    @app.get(path, openapi_extra={"parameters": [UNEXPLODED]} if where == "extra" else None)
    def x(
        request: Request,
        ids: Annotated[Commas, Query(json_schema_extra={"explode": False} if where == "schema" else None)],
        clash: Annotated[int, Query(alias="other")] = 0,
    ):
        return [ids, request.url.query]

    if where == "own document":
        app.openapi()["paths"][path]["get"]["parameters"][0]["explode"] = False
    wire = serve(app)
    given = {"ids": [1, 2, 3]}
    name, given = ("x.GET", given) if path == "/x" else ("x._other.GET", {"other": "a", "query": given})
    assert wire.both(name, "x", given).value == [[1, 2, 3], "ids=1,2,3"]
    assert list(wire.tools()["x"]["inputSchema"]["properties"]) in (["ids", "other"], ["other", "query"])


def test_a_list_that_fastapi_reads_is_still_repeated(app):
    @app.post("/x", openapi_extra={"parameters": [{"name": "Tag", "in": "header", "description": "Tags"}]})
    def x(tag: Annotated[list[str], Header()], ids: Annotated[Commas, Form(json_schema_extra={"explode": False})]):
        return [tag, ids]

    wire = serve(app, header_arguments=["tag"])
    assert wire.both("x.POST", "x", {"tag": ["a,b", "c"], "ids": [1, 2]}).value == [["a,b", "c"], [1, 2]]


@pytest.mark.parametrize("path", ["/x", "/x/{id}"])
@pytest.mark.parametrize(
    "annotation",
    [Annotated[kind, File()] for kind in (bytes, bytes | None, list[bytes], list[bytes] | None, UploadFile)],
)
def test_only_a_file_is_taken_as_a_file(app, annotation, path):
    @app.post(path)
    def x(file: annotation, clash: Annotated[str, Form(alias="id")] = ""):
        return "ran"

    wire = serve(app)

    def call(value):
        name, given = (
            ("x.POST", {"file": value}) if path == "/x" else ("x._id.POST", {"id": 1, "body": {"file": value}})
        )
        return wire.both(name, "x", given)

    assert call({"base64": "AA=="}).value == "ran"
    for value in ("pictures/x.png", 7, {"path": "x.png"}, {"base64": "AA==", "name": "x"}):
        assert "must be a file" in call(value).problem["detail"]
    assert call(["x.png"]).status == 422


class Signed(BaseModel):
    mark: bytes = Field(alias="v")
    scan: bytes = File(b"")


def plain(v: Annotated[bytes, Form()]):
    return v


def listed(values: Annotated[list[bytes] | None, Form(alias="v")], scan: Annotated[bytes, File()] = b""):
    return values[0]


def in_model(form: Annotated[Signed, Form()]):
    return form.mark


@pytest.mark.parametrize(("reader", "value"), [(plain, "é"), (listed, ["é"]), (in_model, "é")])
def test_bytes_of_a_form_that_are_no_file_are_text(app, reader, value):
    @app.post("/x")
    def x(read: Annotated[bytes, Depends(reader)]):
        return read.decode()

    wire = serve(app)
    assert wire.both("x.POST", "x", {"v": value}).value == wire.http.post("/x", data={"v": value}).json() == "é"
    listing = wire.tools()["x"]["inputSchema"]["properties"]
    assert [name for name, schema in listing.items() if "base64" in str(schema)] == ["scan"] * (reader is not plain)


def test_a_file_that_is_declared_by_hand_and_a_field_that_takes_either(app):
    picture = {"type": "string", "contentMediaType": "image/png"}
    model = {"properties": {"picture": picture, "either": {"anyOf": [picture, {"type": "string"}]}}}

    @app.post("/x", openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": model}}}})
    async def x(request: Request):
        async with request.form() as form:
            return {key: value if isinstance(value, str) else value.size for key, value in form.items()}

    wire = serve(app)
    assert "must be a file" in wire.both("x.POST", "x", {"picture": "x.png"}).problem["detail"]
    given = {"picture": {"base64": "AA=="}, "either": "x.png"}
    assert wire.both("x.POST", "x", given).value == {"picture": 1, "either": "x.png"}


@pytest.mark.parametrize(("name", "status"), [("q", 414), ("h", 414), ("f", 413), ("query", 414), ("body", 413)])
def test_a_list_far_past_the_limit_is_refused_before_it_is_written(app, name, status):
    @app.post("/x")
    def x(q: Annotated[list[int], Query()], h: Annotated[list[int], Header()], f: Annotated[list[int], Form()]):
        pass

    wire = serve(app, header_arguments=["h"])
    wire.tools()
    many = [0] * 200_000 if len(name) == 1 else {f"k{index}": [0] * 5000 for index in range(40)}
    tracemalloc.start()
    try:
        assert wire.procedure("x.POST", {name: many}).status == status
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * 1024 * 1024
