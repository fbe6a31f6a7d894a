"""Setting a field to null, with or without the `clear` argument."""

import pytest
from pydantic import Field, create_model

from tests.support.wire import serve
from tests.tools.edit.apps import SOUP, Recipe, Settings, pair


@pytest.mark.parametrize("name", ["save", "patch"])
@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({"note": None}, {"note": None}),
        ({"note": None, "name": None, "settings": {"theme": None, "public": None}, "clear": None}, {}),
        ({"note": None, "clear": []}, {}),
        ({"note": None, "clear": ["note"]}, {"note": None}),
        ({"clear": '["settings.theme"]'}, {"settings": SOUP["settings"] | {"theme": None}}),
        ({"clear": ["steps.0.api_token"]}, {"steps": [SOUP["steps"][0] | {"api_token": None}, SOUP["steps"][1]]}),
        (
            {"steps": [{"id": 1, "text": "Dice", "minutes": None, "cost": None, "api_token": None}], "clear": None},
            {"steps": [SOUP["steps"][0] | {"text": "Dice"}]},
        ),
    ],
    ids=range(7),
)
def test_null_clears_unless_the_call_has_clear(recipes, db, name, given, changed):
    assert recipes.tool(name, {"key": 1} | given).status == 200
    assert db[1] == SOUP | changed


@pytest.mark.parametrize(
    "given",
    [{"clear": each} for each in (["name"], ["nope"], ["key"], [""], ["steps.5.id"], "note", [1], ["note." * 99])]
    + [{"clear": ["note"], "note": "cold"}],
    ids=range(9),
)
def test_clear_takes_only_fields_that_can_be_null(recipes, db, given):
    problem = recipes.tool("save", {"key": 1} | given).problem
    assert (problem["errors"][0]["argument"], db[1]) == ("clear", SOUP)


def test_a_patch_with_no_reader_has_clear_if_it_has_a_nullable_field(app):
    @app.patch("/a")
    def a(recipe: Recipe):
        return recipe.model_dump(exclude_unset=True)

    @app.patch("/b")
    def b(it: create_model("It", size=(int, 1))): ...

    wire = serve(app)
    given = {"name": "x", "note": None, "servings": None, "settings": {"public": None, "theme": None}}
    assert wire.tool("a", given | {"clear": None}).value == {"name": "x"}
    assert wire.tool("a", given | {"clear": ["note"]}).value == {"name": "x", "note": None}
    refused = wire.tool("a", given | {"clear": ["settings.theme"]}).problem
    assert refused["fields"] == ["settings.public", "settings.locked"]
    assert wire.tool("a", {"name": "x", "share_token": "[hidden]"}).value == {"name": "x"}
    assert "clear" not in wire.tools()["b"]["inputSchema"]["properties"]


def test_a_name_after_a_list_clears_that_field_of_every_item(recipes, db):
    assert recipes.tool("save", {"key": 1, "clear": ["steps.id"]}).status == 200
    assert db[1]["steps"] == [step | {"id": None} for step in SOUP["steps"]]


def test_an_index_clears_only_its_item(recipes, db):
    assert "no item at that index" in recipes.tool("save", {"key": 1, "clear": ["steps.2.id"]}).problem["detail"]
    recipes.tool("save", {"key": 1, "clear": ["steps.1.id"]})
    assert [step["id"] for step in db[1]["steps"]] == [1, None]


def test_clear_takes_at_most_200_paths(recipes):
    assert recipes.tool("save", {"key": 1, "clear": ["note"] * 200}).status == 200
    assert "at most 200 paths" in recipes.tool("save", {"key": 1, "clear": ["note"] * 201}).problem["detail"]


def test_a_path_may_start_with_the_name_of_the_body_argument(app):
    @app.get("/it/{name}")
    def read(name: str):
        return {"name": "a", "note": "x"}

    @app.put("/it/{name}")
    def save(name: str, it: create_model("It", name=str, note=(str | None, None)) | None = None):
        return it

    wire = serve(app)
    for path in ("body.note", "note"):
        assert wire.tool("save", {"name": "a", "body": {}, "clear": [path]}).value == {"name": "a", "note": None}
    for path in ("body", "other.note"):
        problem = wire.tool("save", {"name": "a", "body": {}, "clear": [path]}).problem
        assert "not a field that can be null" in problem["detail"]


def test_a_path_uses_the_tools_name_for_a_field(app):
    body = create_model("It", name=str, note=(str | None, Field(None, alias="x-note")))
    wire, sent = pair(app, body, {"name": "a", "x-note": "x"})
    wire.tool("save", {"clear": ["x_note"]})
    assert sent == [{"name": "a", "x-note": None}]


def test_a_fixed_field_cannot_be_cleared(app):
    body = create_model("It", owner=(str | None, None), note=(str | None, None))
    wire, sent = pair(app, body, {"note": "x"}, write={"fixed": {"owner": "al"}})
    assert "not a field that can be null" in wire.tool("save", {"clear": ["owner"]}).problem["detail"]
    assert sent == []


def test_a_withheld_flag_cannot_be_cleared(app):
    @app.patch("/it")
    def save(it: create_model("It", note=(str | None, None), show_secrets=(bool | None, None))): ...

    assert "not a field that can be null" in serve(app).tool("save", {"clear": ["show_secrets"]}).problem["detail"]


def test_null_in_a_map_is_a_value_even_with_clear(app):
    body = create_model("It", note=(str | None, None), limits=(dict[str, int | None], {}))
    wire, sent = pair(app, body, {"note": "x", "limits": {"cpu": 1}})
    wire.tool("save", {"limits": {"cpu": None}, "clear": None})
    assert sent == [{"note": "x", "limits": {"cpu": None}}]


def test_clearing_a_field_of_a_missing_object_does_not_create_the_object(app):
    body = create_model("It", name=str, settings=(Settings | None, None))
    wire, sent = pair(app, body, {"name": "a", "settings": None})
    wire.tool("save", {"clear": ["settings.theme"]})
    assert sent == [{"name": "a"}]


def test_without_a_record_a_list_must_be_sent_to_clear_a_field_in_it(recipes, db):
    problem = recipes.tool("save", {"key": 2, "name": "Stew", "clear": ["steps.id"]}).problem
    assert ("also send the whole value of that list" in problem["detail"], list(db)) == (True, [1])


def test_clearing_one_field_does_not_excuse_losing_another(app):
    body = create_model("It", name=str, owner=(int | None, 1), note=(str | None, None))
    wire, sent = pair(app, body, {"name": "a", "owner": {"name": "Al"}, "note": "x"})
    assert wire.tool("save", {"clear": ["note"]}).problem["fields"] == ["owner"]
    wire.tool("save", {"clear": ["owner"]})
    assert sent == [{"name": "a", "owner": None, "note": "x"}]
