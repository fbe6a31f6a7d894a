"""Builds the authorization server from its parts, and creates a view for each endpoint."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastapi.applications import FastAPI
from starlette.responses import Response

from ..core.approvals import ApprovalStatus, Question
from ..core.audit import AuditSink, Ending
from ..core.caller import Bearer
from ..core.problems import ConfigurationError, Notice
from ..core.sealing import Sealer
from ..http.cors import allow_any_origin
from ..http.gateway import View
from ..http.request import OuterRequest
from ..listing.survey import Lister
from ..oauth.config import OAuthConfig
from ..oauth.exchange import Exchanger
from ..oauth.gate import Gate, Gates, StartingScopes
from ..oauth.settings import TokenExchange
from ..routes.registry import Catalog, Registry
from ..settings import Settings
from ..tools.files.links import FileLinks
from .addresses import OAUTH_METADATA, OPENID_METADATA, SignInUrls, is_secure_url, origin_of
from .pages.files import ToolAccess
from .pages.site import PAGES, SignInPages
from .protocol.clients import Clients
from .protocol.documents import ClientDocuments
from .protocol.endpoints import Endpoints, error_response, make_view
from .protocol.grants import Grants
from .scopes import Scopes
from .settings import SignIn, attach
from .store.approvals import StoredApprovals
from .store.grants import Store
from .store.links import StoredLinks
from .store.writes import StoredWrites
from .tenant import Tenant
from .users.dependencies import UserRoutes
from .users.lookup import UserLookup

_EXTERNAL_ISSUER_KEYWORDS = ("verifier", "audiences", "client_ids", "roles_as_scopes", "scope_prefix")
_READ, _POST = ("GET", "HEAD"), ("POST",)
# A method of `Endpoints`, and the HTTP methods that it accepts.
_Endpoint = tuple[Callable[[Endpoints, OuterRequest], Awaitable[Response]], tuple[str, ...]]


@dataclass(frozen=True)
class _TenantServer:
    """One tenant and its OAuth endpoints."""

    tenant: Tenant
    endpoints: Endpoints


class SignInServer:
    """The authorization server of one app. Holds what tenants share, and builds each tenant on demand."""

    def __init__(
        self,
        app: FastAPI,
        settings: Settings,
        registry: Registry,
        oauth: OAuthConfig,
        sign_in: SignIn,
        *,
        mcp_path: str,
        starting_scopes: StartingScopes,
        added_scopes: Callable[[], list[str]],
    ) -> None:
        keys = settings.secret_keys
        if keys is None:
            raise ConfigurationError(
                "SignIn needs a key to protect its forms and cookies. Give include_toa a secret_key."
            )
        _check_oauth(oauth)
        self._app = app
        self._oauth = oauth
        self._sign_in = sign_in
        self._registry = registry
        self._mcp_path = mcp_path
        self._starting_scopes = starting_scopes
        self._app_timeout = settings.limits.stream_seconds
        self.database = attach(sign_in, oauth)
        self.database.activity.sealer = Sealer(keys, "activity")
        self.record_activity: AuditSink = self.database.activity.add_call
        self.write_log = StoredWrites(self.database, keys)
        self._scopes = Scopes(oauth, sign_in, added_scopes)
        self._exchanger = None
        if oauth.exchange is not None:
            # Without `grantable`, nothing confirms that the user holds a scope, so the app's token has no scope.
            signs_scope = sign_in.grantable is not None
            self._exchanger = Exchanger(oauth, None, oauth.exchange, signs_scope=signs_scope, signs_auth_time=True)
        self._user_routes = UserRoutes(app, sign_in, self._scopes.defaults, settings.survey_path)
        self._documents = ClientDocuments(tuple(sign_in.client_document_origins))
        self._keys = keys
        self._tenant_servers = oauth.per_resource(self._build)
        self.gates: Gates = oauth.per_resource(lambda url: self.tenant_at(url).gate)
        self.approvals = _TenantApprovals(lambda bearer: self._tenant_of(bearer).approvals)

    def tenant_at(self, url: str) -> Tenant:
        """Returns the tenant for a resource URL, spelled as `OAuthConfig.find_resource_url` returns it."""
        return self._tenant_servers.at(url).tenant

    def links_for(self, bearer: Bearer) -> FileLinks:
        return self._tenant_of(bearer).links

    def pages(self, tool_access: ToolAccess, lister: Lister) -> SignInPages:
        """Builds the pages. They call tools, which in turn need this server, so they are built last."""
        return SignInPages(
            self._app,
            self._oauth,
            self._sign_in,
            self._keys,
            self._registry,
            self._scopes,
            self.tenant_at,
            tool_access,
            lister,
        )

    def read(self, catalog: Catalog) -> Iterator[Notice]:
        """Updates the scopes from a new catalog of the app's routes, and yields warnings about the set-up."""
        yield from self._scopes.read(catalog)
        yield from self._warnings()

    def views(self) -> dict[str, View]:
        """Returns the view for each OAuth endpoint, by path."""
        endpoints = _endpoints(self._oauth, self._mcp_path, self._sign_in)
        return {
            path: allow_any_origin(make_view(partial(self._call_endpoint, method), error_response, methods), *methods)
            for path, (method, methods) in endpoints.items()
        }

    def _call_endpoint(
        self, method: Callable[[Endpoints, OuterRequest], Awaitable[Response]], outer: OuterRequest
    ) -> Awaitable[Response]:
        self._registry.current()
        return method(self._tenant_servers.pick(outer).endpoints, outer)

    def _tenant_of(self, bearer: Bearer) -> Tenant:
        """Returns the tenant that issued this token."""
        return self._tenant_servers.at(self._oauth.find_resource_url(bearer.caller.claims["aud"])).tenant

    def _build(self, url: str) -> _TenantServer:
        oauth, sign_in = self._oauth.at(url), self._sign_in
        addresses = SignInUrls.of(oauth, self._mcp_path, sign_in.path)
        store = Store(self.database, url.rstrip("/"))
        clients = Clients(store, self._documents, sign_in.clients, may_register=sign_in.registration)
        gate = Gate(
            oauth,
            lambda token: grants.verify(token),
            self._exchanger,
            mcp_path=self._mcp_path,
            starting_scopes=self._starting_scopes,
        )
        users = UserLookup(
            self._app, self._user_routes, self._exchanger, forwarded=gate.forwarded, timeout=self._app_timeout
        )
        grants: Grants = Grants(store, clients, users, self._scopes, addresses.issuer, sign_in)
        tenant = Tenant(
            oauth=oauth,
            addresses=addresses,
            store=store,
            clients=clients,
            grants=grants,
            users=users,
            gate=gate,
            approvals=StoredApprovals(store, self._keys, addresses.url_of("approve"), grants.grant_of),
            links=StoredLinks(store, self._keys, addresses.url_of("file")),
        )
        endpoints = Endpoints(oauth, sign_in, addresses, self._scopes, clients, grants)
        return _TenantServer(tenant, endpoints)

    def _warnings(self) -> Iterator[Notice]:
        for url in self._oauth.urls:
            if not is_secure_url(_fill_wildcard(url)):
                origin = self._oauth.at(url).origin
                message = f"Sign-in at {origin} would send passwords and tokens in the clear. Give an https resource."
                yield Notice("signin-without-https", message)
        login_url, database = self._sign_in.login_url, self.database
        if login_url and "{next}" not in login_url:
            yield Notice(
                "login-url-without-next", "login_url has no {next}, so the login page cannot send the user back."
            )
        if database.is_in_memory:
            message = "SignIn's store is in memory, so workers do not share it, and a restart signs everyone out."
            yield Notice("signin-store-in-memory", message)
        elif database.url.get_backend_name() == "sqlite" and not database.url.query.get("uri"):
            folder = Path(str(database.url.database)).parent
            if not folder.is_dir():
                message = f"SignIn's store is in the folder {folder}, which does not exist. Create the folder."
                yield Notice("signin-store-folder", message)


