"""Stores file links and the tool calls that wait for them.

A call is encrypted, and is deleted when its link expires or its grant ends. The link's receipt outlives it.
"""

import re
import secrets
import time
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Table, Text, delete, insert, select, update

from ...core import jsontext
from ...core.approvals import APPROVAL_SECONDS, Question
from ...core.caller import Bearer
from ...core.problems import Problem
from ...core.sealing import Sealer, SecretKeys
from ...oauth.claims import invalid_token
from ...tools.catalog.uploads import FileArgument
from ...tools.files.links import FileCall, FileLink, LinkState
from ...tools.result.outcome import CallResult, FileInfo
from .grants import Grant, Store
from .receipts import Outcome, Receipt, Receipts, first_receipt
from .tables import ENDS_WITH_GRANT, expiry, grants, metadata, texts

file_links = Table(
    "toa_file_links",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("grant_id", index=True),
    *texts("state", "call", "result"),
    expiry(),
    info=ENDS_WITH_GRANT,
)

# The limit for one grant. A new link beyond it replaces the oldest link.
MAX_LINKS = 100
MAX_CALL_BYTES = 256 * 1024
_ID = re.compile("[0-9a-f]{32}")
# The state of an upload's link for each outcome. A link is pending again after a refusal, since nothing was changed.
_STATES: dict[Outcome, LinkState] = {
    "unused": "pending",
    "refused": "pending",
    "started": "running",
    "ran": "done",
    "unknown": "done",
    "declined": "denied",
}


class LiveLink(NamedTuple):
    """A link that has not expired, and whose grant has not ended."""

    link: FileLink
    grant: Grant
    expires_at: float


