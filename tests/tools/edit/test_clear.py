"""Setting a field to null, with or without the `clear` argument."""

import pytest
from pydantic import create_model

from tests.support.wire import serve
from tests.tools.edit.apps import SOUP, Recipe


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
    assert wire.tool("a", given | {"clear": ["settings.theme"]}).value == {"name": "x", "settings": {"theme": None}}
    assert wire.tool("a", {"name": "[hidden]"}).status == 422
    assert "clear" not in wire.tools()["b"]["inputSchema"]["properties"]
