"""A call whose body comes from a file, and whose response goes to a sink. The pages for files make such calls."""

import hashlib
import io

import anyio
import pytest
from fastapi import HTTPException, Request
from fastapi.responses import StreamingResponse

from fastapi_toa import Limits
from fastapi_toa.assembly import assembly_of
from fastapi_toa.http.request import OuterRequest
from fastapi_toa.invoke.invoker import CallSource, RouteCall
from fastapi_toa.invoke.request import FileTooLarge, StreamedBody

pytestmark = pytest.mark.anyio


async def call(app, procedure, **options):
    toa = app.include_toa(limits=Limits(stream_seconds=1e-9))
    scope = {"type": "http", "scheme": "http", "path": "/", "headers": [(b"host", b"test")]}
    outer, outcomes = OuterRequest(scope, anyio.sleep_forever, None), []

    async def deliver(outcome):
        outcomes.append(outcome)

    operation = next(each for each in toa.registry if each.procedure == procedure)
    origin = CallSource(outer, "mcp", outer.credentials())
    await assembly_of(app).invoker.run(RouteCall(origin, operation, {}, 200, deliver, **options))
    [outcome] = outcomes
    return outcome


class Sink:
    def __init__(self, events):
        self.events = events

    async def start(self, response):
        self.events.append(response.media_type)

    async def write(self, chunk):
        await anyio.sleep(0.001)
        self.events.append(len(chunk))


async def test_a_body_arrives_in_chunks_with_its_length(app):
    @app.post("/x")
    async def upload(request: Request):
        chunks = [chunk async for chunk in request.stream()]
        return [request.headers["content-length"], max(map(len, chunks)), hashlib.md5(b"".join(chunks)).hexdigest()]

    data = bytes(range(256)) * 1000
    outcome = await call(app, "x.POST", body=StreamedBody("image/png", [b"head", io.BytesIO(data), b"", b"tail"]))
    assert outcome.value == ["256008", 65536, hashlib.md5(b"head%btail" % data).hexdigest()]


def downloading(app, events, error=None):
    async def chunks():
        for _ in range(3):
            events.append("made")
            yield b"x" * 1000
        if error:
            raise error

    app.get("/x")(lambda: StreamingResponse(chunks(), media_type="application/zip"))


async def test_a_sink_is_past_the_limits_and_the_route_waits_for_it(app):
    downloading(app, events := [])
    assert (await call(app, "x.GET", sink=Sink(events))).status == 200
    assert events == ["application/zip", *["made", 1000] * 3]


async def test_a_download_that_breaks_off_is_a_problem(app):
    downloading(app, events := [], RuntimeError())
    assert (await call(app, "x.GET", sink=Sink(events))).status == 500


async def test_a_refusal_does_not_reach_the_sink(app):
    @app.get("/x")
    def refuse():
        raise HTTPException(403, "Not yours")

    assert (str(await call(app, "x.GET", sink=Sink(events := []))), events) == ("Not yours", [])


async def test_a_file_over_its_own_limit(app):
    downloading(app, [])
    outcome = await call(app, "x.GET", file_limit=10)
    assert (type(outcome), outcome.content_type) == (FileTooLarge, "application/zip")
