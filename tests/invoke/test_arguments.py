"""Shapes in: each is checked against the REST request that it stands for."""

import base64
import datetime
import decimal
import enum
import json
import uuid
from typing import Annotated, Any, Literal

import pytest
from fastapi import (
    APIRouter,
    Body,
    Depends,
    FastAPI,
    File,
    Form,
    Header,
    Query,
    Request,
    Response,
    Security,
    UploadFile,
)
from fastapi.security import APIKeyQuery
from fastapi.testclient import TestClient
from pydantic import BaseModel, ConfigDict, Field
from starlette.routing import Match

from tests.support.wire import Wire, record_requests, serve


class Item(BaseModel):
    name: str
    note: str | None = "none given"


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Empty(BaseModel):
    pass


class Patch(BaseModel):
    note: str | None = None


class WithId(BaseModel):
    id: int


class Keywords(BaseModel):
    title: str
    default: int
    properties: dict[str, int]
    example: str = "e"
    ref: str = Field("r", alias="$ref")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


class Filters(BaseModel):
    limit: int = 10
    tags: list[str] = []


class Colour(enum.Enum):
    RED = "red"


class Kinds(BaseModel):
    colour: Colour
    day: datetime.date
    id: uuid.UUID
    price: decimal.Decimal
    pair: tuple[int, str]
    big: int
    either: int | str


KINDS = {
    "colour": "red",
    "day": "2026-02-28",
    "id": str(uuid.UUID(int=7)),
    "price": "0.10000000000000000001",
    "pair": [1, "a"],
    "big": 2**70 + 1,
    "either": "007",
}
TREE = {"label": "a", "children": [{"label": "b", "children": [{"label": "c"}]}]}
KEYWORDS = {"title": "t", "default": 1, "properties": {"a": 2}}
SHAPES = {}


def shape(route, arguments, url="/x", tool_arguments=None, **rest):
    """`arguments` must give the endpoint what the REST request to `url` gives it."""

    def register(endpoint):
        SHAPES[f"{endpoint.__name__}-{len(SHAPES)}"] = endpoint, route, arguments, tool_arguments, url, rest
        return endpoint

    return register


@shape("POST /x", TREE, json=TREE)
def recursive(tree: Tree):
    return tree


@shape("POST /x", {"body": [{"name": "a"}]}, json=[{"name": "a"}])
@shape("POST /x", {"body": []}, json=[])
def list_body(items: list[Item]):
    return items


@shape("POST /x", {"body": 0}, json=0)
def scalar_body(count: Annotated[int, Body()]):
    return count


@shape("POST /x", {"body": {"kind": "dog"}}, json={"kind": "dog"})
def union_body(pet: Annotated[Cat | Dog, Body(discriminator="kind")]):
    return type(pet).__name__


@shape("POST /x", {"body": {"a": [None]}}, json={"a": [None]})
@shape("POST /x", {"body": {}}, json={})
def free_form_body(data: dict[str, Any]):
    return data


@shape("POST /x", {"item": {"name": "a"}, "count": 2}, json={"item": {"name": "a"}, "count": 2})
def embedded(item: Item, count: Annotated[int, Body()]):
    return [item, count]


@shape("POST /x", {})
@shape("POST /x", {"name": "a"}, json={"name": "a"})
def optional_body(item: Item | None = None):
    return [item]


@shape("DELETE /x", {"name": "a", "note": None}, json={"name": "a", "note": None})
@shape("QUERY /x", {"name": "a"}, json={"name": "a"})
def body_on_an_unusual_method(item: Item):
    return item


@shape("POST /x", {}, json={})
def empty_object(nothing: Empty):
    return nothing


@shape("PATCH /x", {}, json={})
@shape("PATCH /x", {"note": None}, json={"note": None})
def null_against_absent(patch: Patch):
    return patch.model_dump(exclude_unset=True)


