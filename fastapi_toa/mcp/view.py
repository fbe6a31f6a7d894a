"""`POST /mcp`: the front door, which checks the origin, the token and the body, and picks a lane."""

from functools import partial
from typing import Any

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Message

from .. import jsontext
from ..calls.batch import Member, Respond, run_batch
from ..calls.dispatcher import Dispatcher
from ..calls.envelope import Envelope
from ..calls.origins import check_mcp_origin
from ..headers import PRIVATE
from ..oauth.gate import Gate, audit
from ..problems import Problem
from .direct import VERSION_KEY, DirectCall, plain_call
from .engine import Engine
from .visit import Toolbox, Visit

# The one revision with batches. It has no version header, though a client may send one.
_BATCH_VERSIONS = ("", "2025-03-26")
_LEVELS_ABOVE_ARGUMENTS = 2


class McpView:
    def __init__(self, dispatcher: Dispatcher) -> None:
        settings = dispatcher.settings
        self._limits = settings.limits
        self._toolbox = Toolbox(dispatcher)
        self._origins = settings.origins | ({settings.oauth.origin} if settings.oauth else set())
        self.gate = Gate(settings.oauth, dispatcher) if settings.oauth else None
        self.engine = Engine(self._toolbox)
        self._server_info = {"name": self.engine.server.name, "version": str(self.engine.server.version)}

    async def __call__(self, envelope: Envelope) -> None:
        grant = None
        try:
            check_mcp_origin(envelope, self._origins)
        except Problem as problem:
            if self.gate:
                audit(None, None, problem.code)
            return await envelope.refuse(problem)
        if self.gate:
            try:
                grant = await self.gate.admit(envelope)
            except Problem as problem:
                return await envelope.refuse(problem)
        try:
            message = jsontext.parse(await envelope.read_post(self._limits.request_bytes))
        except Problem as problem:
            visit = Visit(self._toolbox, self.gate, grant, envelope, None)
            return await _reject(visit, problem, PARSE_ERROR if problem.status == 400 else None)
        visit = Visit(self._toolbox, self.gate, grant, envelope, message)
        if type(message) is list and visit.version in _BATCH_VERSIONS:
            return await self._batch(visit)
        return await self._answer(visit)

    async def _answer(self, visit: Visit) -> None:
        definition = plain_call(visit) if self.engine.server.is_plain else None
        if definition is None:
            return await self._answer_by_engine(visit)
        try:
            return await DirectCall(visit, self._server_info).run(definition)
        except Problem as problem:
            return await visit.envelope.refuse(problem)

    async def _answer_by_engine(self, visit: Visit) -> None:
        if cause := jsontext.flaw(visit.message, allowance=_LEVELS_ABOVE_ARGUMENTS):
            return await _reject(visit, jsontext.unreadable(cause), PARSE_ERROR)
        if VERSION_KEY in visit.meta and visit.version not in MODERN_PROTOCOL_VERSIONS:
            # The engine goes by the header alone, and would serve this under the handshake rules.
            verdict = classify_inbound_request(visit.message, headers=Headers(scope=visit.envelope.scope))
            if isinstance(verdict, InboundLadderRejection):
                visit.audit(visit.tool_name, "invalid_request")
                error = _error(visit.message, verdict.code, verdict.message, verdict.data)
                return await visit.envelope.reply(400, error)
        await self.engine.serve(visit)
        if visit.method == "tools/call" and not visit.audited:
            visit.audit(visit.tool_name, "invalid_request")
        return None

    async def _batch(self, batch: Visit) -> None:
        if not 0 < len(batch.message) <= self._limits.batch:
            problem = Problem(400, f"A batch has 1 to {self._limits.batch} members.", code="invalid_request")
            return await _reject(batch, problem, INVALID_REQUEST)
        visits = [Visit(self._toolbox, self.gate, batch.grant, batch.envelope, each, True) for each in batch.message]
        members = [Member(self._is_read(visit), partial(self._member, visit)) for visit in visits]
        return await run_batch(members, lambda body: batch.envelope.reply(200 if body else 202, body, [PRIVATE]))

    def _is_read(self, visit: Visit) -> bool:
        definition = self._toolbox.get(visit.tool_name or "")
        return definition.operation.read_only if definition else visit.method != "tools/call"

    async def _member(self, visit: Visit, respond: Respond) -> None:
        if visit.method == "initialize":
            return await respond(_error(visit.message, INVALID_REQUEST, "initialize may not be part of a batch"))
        body, is_problem = bytearray(), False

        async def collect(message: Message) -> None:
            nonlocal is_problem
            is_problem |= (b"content-type", b"application/problem+json") in message.get("headers", ())
            body.extend(message.get("body", b""))
            if message["type"] != "http.response.body" or message.get("more_body"):
                return
            if is_problem:
                document = jsontext.parse(bytes(body))
                await respond(_error(visit.message, INTERNAL_ERROR, str(document["detail"]), document))
            else:
                await respond(bytes(body))

        visit.envelope = Envelope(visit.envelope.scope, visit.envelope.receive, collect)
        return await self._answer(visit)


async def _reject(visit: Visit, problem: Problem, code: int | None) -> None:
    """With a `code`, as a JSON-RPC error that holds the problem."""
    visit.audit(visit.tool_name, problem.code)
    if code is None:
        return await visit.envelope.refuse(problem)
    return await visit.envelope.reply(400, _error(visit.message, code, problem.document["detail"], problem.document))


def _error(message: Any, code: int, text: str, data: Any = None) -> bytes:
    id_ = message.get("id") if isinstance(message, dict) else None
    error = {"code": code, "message": text} | ({} if data is None else {"data": data})
    is_valid_id = type(id_) in (int, str) and not jsontext.flaw(id_)
    return jsontext.encode({"jsonrpc": "2.0", "id": id_ if is_valid_id else None, "error": error})
