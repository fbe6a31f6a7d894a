"""One trivial guarded route, served in each way that is compared."""

import json
import logging
import os
from dataclasses import dataclass, field
from typing import Annotated

import anyio
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from fastapi_toa import OAuth, SignIn, include_toa

MODERN, LEGACY = "2026-07-28", "2025-11-25"
# As long as a real one, so that each result is searched for it.
TOKEN = "the-apps-token-Jq4xV9mT2bLs8RcW"
RESOURCE = "http://localhost/mcp"


class Order(BaseModel):
    id: int
    customer: str
    total_cents: int


async def current_user(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    if credentials.credentials != TOKEN:
        raise HTTPException(401)
    return "alice"


async def get_order(id: int, user: Annotated[str, Depends(current_user)]) -> Order:
    return Order(id=id, customer=user, total_cents=4500)


def plain() -> FastAPI:
    app = FastAPI()
    app.get("/orders/{id}", operation_id="get_order")(get_order)
    return app


def ours(**settings) -> FastAPI:
    app = plain()

    @app.get("/slow")
    async def slow() -> int:
        await anyio.sleep(0.02)
        return 4500

    include_toa(app, procedures=True, tools=["orders._id.GET"], **settings)
    return app


def ours_with_oauth(exchange=None) -> FastAPI:
    async def known_token(caller) -> str:
        return TOKEN

    return ours(oauth=OAuth(resource=RESOURCE, issuer=os.environ["BENCH_ISSUER"], exchange=exchange or known_token))


def ours_with_sign_in() -> FastAPI:
    """The route's own check is the same as in every other case, so that only our work differs."""

    async def subject(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
        return "alice"

    async def known_token(caller) -> str:
        return TOKEN

    sign_in = SignIn(subject=subject, login_url="/login?next={next}", store=os.environ["BENCH_STORE"])
    oauth = OAuth(resource=RESOURCE, issuer=sign_in, exchange=known_token, read_scope="read")
    return ours(oauth=oauth, secret_key="a key for the benchmark, and for nothing else")


def ours_through_engine() -> FastAPI:
    from fastmcp.server.middleware import Middleware

    app = plain()
    include_toa(app, procedures=True, tools=["orders._id.GET"]).mcp.add_middleware(Middleware())
    return app


def from_fastapi(json_response=False):
    from fastmcp import FastMCP

    logging.getLogger("fastmcp").setLevel(logging.WARNING)
    server = FastMCP.from_fastapi(plain(), httpx_client_kwargs={"headers": {"authorization": f"Bearer {TOKEN}"}})
    return server.http_app("/mcp", stateless_http=True, json_response=json_response)


def from_fastapi_tuned():
    """Its fastest setting, which gives up progress notifications."""
    return from_fastapi(json_response=True)


def fastapi_own_mcp() -> FastAPI:
    """FastAPI's `app.mcp()`. Its tool is a separate function and runs no dependency, so it has no bearer check."""
    logging.getLogger("fastmcp").setLevel(logging.WARNING)
    app = plain()

    @app.mcp().tool(name="get_order")
    async def order_tool(id: int) -> Order:
        return await get_order(id, "alice")

    return app


def jsonrpc():
    import fastapi_jsonrpc

    async def method(id: int, user: Annotated[str, Depends(current_user)]) -> Order:
        return await get_order(id, user)

    app, entrypoint = fastapi_jsonrpc.API(), fastapi_jsonrpc.Entrypoint("/rpc")
    entrypoint.method(name="orders._id.GET")(method)
    app.bind_entrypoint(entrypoint)
    return app


@dataclass
class Request:
    """`expect` must be in the reply, so that a quick refusal is never timed as a call."""

    path: str
    message: object = None
    extra_headers: dict[str, str] = field(default_factory=dict)
    token: str = TOKEN
    expect: bytes = b"4500"

    def __post_init__(self) -> None:
        self.path, _, query = self.path.partition("?")
        self.query = query.encode()
        self.method = "GET" if self.message is None else "POST"
        self.body = b"" if self.message is None else json.dumps(self.message).encode()
        headers = {"host": "localhost", "user-agent": "bench", "accept": "application/json, text/event-stream"}
        if self.body:
            headers |= {"content-type": "application/json", "content-length": str(len(self.body))}
        headers |= {"authorization": f"Bearer {self.token}"} | self.extra_headers
        self.headers = [(name.encode(), value.encode()) for name, value in headers.items()]


def message(method: str, params: dict) -> dict:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def procedure_call(name: str = "orders._id.GET", **options) -> Request:
    return Request("/rpc", message(name, {"id": 7}), **options)


def mcp_request(method: str, params: dict, version: str, **options) -> Request:
    headers = {"mcp-protocol-version": version}
    if version == MODERN:
        headers |= {"mcp-method": method} | ({"mcp-name": params["name"]} if "name" in params else {})
        meta = {"protocolVersion": MODERN, "clientCapabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        params = params | {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
    return Request("/mcp", message(method, params), headers, **options)


def tool_call(version: str, name: str = "get_order", **options) -> Request:
    return mcp_request("tools/call", {"name": name, "arguments": {"id": 7}}, version, **options)


def cases(agent_token: str, signed_in_token: str) -> dict[str, tuple]:
    """Each name with the function that builds its app, and its request."""
    return {
        "REST, plain app": (plain, Request("/orders/7")),
        "REST, with include_toa": (ours, Request("/orders/7")),
        "Procedure": (ours, procedure_call()),
        "Procedure, fastapi-jsonrpc": (jsonrpc, procedure_call()),
        f"Tool, {MODERN}": (ours, tool_call(MODERN)),
        f"Tool, {LEGACY}": (ours, tool_call(LEGACY)),
        "Tool under OAuth": (ours_with_oauth, tool_call(MODERN, token=agent_token)),
        "Tool under SignIn": (ours_with_sign_in, tool_call(MODERN, token=signed_in_token)),
        "Tool, with FastMCP middleware": (ours_through_engine, tool_call(MODERN)),
        f"Tool, {MODERN}, app.mcp()": (fastapi_own_mcp, tool_call(MODERN)),
        f"Tool, {LEGACY}, app.mcp()": (fastapi_own_mcp, tool_call(LEGACY)),
        f"Tool, {MODERN}, from_fastapi": (from_fastapi, tool_call(MODERN)),
        f"Tool, {LEGACY}, from_fastapi": (from_fastapi, tool_call(LEGACY)),
        f"Tool, {MODERN}, from_fastapi, JSON only": (from_fastapi_tuned, tool_call(MODERN)),
        f"Tool, {LEGACY}, from_fastapi, JSON only": (from_fastapi_tuned, tool_call(LEGACY)),
    }
