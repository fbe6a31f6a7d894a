"""Database connections that run one transaction at a time, and give up at its deadline.

They keep no state in the server's session, so they work through a pooler such as PgBouncer.

SQLAlchemy's async engine is not enough here. It refuses sync drivers such as psycopg2, and `asyncio.timeout` does not
end a query on time: psycopg waits up to 10 more seconds for an unresponsive server to confirm the cancellation.
"""

import asyncio
import os
import selectors
import socket
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine, event, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import greenlet_spawn

from .threads import run_in_thread
from .urls import DatabaseConfig

T = TypeVar("T")

# An idle connection that does not answer within this many seconds is replaced.
PING_TIMEOUT = 2
_BACKGROUND_BUSY_TIMEOUT = 0.25
_POSTGRES_ENGINE_OPTIONS = {
    "pool_size": 1,
    "hide_parameters": True,
    # Each statement must see what the previous holder of a lock wrote, whatever the server's default is.
    "isolation_level": "READ COMMITTED",
}
# Not epoll or kqueue, whose state is not private to a forked process.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Connector:
    """Runs transactions on one connection, in the calling thread. `lock` is held during each transaction."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def run(self, work: Callable[[Connection], T], deadline: float) -> T:
        """Runs `work` and commits. Once `time.monotonic()` passes the deadline, rolls back and raises TimeoutError."""

        def work_within_deadline(connection: Connection) -> T:
            result = work(connection)
            # A client that got a 503 retries, and a late commit would make that retry look like a replay.
            if time.monotonic() > deadline:
                raise TimeoutError
            return result

        with self.lock:
            if time.monotonic() > deadline:
                raise TimeoutError
            return self._transact(work_within_deadline, deadline)

    def close(self) -> None:
        """Closes the connection. The next transaction opens a new one."""

    def _transact(self, work: Callable[[Connection], T], deadline: float) -> T:
        raise NotImplementedError


class SqliteConnector(Connector):
    """Opens the file for each transaction, because an open SQLite connection must not cross a fork."""

    def __init__(self, config: DatabaseConfig, *, is_background: bool = False) -> None:
        super().__init__()
        # A writer that waits to commit blocks new readers, so background work gives up early.
        busy_timeout = {"timeout": _BACKGROUND_BUSY_TIMEOUT} if is_background else {}
        self._engine = create_engine(
            config.url,
            poolclass=StaticPool if config.is_in_memory else NullPool,
            hide_parameters=True,
            connect_args=config.connect_args | busy_timeout,
        )
        weakref.finalize(self, self._engine.dispose).atexit = False

    def _transact(self, work: Callable[[Connection], T], deadline: float) -> T:
        return _run_transaction(self._engine, work)


class PostgresConnector(Connector):
    """Keeps its connection open between transactions, and aborts it when the server stops answering."""

    def __init__(self, config: DatabaseConfig) -> None:
        super().__init__()
        settings = config.server_settings.items()
        self._apply_settings = select(*(func.set_config(name, value, True) for name, value in settings))
        self._driver = _AsyncpgDriver(config) if config.url.get_dialect().is_async else _SyncDriver(config)
        self._abort_at = 0.0
        # For an app with no lifespan. Not at exit, where a forked child would close its parent's connection.
        weakref.finalize(self, _close_after_collection, self._driver, os.getpid()).atexit = False

    def close(self) -> None:
        with self.lock, self._watchdog(time.monotonic() + PING_TIMEOUT):
            self._driver.close()

    def _transact(self, work: Callable[[Connection], T], deadline: float) -> T:
        has_started = False

        def transaction(connection: Connection) -> T:
            nonlocal has_started
            # This first statement is also the ping. Once it is answered, the work has until the deadline.
            connection.execute(self._apply_settings)
            has_started, self._abort_at = True, deadline
            return work(connection)

        if self._driver.is_open:
            with self._watchdog(min(deadline, time.monotonic() + PING_TIMEOUT)):
                try:
                    return self._driver.run(transaction)
                except Exception:
                    if has_started or time.monotonic() > deadline:
                        raise
                # The idle connection was dead. None of the work has run, so it is safe to reconnect.
                self._driver.close()
        with self._watchdog(deadline):
            return self._driver.run(transaction)

    @contextmanager
    def _watchdog(self, abort_at: float) -> Iterator[None]:
        """Aborts the connection once `_abort_at` has passed. No driver has a timeout for a server that goes silent."""
        self._abort_at, finished = abort_at, threading.Event()

        def watch() -> None:
            while not finished.wait(0.1):
                if time.monotonic() > self._abort_at:
                    self._driver.abort()

        # Python may refuse to start a thread during exit. The wait at exit has its own limit.
        with suppress(RuntimeError):
            threading.Thread(target=watch, name="toa-store-watchdog", daemon=True).start()
        try:
            yield
        finally:
            finished.set()


class _Driver(ABC):
    """An engine with one PostgreSQL connection, which another thread can abort."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        event.listen(engine, "do_connect", self._connect)

    @property
    def is_open(self) -> bool:
        return bool(self._engine.pool.checkedin())  # type: ignore[attr-defined]

    @abstractmethod
    def run(self, work: Callable[[Connection], T]) -> T:
        """Runs one transaction, and connects first if necessary."""

    @abstractmethod
    def abort(self) -> None:
        """Breaks the connection, so that a query that is waiting for the server fails. Any thread may call this."""

    @abstractmethod
    def close(self) -> None:
        """Closes the connection, if one is open."""

    @abstractmethod
    def _on_connect(self, driver_connection: Any) -> None:
        """Keeps what `abort` needs."""

    def _connect(self, dialect: Any, pool_entry: Any, args: Any, keywords: Any) -> Any:
        connection = dialect.connect(*args, **keywords)
        self._on_connect(dialect.get_driver_connection(connection))
        return connection


