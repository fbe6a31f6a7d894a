"""What the login, consent, agents, sign-out and message pages do in each state, when a user does the unexpected.

Chromium plays every cell of `TABLE` at a phone's width, and the double clicks that change access at a desktop's too.
"""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import quote

import pytest
import time_machine
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from fastapi_toa.signin.store.attempts import MAX_PER_NAME_AND_ADDRESS
from tests.support.chromium import Held, chromium
from tests.support.programs import live
from tests.support.signin import PASSWORDS, Agent, Site

SIGN_IN, CONSENT, CHAT = "Sign in to continue", "Let Helper use your account?", "A chat"
AGENTS, NO_AGENTS = "These can use your account", "No program can use your account"
CLIENT, SAVED, DISCONNECTED = "Back at the client", "can do this and no more", "Helper was disconnected"
NOT_TAKEN, OTHER_USER = "Your sign-in had ended, so", "Someone else is signed in now"
SIGNED_OUT, BAD_REQUEST = "You have signed out", "We cannot use this request"
BOTH, READ, NONE = "ann: read write", "ann: read", ""

# For each state and event: what the page then says, and which grants are live. `STATES` and `EVENTS` define the keys.
TABLE = {
    "login": {
        "back": (CHAT, NONE),
        "reload": (SIGN_IN, NONE),
        "second tab": (CONSENT, NONE),
        "double click": (CONSENT, NONE),
        "pause": (CONSENT, NONE),
        "another user": ("Your account ann", NONE),
    },
    "login, told to wait": {
        "back": (SIGN_IN, NONE),
        "reload": (SIGN_IN, NONE),
        "second tab": ("Wait 15 minutes", NONE),
        "double click": ("Wait 15 minutes", NONE),
        "pause": (CONSENT, NONE),
        "another user": ("Wait 15 minutes", NONE),
    },
    "consent, writing unticked": {
        "back": (CONSENT, NONE),
        "reload": (CONSENT, NONE),
        "second tab": (SAVED, READ),
        "double click": (CLIENT, READ),
        "pause": (NOT_TAKEN, NONE),
        "another user": (OTHER_USER, NONE),
    },
    "consent, allowed and then writing unticked": {
        "back": ("You have already allowed this", BOTH),
        "reload": ("You have already allowed this", BOTH),
        "second tab": (SAVED, READ),
        "double click": (SAVED, READ),
        "pause": (NOT_TAKEN, BOTH),
        "another user": ("This request can no longer be used", BOTH),
    },
    "consent, allowed without writing, about to deny": {
        "back": ("It can do this: See your orders.", READ),
        "reload": ("It can do this: See your orders.", READ),
        "second tab": ("Helper is now disconnected", NONE),
        "double click": ("Helper is now disconnected", NONE),
        "pause": ("Helper is now disconnected", NONE),
        "another user": ("This request can no longer be used", READ),
    },
    "agents, about to confirm": {
        "back": (AGENTS, BOTH),
        "reload": (AGENTS, BOTH),
        "second tab": (DISCONNECTED, NONE),
        "double click": (DISCONNECTED, NONE),
        "pause": (NOT_TAKEN, BOTH),
        "another user": (OTHER_USER, BOTH),
    },
    "agents, disconnected, about to sign out": {
        "back": (NO_AGENTS, NONE),
        "reload": (NO_AGENTS, NONE),
        "second tab": (SIGNED_OUT, NONE),
        "double click": (SIGNED_OUT, NONE),
        "pause": (SIGNED_OUT, NONE),
        "another user": (SIGNED_OUT, NONE),
    },
    "signed out after allowing": {
        "back": (SIGN_IN, BOTH),
        "reload": (SIGN_IN, BOTH),
        "second tab": ("You have already allowed this", BOTH),
        "double click": ("You have already allowed this", BOTH),
        "pause": ("You have already allowed this", BOTH),
        "another user": ("You have already allowed this", BOTH),
    },
    "agents, answer saved, about to sign out": {
        "back": ("It can do this: See your orders.", READ),
        "reload": (AGENTS, READ),
        "second tab": (SIGNED_OUT, READ),
        "double click": (SIGNED_OUT, READ),
        "pause": (SIGNED_OUT, READ),
        "another user": (SIGNED_OUT, READ),
    },
    "message, bad request": {
        "back": (CHAT, NONE),
        "reload": (BAD_REQUEST, NONE),
        "second tab": (BAD_REQUEST, NONE),
        "double click": (BAD_REQUEST, NONE),
        "pause": (BAD_REQUEST, NONE),
        "another user": (BAD_REQUEST, NONE),
    },
}


