"""The results of `SignIn.grants` and `SignIn.activity`. This module does not import SQLAlchemy."""

from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True, kw_only=True)
class GrantInfo:
    """A live grant: the access that a user gave a client. `last_used_at` is None until the first request."""

    id: str
    subject: str
    client_id: str
    client_name: str
    scopes: frozenset[str]
    created_at: datetime
    last_used_at: datetime | None
    ends_at: datetime


@dataclass(frozen=True, kw_only=True)
class ActivityEntry:
    """One call of a writing tool, under the grant with the id `grant`.

    `fields` are the names of the arguments, never their values. A tool with no route has no `method` or `path`.
    """

    at: datetime
    subject: str
    grant: str
    client_name: str
    tool: str
    title: str
    method: str | None
    path: str | None
    fields: tuple[str, ...]
    outcome: str
    # The rest is for showing to a user. `state` is done, refused, failed, unsent, or started while it has no result.
    state: str
    # Our sentence on why the call was refused or failed.
    reason: str | None
    # `fields` in words, the path's variables in words, and the record's name if the call read it.
    labels: tuple[str, ...]
    about: str
    record: str | None


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
