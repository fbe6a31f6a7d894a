"""`lists` and `text_edits` change part of a list or a text."""

import copy

import pytest
from pydantic import create_model

from tests.tools.edit.apps import SOUP, pair

CHOP, BOIL = SOUP["steps"]
TASTE = {"id": None, "text": "Taste", "minutes": 0, "cost": 0, "api_token": None}
either_tool = pytest.mark.parametrize("name", ["save", "patch"])
either_method = pytest.mark.parametrize("method", ["PUT", "PATCH"])


@either_tool
@pytest.mark.parametrize(
    ("mode", "given", "steps"),
    [
        ("add", [{"text": "Taste"}], [CHOP, BOIL, TASTE]),
        (
            "add",
            [{"id": 1, "minutes": 9}, {"id": 3, "text": "Taste"}],
            [CHOP | {"minutes": 9}, BOIL, TASTE | {"id": 3}],
        ),
        ("add", [], [CHOP, BOIL]),
        ("remove", [{"id": 2}], [CHOP]),
        ("remove", [{"id": "1", "text": "Chop", "api_token": "[hidden]"}], [BOIL]),
        ("replace", [{"text": "Taste"}], [TASTE]),
        (None, [{"text": "Taste"}], [TASTE]),
    ],
    ids=range(7),
)
def test_members_match_by_id(recipes, db, name, mode, given, steps):
    assert recipes.tool(name, {"key": 1, "steps": given, "lists": mode}).status == 200
    assert db[1] == SOUP | {"steps": steps}


@either_method
@pytest.mark.parametrize(
    ("stored", "mode", "given", "written"),
    [
        (["a", "b"], "add", ["b", "c", "c"], ["a", "b", "c"]),
        (["a", "b", "a"], "remove", ["a"], ["b"]),
        ([1, True, "1"], "remove", [1.0], [True, "1"]),
        (None, "add", ["a"], ["a"]),
        ([{"x": 1, "y": [2]}, {"x": 2}], "remove", [{"y": [2], "x": 1}], [{"x": 2}]),
        ([{"url": "a", "password": "p1"}, {"url": "b"}], "remove", [{"url": "a"}], [{"url": "b"}]),
        ([{"url": "a", "password": "p1"}], "add", [{"url": "b"}], [{"url": "a", "password": "p1"}, {"url": "b"}]),
        ([{"id": 1, "tags": ["a"]}], "add", [{"id": 1, "tags": ["b"]}], [{"id": 1, "tags": ["a", "b"]}]),
    ],
    ids=range(8),
)
def test_other_members_match_by_equality(app, method, stored, mode, given, written):
    wire, sent = pair(app, create_model("It", data=dict), {"data": {"rows": stored, "other": [1]}}, method=method)
    wire.tool("save", {"data": {"rows": given}, "lists": mode})
    assert sent == [{"data": {"rows": written, "other": [1]}}]


@pytest.mark.parametrize(("mode", "given", "written"), [("add", [2, 3], [1, 2, 3]), ("remove", ["1"], [2])])
def test_a_list_of_ids_is_changed_through_its_records(app, mode, given, written):
    wire, sent = pair(app, create_model("It", tag_ids=(list[int], [])), {"id": 9, "tags": [{"id": 1}, {"id": 2}]})
    wire.tool("save", {"tag_ids": given, "lists": mode})
    assert sent == [{"tag_ids": written}]


@either_method
@pytest.mark.parametrize(
    ("stored", "given", "cause"),
    [
        ({"rows": ["a"]}, {"rows": ["b"], "lists": "remove"}, "rows.0: is not in the stored list"),
        ({"rows": None}, {"rows": ["b"], "lists": "remove"}, "is not in the stored list"),
        ({}, {"rows": ["b"], "lists": "add"}, "rows: cannot be read"),
        ({"rows": "REDACTED"}, {"rows": ["b"], "lists": "add"}, "rows: cannot be read"),
        ({"costs": ["a"]}, {"costs": ["a"], "lists": "remove"}, "costs: cannot be read"),
        ({"rows": [{"id": 1, "a": 1}, {"id": 1}]}, {"rows": [{"id": 1}], "lists": "remove"}, "several different"),
        ({"rows": [{"id": 1}]}, {"rows": [{"id": 1, "a": 1}, {"id": 1, "b": 2}], "lists": "add"}, "same id as"),
        ({"rows": ["a"]}, {"rows": ["b"], "lists": "append"}, 'must be "replace", "add" or "remove"'),
    ],
    ids=range(8),
)
def test_a_list_that_cannot_be_changed_as_asked_is_refused(app, method, stored, given, cause):
    body = create_model("It", name=(str, ""), rows=(list, None), costs=(list, None))
    wire, sent = pair(app, body, {"name": "a"} | stored, read={"hide": ["costs"]}, method=method)
    assert (cause in wire.tool("save", given).problem["detail"], sent) == (True, [])


