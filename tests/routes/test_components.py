"""Models are inlined until that would repeat too much, and keep their references past it."""

import enum
import json
from typing import Annotated

import jsonschema
import pytest
from fastapi import Form, UploadFile
from pydantic import BaseModel, create_model

from fastapi_toa import include_toa
from tests.support.wire import serve


class Colour(enum.Enum):
    RED = "red"


def nested(levels, holder=lambda model: model | None):
    model = create_model("Level0", colour=Colour)
    for level in range(1, levels + 1):
        model = create_model(f"Level{level}", **dict.fromkeys("abc", (holder(model), None)))
    return model


def echo(app, model):
    @app.post("/x")
    def x(body: model) -> model:
        return body

    return serve(app)


def test_a_little_reuse_is_inlined(app):
    assert "$ref" not in json.dumps(echo(app, nested(2)).tools())


@pytest.mark.parametrize("levels", [9, 24])
def test_much_reuse_keeps_references_in_every_view(app, levels):
    wire = echo(app, nested(levels))
    tool, size = wire.tools()["x"], len(json.dumps(app.openapi()))
    for view in (tool, wire.http.get("/discovery").json(), wire.procedure("rpc.discover").value):
        assert len(json.dumps(view)) < 3 * size
    value = {"colour": "red"}
    for _ in range(levels):
        value = {"a": value}
    jsonschema.validate(value, tool["inputSchema"])
    assert tool["inputSchema"]["$defs"]["Level0"]["properties"]["colour"]["enum"] == ["red"]
    assert not jsonschema.Draft202012Validator(tool["inputSchema"]).is_valid({"a": {"b": 1}})
    jsonschema.validate(wire.tool_result("x", value)["structuredContent"], tool["outputSchema"])


def test_a_model_that_defaults_to_none_may_be_null_in_a_result(app):
    wire = echo(app, nested(9, holder=lambda model: model))
    assert wire.tool("x", {"a": {}}).value == {"a": dict.fromkeys("abc"), "b": None, "c": None}


def test_a_form_keeps_its_files_where_references_are_kept(app):
    class Fields(BaseModel):
        file: UploadFile
        tree: nested(9) | None = None

    @app.post("/x")
    def x(fields: Annotated[Fields, Form()]):
        return fields.file.size

    assert serve(app).tool("x", {"file": {"base64": "AA=="}}).value == 1


class Folder(BaseModel):
    name: str
    size: int
    children: list["Folder"]


EMPTY_FOLDER = {"name": "b", "size": 0, "children": []}


def test_routes_that_share_a_response_model_each_keep_their_own_options(app):
    options = {
        "/no-size": {"response_model_exclude": {"size"}},
        "/whole": {},
        "/set": {"response_model_exclude_unset": True},
    }
    for path, keywords in options.items():
        app.get(path, response_model=Folder, **keywords)(lambda: None)
    registry = include_toa(app, procedures=True).registry
    no_size, whole, only_set = (operation.output.schema for operation in registry)
    assert list(no_size["properties"]) == ["name", "children"]
    assert list(whole["properties"]) == list(only_set["properties"]) == ["name", "size", "children"]
    complete, partial = ({"name": "a", "size": 1, "children": [child]} for child in (EMPTY_FOLDER, {}))
    assert jsonschema.Draft202012Validator(whole).is_valid(complete)
    assert not jsonschema.Draft202012Validator(whole).is_valid(partial)
    assert jsonschema.Draft202012Validator(only_set).is_valid(partial)
