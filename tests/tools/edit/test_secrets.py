"""An edit keeps hidden values, never shows them, and never writes a mask."""

import copy
import json

import pytest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field, create_model

from fastapi_toa import tool
from tests.support.wire import serve
from tests.tools.edit.apps import SOUP, TOKEN, Page, pair


def test_the_write_hides_what_its_reader_hides(recipes):
    reply = recipes.tool_reply("save", {"key": 1})
    assert reply.json()["result"]["structuredContent"]["name"] == "Soup"
    assert not any(secret in reply.text for secret in ("43219", "1234.5", TOKEN, "hunter2"))


@pytest.mark.parametrize("name", ["save", "patch"])
def test_a_record_may_be_sent_back_as_it_was_shown(recipes, db, name):
    shown = recipes.tool("read", {"recipe_id": 1}).value
    assert shown["share_token"] == "[hidden]"
    assert recipes.tool(name, shown | {"key": 1, "servings": 3}).status == 200
    assert db[1] == SOUP | {"servings": 3}


@pytest.mark.parametrize("name", ["save", "patch"])
def test_secrets_follow_the_member_with_the_same_id(recipes, db, name):
    steps = [{"id": 2, "text": "Simmer"}, {"text": "Taste"}, {"id": "1", "text": "Dice"}, {"id": 9, "text": "Serve"}]
    assert recipes.tool(name, {"key": 1, "steps": steps}).status == 200
    assert [tuple(step.values()) for step in db[1]["steps"]] == [
        (2, "Simmer", 0, 6789.5, None),
        (None, "Taste", 0, 0, None),
        (1, "Dice", 0, 1234.5, TOKEN),
        (9, "Serve", 0, 0, None),
    ]


def test_a_list_with_secrets_and_no_ids_is_not_replaced_blindly(recipes, db):
    for step in db[1]["steps"]:
        step["id"] = None
    before = copy.deepcopy(db[1])
    problem = recipes.tool("save", {"key": 1, "steps": [{"text": "Dice"}]}).problem
    assert (problem["code"], problem["fields"]) == ("cannot_keep_fields", ["steps.cost", "steps.api_token"])
    assert db[1] == before
    assert recipes.tool("save", {"key": 1, "steps": [{"text": "Dice", "cost": 1, "api_token": None}]}).status == 200
    assert recipes.tool("save", {"key": 1, "steps": []}).value["steps"] == []


@pytest.mark.parametrize("key", ["id", "_id"])
def test_an_id_that_the_body_does_not_take_still_finds_its_member(app, key):
    body = create_model("It", rows=list[create_model("Row", url=str, password=(str, ""))])
    wire, sent = pair(app, body, {"rows": [{key: "a", "url": "old", "password": "hunter2"}]})
    assert wire.tool("save", {"rows": [{"url": "new"}]}).problem["fields"] == ["rows.password"]
    wire.tool("save", {"rows": [{"url": "other"}, {key: "a", "url": "new"}]})
    assert sent == [{"rows": [{"url": "other"}, {"url": "new", "password": "hunter2"}]}]


def test_a_free_map_is_replaced_but_for_its_credentials(recipes, db):
    recipes.tool("save", {"key": 1, "labels": {"season": "winter"}})
    assert db[1]["labels"] == {"season": "winter"} | {key: SOUP["labels"][key] for key in ("db", "db_password")}
    recipes.tool("save", {"key": 1, "labels": {"db": None, "db_password": "new"}})
    assert db[1]["labels"] == {"db_password": "new"}


@pytest.mark.parametrize(
    "given",
    [
        {"note": "[hidden]"},
        {"margin": "[hidden]"},
        {"share_token": "[hidden] 2"},
        {"labels": {"db": "postgres://app:[hidden]@elsewhere/app"}},
        {"labels": {"[hidden]": "x"}},
        {"steps": [{"id": 7, "text": "x", "api_token": "[hidden]"}]},
        {"key": 2, "name": "New", "share_token": "[hidden]"},
    ],
    ids=str,
)
def test_any_other_hidden_is_not_written(recipes, db, given):
    problem = recipes.tool("save", {"key": 1} | given).problem
    assert (problem["code"], db) == ("invalid_arguments", {1: SOUP})
    assert "[hidden]" in problem["detail"]


