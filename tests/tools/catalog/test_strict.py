"""The OpenAI Agents SDK in strict mode, with a stand-in for its model that keeps to the schemas it is given."""

import json
from typing import Literal

import httpx2
import jsonschema
import pytest
from agents import Agent, RunConfig, Runner
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from tests.support.wire import serve

pytestmark = pytest.mark.anyio


class Settings(BaseModel):
    public: bool = True
    theme: str | None = None


class Recipe(BaseModel):
    name: str
    servings: int = 1
    kind: Literal["soup", "cake"] = "cake"
    code: int | str = 0
    note: str | None = None
    tags: list[str] = []
    settings: Settings | None = None


class Changes(BaseModel):
    name: str | None = None
    servings: int | None = None
    note: str | None = None
    settings: Settings | None = None


SOUP = {
    "name": "Soup",
    "servings": 2,
    "kind": "soup",
    "code": "s-1",
    "note": "hot",
    "tags": ["winter"],
    "settings": {"public": False, "theme": "dark"},
}


@pytest.fixture
def stored(app):
    stored = dict(SOUP)

    @app.get("/recipes/{id}")
    def read(id: int) -> Recipe:
        return stored

    @app.put("/recipes/{id}")
    def save(id: int, recipe: Recipe):
        stored.update(recipe.model_dump())

    @app.patch("/recipes/{id}")
    def patch(id: int, changes: Changes):
        stored.update(changes.model_dump(include=changes.model_fields_set))

    return stored


def filled(schema, meant):
    """All that a strict schema asks for: what the model means to say, and null for the rest."""
    choices = schema.get("anyOf", [schema])
    model = next((each for each in choices if "properties" in each), None)
    if isinstance(meant, dict) and model:
        return {name: filled(field, meant.get(name)) for name, field in model["properties"].items()}
    return meant


async def run(app, name, meant):
    """The tool as the model was given it, and the text of its result."""
    offered = []

    def respond(call):
        offered.extend(each for each in call.tools if each.name == name)
        schema = offered[0].params_json_schema
        arguments = filled(schema, meant) if offered[0].strict_json_schema else meant
        jsonschema.validate(arguments, schema)
        return [function_call(name, arguments, call_id="1")]

    def client(**options):
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), **options)

    model = ScriptedModel([ModelStep.respond(respond), [assistant_message("Done")]])
    async with (
        app.router.lifespan_context(app),
        MCPServerStreamableHttp({"url": "http://localhost/mcp", "httpx_client_factory": client}) as server,
    ):
        agent = Agent("cook", model=model, mcp_servers=[server], mcp_config={"convert_schemas_to_strict": True})
        await Runner.run(agent, "Go", run_config=RunConfig(tracing_disabled=True))
    return offered[0], json.dumps(model.calls[-1].input[-1]["output"])


@pytest.mark.parametrize("name", ["save", "patch"])
@pytest.mark.parametrize(
    ("meant", "changed"),
    [
        ({"servings": 4}, {"servings": 4}),
        ({"settings": {"theme": "light"}}, {"settings": {"public": False, "theme": "light"}}),
        ({"clear": ["note"]}, {"note": None}),
    ],
    ids=["field", "object", "clear"],
)
async def test_what_the_model_left_alone_is_kept(app, stored, name, meant, changed):
    serve(app)
    offered, _ = await run(app, name, {"id": 1} | meant)
    assert offered.strict_json_schema
    assert stored == SOUP | changed


async def test_search_can_carry_arguments(app, stored):
    serve(app, tools=[], search=lambda operation: True)
    _, text = await run(app, "call_read_tool", {"name": "read", "arguments": {"id": 1}})
    assert "winter" in text
    await run(app, "call_write_tool", {"name": "save", "arguments": '{"id": 1, "servings": 4}'})
    assert stored == SOUP | {"servings": 4}
