"""A PUT beside a GET is an edit: what a model leaves out keeps its value."""

import asyncio
import copy
import json
from decimal import Decimal
from typing import Annotated, Any, Literal

import httpx2
import jsonschema
import pytest
from fastapi import BackgroundTasks, Body, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, SecretStr, create_model
from pydantic.alias_generators import to_camel

from fastapi_toa import ConfigurationError, tool
from tests.support.wire import JSON, record_requests, request, serve

TOKEN = "tok-0123456789abcdefghij"


class Settings(BaseModel):
    public: bool = True
    locked: bool = False
    theme: str | None = None


class Step(BaseModel):
    id: int | None = None
    text: str
    minutes: int = 0
    cost: float = 0
    api_token: str | None = None


class Recipe(BaseModel):
    name: str
    servings: int = 1
    note: str | None = "none yet"
    settings: Settings = Settings()
    steps: list[Step] = []
    labels: dict[str, str] = {}
    margin: int = 0
    share_token: str | None = None


class StoredRecipe(Recipe):
    id: int
    author: str = "ann"
    rank: int = 77123


SOUP = {
    "name": "Soup",
    "servings": 2,
    "note": "hot",
    "settings": {"public": False, "locked": True, "theme": "dark"},
    "steps": [
        {"id": 1, "text": "Chop", "minutes": 5, "cost": 1234.5, "api_token": TOKEN},
        {"id": 2, "text": "Boil", "minutes": 20, "cost": 6789.5, "api_token": None},
    ],
    "labels": {"course": "first", "db": "postgres://app:hunter2hunter2@db/app", "db_password": "open sesame"},
    "margin": 43219,
    "share_token": TOKEN[::-1],
}
HIDE = ["margin", "rank", "steps.cost"]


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


def pair(app, body, stored, answer=None, read=None, write=None, method="PUT"):
    """A write that notes what it is sent, beside a GET that gives `stored`."""
    sent = []

    @app.get("/it", response_model=answer)
    @tool(**read or {})
    def get_it():
        return stored

    @app.api_route("/it", methods=[method])
    @tool(**write or {})
    async def save(it: body, request: Request):
        sent.append(await request.json())

    return serve(app), sent


def test_fields_that_are_left_out_keep_their_values(recipes, db):
    outcome = recipes.tool("save", {"key": 1, "servings": 4, "settings": {"locked": False}})
    assert db[1] == SOUP | {"servings": 4, "settings": SOUP["settings"] | {"locked": False}}
    assert recipes.methods() == ["GET", "PUT"]
    assert outcome.value["servings"] == 4


def test_a_procedure_is_the_plain_put(recipes, db):
    recipes.procedure("recipes._key.PUT", {"key": 1, "name": "Soup"})
    assert (db[1]["steps"], recipes.methods()) == ([], ["PUT"])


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


