"""The possible outcomes of a tool call."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from ...core import jsontext
from ...core.problems import Header, Problem
from ...values.numbers import encode_exact


class FileInfo(NamedTuple):
    content_type: str
    filename: str | None


@dataclass(slots=True, repr=False)
class CallResult:
    """The result of `tools/call`."""

    content: list[dict[str, Any]]
    # `structuredContent`, already encoded.
    structured: bytes | None = None
    # The status and headers of the route's response.
    status: int = 200
    headers: Sequence[Header] = ()
    # Set if the result is an error.
    problem: Problem | None = None
    # A file that was too large to send. The user may be given a link to download it.
    file: FileInfo | None = None
    # The `_meta` for the view in the chat, already encoded. It is not empty.
    meta: bytes | None = None

    def encode(self, extra_members: bytes = b"", extra_meta: bytes | None = None) -> bytes:
        """Returns the result as JSON.

        `extra_members` are more encoded members, each preceded by a comma. `extra_meta` is an encoded object, whose
        members are added to `_meta`.
        """
        meta = self.meta[:-1] + b"," + extra_meta[1:] if self.meta and extra_meta else self.meta or extra_meta
        if meta:
            extra_members += b',"_meta":' + meta
        content = msgspec.json.encode(self.content)
        if self.structured is not None:
            return b'{"content":%b,"structuredContent":%b,"isError":false%b}' % (
                content,
                self.structured,
                extra_members,
            )
        return b'{"content":%b,"isError":%b%b}' % (content, b"true" if self.problem else b"false", extra_members)


@dataclass(frozen=True)
class InputRequired:
    """A question for the client's form, as the result of `tools/call`."""

    result: dict[str, Any]


# The result of the request step, a question for the user, or a refusal by an earlier step.
ToolOutcome = CallResult | InputRequired | Problem


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def error_result(problem: Problem) -> CallResult:
    content = [text_block(encode_exact(problem.document).decode())]
    return CallResult(content, None, problem.status, problem.headers, problem)


def json_result(value: dict[str, Any]) -> CallResult:
    encoded = jsontext.encode(value)
    return CallResult([text_block(encoded.decode())], encoded)


def as_object(value: Any) -> dict[str, Any]:
    """A value as structured content, which must be an object."""
    return value if type(value) is dict else {"result": value}


def free_name(name: str, taken: Container[str]) -> str:
    """Returns an unused name for a member that we add, such as `__links` if the route has its own `_links`."""
    while name in taken:
        name = "_" + name
    return name


def has_run(outcome: CallResult | Problem) -> bool:
    """Whether a call succeeded, even if its result cannot be shown."""
    problem = problem_of(outcome)
    return problem is None or problem.has_succeeded


def problem_of(outcome: CallResult | Problem) -> Problem | None:
    return outcome if isinstance(outcome, Problem) else outcome.problem
