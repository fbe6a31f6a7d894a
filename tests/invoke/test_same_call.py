"""A call is the request that REST would make."""

import contextvars
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
import httpx2
import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request, Response, Security
from fastapi.responses import JSONResponse
from fastapi.security import APIKeyQuery
from fastapi.testclient import TestClient
from fastmcp.server.middleware import Middleware as McpMiddleware
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware

from tests.support.wire import LEGACY, MODERN, Wire, mcp_request, record_requests, request, serve


def test_middleware_added_later_sees_each_call_once_as_its_own_method_and_path(app):
    wire = serve(app)
    seen = record_requests(app)

    @app.delete("/orders/{id}")
    def remove(id: int):
        return id

    wire.http.delete("/orders/7")
    wire.both("orders._id.DELETE", "remove", {"id": 7})
    wire.batch(("orders._id.DELETE", [8]), ("orders._id.DELETE", [9]))
    calls = [(7, None), (7, "rpc"), (7, "mcp"), (8, "rpc"), (9, "rpc")]
    assert seen == [("DELETE", f"/orders/{id}", form) for id, form in calls]


def test_dependencies_and_exception_handlers_run_once(app):
    events = []

    def session():
        events.append("open")
        try:
            yield
        finally:
            events.append("close")

    @app.exception_handler(KeyError)
    def handle(request, error):
        events.append("handler")
        return JSONResponse({"detail": "Gone", "code": "sold_out"}, 410)

    @app.get("/x", dependencies=[Depends(session)])
    def x():
        raise KeyError

    assert serve(app).both("x.GET", "x").problem["code"] == "sold_out"
    assert events == ["open", "close", "handler"] * 2


def test_credential_address_and_lifespan_state_arrive():
    @asynccontextmanager
    async def lifespan(app):
        yield {"pool": "the pool"}

    app = FastAPI(lifespan=lifespan)

    @app.get("/me")
    def me(request: Request, key: Annotated[str, Security(APIKeyQuery(name="key"))]):
        credentials = [request.headers["authorization"], request.cookies, key, str(request.query_params)]
        return [*credentials, request.client.host, request.state.pool, str(request.url_for("me"))]

    serve(app, procedures=True)
    headers = {"authorization": "Bearer t", "cookie": "s=1"}
    with TestClient(app, client=("192.0.2.9", 1), headers=headers) as http:
        expected = http.get("/me?key=k").json()
        assert expected == ["Bearer t", {"s": "1"}, "k", "key=k", "192.0.2.9", "the pool", "http://testserver/me"]
        assert http.post("/rpc?key=k&other=1", json=request("me.GET")).json()["result"] == expected
        assert Wire(http).tool("me", query={"key": "k", "other": 1}).value == expected


def test_headers_about_the_outer_request_stay_behind(app):
    @app.get("/headers")
    def show(request: Request):
        return sorted(request.headers)

    dropped = ["if-match", "range", "mcp-session-id", "x-http-method-override", "content-language", "te", "upgrade"]
    headers = dict.fromkeys([*dropped, "x-tenant", "idempotency-key"], "v")
    wire = serve(app)
    kept = ["accept-encoding", "host", "idempotency-key", "user-agent", "x-tenant"]
    assert wire.both("headers.GET", "show", headers=headers).value == kept
    kept.remove("idempotency-key")
    assert wire.batch(("headers.GET", {}), headers=headers).json()[0]["result"] == kept


def test_a_single_calls_headers_go_on_the_reply(app):
    @app.get("/x")
    def x(response: Response):
        response.headers.update({"X-Left": "9", "ETag": "1", "Cache-Control": "public", "X-Accel-Redirect": "/f"})
        response.set_cookie("a", "1")
        response.set_cookie("b", "2")

    wire = serve(app)
    procedure, tool = wire.rpc("x.GET").headers, wire.tool_reply("x").headers
    assert set(procedure) == {"content-type", "content-length", "x-left", "set-cookie"}
    assert len(procedure.get_list("set-cookie")) == 2
    assert set(tool) == {"content-type", "content-length", "x-left"}


def where(request: Request):
    return [request.scope["path"], request.scope["raw_path"].decode(), request.scope["root_path"], str(request.url)]


