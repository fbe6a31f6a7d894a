"""For any model and any path to its tool, an edit changes the stored record only in the fields that were named."""

import copy
import itertools
from functools import reduce

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastmcp import Context
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ConfigDict, create_model
from pydantic.alias_generators import to_camel

from fastapi_toa import tool
from tests.support.paths import VERSIONS, params_for, result_in, send, use_engine
from tests.support.wire import serve

LEAVES = ["number", "text", "nullable", "password", "url", "numbers", "map"]
shapes = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.tuples(st.sampled_from(["object", "optional", "rows"]), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=7,
)


class Generator:
    """Makes models whose fields have names of their own, and values that occur once."""

    def __init__(self, is_camel):
        self.numbers = itertools.count(70_000)
        self.spell = to_camel if is_camel else str
        self.config = ConfigDict(alias_generator=self.spell)

    def fields(self, shapes):
        """(name, kind, inner fields) for each."""
        return [
            (f"f{next(self.numbers)}_{'password' if shape == 'password' else 'value'}", shape, None)
            if isinstance(shape, str)
            else (f"f{next(self.numbers)}_part", shape[0], self.fields(shape[1]))
            for shape in shapes
        ]

    def model(self, fields, **more):
        declared = {name: self.field(kind, inner) for name, kind, inner in fields}
        return create_model(f"Model{next(self.numbers)}", __config__=self.config, **declared, **more)

    def field(self, kind, inner):
        if inner:
            model = self.model(inner, **{"id": (int, 0)} if kind == "rows" else {})
            return {"object": (model, ...), "optional": (model | None, None), "rows": (list[model], [])}[kind]
        others = {"number": (int, 0), "nullable": (str | None, "-"), "numbers": (list[int], []), "text": (str, ...)}
        return (dict[str, int], {}) if kind == "map" else others.get(kind, (str, ""))

    def value(self, kind, inner=None):
        n = next(self.numbers)
        if inner:
            rows = [{name: self.value(*rest) for name, *rest in inner} for _ in range(2)]
            return [row | {"id": index} for index, row in enumerate(rows)] if kind == "rows" else rows[0]
        values = {"number": n, "numbers": [n], "map": {f"k{n}": n}, "url": f"redis://app:pw{n}@cache/0"}
        return values.get(kind, f"text{n}")

    def spelled(self, value):
        if isinstance(value, dict):
            return {self.spell(key): self.spelled(member) for key, member in value.items()}
        return list(map(self.spelled, value)) if isinstance(value, list) else value


def leaves(fields, at=()):
    """The place and kind of each leaf. In a list, it is that of the last member."""
    for name, kind, inner in fields:
        if inner:
            yield from leaves(inner, (*at, name, 1) if kind == "rows" else (*at, name))
        else:
            yield (*at, name), kind


def member(value, at):
    return reduce(lambda inner, key: inner[key], at, value)


def visible(value, secret):
    """As a model that read it would send it again, leaving out what it was not shown."""
    if isinstance(value, dict):
        return {key: visible(each, secret) for key, each in value.items() if key not in secret}
    return [visible(each, secret) for each in value] if isinstance(value, list) else value


def partial(shown, places, fields, is_strict):
    """Only what leads to the places, with lists whole. A strict host adds null for the rest."""
    given = dict.fromkeys(name for name, _, _ in fields) if is_strict else {}
    for name, kind, inner in fields:
        if onward := [at[1:] for at in places if at[0] == name]:
            given[name] = shown[name] if kind == "rows" or not inner else partial(shown[name], onward, inner, is_strict)
    return given


@settings(max_examples=40)
@given(
    st.lists(shapes, min_size=1, max_size=4),
    st.sampled_from(["declared", "undeclared", "wrapper", "declared wrapper"]),
    st.sampled_from(["PUT", "PATCH"]),
    st.fixed_dictionaries(dict.fromkeys(["camel", "strict", "reader hides"], st.booleans())),
    st.data(),
)
def test_an_edit_changes_only_what_it_names(shape, answer, method, flags, data):
    generator = Generator(flags["camel"])
    fields = generator.fields(shape)
    body, before = generator.model(fields), generator.value("object", fields)
    kinds = dict(leaves(fields))
    places = st.lists(st.sampled_from(list(kinds)), max_size=3, unique=True)
    hidden, named = data.draw(places), data.draw(places)
    secret = {at[-1] for at, kind in kinds.items() if at in hidden or kind in ("password", "url")}
    expected, shown = copy.deepcopy(before), visible(before, secret)
    for at in named:
        member(expected, at[:-1])[at[-1]] = member(shown, at[:-1])[at[-1]] = generator.value(kinds[at])

    app, db = FastAPI(), {}
    wrapped = "wrapper" in answer
    declared = {"declared": body, "declared wrapper": create_model("Wrapper", code=int, data=body)}.get(answer)
    paths = [".".join(generator.spell(key) for key in at if isinstance(key, str)) for at in hidden]

    @app.get("/things/{id}", response_model=declared)
    @tool(hide=[f"data.{path}" if wrapped else path for path in paths] if flags["reader hides"] else [])
    def read(id: int):
        record = generator.spelled(db[id]) if declared else db[id]
        return JSONResponse({"code": 0, "data": record} if wrapped else record)

    @app.api_route("/things/{key}", methods=[method])
    @tool(hide=[] if flags["reader hides"] else paths)
    def save(key: int, thing: body):
        db[key] |= thing.model_dump(include=thing.model_fields_set if method == "PATCH" else None)
        return db[key]

    wire = serve(app, search=lambda operation: True)
    schema = wire.tools()["save"]["inputSchema"]
    is_strict = flags["strict"] and "clear" in schema["properties"]
    given = partial(shown, named, fields, is_strict)
    if method == "PATCH":
        # The route itself requires these, so they are named.
        for name, kind, _ in fields:
            if kind in ("text", "object") and given.get(name) is None:
                given[name] = {} if kind == "object" else expected[name]
    arguments = generator.spelled(given) | {"key": 1} | ({"clear": None} if is_strict else {})

    @wire.toa.mcp.tool
    async def outer(context: Context) -> str:
        return str((await context.fastmcp.call_tool("save", arguments)).content)

    ways = [params_for("save", arguments), params_for("save", arguments, "call_write_tool"), params_for("outer", {})]
    with wire.http:
        for engine, params in itertools.product([False, True], ways):
            db[1] = copy.deepcopy(before)
            reply = send(use_engine(wire, engine), params, data.draw(st.sampled_from([*VERSIONS, "batch"])))
            assert not result_in(reply)["isError"], reply.text
            assert db[1] == expected
            for at in kinds:
                if at[-1] in secret and at not in named:
                    assert str(member(before, at)).strip("[]{}").rpartition(" ")[2] not in reply.text
