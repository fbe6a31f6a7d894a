"""A PATCH sends only the given fields, and reads the record only when it must."""

from typing import Any

import pytest
from pydantic import create_model

from tests.tools.edit.apps import SOUP, pair


def test_a_patch_reads_only_to_merge_an_object(recipes, db):
    recipes.tool("patch", {"key": 1, "servings": 3, "note": "cold"})
    assert recipes.methods() == ["PATCH"]
    recipes.tool("patch", {"key": 1, "settings": {"locked": False}})
    assert recipes.methods() == ["PATCH", "GET", "PATCH"]
    assert db[1] == SOUP | {"servings": 3, "note": "cold", "settings": SOUP["settings"] | {"locked": False}}


@pytest.mark.parametrize("kind", [dict[str, str], dict, Any, dict[str, dict[str, str]]], ids=str)
def test_a_patch_keeps_the_credentials_in_a_map_that_it_replaces(app, kind):
    def holding(members):
        return {"env": {"prod": members} if kind == dict[str, dict[str, str]] else members}

    body = create_model("It", name=(str, ""), env=(kind, None))
    stored = {"name": "a"} | holding({"HOST": "x", "PORT": "1", "DB_PASSWORD": "hunter2"})
    wire, sent = pair(app, body, stored, method="PATCH")
    wire.tool("save", holding({"HOST": "y"}))
    assert sent == [holding({"HOST": "y", "DB_PASSWORD": "hunter2"})]