@pytest.mark.parametrize("prefix", ["", "/api"], ids=["stripped", "kept"])
def test_behind_a_proxy_with_a_root_path(app, prefix):
    app.get("/admin/{name}")(where)
    serve(app)
    wire = Wire(TestClient(app, root_path="/api"), prefix)
    expected = wire.http.get(f"{prefix}/admin/a b").json()
    assert expected[:3] == [f"{prefix}/admin/a b", f"{prefix}/admin/a%20b", "/api"]
    assert wire.both("admin._name.GET", "where", {"name": "a b"}).value == expected
    assert wire.listed() == {"admin._name.GET"}


def test_with_the_apps_own_root_path(app):
    app.root_path = "/api"
    app.get("/where")(where)
    http = serve(app).http
    for prefix in ("", "/api"):
        assert Wire(http, prefix).both("where.GET", "where").value == http.get(f"{prefix}/where").json()


def test_under_a_mount_where_no_lifespan_runs(app):
    app.get("/where")(where)
    serve(app)
    parent = FastAPI()
    parent.mount("/shop", app)
    with TestClient(parent) as http:
        wire = Wire(http, "/shop")
        assert wire.both("where.GET", "where").value == http.get("/shop/where").json()
        assert wire.listed() == {"where.GET"}


def test_the_call_of_an_apps_own_class_sees_the_call():
    class Fenced(FastAPI):
        async def __call__(self, scope, receive, send):
            answer = Response(status_code=403) if scope["path"] == "/admin" else super().__call__
            await answer(scope, receive, send)

    app = Fenced()
    app.get("/admin")(where)
    assert serve(app).both("admin.GET", "where").status == 403


