"""One MCP message with its caller. Both lanes list and call through here, so access is decided once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ..calls.dispatcher import Call, Dispatcher, Outcome
from ..calls.envelope import Envelope, Sender
from ..calls.survey import survey
from ..oauth.gate import Gate, Grant, audit
from ..problems import Header, Problem, excerpt
from ..registry.catalog import Catalog
from ..registry.operation import Operation
from .definitions import Definition, define
from .results import checked, tool_result

if TYPE_CHECKING:
    # Takes the result of `tools/call`, and the headers that go on the reply.
    Deliver = Callable[[dict[str, Any], list[Header]], Awaitable[None]]
    Progress = Callable[[int, str], Awaitable[None]]


class Toolbox:
    """The definitions of the current catalog's tools, each made at first need."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self._catalog: Catalog | None = None
        self._defined: dict[str, Definition] = {}

    def get(self, name: str) -> Definition | None:
        catalog = self.dispatcher.catalog
        if catalog is not self._catalog:
            self._catalog, self._defined = catalog, {}
        if name not in self._defined and (operation := catalog.tools.get(name)) and operation.tool:
            self._defined[name] = define(operation, operation.tool)
        return self._defined.get(name)

    def all(self) -> list[Definition]:
        return [definition for name in sorted(self.dispatcher.catalog.tools) if (definition := self.get(name))]


class Visit:
    """`message` is any JSON value. Its parts are empty where they are missing or of the wrong type."""

    def __init__(
        self,
        toolbox: Toolbox,
        gate: Gate | None,
        grant: Grant | None,
        envelope: Envelope,
        message: Any,
        in_batch: bool = False,
    ) -> None:
        self.toolbox = toolbox
        self.gate = gate
        self.grant = grant
        self.envelope = envelope
        self.message = message
        self.in_batch = in_batch
        self.audited = False
        self.version = envelope.header(b"mcp-protocol-version")
        self.method, params = (message.get("method"), message.get("params")) if type(message) is dict else (None, None)
        self.params: dict[str, Any] = params if type(params) is dict else {}
        meta, name = self.params.get("_meta"), self.params.get("name")
        self.meta: dict[str, Any] = meta if type(meta) is dict else {}
        self.tool_name = name if self.method == "tools/call" and type(name) is str else None

    async def list_tools(self) -> list[Definition]:
        """Raises a Problem, which is the answer to the whole HTTP request."""
        offered: dict[Operation, Definition] = {}
        for definition in self.toolbox.all():
            refusal = self._refusal(definition)
            if refusal is None or (self.gate and self.gate.is_step_up(refusal)):
                offered[definition.operation] = definition
        granted = self.grant.caller.scopes if self.gate and self.grant and self.gate.oauth.step_up else None
        try:
            sender = await self._sender()
            access = await survey(self.toolbox.dispatcher, self.envelope, sender, list(offered), granted=granted)
        except Problem as problem:
            self.audit(None, problem.code)
            raise self.gate.with_challenge(problem) if self.gate else problem from None
        return [offered[operation] for operation in access.allowed]

    async def call_tool(
        self, definition: Definition, arguments: dict[str, Any], deliver: Deliver, progress: Progress
    ) -> None:
        """Awaits `deliver` once, or else raises a Problem that is the answer to the whole HTTP request."""
        name = definition.tool.name

        def conclude(outcome: Outcome) -> Awaitable[None]:
            outcome = checked(outcome, definition)
            self.audit(name, outcome.code if isinstance(outcome, Problem) else "ok")
            headers = [header for header in outcome.headers if header[0] != b"set-cookie"]
            return deliver(tool_result(outcome, name), headers)

        try:
            if refusal := self._refusal(definition):
                raise refusal
            sender = await self._sender()
        except Problem as problem:
            if problem.status == 503 or (self.gate and self.gate.is_step_up(problem)):
                self.audit(name, problem.code)
                raise
            return await conclude(problem)
        dispatcher = self.toolbox.dispatcher
        limit = dispatcher.settings.limits.tool_result_bytes
        on_item = _counting(progress) if self.meta.get("progressToken") is not None else None
        call = Call(self.envelope, "mcp", sender, definition.operation, arguments, limit, conclude, on_item, self.meta)
        return await dispatcher.run(call)

    def audit(self, tool: str | None, outcome: str) -> None:
        self.audited = True
        if self.grant:
            audit(self.grant.caller, tool, outcome)

    def _refusal(self, definition: Definition) -> Problem | None:
        return self.gate.refusal(self.grant.caller, definition.tool) if self.gate and self.grant else None

    async def _sender(self) -> Sender:
        if self.gate and self.grant:
            return await self.gate.sender(self.envelope, self.grant, in_batch=self.in_batch)
        return self.envelope.sender(in_batch=self.in_batch)


def _counting(progress: Progress) -> Callable[[bytes], Awaitable[None]]:
    count = 0

    def on_item(item: bytes) -> Awaitable[None]:
        nonlocal count
        count += 1
        return progress(count, excerpt(item[:800].decode(errors="replace"), 200))

    return on_item
