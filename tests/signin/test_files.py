"""Under sign-in, a file passes between the user and the app, and the model gets a link."""

import asyncio
import base64
import hashlib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import httpx2
import pytest
from fastapi import Depends, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from playwright.sync_api import expect

from example_app.demo.processes import free_port
from fastapi_toa import Limits, tool
from fastapi_toa.testing import RefusedError, SignedInClient
from tests.support.chromium import chromium
from tests.support.paths import use_engine
from tests.support.programs import live
from tests.support.signin import PASSWORDS, Agent, Page, app_token, rows_in, visit
from tests.support.wire import Wire, bearer, serve

PHOTO = bytes(range(256)) * 700
MIB = 2**20


def digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def with_files(site, **options):
    app, site.got, site.exports = site.app, [], []
    signed_in = [Depends(site.current_user)]

    @app.post("/orders/{id}/photo", dependencies=signed_in)
    @tool(hide=["cost"], **options)
    async def add_photo(id: int, photo: UploadFile, request: Request, caption: Annotated[str, Form()] = ""):
        if photo.filename.endswith(".exe"):
            raise HTTPException(415, "Only pictures are taken.")
        content = hashlib.file_digest(photo.file, "sha256").hexdigest()[:12]
        site.got.append((id, photo.filename, photo.content_type, caption, content, request.cookies))
        return {"size": photo.size, "cost": 3}

    @app.post("/albums", dependencies=signed_in)
    @tool
    async def add_album(cover: Annotated[bytes, File()], photos: list[UploadFile]):
        return [digest(cover), *[digest(await each.read()) for each in photos]]

    @app.post("/pages/{name}", dependencies=signed_in)
    @tool
    async def add_page(request: Request, scan: UploadFile, title: Annotated[str, Form(alias="name")] = ""):
        return [request.path_params["name"], title, digest(await scan.read())]

    raw = {"requestBody": {"required": True, "content": {"image/png": {}}}}

    @app.put("/logo", dependencies=signed_in, openapi_extra=raw)
    @tool
    async def set_logo(request: Request):
        return [request.headers["content-type"], digest(await request.body())]

    @app.get("/export", dependencies=signed_in)
    @tool(pick=True)
    def export(size: int = len(PHOTO), breaks: bool = False):
        def chunks():
            for start in range(0, size, len(PHOTO)):
                yield PHOTO[: size - start]
                assert not breaks or len(site.exports) == 1

        site.exports.append(size)
        named = {"content-disposition": "inline; filename*=utf-8''r%C3%A9sum%C3%A9.zip", "set-cookie": "a=b"}
        return StreamingResponse(chunks(), media_type="application/zip", headers=named)

    app.get("/hidden")(
        tool(name="hidden", pick=True, hide=["x"])(lambda: Response(PHOTO, media_type="application/zip"))
    )
    return site


@pytest.fixture
def site(make):
    return with_files(make(toa={"search": []}))


def opened(site, url, name="ann"):
    return visit(site.http(), url).sign_in(name).follow()


def post(page, *files, by=None):
    form = page.forms[0]
    token = {"csrf_token": form.fields["csrf_token"]}
    return Page(page.http, (by or page.http).post(form.action, data=token, files=list(files)))


