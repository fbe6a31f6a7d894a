"""The FastMCP server that users know as `toa.mcp`: it gives each call a record, and added tools their scopes."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from fastapi.applications import FastAPI
from fastmcp import Context, FastMCP
from fastmcp.exceptions import DisabledError, NotFoundError, ToolError
from fastmcp.server.middleware import AuthMiddleware, CallNext, Middleware, MiddlewareContext
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.transforms.visibility import is_enabled
from fastmcp.tools import InputRequiredToolResult, Tool, ToolResult
from mcp import MCPError
from mcp.server.request_state import RequestStateSecurity
from mcp_types import INVALID_PARAMS, EmbeddedResource

from ..compat import fastmcp as fastmcp_compat
from ..core.audit import AuditEntry
from ..core.problems import Problem
from ..oauth.gate import security_schemes
from ..oauth.settings import OAuth
from ..settings import Settings
from ..tools.call import Tools
from ..tools.context import CallContext
from ..tools.definition import Definition
from ..tools.output import masker_for
from ..tools.secrets import Masker
from ..tools.toolbox import unknown_tool
from .call import SCHEMES, CallRefusedError, FastMcpCall, FastMcpRequest, Listing, current_request, current_step, during
from .provider import RouteProvider, SearchTool, own_tool_behind, route_behind

if TYPE_CHECKING:
    from fastmcp.utilities.versions import VersionSpec

logger = logging.getLogger("fastapi_toa")


class _ScopeNeed(NamedTuple):
    """The scopes that an added tool, prompt, resource or middleware needs. Middleware has no title.

    `waits_for_step_up` is true for a tool that writes, and that can challenge a client for these scopes.
    """

    title: str | None
    scopes: tuple[str, ...]
    waits_for_step_up: bool = False


class Server(FastMCP[Any]):
    """Also the Directory of the routes' tools, as its transforms and middleware leave them."""

    def __init__(self, tools: Tools, app: FastAPI, settings: Settings) -> None:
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
        self.providers.insert(0, RouteProvider(tools))
        self._route_tools = tools
        self._oauth = settings.oauth
        self.default_scopes = DefaultScopes(settings)

    def with_schemes(self, entry: dict[str, Any], scopes: Iterable[str]) -> dict[str, Any]:
        """A tool's entry with the `securitySchemes` from which ChatGPT learns what to ask the person for."""
        if self._oauth is None:
            return entry
        schemes = {SCHEMES: security_schemes(self._oauth, scopes)}
        return entry | schemes | {"_meta": entry["_meta"] | schemes}

    def added_tools(self) -> list[tuple[str, tuple[str, ...]]]:
        """The titles of the added tools, prompts and resources, with the scopes that each needs."""
        return [(need.title, need.scopes) for need in self._scope_needs() if need.title]

    def added_scopes(self, *, step_up: bool) -> list[str]:
        """The scopes that a new client should ask for to use what was added. With step-up it begins by reading."""
        needs = [need for need in self._scope_needs() if not (step_up and need.waits_for_step_up)]
        return [scope for need in needs for scope in need.scopes]

    def _scope_needs(self) -> Iterator[_ScopeNeed]:
        own_tools = set(map(id, fastmcp_compat.local_tools(self)))
        for component in fastmcp_compat.added_components(self):
            title, auth = component.title or component.name, getattr(component, "auth", None)
            named = fastmcp_compat.scopes_of_checks(auth)
            if not isinstance(component, Tool):
                yield _ScopeNeed(title, named)
                continue
            is_own, writes = id(component) in own_tools, not _is_read_only(component)
            yield _ScopeNeed(title, named, writes and is_own and fastmcp_compat.checks_only_scopes(auth))
            # A mounted server keeps its tools' `auth` to itself, so those tools need the default scope as well.
            as_listed = component if is_own else component.model_copy(update={"auth": None})
            yield _ScopeNeed(title, self.default_scopes.of(as_listed) or (), writes)
        servers = [each for each in fastmcp_compat.providers_within(self) if isinstance(each, FastMCP)]
        for middleware in (each for server in servers for each in server.middleware):
            if isinstance(middleware, AuthMiddleware):
                yield _ScopeNeed(None, fastmcp_compat.scopes_of_checks(middleware.auth))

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
                self.middleware[index] = _GuardedCache(self, each)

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

    def _naming_schemes(self, oauth: OAuth, tool: Tool) -> Tool:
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
        record = AuditEntry(request.context.bearer, name, "error", fields=tuple(arguments))
        request.has_called = True
        try:
            tool = await self.get_tool(name, options.get("version"))
            if tool is None:
                await self._challenge_for_hidden_tool(request.context, name)
            own = own_tool_behind(tool)
            call.own_name = own.own_name if own else None
            with during(call):
                if tool and not own:
                    record.title, record.writes = tool.title, not _is_read_only(tool)
                    result = await self._call_added(request, call, tool, arguments, options, record)
                elif isinstance(tool, SearchTool) and tool.forwards:
                    # Middleware sees the call that this stands for, and only that.
                    async with Context(fastmcp=self):
                        result = await tool.run(arguments)
                else:
                    result = await super().call_tool(name, arguments, **options)
        except CallRefusedError as refused:
            is_problem = isinstance(refused.outcome, Problem)
            record.outcome = refused.outcome.code if isinstance(refused.outcome, Problem) else "asked"
            record.confirmation = None if is_problem else "asked"
            if not is_outermost:
                raise
            return request.pass_on(refused, call)
        except (NotFoundError, DisabledError):
            # FastMCP would answer with a tool result, and the protocol asks for an error.
            problem = await self._unknown(request.context, name)
            record.outcome = problem.code
            raise MCPError(INVALID_PARAMS, problem.document["detail"], problem.document) from None
        else:
            is_question = isinstance(result, InputRequiredToolResult)
            record.outcome = "error" if getattr(result, "is_error", False) else "asked" if is_question else "ok"
            if is_outermost:
                request.conclude(call, result)
            return result
        finally:
            if not call.is_recorded:
                record.seconds = time.monotonic() - began
                request.context.record(record)

    async def _call_added(
        self,
        request: FastMcpRequest,
        call: FastMcpCall,
        tool: Tool,
        arguments: dict[str, Any],
        options: dict[str, Any],
        record: AuditEntry,
    ) -> Any:
        if refusal := self._scope_refusal(request.context, tool):
            raise CallRefusedError(refusal)
        record.ran = True
        request.reply.begin()
        running = super().call_tool(str(record.tool), arguments, **options)
        if call.is_outermost:
            if (tool.meta or {}).get("toa/reveal") is True:
                return await running
            request.masker = masker_for(request.context.outer.credentials(), tool.output_schema)
            return await _masked(request.masker, running)
        with request.writing(tool.name) if record.writes else nullcontext():
            return await running

    def _scope_refusal(self, context: CallContext, tool: Tool) -> Problem | None:
        return context.scope_refusal(tool.name, self.default_scopes.of(tool) or ())

    async def _unknown(self, context: CallContext, name: str) -> Problem:
        if context.in_batch:
            return unknown_tool(name)
        tools = await self.offered(list(self._route_tools.toolbox().by_name.values()))
        others = [tool.name for tool in tools if not route_behind(tool)]
        return await self._route_tools.lister.unknown_tool(context, name, _routes_among(tools), others)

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