def test_a_member_that_the_body_does_not_take_cannot_be_changed_or_guessed(recipes, db):
    def refusal(**given):
        return json.dumps(recipes.tool("save", {"key": 1, "servings": 9} | given).problem)

    assert "author: cannot be changed" in refusal(author="bob")
    assert "id: cannot be changed" in refusal(id=True)
    assert "settings.pubilc: unknown field" in refusal(settings={"pubilc": True})
    assert refusal(rank=77123) == refusal(rank=1) == refusal(tank=1).replace("tank", "rank")
    assert db[1] == SOUP


def test_a_refusal_that_echoes_the_body_shows_nothing_hidden(app, recipes):
    @app.exception_handler(RequestValidationError)
    def echo(request, error):
        return JSONResponse({"values": list(map(str, error.body.values())), "body": error.body}, 400)

    reply = recipes.tool_reply("save", {"key": 1, "servings": "many"})
    assert "many" in reply.text
    assert not any(secret in reply.text for secret in ("43219", "1234.5", TOKEN, TOKEN[::-1], "hunter2", "sesame"))


def test_the_write_hides_a_field_that_its_reader_hides_under_another_name(app):
    out = create_model("Out", name=str, cost=(int, Field(serialization_alias="netPrice")))
    body = create_model("In", name=str, cost=(int, Field(0, alias="buy")))

    @app.get("/it")
    @tool(hide=["data.netPrice"])
    def read() -> create_model("Wrapper", data=out):
        return {"data": {"name": "a", "cost": 43219}}

    @app.put("/it")
    def save(it: body) -> body:
        assert it.cost == 43219
        return it

    assert serve(app).tool("save", {"name": "b"}).value == {"name": "b"}


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize("mask", ["***", "**********", "••••", "sk-****abcd", "<redacted>"])
def test_a_mask_is_never_written(app, mask, method):
    body = create_model("It", name=(str, ""), api_key=(str | None, None), about=(str, ""))
    wire, sent = pair(app, body, {"name": "a", "api_key": mask, "about": "***bold***"}, method=method)
    wire.tool("save", {"name": "b", "about": "***bold***"})
    wire.tool("save", {"name": "b", "about": "***bold***", "api_key": mask})
    assert sent == [{"name": "b", "about": "***bold***"}] * 2


def test_a_mask_is_left_out_only_once_the_model_knows_that_the_app_may_erase_it(app):
    body = create_model("It", name=str, password=(str | None, None), rating=(str, ""))
    wire, sent = pair(app, body, {"name": "a", "password": "***", "rating": "***"}, body)
    assert wire.tools()["save"]["description"].endswith("the app may erase it: password.")
    refused = wire.tool("save", {"name": "b"}).problem
    assert (refused["code"], refused["fields"], sent) == ("cannot_keep_fields", ["rating"], [])
    assert 'send "***" for it' in refused["detail"]
    wire.tool("save", {"name": "b", "rating": "good"})
    wire.tool("save", {"name": "b", "rating": "***", "password": "***"})
    assert sent == [{"name": "b", "rating": "good"}, {"name": "b"}]


def test_an_id_that_a_host_wrote_as_a_float_still_names_its_member(recipes, db):
    recipes.tool("save", {"key": 1, "steps": [{"id": 1.0, "text": "Dice"}]})
    assert (db[1]["steps"][0]["cost"], db[1]["steps"][0]["api_token"]) == (1234.5, TOKEN)


def test_a_rows_hidden_field_is_kept_when_only_the_reader_has_a_wrapper(app):
    row = create_model("Row", id=int, cost=(int, 0))
    body, db = create_model("It", rows=list[row]), {"rows": [{"id": 1, "cost": 70001}, {"id": 2, "cost": 70002}]}
    app.get("/it", response_model=create_model("Wrapper", code=int, data=body))(lambda: {"code": 0, "data": db})

    @app.put("/it")
    @tool(hide=["rows.cost"])
    def save(it: body):
        db.update(it.model_dump())

    assert serve(app).tool("save", {"rows": [{"id": 1}, {"id": 2, "cost": 5}]}).status == 200
    assert db == {"rows": [{"id": 1, "cost": 70001}, {"id": 2, "cost": 5}]}


@pytest.mark.parametrize("mask", ["***", "•••", "●●●", "REDACTED", "[redacted]", "(Masked)", "<hidden>"])
def test_each_spelling_of_a_mask_is_found_when_it_is_the_only_one(app, mask):
    wire, sent = pair(app, Page, {"title": "Home", "status": mask})
    problem = wire.tool("save", {"title": "Start"}).problem
    assert (problem["code"], problem["fields"], sent) == ("cannot_keep_fields", ["status"], [])
