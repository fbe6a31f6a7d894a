"""A file in a result can be saved, and a file's address is a link."""

from pathlib import Path

import pytest
from fastapi import FastAPI, Response, UploadFile
from playwright.sync_api import expect

from example_app.demo.processes import free_port
from fastapi_toa import tool
from tests.support.programs import live
from tests.support.signin import Site

from .actions import button, field, open_route, run

CONTENT = bytes(range(256))


@pytest.fixture(scope="module")
def served():
    app = FastAPI()

    @app.get("/file", response_class=Response)
    @tool
    def file(kind: str):
        return Response(CONTENT, media_type=kind, headers={"content-disposition": 'attachment; filename="data.x"'})

    app.include_toa()
    with live(app) as url:
        yield url


@pytest.mark.parametrize("kind", ["application/zip", "image/png", "audio/wav"])
def test_a_binary_result_is_saved_whole(page, served, kind):
    page.goto(f"{served}/discovery")
    field(page, "kind").fill(kind)
    for form, name in (("Procedure", f"result.{kind.split('/')[1]}"), ("Tool", "data.x")):
        run(page, form).to_contain_text(f"{kind}, 256 bytes")
        with page.expect_download() as download:
            button(page, f"Save {name}").click()
        assert (download.value.suggested_filename, Path(download.value.path()).read_bytes()) == (name, CONTENT)


def test_upload_and_download_addresses_are_links_and_a_script_is_not(page):
    port = free_port()
    site = Site("sqlite://", origin=f"http://127.0.0.1:{port}")

    @site.app.post("/photo")
    @tool
    def upload(photo: UploadFile): ...

    @site.app.get("/export", response_class=Response)
    @tool(pick=True)
    def download():
        return Response(CONTENT * 200, media_type="application/zip")

    site.app.get("/script")(tool(name="script", title="Script")(lambda: {"url": "javascript:alert(1)"}))
    with live(site.app, port) as url:
        page.goto(f"{url}/discovery#tools")
        page.get_by_label("Access token").fill(site.connected().tokens["access_token"])
        for title in ("Upload", "Download"):
            open_route(page, title)
            run(page, "Tool")
            with page.expect_popup() as opened:
                page.locator("#result").get_by_role("link", name=f"{url}/oauth/file?id=").first.click()
            expect(opened.value.get_by_role("button", name="Sign in")).to_be_visible()
        open_route(page, "Script")
        run(page, "Tool").to_contain_text("javascript:alert(1)")
        expect(page.locator("#result a")).to_have_count(0)
