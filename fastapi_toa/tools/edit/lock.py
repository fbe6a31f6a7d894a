"""Makes the edits of one record run one after another, within a worker."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable
from typing import ClassVar, Self

# Seconds that an edit may keep the next edit waiting after its own response is complete.
RELEASE_TIMEOUT = 2.0


class EditLock:
    """One edit's place in the queue for a record. Entering the lock waits for the earlier edits.

    The lock is held past the response, because a dependency may commit after its route has responded.
    """

    # The edits of each record, in order of arrival. The first edit in a queue holds the lock.
    _queues: ClassVar[dict[Hashable, list[EditLock]]] = {}

    def __init__(self, record_key: Hashable) -> None:
        self._loop = asyncio.get_running_loop()
        self._key = self._loop, record_key
        self._queue: list[EditLock] = []
        self._acquired: asyncio.Future[None] | None = None
        self._has_response = False

    async def __aenter__(self) -> Self:
        self._queue = queue = self._queues.setdefault(self._key, [])
        queue.append(self)
        if len(queue) > 1:
            self._acquired = self._loop.create_future()
            holder = queue[0]
            if holder._has_response and len(queue) == 2:
                holder.release_soon()
            try:
                await self._acquired
            except BaseException:
                self._release()
                raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._release()

    def release_soon(self) -> None:
        """Call this when the write has its response, so that a slow background task does not hold up the next edit."""
        self._has_response = True
        if len(self._queue) > 1:
            self._loop.call_later(RELEASE_TIMEOUT, self._release)

    def _release(self) -> None:
        queue = self._queue
        if self not in queue:
            return
        queue.remove(self)
        if not queue:
            del self._queues[self._key]
        elif (acquired := queue[0]._acquired) and not acquired.done():
            acquired.set_result(None)
