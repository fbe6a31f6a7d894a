"""Grants and their tokens. Each method is one transaction, so it is atomic across workers.

A transaction locks a grant's row before it changes the grant or the rows that belong to the grant.
"""

import hashlib
import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeVar

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, Table, Text, delete, insert, select, true, update

from ...core.audit import audit_event
from .database import Database
from .results import ActivityEntry, GrantInfo, as_datetime
from .tables import (
    ENDS_WITH_GRANT,
    about,
    app_failures,
    confidential_grants,
    expiry,
    grants,
    last_uses,
    lock_store,
    metadata,
    revocations,
    texts,
    tokens,
    upsert,
)

T = TypeVar("T")
TokenKind = Literal["code", "access", "refresh"]

SIGN_IN_SECONDS = 600
# How long a worker caches an access token. A revocation must take effect within 30 seconds, including the call.
TOKEN_CACHE_SECONDS = 25

# The grant of each authorization request. `request` is a hash of the request's parameters and its resource.
grant_requests = Table(
    "toa_grant_requests",
    metadata,
    Column("request", Text, primary_key=True),
    *texts("grant_id", index=True),
    expiry(),
    info=ENDS_WITH_GRANT,
)


@dataclass(frozen=True, kw_only=True)
class Grant:
    """The access that a user gave a client. It expires with its code, or at `ends_at` once the code is redeemed."""

    id: str
    subject: str
    resource: str
    client_id: str
    client_name: str
    is_verified: bool
    redirect_uri: str
    code_challenge: str
    scope: str
    auth_time: int
    created_at: float
    ends_at: float
    expires_at: float
    generation: int = 0
    rotated_at: float = 0
    salt: str = field(default="", repr=False)

    @property
    def is_redeemed(self) -> bool:
        """Whether the client has exchanged the grant's code for tokens."""
        return self.generation > 0


@dataclass(frozen=True, kw_only=True)
class Token:
    """An authorization code, an access token or a refresh token, known only by its hash."""

    hash: str
    grant_id: str
    kind: TokenKind
    scope: str = ""
    generation: int = 0
    issued_at: int
    expires_at: float


@dataclass(frozen=True)
class GrantUpdate:
    """A grant's new values and its new tokens. `app_answered` resets `Store.failing_since`."""

    grant: Grant
    tokens: list[Token]
    app_answered: bool = False


@dataclass(frozen=True)
class SavedConsent:
    """A request's grant after a consent. `is_change` is false if the consent only repeated the previous one."""

    grant: Grant
    is_change: bool


