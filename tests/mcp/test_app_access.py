"""Without OAuth, the app's middleware and global dependencies protect what was added to `toa.mcp`."""

from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.security import APIKeyQuery, HTTPBearer
from fastmcp import FastMCP

from tests.support.wire import LEGACY, bearer, request, serve


def check_token(credentials=Depends(HTTPBearer())):
    if credentials.credentials != "right":
        raise HTTPException(403, "Wrong token")


def check_header(authorization: Annotated[str, Header()]):
    if authorization != "Bearer right":
        raise RuntimeError("A careless check")


def with_middleware(refusal):
    app = FastAPI()

    @app.middleware("http")
    async def check(request, call_next):
        return await call_next(request) if request.headers.get("authorization") == "Bearer right" else refusal

    return app


APPS = {
    "global dependency": lambda: FastAPI(dependencies=[Depends(check_token)]),
    "required header": lambda: FastAPI(dependencies=[Depends(check_header)]),
    "middleware": lambda: with_middleware(Response(status_code=401)),
    "redirect": lambda: with_middleware(RedirectResponse("/login")),
    "login page": lambda: with_middleware(HTMLResponse("<h1>Sign in</h1>")),
}
USES = {
    "tool": ("tools/call", {"name": "report"}),
    "mounted tool": ("tools/call", {"name": "mounted"}),
    "resource": ("resources/read", {"uri": "app://report"}),
    "prompt": ("prompts/get", {"name": "brief"}),
}


def with_additions(app):
    def report() -> str:
        ran.append(1)
        return "the figures"

    app.get("/ping")(lambda: 1)
    wire, child, ran = serve(app, rpc=None), FastMCP(), []
    wire.toa.mcp.tool(report)
    wire.toa.mcp.resource("app://report")(report)
    wire.toa.mcp.prompt(report, name="brief")
    child.tool(report, name="mounted")
    wire.toa.mcp.mount(child)
    return wire, ran


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", APPS)
def test_only_a_caller_whom_the_app_lets_in_gets_through(kind, use):
    wire, ran = with_additions(APPS[kind]())
    for headers in (None, bearer("wrong")):
        assert "Nothing ran" in wire.mcp(*USES[use], version=LEGACY, headers=headers).text
        assert "Nothing ran" in wire.http.post("/mcp", json=[request(*USES[use])], headers=headers).text
    assert ran == []
    assert "the figures" in wire.mcp(*USES[use], version=LEGACY, headers=bearer("right")).text


def test_a_missing_token_gets_the_apps_challenge():
    refused = with_additions(APPS["global dependency"]())[0].tool_reply("report")
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")


def test_a_key_in_the_query_reaches_the_dependency():
    wire, _ = with_additions(FastAPI(dependencies=[Depends(APIKeyQuery(name="key"))]))
    assert ["the figures" in wire.tool_reply("report", query=query).text for query in (None, "key=1")] == [False, True]
