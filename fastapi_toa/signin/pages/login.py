"""Who is signed in at our pages: by password, by the app's cookie, or by a token that the app's login page posts."""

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
from ..forms import Fields, read_form, read_query
from ..people import AppRefusedError, PasswordRoute, Person, SecondStepRequiredError, UnansweredError
from ..scopes import Scopes
from ..store.approvals import Nonces
from ..store.attempts import Attempts, LimitError, address_of
from ..store.grants import SIGN_IN_SECONDS, hash_of
from ..tenant import Tenant
from .browser import Browser, Message, Session
from .render import Pages, see_other

_LONGEST_NAME = 80
_LONGEST_TYPED = 320
# A browser is known for the last few names that signed in with it.
_KNOWN_NAMES = 5
_KNOWN_SECONDS = 365 * 24 * 3600


class Login:
    """The sign-in that every page shares, and the pages `login` and `sign-out`.

    The app has either a `password_route` or a `login_url`. `returns_to` names the pages that a login may lead back to.
    """

    def __init__(
        self,
        tenant: Tenant,
        pages: Pages,
        scopes: Scopes,
        attempts: Attempts,
        *,
        password_route: Callable[[], PasswordRoute | None],
        login_url: str | None,
        returns_to: tuple[str, ...],
    ) -> None:
        self._password_route = password_route
        self._login_url = login_url
        self._returns_to = returns_to
        self._addresses = tenant.addresses
        self._store = tenant.store
        self._people = tenant.people
        self._pages = pages
        self._scopes = scopes
        self._attempts = attempts
        self._signed_out = Nonces(tenant.store.database)
        self._own_origin = origin_of(tenant.addresses.origin)
        self._login_origin = origin_of(login_url or "") or self._own_origin

    @property
    def password_route(self) -> PasswordRoute | None:
        """That of the app's latest reading."""
        return self._password_route()

    async def session_of(self, browser: Browser) -> Session | None:
        """Who is signed in. The app's own cookie comes first: it knows if someone else has since logged in there."""
        session = await self._by_apps_cookie(browser)
        if session is None:
            session = await self._by_own_cookie(browser)
        elif browser.recall("signed_out", None) == hash_of(session.subject):
            session = None
        browser.session = session
        return session

    def ask(self, browser: Browser, *, undone: str = "nothing was done") -> Response:
        """Has the person sign in, and then come back to this page. After a POST it says `undone`."""
        if browser.is_posting:
            message = Message(f"Your sign-in had ended, so {undone}. Sign in, and do it again.", 403)
            if redirect := self._pages.redirect_with(browser, message):
                return redirect
        if self._login_url and not browser.message and not browser.cookie("signed_out"):
            return self.to_login_url(browser, browser.address)
        return self._form(browser, browser.address)

    def ask_for_another(self, browser: Browser, what: str = "This request") -> Response:
        """For a page that is not for the person who is signed in."""
        message = Message(f"{what} is for another account. Sign in with that one to see it.", 404)
        return self._pages.redirect_with(browser, message) or self._form(browser, browser.address)

    async def by_password(self, browser: Browser, route: PasswordRoute, form: Fields) -> Session:
        """Signs in whoever typed these, in place of anyone else. Raises a Problem to show the form again with."""
        name, password = typed_name(form), form.get("password")
        if not name or not password:
            raise Problem(400, "Fill in both fields to sign in.")
        known: dict[str, str] = browser.recall("known", _KNOWN_SECONDS) or {}
        hashed = hash_of(name)[:32]
        address = address_of(browser.outer)
        try:
            async with self._attempts.counting(name, password, address, known_as=known.get(hashed)):
                session = await self._identify(
                    lambda: self._people.with_password(browser.outer, route, name, password), typed=name
                )
        except LimitError as limit:
            raise _wait("Too many wrong passwords have been tried.", limit.seconds) from None
        except SecondStepRequiredError:
            detail = "Your account needs a second step to sign in, which this page does not support."
            raise Problem(400, detail) from None
        except AppRefusedError:
            raise Problem(400, "That did not sign you in. Check both fields and try again.") from None
        others = [each for each in known.items() if each[0] != hashed][: _KNOWN_NAMES - 1]
        browser.remember("known", dict([(hashed, hash_of(session.subject)[:32]), *others]), _KNOWN_SECONDS)
        await self._begin(browser, session)
        return session

    def note_consent(self, browser: Browser, session: Session, key: str | None) -> None:
        """Notes the authorization request for which the password has been typed, or that it has been answered."""
        browser.session = replace(session, consent=key)
        browser.remember("session", asdict(browser.session), SIGN_IN_SECONDS)

    def to_login_url(self, browser: Browser, back_to: str) -> Response:
        browser.forget("signed_out")
        return see_other(self._filled_login_url(back_to))

    async def page(self, browser: Browser) -> Response:
        grants = self._addresses.path_of("grants")
        if not browser.is_posting:
            back_to = self._own_page(read_query(browser.outer).get("next")) or grants
            if self._login_url:
                return self.to_login_url(browser, back_to)
            await self.session_of(browser)
            return self._form(browser, back_to)
        form = await read_form(browser.outer)
        if self.password_route is None:
            return await self._take_token(browser, form)
        back_to = self._own_page(form.get("next")) or grants
        browser.open_form("login", form, again=back_to, undone="you were not signed in")
        try:
            await self.by_password(browser, self.password_route, form)
        except Problem as problem:
            message = refused_sign_in(problem, form)
            if redirect := self._pages.redirect_with(browser, message, self._own_login(back_to)):
                return redirect
            await self.session_of(browser)
            return self._form(browser, back_to)
        return see_other(back_to)

    async def sign_out(self, browser: Browser) -> Response:
        grants = self._addresses.path_of("grants")
        if not browser.is_posting:
            return see_other(grants)
        form = await read_form(browser.outer)
        back_to = self._own_page(form.get("next")) or grants
        browser.open_form("sign-out", form, again=back_to, undone="you were not signed out", seconds=None)
        await self._end(browser)
        text = "You have signed out."
        if at_app := await self._by_apps_cookie(browser):
            # That cookie is not ours to end. Without this one, it would sign the person in again at once.
            browser.remember("signed_out", hash_of(at_app.subject), None)
        if self._login_url:
            text = "You have signed out of these pages. If others use this browser, sign out of the app itself too."
        browser.leave(Message(text), back_to)
        return see_other(back_to)

    def _form(self, browser: Browser, back_to: str) -> Response:
        if self.password_route:
            sealed = browser.seal_form("login")
            return self._pages.show(browser, "login", route=self.password_route, sealed=sealed, here=back_to)
        link = self._own_login(back_to) if browser.cookie("signed_out") else self._filled_login_url(back_to)
        return self._pages.show(browser, "login", route=None, link=link, here=back_to)

    async def _take_token(self, browser: Browser, form: Fields) -> Response:
        # Else any site could sign a visitor in as someone else.
        if browser.outer.header(b"origin") != self._login_origin:
            raise Problem(403, f"Only a page of {self._login_origin} may sign you in here.")
        back_to = self._own_page(form.need("next"))
        if back_to is None:
            raise Problem(400, "The login page gave an address to continue at that is not one of these pages.")
        token = form.need("access_token")
        try:
            await self._begin(browser, await self._identify(lambda: self._people.with_token(browser.outer, token)))
        except AppRefusedError:
            raise Problem(403, "Your sign-in was not accepted.", members={"again": back_to}) from None
        return see_other(back_to)

    async def _by_apps_cookie(self, browser: Browser) -> Session | None:
        if self._login_url:
            with suppress(AppRefusedError):
                return await self._identify(lambda: self._people.with_cookies(browser.outer, browser.apps_cookies))
        return None

    async def _by_own_cookie(self, browser: Browser) -> Session | None:
        session = _kept_session(browser)
        if session is None or await self._store.was_revoked(session.subject, since=session.revocations):
            return None
        return None if await self._signed_out.is_spent(session.id) else session

    async def _identify(self, ask_app: Callable[[], Awaitable[Person]], typed: str = "") -> Session:
        revocations = await self._store.revocations()
        try:
            person = await ask_app()
        except UnansweredError as unanswered:
            if not unanswered.is_rate_limited:
                raise Problem(424, "Signing in failed on our side. Try again shortly.") from None
            seconds = dict(unanswered.headers).get(b"retry-after", b"")
            if re.fullmatch(b"[0-9]{1,9}", seconds):
                raise _wait("There have been too many attempts.", int(seconds)) from None
            detail = "There have been too many attempts. Wait a while and try again."
            raise Problem(429, detail, headers=unanswered.headers) from None
        name = person.display_name or typed or person.subject
        return Session(
            id=secrets.token_hex(16),
            subject=person.subject,
            name=name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME),
            grantable=sorted(person.grantable & self._scopes.known),
            auth_time=int(time.time()),
            revocations=revocations,
        )

    async def _begin(self, browser: Browser, session: Session) -> None:
        await self._end(browser)
        browser.forget("signed_out")
        browser.remember("session", asdict(session), SIGN_IN_SECONDS)
        browser.session = session

    async def _end(self, browser: Browser) -> None:
        """Ends our own sign-in. The store is told too, so that a copy of the cookie is of no use."""
        session, browser.session = _kept_session(browser), None
        browser.forget("session")
        if session:
            await self._signed_out.spend(session.id)

    def _own_page(self, address: str | None) -> str | None:
        """The path and query, if the address is that of a page to which a login may lead back."""
        local = (address or "").removeprefix(self._addresses.origin)
        is_page = local.partition("?")[0] in map(self._addresses.path_of, self._returns_to)
        return local if is_page and re.fullmatch(r"[\w.~:/?\[\]@!$&'()*+,;=%-]+", local, re.ASCII) else None

    def _own_login(self, back_to: str) -> str:
        return with_query(self._addresses.path_of("login"), next=back_to)

    def _filled_login_url(self, back_to: str) -> str:
        address = back_to if self._login_origin == self._own_origin else self._addresses.origin + back_to
        return str(self._login_url).replace("{next}", quote(address, safe=""))


def typed_name(form: Fields) -> str:
    """Without the space that a phone's keyboard puts after a word."""
    return (form.get("username") or "").strip()


def refused_sign_in(problem: Problem, form: Fields) -> Message:
    return Message.of(problem, typed_name(form)[:_LONGEST_TYPED])


def _kept_session(browser: Browser) -> Session | None:
    """The session in our cookie, which may have been ended since."""
    kept = browser.recall("session", SIGN_IN_SECONDS)
    return Session(**kept) if kept and time.time() - kept["auth_time"] <= SIGN_IN_SECONDS else None


def _wait(cause: str, seconds: int) -> Problem:
    minutes = max(math.ceil(seconds / 60), 1)
    detail = f"{cause} Wait {minutes} minute{'s' * (minutes > 1)}, and try again."
    return Problem(429, detail, headers=[(b"retry-after", b"%d" % seconds)])
