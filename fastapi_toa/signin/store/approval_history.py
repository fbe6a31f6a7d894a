"""Keeps what became of each approval for as long as activity is kept, so that its link can still tell.

The call's arguments and preview are not kept here. They go when the approval expires, or its grant ends.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, delete, select, update

from ...core.approvals import Question
from ...core.audit import Ending
from ...core.problems import excerpt
from ...core.sealing import Sealer, SecretKeys
from .activity_rows import RETENTION_SECONDS
from .grants import Grant
from .tables import approval_history, upsert

MAX_PER_USER = 1000
_MAX_TEXT_LENGTH = 200
_MAX_ENTRY_NAME_LENGTH = 80

# `used` means that the agent has sent the call again. `replaced` means that the user was then asked again.
State = Literal["pending", "allowed", "denied", "used", "replaced"]


class Summary(NamedTuple):
    """What a user needs to recognize a call."""

    client_name: str
    tool: str
    title: str
    text: str
    record_name: str
    entry_names: Sequence[str]

    @classmethod
    def of(cls, grant: Grant, question: Question) -> "Summary":
        text = excerpt(question.text, _MAX_TEXT_LENGTH)
        entry_names = [excerpt(name, _MAX_ENTRY_NAME_LENGTH) for name in question.entry_names]
        return cls(grant.client_name, question.tool, question.title, text, question.record_name, entry_names)


@dataclass(frozen=True)
class History:
    """How an approval stands, and since when."""

    subject: str
    summary: Summary
    state: State
    at: float
    # For `used`: how each of the call's requests ended. Empty until that is known.
    endings: Sequence[Ending] = ()
    # For `replaced`: the approval that asks again.
    next_id: str | None = None


class ApprovalHistory:
    """The history of one resource's approvals. Each method is a part of its caller's transaction."""

    def __init__(self, resource: str, keys: SecretKeys) -> None:
        self._resource = resource
        self._sealer = Sealer(keys, "approval history")

    def note(self, connection: Connection, approval_id: str, grant: Grant, question: Question, state: State) -> None:
        """Stores an approval's new state. An approval from an earlier release gets its row here."""
        row = {"id": approval_id, "resource": self._resource, "subject": grant.subject}
        row["summary"] = self._sealer.seal(list(Summary.of(grant, question)))
        changes = _changes(state=state)
        added = upsert(connection, approval_history).values(row | changes)
        connection.execute(added.on_conflict_do_update(index_elements=["id"], set_=changes))

    def note_replacement(self, connection: Connection, approval_id: str, next_id: str) -> None:
        _update(connection, approval_id, _changes(state="replaced", next_id=next_id))

    def note_endings(
        self, connection: Connection, approval_id: str, endings: Sequence[Ending], record_name: str | None, at: float
    ) -> None:
        """A second yes may cover a change to the record's name, so the name at the time of the call is kept."""
        changes = _changes(at, endings=json.dumps(endings))
        if record_name and (history := self.read(connection, approval_id)):
            changes["summary"] = self._sealer.seal(list(history.summary._replace(record_name=record_name)))
        _update(connection, approval_id, changes)

    def trim(self, connection: Connection, subject: str) -> None:
        columns = approval_history.c
        own = select(columns.id).where(columns.resource == self._resource, columns.subject == subject)
        if ids := connection.scalars(own.order_by(columns.at.desc()).offset(MAX_PER_USER)).all():
            unlocked = select(columns.id).where(columns.id.in_(ids)).with_for_update(skip_locked=True)
            connection.execute(delete(approval_history).where(columns.id.in_(unlocked)))

    def read(self, connection: Connection, approval_id: str) -> History | None:
        columns = approval_history.c
        matching = (columns.id == approval_id, columns.resource == self._resource, columns.expires_at > time.time())
        row = connection.execute(select(approval_history).where(*matching)).first()
        if not row or not (summary := self._sealer.open(row.summary, seconds=None)):
            return None
        endings = [Ending(*each) for each in json.loads(row.endings or "[]")]
        return History(row.subject, Summary(*summary), row.state, row.at, endings, row.next_id)


def _changes(at: float | None = None, **values: Any) -> dict[str, Any]:
    at = at or time.time()
    return values | {"at": at, "expires_at": at + RETENTION_SECONDS}


def _update(connection: Connection, approval_id: str, changes: dict[str, Any]) -> None:
    connection.execute(update(approval_history).where(approval_history.c.id == approval_id).values(changes))
