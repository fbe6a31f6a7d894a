"""`describe_tool` stays within 8 kB, and every part that it folds can be opened."""

import json
from enum import StrEnum
from functools import reduce
from operator import or_
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from fastapi_toa import tool
from tests.support.wire import serve


def describer(app, body=None, returns=None, options=True, **route):
    def endpoint(body): ...

    endpoint.__annotations__["body"] = body or int
    app.post("/things", operation_id="thing", response_model=returns, **route)(endpoint)
    wire = serve(app, tools=None, search=lambda operation: options)

    def describe(at=None):
        result = wire.tool_result("describe_tool", {"name": "thing", "at": at})
        assert len(result["content"][0]["text"].encode()) <= 8000
        return json.loads(result["content"][0]["text"])

    return describe


def nodes_in(value):
    if isinstance(value, dict):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes_in(member)


def every_answer(describe):
    """As a model that opens each `at` gets them."""
    pending = [None]
    for at in pending:
        answer = describe(at)
        assert "code" not in answer
        jsonschema.Draft202012Validator.check_schema(answer.get("input", {}))
        pending += {node["at"]: 1 for node in nodes_in(answer) if "at" in node and node["at"] not in pending}
        yield answer


def text_fields(prefix, count, words=5):
    return {f"{prefix}_{number}": (str, Field(description="word " * words)) for number in range(count)}


def declared(answers):
    return {name for node in nodes_in(answers) for name in node.get("properties", ())}


def test_a_small_input_is_whole_and_says_the_same_in_fewer_words(app):
    class Body(BaseModel):
        pageSize: int | None = None
        title: Literal["a", "b"] | None
        cents: int = Field(title="Amount in cents")

    assert describer(app, Body)()["input"]["properties"] == {
        "title": {"type": ["string", "null"], "enum": ["a", "b", None]},
        "cents": {"type": "integer", "title": "Amount in cents"},
        "pageSize": {"type": ["integer", "null"]},
    }


def test_a_large_union_is_folded_to_the_names_of_its_variants(app):
    kinds = [f"kind.{number}" for number in range(12)]
    variants = [create_model(f"V{n}", kind=Literal[kind], **text_fields(f"v{n}", 15)) for n, kind in enumerate(kinds)]
    either = Annotated[reduce(or_, variants), Field(discriminator="kind")]
    describe = describer(app, create_model("Body", name=str, settings=list[either] | None))
    first = describe()["input"]["properties"]
    assert (first["name"], first["settings"]["variants"]) == ({"type": "string"}, kinds)
    assert describe("settings.kind.3")["input"]["properties"].keys() == variants[3].model_fields.keys()
    assert declared(list(every_answer(describe))) >= {name for each in variants for name in each.model_fields}


def test_a_wide_model_a_long_enum_and_a_long_description_come_in_parts(app):
    codes = StrEnum("Codes", [f"code_{number}" for number in range(1500)])
    model = create_model("Body", code=codes, note=(str, Field(description="é" * 9000)), **text_fields("field", 200))
    prose = "Längere Erklärung. " * 900
    answers = list(
        every_answer(describer(app, model, create_model("Result", **text_fields("out", 900)), description=prose))
    )
    assert declared(answers) == model.model_fields.keys()
    assert [value for node in nodes_in(answers) for value in node.get("enum", ())] == list(codes)
    assert "".join(each.get("description", "") for each in answers) == prose.strip()
    assert [path for each in answers for path in each.get("result_fields", ())] == list(text_fields("out", 900))


def test_a_large_recursive_model(app):
    node = create_model("Node", children="list[Node]", parent="Node | None", **text_fields("field", 40, 60))
    describe = describer(app, create_model("Body", root=node))
    assert "$ref" not in json.dumps(describe())
    assert "field_0" in declared(describe("input.root.children.parent"))
    assert describe("input.root" + ".parent" * 100)["code"] == "invalid_arguments"


def test_result_fields_go_two_levels_deep_unless_asked(app):
    deep = create_model("Deep", price=create_model("Price", cents=int, cost=int))
    describe = describer(app, returns=create_model("Page", items=list[deep]), options=tool(hide=["**.cost"]))
    assert describe()["result_fields"] == ["items", "items.price"]
    for at in ("result_fields.items", "items"):
        assert describe(at)["result_fields"] == ["items.price", "items.price.cents"]
    assert describe("result_fields.items.price.cost")["code"] == "invalid_arguments"


@pytest.mark.parametrize("at", ["nmae", "input.name.x", "input#x", 5])
def test_an_at_that_names_nothing(app, at):
    refused = describer(app, create_model("Body", name=str))(at)
    assert refused["code"] == "invalid_arguments"
    assert at != "nmae" or refused["detail"].endswith("Available names: name")
