"""The log of agents' writes, and the time when each grant was last used.

A call only queues these in memory. A thread writes them in batches, so no call waits for the database or fails with it.
"""

import itertools
import json
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, case, delete, select, true

from ...core.audit import AuditEntry
from ...core.problems import excerpt
from .connections import describe_error
from .results import ActivityEntry, as_datetime
from .tables import activity, grants, last_uses, upsert
from .threads import run_in_thread, wait_for

logger = logging.getLogger("fastapi_toa")

RETENTION_SECONDS = 30 * 24 * 3600
MAX_ENTRIES_PER_USER = 1000
# How many entries a worker queues in memory, and how long it retries them while the store is down.
MAX_QUEUED = 10_000
RETRY_SECONDS = 30
# How long a reader, a shutdown or the process's exit waits for the writer.
FLUSH_TIMEOUT = 3
# How long the writer waits for a batch to fill: after an entry, after only a last use, and after a failure.
ENTRY_DELAY = 0.05
_LAST_USE_DELAY = 1.0
_RETRY_DELAY = 0.25
_BATCH_USERS = 50
_BATCH_GRANTS = 500
_MAX_FIELDS = 50
_LOST_MESSAGE = "%d entries of activity are lost: the sign-in store did not take them in time"

_Row = dict[str, Any]
# A resource and a subject.
_UserKey = tuple[str, str]


class ActivityWriter:
    """Queues one process's activity, and writes it in a thread that runs until the queue is empty.

    `transact` runs one transaction in the calling thread.
    """

    def __init__(self, transact: Callable[[Callable[[Connection], None]], None]) -> None:
        self._transact = transact
        self.reset()

    def reset(self) -> None:
        """Empties the queue. After a fork, the parent writes the queued entries, and the child has no writer thread."""
        self._entries: dict[_UserKey, deque[_Row]] = {}
        self._queued_count = 0
        self._dropped_count = 0
        self._last_uses: dict[str, float] = {}
        prefix = secrets.token_hex(8)
        self._ids = (f"{prefix}{number:016x}" for number in itertools.count())
        self._is_running = False
        # `_lock` guards the attributes above, and is held briefly. `_write_lock` is held while a batch is written.
        self._lock = threading.Lock()
        self._write_lock = threading.Lock()
        self._has_entry = threading.Event()

    def add_call(self, entry: AuditEntry) -> None:
        """Queues a call as its grant's last use, and also as an entry if a writing tool ran. Does no I/O."""
        bearer = entry.bearer
        if bearer is None or bearer.grant is None:
            return
        now = time.time()
        with self._lock:
            self._last_uses[bearer.grant] = now
            if entry.writes and entry.ran:
                row = _entry_row(entry) | {"id": next(self._ids), "at": now, "expires_at": now + RETENTION_SECONDS}
                row |= {"grant_id": bearer.grant, "client_name": bearer.client_name or ""}
                self._add(row | {"resource": bearer.caller.claims["aud"], "subject": bearer.caller.subject})
                self._has_entry.set()
            if not self._is_running:
                # If no thread can be started, the next call tries again.
                with suppress(RuntimeError):
                    threading.Thread(target=self._run, name="toa-activity", daemon=True).start()
                    self._is_running = True

    async def flush(self) -> None:
        """Writes the queue now. After a few seconds it returns anyway, and leaves the rest to the writer thread."""
        if self._is_running:
            with suppress(Exception):
                await wait_for(run_in_thread(self._write_all), FLUSH_TIMEOUT)

    def flush_at_exit(self) -> None:
        """Like `flush`, for an app with no lifespan. Waits for the writer, because no new thread may start at exit."""
        end = time.monotonic() + FLUSH_TIMEOUT
        while (self._last_uses or self._entries) and time.monotonic() < end:
            self._has_entry.set()
            time.sleep(0.01)
        if self._queued_count:
            logger.error(_LOST_MESSAGE, self._queued_count)

    def _add(self, row: _Row) -> None:
        user_entries = self._entries.get(user := (row["resource"], row["subject"]))
        if user_entries and len(user_entries) >= MAX_ENTRIES_PER_USER:
            # The store would discard this user's oldest entry anyway, and one user's flood must not fill the queue.
            user_entries.popleft()
        elif self._queued_count >= MAX_QUEUED:
            self._dropped_count += 1
            return
        else:
            self._queued_count += 1
        self._entries.setdefault(user, deque()).append(row)

    def _run(self) -> None:
        failing_since, pause = None, ENTRY_DELAY
        while True:
            self._has_entry.wait(_LAST_USE_DELAY)
            time.sleep(pause)
            self._has_entry.clear()
            started = time.monotonic()
            try:
                self._write_all()
            except Exception as error:
                if failing_since is None:
                    failing_since = started
                    message = "Activity cannot be written, and is lost unless the sign-in store is back in %d s: %s"
                    logger.error(message, RETRY_SECONDS, describe_error(error))
                if time.monotonic() - failing_since >= RETRY_SECONDS:
                    failing_since = None
                    self._drop_all()
                pause = _RETRY_DELAY
            else:
                # Pause longer after a slow batch, so that the app keeps most of the CPU time and of SQLite's lock.
                failing_since, pause = None, min(max(ENTRY_DELAY, 10 * (time.monotonic() - started)), 1)
            with self._lock:
                dropped, self._dropped_count = self._dropped_count, 0
                is_running = self._is_running = bool(self._entries or self._last_uses)
            if dropped:
                logger.error(_LOST_MESSAGE, dropped)
            if not is_running:
                return

    def _drop_all(self) -> None:
        with self._write_lock, self._lock:
            self._dropped_count += self._queued_count
            self._entries, self._last_uses, self._queued_count = {}, {}, 0

    def _write_all(self) -> None:
        """Writes everything that is queued now, in transactions of bounded size."""
        with self._write_lock:
            with self._lock:
                users, grant_ids = list(self._entries), list(self._last_uses)
            while users or grant_ids:
                self._write(users[:_BATCH_USERS], grant_ids[:_BATCH_GRANTS])
                users, grant_ids = users[_BATCH_USERS:], grant_ids[_BATCH_GRANTS:]

    def _write(self, users: list[_UserKey], grant_ids: list[str]) -> None:
        with self._lock:
            entries = {user: list(self._entries[user]) for user in users}
            times = {grant_id: self._last_uses[grant_id] for grant_id in grant_ids}
        self._transact(lambda connection: _write_batch(connection, entries, times))
        # Remove entries only after the commit, so that a failure loses nothing. Newer entries stay in the queue.
        with self._lock:
            for user, rows in entries.items():
                user_entries = self._entries[user]
                while user_entries and user_entries[0]["id"] <= rows[-1]["id"]:
                    user_entries.popleft()
                    self._queued_count -= 1
                if not user_entries:
                    del self._entries[user]
            for grant_id, at in times.items():
                if self._last_uses[grant_id] == at:
                    del self._last_uses[grant_id]


