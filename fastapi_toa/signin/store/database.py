"""One process's use of the store's database: transactions in threads of its own, and the sweep of expired rows.

So a slow database holds neither the event loop nor the app's threads, and any event loop may call.
"""

import asyncio
import atexit
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Row, Table, delete, inspect, select, tuple_

from ...core.problems import Notice, Problem
from ...core.records import record_event
from ...oauth.cache import ExpiringCache
from . import tables
from .activity import ActivityWriter
from .connections import Connector, PostgresConnector, SqliteConnector, describe_error
from .threads import Pool, run_in_thread, wait_for
from .urls import parse_url

logger = logging.getLogger("fastapi_toa")

T = TypeVar("T")

WAIT_SECONDS = 8
SWEEP_SECONDS = 60
SWEEP_ROWS = 1000
CLOSE_SECONDS = 3
_FORK_SECONDS = 2
# For requests. One more serves the sweep and the activity.
_POSTGRES_CONNECTIONS = 3


class Database:
    """The database behind a `SignIn`, shared by all of its resources. It connects at first use."""

    def __init__(self, url: str | URL) -> None:
        self._config = parse_url(url)
        self.url = self._config.url
        self.is_in_memory = self._config.is_in_memory
        self.activity = ActivityWriter(self._run_in_background)
        # What `Store` read lately, by each token's hash, and how many times it has dropped some.
        self.access_tokens: ExpiringCache[Any] = ExpiringCache()
        self.evictions = 0
        self._tables_made = 0
        self._memory = SqliteConnector(self._config) if self.is_in_memory else None
        self._make_connectors()
        _databases.add(self)

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Runs one transaction. A Problem that `work` raises passes; any other failure, or a long wait, is the 503."""
        return await self._answer(self._writers, work)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Like `run`, for work that writes nothing. On SQLite it does not queue behind one that waits to write."""
        return await self._answer(self._readers, work)

    async def fault(self) -> Notice | None:
        """What is wrong with the store, if anything. It is opened as at first use, and that is rolled back."""

        def rehearse(connection: Connection) -> list[str]:
            tables.prepare(connection, self._config.schema)
            connection.execute(tables.about.update().values(revocations=tables.about.c.revocations))
            neighbours = inspect(connection).get_table_names()
            connection.rollback()
            return neighbours

        deadline = time.monotonic() + WAIT_SECONDS
        try:
            rehearsal = self._writers.submit(lambda connector: connector.run(rehearse, deadline))
            neighbours = await wait_for(rehearsal, WAIT_SECONDS)
        except tables.NewerFormatError as error:
            return Notice("signin-store-format", str(error))
        except Exception as error:
            return Notice("signin-store-unusable", f"SignIn's store cannot be used: {describe_error(error)}")
        if "alembic_version" in neighbours:
            message = "SignIn's tables lie among those that Alembic manages, and its autogenerate would drop them"
            return Notice("signin-store-beside-alembic", message)
        return None

    async def close(self) -> None:
        """Writes the waiting activity and lets go of the connections, within seconds. A later call opens one again."""
        self._closings += 1
        await self.activity.flush()
        closing = [wait_for(run_in_thread(connector.close), CLOSE_SECONDS) for connector in self._connectors]
        await asyncio.gather(*closing, return_exceptions=True)

    def _make_connectors(self) -> None:
        self._background: Connector
        self._readers: Pool[Connector]
        self._writers: Pool[Connector]
        if self._memory:
            self._memory.lock = threading.Lock()
            self._background = self._memory
            self._writers = self._readers = Pool([self._memory])
        elif self._config.is_sqlite:
            self._background = SqliteConnector(self._config, is_background=True)
            self._writers, self._readers = (Pool([SqliteConnector(self._config)]) for _ in range(2))
        else:
            self._background = PostgresConnector(self._config)
            self._writers = Pool([PostgresConnector(self._config) for _ in range(_POSTGRES_CONNECTIONS)])
            self._readers = self._writers
        self._connectors = {self._background, *self._writers.connectors, *self._readers.connectors}
        self._sweep: Future[None] | None = None
        self._swept_at = 0.0
        self._closings = 0

    def _restart_after_fork(self) -> None:
        # Never collected, since a driver may then close what is still the parent's connection.
        _inherited.extend(self._connectors)
        self._make_connectors()
        self.activity.reset()

    async def _answer(self, pool: Pool[Connector], work: Callable[[Connection], T]) -> T:
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            result = await wait_for(pool.submit(partial(self._transact, work, deadline)), WAIT_SECONDS)
        except Problem:
            raise
        except Exception as error:  # An async driver's errors of connection come unwrapped, and have no common base.
            cause = describe_error(error)
            is_newer = isinstance(error, tables.NewerFormatError)
            detail = str(error) if is_newer else "The sign-in store cannot be reached. Nothing ran; try again shortly."
        else:
            self._sweep_if_due()
            return result
        logger.error("The sign-in store cannot be used: %s", cause)
        raise Problem(503, detail, code="store_unavailable", headers=[(b"retry-after", b"5")])

    def _transact(self, work: Callable[[Connection], T], deadline: float, connector: Connector) -> T:
        if self._tables_made != (declared := len(tables.metadata.tables)):
            connector.run(lambda connection: tables.prepare(connection, self._config.schema), deadline)
            self._tables_made = declared
        return connector.run(work, deadline)

    def _run_in_background(self, work: Callable[[Connection], T]) -> T:
        return self._transact(work, time.monotonic() + WAIT_SECONDS, self._background)

    def _sweep_if_due(self) -> None:
        if abs((now := time.time()) - self._swept_at) > SWEEP_SECONDS and (not self._sweep or self._sweep.done()):
            self._swept_at = now
            with suppress(RuntimeError):
                self._sweep = run_in_thread(partial(self._sweep_all, now, self._closings))

    def _sweep_all(self, now: float, closings: int) -> None:
        """Deletes what had expired by `now`, a portion at a time, until that is done or the database is closed."""
        remaining = deque(table for table in tables.metadata.tables.values() if "expires_at" in table.c)
        failures = 0
        while remaining and closings == self._closings:
            started = time.monotonic()
            try:
                rows = self._run_in_background(partial(_delete_expired, remaining[0], now))
            except Exception as error:
                # Another writer may hold SQLite's file for a moment.
                if (failures := failures + 1) < 3:
                    continue
                logger.warning("Expired rows stay in the sign-in store until the next sweep: %s", describe_error(error))
                return
            if remaining[0] is tables.grants:
                _record_expired(rows)
            if len(rows) < SWEEP_ROWS:
                remaining.popleft()
            if rows:
                failures = 0
                # At least half of the time is left to others, who on SQLite need the same lock.
                time.sleep(time.monotonic() - started)


