"""Who asks for access: a client that registered itself, or one that a document describes."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from ..addresses import LONGEST_ADDRESS, host_of, is_redirect_address, return_host
from ..forms import oauth_error
from ..store.clients import Registration, add_client, find_client, keep_client
from ..store.grants import Store
from .documents import Documents, name_in

MOST_ADDRESSES = 10
# The callbacks that these hosts document. A code sent to one reaches only that host, whoever registered it.
_KNOWN_CALLBACKS = {
    "Claude": re.compile(r"https://claude\.(ai|com)/api/mcp/auth_callback"),
    "ChatGPT": re.compile(r"https://chatgpt\.com/(connector_platform_oauth_redirect|connector/oauth/[A-Za-z0-9_-]+)"),
}


@dataclass(frozen=True)
class ClientInfo:
    """A program that asks for access. `is_verified` is whether its name is more than its own word."""

    id: str
    name: str
    redirect_uris: list[str]
    is_verified: bool = False

    @property
    def has_document(self) -> bool:
        return is_document_id(self.id)

    @property
    def publisher(self) -> str | None:
        """The host of its document."""
        return return_host(self.id) if self.has_document else None

    def is_verified_at(self, redirect_uri: str) -> bool:
        """Whether its name holds at this return address. On a device, any program can listen at another's."""
        return self.is_verified and host_of(redirect_uri) is not None


def is_document_id(client_id: str) -> bool:
    return "://" in client_id


class Clients:
    """The clients of one resource."""

    def __init__(self, store: Store, documents: Documents, *, may_register: bool) -> None:
        self._store = store
        self._documents = documents
        self._may_register = may_register

    async def register(self, metadata: Any) -> ClientInfo:
        """Registers a client from the metadata that it sent (RFC 7591)."""
        if not isinstance(metadata, dict):
            raise oauth_error("invalid_client_metadata", "Send the client's metadata as a JSON object.")
        addresses = metadata.get("redirect_uris")
        is_list = isinstance(addresses, list) and 0 < len(addresses) <= MOST_ADDRESSES
        if not addresses or not is_list or not all(map(is_redirect_address, addresses)):
            raise oauth_error(
                "invalid_redirect_uri",
                f"redirect_uris takes 1 to {MOST_ADDRESSES} addresses of up to {LONGEST_ADDRESS} characters. "
                "Each is https, loopback or a private scheme, and has no fragment or user name.",
            )
        registration = Registration(secrets.token_hex(16), name_in(metadata), addresses)
        await add_client(self._store, registration)
        return _client_of(registration)

    async def find(self, client_id: str) -> ClientInfo | None:
        """None for an id that is not registered. Raises a Problem for a document that cannot be used."""
        client_id = str(client_id)
        if is_document_id(client_id):
            document = await self._documents.get(client_id)
            return ClientInfo(client_id, document.name, document.redirect_uris, document.is_listed)
        registration = await find_client(self._store, client_id, registration_is_open=self._may_register)
        return _client_of(registration) if registration else None

    async def keep(self, client: ClientInfo) -> None:
        """Keeps a registration for good, now that it has a grant."""
        if not client.has_document:
            await keep_client(self._store, Registration(client.id, client.name, client.redirect_uris))


def _client_of(registration: Registration) -> ClientInfo:
    for host, callback in _KNOWN_CALLBACKS.items():
        if all(map(callback.fullmatch, registration.redirect_uris)):
            return ClientInfo(registration.id, host, registration.redirect_uris, is_verified=True)
    return ClientInfo(registration.id, registration.name, registration.redirect_uris)
