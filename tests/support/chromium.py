"""Chromium, kept to loopback."""

import asyncio
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from .programs import need, wait_until

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


def launch_options():
    return {"executable_path": need("chromium", "chromium-browser", "google-chrome"), "args": _FLAGS}


@contextmanager
def chromium():
    """Not for a whole session: Playwright keeps an event loop running, in which no async test can start."""
    options = launch_options()
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**options)


class Held:
    """Holds back the reply to a POST until a second has come, as a slow network would in a double click."""

    def __init__(self):
        self.posts = None

    def around(self, app):
        async def held(scope, receive, send):
            async def late(message):
                await asyncio.to_thread(wait_until, lambda: len(posts) == 2, 10)
                await send(message)

            is_held = (posts := self.posts) is not None and scope.get("method") == "POST"
            if is_held:
                posts.append(scope["path"])
            await app(scope, receive, late if is_held else send)

        return held

    def double_click(self, button):
        button.click(trial=True)  # Waits until the button takes clicks.
        box, self.posts = button.bounding_box(), []
        for count in (1, 2):
            button.page.mouse.click(box["x"] + 10, box["y"] + 10)
            wait_until(lambda count=count: len(self.posts) == count, 10)
        self.posts = None
