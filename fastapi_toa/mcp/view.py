"""`POST /mcp`: checks the origin, token and body. Handles a plain call or list, and passes the rest to FastMCP."""

from collections.abc import Awaitable
from functools import partial
from weakref import WeakKeyDictionary

from fastapi.applications import FastAPI
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers

from ..core import jsontext
from ..core.audit import AuditEntry, AuditSink, log_refusal
from ..core.headers import PRIVATE
from ..core.problems import Problem
from ..http.cors import McpOrigins
from ..http.request import OuterRequest
from ..http.subset import SubsetQuery, read_subset_query
from ..oauth.gate import Gates
from ..settings import Settings
from ..tools.arguments import decode_arguments
from ..tools.call import ToolRunner
from ..tools.catalog.definition import Definition
from ..tools.catalog.toolbox import Toolbox, ToolboxCache
from ..tools.context import CallContext
from ..tools.listing import ToolLister
from ..tools.search.tools import Forward, ForwardEach, Search
from ..tools.tool_call import ToolCall
from .batch import Batch
from .built_in import built_in_entries
from .engine import Engine
from .replies import HttpReply, Reply, error_message, problem_response, result_response, send_outcome
from .request import DEFAULT_VERSION, McpRequest, is_plain_call, is_plain_list
from .result_view.resource import is_view_uri
from .server import Server

_BATCH_VERSIONS = ("", DEFAULT_VERSION)
_LEVELS_ABOVE_ARGUMENTS = 2
_NO_CACHE_MEMBERS = b',"ttlMs":0,"cacheScope":"private","resultType":"complete","_meta":'


