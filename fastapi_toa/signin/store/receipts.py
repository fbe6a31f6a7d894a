"""A receipt says what came of a file link. It is kept as long as activity is, also after its grant has ended.

A receipt has only what its page shows: no arguments, no preview, and nothing of the app's response.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from sqlalchemy import Column, Connection, Double, Table, Text, delete, select

from ...core.sealing import Sealer, SecretKeys
from ...tools.files.links import FileLink
from ...tools.result.outcome import CallResult
from ..forms import display_text
from .activity_rows import RETENTION_SECONDS
from .grants import Grant
from .tables import expiry, metadata, texts, upsert

# "refused" means that nothing was changed or sent. "unknown" means that the call failed, and may have had an effect.
Outcome = Literal["unused", "declined", "started", "ran", "refused", "unknown"]

# `details` is encrypted.
file_receipts = Table(
    "toa_file_receipts",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("subject", index=True),
    *texts("resource", "outcome", "details"),
    Column("at", Double, nullable=False),
    expiry(),
)

# The limit for one user. An agent can make any number of links, but only the user can use a link.
MAX_UNUSED_RECEIPTS = 1000
# A call that has had no outcome for this long may have ended with its worker.
OVERDUE_SECONDS = 120
# The codes of our errors about a response, which mean that the route itself succeeded.
_CODES_AFTER_SUCCESS = ("result_too_large", "unreadable_result")


@dataclass(frozen=True, kw_only=True, repr=False)
class Receipt:
    """What came of a file link, and when. The names of the fields are stored."""

    id: str
    subject: str
    outcome: Outcome
    at: float
    is_upload: bool
    client_name: str
    # The tool's title, and the name of the record that the call is about.
    title: str
    record: str
    filenames: Sequence[str] = ()
    # A short hash of the uploaded files, which tells a double click from an upload of other files.
    fingerprint: str = ""
    # The status of a call that failed.
    status: int | None = None

    def then(self, outcome: Outcome, *, status: int | None = None, **changes: Any) -> Self:
        """Returns the receipt for this outcome, as of now."""
        return replace(self, outcome=outcome, at=time.time(), status=status, **changes)

    @property
    def allows_use(self) -> bool:
        """Whether the link may be used, if it is still live."""
        return not self.is_upload or self.outcome in ("unused", "refused")

    @property
    def is_running(self) -> bool:
        return self.outcome == "started" and time.time() - self.at < OVERDUE_SECONDS


def upload_outcome_of(result: CallResult) -> Outcome:
    """Whether the app took an upload. Only an answer that is clearly a refusal counts as one."""
    status, problem = result.status, result.problem
    if problem is None or status < 300 or problem.code in _CODES_AFTER_SUCCESS:
        return "ran"
    return "unknown" if problem.may_have_written else "refused"


def first_receipt(link: FileLink, grant: Grant, at: float) -> Receipt:
    """The receipt for a link that has none: a new link, or a link in any state that an earlier release stored."""
    call, result = link.call, link.result
    unfinished: dict[str, Outcome] = {"pending": "unused", "running": "started", "denied": "declined"}
    filename = call.download and call.download.filename
    return Receipt(
        id=link.id,
        subject=grant.subject,
        outcome=upload_outcome_of(result) if result else unfinished.get(link.state, "unknown"),
        at=at,
        is_upload=call.download is None,
        client_name=grant.client_name,
        title=call.question.title,
        record=display_text(call.question.record_name),
        filenames=[display_text(filename)] if filename else [],
        status=result.status if result and result.problem else None,
    )


class Receipts:
    """Reads and writes one resource's receipts, inside the caller's transaction."""

    def __init__(self, resource: str, keys: SecretKeys) -> None:
        self._resource = resource
        self._sealer = Sealer(keys, "file receipt")

    def read(self, connection: Connection, link_id: str) -> Receipt | None:
        columns = file_receipts.c
        matching = (columns.id == link_id, columns.resource == self._resource, columns.expires_at > time.time())
        row = connection.execute(select(file_receipts).where(*matching)).first()
        if not row or not (details := self._sealer.open(row.details, seconds=None)):
            return None
        return Receipt(id=row.id, subject=row.subject, outcome=row.outcome, at=row.at, **details)

    def add(self, connection: Connection, receipt: Receipt) -> None:
        """Stores a new link's receipt. Beyond the limit, it replaces the user's oldest receipt of an unused link."""
        columns = file_receipts.c
        of_user = select(columns.id).where(columns.resource == self._resource, columns.subject == receipt.subject)
        oldest = of_user.where(columns.outcome == "unused").order_by(columns.at.desc()).offset(MAX_UNUSED_RECEIPTS - 1)
        connection.execute(delete(file_receipts).where(columns.id.in_(oldest)))
        self.write(connection, receipt)

    def write(self, connection: Connection, receipt: Receipt) -> None:
        """Stores a receipt. "ran" is final, so a download that is repeated and fails does not undo the first."""
        details = asdict(receipt)
        row = {name: details.pop(name) for name in ("id", "subject", "outcome", "at")}
        row |= {"resource": self._resource, "details": self._sealer.seal(details)}
        row["expires_at"] = receipt.at + RETENTION_SECONDS
        statement = upsert(connection, file_receipts).values(row)
        is_open = file_receipts.c.outcome != "ran"
        connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=row, where=is_open))
