"""Reads the id and secret that a client sends to `/token` or `/revoke` (RFC 6749, section 2.3.1)."""

import base64
import hmac
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote_plus

from ...core.caller import Secret
from ...http.request import OuterRequest
from ..forms import FormFields, invalid_client, invalid_request
from ..store.grants import hash_of


@dataclass(frozen=True)
class ClientCredentials:
    """The client that a request names, and the secrets that it sent. Nothing has been checked yet."""

    id: str
    form_secret: str | None = None
    basic_secret: str | None = None

    @property
    def has_secret(self) -> bool:
        return bool(self.form_secret or self.basic_secret)

    def matches(self, hashes: Collection[str]) -> bool:
        """Whether a secret was sent and has one of these hashes. If it was sent both ways, both must be right."""
        if self.form_secret and not _is_among(hash_of(self.form_secret), hashes):
            return False
        if self.basic_secret:
            # The RFC has the secret form-encoded. Many clients send it as it is, the official TypeScript client too.
            spellings = hash_of(self.basic_secret), hash_of(unquote_plus(self.basic_secret))
            return any(_is_among(spelling, hashes) for spelling in spellings)
        return self.has_secret


def read_credentials(outer: OuterRequest, form: FormFields) -> ClientCredentials | None:
    """Returns the credentials from the form and from HTTP Basic, or None if the request has neither."""
    form_id, form_secret = form.get("client_id"), form.get("client_secret")
    basic = _read_basic(outer)
    basic_id, basic_secret = basic or ("", None)
    if basic_id and form_id not in (None, basic_id):
        raise invalid_request("Authorization and client_id name different clients.")
    if client_id := basic_id or form_id:
        return ClientCredentials(client_id, form_secret, basic_secret)
    if basic or form_secret:
        raise invalid_client("The credentials name no client.")
    return None


def _read_basic(outer: OuterRequest) -> tuple[Secret, Secret] | None:
    """Returns the id and secret of HTTP Basic. Both are empty if the header cannot be decoded."""
    if outer.header(b"authorization")[:6].lower() != "basic ":
        return None
    try:
        client_id, _, secret = map(Secret, base64.b64decode(outer.header(b"authorization")[6:]).decode().partition(":"))
    except ValueError:
        return Secret(), Secret()
    return Secret(unquote_plus(client_id)), secret


def _is_among(hashed: str, hashes: Collection[str]) -> bool:
    return any(hmac.compare_digest(hashed, known) for known in hashes)
