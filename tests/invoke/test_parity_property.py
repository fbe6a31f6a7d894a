"""Generated routes and arguments: the three forms deliver the same values, and no argument strays."""

import datetime
import inspect
import itertools
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal
from urllib.parse import quote

import httpx2
import pytest
from fastapi import Body, FastAPI, Header, Query, Request
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import create_model

from fastapi_toa import tool
from tests.support.programs import live
from tests.support.wire import LEGACY, MODERN, Wire

text = st.text(max_size=8)
floats = st.floats(allow_nan=False, allow_infinity=False)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | floats | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(text, inner, max_size=2),
    max_leaves=4,
)
SCALARS = [
    (int, st.integers(-(2**80), 2**80)),
    (float, floats),
    (bool, st.booleans()),
    (str, text),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False).map(str)),
    (datetime.date, st.dates().map(str)),
    (uuid.UUID, st.uuids().map(str)),
    (Literal["a", "b"], st.sampled_from("ab")),
]
IN_QUERY = [*SCALARS, (list[str], st.lists(text, min_size=1, max_size=3))]
IN_BODY = [
    *IN_QUERY,
    (int | str | None, st.none() | st.integers() | text),
    (tuple[int, str], st.tuples(st.integers(), text).map(list)),
    (dict[str, Any], st.dictionaries(text, json_values, max_size=2)),
]
NAMES = ["id", "name", "body", "query", "title", "default", "properties"]
names = st.lists(st.sampled_from(NAMES), unique=True, max_size=3)


@pytest.fixture(scope="module")
def host():
    """One real server for all generated apps: TestClient decodes a path twice, and so is no witness."""
    current = []

    async def app(scope, receive, send):
        await current[-1](scope, receive, send)

    with live(app, lifespan="off") as url, httpx2.Client(base_url=url) as http:

        def serve(app, **options):
            current[:] = [app]
            # A rule leaves out a delete that needs no argument, unless it names the tool. An edit would differ.
            toa = app.include_toa(
                tools=lambda operation: tool(name="endpoint" if operation.method == "DELETE" else None, edit=False),
                **options,
            )
            return Wire(http), toa.registry

        yield serve


CREDENTIALS = {"authorization": "Bearer one", "cookie": "session=two", "x-api-key": "three"}


def typed(value):
    """Equal only for values of the same types and the same reprs."""
    if isinstance(value, dict | list | tuple):
        return type(value), list(map(typed, value.items() if isinstance(value, dict) else value))
    return type(value), repr(value)


def as_text(value):
    if isinstance(value, list):
        return list(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


@st.composite
def cases(draw):
    """A route's parameters, and the parts of one request for it: mostly right, sometimes wrong or absent."""
    parameters, parts = [], {"path": {}, "query": {}, "body": {}}

    def fill(part, name, values):
        luck = draw(st.integers(0, 11))
        if luck < 11 or part == "path":
            value = draw(values) if luck != 10 else "wrong"
            is_routable = as_text(value).strip(".") and "/" not in str(value) if part == "path" else True
            parts[part][name] = value if is_routable else "x"

    def declare(name, annotation, default=inspect.Parameter.empty):
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        )

    for name in draw(names):
        kind, values = draw(st.sampled_from(SCALARS))
        declare(name, kind)
        fill("path", name, values)
    for name in draw(names):
        kind, values = draw(st.sampled_from(IN_QUERY))
        declare(f"q_{name}", Annotated[kind, Query(alias=name)], *draw(st.sampled_from([(), (None,)])))
        fill("query", name, values)
    fields = {}
    for name in draw(names):
        kind, values = draw(st.sampled_from(IN_BODY))
        fields[name] = kind, draw(st.sampled_from([..., None]))
        fill("body", name, values)
    if draw(st.booleans()):
        for name, (kind, default) in fields.items():
            declare(f"b_{name}", Annotated[kind, Body(alias=name, embed=True)], *[None] * (default is None))
    elif fields:
        declare("model", create_model("Model", **fields))
    return draw(st.sampled_from(["POST", "PUT", "PATCH", "DELETE"])), parameters, parts, set(fields)


def flat_arguments(parts, parameters, fields):
    """The documented rules for where things go, written a second time."""
    query_names = {parameter.name[2:] for parameter in parameters if parameter.name.startswith("q_")}
    declared = query_names | parts["path"].keys()
    arguments, taken = dict(parts["path"]), set(declared)
    if query_names & parts["path"].keys():
        taken.add(name := "request_query" if "query" in declared else "query")
        arguments[name] = parts["query"]
    else:
        arguments |= parts["query"]
    if fields & taken:
        return arguments | {"request_body" if "body" in declared else "body": parts["body"]}
    return arguments | parts["body"]


