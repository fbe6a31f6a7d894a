"""A tool on toa.mcp that calls the routes' tools, and the scopes of such tools."""

import json
import logging
from contextvars import ContextVar

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import require_scopes
from fastmcp.server.dependencies import get_http_request

from fastapi_toa import OAuth, tool
from tests.support.paths import FORMS, KEY, YES, params_for, problem_in, result_in, send
from tests.support.wire import LEGACY, MODERN, bearer, serve

marked = ContextVar("marked", default=False)


def build(issuer=None, **oauth):
    app, ran = FastAPI(), []

    async def connection():
        assert "open" not in ran, "an earlier call still holds the pool's one connection"
        ran.append("open")
        yield
        ran.remove("open")

    def add(name, method="POST", **options):
        async def endpoint(tasks: BackgroundTasks):
            marked.set(True)
            tasks.add_task(ran.append, name)
            return name

        route = app.api_route(f"/{name}", methods=[method], dependencies=[Depends(connection)])
        route(tool(name=name, **options)(endpoint))

    add("look", "GET", scopes=["read"])
    add("charge", scopes=["write"])
    add("ship", scopes=["ship"])
    add("refund", scopes=["write"], confirm=True)
    settings = issuer and OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, **oauth)
    wire = serve(app, oauth=settings, secret_key=KEY, search=[])

    @wire.toa.mcp.tool
    async def steps(names: list[str]) -> str:
        for name in names:
            await wire.toa.mcp.call_tool(name)
            assert (ran[-1], marked.get()) == (name, False)
        return "done"

    wire.ran = ran
    return wire


def steps(*names, **more):
    return params_for("steps", {"names": list(names)}) | more


@pytest.mark.parametrize("version", [MODERN, LEGACY, "batch"])
def test_no_challenge_follows_a_write(issuer, version):
    wire, headers = build(issuer, step_up=True), bearer(issuer.token(scopes=["read", "write"]))
    reply = send(wire, steps("charge", "ship"), version, headers=headers)
    problem = problem_in(result_in(reply))
    assert (reply.status_code, "www-authenticate" in reply.headers, wire.ran) == (200, False, ["charge"])
    assert (problem["code"], "charge did run" in problem["detail"]) == ("insufficient_scope", True)


def test_an_earlier_write_that_was_redirected_is_not_said_to_have_run(issuer):
    wire, headers = build(issuer), bearer(issuer.token(scopes=["write"]))
    wire.http.app.post("/moved")(tool(name="moved", scopes=["write"])(lambda: RedirectResponse("/v2/moved")))
    wire.toa.refresh()

    @wire.toa.mcp.tool
    async def move_and_ship() -> None:
        await wire.toa.mcp.call_tool("moved")
        await wire.toa.mcp.call_tool("ship")

    detail = wire.tool("move_and_ship", headers=headers).problem["detail"]
    assert detail.endswith("Before this, moved was called and answered with an error.")


def test_one_may_follow_a_read(issuer):
    wire = build(issuer, step_up=True)
    reply = send(wire, steps("look", "ship"), headers=bearer(issuer.token(scopes=["read"])))
    assert (reply.status_code, "ship" in reply.headers["www-authenticate"], wire.ran) == (403, True, ["look"])


def answered(params, asked):
    return params | {"requestState": asked["requestState"], "inputResponses": {"confirm": YES}}


def test_an_inner_question_reaches_the_person():
    wire, params = build(), steps("look", "refund", "charge")
    asked = result_in(send(wire, params, meta=FORMS))
    assert ("\nAction: " in asked["inputRequests"]["confirm"]["params"]["message"], wire.ran) == (True, ["look"])
    assert result_in(send(wire, answered(params, asked), meta=FORMS))["content"][0]["text"] == "done"
    assert wire.ran == ["look", "look", "refund", "charge"]


def test_one_yes_runs_one_call():
    wire, params = build(), steps("refund", "refund")
    result = result_in(send(wire, answered(params, result_in(send(wire, params, meta=FORMS))), meta=FORMS))
    assert (problem_in(result)["code"], wire.ran) == ("confirmation_unavailable", ["refund"])


@pytest.mark.parametrize(("names", "meta", "ran"), [(["charge", "refund"], FORMS, ["charge"]), (["refund"], None, [])])
def test_a_question_that_cannot_be_asked_ends_the_outer_tool(names, meta, ran):
    wire = build()
    result = result_in(send(wire, steps(*names, "look"), meta=meta))
    assert (problem_in(result)["code"], wire.ran) == ("confirmation_unavailable", ran)


