"""Tells a model where a response points, and which tool would fetch that."""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urljoin, urlsplit

from ...core.problems import Problem
from ...invoke.bind import bind
from ...invoke.invoker import Outcome
from ...routes.signature import Place
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..context import CallContext

_DEFAULT_PORTS = {"http": 80, "https": 443}


async def links_of(result: Outcome, call: BoundCall, context: CallContext) -> dict[str, Any] | None:
    """The `_links` of a success. They are sent even if its body cannot be, since a job may have started."""
    if isinstance(result, Problem):
        return None

    def header(name: bytes) -> str:
        return ", ".join(value.decode("latin-1") for key, value in result.headers if key == name)

    found: dict[str, Any] = {}
    if result.status in (201, 202):
        if location := header(b"location"):
            found["location"] = location
            found |= await _call_for(location, call.request_parts().path, context)
        if wait := header(b"retry-after"):
            found["retry_after"] = int(wait) if wait.isdecimal() else wait
    if link := header(b"link"):
        found["link"] = link
    return {"status": result.status} | found if found else None


async def _call_for(location: str, called_path: str, context: CallContext) -> dict[str, Any]:
    outer, toolbox = context.outer, context.toolbox
    root = outer.scope.get("root_path", "").rstrip("/")
    scheme = outer.header(b"x-forwarded-proto") or outer.scope.get("scheme", "http")
    here = f"{scheme}://{outer.header(b'host')}{quote(root + called_path)}"
    try:
        url = urlsplit(urljoin(here, location))
        if _origin(url) != _origin(urlsplit(here)) or not unquote(url.path).startswith(f"{root}/"):
            return {}
    except ValueError:
        return {}
    path = unquote(url.path).removeprefix(root)
    scope = {**outer.scope, "method": "GET", "path": path, "root_path": "", "query_string": b""}
    node = toolbox.catalog.routes.resolve(scope)
    operation = node and toolbox.catalog.served_at.get((node, "GET"))
    definition = operation and toolbox.for_operation(operation)
    if not definition or context.refusal(definition.tool):
        return {}
    arguments = _arguments_for(definition, path, parse_qsl(url.query, keep_blank_values=True))
    if arguments is None:
        return {}
    # Middleware on the server may refuse a list, as at its rate limit. The route has run, so its result must go out.
    with suppress(Exception):
        for shown in await context.as_offered([definition]):
            if arguments.keys() <= shown.input_schema["properties"].keys():
                return {"tool": shown.name, "arguments": arguments}
    return {}


def _origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)


def _arguments_for(definition: Definition, path: str, query: list[tuple[str, str]]) -> dict[str, Any] | None:
    """None unless the tool's call, fixed values and all, would ask for this path with these parameters."""
    operation = definition.operation
    match = operation.pattern.fullmatch(path)
    variables = match.groupdict() if match else {}
    asked = _grouped(query)
    arguments: dict[str, Any] = {}
    for name, argument in definition.arguments.items():
        if argument.place is Place.PATH and argument.wire_name in variables:
            arguments[name] = variables[argument.wire_name]
        elif argument.place is Place.QUERY and (values := asked.get(argument.wire_name)):
            arguments[name] = values if "array" in argument.types else values[0]
    try:
        bound = bind(operation, {**arguments, **definition.tool.fixed}, as_tool=True)
    except Problem:
        return None
    sent = _grouped(bound.query)
    return arguments if bound.path == path and all(sent.get(key) == asked[key] for key in asked) else None


def _grouped(query: list[tuple[str, str]]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for key, value in query:
        values[key].append(value)
    return dict(values)