class StoredLinks:
    """Implements `FileLinks` for one resource. `page_url` is the URL of the page that opens a link."""

    def __init__(self, store: Store, keys: SecretKeys, page_url: str) -> None:
        self._store = store
        self._sealer = Sealer(keys, "file link")
        self._receipts = Receipts(store.resource, keys)
        self._page_url = page_url

    async def add(self, bearer: Bearer, call: FileCall) -> FileLink:
        grant_id, stored = str(bearer.grant), asdict(call)
        if len(jsontext.encode(stored)) > MAX_CALL_BYTES:
            detail = (
                f"The arguments exceed the {MAX_CALL_BYTES} bytes that a file link can store. Omit all of the files."
            )
            raise Problem(413, detail, code="request_too_large")
        row = {"id": secrets.token_hex(16), "grant_id": grant_id, "call": self._sealer.seal(stored), "result": ""}
        link = FileLink(row["id"], self._url_of(row["id"]), "pending", call)

        def work(connection: Connection) -> None:
            if not (grant := self._store.lock(connection, grant_id)):
                raise invalid_token("was revoked")
            idle = select(file_links.c.id).where(file_links.c.grant_id == grant_id, file_links.c.state != "running")
            oldest = idle.order_by(file_links.c.expires_at.desc()).offset(MAX_LINKS - 1)
            connection.execute(delete(file_links).where(file_links.c.id.in_(oldest)))
            connection.execute(insert(file_links).values(**row, state="pending", expires_at=_new_expiry()))
            self._receipts.add(connection, first_receipt(link, grant, time.time()))

        await self._store.database.run(work)
        return link

    async def find(self, bearer: Bearer, link_id: str) -> FileLink | None:
        if not _ID.fullmatch(link_id):
            return None
        live = await self._store.database.read(lambda connection: self._read_live(connection, link_id))
        return live.link if live and live.grant.id == bearer.grant else None

    async def open(self, link_id: str) -> tuple[Receipt, LiveLink | None] | None:
        """Returns a link's receipt, and the link itself while it is live. None if nothing is known of this id."""

        def work(connection: Connection) -> tuple[Receipt, LiveLink | None] | None:
            live, receipt = self._read_live(connection, link_id), self._receipts.read(connection, link_id)
            if live and not receipt:
                # Release 0.3.0 stored no receipts.
                receipt = first_receipt(live.link, live.grant, live.expires_at - APPROVAL_SECONDS)
            return (receipt, live) if receipt else None

        return await self._store.database.read(work) if _ID.fullmatch(link_id) else None

    async def claim(self, receipt: Receipt) -> bool:
        """Starts or declines the upload of a live, pending link. If several workers try, only one gets True."""

        def work(connection: Connection) -> bool:
            is_live = file_links.c.expires_at > time.time()
            is_claimed = self._move(connection, receipt, None, file_links.c.state == "pending", is_live)
            if is_claimed:
                self._receipts.write(connection, receipt)
            return is_claimed

        return await self._store.database.run(work)

    async def finish(self, receipt: Receipt, result: CallResult | None, new_call: FileCall | None = None) -> None:
        """Stores the outcome of a claimed upload, even if the link expired or its grant ended while the call ran.

        `new_call` replaces the link's call, to ask the user again about a record that has changed.
        """

        def work(connection: Connection) -> None:
            if new_call:
                sealed = self._sealer.seal(asdict(new_call))
                connection.execute(update(file_links).where(file_links.c.id == receipt.id).values(call=sealed))
            self._move(connection, receipt, result, file_links.c.state == "running")
            self._receipts.write(connection, receipt)

        await self._store.database.run(work)

    async def note_download(self, receipt: Receipt) -> None:
        """Stores how a download stands. The link stays as it is, since a download may be repeated."""
        await self._store.database.run(lambda connection: self._receipts.write(connection, receipt))

    def _move(
        self, connection: Connection, receipt: Receipt, result: CallResult | None, *conditions: ColumnElement[bool]
    ) -> bool:
        """Gives a link the state for its receipt's outcome, and renews its expiry. Returns whether a link matched."""
        sealed = self._sealer.seal(_dump_result(result)) if result else ""
        statement = update(file_links).where(file_links.c.id == receipt.id, *conditions)
        values = {"state": _STATES[receipt.outcome], "result": sealed, "expires_at": _new_expiry()}
        return bool(connection.execute(statement.values(values)).rowcount)

    def _read_live(self, connection: Connection, link_id: str) -> LiveLink | None:
        live = select(file_links).where(file_links.c.id == link_id, file_links.c.expires_at > time.time())
        row = connection.execute(live).first()
        found = row and self._store.live_grants(connection, grants.c.id == row.grant_id)
        if not row or not found or not (call := self._sealer.open(row.call, seconds=None)):
            return None
        result = _load_result(self._sealer.open(row.result, seconds=None)) if row.result else None
        link = FileLink(row.id, self._url_of(row.id), row.state, _load_call(call), result)
        return LiveLink(link, found[0], row.expires_at)

    def _url_of(self, link_id: str) -> str:
        return f"{self._page_url}?id={link_id}"


def _new_expiry() -> float:
    return time.time() + APPROVAL_SECONDS


def _load_call(stored: dict[str, Any]) -> FileCall:
    # The keys are part of the store's format. Read each by name, because a stored call may have further keys.
    return FileCall(
        tool=stored["tool"],
        address=stored["address"],
        arguments=stored["arguments"],
        beside=stored["beside"],
        scope=stored["scope"],
        headers=stored["headers"],
        question=Question.from_stored(stored["question"]),
        files=[FileArgument(*file) for file in stored["files"]],
        download=stored["download"] and FileInfo(*stored["download"]),
    )


def _dump_result(result: CallResult) -> list[Any]:
    structured = result.structured and result.structured.decode()
    return [result.content, structured, result.status, result.problem and result.problem.document]


def _load_result(stored: list[Any]) -> CallResult:
    content, structured, status, problem = stored
    return CallResult(
        content, structured and structured.encode(), status, (), problem and Problem(status, members=problem)
    )