A_PHOTO = ("file1", ('my "cat".jpg', PHOTO, "image/jpeg"))


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize(
    "left_out", [{}, {"photo": None}, {"photo": {"filename": None, "base64": None, "upload": None}}]
)
def test_an_upload_runs_once_at_the_button_and_the_model_gets_its_result(site, engine, left_out):
    use_engine(site, engine)
    agent = site.connected()
    asked = agent.call("add_photo", {"id": 7, "caption": "<b>Tom</b>"} | left_out).problem
    assert (asked["code"], asked["url"]) == ("upload_required", f"{site.issuer}/oauth/file?id={asked['upload']}")
    fetch = {"id": 7, "photo": {"upload": asked["upload"]}}
    page = opened(site, asked["url"])
    assert ("<b>Tom</b>" in page.text, "b" in page.tags, site.got) == (True, False, [])
    assert "has not been uploaded yet" in agent.call("add_photo", fetch).problem["detail"]
    for _ in range(2):
        assert 'my "cat".jpg was uploaded' in post(page, A_PHOTO).follow().text
    assert site.got == [(7, "my %22cat%22.jpg", "image/jpeg", "<b>Tom</b>", digest(PHOTO), {})]
    assert agent.call("add_photo", fetch).value == {"size": len(PHOTO)}
    assert agent.call("call_write_tool", {"name": "add_photo", "arguments": fetch}).value == {"size": len(PHOTO)}
    assert agent.call("add_photo", {"id": 7}).problem["upload"] != asked["upload"]
    activity = asyncio.run(site.sign_in.activity("ann"))
    assert [(each.path, each.fields, each.outcome) for each in activity] == [
        ("/orders/7/photo", ("caption", "photo"), "ok")
    ]


def test_only_under_sign_in_may_a_file_be_left_out(site, app):
    listed = Wire(site.http()).tools(headers=bearer(site.connected().tokens["access_token"]))
    schema = listed["add_photo"]["inputSchema"]
    assert (schema["required"], "upload" in schema["properties"]["photo"]["properties"]) == (["id"], True)
    given = {"id": 1, "photo": {"filename": "a.jpg", "base64": base64.b64encode(b"x").decode()}}
    assert site.connected().call("add_photo", given).value == {"size": 1}

    @app.post("/photo")
    def add_photo(photo: UploadFile): ...

    wire = serve(app)
    assert (wire.tools()["add_photo"]["inputSchema"]["required"], wire.tool("add_photo").status) == (["photo"], 422)


def test_the_test_client_uploads_each_kind_of_body_and_downloads(site):
    client = SignedInClient(site.app, "ann", PASSWORDS["ann"])

    def uploaded(name, arguments, argument, *files, **by_name):
        with pytest.raises(RefusedError) as asked:
            client.call_tool(name, **arguments)
        client.upload(asked.value.problem["url"], *files, **by_name)
        return client.call_tool(name, **argument({"upload": asked.value.problem["upload"]}))

    files = {"cover": b"c", "photos": [b"1", ("b.jpg", b"2")]}
    assert uploaded("add_album", {}, lambda id: {"photos": id}, **files) == [*map(digest, [b"c", b"1", b"2"])]
    assert uploaded("set_logo", {}, lambda id: {"body": id}, ("a.png", PHOTO)) == ["image/png", digest(PHOTO)]
    whole = {"name": "a", "body": {"name": "b"}}
    assert uploaded("add_page", whole, lambda id: {"body": {"scan": id}}, b"s") == ["a", "b", digest(b"s")]
    assert client.download(client.call_tool("export")["url"]).content == PHOTO


def test_a_call_that_would_be_refused_gets_no_link(site):
    assert site.connected().call("add_photo", {"id": "a/b"}).problem["code"] == "invalid_arguments"
    assert site.connected(scope="read").call("add_photo", {"id": 1}).problem["code"] == "insufficient_scope"


def test_the_button_is_also_the_confirmation(make):
    site = with_files(make(), confirm="Add a photo to order {id}?")
    page = opened(site, site.connected().call("add_photo", {"id": 7}).problem["url"])
    assert "Add a photo to order 7?" in page.text
    post(page, A_PHOTO)
    assert len(site.got) == 1


