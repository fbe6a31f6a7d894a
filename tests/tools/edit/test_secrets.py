"""An edit keeps hidden values, never shows them, and never writes a mask."""

import copy
import json
from typing import Any

import pytest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field, create_model

from fastapi_toa import tool
from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, SOUP, TOKEN, Page, pair

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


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


@pytest.mark.parametrize("name", ["save", "patch"])
def test_hidden_keeps_any_value_that_the_model_was_not_shown(recipes, db, name):
    given = {"margin": "[hidden]", "share_token": "[hidden]", "labels": {"db": "[hidden]", "db_password": "[hidden]"}}
    assert recipes.tool(name, {"key": 1, "servings": 3} | given).status == 200
    assert db[1] == SOUP | {"servings": 3}


@pytest.mark.parametrize(
    "given",
    [
        {"note": "[hidden]"},
        {"labels": {"copy": "[hidden]"}},
        {"share_token": "[hidden] 2"},
        {"labels": {"db": "postgres://app:[hidden]@elsewhere/app"}},
        {"labels": {"[hidden]": "x"}},
        {"steps": [{"id": 7, "text": "x", "api_token": "[hidden]"}]},
        {"key": 2, "name": "New", "note": "it was [hidden] before"},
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


def document(app, method="PUT", **stored):
    """An edit of a free-form `data` field."""
    return pair(app, create_model("It", data=(dict, {})), {"data": stored}, method=method)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
@pytest.mark.parametrize(
    ("text", "is_saved"),
    [
        ("div[hidden] { display: none }", True),
        ("input[type=password][hidden] {}", True),
        ("The moon was [hidden] by clouds. [cut: the rest]", True),
        ("DB_PASSWORD=[hidden]", False),
        ("a: 1\napi_key: [hidden]\n", False),
        ('{"token": "[hidden]"}', False),
        ("See postgres://app:[hidden]@db/app", False),
        ("It was a dark[cut: 5120 more characters]", False),
    ],
    ids=range(8),
)
def test_our_marks_are_refused_but_the_users_own_text_is_saved(app, method, text, is_saved):
    wire, sent = pair(app, Page, PAGE, method=method, write={"edit": False} if method == "POST" else {})
    status = wire.tool("save", PAGE | {"title": text}).status
    assert (status, sent) == ((200, [PAGE | {"title": text}]) if is_saved else (422, []))


def test_a_text_that_was_shortened_for_a_page_cannot_be_written_back(app):
    stored = {"title": "word " * 40_000, "status": "live", "tags": ["a"]}
    wire, sent = pair(app, Page, stored, read={"pick": True})
    shown = wire.tool("get_it").value
    start, _, mark = shown["title"].partition("[cut: ")
    assert (shown["_page"]["shortened"], mark) == (["title"], f"{200_000 - len(start)} more characters]")
    assert "shortened text" in wire.tool("save", {"title": shown["title"] + " more"}).problem["detail"]
    assert sent == []


def test_a_changed_text_may_not_keep_its_hidden_part(app):
    wire, sent = document(app, note=f"Use {JWT} to sign in")
    assert wire.tool("save", {"data": {"note": "Use [hidden] to log in"}}).status == 422
    assert sent == []


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize(
    "given",
    [
        {"data": {"env": [{"id": 1, "key": "GREETING", "value": "[hidden]"}]}},
        {"data": {"env": [{"id": 1, "key": "GREETING"}]}, "lists": "add"},
        {"data": {"one": {"key": "GREETING"}}},
        {"clear": ["data.one.key"]},
        {"text_edits": [{"field": "data.one.key", "old": "PASSWORD", "new": "HOST"}]},
        {"text_edits": [{"field": "data.file", "old": "PASSWORD", "new": "HOST"}]},
        {"text_edits": [{"field": "data.url", "old": "://", "new": " "}]},
        {"text_edits": [{"field": "data.url", "old": "@", "new": " "}]},
    ],
    ids=range(8),
)
def test_an_edit_that_would_uncover_a_hidden_value_is_refused(app, method, given):
    row = {"key": "DB_PASSWORD", "value": "hunter2hunter2"}
    texts = {"file": "A=1\nDB_PASSWORD=hunter2hunter2\n", "url": "postgres://app:hunter2hunter2@db/app"}
    wire, sent = document(app, method, env=[row | {"id": 1}], one=row, **texts)
    reply = wire.tool_reply("save", given)
    assert ("would uncover" in reply.text, "hunter2" in reply.text, sent) == (True, False, [])


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_renaming_a_secret_is_refused_only_if_its_value_would_show(app, method):
    body = create_model("Variable", key=(str, ""), value=(str, ""))
    wire, sent = pair(app, body, {"key": "DB_PASSWORD", "value": "hunter2hunter2"}, method=method)
    assert "would uncover" in wire.tool("save", {"key": "GREETING"}).problem["detail"]
    wire.tool("save", {"key": "OLD_PASSWORD"})
    wire.tool("save", {"key": "GREETING", "value": "hello"})
    assert [body["key"] for body in sent] == ["OLD_PASSWORD", "GREETING"]


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ({"key": "secrets", "value": {"db": "hunter2hunter2"}}, {"key": "notes"}),
        ({"key": "DB_PASSWORD", "value": "hunter2hunter2"}, {"clear": ["key"]}),
        ({"columns": ["user", "password"], "value": [["al", "hunter2hunter2"]]}, {"columns": ["user", "hobby"]}),
    ],
    ids=range(3),
)
@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_name_at_the_top_of_the_record_covers_whatever_it_names(app, stored, given, method):
    body = create_model("It", key=(str | None, None), columns=(list[str], None), value=(Any, None))
    wire, sent = pair(app, body, stored, method=method)
    assert ("would uncover" in wire.tool("save", given).problem["detail"], sent) == (True, [])


