"""Real hosts connect to the shop, sign in and call its tools."""

import asyncio
import re

import httpx2
import pytest

from example_app.demo import processes
from example_app.demo.agents import allow_access, log_in
from tests.support.signin import visit

from .hosts import ClaudeCode, Codex, GeminiCli

ALICES_ORDER = '"id":1,"customer":"alice"'
CANCELLED = '"status":"cancelled"'


@pytest.fixture(params=[ClaudeCode, GeminiCli, Codex])
def host(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture(scope="module")
def full_shop(tmp_path_factory):
    with processes.shop(processes.free_port(), tmp_path_factory.mktemp("shop"), SHOP_FULL="1") as url:
        yield url


@pytest.fixture
def sign_in_shop(tmp_path):
    # A host's metadata document is out of reach here, so each must register.
    settings = {"SHOP_SIGNIN_STORE": f"sqlite:///{tmp_path}/signin.sqlite3", "SHOP_CLIENT_ORIGINS": ""}
    with processes.shop(processes.free_port(), tmp_path, **settings) as url:
        yield url


def sign_in(host):
    host.sign_in(lambda address: asyncio.run(allow_access(address, "alice")))


def test_with_a_header(host, full_shop):
    host.add(f"{full_shop}/mcp", log_in(full_shop, "alice") | {"X-Second-Header": "too"})
    assert host.is_connected()
    assert ALICES_ORDER in host.call("get_order", {"id": 1})
    assert '[{"brand":"Visa","ends_in":"4242"}]' in host.call("call_read_tool", {"name": "list_cards"})


def test_a_refusal_reaches_the_model(host, full_shop):
    host.add(f"{full_shop}/mcp", log_in(full_shop, "alice"))
    assert "not_your_order" in host.call("get_order", {"id": 3})


def test_signing_in_and_being_disconnected(host, sign_in_shop):
    host.add(f"{sign_in_shop}/mcp")
    assert not host.is_connected()
    sign_in(host)
    assert host.is_connected()
    assert ALICES_ORDER in host.call("get_order", {"id": 1})
    ended = httpx2.delete(f"{sign_in_shop}/me/agents", headers=log_in(sign_in_shop, "alice"))
    assert ended.json() == {"disconnected": 1}
    assert not host.is_connected()


def test_claude_code_shows_the_form(full_shop, tmp_path):
    host = ClaudeCode(tmp_path)
    host.add(f"{full_shop}/mcp", log_in(full_shop, "alice"))
    assert "confirmation_declined" in host.call_and_answer("cancel_order", {"id": 2}, is_yes=False)
    assert CANCELLED in host.call_and_answer("cancel_order", {"id": 2}, is_yes=True)


@pytest.mark.parametrize("host", [GeminiCli, Codex], indirect=True)
def test_the_others_get_a_link(host, sign_in_shop):
    host.add(f"{sign_in_shop}/mcp")
    sign_in(host)
    asked = host.call("cancel_order", {"id": 2})
    link = re.search(r"http://\S+/oauth/approve\?id=\w+", asked)
    assert link, asked
    with httpx2.Client() as browser:
        page = visit(browser, link[0]).submit(username="alice", password="alice-password").follow()
        assert "Cancel order 2?" in page.text
        page.submit(decision="allow")
    assert CANCELLED in host.call("cancel_order", {"id": 2})


def test_signing_in_at_a_narrower_url(host, sign_in_shop):
    host.add(f"{sign_in_shop}/mcp?tags=orders,products&read_only=true")
    sign_in(host)
    assert ALICES_ORDER in host.call("get_order", {"id": 1})
    with httpx2.Client() as browser:
        page = visit(browser, f"{sign_in_shop}/oauth/grants").submit(username="alice", password="alice-password")
        granted = page.follow().text
    # Gemini CLI reads its scopes from the metadata of the URL without its query.
    assert ("See orders" in granted, "Place and change" in granted) == (True, isinstance(host, GeminiCli)), granted
