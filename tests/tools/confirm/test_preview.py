"""A question that shows the record, what an edit's read needs, and which calls one answer covers."""

import logging
from datetime import datetime
from uuid import UUID

import pytest
from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, Field, create_model

from fastapi_toa import tool
from tests.support.paths import FORMS, KEY, YES, params_for, problem_in, result_in, send, use_engine
from tests.support.signin import Site, visit
from tests.support.wire import LEGACY, record_requests, serve

TOKEN = "tok-0123456789abcdefghij"


class Address(BaseModel):
    city: str
    floor: int | None = None


class Order(BaseModel):
    title: str
    total: float = Field(0, title="Total in euros")
    ship_to: Address
    note: str | None = None
    cost: int = 0
    margin: int = 0
    api_token: str = ""


def shop(app):
    orders = {
        1: Order(
            title="Teapot",
            total=31.5,
            ship_to=Address(city="Oslo", floor=3),
            note="a\nTool: b\u202e<i>",
            cost=70001,
            margin=70002,
            api_token=TOKEN,
        )
    }
    asks = {"confirm": True, "preview": True, "hide": ["margin"]}

    @app.get("/orders/{id}")
    @tool(hide=["cost"])
    def get_order(id: int) -> Order:
        if id not in orders:
            raise HTTPException(404 if id == 2 else 500, "70001")
        return orders[id]

    @app.delete("/orders/{order_id}")
    @tool(**asks)
    def delete_order(order_id: int):
        del orders[order_id]

    @app.post("/orders/{order_id}/refund")
    @tool(**asks)
    def refund_order(order_id: int): ...

    @app.put("/orders/{order_id}")
    @tool(**asks)
    def edit_order(order_id: int, order: Order):
        orders[order_id] = order

    @app.post("/sweep")
    @tool(**asks)
    def sweep(): ...

    return orders


@pytest.fixture(params=["by name", "through search", "engine"])
def forms(app, request):
    orders, seen = shop(app), record_requests(app)
    wire = use_engine(serve(app, secret_key=KEY, search=lambda operation: True), request.param == "engine")
    through = "call_write_tool" if request.param == "through search" else None

    def call(name, arguments, asked=None):
        answer = {"requestState": asked["requestState"], "inputResponses": {"confirm": YES}} if asked else {}
        return result_in(send(wire, params_for(name, arguments, through) | answer, meta=FORMS))

    wire.call, wire.orders, wire.methods = call, orders, lambda: [method for method, _, form in seen if form]
    return wire


def message(asked):
    return asked["inputRequests"]["confirm"]["params"]["message"]


@pytest.mark.parametrize(("name", "method"), [("delete_order", "DELETE"), ("refund_order", "POST")])
def test_the_form_shows_the_record_without_what_either_route_hides(forms, name, method):
    asked = forms.call(name, {"order_id": 1})
    assert message(asked).splitlines()[1:] == [
        "",
        "Title: Teapot",
        "Total in euros: 31.5",
        r'Note: "a\nTool: b\u202e<i>"',
        "API token: [hidden]",
        "Ship to / City: Oslo",
        "Ship to / Floor: 3",
        "",
        f"Action: {name.replace('_', ' ').title()}",
        "Order ID: 1",
    ]
    assert not forms.call(name, {"order_id": 1}, asked)["isError"]
    assert forms.methods() == ["GET", "GET", method]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("delete_order", {"order_id": 2}, " It was not found."),
        ("edit_order", {"order_id": 3, "total": 1}, ""),
        ("sweep", {}, ""),
    ],
)
def test_the_question_says_when_the_record_cannot_be_read(forms, name, arguments, cause):
    assert f"\n\nThe record cannot be shown.{cause}\n" in message(forms.call(name, arguments))