def _delete_expired(table: Table, now: float, connection: Connection) -> Sequence[Row[Any]]:
    """Deletes one portion and returns it. Rows that another worker holds are left, so that neither waits."""
    expired = select(*table.primary_key).where(table.c.expires_at <= now)
    # A DELETE takes SQLite's write lock even if it finds nothing.
    if not connection.execute(expired.limit(1)).first():
        return []
    portion = expired.order_by(table.c.expires_at).limit(SWEEP_ROWS).with_for_update(skip_locked=True)
    returned = table.columns if table is tables.grants else table.primary_key
    return connection.execute(delete(table).where(tuple_(*table.primary_key).in_(portion)).returning(*returned)).all()


def _record_expired(grants: Sequence[Row[Any]]) -> None:
    for row in grants:
        # One whose code was never used gave no access.
        if row.generation:
            who = {"subject": row.subject, "client": row.client_id, "client_name": row.client_name}
            record_event("grant_ended", **who, grant=row.id, cause="expired")


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_inherited: list[Connector] = []
_forking = threading.local()


def _before_fork() -> None:
    """Waits for running transactions, whose locks in SQLite and in Python would stay held in the child for ever."""
    end = time.monotonic() + _FORK_SECONDS
    locks = [connector.lock for database in list(_databases) for connector in database._connectors]
    _forking.locks = [lock for lock in locks if lock.acquire(timeout=max(0, end - time.monotonic()))]


def _after_fork_in_parent() -> None:
    for lock in _forking.locks:
        lock.release()


def _after_fork_in_child() -> None:
    for database in _databases:
        database._restart_after_fork()


@atexit.register
def _before_exit() -> None:
    for database in list(_databases):
        database.activity.flush_at_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
