"""A question for a person, and what a tool that asks first needs of a sign-in store.

It keeps `tools/` and `signin/` apart.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .caller import Bearer

# How long a question may wait, and how long its answer holds.
APPROVAL_SECONDS = 600


class PreviewRow(NamedTuple):
    """One field of the record that a call is about. Where an edit changes it, `before` is its present value."""

    label: str
    value: str
    before: str | None = None


@dataclass(frozen=True)
class Question:
    """One call as a person is shown it. Control characters in the texts are spelled out; markup is not escaped.

    `arguments` are pairs of name and value. `rows` are those of a preview, and `note` is a sentence about it, such as
    that the record could not be read. A yes covers one `digest`, which only calls that make the same request share.
    A no covers one `denial_digest`, which they also share with other spellings of that request.
    """

    tool: str
    text: str = field(repr=False)
    arguments: tuple[tuple[str, str], ...] = field(repr=False)
    digest: str
    denial_digest: str = ""
    title: str = ""
    rows: tuple[PreviewRow, ...] = field(default=(), repr=False)
    note: str = ""


class ApprovalStatus(NamedTuple):
    """`url` is where the person decides, while that is pending."""

    state: Literal["unasked", "pending", "allowed", "denied"]
    url: str = ""


class Approvals(Protocol):
    """Each method may raise a Problem, such as 503 while the store is down."""

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        """What the person has said of this call under this grant. `allowed` is given once, on all workers together.

        A new question is stored, and is then `pending`. Without `create` it is not stored, and is `unasked`.
        """

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        """True the first time that any worker is given this nonce within `APPROVAL_SECONDS`."""
