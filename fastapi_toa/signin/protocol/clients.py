"""OAuth clients: those that registered themselves, and those that a metadata document describes."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from ..addresses import MAX_URL_LENGTH, host_of, is_valid_redirect_uri, return_host
from ..forms import oauth_error
from ..store.clients import Registration, add_client, find_client, keep_client
from ..store.grants import Store
from .documents import ClientDocuments, client_name_from

MAX_REDIRECT_URIS = 10
# The documented callbacks of these hosts. A code sent there reaches only that host, whoever registered the client.
_KNOWN_CALLBACKS = {
    "Claude": re.compile(r"https://claude\.(ai|com)/api/mcp/auth_callback"),
    "ChatGPT": re.compile(r"https://chatgpt\.com/(connector_platform_oauth_redirect|connector/oauth/[A-Za-z0-9_-]+)"),
}


@dataclass(frozen=True)
class ClientInfo:
    """An OAuth client that asks for access."""

    id: str
    name: str
    redirect_uris: list[str]
    # Whether a listed origin or a known callback confirms the client's name.
    is_verified: bool = False

    @property
    def has_document(self) -> bool:
        return is_document_id(self.id)

    @property
    def publisher(self) -> str | None:
        """The host of the client's document."""
        return return_host(self.id) if self.has_document else None

    def is_verified_at(self, redirect_uri: str) -> bool:
        """Whether the client is verified for this redirect URI. On a device, any app can listen at another's URI."""
        return self.is_verified and host_of(redirect_uri) is not None


def is_document_id(client_id: str) -> bool:
    return "://" in client_id


class Clients:
    """The clients of one resource."""

    def __init__(self, store: Store, documents: ClientDocuments, *, may_register: bool) -> None:
        self._store = store
        self._documents = documents
        self._may_register = may_register

    async def register(self, metadata: Any) -> ClientInfo:
        """Registers a client from the metadata that it sent (RFC 7591)."""
        if not isinstance(metadata, dict):
            raise oauth_error("invalid_client_metadata", "Send the client's metadata as a JSON object.")
        redirect_uris = metadata.get("redirect_uris")
        is_list = isinstance(redirect_uris, list) and 0 < len(redirect_uris) <= MAX_REDIRECT_URIS
        if not redirect_uris or not is_list or not all(map(is_valid_redirect_uri, redirect_uris)):
            raise oauth_error(
                "invalid_redirect_uri",
                f"redirect_uris takes 1 to {MAX_REDIRECT_URIS} addresses of up to {MAX_URL_LENGTH} characters. "
                "Each is https, loopback or a private scheme, and has no fragment or user name.",
            )
        registration = Registration(secrets.token_hex(16), client_name_from(metadata), redirect_uris)
        await add_client(self._store, registration)
        return _registered_client(registration)

    async def find(self, client_id: str) -> ClientInfo | None:
        """Returns the client, or None if it is not registered. Raises a Problem for an unusable document."""
        client_id = str(client_id)
        if is_document_id(client_id):
            document = await self._documents.get(client_id)
            return ClientInfo(client_id, document.name, document.redirect_uris, document.is_listed)
        registration = await find_client(self._store, client_id, registration_is_open=self._may_register)
        return _registered_client(registration) if registration else None

    async def keep(self, client: ClientInfo) -> None:
        """Makes a registration permanent, now that it has a grant."""
        if not client.has_document:
            await keep_client(self._store, Registration(client.id, client.name, client.redirect_uris))


def _registered_client(registration: Registration) -> ClientInfo:
    for host, callback in _KNOWN_CALLBACKS.items():
        if all(map(callback.fullmatch, registration.redirect_uris)):
            return ClientInfo(registration.id, host, registration.redirect_uris, is_verified=True)
    return ClientInfo(registration.id, registration.name, registration.redirect_uris)
