"""What agents changed, and when each grant was last used.

A call only notes these in memory. A thread writes them in batches, so no call waits for the database or fails with it.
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

from ...core.problems import excerpt
from ...core.records import CallRecord
from .connections import describe_error
from .records import ActivityEntry, as_datetime
from .tables import activity, grants, last_uses, upsert
from .threads import run_in_thread, wait_for

logger = logging.getLogger("fastapi_toa")

KEPT_SECONDS = 30 * 24 * 3600
MOST_ENTRIES = 1000
# Entries that may wait in a worker's memory, and for how long while the store fails.
MOST_WAITING = 10_000
RETRY_SECONDS = 30
# How long a reader, a shutdown or the process's exit waits for the writer.
FLUSH_SECONDS = 3
# The seconds for which the writer gathers more, after an entry, after only a last use, and after a failure.
ENTRY_DELAY = 0.05
_LAST_USE_DELAY = 1.0
_RETRY_DELAY = 0.25
_BATCH_PEOPLE = 50
_BATCH_GRANTS = 500
_MOST_FIELDS = 50
_LOST = "%d entries of activity are lost: the sign-in store did not take them in time"

_Row = dict[str, Any]
# A resource and a subject.
_Person = tuple[str, str]


class ActivityWriter:
    """Takes one process's call records, and writes them in a thread that runs while any wait.

    `transact` runs one transaction in the calling thread.
    """

    def __init__(self, transact: Callable[[Callable[[Connection], None]], None]) -> None:
        self._transact = transact
        self.reset()

    def reset(self) -> None:
        """Starts empty. After a fork, what waits is the parent's to write, and the thread is gone."""
        self._entries: dict[_Person, deque[_Row]] = {}
        self._waiting = 0
        self._dropped = 0
        self._last_uses: dict[str, float] = {}
        prefix = secrets.token_hex(8)
        self._ids = (f"{prefix}{number:016x}" for number in itertools.count())
        self._is_running = False
        # The first guards the above and is held only briefly. The second is held while a batch is on its way.
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._has_entry = threading.Event()

    def note(self, record: CallRecord) -> None:
        """Notes a call as its grant's last use, and as an entry if a writing tool ran. It does no I/O."""
        bearer = record.bearer
        if bearer is None or bearer.grant is None:
            return
        now = time.time()
        with self._lock:
            self._last_uses[bearer.grant] = now
            if record.writes and record.ran:
                row = _row_of(record) | {"id": next(self._ids), "at": now, "expires_at": now + KEPT_SECONDS}
                row |= {"grant_id": bearer.grant, "client_name": bearer.client_name or ""}
                self._add(row | {"resource": bearer.caller.claims["aud"], "subject": bearer.caller.subject})
                self._has_entry.set()
            if not self._is_running:
                # With no thread to be had, the next call tries again.
                with suppress(RuntimeError):
                    threading.Thread(target=self._run, name="toa-activity", daemon=True).start()
                    self._is_running = True

    async def flush(self) -> None:
        """Writes what waits, now. Gives up quietly after a few seconds, and leaves the rest to the thread."""
        if self._is_running:
            with suppress(Exception):
                await wait_for(run_in_thread(self._write_all), FLUSH_SECONDS)

    def flush_at_exit(self) -> None:
        """Like `flush`, for an app with no lifespan. It waits for the thread, as Python may start no other by now."""
        end = time.monotonic() + FLUSH_SECONDS
        while (self._last_uses or self._entries) and time.monotonic() < end:
            self._has_entry.set()
            time.sleep(0.01)
        if self._waiting:
            logger.error(_LOST, self._waiting)

    def _add(self, row: _Row) -> None:
        theirs = self._entries.get(person := (row["resource"], row["subject"]))
        if theirs and len(theirs) >= MOST_ENTRIES:
            # The store would not keep the oldest either, and so one person's flood costs the others nothing.
            theirs.popleft()
        elif self._waiting >= MOST_WAITING:
            self._dropped += 1
            return
        else:
            self._waiting += 1
        self._entries.setdefault(person, deque()).append(row)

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
                # Under a flood the batches grow, and the app keeps most of the processor and of SQLite's lock.
                failing_since, pause = None, min(max(ENTRY_DELAY, 10 * (time.monotonic() - started)), 1)
            with self._lock:
                dropped, self._dropped = self._dropped, 0
                is_running = self._is_running = bool(self._entries or self._last_uses)
            if dropped:
                logger.error(_LOST, dropped)
            if not is_running:
                return

    def _drop_all(self) -> None:
        with self._writing, self._lock:
            self._dropped += self._waiting
            self._entries, self._last_uses, self._waiting = {}, {}, 0

    def _write_all(self) -> None:
        """Writes what waits at this moment, in transactions of bounded size."""
        with self._writing:
            with self._lock:
                people, used = list(self._entries), list(self._last_uses)
            while people or used:
                self._write(people[:_BATCH_PEOPLE], used[:_BATCH_GRANTS])
                people, used = people[_BATCH_PEOPLE:], used[_BATCH_GRANTS:]

    def _write(self, people: list[_Person], used: list[str]) -> None:
        with self._lock:
            entries = {person: list(self._entries[person]) for person in people}
            times = {grant_id: self._last_uses[grant_id] for grant_id in used}
        self._transact(lambda connection: _store(connection, entries, times))
        # They leave memory only now, so a failure loses nothing. More may have come meanwhile.
        with self._lock:
            for person, rows in entries.items():
                theirs = self._entries[person]
                while theirs and theirs[0]["id"] <= rows[-1]["id"]:
                    theirs.popleft()
                    self._waiting -= 1
                if not theirs:
                    del self._entries[person]
            for grant_id, at in times.items():
                if self._last_uses[grant_id] == at:
                    del self._last_uses[grant_id]