@shape("PUT /x/{id}", {"id": 1, "body": {"id": 2}}, "/x/1", json={"id": 2})
def one_name_in_path_and_body(id: int, thing: WithId):
    return [id, thing]


@shape("GET /x/{id}", {"id": 1, "query": {"id": 2, "n": 3}}, "/x/1?id=2&n=3")
def one_name_in_path_and_query(id: int, other: Annotated[int, Query(alias="id")], n: int):
    return [id, other, n]


@shape("POST /x", {"body": "q", "request_body": [1]}, "/x?body=q", json=[1])
def parameter_named_body(body: str, numbers: list[int]):
    return [body, numbers]


@shape("POST /x", {"name": "a"}, json={"name": "a"})
def model_named_body(body: Item):
    return body


@shape("POST /x", KEYWORDS | {"$ref": "x"}, tool_arguments=KEYWORDS | {"ref": "x"}, json=KEYWORDS | {"$ref": "x"})
def fields_named_like_keywords(fields: Keywords):
    return fields


@shape("POST /x", {"name": "a", "extra": [1]}, json={"name": "a", "extra": [1]})
def extras(thing: Open):
    return thing


@shape("GET /x", {"page[size]": 5, "page_size": 6}, "/x?page[size]=5&page_size=6", {"page_size_2": 5, "page_size": 6})
def aliases(size: Annotated[int, Query(alias="page[size]")], page_size: int):
    return [size, page_size]


@shape("GET /x", {"tag": ["a b", "c&d=e", ""], "on": False}, "/x?tag=a+b&tag=c%26d%3De&tag=&on=false")
@shape("GET /x", {"tag": None, "on": None})
def query_list(tag: Annotated[list[str] | None, Query()] = None, on: bool = True):
    return [tag, on]


@shape("GET /x", {"tags": []})
@shape("GET /x", {"limit": 3, "tags": ["a", "b"]}, "/x?limit=3&tags=a&tags=b")
def query_model(filters: Annotated[Filters, Query()]):
    return filters


@shape("GET /x/{org}", {"org": "o", "page": 2}, "/x/o?page=2")
def only_a_dependency_declares(place: Annotated[list, Depends(lambda org, page=1: [org, page])]):
    return place


@shape("GET /x", {"secret": 1}, "/x?secret=1")
def hidden_parameter(secret: Annotated[int, Query(include_in_schema=False)]):
    return secret


@shape("POST /x", KINDS, json=KINDS)
def many_types(kinds: Kinds):
    return repr(kinds)


@shape("GET /x/{big}", {"big": 2**70, "day": "2026-01-02", "colour": "red"}, f"/x/{2**70}?day=2026-01-02&colour=red")
def many_types_in_the_url(big: int, day: datetime.date, colour: Colour):
    return [big, day, colour]


@shape(
    "GET /x/{n:int}/{f:float}/{u:uuid}/{rest:path}",
    {"n": 1, "f": 1e-7, "u": KINDS["id"], "rest": "a/b c/?#"},
    f"/x/1/0.0000001/{KINDS['id']}/a/b c/%3F%23",
)
@shape("GET /x/{name}.{ext}", {"name": "a.b", "ext": "c"}, "/x/a.b.c")
def converters(request: Request):
    return request.path_params


@shape(
    "POST /x", {"name": "é &", "tags": ["a", "b"], "on": True}, data={"name": "é &", "tags": ["a", "b"], "on": "true"}
)
def form(name: Annotated[str, Form()], tags: Annotated[list[str], Form()], on: Annotated[bool, Form()]):
    return [name, tags, on]


@shape("POST /x", {"name": "a"}, data={"name": "a"})
def form_model(item: Annotated[Item, Form()]):
    return item


def as_file(content, **members):
    return {"base64": base64.b64encode(content).decode(), **members}


