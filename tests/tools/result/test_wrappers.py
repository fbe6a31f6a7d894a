"""Through search, an app whose middleware puts each response in a wrapper that its routes do not declare."""

import json

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.paths import use_engine
from tests.support.wire import serve

KEY = "k" * 32


class Note(BaseModel):
    id: int
    title: str
    owner: str
    api_key: str


def note(id):
    return {"id": id, "title": f"Note {id}", "owner": "ann", "api_key": KEY}


class Notes:
    def __init__(self, wrap=lambda data: {"code": 0, "data": data}, **options):
        app, self.stored = FastAPI(), {1: note(1)}

        @app.get("/notes")
        def list_notes(count: int = 2) -> list[Note]:
            return list(map(note, range(count)))

        @app.get("/notes/{id}")
        def get_note(id: int) -> Note:
            return self.stored[id]

        @app.put("/notes/{id}")
        def put_note(id: int, body: Note) -> Note:
            self.stored[id] = body.model_dump()
            return body

        @app.middleware("http")
        async def wrapper(request, call_next):
            response = await call_next(request)
            if not request.url.path.startswith("/notes"):
                return response
            body = wrap(json.loads(b"".join([chunk async for chunk in response.body_iterator])))
            return (PlainTextResponse if isinstance(body, str) else JSONResponse)(body, response.status_code)

        self.wire = serve(app, search=lambda operation: tool(**options))

    def read(self, name, arguments, **beside):
        return self.wire.tool("call_read_tool", {"name": name, "arguments": arguments, **beside})

    def retitle(self, **beside):
        arguments = {"id": 1, "body": {"title": "New"}}
        return self.wire.tool("call_write_tool", {"name": "put_note", "arguments": arguments, **beside})


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize("hide", [[], ["owner"]])
def test_reads_and_edits_work_and_are_redacted(hide, engine):
    notes = Notes(hide=hide)
    if engine:
        use_engine(notes.wire)
    shown = {name: each for name, each in note(1).items() if name not in hide} | {"api_key": "[hidden]"}
    assert notes.read("get_note", {"id": 1}).value == {"code": 0, "data": shown}
    assert notes.read("list_notes", {"count": 0}).value == {"code": 0, "data": []}
    assert notes.retitle().value == {"code": 0, "data": shown | {"title": "New"}}
    assert notes.stored[1] == note(1) | {"title": "New"}


@pytest.mark.parametrize("path", ["title", "data.title"])
def test_fields_name_what_came_back_or_what_is_declared(path):
    notes = Notes()
    assert notes.read("get_note", {"id": 1}, fields=[path, "code"]).value == {"code": 0, "data": {"title": "Note 1"}}
    assert notes.read("list_notes", {"count": 1}, fields=[path]).value == {"data": [{"title": "Note 0"}]}
    assert notes.read("list_notes", {"count": 0}, fields=[path]).value == {"data": []}
    assert notes.retitle(fields=[path]).value == {"data": {"title": "New"}}


def test_a_deeper_wrapper_that_shares_a_name_with_the_record():
    notes = Notes(lambda data: {"id": "request", "reply": {"record": data}})
    assert notes.read("get_note", {"id": 1}, fields=["title"]).value == {"reply": {"record": {"title": "Note 1"}}}


@pytest.mark.parametrize("path", ["data.owner", "data.titel", "owner", "titel"])
def test_a_field_that_is_hidden_or_misspelt(path):
    notes = Notes(hide=["owner"])
    assert notes.read("get_note", {"id": 1}, fields=[path]).problem["code"] == "invalid_arguments"
    assert notes.retitle(fields=[path]).problem["code"] == "invalid_arguments"
    assert notes.stored[1] == note(1)


def test_with_no_wrapper_an_empty_result_still_tells_a_misspelt_field():
    problem = Notes(lambda data: data).read("list_notes", {"count": 0}, fields=["titel"]).problem
    assert "id, title, owner" in json.dumps(problem)


def test_pages():
    notes, pick = Notes(), {"where": [{"field": "id", "op": "ge", "value": 1998}]}
    assert notes.read("list_notes", {"count": 2000}).value["_page"]["at"] == "data"
    assert notes.read("list_notes", {"count": 2000}, fields=["id"], pick=pick).value["data"] == [
        {"id": 1998},
        {"id": 1999},
    ]


def test_text_in_place_of_the_declared_json():
    assert Notes(lambda data: data["title"]).read("get_note", {"id": 1}).value == "Note 1"


def test_the_result_is_withheld_if_a_hidden_field_cannot_be_found():
    problem = Notes(lambda data: {"data": [*data.values()]}, hide=["owner"]).read("get_note", {"id": 1}).problem
    assert (problem["code"], "response" in problem) == ("result_does_not_fit", False)
