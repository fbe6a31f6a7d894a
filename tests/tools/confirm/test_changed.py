"""A yes covers what was shown: in the client's form and on the approval page, on each path to a tool."""

import itertools
import json
import re

import pytest
from fastapi import Header, HTTPException, Response
from pydantic import BaseModel

from fastapi_toa import tool
from fastapi_toa.testing import Client
from tests.support.paths import FORMS, KEY, YES, params_for, result_in, send, use_engine
from tests.support.signin import Site, visit
from tests.support.wire import LEGACY, Wire, bearer, serve


class Product(BaseModel):
    name: str
    price: int
    stock: int


class Shop:
    """An app, an agent and its user. `ask` and `allow` return "ran", the next question, or a problem."""

    def __init__(self, way, lane="direct"):
        self.site = site = Site("sqlite://", toa={"search": True})
        self.products = products = {id: {"name": name, "price": 5900, "stock": 7} for id, name in enumerate("ABC", 1)}
        self.writes, self.on_read, self.on_write = [], lambda: None, lambda: None
        asks = tool(confirm=True, preview=True)

        @site.app.get("/products/{id}")
        @tool(hide=["cost"])
        def get_product(id: int, response: Response):
            self.on_read()
            if id not in products:
                raise HTTPException(404)
            response.headers["etag"] = f'"{products[id]["stock"]}"'
            return products[id]

        def write(id, changes):
            self.writes.append(id)
            products.get(id, {}).update(changes)
            self.on_write()

        @site.app.put("/products/{id}")
        @asks
        def replace(id: int, product: Product, if_match: str = Header("")):
            if if_match != f'"{products[id]["stock"]}"':
                raise HTTPException(412)
            write(id, product.model_dump())

        @site.app.patch("/products/{id}")
        @asks
        def patch(id: int, changes: dict[str, int]):
            write(id, changes)

        @site.app.post("/products/{id}/recall")
        @asks
        def recall(id: int):
            write(id, {})

        self._way, self._through = way, "call_write_tool" if lane == "search" else None
        self._agent = site.connected()
        self._wire = use_engine(Wire(self._agent.http, toa=site.toa), lane == "engine")

    def ask(self, name, *entries):
        self._params = params_for(name, entries[0], self._through)
        if len(entries) > 1:
            self._params = {"name": "call_write_tool", "arguments": {"name": name, "each": entries}}
        return self._send({})

    def allow(self):
        if self._way == "form":
            return self._send({"requestState": self._state, "inputResponses": {"confirm": YES}})
        self.page.submit(decision="allow")
        return self._send({})

    def _send(self, answer):
        options = {"meta": FORMS} if self._way == "form" else {"version": LEGACY}
        headers = bearer(self._agent.tokens["access_token"])
        result = result_in(send(self._wire, self._params | answer, headers=headers, **options))
        if "requestState" in result:
            self._state = result["requestState"]
            return " ".join(result["inputRequests"]["confirm"]["params"]["message"].split())
        if not result["isError"]:
            return "ran"
        problem = json.loads(result["content"][0]["text"])
        if problem["code"] != "confirmation_required":
            return problem
        self.page = visit(self._agent.http, problem["url"])
        # The form has a colon after each label.
        return " ".join(
            re.sub("<[^>]*>", "", self.page.reply.text.partition("<main>")[2].replace("</dt>", ":")).split()
        )


@pytest.fixture(params=[(way, lane) for way in ("form", "link") for lane in ("direct", "search", "engine")], ids=str)
def any_shop(request):
    return Shop(*request.param)


@pytest.fixture
def shop():
    return Shop("form")


@pytest.mark.parametrize(
    ("name", "given", "change", "difference", "after"),
    [
        ("recall", {}, {"price": 5}, "Price: 5900 → 5", {"price": 5}),
        ("replace", {"price": 6200}, {"price": 9900}, "Price: 5900 → 9900", {"price": 6200}),
        # The stock was not shown as a change, since the model sent the value that it had.
        ("replace", {"price": 6200, "stock": 7}, {"stock": 0}, "Stock: 7 → 0", {"price": 6200, "stock": 7}),
        ("patch", {"body": {"price": 6200}}, {"price": 9900}, "rice: 5900 → 9900", {"price": 6200}),
    ],
    ids=["action", "edit", "unchanged field", "patch"],
)
def test_nothing_runs_if_the_record_has_changed(any_shop, name, given, change, difference, after):
    shop = any_shop
    assert "5900" in shop.ask(name, {"id": 1} | given)
    shop.products[1] |= change
    again = shop.allow()
    assert "This changed after you allowed it, so nothing was done." in again
    assert (difference in again, shop.writes) == (True, [])
    assert shop.allow() == "ran"
    assert (shop.writes, shop.products[1]) == ([1], {"name": "A", "price": 5900, "stock": 7} | after)


