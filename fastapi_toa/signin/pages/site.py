"""Builds the pages that a user sees, and creates a view for each page."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from fastapi.applications import FastAPI
from starlette.responses import Response

from ...core.problems import Problem
from ...core.sealing import SecretKeys
from ...http.gateway import View
from ...http.request import OuterRequest
from ...listing.survey import Lister
from ...oauth.config import OAuthConfig
from ...routes.operation import Operation, Tool
from ...routes.registry import Catalog, Registry
from ..protocol.endpoints import make_view
from ..scopes import Scopes
from ..settings import SignIn
from ..store.attempts import Attempts
from ..tenant import Tenant
from ..users.password_route import PasswordRoute, find_password_route
from .approve import ApprovePage
from .authorize import AuthorizePage
from .browser import Browser, PageSealers
from .files import FilePage, ToolAccess
from .grants import GrantsPage
from .login import Login
from .offer import Offers
from .render import PageRenderer, error_message, see_other, templates

Page = Callable[[Browser], Awaitable[Response]]

# The pages that need a signed-in user. A login may redirect back to any of them.
_AFTER_LOGIN = ("authorize", "grants", "approve", "file")
PAGES = (*_AFTER_LOGIN, "login", "sign-out", "logo")

_LOGO_HEADERS = {
    "cache-control": "public, max-age=3600",
    # An SVG that is opened directly is a document on our origin, and could run a script.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
    "x-content-type-options": "nosniff",
}


class SignInPages:
    """The pages of one app. Holds what tenants share, and builds each tenant's pages on demand."""

    def __init__(
        self,
        app: FastAPI,
        oauth: OAuthConfig,
        sign_in: SignIn,
        keys: SecretKeys,
        registry: Registry,
        scopes: Scopes,
        tenant_at: Callable[[str], Tenant],
        tool_access: ToolAccess,
        lister: Lister,
    ) -> None:
        self.sign_in = sign_in
        self.keys = keys
        self.scopes = scopes
        self.tool_access = tool_access
        self.lister = lister
        self._registry = registry
        self._tenants = oauth.per_resource(lambda url: TenantPages(self, tenant_at(url)))
        self.logo = Path(sign_in.logo).read_bytes() if sign_in.logo else None
        self.templates = templates(lambda: sign_in.app_name or app.title, scopes.describe, has_logo=bool(sign_in.logo))
        self.password_route: PasswordRoute | None = None
        self._operations: dict[str, Operation] = {}

    def read(self, catalog: Catalog) -> None:
        """Updates the password route and the tools from a new catalog of the app's routes."""
        if self.sign_in.password_path is not None:
            self.password_route = find_password_route(catalog, self.sign_in.password_path)
        self._operations = catalog.tools

    def views(self) -> dict[str, View]:
        """Returns the view for each page, by path."""
        return {f"{self.sign_in.path}/{name}": partial(self._show, name) for name in PAGES}

    def _show(self, name: str, outer: OuterRequest) -> Awaitable[None]:
        self._registry.current()
        try:
            return self._tenants.pick(outer).views[name](outer)
        except Problem as problem:
            return outer.refuse(problem)

    def find_tool(self, name: str) -> Tool | None:
        operation = self._operations.get(name)
        return operation.tool if operation else None


class TenantPages:
    """One resource's pages. `views` has a view for each name in `PAGES`."""

    def __init__(self, shared: SignInPages, tenant: Tenant) -> None:
        self._shared = shared
        self._tenant = tenant
        self.pages = pages = PageRenderer(shared.templates, tenant.addresses)
        self.login = login = Login(
            tenant,
            pages,
            shared.scopes,
            Attempts(tenant.store, shared.keys),
            password_route=lambda: shared.password_route,
            login_url=shared.sign_in.login_url,
            next_pages=_AFTER_LOGIN,
        )
        offers = Offers(tenant, shared.scopes, shared.lister, shared.tool_access)
        handlers: dict[str, Page] = {
            "authorize": AuthorizePage(tenant, pages, login, shared.scopes, offers).page,
            "grants": GrantsPage(tenant, pages, login).page,
            "approve": ApprovePage(pages, login, tenant.approvals, shared.scopes, shared.find_tool).page,
            "file": FilePage(tenant, pages, login, tenant.links, shared.tool_access).page,
            "login": login.page,
            "sign-out": login.sign_out,
        }
        self.views = {name: self._view(name, page) for name, page in handlers.items()}
        self.views["logo"] = make_view(self._logo, pages.error, ("GET", "HEAD"))

    @cached_property
    def _sealers(self) -> PageSealers:
        return PageSealers(self._shared.keys, self._tenant.store.resource)

    def _view(self, name: str, page: Page) -> View:
        async def handler(outer: OuterRequest) -> Response:
            browser = Browser(outer, self._tenant.addresses, self._sealers, name)
            browser.reject_cross_origin_script()
            if address := browser.canonical_redirect_url():
                return see_other(address)
            return browser.with_cookies(await self._respond(browser, page))

        return make_view(handler, self.pages.error, ("GET", "POST"))

    async def _respond(self, browser: Browser, page: Page) -> Response:
        """Returns the page, or a full-page message instead: either a pending message, or the page's own error."""
        message = browser.message
        if not (message and message.heading):
            try:
                return await page(browser)
            except Problem as problem:
                message = error_message(problem)
        # If the app or the store has just failed, loading the session would only make the user wait.
        if not browser.session and message.status < 500 and message.status not in (424, 429):
            with suppress(Problem):
                await self.login.load_session(browser)
        return self.pages.show_message(browser, message)

    async def _logo(self, outer: OuterRequest) -> Response:
        if self._shared.logo is None:
            raise Problem(404, "This app has no logo.")
        return Response(self._shared.logo, headers=_LOGO_HEADERS, media_type=self._shared.sign_in.logo_type)
