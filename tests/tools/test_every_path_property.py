"""For any route and options, every path to a tool gives the same result, and a hidden value is in no byte."""

import itertools
import json
from collections.abc import AsyncIterable

import jsonschema
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import create_model

from fastapi_toa import tool
from tests.support.paths import FORMS, KEY, VERSIONS, YES, params_for, problem_in, result_in, send, use_engine
from tests.support.wire import MODERN, serve

keys = st.sampled_from(["a", "b", "c"])
shapes = st.recursive(
    st.just("leaf"),
    lambda inner: (
        st.tuples(st.sampled_from(["list", "map", "union"]), inner) | st.dictionaries(keys, inner, min_size=1)
    ),
    max_leaves=6,
)


def realize(shape, numbers, path=()):
    """A type, a value of it in which each leaf is unique, and the path to each leaf."""
    if shape == "leaf":
        value = f"value-{next(numbers)}-"
        return str, value, {value: path}
    if isinstance(shape, dict):
        parts = {key: realize(inner, numbers, (*path, key)) for key, inner in shape.items()}
        model = create_model(f"Model{next(numbers)}", **{key: (kind, ...) for key, (kind, _, _) in parts.items()})
        leaves = {leaf: at for _, _, each in parts.values() for leaf, at in each.items()}
        return model, {key: value for key, (_, value, _) in parts.items()}, leaves
    kind, value, leaves = realize(shape[1], numbers, (*path, "k") if shape[0] == "map" else path)
    return {
        "list": (list[kind], [value], leaves),
        "map": (dict[str, kind], {"k": value}, leaves),
        "union": (kind | int | None, value, leaves),
    }[shape[0]]


def covers(pattern, path):
    """Written independently of the package's own matching."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(covers(pattern[1:], path[start:]) for start in range(len(path)))
    return bool(path) and pattern[0] in ("*", path[0]) and covers(pattern[1:], path[1:])


@st.composite
def cases(draw):
    kind, value, leaves = realize(draw(st.dictionaries(keys, shapes, min_size=1)), itertools.count())
    starts = st.sampled_from(sorted({path[:end] for path in leaves.values() for end in range(1, len(path) + 1)}))
    blurred = starts.flatmap(lambda path: st.sampled_from([path, ("**", path[-1]), ("*", *path[1:])]))
    hide = draw(st.lists(blurred, max_size=2))
    fields = [each for each in draw(st.lists(starts, max_size=2)) if not any(covers(h, each) for h in hide)]
    return kind, value, leaves, hide, fields


@settings(max_examples=30)
@given(
    cases(),
    st.sampled_from(["declared", "undeclared", "stream", "refusal", "problem", "misfit"]),
    st.sampled_from(["GET", "POST"]),
    st.fixed_dictionaries({"confirm": st.booleans(), "links": st.booleans(), "output_schema": st.booleans()}),
    st.booleans(),
)
def test_every_path(case, answer, method, options, is_listed):
    kind, value, leaves, hide, fields = case
    app, runs = FastAPI(), []

    def route(id: int, page: int = 1):
        runs.append((id, page))
        status = {"refusal": 409, "problem": 409}.get(answer, 202)
        media_type = "application/problem+json" if answer == "problem" else None
        return JSONResponse([value] if answer == "misfit" else value, status, {"location": "/x/2"}, media_type)

    async def stream(id: int, page: int = 1) -> AsyncIterable[kind]:
        runs.append((id, page))
        yield value

    declared = {} if answer in ("stream", "undeclared") else {"response_model": kind}
    declared |= {"response_model": list[list[kind]]} if answer == "misfit" else {}
    app.api_route("/x/{id}", methods=[method], **declared)(stream if answer == "stream" else route)
    shaped = tool(name="x", hide=[".".join(each) for each in hide], fixed={"page": 20}, fields=True, **options)
    wire = serve(app, tools=lambda operation: is_listed, search=lambda operation: shaped, secret_key=KEY)
    results, misfits, sent, paths = [], [], [], [".".join(each) for each in fields]
    ways = [None, "call_read_tool" if method == "GET" else "call_write_tool"]
    with wire.http:
        for engine, through, version in itertools.product([False, True], ways, [*VERSIONS, "batch"]):
            params, meta = params_for("x", {"id": 1}, through, paths), FORMS | {"progressToken": 1}
            reply = send(use_engine(wire, engine), params, version, meta=meta)
            if options["confirm"]:
                assert len(runs) == len(sent)
                if version != MODERN:
                    assert problem_in(result_in(reply))["code"] == "confirmation_unavailable"
                    continue
                params |= {"requestState": result_in(reply)["requestState"], "inputResponses": {"confirm": YES}}
                reply = send(wire, params, version, meta=meta)
            # Only a call by name is promised the output schema.
            is_misfit = answer == "misfit" and options["output_schema"] and not through
            (misfits if is_misfit else results).append(result_in(reply))
            sent.append(reply.text)
        lists = [use_engine(wire, engine).tools() for engine in (False, True)]

    assert (results, runs, lists[0]) == ([results[0]] * len(results), [(1, 20)] * len(sent), lists[1])
    assert results[0]["isError"] == (answer in ("refusal", "problem"))
    assert all(each == misfits[0] and problem_in(each)["code"] == "result_does_not_fit" for each in misfits)
    for leaf, path in leaves.items():
        if any(covers(each, path) for each in hide):
            assert not any(leaf in text for text in sent)
        elif not results[0]["isError"]:
            assert (leaf in json.dumps(results[0])) == (not fields or any(covers(each, path) for each in fields))
    if not (results[0]["isError"] or misfits) and (schema := lists[0].get("x", {}).get("outputSchema")):
        jsonschema.validate(results[0]["structuredContent"], schema)
