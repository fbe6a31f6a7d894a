"""The official MCP client, connected in each of the ways that the shop knows."""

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


@asynccontextmanager
async def agent(url: str, *, mode: str = "auto", **http_options: Any) -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(timeout=30, **http_options) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


class Memory:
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
