"""`hide` on maps, and under every alias of a field."""

import json

import pytest
from fastapi import HTTPException
from pydantic import AliasChoices, AliasPath, BaseModel, Field, RootModel

from fastapi_toa import tool
from tests.support.wire import serve


class User(BaseModel):
    name: str
    share_code: str


class Team(BaseModel):
    share_code: str
    members: dict[str, User]


class Tree(RootModel["User | dict[str, Tree]"]): ...


ANN = {"name": "Ann", "share_code": "s3cret"}


@pytest.mark.parametrize(
    ("model", "body", "path"),
    [
        (dict[str, User], {"a": ANN}, "share_code"),
        (dict[str, list[User]], {"a": [ANN]}, "share_code"),
        (list[dict[int, User | None]], [{1: ANN, 2: None}], "shareCode"),
        (dict[str, dict[str, User]], {"a": {"b": ANN}}, "share_code"),
        (dict[str, dict[str, User]], {"a": {"b": ANN}}, "*.share_code"),
        (dict[str, dict[str, str]], {"a": ANN}, "share_code"),
        (dict[str, dict], {"a": ANN}, "share_code"),
        (dict[str, Team], {"a": {"share_code": "open", "members": {"b": ANN}}}, "members.share_code"),
        (Tree, {"a": {"b": {"c": {"d": {"e": {"f": ANN}}}}}}, "share_code"),
    ],
    ids=range(9),
)
def test_a_path_passes_through_maps(app, model, body, path):
    app.get("/x", response_model=model)(tool(name="x", hide=[path])(lambda: body))
    wire = serve(app)
    assert wire.tool("x").value == json.loads(json.dumps(body).replace(', "share_code": "s3cret"', ""))


def test_a_path_still_names_a_key_of_a_map(app):
    app.get("/x", response_model=dict[str, User])(tool(name="x", hide=["bob"])(lambda: {"ann": ANN, "bob": ANN}))
    assert serve(app).tool("x").value == {"ann": ANN}


class Aliased(BaseModel):
    share_code: str = Field(validation_alias=AliasChoices("share_code", "link", AliasPath("sharing", "value")))


class Plain(BaseModel):
    share_code: str


@pytest.mark.parametrize("stored", [{"link": "s3cret"}, {"sharing": {"value": "s3cret"}}, "link='s3cret'"], ids=str)
@pytest.mark.parametrize(("request_model", "response_model"), [(Plain, Aliased), (Aliased, Plain)])
def test_an_error_hides_the_field_under_each_alias(app, stored, request_model, response_model):
    @app.post("/x")
    @tool(hide=["share_code"])
    def x(body: request_model) -> response_model:
        raise HTTPException(409, {"conflict": stored, "id": 41})

    problem = json.dumps(serve(app).tool("x", {"share_code": "new"}).problem)
    assert "41" in problem
    assert "s3cret" not in problem
