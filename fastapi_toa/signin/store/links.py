"""Stores file links and the tool calls that wait for them. A call is encrypted, and is deleted with its grant."""

import re
import secrets
import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, delete, insert, select, update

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


class StoredLinks:
    """Implements `FileLinks` for one resource. `page_url` is the URL of the page that opens a link."""

    def __init__(self, store: Store, keys: SecretKeys, page_url: str) -> None:
        self._store = store
        self._sealer = Sealer(keys, "file link")
        self._page_url = page_url

    async def add(self, bearer: Bearer, call: FileCall) -> FileLink:
        grant_id, stored = str(bearer.grant), asdict(call)
        if len(jsontext.encode(stored)) > MAX_CALL_BYTES:
            detail = (
                f"The arguments exceed the {MAX_CALL_BYTES} bytes that a file link can store. Omit all of the files."
            )
            raise Problem(413, detail, code="request_too_large")
        row = {"id": secrets.token_hex(16), "grant_id": grant_id, "call": self._sealer.seal(stored), "result": ""}

        def work(connection: Connection) -> None:
            if not self._store.lock(connection, grant_id):
                raise invalid_token("was revoked")
            idle = select(file_links.c.id).where(file_links.c.grant_id == grant_id, file_links.c.state != "running")
            oldest = idle.order_by(file_links.c.expires_at.desc()).offset(MAX_LINKS - 1)
            connection.execute(delete(file_links).where(file_links.c.id.in_(oldest)))
            connection.execute(insert(file_links).values(**row, state="pending", expires_at=_new_expiry()))

        await self._store.database.run(work)
        return FileLink(row["id"], self._url_of(row["id"]), "pending", call)

    async def find(self, bearer: Bearer, link_id: str) -> FileLink | None:
        found = await self.open(link_id)
        return found[0] if found and found[1].id == bearer.grant else None

    async def open(self, link_id: str) -> tuple[FileLink, Grant] | None:
        """Returns a link and its grant, or None if the link has expired or the grant has ended."""

        def work(connection: Connection) -> tuple[FileLink, Grant] | None:
            live = select(file_links).where(file_links.c.id == link_id, file_links.c.expires_at > time.time())
            row = connection.execute(live).first()
            found = row and self._store.live_grants(connection, grants.c.id == row.grant_id)
            if not row or not found or not (call := self._sealer.open(row.call, seconds=None)):
                return None
            result = _load_result(self._sealer.open(row.result, seconds=None)) if row.result else None
            return FileLink(row.id, self._url_of(row.id), row.state, _load_call(call), result), found[0]

        return await self._store.database.read(work) if _ID.fullmatch(link_id) else None

    async def move(self, link: FileLink, old: LinkState, new: LinkState, result: CallResult | None = None) -> bool:
        """Changes a link's state and renews its expiry. If several workers try, only one gets True."""
        values = {"state": new, "result": self._sealer.seal(_dump_result(result)) if result else ""}

        def work(connection: Connection) -> bool:
            # Store the result even if the link expired while the call was running.
            is_live = () if old == "running" else (file_links.c.expires_at > time.time(),)
            statement = update(file_links).where(file_links.c.id == link.id, file_links.c.state == old, *is_live)
            return bool(connection.execute(statement.values(**values, expires_at=_new_expiry())).rowcount)

        return await self._store.database.run(work)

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
