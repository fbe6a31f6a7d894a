"""A file link's button runs the call as the agent, and the user and the agent both see the real outcome."""

import asyncio
import gzip
import json
import threading
from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import Middleware as McpMiddleware
from fastmcp.server.transforms import ToolTransform
from fastmcp.tools.tool_transform import ToolTransformConfig
from pydantic import BaseModel, SecretStr
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware

from fastapi_toa import tool
from fastapi_toa.testing import RefusedError, SignedInClient
from tests.signin.test_files import A_PHOTO, PHOTO, digest, opened, post, served, with_files  # noqa: F401
from tests.signin.test_tenants import BLUE, RED, WILDCARD, Service
from tests.support.signin import PASSWORDS, Page, visit
from tests.support.wire import Wire, bearer


@pytest.fixture
def site(make):
    return with_files(make(toa={"search": []}))


def upload(site, agent, name, arguments=None, file=A_PHOTO):
    """The page after the upload, and what the model then fetches."""
    asked = agent.call(name, arguments).problem
    page = post(opened(site, asked["url"]), file).follow()
    return page, agent.call(name, (arguments or {}) | {"photo": {"upload": asked["upload"]}})


def press(page):
    return page.http.post(page.reply.url.join(page.forms[0].action), data=page.forms[0].fields)


def test_an_upload_is_not_taken_for_that_of_another_call(site, caplog):
    caplog.set_level("INFO", "fastapi_toa.audit")
    agent = site.connected()
    asked = agent.call("add_photo", {"id": 7, "caption": "Tom"}).problem
    post(opened(site, asked["url"]), A_PHOTO)
    fetch = {"photo": {"upload": asked["upload"]}}
    as_text = {"photo": json.dumps(fetch["photo"])}
    for same in ({}, as_text, {"id": "7"}, {"id": 7, "caption": None}, {"id": 7, "caption": "Tom"}):
        assert agent.call("add_photo", fetch | same).value == {"size": len(PHOTO)}
    for other in ({"id": 8}, {"id": 7, "caption": "Jerry"}):
        assert agent.call("add_photo", fetch | other).problem["code"] == "invalid_arguments"
    assert len(site.got) == caplog.text.count("outcome='ok' method='POST'") == 1


def test_a_read_that_is_tried_again_gets_the_whole_file_again(make):
    site, sizes = make(), []

    @site.app.post("/scan")
    @tool(read_only=True)
    def scan(photo: UploadFile):
        sizes.append(photo.size)
        if len(sizes) == 1:
            raise HTTPException(401)

    upload(site, site.connected(), "scan")
    assert sizes == [len(PHOTO)] * 2


def test_the_answer_comes_before_background_tasks(served):  # noqa: F811
    may_end = threading.Event()

    @served.app.post("/import")
    @tool
    def start_import(photo: UploadFile, tasks: BackgroundTasks):
        tasks.add_task(may_end.wait, 20)
        return {"job": 1}

    @served.app.get("/dump")
    @tool(pick=True)
    def dump(tasks: BackgroundTasks):
        tasks.add_task(may_end.wait, 20 if asked else 0)
        return StreamingResponse(iter([PHOTO]), media_type="application/zip")

    served.toa.refresh()
    asked, served.browser.timeout = None, 10
    try:
        link = served.helper.call("dump").value["url"]
        asked = served.helper.call("start_import").problem
        assert "was uploaded" in post(visit(served.browser, asked["url"]), A_PHOTO).follow().text
        assert served.helper.call("start_import", {"photo": {"upload": asked["upload"]}}).value == {"job": 1}
        assert press(visit(served.browser, link)).content == PHOTO
    finally:
        may_end.set()


