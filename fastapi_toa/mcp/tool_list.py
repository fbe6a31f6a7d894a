"""Asks the MCP server what it would list, outside any message, for `/discovery` and the command line."""

from collections.abc import Sequence

from fastmcp.tools import Tool
from fastmcp.utilities.versions import dedupe_with_versions

from ..core import jsontext
from ..routes.operation import Operation
from ..tools.catalog.definition import Definition
from ..tools.catalog.tool_list import ToolList, untransformed_tool_list
from ..tools.catalog.toolbox import ToolboxCache
from .built_in import built_in_entries
from .engine import Engine
from .provider import route_definition
from .server import Server


async def read_tool_list(toolboxes: ToolboxCache, engine: Engine, operations: Sequence[Operation]) -> ToolList:
    """Returns what the server would list. There is no message, so transforms apply and middleware does not."""
    toolbox = toolboxes.current()
    definitions = list(filter(None, map(toolbox.for_operation, operations)))
    if not engine.is_unchanged:
        return await _as_transformed(engine.server, definitions)
    if engine.has_added_tools:
        return untransformed_tool_list(
            definitions, {tool.name: _encoded(tool) for tool in await _listed(engine.server, [])}
        )
    built_in = {name: jsontext.encode(entry) for name, entry in built_in_entries(toolbox.built_in_tools).items()}
    return untransformed_tool_list(definitions, built_in)


async def _as_transformed(server: Server, definitions: Sequence[Definition]) -> ToolList:
    routes: dict[Operation, Definition] = {}
    entries, transformed = {}, set()
    for tool in await _listed(server, definitions):
        route = route_definition(tool)
        if route is None or route.tool.listed:
            entries[tool.name] = _encoded(tool)
        if route and route.operation not in routes:
            routes[route.operation] = route.shown_as(tool.name, tool.title, tool.description, tool.parameters)
            if tool.parameters.get("properties") != route.input_schema["properties"]:
                transformed.add(route.operation)
    # A transform, such as FastMCP's own search, may take a tool off the list and still let it be called.
    for definition in definitions:
        if definition.operation not in routes and await server.find(definition.name) is definition:
            routes[definition.operation] = definition
    return ToolList(routes, entries, transformed)


async def _listed(server: Server, definitions: Sequence[Definition]) -> list[Tool]:
    return dedupe_with_versions(list(await server.list_for_routes(definitions)), lambda tool: tool.name)


def _encoded(tool: Tool) -> bytes:
    return jsontext.encode(tool.to_mcp_tool().model_dump(mode="json", by_alias=True, exclude_none=True))
