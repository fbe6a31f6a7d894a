"""The parts of sign-in that serve one resource."""

from dataclasses import dataclass

from ..oauth.config import OAuthConfig
from ..oauth.gate import Gate
from .addresses import SignInUrls
from .protocol.clients import Clients
from .protocol.grants import Grants
from .store.approvals import StoredApprovals
from .store.grants import Store
from .store.links import StoredLinks
from .users.lookup import UserLookup


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """One resource, with its own issuer, clients, sign-ins and grants. An app with one URL has one tenant.

    A tenant may be evicted and rebuilt at any time, so its parts must be stateless.
    """

    oauth: OAuthConfig
    addresses: SignInUrls
    store: Store
    clients: Clients
    grants: Grants
    users: UserLookup
    gate: Gate
    approvals: StoredApprovals
    links: StoredLinks
