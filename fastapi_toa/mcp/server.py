"""The FastMCP server behind `toa.mcp`. It logs each tool call, and checks the scopes of added tools."""

from __future__ import annotations

import secrets
import time
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from fastapi.applications import FastAPI
from fastmcp import Context, FastMCP
from fastmcp.exceptions import DisabledError, NotFoundError, ToolError
from fastmcp.resources import ResourceResult
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.transforms.visibility import is_enabled
from fastmcp.tools import InputRequiredToolResult, Tool, ToolResult
from mcp import MCPError
from mcp.server.request_state import RequestStateSecurity
from mcp_types import INVALID_PARAMS, EmbeddedResource

from ..compat import fastmcp as fastmcp_compat
from ..core.audit import DONE, UNSENT, AuditEntry, Ending
from ..core.problems import Problem
from ..oauth.config import OAuthConfig
from ..oauth.gate import security_schemes
from ..redact.mask import Masker
from ..redact.redactor import masker_for
from ..settings import Settings
from ..tools.catalog.definition import Definition
from ..tools.catalog.toolbox import ToolboxCache
from ..tools.context import CallContext
from ..tools.repeats import added_call_digest
from .app_access import AppAccess
from .cache import GuardedCache
from .call import SCHEMES_KEY, CallRefusedError, FastMcpRequest, current_request
from .provider import BuiltInTool, RouteProvider, route_definition, untransformed_arguments, unwrap_own_tool
from .result_view.resource import is_view_uri, view_resource
from .scopes import DefaultScopes, is_read_only
from .state import FastMcpCall, InternalListing, current_step, in_step, new_call

if TYPE_CHECKING:
    from fastmcp.utilities.versions import VersionSpec


