"""Stores what may be used only once: a user's approval of a call, and a nonce."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Row, insert, select, update

from ...core.approvals import APPROVAL_SECONDS, ApprovalStatus, Question
from ...core.audit import Ending
from ...core.caller import Bearer
from ...core.problems import Problem
from ...core.sealing import KeyedDigests, Sealer, SecretKeys
from ...oauth.claims import invalid_token
from ...tools.identity import digest_of
from ..addresses import with_query
from .approval_history import ApprovalHistory, History, State, Summary
from .database import Database
from .grants import Grant, Store, Token, hash_of
from .tables import approval_details, approvals, grants, nonces, upsert

T = TypeVar("T")

MAX_PENDING = 20

_WITH_DETAILS = select(
    approvals, approval_details.c.request_digest, approval_details.c.denial_digest, approval_details.c.preview
).outerjoin(approval_details, approval_details.c.id == approvals.c.id)
# The fields of a question that follow its rows and its note in `preview`.
_MORE_FIELDS = ("title", "record_name", "entry_names", "snapshots", "warning", "differences")


class LiveApproval(NamedTuple):
    """What is stored of an approval until it expires, or its grant ends."""

    grant: Grant
    question: Question
    expires_at: float


@dataclass(frozen=True)
class Approval:
    """A call that a user was asked to approve. Show it only to the user `history.subject`."""

    id: str
    history: History
    live: LiveApproval | None


class Nonces:
    """Single-use values, shared by all workers. A used nonce is stored for longer than a form or a sign-in lasts."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def spend(self, nonce: str) -> bool:
        """Marks the nonce as used. Returns False if it was used before."""
        return await self._database.run(lambda connection: _spend(connection, nonce))

    async def is_spent(self, nonce: str) -> bool:
        query = select(nonces).where(nonces.c.hash == hash_of(nonce))
        return await self._database.read(lambda connection: connection.execute(query).first() is not None)


