"""Runs the batches of `/rpc` and `/mcp`: orders their members, and limits what a batch may cost."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import anyio

from ..core.problems import Problem

T = TypeVar("T")
Respond = Callable[[bytes | None], Awaitable[None]]

# A batch starts an extra member only while the worker is running fewer than this, across all batches.
MAX_CONCURRENT_MEMBERS = 8
# Enough to list once before a batch's writes, and once after them.
MAX_LISTINGS = 2

# Shared by the process, like a database pool. Nothing awaits this set, so any number of event loops can use it.
_running_in_worker: set[object] = set()


class Member(NamedTuple):
    """One request of a batch."""

    # Whether the member may run at the same time as its neighbours.
    is_concurrent: bool
    # Runs the member, and awaits its argument once with the response, or with None.
    run: Callable[[Respond], Awaitable[None]]


async def run_batch(members: Sequence[Member], reply: Respond) -> None:
    """Runs the members in order. A member that is not concurrent runs alone, until its background tasks end.

    Each member has its own task, and so its own context variables. `reply` gets the JSON array as soon as the last
    response is known, or None if there are no responses.
    """
    responses: dict[int, bytes | None] = {}

    async def respond(index: int, response: bytes | None) -> None:
        responses[index] = response
        if len(responses) == len(members):
            bodies = [body for _, body in sorted(responses.items()) if body]
            await reply(b"[%b]" % b",".join(bodies) if bodies else None)

    for stage in _stages(members):
        await _run_concurrently([partial(members[index].run, partial(respond, index)) for index in stage])


def _stages(members: Sequence[Member]) -> Iterator[range]:
    """Yields the indexes of each group of members that run together."""
    start = 0
    for end in range(1, len(members) + 1):
        if end == len(members) or not (members[start].is_concurrent and members[end].is_concurrent):
            yield range(start, end)
            start = end


async def _run_concurrently(jobs: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """Runs the jobs within the worker's limit. One job may always run, so a batch never waits for another batch."""
    running: set[object] = set()
    job_ended = anyio.Event()

    async def run(job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        finally:
            running.discard(job)
            _running_in_worker.discard(job)
            job_ended.set()

    try:
        async with anyio.create_task_group() as tasks:
            for job in jobs:
                while running and len(_running_in_worker) >= MAX_CONCURRENT_MEMBERS:
                    job_ended = anyio.Event()
                    await job_ended.wait()
                running.add(job)
                _running_in_worker.add(job)
                tasks.start_soon(run, job)
    finally:
        # A task that was cancelled before it began has run no clean-up.
        _running_in_worker.difference_update(running)


class ByteAllowance:
    """The byte limit that the responses in one reply share. `remaining` is the limit for the next response."""

    __slots__ = ("_minimum", "remaining")

    def __init__(self, limit: int) -> None:
        self.remaining = limit
        # Keep a reserve, so that a later write can still send a short response after a large result.
        self._minimum = min(limit // 100, 4096)

    def spend(self, response: bytes) -> None:
        self.remaining = max(self.remaining - len(response), self._minimum)


class SharedListing(Generic[T]):
    """Caches a listing for the members of a batch, until a write may have changed the caller's access."""

    def __init__(self) -> None:
        self._lock = anyio.Lock()
        self._pages: dict[str, T] = {}
        self._count = 0

    async def get(self, make: Callable[[], Awaitable[T]], page: str = "") -> T | Problem:
        async with self._lock:
            if page not in self._pages:
                if self._count == MAX_LISTINGS:
                    detail = f"A batch can make at most {MAX_LISTINGS} listings. Send this request outside the batch."
                    return Problem(400, detail, code="too_many_listings")
                self._count += 1
                self._pages[page] = await make()
            return self._pages[page]

    def expire(self) -> None:
        self._pages.clear()
