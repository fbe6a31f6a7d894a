import json
import os
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.support.chromium import chromium
from tests.support.wire import LEGACY, Wire

from .apps import untidy_app


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def screenshot(target, name):
    if folder := os.environ.get("SCREENSHOTS"):
        target.screenshot(path=f"{folder}/{name}.png")


class Host:
    """Drives host.html. The view's calls wait until the test answers them, with the real app's results."""

    def __init__(self, page, wire):
        self.page, self.wire = page, wire
        uri = wire.tools()["show_result"]["_meta"]["ui"]["resourceUri"]
        self.html = wire.mcp("resources/read", {"uri": uri}, version=LEGACY).json()["result"]["contents"][0]["text"]
        self.view = page.frame_locator("iframe")
        self.answered = 0

    def mount(self, result, *, calls=True, **context):
        self.answered = 0
        options = {"html": self.html, "result": result and json.dumps(result)}
        options["capabilities"] = {"serverTools": {}} if calls else {}
        options["context"] = {"locale": "en-US", "timeZone": "UTC"} | context
        self.page.evaluate("mount", options)
        self.wait_for("ui/notifications/initialized")
        return self.view

    def show(self, name, arguments=None, pick=None, **options):
        given = {"name": name, "arguments": arguments, "pick": pick}
        return self.mount(self.wire.tool_result("show_result", given), **options)

    def received(self, method):
        return [message for message in self.page.evaluate("received") if message.get("method") == method]

    def wait_for(self, method, count=1):
        script = "([method, count]) => received.filter((message) => message.method === method).length >= count"
        self.page.wait_for_function(script, arg=[method, count])
        return self.received(method)[count - 1]

    def send(self, **message):
        self.page.evaluate("(text) => send(JSON.parse(text))", json.dumps(message))

    def next_call(self):
        self.answered += 1
        return self.wait_for("tools/call", self.answered)

    def answer(self, call=None):
        call = call or self.next_call()
        result = self.wire.tool_result(call["params"]["name"], call["params"]["arguments"])
        self.send(id=call["id"], result=result)
        return result

    def column(self, index):
        return self.view.locator(f"tbody tr td:nth-child({index + 1})")

    def press(self, name):
        self.view.get_by_role("button", name=name, exact=True).click()

    def filter(self, column, test, value):
        self.view.get_by_label("Filter column").select_option(label=column)
        self.view.get_by_label("Filter test").select_option(label=test)
        self.view.get_by_label("Filter value").fill(value)
        self.view.get_by_label("Filter value").press("Enter")


@pytest.fixture(scope="module")
def shared_host(browser):
    faults = []
    with browser.new_context(viewport={"width": 820, "height": 700}) as context, TestClient(untidy_app()) as http:
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.set_content(Path(__file__).with_name("host.html").read_text())
        for event in ("pageerror", "dialog"):
            page.on(event, faults.append)
        page.on("request", lambda request: request.url.startswith("data:") or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield Host(page, Wire(http)), faults


@pytest.fixture
def host(shared_host):
    """Fails the test after a script error, an alert, a breach of the host's policy, or any request."""
    host, faults = shared_host
    faults.clear()
    yield host
    host.page.set_viewport_size({"width": 820, "height": 700})
    assert faults == []