@shape(
    "POST /x",
    {
        "files": [as_file(b"\xff\r\n--", filename='é"\r\n.png', content_type="image/png"), as_file(b"", filename="b")],
        "raw": as_file(b"\x00"),
        "note": "hi",
    },
    data={"note": "hi"},
    files=[("files", ('é"\r\n.png', b"\xff\r\n--", "image/png")), ("files", ("b", b"")), ("raw", ("file", b"\x00"))],
)
def uploads(files: list[UploadFile], raw: Annotated[bytes, File()], note: Annotated[str, Form()]):
    return [[[file.filename, file.content_type, file.file.read().hex()] for file in files], raw.hex(), note]


class Profile(BaseModel):
    picture: UploadFile


@shape("POST /x", {"picture": as_file(b"\xff")}, files={"picture": b"\xff"})
def file_in_a_form_model(profile: Annotated[Profile, Form()]):
    return profile.picture.file.read().hex()


@shape("PUT /x", {"body": as_file(b"\xff\x00")}, content=b"\xff\x00", headers={"content-type": "image/png"})
def raw_bytes(data: Annotated[bytes, Body(media_type="image/png")], content_type: Annotated[str, Header()]):
    return [data.hex(), content_type]


@shape("PUT /x", {"body": "a,b\né"}, content="a,b\né", headers={"content-type": "text/csv"})
def text_body(text: Annotated[str, Body(media_type="text/csv")]):
    return text


@pytest.mark.parametrize("case", SHAPES.values(), ids=SHAPES)
def test_shape(app, case):
    endpoint, route, arguments, tool_arguments, url, rest = case
    method, path = route.split()
    app.add_api_route(path, endpoint, methods=[method])
    (operation,) = app.include_toa(tools=lambda operation: True).registry
    wire = Wire(TestClient(app))
    expected = wire.http.request(method, url, **rest)
    assert expected.status_code == 200
    tool_arguments = tool_arguments or arguments
    assert wire.procedure(operation.procedure, arguments).value == expected.json()
    assert wire.tool(endpoint.__name__, tool_arguments).value == expected.json()
    shown = wire.tools()[endpoint.__name__]["inputSchema"]
    assert shown["additionalProperties"] or tool_arguments.keys() <= shown["properties"].keys()


def test_schemas_keep_what_the_route_declares(app):
    for endpoint in (recursive, many_types, fields_named_like_keywords, uploads):
        app.post(f"/{endpoint.__name__}")(endpoint)
    schemas = {name: tool["inputSchema"] for name, tool in serve(app).tools().items()}
    assert schemas["recursive"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}
    assert schemas["many_types"]["properties"]["colour"]["enum"] == ["red"]
    assert schemas["many_types"]["properties"]["either"]["anyOf"] == [{"type": "integer"}, {"type": "string"}]
    assert list(schemas["fields_named_like_keywords"]["properties"]) == [
        "title",
        "default",
        "properties",
        "example",
        "ref",
    ]
    assert schemas["uploads"]["properties"]["files"]["items"]["required"] == ["base64"]


def test_openapi_extra_travels(app):
    body = {"required": True, "content": {"application/json": {"schema": Tree.model_json_schema()}}}

    @app.post("/x", openapi_extra={"requestBody": body, "description": "From the extra"})
    async def x(request: Request):
        return await request.json()

    wire = serve(app)
    assert wire.tools()["x"]["description"] == "From the extra"
    assert wire.both("x.POST", "x", TREE).value == TREE


