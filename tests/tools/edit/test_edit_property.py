"""For any model and any path to its tool, an edit changes the stored record only in the fields that were named."""

import copy
import itertools
import re
from functools import reduce
from typing import NamedTuple

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastmcp import Context
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ConfigDict, Field, create_model
from pydantic.alias_generators import to_camel

from fastapi_toa import tool
from tests.support.paths import VERSIONS, params_for, problem_in, result_in, send, use_engine
from tests.support.wire import serve

# Each kind of leaf, with its type and default. The app shows a "mask" only as its last digits.
LEAVES = {
    "number": (int, 0),
    "text": (str, ...),
    "nullable": (str | None, "-"),
    "password": (str, ""),
    "url": (str, ""),
    "mask": (str, ""),
    "numbers": (list[int], []),
    "map": (dict[str, str], {}),
}
shapes = st.recursive(
    st.sampled_from(list(LEAVES)),
    lambda inner: st.tuples(st.sampled_from(["object", "optional", "rows"]), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=7,
)


class Part(NamedTuple):
    name: str
    kind: str
    inner: list | None


class Generator:
    """Makes models whose fields have names of their own, and values that occur once."""

    def __init__(self, is_camel):
        self.numbers = itertools.count(70_000)
        self.spell = to_camel if is_camel else str
        self.config = ConfigDict(alias_generator=self.spell)

    def fields(self, shapes):
        return [
            Part(f"f{next(self.numbers)}_{'password' if shape == 'password' else 'thing'}", shape, None)
            if isinstance(shape, str)
            else Part(f"f{next(self.numbers)}_part", shape[0], self.fields(shape[1]))
            for shape in shapes
        ]

    def model(self, fields, **more):
        declared = {name: self.declaration(kind, inner) for name, kind, inner in fields}
        return create_model(f"Model{next(self.numbers)}", __config__=self.config, **declared, **more)

    def declaration(self, kind, inner):
        if not inner:
            return LEAVES[kind]
        model = self.model(inner, **{"id": (int, 0)} if kind == "rows" else {})
        # An optional object has a factory, so that it is not left out when a mask in it cannot be sent back.
        optional = (model | None, Field(default_factory=lambda: None))
        return {"object": (model, ...), "optional": optional, "rows": (list[model], [])}[kind]

    def value(self, kind, inner=None):
        n = next(self.numbers)
        if inner:
            rows = [{name: self.value(*rest) for name, *rest in inner} for _ in range(2)]
            return [row | {"id": index} for index, row in enumerate(rows)] if kind == "rows" else rows[0]
        values = {
            "number": n,
            "numbers": [n, n + 100_000],
            "map": {"first": f"one{n}", "second": f"two{n}", "PASSWORD": f"pw{n}"},
            "url": f"redis://app:pw{n}@cache/0",
            "mask": f"card{n}",
        }
        return values.get(kind, f"text{n}")

    def spelled(self, value):
        if isinstance(value, dict):
            return {self.spell(key) if "_" in key else key: self.spelled(member) for key, member in value.items()}
        return list(map(self.spelled, value)) if isinstance(value, list) else value

    def path(self, at):
        return ".".join(self.spell(step) if "_" in str(step) else str(step) for step in at)


def leaves(fields, at=()):
    """The place and kind of each leaf. In a list, it is that of the last member."""
    for name, kind, inner in fields:
        if inner:
            yield from leaves(inner, (*at, name, 1) if kind == "rows" else (*at, name))
        else:
            yield (*at, name), kind


def member(value, at):
    return reduce(lambda inner, key: inner[key], at, value)


def masked(value):
    if isinstance(value, dict):
        return {key: masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(masked, value))
    return f"****{value[-3:]}" if str(value).startswith("card") else value


def visible(value, secret):
    """As a model that read it would send it again, leaving out what it was not shown."""
    if isinstance(value, dict):
        return {key: visible(each, secret) for key, each in value.items() if key not in secret}
    return [visible(each, secret) for each in value] if isinstance(value, list) else value


class Call:
    """Builds a call's arguments, and the record that should be stored after it."""

    def __init__(self, generator, before, shown, mode):
        self.generator, self.shown, self.mode = generator, shown, mode
        self.expected, self.fields, self.options = copy.deepcopy(before), {}, {"clear": [], "text_edits": []}

    def change(self, at, kind, how, is_hidden):
        stored, (*_, name) = member(self.expected, at[:-1]), at
        # The model would resend the members of a replaced list, and so could not also change their texts by path.
        takes_paths = self.mode != "replace" or 1 not in at
        if how == "part" and takes_paths and kind in ("text", "url") and not is_hidden:
            old = "cache" if kind == "url" else ""
            self.options["text_edits"].append({"field": self.generator.path(at), "old": old, "new": "more"})
            stored[name] = stored[name].replace("cache", "more") if old else stored[name] + "more"
        elif how == "part" and takes_paths and kind == "map":
            self.options["clear"].append(self.generator.path((*at, "first")))
            del stored[name]["first"]
        elif self.mode == "remove" and 1 in at:
            return
        elif kind == "map":
            is_replaced = self.mode == "replace" and 1 in at
            self.give(at, (visible(stored[name], {"PASSWORD"}) if is_replaced else {}) | {"second": "2", "third": "3"})
            stored[name] |= {"second": "2", "third": "3"}
        elif kind == "numbers" and self.mode != "replace":
            if not is_hidden:
                self.give(at, [5] if self.mode == "add" else stored[name][:1])
                stored[name] = [*stored[name], 5] if self.mode == "add" else stored[name][1:]
        else:
            stored[name] = self.generator.value(kind)
            self.give(at, stored[name])

    def give(self, at, value):
        """Adds only what leads to the place. A list is sent whole if it is replaced, and otherwise as one member."""
        given = self.fields
        for depth, (step, following) in enumerate(itertools.pairwise(at)):
            if step == 1:
                given = given[-1]
            elif following == 1:
                whole = copy.deepcopy(member(self.shown, at[: depth + 1]))
                given = given.setdefault(step, whole if self.mode == "replace" else [{"id": 1}])
            else:
                given = given.setdefault(step, {})
        given[at[-1]] = value


def wrapped(record, form):
    """The reader's response. "nested" has every field but the first one level down."""
    first, *rest = record.items()
    nested = {"id": 1} | dict([first]) | {"metadata": dict(rest)}
    return {"wrapper": {"code": 0, "data": record}, "nested": nested, "list": [record | {"id": 1}]}.get(form, record)


@settings(max_examples=120)
@given(
    st.lists(shapes, min_size=1, max_size=4),
    st.sampled_from(["plain", "wrapper", "nested", "list"]),
    st.sampled_from(["PUT", "POST", "PATCH"]),
    st.sampled_from(["replace", "add", "remove"]),
    st.fixed_dictionaries(dict.fromkeys(["camel", "declared", "strict", "reader hides", "partial"], st.booleans())),
    st.data(),
)
def test_an_edit_changes_only_what_it_names(shape, form, method, mode, flags, data):
    generator = Generator(flags["camel"])
    fields = generator.fields(shape)
    body, before = generator.model(fields), generator.value("object", fields)
    kinds = dict(leaves(fields))
    places = st.lists(st.sampled_from(list(kinds)), max_size=3, unique=True)
    hidden, named = data.draw(places), data.draw(places)
    secret = {at[-1] for at, kind in kinds.items() if at in hidden or kind in ("password", "url")} | {"PASSWORD"}
    call = Call(generator, before, visible(masked(before), secret), mode)
    for at in named:
        call.change(at, kinds[at], data.draw(st.sampled_from(["whole", "part"])), at in hidden)

    app, db = FastAPI(), {}
    models = {"wrapper": create_model("Wrapper", code=int, data=body), "plain": body}
    declared = models.get(form) if flags["declared"] else None
    paths = [generator.path(step for step in at if step != 1) for at in hidden]
    prefixes = [{"wrapper": "data.", "nested": "metadata." * (at[0] != fields[0].name)}.get(form, "") for at in hidden]

    @app.get("/things" if form == "list" else "/things/{id}", response_model=declared)
    @tool(hide=list(map(str.__add__, prefixes, paths)) if flags["reader hides"] else [])
    def read(id: int = 1):
        return JSONResponse(wrapped(generator.spelled(masked(db[id])) if declared else masked(db[id]), form))

    @app.api_route("/things/{thing_id}" + "/update" * (method == "POST"), methods=[method])
    @tool(hide=[] if flags["reader hides"] else paths)
    def save(thing_id: int, thing: body):
        is_partial = flags["partial"] or method == "PATCH"
        db[thing_id] |= thing.model_dump(include=thing.model_fields_set if is_partial else None)
        return db[thing_id]

    wire = serve(app, search=lambda operation: True)
    offered = wire.tools()["save"]["inputSchema"]["properties"]
    touched = {*call.fields, *(at[0] for at in named if call.expected[at[0]] != before[at[0]])}
    if method == "PATCH":
        # The route itself requires these, so they are named.
        for name, kind, _ in fields:
            if kind in ("text", "object") and name not in touched:
                call.fields[name] = {} if kind == "object" else before[name]
                touched.add(name)
    is_strict = flags["strict"] and "clear" in offered
    options = {name: value for name, value in (call.options | {"lists": mode}).items() if value and name in offered}
    if is_strict:
        call.fields = dict.fromkeys(field.name for field in fields) | call.fields
    arguments = generator.spelled(call.fields) | {"thing_id": 1} | ({"clear": None} if is_strict else {}) | options

    # Every mask that the write has to send back makes the edit impossible.
    sent = touched if method == "PATCH" else before
    masks = {card for name in sent for card in re.findall(r"card\d+", str(before[name]))}
    has_mask = not masks.isdisjoint(re.findall(r"card\d+", str(call.expected)))

    @wire.toa.mcp.tool
    async def outer(context: Context) -> str:
        return str((await context.fastmcp.call_tool("save", arguments)).content)

    ways = [params_for("save", arguments), params_for("save", arguments, "call_write_tool")]
    with wire.http:
        for engine, params in itertools.product([False, True], [*ways, params_for("outer", {})][: 3 - has_mask]):
            db[1] = copy.deepcopy(before)
            reply = send(use_engine(wire, engine), params, data.draw(st.sampled_from([*VERSIONS, "batch"])))
            if has_mask:
                assert (problem_in(result_in(reply))["code"], db[1]) == ("cannot_keep_fields", before)
                continue
            assert not result_in(reply)["isError"], reply.text
            assert db[1] == call.expected
            for at, kind in kinds.items():
                if (at[-1] in secret or kind == "map") and at not in named:
                    assert re.findall(r"\w*\d{5}", str(member(before, at)))[-1] not in reply.text