def test_a_value_that_is_hidden_for_where_the_response_has_it_does_not_block_an_edit(app):
    body = create_model("It", name=str, login=str)
    wire, sent = pair(app, body, {"id": 1, "name": "a", "credentials": {"login": TOKEN}})
    wire.tool("save", {"name": "b"})
    assert sent == [{"name": "b", "login": TOKEN}]


def test_a_strict_hosts_null_does_not_supply_a_members_secret(app):
    body = create_model("It", rows=list[create_model("Row", url=str, password=(str | None, None))])
    wire, sent = pair(app, body, {"rows": [{"url": "old", "password": "hunter2"}]})
    refused = wire.tool("save", {"rows": [{"url": "new", "password": None}], "clear": None})
    wire.tool("save", {"rows": [{"url": "new", "password": "mine"}], "clear": None})
    assert (refused.problem["fields"], sent) == (["rows.password"], [{"rows": [{"url": "new", "password": "mine"}]}])


@pytest.mark.parametrize(("method", "edit"), [("PUT", None), ("PATCH", None), ("PATCH", False)])
@pytest.mark.parametrize(
    "given",
    [{"keys": ["[hidden]"]}, {"keys": [], "rows": [{"url": "a", "password": "[hidden]"}]}],
    ids=["a member", "a member's field"],
)
def test_with_no_reader_hidden_cannot_stand_for_a_value_inside_a_field(app, method, edit, given):
    row = create_model("Row", url=str, password=(str | None, None))

    @app.api_route("/it", methods=[method])
    @tool(edit=edit)
    def save(it: create_model("It", keys=list[str], rows=(list[row], None))):
        pytest.fail("written")

    assert "[hidden]" in serve(app).tool("save", given).problem["detail"]


def test_a_key_cannot_be_cleared_in_a_map_that_the_app_masks_whole(app):
    wire, sent = pair(app, create_model("It", name=str, env=(dict | None, None)), {"name": "a", "env": "REDACTED"})
    assert (wire.tool("save", {"clear": ["env.A"]}).problem["fields"], sent) == (["env"], [])
