"""Refuses a call that repeats a slow write, since the client may have timed out and sent the same call again."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from ..core.audit import AuditEntry, Ending
from ..core.problems import Problem
from ..core.writes import REPEAT_SECONDS, SLOW_SECONDS, SlowWrite, Write, WriteLog
from ..oauth.cache import ExpiringCache
from .bind import BoundCall
from .confirm.canonical import canonical_arguments
from .context import CallContext
from .identity import caller_digest, digest_of

T = TypeVar("T")

_MAX_ENDED = 50_000
_HOW_IT_ENDED = {
    "done": "succeeded",
    "refused": "was refused with status {status}",
    "failed": "ended in an error, and may have taken effect",
    "unsent": "did not run",
    "started": "was interrupted, and may have taken effect",
}


class Repeats:
    """Knows this worker's running writes, and the slow writes that have ended. `shared` is None without sign-in."""

    def __init__(self, shared: WriteLog | None) -> None:
        self._shared = shared
        self._running: set[Write] = set()
        self._ended: ExpiringCache[SlowWrite] = ExpiringCache(_MAX_ENDED)
        # Until when each tool has a write in `_ended`. Other tools' calls need no digest.
        self._ended_until: dict[str, float] = {}

    def begin(self, write: Write) -> None:
        write.started_at = time.time()
        self._running.add(write)
        if self._shared:
            self._shared.begin(write)

    def end(self, write: Write, endings: Sequence[Ending]) -> None:
        now = time.time()
        self._running.discard(write)
        is_slow = now - write.started_at >= SLOW_SECONDS and any(ending.state != "unsent" for ending in endings)
        if is_slow and write.digest:
            self._ended.put(write.digest, SlowWrite(write.started_at, endings), until=now + REPEAT_SECONDS)
            self._ended_until[write.tool] = now + REPEAT_SECONDS
        if self._shared:
            self._shared.end(write, endings, is_slow=is_slow)

    async def refuse_repeat(self, write: Write, *entries: Write) -> None:
        """Raises a Problem if this write, or one of the entries of its list, is the same as a slow write."""
        now, tool, shared = time.time(), write.tool, self._shared
        running = [
            other
            for other in tuple(self._running)
            if other.tool == tool and SLOW_SECONDS <= now - other.started_at < REPEAT_SECONDS
        ]
        is_elsewhere = shared and await shared.may_have_slow_write(tool)
        if not (running or is_elsewhere or self._ended_until.get(tool, 0) > now):
            return
        digests = [each.digest for each in (write, *entries) if each.digest]
        for other in running:
            if other.digest in digests:
                raise _repeated_call(SlowWrite(other.started_at), is_list=bool(entries))
        earlier = next(filter(None, map(self._ended.get, digests)), None)
        if shared:
            # Another worker may already have refused the repeat, so the store decides.
            earlier = await shared.take_slow_write(digests, is_known=earlier is not None)
        for digest in digests:
            self._ended.drop(digest)
        if earlier:
            raise _repeated_call(earlier, is_list=bool(entries))

    async def run_added_tool(
        self,
        entry: AuditEntry,
        digest: Callable[[], str],
        run: Callable[[], Awaitable[T]],
        ending_of: Callable[[T], Ending],
    ) -> T:
        """Applies the same rules to a write by a tool that is not a route. `entry` updates its `started` record."""
        write = Write(str(entry.tool), digest, partial(replace, entry, outcome="started"))
        await self.refuse_repeat(write)
        self.begin(write)
        ending = Ending("failed")
        try:
            result = await run()
            ending = ending_of(result)
            return result
        finally:
            self.end(write, [ending])
            entry.started_id = write.id


def call_digest(context: CallContext, bound: BoundCall) -> str:
    """Equal for the same caller's same call, however its arguments are spelled."""
    definition = bound.definition
    call = [str(definition.operation), definition.tool.name, canonical_arguments(definition, bound.given)]
    return digest_of([caller_digest(context, definition.operation), call])


def added_call_digest(context: CallContext, name: str, arguments: Mapping[str, Any]) -> str:
    # Another tool may pass values that are not JSON.
    return digest_of(
        [caller_digest(context, None), name, to_jsonable_python(arguments, fallback=repr, bytes_mode="hex")]
    )


def list_digest(entries: Sequence[Write]) -> str:
    """Equal for the same entries of `each`, in any order."""
    return digest_of(sorted(str(entry.digest) for entry in entries))


def _repeated_call(earlier: SlowWrite, *, is_list: bool) -> Problem:
    what = "the same call, or one of its entries," if is_list else "the same call"
    detail = f"Nothing ran: you sent {what} {time.time() - earlier.started_at:.0f} seconds ago"
    if earlier.endings is None:
        state = "running"
        detail += ", and it has no result yet. Wait, and then read the data to see whether it took effect."
    else:
        state, summary = _summary(earlier.endings)
        detail += f". {summary} Its result was not kept. Send it again only if it should run again."
    return Problem(409, detail, code="repeated_call", members={"first_call": state})


def _summary(endings: Sequence[Ending]) -> tuple[str, str]:
    """Returns the state of a call that has ended, and a sentence about it."""
    index = next((index for index, ending in enumerate(endings) if ending.state != "done"), 0)
    ending = endings[index]
    how = _HOW_IT_ENDED[ending.state].format(status=ending.status)
    if len(endings) == 1:
        return "failed" if ending.state == "started" else ending.state, f"That call {how}."
    if ending.state == "done":
        return "done", f"All {len(endings)} of its entries succeeded."
    done = sum(each.state == "done" for each in endings)
    return "stopped", f"{done} of its {len(endings)} entries succeeded, and each[{index}] {how}."
