"""`search=True`, and the writes and fields that every rule leaves out."""

from typing import Annotated

import pytest
from fastapi import FastAPI, Form
from fastapi.testclient import TestClient
from pydantic import BaseModel, Field, create_model

from fastapi_toa import ConfigurationError, include_toa, tool
from fastapi_toa.testing import Client
from tests.routes.test_effects import add_route
from tests.support.wire import serve

KEY = "k" * 32


def built_in(app, **settings):
    return serve(app, **{"tools": None, "search": True, "secret_key": KEY} | settings)


def verdicts(wire):
    def verdict(operation):
        if not operation.tool:
            return "left out"
        return "runs" if operation.tool.question is None else "asks"

    return [verdict(operation) for operation in wire.toa.registry]


@pytest.mark.parametrize(
    ("address", "name", "verdict"),
    [
        ("DELETE /items/{id}", "handler", "asks"),
        ("POST /items/{id}:delete", "handler", "asks"),
        ("POST /items/{id}", "itemRemove", "asks"),
        ("PATCH /items/{id}/delete", "hide_item", "asks"),
        ("POST /items/archive-all", "handler", "asks"),
        ("PUT /items/{id}", "syncItem", "asks"),
        ("POST /imports", "handler", "asks"),
        ("POST /items/{id}/restore", "handler", "asks"),
        ("POST /keys/{id}", "revoke_key", "asks"),
        ("POST /items/{id}", "item_deactivate", "asks"),
        ("POST /cache:clear", "handler", "asks"),
        ("POST /jobs", "clean_up_jobs", "asks"),
        ("POST /deploys/{id}", "deploy_delete", "asks"),
        ("GET /notes/{id}/delete", "handler", "left out"),
        ("GET /notes/{id}/delete", "preview_delete", "runs"),
        ("POST /sandbox", "run_python", "left out"),
        ("POST /code/execute", "handler", "left out"),
        ("POST /snippets", "evalSnippet", "left out"),
        ("PUT /pods/{id}:exec", "handler", "left out"),
        ("POST /notes/{id}/access/update", "handler", "left out"),
        ("PUT /notes/{id}/ACL", "handler", "left out"),
        ("DELETE /teams/{id}/roles", "handler", "left out"),
        ("POST /keys", "handler", "left out"),
        ("POST /ssh", "addDeployKey", "left out"),
        ("POST /keys/{id}/rotate", "handler", "left out"),
        ("POST /db", "factory_reset", "left out"),
        ("DELETE /images/{id}", "prune_images", "left out"),
        ("POST /items/remove-all", "handler", "left out"),
        ("DELETE /items/{id}/tags", "deleteAllTags", "left out"),
        ("GET /roles/all", "sync_status", "runs"),
        ("POST /presets/install", "call_important_async", "runs"),
        ("POST /accessories/evaluations", "create_executive", "runs"),
        ("POST /items/{id}/cancel-delete", "handler", "runs"),
        ("PUT /keys/{id}", "set_key", "runs"),
        ("POST /keyboards/{reset}", "create_keyboard", "runs"),
    ],
)
def test_what_runs_asks_and_is_left_out(app, address, name, verdict):
    add_route(app, address, name)
    assert verdicts(built_in(app)) == [verdict]


def test_a_delete_that_needs_no_argument_is_left_out(app):
    app.delete("/a")(lambda: None)
    app.delete("/b")(lambda before=None: None)
    app.post("/c/delete")(lambda: None)
    app.delete("/d")(lambda name: None)
    app.delete("/e/{id}")(lambda: None)
    assert verdicts(built_in(app)) == ["left out"] * 3 + ["asks"] * 2


def test_a_function_leaves_out_the_same_routes_unless_they_are_named_or_only_read(app):
    for path in ("/reset", "/shell", "/query/execute", "/count/all"):
        add_route(app, f"POST {path}", "handler")
    tools = {"shell.POST": True, "count.all.POST": tool(read_only=True)}
    wire = serve(app, tools=tools, search=lambda operation: tool(read_only="query" in operation.path or None))
    assert verdicts(wire) == ["left out", "runs", "runs", "runs"]


def test_read_only_decides_what_asks_wherever_it_is_given(app):
    add_route(app, "POST /count/all", "handler")
    add_route(app, "GET /items/{id}/delete", "handler")
    tools = {"count.all.POST": tool(read_only=True), "items._id.delete.GET": tool(read_only=False)}
    assert verdicts(built_in(app, tools=tools)) == ["runs", "asks"]


def test_a_delete_by_post_shows_its_record_and_waits_for_a_yes(app):
    notes = {1: {"title": "Groceries"}}
    app.get("/notes/{id}")(lambda id=1: notes[int(id)])

    @app.post("/notes/{id}/delete")
    def drop_note(id: int):
        del notes[id]

    @app.post("/catalog/sync")
    def sync(): ...

    wire = built_in(app)

    def question(name, arguments):
        meta = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}}
        result = wire.tool_result("call_write_tool", {"name": name, "arguments": arguments}, meta=meta)
        return result["inputRequests"]["confirm"]["params"]["message"]

    assert ("Groceries" in question("drop_note", {"id": 1}), list(notes)) == (True, [1])
    assert "could not be read" not in question("sync", {})
    Client(app, confirm=True).call_tool("drop_note", id=1)
    assert notes == {}


