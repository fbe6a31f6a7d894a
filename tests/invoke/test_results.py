"""Shapes out."""

import datetime
import gc
import gzip
import json
import tracemalloc
from collections.abc import AsyncIterable
from typing import Annotated, Literal

import jsonschema
import pytest
from fastapi import HTTPException, Response
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from starlette.middleware.gzip import GZipMiddleware

from tests.support.wire import LEGACY, MODERN, messages_in, serve


class Item(BaseModel):
    id: int
    note: str | None
    secret: str = "s"
    full_name: str = Field("n", serialization_alias="fullName")


class Accepted(BaseModel):
    job: str


class Tree(BaseModel):
    children: list["Tree"]
    kind: Literal["a", 1] = "a"
    sizes: dict[str, float | None] = {}
    pair: tuple[int, bool] = (1, True)


ITEM = {"id": 1, "note": None}


def call(app, response, **options):
    """The procedure's result, the tool's, and the tool's output schema, which its result must fit."""
    app.get("/x", operation_id="x", **options)(response if not isinstance(response, Response) else lambda: response)
    wire = serve(app)
    schema, result = wire.tools()["x"].get("outputSchema"), wire.tool_result("x")
    if schema and not result["isError"]:
        jsonschema.validate(result["structuredContent"], schema)
    return wire.procedure("x.GET").value, result, schema


def text(words):
    return [{"type": "text", "text": words}]


@pytest.mark.parametrize(
    ("value", "model", "structured"),
    [
        ({"job": "é"}, Accepted, {"job": "é"}),
        ([1, 2**70], list[int], {"result": [1, 2**70]}),
        ("a", str, {"result": "a"}),
        (None, int | None, {"result": None}),
    ],
)
def test_json(app, value, model, structured):
    result, tool, schema = call(app, lambda: value, response_model=model)
    assert (result, tool["structuredContent"]) == (value, structured)
    assert tool["content"] == text(JSONResponse(value).body.decode())
    assert schema["required"] == list(structured)


def test_no_number_is_rounded(app):
    app.get("/x")(lambda: Response(b"[0.10000000000000000001]", media_type="application/vnd.api+json"))
    assert b'"result":[0.10000000000000000001]' in serve(app).rpc("x.GET").content


@pytest.mark.parametrize("response", [Response(status_code=204), Response(), JSONResponse(None, 204)])
def test_no_body(app, response):
    result, tool, _ = call(app, response)
    assert result is None
    assert "succeeded" in tool["content"][0]["text"]


def test_head(app):
    app.head("/x", response_model=Accepted, operation_id="x")(lambda: {"job": "a"})
    wire = serve(app)
    assert wire.rpc("x.HEAD").json()["result"] is None
    assert "succeeded" in wire.tool("x").value


@pytest.mark.parametrize(
    "response",
    [
        PlainTextResponse("café"),
        Response("café".encode("latin-1"), media_type="text/csv; charset=ISO-8859-1"),
        Response("café", media_type="application/xml"),
        Response("café", media_type="application/json"),
        Response("café"),
        Response(gzip.compress("café".encode()), headers={"Content-Encoding": "gzip"}, media_type="text/plain"),
    ],
)
def test_text(app, response):
    result, tool, _ = call(app, response)
    assert (result, tool["content"], "structuredContent" in tool) == ("café", text("café"), False)


@pytest.mark.parametrize(
    ("media_type", "block"),
    [
        ("image/png", {"type": "image", "data": "/wA=", "mimeType": "image/png"}),
        ("audio/wav", {"type": "audio", "data": "/wA=", "mimeType": "audio/wav"}),
        (
            "application/pdf",
            {"type": "resource", "resource": {"uri": "toa://result/x", "mimeType": "application/pdf", "blob": "/wA="}},
        ),
    ],
)
def test_binary(app, media_type, block):
    result, tool, _ = call(app, Response(b"\xff\x00", media_type=media_type))
    assert (result, tool["content"]) == ({"content_type": media_type, "base64": "/wA="}, [block])


def test_a_redirect_is_not_followed(app):
    result, tool, _ = call(app, RedirectResponse("/elsewhere", 303))
    assert result == tool["structuredContent"] == {"status": 303, "location": "/elsewhere"}


async def jobs() -> AsyncIterable[Accepted]:
    for job in "abc":
        yield Accepted(job=job)


@pytest.mark.parametrize("options", [{}, {"response_class": EventSourceResponse}], ids=["JSON Lines", "SSE"])
@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_stream_is_its_items_with_progress_for_each(app, options, version):
    app.get("/x", **options)(jobs)
    wire = serve(app)
    items = [{"job": job} for job in "abc"]
    assert wire.both("x.GET", "jobs").value == items
    assert wire.tools()["jobs"]["outputSchema"]["properties"]["result"]["items"]["required"] == ["job"]
    *progress, last = messages_in(wire.tool_reply("jobs", version=version, meta={"progressToken": "p"}))
    assert [(each["params"]["progressToken"], each["params"]["progress"]) for each in progress] == [
        ("p", count) for count in (1, 2, 3)
    ]
    assert last["result"]["structuredContent"] == {"result": items}


