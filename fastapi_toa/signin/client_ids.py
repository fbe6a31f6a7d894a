"""The forms of a client's id. They do not overlap, so one kind of client can never take the place of another."""

import re

_PUBLIC_REGISTRATION = re.compile("[0-9a-f]{32}")
_CONFIDENTIAL_REGISTRATION = re.compile("[0-9a-f]{64}")
# These characters mean the same in HTTP Basic, whether or not a client form-encodes them.
_DECLARED = re.compile("[A-Za-z0-9._~-]{1,128}")


def is_document_id(client_id: str) -> bool:
    """Whether the id is the URL of a client's metadata document."""
    return "://" in client_id


def is_registered_id(client_id: str) -> bool:
    """Whether the id has a form that registration issues."""
    return bool(_PUBLIC_REGISTRATION.fullmatch(client_id)) or is_secret_hash(client_id)


def is_secret_hash(client_id: str) -> bool:
    """Whether the id is that of a client that registered with a secret. Such an id is the SHA-256 of the secret.

    The client and its hash are then one value, so no sweep, eviction or restore can keep the client without its secret.
    The secret has 256 random bits, so its hash may be public, as a PKCE challenge is.
    """
    return bool(_CONFIDENTIAL_REGISTRATION.fullmatch(client_id))


def is_declared_id(client_id: str) -> bool:
    """Whether an `OAuthClient` may have this id."""
    return bool(_DECLARED.fullmatch(client_id)) and not is_registered_id(client_id)
