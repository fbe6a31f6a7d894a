"""The caller of a tool: which tools the token allows, and which credentials the app receives."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..core.audit import AuditEntry, AuditSink, audit_log, log_call
from ..core.caller import Bearer
from ..core.problems import Notice, Problem, excerpt
from ..http.request import Credentials, OuterRequest
from ..oauth.gate import Gate, reads_challenge_in_result
from ..routes.operation import Operation, Tool
from ..routes.registry import Catalog
from .catalog.definition import Definition
from .catalog.toolbox import Toolbox


class Directory(Protocol):
    """The routes' tools as the MCP server offers them, where transforms may rename them or turn them off."""

    async def shown(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        """Returns the tools that `tools/list` would show if no guard or scope applied, in the same order."""

    async def find(self, name: str) -> Definition | None:
        """The tool that a call with this name would reach."""

    async def own_arguments(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments that such a call would pass to the route's tool. Raises a Problem if that cannot be known."""


@dataclass(slots=True, repr=False)
class BatchSearches:
    """What the searches of one batch share, so that each does not run every guard again."""

    refused: set[Operation] = field(default_factory=set)
    tag_counts: dict[str, int] | None = None

    def clear(self) -> bool:
        """Forgets everything. Returns whether there was anything to forget."""
        had_results = bool(self.refused) or self.tag_counts is not None
        self.refused.clear()
        self.tag_counts = None
        return had_results


@dataclass(slots=True, repr=False)
class CallContext:
    """The caller, and the details of the MCP message that carries the calls. It keeps no state about a single call."""

    outer: OuterRequest
    toolbox: Toolbox
    # `gate` and `bearer` are set only under OAuth.
    gate: Gate | None = None
    bearer: Bearer | None = None
    # Sign-in's activity record. It stores the entries of writes, and notes from any entry that the grant was used.
    sink: AuditSink | None = None
    # None unless the server renames or disables tools.
    directory: Directory | None = None
    in_batch: bool = False
    batch_searches: BatchSearches | None = None
    request_id: str | int | None = None
    protocol_version: str | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)

    async def find_tool(self, name: str) -> Definition | None:
        """The route's tool that this caller reaches by this name."""
        return await self.directory.find(name) if self.directory else self.toolbox.find(name)

    async def as_offered(self, definitions: Sequence[Definition]) -> Sequence[Definition]:
        """Returns these tools under the names that the server gives them, without the disabled tools."""
        return await self.directory.shown(definitions) if self.directory else definitions

    def is_audited(self, *, writes: bool) -> bool:
        """Whether a sink or the audit log would receive the call's audit entry."""
        return (writes and self.sink is not None) or audit_log.isEnabledFor(logging.INFO)

    def log(self, entry: AuditEntry) -> None:
        log_call(entry)
        if self.sink and entry.writes:
            self.sink(entry)

    def audit(self, tool: str | None, outcome: str, status: int | None = None) -> None:
        """Logs an event that is not a call of a route. Without OAuth, only events that name a tool are logged."""
        if self.bearer or tool:
            self.log(AuditEntry(self.bearer, tool, outcome, status=status))

    def authorize(self, definition: Definition) -> None:
        """Raises a Problem unless the endpoint's URL offers this tool, and the caller's token may call it."""
        # A lookup by name already misses such a tool, but an added tool may hold a route's tool and run it directly.
        if self.toolbox.subset and not self.toolbox.for_operation(definition.operation):
            raise self.unknown_tool(definition.name)
        if refusal := self.refusal(definition.tool):
            raise refusal

    def unknown_tool(self, name: str, suggestions: Sequence[str] = ()) -> Problem:
        """The error for a tool that does not exist, or that this caller must not learn of."""
        detail = f"Unknown tool: {excerpt(name)!r}"
        if self.toolbox.subset:
            detail += f". This connection's URL offers only {self.toolbox.subset}"
        if suggestions:
            detail += f". Did you mean {' or '.join(map(repr, suggestions))}?"
        return Problem(404, detail, code="unknown_tool")

    def refusal(self, tool: Tool) -> Problem | None:
        """Returns the error if the caller's token may not call this tool, and otherwise None."""
        if self.bearer is None:
            return None
        if tool.person_only and self.bearer.caller.unattended:
            return Problem(
                403, f"{tool.name} needs a user's token, but this token belongs to a machine.", code="person_required"
            )
        return self.scope_refusal(tool.name, tool.scopes)

    def scope_refusal(self, name: str, scopes: Collection[str]) -> Problem | None:
        if not self.gate or not self.bearer or (granted := self.bearer.caller.scopes).issuperset(scopes):
            return None
        missing = [scope for scope in scopes if scope not in granted]
        return Problem(
            403,
            f"{name} needs scopes that this token lacks: {' '.join(missing)}.",
            code="insufficient_scope",
            headers=[self.gate.scope_challenge(self.bearer.caller, scopes)] if self.gate.may_step_up_to(scopes) else [],
            members={"required_scopes": list(scopes)},
        )

    def may_see(self, tool: Tool) -> bool:
        if self.bearer is None:
            return True
        return not (tool.person_only and self.bearer.caller.unattended) and self.may_use_scopes(tool.scopes)

    def may_use_scopes(self, scopes: Collection[str]) -> bool:
        """Whether the token has these scopes, or the client can ask for them by step-up."""
        if not self.gate or not self.bearer:
            return True
        return self.gate.may_step_up_to(scopes) or self.bearer.caller.scopes.issuperset(scopes)

    def is_for_client(self, refusal: Problem) -> bool:
        """Whether the client, not the model, must handle this error: an outage, or a challenge to sign in again."""
        if self.gate and refusal.code == "insufficient_scope":
            may_step_up = self.gate.may_step_up_to(refusal.document["required_scopes"])
            return may_step_up and not reads_challenge_in_result(self.outer, self.meta)
        return refusal.status in (401, 503)

    def challenge_meta(self, refusal: Problem) -> dict[str, Any] | None:
        """Returns the `_meta` that makes ChatGPT ask the user for a missing scope."""
        if not self.gate or not self.bearer or refusal.code != "insufficient_scope":
            return None
        scopes = refusal.document["required_scopes"]
        return self.gate.scope_challenge_meta(self.bearer.caller, scopes) if self.gate.may_ask_for(scopes) else None

    def drop_exchanged(self) -> bool:
        """Forgets the exchanged token, which the app has refused. Returns whether a new token can be requested."""
        return bool(self.gate and self.bearer and self.gate.drop_exchanged(self.bearer))

    @property
    def granted(self) -> frozenset[str] | None:
        """The token's scopes under step-up, or else None. A tool refused for lack of other scopes stays listed."""
        return self.bearer.caller.scopes if self.gate and self.bearer and self.gate.step_up else None

    async def credentials(self) -> Credentials:
        if self.gate and self.bearer:
            return await self.gate.credentials(self.outer, self.bearer, in_batch=self.in_batch)
        return self.outer.credentials(in_batch=self.in_batch)


def starting_scopes(catalog: Catalog, *, only_reads: bool) -> list[str]:
    """Returns the scopes that an agent asks for at first.

    With step-up or a read-only URL, these are only the scopes of reads. Otherwise they are all scopes, or the agent
    would never see the other tools.
    """
    tools = [
        operation.tool
        for operation in catalog.tools.values()
        if operation.tool and (operation.read_only or not only_reads)
    ]
    return sorted({scope for tool in tools for scope in tool.scopes})


def unscoped_writes(catalog: Catalog) -> Iterator[Notice]:
    for name, operation in catalog.tools.items():
        if operation.tool and not operation.read_only and not operation.tool.scopes:
            yield Notice(
                "unscoped-write",
                f"The tool {name} ({operation}) writes and needs no scope, so every agent's "
                "token may call it. Give it @tool(scopes=...), or set write_scope.",
            )
