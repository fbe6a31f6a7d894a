"""A write while it runs and after it has ended, and the interface by which sign-in shares writes between workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .audit import AuditEntry, Ending

# A write that has run for this long is recorded as `started`.
STARTED_SECONDS = 1
# A write that has run for this long is slow. A client may have timed out, and may send it again.
SLOW_SECONDS = 10
# How long a slow write is remembered.
REPEAT_SECONDS = 600


@dataclass(slots=True, eq=False, repr=False)
class Write:
    """One call of a writing tool, or one list of `each`. Most end at once, so the details are built on demand."""

    tool: str
    # Returns a digest of the caller and the call. None if repeats are not refused.
    make_digest: Callable[[], str] | None
    # Returns the `started` entry for the activity log. None for a list, whose entries each have their own.
    make_entry: Callable[[], AuditEntry] | None = None
    started_at: float = 0.0
    # The id under which sign-in has stored it as started.
    id: str | None = None
    _digest: str | None = None

    @property
    def digest(self) -> str | None:
        if self._digest is None and self.make_digest:
            self._digest = self.make_digest()
        return self._digest


class SlowWrite(NamedTuple):
    """How an earlier call stands."""

    started_at: float
    # How each of its requests ended. None while it is running.
    endings: Sequence[Ending] | None = None


class WriteLog(Protocol):
    """Shares running writes with the other workers. `begin` and `end` do no I/O."""

    def begin(self, write: Write) -> None: ...

    def end(self, write: Write, endings: Sequence[Ending], *, is_slow: bool) -> None: ...

    async def may_have_slow_write(self, tool: str) -> bool:
        """Whether any worker may have a slow write of this tool. It seldom reads the store."""

    async def take_slow_write(self, digests: Sequence[str], *, is_known: bool) -> SlowWrite | None:
        """Returns a slow write with one of these digests. One that has ended is returned once, across all workers.

        `is_known` says that this worker has seen such a write end. Raises a Problem if the store is down.
        """