class Visit:
    """One site, an agent that redeems each code at once, and a user's browser."""

    def __init__(self, site, context, held, clock):
        self.site, self.context, self.held, self.clock = site, context, held, clock
        self.agent = Agent(site.http(), redirect_uri=f"{site.origin}/callback")
        self.consent_url = site.origin + self.agent.address()
        site.app.get("/chat", response_class=HTMLResponse)(lambda: f"<main>{CHAT}</main>")

        @site.app.get("/callback", response_class=HTMLResponse)
        def callback(code: str = ""):
            self.agent.redeem(code)
            return f"<main>{CLIENT}</main>"

        self.page = context.new_page()
        self.page.goto(f"{site.origin}/chat")

    def new_tab(self, url):
        tab = self.context.new_page()
        tab.goto(url)
        return tab

    def grants(self):
        with ThreadPoolExecutor(1) as pool:  # Playwright's event loop is running in this thread.
            grants = pool.submit(asyncio.run, self.site.sign_in.grants()).result()
        return ", ".join(f"{grant.subject}: {' '.join(sorted(grant.scopes))}" for grant in grants)


def press(control):
    """Uses the keyboard, which need not wait for a new page to take clicks."""
    with control.page.expect_navigation():
        control.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name)


def writing(page):
    return page.get_by_label("Make changes for you")


def untick_writing(page):
    if writing(page).is_checked():
        writing(page).press("Space")


# Each of these fills in a page, and returns the control that its user is about to press.


def to_sign_in(page, name="ann"):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORDS[name])
    return button(page, "Sign in")


def to_allow_reading(page):
    untick_writing(page)
    return button(page, "Allow")


def to_disconnect(page):
    if not button(page, "Yes, disconnect").is_visible():
        page.locator("summary").press("Enter")
    return button(page, "Yes, disconnect")


# Each of these leads to a state.


def login(visit):
    visit.page.goto(visit.consent_url)


def told_to_wait(visit):
    form = Agent(visit.site.http(client=("127.0.0.1", 1))).page()
    for _ in range(MAX_PER_NAME_AND_ADDRESS):
        form.sign_in(password="wrong")
    login(visit)
    press(to_sign_in(visit.page))


def consent(visit):
    login(visit)
    press(to_sign_in(visit.page))


def unticked(visit):
    consent(visit)
    untick_writing(visit.page)


def allowed(visit, reach=consent):
    reach(visit)
    press(button(visit.page, "Allow"))
    visit.page.go_back()


def allowed_then_unticked(visit):
    allowed(visit)
    untick_writing(visit.page)


def confirming(visit):
    visit.agent.connect()
    visit.page.goto(f"{visit.site.origin}/oauth/grants")
    press(to_sign_in(visit.page))
    to_disconnect(visit.page)


def disconnected(visit):
    confirming(visit)
    press(to_disconnect(visit.page))


def signed_out(visit):
    allowed(visit)
    press(button(visit.page, "Sign out"))


def answer_saved(visit):
    allowed(visit)
    press(to_allow_reading(visit.page))
    expect(visit.page.get_by_role("status")).to_contain_text(SAVED)


def bad_request(visit):
    visit.page.goto(visit.site.origin + visit.agent.address(code_challenge=None))


class State(NamedTuple):
    reach: Callable
    control: Callable


STATES = {
    "login": State(login, to_sign_in),
    "login, told to wait": State(told_to_wait, to_sign_in),
    "consent, writing unticked": State(unticked, to_allow_reading),
    "consent, allowed and then writing unticked": State(allowed_then_unticked, to_allow_reading),
    "consent, allowed without writing, about to deny": State(
        lambda visit: allowed(visit, unticked), lambda page: button(page, "Deny")
    ),
    "agents, about to confirm": State(confirming, to_disconnect),
    "agents, disconnected, about to sign out": State(disconnected, lambda page: button(page, "Sign out")),
    "signed out after allowing": State(signed_out, to_sign_in),
    "agents, answer saved, about to sign out": State(answer_saved, lambda page: button(page, "Sign out")),
    "message, bad request": State(bad_request, lambda page: page.locator("summary")),
}


def use(control):
    control.press("Enter") if control.evaluate("control => control.tagName") == "SUMMARY" else press(control)