def test_a_denial_and_the_apps_refusal_reach_the_model(site):
    agent = site.connected()
    first, second = (agent.call("add_photo", {"id": 7}).problem for _ in range(2))
    page = opened(site, first["url"])
    assert "You denied this" in page.submit(1, decision="deny").follow().text
    post(page, A_PHOTO)
    page = opened(site, second["url"])
    assert "Choose one file" in post(page, ("other", ("a", b""))).text
    assert "did not take a.exe" in post(page, ("file1", ("a.exe", b"MZ"))).follow().text
    outcomes = [agent.call("add_photo", {"photo": {"upload": each["upload"]}}) for each in (first, second)]
    assert ([each.status for each in outcomes], site.got) == ([403, 415], [])


def test_another_user_or_grant_gets_nothing(site):
    agent = site.connected()
    asked, link = agent.call("add_photo", {"id": 7, "caption": "Tom"}).problem, agent.call("export").value["url"]
    own = opened(site, asked["url"])
    for url in (asked["url"], link):
        page = opened(site, url, "bob")
        assert (page.status, "Tom" in page.text, "sum" in page.text) == (404, False, False)
    bobs = opened(site, site.connected("bob").call("add_photo", {"id": 8}).problem["url"], "bob")
    assert post(own, A_PHOTO, by=bobs.http).status == 404
    assert post(own, A_PHOTO, by=site.http()).status == 403
    assert (bobs.http.post(link, data=bobs.forms[1].fields).status_code, site.got, len(site.exports)) == (404, [], 1)
    post(own, A_PHOTO)
    fetch = {"photo": {"upload": asked["upload"]}}
    assert [each.call("add_photo", fetch).status for each in (site.connected(), site.connected("bob"))] == [422, 422]
    assert agent.call("add_album", {"cover": fetch["photo"]}).status == 422


@pytest.mark.parametrize("change", ["expired", "disconnected", "scope", "disabled"])
def test_a_link_does_only_what_its_agent_still_could(site, clock, change):
    agent = site.connected()
    url = agent.call("add_photo", {"id": 7}).problem["url"]
    clock.shift(300)
    page = opened(site, url)
    if change == "expired":
        clock.shift(301)
    elif change == "disconnected":
        agent.http.post("/oauth/revoke", data={"token": agent.tokens["access_token"]})
    elif change == "scope":
        site.held["ann"] = {"read"}
        agent.refresh()
    else:
        site.toa.mcp.disable(names={"add_photo"})
    answer = post(page, A_PHOTO)
    assert (answer.status, site.got) == (403 if change == "scope" else 404, [])
    assert ("not allowed to do this" if change == "scope" else "ask the program again") in answer.text