def test_the_three_forms_deliver_the_same_values_and_outcome(host):
    statuses = []

    @settings(max_examples=250)
    @given(cases(), st.sampled_from([MODERN, LEGACY]))
    def check(case, version):
        method, parameters, parts, fields = case
        delivered = []

        async def endpoint(request, **values):
            unset = [value.model_fields_set for value in values.values() if hasattr(value, "model_fields_set")]
            sent = [header for header in request.scope["headers"] if header[0].decode() in CREDENTIALS]
            read = [request.headers[name] for name in CREDENTIALS], request.cookies
            kinds = {type(each) for each in (await request.body(), *itertools.chain(*request.scope["headers"]))}
            delivered.append((typed([sorted(values.items()), sorted(sent), read]), kinds, unset))
            return len(values)

        own = inspect.Parameter("request", inspect.Parameter.KEYWORD_ONLY, annotation=Request)
        endpoint.__signature__ = inspect.Signature([own, *parameters])
        app = FastAPI()
        app.add_api_route("/x" + "".join(f"/{{{name}}}" for name in parts["path"]), endpoint, methods=[method])
        wire, (operation,) = host(app)
        url = "/x" + "".join(f"/{quote(as_text(value), safe='')}" for value in parts["path"].values())
        query = {name: as_text(value) for name, value in parts["query"].items()}
        rest = wire.http.request(method, url, params=query, json=parts["body"] if fields else None, headers=CREDENTIALS)
        arguments = flat_arguments(parts, parameters, fields)
        outcome = wire.procedure(operation.procedure, arguments, headers=CREDENTIALS)
        assert wire.tool("endpoint", arguments, version=version, headers=CREDENTIALS) == outcome
        assert outcome.status == rest.status_code
        if rest.status_code == 200:
            assert (outcome.value, delivered) == (rest.json(), [delivered[0]] * 3)
        else:
            assert delivered == []
            assert [error["message"] for error in outcome.problem["errors"]] == [
                e["msg"] for e in rest.json()["detail"]
            ]
        statuses.append(rest.status_code)

    check()
    assert min(statuses.count(200), statuses.count(422)) > 20


PIECES = ["me", "a", "1", ".", "..", "/", "%2F", "%2e", "?", "#", "&x=1", "\\", "\n", "\r\nx-role: admin", ";", "-"]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join) | text | json_values
SEGMENTS = ["me", "a", "1", "{v%d}", "{v%d}", "{v%d:int}", "{v%d:path}", "{v%d}-{w%d}"]
paths = st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map(
    lambda segments: "".join("/" + segment.replace("%d", str(index)) for index, segment in enumerate(segments))
)


def test_no_argument_reaches_another_route_or_sets_a_header(host):
    arrivals = []

    @settings(max_examples=150)
    @given(st.lists(st.tuples(paths, st.booleans()), min_size=2, max_size=6, unique=True), st.data())
    def check(routes, data):
        reached = []

        def endpoint_for(template):
            async def endpoint(request: Request, q: str = "", x_role: Annotated[str, Header()] = "none"):
                reached.append((template, request.path_params, set(request.headers), list(request.query_params)))

            return endpoint

        app, mounted = FastAPI(), FastAPI()
        for path, is_mounted in routes:
            (mounted if is_mounted else app).get(path)(endpoint_for("/a" * is_mounted + path))
        app.mount("/a", mounted)
        wire, registry = host(app)
        for operation in (each for each in registry if each.tool):
            template = operation.node.template
            variables = {name: data.draw(hostile) for name in operation.pattern.groupindex}
            stray = st.dictionaries(
                st.sampled_from(["q", "q", "x_role", "x-role", "headers", "cookie"]), hostile, max_size=1
            )
            arguments = variables | data.draw(stray)
            reached.clear()
            outcome = wire.both(operation.procedure, operation.tool.name, arguments)
            assert (outcome.status, len(reached)) in [(200, 2), (422, 0)]
            for where, values, headers, query in reached:
                assert (where, headers) == (template, {"accept-encoding", "host", "user-agent"})
                assert set(query) <= {"q"}
                for name, sent in variables.items():
                    assert not isinstance(sent, str) or values[name] in (sent, sent.isdecimal() and int(sent))
            arrivals.append(bool(reached and variables))

    check()
    assert 50 < sum(arrivals) < len(arrivals) - 50
