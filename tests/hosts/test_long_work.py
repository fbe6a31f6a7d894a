"""What real hosts give their model of a link, a slow call and a large result, and what a refresh survives."""

import json

import anyio
import httpx2
import pytest
from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel

from example_app.demo.processes import free_port
from fastapi_toa import tool
from fastapi_toa.signin.protocol import grants
from tests.support.programs import live
from tests.support.signin import Site, visit

from .hosts import ClaudeCode, GeminiCli


class Job(BaseModel):
    state: str


class Row(BaseModel):
    id: int
    note: str


ROWS = [
    {"id": number, "note": f"Row {number} of the ledger, which says little at some length"} for number in range(1000)
]


@pytest.fixture
def jobs():
    app = FastAPI()
    app.state.builds = 0

    @app.post("/jobs", status_code=202)
    @tool(links=True)
    def start_job(response: Response) -> Job:
        response.headers["location"] = "/jobs/7"
        return Job(state="queued")

    @app.get("/jobs/{id}")
    @tool
    def get_job(id: str) -> Job:
        return Job(state="done")

    @app.post("/reports")
    @tool
    async def build_report() -> Job:
        app.state.builds += 1
        await anyio.sleep(65)
        return Job(state="built")

    @app.get("/rows")
    @tool(pick=True)
    def list_rows() -> list[Row]:
        return ROWS

    app.include_toa()
    with live(app) as url:
        app.state.url = f"{url}/mcp"
        yield app.state


@pytest.fixture
def host(request, tmp_path, jobs):
    host = getattr(request, "param", ClaudeCode)(tmp_path)
    host.add(jobs.url)
    return host


def first_object(result):
    """Each host wraps a tool's text in its own way."""
    text = result if isinstance(result, str) else result["output"]
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def test_a_link_reaches_claude_codes_model(host):
    (result,) = host.calls("start_job", {})
    links = first_object(result)["_links"]
    assert (links["status"], links["location"]) == (202, "/jobs/7")
    assert "get_job" in json.dumps(links)


def test_claude_code_waits_65_seconds_for_a_result(host, jobs):
    (result,) = host.calls("build_report", {})
    assert (first_object(result), jobs.builds) == ({"state": "built"}, 1)


@pytest.mark.parametrize("host", [ClaudeCode, GeminiCli], indirect=True)
def test_the_model_reads_a_large_result_whole_in_pages(host):
    def next_page(result):
        page = first_object(result)["_page"]
        return page["next_offset"] and {"pick": {"at": page["at"], "offset": page["next_offset"]}}

    pages = list(map(first_object, host.calls("list_rows", {}, next_page)))
    assert len(pages) == 3
    assert [row for page in pages for row in page["result"]] == ROWS


def test_gemini_cli_stays_signed_in_through_a_429_during_a_refresh(tmp_path, monkeypatch):
    # It refreshes a token that has under five minutes left, and forgets the sign-in at any error.
    monkeypatch.setattr(grants, "ACCESS_TOKEN_TTL", 200)
    port = free_port()
    site, host = Site(f"sqlite:///{tmp_path}/signin.db", origin=f"http://127.0.0.1:{port}"), GeminiCli(tmp_path)
    requested, refused = [], []

    async def recording(scope, receive, send):
        requested.append(scope.get("path"))
        await site.app(scope, receive, send)

    def allow(address):
        with httpx2.Client() as browser:
            browser.get(visit(browser, address).allow().location)

    def refuse_once(request):
        if not refused:
            refused.append(requested[-1])
            raise HTTPException(429)

    with live(recording, port):
        host.add(site.resource)
        host.sign_in(allow)
        site.interfere = refuse_once
        assert '{"refunded":"A1"}' in host.call("refund", {"order": "A1"})
        assert refused == ["/oauth/token"]
        assert host.is_connected()
