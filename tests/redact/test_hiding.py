"""`hide` works even if a response does not have the shape that its route declares."""

import json
from typing import Any

import pytest
from fastapi import FastAPI, HTTPException
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fastapi_toa import tool
from tests.support.wire import serve

CODE = "kept-back"
RECORD = {"name": "Soup", "share_code": CODE}


class Recipe(BaseModel):
    name: str
    share_code: str


class Loose(BaseModel):
    """A wrapper also fits this model."""

    name: str | None = None
    share_code: str | None = None
    code: int | None = None
    data: dict | None = None


class Camel(Recipe):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Renamed(BaseModel):
    name: str
    share_code: str = Field(serialization_alias="sc")


class Page(BaseModel):
    items: list[Recipe]


def reply_to(response, model, hide, **options):
    app = FastAPI()
    app.get("/x", response_model=model)(tool(name="x", hide=hide, **options)(lambda: response))
    return serve(app).tool_reply("x").text


@pytest.mark.parametrize("model", [Recipe, Loose, Recipe | dict, dict[str, Any], None])
@pytest.mark.parametrize("output_schema", [True, False])
def test_under_a_wrapper(model, output_schema):
    for data in (RECORD, [{"record": RECORD}], json.dumps(RECORD), {"name": "Soup", "ShareCode": CODE}):
        response = JSONResponse({"code": 0, "data": data})
        sent = reply_to(response, model, ["share_code"], output_schema=output_schema)
        assert (CODE in sent, "Soup" in sent) == (False, True)


@pytest.mark.parametrize("model", [Page, None])
def test_a_wrapper_that_takes_the_place_of_a_field(model):
    sent = reply_to(JSONResponse({"data": [RECORD]}), model, ["items.share_code"], output_schema=False)
    assert (CODE in sent, "Soup" in sent) == (False, True)


def test_a_response_class_that_wraps_and_a_model_that_is_sent_by_name(app):
    class Wrapped(JSONResponse):
        def render(self, content):
            return super().render({"code": 0, "data": content})

    app.get("/a", response_model=Renamed, response_class=Wrapped)(tool(name="a", hide="share_code")(lambda: RECORD))
    app.get("/b", response_model=Renamed, response_model_by_alias=False)(tool(name="b", hide="sc")(lambda: RECORD))
    wire = serve(app)
    assert (wire.tool("a").value, wire.tool("b").value) == ({"code": 0, "data": {"name": "Soup"}}, {"name": "Soup"})


@pytest.mark.parametrize(
    ("model", "path", "key"),
    [(Camel, "shareCode", "share_code"), (Recipe, "share_code", "shareCode"), (Renamed, "sc", "share_code")],
)
def test_in_another_case_or_under_an_alias(model, path, key):
    sent = reply_to(JSONResponse({"name": "Soup", key: CODE}), model, [path])
    assert json.loads(sent)["result"]["structuredContent"] == {"name": "Soup"}


def test_a_member_that_middleware_adds_hides_no_declared_field():
    class Order(BaseModel):
        name: str
        recipe: Recipe
        extras: dict

    order = {"name": "Lunch", "recipe": RECORD, "extras": {"name": "a"}}
    shown = order | {"recipe": {"share_code": CODE}}
    for body, expected in [(order, shown), (order | {"trace": {"name": "b"}}, shown | {"extras": {}, "trace": {}})]:
        sent = reply_to(JSONResponse(body), Order, ["recipe.name"])
        assert json.loads(sent)["result"]["structuredContent"] == expected


@pytest.mark.parametrize("body", [[["Soup", CODE]], {"name": 5, "link": CODE}, CODE])
def test_a_result_that_does_not_fit_is_not_quoted_where_the_field_cannot_be_found(body):
    sent = reply_to(JSONResponse(body), Recipe, ["share_code"])
    assert ("result_does_not_fit" in sent, CODE in sent) == (True, False)


@pytest.mark.parametrize(
    "detail",
    [
        RECORD,
        [RECORD],
        {"message": f"Soup has the code {CODE}", "existing": {"shareCode": CODE}},
        json.dumps(RECORD),
        f"Conflicts with {RECORD}",
        f"Conflicts with {Recipe(**RECORD)!r}",
        f"Soup: Key (share_code)=({CODE}) already exists",
        f"Soup has { {'share_code': {'value': CODE}} }",
    ],
)
def test_in_any_refusal(app, detail):
    def refuse():
        raise HTTPException(409, detail)

    app.get("/a", response_model=Page)(tool(name="a", hide="items.share_code")(refuse))
    app.get("/b")(tool(name="b", hide="share_code")(lambda: PlainTextResponse(json.dumps(detail), 409)))
    wire = serve(app)
    for name in "ab":
        sent = wire.tool_reply(name).text
        assert (CODE in sent, "Soup" in sent) == (False, True)


@pytest.mark.parametrize(
    "response",
    [
        JSONResponse(RECORD, 201, {"location": f"/shared/{CODE}"}),
        JSONResponse({}, 200, {"link": f'</next?shareCode={CODE}&page=2>; rel="next"'}),
        RedirectResponse(f"/shared?share_code={CODE}&page=2"),
    ],
)
def test_in_an_address(response):
    sent = reply_to(response, None, ["share_code"], links=True)
    assert (CODE in sent, "[hidden]" in sent) == (False, True)


def test_with_no_model_a_path_that_matches_keeps_its_depth_but_for_a_wrapper():
    body = {"code": 0, "data": {"code": CODE}, "country": {"code": "NO"}}
    sent = reply_to(JSONResponse(body), None, ["code"])
    assert json.loads(sent)["result"]["structuredContent"] == {"data": {}, "country": {"code": "NO"}}
    assert CODE not in reply_to(JSONResponse({"wrapped": {"in": RECORD}}), None, ["share_code"])


def test_a_path_into_a_free_map_that_is_absent_hides_no_declared_field():
    class Tagged(BaseModel):
        name: str
        extras: dict | None = None

    sent = reply_to(JSONResponse({"name": "Soup"}), Tagged, ["extras.name"])
    assert json.loads(sent)["result"]["structuredContent"] == {"name": "Soup"}
