from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.chromium import chromium
from tests.support.programs import live

from .bench import Bench

VIEWPORT = {"width": 1280, "height": 760}


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def watched_page(browser):
    """A page, and the list to which its script errors, alerts and breaches of policy are added."""
    faults = []
    with browser.new_context(viewport=VIEWPORT, permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page, faults


@pytest.fixture(scope="package")
def shared_page(browser):
    """One for all tests, since a new context costs more than most of them."""
    with watched_page(browser) as watched:
        yield watched


@pytest.fixture
def page(shared_page):
    page, faults = shared_page
    faults.clear()
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.goto("about:blank")
    for other in page.context.pages[1:]:
        other.close()
    page.context.clear_cookies()
    page.set_extra_http_headers({})
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(VIEWPORT)
    assert faults == []


@pytest.fixture
def own_page(browser):
    """For a test that changes what cannot be put back."""
    with watched_page(browser) as (page, faults):
        yield page
    assert faults == []


@pytest.fixture(scope="package")
def served_bench():
    bench = Bench()
    with live(bench.app) as bench.url:
        yield bench


@pytest.fixture
def bench(served_bench, page):
    """The page, open on `POST /pay` in the app of bench.py."""
    served_bench.reset()
    page.goto(f"{served_bench.url}/discovery#POST/pay")
    expect(page.get_by_role("status")).to_contain_text("with no credential")
    yield served_bench
    served_bench.reset()
