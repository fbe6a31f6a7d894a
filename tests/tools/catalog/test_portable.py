"""What `tools/list` states is what a host can load, and the route accepts what it did."""

import json
import random
import re
import warnings
from typing import Annotated, Literal

import jsonschema
import pytest
from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, WithJsonSchema, create_model

from fastapi_toa.schema.patterns import portable_pattern
from tests.support.paths import use_engine
from tests.support.programs import node
from tests.support.wire import LEGACY, serve

READ_ONLY = {"readOnly": True}
AHEAD = r"^(?=.*\d)\w+$"


def in_node(function, value):
    program = f"console.log(JSON.stringify(({function})(JSON.parse(require('fs').readFileSync(0, 'utf8')))))"
    done = node("-e", program, input=json.dumps(value))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def listed_for(app, schema):
    """How a hand-written schema of one field is listed."""
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": {"field": schema}}}}}
    app.post("/x", operation_id="x", openapi_extra={"requestBody": body})(lambda: None)
    return serve(app).tools()["x"]["inputSchema"]["properties"]["field"]


@pytest.mark.parametrize(
    ("bound", "edge", "keyword", "words"),
    [
        ({"le": 2**63 - 1}, 2**63 - 1, "maximum", "At most 9223372036854775807."),
        ({"lt": 2**64}, 2**64 - 1, "exclusiveMaximum", "Less than 18446744073709551616."),
        ({"ge": -(2**63)}, -(2**63), "minimum", "At least -9223372036854775808."),
        ({"gt": 2**53 + 1}, 2**53 + 2, "exclusiveMinimum", "More than 9007199254740993."),
        ({"le": 10**18}, 10**18, "maximum", None),
        ({"le": 2**53 - 1}, 2**53 - 1, "maximum", None),
    ],
)
def test_a_bound_is_exact_or_in_words(app, bound, edge, keyword, words):
    model = create_model("Model", ids=list[Annotated[int, Field(**bound)] | None])

    @app.post("/x")
    def x(body: model, n: Annotated[int, Query(**bound)]):
        return [n, *body.ids]

    wire = serve(app)
    schema = wire.tools()["x"]["inputSchema"]
    (exact,) = bound.values()
    for shown in (schema["properties"]["n"], schema["properties"]["ids"]["items"]["anyOf"][0]):
        assert (shown.get(keyword), shown.get("description")) == (None if words else exact, words)
    assert in_node("schema => schema", schema) == schema
    assert wire.tool("x", {"n": edge, "ids": [edge]}).value == [edge, edge]
    described = wire.http.get("/discovery").json()["routes"]["/x"]["POST"]["input"]["properties"]
    assert described["n"][keyword] == described["ids"]["items"]["anyOf"][0][keyword] == exact


def test_other_large_numbers_go_into_words(app):
    class Model(BaseModel):
        size: int = 2**63 - 1
        ratio: float = Field(0.5, le=1e308, description="A ratio")
        mask: Literal[1, 2**64]

    @app.post("/x")
    def x(body: Model) -> Model:
        return body

    wire = serve(app)
    tool = wire.tools()["x"]
    assert in_node("tool => tool", tool) == tool
    assert {name: each["description"] for name, each in tool["inputSchema"]["properties"].items()} == {
        "size": "The default is 9223372036854775807.",
        "ratio": "A ratio\nAt most 1e+308.",
        "mask": "One of [1, 18446744073709551616].",
    }
    assert wire.tool("x", {"mask": 1}).value["size"] == 2**63 - 1


