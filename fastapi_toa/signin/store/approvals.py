"""Stores what may be used only once: a user's approval of a call, and a nonce."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, insert, select, update

from ...core.approvals import APPROVAL_SECONDS, ApprovalStatus, PreviewRow, Question
from ...core.caller import Bearer
from ...core.problems import Problem
from ...core.sealing import Sealer, SecretKeys
from ...oauth.claims import invalid_token
from ..addresses import with_query
from .database import Database
from .grants import Grant, Store, Token, hash_of
from .tables import approval_details, approvals, grants, nonces, upsert

T = TypeVar("T")

MAX_PENDING = 20

_WITH_DETAILS = approvals.outerjoin(approval_details, approval_details.c.id == approvals.c.id)


@dataclass(frozen=True)
class Approval:
    """A call that a user was asked to approve. `state` is pending, allowed, denied, or used once the call has run."""

    id: str
    state: str
    grant: Grant
    question: Question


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
        self._digest_keys = keys.derive("approval digest")
        self._page_url = page_url

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        _, grant = await self._grant_of(bearer.token)
        digests = self._keyed_digests(question.digest)
        denial_digests = self._keyed_digests(question.denial_digest or question.digest)

        def work(connection: Connection) -> ApprovalStatus:
            now = time.time()
            details = approval_details.c.request_digest, approval_details.c.denial_digest
            columns = select(approvals, *details).select_from(_WITH_DETAILS)
            live = (approvals.c.grant_id == grant.id, approvals.c.expires_at > now, approvals.c.state != "used")
            rows = connection.execute(columns.where(*live)).all()
            match = next((row for row in rows if self._is_about(row, question, digests)), None)
            if match and match.state == "allowed":
                connection.execute(update(approvals).where(approvals.c.id == match.id).values(state="used"))
            if match and match.state != "pending":
                return ApprovalStatus(match.state)
            if any(row.state == "denied" and row.denial_digest in denial_digests for row in rows):
                return ApprovalStatus("denied")
            if match:
                return self._pending(match.id)
            if not create:
                return ApprovalStatus("unasked")
            if sum(row.state == "pending" for row in rows) >= MAX_PENDING:
                detail = f"{MAX_PENDING} calls are waiting for approval. Ask the user to allow or deny those first."
                raise Problem(429, detail, code="confirmation_unavailable")
            ids = {"id": secrets.token_hex(16), "grant_id": grant.id}
            sealed = self._sealer.seal([question.tool, question.text, question.arguments])
            approval = {"digest": digests[0], "question": sealed, "state": "pending"}
            connection.execute(insert(approvals).values(**ids, **approval, expires_at=now + APPROVAL_SECONDS))
            preview = self._sealer.seal([[list(row) for row in question.rows], question.note])
            detail_row = {"request_digest": digests[0], "denial_digest": denial_digests[0], "preview": preview}
            # The details must outlive both the question and the answer, which each last APPROVAL_SECONDS.
            connection.execute(
                insert(approval_details).values(**ids, **detail_row, expires_at=now + 2 * APPROVAL_SECONDS)
            )
            return self._pending(ids["id"])

        return await self._run_with_grant_lock(grant, work)

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        _, grant = await self._grant_of(bearer.token)
        return await self._run_with_grant_lock(grant, lambda connection: _spend(connection, nonce))

    async def find(self, approval_id: str) -> Approval | None:
        """Returns None if the approval has expired or its grant has ended. Show it only to the grant's user."""

        def work(connection: Connection) -> Approval | None:
            columns = select(approvals, approval_details.c.preview).select_from(_WITH_DETAILS)
            live = columns.where(approvals.c.id == approval_id, approvals.c.expires_at > time.time())
            if not (row := connection.execute(live).first()):
                return None
            found = self._store.live_grants(connection, grants.c.id == row.grant_id)
            if not found or not (opened := self._sealer.open(row.question, seconds=None)):
                return None
            tool, text, arguments = opened
            rows, note = self._sealer.open(row.preview, seconds=None) if row.preview else ((), "")
            shown = tuple(PreviewRow(*each) for each in rows)
            question = Question(tool, text, tuple(map(tuple, arguments)), digest="", rows=shown, note=note)
            return Approval(row.id, row.state, found[0], question)

        return await self._store.database.read(work)

    async def decide(self, approval: Approval, *, allow: bool) -> bool:
        """Stores the user's answer. Returns False if the approval is no longer pending."""

        def work(connection: Connection) -> bool:
            now = time.time()
            is_pending = (approvals.c.id == approval.id, approvals.c.state == "pending", approvals.c.expires_at > now)
            answer = {"state": "allowed" if allow else "denied", "expires_at": now + APPROVAL_SECONDS}
            is_live = self._store.lock(connection, approval.grant.id)
            return bool(is_live and connection.execute(update(approvals).where(*is_pending).values(answer)).rowcount)

        return await self._store.database.run(work)

    async def _run_with_grant_lock(self, grant: Grant, work: Callable[[Connection], T]) -> T:
        def locked(connection: Connection) -> T:
            if not self._store.lock(connection, grant.id):
                raise invalid_token("was revoked")
            return work(connection)

        return await self._store.database.run(locked)

    def _is_about(self, row: Row[Any], question: Question, digests: list[str]) -> bool:
        if row.request_digest is not None:
            return row.request_digest in digests
        # Release 0.2.0 stored no details, so compare what the user was shown. That never includes a file's content.
        tool, _, arguments = self._sealer.open(row.question, seconds=None) or ("", "", ())
        has_file = any('file "' in text for _, text in arguments)
        return not has_file and (tool, dict(arguments)) == (question.tool, dict(question.arguments))

    def _keyed_digests(self, digest: str) -> list[str]:
        """The digest's HMAC under each secret key, newest first. A plain hash would reveal short arguments."""
        return [hmac.digest(key, digest.encode(), "sha256").hex() for key in self._digest_keys]

    def _pending(self, approval_id: str) -> ApprovalStatus:
        return ApprovalStatus("pending", with_query(self._page_url, id=approval_id))


def _spend(connection: Connection, nonce: str) -> bool:
    # Keep it twice as long as necessary, because the workers' clocks may differ.
    row = {"hash": hash_of(nonce), "expires_at": time.time() + 2 * APPROVAL_SECONDS}
    added = upsert(connection, nonces).values(row).on_conflict_do_nothing()
    return connection.execute(added.returning(nonces.c.hash)).first() is not None
