"""A PATCH sends only the given fields, and reads the record only when it must."""

from typing import Any

import jsonschema
import pytest
from fastapi import Request
from pydantic import BaseModel, create_model

from tests.support.wire import record_requests, serve
from tests.tools.edit.apps import PAGE, SOUP, Page, Settings, pair


def test_a_patch_reads_only_to_merge_an_object(recipes, db):
    recipes.tool("patch", {"key": 1, "servings": 3, "note": "cold"})
    assert recipes.methods() == ["PATCH"]
    recipes.tool("patch", {"key": 1, "settings": {"locked": False}})
    assert recipes.methods() == ["PATCH", "GET", "PATCH"]
    assert db[1] == SOUP | {"servings": 3, "note": "cold", "settings": SOUP["settings"] | {"locked": False}}


@pytest.mark.parametrize("kind", [dict[str, str], dict, Any, dict[str, dict[str, str]]], ids=str)
def test_a_patch_merges_a_map(app, kind):
    def holding(members):
        return {"env": {"prod": members} if kind == dict[str, dict[str, str]] else members}

    body = create_model("It", name=(str, ""), env=(kind, None))
    stored = {"name": "a"} | holding({"HOST": "x", "PORT": "1", "DB_PASSWORD": "hunter2"})
    wire, sent = pair(app, body, stored, method="PATCH")
    wire.tool("save", holding({"HOST": "y"}))
    assert sent == [holding({"HOST": "y", "PORT": "1", "DB_PASSWORD": "hunter2"})]


def test_a_patch_does_not_read_to_clear_a_top_level_field(recipes, db):
    recipes.tool("patch", {"key": 1, "clear": ["note"]})
    assert (recipes.methods(), db[1]) == (["PATCH"], SOUP | {"note": None})


@pytest.mark.parametrize("hide", ["rows.cost", "*.cost", "**.cost"])
def test_a_patch_keeps_what_any_path_hides_in_a_list_that_it_replaces(app, hide):
    body = create_model("It", rows=(list[dict[str, int]], []))
    wire, sent = pair(app, body, {"rows": [{"id": 1, "cost": 70001}]}, read={"hide": [hide]}, method="PATCH")
    wire.tool("save", {"rows": [{"id": 1}]})
    assert sent == [{"rows": [{"id": 1, "cost": 70001}]}]


def test_a_patch_does_not_read_for_values_that_cannot_hold_a_secret(app):
    class Open(BaseModel, extra="allow"):
        sizes: list[int] = []
        pages: list[Page] = []

    seen = record_requests(app)
    wire, sent = pair(app, Open, {"id": 1, "sizes": [1]}, method="PATCH")
    wire.tool("save", {"sizes": [2], "pages": [PAGE], "color": "red"})
    assert [method for method, _, form in seen if form] == ["PATCH"]
    wire.tool("save", {"id": 1, "sizes": [3]})
    assert sent == [{"sizes": [2], "pages": [PAGE], "color": "red"}, {"sizes": [3]}]


@pytest.mark.parametrize("has_reader", [True, False])
def test_a_patch_requires_a_nested_field_only_if_it_cannot_read_the_field(app, has_reader):
    body = create_model("It", name=str, page=(Page | None, None))
    wire, _ = pair(app, body, {"name": "a", "page": PAGE}, body, write={"edit": has_reader}, method="PATCH")
    schema = jsonschema.Draft202012Validator(wire.tools()["save"]["inputSchema"])
    assert schema.is_valid({"name": "b", "page": PAGE})
    assert not schema.is_valid({"page": PAGE})
    assert schema.is_valid({"name": "b", "page": {"status": "draft"}}) == has_reader


def test_an_optional_body_with_no_fields_is_not_sent(app):
    @app.patch("/it")
    async def save(request: Request, settings: Settings | None = None):
        return {"body": (await request.body()).decode()}

    wire = serve(app)
    assert wire.tool("save").value == {"body": ""}
    assert wire.tool("save", {"locked": True}).value == {"body": '{"locked":true}'}


def test_a_required_body_with_no_fields_is_sent_empty(app):
    # The path and the body share a name, so the tool takes the body as one argument.
    @app.patch("/it/{theme}")
    async def save(theme: str, settings: Settings, request: Request):
        return {"body": await request.json()}

    assert serve(app).tool("save", {"theme": "dark", "body": {}}).value == {"body": {}}


def test_a_patch_reads_to_keep_a_value_that_is_sent_back_partly_hidden(app):
    stored = {"url": "postgres://app:hunter2hunter2@db/app"}
    wire, sent = pair(app, create_model("It", url=(str, "")), stored, method="PATCH")
    wire.tool("save", {"url": "postgres://app:[hidden]@db/app"})
    assert sent == [stored]


def test_a_patch_does_not_read_to_set_an_object_to_null(app):
    seen = record_requests(app)
    wire, sent = pair(app, create_model("It", page=(Page | None, None)), {"page": PAGE}, method="PATCH")
    wire.tool("save", {"page": None})
    assert ([method for method, _, form in seen if form], sent) == (["PATCH"], [{"page": None}])


def test_a_patch_keeps_a_credential_in_a_member_that_declares_no_fields(app):
    stored = {"rows": [{"id": "1", "password": "hunter2"}]}
    wire, sent = pair(app, create_model("It", rows=(list[dict[str, str]], [])), stored, method="PATCH")
    wire.tool("save", {"rows": [{"id": "1", "url": "x"}]})
    assert sent == [{"rows": [{"id": "1", "password": "hunter2", "url": "x"}]}]