def edit(field, old, new):
    return {"field": field, "old": old, "new": new}


@either_tool
@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        ([edit("note", "ho", "ca"), edit("name", "S", "G")], {"note": "cat", "name": "Goup"}),
        ([edit("note", "", " and sour"), edit("note", "hot and ", "")], {"note": "sour"}),
        ([edit("settings.theme", "dark", "div[hidden]")], {"settings": SOUP["settings"] | {"theme": "div[hidden]"}}),
        ([edit("steps.1.text", "", " well")], {"steps": [CHOP, BOIL | {"text": "Boil well"}]}),
        (
            [edit("labels.db", "@db/", "@replica/"), edit("labels.db", "postgres", "mysql")],
            {"labels": SOUP["labels"] | {"db": "mysql://app:hunter2hunter2@replica/app"}},
        ),
    ],
    ids=range(5),
)
def test_text_edits_are_applied_in_order(recipes, db, name, edits, changed):
    assert recipes.tool(name, {"key": 1, "text_edits": edits}).status == 200
    assert db[1] == SOUP | changed


def test_appending_to_null_starts_the_text(recipes, db):
    db[1]["note"] = None
    recipes.tool("patch", {"key": 1, "text_edits": '[{"field": "note", "old": "", "new": "Hi"}]'})
    assert db[1]["note"] == "Hi"


@either_tool
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"text_edits": [edit("note", "cold", "x")]}, "does not have `old`"),
        ({"text_edits": [edit("note", "hot", "aaa"), edit("note", "aa", "b")]}, "more than once"),
        ({"text_edits": [edit("labels.db", "app", "x")]}, "more than once"),
        ({"text_edits": [edit("labels.db", "hunter2", "x")]}, "does not have `old` outside its hidden parts"),
        ({"text_edits": [edit("labels.db", "wrong", "x")]}, "does not have `old` outside its hidden parts"),
        ({"text_edits": [edit("labels.db", "@db", " a[hidden]b @db")]}, "cannot contain [hidden]"),
        ({"text_edits": [edit("share_token", "", "x")]}, "is hidden"),
        ({"text_edits": [edit("margin", "4", "5")]}, "cannot be read"),
        ({"text_edits": [edit("servings", "2", "3")]}, "not a text field"),
        ({"text_edits": [edit("settings", "dark", "x")]}, "not a text field"),
        ({"text_edits": [edit("nope", "", "x")]}, "no text there"),
        ({"text_edits": [edit("note.inner", "", "x")]}, "no text there"),
        ({"text_edits": [edit("steps.text", "", "x")]}, "no item at that index"),
        ({"text_edits": [edit("note", "", "x[cut: 5 more characters]")]}, "shortened"),
        ({"text_edits": [edit("note", "", "x")], "note": "cold"}, "in another way"),
        ({"text_edits": [edit("note", "", "x")], "clear": ["note"]}, "in another way"),
        ({"text_edits": [edit("note", "", "x")] * 201}, "at most 200"),
        ({"text_edits": [{"field": "note", "new": "x"}]}, "three strings"),
        ({"text_edits": [edit("note", "", "x")], "key": 2}, "could not be read (it was not found)"),
    ],
    ids=range(19),
)
def test_a_text_edit_that_cannot_be_made_writes_nothing(recipes, db, name, given, cause):
    before = copy.deepcopy(db)
    assert cause in recipes.tool(name, {"key": 1} | given).problem["detail"]
    assert db == before


def test_a_mask_cannot_be_edited(app):
    wire, sent = pair(app, create_model("It", phone=(str, None)), {"phone": "***-1234"})
    assert "cannot be read" in wire.tool("save", {"text_edits": [edit("phone", "4", "5")]}).problem["detail"]
    assert sent == []


def test_a_line_break_between_two_secrets_is_not_looked_for_inside_them(app):
    key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"
    text = f"Keys: {key}\nghp_Zx81Kq0Lm4Np7Rs2Tv5Wy9Ab3Cd6Ef0Gh1Ij div[hidden]"
    wire, sent = pair(app, create_model("It", text=str), {"text": text})
    assert wire.tool("save", {"text_edits": [edit("text", "\n", "\n# GitHub\n")]}).status == 422
    wire.tool("save", {"text_edits": [edit("text", "Keys", "Ours"), edit("text", "div[hidden]", "p")]})
    assert sent == [{"text": text.replace("Keys", "Ours").replace("div[hidden]", "p")}]
