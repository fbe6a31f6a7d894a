"""How many of the routes that a task needs are among the first ten that a search finds, on RestBench.

The data is not ours to ship. Clone Yifan-Song793/RestGPT, and run `python -m benchmarks.recall FOLDER`.
"""

import json
import re
import statistics
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx2
from fastapi import FastAPI
from fastmcp import Client, FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform

from fastapi_toa import include_toa

APIS = ("tmdb", "spotify")
METHODS = ("get", "post", "put", "patch", "delete")
DEPTH = 10


class Task(NamedTuple):
    query: str
    routes: set[str]


async def measure(folder: str | Path) -> dict[str, float]:
    """Recall at 10, as a mean over the tasks, for both APIs pooled in one app."""
    folder = Path(folder)
    app, tasks = _pooled_app(folder), list(_tasks(folder))
    return {"fastapi_toa": await _ours(app, tasks), "FastMCP": await _fastmcp(app, tasks)}


async def _ours(app: FastAPI, tasks: list[Task]) -> float:
    toa = include_toa(app, search=lambda operation: True)
    routes = {each.tool.name: _address(str(each)) for each in toa.registry if each.tool}
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:

        async def search(query: str) -> list[str]:
            params = {"name": "search_tools", "arguments": {"query": query, "limit": DEPTH}}
            reply = await http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            return [routes[tool["name"]] for tool in reply.json()["result"]["structuredContent"]["tools"]]

        return await _recall(search, tasks)


async def _fastmcp(app: FastAPI, tasks: list[Task]) -> float:
    routes = {}

    def note(route, tool) -> None:
        routes[tool.name] = _address(f"{route.method} {route.path}")

    server = FastMCP.from_fastapi(app, mcp_component_fn=note)
    server.add_transform(BM25SearchTransform(max_results=DEPTH))
    async with Client(server) as client:

        async def search(query: str) -> list[str]:
            result = await client.call_tool("search_tools", {"query": query})
            return [routes[tool["name"]] for tool in result.structured_content["result"]]

        return await _recall(search, tasks)


async def _recall(search: Callable[[str], Awaitable[list[str]]], tasks: list[Task]) -> float:
    return statistics.fmean([len(routes.intersection(await search(query))) / len(routes) for query, routes in tasks])


def _tasks(folder: Path) -> Iterator[Task]:
    for api in APIS:
        for task in json.loads((folder / "datasets" / f"{api}.json").read_bytes()):
            yield Task(task["query"], set(map(_address, task["solution"])))


def _address(route: str) -> str:
    """A few answers have stray spaces, or another name for a variable."""
    return re.sub(r"\{\w+\}", "{}", route.strip())


def _pooled_app(folder: Path) -> FastAPI:
    app = FastAPI()
    for api in APIS:
        document = json.loads((folder / "specs" / f"{api}_oas.json").read_bytes())
        # Literal paths go first, or /movie/{movie_id} would take the requests of /movie/popular.
        for path, item in sorted(document["paths"].items(), key=lambda entry: entry[0].count("{")):
            for method in filter(item.__contains__, METHODS):
                operation = item[method]
                parameters = [*item.get("parameters", ()), *operation.get("parameters", ())]
                app.add_api_route(
                    path,
                    lambda: None,
                    methods=[method],
                    operation_id=operation["operationId"],
                    summary=operation.get("summary"),
                    description=operation.get("description"),
                    tags=operation.get("tags"),
                    openapi_extra={"parameters": [_parameter(each, document) for each in parameters]},
                )
    return app


def _parameter(parameter: dict, document: dict) -> dict:
    """Its words are kept, since FastMCP ranks by them. Its type plays no part."""
    if "$ref" in parameter:
        parameter = document["components"]["parameters"][parameter["$ref"].rpartition("/")[2]]
    description = parameter.get("description") or parameter.get("schema", {}).get("description", "")
    kept = {"name": parameter["name"], "in": parameter["in"], "required": parameter.get("required") in (True, "true")}
    return kept | {"description": description, "schema": {"type": "string"}}