@pytest.mark.parametrize(
    ("given", "detail"),
    [
        ('{"servings": 1}', "key: Field required"),
        ('{"key": "one"}', "since key is not valid"),
        ('{"key": 1, "servings": NaN}', "holds NaN"),
        ('{"key": 1, "labels": {"a": "\\ud800"}}', "surrogate"),
        ('{"key": 1, "settings": "{public"}', "not valid JSON"),
        ('{"key": 1, "settings": 5}', "settings: Input should be"),
        ('{"key": 1, "steps": [null, {"id": []}]}', "steps.0: Input should be"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_with_its_cause(recipes, db, given, detail):
    message = json.dumps(request("tools/call", {"name": "save", "arguments": "@"})).replace('"@"', given)
    assert detail in recipes.http.post("/mcp", content=message, headers=JSON).text
    assert db == {1: SOUP}


def test_a_record_that_is_not_there_is_written_as_given(recipes, db):
    assert recipes.tool("save", {"key": 2, "servings": 3}).problem["detail"] == "name: Field required"
    assert recipes.tool("save", {"key": 2, "name": "Stew"}).status == 200
    assert db[2] == Recipe(name="Stew").model_dump()


@pytest.mark.parametrize("status", [403, 429, 500])
def test_a_failed_read_lets_only_a_whole_record_through(recipes, db, status):
    db[1] = status
    given = SOUP | {"settings": {"public": True}, "steps": [{"text": "x", "api_token": None}]}
    problem = recipes.tool("save", {"key": 1} | {k: v for k, v in given.items() if k != "note"}).problem
    assert (problem["code"], problem["retry_after"], db[1]) == ("cannot_keep_fields", 7, status)
    assert problem["fields"] == ["note", "settings.locked", "settings.theme", "steps.cost"]
    assert str(status) in problem["detail"]
    assert "43219" not in json.dumps(problem)
    assert recipes.tool("save", {"key": 1} | SOUP).status == 200
    assert db[1] == SOUP


def test_a_refusal_that_echoes_the_body_shows_nothing_hidden(app, recipes):
    @app.exception_handler(RequestValidationError)
    def echo(request, error):
        return JSONResponse({"values": list(map(str, error.body.values())), "body": error.body}, 400)

    reply = recipes.tool_reply("save", {"key": 1, "servings": "many"})
    assert "many" in reply.text
    assert not any(secret in reply.text for secret in ("43219", "1234.5", TOKEN, TOKEN[::-1], "hunter2", "sesame"))


def test_a_patch_reads_only_to_merge_an_object(recipes, db):
    recipes.tool("patch", {"key": 1, "servings": 3, "note": "cold"})
    assert recipes.methods() == ["PATCH"]
    recipes.tool("patch", {"key": 1, "settings": {"locked": False}})
    assert recipes.methods() == ["PATCH", "GET", "PATCH"]
    assert db[1] == SOUP | {"servings": 3, "note": "cold", "settings": SOUP["settings"] | {"locked": False}}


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


class Page(BaseModel):
    title: str
    status: str = "draft"


PAGE = {"title": "Home", "status": "live"}


@pytest.mark.parametrize(
    "answer",
    [
        PAGE,
        {"data": PAGE},
        {"code": 0, "status": "ok", "data": PAGE},
        {"status": "ok", "page": PAGE, "meta": {"status": "fresh"}},
        {"data": {"id": "1", "type": "pages", "attributes": PAGE}},
        PAGE | {"id": 1, "data": {"title": "Other", "status": "gone"}, "parent": {"title": "Up", "status": "gone"}},
    ],
    ids=range(6),
)
def test_a_reader_with_no_model_may_answer_in_a_wrapper(app, answer):
    wire, sent = pair(app, Page, answer)
    wire.tool("save", {"title": "Start"})
    assert sent == [{"title": "Start", "status": "live"}]


@pytest.mark.parametrize("answer", [None, [PAGE], "text", {"code": 500, "data": None}, {"a": PAGE, "b": PAGE}], ids=str)
def test_an_answer_that_holds_no_record_is_a_failed_read(app, answer):
    wire, sent = pair(app, Page, answer)
    assert (wire.tool("save", {"title": "Start"}).problem["fields"], sent) == (["status"], [])


def test_middleware_may_wrap_a_declared_record(app):
    @app.middleware("http")
    async def wrap(request, call_next):
        response = await call_next(request)
        if request.method != "GET":
            return response
        body = b"".join([chunk async for chunk in response.body_iterator])
        return JSONResponse({"status": "ok", "data": json.loads(body)})

    wire, sent = pair(app, Page, PAGE, Page)
    wire.tool("save", {"title": "Start"})
    assert sent == [{"title": "Start", "status": "live"}]


def test_an_embedded_body_takes_a_bare_record(app):
    wire, sent = pair(app, Annotated[Page, Body(embed=True)], PAGE, Page)
    wire.tool("save", {"it": {"title": "Start"}})
    assert sent == [{"it": {"title": "Start", "status": "live"}}]


def test_the_records_names_may_be_aliases_of_the_bodys(app):
    class Part(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        part_name: str = ""

    class In(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        full_name: str
        shade: str = Field("", alias="colour")
        size: int = 0
        all_parts: list[Part] = []

    class Out(BaseModel):
        full_name: str
        shade: str = Field(serialization_alias="color")
        size: int = Field(serialization_alias="bigness")
        all_parts: list[dict]

    stored = {"full_name": "Al", "shade": "red", "size": 3, "all_parts": [{"part_name": "a"}]}
    wire, sent = pair(app, In, stored, Out)
    wire.tool("save", {"fullName": "Bo"})
    wire.tool("save", wire.tool("get_it").value | {"color": "red", "all_parts": [{"part_name": "b"}]})
    kept = {"fullName": "Al", "colour": "red", "size": 3}
    assert sent == [
        kept | {"fullName": "Bo", "allParts": [{"partName": "a"}]},
        kept | {"allParts": [{"partName": "b"}]},
    ]
    assert "may be reset" not in wire.tools()["save"]["description"]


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


@pytest.mark.parametrize("option", ["response_model_exclude_none", "response_model_exclude_defaults"])
def test_what_the_reader_leaves_out_as_null_or_default_is_kept(app, option):
    answer = create_model("Out", name=str, note=(str | None, None), owner=(int | None, None), size=(int, 5))
    app.get("/it", response_model=answer, **{option: True})(lambda: {"name": "a"})

    @app.put("/it")
    def save(it: create_model("In", name=str, note=(str | None, "new"), owner=int | None, size=(int, 1))):
        return it

    assert serve(app).tool("save", {"name": "b"}).value == {"name": "b", "note": None, "owner": None, "size": 5}


def test_a_function_that_serves_both_methods_is_not_its_own_reader(app):
    calls = []

    @app.api_route("/it", methods=["GET", "PUT"])
    def save(page: Page | None = None):
        calls.append(page)

    serve(app).tool("save_put", {"title": "Start"})
    assert calls == [Page(title="Start")]


def test_numbers_keep_their_digits(app):
    price, seen = "1234567.123456789012345678", []

    @app.get("/it")
    def read():
        text = f'{{"price": {price}, "ratio": {price}, "big": {2**70}, "name": "a"}}'
        return Response(text, media_type="application/json")

    @app.put("/it")
    async def save(it: create_model("It", price=Decimal, ratio=float, big=int, name=str), request: Request):
        seen.append((it.price, it.big, price in (await request.body()).decode().partition("ratio")[2]))

    wire = serve(app)
    wire.tool("save", {"name": "b"})
    wire.tool("save", {"name": "b", "price": float(price)})
    assert seen == [(Decimal(price), 2**70, True)] * 2


class Card(BaseModel):
    kind: Literal["card"]
    holder: str
    limit: int = 0
    last4: str


class Bank(BaseModel):
    kind: Literal["bank"]
    holder: str
    limit: list[int] = []
    iban: str


CARD = {"kind": "card", "holder": "Al", "limit": 5, "last4": "4242"}
Method = Annotated[Card | Bank, Field(discriminator="kind")]


@pytest.mark.parametrize("is_root", [False, True])
def test_a_unions_new_variant_keeps_the_fields_that_it_also_declares(app, is_root):
    body = Method if is_root else create_model("It", body=Method, size=(int, 0))
    inner = (lambda value: value) if is_root else lambda value: {"body": value}
    wire, sent = pair(app, body, inner(CARD), body)
    for given in ({"holder": "Bo"}, {"kind": "bank", "iban": "DE1"}):
        jsonschema.validate({"body": given}, wire.tools()["save"]["inputSchema"])
        assert wire.tool("save", {"body": given}).status == 200
    assert [each.get("body", each) for each in sent] == [
        CARD | {"holder": "Bo"},
        {"kind": "bank", "holder": "Al", "iban": "DE1"},
    ]


def test_a_recursive_model_merges_at_every_depth(app):
    class Node(BaseModel):
        name: str
        next: "Node | None" = None

    wire, sent = pair(app, Node, {"name": "a", "next": {"name": "b", "next": {"name": "c"}}}, Node)
    given = {"next": {"next": {"name": "d"}}}
    jsonschema.validate(given, wire.tools()["save"]["inputSchema"])
    wire.tool("save", given)
    assert sent == [{"name": "a", "next": {"name": "b", "next": {"name": "d", "next": None}}}]


def test_what_the_reader_cannot_supply_stays_required_or_is_named(app):
    body = create_model("In", name=str, pin=str, owner=int, hint=(str, ""), tags=(list[str], []), key=(str, ""))
    answer = create_model("Out", name=str, owner=Page, tags=list[Page], key=SecretStr)
    wire, sent = pair(app, body, {"name": "a", "owner": PAGE, "tags": [PAGE], "key": "k"}, answer)
    listed = wire.tools()["save"]
    assert listed["inputSchema"]["required"] == ["pin", "owner"]
    assert "may be reset unless you send them: hint, tags, key." in listed["description"]
    wire.tool("save", {"pin": "1", "owner": 2})
    assert sent == [{"name": "a", "pin": "1", "owner": 2}]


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


@pytest.mark.parametrize("kind", [dict[str, str], dict, Any, dict[str, dict[str, str]]], ids=str)
def test_a_patch_keeps_the_credentials_in_a_map_that_it_replaces(app, kind):
    def holding(members):
        return {"env": {"prod": members} if kind == dict[str, dict[str, str]] else members}

    body = create_model("It", name=(str, ""), env=(kind, None))
    stored = {"name": "a"} | holding({"HOST": "x", "PORT": "1", "DB_PASSWORD": "hunter2"})
    wire, sent = pair(app, body, stored, method="PATCH")
    wire.tool("save", holding({"HOST": "y"}))
    assert sent == [holding({"HOST": "y", "DB_PASSWORD": "hunter2"})]


@pytest.mark.parametrize(
    ("stored", "lost"),
    [
        ({"owner": {"id": 1}}, "owner"),
        ({"tags": [{"name": "a"}]}, "tags"),
        ({"email": "j***@example.com"}, "email"),
        ({"extra": {"password": "***"}}, "extra.password"),
    ],
    ids=str,
)
def test_a_value_that_turns_out_not_to_fit_is_not_dropped_in_silence(app, stored, lost):
    fields = {"owner": (int | None, None), "tags": (list[str], []), "email": (str, ""), "extra": (dict[str, Any], {})}
    wire, sent = pair(app, create_model("It", name=str, **fields), {"name": "a"} | stored)
    assert (wire.tool("save", {"name": "b"}).problem["fields"], sent) == ([lost], [])


def test_extra_fields_are_kept_but_not_the_servers_own(app):
    class Open(BaseModel, extra="allow"):
        name: str

    stored = {"id": 1, "name": "a", "color": "red", "body": {"x": 1}}
    wire, sent = pair(app, Open, stored, create_model("Out", __base__=Open, id=int, color=str))
    wire.tool("save", {"id": 1, "size": 2})
    assert wire.tool("save", {"body": {"name": "b"}}).status == 422
    assert sent == [{"name": "a", "color": "red", "body": {"x": 1}, "size": 2}]


def test_a_fixed_field_wins_over_the_stored_one(app):
    wire, sent = pair(app, Page, PAGE, write={"fixed": {"status": "draft"}})
    wire.tool("save", PAGE)
    assert wire.tool("save", {"status": "gone"}).status == 422
    assert sent == [{"title": "Home", "status": "draft"}]


def test_the_read_is_the_callers_with_the_query_that_both_take(app):
    seen = []

    @app.get("/pages/{slug}/")
    def read(request: Request, slug: str, lang: str = "en", site: int = 1, full: bool = False):
        seen.append((slug, request.url.query, request.headers["cache-control"], request.headers["authorization"]))
        return PAGE

    @app.put("/pages/{name}")
    def save(name: str, page: Page, lang: str = "en", site: int = 2, notify: bool = False): ...

    wire = serve(app, tools=["pages._name.PUT"])
    headers = {"authorization": "Bearer al", "cache-control": "max-age=60"}
    assert wire.tool("save", {"name": "home", "lang": "fr", "notify": True}, headers=headers).status == 200
    assert seen == [("home", "lang=fr&site=2", "no-cache", "Bearer al")]


def test_the_readers_fixed_values_hold(app):
    @app.get("/pages/{site}")
    @tool(fixed={"site": "ours", "view": "full"})
    def read(site: str, view: str):
        return {"title": f"{site} {view}", "status": "live"}

    @app.put("/pages/{site}")
    def save(site: str, page: Page):
        return page

    wire = serve(app)
    assert wire.tool("save", {"site": "ours"}).value["title"] == "ours full"
    assert wire.tool("save", {"site": "theirs"}).problem["code"] == "cannot_keep_fields"


def test_a_reader_that_asks_first_is_not_read_unasked(app):
    app.get("/it")(tool(confirm=True, name="read")(lambda: pytest.fail("read")))

    @app.put("/it")
    def put(page: Page): ...

    assert serve(app, secret_key="k" * 32).tool("put", {"title": "x"}).problem["code"] == "cannot_keep_fields"


def test_a_named_reader_serves_a_post_and_only_its_own_record(app):
    @app.get("/pages/self")
    def own():
        return PAGE | {"id": 1}

    @app.post("/pages/{page_id}/update")
    @tool(edit="pages.self.GET")
    def save(page_id: int, page: Page):
        return page

    wire = serve(app)
    assert wire.tool("save", {"page_id": 1, "title": "Start"}).value == {"title": "Start", "status": "live"}
    assert wire.tool("save", {"page_id": 2, "title": "Start"}).problem["code"] == "cannot_keep_fields"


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


@pytest.mark.parametrize(
    ("edit", "body", "cause"),
    [
        ("page.GET", Page, "nearest are: pages.GET"),
        ("it.PUT", Page, "no GET has that procedure name"),
        ("pages.GET", Page, "no object that shares a field"),
        ("pages._id.GET", Page, "needs the argument 'id'"),
        ("pages.GET", list[Page], "JSON object"),
        (True, Page, "no GET at this address"),
    ],
    ids=range(6),
)
def test_an_edit_that_cannot_work_fails_start_up(app, edit, body, cause):
    app.get("/pages", response_model=list[Page])(list)
    app.get("/pages/{id}")(lambda id: PAGE)

    @app.put("/it")
    @tool(edit=edit)
    def save(it: body): ...

    with pytest.raises(ConfigurationError, match=f"PUT /it.*{cause}"):
        serve(app).toa.refresh()


@pytest.mark.anyio
async def test_edits_of_one_record_run_in_turn(app):
    counts, entered = {"a": 0, "b": 0, "c": 0}, asyncio.Event()
    counted = create_model("Counts", **dict.fromkeys(counts, (int, 0)))

    async def transaction():
        pending = {}
        yield pending
        await asyncio.sleep(0.01)
        counts.update(pending)

    @app.get("/counts/{id}")
    async def read(id: int):
        if id == 2:
            await entered.wait()
        found = dict(counts)
        await asyncio.sleep(0.01)
        return found

    @app.put("/counts/{id}")
    async def save(id: int, given: counted, pending: Annotated[dict, Depends(transaction)]):
        entered.set()
        pending.update(given.model_dump() if id == 1 else {})

    @app.patch("/counts/{id}")
    async def patch(id: int, given: counted):
        counts.update(given.model_dump(exclude_unset=True))

    serve(app)
    calls = [
        ("save", {"id": 2}),
        ("save", {"id": 1, "a": 1}),
        ("patch", {"id": 1, "c": 3}),
        ("save", {"id": "1", "b": 2}),
    ]
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        posts = [request("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls]
        await asyncio.wait_for(asyncio.gather(*(client.post("/mcp", json=each) for each in posts)), 20)
    assert counts == {"a": 1, "b": 2, "c": 3}


@pytest.mark.anyio
async def test_a_background_task_does_not_hold_up_the_next_edit(app, monkeypatch):
    monkeypatch.setattr("fastapi_toa.tools.edit.lock.RELEASE_TIMEOUT", 0.02)
    second = asyncio.Event()
    app.get("/it")(lambda: PAGE)

    @app.put("/it")
    async def save(page: Page, tasks: BackgroundTasks):
        tasks.add_task(second.wait) if page.title == "first" else second.set()

    serve(app)
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client:
        posts = [request("tools/call", {"name": "save", "arguments": {"title": each}}) for each in ("first", "second")]
        replies = await asyncio.wait_for(asyncio.gather(*(client.post("/mcp", json=each) for each in posts)), 20)
    assert [reply.json()["result"]["isError"] for reply in replies] == [False, False]


@pytest.mark.parametrize(
    ("answer", "written"),
    [
        ({"status": "success", "message": "ok", "data": {"id": 1, "size": 2}}, [{"name": "b", "size": 2}]),
        ({"status": "error", "message": "The database is down", "data": None}, []),
        ({"status": "error", "msg": "The database is down", "trace": "a1"}, []),
    ],
)
def test_a_wrapper_is_not_taken_for_the_record_whose_fields_it_shares(app, answer, written):
    body = create_model("It", name=(str, ""), size=(int, 0), status=(str, "draft"), message=(str, ""))
    wire, sent = pair(app, body, answer)
    assert (wire.tool("save", {"name": "b"}).status, sent) == (200 if written else 409, written)


def test_an_id_that_a_host_wrote_as_a_float_still_names_its_member(recipes, db):
    recipes.tool("save", {"key": 1, "steps": [{"id": 1.0, "text": "Dice"}]})
    assert (db[1]["steps"][0]["cost"], db[1]["steps"][0]["api_token"]) == (1234.5, TOKEN)


def test_a_patch_with_no_reader_says_that_it_does_not_merge_an_object(app):
    @app.patch("/it")
    def save(recipe: Recipe): ...

    assert "reset the fields that you leave out of it" in serve(app).tools()["save"]["description"]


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