def second_tab(visit, control):
    """The user does the same in a new tab, and then in the first."""
    use(control(visit.new_tab(visit.page.url)))
    use(control(visit.page))


def double_click(visit, control):
    target = control(visit.page)
    visit.held.double_click(target) if target.get_attribute("type") == "submit" else target.dblclick()


def pause(visit, control):
    """The user goes on after 16 minutes."""
    visit.clock.shift(16 * 60)
    use(control(visit.page))


def another_user(visit, control):
    """Bob signs in, in a new tab, and then someone goes on in the first."""
    press(to_sign_in(visit.new_tab(f"{visit.site.origin}/oauth/login?next={quote(visit.agent.address())}"), "bob"))
    use(control(visit.page))


EVENTS = {
    "back": lambda visit, control: visit.page.go_back(),
    "reload": lambda visit, control: visit.page.reload(),
    "second tab": second_tab,
    "double click": double_click,
    "pause": pause,
    "another user": another_user,
}


class Server:
    """Serves the latest site, so that each test has its own without starting a server."""

    def __init__(self):
        self.site, self.held = None, Held()

    async def __call__(self, scope, receive, send):
        await self.held.around(self.site.app)(scope, receive, send)


@pytest.fixture(scope="module")
def server():
    server = Server()
    with live(server, lifespan="off") as server.origin:
        yield server


@pytest.fixture(scope="module")
def contexts():
    with chromium() as browser:
        local = {"timezone_id": "Asia/Tokyo", "locale": "en-GB"}
        yield {
            "phone": browser.new_context(viewport={"width": 360, "height": 640}, has_touch=True, **local),
            "desktop": browser.new_context(viewport={"width": 1280, "height": 800}, **local),
        }


@pytest.fixture
def width():
    return "phone"


@pytest.fixture
def visit(server, contexts, width):
    context = contexts[width]
    server.site = Site("sqlite://", origin=server.origin)
    with time_machine.travel(time.time()) as clock:
        yield Visit(server.site, context, server.held, clock)
    for page in context.pages:
        page.close()
    context.clear_cookies()


CELLS = [(state, event, "phone") for state in STATES for event in EVENTS]
CELLS += [(state, "double click", "desktop") for state in STATES if state.startswith(("consent", "agents"))]


@pytest.mark.parametrize(("state", "event", "width"), CELLS)
def test_each_state_and_event(visit, state, event, width):
    says, grants = TABLE[state][event]
    page = visit.page
    STATES[state].reach(visit)
    EVENTS[event](visit, STATES[state].control)
    expect(page.locator("main")).to_contain_text(says)
    assert visit.grants() == grants
    if "writing" in state and event in ("back", "reload"):
        expect(writing(page)).not_to_be_checked()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if not page.locator("details.quiet[open]").count():  # The details for a developer name parameters.
        assert not re.search(r'\w_\w|"|\blog\b|\bUTC\b', page.locator("body").inner_text())


@pytest.mark.parametrize("width", ["phone", "desktop"])
@pytest.mark.parametrize("path", ["authorize", "grants"])
def test_a_second_tap_on_sign_in_presses_nothing_on_the_next_page(visit, path, width):
    page = visit.page
    Agent(visit.site.http()).connect()
    page.goto(visit.consent_url if path == "authorize" else f"{visit.site.origin}/oauth/grants")
    # Stop the page's clock, so that every tap comes as soon as a double tap's second would.
    devtools = visit.context.new_cdp_session(page)
    devtools.send("Animation.enable")
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    press(to_sign_in(page))
    page.evaluate("window.taps = []; addEventListener('click', event => taps.push(event.target.tagName))")
    controls = page.locator("button:visible, summary, label").all()
    for control in controls:
        control.scroll_into_view_if_needed()
        box = control.bounding_box()
        tap = page.touchscreen.tap if width == "phone" else page.mouse.click
        tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert (len(controls) > 1, set(page.evaluate("taps")), visit.grants()) == (True, {"BODY"}, BOTH)


def test_a_double_tap_on_disconnect_only_asks(visit):
    confirming(visit)
    visit.page.reload()
    visit.page.locator("summary").dblclick()
    expect(button(visit.page, "Yes, disconnect")).to_be_hidden()
    assert visit.grants() == BOTH


def test_times_are_in_the_readers_zone(visit):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    visit.clock.move_to(tomorrow.replace(hour=8, minute=0, second=0))
    confirming(visit)
    expect(visit.page.locator("time").first).to_contain_text(f"{tomorrow.year}, 17:00")