class _TenantApprovals:
    """Passes each approval request to the tenant that issued the token."""

    def __init__(self, approvals_for: Callable[[Bearer], StoredApprovals]) -> None:
        self._approvals_for = approvals_for

    async def ask(self, bearer: Bearer, question: Question, *, create: bool = True) -> ApprovalStatus:
        return await self._approvals_for(bearer).ask(bearer, question, create=create)

    async def ask_again(self, bearer: Bearer, question: Question, earlier_id: str) -> ApprovalStatus:
        return await self._approvals_for(bearer).ask_again(bearer, question, earlier_id)

    def settle(self, bearer: Bearer, approval_id: str, endings: Sequence[Ending], record_name: str | None) -> None:
        self._approvals_for(bearer).settle(bearer, approval_id, endings, record_name)

    async def spend(self, bearer: Bearer, nonce: str) -> bool:
        return await self._approvals_for(bearer).spend(bearer, nonce)


def own_paths(oauth: OAuthConfig, mcp_path: str, sign_in: SignIn) -> list[str]:
    """Returns the paths that sign-in serves, as the app's router would name them."""
    return [*_endpoints(oauth, mcp_path, sign_in), *(f"{sign_in.path}/{name}" for name in PAGES)]


def _endpoints(oauth: OAuthConfig, mcp_path: str, sign_in: SignIn) -> dict[str, _Endpoint]:
    prefixes = ("", *(oauth.at(url).prefix(mcp_path) for url in oauth.urls))
    return {
        **{OAUTH_METADATA + prefix: (Endpoints.metadata, _READ) for prefix in prefixes},
        OPENID_METADATA: (Endpoints.openid_metadata, _READ),
        f"{sign_in.path}/jwks": (Endpoints.keys, _READ),
        f"{sign_in.path}/register": (Endpoints.register, _POST),
        f"{sign_in.path}/token": (Endpoints.token, _POST),
        f"{sign_in.path}/revoke": (Endpoints.revoke, _POST),
    }


def _check_oauth(oauth: OAuthConfig) -> None:
    if isinstance(oauth.exchange, TokenExchange):
        raise ConfigurationError(
            "TokenExchange needs an outside issuer. With SignIn, use SignedToken, an async function or None."
        )
    for keyword in _EXTERNAL_ISSUER_KEYWORDS:
        if getattr(oauth, keyword):
            raise ConfigurationError(f"OAuth({keyword}=...) is for an outside issuer's tokens. With SignIn, remove it.")
    for url in oauth.urls:
        if origin_of(_fill_wildcard(url)) is None:
            raise ConfigurationError(f"OAuth(resource={url!r}): SignIn needs a plain host name in ASCII.")


def _fill_wildcard(url: str) -> str:
    return url.replace("*", "tenant")