@pytest.mark.parametrize(
    ("media_type", "chunks", "items"),
    [
        ("application/x-ndjson", [b'{"a"', b":1}\r", b"\n\n2"], [{"a": 1}, 2]),
        (
            "text/event-stream",
            [b": hi\r\n\r\nevent: e\r\ndata: one\r", b"\ndata:two\r\n\r\ndata: [1]"],
            ["one\ntwo", [1]],
        ),
        ("application/jsonl", [], []),
    ],
)
def test_items_may_be_cut_anywhere(app, media_type, chunks, items):
    result, tool, _ = call(app, lambda: StreamingResponse(iter(chunks), media_type=media_type))
    assert result == tool["structuredContent"]["result"] == items


def test_events_written_by_hand(app):
    def events():
        yield ServerSentEvent(comment="starting")
        yield ServerSentEvent(data={"a": 1}, event="update")
        yield ServerSentEvent(raw_data="[DONE]")

    assert call(app, events, response_class=EventSourceResponse)[0] == [{"a": 1}, "[DONE]"]


@pytest.mark.parametrize("options", [{}, {"response_class": EventSourceResponse}], ids=["JSON Lines", "SSE"])
@pytest.mark.parametrize("count", [0, 1, 2, 5])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_stream_that_breaks_is_no_short_list(app, options, count, wrapped):
    @app.get("/x", **options)
    async def x():
        for item in range(count):
            yield item
        raise RuntimeError

    if wrapped:
        app.middleware("http")(lambda request, call_next: call_next(request))
    assert serve(app).both("x.GET", "x").status == 500


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"response_model_exclude": {"id", "secret"}}, {"note": None, "fullName": "n"}),
        ({"response_model_include": {"note"}}, {"note": None}),
        ({"response_model_exclude_none": True}, {"id": 1, "secret": "s", "fullName": "n"}),
        ({"response_model_exclude_unset": True}, ITEM),
        ({"response_model_exclude_defaults": True}, ITEM),
        ({"response_model_by_alias": False}, ITEM | {"secret": "s", "full_name": "n"}),
    ],
)
def test_the_exclude_family(app, options, expected):
    result, tool, schema = call(app, lambda: ITEM, response_model=Item, **options)
    assert result == tool["structuredContent"] == expected
    assert not options.get("response_model_exclude", set()) & set(schema["properties"] if schema else ())


@pytest.mark.parametrize(
    ("response", "options"),
    [
        (JSONResponse({"job": "a"}, 202), {"responses": {202: {"model": Accepted}}}),
        (Response(status_code=204), {"responses": {204: {}}}),
        (RedirectResponse("/"), {"responses": {307: {}}}),
        (lambda: None, {"response_model": Item | None}),
    ],
)
def test_no_output_schema_where_successes_differ(app, response, options):
    _, tool, schema = call(app, response, **{"response_model": Item} | options)
    assert (schema, tool["isError"]) == (None, False)


def test_no_output_schema_where_a_response_class_reshapes_the_body(app):
    class Wrapped(JSONResponse):
        def render(self, content):
            return super().render({"data": content})

    _, tool, schema = call(app, lambda: {"job": "a"}, response_model=Accepted, response_class=Wrapped)
    assert (schema, tool["structuredContent"]) == (None, {"data": {"job": "a"}})


def test_an_output_schema_promises_only_what_routes_keep_to(app):
    class Loose(BaseModel):
        at: datetime.datetime
        size: Annotated[int, Field(gt=0)] = -1
        name: str = None

    _, tool, schema = call(app, lambda: Loose(at=datetime.datetime(2026, 1, 1)), response_model=Loose)
    assert tool["structuredContent"] == {"at": "2026-01-01T00:00:00", "size": -1, "name": None}
    assert "format" not in schema["properties"]["at"]


@pytest.mark.parametrize("response", [RedirectResponse("/"), Response(status_code=204), JSONResponse({"id": "one"})])
def test_a_success_that_does_not_fit_is_an_error_that_says_it_ran(app, response):
    _, tool, _ = call(app, response, response_model=Item)
    assert tool["isError"]
    assert "did run" in tool["content"][0]["text"]


def test_what_is_sent_as_fitting_is_what_a_validator_accepts(app):
    answer = []
    app.get("/x", response_model=Tree, operation_id="x")(lambda: JSONResponse(answer[-1]))
    wire = serve(app)
    validator = jsonschema.Draft202012Validator(wire.tools()["x"]["outputSchema"])
    scalars = st.sampled_from([None, True, 1, 1.0, 1.5, "a", "b"])
    optional = {"kind": scalars, "sizes": st.dictionaries(st.just("k"), scalars), "pair": st.lists(scalars, max_size=2)}
    trees = st.recursive(
        st.just({"children": []}) | scalars,
        lambda inner: st.fixed_dictionaries({"children": st.lists(inner, max_size=2)}, optional=optional),
    )
    verdicts = set()

    @settings(max_examples=300)
    @given(trees)
    def check(tree):
        answer.append(tree)
        verdicts.add(fits := validator.is_valid(tree))
        assert wire.tool_result("x")["isError"] is not fits

    check()
    assert verdicts == {True, False}


