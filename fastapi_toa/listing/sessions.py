"""Stops a dependency from writing to the database in a listing, through the SQLAlchemy sessions that it can reach.

Listeners are attached only to those sessions and their connections, and only while the dependency runs. SQLAlchemy is
not imported until a session is found.
"""

import re
from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from starlette.concurrency import run_in_threadpool

from .snapshot import are_identical

# An app may share one session between all requests, and the commits of other requests must not be stopped.
in_listing: ContextVar[bool] = ContextVar("fastapi_toa.in_listing", default=False)

_WRITING_SQL = re.compile(
    r"\b(insert|replace|merge)\s+(\w+\s+)*into\b|\bdelete\s+from\b|\bupdate\s.+\sset\b", re.I | re.S
)


class _CommitStopped(BaseException):
    """Aborts a commit. It is a BaseException so that the dependency does not catch it and carry on or retry."""


class WriteBarrier:
    """Wraps one run of a dependency: stops the dependency when it commits, and rolls back its writes.

    A dependency that `may_commit` is rolled back only if it raises. In a real request, middleware that looks at the
    response status would do the same.
    """

    def __init__(self, sessions: Iterable[Any], *, may_commit: bool) -> None:
        self._watchers = [_SessionWatcher(session, may_commit) for session in dict.fromkeys(sessions)]
        self._may_commit = may_commit
        self.rolled_back = False

    @asynccontextmanager
    async def applied(self) -> AsyncIterator[None]:
        """Watches the sessions during the block. Once a commit is stopped, suppresses the dependency's exception."""
        for watcher in self._watchers:
            watcher.start()
        keeps_writes = False
        try:
            yield
            keeps_writes = self._may_commit
        except BaseException as error:
            if isinstance(error, CancelledError) or not any(watcher.was_stopped for watcher in self._watchers):
                raise
        finally:
            for watcher in self._watchers:
                watcher.stop()
            for watcher in self._watchers:
                if not keeps_writes and (watcher.was_stopped or watcher.has_written()):
                    self.rolled_back = True
                    await watcher.roll_back()


class _SessionWatcher:
    """Detects a dependency's writes to one session.

    Changes that an earlier dependency left pending do not count, although any query may flush them.
    """

    def __init__(self, session: Any, may_commit: bool) -> None:
        self._app_session = session
        self._may_commit = may_commit
        # An AsyncSession fires its events on the Session that it wraps.
        self.session = getattr(session, "sync_session", session)
        self.was_stopped = False
        self._has_sent_write = False
        self._is_flushing = False
        self._pending_before = self._pending()
        self._listeners: list[tuple[Any, str, Callable[..., None]]] = []

    def start(self) -> None:
        self._listen(self.session, before_commit=self._on_commit, after_begin=self._on_begin)
        self._listen(self.session, before_flush=self._on_flush, after_flush=self._after_flush)
        # `Session.connection()` would open a connection if there is none yet.
        for connection, *_ in getattr(self.session.get_transaction(), "_connections", {}).values():
            self._listen(connection, before_cursor_execute=self._on_sql)

    def stop(self) -> None:
        from sqlalchemy import event

        while self._listeners:
            event.remove(*self._listeners.pop())

    def _listen(self, target: Any, **handlers: Callable[..., None]) -> None:
        from sqlalchemy import event

        for name, handler in handlers.items():
            listener = (target, name, handler)
            if listener not in self._listeners:
                event.listen(*listener)
                self._listeners.append(listener)

    def has_written(self) -> bool:
        before = self._pending_before
        return self._has_sent_write or any(
            key not in before or not are_identical(values, before[key]) for key, values in self._pending().items()
        )

    async def roll_back(self) -> None:
        if self._app_session is self.session:
            await run_in_threadpool(self.session.rollback)
        else:
            await self._app_session.rollback()

    def _pending(self) -> dict[tuple[str, int], list[Any]]:
        """Returns each object that the next flush would write, with its current attribute values."""
        return {
            (change, id(row)): [row, *vars(row).values()]
            for change in ("new", "dirty", "deleted")
            for row in getattr(self.session, change)
        }

    def _on_commit(self, session: Any) -> None:
        if in_listing.get() and not self._may_commit:
            self.was_stopped = True
            raise _CommitStopped

    def _on_flush(self, *arguments: Any) -> None:
        if in_listing.get():
            self._has_sent_write = self.has_written()
            self._is_flushing = True

    def _after_flush(self, *arguments: Any) -> None:
        self._is_flushing = False

    def _on_begin(self, session: Any, transaction: Any, connection: Any) -> None:
        if in_listing.get():
            self._listen(connection, before_cursor_execute=self._on_sql)

    def _on_sql(self, connection: Any, cursor: Any, statement: str, *rest: Any) -> None:
        """Detects a write on the connection. The session has no event for bulk saves or for SQL that bypasses it."""
        if in_listing.get() and not self._is_flushing:
            self._has_sent_write |= bool(_WRITING_SQL.search(statement))
