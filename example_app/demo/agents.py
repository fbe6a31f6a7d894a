"""The official MCP client, connected in each of the ways that the shop knows."""

import html
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

# Nothing listens here: the stand-in browser stops at the redirect.
CALLBACK = "http://127.0.0.1:8765/callback"


def log_in(url: str, name: str) -> dict[str, str]:
    reply = httpx2.post(f"{url}/login", data={"username": name, "password": f"{name}-password"})
    return {"Authorization": f"Bearer {reply.json()['access_token']}"}


@asynccontextmanager
async def agent(url: str, *, mode: str = "auto", on_form: Any = None, **http_options: Any) -> AsyncIterator[Client]:
    """Only with `on_form` does the client say that it can show a form."""
    async with (
        httpx2.AsyncClient(timeout=30, **http_options) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=on_form) as client,
    ):
        yield client


class Memory:
    """The MCP client's store of tokens, kept only while the demo runs."""

    tokens = client_info = None

    async def get_tokens(self) -> Any:
        return self.tokens

    async def set_tokens(self, tokens: Any) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> Any:
        return self.client_info

    async def set_client_info(self, client_info: Any) -> None:
        self.client_info = client_info


def as_person(url: str, name: str) -> OAuthClientProvider:
    """Knows only the MCP URL. Where a browser would open, fills in the issuer's login and consent pages."""
    callback = {}

    async def open_browser(address: str) -> None:
        async with httpx2.AsyncClient() as browser:
            page = await browser.get(address)
            while not page.headers.get("location", "").startswith(CALLBACK):
                if page.next_request:
                    page = await browser.send(page.next_request)
                elif prompt := re.search(r'name="prompt" value="(\w+)"', page.text):
                    page = await browser.post(page.url, data={"prompt": prompt[1], "login": name, "password": "any"})
                else:
                    raise RuntimeError(f"The issuer showed an unexpected page: {page.text}")
        callback.clear()
        callback.update(httpx2.URL(page.headers["location"]).params)

    async def wait_for_code() -> AuthorizationCodeResult:
        return AuthorizationCodeResult(code=callback["code"], state=callback["state"], iss=callback.get("iss"))

    registration = OAuthClientMetadata(
        client_name="Demo agent",
        redirect_uris=[CALLBACK],
        grant_types=["authorization_code"],
        token_endpoint_auth_method="none",
    )
    return OAuthClientProvider(url, registration, Memory(), open_browser, wait_for_code)


def as_robot(url: str, issuer: str) -> OAuthClientProvider:
    return ClientCredentialsOAuthProvider(url, Memory(), "robot", "robot-secret", issuer=issuer)


async def allow_access(address: str, name: str, *, follow_back: bool = True) -> httpx2.Response:
    """Does what a user does at the shop's own consent page, which then sends them back to the client."""
    async with httpx2.AsyncClient(timeout=30) as browser:
        page = await open_link(browser, address, name)
        return await browser.post(page.url, data=allowing(page, name), follow_redirects=follow_back)


def allowing(page: httpx2.Response, name: str) -> dict[str, Any]:
    """A page's first form, filled in and sent with Allow."""
    form: dict[str, Any] = {"username": name, "password": f"{name}-password", "decision": "allow"}
    inputs = page.text.partition("</form>")[0]
    for field, value in re.findall(r'<input type="(?:hidden|checkbox)" name="(\w+)" value="([^"]*)"', inputs):
        form.setdefault(field, []).append(html.unescape(value))
    return form


async def open_link(browser: httpx2.AsyncClient, address: str, name: str) -> httpx2.Response:
    """The page at a link that an agent was given, once the user has signed in there."""
    page = (await browser.get(address, follow_redirects=True)).raise_for_status()
    if 'name="password"' in page.text:
        page = await browser.post(page.url.join("login"), data=allowing(page, name), follow_redirects=True)
    return page.raise_for_status()


def as_customer(name: str, **options: Any) -> httpx2.Auth:
    """Signs in at the shop itself. It knows nothing of the shop, not even the URL, until it is refused there."""
    # New in mcp 2.4. The rest of this module also runs on 2.3.
    from mcp.client.oauth import BrowserAuth

    return BrowserAuth("Demo agent", open_url=lambda address: allow_access(address, name), **options)
