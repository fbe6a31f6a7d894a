"""A batch of messages, which only the revision 2025-03-26 has."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from mcp_types import INTERNAL_ERROR, INVALID_REQUEST

from ..core import jsontext
from ..core.headers import PRIVATE
from ..core.problems import Problem
from ..http.batch import MOST_LISTINGS, ByteAllowance, Member, Respond, SharedListing, run_batch
from ..invoke.request import can_overlap, result_too_large
from ..routes.operation import Operation
from ..tools.result.outcome import error_result
from .replies import HttpReply, MemberReply, Reply, error_message, problem_response, result_response
from .request import McpRequest, is_plain_list


class Batch:
    """The members share one allowance of reply bytes."""

    def __init__(self, answer: Callable[[McpRequest, Reply], Awaitable[None]], room: int, reply: HttpReply) -> None:
        self._reply = reply
        self._answer = answer
        self._limit = room
        self._allowance = ByteAllowance(room)
        self._listing: SharedListing[bytes] = SharedListing()
        self._refused_in_search: set[Operation] = set()
        self._fresh_starts = MOST_LISTINGS - 1
        self._challenged: dict[McpRequest, Problem] = {}

    async def run(self, batch: McpRequest) -> None:
        context = replace(batch.context, refused_in_search=self._refused_in_search)
        requests = [McpRequest(replace(context), each) for each in batch.message]
        members = [Member(self._can_overlap(request), partial(self._member, request)) for request in requests]

        def reply(body: bytes | None) -> Awaitable[None]:
            # Only a 401 has a client sign in again. It takes the place of the reply where no tool's result is lost.
            if (
                self._challenged
                and not self._reply.is_streaming
                and all(each in self._challenged for each in requests if each.tool_name)
            ):
                return self._reply.refuse(next(iter(self._challenged.values())), [PRIVATE])
            return self._reply.respond(body or b"", [PRIVATE], 200 if body else 202)

        await run_batch(members, reply)

    def _reply_to(self, request: McpRequest, keep: Callable[[bytes], Awaitable[None]]) -> MemberReply:
        def note(problem: Problem) -> None:
            if problem.status == 401 and request.context.gate:
                self._challenged[request] = problem

        return MemberReply(self._reply, request.id, keep, note)

    def _expect_write(self) -> None:
        """It may change what the caller is allowed."""
        self._listing.expire()
        if self._refused_in_search and self._fresh_starts:
            self._fresh_starts -= 1
            self._refused_in_search.clear()

    def _is_read(self, request: McpRequest) -> bool:
        name = request.tool_name or ""
        if definition := request.context.toolbox.find(name):
            return definition.operation.read_only
        return request.method != "tools/call" or (
            name in request.context.toolbox.search_tools and name != "call_write_tool"
        )

    def _can_overlap(self, request: McpRequest) -> bool:
        name, arguments = request.tool_name or "", request.params.get("arguments")
        if name == "call_read_tool" and isinstance(arguments, dict):
            name = str(arguments.get("name"))
        definition = request.context.toolbox.find(name)
        return can_overlap(definition.operation) if definition else self._is_read(request)

    async def _member(self, request: McpRequest, respond: Respond) -> None:
        reply = self._reply_to(request, lambda response: respond(self._within_room(request, response)))
        if not self._is_read(request):
            self._expect_write()
        if request.method == "initialize":
            error = error_message(request.id, INVALID_REQUEST, "initialize may not be part of a batch")
            await reply.respond(jsontext.encode(error))
        elif request.method == "tools/list" and request.id is not None and request.message.get("jsonrpc") == "2.0":
            await self._list(request, reply)
        else:
            await self._answer(request, reply)

    async def _list(self, request: McpRequest, reply: Reply) -> None:
        # A member that may be malformed must not pass its error on to those that are not.
        page = "" if is_plain_list(request) else ascii(request.params.get("cursor"))
        rest = await self._listing.get(partial(self._response_after_id, request), page)
        if isinstance(rest, Problem):
            return await reply.refuse(rest)
        return await reply.respond(b'{"id":%b,%b' % (jsontext.encode(request.id), rest))

    async def _response_after_id(self, request: McpRequest) -> bytes:
        message: dict[str, Any] = {}

        async def keep(response: bytes) -> None:
            message.update(jsontext.parse(response))

        await self._answer(request, self._reply_to(request, keep))
        return jsontext.encode({"jsonrpc": "2.0"} | {key: value for key, value in message.items() if key != "id"})[1:]

    def _within_room(self, request: McpRequest, response: bytes) -> bytes:
        if len(response) > self._allowance.room:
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