def test_a_procedure_may_spell_out_query_and_body_and_a_tool_may_not(app):
    @app.post("/raw", dependencies=[Security(APIKeyQuery(name="key", auto_error=False))])
    async def raw(request: Request):
        return [request.url.query, request.headers.get("content-type"), (await request.body()).decode()]

    app.post("/item")(model_named_body)
    wire = serve(app)
    spelled = {"query": {"a": [1, 2]}, "body": {"b": None}}
    assert wire.procedure("raw.POST", spelled).value == ["a=1&a=2", "application/json", '{"b":null}']
    xml = {"body": as_file(b"<a/>", content_type="text/xml")}
    assert wire.procedure("raw.POST", xml).value == ["", "text/xml", "<a/>"]
    assert wire.procedure("item.POST", {"body": {"name": "a"}}).value["name"] == "a"
    assert "not both" in wire.procedure("item.POST", {"body": {}, "name": "a"}).problem["detail"]
    assert "is a credential" in wire.procedure("raw.POST", {"query": {"key": "k"}}).problem["detail"]
    assert "no arguments are accepted" in wire.tool("raw", spelled).problem["detail"]


def test_a_tool_decodes_json_strings_only_where_no_string_fits(app):
    @app.post("/x")
    def x(item: Item, numbers: list[int] | None, text: Annotated[str | list[int], Body()]):
        return [item.name, numbers, text]

    sent = {"item": json.dumps({"name": "a"}), "numbers": "[1]", "text": "[2]"}
    wire = serve(app)
    assert wire.tool("x", sent).value == ["a", [1], "[2]"]
    assert wire.procedure("x.POST", sent).status == 422


def test_header_arguments(app):
    @app.put("/x")
    def x(if_match: Annotated[str, Header()], x_role: Annotated[str, Header()] = "none"):
        return [if_match, x_role]

    wire = serve(app, header_arguments=["If-Match"])
    assert wire.procedure("x.PUT", {"if-match": '"v1"'}).value == ['"v1"', "none"]
    for name in ("if-match", "if-none-match", "if-unmodified-since"):
        assert "would be unconditional" in wire.procedure("x.PUT", headers={name: "*"}).problem["detail"]
    assert wire.tool("x", {"if_match": '"v1"'}).value == ['"v1"', "none"]
    assert list(wire.tools()["x"]["inputSchema"]["properties"]) == ["if_match"]
    assert "unknown argument" in wire.tool("x", {"if_match": "1", "x_role": "admin"}).problem["detail"]
    assert "not allowed in a header" in wire.tool("x", {"if_match": "1\r\nx-role: admin"}).problem["detail"]
    assert wire.tool("x").problem["errors"][0]["argument"] == "if_match"


def test_errors_name_the_arguments_as_the_caller_knows_them(app):
    @app.post("/x/{id}")
    def x(id: int, size: Annotated[int, Query(alias="page[size]")], items: list[Item], key: Annotated[str, Header()]):
        pass

    wire = serve(app)
    for outcome, size in [
        (wire.procedure("x._id.POST", {"id": "a", "body": [{}]}), "page[size]"),
        (wire.tool("x", {"id": "a", "body": [{}]}), "page_size"),
    ]:
        assert outcome.problem["code"] == "invalid_arguments"
        assert [(error["argument"], error["location"]) for error in outcome.problem["errors"]] == [
            ("id", ["id"]),
            (size, [size]),
            (None, ["header", "key"]),
            ("body", ["body", 0, "name"]),
        ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"nmae": "a"}, "nmae: unknown argument; the accepted arguments are upload, one, many"),
        ({"one": ["a", "b"]}, "one: takes one value"),
        ({"many": []}, "many: is an empty list"),
        ({"one": 1.10}, "one: must be a string, so put it in quotes"),
        ({"many": ["a"] * 20_000}, "The arguments for the path, query and headers are over 65536"),
        ({"many": [{"a": 1}]}, "many: must be text"),
        ({"upload": {"base64": "!"}}, "upload: has content that is not valid base64"),
        ({"upload": {"base64": None}}, "upload: has content that is not valid base64"),
        ({"upload": {"base64": "", "content_type": "a/b\r\nx: y"}}, "upload: has a content_type"),
    ],
)
def test_a_value_that_has_no_place_is_refused_before_anything_runs(app, arguments, cause):
    @app.post("/x")
    def x(upload: UploadFile, one: str = "", many: Annotated[list[str] | None, Query()] = None):
        pass

    seen = record_requests(app)
    assert serve(app).both("x.POST", "x", arguments).problem["detail"].startswith(cause)
    assert seen == []


