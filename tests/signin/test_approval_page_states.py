"""Each state of the approval page, against what a user does, in Chromium on a phone.

Set TOA_SCREENSHOTS to a folder to keep a picture of each state.
"""

import asyncio
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx2
import pytest
import time_machine
from fastapi import HTTPException
from playwright.sync_api import expect

from example_app.demo.processes import free_port
from fastapi_toa import tool
from tests.support.chromium import chromium
from tests.support.programs import live, wait_until
from tests.support.signin import Agent, Site, app_token
from tests.support.wire import LEGACY


class Row(NamedTuple):
    """What the page says in one state. The events happen in the order of the columns."""

    # The button that is double-clicked.
    press: str | None
    # What happens when the agent then sends its call again: the app's status, or the name of a mishap.
    then: int | str | None
    # After a reload, and after leaving the page and going Back.
    says: str
    # In a second tab that was opened before the press, after pressing the other button there.
    second_tab: str | None
    # After a pause of 11 minutes and a reload.
    after_pause: str
    # How often the app has received the call in the end.
    requests: int


ASKS = "Helper asks for your approval Refund order 7.*Hand grinder.*Notify customer .default. Yes"
STANDS = "that answer stands"
DENIED = "You denied this.*Nothing was done."
REFUSED = "This was refused.*It was not done, because Corner Shop refused it. It is not possible"
FAILED = "This may not have worked.*may or may not have been done"
ASKED_AGAIN = "You are asked again.*nothing was done by this link.*See the new request"
STATES = {
    "waiting": Row(None, None, ASKS, None, "This was never done It expired with no answer", 0),
    "allowed": Row("Allow", None, "You allowed this.*not been done yet", STANDS, "never done You allowed it, but", 0),
    "denied": Row("Deny", 200, f"{DENIED}.*is declined for 10 minutes", STANDS, f"{DENIED} Refund order 7", 0),
    "done": Row("Allow", 200, "This was done.*Hand grinder", STANDS, "This was done", 1),
    "refused": Row("Allow", 409, REFUSED, STANDS, REFUSED, 1),
    "failed": Row("Allow", 500, FAILED, STANDS, FAILED, 1),
    "asked-again": Row("Allow", "changed", ASKED_AGAIN, STANDS, ASKED_AGAIN, 0),
    "withdrawn": Row("Allow", "withdrawn", DENIED, None, DENIED, 0),
    "no-result": Row("Allow", "hangs", "This has no result yet", STANDS, "The outcome is not known", 1),
    "disconnected": Row("Allow", "disconnected", "This was never done.*disconnected", STANDS, "never done", 0),
}
# In every state, another user who goes Back to the page sees only this.
OTHER_USER = "This request is for another account"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def shop():
    port = free_port()
    shop = Site("sqlite://", origin=f"http://127.0.0.1:{port}", login_url="/in?next={next}")
    shop.order = {"title": "2 x Hand grinder", "total": 90, "placed_at": "2026-03-01T14:30:00Z"}
    shop.requests, shop.answer, shop.posts, may_answer = [], 200, [], threading.Event()
    shop.app.get("/orders/{id}")(lambda id: shop.order)

    @shop.app.post("/orders/{id}/refund", summary="Refund an order")
    @tool(confirm="Refund order {id}?", preview=True)
    def refund_order(id: int, reason_code: str, notify_customer: bool = True):
        shop.requests.append(id)
        if shop.answer == "hangs":
            may_answer.wait(60)
        elif shop.answer != 200:
            raise HTTPException(shop.answer, "wrong_status")

    async def slow_network(scope, receive, send):
        """Holds back the reply to the first click, so that the second click is sent too."""

        async def late(message):
            await asyncio.to_thread(wait_until, lambda: len(shop.posts) > 1, 10)
            await send(message)

        is_click = scope.get("method") == "POST" and scope["path"] == "/oauth/approve"
        shop.posts += [scope] * is_click
        await shop.app(scope, receive, late if is_click else send)

    http = httpx2.Client(base_url=shop.origin, cookies={"app": app_token("ann")}, timeout=60)
    with live(slow_network, port, interface="asgi3"), http, ThreadPoolExecutor() as shop.threads:
        agent = Agent(http).connect()
        shop.refund = lambda: agent.call("refund_order", {"id": 7, "reason_code": "Arrived broken"}, version=LEGACY)
        try:
            yield shop
        finally:
            may_answer.set()