@pytest.mark.parametrize("in_schema", [True, False])
@pytest.mark.parametrize(
    ("address", "verdict"), [("DELETE /items/{id}", "asks"), ("POST /sync", "asks"), ("DELETE /all", "left out")]
)
def test_a_function_is_treated_alike_at_its_second_address(app, address, verdict, in_schema):
    app.post("/v2/{id}/tidy")(add_route(app, address, "handler", include_in_schema=in_schema))
    assert verdicts(built_in(app))[1] == verdict


@pytest.mark.parametrize(
    ("tools", "current", "names"),
    [
        ([], {}, [None, "get_item"]),
        ([], {"deprecated": True}, ["get_item_old", "get_item"]),
        ([], {"include_in_schema": False}, ["get_item", None]),
        (["old._id.GET"], {}, ["get_item", "get_item_new"]),
    ],
)
def test_a_deprecated_address_gives_way_to_a_current_one(app, tools, current, names):
    app.get("/new/{id}", **current)(add_route(app, "GET /old/{id}", "get_item", deprecated=True))
    registry = built_in(app, tools=tools).toa.registry
    assert [operation.tool and operation.tool.name for operation in registry] == names


class Page(BaseModel):
    acl: list[str] | None = None


class Book(BaseModel):
    title: str = ""
    access_control: dict | None = Field(None, alias="accessControl")
    pages: list[Page] = []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("create_book", {"accessControl": {}}),
        ("create_book", {"pages": [{"acl": ["*"]}]}),
        ("create_by_form", {"grants": "*"}),
    ],
)
def test_an_optional_access_field_is_neither_offered_nor_taken(app, name, arguments):
    @app.post("/books")
    def create_book(book: Book): ...

    @app.post("/forms")
    def create_by_form(title: Annotated[str, Form()] = "", grants: Annotated[str, Form()] = ""): ...

    wire = serve(app)
    listed = str(wire.tools()[name]["inputSchema"])
    assert [word for word in ("accessControl", "acl", "grants") if word in listed] == []
    assert wire.tool(name, arguments).problem["code"] == "invalid_arguments"
    assert wire.tool(name, {"title": "a"}).status == 200


def test_an_access_field_stays_if_it_is_required_only_filters_or_its_route_is_named(app):
    class Share(BaseModel):
        permissions: list[str]

    def write(book: Book): ...
    def require(share: Share): ...

    app.post("/named")(write)
    app.post("/required")(require)
    app.post("/query")(lambda permissions=None: None)
    app.post("/find")(write)
    wire = serve(app, tools=["named.POST"], search=lambda op: tool(read_only=op.path == "/find" or None))
    assert [operation.tool.withheld for operation in wire.toa.registry] == [frozenset()] * 4


@pytest.mark.parametrize(
    ("address", "field", "verdict"),
    [
        ("PUT /books/{id}", (list[str], []), "left out"),
        ("POST /books/{id}/update", (list[str], Field(default_factory=list)), "left out"),
        ("PUT /books/{id}", (list[str] | None, ["*"]), "left out"),
        ("PUT /books/{id}", (list[str] | None, None), "runs"),
        ("PATCH /books/{id}", (list[str], []), "runs"),
        ("POST /books", (list[str], []), "runs"),
    ],
)
def test_an_update_with_no_reader_may_not_reset_an_access_field(app, address, field, verdict):
    def handler(id: int, body: create_model("Body", title=str, permissions=field)): ...

    method, path = address.split()
    app.add_api_route(path, handler, methods=[method])
    assert verdicts(built_in(app)) == [verdict]


def test_an_edit_keeps_an_access_field(app):
    class Note(BaseModel):
        title: str
        access_grants: list[str] = []

    stored = {"title": "a", "access_grants": ["ann"]}
    app.get("/note", response_model=Note)(lambda: stored)

    @app.put("/note")
    def save(note: Note):
        stored.update(note.model_dump())

    wire = built_in(app)
    assert wire.tool("save", {"access_grants": []}).problem["code"] == "invalid_arguments"
    wire.tool("save", {"title": "b"})
    assert stored == {"title": "b", "access_grants": ["ann"]}


@pytest.mark.parametrize("key", [None, False])
def test_search_true_needs_a_secret_key(key):
    with pytest.raises(ConfigurationError, match="Pass secret_key="):
        include_toa(FastAPI(), search=True, secret_key=key)


def test_false_turns_a_feature_off(app):
    add_route(app, "GET /items", "get_items")
    keywords = ("rpc", "discovery", "tools", "search", "oauth", "secret_key", "instructions", "is_guard")
    wire = serve(app, **dict.fromkeys(keywords, False))
    assert (wire.tools(), wire.rpc("items.GET").status_code, wire.http.get("/discovery").status_code) == ({}, 404, 404)

    without_mcp = FastAPI()
    toa = include_toa(without_mcp, mcp=False, search=True)
    assert TestClient(without_mcp).post("/mcp").status_code == 404
    with pytest.raises(ConfigurationError, match="mcp=False"):
        toa.mcp  # noqa: B018
