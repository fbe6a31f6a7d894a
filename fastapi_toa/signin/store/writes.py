"""Shares running writes between workers: as `started` entries in the activity log, and to refuse their repeats.

A write is stored once it has run for a second, but counts as slow only after ten. So a worker can work from a list of
the stored writes that is a few seconds old, and a call seldom waits for the database.
"""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, select

from ...core.audit import Ending
from ...core.problems import Problem
from ...core.sealing import KeyedDigests, SecretKeys
from ...core.writes import REPEAT_SECONDS, SLOW_SECONDS, SlowWrite, Write
from .database import Database
from .tables import slow_writes, upsert

logger = logging.getLogger("fastapi_toa")

# How long a worker uses its list of the stored writes, and how long a call waits for a new list.
LIST_SECONDS = 5
LIST_TIMEOUT = 2


class StoredWrites:
    """Implements `WriteLog`. A digest includes its resource, so one instance serves every tenant."""

    def __init__(self, database: Database, keys: SecretKeys) -> None:
        self._database = database
        self._writer = database.activity
        self._keyed = KeyedDigests(keys, "write digest")
        # The digests of the stored writes, by tool.
        self._listed: dict[str, set[str]] = {}
        self._listed_at = 0.0

    def begin(self, write: Write) -> None:
        self._writer.watch(write, self._store_started)

    def end(self, write: Write, endings: Sequence[Ending], *, is_slow: bool) -> None:
        self._writer.unwatch(write)
        if is_slow and write.digest:
            write.id = write.id or self._writer.new_id()
            self._writer.add_job(partial(_store, self._row(write, write.digest, endings)))
        elif write.id and write.digest:
            self._writer.add_job(partial(_forget, write.id))

    async def may_have_slow_write(self, tool: str) -> bool:
        now = time.time()
        if abs(now - self._listed_at) >= LIST_SECONDS:
            try:
                async with asyncio.timeout(LIST_TIMEOUT):
                    self._listed = await self._database.read(_list_digests)
            except (Problem, TimeoutError):
                logger.warning("The sign-in store did not answer, so another worker's slow write could be repeated.")
            self._listed_at = now
        return tool in self._listed

    async def take_slow_write(self, digests: Sequence[str], *, is_known: bool) -> SlowWrite | None:
        keyed = [each for digest in digests for each in self._keyed(digest)]
        if not is_known and all(listed.isdisjoint(keyed) for listed in self._listed.values()):
            return None
        await self._writer.flush()
        return await self._database.run(partial(_take, keyed))

    def _store_started(self, write: Write) -> None:
        """The writer's thread calls this when a write has run for a second."""
        write.id = self._writer.new_id()
        if write.make_entry:
            entry = write.make_entry()
            entry.started_id = write.id
            self._writer.add_call(entry, at=write.started_at)
        if write.digest:
            self._writer.add_job(partial(_store, self._row(write, write.digest, None)))

    def _row(self, write: Write, digest: str, endings: Sequence[Ending] | None) -> dict[str, Any]:
        return {
            "id": write.id,
            "tool": write.tool,
            "digest": self._keyed(digest)[0],
            "started_at": write.started_at,
            "endings": None if endings is None else json.dumps(endings),
            "expires_at": (write.started_at if endings is None else time.time()) + REPEAT_SECONDS,
        }


def _store(row: dict[str, Any], connection: Connection) -> None:
    changes = {name: row[name] for name in ("endings", "expires_at")}
    added = upsert(connection, slow_writes).values(row)
    connection.execute(added.on_conflict_do_update(index_elements=["id"], set_=changes))


def _forget(write_id: str, connection: Connection) -> None:
    connection.execute(delete(slow_writes).where(slow_writes.c.id == write_id))


def _list_digests(connection: Connection) -> dict[str, set[str]]:
    listed: dict[str, set[str]] = {}
    live = select(slow_writes.c.tool, slow_writes.c.digest).where(slow_writes.c.expires_at > time.time())
    for tool, digest in connection.execute(live):
        listed.setdefault(tool, set()).add(digest)
    return listed


def _take(digests: list[str], connection: Connection) -> SlowWrite | None:
    now, columns = time.time(), slow_writes.c
    matching = (columns.digest.in_(digests), columns.expires_at > now)
    is_running = (columns.endings.is_(None), columns.started_at <= now - SLOW_SECONDS)
    if started_at := connection.scalars(select(columns.started_at).where(*matching, *is_running)).first():
        return SlowWrite(started_at)
    ended = delete(slow_writes).where(*matching, columns.endings.is_not(None))
    rows = connection.execute(ended.returning(columns.started_at, columns.endings)).all()
    # A list of `each` began before its entries, and tells the most.
    first = min(rows, key=lambda row: (row.started_at, -len(row.endings)), default=None)
    return first and SlowWrite(first.started_at, [Ending(*each) for each in json.loads(first.endings)])
