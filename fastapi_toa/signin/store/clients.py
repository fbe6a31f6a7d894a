"""Registered clients, each known only at the resource where it registered.

Anyone can register, so the store keeps a limited number of clients that never had a grant, across all resources.
"""

import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, or_, select

from .grants import Store
from .tables import client_resources, clients, grants, upsert

MAX_UNUSED_CLIENTS = 5000
UNUSED_CLIENT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Registration:
    """The metadata that a client sent when it registered, and the id that it was given."""

    id: str
    name: str
    redirect_uris: list[str]


async def add_client(store: Store, client: Registration) -> None:
    """Stores a new client. Without a grant, the client expires, or is evicted by newer registrations."""

    def work(connection: Connection) -> None:
        expires_at = time.time() + UNUSED_CLIENT_SECONDS
        added = insert(clients).values(**_row(client), expires_at=expires_at)
        number = connection.execute(added.returning(clients.c.number)).scalar_one()
        connection.execute(
            insert(client_resources).values(client_id=client.id, resource=store.resource, expires_at=expires_at)
        )
        oldest = select(clients.c.number).where(
            clients.c.number <= number - MAX_UNUSED_CLIENTS, clients.c.expires_at.is_not(None)
        )
        dropped = delete(clients).where(clients.c.number.in_(oldest.with_for_update(skip_locked=True)))
        if ids := connection.execute(dropped.returning(clients.c.id)).scalars().all():
            connection.execute(delete(client_resources).where(client_resources.c.client_id.in_(ids)))

    await store.database.run(work)


async def keep_client(store: Store, client: Registration) -> None:
    """Stores a client permanently, even if newer registrations evicted it while the user was on the consent page."""

    def work(connection: Connection) -> None:
        resource_row = {"client_id": client.id, "resource": store.resource}
        for table, row, key in ((clients, _row(client), ["id"]), (client_resources, resource_row, list(resource_row))):
            added = upsert(connection, table).values(row)
            connection.execute(added.on_conflict_do_update(index_elements=key, set_={"expires_at": None}))

    await store.database.run(work)


async def find_client(store: Store, client_id: str, *, registration_is_open: bool) -> Registration | None:
    """The client with this id, if it is registered at the store's resource."""
    if not (client_id.isascii() and client_id.isalnum()):
        return None

    def work(connection: Connection) -> Registration | None:
        is_live = or_(clients.c.expires_at.is_(None), clients.c.expires_at > time.time())
        if not (row := connection.execute(select(clients).where(clients.c.id == client_id, is_live)).first()):
            return None
        registered_at = select(client_resources.c.resource).where(client_resources.c.client_id == client_id)
        if resources := connection.scalars(registered_at).all():
            is_registered = store.resource in resources
        else:
            # Release 0.2.0 stored no resource, and this client had no grant from which to migrate one. Accept it where
            # it could register anyway, or if it once had a grant and no other resource uses the database.
            is_registered = registration_is_open or (
                row.expires_at is None and not _is_shared(connection, store.resource)
            )
        return Registration(row.id, row.name, row.redirect_uris.split()) if is_registered else None

    return await store.database.read(work)


def _is_shared(connection: Connection, resource: str) -> bool:
    """Whether the database holds clients or grants of any other resource."""
    others: list[ColumnElement[bool]] = [exists().where(t.c.resource != resource) for t in (client_resources, grants)]
    return bool(connection.scalar(select(or_(*others))))


def _row(client: Registration) -> dict[str, str]:
    return {"id": client.id, "name": client.name, "redirect_uris": " ".join(client.redirect_uris)}
