"""Builds `_links`, which tells the model the URL that a response points to, and which tool fetches that URL."""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urljoin, urlsplit

from ...core.headers import parse_retry_after
from ...core.problems import Problem
from ...invoke.bind import build_parts
from ...invoke.invoker import RouteOutcome
from ...routes.signature import Place
from ..bind import BoundCall
from ..catalog.definition import Definition
from ..context import CallContext

_DEFAULT_PORTS = {"http": 80, "https": 443}


async def response_links(result: RouteOutcome, call: BoundCall, context: CallContext) -> dict[str, Any] | None:
    """Returns the `_links` of a successful response. They are sent even if the body is not: a job may have started."""
    if isinstance(result, Problem):
        return None

    def header(name: bytes) -> str:
        return ", ".join(value.decode("latin-1") for key, value in result.headers if key == name)

    links: dict[str, Any] = {}
    if result.status in (201, 202):
        if location := header(b"location"):
            links["location"] = location
            links |= await _tool_call_for(location, call.request_parts().path, context)
        if retry_after := header(b"retry-after"):
            links["retry_after"] = parse_retry_after(retry_after)
    if link := header(b"link"):
        links["link"] = link
    return {"status": result.status} | links if links else None


async def _tool_call_for(location: str, called_path: str, context: CallContext) -> dict[str, Any]:
    """Returns the `tool` and `arguments` that fetch this URL, or {} if the caller has no such tool."""
    outer, toolbox = context.outer, context.toolbox
    root = outer.scope.get("root_path", "").rstrip("/")
    scheme = outer.header(b"x-forwarded-proto") or outer.scope.get("scheme", "http")
    called_url = f"{scheme}://{outer.header(b'host')}{quote(root + called_path)}"
    try:
        url = urlsplit(urljoin(called_url, location))
        if _origin(url) != _origin(urlsplit(called_url)) or not unquote(url.path).startswith(f"{root}/"):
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
    # MCP middleware, such as a rate limit, may refuse to list tools. The route has run, so its result must be sent.
    with suppress(Exception):
        for offered in await context.as_offered([definition]):
            if arguments.keys() <= offered.input_schema["properties"].keys():
                return {"tool": offered.name, "arguments": arguments}
    return {}


def _origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)


def _arguments_for(definition: Definition, path: str, query: list[tuple[str, str]]) -> dict[str, Any] | None:
    """Returns the arguments with which the tool, given its fixed values, requests this path and query, or None."""
    operation = definition.operation
    match = operation.pattern.fullmatch(path)
    variables = match.groupdict() if match else {}
    wanted = _group_by_key(query)
    arguments: dict[str, Any] = {}
    for name, argument in definition.arguments.items():
        if argument.place is Place.PATH and argument.wire_name in variables:
            arguments[name] = variables[argument.wire_name]
        elif argument.place is Place.QUERY and (values := wanted.get(argument.wire_name)):
            arguments[name] = values if "array" in argument.types else values[0]
    try:
        bound = build_parts(operation, {**arguments, **definition.tool.fixed}, as_tool=True)
    except Problem:
        return None
    sent = _group_by_key(bound.query)
    return arguments if bound.path == path and all(sent.get(key) == wanted[key] for key in wanted) else None


def _group_by_key(query: list[tuple[str, str]]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for key, value in query:
        values[key].append(value)
    return dict(values)
