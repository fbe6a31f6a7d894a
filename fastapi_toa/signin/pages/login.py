"""Signs a user in to the pages: by password, by the app's cookie, or by a token that the app's login page posts."""

import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, replace
from urllib.parse import quote

from starlette.responses import Response

from ...core.problems import Problem
from ..addresses import origin_of, with_query
from ..forms import FormFields, read_form, read_query
from ..scopes import Scopes
from ..store.approvals import Nonces
from ..store.attempts import Attempts, TooManyAttemptsError, client_ip
from ..store.grants import SIGN_IN_SECONDS, hash_of
from ..tenant import Tenant
from ..users.errors import AppRefusedError, AppUnavailableError, SecondStepRequiredError
from ..users.lookup import User
from ..users.password_route import PasswordRoute
from .browser import Browser, LoginSession, Message
from .render import PageRenderer, see_other

_MAX_NAME_LENGTH = 80
_MAX_TYPED_NAME_LENGTH = 320
# A browser is remembered for the last few usernames that signed in with it.
_MAX_KNOWN_NAMES = 5
_KNOWN_COOKIE_SECONDS = 365 * 24 * 3600


class Login:
    """The sign-in that all pages share, and the `login` and `sign-out` pages.

    The app has either a `password_route` or a `login_url`. `next_pages` names the pages that a login may redirect to.
    """

    def __init__(
        self,
        tenant: Tenant,
        pages: PageRenderer,
        scopes: Scopes,
        attempts: Attempts,
        *,
        password_route: Callable[[], PasswordRoute | None],
        login_url: str | None,
        next_pages: tuple[str, ...],
    ) -> None:
        self._password_route = password_route
        self._login_url = login_url
        self._next_pages = next_pages
        self._addresses = tenant.addresses
        self._store = tenant.store
        self._users = tenant.users
        self._pages = pages
        self._scopes = scopes
        self._attempts = attempts
        self._signed_out = Nonces(tenant.store.database)
        self._own_origin = origin_of(tenant.addresses.origin)
        self._login_origin = origin_of(login_url or "") or self._own_origin

    @property
    def password_route(self) -> PasswordRoute | None:
        """The password route in the latest catalog of the app's routes."""
        return self._password_route()

    async def load_session(self, browser: Browser) -> LoginSession | None:
        """Sets and returns `browser.session`. The app's cookie wins, since another user may have logged in there."""
        session = await self._session_from_app_cookie(browser)
        if session is None:
            session = await self._session_from_own_cookie(browser)
        elif browser.recall("signed_out", None) == hash_of(session.subject):
            session = None
        browser.session = session
        return session

    def ask(self, browser: Browser, *, consequence: str = "nothing was done") -> Response:
        """Asks the user to sign in and come back to this page. After a POST, the message includes `consequence`."""
        if browser.is_post:
            message = Message(f"Your sign-in had ended, so {consequence}. Sign in, and do it again.", 403)
            if redirect := self._pages.redirect_with_message(browser, message):
                return redirect
        if self._login_url and not browser.message and not self.has_signed_out(browser):
            return self._redirect_to_login_url(browser, browser.address)
        return self._login_form(browser, browser.address)

    def ask_for_other_account(self, browser: Browser, what: str = "This request") -> Response:
        """Shows the login form, for a page that belongs to a different user than the signed-in user."""
        message = Message(f"{what} is for another account. Sign in with that one to see it.", 404)
        return self._pages.redirect_with_message(browser, message) or self._login_form(browser, browser.address)

    def is_fresh_for_page(self, browser: Browser, session: LoginSession) -> bool:
        """Whether the user typed their password to open this very page. Always true with the app's own login page."""
        return self.password_route is None or session.consent == hash_of(browser.address)

    def has_signed_out(self, browser: Browser) -> bool:
        """Whether a user signed out in this browser, and nobody has signed in since."""
        return bool(browser.cookie("signed_out"))

    async def page(self, browser: Browser) -> Response:
        grants_path = self._addresses.path_of("grants")
        if not browser.is_post:
            next_url = self._safe_next_url(read_query(browser.outer).get("next")) or grants_path
            if self._login_url:
                return self._redirect_to_login_url(browser, next_url)
            await self.load_session(browser)
            return self._login_form(browser, next_url)
        form = await read_form(browser.outer)
        if self.password_route is None:
            return await self._sign_in_with_token(browser, form)
        next_url = self._safe_next_url(form.get("next")) or grants_path
        # No age limit: the form holds nothing that can go stale, and a user may have been told to wait.
        browser.open_form("login", form, again=next_url, consequence="you were not signed in", seconds=None)
        try:
            session = await self._by_password(browser, self.password_route, form)
        except Problem as problem:
            message = Message.of(problem, _typed_name(form)[:_MAX_TYPED_NAME_LENGTH])
            if redirect := self._pages.redirect_with_message(browser, message, self._own_login_url(next_url)):
                return redirect
            await self.load_session(browser)
            return self._login_form(browser, next_url)
        await self._start_session(browser, replace(session, consent=hash_of(next_url)))
        return see_other(next_url)

    async def sign_out(self, browser: Browser) -> Response:
        grants_path = self._addresses.path_of("grants")
        if not browser.is_post:
            return see_other(grants_path)
        form = await read_form(browser.outer)
        next_url = self._safe_next_url(form.get("next")) or grants_path
        browser.open_form("sign-out", form, again=next_url, consequence="you were not signed out", seconds=None)
        await self._end_session(browser)
        text = "You have signed out."
        # We cannot clear the app's cookie. Without its subject here, that cookie would sign the user straight back in.
        app_session = await self._session_from_app_cookie(browser)
        browser.remember("signed_out", app_session and hash_of(app_session.subject), None)
        if self._login_url:
            text = "You have signed out of these pages. If others use this browser, sign out of the app itself too."
        browser.flash(Message(text), next_url)
        return see_other(next_url)

    async def _by_password(self, browser: Browser, route: PasswordRoute, form: FormFields) -> LoginSession:
        """Returns a new session for the form's credentials. Raises a Problem for the form to show."""
        name, password = _typed_name(form), form.get("password")
        if not name or not password:
            raise Problem(400, "Fill in both fields to sign in.")
        known: dict[str, str] = browser.recall("known", _KNOWN_COOKIE_SECONDS) or {}
        name_hash = hash_of(name)[:32]
        address = client_ip(browser.outer)
        try:
            async with self._attempts.counting(name, password, address, known_as=known.get(name_hash)):
                session = await self._identify(
                    lambda: self._users.by_password(browser.outer, route, name, password), typed=name
                )
        except TooManyAttemptsError as limit:
            raise _retry_later("Too many wrong passwords have been tried.", limit.seconds) from None
        except SecondStepRequiredError:
            detail = "Your account needs a second step to sign in, which this page does not support."
            raise Problem(400, detail) from None
        except AppRefusedError:
            raise Problem(400, "That did not sign you in. Check both fields and try again.") from None
        others = [entry for entry in known.items() if entry[0] != name_hash][: _MAX_KNOWN_NAMES - 1]
        browser.remember("known", dict([(name_hash, hash_of(session.subject)[:32]), *others]), _KNOWN_COOKIE_SECONDS)
        return session

    def _redirect_to_login_url(self, browser: Browser, next_url: str) -> Response:
        browser.forget("signed_out")
        return see_other(self._app_login_url(next_url))

    def _login_form(self, browser: Browser, next_url: str) -> Response:
        is_for_consent = next_url.partition("?")[0] == self._addresses.path_of("authorize")
        values = {"route": self.password_route, "here": next_url, "is_for_consent": is_for_consent}
        if self.password_route:
            return self._pages.show(browser, "login", sealed=browser.seal_form("login"), **values)
        link = self._own_login_url(next_url) if self.has_signed_out(browser) else self._app_login_url(next_url)
        return self._pages.show(browser, "login", link=link, **values)

    async def _sign_in_with_token(self, browser: Browser, form: FormFields) -> Response:
        # Otherwise any site could sign a visitor in as someone else.
        if browser.outer.header(b"origin") != self._login_origin:
            raise Problem(403, f"Only a page of {self._login_origin} may sign you in here.")
        next_url = self._safe_next_url(form.require("next"))
        if next_url is None:
            raise Problem(400, "The login page gave an address to continue at that is not one of these pages.")
        token = form.require("access_token")
        try:
            await self._start_session(browser, await self._identify(lambda: self._users.by_token(browser.outer, token)))
        except AppRefusedError:
            raise Problem(403, "Your sign-in was not accepted.", members={"again": next_url}) from None
        return see_other(next_url)

    async def _session_from_app_cookie(self, browser: Browser) -> LoginSession | None:
        if self._login_url:
            with suppress(AppRefusedError):
                return await self._identify(lambda: self._users.by_cookies(browser.outer, browser.app_cookies))
        return None

    async def _session_from_own_cookie(self, browser: Browser) -> LoginSession | None:
        session = _read_session_cookie(browser)
        if session is None or await self._store.was_revoked(session.subject, since=session.revocations):
            return None
        return None if await self._signed_out.is_spent(session.id) else session

    async def _identify(self, ask_app: Callable[[], Awaitable[User]], typed: str = "") -> LoginSession:
        revocations = await self._store.revocations()
        try:
            user = await ask_app()
        except AppUnavailableError as unavailable:
            if not unavailable.is_rate_limited:
                raise Problem(424, "Signing in failed on our side. Try again shortly.") from None
            seconds = dict(unavailable.headers).get(b"retry-after", b"")
            if re.fullmatch(b"[0-9]{1,9}", seconds):
                raise _retry_later("There have been too many attempts.", int(seconds)) from None
            detail = "There have been too many attempts. Wait a while and try again."
            raise Problem(429, detail, headers=unavailable.headers) from None
        name = user.display_name or typed or user.subject
        if len(name) > _MAX_NAME_LENGTH:
            name = name[:_MAX_NAME_LENGTH] + "…"
        return LoginSession(
            id=secrets.token_hex(16),
            subject=user.subject,
            name=name,
            grantable=sorted(user.grantable & self._scopes.known),
            auth_time=int(time.time()),
            revocations=revocations,
        )

    async def _start_session(self, browser: Browser, session: LoginSession) -> None:
        await self._end_session(browser)
        browser.forget("signed_out")
        browser.remember("session", asdict(session), SIGN_IN_SECONDS)
        browser.session = session

    async def _end_session(self, browser: Browser) -> None:
        """Ends our own session, and marks it as ended in the store so that a copy of the cookie is useless."""
        session, browser.session = _read_session_cookie(browser), None
        browser.forget("session")
        if session:
            await self._signed_out.spend(session.id)

    def _safe_next_url(self, address: str | None) -> str | None:
        """Returns the URL's path and query if a login may redirect to that page, and otherwise None."""
        local = (address or "").removeprefix(self._addresses.origin)
        is_page = local.partition("?")[0] in map(self._addresses.path_of, self._next_pages)
        return local if is_page and re.fullmatch(r"[\w.~:/?\[\]@!$&'()*+,;=%-]+", local, re.ASCII) else None

    def _own_login_url(self, next_url: str) -> str:
        return with_query(self._addresses.path_of("login"), next=next_url)

    def _app_login_url(self, next_url: str) -> str:
        address = next_url if self._login_origin == self._own_origin else self._addresses.origin + next_url
        return str(self._login_url).replace("{next}", quote(address, safe=""))


def _typed_name(form: FormFields) -> str:
    """Returns the typed username, without the space that a phone's keyboard adds after a word."""
    return (form.get("username") or "").strip()


def _read_session_cookie(browser: Browser) -> LoginSession | None:
    """Returns the session in our cookie. The session may have been revoked or signed out since."""
    fields = browser.recall("session", SIGN_IN_SECONDS)
    return LoginSession(**fields) if fields and time.time() - fields["auth_time"] <= SIGN_IN_SECONDS else None


def _retry_later(cause: str, seconds: int) -> Problem:
    minutes = max(math.ceil(seconds / 60), 1)
    unit = "minutes" if minutes > 1 else "minute"
    detail = f"{cause} Wait {minutes} {unit}, and try again."
    return Problem(429, detail, headers=[(b"retry-after", b"%d" % seconds)])