def hash_of(secret: str) -> str:
    """The SHA-256 under which a secret is stored. A secret of 256 random bits needs no salt or slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Store:
    """The part of a database that belongs to one resource. It has no state, so it is cheap to create."""

    def __init__(self, database: Database, resource: str) -> None:
        self.database = database
        self.resource = resource

    async def find(self, hashed: str) -> tuple[Token, Grant] | None:
        """The live token with this hash, and its grant."""

        def work(connection: Connection) -> tuple[Token, Grant] | None:
            live = select(tokens).where(tokens.c.hash == hashed, tokens.c.expires_at > time.time())
            token = connection.execute(live).first()
            found = token and self.live_grants(connection, grants.c.id == token.grant_id)
            return (Token(**token._asdict()), found[0]) if token and found else None

        return await self.database.read(work)

    async def find_access(self, hashed: str) -> tuple[Token, Grant] | None:
        """Like `find`, for access tokens only. Uses this worker's cache."""
        database = self.database
        found: tuple[Token, Grant] | None = database.access_tokens.get(hashed)
        if found:
            return found if found[1].resource == self.resource else None
        evictions, asked_at = database.evictions, time.time()
        found = await self.find(hashed)
        if found is None or found[0].kind != "access":
            return None
        # Do not cache a token that may have been revoked during the query.
        if evictions == database.evictions:
            database.access_tokens.put(hashed, found, until=min(found[0].expires_at, asked_at + TOKEN_CACHE_SECONDS))
        return found

    async def grants_of(self, subject: str) -> list[Grant]:
        """A user's live grants, newest first."""
        return await self.database.read(lambda connection: self.live_grants(connection, grants.c.subject == subject))

    async def grants(self, subject: str | None = None) -> list[GrantInfo]:
        """The live grants of one user or of all users, newest first, each with its last use."""
        query = (
            select(grants, last_uses.c.at)
            .outerjoin(last_uses, last_uses.c.grant_id == grants.c.id)
            .where(*self._live(), true() if subject is None else grants.c.subject == subject)
            .order_by(grants.c.created_at.desc())
        )
        await self.database.activity.flush()
        return await self.database.read(lambda connection: list(map(_grant_info, connection.execute(query))))

    async def activity(self, subject: str | None = None, limit: int = 100) -> list[ActivityEntry]:
        """The writes of one user's agents or of all agents, newest first."""
        log = self.database.activity
        await log.flush()
        return await self.database.read(lambda connection: log.read(connection, self.resource, subject, limit))

    async def grant_for(self, request: str) -> Grant | None:
        """The live grant of an authorization request."""
        is_for_request = grants.c.id.in_(_grant_id_of(request))
        found = await self.database.read(lambda connection: self.live_grants(connection, is_for_request))
        return next(iter(found), None)

    async def needs_secret(self, grant_id: str) -> bool:
        """Whether this grant is marked as that of a client with a secret. The mark lasts as long as the grant."""
        query = select(confidential_grants).where(confidential_grants.c.grant_id == grant_id)
        return await self.database.read(lambda connection: connection.execute(query).first() is not None)

    async def save_consent(
        self, request: str, grant: Grant, code: Token, *, needs_secret: bool, unless_revoked_since: int
    ) -> SavedConsent | None:
        """Stores a grant and its code. If the authorization request has a grant, updates that grant instead.

        Returns None if the request's grant is another user's, or if the user was revoked since `revocations` gave
        that count. The code is not stored if the client already has tokens.
        """

        def work(connection: Connection) -> tuple[SavedConsent | None, list[str]]:
            # Take the same lock as `end_all`, so either `end_all` sees this grant or we see the revocation.
            lock_store(connection)
            if self._was_revoked(connection, grant.subject, unless_revoked_since):
                return None, []
            earlier_id = connection.scalar(_grant_id_of(request))
            earlier = self.lock(connection, earlier_id) if earlier_id else None
            if earlier and earlier.subject != grant.subject:
                return None, []
            if earlier:
                saved, ended = _update_consent(connection, earlier, grant)
            else:
                connection.execute(insert(grants).values(asdict(grant)))
                saved, ended = SavedConsent(grant, is_change=True), []
            if not saved.grant.is_redeemed:
                connection.execute(insert(tokens).values(asdict(replace(code, grant_id=saved.grant.id))))
            if needs_secret:
                _mark_confidential(connection, saved.grant)
            row = {"grant_id": saved.grant.id, "expires_at": saved.grant.ends_at}
            added = upsert(connection, grant_requests).values(request=request, **row)
            connection.execute(added.on_conflict_do_update(index_elements=["request"], set_=row))
            return saved, ended

        return await self._run_and_evict(work)

    async def update_grant(
        self, grant_id: str, decide: Callable[[Grant], GrantUpdate | None], *, needs_secret: bool
    ) -> GrantUpdate | None:
        """Locks the grant and applies the update that `decide` returns. None if there is none, or the grant ended."""

        def work(connection: Connection) -> tuple[GrantUpdate | None, list[str]]:
            grant = self.lock(connection, grant_id)
            new = grant and decide(grant)
            if not grant or not new:
                return None, []
            # Earlier access tokens hold the scopes that the grant is losing.
            ended = [] if new.grant.scope == grant.scope else _delete_access_tokens(connection, [grant_id])
            connection.execute(update(grants).where(grants.c.id == grant_id).values(asdict(new.grant)))
            connection.execute(insert(tokens), list(map(asdict, new.tokens)))
            if needs_secret:
                _mark_confidential(connection, new.grant)
            if new.app_answered:
                connection.execute(delete(app_failures).where(app_failures.c.grant_id == grant_id))
            return new, ended

        return await self._run_and_evict(work)

    async def failing_since(self, grant_id: str) -> float:
        """Returns when the app began to fail during this grant's refreshes. The first failure stores the time."""

        def work(connection: Connection) -> float:
            now = time.time()
            if not (grant := self.lock(connection, grant_id)):
                return now
            added = upsert(connection, app_failures).values(grant_id=grant_id, since=now, expires_at=grant.ends_at)
            connection.execute(added.on_conflict_do_nothing())
            since = select(app_failures.c.since).where(app_failures.c.grant_id == grant_id)
            return float(connection.execute(since).scalar_one())

        return await self.database.run(work)

    async def end(self, grant_id: str, subject: str) -> Grant | None:
        """Ends one of a user's grants, and returns it. Returns None if the user has no such live grant."""
        matching = (grants.c.id == grant_id, grants.c.subject == subject)
        return next(iter(await self._run_and_evict(lambda connection: self._end(connection, *matching))), None)

    async def end_all(self, subject: str, client_id: str | None) -> list[Grant]:
        """Ends a user's grants, or only those for one client, and returns them. Also stores a revocation."""

        def work(connection: Connection) -> tuple[list[Grant], list[str]]:
            connection.execute(update(about).values(revocations=about.c.revocations + 1))
            # Kept for longer than a sign-in lasts, since the workers' clocks may differ.
            row = {"resource": self.resource, "subject": subject, "expires_at": time.time() + 6 * SIGN_IN_SECONDS}
            connection.execute(insert(revocations).values(number=_count_revocations(connection), **row))
            to_client = [] if client_id is None else [grants.c.client_id == client_id]
            return self._end(connection, grants.c.subject == subject, *to_client)

        return await self._run_and_evict(work)

    async def revocations(self) -> int:
        """The count of all revocations so far. For `was_revoked`, read it before the app identifies the user."""
        return await self.database.read(_count_revocations)

    async def was_revoked(self, subject: str, *, since: int) -> bool:
        """Whether this user was revoked after `revocations` gave this count."""
        return await self.database.read(lambda connection: self._was_revoked(connection, subject, since))

    def live_grants(self, connection: Connection, *conditions: ColumnElement[bool]) -> list[Grant]:
        """This resource's live grants that meet the conditions, newest first."""
        query = select(grants).where(*self._live(), *conditions).order_by(grants.c.created_at.desc())
        return [Grant(**row._asdict()) for row in connection.execute(query)]

    def lock(self, connection: Connection, grant_id: str) -> Grant | None:
        """Locks a grant until the transaction ends, and returns it. None if it has ended or is another resource's."""
        # An UPDATE, because SQLite has no SELECT FOR UPDATE.
        connection.execute(update(grants).where(grants.c.id == grant_id).values(generation=grants.c.generation))
        return next(iter(self.live_grants(connection, grants.c.id == grant_id)), None)

    def _live(self) -> tuple[ColumnElement[bool], ...]:
        return grants.c.resource == self.resource, grants.c.expires_at > time.time()

    def _was_revoked(self, connection: Connection, subject: str, since: int) -> bool:
        by_user = (revocations.c.resource == self.resource, revocations.c.subject == subject)
        return connection.execute(select(revocations).where(*by_user, revocations.c.number > since)).first() is not None

    def _end(self, connection: Connection, *conditions: ColumnElement[bool]) -> tuple[list[Grant], list[str]]:
        rows = connection.execute(delete(grants).where(*self._live(), *conditions).returning(grants))
        ended = [Grant(**row._asdict()) for row in rows]
        ids = [grant.id for grant in ended]
        access = _delete_access_tokens(connection, ids)
        _delete_dependents(connection, ids)
        return ended, access

    async def _run_and_evict(self, work: Callable[[Connection], tuple[T, list[str]]]) -> T:
        """Runs `work`, which also returns the hashes of deleted access tokens, and evicts those from the cache."""
        result, ended = await self.database.run(work)
        self.database.evictions += bool(ended)
        for hashed in ended:
            self.database.access_tokens.drop(hashed)
        return result


