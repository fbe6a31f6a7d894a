"""Runs the store's transactions for one process, and sweeps expired rows.

Transactions run in the store's own threads. So a slow database blocks neither the event loop nor the app's thread
pool, and the store can be called from any event loop.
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

from ...core.audit import audit_event
from ...core.problems import Notice, Problem
from ...oauth.cache import ExpiringCache
from . import tables
from .activity import ActivityWriter
from .connections import Connector, PostgresConnector, SqliteConnector, describe_error
from .threads import Pool, run_in_thread, wait_for
from .urls import parse_url

logger = logging.getLogger("fastapi_toa")

T = TypeVar("T")

TRANSACTION_TIMEOUT = 8
SWEEP_INTERVAL = 60
SWEEP_BATCH_SIZE = 1000
CLOSE_TIMEOUT = 3
_FORK_TIMEOUT = 2
# The connections for requests. The sweep and the activity writer share one more.
_POSTGRES_CONNECTIONS = 3


class Database:
    """The database behind a `SignIn`, shared by all of its resources. It connects at first use."""

    def __init__(self, url: str | URL) -> None:
        self._config = parse_url(url)
        self.url = self._config.url
        self.is_in_memory = self._config.is_in_memory
        self.activity = ActivityWriter(self._run_in_background)
        # Recently read access tokens, by hash. `evictions` lets a reader detect a revocation during its query.
        self.access_tokens: ExpiringCache[Any] = ExpiringCache()
        self.evictions = 0
        self._prepared_table_count = 0
        self._in_memory_connector = SqliteConnector(self._config) if self.is_in_memory else None
        self._make_connectors()
        _databases.add(self)

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Runs one transaction. A Problem from `work` propagates. Any other failure, or a timeout, becomes a 503."""
        return await self._run_in_pool(self._writers, work)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Like `run`, for read-only work. On SQLite, a read does not queue behind a write that waits for the lock."""
        return await self._run_in_pool(self._readers, work)

    async def check(self) -> Notice | None:
        """Reports what is wrong with the store, if anything. Creates the tables and tries a write, then rolls back."""

        def dry_run(connection: Connection) -> list[str]:
            tables.prepare(connection, self._config.schema)
            tables.lock_store(connection)
            table_names = inspect(connection).get_table_names()
            connection.rollback()
            return table_names

        deadline = time.monotonic() + TRANSACTION_TIMEOUT
        try:
            future = self._writers.submit(lambda connector: connector.run(dry_run, deadline))
            table_names = await wait_for(future, TRANSACTION_TIMEOUT)
        except tables.NewerFormatError as error:
            return Notice("signin-store-format", str(error))
        except Exception as error:
            return Notice("signin-store-unusable", f"SignIn's store cannot be used: {describe_error(error)}")
        if "alembic_version" in table_names:
            message = "SignIn's tables are in a schema that Alembic manages, so autogenerate would drop them"
            return Notice("signin-store-beside-alembic", message)
        return None

    async def close(self) -> None:
        """Writes the queued activity and closes the connections, within seconds. A later call reconnects."""
        self._close_count += 1
        await self.activity.flush()
        closing = [wait_for(run_in_thread(connector.close), CLOSE_TIMEOUT) for connector in self._connectors]
        await asyncio.gather(*closing, return_exceptions=True)

    def _make_connectors(self) -> None:
        self._background: Connector
        self._readers: Pool[Connector]
        self._writers: Pool[Connector]
        if self._in_memory_connector:
            self._in_memory_connector.lock = threading.Lock()
            self._background = self._in_memory_connector
            self._writers = self._readers = Pool([self._in_memory_connector])
        elif self._config.is_sqlite:
            self._background = SqliteConnector(self._config, is_background=True)
            self._writers = Pool([SqliteConnector(self._config)])
            self._readers = Pool([SqliteConnector(self._config)])
        else:
            self._background = PostgresConnector(self._config)
            self._writers = Pool([PostgresConnector(self._config) for _ in range(_POSTGRES_CONNECTIONS)])
            self._readers = self._writers
        self._connectors = {self._background, *self._writers.connectors, *self._readers.connectors}
        self._sweep: Future[None] | None = None
        self._swept_at = 0.0
        self._close_count = 0

    def _restart_after_fork(self) -> None:
        # Keep a reference, or garbage collection could close connections that the parent is still using.
        _inherited_connectors.extend(self._connectors)
        self._make_connectors()
        self.activity.reset()

    async def _run_in_pool(self, pool: Pool[Connector], work: Callable[[Connection], T]) -> T:
        deadline = time.monotonic() + TRANSACTION_TIMEOUT
        try:
            result = await wait_for(pool.submit(partial(self._transact, work, deadline)), TRANSACTION_TIMEOUT)
        except Problem:
            raise
        except Exception as error:  # SQLAlchemy does not wrap asyncpg's connection errors.
            cause = describe_error(error)
            is_newer = isinstance(error, tables.NewerFormatError)
            detail = str(error) if is_newer else "The sign-in store cannot be reached. Nothing ran; try again shortly."
        else:
            self._sweep_if_due()
            return result
        logger.error("The sign-in store cannot be used: %s", cause)
        raise Problem(503, detail, code="store_unavailable", headers=[(b"retry-after", b"5")])

    def _transact(self, work: Callable[[Connection], T], deadline: float, connector: Connector) -> T:
        # A module that is imported later can declare more tables.
        if self._prepared_table_count != (declared := len(tables.metadata.tables)):
            connector.run(lambda connection: tables.prepare(connection, self._config.schema), deadline)
            self._prepared_table_count = declared
        return connector.run(work, deadline)

    def _run_in_background(self, work: Callable[[Connection], T]) -> T:
        return self._transact(work, time.monotonic() + TRANSACTION_TIMEOUT, self._background)

    def _sweep_if_due(self) -> None:
        now = time.time()
        is_sweeping = self._sweep is not None and not self._sweep.done()
        if not is_sweeping and abs(now - self._swept_at) > SWEEP_INTERVAL:
            self._swept_at = now
            with suppress(RuntimeError):
                self._sweep = run_in_thread(partial(self._sweep_all, now, self._close_count))

    def _sweep_all(self, now: float, close_count: int) -> None:
        """Deletes the rows that had expired by `now`, in batches. Stops early if the database is closed."""
        remaining = deque(table for table in tables.metadata.tables.values() if "expires_at" in table.c)
        failures = 0
        while remaining and close_count == self._close_count:
            started = time.monotonic()
            try:
                rows = self._run_in_background(partial(_delete_expired, remaining[0], now))
            except Exception as error:
                # Another writer may hold SQLite's lock briefly.
                if (failures := failures + 1) < 3:
                    continue
                logger.warning("Expired rows stay in the sign-in store until the next sweep: %s", describe_error(error))
                return
            if remaining[0] is tables.grants:
                _audit_expired_grants(rows)
            if len(rows) < SWEEP_BATCH_SIZE:
                remaining.popleft()
            if rows:
                failures = 0
                # Pause for as long as the batch took, so that requests can get SQLite's write lock.
                time.sleep(time.monotonic() - started)


def _delete_expired(table: Table, now: float, connection: Connection) -> Sequence[Row[Any]]:
    """Deletes and returns one batch of expired rows. Skips the rows that another worker has locked."""
    expired = select(*table.primary_key).where(table.c.expires_at <= now)
    # A DELETE takes SQLite's write lock even if it finds nothing.
    if not connection.execute(expired.limit(1)).first():
        return []
    batch = expired.order_by(table.c.expires_at).limit(SWEEP_BATCH_SIZE).with_for_update(skip_locked=True)
    returned = table.columns if table is tables.grants else table.primary_key
    return connection.execute(delete(table).where(tuple_(*table.primary_key).in_(batch)).returning(*returned)).all()


def _audit_expired_grants(grants: Sequence[Row[Any]]) -> None:
    for row in grants:
        # A grant whose code was never redeemed gave no access, so its end is not audited.
        if row.generation:
            details = {"subject": row.subject, "client": row.client_id, "client_name": row.client_name}
            audit_event("grant_ended", **details, grant=row.id, cause="expired")


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_inherited_connectors: list[Connector] = []
_forking = threading.local()


def _before_fork() -> None:
    """Waits for running transactions, or the child would inherit SQLite and Python locks that nothing releases."""
    end = time.monotonic() + _FORK_TIMEOUT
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