@pytest.mark.parametrize("way", ["form", "link"])
def test_a_second_yes_covers_only_the_fields_that_differed(way):
    shop = Shop(way)
    shop.ask("recall", {"id": 1})
    shop.products[1]["stock"] = 6
    assert "it will run even if these change again: Stock." in shop.allow()
    shop.products[1] |= {"stock": 5, "price": 1}
    assert "change again: Price, Stock." in shop.allow()
    shop.products[1] |= {"stock": 4, "price": 2}
    assert (shop.allow(), shop.writes) == ("ran", [1])


TIME, LATER = "2026-01-01T10:00:00Z", "2026-01-01T10:00:05Z"
MANY = {f"f{number}": 1 for number in range(60)}


@pytest.mark.parametrize(
    ("before", "after", "difference"),
    [
        ({"updated_at": TIME, "lastSeen": 1_790_000_000}, {"updated_at": LATER, "lastSeen": 1_790_000_005}, None),
        ({"last_login": None}, {"last_login": TIME}, None),
        ({"items": [{"n": 1, "modified": TIME}]}, {"items": [{"modified": LATER, "n": 1}]}, None),
        ({"cost": 1, "api_key": "k3y-0123456789abcdef"}, {"cost": 2, "api_key": "k3y-fedcba9876543210"}, None),
        ({"active_at": TIME}, {"active_at": LATER}, f"Active at: {TIME} → {LATER}"),
        ({"updated_by": "ann"}, {"updated_by": "bob"}, "Updated by: ann → bob"),
        ({"used": 2_000_000_000}, {"used": 3_000_000_000}, "Used: 2000000000 → 3000000000"),
        ({"active": True}, {"active": False}, "Active: Yes → No"),
        ({"locked": 1}, {"locked": True}, "Locked: 1 → Yes"),
        ({"chats": []}, {"chats": [1, 2]}, "Chats: (none) → 1, 2"),
        ({"note": "n"}, {"note": None}, "Note: n → (none)"),
        ({"note": "x" * 300}, {"note": "x" * 301}, "→ (changed in a part that is not shown)"),
        (MANY, MANY | {"f59": 2}, "Other fields: (not shown) → (changed"),
    ],
    ids=range(13),
)
def test_what_counts_as_a_change(shop, before, after, difference):
    shop.products[1] |= before
    shop.ask("recall", {"id": 1})
    shop.products[1] |= after
    outcome = shop.allow()
    assert (difference or "ran") in outcome
    assert shop.writes == ([] if difference else [1])


def test_an_edit_keeps_a_change_to_a_field_that_it_does_not_set(shop):
    shop.ask("replace", {"id": 1, "price": 6200})
    shop.products[1]["stock"] = 0
    assert (shop.allow(), shop.products[1]) == ("ran", {"name": "A", "price": 6200, "stock": 0})


@pytest.mark.parametrize(("name", "given"), [("recall", {}), ("patch", {"body": {"price": 1}})])
def test_a_record_that_can_no_longer_be_read_has_changed_and_so_has_one_that_appears(shop, name, given):
    shop.ask(name, {"id": 1} | given)
    product = shop.products.pop(1)
    assert "Record: (can be read) → (cannot be read)" in shop.allow()
    shop.products[1] = product
    assert "Record: (cannot be read) → (can be read)" in shop.allow()
    del shop.products[1]
    assert ("change again" in shop.allow(), shop.writes) == (False, [])
    assert (shop.allow(), shop.writes) == ("ran", [1])


def test_an_edit_is_checked_against_the_read_that_it_is_built_from(shop):
    shop.ask("replace", {"id": 1, "price": 6200, "stock": 7})
    reads = []
    shop.on_read = lambda: reads.append(1)
    assert (shop.allow(), len(reads)) == ("ran", 1)


def test_the_read_after_a_412_is_checked_too(shop):
    class SoldOutOnceRead(dict):
        def items(self):
            # The response is being encoded, so this read still has the old stock.
            shop.products[1] = {**self, "stock": 0}
            return super().items()

    shop.ask("replace", {"id": 1, "price": 6200, "stock": 7})
    shop.products[1] = SoldOutOnceRead(shop.products[1])
    assert ("Stock: 7 → 0" in shop.allow(), shop.writes) == (True, [])


