"""A caller who may send If-Match can learn the ETag."""

import json
from typing import Annotated

import pytest
from fastapi import Header, HTTPException, Response
from fastapi.responses import JSONResponse

from tests.support.paths import params_for, result_in, send, use_engine
from tests.support.wire import serve


@pytest.fixture
def notes(app):
    @app.get("/note")
    def read(response: Response) -> dict[str, str | int]:
        response.headers["etag"] = '"v1"'
        return {"text": "Hello"}

    @app.delete("/note")
    def remove(if_match: Annotated[str, Header()]):
        if if_match != '"v1"':
            raise HTTPException(412)
        return "removed"

    return app


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize("through", [None, "call_read_tool"])
def test_a_model_reads_the_etag_and_sends_it_back(notes, engine, through):
    wire = use_engine(serve(notes, header_arguments=["If-Match"], search=[]), engine)
    body, about = result_in(send(wire, params_for("read", {}, through)))["content"]
    assert json.loads(body["text"]) == {"text": "Hello"}
    assert wire.tool("remove", {"if_match": json.loads(about["text"])["etag"]}).value == "removed"


def test_a_procedures_reply_has_the_header(notes):
    assert serve(notes, header_arguments=["If-Match"]).rpc("note.GET").headers["etag"] == '"v1"'


@pytest.mark.parametrize(
    ("body", "structured"),
    [
        ({"a": 1}, {"a": 1, "_etag": "W/1"}),
        ({}, {"_etag": "W/1"}),
        ([1], {"result": [1], "_etag": "W/1"}),
        ({"_etag": 5}, {"_etag": 5, "__etag": "W/1"}),
    ],
)
def test_structured_content_has_it_too(app, body, structured):
    app.get("/x", operation_id="x")(lambda: JSONResponse(body, headers={"etag": "W/1"}))
    assert serve(app, header_arguments=["If-None-Match"]).tool_result("x")["structuredContent"] == structured


def test_it_is_not_shown_where_no_argument_takes_it(notes):
    wire = serve(notes)
    assert "v1" not in wire.tool_reply("read").text
    assert "etag" not in wire.rpc("note.GET").headers