class _SyncDriver(_Driver):
    """Aborts by shutting down the socket. pg8000 does not expose its socket, and relies on its own timeout."""

    def __init__(self, config: DatabaseConfig) -> None:
        super().__init__(create_engine(config.url, connect_args=config.connect_args, **_POSTGRES_ENGINE_OPTIONS))
        self._socket: socket.socket | None = None

    def run(self, work: Callable[[Connection], T]) -> T:
        return _run_transaction(self._engine, work)

    def abort(self) -> None:
        if duplicate := self._socket:
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._engine.dispose()
        self._replace_socket(None)

    def _on_connect(self, driver_connection: Any) -> None:
        if hasattr(driver_connection, "fileno"):
            # Use a duplicate, because the driver may close its descriptor, and the number may then be reused.
            self._replace_socket(socket.fromfd(driver_connection.fileno(), socket.AF_INET, socket.SOCK_STREAM))

    def _replace_socket(self, new: socket.socket | None) -> None:
        old, self._socket = self._socket, new
        if old:
            old.close()


class _AsyncpgDriver(_Driver):
    """Runs asyncpg on a private event loop, in the calling thread."""

    def __init__(self, config: DatabaseConfig) -> None:
        # Imported here because it needs greenlet, which the other drivers do not.
        from sqlalchemy.ext.asyncio import create_async_engine

        engine = create_async_engine(config.url, connect_args=config.connect_args, **_POSTGRES_ENGINE_OPTIONS)
        super().__init__(engine.sync_engine)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connection: Any = None

    def run(self, work: Callable[[Connection], T]) -> T:
        self._loop = self._loop or asyncio.SelectorEventLoop(_Selector())
        return self._loop.run_until_complete(greenlet_spawn(partial(_run_transaction, self._engine, work)))

    def abort(self) -> None:
        connection, loop = self._connection, self._loop
        if connection and loop:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(connection.terminate)

    def close(self) -> None:
        if self._loop:
            self._loop.run_until_complete(greenlet_spawn(self._engine.dispose))
            # The transport closes its socket in the loop's next iteration.
            self._loop.run_until_complete(asyncio.sleep(0))
            self._loop.close()
            self._loop = self._connection = None

    def _on_connect(self, driver_connection: Any) -> None:
        self._connection = driver_connection


def _run_transaction(engine: Engine, work: Callable[[Connection], T]) -> T:
    with engine.begin() as connection:
        return work(connection)


def _close_after_collection(driver: _Driver, owner_pid: int) -> None:
    def close() -> None:
        driver.abort()
        driver.close()

    # Use a new thread, because the garbage collector may run in a thread that has a running event loop.
    if os.getpid() == owner_pid:
        with suppress(RuntimeError):
            run_in_thread(close)


def describe_error(error: Exception) -> str:
    """One line for the log. The later lines of a driver's message may quote a row."""
    if isinstance(error, TimeoutError):
        return "the database did not answer in time"
    cause = error.orig if isinstance(error, DBAPIError) else error
    return f"{type(cause).__name__}: {next(iter(str(cause).splitlines()), '')}"