def _is_read_only(tool: Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


class DefaultScopes:
    """The scopes of the tools that were added with no `auth=`: `read_scope` to read, and `write_scope` for the rest."""

    def __init__(self, settings: Settings) -> None:
        self._read_scope = settings.oauth.read_scope if settings.oauth else None
        self._write_scope = settings.oauth.write_scope if settings.oauth else None
        self.apply = bool(self._read_scope or self._write_scope)
        self._warned: set[str] = set()

    def of_search(self, name: str) -> tuple[str, ...]:
        """The scope that the tools behind one of search's usually need."""
        scope = self._write_scope if name == "call_write_tool" else self._read_scope
        return (scope,) if scope else ()

    def of(self, tool: Tool) -> tuple[str, ...] | None:
        """None for a tool that is left out, since a token that may only read could not be kept from it."""
        if not self.apply or tool.auth is not None or own_tool_behind(tool):
            return ()
        if _is_read_only(tool):
            return (self._read_scope,) if self._read_scope else ()
        if self._write_scope is None and tool.name not in self._warned:
            self._warned.add(tool.name)
            logger.warning(
                "The tool %s on .mcp is left out: it may write and needs no scope, so a token that may only read "
                "could call it. Set write_scope, give it auth=, or mark it with readOnlyHint.",
                tool.name,
            )
        return (self._write_scope,) if self._write_scope else None


class _GuardedCache(Middleware):
    """FastMCP's cache tells callers apart by their OAuth token alone, and would answer in a route's place.

    So it never sees a route's tool or the tool list, and sees nothing of a caller who has no such token.
    """

    def __init__(self, server: Server, cache: ResponseCachingMiddleware) -> None:
        self._server = server
        self._cache = cache
        self._has_warned = False

    async def __call__(self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]) -> Any:
        request = current_request()
        if request and not request.context.bearer:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "ResponseCachingMiddleware on .mcp is left out: without oauth= it cannot tell callers apart."
                )
            return await call_next(context)
        if context.method == "tools/list":
            return await call_next(context)
        if context.method == "tools/call" and own_tool_behind(await self._server.get_tool(context.message.name)):
            return await call_next(context)
        return await self._cache(context, call_next)