def read_activity(connection: Connection, resource: str, subject: str | None, limit: int) -> list[ActivityEntry]:
    """The newest entries at a resource, of one person or of all."""
    theirs = true() if subject is None else activity.c.subject == subject
    query = (
        select(activity)
        .where(activity.c.resource == resource, theirs, activity.c.expires_at > time.time())
        .order_by(activity.c.at.desc(), activity.c.id.desc())
        .limit(min(limit, 2**31 - 1 if subject is None else MOST_ENTRIES))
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


def _store(connection: Connection, entries: dict[_Person, list[_Row]], times: dict[str, float]) -> None:
    if entries:
        # A batch is sent again if its commit went unanswered.
        added = upsert(connection, activity).on_conflict_do_nothing()
        connection.execute(added, list(itertools.chain.from_iterable(entries.values())))
    for resource, subject in entries:
        theirs = select(activity.c.id).where(activity.c.resource == resource, activity.c.subject == subject)
        oldest = theirs.order_by(activity.c.at.desc(), activity.c.id.desc()).offset(MOST_ENTRIES)
        if ids := connection.scalars(oldest).all():
            free = select(activity.c.id).where(activity.c.id.in_(ids)).with_for_update(skip_locked=True)
            connection.execute(delete(activity).where(activity.c.id.in_(free)))
    # In one order on every worker, so that two never wait for each other's rows.
    used = select(grants.c.id, grants.c.ends_at).where(grants.c.id.in_(times)).order_by(grants.c.id)
    if rows := [{"grant_id": id, "at": times[id], "expires_at": end} for id, end in connection.execute(used)]:
        added = upsert(connection, last_uses)
        later = case((added.excluded.at > last_uses.c.at, added.excluded.at), else_=last_uses.c.at)
        connection.execute(added.on_conflict_do_update(index_elements=["grant_id"], set_={"at": later}), rows)


def _row_of(record: CallRecord) -> _Row:
    names = [_storable(name, 80) for name in record.fields[:_MOST_FIELDS]]
    return {
        "tool": _storable(record.tool or "", 200),
        "title": _storable(record.title or record.tool or "", 200),
        "method": record.method,
        "path": record.path and _storable(record.path, 1000),
        "fields": json.dumps(names + ["…"] * (len(record.fields) > _MOST_FIELDS), ensure_ascii=False),
        "outcome": _storable(record.outcome, 80),
    }


def _storable(text: str, longest: int) -> str:
    """Shortened, and without what a database refuses: a model could else fail the batch that tells of its write."""
    return excerpt(text, longest).replace("\0", "?")
