"""A write that succeeded is never answered with an error about `fields` or `pick`, which a model would retry."""

import pytest
from fastapi import Response
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.paths import params_for, problem_in, result_in, send, use_engine
from tests.support.wire import serve


class Order(BaseModel):
    id: int


@pytest.fixture(params=[False, True], ids=["direct", "engine"])
def shop(app, request):
    writes = []

    @app.post("/typed")
    def typed() -> Order:
        writes.append("typed")
        return Order(id=7)

    @app.post("/untyped")
    @tool(pick=True, hide=["cost"])
    def untyped():
        writes.append("untyped")
        return {"id": 7, "cost": 3, "lines": [{"sku": "a"}]}

    @app.post("/export")
    def export():
        writes.append("export")
        return Response("id\n7\n", media_type="text/csv")

    wire = use_engine(serve(app, search=[]), request.param)
    wire.writes = writes
    return wire


@pytest.mark.parametrize(
    ("params", "body"),
    [
        (params_for("typed", {}, "call_write_tool", ["order.id"]), '{"id":7}'),
        (params_for("untyped", {}, "call_write_tool", ["id", "order.id"]), '{"id":7,"lines":[{"sku":"a"}]}'),
        (params_for("untyped", {"fields": ["cost"]}), '{"id":7,"lines":[{"sku":"a"}]}'),
        (params_for("untyped", {"pick": {"at": "rows"}}), '{"id":7,"lines":[{"sku":"a"}]}'),
        (params_for("untyped", {"pick": {"sort": "price"}}), '{"id":7,"lines":[{"sku":"a"}]}'),
        (params_for("export", {}, "call_write_tool", ["name"]), "id\n7\n"),
    ],
    ids=range(6),
)
def test_the_whole_result_comes_with_a_note(shop, params, body):
    result = result_in(send(shop, params))
    whole, note = (block["text"] for block in result["content"])
    assert (result["isError"], whole, len(shop.writes)) == (False, body, 1)
    assert "The write succeeded" in note
    assert "not in the result" in note


def test_a_path_that_is_known_to_be_wrong_is_refused_before_the_write(shop):
    problem = problem_in(result_in(send(shop, params_for("typed", {}, "call_write_tool", ["name"]))))
    assert (problem["code"], shop.writes) == ("invalid_arguments", [])
