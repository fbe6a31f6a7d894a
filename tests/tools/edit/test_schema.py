"""The description and the input schema that a model sees."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pytest
from fastapi.responses import JSONResponse
from pydantic import Field, SecretStr, WithJsonSchema, create_model

from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, Page, Recipe, Settings, pair


def test_the_listing_says_what_is_kept(recipes):
    listed = recipes.tools()["save"]
    schema = listed["inputSchema"]
    assert "Omitted fields and map keys keep their values, hidden ones too." in listed["description"]
    assert "A list is replaced" in listed["description"]
    assert schema["required"] == ["key"]
    assert "default" not in schema["properties"]["servings"]
    jsonschema.validate({"key": 1, "settings": {"public": None}, "steps": [{"text": "x"}], "clear": None}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"key": 1, "steps": [{"minutes": 1}]}, schema)


def test_what_the_reader_cannot_supply_is_required_or_else_named(app):
    optional = {"hint": (str | None, None), "tags": (list[str], []), "key": (str, None)}
    body = create_model("In", name=str, pin=str, owner=int, **optional)
    answer = create_model("Out", name=str, owner=Page, tags=list[Page], key=SecretStr)
    wire, sent = pair(app, body, {"name": "a", "owner": PAGE, "tags": [PAGE], "key": "k"}, answer)
    listed = wire.tools()["save"]
    assert listed["inputSchema"]["required"] == ["pin", "owner", "tags"]
    assert "default" not in listed["inputSchema"]["properties"]["tags"]
    assert "hidden ones too, except that these cannot be read and may be reset: hint, key." in listed["description"]
    assert wire.tool("save", {"pin": "1"}).problem["fields"] == ["owner", "tags"]
    wire.tool("save", {"pin": "1", "owner": 2, "tags": []})
    assert sent == [{"name": "a", "pin": "1", "owner": 2, "tags": []}]


@pytest.mark.parametrize("why", ["no GET", "a list", "no field shared", "needs more"])
def test_a_put_with_no_reader_requires_each_field_that_it_would_reset(app, why):
    answer = {"a list": list[Page], "no field shared": Settings}.get(why, Page)
    read = (lambda lang: PAGE) if why == "needs more" else lambda: PAGE
    app.get("/other" if why == "no GET" else "/it", response_model=answer)(read)
    tags = (list[str] | None, Field(default_factory=list))

    @app.put("/it")
    def save(page: create_model("It", __base__=Page, note=(str | None, None), tags=tags)):
        return page

    wire = serve(app)
    listed = wire.tools()["save"]
    assert listed["inputSchema"]["required"] == ["title", "status", "tags"]
    assert listed["description"].endswith("replaces the whole record. These fields may be reset if omitted: note.")
    assert wire.tool("save", {"title": "Start"}).problem["fields"] == ["status", "tags"]
    assert wire.tool("save", {"status": "live", "tags": []}).problem["detail"] == "title: Field required"
    assert wire.tool("save", PAGE | {"tags": []}).value == PAGE | {"note": None, "tags": []}


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_edit_false_sends_a_write_as_it_is_given(app, method):
    body = create_model("It", __base__=Page, settings=(Settings, None), labels=(dict[str, str], None))
    wire, sent = pair(app, body, PAGE, write={"edit": False}, method=method)
    listed, given = wire.tools()["save"], {"title": "Start", "settings": {"locked": True}, "labels": {"a": "b"}}
    assert ("reset" in listed["description"], listed["inputSchema"]["required"]) == (True, ["title"])
    wire.tool("save", given)
    assert sent == [given]


@pytest.mark.parametrize(
    ("body", "note"),
    [
        (dict, "This replaces the whole record: any key that you omit may be reset."),
        (Page, "This replaces the whole record, so send every field."),
        (create_model("Whole", title=str), ""),
    ],
    ids=["free", "a default", "all required"],
)
def test_a_put_with_no_reader_says_so_only_if_that_matters(app, body, note):
    @app.put("/it")
    def save(it: body): ...

    assert serve(app).tools()["save"]["description"].removeprefix("Save").strip() == note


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
    body = create_model("In", title=str, **{f"f{n}": (int, None) for n in range(count)})
    wire, _ = pair(app, body, PAGE, Page)
    assert ending in wire.tools()["save"]["description"]


@pytest.mark.parametrize(("response", "warns"), [(None, True), (Recipe, False)])
def test_a_description_warns_if_the_reader_declares_no_fields(app, response, warns):
    wire, _ = pair(app, Recipe, PAGE, response)
    assert ("does not return when the record is read" in wire.tools()["save"]["description"]) == warns


def test_a_description_does_not_warn_of_a_fixed_field_that_cannot_be_read(app):
    wire, _ = pair(app, create_model("In", title=str, site=(str, "")), PAGE, Page, write={"fixed": {"site": "a"}})
    assert "may be reset" not in wire.tools()["save"]["description"]


def test_the_clear_argument_explains_what_it_does_to_nulls(recipes):
    assert "leaves that field unchanged" in recipes.tools()["save"]["inputSchema"]["properties"]["clear"]["description"]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"size": int, "kind": Literal["a", "b"], "price": Decimal, "day": date}, set()),
        ({"size": int | None}, {"clear"}),
        ({"sizes": dict[str, int]}, {"clear"}),
        ({"sizes": list[int]}, {"lists"}),
        ({"page": Page}, {"text_edits"}),
        ({"lists": list[str]}, {"lists_2", "text_edits"}),
    ],
    ids=range(6),
)
def test_an_edit_has_only_the_options_that_suit_its_body(app, fields, options):
    wire, _ = pair(app, create_model("It", **fields), {})
    assert wire.tools()["save"]["inputSchema"]["properties"].keys() - fields.keys() == options


def test_the_schema_allows_a_member_with_only_its_id(recipes):
    jsonschema.validate({"key": 1, "steps": [{"id": 2}], "lists": "remove"}, recipes.tools()["save"]["inputSchema"])


def test_the_fields_inside_all_of_become_optional_and_keep_their_types(app):
    parts = [{"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]} for name in "xy"]
    wire, _ = pair(app, create_model("It", point=Annotated[dict, WithJsonSchema({"allOf": parts})]), {})
    schema = jsonschema.Draft202012Validator(wire.tools()["save"]["inputSchema"])
    assert (schema.is_valid({"point": {"x": 1}}), schema.is_valid({"point": {"x": "a"}})) == (True, False)


def test_a_description_does_not_say_that_an_instruction_may_be_reset(app):
    wire, _ = pair(app, create_model("In", title=str, add_tags=(list[str], None)), PAGE, Page)
    assert "reset" not in wire.tools()["save"]["description"]


def test_a_response_model_counts_even_if_the_apps_response_class_wraps_it(app):
    class Wrapping(JSONResponse):
        def render(self, content):
            return super().render({"code": 0, "data": content})

    app.router.default_response_class = Wrapping
    wire, sent = pair(app, create_model("In", __base__=Page, hint=(str, "")), PAGE, Page)
    assert wire.tools()["save"]["inputSchema"]["required"] == ["hint"]
    wire.tool("save", {"hint": "x"})
    assert sent == [PAGE | {"hint": "x"}]


@pytest.mark.parametrize("method", ["PUT", "POST"])
def test_an_update_that_takes_its_fields_in_the_query_says_that_it_resets_them(app, method):
    @app.api_route("/it", methods=[method])
    def save(title: str, active: bool = True): ...

    assert serve(app).tools()["save"]["description"].endswith("Fields that you leave out may be reset.")
