"""The labels, values and defaults in a question."""

from enum import StrEnum
from typing import Annotated, Literal

import pytest
from fastapi import Body, Form, Query
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic.alias_generators import to_camel

from fastapi_toa import tool
from tests.support.paths import FORMS, KEY, params_for, result_in, send
from tests.support.wire import serve


def lines(app, name, arguments):
    """The lines of the question that follow the action's title."""
    asked = result_in(send(serve(app, secret_key=KEY), params_for(name, arguments), meta=FORMS))
    return asked["inputRequests"]["confirm"]["params"]["message"].rpartition("\n\n")[2].splitlines()[1:]


class Speed(StrEnum):
    NEXT_DAY = "next_day"


class Line(BaseModel):
    sku: str
    gift_wrap: bool = True


class Card(BaseModel):
    kind: Literal["card"]
    save_card: bool = True


class Invoice(BaseModel):
    kind: Literal["invoice"]
    days: int = 30


class Order(BaseModel, extra="allow"):
    price_cents: int = Field(title="Price in cents")
    speed: Speed
    callbackUrl: str | None
    lines: list[Line]
    payment: Card | Invoice
    headers: dict[str, str]


def test_names_and_values_are_in_words(app):
    @app.post("/orders")
    @tool(confirm=True)
    def place(order: Order): ...

    given = {
        "price_cents": 5,
        "speed": "next_day",
        "callbackUrl": None,
        "lines": [{"sku": "a", "gift_wrap": False}, {"sku": "b), (Sku: c"}, {"sku": "d"}],
        "payment": {"kind": "invoice"},
        "headers": {"x_key": "1", "a: b": ""},
        "Price in cents": 1,
    }
    assert lines(app, "place", given) == [
        "Price in cents: 5",
        "Speed: next day",
        "Callback URL: (none)",
        'Lines: (SKU: a, Gift wrap: No), (SKU: "b), (Sku: c"), (SKU: d)',
        "Payment / Kind: invoice",
        "Headers / x_key: 1",
        'Headers / "a: b": (empty)',
        "Extra field Price in cents: 1",
        "Lines / Gift wrap (default): Yes",
        "Payment / Days (default): 30",
    ]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({}, ["Delete contents (default): Yes"]),
        ({"delete_contents": False}, ["Delete contents: No"]),
        # The route never sees a null in its query.
        ({"delete_contents": None}, ["Delete contents: (none)", "Delete contents (default): Yes"]),
    ],
)
def test_the_defaults_that_apply_are_shown_but_no_fixed_value_or_credential(app, given, shown):
    @app.delete("/folders/{id}")
    @tool(confirm=True, fixed={"shop": "north"})
    def delete(
        id: int,
        delete_contents: bool | None = True,
        shop: str = "south",
        api_key: str = "the-default-key-0123456789",
        mirror: str = "https://ann:hunter2@example.com",
        note: str = "",
        tags: Annotated[list[str], Query()] = [],  # noqa: B006
    ): ...

    assert lines(app, "delete", {"id": 1} | given) == ["ID: 1", *shown]


def test_an_empty_form_field_gets_its_default(app):
    @app.post("/mail")
    @tool(confirm=True)
    def mail(to: Annotated[str, Form()] = "everyone"): ...

    assert lines(app, "mail", {"to": ""}) == ["To: (empty)", "To (default): everyone"]


def test_an_edit_shows_its_options_and_no_default_of_its_fields(app):
    app.get("/page")(lambda: {"text": "teh", "tags": [], "note": "n", "is_public": False})

    @app.put("/page")
    @tool(confirm=True)
    def save(
        text: Annotated[str, Body()],
        tags: Annotated[list[str], Body()],
        note: Annotated[str | None, Body()] = None,
        is_public: Annotated[bool, Body()] = True,
        notify: bool = True,
    ): ...

    edits = [{"field": "text", "old": "teh", "new": "the"}, {"field": "text", "old": "", "new": "end"}]
    assert lines(app, "save", {"tags": ["a"], "lists": "add", "clear": ["note"], "text_edits": edits}) == [
        "Tags: a",
        "Note: (cleared)",
        "Text (part of the text): teh → the",
        "Text (added at the end): end",
        "Lists: Add these to what is there",
        "Notify (default): Yes",
    ]


class Options(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    delete_contents: bool = True


class Removal(BaseModel):
    options: Options = Field(default_factory=Options)
    headers: dict[str, str] = {"Authorization": "Bearer abc"}
    pin: SecretStr = "1234"


@pytest.mark.parametrize(
    ("annotation", "default", "given", "shown"),
    [
        (Removal, ..., {}, ["Options / Delete contents (default): Yes"]),
        (Removal, ..., {"options": {"delete_contents": False}}, []),
        (Options, Options(delete_contents=False), {}, ["Delete contents (default): No"]),
        (Options | None, None, {}, []),
    ],
)
def test_a_default_is_the_value_that_the_route_will_get(app, annotation, default, given, shown):
    @app.post("/remove")
    @tool(confirm=True)
    def remove(body: annotation = default): ...

    assert [line for line in lines(app, "remove", given) if "(default)" in line] == shown
