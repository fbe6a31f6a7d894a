"""Runs a batch of MCP messages. Only the revision 2025-03-26 has batches."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from mcp_types import INTERNAL_ERROR, INVALID_REQUEST

from ..core import jsontext
from ..core.headers import PRIVATE
from ..core.problems import Problem
from ..http.batch import MAX_LISTINGS, ByteAllowance, Member, Respond, SharedListing, run_batch
from ..invoke.concurrency import can_overlap
from ..invoke.request import result_too_large
from ..tools.context import BatchSearches
from ..tools.result.outcome import error_result
from ..tools.search.entries import READ_FORWARDING_TOOLS
from .replies import HttpReply, MemberReply, Reply, error_message, problem_response, result_response
from .request import McpRequest, is_plain_list


class Batch:
    """One batch, whose responses share a limit of `limit` bytes."""

    def __init__(self, handle: Callable[[McpRequest, Reply], Awaitable[None]], limit: int, reply: HttpReply) -> None:
        self._reply = reply
        self._handle = handle
        self._limit = limit
        self._allowance = ByteAllowance(limit)
        self._listing: SharedListing[bytes] = SharedListing()
        self._searches = BatchSearches()
        self._search_resets_left = MAX_LISTINGS - 1
        self._unauthorized: dict[McpRequest, Problem] = {}

    async def run(self, batch: McpRequest) -> None:
        context = replace(batch.context, in_batch=True, batch_searches=self._searches)
        requests = [McpRequest(replace(context), message) for message in batch.message]
        members = [Member(self._can_overlap(request), partial(self._run_member, request)) for request in requests]

        def reply(body: bytes | None) -> Awaitable[None]:
            # A client signs in again only after an HTTP 401. Send that instead, if no tool's result would be lost.
            if (
                self._unauthorized
                and not self._reply.is_streaming
                and all(request in self._unauthorized for request in requests if request.tool_name)
            ):
                return self._reply.refuse(next(iter(self._unauthorized.values())), [PRIVATE])
            return self._reply.respond(body or b"", [PRIVATE], 200 if body else 202)

        await run_batch(members, reply)

    def _member_reply(self, request: McpRequest, collect: Callable[[bytes], Awaitable[None]]) -> MemberReply:
        def on_refusal(problem: Problem) -> None:
            if problem.status == 401 and request.context.gate:
                self._unauthorized[request] = problem

        return MemberReply(self._reply, request.id, collect, on_refusal)

    def _expect_write(self) -> None:
        """Forgets the cached access checks, since a write may change what the caller is allowed to do."""
        self._listing.expire()
        if self._search_resets_left and self._searches.clear():
            self._search_resets_left -= 1

    def _is_read(self, request: McpRequest) -> bool:
        name = request.tool_name or ""
        if definition := request.context.toolbox.find(name):
            return definition.operation.read_only
        return request.method != "tools/call" or (
            name in request.context.toolbox.built_in_tools and name != "call_write_tool"
        )

    def _can_overlap(self, request: McpRequest) -> bool:
        name, arguments = request.tool_name or "", request.params.get("arguments")
        if name in READ_FORWARDING_TOOLS and isinstance(arguments, dict):
            name = str(arguments.get("name"))
        definition = request.context.toolbox.find(name)
        return can_overlap(definition.operation) if definition else self._is_read(request)

    async def _run_member(self, request: McpRequest, respond: Respond) -> None:
        reply = self._member_reply(request, lambda response: respond(self._fit_to_limit(request, response)))
        if not self._is_read(request):
            self._expect_write()
        if request.method == "initialize":
            error = error_message(request.id, INVALID_REQUEST, "initialize may not be part of a batch")
            await reply.respond(jsontext.encode(error))
        elif request.method == "tools/list" and request.id is not None and request.message.get("jsonrpc") == "2.0":
            await self._list(request, reply)
        else:
            await self._handle(request, reply)

    async def _list(self, request: McpRequest, reply: Reply) -> None:
        # A malformed member gets its own cache key, so that valid members do not share its error.
        page = "" if is_plain_list(request) else ascii(request.params.get("cursor"))
        rest = await self._listing.get(partial(self._list_response_after_id, request), page)
        if isinstance(rest, Problem):
            return await reply.refuse(rest)
        return await reply.respond(b'{"id":%b,%b' % (jsontext.encode(request.id), rest))

    async def _list_response_after_id(self, request: McpRequest) -> bytes:
        """Returns the response to `tools/list` without its `{` and `id`, so that members can share it."""
        message: dict[str, Any] = {}

        async def collect(response: bytes) -> None:
            message.update(jsontext.parse(response))

        await self._handle(request, self._member_reply(request, collect))
        return jsontext.encode({"jsonrpc": "2.0"} | {key: value for key, value in message.items() if key != "id"})[1:]

    def _fit_to_limit(self, request: McpRequest, response: bytes) -> bytes:
        if len(response) > self._allowance.remaining:
            response = self._too_large(request)
        self._allowance.spend(response)
        return response

    def _too_large(self, request: McpRequest) -> bytes:
        problem = result_too_large(self._limit)
        if not self._is_read(request):
            problem.document["detail"] += " The operation did run."
        if request.tool_name is None:
            return problem_response(request.id, INTERNAL_ERROR, problem)
        return result_response(request.id, error_result(problem).encode())