@pytest.fixture
def phone(browser, shop):
    with browser.new_context(viewport={"width": 360, "height": 640}) as context:
        log_in(context, shop, "ann")
        yield context


def log_in(context, shop, name):
    context.add_cookies([{"name": "app", "value": app_token(name), "url": shop.origin}])


def opened(phone, url):
    page = phone.new_page()
    page.goto(url)
    return page


def check(page, says, picture=None):
    """The page says this, fits the window, and has no developer's words."""
    main = page.locator("main")
    expect(main).to_contain_text(re.compile(says.replace(" ", r"\s+"), re.DOTALL))
    assert not re.search(r'[_"]|\b[45]\d\d\b|\d\dT\d\d', main.inner_text())
    for width in (1280, 360) if picture else (360,):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if picture and (folder := os.environ.get("TOA_SCREENSHOTS")):
            page.screenshot(path=f"{folder}/approve-{picture}-{width}.png", full_page=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def double_click(page, shop, name):
    target = button(page, name)
    target.hover()
    box = target.bounding_box()
    for count in (1, 2):
        page.mouse.click(box["x"] + 10, box["y"] + 10)
        wait_until(lambda count=count: len(shop.posts) == count, 10)


def go_on(shop, then):
    if then == "disconnected":
        shop.threads.submit(asyncio.run, shop.sign_in.revoke("ann")).result()
    elif then == "changed":
        shop.order["total"] = 9000
        shop.refund()
    elif then:
        shop.answer = then
        call = shop.threads.submit(shop.refund)
        wait_until(lambda: shop.requests if then == "hangs" else call.done())


@pytest.mark.parametrize("state", STATES)
def test_the_page_says_what_is_true(phone, shop, state):
    row, url = STATES[state], shop.refund().problem["url"]
    second_tab, page = opened(phone, url), opened(phone, url)
    if row.press:
        double_click(page, shop, row.press)
        check(page, "You allowed this" if row.press == "Allow" else DENIED)
        expect(page.get_by_role("alert")).to_have_count(0)
    if row.then == "withdrawn":
        button(page, "Withdraw my approval").click()
        check(page, DENIED)
    go_on(shop, 200 if row.then == "withdrawn" else row.then)

    page.reload()
    check(page, row.says, state)
    page.get_by_role("link", name="connected programs").click()
    page.go_back()
    check(page, row.says)
    expect(button(page, "Allow")).to_have_count(0 if row.press else 1)

    if row.second_tab:
        button(second_tab, "Deny" if row.press == "Allow" else "Allow").click()
        check(second_tab, row.second_tab)
        check(second_tab, row.says)

    with time_machine.travel(time.time() + 660):
        page.reload()
        check(page, row.after_pause, f"{state}-later")
        if not row.press:
            shop.posts.append("The next click is a single click.")
            button(second_tab, "Allow").click()
            check(second_tab, "never done It was too late, so your answer was not taken")

        page.get_by_role("link", name="connected programs").click()
        log_in(phone, shop, "bob")
        page.go_back()
        check(page, OTHER_USER)
        expect(page.get_by_text("Refund")).to_have_count(0)
    assert len(shop.requests) == row.requests


def test_a_changed_record_from_the_first_link_to_the_activity_list(phone, shop):
    page = opened(phone, shop.refund().problem["url"])
    double_click(page, shop, "Allow")
    check(page, "You allowed this")
    go_on(shop, "changed")
    page.reload()
    page.get_by_role("link", name="See the new request").click()
    check(page, "asks again.*even if these change again: Total.*Total 90 → 9000", "second-question")
    button(page, "Allow").click()
    check(page, "You allowed this")
    go_on(shop, 409)
    page.get_by_role("link", name="connected programs").click()
    expect(page.get_by_role("listitem").last).to_contain_text("Refund an order Not done 2 x Hand grinder ID: 7")
    if folder := os.environ.get("TOA_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/activity-360.png", full_page=True)
