"""The input of a tool call, which a view passes to `ToolRunner`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..core.approvals import Question, Snapshot
from ..core.audit import UNSENT, Ending
from .catalog.definition import Definition
from .transfer import Transfer
from .view_request import ViewRequest


class Observer(Protocol):
    """A client that waits for a call, and can be told about it before it ends."""

    def start_keep_alive(self) -> None:
        """Lets keep-alive messages begin. They commit the reply to status 200, so call this after the scope check."""

    @property
    def wants_progress(self) -> bool: ...

    async def progress(self, number: int, text: str) -> None: ...


class Answer(NamedTuple):
    """The `requestState` and `inputResponses` with which a client answers a question, as it sent them."""

    state: Any = None
    responses: Any = None


@dataclass(slots=True, repr=False)
class Entry:
    """The state of one entry of `each`. It stays with the entry, even if MCP middleware alters the arguments."""

    # The digest of the call that the user's yes covers. None once that call has been made.
    confirmed_digest: str | None = None
    # What the preview showed of its record.
    shown: Sequence[Snapshot] = ()
    ending: Ending = UNSENT


@dataclass(slots=True, repr=False)
class ToolCall:
    """What a model asked of one tool."""

    definition: Definition
    arguments: Mapping[str, Any]
    # The `fields` and `pick` of `call_read_tool` or `call_write_tool`. None unless the call came through those.
    search_options: Mapping[str, Any] | None = None
    # None if the client cannot show a form. Empty if it can, but the message has no answer.
    answer: Answer | None = None
    observer: Observer | None = None
    # Only for a call that a user makes from a file link's page.
    transfer: Transfer | None = None
    # The question on that page. If its record has changed since, the outcome is a `RecordChanged`.
    shown: Question | None = None
    # Only for an entry of `each`.
    entry: Entry | None = None
    # Only for a call through `show_result`.
    view: ViewRequest | None = None

    @property
    def is_through_search(self) -> bool:
        return self.search_options is not None

    def start_keep_alive(self) -> None:
        if self.observer:
            self.observer.start_keep_alive()


class EachCall(NamedTuple):
    """A `call_write_tool` with `each`."""

    # The message's own call, which has no arguments. Its `answer` and `observer` are those of the whole list.
    call: ToolCall
    entries: list[ToolCall]
