"""The description and the input schema that a model sees."""

from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import Field, SecretStr, WithJsonSchema, create_model

from fastapi_toa import tool
from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, Page, Recipe, Settings, pair


def test_the_listing_says_what_is_kept(recipes):
    listed = recipes.tools()["save"]
    schema = listed["inputSchema"]
    assert "keep their values" in listed["description"]
    assert "A list is replaced" in listed["description"]
    assert schema["required"] == ["key"]
    assert "default" not in schema["properties"]["servings"]
    jsonschema.validate({"key": 1, "settings": {"public": None}, "steps": [{"text": "x"}], "clear": None}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"key": 1, "steps": [{"minutes": 1}]}, schema)


def test_what_the_reader_cannot_supply_stays_required_or_is_named(app):
    body = create_model("In", name=str, pin=str, owner=int, hint=(str, ""), tags=(list[str], []), key=(str, ""))
    answer = create_model("Out", name=str, owner=Page, tags=list[Page], key=SecretStr)
    wire, sent = pair(app, body, {"name": "a", "owner": PAGE, "tags": [PAGE], "key": "k"}, answer)
    listed = wire.tools()["save"]
    assert listed["inputSchema"]["required"] == ["pin", "owner"]
    assert "may be reset unless you send them: hint, tags, key." in listed["description"]
    wire.tool("save", {"pin": "1", "owner": 2})
    assert sent == [{"name": "a", "pin": "1", "owner": 2}]


@pytest.mark.parametrize("why", ["turned off", "no GET", "a list", "no field shared", "needs more"])
def test_any_other_put_is_as_in_rest_and_says_so(app, why):
    answer = {"a list": list[Page], "no field shared": Settings}.get(why, Page)
    read = (lambda lang: PAGE) if why == "needs more" else lambda: PAGE
    app.get("/other" if why == "no GET" else "/it", response_model=answer)(read)

    @app.put("/it")
    @tool(edit=False if why == "turned off" else None)
    def save(page: Page):
        return page

    wire = serve(app)
    listed = wire.tools()["save"]
    assert ("may be reset" in listed["description"], listed["inputSchema"]["required"]) == (True, ["title"])
    assert wire.tool("save", {"title": "Start"}).value["status"] == "draft"


@pytest.mark.parametrize(
    ("body", "warns"),
    [(dict, True), (create_model("Outer", page=Page), True), (create_model("Whole", title=str), False)],
    ids=["free", "nested", "all required"],
)
def test_only_a_put_that_can_reset_a_field_says_so(app, body, warns):
    @app.put("/it")
    def save(it: body): ...

    assert ("may be reset" in serve(app).tools()["save"]["description"]) == warns


def test_a_patch_with_no_reader_says_that_it_does_not_merge_an_object(app):
    @app.patch("/it")
    def save(recipe: Recipe): ...

    assert "reset the fields that you leave out of it" in serve(app).tools()["save"]["description"]


def test_an_optional_field_accepts_null_once_and_has_no_default(recipes):
    properties = recipes.tools()["save"]["inputSchema"]["properties"]
    assert properties["note"]["anyOf"] == [{"type": "string"}, {"type": "null"}]
    assert properties["servings"]["anyOf"] == [{"type": "integer"}, {"type": "null"}]


def test_an_optional_field_keeps_its_annotations(app):
    annotations = {"title": "Portions", "description": "How many", "deprecated": True, "examples": [2]}
    wire, _ = pair(app, create_model("It", size=(int, Field(1, **annotations))), {"size": 1})
    size = wire.tools()["save"]["inputSchema"]["properties"]["size"]
    assert size == {"anyOf": [{"type": "integer"}, {"type": "null"}]} | annotations


def test_a_nested_field_that_cannot_be_read_stays_required(app):
    body = create_model("In", name=str, login=create_model("Login", user=str, pin=str))
    response = create_model("Out", name=str, login=create_model("PublicLogin", user=str))
    wire, _ = pair(app, body, {}, response)
    schema = jsonschema.Draft202012Validator(wire.tools()["save"]["inputSchema"])
    assert schema.is_valid({"login": {"pin": "1"}})
    assert not any(map(schema.is_valid, [{}, {"login": {"user": "al"}}, {"login": {"pin": None}}]))


@pytest.mark.parametrize("has_reader", [True, False])
def test_a_secret_in_a_list_or_a_map_is_optional_if_it_can_be_kept(app, has_reader):
    row = create_model("Row", id=int, password=str)
    body = create_model("It", rows=(list[row], []), by_name=(dict[str, row], {}))
    wire, _ = pair(app, body, {}, body, write={"edit": has_reader}, method="PATCH" if has_reader else "PUT")
    schema = jsonschema.Draft202012Validator(wire.tools()["save"]["inputSchema"])
    assert schema.is_valid({"rows": [{"id": 1}], "by_name": {"a": {"id": 1}}}) == has_reader
    assert not schema.is_valid({"rows": [{"password": "x"}]})


@pytest.mark.parametrize(("count", "ending"), [(30, "f28, f29."), (32, "f28, f29, and 2 more.")])
def test_a_description_names_at_most_30_fields(app, count, ending):
    body = create_model("In", title=str, **{f"f{n}": (int, 0) for n in range(count)})
    wire, _ = pair(app, body, PAGE, Page)
    assert wire.tools()["save"]["description"].endswith(ending)


@pytest.mark.parametrize(("response", "warns"), [(None, True), (Page, False)])
def test_a_description_warns_if_the_reader_declares_no_fields(app, response, warns):
    wire, _ = pair(app, Page, PAGE, response)
    assert ("does not return when the record is read" in wire.tools()["save"]["description"]) == warns


def test_a_description_does_not_warn_of_a_fixed_field_that_cannot_be_read(app):
    wire, _ = pair(app, create_model("In", title=str, site=(str, "")), PAGE, Page, write={"fixed": {"site": "a"}})
    assert "may be reset" not in wire.tools()["save"]["description"]


def test_the_clear_argument_explains_what_it_does_to_nulls(recipes):
    assert "leaves that field unchanged" in recipes.tools()["save"]["inputSchema"]["properties"]["clear"]["description"]


def test_only_a_field_with_free_text_is_said_to_be_maskable(app):
    body = create_model("It", password=(str, ""), api_key=(Literal["own", "shared"], "own"), access_token=(int, 0))
    wire, _ = pair(app, body, {}, body)
    assert wire.tools()["save"]["description"].endswith("the app may erase it: password.")


def test_the_fields_inside_all_of_become_optional_and_keep_their_types(app):
    parts = [{"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]} for name in "xy"]
    wire, _ = pair(app, create_model("It", point=Annotated[dict, WithJsonSchema({"allOf": parts})]), {})
    schema = jsonschema.Draft202012Validator(wire.tools()["save"]["inputSchema"])
    assert (schema.is_valid({"point": {"x": 1}}), schema.is_valid({"point": {"x": "a"}})) == (True, False)
