"""A file link: a stored call that waits for a user to upload or download its file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ...core.approvals import Question
from ...core.caller import Bearer
from ..catalog.uploads import FileArgument
from ..context import CallContext
from ..result.outcome import CallResult, FileInfo
from ..tool_call import ToolCall

LinkState = Literal["pending", "running", "done", "denied"]
# These headers say where a request comes from, so they are taken from the browser. All others are the agent's.
BROWSER_HEADERS = (
    *(b"host", b"forwarded", b"x-forwarded-for", b"x-forwarded-proto", b"x-forwarded-host", b"x-real-ip"),
    *(b"x-request-id", b"traceparent", b"tracestate"),
)


@dataclass(frozen=True, repr=False)
class FileCall:
    """A tool call that is stored until the user opens its link."""

    tool: str
    # The route's method and path.
    address: str
    arguments: Mapping[str, Any]
    # `ToolCall.search_options`. The names of these fields are stored.
    beside: Mapping[str, Any] | None
    # The scope of the agent's token.
    scope: str
    # The agent's headers that are forwarded to the app.
    headers: Sequence[tuple[str, str]]
    question: Question
    # For an upload, the file arguments that are missing.
    files: Sequence[FileArgument] = ()
    # For a download, the file as the route described it.
    download: FileInfo | None = None


@dataclass(frozen=True, repr=False)
class FileLink:
    """A stored call and its state."""

    id: str
    url: str
    state: LinkState
    call: FileCall
    # The result of the latest upload. A pending link has a result if the app refused that upload.
    result: CallResult | None = None


class FileLinks(Protocol):
    """The store for file links. Each method may raise a Problem, such as 503 while the store is down."""

    async def add(self, bearer: Bearer, call: FileCall) -> FileLink: ...

    async def find(self, bearer: Bearer, link_id: str) -> FileLink | None:
        """Returns the link, or None if it has expired or was not made under this bearer's grant."""


def file_call(bearer: Bearer, context: CallContext, call: ToolCall, question: Question) -> FileCall:
    """The call to store for a link, with what is needed to make it later as this agent."""
    forwarded = context.gate.forwarded(context.outer) if context.gate else []
    headers = [(name.decode(), value.decode("latin-1")) for name, value in forwarded if name not in BROWSER_HEADERS]
    definition, scope = call.definition, bearer.caller.claims["scope"]
    address = str(definition.operation)
    return FileCall(definition.name, address, call.arguments, call.search_options, scope, headers, question)