def test_the_app_sees_the_agents_headers_and_scopes_and_nothing_of_the_sign_in(make):
    site, seen = make(oauth={"forward_headers": ["x-workspace", "x-role"]}), []

    @site.app.post("/scan")
    @tool(read_only=True)
    def scan(photo: UploadFile, request: Request):
        seen.append(request.scope)

    agent = site.connected()
    agent.refresh(scope="read")
    headers = bearer(agent.tokens["access_token"]) | {"x-workspace": "sales", "user-agent": "agent"}
    page = opened(site, Wire(agent.http).tool("scan", headers=headers).problem["url"])
    page.http.headers.update({"x-role": "admin", "x-forwarded-for": "203.0.113.1", "referer": "page"})
    post(page, A_PHOTO)
    [scope] = seen
    shown = {name.decode(): value for name, value in scope["headers"] if not name.startswith((b"content-", b"auth"))}
    ours = {"host": b"api.example.com", "x-forwarded-for": b"203.0.113.1"}
    assert shown == ours | {"x-workspace": b"sales", "user-agent": b"agent", "accept-encoding": b"identity"}
    assert {type(part) for header in scope["headers"] for part in header} == {bytes}
    assert (scope["toa.caller"].scopes, scope["toa.caller"].claims["scope"]) == ({"read"}, "read")
    assert not any(each in repr(scope) for each in (*page.http.cookies.values(), "<secret>", "Withheld"))


def test_bytes_that_are_no_file_get_no_link(make):
    site = make()

    class Note(BaseModel):
        data: bytes

    @site.app.post("/notes")
    @tool
    def add_note(note: Note): ...

    @site.app.post("/forms")
    @tool
    def add_form(data: Annotated[bytes, Form()]): ...

    agent = site.connected()
    assert [agent.call(name).problem["code"] for name in ("add_note", "add_form")] == ["invalid_arguments"] * 2


@pytest.mark.parametrize("body", [[None], [{}], "text", 3])
def test_a_whole_form_that_is_no_object_is_refused(site, body):
    assert site.connected().call("add_page", {"name": "a", "body": body}).problem["code"] == "invalid_arguments"


def test_a_fixed_secret_reaches_only_the_app(make):
    site, got, key = make(), [], "k" * 20

    @site.app.put("/vaults/{vault}/{name}")
    @tool(fixed={"vault": SecretStr(key)})
    def keep(vault: str, name: str, photo: UploadFile):
        got.append(vault)
        raise HTTPException(409, f"{vault} is full")

    page, fetched = upload(site, site.connected(), "keep", {"name": "a"})
    [entry] = asyncio.run(site.sign_in.activity())
    assert (got, entry.path, "is full" in fetched.problem["detail"]) == ([key], "/vaults/{vault}/a", True)
    assert key not in page.reply.text + str(fetched.problem)


def test_a_renamed_tool_and_fastmcps_middleware(site):
    class Policy(McpMiddleware):
        async def on_call_tool(self, context, call_next):
            if context.message.arguments["id"] == 8:
                raise ToolError("Not that order.")
            context.message.arguments["caption"] = "checked"
            return await call_next(context)

    site.toa.mcp.add_transform(ToolTransform({"add_photo": ToolTransformConfig(name="attach")}))
    site.toa.mcp.add_middleware(Policy())
    agent = site.connected()
    refused = Wire(agent.http).tool_result("attach", {"id": 8}, headers=bearer(agent.tokens["access_token"]))
    assert (refused["isError"], "oauth/file" in str(refused)) == (True, False)
    assert "call attach with" in agent.call("attach", {"id": 7}).problem["detail"]
    assert upload(site, agent, "attach", {"id": 7})[1].value == {"size": len(PHOTO)}
    assert [each[3] for each in site.got] == ["checked"]


def test_a_link_that_another_tool_met_names_its_own_tool(site):
    @site.toa.mcp.tool
    async def refund_with_proof():
        await site.toa.mcp.call_tool("refund", {"order": "7"})
        await site.toa.mcp.call_tool("add_photo", {"id": 7})

    problem = site.connected().call("refund_with_proof").problem
    assert (problem["code"], "Nothing ran" in problem["detail"]) == ("upload_required", False)
    assert all(each in problem["detail"] for each in ("call add_photo with", "refund did run"))