def test_the_first_link_leads_to_the_second():
    shop = Shop("link")
    shop.ask("recall", {"id": 1})
    first = shop.page
    shop.products[1]["price"] = 5
    shop.allow()
    page = visit(first.http, first.reply.url)
    assert ("You are asked again" in page.text, page.forms) == (True, [])
    assert shop.page.reply.url.raw_path.decode() in page.links


@pytest.mark.parametrize("way", ["form", "link"])
@pytest.mark.parametrize("lane", ["direct", "engine"])
class TestEach:
    def test_no_entry_runs_if_any_record_has_changed(self, way, lane):
        shop = Shop(way, lane)
        shop.ask("replace", {"id": 1, "price": 1}, {"id": 2, "price": 2})
        shop.products[2]["price"] = 9900
        assert ("2. Price: 5900 → 9900" in shop.allow(), shop.writes) == (True, [])
        shop.products[2]["price"] = 9901
        assert (shop.allow(), shop.writes) == ("ran", [1, 2])

    @pytest.mark.parametrize(("name", "given"), [("replace", {"price": 1}), ("recall", {})])
    def test_the_list_stops_at_a_record_that_changes_while_it_runs(self, way, lane, name, given):
        shop = Shop(way, lane)
        shop.ask(name, *({"id": id} | given for id in (1, 2, 3)))
        shop.on_write = lambda: shop.products[2].update(name="Z")
        results = shop.allow()["results"]
        assert ([each["outcome"] for each in results], shop.writes) == (["ran", "failed", "not_tried"], [1])
        assert results[1]["error"]["code"] == "record_changed"
        if way == "link":
            text = visit(shop.page.http, shop.page.reply.url).text
            assert "Only 1 of 3 were done Number 2 was stopped" in text
            assert "was changed in the meantime" in text
            assert "1. A Done 2. B 3. C" in text


@pytest.mark.parametrize("way", ["form", "link"])
def test_a_list_is_asked_again_for_a_field_that_it_did_not_show(way):
    shop = Shop(way)
    assert "5900" not in shop.ask("recall", {"id": 1}, {"id": 2})
    shop.products[2]["price"] = 9900
    assert ("2. Price: 5900 → 9900" in shop.allow(), shop.writes) == (True, [])


def test_an_entry_may_change_what_the_list_did_not_show_of_a_later_record():
    shop = Shop("form")
    shop.ask("recall", {"id": 1}, {"id": 2})
    shop.on_write = lambda: shop.products[2].update(stock=0, position=1)
    assert (shop.allow(), shop.writes) == ("ran", [1, 2])


def test_the_link_names_the_record_as_it_was_when_the_call_ran():
    shop = Shop("link")
    shop.ask("recall", {"id": 1})
    shop.products[1]["name"] = "Second"
    shop.allow()
    shop.products[1]["name"] = "Third"
    assert shop.allow() == "ran"
    assert "Third" in shop.page.submit(decision="allow").follow().text


@pytest.mark.parametrize(("data", "shown"), [({"name": "Cup", "total": 5}, "Name: Cup"), (None, "cannot be shown")])
def test_a_wrapper_with_a_time_and_a_request_id_is_not_the_record(app, data, shown):
    numbers, questions = itertools.count(), []
    app.get("/orders/{id}")(lambda id: {"code": 0, "msg": "ok", "requestId": next(numbers), "data": data})
    app.delete("/orders/{id}", operation_id="delete_order")(lambda id: "deleted")
    app.include_toa(search=True, secret_key=KEY)
    assert Client(app, confirm=lambda text: not questions.append(text)).call_tool("delete_order", id=1) == "deleted"
    assert (shown in questions[0], "Request" in questions[0]) == (True, False)


def test_a_cookie_that_a_load_balancer_renews_does_not_change_the_caller(app):
    app.post("/tidy")(tool(name="tidy", confirm=True)(lambda: "done"))
    wire, params = serve(app, secret_key=KEY), params_for("tidy", {})
    state = result_in(send(wire, params, meta=FORMS, headers={"cookie": "AWSALB=1; user=ann"}))["requestState"]
    params |= {"requestState": state, "inputResponses": {"confirm": YES}}
    assert "requestState" in result_in(send(wire, params, meta=FORMS, headers={"cookie": "AWSALB=1; user=bob"}))
    assert not result_in(send(wire, params, meta=FORMS, headers={"cookie": "user=ann; AWSALB=2"}))["isError"]