def test_compressing_middleware(app):
    app.add_middleware(GZipMiddleware, minimum_size=1)
    result, tool, _ = call(app, lambda: ["x"] * 500)
    assert result == tool["structuredContent"]["result"] == ["x"] * 500


OWN_PROBLEM = {"type": "urn:x", "title": "No credit", "status": 402, "detail": "d", "code": "credit", "balance": 3}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (JSONResponse(OWN_PROBLEM, 402, media_type="application/problem+json"), OWN_PROBLEM),
        (JSONResponse({"title": "T"}, 409, media_type="application/problem+json"), {"title": "T", "code": "conflict"}),
        (HTTPException(404, "No order"), {"title": "Not Found", "detail": "No order", "code": "not_found"}),
        (HTTPException(400, {"code": "weak", "reason": "Short"}), {"detail": "Short", "code": "weak"}),
        (HTTPException(400, ["a"]), {"detail": "Bad Request", "body": {"detail": ["a"]}}),
        (
            JSONResponse({"error": {"code": 7, "left": 2}}, 409),
            {"code": "7", "body": {"error": {"code": 7, "left": 2}}},
        ),
        (HTTPException(429, headers={"Retry-After": "9"}), {"code": "too_many_requests", "retry_after": 9}),
        (JSONResponse({"exception_message": "No flow"}, 404), {"detail": "No flow"}),
        (JSONResponse({"faults": [{"loc": ["header", "k"], "msg": "Bad"}]}, 422), {"detail": "header.k: Bad"}),
        (HTTPException(418), {"code": "im_a_teapot"}),
        (PlainTextResponse("Closed", 499), {"status": 499, "detail": "Closed", "code": "client_error"}),
        (Response("<h1>x</h1>", 599, media_type="text/html"), {"detail": "Server Error", "code": "server_error"}),
        (HTTPException(500, "On purpose"), {"detail": "On purpose", "code": "internal_server_error"}),
        (Response(b"x", headers={"Content-Encoding": "br"}), {"status": 502, "code": "unreadable_result"}),
    ],
)
def test_every_refusal_is_a_problem(app, response, expected):
    @app.get("/x")
    def x():
        if isinstance(response, Exception):
            raise response
        return response

    problem = serve(app).both("x.GET", "x").problem
    assert problem.keys() >= {"type", "title", "status", "detail", "code"}
    assert problem | expected == problem


@pytest.mark.parametrize(("status", "expected"), [(207, [1]), (299, [1]), (304, {"status": 304, "location": None})])
def test_unusual_successes(app, status, expected):
    assert call(app, JSONResponse([1], status))[0] == expected


@pytest.mark.parametrize("depth", [190, 300])
def test_a_response_too_deep_to_read_says_that_it_ran(app, depth):
    class Link(BaseModel):
        next: "Link | None"

    body = '{"next":' * depth + "null" + "}" * depth
    app.post("/x", response_model=Link, operation_id="x")(lambda: Response(body, media_type="application/json"))
    outcome = serve(app).tool("x")
    # How deep the check of a recursive schema can go depends on the interpreter.
    if outcome.problem or depth > 200:
        assert (outcome.problem["code"], "did run" in outcome.problem["detail"]) == ("unreadable_result", True)
    else:
        assert outcome.value == json.loads(body)


def test_a_response_is_freed_with_its_call_and_waits_for_no_garbage_collection(app):
    @app.get("/text")
    async def text():
        return "x" * 500_000

    def held_by_invoking():
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/fastapi_toa/invoke/*")])
        return sum(trace.size for trace in snapshot.traces)

    wire = serve(app)
    gc.disable()
    tracemalloc.start()
    try:
        assert len(wire.both("text.GET", "text").value) == 500_000
        assert held_by_invoking() < 100_000
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize(
    ("disposition", "filename"),
    [
        ('attachment; filename="report.pdf"', "report.pdf"),
        ("attachment; filename*=utf-8''%E2%82%AC%20rates.pdf", "€ rates.pdf"),
        ("attachment; filename=\"EUR rates.pdf\"; filename*=UTF-8''%E2%82%AC%20rates.pdf", "€ rates.pdf"),
        ("attachment; FILENAME*=iso-8859-1'en'%A3.pdf; filename=GBP.pdf", "£.pdf"),
    ],
)
def test_a_file_comes_with_its_name(app, disposition, filename):
    headers = {"content-disposition": disposition}
    app.get("/x", operation_id="x")(lambda: Response(b"\xff", headers=headers, media_type="application/pdf"))
    file, about = serve(app).tool_result("x")["content"]
    assert file["resource"]["blob"] == "/w=="
    assert json.loads(about["text"]) == {"filename": filename, "content_type": "application/pdf"}
