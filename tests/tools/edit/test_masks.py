"""An edit never writes the app's own mask over a value, and never takes ordinary text for a mask."""

from enum import StrEnum
from typing import Literal

import pytest
from pydantic import SecretStr, create_model

from tests.tools.edit.apps import pair

ANYWHERE = [
    *("REDACTED", "[redacted]", "(Masked)", "<hidden>", "**REDACTED**", "••••", "●●●"),
    *("***-**-6789", "XXX-XX-6789", "XXXXXXXXXXXX4242", "**** **** **** 4242", "Visa •••• 4242", "Card ending ***1234"),
    *("j***@example.com", "J*** D***", "+1 (***) ***-1234", "555-XXX-XXXX", "DE89************3000", "sk-****abcd"),
    "postgres://app:***@db/app",
]
UNDER_A_SECRET_NAME = ["***", "**********", "sk-...wxyz", "abcd…wxyz", "...", "XXXXXXXX", "***abc***"]
ORDINARY = [
    *("***", "*****", "***bold***", "A ***bold*** word", "***Step 1***", "one *** two", "Wait...", "a…z", "2**10"),
    *("* * * * *", "**/*.py", "XXXL", "Super Bowl XXX", "COBADEH2XXX", "Room XXXX 12", "• one • two", "redacted"),
    *("5 *** hotel", "2***3 = 8"),
    "Title\n***\n1. First",
]


@pytest.mark.parametrize(
    ("name", "mask"),
    [("label", mask) for mask in ANYWHERE]
    + [(name, mask) for name in ("api_key", "pin") for mask in UNDER_A_SECRET_NAME]
    + [(name, "***") for name in ("key", "ssn", "cardCvv", "iban", "password")],
)
def test_a_mask_is_never_written(app, name, mask):
    wire, sent = pair(app, create_model("It", title=str, **{name: (str, "")}), {"title": "a", name: mask})
    for given in ({}, {name: mask}):
        problem = wire.tool("save", {"title": "b"} | given).problem
        assert (problem["code"], problem["fields"]) == ("cannot_keep_fields", [name])
    wire.tool("save", {name: "real"})
    assert sent == [{"title": "a", name: "real"}]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_kept(app, text):
    wire, sent = pair(app, create_model("It", title=str, label=(str | None, None)), {"title": "a", "label": text})
    wire.tool("save", {"title": "b"})
    assert sent == [{"title": "b", "label": text}]


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize("given", [{}, {"api_key": "sk-...wxyz"}, {"api_key": "[hidden]"}], ids=str)
def test_a_masked_field_whose_default_is_none_is_left_out(app, method, given):
    body = create_model("It", name=(str, ""), api_key=(str | None, None))
    wire, sent = pair(app, body, {"name": "a", "api_key": "sk-...wxyz"}, method=method)
    reply = wire.tool_reply("save", {"name": "b"} | given)
    assert sent == [{"name": "b"}]
    assert ("stored values: api_key." in reply.text) == (method == "PUT")


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_value_that_only_looks_like_a_mask_is_written_as_given(app, method):
    wire, sent = pair(app, create_model("It", state=(str, "PUBLIC")), {"state": "PRIVATE"}, method=method)
    wire.tool("save", {"state": "REDACTED"})
    assert sent == [{"state": "REDACTED"}]


State = StrEnum("State", {"PUBLIC": "PUBLIC", "REDACTED": "REDACTED"})


@pytest.mark.parametrize(("written", "read"), [(State | None, str), (Literal["PUBLIC", "REDACTED"], str), (str, State)])
def test_an_enums_value_is_never_a_mask(app, written, read):
    body, response = create_model("It", name=str, state=(written, "PUBLIC")), create_model("Out", name=str, state=read)
    wire, sent = pair(app, body, {"name": "a", "state": "REDACTED"}, response)
    wire.tool("save", {"name": "b"})
    wire.tool("save", {"name": "b", "state": "REDACTED"})
    assert sent == [{"name": "b", "state": "REDACTED"}] * 2


@pytest.mark.parametrize("stored", [{"api_key": "sk-...wxyz"}, {}], ids=["another mask", "not returned"])
def test_a_mask_from_elsewhere_does_not_replace_a_credential(app, stored):
    wire, sent = pair(app, create_model("It", name=str, api_key=(str | None, None)), {"name": "a"} | stored)
    assert "looks like a mask" in wire.tool("save", {"api_key": "***"}).problem["detail"]
    assert sent == []


def test_a_secret_types_stars_are_a_mask_under_any_name(app):
    fields = {"hook": SecretStr, "env": dict[str, SecretStr]}
    stored = {"name": "a", "hook": "real", "env": {"HOST": "real"}}
    body = create_model("It", name=str, **{name: (kind, None) for name, kind in fields.items()})
    wire, sent = pair(app, body, stored, create_model("Out", name=str, **fields))
    wire.tool("save", {"name": "b"})
    wire.tool("save", {"name": "b", "hook": "**********"})
    assert wire.tool("save", {"env": {"PORT": "1"}}).status == 409
    assert sent == [{"name": "b"}] * 2


@pytest.mark.parametrize(
    ("config", "field"),
    [
        ({"url": "old", "api_key": "***"}, "config.api_key"),
        ({"url": "old", "secrets": {"db": "***"}}, "config.secrets.db"),
        ({"url": "old", "env": [{"name": "API_TOKEN", "value": "***"}]}, "config.env.value"),
        ({"url": "old", "cards": ["**** 4242"]}, "config.cards"),
    ],
    ids=range(4),
)
def test_a_map_that_holds_a_mask_cannot_be_changed(app, config, field):
    wire, sent = pair(app, create_model("It", name=str, config=(dict | None, None)), {"name": "a", "config": config})
    assert wire.tool("save", {"config": {"url": "new"}}).problem["fields"] == [field]
    wire.tool("save", {"name": "b"})
    wire.tool("save", {"config": {"url": "new"}, "clear": [".".join(field.split(".")[:2])]})
    assert sent == [{"name": "b"}, {"name": "a", "config": {"url": "new"}}]


def test_a_mask_in_a_list_is_not_written_with_a_changed_member(app):
    body = create_model("It", people=list[create_model("Person", name=str, phone=(str, ""))])
    wire, sent = pair(app, body, {"people": [{"name": "Al", "phone": "***-1234"}]})
    assert wire.tool("save", {"people": [{"name": "Bo", "phone": "***-1234"}]}).status == 422
    assert wire.tool("save", {"people": [{"name": "Bo"}], "lists": "add"}).problem["fields"] == ["people.phone"]
    assert sent == []


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_an_object_is_not_sent_without_its_masked_field(app, method):
    smtp = create_model("Smtp", host=str, password=(str | None, None))
    body = create_model("It", name=(str, ""), smtp=(smtp | None, None))
    wire, sent = pair(app, body, {"name": "a", "smtp": {"host": "old", "password": "********"}}, method=method)
    for password in ({}, {"password": "********"}, {"password": "[hidden]"}):
        assert wire.tool("save", {"smtp": {"host": "new"} | password}).problem["fields"] == ["smtp.password"]
    wire.tool("save", {"name": "b"})
    assert sent == [{"name": "b"}]


def test_stars_in_a_column_of_passwords_are_a_mask(app):
    stored = {"name": "a", "table": {"columns": ["user", "password"], "rows": [["al", "***"]]}}
    wire, _ = pair(app, create_model("It", name=str, table=dict), stored)
    assert wire.tool("save", {"name": "b"}).problem["fields"] == ["table.rows"]
