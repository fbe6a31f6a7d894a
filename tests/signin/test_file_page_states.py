"""Each state of a file link's page, against what a user does. TOA_SCREENSHOTS names a folder for pictures."""

import os
import re
import threading
import time
from typing import Annotated, NamedTuple

import httpx2
import pytest
import time_machine
from fastapi import File, HTTPException, Response, UploadFile
from playwright.sync_api import Locator, expect

from example_app.demo.processes import free_port
from fastapi_toa import tool
from tests.support.chromium import Held, chromium
from tests.support.programs import live
from tests.support.signin import Agent, Site, app_token


class Row(NamedTuple):
    """What the page says in one state. The events happen in the order of the columns."""

    # The button that is double-clicked to reach the state, and the file that was chosen.
    press: tuple[str, str | None] | None
    # After the double click, after a reload, and after Back.
    says: str
    # In a second tab that was opened before the press, after its own press, with dog.jpg for an upload.
    second_tab: str | None
    # In the first tab after a pause of 11 minutes, which is longer than the link lives.
    after_pause: str
    # The files that the app has kept in the end.
    kept: list[str]


ASKS, OFFERS = "Helper asks you for a file", "Helper has a file for you"
NOT_TAKEN = r"What you just chose \(dog.jpg\) was not uploaded.*"
UNKNOWN = "may or may not have kept"
STATES = {
    "waiting": Row(None, f"{ASKS}.*Hand grinder.*JPG or PNG", None, "never used Nothing was uploaded", []),
    "uploaded": Row(
        ("Upload", "cat.jpg"), "cat.jpg was uploaded", f"{NOT_TAKEN}cat.jpg was uploaded", "cat.jpg was", ["cat.jpg"]
    ),
    "refused": Row(
        ("Upload", "cat.txt"), f"{ASKS}.*did not take cat.txt", "dog.jpg was uploaded", "dog.jpg was", ["dog.jpg"]
    ),
    "rate-limited": Row(("Upload", "busy.jpg"), f"{ASKS}.*too many requests", None, "did not take busy.jpg", []),
    "denied": Row(("Deny", None), "You denied this", f"{NOT_TAKEN}You denied this", "You denied this", []),
    "crashed": Row(("Upload", "crash.jpg"), f"{UNKNOWN} crash.jpg", f"{NOT_TAKEN}{UNKNOWN}", UNKNOWN, ["crash.jpg"]),
    "no-answer": Row(
        ("Upload", "slow.jpg"), "is working on slow.jpg", f"{NOT_TAKEN}working on slow.jpg", UNKNOWN, ["slow.jpg"]
    ),
    "download-waiting": Row(None, f"{OFFERS}.*sales.zip", None, "never used Nothing was downloaded", []),
    "download-sent": Row(("Download", None), f"{OFFERS}.*was sent to your browser", OFFERS, "sales.zip was sent", []),
}
# In every state, another user who goes Back to the page sees only this.
OTHER_USER = "This link is for another account"
EXPORT = bytes(range(256)) * 700


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def shop():
    port = free_port()
    shop = Site("sqlite://", origin=f"http://127.0.0.1:{port}", login_url="/in?next={next}")
    shop.kept, shop.is_slow, may_answer = [], threading.Event(), threading.Event()
    shop.replies = Held()
    kinds = {"multipart/form-data": {"encoding": {"photo": {"contentType": "image/jpeg, image/png"}}}}

    @shop.app.post("/products/{id}/photo", summary="Add a photo", openapi_extra={"requestBody": {"content": kinds}})
    @tool
    def add_photo(id: int, photo: Annotated[UploadFile, File(description="The picture for the catalogue.")]):
        if status := {"cat.txt": 415, "busy.jpg": 429}.get(photo.filename):
            raise HTTPException(status)
        shop.kept.append(photo.filename)
        assert photo.filename != "crash.jpg"
        if photo.filename == "slow.jpg":
            shop.is_slow.set()
            may_answer.wait(60)

    @shop.app.get("/export", summary="Export the sales")
    @tool(pick=True)
    def export():
        return Response(EXPORT, 200, {"content-disposition": 'attachment; filename="sales.zip"'}, "application/zip")

    shop.app.get("/products/{id}")(lambda id: {"id": id, "name": "Hand grinder"})
    with (
        live(shop.replies.around(shop.app), port),
        httpx2.Client(base_url=shop.origin, cookies={"app": app_token("ann")}) as http,
    ):
        shop.helper = Agent(http).connect()
        try:
            yield shop
        finally:
            may_answer.set()


def check(page, says, picture=None):
    """The page says this, fits the window, and has no developer's words."""
    expect(page.locator("main")).to_contain_text(re.compile(says.replace(" ", r"\s+"), re.DOTALL))
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not re.search(r'[_"]|\b[45]\d\d\b|\blog\b', page.locator("main").inner_text())
    if picture and (folder := os.environ.get("TOA_SCREENSHOTS")):
        page.screenshot(path=f"{folder}/file-{picture}-{width}.png", full_page=True)


def press(page, button, filename, click):
    if filename:
        page.get_by_label("Photo").set_input_files({"name": filename, "mimeType": "image/jpeg", "buffer": b"picture"})
    target = page.get_by_role("button", name=button)
    if button != "Download":
        click(target)
        return
    with page.expect_download() as download:
        click(target)
    assert download.value.path().read_bytes() == EXPORT


# Every state on a phone, and each of the page's three layouts on a desktop too.
@pytest.mark.parametrize(
    ("state", "width"),
    [(state, 360) for state in STATES] + [(state, 1280) for state in ("uploaded", "refused", "download-sent")],
)
def test_a_state_against_each_event(browser, shop, state, width):
    row, is_download = STATES[state], state.startswith("download")
    call = shop.helper.call
    url = call("export").value["url"] if is_download else call("add_photo", {"id": 2}).problem["url"]
    with browser.new_context(viewport={"width": width, "height": 700}) as context:
        context.add_cookies([{"name": "app", "value": app_token("ann"), "url": shop.origin}])
        page, second_tab = context.new_page(), context.new_page()
        second_tab.goto(url)
        page.goto(url)
        if row.press:
            press(page, *row.press, click=shop.replies.double_click)
        if state == "no-answer":
            # The tab that pressed is still waiting for the app, so the user opens the link again.
            assert shop.is_slow.wait(30)
            page = context.new_page()
            page.goto(url)
        # A download leaves the page as it was.
        check(page, OFFERS if is_download else row.says)

        page.reload()
        check(page, row.says, state)

        page.get_by_role("link").last.click()
        page.wait_for_url("**/grants")
        page.go_back()
        check(page, row.says)

        if row.second_tab:
            press(second_tab, *(("Download", None) if is_download else ("Upload", "dog.jpg")), click=Locator.click)
            check(second_tab, row.second_tab, f"{state}-second-tab")

        with time_machine.travel(time.time() + 11 * 60):
            page.reload()
            check(page, row.after_pause, f"{state}-later")
            expect(page.locator("main button")).to_have_count(0)

            page.get_by_role("link").last.click()
            page.wait_for_url("**/grants")
            context.add_cookies([{"name": "app", "value": app_token("bob"), "url": shop.origin}])
            page.go_back()
            check(page, OTHER_USER)
            expect(page.locator("main")).not_to_contain_text(re.compile("Helper|grinder|jpg|zip"))
    assert shop.kept == row.kept
