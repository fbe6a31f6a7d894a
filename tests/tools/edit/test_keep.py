"""Which stored values an edit sends back, and in what form."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from fastapi import Body, Form, Request
from pydantic import BaseModel, Field, create_model

from fastapi_toa import tool
from tests.support.wire import serve
from tests.tools.edit.apps import pair

ID = "0a1b2c3d-0000-4000-8000-00000000abcd"


@pytest.mark.parametrize(
    ("kind", "stored", "sent_back"),
    [
        (float, "12.50", 12.5),
        (Decimal, "12.50", "12.50"),
        (int, "7", 7),
        (int, 7.0, 7.0),
        (bool, 0, False),
        (datetime, "2026-01-31T10:00:00", "2026-01-31T10:00:00"),
        (timedelta, 90.5, 90.5),
        (int, {"id": 3, "name": "Tea"}, 3),
        (list[int], [{"id": 3}, {"id": 4}], [3, 4]),
        (UUID, {"id": ID}, ID),
        (Annotated[str, Field(pattern="(?i)^a")], "Al", "Al"),
    ],
    ids=range(11),
)
def test_a_stored_value_goes_back_if_the_bodys_type_accepts_it(app, kind, stored, sent_back):
    wire, sent = pair(app, create_model("It", name=str, value=(kind, None)), {"name": "a", "value": stored})
    assert wire.tool("save", {"name": "b"}).status == 200
    assert sent == [{"name": "b", "value": sent_back}]


@pytest.mark.parametrize("is_optional", [True, False])
@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        (float, "12,50 €"),
        (int, 7.5),
        (str, 7),
        (datetime, "2026-01-31"),
        (date, "2026-01-31T00:00:00"),
        (UUID, "Tea"),
        (Literal["draft", "live"], "archived"),
        (Annotated[str, Field(min_length=1)], ""),
        (int, {"name": "Tea"}),
        (list[str], [{"id": ID, "name": "Tea"}]),
        (list[int], "1,2"),
        (dict[str, int], {"a": "many"}),
    ],
    ids=range(12),
)
def test_any_other_value_is_left_out_only_if_its_default_is_none(app, kind, stored, is_optional):
    body = create_model("It", name=str, value=(kind, None if is_optional else ...))
    wire, sent = pair(app, body, {"name": "a", "value": stored})
    problem = wire.tool("save", {"name": "b"}).problem
    if is_optional:
        assert sent == [{"name": "b"}]
    else:
        assert (problem["code"], problem["fields"][0][:5], sent) == ("cannot_keep_fields", "value", [])


@pytest.mark.parametrize("declared", [False, True])
def test_related_records_go_back_as_their_ids(app, declared):
    named = create_model("Named", id=int, name=str)
    line = create_model("Line", product_id=int, count=(int, 1))
    ids = {"category_id": (int, 1), "tagIds": (list[int], []), "country_ids": (list[int], [])}
    body = create_model("In", name=str, lines=(list[line], []), ownerId=(int | None, 1), **ids)
    related = {"category": named, "tags": list[named], "countries": list[named], "owner": named | None}
    response = create_model("Out", name=str, lines=list[create_model("L", product=named, count=int)], **related)
    tea = {"id": 3, "name": "Tea"}
    stored = {"name": "a", "category": tea, "tags": [tea], "countries": [], "owner": None}
    wire, sent = pair(app, body, stored | {"lines": [{"product": tea, "count": 2}]}, response if declared else None)
    assert "required" not in wire.tools()["save"]["inputSchema"]
    wire.tool("save", {"name": "b"})
    kept = {"category_id": 3, "tagIds": [3], "country_ids": [], "ownerId": None}
    assert sent == [{"name": "b", "lines": [{"product_id": 3, "count": 2}]} | kept]


def test_a_row_that_links_two_records_goes_back_as_the_linked_id(app):
    stored = {"name": "a", "members": [{"id": 1, "memberId": 41}, {"id": 2, "memberId": 42}]}
    wire, sent = pair(app, create_model("It", name=str, member_ids=(list[int], [])), stored)
    wire.tool("save", {"name": "b"})
    assert sent == [{"name": "b", "member_ids": [41, 42]}]


def test_a_name_does_not_go_back_as_an_id(app):
    wire, _ = pair(app, create_model("It", name=str, owner_id=(str, "")), {"name": "a", "owner": "Al"})
    assert wire.tool("save", {"name": "b"}).problem["fields"] == ["owner_id"]


def test_a_price_that_is_read_as_decimal_is_not_listed_as_required(app):
    body, response = create_model("In", name=str, price=(float, 0)), create_model("Out", name=str, price=Decimal)
    wire, sent = pair(app, body, {"name": "a", "price": Decimal("9.90")}, response)
    assert "required" not in wire.tools()["save"]["inputSchema"]
    wire.tool("save", {"name": "b"})
    assert sent == [{"name": "b", "price": 9.9}]


def test_a_field_that_is_read_in_another_format_is_required(app):
    body, response = create_model("In", name=str, due=datetime), create_model("Out", name=str, due=date)
    wire, _ = pair(app, body, {"name": "a", "due": date(2026, 1, 31)}, response)
    assert wire.tools()["save"]["inputSchema"]["required"] == ["due"]
    assert wire.tool("save", {"name": "b"}).problem["fields"] == ["due"]


def test_a_stored_null_is_sent_only_where_leaving_it_out_could_change_it(app):
    fields = {"none": (str | None, None), "other": (str | None, "x"), "never": (str, "x"), "inner": (dict, {})}
    wire, sent = pair(app, create_model("It", **fields), dict.fromkeys(fields) | {"inner": {"a": None}})
    wire.tool("save")
    assert sent == [{"other": None, "inner": {"a": None}}]


def test_a_withheld_field_keeps_its_value(app):
    body = create_model("It", name=str, access_control=(dict | None, None))
    app.get("/it")(lambda: {"name": "a", "access_control": {"read": ["al"]}})

    @app.put("/it")
    def save(it: body):
        return it

    assert serve(app).tool("save", {"name": "b"}).value == {"name": "b", "access_control": {"read": ["al"]}}


@pytest.mark.parametrize("given", [{"meta": None}, {"clear": ["meta"]}], ids=str)
def test_a_withheld_field_cannot_be_erased_with_the_object_around_it(app, given):
    @app.patch("/it")
    def save(it: create_model("It", meta=(create_model("Meta", acl=(list[str] | None, None)) | None, None))):
        pytest.fail("written")

    assert "may not change its field acl" in serve(app).tool("save", given).problem["detail"]


# Maps


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"labels": {"c": 3}}, {"a": 1, "b.c/d": {"x": 1, "y": 2}, "c": 3}),
        ({"labels": {"b.c/d": {"x": None}}}, {"a": 1, "b.c/d": {"x": None, "y": 2}}),
        ({"labels": {"a": {"new": 1}}}, {"a": {"new": 1}, "b.c/d": {"x": 1, "y": 2}}),
        ({"clear": ["labels.b.c/d"]}, {"a": 1}),
        ({"clear": ["labels.b.c/d.x", "labels.a", "labels.absent"]}, {"b.c/d": {"y": 2}}),
        ({"clear": ["labels"]}, None),
        ({"clear": ["labels"], "labels": {"c": 3}}, {"c": 3}),
    ],
    ids=range(7),
)
def test_a_map_merges_key_by_key_and_clear_removes_a_key(app, method, given, written):
    body = create_model("It", labels=(dict[str, Any] | None, None))
    wire, sent = pair(app, body, {"labels": {"a": 1, "b.c/d": {"x": 1, "y": 2}}}, method=method)
    wire.tool("save", given)
    assert sent == [{"labels": written}]


def test_null_for_a_key_that_takes_none_says_how_to_remove_the_key(recipes):
    assert "put its path in clear" in recipes.tool("save", {"key": 1, "labels": {"db": None}}).problem["detail"]


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_map_that_cannot_be_read_is_replaced_only_if_the_call_also_clears_it(app, method):
    body = create_model("It", name=(str, ""), labels=(dict[str, str] | None, None))
    wire, sent = pair(app, body, {"name": "a"}, create_model("Out", name=str), method=method)
    assert wire.tools()["save"]["description"].endswith("The keys of these maps cannot be changed: labels.")
    assert wire.tool("save", {"labels": {"a": "b"}}).problem["fields"] == ["labels"]
    assert wire.tool("save", {"clear": ["labels.a"]}).problem["fields"] == ["labels"]
    wire.tool("save", {"name": "a", "labels": {"a": "b"}, "clear": ["labels"]})
    assert sent == [{"name": "a", "labels": {"a": "b"}}]


PREFERENCES = {"theme": "dark", "editor": {"font": 12, "tabs": 4}}


@pytest.mark.parametrize("kind", [dict, dict[str, Any], Any], ids=str)
@pytest.mark.parametrize("wrapper", [None, {"code": 0}, {}], ids=str)
def test_a_free_form_body_is_merged(app, kind, wrapper):
    wire, sent = pair(app, Annotated[kind, Body()], PREFERENCES if wrapper is None else wrapper | {"data": PREFERENCES})
    wire.tool("save", {"body": {"editor": {"font": 14}, "font": 1}})
    wire.tool("save", {"clear": ["theme"]})
    assert sent == [PREFERENCES | {"editor": {"font": 14, "tabs": 4}, "font": 1}, {"editor": PREFERENCES["editor"]}]


@pytest.mark.parametrize(
    "response",
    [
        {"error": "not found"},
        {"code": 500, "data": None},
        {"data": {"a": 1}},
        {"config": PREFERENCES},
        [PREFERENCES],
        {"user": "al", "it": PREFERENCES},
    ],
    ids=str,
)
def test_a_free_form_body_is_not_written_if_its_record_is_unclear(app, response):
    wire, sent = pair(app, dict, response)
    assert wire.tool("save", {"body": {"theme": "light"}}).problem["fields"] == ["body"]
    wire.tool("save", {"body": {"theme": "light"}, "clear": ["body"]})
    assert sent == [{"theme": "light"}]


def test_a_free_form_patch_sends_only_the_named_keys(app):
    wire, sent = pair(app, dict, PREFERENCES, method="PATCH")
    wire.tool("save", {"body": {"editor": {"font": 14}}, "clear": ["theme"]})
    assert sent == [{"editor": {"font": 14, "tabs": 4}, "theme": None}]


def test_a_body_that_the_route_reads_itself_is_merged(app):
    app.get("/it")(lambda: PREFERENCES)

    @app.put("/it")
    @tool
    async def save(request: Request):
        return {"body": await request.json() if await request.body() else None}

    wire = serve(app)
    assert wire.tool("save", {"body": {"theme": "light"}}).value == {"body": PREFERENCES | {"theme": "light"}}
    assert wire.tool("save", {"clear": None, "lists": None}).value == {"body": None}


# Forms


class Profile(BaseModel):
    name: str
    active: bool = True
    price: Decimal = Decimal(0)
    tags: list[str] = []
    note: str | None = None
    motto: str | None = "none yet"


PROFILE = {"name": "Al", "active": False, "price": "1.50", "tags": ["a", "b"], "note": "hi", "motto": "go"}


@pytest.fixture
def profile(app):
    stored = dict(PROFILE)
    app.get("/profile")(lambda: stored)

    @app.post("/profile/edit")
    def update_profile(form: Annotated[Profile, Form()]):
        stored.update(form.model_dump(mode="json"))

    wire = serve(app)
    return (lambda given: wire.tool("update_profile", given)), stored


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({"name": "Bo"}, {"name": "Bo"}),
        ({"clear": ["note"]}, {"note": None}),
        ({"tags": ["a", "b"], "lists": "remove"}, {"tags": []}),
    ],
    ids=str,
)
def test_a_form_is_an_edit(profile, given, changed):
    update, stored = profile
    assert (update(given).status, stored) == (200, PROFILE | changed)


@pytest.mark.parametrize("empty", [None, ""])
def test_a_form_is_refused_where_an_empty_value_would_become_the_default(profile, empty):
    update, stored = profile
    assert "cannot be made empty" in update({"motto": empty}).problem["detail"]
    stored["motto"] = empty
    assert update({"name": "Bo"}).problem["fields"] == ["motto"]


@pytest.mark.parametrize("author", [{"id": 1, "tags": ["b"]}, {"id": 1}, [1], {"id": 1, "tags": "a"}], ids=str)
def test_an_object_that_the_body_does_not_take_may_be_sent_back_only_unchanged(app, author):
    stored = {"name": "a", "author": {"id": 1, "tags": ["a"]}}
    wire, sent = pair(app, create_model("It", name=str), stored)
    assert "author: cannot be changed" in wire.tool("save", {"author": author}).problem["detail"]
    wire.tool("save", stored | {"name": "b"})
    assert sent == [{"name": "b"}]


def test_a_map_that_is_listed_as_required_is_sent_whole(app):
    @app.patch("/it")
    def save(it: create_model("It", labels=dict[str, str])):
        return it

    assert serve(app).tool("save", {"labels": {"a": "b"}}).value == {"labels": {"a": "b"}}


def test_the_route_validates_the_keys_of_a_new_member(recipes, db):
    assert recipes.tool("save", {"key": 1, "steps": [{"text": "Taste", "mood": "calm"}]}).status == 200
    assert db[1]["steps"][0]["text"] == "Taste"
