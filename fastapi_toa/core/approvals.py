"""Confirmation questions, and the store interface that they need. It keeps `tools/` and `signin/` independent."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Protocol, Self, TypedDict

from .audit import Ending
from .caller import Bearer

# How long a question waits for an answer, and how long the answer stays valid.
APPROVAL_SECONDS = 600

_TIME_WITH_ZONE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)")


class PreviewRow(NamedTuple):
    """One field of the record that a call affects."""

    label: str
    value: str
    # The earlier value, if the row shows a change.
    before: str | None = None


class Snapshot(TypedDict):
    """What a preview showed of one record. It is plain JSON, since it is sealed and stored."""

    # Each field's label, text and digest, by its location. None if the record could not be read.
    fields: dict[str, list[str]] | None
    # The text for a field that is not among `fields`.
    missing: str
    # The fields that were shown, if those were not all.
    shown: list[str] | None
    # The fields whose further changes the user accepts with a yes.
    covered: list[str]


@dataclass(frozen=True)
class Question:
    """One call as the user sees it. Control characters in the texts are escaped, but markup is not."""

    tool: str
    text: str = field(repr=False)
    # Pairs of label and value, and then the defaults that apply.
    arguments: tuple[tuple[str, str], ...] = field(repr=False)
    # What an approval covers. Only calls that make the same request have the same digest.
    digest: str
    # What a denial covers. Other spellings of the same request also have this digest.
    denial_digest: str = ""
    # A digest of only the model's arguments, by which an approval that release 0.2.0 stored is matched.
    arguments_digest: str = ""
    title: str = ""
    # The preview of the record.
    rows: tuple[PreviewRow, ...] = field(default=(), repr=False)
    # A sentence about the preview, such as that the record could not be read.
    note: str = ""
    record_name: str = field(default="", repr=False)
    # For a list of calls: the record's name, or else the question, of each.
    entry_names: Sequence[str] = field(default=(), repr=False)
    # One for each previewed record.
    snapshots: Sequence[Snapshot] = field(default=(), repr=False)
    # If the user is asked again: why, and what has changed since the earlier question.
    warning: str = field(default="", repr=False)
    differences: tuple[PreviewRow, ...] = field(default=(), repr=False)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """The reverse of `asdict`. A question from an earlier release has fewer fields."""
        values = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        values["arguments"] = tuple(map(tuple, values["arguments"]))
        for name in ("rows", "differences"):
            values[name] = tuple(PreviewRow(*row) for row in values.get(name, ()))
        return cls(**values)

    @staticmethod
    def time_in(text: str) -> datetime | None:
        """The time that a shown value spells, in UTC. None unless the value is an ISO 8601 time with a zone."""
        with suppress(ValueError, OverflowError):
            if _TIME_WITH_ZONE.fullmatch(text):
                return datetime.fromisoformat(text).astimezone(UTC)
        return None


class ApprovalStatus(NamedTuple):
    """The state of a question."""

    state: Literal["unasked", "pending", "allowed", "denied"]
    # The page where the user decides, while the question is pending.
    url: str = ""
    # If the call is allowed: the approval's id, and what the user was shown.
    id: str = ""
    snapshots: Sequence[Snapshot] = ()


class Approvals(Protocol):
    """Stores questions and their answers. Each async method may raise a Problem, such as 503 in an outage."""

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        """Returns the user's decision on this call under this grant. `allowed` is returned once, across all workers.

        A new question is stored, and is then `pending`. Without `create` it is not stored, and is `unasked`.
        """

    async def ask_again(self, bearer: Bearer, question: Question, earlier_id: str) -> ApprovalStatus:
        """Stores a question in place of an approval that could not be used, since its record had changed."""

    def settle(self, bearer: Bearer, approval_id: str, endings: Sequence[Ending], record_name: str | None) -> None:
        """Notes how an allowed call ended, and its record's name at that time, for its page. It does no I/O."""

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        """Marks a nonce as used. Returns False if any worker already used it within `APPROVAL_SECONDS`."""