PATTERNS = {
    r"^[a-z\-]+\.\d{2,}?$": r"^[a-z\-]+\.\d{2,}?$",
    r"^\d{3}\-\d{4}\ \#\_$": r"^\d{3}-\d{4} #_$",
    r"\A(?P<word>[\w\@\<]+)(?:x|y)\Z": r"^([\w@<]+)(?:x|y)$",
    r"[]a]{,2}}]{": r"[\]a]{0,2}\}\]\{",
    r"\(?=": r"\(?=",
    **dict.fromkeys([AHEAD, "(?!a)", "(?<=a)b", "(?<!a)b", "(?i)a", r"(a)\1", "a*+", "(?>a)", "[[:alpha:]]"]),
    **dict.fromkeys([r"\p{Greek}", r"[\w-.]", r"\<a", "[a&&b]", r"\x{41}", r"\b{start}", "a{9999999999999999999999}"]),
}


@pytest.mark.parametrize(("written", "shown"), PATTERNS.items())
def test_a_pattern_is_respelled_or_in_words(app, written, shown):
    field = listed_for(app, {"type": "string", "pattern": written})
    assert field.get("pattern") == shown
    assert shown or field["description"] == f"Must match the regular expression {written}"


def test_node_compiles_each_respelled_pattern_and_matches_as_python_does():
    pieces = [*"ab-,]}{[^$.*+?()|&1 /", *(f"\\{each}" for each in "-dwbB]\\_&,A")]
    pieces += ["(?:", "(?=", "(?P<n>", "{1}", "{,2}", "{2,1}", "[a-b]", "[^"]
    chance = random.Random(7)
    written = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(6000)] + list(PATTERNS)
    pairs = [(each, shown) for each in written if (shown := portable_pattern(each))]
    texts = ["a", "ab", "-", "a-b", "1", "]", "{", "a{1,}", "_", "\\", "& ,", "aa}"]
    matcher = "([patterns, texts]) => patterns.map(each => texts.map(text => new RegExp(each, 'u').test(text)))"
    verdicts = in_node(matcher, [[shown for _, shown in pairs], texts])
    assert len(pairs) > 1500
    with warnings.catch_warnings(action="ignore"):
        for (each, shown), verdict in zip(pairs, verdicts, strict=True):
            if each.count("<n>") < 2:
                assert verdict == [bool(re.search(each, text)) for text in texts], (each, shown)


def test_the_route_still_enforces_a_pattern_that_is_not_listed(app):
    class Model(BaseModel):
        model_config = ConfigDict(regex_engine="python-re")
        phrase: str = Field(pattern=AHEAD)
        counts: dict[Annotated[str, StringConstraints(pattern=AHEAD)], int] = {}
        codes: dict[Annotated[str, StringConstraints(pattern=r"a\-b")], int] = {}

    @app.post("/x")
    def x(body: Model) -> Model:
        return body

    wire = serve(app)
    schema = wire.tools()["x"]["inputSchema"]
    assert schema["properties"]["counts"]["additionalProperties"] == {"type": "integer"}
    assert "patternProperties" not in schema["properties"]["counts"]
    assert list(schema["properties"]["codes"]["patternProperties"]) == ["a-b"]
    good = {"phrase": "a1", "counts": {"b2": 1}, "codes": {"a-b": 2}}
    jsonschema.validate(good, schema)
    assert wire.tool("x", good).value == good
    assert wire.tool("x", {"phrase": "a"}).status == 422


@pytest.mark.parametrize(
    ("schema", "accepted"),
    [
        ({"not": {"pattern": AHEAD}}, "a"),
        ({"oneOf": [{"pattern": AHEAD}, {"pattern": "^(?!.*1)"}]}, "a"),
        ({"if": {"pattern": AHEAD}, "then": {"minLength": 5}}, "a"),
        ({"propertyNames": {"pattern": AHEAD}}, {"a1": 1}),
        ({"patternProperties": {AHEAD: {"type": "integer"}}, "additionalProperties": False}, {"a1": 1}),
        ({"patternProperties": {AHEAD: {"type": "integer"}}, "additionalProperties": {"type": "null"}}, {"a1": 1}),
        ({"patternProperties": {AHEAD: {"type": "integer"}}, "properties": {}}, {"a": "text"}),
    ],
)
def test_a_rule_that_is_left_out_never_makes_a_schema_stricter(app, schema, accepted):
    field = listed_for(app, schema)
    assert not re.search(r'"(pattern": "|patternProperties)', json.dumps(field))
    jsonschema.validate(accepted, schema)
    jsonschema.validate(accepted, field)


