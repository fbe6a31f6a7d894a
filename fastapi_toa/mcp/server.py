"""The FastMCP server that users know as `toa.mcp`: it gives each call a entry, and added tools their scopes."""

from __future__ import annotations

import secrets
import time
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from fastapi.applications import FastAPI
from fastmcp import Context, FastMCP
from fastmcp.exceptions import DisabledError, NotFoundError, ToolError
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.transforms.visibility import is_enabled
from fastmcp.tools import InputRequiredToolResult, Tool, ToolResult
from mcp import MCPError
from mcp.server.request_state import RequestStateSecurity
from mcp_types import INVALID_PARAMS, EmbeddedResource

from ..compat import fastmcp as fastmcp_compat
from ..core.audit import AuditEntry
from ..core.problems import Problem
from ..oauth.config import OAuthConfig
from ..oauth.gate import security_schemes
from ..redact.mask import Masker
from ..redact.redactor import masker_for
from ..settings import Settings
from ..tools.catalog.definition import Definition
from ..tools.catalog.toolbox import ToolCatalog
from ..tools.context import CallContext
from ..tools.listing import unknown_tool
from .cache import GuardedCache
from .call import SCHEMES, CallRefusedError, FastMcpCall, FastMcpRequest, Listing, current_request, current_step, during
from .provider import RouteProvider, SearchTool, own_tool_behind, route_behind
from .scopes import DefaultScopes, is_read_only

if TYPE_CHECKING:
    from fastmcp.utilities.versions import VersionSpec