class TestOwnRouteOrNone:
    @pytest.fixture
    def seen(self, app):
        app.get("/users/me", name="me")(lambda: "me")
        app.mount("/users/static", FastAPI())
        for name, path in [("user", "/users/{id}"), ("files", "/users/{id}/{rest:path}"), ("number", "/n/{id:int}")]:
            app.get(path, operation_id=name)(converters)
        app.get("/split/{a}-{b}", operation_id="split")(converters)
        return record_requests(app)

    @pytest.mark.parametrize("value", ["", None, [], {}, ".", "..", "a/b", "../admin", "/", "me"])
    def test_refused(self, app, seen, value):
        problem = serve(app).both("users._id.GET", "user", {"id": value}).problem
        assert (problem["code"], problem["errors"][0]["argument"], seen) == ("invalid_arguments", "id", [])

    @pytest.mark.parametrize(
        ("tool", "arguments"),
        [
            ("user", {}),
            ("files", {"id": "a", "rest": "x/../y"}),
            ("files", {"id": "static", "rest": "x"}),
            ("number", {"id": -1}),
            ("split", {"a": "x", "b": "y-z"}),
        ],
    )
    def test_refused_in_other_routes(self, app, seen, tool, arguments):
        assert (serve(app).tool(tool, arguments).status, seen) == (422, [])

    @pytest.mark.parametrize(
        "value", ["a?b=c", "a#b", "%2F", "%2e%2e", "a b", "a\\b", "ü", "...", "{id}", "a\nb", "Me"]
    )
    def test_any_other_text_arrives_unchanged(self, app, seen, value):
        assert serve(app).both("users._id.GET", "user", {"id": value}).value == {"id": value}

    def test_a_value_that_looks_like_the_root_path(self, app):
        app.get("/admin", name="admin")(lambda: "admin")
        app.get("/{org}/admin", operation_id="org")(converters)
        serve(app)
        wire = Wire(TestClient(app, root_path="/api"))
        assert wire.tool("org", {"org": "api"}).status == 422
        assert wire.tool("org", {"org": "apis"}).value == {"org": "apis"}

    def test_middleware_that_rewrites_the_path_or_method_is_no_way_round(self, app, seen):
        app.delete("/users/{id}", include_in_schema=False)(lambda id: Response("deleted"))

        @app.middleware("http")
        async def rewrite(request, call_next):
            request.scope["path"] = request.scope["path"].lower()
            request.scope["method"] = request.query_params.get("_method", request.method)
            return await call_next(request)

        wire = serve(app)
        assert wire.procedure("users._id.GET", {"id": "ME"}).status == 422
        assert wire.procedure("users._id.GET", {"id": "a", "query": {"_method": "DELETE"}}).status == 422
        assert wire.procedure("users._id.GET", {"id": "ABC"}).value == {"id": "abc"}

    def test_a_router_that_picks_by_header_is_no_way_round(self, app):
        class FirstVersion(APIRouter):
            def matches(self, scope):
                return (Match.NONE, {}) if (b"x-version", b"2") in scope["headers"] else super().matches(scope)

        first, second = FirstVersion(), APIRouter()
        first.get("/x", operation_id="x")(lambda: 1)
        second.get("/x", include_in_schema=False)(lambda: 2)
        app.include_router(first)
        app.include_router(second)
        wire = serve(app)
        assert wire.both("x.GET", "x").value == 1
        # FastAPI 0.136 never asks a router, so there the header changes nothing.
        goes_elsewhere = wire.http.get("/x", headers={"x-version": "2"}).json() == 2
        assert wire.both("x.GET", "x", headers={"x-version": "2"}).status == (422 if goes_elsewhere else 200)