@pytest.mark.parametrize("lane", ["rpc", "batch", "direct", "engine", "engine, handshake era"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_background_tasks_run_after_the_reply_and_inside_the_request(app, lane, wrapped):
    events, replied = [], anyio.Event()

    @app.post("/x")
    async def x(tasks: BackgroundTasks):
        async def task():
            await anyio.sleep(0.01)
            events.append("task ended")

        if wrapped:
            # Such middleware lets tasks race the reply, in REST too. Still, the reply must not wait for them.
            tasks.add_task(replied.wait)
        tasks.add_task(events.append, "task began")
        tasks.add_task(task)

    toa = app.include_toa(tools=["x.POST"])
    if wrapped:
        app.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    if "engine" in lane:
        toa.mcp.add_middleware(McpMiddleware())

    async def server(scope, receive, send):
        async def watch(message):
            await send(message)
            events.append(message["type"])
            if message["type"] == "http.response.body":
                replied.set()

        await app(scope, receive, watch)
        events.append("returned")

    wire = Wire(TestClient(server))
    if lane in ("rpc", "batch"):
        wire.rpc("x.POST") if lane == "rpc" else wire.batch(("x.POST", {}))
    else:
        wire.tool("x", version=LEGACY if "handshake" in lane else MODERN)
    assert events == ["http.response.start", "http.response.body", "task began", "task ended", "returned"]


@pytest.mark.parametrize("debug", [False, True])
def test_a_crash_is_logged_and_tells_the_caller_nothing(debug, caplog):
    app, mounted = FastAPI(debug=debug), FastAPI(debug=debug)
    app.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    app.mount("/m", mounted)

    @app.get("/x")
    @mounted.get("/x")
    def x():
        raise RuntimeError("the password is hunter2")

    wire = serve(app, procedures=True)
    for procedure, tool in [("x.GET", "get_x"), ("m.x.GET", "get_m_x")]:
        problem = wire.both(procedure, tool).problem
        assert (problem["status"], problem["code"]) == (500, "internal_server_error")
        assert "hunter2" not in str(problem)
    assert [str(record.exc_info[1]) for record in caplog.records] == ["the password is hunter2"] * 4


@pytest.mark.anyio
async def test_a_pool_of_one_in_middleware_does_not_deadlock(app):
    pool = anyio.Semaphore(1)

    @app.middleware("http")
    async def hold(request, call_next):
        async with pool:
            return await call_next(request)

    app.get("/where")(where)
    serve(app)
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test") as http:
        with anyio.fail_after(30):
            batch = await http.post("/rpc", json=[request("where.GET")] * 10)
            listing = await http.post("/mcp", **mcp_request("tools/list"))
    assert [member["result"][0] for member in batch.json()] == ["/where"] * 10
    assert len(listing.json()["result"]["tools"]) == 1


def test_gzip_and_given_middleware_wrap_the_outer_request(app):
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-outer"] = request.url.path
        return response

    app.get("/big", name="big")(lambda: "x" * 5000)
    wire = serve(app, middleware=[Middleware(BaseHTTPMiddleware, dispatch=stamp)])
    app.add_middleware(GZipMiddleware)
    reply = wire.rpc("big.GET")
    assert (reply.headers["content-encoding"], reply.headers["x-outer"]) == ("gzip", "/rpc")
    assert reply.json()["result"] == "x" * 5000
    assert "x-outer" not in wire.http.get("/big").headers


def test_a_foreign_origin_gets_only_what_cors_allows_the_route(app):
    app.api_route("/x", methods=["GET", "DELETE"], operation_id="x")(where)
    wire = serve(app)
    app.add_middleware(CORSMiddleware, allow_origins=["https://friend.example"], allow_methods=["GET", "POST"])
    friend = {"origin": "https://friend.example"}
    preflight = wire.http.options("/rpc", headers=friend | {"access-control-request-method": "POST"})
    assert preflight.status_code == 200
    assert wire.rpc("x.GET", headers=friend).headers.get_list("access-control-allow-origin") == [friend["origin"]]
    assert wire.procedure("x.GET", headers=friend).status == 200
    assert wire.procedure("x.DELETE", headers=friend).problem["code"] == "origin_not_allowed"
    assert wire.procedure("x.GET", headers={"origin": "https://other.example"}).status == 403
    assert wire.procedure("x.DELETE", headers={"origin": "http://testserver"}).status == 200
    proxied = {"origin": "https://public.example", "sec-fetch-site": "same-origin"}
    assert wire.procedure("x.DELETE", headers=proxied).status == 200


def test_with_no_cors_a_foreign_origin_gets_nothing(app):
    app.get("/x")(where)
    wire = serve(app)
    for method in ("x.GET", "rpc.discover"):
        assert wire.procedure(method, headers={"origin": "null"}).problem["code"] == "origin_not_allowed"


class TestBatch:
    def test_a_write_ends_with_its_tasks_and_exit_code_before_the_next_member(self, app):
        events = []

        async def transaction():
            yield
            await anyio.sleep(0.01)
            events.append("commit")

        @app.post("/write", dependencies=[Depends(transaction)])
        async def write(tasks: BackgroundTasks):
            events.append("write")
            tasks.add_task(events.append, "task")

        @app.get("/read")
        async def read():
            await anyio.sleep(0.01)
            events.append("read")

        serve(app).batch(("read.GET", {}), ("write.POST", {}), ("write.POST", {}), ("read.GET", {}))
        assert events == ["read", "write", "task", "commit", "write", "task", "commit", "read"]

    def test_eight_reads_overlap_and_answer_in_order(self, app):
        running, peak, full = set(), [], []

        @app.get("/read/{n}")
        async def read(n: int):
            full[:] = full or [anyio.Event()]
            running.add(n)
            peak.append(len(running))
            if len(running) == 8:
                full[0].set()
            with anyio.fail_after(30):
                await full[0].wait()
            await anyio.sleep((20 - n) / 2000)
            running.remove(n)
            return n

        reply = serve(app).batch(*[("read._n.GET", [n]) for n in range(20)])
        assert [member["result"] for member in reply.json()] == list(range(20))
        assert max(peak) == 8

    @pytest.mark.parametrize("method", ["GET", "POST"])
    def test_members_share_no_state(self, app, method):
        variable = contextvars.ContextVar("variable", default=None)

        @app.api_route("/x", methods=[method])
        async def x(request: Request):
            before = [variable.get(), getattr(request.state, "mark", None)]
            variable.set(1)
            request.state.mark = 1
            return before

        reply = serve(app).batch((f"x.{method}", {}), (f"x.{method}", {}))
        assert [member["result"] for member in reply.json()] == [[None, None]] * 2

    def test_a_bad_member_costs_no_other(self, app):
        @app.get("/x/{n}")
        def x(n: int):
            if n == 403:
                raise HTTPException(403)
            return 6 // n

        reply = serve(app).batch(*[("x._n.GET", [n]) for n in (1, 0, "a", 403, "..", 2)], ("nowhere", []))
        outcomes = [member.get("result") or member["error"]["code"] for member in reply.json()]
        assert outcomes == [6, -32603, -32602, -32000, -32602, 3, -32601]


def test_a_call_asks_for_no_compression(app):
    @app.get("/coding")
    def coding(request: Request):
        return request.headers.getlist("accept-encoding")

    assert serve(app).both("coding.GET", "coding", headers={"accept-encoding": "br"}).value == ["identity"]