class StoredApprovals:
    """Implements `Approvals` for one resource, and finds and decides approvals for the approval page."""

    def __init__(
        self, store: Store, keys: SecretKeys, page_url: str, grant_of: Callable[[str], Awaitable[tuple[Token, Grant]]]
    ) -> None:
        self._store = store
        self._grant_of = grant_of
        self._sealer = Sealer(keys, "approval question")
        self._keyed_digests = KeyedDigests(keys, "approval digest")
        self._history = ApprovalHistory(store.resource, keys)
        self._page_url = page_url

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        _, grant = await self._grant_of(bearer.token)

        def work(connection: Connection) -> ApprovalStatus:
            rows = _open_approvals(connection, grant)
            match = self._match(rows, question)
            if match and match.state == "allowed" and (shown := self._question_in(match)):
                connection.execute(update(approvals).where(approvals.c.id == match.id).values(state="used"))
                self._history.note(connection, match.id, grant, shown, "used")
                return ApprovalStatus("allowed", id=match.id, snapshots=shown.snapshots)
            if (match and match.state == "denied") or self._is_denied(rows, question):
                return ApprovalStatus("denied")
            if match:
                return self._pending(match.id)
            return self._pending(self._add(connection, grant, question, rows)) if create else ApprovalStatus("unasked")

        return await self._run_with_grant_lock(grant, work)

    async def ask_again(self, bearer: Bearer, question: Question, earlier_id: str) -> ApprovalStatus:
        _, grant = await self._grant_of(bearer.token)

        def work(connection: Connection) -> ApprovalStatus:
            # A retry of the same call may already have asked. A second link would let the call be allowed twice.
            rows = _open_approvals(connection, grant)
            match = self._match(rows, question)
            next_id = match.id if match else self._add(connection, grant, question, rows)
            self._history.note_replacement(connection, earlier_id, next_id)
            return ApprovalStatus("denied") if match and match.state == "denied" else self._pending(next_id)

        return await self._run_with_grant_lock(grant, work)

    def settle(self, bearer: Bearer, approval_id: str, endings: Sequence[Ending], record_name: str | None) -> None:
        now = time.time()
        writer = self._store.database.activity
        writer.add_job(
            lambda connection: self._history.note_endings(connection, approval_id, endings, record_name, now)
        )

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        _, grant = await self._grant_of(bearer.token)
        return await self._run_with_grant_lock(grant, lambda connection: _spend(connection, nonce))

    async def find(self, approval_id: str) -> Approval | None:
        """Returns None if nothing is known of this id."""

        def work(connection: Connection) -> Approval | None:
            live, state = self._read_live(connection, approval_id)
            history = self._history.read(connection, approval_id)
            if live and not history:
                # Releases 0.2.0 and 0.3.0 kept no history.
                summary = Summary.of(live.grant, live.question)
                history = History(live.grant.subject, summary, state, live.expires_at - APPROVAL_SECONDS)
            return Approval(approval_id, history, live) if history else None

        approval = await self._store.database.read(work)
        if approval and approval.history.state == "used" and not approval.history.endings:
            # The call's ending may be in this worker's queue.
            await self._store.database.activity.flush()
            return await self._store.database.read(work)
        return approval

    async def decide(self, approval: Approval, *, allow: bool, if_state: State = "pending") -> bool:
        """Stores the user's answer. Returns False if the approval is no longer in that state."""
        state: State = "allowed" if allow else "denied"

        def work(connection: Connection) -> bool:
            now, live = time.time(), approval.live
            if not live or not self._store.lock(connection, live.grant.id):
                return False
            is_open = (approvals.c.id == approval.id, approvals.c.state == if_state, approvals.c.expires_at > now)
            answered = update(approvals).where(*is_open).values(state=state, expires_at=now + APPROVAL_SECONDS)
            if not connection.execute(answered).rowcount:
                return False
            self._history.note(connection, approval.id, live.grant, live.question, state)
            return True

        return await self._store.database.run(work)

    def _add(self, connection: Connection, grant: Grant, question: Question, rows: Sequence[Row[Any]]) -> str:
        """Stores a pending approval, and returns its id. `rows` are the grant's open approvals."""
        if sum(row.state == "pending" for row in rows) >= MAX_PENDING:
            detail = f"{MAX_PENDING} calls are waiting for approval. Ask the user to allow or deny those first."
            raise Problem(429, detail, code="confirmation_unavailable")
        now, ids = time.time(), {"id": secrets.token_hex(16), "grant_id": grant.id}
        digest, denial_digest = self._keyed_digests(question.digest)[0], self._denial_digests(question)[0]
        sealed = self._sealer.seal([question.tool, question.text, question.arguments])
        approval = {"digest": digest, "question": sealed, "state": "pending"}
        connection.execute(insert(approvals).values(**ids, **approval, expires_at=now + APPROVAL_SECONDS))
        more = {name: getattr(question, name) for name in _MORE_FIELDS}
        preview = self._sealer.seal([question.rows, question.note, more])
        details = {"request_digest": digest, "denial_digest": denial_digest, "preview": preview}
        # The details must outlive both the question and the answer, which each last APPROVAL_SECONDS.
        connection.execute(insert(approval_details).values(**ids, **details, expires_at=now + 2 * APPROVAL_SECONDS))
        self._history.note(connection, ids["id"], grant, question, "pending")
        self._history.trim(connection, grant.subject)
        return ids["id"]

    def _read_live(self, connection: Connection, approval_id: str) -> tuple[LiveApproval | None, State]:
        unexpired = _WITH_DETAILS.where(approvals.c.id == approval_id, approvals.c.expires_at > time.time())
        row = connection.execute(unexpired).first()
        found = row and self._store.live_grants(connection, grants.c.id == row.grant_id)
        if not row or not found or not (question := self._question_in(row)):
            return None, "pending"
        return LiveApproval(found[0], question, row.expires_at), row.state

    def _question_in(self, row: Row[Any]) -> Question | None:
        """None if the key that sealed it is gone. Release 0.2.0 stored no preview, and 0.3.0 only rows and a note."""
        opened = self._sealer.open(row.question, seconds=None)
        if not opened:
            return None
        stored = dict(zip(("tool", "text", "arguments"), opened, strict=True), digest="")
        if row.preview:
            stored["rows"], stored["note"], *more = self._sealer.open(row.preview, seconds=None)
            stored.update(*more)
        return Question.from_stored(stored)

    async def _run_with_grant_lock(self, grant: Grant, work: Callable[[Connection], T]) -> T:
        def locked(connection: Connection) -> T:
            if not self._store.lock(connection, grant.id):
                raise invalid_token("was revoked")
            return work(connection)

        return await self._store.database.run(locked)

    def _match(self, rows: Sequence[Row[Any]], question: Question) -> Row[Any] | None:
        digests = self._keyed_digests(question.digest)
        return next(
            (row for row in rows if row.request_digest in digests or self._has_same_arguments(row, question)), None
        )

    def _has_same_arguments(self, row: Row[Any], question: Question) -> bool:
        """Matches an approval of release 0.2.0, which has no digests, by the JSON that the user was shown."""
        shown = self._question_in(row) if row.request_digest is None else None
        if shown is None or shown.tool != question.tool:
            return False
        try:
            arguments = {
                json.loads(name) if name[0] == '"' else name: json.loads(text) for name, text in shown.arguments
            }
        except ValueError:
            # A file was shown as a summary, which does not cover its content.
            return False
        return digest_of(arguments) == question.arguments_digest

    def _is_denied(self, rows: Sequence[Row[Any]], question: Question) -> bool:
        digests = self._denial_digests(question)
        return any(row.state == "denied" and row.denial_digest in digests for row in rows)

    def _denial_digests(self, question: Question) -> list[str]:
        return self._keyed_digests(question.denial_digest or question.digest)

    def _pending(self, approval_id: str) -> ApprovalStatus:
        return ApprovalStatus("pending", with_query(self._page_url, id=approval_id))


def _open_approvals(connection: Connection, grant: Grant) -> Sequence[Row[Any]]:
    """The grant's approvals that have neither expired nor been used."""
    is_open = (approvals.c.grant_id == grant.id, approvals.c.expires_at > time.time(), approvals.c.state != "used")
    return connection.execute(_WITH_DETAILS.where(*is_open)).all()


def _spend(connection: Connection, nonce: str) -> bool:
    # Keep it twice as long as necessary, because the workers' clocks may differ.
    row = {"hash": hash_of(nonce), "expires_at": time.time() + 2 * APPROVAL_SECONDS}
    added = upsert(connection, nonces).values(row).on_conflict_do_nothing()
    return connection.execute(added.returning(nonces.c.hash)).first() is not None