def read_activity(connection: Connection, resource: str, subject: str | None, limit: int) -> list[ActivityEntry]:
    """The newest entries at a resource, for one user or for all users."""
    by_user = true() if subject is None else activity.c.subject == subject
    query = (
        select(activity)
        .where(activity.c.resource == resource, by_user, activity.c.expires_at > time.time())
        .order_by(activity.c.at.desc(), activity.c.id.desc())
        .limit(min(limit, 2**31 - 1 if subject is None else MAX_ENTRIES_PER_USER))
    )
    return [
        ActivityEntry(
            at=as_datetime(row.at),
            subject=row.subject,
            grant=row.grant_id,
            client_name=row.client_name,
            tool=row.tool,
            title=row.title,
            method=row.method,
            path=row.path,
            fields=tuple(json.loads(row.fields)),
            outcome=row.outcome,
        )
        for row in connection.execute(query)
    ]


def _write_batch(connection: Connection, entries: dict[_UserKey, list[_Row]], times: dict[str, float]) -> None:
    if entries:
        # A batch is sent again if its commit was not acknowledged.
        added = upsert(connection, activity).on_conflict_do_nothing()
        connection.execute(added, list(itertools.chain.from_iterable(entries.values())))
    for resource, subject in entries:
        user_entries = select(activity.c.id).where(activity.c.resource == resource, activity.c.subject == subject)
        oldest = user_entries.order_by(activity.c.at.desc(), activity.c.id.desc()).offset(MAX_ENTRIES_PER_USER)
        if ids := connection.scalars(oldest).all():
            unlocked = select(activity.c.id).where(activity.c.id.in_(ids)).with_for_update(skip_locked=True)
            connection.execute(delete(activity).where(activity.c.id.in_(unlocked)))
    # Every worker locks the rows in the same order, which prevents deadlocks.
    used_grants = select(grants.c.id, grants.c.ends_at).where(grants.c.id.in_(times)).order_by(grants.c.id)
    if rows := [{"grant_id": id, "at": times[id], "expires_at": end} for id, end in connection.execute(used_grants)]:
        added = upsert(connection, last_uses)
        later = case((added.excluded.at > last_uses.c.at, added.excluded.at), else_=last_uses.c.at)
        connection.execute(added.on_conflict_do_update(index_elements=["grant_id"], set_={"at": later}), rows)


def _entry_row(entry: AuditEntry) -> _Row:
    names = [_storable(name, 80) for name in entry.fields[:_MAX_FIELDS]]
    return {
        "tool": _storable(entry.tool or "", 200),
        "title": _storable(entry.title or entry.tool or "", 200),
        "method": entry.method,
        "path": entry.path and _storable(entry.path, 1000),
        "fields": json.dumps(names + ["…"] * (len(entry.fields) > _MAX_FIELDS), ensure_ascii=False),
        "outcome": _storable(entry.outcome, 80),
    }


def _storable(text: str, max_length: int) -> str:
    """Shortens the text and replaces NUL. PostgreSQL refuses NUL, so a model could use it to hide its writes."""
    return excerpt(text, max_length).replace("\0", "?")
