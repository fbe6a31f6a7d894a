"""A client that waits long for a call hears from us meanwhile."""

import json
import threading

import anyio
import httpx2
import pytest
from fastapi import FastAPI, Response
from fastmcp import Client

from fastapi_toa import tool
from fastapi_toa.mcp import replies
from tests.support.paths import params_for, use_engine
from tests.support.programs import live
from tests.support.wire import LEGACY, MODERN, mcp_request, request, serve


@pytest.fixture(scope="module")
def site():
    app, may_end = FastAPI(), threading.Event()

    @app.get("/slow")
    @tool
    def slow():
        may_end.wait(30)
        return Response('{\n  "done": true\r\n}', media_type="application/json")

    @app.get("/sleep")
    @tool
    async def sleep(seconds: float):
        await anyio.sleep(seconds)
        return {"done": True}

    wire = serve(app, search=[])

    @wire.toa.mcp.tool
    async def added() -> dict:
        return (await wire.toa.mcp.call_tool("slow")).structured_content

    with pytest.MonkeyPatch.context() as patch, live(app) as url:
        patch.setattr(replies, "KEEP_ALIVE_SECONDS", 0.05)
        wire.url, wire.may_end = f"{url}/mcp", may_end
        yield wire


def heard(site, post):
    """The comments and messages of a reply. The route ends only once three comments have come."""
    site.may_end.clear()
    comments, messages = 0, []
    with httpx2.stream("POST", site.url, timeout=30, **post) as reply:
        assert reply.headers["content-type"] == "text/event-stream"
        for line in reply.iter_lines():
            comments += line.startswith(":")
            messages += [json.loads(line[5:])] if line.startswith("data:") else []
            if comments == 3:
                site.may_end.set()
    assert comments >= 3
    return messages


@pytest.mark.parametrize("version", [MODERN, LEGACY])
@pytest.mark.parametrize("path", ["direct", "engine", "search", "added"])
@pytest.mark.parametrize("token", [None, "t"])
def test_comments_and_progress_come_before_the_result(site, version, path, token):
    use_engine(site, path == "engine")
    params = params_for("added" if path == "added" else "slow", {}, "call_read_tool" if path == "search" else None)
    *progress, last = heard(site, mcp_request("tools/call", params, version, token and {"progressToken": token}))
    assert last["result"]["structuredContent"] == {"done": True}
    numbers = [each["params"]["progress"] for each in progress]
    assert (numbers == sorted(set(numbers)), len(numbers) >= 3) == (True, bool(token))


def test_in_a_batch_too(site):
    members = [request("ping", id=0), request("tools/call", params_for("slow", {}))]
    (responses,) = heard(site, {"json": members, "headers": {"accept": "application/json, text/event-stream"}})
    assert responses[1]["result"]["structuredContent"] == {"done": True}


def test_a_client_that_takes_only_json_gets_that(site):
    post = mcp_request("tools/call", params_for("sleep", {"seconds": 0.2}))
    reply = httpx2.post(site.url, json=post["json"], headers=post["headers"] | {"accept": "application/json"})
    assert reply.json()["result"]["structuredContent"] == {"done": True}


@pytest.mark.anyio
async def test_the_official_client_takes_the_stream(site):
    seen = []

    async def on_progress(progress, total, message):
        seen.append(message)

    async with Client(site.url) as client:
        result = await client.call_tool("sleep", {"seconds": 0.3}, progress_handler=on_progress)
    assert (result.structured_content, set(seen)) == ({"done": True}, {"Still running"})