class Server(FastMCP[Any]):
    """The FastMCP server. It is also the `Directory` of the routes' tools, after transforms and middleware."""

    def __init__(self, toolboxes: ToolboxCache, app: FastAPI, settings: Settings) -> None:
        # Without `secret_key`, only the worker that asked an added tool's question can read the answer.
        keys = settings.secret_keys.derive("request state") if settings.secret_keys else [secrets.token_bytes(32)]
        super().__init__(
            app.title or "FastAPI",
            settings.instructions,
            version=app.version or "0",
            mask_error_details=True,
            dereference_schemas=False,
            request_state_security=RequestStateSecurity(keys=keys),
        )
        # Change notifications need a session, and the server is stateless.
        fastmcp_compat.disable_change_notifications(self)
        self.provider_error_strategy = "raise"
        self.providers.insert(0, RouteProvider(toolboxes, settings.limits))
        self._oauth = settings.oauth
        self._has_views = settings.views
        self.default_scopes = DefaultScopes(settings)
        self.app_access = AppAccess(app, settings)

    def with_security_schemes(self, entry: dict[str, Any], scopes: Iterable[str]) -> dict[str, Any]:
        """Adds `securitySchemes` to a tool's entry. ChatGPT reads them to decide which scopes to request."""
        if self._oauth is None:
            return entry
        schemes = {SCHEMES_KEY: security_schemes(self._oauth, scopes)}
        return entry | schemes | {"_meta": entry["_meta"] | schemes}

    async def _step_up_tools(self) -> list[Tool]:
        """Under step-up, the added tools whose `auth=` checks only scopes, under the names that transforms give them.

        FastMCP hides such a tool from a token that lacks its scopes, so the client would never learn to ask for them.
        """
        if not (self._oauth and self._oauth.step_up and current_request()):
            return []
        local = await self.local_provider.list_tools()
        tools: Sequence[Tool] = [tool for tool in local if fastmcp_compat.checks_only_scopes(tool.auth)]
        for transform in self.transforms if tools else ():
            tools = await transform.list_tools(tools)
        offered = (tool for tool in tools if is_enabled(tool) and _is_in_subset(tool))
        return [tool for tool in offered if fastmcp_compat.checks_only_scopes(tool.auth)]

    async def added_tags(self) -> set[str]:
        """The tags of the added tools, whoever may use them."""
        tools = [component for component in fastmcp_compat.added_components(self) if isinstance(component, Tool)]
        for provider in self.providers:
            if not isinstance(provider, RouteProvider):
                # A remote provider that is down must not fail a URL that names none of its tags.
                with suppress(Exception):
                    tools += await provider.list_tools()
        return {tag for tool in tools for tag in tool.tags}

    async def _challenge_for_hidden_tool(self, context: CallContext, name: str) -> None:
        """Raises the step-up challenge, if FastMCP hides this tool only for a missing scope."""
        for tool in await self._step_up_tools():
            scopes = fastmcp_compat.scopes_of_checks(tool.auth)
            if tool.name == name and (refusal := context.scope_refusal(name, scopes)):
                raise CallRefusedError(refusal)

    def guard_caches(self) -> None:
        """Wraps each cache that was added since the last message."""
        for index, middleware in enumerate(self.middleware):
            if isinstance(middleware, ResponseCachingMiddleware):
                self.middleware[index] = GuardedCache(self, middleware)

    async def list_tools(self, *, run_middleware: bool = True) -> Sequence[Tool]:
        tools = await super().list_tools(run_middleware=run_middleware)
        if not run_middleware:
            names = {tool.name for tool in tools}
            tools = [*tools, *(tool for tool in await self._step_up_tools() if tool.name not in names)]
        request = current_request()
        tools = [tool for tool in tools if self._may_list(request, tool) and _is_in_subset(tool)]
        if self._oauth and run_middleware and current_step.get() is None:
            return [self._add_security_schemes(self._oauth, tool) for tool in tools]
        return tools

    def _may_list(self, request: FastMcpRequest | None, tool: Tool) -> bool:
        scopes = self.default_scopes.for_tool(tool)
        return scopes is not None and (request is None or request.context.may_use_scopes(scopes))

    def _add_security_schemes(self, oauth: OAuthConfig, tool: Tool) -> Tool:
        if route := route_definition(tool):
            scopes = route.tool.scopes
        elif own := unwrap_own_tool(tool):
            scopes = self.default_scopes.for_built_in_tool(own.own_name)
        else:
            scopes = self.default_scopes.for_tool(tool) or fastmcp_compat.scopes_of_checks(tool.auth)
        return tool.model_copy(update={"meta": {SCHEMES_KEY: security_schemes(oauth, scopes)} | (tool.meta or {})})

    async def get_tool(self, name: str, version: VersionSpec | None = None) -> Tool | None:
        # If FastMCP does not find the name, it lists all tools. That listing must not run the routes' guards.
        with in_step(InternalListing(())):
            tool = await super().get_tool(name, version)
        return tool if tool and self.default_scopes.for_tool(tool) is not None and _is_in_subset(tool) else None

    async def read_resource(self, uri: str, *, run_middleware: bool = True, **options: Any) -> ResourceResult:
        # A namespace changes a resource's URI, but not the URI by which `show_result` names its view.
        if self._has_views and is_view_uri(uri) and not run_middleware:
            return await view_resource(uri).read()
        return await super().read_resource(uri, run_middleware=run_middleware, **options)

    async def get_tool_by_hash(self, tool_hash: str, tool_name: str, version: VersionSpec | None = None) -> Tool | None:
        tool, request = await super().get_tool_by_hash(tool_hash, tool_name, version), current_request()
        if tool is None or request is None:
            return tool
        if not _is_in_subset(tool) or self._scope_refusal(request.context, tool):
            return None
        if refusal := await self.app_access.refusal(request.context):
            raise CallRefusedError(refusal)
        return tool

    async def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, run_middleware: bool = True, **options: Any
    ) -> Any:
        request = current_request()
        if request is None:
            return await super().call_tool(name, arguments, run_middleware=run_middleware, **options)
        if run_middleware:
            return await self._call_and_log(request, name, arguments or {}, options)
        # Middleware may have replaced the tool that was checked.
        tool = await self.get_tool(name, options.get("version")) if self.default_scopes.enabled else None
        if tool and (refusal := self._scope_refusal(request.context, tool)):
            raise CallRefusedError(refusal)
        return await super().call_tool(name, arguments, run_middleware=False, **options)

    async def _call_and_log(
        self, request: FastMcpRequest, name: str, arguments: dict[str, Any], options: dict[str, Any]
    ) -> Any:
        """Runs a call, and writes its audit entry unless the tool does that."""
        started = time.monotonic()
        call = new_call()
        entry = AuditEntry(request.context.bearer, name, "error", fields=tuple(arguments))
        request.has_called_tool = True
        try:
            result = await self._dispatch(request, call, name, arguments, options, entry)
        except CallRefusedError as refused:
            if isinstance(refused.outcome, Problem):
                entry.outcome = refused.outcome.code
            else:
                entry.outcome = entry.confirmation = "asked"
            if not call.is_outermost:
                raise
            return request.result_after_refusal(refused, call)
        except (NotFoundError, DisabledError):
            # FastMCP would return a tool result, but MCP requires a protocol error.
            problem = await self._unknown_tool(request, name)
            entry.outcome = problem.code
            raise MCPError(INVALID_PARAMS, problem.document["detail"], problem.document) from None
        else:
            entry.outcome = _audit_outcome(result)
            if call.is_outermost:
                request.keep_exact_numbers(call, result)
            return result
        finally:
            if not call.is_logged:
                entry.seconds = time.monotonic() - started
                request.context.log(entry)

    async def _dispatch(
        self,
        request: FastMcpRequest,
        call: FastMcpCall,
        name: str,
        arguments: dict[str, Any],
        options: dict[str, Any],
        entry: AuditEntry,
    ) -> Any:
        """Finds the tool, and runs it as an added tool, a forwarding search tool or any other tool."""
        tool = await self.get_tool(name, options.get("version"))
        if tool is None:
            await self._challenge_for_hidden_tool(request.context, name)
        own_tool = unwrap_own_tool(tool)
        call.own_name = own_tool.own_name if own_tool else None
        with in_step(call):
            if tool and not own_tool:
                entry.title, entry.writes = tool.title, not is_read_only(tool)
                run = partial(self._call_added_tool, request, call, tool, arguments, options, entry)
                if not entry.writes:
                    return await run()
                digest = partial(added_call_digest, request.context, name, arguments)
                try:
                    return await request.repeats.run_added_tool(entry, digest, run, _ending_of)
                except Problem as repeated:
                    raise CallRefusedError(repeated) from None
            if isinstance(tool, BuiltInTool) and tool.forwards:
                # Skip the middleware here, so that it sees only the forwarded call.
                async with Context(fastmcp=self):
                    return await tool.run(arguments)
            return await super().call_tool(name, arguments, **options)

    async def _call_added_tool(
        self,
        request: FastMcpRequest,
        call: FastMcpCall,
        tool: Tool,
        arguments: dict[str, Any],
        options: dict[str, Any],
        entry: AuditEntry,
    ) -> Any:
        if refusal := self._scope_refusal(request.context, tool):
            raise CallRefusedError(refusal)
        if call.is_outermost and (refusal := await self.app_access.refusal(request.context)):
            raise CallRefusedError(refusal)
        entry.ran = True
        request.reply.start_keep_alive()
        running = super().call_tool(str(entry.tool), arguments, **options)
        if call.is_outermost:
            if (tool.meta or {}).get("toa/reveal") is True:
                # With `reveal`, the masker only removes invisible characters.
                request.masker = Masker(reveal=True)
            else:
                request.masker = masker_for(request.context.outer.credentials(), tool.output_schema)
            return await _mask_result(request.masker, running)
        with request.tracking_write(tool.name) if entry.writes else nullcontext():
            return await running

    def _scope_refusal(self, context: CallContext, tool: Tool) -> Problem | None:
        return context.scope_refusal(tool.name, self.default_scopes.for_tool(tool) or ())

    async def _unknown_tool(self, request: FastMcpRequest, name: str) -> Problem:
        context = request.context
        if context.in_batch:
            return context.unknown_tool(name)
        tools = await self.list_for_routes(context.toolbox.definitions)
        others = [tool.name for tool in tools if not route_definition(tool)]
        return await request.lister.unknown_tool(context, name, _route_definitions(tools), others)

    async def list_for_routes(self, definitions: Sequence[Definition]) -> Sequence[Tool]:
        """Lists the tools as if guards allowed only these routes. Middleware runs only while handling a message."""
        with in_step(InternalListing(definitions)):
            return await self.list_tools(run_middleware=current_request() is not None)

    async def shown(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        by_operation = {route.operation: route for route in _route_definitions(await self.list_for_routes(definitions))}
        return [by_operation[route.operation] for route in definitions if route.operation in by_operation]

    async def find(self, name: str) -> Definition | None:
        return route_definition(await self.get_tool(name))

    async def own_arguments(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return await untransformed_arguments(await self.get_tool(name), arguments)


def _is_in_subset(tool: Tool) -> bool:
    """Whether the endpoint's URL selects this tool. A route counts by its own tags, whatever a transform gives it."""
    request = current_request()
    if request is None or (subset := request.context.toolbox.subset) is None:
        return True
    if own_tool := unwrap_own_tool(tool):
        return request.context.toolbox.has(own_tool.own_name)
    return subset.includes(tool.tags, is_read_only=is_read_only(tool))


def _audit_outcome(result: object) -> str:
    if getattr(result, "is_error", False):
        return "error"
    return "asked" if isinstance(result, InputRequiredToolResult) else "ok"


def _ending_of(result: object) -> Ending:
    """How an added tool's call ended, for the check against repeated writes."""
    # A question counts as unsent, so that the second call, which has the answer, is not refused as a repeat.
    return {"ok": DONE, "asked": UNSENT}.get(_audit_outcome(result), Ending("failed"))


def _route_definitions(tools: Sequence[Tool]) -> list[Definition]:
    return [
        definition.shown_as(tool.name, tool.title, tool.description, tool.parameters)
        for tool in tools
        if (definition := route_definition(tool))
    ]


async def _mask_result(masker: Masker, running: Awaitable[ToolResult]) -> ToolResult:
    """Awaits an added tool, and replaces each credential in its result or error with `[hidden]`."""
    try:
        result = await running
    except ToolError as error:
        error.args = (masker.text(str(error)),)
        raise
    if not isinstance(result, ToolResult) or isinstance(result, InputRequiredToolResult):
        return result

    def masked(block: Any) -> Any:
        if isinstance(block, EmbeddedResource):
            return block.model_copy(update={"resource": masked(block.resource)})
        return block.model_copy(update={"text": masker.text(block.text)}) if hasattr(block, "text") else block

    structured = masker.value(result.structured_content)
    return result.model_copy(update={"content": list(map(masked, result.content)), "structured_content": structured})
