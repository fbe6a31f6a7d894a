"""A PUT beside a GET is an edit: what a model leaves out keeps its value."""

import json
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pytest
from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.alias_generators import to_camel

from tests.support.wire import JSON, request, serve
from tests.tools.edit.apps import PAGE, SOUP, Page, pair


def test_fields_that_are_left_out_keep_their_values(recipes, db):
    outcome = recipes.tool("save", {"key": 1, "servings": 4, "settings": {"locked": False}})
    assert db[1] == SOUP | {"servings": 4, "settings": SOUP["settings"] | {"locked": False}}
    assert recipes.methods() == ["GET", "PUT"]
    assert outcome.value["servings"] == 4


def test_a_procedure_is_the_plain_put(recipes, db):
    recipes.procedure("recipes._key.PUT", {"key": 1, "name": "Soup"})
    assert (db[1]["steps"], recipes.methods()) == ([], ["PUT"])


@pytest.mark.parametrize(
    ("given", "detail"),
    [
        ('{"servings": 1}', "key: Field required"),
        ('{"key": "one"}', "since key is not valid). Correct the arguments"),
        ('{"key": 1, "servings": NaN}', "holds NaN"),
        ('{"key": 1, "labels": {"a": "\\ud800"}}', "surrogate"),
        ('{"key": 1, "settings": "{public"}', "not valid JSON"),
        ('{"key": 1, "settings": 5}', "settings: Input should be"),
        ('{"key": 1, "steps": [null, {"id": []}]}', "steps.0: Input should be"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_with_its_cause(recipes, db, given, detail):
    message = json.dumps(request("tools/call", {"name": "save", "arguments": "@"})).replace('"@"', given)
    assert detail in recipes.http.post("/mcp", content=message, headers=JSON).text
    assert db == {1: SOUP}


def test_the_records_names_may_be_aliases_of_the_bodys(app):
    class Part(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        part_name: str = ""

    class In(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        full_name: str
        shade: str = Field("", alias="colour")
        size: int = 0
        all_parts: list[Part] = []

    class Out(BaseModel):
        full_name: str
        shade: str = Field(serialization_alias="color")
        size: int = Field(serialization_alias="bigness")
        all_parts: list[dict]

    stored = {"full_name": "Al", "shade": "red", "size": 3, "all_parts": [{"part_name": "a"}]}
    wire, sent = pair(app, In, stored, Out)
    wire.tool("save", {"fullName": "Bo"})
    wire.tool("save", wire.tool("get_it").value | {"color": "red", "all_parts": [{"part_name": "b"}]})
    kept = {"fullName": "Al", "colour": "red", "size": 3}
    assert sent == [
        kept | {"fullName": "Bo", "allParts": [{"partName": "a"}]},
        kept | {"allParts": [{"partName": "b"}]},
    ]
    assert "may be reset" not in wire.tools()["save"]["description"]


def test_numbers_keep_their_digits(app):
    price, seen = "1234567.123456789012345678", []

    @app.get("/it")
    def read():
        text = f'{{"price": {price}, "ratio": {price}, "big": {2**70}, "name": "a"}}'
        return Response(text, media_type="application/json")

    @app.put("/it")
    async def save(it: create_model("It", price=Decimal, ratio=float, big=int, name=str), request: Request):
        seen.append((it.price, it.big, price in (await request.body()).decode().partition("ratio")[2]))

    wire = serve(app)
    wire.tool("save", {"name": "b"})
    wire.tool("save", {"name": "b", "price": float(price)})
    assert seen == [(Decimal(price), 2**70, True)] * 2


class Card(BaseModel):
    kind: Literal["card"]
    holder: str
    limit: int = 0
    last4: str


class Bank(BaseModel):
    kind: Literal["bank"]
    holder: str
    limit: list[int] = []
    iban: str


CARD = {"kind": "card", "holder": "Al", "limit": 5, "last4": "4242"}
Method = Annotated[Card | Bank, Field(discriminator="kind")]


@pytest.mark.parametrize("is_root", [False, True])
def test_a_unions_new_variant_keeps_the_fields_that_it_also_declares(app, is_root):
    body = Method if is_root else create_model("It", body=Method, size=(int, 0))
    inner = (lambda value: value) if is_root else lambda value: {"body": value}
    wire, sent = pair(app, body, inner(CARD), body)
    for given in ({"holder": "Bo"}, {"kind": "bank", "iban": "DE1"}):
        jsonschema.validate({"body": given}, wire.tools()["save"]["inputSchema"])
        assert wire.tool("save", {"body": given}).status == 200
    assert [each.get("body", each) for each in sent] == [
        CARD | {"holder": "Bo"},
        {"kind": "bank", "holder": "Al", "iban": "DE1"},
    ]


class Post(BaseModel):
    kind: Literal["post"]
    speed: Literal["slow", "fast"] = "slow"


class Courier(BaseModel):
    kind: Literal["courier"]
    speed: Literal["fast", "same day"] = "fast"
    floor: int = 0


@pytest.mark.parametrize(("speed", "kept"), [("slow", {}), ("fast", {"speed": "fast"})])
def test_a_unions_new_variant_keeps_only_the_values_that_its_enum_allows(app, speed, kept):
    wire, sent = pair(app, Post | Courier, {"kind": "post", "speed": speed})
    wire.tool("save", {"body": {"kind": "courier"}})
    assert sent == [{"kind": "courier"} | kept]


def test_a_unions_same_variant_never_drops_a_value_that_it_cannot_keep(app):
    wire, sent = pair(app, Post | Courier, {"kind": "courier", "speed": "fast", "floor": [3]})
    problem = wire.tool("save", {"body": {"speed": "same day"}}).problem
    assert (problem["code"], problem["fields"], sent) == ("cannot_keep_fields", ["body.floor"], [])


def test_a_recursive_model_merges_at_every_depth(app):
    class Node(BaseModel):
        name: str
        next: "Node | None" = None

    wire, sent = pair(app, Node, {"name": "a", "next": {"name": "b", "next": {"name": "c"}}}, Node)
    given = {"next": {"next": {"name": "d"}}}
    jsonschema.validate(given, wire.tools()["save"]["inputSchema"])
    wire.tool("save", given)
    assert sent == [{"name": "a", "next": {"name": "b", "next": {"name": "d", "next": None}}}]


def test_extra_fields_are_kept_but_not_the_servers_own(app):
    class Open(BaseModel, extra="allow"):
        name: str

    stored = {"id": 1, "name": "a", "color": "red", "body": {"x": 1}}
    wire, sent = pair(app, Open, stored, create_model("Out", __base__=Open, id=int, color=str))
    wire.tool("save", {"id": 1, "size": 2})
    assert wire.tool("save", {"body": {"name": "b"}}).status == 422
    assert sent == [{"name": "a", "color": "red", "body": {"x": 1}, "size": 2}]


def test_a_fixed_field_wins_over_the_stored_one(app):
    wire, sent = pair(app, Page, PAGE, write={"fixed": {"status": "draft"}})
    wire.tool("save", PAGE)
    assert wire.tool("save", {"status": "gone"}).status == 422
    assert sent == [{"title": "Home", "status": "draft"}]


def test_null_for_a_required_field_keeps_its_value(app):
    wire, sent = pair(app, Page, PAGE, Page)
    wire.tool("save", {"title": None, "status": "draft"})
    assert sent == [{"title": "Home", "status": "draft"}]


def test_a_fixed_field_may_be_sent_back_under_the_records_name(app):
    body = create_model("It", title=str, site=(str, Field(alias="x-site")))
    wire, sent = pair(app, body, {"title": "Home", "x-site": "a"}, write={"fixed": {"x_site": "b"}})
    wire.tool("save", {"title": "Start", "x-site": "a"})
    assert wire.tool("save", {"x_site": "a"}).status == 422
    assert sent == [{"title": "Start", "x-site": "b"}]


def test_a_path_variable_in_the_record_is_not_written_as_an_extra_field(app):
    class Open(BaseModel, extra="allow"):
        title: str

    app.get("/pages/{slug}")(lambda slug: {"slug": slug, "title": "Home", "color": "red"})

    @app.put("/pages/{slug}")
    def save(slug: str, page: Open):
        return page

    assert serve(app).tool("save", {"slug": "home", "title": "Start"}).value == {"title": "Start", "color": "red"}


def test_a_fixed_field_does_not_stop_extra_fields_from_being_kept(app):
    class Open(Page, extra="allow"): ...

    wire, sent = pair(app, Open, PAGE | {"color": "red"}, write={"fixed": {"status": "draft"}})
    wire.tool("save", {"size": 2})
    assert sent == [{"title": "Home", "status": "draft", "color": "red", "size": 2}]


def test_a_field_beside_the_body_argument_is_refused(app):
    app.get("/pages/{title}")(lambda title: PAGE)

    @app.put("/pages/{title}")
    def save(title: str, page: Page): ...

    problem = serve(app).tool("save", {"title": "Home", "status": "draft", "body": {}}).problem
    assert problem["errors"][0]["argument"] == "status"