class McpView:
    """The view at `/mcp`. There are `gates` only under OAuth, and a `sink` only under sign-in."""

    def __init__(
        self,
        app: FastAPI,
        settings: Settings,
        toolboxes: ToolboxCache,
        server: Server,
        runner: ToolRunner,
        lister: ToolLister,
        gates: Gates | None,
        sink: AuditSink | None,
    ) -> None:
        self.toolboxes = toolboxes
        self._runner = runner
        self._lister = lister
        self._limits = settings.limits
        self._gates = gates
        self._oauth = settings.oauth
        self._sink = sink
        self._entries: WeakKeyDictionary[Definition, bytes] = WeakKeyDictionary()
        own_origin = None
        if settings.oauth:
            # Several resources have no single origin, so a placeholder stands for them.
            own_origin = "tenant" if settings.oauth.has_multiple_resources else settings.oauth.origin
        self.origins = McpOrigins(app, settings.origins, own_origin)
        self._built_in_entries = {
            name: jsontext.encode(server.with_security_schemes(entry, server.default_scopes.for_built_in_tool(name)))
            for name, entry in built_in_entries(settings.choices.built_in_tools).items()
        }
        self.engine = Engine(server, toolboxes, runner, lister, int(settings.limits.request_bytes))

    async def __call__(self, outer: OuterRequest) -> None:
        query_string = outer.scope.get("query_string")
        query = read_subset_query(query_string) if query_string else None
        try:
            gate = self._gates.pick(outer) if self._gates else None
            if gate and query:
                gate = gate.for_query(outer, query)
            if b"origin" in outer.headers and not (gate and outer.header(b"origin") == gate.origin):
                self._check_origin(outer)
            bearer = await gate.admit(outer) if gate else None
        except Problem as problem:
            return await outer.refuse(problem)
        context = CallContext(outer, self.toolboxes.current(), gate, bearer, self._sink)
        if self._sink:
            # This entry names no tool, so it only updates the time at which the grant was last used.
            self._sink(AuditEntry(bearer, None, "ok"))
        try:
            if query:
                context.toolbox = await self._narrowed(context.toolbox, query)
            message = jsontext.parse(await outer.read_post(self._limits.request_bytes))
        except Problem as problem:
            return await _refuse_request(context, problem)
        request = McpRequest(context, message)
        reply = HttpReply(request)
        try:
            if type(message) is not list or request.version not in _BATCH_VERSIONS:
                return await self._handle(request, reply)
            if not 0 < len(message) <= self._limits.batch:
                refusal = Problem(400, f"A batch must have 1 to {self._limits.batch} members.", code="invalid_request")
                return await _reject(request, reply, INVALID_REQUEST, refusal)
            return await Batch(self._handle, self._limits.rpc_reply_bytes, reply).run(request)
        finally:
            reply.close()

    async def _narrowed(self, toolbox: Toolbox, query: SubsetQuery) -> Toolbox:
        """Returns the tools that the URL selects. Raises a Problem if the URL has a mistake."""
        known_tags = toolbox.tags
        if not query.has_only_known_tags(known_tags):
            known_tags |= await self.engine.server.added_tags()
        return toolbox.narrowed(query.resolve(known_tags))

    def _check_origin(self, outer: OuterRequest) -> None:
        try:
            self.origins.check(outer)
        except Problem as problem:
            if self._gates:
                log_refusal(None, None, problem.code)
            raise

    def _handle(self, request: McpRequest, reply: Reply) -> Awaitable[None]:
        # Check the set-up here for every method, because FastMCP would mask the error.
        toolbox, name = request.context.toolbox, request.tool_name
        self.engine.names.check_additions(toolbox.catalog)
        if request.method == "toa/user" and request.id is not None and (bearer := request.context.bearer):
            # The explorer names the user of its token, and cannot read that from an opaque token.
            user = jsontext.encode({"subject": bearer.caller.subject})
            return reply.respond(result_response(request.id, user), [PRIVATE])
        arguments = request.params.get("arguments")
        if type(arguments) is not dict and arguments is not None and name and request.id is not None:
            try:
                request.params["arguments"] = decode_arguments(arguments)
            except Problem as problem:
                request.context.audit(name, problem.code, problem.status)
                return reply.respond(problem_response(request.id, INVALID_PARAMS, problem))
        if self.engine.is_unchanged:
            definition = toolbox.find(name) if name else None
            if definition and is_plain_call(request):
                return self._call_directly(request, reply, ToolCall(definition, request.params.get("arguments", {})))
            if name and name in toolbox.built_in_tools and is_plain_call(request):
                return self._call_built_in_tool(request, reply, name)
            if request.method == "tools/list" and not self.engine.has_added_tools and is_plain_list(request):
                return self._list_directly(request, reply, toolbox)
        return self._pass_to_fastmcp(request, reply)

    def _call_directly(self, request: McpRequest, reply: Reply, call: ToolCall) -> Awaitable[None]:
        call.observer = reply
        if call.definition.tool.question is not None:
            # This only says whether the client can show a form. The user's answer comes with `requestState`, so that
            # message is not plain, and reaches the tool through FastMCP and `FastMcpRequest.call_route`.
            call.answer = request.answer
        return self._runner.call(request.context, call, partial(send_outcome, request, reply, self.engine.meta))

    async def _call_built_in_tool(self, request: McpRequest, reply: Reply, name: str) -> None:
        """Handles a call to one of the four search tools, or to `show_result`."""
        search = Search(self._lister, request.context, self._limits)
        found = await search.run(name, request.params.get("arguments", {}))
        if isinstance(found, Forward):
            return await self._call_directly(request, reply, found.call)
        if isinstance(found, ForwardEach):
            found.each.call.observer, found.each.call.answer = reply, request.answer
            outcome = await self._runner.call_each(request.context, found.each)
            return await send_outcome(request, reply, self.engine.meta, outcome)
        return await send_outcome(request, reply, self.engine.meta, found)

    async def _list_directly(self, request: McpRequest, reply: Reply, toolbox: Toolbox) -> None:
        try:
            listed = await self._lister.listed(request.context, toolbox.listed)
        except Problem as problem:
            return await reply.refuse(problem, [PRIVATE])
        entries = [*map(self._encoded_entry, request.for_client(listed))]
        entries += [self._built_in_entries[name] for name in toolbox.built_in_tools]
        extra_members = _NO_CACHE_MEMBERS + self.engine.meta if request.is_modern else b""
        result = b'{"tools":[%b]%b}' % (b",".join(entries), extra_members)
        return await reply.respond(result_response(request.id, result), [PRIVATE])

    def _encoded_entry(self, definition: Definition) -> bytes:
        if self._oauth is None:
            return definition.encoded
        if definition not in self._entries:
            entry = self.engine.server.with_security_schemes(definition.entry, definition.tool.scopes)
            self._entries[definition] = jsontext.encode(entry)
        return self._entries[definition]

    async def _pass_to_fastmcp(self, request: McpRequest, reply: Reply) -> None:
        if cause := jsontext.why_invalid(request.message, allowance=_LEVELS_ABOVE_ARGUMENTS):
            return await _reject(request, reply, PARSE_ERROR, jsontext.unreadable(cause))
        if request.is_modern and request.version not in MODERN_PROTOCOL_VERSIONS:
            # FastMCP reads only the header, and would treat this message as one of an older revision.
            classification = classify_inbound_request(request.message, headers=Headers(scope=request.outer.scope))
            if isinstance(classification, InboundLadderRejection):
                request.context.audit(request.tool_name, "invalid_request")
                error = error_message(request.id, classification.code, classification.message, classification.data)
                return await reply.respond(jsontext.encode(error), status=400)
        app_access = self.engine.server.app_access
        if _uses_prompt_or_resource(request) and (refusal := await app_access.refusal(request.context)):
            return await reply.refuse(refusal)
        return await self.engine.serve(request, reply)


def _uses_prompt_or_resource(request: McpRequest) -> bool:
    """Whether the request uses an added prompt or resource. The view of `show_result` has no data, and is exempt."""
    if request.method == "resources/read":
        return not is_view_uri(str(request.params.get("uri")))
    return request.method in ("prompts/get", "completion/complete")


def _reject(request: McpRequest, reply: Reply, code: int, problem: Problem) -> Awaitable[None]:
    request.context.audit(request.tool_name, problem.code)
    return reply.respond(problem_response(request.id, code, problem), status=400)


def _refuse_request(context: CallContext, problem: Problem) -> Awaitable[None]:
    """Refuses a request whose URL or body cannot be used."""
    context.audit(None, problem.code)
    if problem.status == 413 or problem.code == "invalid_url":
        # The official client shows only a JSON-RPC error's message, so the body is both an error and a problem.
        error = error_message(None, INVALID_REQUEST, problem.document["detail"], problem.document)
        return context.outer.reply(problem.status, jsontext.encode(problem.document | error))
    if problem.status == 400:
        return context.outer.reply(400, problem_response(None, PARSE_ERROR, problem))
    return context.outer.refuse(problem)