def _grant_id_of(request: str) -> Select[Any]:
    return select(grant_requests.c.grant_id).where(grant_requests.c.request == request)


def _update_consent(connection: Connection, earlier: Grant, latest: Grant) -> tuple[SavedConsent, list[str]]:
    """Applies a later consent to a locked grant. Also returns the hashes of the access tokens that this deleted."""
    # A client that has tokens keeps its refresh token, which gets the new scopes.
    updated = replace(earlier, scope=latest.scope) if earlier.is_redeemed else replace(latest, id=earlier.id)
    connection.execute(update(grants).where(grants.c.id == earlier.id).values(asdict(updated)))
    if updated.scope == earlier.scope:
        # Earlier codes stay valid: after a double click, the browser may follow either response.
        return SavedConsent(updated, is_change=False), []
    if not earlier.is_redeemed:
        connection.execute(delete(tokens).where(tokens.c.grant_id == earlier.id))
    return SavedConsent(updated, is_change=True), _delete_access_tokens(connection, [earlier.id])


def _mark_confidential(connection: Connection, grant: Grant) -> None:
    added = upsert(connection, confidential_grants).values(grant_id=grant.id, expires_at=grant.ends_at)
    connection.execute(added.on_conflict_do_update(index_elements=["grant_id"], set_={"expires_at": grant.ends_at}))


def _count_revocations(connection: Connection) -> int:
    return int(connection.execute(select(about.c.revocations)).scalar_one())


def _delete_access_tokens(connection: Connection, grant_ids: Collection[str]) -> list[str]:
    matching = delete(tokens).where(tokens.c.grant_id.in_(grant_ids), tokens.c.kind == "access")
    return list(connection.execute(matching.returning(tokens.c.hash)).scalars())


def _delete_dependents(connection: Connection, grant_ids: Collection[str]) -> None:
    for table in metadata.tables.values():
        if table.info.get("ends_with_grant"):
            connection.execute(delete(table).where(table.c.grant_id.in_(grant_ids)))


def _grant_info(row: Row[Any]) -> GrantInfo:
    return GrantInfo(
        id=row.id,
        subject=row.subject,
        client_id=row.client_id,
        client_name=row.client_name,
        scopes=frozenset(row.scope.split()),
        created_at=as_datetime(row.created_at),
        last_used_at=None if row.at is None else as_datetime(row.at),
        ends_at=as_datetime(row.ends_at),
    )


def audit_grant_end(grant: Grant, cause: str) -> None:
    """Writes the audit record of a grant that has ended."""
    who = {"subject": grant.subject, "client": grant.client_id, "client_name": grant.client_name}
    audit_event("grant_ended", **who, grant=grant.id, cause=cause)