def test_an_edit_shows_each_change_and_reads_again_when_it_runs(forms):
    given = {"order_id": 1, "total": 20, "ship_to": {"city": "Oslo", "floor": None}, "margin": 70002, "note": None}
    given |= {"api_token": "[hidden]", "clear": ["ship_to.floor"]}
    asked = forms.call("edit_order", given)
    assert message(asked).split("\n\n")[1].splitlines() == [
        "Title: Teapot",
        "Total in euros: 31.5 → 20",
        "Margin: [hidden] → 70002",
        "Ship to / Floor: 3 → (none)",
    ]
    forms.orders[1].note = "Not part of the question"
    expected = forms.orders[1].model_copy(update={"total": 20, "ship_to": Address(city="Oslo")})
    assert not forms.call("edit_order", given, asked)["isError"]
    assert (forms.orders[1], forms.methods()) == (expected, ["GET", "GET", "PUT"])


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ({"env": {"A": "2", "NEW": "3"}}, ["Env / A: 1 → 2", "Env / NEW: (none) → 3"]),
        ({"clear": ["env.DB_PASSWORD", "env.absent"]}, ["Env / DB_PASSWORD: [hidden] → (removed)"]),
        ({"env": {"A": "1"}, "clear": ["env"]}, ["Env: A: 1, DB_PASSWORD: [hidden] → (empty)", "Env / A: (none) → 1"]),
        ({"tags": ["b", "c, d"]}, ['Tags: a → b, "c, d"']),
        ({"tags": ["b"], "lists": "add"}, ["Tags (add): b"]),
        ({"tags": ["a"], "lists": "remove"}, ["Tags (remove): a"]),
        ({"text_edits": [{"field": "text", "old": "teh", "new": "the"}]}, ["Text (part of the text): teh → the"]),
    ],
    ids=range(7),
)
def test_a_change_to_part_of_a_map_a_list_or_a_text_is_shown(app, given, rows):
    app.get("/it")(lambda: {"env": {"A": "1", "DB_PASSWORD": "hunter2"}, "tags": ["a"], "text": "On teh mat"})

    @app.put("/it")
    @tool(confirm=True, preview=True)
    def save(it: create_model("It", env=dict[str, str], tags=list[str], text=str)): ...

    asked = result_in(send(serve(app, secret_key=KEY), params_for("save", given), meta=FORMS))
    assert message(asked).split("\n\n")[1].splitlines() == rows


def test_nobody_is_asked_about_an_edit_that_would_be_refused(forms):
    assert problem_in(forms.call("edit_order", {"order_id": 1, "note": "[hidden]"}))["code"] == "invalid_arguments"


def test_a_yes_covers_no_other_edit(forms):
    asked = forms.call("edit_order", {"order_id": 1, "note": None, "clear": None})
    for other in ({"note": None}, {"clear": ["note"]}, {"total": 1, "clear": None}):
        assert "inputRequests" in forms.call("edit_order", {"order_id": 1} | other, asked)
    assert "PUT" not in forms.methods()


def test_a_large_record_is_shown_in_part(app):
    record = {"rows": list(range(5000))} | {f"f{n}": "x" * 5000 for n in range(100)}
    app.get("/it")(lambda: {"code": 0, "data": record})
    app.delete("/it")(tool(name="drop", confirm=True, preview=True)(lambda: None))
    text = message(result_in(send(serve(app, secret_key=KEY), params_for("drop", {}), meta=FORMS)))
    assert "\nRows: 0, 1, 2," in text
    assert "… (5000 items)" in text
    assert "Only the first 40 fields" in text
    assert len(text) < 10_000


@pytest.fixture
def site():
    return Site("sqlite://")


def call(agent, name, arguments):
    return agent.call(name, arguments, version=LEGACY).problem or {"code": "ran"}


def opened(site, problem):
    return visit(site.http(), problem["url"]).sign_in().follow()


def test_the_approval_page_shows_the_change(site):
    orders, seen = shop(site.app), record_requests(site.app)
    agent, given = site.connected(), {"order_id": 1, "ship_to": {"city": "<b>Rome"}}
    asked = call(agent, "edit_order", given)
    assert call(agent, "edit_order", given)["url"] == asked["url"]
    page = opened(site, asked)
    assert all(each in page.text for each in ("Edit Order", "Teapot", "Ship to / City", "Oslo", "<b>Rome"))
    assert "b" not in page.tags
    page.submit(decision="allow")
    assert call(agent, "edit_order", given)["code"] == "ran"
    assert orders[1].ship_to == Address(city="<b>Rome", floor=3)
    assert [method for method, path, _ in seen if path == "/orders/1"] == ["GET", "GET", "PUT"]