@pytest.mark.parametrize(
    ("file", "got"),
    [
        (("résumé 猫.tar.gz", b"\0", "application/gzip"), ("résumé 猫.tar.gz", "application/gzip")),
        (("../a;b=c\\d", b"\r\n--", "text/plain; charset=x"), ("../a;b=c\\d", "text/plain; charset=x")),
        (("a", b"1", "unknown"), ("a", "application/octet-stream")),
    ],
)
def test_odd_names_and_types(site, file, got):
    upload(site, site.connected(), "add_photo", {"id": 7}, ("file1", file))
    assert [(*each[1:3], each[4]) for each in site.got] == [(*got, digest(file[1]))]


def test_under_a_prefix_and_compression(make):
    site = with_files(make(prefix="/shop", toa={"middleware": [Middleware(GZipMiddleware)]}))
    site.app.add_middleware(GZipMiddleware)

    @site.app.get("/packed")
    @tool(pick=True)
    def packed():
        headers = {"content-encoding": "gzip"}
        return Response(gzip.compress(PHOTO), media_type="application/zip", headers=headers)

    client = SignedInClient(site.app, "ann", PASSWORDS["ann"], root_path="/shop")
    for name in ("export", "packed"):
        assert client.download(client.call_tool(name)["url"]).content == PHOTO
    with pytest.raises(RefusedError) as asked:
        client.call_tool("add_photo", id=7)
    client.upload(asked.value.problem["url"], PHOTO)
    assert len(site.got) == 1


@pytest.mark.parametrize(
    "instead",
    [
        Response(status_code=204),
        Response("{}", 202, media_type="application/json"),
        Response("<p>Sign in", media_type="text/html"),
    ],
)
def test_what_is_not_the_file_is_not_saved_under_its_name(make, instead):
    site, answers = make(), [Response(PHOTO, media_type="application/zip"), instead]
    site.app.get("/dump")(tool(name="dump", pick=True)(lambda: answers.pop(0)))
    reply = press(opened(site, site.connected().call("dump").value["url"]))
    assert (reply.status_code, "Nothing was downloaded" in reply.text) == (502, True)


@pytest.mark.parametrize("media_type", [None, "text/plain"])
def test_a_file_whose_type_does_not_say_that_it_is_one_keeps_its_name(make, media_type):
    site, named = make(), {"content-disposition": 'attachment; filename="a.xlsx"'}
    site.app.get("/dump")(tool(name="dump", pick=True)(lambda: Response(PHOTO, 200, named, media_type)))
    link = site.connected().call("dump").value
    reply = press(opened(site, link["url"]))
    assert (link["filename"], reply.content, named.items() <= reply.headers.items()) == ("a.xlsx", PHOTO, True)


def test_a_download_that_breaks_off_under_the_apps_middleware_is_left_unended(site):
    site.app.middleware("http")(lambda request, call_next: call_next(request))
    site.app.add_middleware(GZipMiddleware)
    page, sent = opened(site, site.connected().call("export", {"size": 10**6, "breaks": True}).value["url"]), []

    async def watched(scope, receive, send):
        await site.app(scope, receive, lambda message: sent.append(message) or send(message))

    press(Page(TestClient(watched, base_url=site.origin, cookies=page.http.cookies), page.reply))
    assert (sent[0]["status"], sent[-1]["more_body"]) == (200, True)


def test_a_link_holds_at_its_own_tenant():
    service, got = Service("sqlite://", WILDCARD), []

    @service.app.post("/photo")
    @tool
    def add(photo: UploadFile, request: Request):
        got.append(request.headers["x-forwarded-host"])

    red, blue = service.connected(RED), service.connected(BLUE)
    asked = red.call("add").problem
    assert visit(blue.http, asked["url"].replace(RED, BLUE)).status == 404
    red.http.headers["x-forwarded-host"] = "blue.example.com"
    post(visit(red.http, asked["url"]), A_PHOTO)
    fetch = {"photo": {"upload": asked["upload"]}}
    assert (got, red.call("add", fetch).status, blue.call("add", fetch).status) == (["red.example.com"], 200, 422)
