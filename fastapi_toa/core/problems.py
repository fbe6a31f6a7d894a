"""Errors: ConfigurationError for the developer at set-up, and RFC 9457 problems for a caller."""

import re
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

Header = tuple[bytes, bytes]

# Python renamed these four in 3.13, and error codes must not depend on the Python version.
_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {
    413: "Content Too Large",
    414: "URI Too Long",
    416: "Range Not Satisfiable",
    422: "Unprocessable Content",
}
_MAX_ERRORS = 50


class ConfigurationError(Exception):
    """A mistake in set-up. The message names the route or setting, and the remedy."""


class Notice(NamedTuple):
    """A warning about the set-up. `code` identifies its kind, and stays the same in every release."""

    code: str
    message: str


class Problem(Exception):
    """An error for a caller, as an RFC 9457 document with the headers for its HTTP response."""

    # Whether a write succeeded, and only its result could not be passed on.
    did_run = False
    # Whether the endpoint returned normally, though the response was an error or a redirect. A write may have happened.
    endpoint_returned = False
    # Whether the arguments could not be made into a request, so the app never saw the call.
    is_unsent = False

    def __init__(
        self,
        status: int,
        detail: str | None = None,
        *,
        code: str | None = None,
        headers: Iterable[Header] = (),
        members: Mapping[str, Any] | None = None,
    ) -> None:
        title = _PHRASES.get(status) or ("Client Error" if status < 500 else "Server Error")
        self.status = status
        self.headers = list(headers)
        self.document: dict[str, Any] = {
            "type": "about:blank",
            "title": title,
            "status": status,
            "detail": detail or title,
            "code": code or ("invalid_arguments" if status == 422 else _snake_case(title)),
            **(members or {}),
        }
        super().__init__(self.document["detail"])

    @property
    def code(self) -> str:
        return str(self.document["code"])

    @property
    def has_succeeded(self) -> bool:
        """Whether a write succeeded despite this error. A stream that was cut off may not have reached its commit."""
        return self.did_run and self.code != "stream_too_long"

    @property
    def may_have_written(self) -> bool:
        """Whether the route may have done its work. A time-out says nothing of what it has done, or is still doing."""
        return self.status >= 500 or self.status in (408, 499) or self.did_run or self.endpoint_returned


def argument_error(argument: str | None, message: str, location: Sequence[Any] | None = None) -> dict[str, Any]:
    """Returns one entry of `errors`. `argument` is None if no argument is at fault, as with a missing header."""
    return {"argument": argument, "location": list(location or [argument]), "message": message}


def invalid_arguments(errors: Sequence[dict[str, Any]], headers: Iterable[Header] = ()) -> Problem:
    shown = errors[:_MAX_ERRORS]
    detail = "; ".join(f"{'.'.join(map(str, error['location']))}: {error['message']}" for error in shown[:5])
    return Problem(422, detail, headers=headers, members={"errors": shown})


def invalid_argument(argument: str, message: str) -> Problem:
    return invalid_arguments([argument_error(argument, message)])


def invalid_at(location: Sequence[str | int], message: str) -> Problem:
    """The error for a value inside an argument. `location` starts with the argument's name."""
    shown = [excerpt(part) if isinstance(part, str) else part for part in location]
    return invalid_arguments([argument_error(str(shown[0]), message, shown)])


def internal_error() -> Problem:
    return Problem(500, "The server failed to handle the request. The cause is in the server's log.")


def excerpt(text: str, length: int = 100) -> str:
    """Shortens a caller's text, and escapes what cannot be encoded, so that a response can quote it."""
    cut = text if len(text) <= length else text[:length] + "…"
    return cut.encode(errors="backslashreplace").decode()


def _snake_case(phrase: str) -> str:
    return re.sub(r"\W+", "_", phrase.lower().replace("'", ""))