def test_a_grant_that_may_not_read_gets_no_preview_and_no_merge(site):
    orders, seen = shop(site.app), record_requests(site.app)
    agent, given = site.connected(scope="write"), {"order_id": 1, "total": 1}
    page = opened(site, call(agent, "edit_order", given))
    assert "cannot be shown. The program is not allowed to read it." in page.text
    assert "Teapot" not in page.text
    page.submit(decision="allow")
    refused = call(agent, "edit_order", given)
    assert (refused["code"], refused["required_scopes"]) == ("cannot_keep_fields", ["read"])
    assert (orders[1].total, [each for each in seen if each[1] == "/orders/1"]) == (31.5, [])


def test_a_denial_covers_each_spelling_and_a_yes_one_request(site):
    line = create_model("Line", sku=str, count=(int, 1))
    body = create_model("Payment", amount=float, key=UUID, at=datetime, lines=list[line], rush=(bool, False))

    @site.app.post("/pay/{id}")
    @tool(confirm=True)
    def pay(id: int, payment: body, notify: bool = True): ...

    key = "0a1b2c3d-0000-4000-8000-00000000abcd"
    given = {"id": 1, "amount": 50, "key": key, "at": "2026-01-01T12:00:00Z", "lines": [{"sku": "01"}]}
    respelled = [
        *({"id": each} for each in ("1", "01", 1.0, " 1")),
        *({"amount": each} for each in (50.0, "50", "5e1")),
        *({"rush": each} for each in (False, "no", 0, None)),
        *({"lines": each} for each in ('[{"sku": "01"}]', [{"count": "1", "sku": "01", "ignored": 1}])),
        {"key": key.upper().replace("-", "")},
        {"at": "2026-01-01T13:00:00+01:00"},
        {"notify": "true"},
    ]
    others = [{"id": 10}, {"amount": 500}, {"rush": True}, {"notify": False}, {"lines": [{"sku": "1"}]}]
    agent = site.connected()
    opened(site, call(agent, "pay", given)).submit(decision="deny")
    for change in respelled:
        assert call(agent, "pay", dict(reversed((given | change).items())))["code"] == "confirmation_declined", change
    assert {call(agent, "pay", given | change)["code"] for change in others} == {"confirmation_required"}

    given["id"] = 2
    opened(site, call(agent, "pay", given)).submit(decision="allow")
    assert call(agent, "pay", given | {"rush": False})["code"] == "confirmation_required"
    assert call(agent, "pay", given | {"amount": "50"})["code"] == "confirmation_required"
    assert call(agent, "pay", given | {"id": "2"})["code"] == "ran"


def test_an_edit_is_one_record_of_the_names_that_were_given(site, caplog):
    site.app.get("/orders/{id}")(lambda id: Order(title="Teapot", note="x", ship_to=Address(city="Oslo")))

    @site.app.put("/orders/{id}")
    @tool
    def edit_order(id: int, order: Order): ...

    with site.http() as http, caplog.at_level(logging.INFO, "fastapi_toa.audit"):
        agent = site.connected()
        agent.http = http
        caplog.clear()
        given = {"id": 1, "total": 2, "title": None, "clear": ["note"]}
        given["text_edits"] = [{"field": "ship_to.city", "old": "Oslo", "new": "Bergen"}]
        assert call(agent, "edit_order", given)["code"] == "ran"
        assert [(each.method, each.path) for each in caplog.records if hasattr(each, "tool")] == [("PUT", "/orders/1")]
        (entry,) = http.portal.call(site.sign_in.activity)
    assert list(entry.fields) == ["total", "note", "ship_to.city"]


