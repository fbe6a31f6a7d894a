"""Reads what is sent to sign-in, within limits, so that none of it shows in an error report."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

from starlette.requests import Request

from ..core.caller import Secret, SecretBytes
from ..core.headers import media_type_of
from ..core.problems import Problem, excerpt
from ..http.request import OuterRequest

FORM = "application/x-www-form-urlencoded"
LONGEST_QUERY = 8 * 1024
LONGEST_FORM = 64 * 1024
_MOST_FIELDS = 1000
_LONGEST_NAME = 80


class Fields:
    """A query or a form. A field with no value counts as left out (RFC 6749, section 3.1)."""

    def __init__(self, encoded: bytes) -> None:
        try:
            pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
        except ValueError:
            raise invalid_request(f"Send at most {_MOST_FIELDS} fields, in UTF-8.") from None
        self._pairs = [(name, Secret(value)) for name, value in pairs]

    def all(self, name: str) -> list[str]:
        return [value for key, value in self._pairs if key == name]

    def get(self, name: str) -> str | None:
        values = self.all(name)
        if len(values) > 1:
            raise invalid_request(f"{name} was sent more than once.")
        return values[0] if values else None

    def need(self, name: str) -> str:
        value = self.get(name)
        if value is None:
            raise invalid_request(f"{name} is missing.")
        return value


def display_text(name: object) -> str:
    """A name as one short line, in which no character can hide or reorder others. Empty for what is not text."""
    line = " ".join(name.split()) if isinstance(name, str) else ""
    shown = "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in line[:_LONGEST_NAME])
    return shown + "…" * (len(line) > _LONGEST_NAME)


def invalid_request(detail: str) -> Problem:
    return oauth_error("invalid_request", detail)


def oauth_error(error: str, detail: str, status: int = 400) -> Problem:
    """A refusal whose code is one of OAuth's, such as `invalid_grant`."""
    return Problem(status, detail, code=error)


def unknown_client(detail: str) -> Problem:
    """The 401 `invalid_client`, with the challenge that RFC 6749, section 5.2, requires."""
    problem = oauth_error("invalid_client", detail, 401)
    problem.headers.append((b"www-authenticate", b'Basic realm="OAuth clients"'))
    return problem


def check_method(outer: OuterRequest, methods: Iterable[str]) -> None:
    if outer.scope["method"] not in methods:
        allowed = ", ".join(methods)
        raise Problem(405, f"This address takes {allowed}.", headers=[(b"allow", allowed.encode())])


def read_query(outer: OuterRequest) -> Fields:
    query = outer.scope.get("query_string", b"")
    if len(query) > LONGEST_QUERY:
        raise Problem(414, f"The query is over the limit of {LONGEST_QUERY} bytes.")
    return Fields(query)


async def read_form(outer: OuterRequest) -> Fields:
    content_type = outer.header(b"content-type")
    if media_type_of(content_type) != FORM:
        raise invalid_request(f"Send Content-Type: {FORM}, not {excerpt(content_type)!r}.")
    body = SecretBytes()
    async for chunk in Request(outer.scope, outer.receive).stream():
        if len(body) + len(chunk) > LONGEST_FORM:
            raise Problem(413, f"The form is over the limit of {LONGEST_FORM} bytes.")
        body = SecretBytes(body + chunk)
    return Fields(body)