def test_each_call_has_one_record(issuer, caplog):
    wire, headers = build(issuer), bearer(issuer.token("ann", scopes=["read", "write"]))
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    send(wire, steps("look", "charge"), headers=headers)
    send(wire, steps("ship"), headers=headers)
    send(wire, params_for("charge", {}, "call_write_tool"), headers=headers)
    records = [each for each in caplog.records if each.name == "fastapi_toa.audit"]
    assert [(each.tool, each.outcome, each.method, each.path, each.status) for each in records] == [
        ("look", "ok", "GET", "/look", 200),
        ("charge", "ok", "POST", "/charge", 200),
        ("steps", "ok", None, None, None),
        ("ship", "insufficient_scope", "POST", "/ship", 403),
        ("steps", "insufficient_scope", None, None, None),
        ("charge", "ok", "POST", "/charge", 200),
    ]
    assert {(each.subject, each.seconds >= 0) for each in records} == {("ann", True)}


def with_added_tools(issuer, mounted, **oauth):
    wire = serve(FastAPI(), oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, **oauth))
    server = FastMCP() if mounted else wire.toa.mcp
    server.tool(lambda: "read", name="reads", annotations={"readOnlyHint": True})
    server.tool(lambda: "wrote", name="writes")
    wire.toa.mcp.tool(lambda: "own", name="own", auth=require_scopes("own"))
    if mounted:
        wire.toa.mcp.mount(server)
    return wire


@pytest.mark.parametrize("mounted", [False, True])
def test_an_added_tool_needs_the_default_scope(issuer, mounted):
    wire = with_added_tools(issuer, mounted, read_scope="read", write_scope="write")
    for scope, allowed in [("read", "reads"), ("write", "writes"), ("own", "own")]:
        headers = bearer(issuer.token(scopes=[scope]))
        assert list(wire.tools(headers=headers)) == [allowed]
        for name in ("reads", "writes"):
            result = wire.tool_result(name, headers=headers)
            assert result["isError"] == (name != allowed)
            assert name == allowed or json.loads(result["content"][0]["text"])["code"] == "insufficient_scope"


def test_a_new_client_is_asked_for_it_and_can_step_up(issuer):
    wire = with_added_tools(issuer, False, read_scope="read", write_scope="write", step_up=True)
    assert 'scope="read"' in wire.tool_reply("reads").headers["www-authenticate"]
    headers = bearer(issuer.token(scopes=["read"]))
    reply = wire.tool_reply("writes", headers=headers)
    assert (reply.status_code, "write" in reply.headers["www-authenticate"]) == (403, True)
    assert wire.tools(headers=headers)["writes"]["securitySchemes"] == [{"type": "oauth2", "scopes": ["write"]}]


@pytest.mark.parametrize("mounted", [False, True])
def test_with_no_write_scope_a_writing_one_is_left_out(issuer, mounted, caplog):
    wire, headers = with_added_tools(issuer, mounted, read_scope="read"), bearer(issuer.token(scopes=["read"]))
    assert list(wire.tools(headers=headers)) == ["reads"]
    assert "Unknown tool" in wire.tool_reply("writes", headers=headers).text
    assert caplog.text.count("The tool writes on toa.mcp is not offered") == 1


@pytest.mark.parametrize("reveals", [False, True])
def test_an_added_tool_gives_the_model_no_credential(reveals):
    wire, meta = serve(FastAPI()), {"toa/reveal": reveals}

    @wire.toa.mcp.tool(meta=meta)
    def account(fails: bool = False) -> dict:
        if fails:
            raise ToolError("No answer from postgres://shop:hunter2@db/shop")
        return {"name": "ann", "apiToken": "hunter2-hunter2-hunter2"}

    for arguments in ({}, {"fails": True}):
        text = wire.tool_reply("account", arguments).text
        assert ("hunter2" in text, "[hidden]" in text) == (reveals, not reveals)


@pytest.mark.filterwarnings("ignore:The logging capability is deprecated")
@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_nor_in_its_progress_and_log_nor_the_callers_own_token(version):
    wire, token = serve(FastAPI()), "the-callers-own-key-0123456789"

    @wire.toa.mcp.tool
    async def migrate(context: Context) -> str:
        sent = get_http_request().headers["authorization"]
        await context.report_progress(1, 2, "Opening postgres://shop:hunter2@db/shop")
        await context.warning(f"Sent {sent}", extra={"password": "hunter2"})
        return f"Done as {sent}"

    meta = {"progressToken": "a-token-for-progress-alone", "io.modelcontextprotocol/logLevel": "info"}
    text = wire.tool_reply("migrate", version=version, meta=meta, headers=bearer(token)).text
    assert "hunter2" not in text
    assert token not in text
    for kept in ("shop:[hidden]@db", "Sent Bearer [hidden]", "Done as Bearer [hidden]", meta["progressToken"]):
        assert kept in text
