"""Runs FastMCP's HTTP app, and passes it the messages that the direct lane does not handle."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from fastmcp.server.dependencies import get_http_request
from mcp.server.auth.middleware.auth_context import AuthContextMiddleware
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ..compat import fastmcp as fastmcp_compat
from ..core import jsontext
from ..tools.call import ToolRunner
from ..tools.catalog.toolbox import ToolboxCache
from ..tools.confirm.form import STATE_PREFIX
from ..tools.listing import ToolLister
from .call import FastMcpRequest
from .names import NameCheck
from .provider import BuiltInTool, route_definition, unwrap_own_tool
from .replies import Reply
from .request import McpRequest
from .server import Server

# Keys of the ASGI scope that FastMCP's HTTP app is given.
_TOOL_NAME = "toa.tool_name"
_INPUT_SCHEMA = "toa.input_schema"


class Engine:
    """The FastMCP lane of the MCP endpoint."""

    def __init__(
        self, server: Server, toolboxes: ToolboxCache, runner: ToolRunner, lister: ToolLister, request_bytes: int
    ) -> None:
        self.server = server
        fastmcp_compat.set_input_schema_lookup(server, _InputSchemaMiddleware.lookup)
        info = {"name": server.name, "version": str(server.version)}
        # The `_meta` that names the server in each result of the modern revision.
        self.meta = jsontext.encode({"io.modelcontextprotocol/serverInfo": info})
        self.is_unchanged = fastmcp_compat.Unchanged(server, server.providers[0])
        self._toolboxes = toolboxes
        self._runner = runner
        self._lister = lister
        self._request_bytes = request_bytes
        self.names = NameCheck(server)
        # The started apps, by event loop and by whether they stream.
        self._http_apps: dict[tuple[asyncio.AbstractEventLoop, bool], ASGIApp] = {}

    @property
    def has_added_tools(self) -> bool:
        return bool(fastmcp_compat.local_tools(self.server))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep FastMCP's lifespan open for as long as the app's."""
        toolbox = self._toolboxes.current()
        self.names.check_additions(toolbox.catalog)
        await self.names.check_sources(toolbox, at_start_up=True)
        async with AsyncExitStack() as stack:
            for streaming in (False, True):
                key = asyncio.get_running_loop(), streaming
                self._http_apps[key] = await stack.enter_async_context(self._http_app(streaming))
                stack.callback(self._http_apps.pop, key, None)
            yield

    async def serve(self, request: McpRequest, reply: Reply) -> None:
        self.server.guard_caches()
        request.context.directory = self.server
        name, toolbox = request.tool_name, request.context.toolbox
        await self.names.check_sources(self._toolboxes.current())
        if name and await self._is_confirmation_answer(request, name):
            request.extract_answer()
        # An added tool may log or report progress without being asked.
        may_notify = name and ("progressToken" in request.meta or not toolbox.has(name))
        streaming = bool(may_notify and request.accepts_events)
        async with AsyncExitStack() as stack:
            app = self._http_apps.get((asyncio.get_running_loop(), streaming))
            app = app or await stack.enter_async_context(self._http_app(streaming))
            tasks = await stack.enter_async_context(anyio.create_task_group())
            fastmcp_request = FastMcpRequest(self._runner, self._lister, request, reply, tasks, self.meta)
            stack.callback(fastmcp_request.close)
            # Only the modern revision has `Mcp-Param-*` headers.
            scope = {**fastmcp_request.scope(), _TOOL_NAME: name if request.is_modern else None}
            await app(scope, fastmcp_request.receive, fastmcp_request.send)
        if request.method == "tools/call" and not fastmcp_request.has_called_tool:
            request.context.audit(name, "invalid_request")

    async def _is_confirmation_answer(self, request: McpRequest, name: str) -> bool:
        """Whether the message answers a route's confirmation, and not a question of an added tool or middleware."""
        state = request.params.get("requestState")
        if isinstance(state, str) and state.startswith(STATE_PREFIX):
            return True
        if state is None and "inputResponses" not in request.params:
            return False
        own = unwrap_own_tool(await self.server.get_tool(name))
        definition = route_definition(own)
        if isinstance(own, BuiltInTool) and isinstance(arguments := request.params.get("arguments"), dict):
            definition = await self.server.find(str(arguments.get("name")))
        return definition is not None and definition.tool.question is not None

    @asynccontextmanager
    async def _http_app(self, streaming: bool) -> AsyncIterator[ASGIApp]:
        # McpView has already checked the origin and the size.
        app = self.server.http_app(
            "/",
            stateless_http=True,
            json_response=not streaming,
            host_origin_protection=False,
            middleware=[Middleware(_InputSchemaMiddleware, self.server)],
        )
        async with app.lifespan(app):
            # Encoding the message again can lengthen it.
            fastmcp_compat.set_size_limit(app, 8 * self._request_bytes)
            yield AuthContextMiddleware(app)


class _InputSchemaMiddleware:
    """Finds the called tool's input schema, against which the SDK checks the `Mcp-Param-*` headers.

    Left alone, FastMCP 4.1 lists all tools for each call, which runs every route's guards. Later releases skip the
    check for a mounted or transformed tool until this worker has listed it.
    """

    def __init__(self, app: ASGIApp, server: Server) -> None:
        self._app = app
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if name := scope.get(_TOOL_NAME):
            # If a provider fails, the call itself reports that.
            with suppress(Exception):
                tool = await self._server.get_tool(name)
                scope[_INPUT_SCHEMA] = tool.parameters if tool else None
        await self._app(scope, receive, send)

    @staticmethod
    def lookup(name: str) -> Mapping[str, Any] | None:
        """The SDK's hook, which cannot await."""
        return get_http_request().scope.get(_INPUT_SCHEMA)
