"""The direct lane and FastMCP's engine give the same answers, refusals included."""

from collections import Counter
from collections.abc import AsyncIterable
from contextlib import ExitStack

import pytest
from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient
from fastmcp.server.middleware import Middleware
from hypothesis import given, settings
from hypothesis import strategies as st

from fastapi_toa import Limits, OAuth, tool
from fastapi_toa.assembly import assembly_of
from tests.support.wire import LEGACY, MODERN, bearer, mcp_request, messages_in, record_requests

VERSIONS = [MODERN, LEGACY, "2025-06-18", "2025-03-26", None]
RESPONSES = {
    "object": lambda: {"a": None, "big": 2**70, "text": "é\u2028", "f": 1.0},
    "rows": lambda: {"items": [{"id": 2**70, "price": 1.5}, {"id": 1, "price": None}], "total": 9},
    "null": lambda: None,
    "empty": lambda: Response(status_code=204),
    "text": lambda: Response("hi", headers={"x-left": "3", "set-cookie": "a=1"}),
    "image": lambda: Response(b"\xff", media_type="image/png"),
    "file": lambda: Response(b"\xff", media_type="application/pdf"),
    "redirect": lambda: RedirectResponse("/"),
    "large": lambda: "x" * 2000,
    "crash": lambda: 1 / 0,
}
NAMES = [*RESPONSES, "refuse", "stream", "misfit", "scoped", "personal", "unknown"]


def build(issuer, *, engine, oauth):
    app = FastAPI()
    app.state.requests = record_requests(app)
    app.state.lanes = []

    for name, respond in RESPONSES.items():
        app.get(f"/{name}", operation_id=name)(respond)

    @app.get("/refuse")
    def refuse(n: int = 429):
        raise HTTPException(n, headers={"retry-after": "5", "www-authenticate": "Bearer"})

    @app.get("/stream")
    async def stream() -> AsyncIterable[int]:
        yield 1
        yield 2

    app.get("/misfit", operation_id="misfit", response_model=int)(RESPONSES["redirect"])
    app.get("/scoped")(tool(name="scoped", scopes=["write"])(lambda: 1))
    app.get("/personal")(tool(name="personal", person_only=bool(oauth))(lambda: 1))
    settings = oauth and OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, step_up=oauth == "step-up")
    toa = app.include_toa(
        tools=lambda operation: True, views=True, oauth=settings, limits=Limits(tool_result_bytes=1000)
    )
    toa.mcp.middleware += [Middleware()] * engine

    # Nothing in a reply shows its lane, so note each message on its way to FastMCP.
    serve = assembly_of(app).mcp.engine.serve
    assembly_of(app).mcp.engine.serve = lambda *message: app.state.lanes.append("engine") or serve(*message)
    return app


@pytest.fixture(scope="module", params=[None, "oauth", "step-up"])
def compare(issuer, request):
    headers = bearer(issuer.token("robot", client_id="robot"))
    with ExitStack() as stack:
        apps = [build(issuer, engine=engine, oauth=request.param) for engine in (False, True)]
        clients = [stack.enter_context(TestClient(app, headers=headers)) for app in apps]

        def compare(post):
            """Asserts that both apps reply alike. Returns the plain app's lane, or None if neither app needed one."""
            answers = []
            for http in clients:
                http.app.state.lanes.clear()
                http.app.state.requests.clear()
                reply = http.post("/mcp", **post)
                names = ("x-left", "retry-after", "www-authenticate", "set-cookie")
                ran = list(http.app.state.requests)
                answers.append((reply.status_code, messages_in(reply), list(map(reply.headers.get, names)), ran))
            assert answers[0] == answers[1]
            if not apps[1].state.lanes:
                # The message was refused before a lane was chosen.
                assert (apps[0].state.lanes, ran) == ([], [])
                return None
            return "engine" if apps[0].state.lanes else "direct"

        yield compare


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("meta", [None, {"progressToken": "p"}])
def test_every_outcome(compare, version, meta):
    calls = [(name, {}) for name in NAMES] + [("refuse", {"n": n}) for n in (401, 403, "x", [1])] + [("null", {"a": 1})]
    for name, arguments in calls:
        lane = compare(mcp_request("tools/call", {"name": name, "arguments": arguments}, version, meta))
        assert lane == ("engine" if name == "unknown" else "direct"), name


@pytest.mark.parametrize("version", [MODERN, LEGACY, None])
def test_every_outcome_with_a_view(compare, version):
    calls = [{"name": name} for name in NAMES] + [{"name": "refuse", "arguments": {"n": 401}}, {}]
    calls += [{"name": "rows", "pick": pick} for pick in ({"sort": "id"}, {"group_by": ["price"]})]
    for arguments in calls:
        assert compare(mcp_request("tools/call", {"name": "show_result", "arguments": arguments}, version)) == "direct"


junk = st.sampled_from([None, True, 0, 1.5, 2**70, "", "x", MODERN, LEGACY, [], {}, {"name": 1}, {"roots": 1}])
META_KEYS = ["progressToken", "fastmcp", "traceparent"]
META_KEYS += [
    f"io.modelcontextprotocol/{key}" for key in ("protocolVersion", "clientCapabilities", "clientInfo", "logLevel")
]
PLACES = [
    *(("message", key) for key in ("jsonrpc", "id", "method", "params", "result")),
    *(("params", key) for key in ("name", "arguments", "_meta", "task", "requestState", "inputResponses")),
    *(("meta", key) for key in META_KEYS),
    *(("headers", key) for key in ("mcp-protocol-version", "mcp-method", "mcp-name", "accept", "mcp-param-n")),
]


def changes_at(places):
    return st.lists(st.tuples(st.sampled_from(places), junk | st.just(...)), min_size=1, max_size=2)


def test_malformed_calls(compare):
    lanes = Counter()

    @settings(max_examples=120)
    @given(st.sampled_from([MODERN, *VERSIONS]), st.sampled_from(["object", "stream", "scoped"]), changes_at(PLACES))
    def check(version, name, changes):
        post = mcp_request("tools/call", {"name": name, "arguments": {}}, version, {"note": 1})
        lanes[compare(changed(post, changes))] += 1

    check()
    # Only the cases that took the direct lane compare us with FastMCP.
    assert min(lanes["direct"], lanes["engine"]) >= 15


def changed(post, changes):
    message = post["json"]
    parts = {"message": message, "params": message["params"], "meta": message["params"]["_meta"]} | post
    for (part, key), value in changes:
        parts[part].pop(key, None)
        if value is not ...:
            parts[part][key] = str(value) if part == "headers" else value
    return post


@pytest.mark.parametrize("version", VERSIONS)
def test_the_list(compare, version):
    assert compare(mcp_request("tools/list", None, version)) == "direct"


def test_malformed_lists(compare):
    lanes = Counter()

    @settings(max_examples=50)
    @given(st.sampled_from([MODERN, *VERSIONS]), changes_at([("params", "cursor"), *PLACES]))
    def check(version, changes):
        lanes[compare(changed(mcp_request("tools/list", {}, version, {"note": 1}), changes))] += 1

    check()
    assert min(lanes["direct"], lanes["engine"]) >= 5
