"""The official Python and TypeScript MCP clients sign in and refresh with a secret, by each method."""

import json
from urllib.parse import parse_qs

import httpx2
import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata

from example_app.demo import processes
from example_app.demo.agents import CALLBACK, Memory, agent
from tests.support.programs import live, node
from tests.support.signin import BASIC, CLIENT_SECRET, POST, declared, visit

pytestmark = [
    pytest.mark.parametrize("method", [BASIC, POST]),
    pytest.mark.parametrize("is_declared", [False, True], ids=["registered", "declared"]),
]


@pytest.fixture
def served(make, is_declared):
    """A live site. Its `token_requests` has each request's grant type, and the method by which it sent a secret."""
    port = processes.free_port()
    site = make(
        origin=f"http://127.0.0.1:{port}", registration=not is_declared, clients=[declared(redirect_uris=CALLBACK)]
    )
    site.token_requests = []

    async def recording_app(scope, receive, send):
        async def recording_receive():
            message = await receive()
            if scope.get("path") == "/oauth/token" and (form := parse_qs(message.get("body", b"").decode())):
                methods = [BASIC] * is_basic + [POST] * ("client_secret" in form)
                site.token_requests.append((*form["grant_type"], *methods))
            return message

        is_basic = dict(scope.get("headers", [])).get(b"authorization", b"").startswith(b"Basic ")
        await site.app(scope, recording_receive, send)

    with live(recording_app, port):
        yield site


def allow(address):
    with httpx2.Client() as browser:
        return visit(browser, address).allow()


def declared_information(method):
    return {"client_id": "copilot", "client_secret": CLIENT_SECRET, "token_endpoint_auth_method": method}


@pytest.mark.anyio
async def test_the_python_client(served, is_declared, method):
    memory, answer = Memory(), {}
    if is_declared:
        memory.client_info = OAuthClientInformationFull(redirect_uris=[CALLBACK], **declared_information(method))

    async def open_browser(address):
        answer.update(allow(address).answer)

    async def wait_for_code():
        return AuthorizationCodeResult(**answer)

    metadata = OAuthClientMetadata(redirect_uris=[CALLBACK], token_endpoint_auth_method=method)
    provider = OAuthClientProvider(served.resource, metadata, memory, open_browser, wait_for_code)
    async with agent(served.resource, auth=provider) as client:
        assert (await client.call_tool("me")).structured_content == {"name": "ann"}
        provider.context.token_expiry_time = 1
        assert (await client.call_tool("me")).structured_content == {"name": "ann"}
    assert served.token_requests == [("authorization_code", method), ("refresh_token", method)]


def test_the_typescript_client(served, is_declared, method, tmp_path):
    memory = tmp_path / "memory.json"
    if is_declared:
        memory.write_text(json.dumps({"client": declared_information(method)}))

    def call(**more):
        options = {"url": served.resource, "name": "me", "memory": str(memory), "method": method}
        run = node("client-call.js", json.dumps(options | more))
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    assert call(callback=allow(call()["authorize"]).location)["result"]["structuredContent"] == {"name": "ann"}
    memory.write_text(memory.read_text().replace("toa_at_", "expired"))
    assert call()["result"]["structuredContent"] == {"name": "ann"}
    assert served.token_requests == [("authorization_code", method), ("refresh_token", method)]
