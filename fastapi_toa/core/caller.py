"""The caller under OAuth, and string types that keep credentials out of error reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import HTTPConnection

CALLER_KEY = "toa.caller"


@dataclass(frozen=True, kw_only=True)
class Caller:
    """The identity behind a tool call: the agent `client_id`, which acts for the user `subject`."""

    subject: str
    client_id: str | None
    # The token's scopes, and the scopes that they imply.
    scopes: frozenset[str]
    # The token's `act` chain, with the latest agent first.
    actors: tuple[str, ...]
    unattended: bool
    claims: Mapping[str, Any] = field(repr=False, hash=False)


class Secret(str):
    """A string whose `repr` hides it, since error trackers upload the `repr` of each variable in a traceback.

    Pass `plain()` to the app's code: caches build keys from reprs, and would treat all secrets as equal. A string
    derived from a Secret, such as by `+` or `split`, is a plain string.
    """

    __slots__ = ()

    def plain(self) -> str:
        return str.__str__(self)

    def __repr__(self) -> str:
        return "<secret>"


class SecretBytes(bytes):
    """Bytes whose `repr` hides them, and which decode to a `Secret`. Never pass them to the app's code."""

    __slots__ = ()

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> Secret:
        return Secret(self, encoding, errors)

    def __repr__(self) -> str:
        return "<secret>"


@dataclass(slots=True)
class Bearer:
    """One request's verified access token, and the caller that it identifies."""

    caller: Caller
    token: str = field(repr=False)
    # The seconds that this request has spent waiting for the issuer.
    issuer_seconds: float = 0.0
    # The grant's id. Only a token from `SignIn` has `grant` and `client_name`.
    grant: str | None = None
    client_name: str | None = None


async def current_caller(connection: HTTPConnection) -> Caller | None:
    """A dependency that returns the `Caller` of a tool call under OAuth, and otherwise None."""
    return connection.scope.get(CALLER_KEY)
