"""A recipe app with a GET, a PUT and a PATCH, and its database."""

import copy

import pytest
from fastapi import HTTPException
from pydantic import create_model

from fastapi_toa import tool
from tests.support.wire import record_requests, serve
from tests.tools.edit.apps import HIDE, SOUP, Recipe, StoredRecipe


@pytest.fixture
def db():
    return {1: copy.deepcopy(SOUP)}


@pytest.fixture
def recipes(app, db):
    @app.get("/recipes/{recipe_id}")
    @tool(hide=HIDE)
    def read(recipe_id: int) -> StoredRecipe:
        if isinstance(db.get(recipe_id), int):
            raise HTTPException(db[recipe_id], "the margin is 43219", headers={"retry-after": "7"})
        if recipe_id not in db:
            raise HTTPException(404)
        return StoredRecipe(id=recipe_id, **db[recipe_id])

    @app.put("/recipes/{key}")
    def save(key: int, recipe: Recipe) -> StoredRecipe:
        db[key] = recipe.model_dump()
        return StoredRecipe(id=key, **db[key])

    @app.patch("/recipes/{key}")
    def patch(key: int, recipe: create_model("Changes", __base__=Recipe, name=(str, ""))) -> None:
        db[key] |= recipe.model_dump(include=recipe.model_fields_set)

    seen = record_requests(app)
    wire = serve(app)
    wire.methods = lambda: [method for method, _, form in seen if form]
    return wire