def test_an_enum_has_each_value_once(app):
    field = listed_for(app, {"enum": ["a", "a", 1, True, 1, [1], [1], {"a": 0}, {"a": False}]})
    assert json.dumps(field["enum"]) == '["a", 1, true, [1], {"a": 0}, {"a": false}]'


def test_an_enum_in_a_result_has_each_value_once(app):
    class Result(BaseModel):
        state: str = Field(json_schema_extra={"enum": ["on", "off", "on"]})

    app.get("/x", operation_id="x", response_model=Result)(lambda: None)
    assert serve(app).tools()["x"]["outputSchema"]["properties"]["state"]["enum"] == ["on", "off"]


class Trail(BaseModel):
    earlier: list["Trail"] = []


class Part(BaseModel):
    id: int = Field(0, json_schema_extra=READ_ONLY)
    serial: Annotated[int, Field(json_schema_extra=READ_ONLY)] | None = None
    trail: Trail = Field(Trail(), json_schema_extra=READ_ONLY)
    key: str = Field(json_schema_extra=READ_ONLY)
    parts: list["Part"] = []


@pytest.mark.parametrize("body", [Part, Part | None])
def test_a_read_only_field_is_offered_only_if_the_route_requires_it(app, body):
    def x(part):
        return part

    x.__annotations__, x.__defaults__ = {"part": body, "return": Part}, None if body is Part else (None,)
    app.post("/x")(x)
    wire = serve(app)
    tool = wire.tools()["x"]
    schema = tool["inputSchema"]
    (part,) = schema["$defs"].values()
    assert list(schema["properties"]) == list(part["properties"]) == ["key", "parts"]
    assert "readOnly" not in json.dumps(schema)
    assert "id" in tool["outputSchema"]["properties"]
    assert wire.both("x.POST", "x", {"key": "k", "id": 3}).value["id"] == 3


@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize(
    ("agent", "version", "is_listed"), [("node", None, False), ("node", LEGACY, True), ("curl/8.5", None, True)]
)
def test_gemini_cli_is_listed_no_output_schema(app, engine, agent, version, is_listed):
    app.get("/x", operation_id="x", response_model=int)(lambda: 1)
    wire, options = use_engine(serve(app), engine), {"version": version, "headers": {"user-agent": agent}}
    assert ("outputSchema" in wire.tools(**options)["x"]) == is_listed
    assert wire.tool_result("x", **options)["structuredContent"] == {"result": 1}


def test_no_bound_is_exclusive_and_no_type_is_a_list(app):
    class Line(BaseModel):
        count: int = Field(gt=0, lt=10)
        price: float = Field(gt=0, le=5)
        code: Annotated[str | None, WithJsonSchema({"type": ["string", "null"], "maxLength": 3, "title": "Code"})]

    @app.post("/x")
    def x(lines: list[Line], ratio: Annotated[float, Query(lt=1.5)] = 1) -> list[Line]:
        return lines

    wire = serve(app)
    listed = wire.tools()["x"]
    assert "exclusiveM" not in str(listed)
    assert "'type': [" not in str(listed)
    fields = listed["inputSchema"]["properties"]["body"]["items"]["properties"]
    assert fields["count"] == {"type": "integer", "title": "Count", "minimum": 1, "maximum": 9}
    assert (fields["price"]["minimum"], fields["price"]["description"]) == (0, "More than 0.")
    assert fields["code"] == {"title": "Code", "anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]}
    assert listed["inputSchema"]["properties"]["ratio"]["description"] == "Less than 1.5."
    assert wire.tool("x", {"body": [{"count": 1, "price": 0, "code": None}]}).status == 422
