"""Builds the pages that a person sees, and gives each its view."""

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
from ...oauth.config import OAuthConfig
from ...routes.operation import Tool
from ...routes.registry import Catalog, Registry
from ..people import PasswordRoute, find_password_route
from ..protocol.endpoints import view_of
from ..scopes import Scopes
from ..settings import SignIn
from ..store.attempts import Attempts
from ..tenant import Tenant
from .account import Account
from .authorize import Authorize
from .browser import Browser, Seals
from .files import FilePage, ToolAccess
from .login import Login
from .render import Pages, failure, see_other, templates

Page = Callable[[Browser], Awaitable[Response]]

# The pages that need a sign-in, and so to which a login may lead back.
_AFTER_LOGIN = ("authorize", "grants", "approve", "file")
PAGES = (*_AFTER_LOGIN, "login", "sign-out", "logo")

_LOGO_HEADERS = {
    "cache-control": "public, max-age=3600",
    # An SVG that is opened by itself is a document of our origin, and could run a script.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
    "x-content-type-options": "nosniff",
}


class SignInPages:
    """The pages of one app. It holds what tenants share, and builds each tenant's pages on demand."""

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
    ) -> None:
        self.sign_in = sign_in
        self.keys = keys
        self.scopes = scopes
        self.tool_access = tool_access
        self._registry = registry
        self._tenants = oauth.per_resource(lambda url: TenantPages(self, tenant_at(url)))
        self.logo = Path(sign_in.logo).read_bytes() if sign_in.logo else None
        self.templates = templates(lambda: sign_in.app_name or app.title, scopes.describe, has_logo=bool(sign_in.logo))
        self.password_route: PasswordRoute | None = None
        self.tools: dict[str, Tool] = {}

    def read(self, catalog: Catalog) -> None:
        """Takes up a new reading of the app."""
        if self.sign_in.password_path is not None:
            self.password_route = find_password_route(catalog, self.sign_in.password_path)
        self.tools = {each.tool.name: each.tool for each in catalog.operations if each.tool}

    def views(self) -> dict[str, View]:
        """The view for each page's path."""
        return {f"{self.sign_in.path}/{name}": partial(self._show, name) for name in PAGES}

    def _show(self, name: str, outer: OuterRequest) -> Awaitable[None]:
        self._registry.current()
        try:
            return self._tenants.pick(outer).views[name](outer)
        except Problem as problem:
            return outer.refuse(problem)

    def tools_of(self, scope: str) -> list[str]:
        """The titles of the tools that need this scope, or one that it implies."""
        covered = self.scopes.with_implied([scope])
        tools = [*((tool.title, tool.scopes) for tool in self.tools.values()), *self.tool_access.added_tools()]
        return sorted({title for title, scopes in tools if covered.intersection(scopes)})

    def title_of(self, name: str) -> str | None:
        return self.tools[name].title if name in self.tools else None


class TenantPages:
    """One resource's pages. `views` has one for each name in `PAGES`."""

    def __init__(self, site: SignInPages, tenant: Tenant) -> None:
        self._site = site
        self._tenant = tenant
        self.pages = pages = Pages(site.templates, tenant.addresses)
        self.login = login = Login(
            tenant,
            pages,
            site.scopes,
            Attempts(tenant.store, site.keys),
            password_route=lambda: site.password_route,
            login_url=site.sign_in.login_url,
            returns_to=_AFTER_LOGIN,
        )
        account = Account(tenant, pages, login, tenant.approvals, site.title_of)
        served: dict[str, Page] = {
            "authorize": Authorize(tenant, pages, login, site.scopes, site.tools_of).page,
            "grants": account.grants,
            "approve": account.approve,
            "file": FilePage(tenant, pages, login, tenant.links, site.tool_access).page,
            "login": login.page,
            "sign-out": login.sign_out,
        }
        self.views = {name: self._view(name, page) for name, page in served.items()}
        self.views["logo"] = view_of(self._logo, pages.error, ("GET", "HEAD"))

    @cached_property
    def _seals(self) -> Seals:
        return Seals(self._site.keys, self._tenant.store.resource)

    def _view(self, name: str, page: Page) -> View:
        async def handler(outer: OuterRequest) -> Response:
            browser = Browser(outer, self._tenant.addresses, self._seals, name)
            browser.check_reader()
            if address := browser.address_at_origin():
                return see_other(address)
            return browser.with_cookies(await self._answer(browser, page))

        return view_of(handler, self.pages.error, ("GET", "POST"))

    async def _answer(self, browser: Browser, page: Page) -> Response:
        """The page, or in its place a message that has a heading: one that was left for it, or its own refusal."""
        message = browser.message
        if not (message and message.heading):
            try:
                return await page(browser)
            except Problem as problem:
                message = failure(problem)
        # Where the app or the store has just failed, asking again would only make the person wait.
        if not browser.session and message.status < 500 and message.status not in (424, 429):
            with suppress(Problem):
                await self.login.session_of(browser)
        return self.pages.say(browser, message)

    async def _logo(self, outer: OuterRequest) -> Response:
        if self._site.logo is None:
            raise Problem(404, "This app has no logo.")
        return Response(self._site.logo, headers=_LOGO_HEADERS, media_type=self._site.sign_in.logo_type)
