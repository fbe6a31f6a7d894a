"""The background writer: for the log of agents' writes, each grant's last use, and what became of a call.

A call only queues these in memory. A thread writes them in batches, so no call waits for the database or fails with it.
"""

import itertools
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Connection, case, select

from ...core.audit import AuditEntry
from ...core.sealing import Sealer
from ...core.writes import STARTED_SECONDS, Write
from .activity_rows import EntryRows, UserKey, read_entries, rows_for, write_entries
from .connections import describe_error
from .results import ActivityEntry
from .tables import grants, last_uses, upsert
from .threads import run_in_thread, wait_for

logger = logging.getLogger("fastapi_toa")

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
_BATCH_JOBS = 200
_LOST_MESSAGE = "%d entries of activity are lost: the sign-in store did not take them in time"

# Statements to run in the writer's transaction. They run again if the commit was not acknowledged.
Job = Callable[[Connection], None]


class ActivityWriter:
    """Queues one process's activity, and writes it in a thread that runs until the queue is empty.

    `transact` runs one transaction in the calling thread.
    """

    # Encrypts the names of records. The sign-in server sets it, since a `SignIn` does not know the secret key.
    sealer: Sealer

    def __init__(self, transact: Callable[[Job], None]) -> None:
        self._transact = transact
        self.reset()

    def reset(self) -> None:
        """Empties the queue. After a fork, the parent writes the queued entries, and the child has no writer thread."""
        self._entries: dict[UserKey, deque[EntryRows]] = {}
        self._jobs: deque[Job] = deque()
        self._watched: dict[Write, Callable[[Write], None]] = {}
        self._queued_count = 0
        self._dropped_count = 0
        self._last_uses: dict[str, float] = {}
        prefix = secrets.token_hex(8)
        self._ids = (f"{prefix}{number:016x}" for number in itertools.count())
        self._is_running = False
        # `_lock` guards the attributes above, and is held briefly. `_write_lock` is held while a batch is written.
        self._lock = threading.RLock()
        self._write_lock = threading.Lock()
        self._has_entry = threading.Event()

    def add_call(self, entry: AuditEntry, *, at: float | None = None) -> None:
        """Queues a call as its grant's last use, and also as an entry if a writing tool ran. Does no I/O."""
        bearer = entry.bearer
        if bearer is None or bearer.grant is None:
            return
        now = time.time()
        with self._lock:
            self._last_uses[bearer.grant] = now
            if entry.writes and (entry.ran or entry.started_id):
                self._add(rows_for(entry, entry.started_id or self.new_id(), at or now, self.sealer))
                self._has_entry.set()
            if not self._is_running:
                self._start()

    def add_job(self, job: Job) -> None:
        with self._lock:
            if len(self._jobs) < MAX_QUEUED:
                self._jobs.append(job)
            else:
                self._dropped_count += 1
            self._has_entry.set()
            if not self._is_running:
                self._start()

    def watch(self, write: Write, on_started: Callable[[Write], None]) -> None:
        """Calls `on_started` once the write has run for a second, unless `unwatch` comes first.

        The writer's thread makes that call, so it also works for a route that blocks the event loop.
        """
        with self._lock:
            self._watched[write] = on_started
            if not self._is_running:
                self._start()

    def unwatch(self, write: Write) -> None:
        """When this returns, `on_started` has either ended or will never be called."""
        with self._lock:
            self._watched.pop(write, None)

    def new_id(self) -> str:
        with self._lock:
            return next(self._ids)

    def read(self, connection: Connection, resource: str, subject: str | None, limit: int) -> list[ActivityEntry]:
        limit = min(limit, 2**31 - 1 if subject is None else MAX_ENTRIES_PER_USER)
        return read_entries(connection, resource, subject, limit, self.sealer)

    async def flush(self) -> None:
        """Writes the queue now. After a few seconds it returns anyway, and leaves the rest to the writer thread."""
        if self._is_running:
            with suppress(Exception):
                await wait_for(run_in_thread(self._write_all), FLUSH_TIMEOUT)

    def flush_at_exit(self) -> None:
        """Like `flush`, for an app with no lifespan. Waits for the writer, because no new thread may start at exit."""
        end = time.monotonic() + FLUSH_TIMEOUT
        while (self._last_uses or self._entries or self._jobs) and time.monotonic() < end:
            self._has_entry.set()
            time.sleep(0.01)
        if self._queued_count:
            logger.error(_LOST_MESSAGE, self._queued_count)

    def _start(self) -> None:
        # If no thread can be started, the next call tries again.
        with suppress(RuntimeError):
            threading.Thread(target=self._run, name="toa-activity", daemon=True).start()
            self._is_running = True

    def _add(self, rows: EntryRows) -> None:
        user_entries = self._entries.get(user := (rows.main["resource"], rows.main["subject"]))
        if user_entries and len(user_entries) >= MAX_ENTRIES_PER_USER:
            # The store would discard this user's oldest entry anyway, and one user's flood must not fill the queue.
            user_entries.popleft()
        elif self._queued_count >= MAX_QUEUED:
            self._dropped_count += 1
            return
        else:
            self._queued_count += 1
        self._entries.setdefault(user, deque()).append(rows)

    def _run(self) -> None:
        failing_since, pause = None, ENTRY_DELAY
        while True:
            self._has_entry.wait(self._seconds_to_wait())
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
                is_running = self._is_running = bool(self._entries or self._last_uses or self._jobs or self._watched)
            if dropped:
                logger.error(_LOST_MESSAGE, dropped)
            if not is_running:
                return

    def _seconds_to_wait(self) -> float:
        """The time until the oldest watched write has run for a second, if that comes before a last use is due."""
        with self._lock:
            oldest = next(iter(self._watched), None)
        return min(oldest.started_at + STARTED_SECONDS - time.time(), _LAST_USE_DELAY) if oldest else _LAST_USE_DELAY

    def _report_started(self) -> None:
        with self._lock:
            due = time.time() - STARTED_SECONDS
            for write in [write for write in self._watched if write.started_at <= due]:
                self._watched.pop(write)(write)

    def _drop_all(self) -> None:
        with self._write_lock, self._lock:
            self._dropped_count += self._queued_count + len(self._jobs)
            self._jobs.clear()
            self._entries, self._last_uses, self._queued_count = {}, {}, 0

    def _write_all(self) -> None:
        """Writes everything that is queued now, in transactions of bounded size."""
        self._report_started()
        with self._write_lock:
            with self._lock:
                users, grant_ids, jobs = list(self._entries), list(self._last_uses), list(self._jobs)
            while users or grant_ids or jobs:
                self._write(users[:_BATCH_USERS], grant_ids[:_BATCH_GRANTS], jobs[:_BATCH_JOBS])
                users, grant_ids, jobs = users[_BATCH_USERS:], grant_ids[_BATCH_GRANTS:], jobs[_BATCH_JOBS:]

    def _write(self, users: list[UserKey], grant_ids: list[str], jobs: list[Job]) -> None:
        with self._lock:
            entries = {user: list(self._entries[user]) for user in users}
            times = {grant_id: self._last_uses[grant_id] for grant_id in grant_ids}

        def work(connection: Connection) -> None:
            if entries:
                write_entries(connection, entries, MAX_ENTRIES_PER_USER)
            _write_last_uses(connection, times)
            for job in jobs:
                job(connection)

        self._transact(work)
        # Remove entries only after the commit, so that a failure loses nothing. Newer entries stay in the queue.
        with self._lock:
            for user, batch in entries.items():
                user_entries, written = self._entries[user], set(map(id, batch))
                while user_entries and id(user_entries[0]) in written:
                    user_entries.popleft()
                    self._queued_count -= 1
                if not user_entries:
                    del self._entries[user]
            for grant_id, at in times.items():
                if self._last_uses[grant_id] == at:
                    del self._last_uses[grant_id]
            for _ in jobs:
                self._jobs.popleft()


def _write_last_uses(connection: Connection, times: dict[str, float]) -> None:
    # Every worker locks the rows in the same order, which prevents deadlocks.
    used_grants = select(grants.c.id, grants.c.ends_at).where(grants.c.id.in_(times)).order_by(grants.c.id)
    if rows := [{"grant_id": id, "at": times[id], "expires_at": end} for id, end in connection.execute(used_grants)]:
        added = upsert(connection, last_uses)
        later = case((added.excluded.at > last_uses.c.at, added.excluded.at), else_=last_uses.c.at)
        connection.execute(added.on_conflict_do_update(index_elements=["grant_id"], set_={"at": later}), rows)
