"""The parts of sign-in that serve one resource."""

from dataclasses import dataclass

from ..oauth.config import OAuthConfig
from ..oauth.gate import Gate
from .addresses import OwnAddresses
from .people import People
from .protocol.clients import Clients
from .protocol.grants import Grants
from .store.approvals import StoredApprovals
from .store.grants import Store
from .store.links import StoredLinks


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """One resource, with its own issuer, clients, sign-ins and grants. An app with one URL has one tenant.

    It may be dropped and built again at any time, so nothing in it holds state of its own.
    """

    oauth: OAuthConfig
    addresses: OwnAddresses
    store: Store
    clients: Clients
    grants: Grants
    people: People
    gate: Gate
    approvals: StoredApprovals
    links: StoredLinks
