"""Provides the routes' tools, the search tools, `show_result` and its view to FastMCP."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from fastmcp.exceptions import ToolError, ValidationError
from fastmcp.resources import Resource
from fastmcp.server.providers import Provider
from fastmcp.tools import Tool, ToolResult
from fastmcp.tools.tool_transform import TransformedTool
from pydantic import PrivateAttr

from ..core.limits import Limits
from ..core.problems import invalid_argument
from ..routes.names import SHOW_TOOL
from ..tools.catalog.definition import Definition
from ..tools.catalog.toolbox import Toolbox, ToolboxCache
from ..tools.search.entries import FORWARDING_TOOLS
from ..tools.search.tools import Forward, ForwardEach, Search
from .built_in import built_in_entries
from .call import FastMcpRequest, current_request
from .forward import entry_runner, forward_call
from .result_view.resource import view_resource, view_uri
from .state import ArgumentProbe, FastMcpCall, InternalListing, claim_call, current_step, in_step

if TYPE_CHECKING:
    from fastmcp.utilities.versions import VersionSpec


class OwnTool(Tool):
    """A tool that fastapi_toa provides: a route's tool or a search tool."""

    _own_name: str = PrivateAttr()

    @property
    def own_name(self) -> str:
        """The tool's name before any transform."""
        return self._own_name

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> Self:
        meta = dict(entry["_meta"])
        tool = cls(
            name=entry["name"],
            title=entry["title"],
            description=entry["description"],
            tags=set(meta.pop("fastmcp")["tags"]),
            parameters=entry["inputSchema"],
            output_schema=entry.get("outputSchema"),
            annotations=entry["annotations"],
            meta=meta or None,
        )
        tool._own_name = tool.name
        return tool

    def _request(self) -> FastMcpRequest:
        request = current_request()
        if request is None:
            raise ToolError(f"{self.name} is a route. Call it through the app's MCP endpoint, which knows the caller.")
        return request


class RouteTool(OwnTool):
    _definition: Definition = PrivateAttr()

    @classmethod
    def from_definition(cls, definition: Definition) -> Self:
        tool = cls.from_entry(definition.entry)
        tool._definition = definition
        return tool

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        if isinstance(probe := current_step.get(), ArgumentProbe):
            probe.arguments = arguments
            return ToolResult(content=[])
        return await self._request().call_route(self._definition, arguments)


class BuiltInTool(OwnTool):
    """One of the four search tools, or `show_result`."""

    _limits: Limits = PrivateAttr()

    @classmethod
    def with_limits(cls, entry: Mapping[str, Any], limits: Limits) -> Self:
        tool = cls.from_entry(entry)
        tool._limits = limits
        return tool

    @property
    def forwards(self) -> bool:
        """Whether this tool calls another tool, as `call_read_tool` does."""
        return self.own_name in FORWARDING_TOOLS

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        request = self._request()
        step = current_step.get()
        is_clients_call = isinstance(step, FastMcpCall) and step.is_outermost and step.own_name == self.own_name
        search = Search(request.lister, request.context, self._limits, request.tool_name if is_clients_call else None)
        found = await search.run(self.own_name, arguments)
        call = claim_call(self.own_name)
        if isinstance(found, Forward):
            return await forward_call(call, found)
        if isinstance(found, ForwardEach):
            return await request.call_each(found.each, call, entry_runner(call, found))
        return request.to_tool_result(found, call)


def unwrap_own_tool(tool: Tool | None) -> OwnTool | None:
    """Returns the route or search tool under any transforms, or None for an added tool."""
    while isinstance(tool, TransformedTool):
        tool = tool.parent_tool
    return tool if isinstance(tool, OwnTool) else None


def route_definition(tool: Tool | None) -> Definition | None:
    """Returns the definition of the route under any transforms, or None for other tools."""
    own = unwrap_own_tool(tool)
    return own._definition if isinstance(own, RouteTool) else None


async def untransformed_arguments(tool: Tool | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns what a route's tool would receive under its transforms, and runs nothing. May raise a Problem."""
    inner = tool
    while isinstance(inner, TransformedTool):
        if inner.fn is not inner.forwarding_fn:
            raise invalid_argument("each", "cannot be used with this tool. Make one call for each entry")
        inner = inner.parent_tool
    if not isinstance(tool, TransformedTool):
        return arguments
    probe = ArgumentProbe()
    try:
        with in_step(probe):
            await tool.run(arguments)
    except ValidationError as error:
        raise invalid_argument("arguments", str(error)) from None
    return probe.arguments


class RouteProvider(Provider):
    def __init__(self, toolboxes: ToolboxCache, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        self._toolboxes = toolboxes

    def _toolbox(self) -> Toolbox:
        request = current_request()
        return request.context.toolbox if request else self._toolboxes.current()

    async def _list_tools(self) -> Sequence[Tool]:
        if isinstance(step := current_step.get(), InternalListing):
            definitions = step.definitions
        elif request := current_request():
            definitions = await request.list_tools()
        else:  # There is no caller to list for.
            return []
        entries = built_in_entries(self._toolbox().built_in_tools)
        built_in_tools = [BuiltInTool.with_limits(entry, self._limits) for entry in entries.values()]
        return [*map(RouteTool.from_definition, definitions), *built_in_tools]

    async def _get_tool(self, name: str, version: VersionSpec | None = None) -> Tool | None:
        toolbox = self._toolbox()
        if definition := toolbox.find(name):
            return RouteTool.from_definition(definition)
        entry = built_in_entries(toolbox.built_in_tools).get(name)
        return BuiltInTool.with_limits(entry, self._limits) if entry else None

    async def _list_resources(self) -> Sequence[Resource]:
        return [view_resource(view_uri())] if SHOW_TOOL in self._toolbox().built_in_tools else []

    async def get_tasks(self) -> Sequence[Any]:
        return []
