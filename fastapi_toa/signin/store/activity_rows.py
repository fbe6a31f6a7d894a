"""Writes and reads the rows of the activity log."""

import itertools
import json
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, select, true

from ...core import jsontext
from ...core.audit import DONE, STARTED, AuditEntry, Ending
from ...core.problems import excerpt
from ...core.sealing import Sealer
from ...tools.labels import name_as_words
from ..outcomes import failure_reason
from .results import ActivityEntry, as_datetime
from .tables import activity, activity_details, upsert

RETENTION_SECONDS = 30 * 24 * 3600
_MAX_FIELDS = 50

# A resource and a subject.
UserKey = tuple[str, str]


class EntryRows(NamedTuple):
    """One entry's row of `toa_activity`, and its row of `toa_activity_details`."""

    main: dict[str, Any]
    details: dict[str, Any]


def rows_for(entry: AuditEntry, entry_id: str, at: float, sealer: Sealer) -> EntryRows:
    bearer = entry.bearer
    assert bearer, "Only a signed-in call has activity."
    common = {"id": entry_id, "expires_at": at + RETENTION_SECONDS}
    ending = entry.ending or _ending_by_outcome(entry.outcome)
    main = {
        "at": at,
        "resource": bearer.caller.claims["aud"],
        "subject": bearer.caller.subject,
        "grant_id": bearer.grant,
        "client_name": bearer.client_name or "",
        "tool": _storable(entry.tool or "", 200),
        "title": _storable(entry.title or entry.tool or "", 200),
        "method": entry.method,
        "path": entry.path and _storable(entry.path, 1000),
        "fields": _storable_names(entry.fields),
        "outcome": _storable(entry.outcome, 80),
    }
    details = {
        "state": ending.state,
        "status": ending.status,
        "labels": _storable_names(entry.labels),
        "about": _storable(entry.about, 1000),
        "record": sealer.seal(entry.record_name) if entry.record_name else "",
    }
    return EntryRows(common | main, common | details)


def write_entries(connection: Connection, entries: Mapping[UserKey, Iterable[EntryRows]], max_per_user: int) -> None:
    """Adds or updates the entries, and deletes each user's oldest beyond the limit."""
    # PostgreSQL refuses a statement that changes a row twice, and a `started` entry may be here with its update.
    latest = {rows.main["id"]: rows for rows in itertools.chain.from_iterable(entries.values())}.values()
    for table, rows, updated in (
        (activity, [rows.main for rows in latest], ("outcome",)),
        (activity_details, [rows.details for rows in latest], ("state", "status", "record")),
    ):
        added = upsert(connection, table)
        changes = {name: added.excluded[name] for name in updated}
        connection.execute(added.on_conflict_do_update(index_elements=["id"], set_=changes), rows)
    for resource, subject in entries:
        user_entries = select(activity.c.id).where(activity.c.resource == resource, activity.c.subject == subject)
        oldest = user_entries.order_by(activity.c.at.desc(), activity.c.id.desc()).offset(max_per_user)
        if ids := connection.scalars(oldest).all():
            for table in (activity, activity_details):
                unlocked = select(table.c.id).where(table.c.id.in_(ids)).with_for_update(skip_locked=True)
                connection.execute(delete(table).where(table.c.id.in_(unlocked)))


def read_entries(
    connection: Connection, resource: str, subject: str | None, limit: int, sealer: Sealer
) -> list[ActivityEntry]:
    """The newest entries at a resource, for one user or for all users."""
    by_user = true() if subject is None else activity.c.subject == subject
    details = (activity_details.c[name] for name in ("state", "status", "labels", "about", "record"))
    query = (
        select(activity, *details)
        .outerjoin(activity_details, activity_details.c.id == activity.c.id)
        .where(activity.c.resource == resource, by_user, activity.c.expires_at > time.time())
        .order_by(activity.c.at.desc(), activity.c.id.desc())
        .limit(limit)
    )
    return [_entry_of(row, sealer) for row in connection.execute(query)]


def _entry_of(row: Row[Any], sealer: Sealer) -> ActivityEntry:
    # An entry from release 0.3.0 has no details, and a tool that is not a route has no labels.
    ending = Ending(row.state, row.status) if row.state else _ending_by_outcome(row.outcome)
    fields = tuple(json.loads(row.fields))
    return ActivityEntry(
        at=as_datetime(row.at),
        subject=row.subject,
        grant=row.grant_id,
        client_name=row.client_name,
        tool=row.tool,
        title=row.title,
        method=row.method,
        path=row.path,
        fields=fields,
        outcome=row.outcome,
        state=ending.state,
        reason=failure_reason(ending.status) if ending.status else None,
        labels=tuple(json.loads(row.labels or "[]") or map(name_as_words, fields)),
        about=(row.path or "") if row.about is None else row.about,
        record=sealer.open(row.record, seconds=None) if row.record else None,
    )


def _ending_by_outcome(outcome: str) -> Ending:
    """For an entry with no status. Whether an error left anything changed is then not known."""
    return {"ok": DONE, "confirmed": DONE, "started": STARTED}.get(outcome, Ending("failed"))


def _storable_names(names: tuple[str, ...]) -> str:
    shown = [_storable(name, 80) for name in names[:_MAX_FIELDS]]
    return jsontext.encode(shown + ["…"] * (len(names) > _MAX_FIELDS)).decode()


def _storable(text: str, max_length: int) -> str:
    """Shortens the text and replaces NUL. PostgreSQL refuses NUL, so a model could use it to hide its writes."""
    if len(text) <= max_length and text.isprintable():
        return text
    return excerpt(text, max_length).replace("\0", "?")
