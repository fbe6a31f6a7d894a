"""A fixed value arrives, or start-up fails."""

from typing import Annotated

import pytest
from fastapi import Body, Depends, Form, Header, Query
from pydantic import BaseModel, Field

from fastapi_toa import ConfigurationError, tool
from tests.support.wire import serve


class Options(BaseModel):
    expand: str | None = "all"


class Listed(BaseModel):
    expand: list[str] | None = Field(default_factory=lambda: ["all"])


def query(expand: str | None = "all"):
    return [expand]


def required(expand: str | None):
    return [expand]


def from_dependency(values: Annotated[list, Depends(query)]):
    return values


def query_model(options: Annotated[Options, Query()]):
    return [options.expand]


def factory(options: Annotated[Listed, Query()]):
    return [options.expand]


def header(expand: Annotated[str | None, Header()] = "all"):
    return [expand]


def form(expand: Annotated[str | None, Form()] = "all"):
    return [expand]


def form_model(options: Annotated[Options, Form()]):
    return [options.expand]


def embedded(expand: Annotated[str | None, Body(embed=True)] = "all"):
    return [expand]


def json_model(options: Options):
    return [options.expand]


def default_none(expand: str | None = None):
    return [expand]


def default_empty(expand: Annotated[list[str], Query()] = []):  # noqa: B006
    return [expand]


def call(app, endpoint, value):
    app.post("/x")(endpoint)
    wire = serve(app, tools={"x.POST": tool(name="x", fixed={"expand": value})}, header_arguments=["expand"])
    return wire.tool("x").value


@pytest.mark.parametrize(
    ("endpoint", "value"),
    [
        *((each, None) for each in (query, required, from_dependency, query_model, factory, header, form, form_model)),
        (factory, []),
        (form, ""),
        (default_empty, None),
    ],
)
def test_a_value_that_a_request_cannot_carry_fails_start_up(app, endpoint, value):
    with pytest.raises(ConfigurationError, match="the fixed value of 'expand' would not arrive"):
        call(app, endpoint, value)


@pytest.mark.parametrize(
    ("endpoint", "value"), [(default_none, None), (default_empty, []), (json_model, None), (query, ""), (header, "")]
)
def test_any_other_value_arrives(app, endpoint, value):
    assert call(app, endpoint, value) == [value]


def test_null_for_a_body_parameter_never_becomes_its_default(app):
    """Older releases of FastAPI read that null as a missing value."""
    try:
        outcome = call(app, embedded, None)
    except ConfigurationError as error:
        outcome = "would not arrive" in str(error)
    assert outcome in ([None], True)


def test_a_member_of_the_whole_query(app):
    id_in_query = {"name": "id", "in": "query", "schema": {"type": "string"}}

    @app.get("/x/{id}", dependencies=[Depends(lambda limit=5: None)], openapi_extra={"parameters": [id_in_query]})
    @tool(fixed={"query": {"limit": None}})
    def x(id: int): ...

    with pytest.raises(ConfigurationError, match="cannot carry None for 'limit'"):
        serve(app).tools()
