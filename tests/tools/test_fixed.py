"""fixed=: we supply the argument, and a model can neither set it nor learn its name."""

from enum import Enum
from typing import Annotated

import pytest
from fastapi import Query, Request
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, SecretStr

from fastapi_toa import tool
from tests.support.paths import FORMS, KEY
from tests.support.wire import serve


def test_a_fixed_argument_is_sent_and_never_listed(app):
    ran = []

    @app.get("/order")
    @tool(fixed={"per_page": 20})
    def order(per_page: int = 5, owner: str = "me"):
        ran.append((per_page, owner))

    wire = serve(app)
    assert list(wire.tools()["order"]["inputSchema"]["properties"]) == ["owner"]
    wire.tool("order", {"owner": "ann"})
    wire.procedure("order.GET", {"per_page": 99})
    for value in (20, 99, None):
        assert wire.tool("order", {"per_page": value}).problem["code"] == "invalid_arguments"
    assert "per_page" not in wire.tool_reply("order", {"other": 1}).text
    assert ran == [(20, "ann"), (99, "me")]


def test_any_place_and_any_value_that_json_can_hold(app):
    class Kind(Enum):
        BOOK = "book"

    class Item(BaseModel):
        name: str
        cost: int

    @app.post("/shelves/{shelf}")
    @tool(fixed={"shelf": 3, "page_size": 2, "cost": 0, "kind": Kind.BOOK, "key": SecretStr("s3cret")})
    def put(shelf: int, item: Item, kind: Kind, key: str, size: Annotated[int, Query(alias="page[size]")]):
        return [shelf, size, item.cost, kind, key == "s3cret"]

    wire = serve(app)
    assert wire.tools()["put"]["inputSchema"]["required"] == ["name"]
    assert wire.tool("put", {"name": "cup"}).value == [3, 2, 0, "book", True]


@pytest.mark.parametrize("name", ["userId", "user_id", "USER-ID", "owner", "auth"])
def test_an_extra_field_cannot_set_a_fixed_argument(app, name):
    class Note(BaseModel):
        model_config = ConfigDict(extra="allow", populate_by_name=True)
        owner: int = Field(validation_alias=AliasChoices("userId", AliasPath("auth", "id")))

    @app.post("/notes")
    @tool(fixed={"userId": 1}, fields=True)
    def save(note: Note):
        return note.model_dump()

    wire = serve(app)
    saved = wire.tool("save", {"colour": "red", "size": 2, "fields": ["owner", "colour"]}).value
    assert saved == {"owner": 1, "colour": "red"}
    assert wire.tool("save", {name: 2}).problem["code"] == "invalid_arguments"


@pytest.mark.parametrize("key", ["owner", "Owner", "owner[]", "owner[not]"])
def test_a_member_of_an_exploded_object_cannot_set_a_fixed_argument(app, key):
    filters = {"name": "filters", "in": "query", "style": "form", "explode": True, "schema": {"type": "object"}}

    @app.get("/notes", openapi_extra={"parameters": [filters]})
    @tool(fixed={"owner": "ann"})
    def notes(request: Request, owner: str):
        return dict(request.query_params)

    wire = serve(app)
    assert wire.tool("notes", {"filters": {"colour": "red"}}).value == {"colour": "red", "owner": "ann"}
    assert wire.tool("notes", {"filters": {key: "bob"}}).problem["code"] == "invalid_arguments"


def test_a_fixed_exploded_object_keeps_its_members(app):
    styled = {"in": "query", "style": "form", "explode": True, "schema": {"type": "object"}}

    @app.get("/notes", openapi_extra={"parameters": [styled | {"name": "within"}, styled | {"name": "filters"}]})
    @tool(fixed={"within": {"owner": "ann"}})
    def notes(request: Request):
        return request.query_params.getlist("owner")

    wire = serve(app)
    assert wire.tool("notes", {"filters": {"colour": "red"}}).value == ["ann"]
    assert wire.tool("notes", {"filters": {"owner": "bob"}}).problem["code"] == "invalid_arguments"


def test_a_refused_value_is_named_in_the_log_and_not_to_the_model(app, caplog):
    @app.get("/order")
    @tool(fixed={"per_page": 500})
    def order(per_page: Annotated[int, Query(le=100)], page: int = 1): ...

    wire = serve(app)
    alone, beside = (wire.tool("order", each).problem for each in ({}, {"page": "x"}))
    assert "per_page" not in str([alone, beside])
    assert "a value that the server sets was refused" in alone["detail"]
    assert [each["argument"] for each in beside["errors"]] == ["page"]
    assert "per_page" in caplog.text


@pytest.mark.parametrize(("id_", "confirm"), [("latest", False), ("..", False), ("a/b", False), ("..", True)])
def test_an_error_about_the_path_does_not_name_a_fixed_argument(app, id_, confirm):
    app.get("/{tenant}/notes/latest")(lambda tenant: "latest")

    @app.get("/{tenant}/notes/{id}")
    @tool(fixed={"tenant": "acme"}, confirm=confirm)
    def note(tenant: str, id: str): ...

    problem = serve(app, tools=None, secret_key=KEY).tool("note", {"id": id_}, meta=FORMS).problem
    assert (problem["code"], "tenant" in str(problem), "acme" in str(problem)) == ("invalid_arguments", False, False)
