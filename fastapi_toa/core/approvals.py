"""Confirmation questions, and the store interface that they need. It keeps `tools/` and `signin/` independent."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .caller import Bearer

# How long a question waits for an answer, and how long the answer stays valid.
APPROVAL_SECONDS = 600


class PreviewRow(NamedTuple):
    """One field of the record that a call affects."""

    label: str
    value: str
    # The current value, if an edit changes the field.
    before: str | None = None


@dataclass(frozen=True)
class Question:
    """One call as the user sees it. Control characters in the texts are escaped, but markup is not."""

    tool: str
    text: str = field(repr=False)
    # Pairs of name and value.
    arguments: tuple[tuple[str, str], ...] = field(repr=False)
    # What an approval covers. Only calls that make the same request have the same digest.
    digest: str
    # What a denial covers. Other spellings of the same request also have this digest.
    denial_digest: str = ""
    title: str = ""
    # The preview of the record.
    rows: tuple[PreviewRow, ...] = field(default=(), repr=False)
    # A sentence about the preview, such as that the record could not be read.
    note: str = ""


class ApprovalStatus(NamedTuple):
    """The state of a question."""

    state: Literal["unasked", "pending", "allowed", "denied"]
    # The page where the user decides, while the question is pending.
    url: str = ""


class Approvals(Protocol):
    """Stores questions and their answers. Each method may raise a Problem, such as 503 while the store is down."""

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        """Returns the user's decision on this call under this grant. `allowed` is returned once, across all workers.

        A new question is stored, and is then `pending`. Without `create` it is not stored, and is `unasked`.
        """

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        """Marks a nonce as used. Returns False if any worker already used it within `APPROVAL_SECONDS`."""