def test_posted_to_two_workers_at_once_it_runs_once(make, store):
    workers = [with_files(make(store)) for _ in range(2)]
    page = opened(workers[0], workers[0].connected().call("add_photo", {"id": 7, "caption": "Tom"}).problem["url"])
    browsers = [workers[number % 2].http(cookies=page.http.cookies) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        statuses = set(pool.map(lambda http: post(page, A_PHOTO, by=http).status, browsers))
    assert (statuses, len(workers[0].got + workers[1].got)) == ({303}, 1)
    assert "caption" not in repr(rows_in(store)["toa_file_links"])


@pytest.mark.parametrize("declares_length", [True, False])
@pytest.mark.anyio
async def test_an_oversized_file_is_refused_before_it_is_read_whole(make, declares_length):
    site, sent = with_files(make(toa={"limits": Limits(upload_bytes=MIB)})), []
    page = opened(site, site.connected().call("add_photo", {"id": 7}).problem["url"])

    async def body():
        yield b'--x\r\nContent-Disposition: form-data; name="file1"; filename="a"\r\n\r\n'
        for _ in range(100):
            sent.append(MIB)
            yield bytes(MIB)

    headers = {"content-type": "multipart/form-data; boundary=x"}
    headers |= {"content-length": str(100 * MIB)} if declares_length else {}
    async with site.async_http() as http:
        http.cookies = page.http.cookies
        reply = await http.post(page.forms[0].action, content=body(), headers=headers)
    assert (reply.status_code, len(sent)) == (413, 0 if declares_length else 2)
    assert post(page, ("file1", ("a", bytes(MIB + 1)))).status == 413
    assert (post(page, ("file1", ("a", bytes(MIB)))).status, len(site.got)) == (303, 1)


def test_a_file_that_does_not_fit_is_a_link_to_an_attachment(site):
    agent = site.connected()
    assert "url" not in str(
        Wire(agent.http).tool_result("export", {"size": 99}, headers=bearer(agent.tokens["access_token"]))
    )
    assert agent.call("hidden").problem["code"] in ("result_too_large", "unreadable_result")
    link = agent.call("call_read_tool", {"name": "export"}).value
    assert link == {"url": link["url"], "content_type": "application/zip", "filename": "résumé.zip"}
    page = opened(site, link["url"])
    assert ("résumé.zip" in page.text, len(site.exports)) == (True, 2)
    assert page.submit(csrf_token="wrong").status == 403
    reply = page.http.post(page.forms[0].action, data=page.forms[0].fields)
    assert (reply.content, len(site.exports)) == (PHOTO, 3)
    assert dict(reply.headers) == {
        "content-type": "application/zip",
        "content-disposition": "attachment; filename*=utf-8''r%C3%A9sum%C3%A9.zip",
        "cache-control": "no-store",
        "content-security-policy": "sandbox",
        "x-content-type-options": "nosniff",
    }


@pytest.fixture
def served(make, request):
    port = free_port()
    site = with_files(make(origin=f"http://127.0.0.1:{port}", **getattr(request, "param", {})))
    with live(site.app, port), httpx2.Client(base_url=site.origin, timeout=60) as site.browser:
        site.browser.cookies.set("app", app_token("ann"))
        site.helper = Agent(site.browser).connect()
        yield site


def test_large_files_are_never_held_whole(served, tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(50 * MIB)
    tracemalloc.start()
    try:
        page = visit(served.browser, served.helper.call("export", {"size": 200 * 10**6}).value["url"])
        with served.browser.stream("POST", page.forms[0].action, data=page.forms[0].fields) as reply:
            assert sum(map(len, reply.iter_raw())) == 200 * 10**6
        page = visit(served.browser, served.helper.call("add_photo", {"id": 7}).problem["url"])
        with (tmp_path / "big").open("rb") as file:
            assert (post(page, ("file1", file)).status, len(served.got)) == (303, 1)
        assert tracemalloc.get_traced_memory()[1] < 15 * MIB
    finally:
        tracemalloc.stop()


def test_a_download_that_breaks_off_is_not_taken_for_the_whole(served):
    page = visit(served.browser, served.helper.call("export", {"size": 10**6, "breaks": True}).value["url"])
    with pytest.raises(httpx2.RemoteProtocolError):
        page.submit()


@pytest.mark.parametrize("served", [{}, {"login_url": "/in?next={next}"}], indirect=True)
def test_in_chromium(served, tmp_path):
    (tmp_path / "cat.jpg").write_bytes(PHOTO)
    with chromium() as browser, browser.new_context(viewport={"width": 380, "height": 600}) as context:
        context.add_cookies([{"name": "app", "value": app_token("ann"), "url": served.origin}])
        page = context.new_page()
        page.goto(served.helper.call("add_photo", {"id": 7, "caption": "Tom"}).problem["url"])
        if served.sign_in.password_path:
            page.fill("#username", "ann")
            page.fill("#password", PASSWORDS["ann"])
            page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Helper asks you for a file")
        page.get_by_label("Photo").set_input_files(tmp_path / "cat.jpg")
        page.get_by_role("button", name="Upload").click()
        expect(page.locator("h1")).to_have_text("cat.jpg was uploaded")
        assert [each[1:5] for each in served.got] == [("cat.jpg", "image/jpeg", "Tom", digest(PHOTO))]
        page.goto(served.helper.call("export").value["url"])
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert download.value.path().read_bytes() == PHOTO