class Server(FastMCP[Any]):
    """Also the Directory of the routes' tools, as its transforms and middleware leave them."""

    def __init__(self, catalog: ToolCatalog, app: FastAPI, settings: Settings) -> None:
        # Without keys, the state of an added tool's question holds only on the worker that made it.
        keys = settings.secret_keys.derive("request state") if settings.secret_keys else [secrets.token_bytes(32)]
        super().__init__(
            app.title or "FastAPI",
            settings.instructions,
            version=app.version or "0",
            mask_error_details=True,
            dereference_schemas=False,
            request_state_security=RequestStateSecurity(keys=keys),
        )
        # With no session there is nobody to tell of a change, so none is promised.
        fastmcp_compat.promise_no_changes(self)
        self.provider_error_strategy = "raise"
        self.providers.insert(0, RouteProvider(catalog))
        self._oauth = settings.oauth
        self.default_scopes = DefaultScopes(settings)

    def with_schemes(self, entry: dict[str, Any], scopes: Iterable[str]) -> dict[str, Any]:
        """A tool's entry with the `securitySchemes` from which ChatGPT learns what to ask the person for."""
        if self._oauth is None:
            return entry
        schemes = {SCHEMES: security_schemes(self._oauth, scopes)}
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
        return [tool for tool in tools if is_enabled(tool) and fastmcp_compat.checks_only_scopes(tool.auth)]

    async def _challenge_for_hidden_tool(self, context: CallContext, name: str) -> None:
        """Raises the step-up challenge, if FastMCP hides this tool only for a missing scope."""
        for tool in await self._step_up_tools():
            scopes = fastmcp_compat.scopes_of_checks(tool.auth)
            if tool.name == name and (refusal := context.scope_refusal(name, scopes)):
                raise CallRefusedError(refusal)

    def guard_caches(self) -> None:
        """Wraps each cache that was added since the last message."""
        for index, each in enumerate(self.middleware):
            if isinstance(each, ResponseCachingMiddleware):
                self.middleware[index] = GuardedCache(self, each)

    async def list_tools(self, *, run_middleware: bool = True) -> Sequence[Tool]:
        tools = await super().list_tools(run_middleware=run_middleware)
        if not run_middleware:
            names = {tool.name for tool in tools}
            tools = [*tools, *(tool for tool in await self._step_up_tools() if tool.name not in names)]
        request = current_request()
        needs = ((tool, self.default_scopes.of(tool)) for tool in tools)
        tools = [
            tool for tool, scopes in needs if scopes is not None and (not request or request.context.may_reach(scopes))
        ]
        if self._oauth and run_middleware and current_step.get() is None:
            return [self._naming_schemes(self._oauth, tool) for tool in tools]
        return tools

    def _naming_schemes(self, oauth: OAuthConfig, tool: Tool) -> Tool:
        if route := route_behind(tool):
            scopes = route.tool.scopes
        elif own := own_tool_behind(tool):
            scopes = self.default_scopes.of_search(own.own_name)
        else:
            scopes = self.default_scopes.of(tool) or fastmcp_compat.scopes_of_checks(tool.auth)
        return tool.model_copy(update={"meta": {SCHEMES: security_schemes(oauth, scopes)} | (tool.meta or {})})

    async def get_tool(self, name: str, version: VersionSpec | None = None) -> Tool | None:
        # FastMCP looks through the list for a name that it did not find, which must not cost a survey.
        with during(Listing(())):
            tool = await super().get_tool(name, version)
        return None if tool and self.default_scopes.of(tool) is None else tool

    async def get_tool_by_hash(self, tool_hash: str, tool_name: str, version: VersionSpec | None = None) -> Tool | None:
        tool, request = await super().get_tool_by_hash(tool_hash, tool_name, version), current_request()
        return None if tool and request and self._scope_refusal(request.context, tool) else tool

    async def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, run_middleware: bool = True, **options: Any
    ) -> Any:
        request = current_request()
        if request is None:
            return await super().call_tool(name, arguments, run_middleware=run_middleware, **options)
        if run_middleware:
            return await self._call_and_record(request, name, arguments or {}, options)
        # Middleware may have put another tool in the place of the one that was checked.
        tool = await self.get_tool(name, options.get("version")) if self.default_scopes.apply else None
        if tool and (refusal := self._scope_refusal(request.context, tool)):
            raise CallRefusedError(refusal)
        return await super().call_tool(name, arguments, run_middleware=False, **options)

    async def _call_and_record(
        self, request: FastMcpRequest, name: str, arguments: dict[str, Any], options: dict[str, Any]
    ) -> Any:
        parent, began = current_step.get(), time.monotonic()
        came_from = parent.forwards if isinstance(parent, FastMcpCall) else None
        is_outermost = parent is None or (isinstance(parent, FastMcpCall) and parent.is_outermost and bool(came_from))
        call = FastMcpCall(is_outermost, came_from=came_from)
        entry = AuditEntry(request.context.bearer, name, "error", fields=tuple(arguments))
        request.has_called = True
        try:
            tool = await self.get_tool(name, options.get("version"))
            if tool is None:
                await self._challenge_for_hidden_tool(request.context, name)
            own = own_tool_behind(tool)
            call.own_name = own.own_name if own else None
            with during(call):
                if tool and not own:
                    entry.title, entry.writes = tool.title, not is_read_only(tool)
                    result = await self._call_added(request, call, tool, arguments, options, entry)
                elif isinstance(tool, SearchTool) and tool.forwards:
                    # Middleware sees the call that this stands for, and only that.
                    async with Context(fastmcp=self):
                        result = await tool.run(arguments)
                else:
                    result = await super().call_tool(name, arguments, **options)
        except CallRefusedError as refused:
            is_problem = isinstance(refused.outcome, Problem)
            entry.outcome = refused.outcome.code if isinstance(refused.outcome, Problem) else "asked"
            entry.confirmation = None if is_problem else "asked"
            if not is_outermost:
                raise
            return request.pass_on(refused, call)
        except (NotFoundError, DisabledError):
            # FastMCP would answer with a tool result, and the protocol asks for an error.
            problem = await self._unknown(request, name)
            entry.outcome = problem.code
            raise MCPError(INVALID_PARAMS, problem.document["detail"], problem.document) from None
        else:
            is_question = isinstance(result, InputRequiredToolResult)
            entry.outcome = "error" if getattr(result, "is_error", False) else "asked" if is_question else "ok"
            if is_outermost:
                request.conclude(call, result)
            return result
        finally:
            if not call.is_recorded:
                entry.seconds = time.monotonic() - began
                request.context.log(entry)

    async def _call_added(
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
        entry.ran = True
        request.reply.begin()
        running = super().call_tool(str(entry.tool), arguments, **options)
        if call.is_outermost:
            if (tool.meta or {}).get("toa/reveal") is True:
                # This one only removes invisible characters.
                request.masker = Masker(reveal=True)
            else:
                request.masker = masker_for(request.context.outer.credentials(), tool.output_schema)
            return await _masked(request.masker, running)
        with request.writing(tool.name) if entry.writes else nullcontext():
            return await running

    def _scope_refusal(self, context: CallContext, tool: Tool) -> Problem | None:
        return context.scope_refusal(tool.name, self.default_scopes.of(tool) or ())

    async def _unknown(self, request: FastMcpRequest, name: str) -> Problem:
        context = request.context
        if context.in_batch:
            return unknown_tool(name)
        tools = await self.offered(context.toolbox.definitions)
        others = [tool.name for tool in tools if not route_behind(tool)]
        return await request.lister.unknown_tool(context, name, _routes_among(tools), others)

    async def offered(self, definitions: Sequence[Definition]) -> Sequence[Tool]:
        """What a list would hold if guards allowed just these routes. Middleware has a say only inside a message."""
        with during(Listing(definitions)):
            return await self.list_tools(run_middleware=current_request() is not None)

    async def shown(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        by_operation = {each.operation: each for each in _routes_among(await self.offered(definitions))}
        return [by_operation[each.operation] for each in definitions if each.operation in by_operation]

    async def find(self, name: str) -> Definition | None:
        return route_behind(await self.get_tool(name))


def _routes_among(tools: Sequence[Tool]) -> list[Definition]:
    return [
        definition.shown_as(tool.name, tool.title, tool.description, tool.parameters)
        for tool in tools
        if (definition := route_behind(tool))
    ]


async def _masked(masker: Masker, running: Awaitable[ToolResult]) -> ToolResult:
    """An added tool's result or error, with `[hidden]` in place of each credential."""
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
