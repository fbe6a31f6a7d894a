"""OAuth clients: those that the app declares, that registered themselves, or that a metadata document describes."""

import logging
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ...core.caller import Secret
from ..addresses import MAX_URL_LENGTH, host_of, is_valid_redirect_uri, return_host
from ..client_ids import is_document_id, is_registered_id, is_secret_hash
from ..declared import OAuthClient
from ..forms import invalid_client, oauth_error
from ..store.clients import Registration, add_client, find_client, keep_client
from ..store.grants import Store, hash_of
from .credentials import ClientCredentials
from .documents import ClientDocuments, client_name_from

logger = logging.getLogger("fastapi_toa")

MAX_REDIRECT_URIS = 10
SECRET_METHODS = ("client_secret_basic", "client_secret_post")
_SECRET_PREFIX = "toa_cs_"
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
    # Whether a declaration, a listed origin or a known callback confirms the client's name.
    is_verified: bool = False
    has_secret: bool = False
    needs_pkce: bool = True

    @property
    def has_document(self) -> bool:
        return is_document_id(self.id)

    @property
    def publisher(self) -> str | None:
        """The host of the client's document."""
        return return_host(self.id) if self.has_document else None

    def is_verified_at(self, redirect_uri: str) -> bool:
        """Whether the client is verified for this redirect URI.

        On a device, any app can listen at another's URI. Only a secret then keeps that app from using the code.
        """
        return self.is_verified and (self.has_secret or host_of(redirect_uri) is not None)


@dataclass(frozen=True)
class AuthenticatedClient:
    """The sender of a request to `/token` or `/revoke`. Either it has sent its secret, or it is a public client."""

    id: str
    has_secret: bool


class Clients:
    """The clients of one resource."""

    def __init__(
        self, store: Store, documents: ClientDocuments, declared: Iterable[OAuthClient], *, may_register: bool
    ) -> None:
        self._store = store
        self._documents = documents
        self._declared = {client.id: client for client in declared}
        self._may_register = may_register

    async def register(self, metadata: Any) -> tuple[ClientInfo, Secret | None]:
        """Registers a client from the metadata that it sent (RFC 7591). Also returns a secret, if it asked for one."""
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
        # The RFC's default is a secret, but a client that names no method may not expect to get one.
        wants_secret = metadata.get("token_endpoint_auth_method") in SECRET_METHODS
        secret = Secret(_SECRET_PREFIX + secrets.token_urlsafe(32)) if wants_secret else None
        client_id = hash_of(secret) if secret else secrets.token_hex(16)
        registration = Registration(client_id, client_name_from(metadata), redirect_uris)
        await add_client(self._store, registration)
        return _registered_client(registration), secret

    def authenticate(self, credentials: ClientCredentials) -> AuthenticatedClient:
        """Checks a client's secret, and raises a 401 Problem if it is missing or wrong. Does not read the store."""
        client_id = credentials.id
        if declared := self._declared.get(client_id):
            hashes = [hash_of(secret) for secret in declared.secrets]
        elif is_secret_hash(client_id):
            hashes = [client_id]
        elif is_registered_id(client_id) or is_document_id(client_id):
            # Some libraries send a placeholder as a public client's secret.
            return AuthenticatedClient(client_id, has_secret=False)
        else:
            raise invalid_client("This client is not registered.")
        # If a host sends a secret and none is declared, the app may have lost the setting. Refusing makes that visible.
        if (hashes or credentials.has_secret) and not credentials.matches(hashes):
            fault = "wrong" if credentials.has_secret else "missing"
            if declared:
                logger.info("The declared client %r was refused, because its secret is %s", declared.id, fault)
            raise invalid_client(f"The client's secret is {fault}.")
        return AuthenticatedClient(client_id, has_secret=bool(hashes))

    async def find(self, client_id: str) -> ClientInfo | None:
        """Returns the client, or None if it is unknown. Raises a Problem for an unusable document."""
        client_id = str(client_id)
        if declared := self._declared.get(client_id):
            return _declared_client(declared)
        if is_document_id(client_id):
            document = await self._documents.get(client_id)
            return ClientInfo(client_id, document.name, document.redirect_uris, document.is_listed)
        registration = await find_client(self._store, client_id, registration_is_open=self._may_register)
        return _registered_client(registration) if registration else None

    async def keep(self, client: ClientInfo) -> None:
        """Makes a registration permanent, now that it has a grant."""
        if is_registered_id(client.id):
            await keep_client(self._store, Registration(client.id, client.name, client.redirect_uris))


def _declared_client(client: OAuthClient) -> ClientInfo:
    redirect_uris, has_secret = list(client.redirect_uris), bool(client.secrets)
    return ClientInfo(
        client.id, client.name, redirect_uris, is_verified=True, has_secret=has_secret, needs_pkce=client.pkce
    )


def _registered_client(registration: Registration) -> ClientInfo:
    has_secret = is_secret_hash(registration.id)
    client = ClientInfo(registration.id, registration.name, registration.redirect_uris, has_secret=has_secret)
    for host, callback in _KNOWN_CALLBACKS.items():
        if all(map(callback.fullmatch, registration.redirect_uris)):
            return replace(client, name=host, is_verified=True)
    return client
