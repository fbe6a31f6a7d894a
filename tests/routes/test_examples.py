"""The examples that a route documents reach the model."""

from typing import Annotated

from fastapi import Body, Form, Path, Query
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.wire import serve


class Item(BaseModel):
    name: str
    price: float = 0
    owner: str = ""


def named(*values):
    return {f"example {number}": {"summary": "An example", "value": value} for number, value in enumerate(values)}


def examples(app):
    properties = serve(app).tools()["x"]["inputSchema"]["properties"]
    return {name: schema.get("examples") for name, schema in properties.items()}


def test_parameters(app):
    @app.get("/x/{id}")
    def x(
        id: Annotated[int, Path(openapi_examples=named(7, "not a number"))],
        q: Annotated[str, Query(examples=["tea"], openapi_examples=named("tea", "cups"))],
        page: Annotated[int, Query(openapi_examples={"far": {"externalValue": "https://example.com/page"}})] = 1,
    ): ...

    assert examples(app) == {"id": [7], "q": ["tea", "cups"], "page": None}


def test_a_bodys_valid_examples_are_split_among_the_offered_fields(app):
    given = named({"name": "Cup", "price": 3.5, "owner": "ann"}, {"name": "Pot"}, {"name": "Bad", "price": "three"})

    @app.post("/x")
    @tool(fixed={"owner": "bob"})
    def x(item: Annotated[Item, Body(openapi_examples=given)]): ...

    assert examples(app) == {"name": ["Cup", "Pot"], "price": [3.5]}


def test_a_body_that_is_one_argument(app):
    @app.post("/x")
    def x(items: Annotated[list[Item], Body(openapi_examples=named([{"name": "Cup"}]))]): ...

    assert examples(app) == {"body": [[{"name": "Cup"}]]}


def test_embedded_parameters(app):
    @app.post("/x")
    def x(
        item: Annotated[Item, Body(openapi_examples=named({"name": "Cup"}))],
        count: Annotated[int, Body(alias="howMany", openapi_examples=named(2))],
    ): ...

    assert examples(app) == {"item": [{"name": "Cup"}], "howMany": [2]}


def test_form_fields(app):
    @app.post("/x")
    def x(name: Annotated[str, Form(openapi_examples=named("Cup"))]): ...

    assert examples(app) == {"name": ["Cup"]}
