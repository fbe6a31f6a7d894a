"""Reads sign-in's queries and forms, with size limits. Values are wrapped to keep them out of error reports."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from starlette.requests import Request

from ..core.caller import Secret, SecretBytes
from ..core.headers import media_type_of
from ..core.problems import Problem, excerpt
from ..http.request import OuterRequest

FORM = "application/x-www-form-urlencoded"
MAX_QUERY_BYTES = 8 * 1024
MAX_FORM_BYTES = 64 * 1024
_MAX_FIELDS = 1000
_MAX_NAME_LENGTH = 80
_OAUTH_ERROR = re.compile(r"invalid_(?!json|arguments)\w+|unsupported_(grant|response)_type")


class FormFields:
    """The fields of a query or a form. An empty field counts as missing (RFC 6749, section 3.1)."""

    def __init__(self, encoded: bytes) -> None:
        try:
            pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MAX_FIELDS)
        except ValueError:
            raise invalid_request(f"Send at most {_MAX_FIELDS} fields, in UTF-8.") from None
        self._pairs = [(name, Secret(value)) for name, value in pairs]

    def get_all(self, name: str) -> list[str]:
        return [value for key, value in self._pairs if key == name]

    def get(self, name: str) -> str | None:
        values = self.get_all(name)
        if len(values) > 1:
            raise invalid_request(f"{name} was sent more than once.")
        return values[0] if values else None

    def require(self, name: str) -> str:
        value = self.get(name)
        if value is None:
            raise invalid_request(f"{name} is missing.")
        return value


def display_text(name: object) -> str:
    """Returns a name as one short line, with no invisible or reordering characters. Empty for a non-string."""
    line = " ".join(name.split()) if isinstance(name, str) else ""
    shown = "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in line[:_MAX_NAME_LENGTH])
    return shown + "…" if len(line) > _MAX_NAME_LENGTH else shown


def invalid_request(detail: str) -> Problem:
    return oauth_error("invalid_request", detail)


def oauth_error(error: str, detail: str, status: int = 400) -> Problem:
    """Returns a Problem with one of OAuth's error codes, such as `invalid_grant`."""
    return Problem(status, detail, code=error)


def is_oauth_error(problem: Problem) -> bool:
    return bool(_OAUTH_ERROR.fullmatch(problem.code))


def invalid_client(detail: str) -> Problem:
    """Returns the 401 `invalid_client` error, with the challenge that RFC 6749, section 5.2, requires."""
    problem = oauth_error("invalid_client", detail, 401)
    problem.headers.append((b"www-authenticate", b'Basic realm="OAuth clients"'))
    return problem


def check_method(outer: OuterRequest, methods: Iterable[str]) -> None:
    if outer.scope["method"] not in methods:
        allowed = ", ".join(methods)
        raise Problem(405, f"This address takes {allowed}.", headers=[(b"allow", allowed.encode())])


def read_query(outer: OuterRequest) -> FormFields:
    query = outer.scope.get("query_string", b"")
    if len(query) > MAX_QUERY_BYTES:
        raise Problem(414, f"The query is over the limit of {MAX_QUERY_BYTES} bytes.")
    return FormFields(query)


async def read_form(outer: OuterRequest) -> FormFields:
    content_type = outer.header(b"content-type")
    if media_type_of(content_type) != FORM:
        raise invalid_request(f"Send Content-Type: {FORM}, not {excerpt(content_type)!r}.")
    body = SecretBytes()
    async for chunk in Request(outer.scope, outer.receive).stream():
        if len(body) + len(chunk) > MAX_FORM_BYTES:
            raise Problem(413, f"The form is over the limit of {MAX_FORM_BYTES} bytes.")
        body = SecretBytes(body + chunk)
    return FormFields(body)
