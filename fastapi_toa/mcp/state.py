"""Tracks which tool call or listing the FastMCP server is working on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..core.problems import Problem
from ..tools.catalog.definition import Definition
from ..tools.result.outcome import CallResult
from ..tools.search.tools import Forward


@dataclass(slots=True, repr=False)
class FastMcpCall:
    """The state of one `call_tool` on the FastMCP server."""

    # True if the client made the call, by name or through search. False if another tool made it.
    is_outermost: bool
    # The called tool's name before any transform. None for a tool that the user added.
    own_name: str | None = None
    # Set if a search tool, such as `call_read_tool`, forwarded this call.
    forwarded_from: Forward | None = None
    # Set on a search tool's own call: the call that it forwards.
    forwards_to: Forward | None = None
    # The state of that call, once the server has received it.
    forwarded_as: FastMcpCall | None = None
    # True if the tool writes the audit entry, so the server must not.
    is_logged: bool = False
    # The route's outcome, before any middleware changed it. Middleware that repeats the call adds more.
    route_outcomes: list[CallResult | Problem] = field(default_factory=list)


@dataclass(frozen=True)
class InternalListing:
    """A tool listing for internal use. It contains only these routes, and runs no guards."""

    definitions: Sequence[Definition]


@dataclass(slots=True, repr=False)
class ArgumentProbe:
    """A dry run of a transformed tool, which only finds out what the transforms make of the arguments."""

    arguments: dict[str, Any] = field(default_factory=dict)


Step = FastMcpCall | InternalListing | ArgumentProbe

# The call or listing in progress. FastMCP has no parameter for passing this to a provider or a tool.
current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)


@contextmanager
def in_step(step: Step) -> Iterator[None]:
    token = current_step.set(step)
    try:
        yield
    finally:
        current_step.reset(token)


def new_call() -> FastMcpCall:
    """Creates the state for a `call_tool`. A call that a search tool forwards is outermost if the search tool's is.

    An entry of `each` is never outermost, since its outcome is only a part of the reply.
    """
    parent = current_step.get()
    if isinstance(parent, FastMcpCall) and (forward := parent.forwards_to):
        parent.forwarded_as = FastMcpCall(parent.is_outermost and not forward.call.entry, forwarded_from=forward)
        return parent.forwarded_as
    return FastMcpCall(is_outermost=parent is None)


def claim_call(own_name: str) -> FastMcpCall:
    """Returns the call that a route or search tool is running in, and notes that the tool will log it.

    If another tool ran this tool directly, without the middleware, the result is a new inner call.
    """
    step = current_step.get()
    call = step if isinstance(step, FastMcpCall) and step.own_name == own_name else FastMcpCall(is_outermost=False)
    call.is_logged = True
    return call