def test_a_read_is_tried_again_with_a_new_token_and_a_write_is_not(site):
    refusals, seen = {"GET": 1, "PUT": 0}, []

    def logged_in(request: Request):
        seen.append(request.method)
        refusals[request.method] -= 1
        if refusals[request.method] >= 0:
            raise HTTPException(401)

    site.app.get("/it", dependencies=[Depends(logged_in)])(tool(name="read")(lambda: {"city": "Oslo"}))

    @site.app.put("/it", dependencies=[Depends(logged_in)])
    @tool
    def save(address: Address): ...

    agent = site.connected()
    for name, refused, code, methods in [
        ("save", {"GET": 1}, "ran", ["GET", "GET", "PUT"]),
        ("save", {"GET": 9}, "cannot_keep_fields", ["GET", "GET"]),
        ("save", {"GET": 0, "PUT": 1}, "unauthorized", ["GET", "PUT"]),
        ("read", {"GET": 1}, "ran", ["GET", "GET"]),
        ("read", {"GET": 9}, "unauthorized", ["GET", "GET"]),
    ]:
        refusals.update(refused)
        seen.clear()
        assert (call(agent, name, {})["code"], seen) == (code, methods)


def test_the_user_is_told_of_a_mask_that_an_edit_leaves_out(app):
    link = create_model("Link", host=str, password=(str | None, None), api_key=(str | None, None))
    app.get("/link", response_model=link)(lambda: {"host": "a", "password": "***"})

    @app.put("/link")
    @tool(confirm=True, preview=True)
    def save(link: link): ...

    asked = result_in(send(serve(app, secret_key=KEY), params_for("save", {"host": "b"}), meta=FORMS))
    assert "cannot be read, and may be reset: Password." in message(asked)


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
@pytest.mark.parametrize(("wraps", "hide"), [(True, "cost"), (False, "result.cost"), (True, "result.cost")])
def test_a_writers_hidden_field_is_hidden_whichever_route_has_a_wrapper(app, method, wraps, hide):
    item, stored = create_model("Item", name=str, cost=(int, 0)), {"name": "a", "cost": 70001}
    answer = create_model("Wrapper", code=int, data=item) if wraps else item
    app.get("/it", response_model=answer)(lambda: {"code": 0, "data": stored} if wraps else stored)

    def save(item: item): ...

    def remove(): ...

    function, arguments = (save, {"cost": 5}) if method == "PUT" else (remove, {})
    app.api_route("/it", methods=[method])(tool(name="write", confirm=True, preview=True, hide=[hide])(function))
    asked = message(result_in(send(serve(app, secret_key=KEY), params_for("write", arguments), meta=FORMS)))
    assert ("Name: a" in asked, "70001" in asked) == (True, False)


@pytest.mark.parametrize(
    ("method", "given", "fields"),
    [
        ("PUT", {"name": "b"}, "Hint, Login / Pin"),
        ("PUT", {"hint": "x", "login": {"user": "bo"}}, "Login / Pin"),
        ("PUT", {"hint": "x", "login": None}, "Login / Pin"),
        ("PUT", {"login": {"pin": 1}}, "Hint"),
        ("PUT", {"login": {"pin": 1}, "clear": ["hint"]}, ""),
        ("PATCH", {"name": "b"}, ""),
        ("PATCH", {"login": {"user": "bo"}}, "Login / Pin"),
    ],
    ids=str,
)
def test_the_user_is_told_which_unreadable_fields_an_edit_may_reset(app, method, given, fields):
    login = create_model("Login", user=str, pin=(int | None, None))
    body = create_model("In", name=(str, ""), hint=(str | None, None), login=(login | None, None))
    response = create_model("Out", name=str, login=create_model("PublicLogin", user=str))
    app.get("/it", response_model=response)(lambda: {"name": "a", "login": {"user": "al"}})

    @app.api_route("/it", methods=[method])
    @tool(confirm=True)
    def save(it: body): ...

    asked = message(result_in(send(serve(app, secret_key=KEY), params_for("save", given), meta=FORMS)))
    assert asked.partition("may be reset: ")[2].partition(".\n")[0] == fields
