"""The store's tables, and the code that creates and migrates them.

Users' databases contain these table and column names, so do not change them. To store something new, declare a table
on `metadata`, in any module. It is created at first use, and swept if it has an `expiry()` column. The sweep can lag,
so queries must also check the expiry.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    exists,
    insert,
    inspect,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.schema import CreateSchema

FORMAT = 1
# The key of a PostgreSQL advisory lock: "toa_sign" as a number.
_CREATION_LOCK = 0x746F615F7369676E
# For `Table(info=...)`: these rows are deleted when the grant in their `grant_id` is ended.
ENDS_WITH_GRANT = {"ends_with_grant": True}

metadata = MetaData()


class NewerFormatError(Exception):
    """A later release has written to this store."""


def texts(*names: str, index: bool = False) -> list[Column[str]]:
    """Text columns that may not be null."""
    return [Column(name, Text, nullable=False, index=index) for name in names]


def expiry(*, nullable: bool = False) -> Column[float]:
    """The column that says when a row may be swept. Like every time in the store, it is a Unix timestamp."""
    return Column("expires_at", Double, nullable=nullable, index=True)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that supports ON CONFLICT."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


# Has one row. `revocations` is a counter, which orders a sign-in and a revocation without comparing clocks.
about = Table(
    "toa_store",
    metadata,
    Column("format", Integer, primary_key=True, autoincrement=False),
    Column("revocations", BigInteger, nullable=False),
)
# Registered clients. A client that has had a grant does not expire. If it has a secret, `id` is the secret's SHA-256.
clients = Table(
    "toa_clients",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    *texts("name", "redirect_uris"),
    expiry(nullable=True),
)
# `generation` is 0 until the code is redeemed. After that, it is the generation of the newest refresh token.
grants = Table(
    "toa_grants",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("subject", index=True),
    *texts("resource", "client_id", "client_name", "redirect_uri", "code_challenge", "scope"),
    Column("is_verified", Boolean, nullable=False),
    Column("auth_time", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("rotated_at", Double, nullable=False),
    *texts("salt"),
    expiry(),
)
# Codes, access tokens and refresh tokens, each as its SHA-256.
tokens = Table(
    "toa_tokens",
    metadata,
    Column("hash", Text, primary_key=True),
    *texts("grant_id", index=True),
    *texts("kind", "scope"),
    Column("generation", Integer, nullable=False),
    Column("issued_at", BigInteger, nullable=False),
    expiry(),
    info=ENDS_WITH_GRANT,
)
revocations = Table(
    "toa_revocations",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    *texts("resource", "subject"),
    expiry(),
)
# `question` is encrypted and the digests are keyed, so the store does not reveal a call's arguments.
# `digest` is required by the format, but is not read.
approvals = Table(
    "toa_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("grant_id", index=True),
    *texts("digest", "question", "state"),
    expiry(),
    info=ENDS_WITH_GRANT,
)
# One row for each approval, except those of release 0.2.0. A call is matched by these two keyed digests.
# `preview` is encrypted.
approval_details = Table(
    "toa_approval_details",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("grant_id", index=True),
    *texts("request_digest", "denial_digest", "preview"),
    expiry(),
    info=ENDS_WITH_GRANT,
)
# What became of each approval. It outlives the approval and its grant. `summary` is encrypted, and `endings` is JSON.
approval_history = Table(
    "toa_approval_history",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("resource", "subject", "summary", "state"),
    Column("at", Double, nullable=False),
    Column("endings", Text),
    Column("next_id", Text),
    expiry(),
    Index("ix_toa_approval_history_user", "resource", "subject", "at"),
)
nonces = Table("toa_nonces", metadata, Column("hash", Text, primary_key=True), expiry())
# The resources at which a client is registered.
client_resources = Table(
    "toa_client_resources",
    metadata,
    Column("client_id", Text, primary_key=True),
    Column("resource", Text, primary_key=True),
    expiry(nullable=True),
)
# The grants that have had a code or a token while their client had a secret. They never work without a secret.
confidential_grants = Table(
    "toa_confidential_grants",
    metadata,
    Column("grant_id", Text, primary_key=True),
    expiry(),
    info=ENDS_WITH_GRANT,
)
# When the app began to fail during a grant's refreshes.
app_failures = Table(
    "toa_app_failures",
    metadata,
    Column("grant_id", Text, primary_key=True),
    Column("since", Double, nullable=False),
    expiry(),
    info=ENDS_WITH_GRANT,
)
# Written without the grant's lock, so a row is left to expire when its grant is ended.
last_uses = Table(
    "toa_last_uses",
    metadata,
    Column("grant_id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    expiry(),
)
# `fields` is a JSON array. One worker's ids ascend, which orders entries of the same instant.
activity = Table(
    "toa_activity",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    *texts("resource", "subject", "grant_id", "client_name", "tool", "title", "fields", "outcome"),
    Column("method", Text),
    Column("path", Text),
    expiry(),
    Index("ix_toa_activity_person", "resource", "subject", "at", "id"),
    Index("ix_toa_activity_resource", "resource", "at", "id"),
)
# One row for each entry of activity, except those of release 0.3.0. `labels` is a JSON array. `record` is encrypted.
activity_details = Table(
    "toa_activity_details",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("state", "labels", "about", "record"),
    Column("status", Integer),
    expiry(),
)
# The writes that have been running for a second, and the slow writes that have ended. `digest` is keyed.
# `endings` is JSON, and is null while the write is running.
slow_writes = Table(
    "toa_slow_writes",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("tool"),
    *texts("digest", index=True),
    Column("started_at", Double, nullable=False),
    Column("endings", Text),
    expiry(),
)


# Release 0.2.0 did not store where a client registered. The client's grants tell.
_UNMIGRATED_CLIENTS = (
    select(grants.c.client_id, grants.c.resource)
    .join(clients, clients.c.id == grants.c.client_id)
    .where(~exists().where(client_resources.c.client_id == grants.c.client_id))
    .distinct()
)


def prepare(connection: Connection, schema: str | None = None) -> None:
    """Creates the missing tables, in the PostgreSQL schema if one is named, and migrates the rows of older releases.

    Workers that start together take turns. Raises NewerFormatError, and changes nothing, if the format is unknown.
    """
    if not _missing_tables(connection) and not connection.execute(_UNMIGRATED_CLIENTS.limit(1)).first():
        return
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
    missing = _missing_tables(connection)
    if schema and about in missing and not inspect(connection).has_schema(schema):
        connection.execute(CreateSchema(schema))
    metadata.create_all(connection, missing, checkfirst=False)
    if about in missing:
        connection.execute(insert(about).values(format=FORMAT, revocations=0))
    migration = upsert(connection, client_resources).from_select(["client_id", "resource"], _UNMIGRATED_CLIENTS)
    connection.execute(migration.on_conflict_do_nothing())


def _missing_tables(connection: Connection) -> list[Table]:
    present = inspect(connection).get_table_names()
    if about.name in present and (found := connection.execute(select(about.c.format)).scalar_one()) != FORMAT:
        raise NewerFormatError(
            f"The sign-in store has format {found}, and this release reads format {FORMAT}. "
            "Upgrade fastapi-toa, or give SignIn another store."
        )
    return [table for name, table in metadata.tables.items() if name not in present]


def lock_store(connection: Connection) -> None:
    """Locks the row of `toa_store` until this transaction ends, with a write that changes nothing."""
    connection.execute(about.update().values(revocations=about.c.revocations))
